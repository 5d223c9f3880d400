//! All traffic with the API server.

mod client;
mod connection;
mod events;
mod failure;
mod resource;
mod review;
mod slices;
pub mod watch;

pub use client::{Client, Throttle};
pub use connection::kubeconfig;
pub use events::{EventSink, send_events};
pub use resource::{Resource, Scope, Watched, get, list_all};
pub use review::{Caller, Reviewer};
pub use slices::{SliceApi, service_selector};
pub use watch::{Informer, ListProgress};

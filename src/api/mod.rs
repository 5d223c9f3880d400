//! All traffic with the API server.

mod call;
mod client;
mod connection;
mod events;
mod failure;
mod resource;
mod review;
mod slices;
pub mod watch;

pub use call::{Call, Resource};
pub use client::{Client, Throttle};
pub use connection::{Cluster, Encoding, kubeconfig};
pub use events::{EventSink, send_events};
pub use resource::{Scope, Watched, get, list_all};
pub use review::{Caller, Reviewer};
pub use slices::{SliceApi, preconditions, service_selector};
pub use watch::{Informer, ListProgress};

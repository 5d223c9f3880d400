//! All traffic with the API server.

mod call;
mod client;
pub mod connection;
mod events;
mod failure;
mod list;
mod resource;
mod retry;
mod review;
mod slices;
pub mod watch;
mod wire;

pub use call::{Call, Resource};
pub use client::{Client, Throttle};
pub use connection::{Cluster, Encoding, kubeconfig};
pub use events::{COMPONENT as EVENT_SOURCE, EventSink, send_events};
pub use list::list_all;
pub use resource::{Scope, Watched, get};
pub use review::{Caller, Reviewer};
pub use slices::{SliceApi, preconditions, service_selector};
pub use watch::{Informer, ListProgress};

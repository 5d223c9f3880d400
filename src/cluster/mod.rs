//! All traffic with the API server.

mod client;
mod connector;
mod credentials;
mod election;
mod events;
mod failure;
mod gate;
mod informer;
pub mod kubeconfig;
mod lease;
mod resource;
mod review;
mod slices;
mod tap;
mod wire;

pub use client::{Client, Throttle};
pub use election::Timing;
pub use events::{EventSink, send_events};
pub use gate::Gate;
pub use informer::Informer;
pub use lease::{Elector, Fence, Standing};
pub use resource::{Resource, Scope, Watched, get, list_all};
pub use review::{Caller, Reviewer};
pub use slices::{SliceApi, service_selector};

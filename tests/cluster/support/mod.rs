mod churn;
mod controller;
mod http_relay;
mod objects;
#[path = "../../../src/mirror/samples.rs"]
pub mod samples;
mod site;
mod webhook;

pub use crate::rig::{
    MANAGED_BY, MANAGER, SERVICE_NAME,
    api::{Api, collection},
    eventually, eventually_eq,
    plane::{Plane, UNTHROTTLED},
    process::{Process, Scratch, free_port, program},
    tcp_relay::{Fate, TcpRelay},
};
pub use churn::Churn;
pub use controller::{BINARY, Controller, Metrics, Run, run};
pub use http_relay::{HttpRelay, Treatment};
pub use objects::*;
pub use serde_json::{Value, json};
pub use site::Site;
pub use webhook::Webhook;

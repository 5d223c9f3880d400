//! All traffic with anything but the API server: DNS lookups and probes.

use crate::{
    core::cache::{CheckOrder, Observation},
    telemetry::Telemetry,
};
use std::{net::SocketAddr, sync::Arc};
use tokio::sync::mpsc;

/// Carries out the engine's orders, and reports the results as observations.
pub struct Checker {}

impl Checker {
    pub fn new(
        _dns_server: Option<SocketAddr>,
        _results: mpsc::Sender<Observation>,
        _telemetry: Arc<Telemetry>,
    ) -> Self {
        Self {}
    }

    pub fn carry_out(&mut self, _order: CheckOrder) {}
}

//! All traffic with anything but the API server: DNS lookups and probes.
//!
//! The engine says what to check, and the results go back to it as observations, like a watch's.

mod attempt;
mod prober;
mod resolver;
mod tracks;

use crate::{
    core::{
        cache::{CheckOrder, Observation},
        model::{Key, Probing, Query},
    },
    telemetry::Telemetry,
};
use anyhow::Result;
use prober::Prober;
use resolver::Resolver;
use std::{collections::HashMap, net::SocketAddr, sync::Arc};
use tokio::{
    sync::{mpsc, watch},
    task::AbortHandle,
};

/// Carries out orders until the engine is gone, with a task for each name and for each probed Service.
pub async fn check(
    mut orders: mpsc::UnboundedReceiver<CheckOrder>,
    results: mpsc::Sender<Observation>,
    dns_server: Option<SocketAddr>,
    telemetry: Arc<Telemetry>,
) -> Result<()> {
    let resolver = Arc::new(Resolver::new(
        dns_server,
        results.clone(),
        telemetry.metrics.lookups.clone(),
    ));
    let prober = Arc::new(Prober::new(results, telemetry.metrics.probes.clone())?);
    let mut names: HashMap<Query, AbortHandle> = HashMap::new();
    let mut services: HashMap<Key, (watch::Sender<Probing>, AbortHandle)> = HashMap::new();
    while let Some(order) = orders.recv().await {
        match order {
            CheckOrder::Resolve(query) => {
                names.insert(
                    query.clone(),
                    tokio::spawn(resolver.clone().follow(query)).abort_handle(),
                );
            }
            CheckOrder::StopResolving(query) => names.remove(&query).iter().for_each(AbortHandle::abort),
            CheckOrder::Probe(service, probing) => match services.get(&service) {
                // The task goes on, so that a Service that changes often still reaches its thresholds.
                Some((sender, _)) => _ = sender.send_replace(probing),
                None => {
                    let (sender, receiver) = watch::channel(probing);
                    let task = tokio::spawn(prober.clone().follow(service.clone(), receiver));
                    services.insert(service, (sender, task.abort_handle()));
                }
            },
            CheckOrder::StopProbing(service) => services.remove(&service).iter().for_each(|(_, task)| task.abort()),
        }
    }
    Ok(())
}

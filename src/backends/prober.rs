//! Sends a Service's probes when they are due, within the limits on probes in flight.

use super::{attempt::Connector, tracks::Tracks};
use crate::{
    core::{
        cache::Observation,
        model::{Key, Probing},
    },
    telemetry::metrics::ResultCounters,
};
use anyhow::Result;
use futures::{StreamExt, stream::FuturesUnordered};
use std::{sync::Arc, time::Duration};
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::{Instant, sleep_until},
};

/// A Service can always have this many probes in flight, however slow the backends of others are.
const OWN_SLOTS: usize = 8;
const MAX_SLOTS: usize = 64;
/// What all Services may have in flight beyond their own slots.
const SHARED_SLOTS: usize = 1024;
/// Verdicts that change within this time become one write.
const REPORT_DELAY: Duration = Duration::from_millis(100);

pub struct Prober {
    connector: Connector,
    shared_slots: Semaphore,
    results: mpsc::Sender<Observation>,
    counters: ResultCounters,
}

impl Prober {
    pub fn new(results: mpsc::Sender<Observation>, counters: ResultCounters) -> Result<Self> {
        Ok(Self {
            connector: Connector::new()?,
            shared_slots: Semaphore::new(SHARED_SLOTS),
            results,
            counters,
        })
    }

    pub async fn follow(self: Arc<Self>, service: Key, mut orders: watch::Receiver<Probing>) {
        let prober: &Self = &self;
        let mut tracks = Tracks::new(&orders.borrow_and_update(), Instant::now());
        let mut running = FuturesUnordered::new();
        let (mut wake, mut report_at): (Instant, Option<Instant>) = (tracks.next_due(), None);
        loop {
            while !tracks.waiting.is_empty() && running.len() < MAX_SLOTS {
                let Ok(slot) = (running.len() >= OWN_SLOTS)
                    .then(|| prober.shared_slots.try_acquire())
                    .transpose()
                else {
                    break;
                };
                let probe = tracks.probe.clone();
                running.extend(
                    tracks
                        .waiting
                        .pop_front()
                        .map(|target| async move { (prober.connector.attempt(&probe, &target).await, target, slot) }),
                );
            }
            if report_at.is_none() && tracks.has_news_to_report() {
                report_at = Some(Instant::now() + REPORT_DELAY);
            }
            tokio::select! {
                changed = orders.changed() => {
                    let Ok(()) = changed else { return };
                    tracks.adopt(&orders.borrow_and_update(), Instant::now());
                    wake = tracks.next_due();
                }
                () = sleep_until(wake) => {
                    tracks.queue_due(Instant::now());
                    wake = tracks.next_due();
                }
                Some((result, target, _slot)) = running.next() => {
                    prober.counters.count(result.is_ok());
                    tracks.record(&target, result);
                }
                () = sleep_until(report_at.unwrap_or(wake)), if report_at.is_some() => {
                    report_at = None;
                    // The receiver goes only when the process ends.
                    let _ = prober.results.send(Observation::Verdicts(service.clone(), tracks.report())).await;
                }
            }
        }
    }
}

//! Turns what the engine has to say into logs, Events, metrics and health.

use crate::{
    api::EventSink,
    core::engine::{Engine, Notice},
    telemetry::{Telemetry, logs::FloodGate},
};
use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

pub struct Reporter {
    telemetry: Arc<Telemetry>,
    events: EventSink,
    flood_gate: FloodGate,
}

impl Reporter {
    pub fn new(telemetry: Arc<Telemetry>, events: EventSink) -> Self {
        Self { telemetry, events, flood_gate: FloodGate::default() }
    }

    pub fn report(&mut self, engine: &mut Engine) {
        let now = Instant::now();
        for notice in engine.take_notices() {
            self.pass_on(notice, now);
        }
        self.telemetry.metrics.work.record_queue(engine.queue(), now);
        if engine.is_complete() && !self.telemetry.health.synced.swap(true, Ordering::Relaxed) {
            tracing::info!("caches are synced");
        }
    }

    fn pass_on(&mut self, notice: Notice, now: Instant) {
        match notice {
            Notice::Wrote { key, verb, slice } => {
                self.telemetry.metrics.work.record_write(verb);
                tracing::debug!(service = key.as_str(), operation = verb, slice, "wrote a slice");
            }
            Notice::Synced(report) => self.telemetry.metrics.work.record_sync(&report),
            Notice::Warning { key, endpoints_uid, warning } => {
                if self.events.publish(&key, endpoints_uid, &warning, now) && self.flood_gate.admits(now) {
                    let reason = warning.reason.name();
                    tracing::warn!(
                        service = key.as_str(),
                        reason,
                        cause = warning.message,
                        "a Service needs attention"
                    );
                }
            }
            Notice::Failing { key, cause } if self.flood_gate.admits(now) => {
                tracing::warn!(service = key.as_str(), cause, "cannot mirror a Service; retrying");
            }
            Notice::Recovered { key } if self.flood_gate.admits(now) => {
                tracing::info!(service = key.as_str(), "a Service is in order again");
            }
            Notice::Failing { .. } | Notice::Recovered { .. } => {}
        }
    }

    /// The work that goes by the clock, about once a second.
    pub fn tick(&mut self, engine: &mut Engine) {
        let now = Instant::now();
        self.telemetry.health.workers.set_now();
        self.telemetry.metrics.work.record_census(&engine.census(now));
        self.flood_gate.summarise(now);
        self.events.forget_old(now);
        engine.tidy(now);
    }
}

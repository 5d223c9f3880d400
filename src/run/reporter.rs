//! Turns what the engine has to say into logs, Events, metrics and health.

use crate::{
    api::EventSink,
    core::engine::{Engine, Notice},
    telemetry::{Telemetry, logs::LogLimiter},
};
use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

pub struct Reporter {
    telemetry: Arc<Telemetry>,
    events: EventSink,
    log_limiter: LogLimiter,
}

impl Reporter {
    pub fn new(telemetry: Arc<Telemetry>, events: EventSink) -> Self {
        Self { telemetry, events, log_limiter: LogLimiter::default() }
    }

    pub fn report(&mut self, engine: &mut Engine) {
        let now = Instant::now();
        for notice in engine.take_notices() {
            self.pass_on(notice, now);
        }
        self.telemetry.metrics.work.record_queue(engine.queue(), now);
        if engine.has_synced() && !self.telemetry.health.synced.swap(true, Ordering::Relaxed) {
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
                if self.events.publish(&key, endpoints_uid, &warning, now) && self.log_limiter.admits(now) {
                    let reason = warning.reason.name();
                    tracing::warn!(
                        service = key.as_str(),
                        reason,
                        cause = warning.message,
                        "a Service needs attention"
                    );
                }
            }
            Notice::Failing { key, cause } if self.log_limiter.admits(now) => {
                tracing::warn!(service = key.as_str(), cause, "cannot mirror a Service; retrying");
            }
            Notice::Recovered { key } if self.log_limiter.admits(now) => {
                tracing::info!(service = key.as_str(), "a Service is in order again");
            }
            Notice::Failing { .. } | Notice::Recovered { .. } => {}
        }
    }

    /// The work that goes by the clock, about once a second.
    pub fn tick(&mut self, engine: &mut Engine) {
        let now = Instant::now();
        self.telemetry.health.workers.set_now();
        self.telemetry.metrics.work.record_gauges(&engine.gauges(now));
        self.log_limiter.summarise(now);
        self.events.forget_old(now);
        engine.tick(now);
    }
}

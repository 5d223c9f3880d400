//! Tells health, metrics and the log how one resource's lists and watches fare.

use crate::{
    core::engine::Failure,
    telemetry::{Telemetry, health::Mark, logs::Outage, metrics::WatchMetrics},
};

pub struct WatchReporter {
    failing_since: Mark,
    metrics: WatchMetrics,
    outage: Outage,
}

impl WatchReporter {
    pub fn new(telemetry: &Telemetry, plural: &'static str) -> Self {
        Self {
            failing_since: telemetry.health.watch(plural),
            metrics: telemetry.metrics.watch(plural),
            outage: Outage::new(plural),
        }
    }

    /// Lists between watches that fail are no sign of health.
    pub fn record_list(&self) {
        if !self.failing_since.is_set() {
            self.metrics.record_contact();
        }
    }

    pub fn record_event(&self) {
        self.metrics.record_contact();
    }

    pub fn record_watch_works(&self) {
        self.metrics.record_contact();
        self.failing_since.clear();
        self.outage.end();
    }

    pub fn record_failure(&self, failure: &Failure) {
        self.failing_since.set();
        self.metrics.restarts.inc();
        self.outage.report(&failure.message);
    }
}

//! How one resource's lists and watches fare: for health, metrics, the log and the backoff.

use crate::{
    core::{engine::Failure, queue::Backoff},
    telemetry::{Telemetry, health::Mark, logs::Outage, metrics::WatchMetrics},
};
use std::time::Duration;

/// Reading a version is no burden, and the sooner a server is found to be back the better.
const VERSION_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(200),
    cap: Duration::from_secs(5),
};
/// For lists and watches. With its jitter, it ends up between 30 and 60 s, as client-go's does.
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(400),
    cap: Duration::from_secs(60),
};

/// A failure, by the step that it happened in.
pub enum Setback {
    ReadVersion(Failure),
    List(Failure),
    Watch(Failure),
}

impl Setback {
    pub fn failure(&self) -> &Failure {
        let (Self::ReadVersion(failure) | Self::List(failure) | Self::Watch(failure)) = self;
        failure
    }
}

pub struct Condition {
    failing_since: Mark,
    metrics: WatchMetrics,
    outage: Outage,
    /// Both count since a watch last went well.
    failed_reads: u32,
    failures: u32,
}

impl Condition {
    pub fn new(telemetry: &Telemetry, plural: &'static str) -> Self {
        Self {
            failing_since: telemetry.health.watch(plural),
            metrics: telemetry.metrics.watch(plural),
            outage: Outage::new(plural),
            failed_reads: 0,
            failures: 0,
        }
    }

    pub fn failures(&self) -> u32 {
        self.failures
    }

    /// Lists between watches that fail are no sign of health.
    pub fn record_list(&self) {
        if !self.failing_since.is_set() {
            self.metrics.record_contact();
        }
    }

    pub fn record_contact(&self) {
        self.metrics.record_contact();
    }

    pub fn record_delivering(&self) {
        self.metrics.record_contact();
        self.failing_since.clear();
        self.outage.end();
    }

    pub fn reset_backoff(&mut self) {
        (self.failed_reads, self.failures) = (0, 0);
    }

    /// Returns how long to wait before the next attempt.
    pub fn record_failure(&mut self, setback: &Setback) -> Duration {
        let failure = setback.failure();
        self.failing_since.set();
        self.metrics.restarts.inc();
        self.outage.report(&failure.message);
        let (backoff, count) = match setback {
            Setback::ReadVersion(_) => (VERSION_BACKOFF, &mut self.failed_reads),
            Setback::List(_) | Setback::Watch(_) => (BACKOFF, &mut self.failures),
        };
        let delay = backoff.jittered(*count, &mut fastrand::Rng::new());
        *count = count.saturating_add(1);
        delay.max(failure.retry_after)
    }
}

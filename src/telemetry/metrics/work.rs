//! Metrics of the leader's work: reconciles, writes and the queue.

use super::families::Families;
use crate::core::{
    engine::{Fault, Gauges, ReconcileReport},
    queue::Queue,
};
use prometheus::{Gauge, GaugeVec, Histogram, IntCounter, IntCounterVec, Registry, Result, exponential_buckets};
use std::time::Instant;

const QUEUE_NAME: [&str; 1] = ["endpoint_slice_mirroring"];

pub struct WorkMetrics {
    added: Histogram,
    updated: Histogram,
    removed: Histogram,
    skipped: Histogram,
    sync_duration: Histogram,
    desired_endpoints: Gauge,
    desired_slices: Gauge,
    slices: Gauge,
    changes: IntCounterVec,
    queue: QueueMetrics,
    latency: Histogram,
    failing: GaugeVec,
    oldest_change: Gauge,
    skipped_now: GaugeVec,
    repairs: IntCounter,
    doubly_mirrored: Gauge,
    emptied_by_policy: Gauge,
}

struct QueueMetrics {
    adds: IntCounter,
    retries: IntCounter,
    depth: Gauge,
    unfinished: Gauge,
    longest: Gauge,
    waited: Histogram,
    worked: Histogram,
}

impl WorkMetrics {
    pub fn new(registry: &Registry) -> Result<Self> {
        let (theirs, ours) = (
            Families::new(registry, "endpoint_slice_mirroring_controller_"),
            Families::ours(registry),
        );
        let (sizes, seconds) = (exponential_buckets(2.0, 2.0, 15)?, exponential_buckets(0.001, 2.0, 15)?);
        let metrics = Self {
            added: theirs.histogram("endpoints_added_per_sync", "Endpoints that a sync added.", &sizes)?,
            updated: theirs.histogram("endpoints_updated_per_sync", "Endpoints that a sync changed.", &sizes)?,
            removed: theirs.histogram("endpoints_removed_per_sync", "Endpoints that a sync removed.", &sizes)?,
            skipped: theirs.histogram("addresses_skipped_per_sync", "Addresses that a sync left out.", &sizes)?,
            sync_duration: theirs.histogram("endpoints_sync_duration", "Seconds that a sync took.", &seconds)?,
            desired_endpoints: theirs.gauge("endpoints_desired", "Endpoints that the slices should hold.")?,
            desired_slices: theirs.gauge("desired_endpoint_slices", "Slices needed if all were packed full.")?,
            slices: theirs.gauge("num_endpoint_slices", "Slices that mirrored Services have.")?,
            changes: theirs.counters("changes", "Writes to slices.", &["operation"])?,
            queue: QueueMetrics::new(registry)?,
            latency: ours.histogram(
                "change_latency_seconds",
                "Time from seeing a change to its slices being written.",
                &exponential_buckets(0.001, 2.0, 18)?,
            )?,
            failing: ours.gauges(
                "failing_services",
                "Services whose slices are not as they should be.",
                &["reason"],
            )?,
            oldest_change: ours.gauge(
                "oldest_unmirrored_change_age_seconds",
                "Age of the oldest change that is not worked off.",
            )?,
            skipped_now: ours.gauges(
                "skipped_addresses",
                "Addresses that are now left out of slices.",
                &["reason"],
            )?,
            repairs: ours.counter(
                "drift_repairs_total",
                "Syncs that undid someone else's change to a slice.",
            )?,
            doubly_mirrored: ours.gauge(
                "doubly_mirrored_services",
                "Services that the default controller mirrors too.",
            )?,
            emptied_by_policy: ours.gauge(
                "policy_emptied_services",
                "Services that the address policy leaves without an address.",
            )?,
        };
        for verb in ["create", "update", "delete"] {
            metrics.changes.with_label_values(&[verb]);
        }
        metrics.record_gauges(&Gauges::default());
        Ok(metrics)
    }

    pub fn record_write(&self, verb: &str) {
        self.changes.with_label_values(&[verb]).inc();
    }

    pub fn record_reconcile(&self, report: &ReconcileReport) {
        self.sync_duration.observe(report.duration.as_secs_f64());
        self.queue.worked.observe(report.duration.as_secs_f64());
        self.queue.waited.observe(report.waited.as_secs_f64());
        if let Some((churn, skipped)) = report.mirrored {
            self.added.observe(churn.added as f64);
            self.updated.observe(churn.updated as f64);
            self.removed.observe(churn.removed as f64);
            self.skipped.observe(skipped.into());
        }
        if let Some(latency) = report.latency {
            self.latency.observe(latency.as_secs_f64());
        }
        self.repairs.inc_by(report.repaired_drift.into());
    }

    pub fn record_queue(&self, queue: &mut Queue, now: Instant) {
        let counts = queue.take_counts();
        self.queue.adds.inc_by(counts.adds);
        self.queue.retries.inc_by(counts.retries);
        self.queue.depth.set(queue.depth() as f64);
        let ages = || {
            queue
                .start_times()
                .map(|started| now.saturating_duration_since(started).as_secs_f64())
        };
        self.queue.unfinished.set(ages().fold(0.0, |sum, age| sum + age));
        self.queue.longest.set(ages().fold(0.0, f64::max));
    }

    pub fn record_gauges(&self, gauges: &Gauges) {
        let tally = &gauges.tally;
        self.desired_endpoints.set(tally.desired_endpoints.into());
        self.desired_slices.set(tally.desired_slices.into());
        self.slices.set(tally.slices.into());
        self.skipped_now
            .with_label_values(&["invalid_ip"])
            .set(tally.invalid_addresses.into());
        self.skipped_now
            .with_label_values(&["policy"])
            .set(tally.refused_addresses.into());
        self.oldest_change.set(gauges.oldest_change.as_secs_f64());
        self.doubly_mirrored.set(tally.doubly_mirrored.into());
        self.emptied_by_policy.set(tally.emptied_by_policy.into());
        for (reason, count) in Fault::LABELS.into_iter().zip(&gauges.failing) {
            self.failing.with_label_values(&[reason]).set(*count as f64);
        }
    }
}

impl QueueMetrics {
    fn new(registry: &Registry) -> Result<Self> {
        let queue = Families::new(registry, "workqueue_");
        let buckets = exponential_buckets(1e-8, 10.0, 10)?;
        let counter = |name: &str, help: &str| {
            queue
                .counters(name, help, &["name"])
                .map(|all| all.with_label_values(&QUEUE_NAME))
        };
        let gauge = |name: &str, help: &str| {
            queue
                .gauges(name, help, &["name"])
                .map(|all| all.with_label_values(&QUEUE_NAME))
        };
        let histogram = |name: &str, help: &str| {
            queue
                .histograms(name, help, &["name"], &buckets)
                .map(|all| all.with_label_values(&QUEUE_NAME))
        };
        Ok(Self {
            adds: counter("adds_total", "Times that a Service became due for a sync.")?,
            retries: counter("retries_total", "Syncs that failed and were queued again.")?,
            depth: gauge("depth", "Services that wait for a worker.")?,
            unfinished: gauge("unfinished_work_seconds", "Summed age of the running syncs.")?,
            longest: gauge("longest_running_processor_seconds", "Age of the oldest running sync.")?,
            waited: histogram("queue_duration_seconds", "How long Services waited for a worker.")?,
            worked: histogram("work_duration_seconds", "How long syncs took.")?,
        })
    }
}

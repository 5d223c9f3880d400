//! The metric families: the built-in's under its names, and ours under `endpointslice_mirror_`.

mod backends;
mod bounds;
mod families;
mod rest;
mod work;

pub use backends::BackendMetrics;
pub use rest::RestMetrics;
pub use work::WorkMetrics;

use families::Families;
use prometheus::{Gauge, GaugeVec, IntCounter, IntCounterVec, IntGauge, Registry, Result, TextEncoder};
use std::time::SystemTime;

pub struct Metrics {
    registry: Registry,
    pub rest: RestMetrics,
    pub work: WorkMetrics,
    pub backends: BackendMetrics,
    pub leading: IntGauge,
    pub events_dropped: IntCounter,
    pub probes: ResultCounters,
    pub lookups: ResultCounters,
    watch_restarts: IntCounterVec,
    watch_contacts: GaugeVec,
}

impl Metrics {
    pub fn new(lease_name: &str, max_backend_series: usize) -> Result<Self> {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let ours = Families::ours(&registry);
        let build = ours.int_gauges("build_info", "Always 1, with the version as a label.", &["version"])?;
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1);
        let election = Families::new(&registry, "leader_election_");
        Ok(Self {
            rest: RestMetrics::new(&registry)?,
            work: WorkMetrics::new(&registry)?,
            backends: BackendMetrics::new(max_backend_series),
            leading: election
                .int_gauges("master_status", "1 while this process leads, else 0.", &["name"])?
                .with_label_values(&[lease_name]),
            events_dropped: ours.counter(
                "events_dropped_total",
                "Events lost to a full backlog or a failed request.",
            )?,
            probes: ResultCounters::new(&ours, "probes_total", "Probes of backends.")?,
            lookups: ResultCounters::new(&ours, "dns_lookups_total", "Lookups of declared names.")?,
            watch_restarts: ours.counters("watch_restarts_total", "Lists and watches that failed.", &["resource"])?,
            watch_contacts: ours.gauges(
                "watch_last_contact_timestamp_seconds",
                "When a working watch, or the list before it, last heard from the API server.",
                &["resource"],
            )?,
            registry,
        })
    }

    pub fn watch(&self, resource: &str) -> WatchMetrics {
        WatchMetrics {
            restarts: self.watch_restarts.with_label_values(&[resource]),
            last_contact: self.watch_contacts.with_label_values(&[resource]),
        }
    }

    pub fn render(&self) -> Result<String> {
        let mut families = self.registry.gather();
        families.extend(self.backends.gather()?);
        let page = TextEncoder::new().encode_to_string(&families)?;
        Ok(page.lines().map(|line| bounds::respell(line) + "\n").collect())
    }
}

#[derive(Clone)]
pub struct ResultCounters {
    success: IntCounter,
    failure: IntCounter,
}

impl ResultCounters {
    fn new(families: &Families<'_>, name: &str, help: &str) -> Result<Self> {
        let family = families.counters(name, help, &["result"])?;
        Ok(Self {
            success: family.with_label_values(&["success"]),
            failure: family.with_label_values(&["failure"]),
        })
    }

    pub fn count(&self, succeeded: bool) {
        if succeeded { &self.success } else { &self.failure }.inc();
    }
}

#[derive(Clone)]
pub struct WatchMetrics {
    pub restarts: IntCounter,
    last_contact: Gauge,
}

impl WatchMetrics {
    pub fn record_contact(&self) {
        self.last_contact
            .set(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
    }
}

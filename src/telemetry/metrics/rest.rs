//! Metrics of requests to the API server.

use super::families::Families;
use http::{Method, StatusCode};
use prometheus::{HistogramVec, IntCounterVec, Registry, Result};
use std::time::Duration;

const BUCKETS: &[f64] = &[0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0];

#[derive(Clone)]
pub struct RestMetrics {
    requests: IntCounterVec,
    durations: HistogramVec,
    waits: HistogramVec,
}

impl RestMetrics {
    pub fn new(registry: &Registry) -> Result<Self> {
        let rest = Families::new(registry, "rest_client_");
        let timed = |name: &str, help: &str| rest.histograms(name, help, &["host", "verb"], BUCKETS);
        Ok(Self {
            requests: rest.counters(
                "requests_total",
                "Requests to the API server.",
                &["code", "host", "method"],
            )?,
            durations: timed("request_duration_seconds", "How long requests other than watches took.")?,
            waits: timed(
                "rate_limiter_duration_seconds",
                "How long requests waited for --kube-api-qps.",
            )?,
        })
    }

    /// `code` is `None` for a request without an answer.
    pub fn record_code(&self, host: &str, method: &Method, code: Option<StatusCode>) {
        let code = code.as_ref().map_or("<error>", StatusCode::as_str);
        self.requests.with_label_values(&[code, host, method.as_str()]).inc();
    }

    pub fn record_duration(&self, host: &str, method: &Method, duration: Duration) {
        self.durations
            .with_label_values(&[host, method.as_str()])
            .observe(duration.as_secs_f64());
    }

    pub fn record_wait(&self, host: &str, method: &Method, wait: Duration) {
        self.waits
            .with_label_values(&[host, method.as_str()])
            .observe(wait.as_secs_f64());
    }
}

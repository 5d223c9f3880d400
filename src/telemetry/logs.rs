//! Log output, and the means to keep an outage from flooding it.
//!
//! Whatever comes from a cluster or a user goes into a field, where it is quoted, never into the message.

use super::lock;
use crate::core::queue::RateLimit;
use std::{
    io::stderr,
    sync::Mutex,
    time::{Duration, Instant},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn init(format: Format, verbosity: u32) {
    let level = match verbosity {
        0 | 1 => Level::INFO,
        2 | 3 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // The libraries stay silent at every level: they log whole objects and headers.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let layer = fmt::layer()
        .with_writer(stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        Format::Text => ours.with(layer).init(),
        Format::Json => ours.with(layer.json().flatten_event(true)).init(),
    }
}

/// Logs a lasting failure when it begins, once a minute after that, and when it ends.
pub struct Outage {
    resource: &'static str,
    state: Mutex<OutageState>,
}

struct OutageState {
    /// What was last logged, and when.
    logged: Option<(String, Instant)>,
    limit: RateLimit,
}

impl Outage {
    const REMINDER: Duration = Duration::from_secs(60);

    pub fn new(resource: &'static str) -> Self {
        Self {
            resource,
            state: Mutex::new(OutageState {
                logged: None,
                limit: RateLimit::new(Self::REMINDER / 2, 4),
            }),
        }
    }

    pub fn report(&self, cause: &str) {
        let mut state = lock(&self.state);
        let now = Instant::now();
        let is_repeat = state
            .logged
            .as_ref()
            .is_some_and(|(logged, at)| logged == cause && now < *at + Self::REMINDER);
        if !is_repeat && state.limit.admit(now) {
            tracing::warn!(resource = self.resource, cause, "requests are failing");
            state.logged = Some((cause.into(), now));
        }
    }

    pub fn end(&self) {
        if lock(&self.state).logged.take().is_some() {
            tracing::info!(resource = self.resource, "requests work again");
        }
    }
}

/// Limits lines about single Services, of which an outage can affect thousands.
pub struct LogLimiter {
    limit: RateLimit,
    withheld: u64,
}

impl Default for LogLimiter {
    fn default() -> Self {
        Self {
            limit: RateLimit::new(Duration::from_secs(2), 20),
            withheld: 0,
        }
    }
}

impl LogLimiter {
    pub fn admits(&mut self, now: Instant) -> bool {
        if tracing::enabled!(Level::DEBUG) || self.limit.admit(now) {
            return true;
        }
        self.withheld += 1;
        false
    }

    pub fn summarise(&mut self, now: Instant) {
        if self.withheld > 0 && self.limit.admit(now) {
            tracing::warn!(lines = self.withheld, "left out lines about Services; -v=2 shows all");
            self.withheld = 0;
        }
    }
}

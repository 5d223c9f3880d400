//! What `/healthz`, `/livez` and `/readyz` answer.

use super::lock;
use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use tokio::sync::Notify;

/// Both loops wake well within this time, whatever the API server does.
const WEDGED_AFTER: Duration = Duration::from_secs(60);
const WATCH_GRACE: Duration = Duration::from_secs(30);

/// A moment that may be unset. Clones share it.
#[derive(Clone, Default)]
pub struct Mark(Arc<Mutex<Option<Instant>>>);

impl Mark {
    pub fn set_now(&self) {
        *lock(&self.0) = Some(Instant::now());
    }

    /// Sets it to now, unless it is set already.
    pub fn set(&self) {
        lock(&self.0).get_or_insert_with(Instant::now);
    }

    pub fn clear(&self) {
        *lock(&self.0) = None;
    }

    pub fn is_set(&self) -> bool {
        lock(&self.0).is_some()
    }

    /// Returns its age in seconds, if that is above the limit.
    fn older_than(&self, limit: Duration, now: Instant) -> Option<u64> {
        let age = now.saturating_duration_since((*lock(&self.0))?);
        (age > limit).then_some(age.as_secs())
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Start {
    #[default]
    Listing,
    /// The caches are full, and the address policy would empty too many Services.
    Refused,
    Complete,
}

#[derive(Default)]
pub struct Health {
    /// When the mirroring loop last ran.
    pub workers: Mark,
    /// When the election last looked at the Lease.
    pub elector: Mark,
    start: Mutex<Start>,
    /// Wakes the election when the start is complete.
    pub started: Notify,
    /// Since when each watch has been failing.
    watches: Mutex<Vec<(&'static str, Mark)>>,
}

pub struct Check {
    pub name: String,
    pub problem: Option<String>,
}

impl Health {
    pub fn watch(&self, resource: &'static str) -> Mark {
        let failing_since = Mark::default();
        lock(&self.watches).push((resource, failing_since.clone()));
        failing_since
    }

    /// Call this only once the caches are full.
    pub fn set_start(&self, new: Start) {
        let mut start = lock(&self.start);
        if *start == Start::Listing {
            tracing::info!("caches are synced");
        }
        if *start != Start::Complete && new == Start::Complete {
            self.started.notify_one();
        }
        *start = new;
    }

    /// Whether this replica could do a leader's work now.
    pub fn is_fit_to_lead(&self) -> bool {
        *lock(&self.start) == Start::Complete && !lock(&self.watches).iter().any(|(_, since)| since.is_set())
    }

    /// Whether a watch has been failing for so long that another replica may do better.
    pub fn has_lost_a_watch(&self, now: Instant) -> bool {
        lock(&self.watches)
            .iter()
            .any(|(_, since)| since.older_than(WATCH_GRACE, now).is_some())
    }

    /// These checks fail only for what a restart would mend.
    pub fn liveness(&self, now: Instant) -> Vec<Check> {
        let check = |name: &str, mark: &Mark| Check {
            name: name.into(),
            problem: mark
                .older_than(WEDGED_AFTER, now)
                .map(|seconds| format!("has not run for {seconds} s")),
        };
        vec![check("workers", &self.workers), check("leaderElection", &self.elector)]
    }

    pub fn readiness(&self, now: Instant) -> Vec<Check> {
        let mut checks = self.liveness(now);
        match &*lock(&self.start) {
            Start::Listing => checks.push(Check {
                name: "caches".into(),
                problem: Some("the first lists are not complete".into()),
            }),
            // Anyone may read this, so the Services are named only in the log.
            Start::Refused => checks.push(Check {
                name: "addressPolicy".into(),
                problem: Some("it would empty too many Services; the log names them".into()),
            }),
            Start::Complete => checks.push(Check {
                name: "caches".into(),
                problem: None,
            }),
        }
        for (resource, failing_since) in lock(&self.watches).iter() {
            let seconds = failing_since.older_than(WATCH_GRACE, now);
            checks.push(Check {
                name: format!("watch-{resource}"),
                problem: seconds.map(|seconds| format!("failing for {seconds} s")),
            });
        }
        checks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failing(checks: Vec<Check>) -> Vec<String> {
        checks
            .into_iter()
            .filter(|check| check.problem.is_some())
            .map(|check| check.name)
            .collect()
    }

    #[test]
    fn a_loop_that_stops_running_fails_liveness() {
        let health = Health::default();
        health.workers.set_now();
        assert!(failing(health.liveness(Instant::now())).is_empty());
        assert_eq!(failing(health.liveness(Instant::now() + WEDGED_AFTER * 2)), ["workers"]);
        health.elector.set_now();
        assert_eq!(
            failing(health.liveness(Instant::now() + WEDGED_AFTER * 2)),
            ["workers", "leaderElection"]
        );
    }

    #[test]
    fn a_failing_watch_costs_readiness_after_a_while_and_never_liveness() {
        let health = Health::default();
        assert_eq!(failing(health.readiness(Instant::now())), ["caches"]);
        health.set_start(Start::Refused);
        assert_eq!(failing(health.readiness(Instant::now())), ["addressPolicy"]);
        health.set_start(Start::Complete);
        let watch = health.watch("services");
        watch.set();
        let later = Instant::now() + WATCH_GRACE * 2;
        assert!(failing(health.readiness(Instant::now())).is_empty());
        assert_eq!(failing(health.readiness(later)), ["watch-services"]);
        assert!(failing(health.liveness(later)).is_empty());
        watch.clear();
        assert!(failing(health.readiness(later)).is_empty());
    }
}

//! The rules of leader election on a Lease, as client-go has them. They do no I/O and read no clock.

use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use std::time::{Duration, Instant};

#[derive(Clone, Copy)]
pub struct Timing {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

pub struct Candidate {
    pub identity: String,
    timing: Timing,
    /// The last record, and when we first saw it. Other machines' clocks are never trusted.
    observed: Option<(LeaseSpec, Instant)>,
}

impl Candidate {
    pub fn new(identity: String, timing: Timing) -> Self {
        Self {
            identity,
            timing,
            observed: None,
        }
    }

    /// A deleted Lease changes nothing: its holder may not have noticed yet.
    pub fn observe(&mut self, record: Option<&LeaseSpec>, now: Instant) {
        let Some(record) = record else { return };
        let is_known = self.observed.as_ref().is_some_and(|(seen, _)| seen == record);
        if !is_known {
            self.observed = Some((record.clone(), now));
        }
    }

    /// If someone else holds the Lease, returns who that is and when it runs out.
    pub fn rival(&self) -> Option<(&str, Instant)> {
        let (record, seen) = self.observed.as_ref()?;
        let holder = record.holder_identity.as_deref()?;
        if holder.is_empty() || holder == self.identity {
            return None;
        }
        let duration = match record.lease_duration_seconds {
            Some(seconds @ 0..) => Duration::from_secs(seconds as u64),
            _ => self.timing.lease_duration,
        };
        Some((holder, *seen + duration))
    }

    /// Returns the record that takes or renews the Lease.
    pub fn claim(&self, current: Option<&LeaseSpec>, wall_clock: Timestamp) -> LeaseSpec {
        let mut record = current.cloned().unwrap_or_default();
        if !self.holds(&record) {
            record.holder_identity = Some(self.identity.clone());
            record.acquire_time = Some(MicroTime(wall_clock));
            record.lease_transitions = match current {
                Some(old) => Some(old.lease_transitions.unwrap_or(0).saturating_add(1)),
                None => Some(0),
            };
        }
        record.lease_duration_seconds = Some(self.timing.lease_duration.as_secs_f64().ceil() as i32);
        record.renew_time = Some(MicroTime(wall_clock));
        record
    }

    pub fn holds(&self, record: &LeaseSpec) -> bool {
        record.holder_identity.as_ref() == Some(&self.identity)
    }
}

pub fn released(record: LeaseSpec, wall_clock: Timestamp) -> LeaseSpec {
    let renew_time = Some(MicroTime(wall_clock));
    LeaseSpec {
        holder_identity: Some(String::new()),
        lease_duration_seconds: Some(1),
        renew_time,
        ..record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn candidate(name: &str, lease_duration: Duration) -> Candidate {
        Candidate::new(
            name.into(),
            Timing {
                lease_duration,
                renew_deadline: SECOND,
                retry_period: SECOND,
            },
        )
    }

    #[test]
    fn a_lease_expires_by_our_clock_and_its_own_duration() {
        let (now, mut standby) = (Instant::now(), candidate("b", SECOND));
        let leader = candidate("a", Duration::from_millis(14_500));
        let record = leader.claim(None, Timestamp::UNIX_EPOCH);
        standby.observe(Some(&record), now);
        standby.observe(Some(&record), now + SECOND);
        standby.observe(None, now + SECOND);
        assert_eq!(standby.rival(), Some(("a", now + SECOND * 15)));

        standby.observe(Some(&leader.claim(Some(&record), Timestamp::MAX)), now + SECOND);
        assert_eq!(standby.rival(), Some(("a", now + SECOND * 16)));
        standby.observe(Some(&released(record, Timestamp::MAX)), now + SECOND);
        assert_eq!(standby.rival(), None);
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let first = candidate("a", SECOND).claim(None, Timestamp::UNIX_EPOCH);
        let renewed = candidate("a", SECOND).claim(Some(&first), Timestamp::MAX);
        let taken = candidate("b", SECOND).claim(Some(&renewed), Timestamp::MAX);
        assert_eq!(
            [&first, &renewed, &taken].map(|record| record.lease_transitions),
            [Some(0), Some(0), Some(1)]
        );
        assert_eq!(
            (renewed.acquire_time, taken.acquire_time),
            (first.acquire_time, Some(MicroTime(Timestamp::MAX)))
        );
    }
}

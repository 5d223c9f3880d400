//! Takes, renews and releases the Lease.

mod lease;
mod lease_watch;

pub use lease::Timing;

use crate::{
    api::{Client, Resource},
    core::{
        engine::{Failure, FailureKind},
        model::{Key, well_known::OPTIONS},
    },
    telemetry::{Telemetry, logs::Outage},
};
use anyhow::{Result, bail};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    jiff::Timestamp,
};
use lease::{Candidate, released};
use lease_watch::watch_lease;
use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, sleep_until, timeout},
};

const LEASES: Resource = Resource::new("coordination.k8s.io", "leases");
/// A leader that has lost a watch offers the Lease this often.
const OFFER_INTERVAL: Duration = Duration::from_secs(120);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// A standby looks at the Lease at least this often, which also feeds its health check.
const MAX_PAUSE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub enum LeaderState {
    Undecided,
    Standby,
    Leading {
        /// The renew deadline, counted from when the last good renewal was sent.
        until: Option<Instant>,
        /// Another replica may have led since this one listed the slices.
        follows_another: bool,
    },
}

/// Says whether a write may be sent now. It reads the clock, so it is right even if the elector is stuck.
pub struct WriteFence(pub watch::Receiver<LeaderState>);

impl WriteFence {
    pub fn is_open(&self) -> bool {
        matches!(*self.0.borrow(), LeaderState::Leading { until, .. } if until.is_none_or(|until| Instant::now() < until))
    }
}

pub struct Elector {
    client: Client,
    key: Key,
    timing: Timing,
    /// Goes into an annotation, from which the subcommands learn how the controller is set up.
    published_options: String,
    candidate: Candidate,
    /// The Lease as our last write left it, which saves a read before each renewal.
    held: Option<Lease>,
    /// The Lease as it was, free or absent, before the first lists or after our own release.
    /// If it is still so when we take it, nobody has led in between.
    vacant: Option<Option<Lease>>,
    follows_another: bool,
    /// We offered the Lease to the others. If none wants it, leading with a lost watch beats having no leader.
    is_incumbent: bool,
    leader_state: watch::Sender<LeaderState>,
    telemetry: Arc<Telemetry>,
    outage: Outage,
}

impl Elector {
    pub fn new(
        client: Client,
        key: Key,
        timing: Timing,
        published_options: String,
        leader_state: watch::Sender<LeaderState>,
        telemetry: Arc<Telemetry>,
    ) -> Self {
        let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        let identity = format!("{}_{:032x}", host.trim(), fastrand::u128(..));
        Self {
            // Half the deadline leaves time for a second try, on a new connection.
            client: client.with_timeout((timing.renew_deadline / 2).min(MAX_PAUSE)),
            key,
            timing,
            published_options,
            candidate: Candidate::new(identity, timing),
            held: None,
            vacant: None,
            follows_another: true,
            is_incumbent: false,
            leader_state,
            telemetry,
            outage: Outage::new(LEASES.plural),
        }
    }

    /// Returns `Ok` after `stop`, with the Lease released, and an error when the Lease is lost.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let result = tokio::select! {
            result = self.campaign() => result.map(|never| match never {}),
            () = stop => Ok(()),
        };
        self.leader_state.send_replace(LeaderState::Standby);
        if result.is_ok() {
            self.release().await;
        }
        result
    }

    async fn campaign(&mut self) -> Result<Infallible> {
        let mut next_offer = Instant::now();
        loop {
            let changed = Notify::new();
            let taken = tokio::select! {
                never = watch_lease(self.client.clone(), self.key.clone(), self.timing.retry_period, &changed) => match never {},
                sent = self.acquire(&changed) => sent,
            };
            tracing::info!(lease = self.key.as_str(), identity = self.candidate.identity, "leading");
            self.lead(taken, next_offer).await?;

            tracing::warn!(
                lease = self.key.as_str(),
                "a watch keeps failing, so the Lease is offered to another replica"
            );
            self.leader_state.send_replace(LeaderState::Standby);
            self.release().await;
            sleep(self.pause() * 2).await;
            (self.is_incumbent, next_offer) = (true, Instant::now() + OFFER_INTERVAL);
        }
    }

    /// Returns `Ok` when it is time to offer the Lease, and an error when that is lost.
    async fn lead(&mut self, mut renewed: Instant, next_offer: Instant) -> Result<()> {
        let follows_another = self.follows_another;
        loop {
            let deadline = renewed + self.timing.renew_deadline;
            self.leader_state.send_replace(LeaderState::Leading {
                until: Some(deadline),
                follows_another,
            });
            tokio::select! {
                biased;
                () = sleep_until(deadline.into()) => {
                    bail!("lost the Lease {}: it was not renewed within {:?}", self.key, self.timing.renew_deadline)
                }
                result = self.renew(renewed) => renewed = result?,
            }
            if renewed >= next_offer && self.telemetry.health.has_lost_a_watch(renewed) {
                return Ok(());
            }
        }
    }

    /// Returns when the write that took the Lease was sent, like `renew`.
    async fn acquire(&mut self, changed: &Notify) -> Instant {
        let mut announced: Option<String> = None;
        loop {
            if let Some(sent) = self.attempt().await {
                return sent;
            }
            self.leader_state.send_if_modified(|leader_state| {
                std::mem::replace(leader_state, LeaderState::Standby) != LeaderState::Standby
            });
            let now = Instant::now();
            let mut wake = now + self.pause();
            if let Some((holder, expiry)) = self.candidate.rival().filter(|(_, expiry)| *expiry > now) {
                wake = wake.min(expiry);
                if announced.replace(holder.into()).as_deref() != Some(holder) {
                    tracing::info!(lease = self.key.as_str(), holder, "standing by");
                }
            }
            tokio::select! {
                () = sleep_until(wake.into()) => {}
                () = changed.notified() => {}
                () = self.telemetry.health.started.notified() => {}
            }
        }
    }

    async fn renew(&mut self, mut last_try: Instant) -> Result<Instant> {
        loop {
            sleep_until((last_try + self.pause()).into()).await;
            last_try = Instant::now();
            if let Some(sent) = self.attempt().await {
                return Ok(sent);
            }
            if let Some((holder, _)) = self.candidate.rival() {
                bail!("lost the Lease {}: {holder:?} holds it", self.key);
            }
        }
    }

    fn pause(&self) -> Duration {
        self.timing.retry_period.min(MAX_PAUSE)
    }

    async fn attempt(&mut self) -> Option<Instant> {
        let is_race = |failure: &Failure| matches!(failure.kind, FailureKind::Conflict | FailureKind::AlreadyExists);
        let had_copy = self.held.is_some();
        let mut result = self.try_claim().await;
        if result
            .as_ref()
            .is_err_and(|failure| is_race(failure) || had_copy && failure.kind == FailureKind::NotFound)
        {
            result = self.try_claim().await;
        }
        match &result {
            Err(failure) if !is_race(failure) => self.outage.report(&failure.message),
            _ => self.outage.end(),
        }
        result.ok().flatten()
    }

    /// The write is a compare-and-swap on the resourceVersion. `None` if someone else holds the Lease.
    async fn try_claim(&mut self) -> Result<Option<Instant>, Failure> {
        self.telemetry.health.elector.set_now();
        let current = match self.held.take() {
            Some(held) => Some(held),
            None => self.read().await?,
        };
        let record = current.as_ref().map(|lease| lease.spec.clone().unwrap_or_default());
        let sent = Instant::now();
        self.candidate.observe(record.as_ref(), sent);
        let state = *self.leader_state.borrow();
        if state == LeaderState::Undecided && self.candidate.rival().is_none() {
            self.vacant = Some(current.clone());
        }
        self.is_incumbent &= self.candidate.rival().is_none();
        // A replica that cannot list must leave the Lease to one that can.
        let wants_it =
            matches!(state, LeaderState::Leading { .. }) || self.is_incumbent || self.telemetry.health.is_fit_to_lead();
        if !wants_it || self.candidate.rival().is_some_and(|(_, expiry)| sent < expiry) {
            return Ok(None);
        }
        self.follows_another = self.vacant.take().as_ref() != Some(&current);
        let lease = self
            .write(current, self.candidate.claim(record.as_ref(), Timestamp::now()))
            .await?;
        self.candidate.observe(lease.spec.as_ref(), sent);
        self.held = Some(lease);
        Ok(Some(sent))
    }

    async fn release(&mut self) {
        self.held = None;
        match timeout(RELEASE_TIMEOUT, self.try_release()).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => tracing::warn!(cause = failure.message, "cannot release the Lease"),
            Err(_) => tracing::warn!("cannot release the Lease: the API server does not answer"),
        }
    }

    /// Reads first, as a renewal may have been cut short.
    async fn try_release(&mut self) -> Result<(), Failure> {
        loop {
            let current = self.read().await?;
            let record = current.as_ref().and_then(|lease| lease.spec.clone());
            let Some(record) = record.filter(|record| self.candidate.holds(record)) else {
                return Ok(());
            };
            match self.write(current, released(record, Timestamp::now())).await {
                Err(failure) if failure.kind == FailureKind::Conflict => {}
                result => {
                    self.vacant = Some(Some(result?));
                    tracing::info!(lease = self.key.as_str(), "released the Lease");
                    return Ok(());
                }
            }
        }
    }

    async fn read(&self) -> Result<Option<Lease>, Failure> {
        match self.client.call(LEASES.get(&self.key)).await {
            Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
            result => result,
        }
    }

    async fn write(&self, current: Option<Lease>, record: LeaseSpec) -> Result<Lease, Failure> {
        let exists = current.is_some();
        let mut lease = Lease {
            spec: Some(record),
            ..current.unwrap_or_default()
        };
        lease.metadata.name = Some(self.key.name().into());
        lease.metadata.managed_fields = None;
        if lease.spec.as_ref().is_some_and(|record| self.candidate.holds(record)) {
            lease
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(OPTIONS.into(), self.published_options.clone());
        }
        let call = if exists {
            LEASES.update(&self.key, &lease)
        } else {
            LEASES.create(self.key.namespace(), &lease)
        };
        self.client.call(call).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fence_closes_at_the_deadline_without_the_electors_help() {
        let is_open = |leader_state| WriteFence(watch::channel(leader_state).1).is_open();
        assert!(is_open(LeaderState::Leading {
            until: None,
            follows_another: false
        }));
        assert!(is_open(LeaderState::Leading {
            until: Some(Instant::now() + Duration::from_secs(3600)),
            follows_another: false
        }));
        assert!(!is_open(LeaderState::Leading {
            until: Some(Instant::now()),
            follows_another: false
        }));
        assert!(!is_open(LeaderState::Standby) && !is_open(LeaderState::Undecided));
    }
}

//! The end of a sync: what is remembered, what is reported, and whether the Service comes back.

use super::{
    Engine, Failure, FailureKind, Fault, Notice, SyncReport,
    status::{InputAge, fingerprint},
    sync::{Outcome, Sync},
};
use crate::core::{
    mirror::{Reason, Warning},
    model::{Key, Slice},
    queue::Priority,
};
use std::{sync::Arc, time::Instant};

impl Engine {
    pub(super) fn conclude(&mut self, sync: Sync, now: Instant) {
        let Sync { ticket, started, input, mut outcome, view, .. } = sync;
        let key = ticket.key.clone();
        let repaired_drift = input == InputAge::Mirrored && outcome.writes > 0;
        let slices = self.state.facts(&key).slices;
        let up_to_date = view.as_deref().is_some_and(|view| same_revisions(view, slices));
        let complete = outcome.failure.is_none() && view.is_some();

        let status = self.statuses.entry(key.clone()).or_default();
        if outcome.planned {
            status.tally = outcome.tally;
            status.left = view.as_deref().map(fingerprint);
            // Another sync would only make another slice for admission to take away.
            let renewable = !outcome.warnings.is_empty() && outcome.standing_fault != Some(Fault::Refused);
            status.warned = renewable.then_some(now);
        }
        status.tally.slices = slices.iter().filter(|slice| !slice.terminating).count();
        if complete {
            status.taken_names = Vec::new();
        } else if status.input == InputAge::Mirrored {
            status.input = input;
        }
        status.retired = (complete && !outcome.mirrored && outcome.standing_fault.is_none()).then_some(now);
        if repaired_drift || outcome.mirrored && outcome.saw_foreign_write {
            status.competing_writer.strike(now);
            outcome.warnings.extend(status.competing_writer.delay(now).map(|_| competing_writer()));
        }

        let skipped = outcome.tally.invalid_addresses + outcome.tally.refused_addresses;
        let caused_by_change = input == InputAge::Changed && ticket.priority != Priority::Backlog;
        self.notices.push(Notice::Synced(SyncReport {
            waited: ticket.waited,
            duration: now.saturating_duration_since(started),
            mirrored: outcome.mirrored.then_some((outcome.churn, skipped)),
            latency: (caused_by_change && outcome.failure.is_none() && outcome.writes > 0)
                .then(|| now.saturating_duration_since(ticket.since)),
            repaired_drift,
        }));
        self.report_trouble(&key, &mut outcome);

        if let Some(failure) = outcome.failure {
            return self.queue.retry(ticket, failure.retry_after, now);
        }
        self.queue.done(ticket, now);
        if !up_to_date {
            self.slices_changed(key, now);
        }
    }

    fn report_trouble(&mut self, key: &Key, outcome: &mut Outcome) {
        let endpoints_uid = self.state.facts(key).endpoints.map(|endpoints| &endpoints.uid);
        for warning in outcome.warnings.drain(..) {
            self.notices.push(Notice::Warning { key: key.clone(), endpoints_uid: endpoints_uid.cloned(), warning });
        }
        let fault = outcome.failure.as_ref().map(fault_of).or(outcome.standing_fault);
        let former = std::mem::replace(&mut self.statuses.entry(key.clone()).or_default().fault, fault);
        match &outcome.failure {
            _ if fault == former => {}
            Some(failure) => self.notices.push(Notice::Failing { key: key.clone(), cause: failure.message.clone() }),
            None if fault.is_none() => self.notices.push(Notice::Recovered { key: key.clone() }),
            None => {}
        }
    }
}

/// `held` is sorted by name.
fn same_revisions(view: &[Arc<Slice>], held: &[Arc<Slice>]) -> bool {
    let is_held = |slice: &Arc<Slice>| {
        let index = held.binary_search_by(|candidate| candidate.key.cmp(&slice.key));
        index.is_ok_and(|index| Arc::ptr_eq(slice, &held[index]) || slice.is_same_revision(&held[index]))
    };
    view.len() == held.len() && view.iter().all(is_held)
}

fn fault_of(failure: &Failure) -> Fault {
    match failure.kind {
        FailureKind::Refused | FailureKind::NamespaceTerminating => Fault::Refused,
        FailureKind::Forbidden => Fault::Forbidden,
        FailureKind::NotFound | FailureKind::AlreadyExists | FailureKind::Conflict => Fault::Conflict,
        FailureKind::Throttled | FailureKind::ServerError | FailureKind::Unanswered | FailureKind::NotLeader => {
            Fault::Unavailable
        }
    }
}

fn competing_writer() -> Warning {
    Warning {
        reason: Reason::CompetingWriter,
        message: "Someone else is writing this Service's EndpointSlices, so repairs are backing off. \
                  Is the mirroring controller of kube-controller-manager still running?"
            .into(),
    }
}

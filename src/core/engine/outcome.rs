//! The end of a reconcile: what is remembered, what is reported, and whether the Service comes back.

use super::{
    Engine, Failure, Fault, Notice, ReconcileReport,
    reconcile::Reconcile,
    report::{Subjects, Tally},
    status::{InputAge, Status, fingerprint},
};
use crate::core::{
    cache::SliceSummary,
    mirror::{BackendReport, Churn, Facts, Reason, Rules, Verdict, Warning},
    model::{Key, Revision, Slice},
    queue::Priority,
};
use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Outcome {
    /// `None` until there is a plan to carry out.
    finding: Option<Finding>,
    /// The slices as the reconcile leaves them. `None` until it has planned, and once it has lost track.
    pub slices: Option<Vec<Arc<Slice>>>,
    pub tally: Tally,
    pub warnings: Vec<Warning>,
    pub failure: Option<Failure>,
    /// Nothing has failed, but something is being waited for.
    pub again_after: Option<Duration>,
    /// For the fields of `Status` with these names.
    pub has_checked_inputs: bool,
    pub source: Option<u64>,
    pub writes: usize,
    pub churn: Churn,
    backends: Option<Arc<BackendReport>>,
    saw_foreign_write: bool,
    subjects: Subjects,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Mirrored,
    Excluded,
    /// No retry mends that.
    Frozen(Fault),
}

impl Outcome {
    pub fn note(&mut self, facts: &Facts<'_>, verdict: &Verdict<'_>, status: &Status, rules: &Rules) {
        let left = self.slices.as_deref().map(fingerprint).or(status.last_fingerprint);
        self.saw_foreign_write |= left.is_some_and(|left| left != fingerprint(facts.slices));
        self.slices = Some(facts.slices.to_vec());
        self.warnings = verdict.warnings().to_vec();
        self.warnings.extend(facts.ignored_annotations(rules));
        self.backends = match verdict {
            Verdict::Mirrored(desired) => desired.backend_report().cloned().map(Arc::new),
            Verdict::Excluded(_) | Verdict::Frozen(_) => None,
        };
        self.subjects = Subjects::of(facts);
        let (finding, tally) = match verdict {
            Verdict::Mirrored(desired) => (Finding::Mirrored, Tally::of(desired, rules)),
            Verdict::Excluded(_) => (Finding::Excluded, Tally::default()),
            Verdict::Frozen(warning) => (Finding::Frozen(Fault::of_frozen(warning)), Tally::default()),
        };
        (self.finding, self.tally) = (Some(finding), tally);
    }

    /// A name has recovered once it resolves, but an address only once the slices say so.
    fn settle_recoveries(&mut self, status: &Status) {
        if self.failure.is_some() {
            self.warnings.retain(|warning| !warning.reason.is_recovery());
        }
        let failing_names = |report: &Arc<BackendReport>| report.failing_names;
        if status.backends.as_ref().map(failing_names) > Some(0) && self.backends.as_ref().map(failing_names) == Some(0)
        {
            self.warnings.push(Warning {
                reason: Reason::LookupRecovered,
                message: "Every declared name resolves again".into(),
            });
        }
    }

    fn is_mirrored(&self) -> bool {
        self.finding == Some(Finding::Mirrored)
    }

    fn fault(&self) -> Option<Fault> {
        let frozen = if let Some(Finding::Frozen(fault)) = self.finding {
            Some(fault)
        } else {
            None
        };
        self.failure.as_ref().map(Fault::of_failure).or(frozen)
    }
}

impl Engine {
    pub(super) fn finish(&mut self, reconcile: Reconcile, now: Instant) {
        let Reconcile {
            ticket,
            started,
            input,
            mut outcome,
            ..
        } = reconcile;
        let key = ticket.key.clone();
        let held = self.cache.slice_summaries(&key);
        let repaired_drift = input == InputAge::Mirrored && outcome.writes > 0;
        outcome.tally.slices = held.iter().filter(|slice| !slice.terminating).count() as u32;

        let status = self.statuses.entry(key.clone()).or_default();
        let former_fault = status.fault;
        outcome.settle_recoveries(status);
        remember(status, &outcome, input, now);
        if repaired_drift || outcome.is_mirrored() && outcome.saw_foreign_write {
            status.competing_writer.strike(now);
            outcome
                .warnings
                .extend(status.competing_writer.delay(now).map(|_| competing_writer()));
        }

        let skipped = outcome.tally.invalid_addresses + outcome.tally.refused_addresses;
        let caused_by_change = input == InputAge::Changed && ticket.priority != Priority::Backlog;
        self.notices.push_back(Notice::Reconciled(ReconcileReport {
            waited: ticket.waited,
            duration: now.saturating_duration_since(started),
            mirrored: outcome.is_mirrored().then_some((outcome.churn, skipped)),
            latency: (caused_by_change && outcome.failure.is_none() && outcome.writes > 0)
                .then(|| now.saturating_duration_since(ticket.since)),
            repaired_drift,
        }));
        self.report_trouble(&key, &mut outcome, former_fault);

        if let Some(failure) = outcome.failure {
            self.queue.retry(ticket, failure.retry_after, now);
            if Fault::of_failure(&failure).passes_by_itself()
                && let Some(delay) = self.health.reaction_time(&key)
            {
                self.queue.add(key, Priority::Retry, delay, now);
            }
            return;
        }
        self.queue.done(ticket, now);
        if let Some(delay) = outcome.again_after {
            self.queue.add(key.clone(), Priority::Retry, delay, now);
        }
        // News of the slices was held back while the reconcile ran.
        if !outcome.slices.is_some_and(|left| same_revisions(&left, &held)) {
            self.slices_changed(key, now);
        }
    }

    fn report_trouble(&mut self, key: &Key, outcome: &mut Outcome, former_fault: Option<Fault>) {
        for warning in outcome.warnings.drain(..) {
            self.notices.push_back(Notice::Warning {
                key: key.clone(),
                subjects: outcome.subjects.clone(),
                warning,
            });
        }
        self.notices.extend(match (&outcome.failure, outcome.fault()) {
            (_, fault) if fault == former_fault => None,
            (Some(failure), _) => Some(Notice::Failing {
                key: key.clone(),
                cause: failure.message.clone(),
            }),
            (None, None) => Some(Notice::Recovered { key: key.clone() }),
            (None, Some(_)) => None,
        });
    }
}

fn remember(status: &mut Status, outcome: &Outcome, input: InputAge, now: Instant) {
    let is_complete = outcome.failure.is_none() && outcome.slices.is_some() && outcome.again_after.is_none();
    status.tally.slices = outcome.tally.slices;
    if outcome.finding.is_some() {
        status.tally = outcome.tally;
        status.backends.clone_from(&outcome.backends);
        status.last_fingerprint = outcome.slices.as_deref().map(fingerprint);
        status.warned = (!outcome.warnings.is_empty()).then_some(now);
    }
    status.has_checked_inputs |= outcome.has_checked_inputs;
    if outcome.has_checked_inputs || status.source.is_none() {
        status.source = outcome.source;
    }
    if is_complete {
        (status.taken_names, status.distrusts_admission) = (Vec::new(), false);
    } else if status.input == InputAge::Mirrored {
        status.input = input;
    }
    status.retired = (is_complete && outcome.finding == Some(Finding::Excluded)).then_some(now);
    if status.retired.is_some() {
        status.handover_since = None;
    }
    status.fault = outcome.fault();
}

fn same_revisions(left: &[Arc<Slice>], held: &[SliceSummary]) -> bool {
    let left: BTreeSet<Revision> = left.iter().map(|slice| slice.revision()).collect();
    let held: BTreeSet<Revision> = held.iter().map(|summary| summary.revision).collect();
    left == held
}

fn competing_writer() -> Warning {
    Warning {
        reason: Reason::CompetingWriter,
        message: "Someone else is writing this Service's EndpointSlices, so repairs are backing off. \
                  Is the mirroring controller of kube-controller-manager still running?"
            .into(),
    }
}

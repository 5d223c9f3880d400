//! Taking a Service over from another controller, and giving it back, with a slice for every route meanwhile.

use super::{Request, outcome::Outcome, status::Status};
use crate::core::{
    mirror::{Coverage, Exclusion, Facts, Reason, Rules, Verdict, Warning, Write},
    model::{
        Slice, Version,
        well_known::{BUILT_IN_MANAGER, INSTANCE, SKIP_MIRROR},
    },
};
use std::time::{Duration, Instant};

const MAX_HANDOVER: Duration = Duration::from_secs(30);
/// The other controller may still be acting on an earlier label, and about to delete the slices that it has.
const HANDOVER_SETTLING: Duration = Duration::from_secs(2);
const HANDOVER_POLL: Duration = Duration::from_secs(1);

pub enum Handover {
    /// Or there is none.
    Done,
    /// The other controllers' slices are needed.
    Ask,
    Wait(Duration),
}

pub fn handover(
    facts: &Facts<'_>,
    verdict: &Verdict<'_>,
    others: Option<&[Slice]>,
    status: &mut Status,
    rules: &Rules,
    now: Instant,
) -> Handover {
    if !matches!(verdict, Verdict::Excluded(Exclusion::OtherInstance)) || facts.slices.is_empty() {
        status.handover_since = None;
        return Handover::Done;
    }
    let waited = now.saturating_duration_since(*status.handover_since.get_or_insert(now));
    match others {
        _ if waited >= MAX_HANDOVER => Handover::Done,
        _ if waited < HANDOVER_SETTLING => Handover::Wait(HANDOVER_SETTLING - waited),
        None => Handover::Ask,
        Some(others) if is_covered(facts, others, rules) => Handover::Done,
        Some(_) => Handover::Wait(HANDOVER_POLL.min(MAX_HANDOVER - waited)),
    }
}

/// Whether the others have every route of ours that the Service still wants.
fn is_covered(facts: &Facts<'_>, others: &[Slice], rules: &Rules) -> bool {
    let Some(Ok(wanted)) = facts.service.map(|service| facts.desired(service, rules)) else {
        return false;
    };
    let built_in_stands_back = facts
        .endpoints
        .is_some_and(|endpoints| endpoints.labels.get(SKIP_MIRROR) == Some("true"));
    let is_leaving = |slice: &Slice| slice.terminating || built_in_stands_back && &*slice.manager == BUILT_IN_MANAGER;
    let slices = facts
        .slices
        .iter()
        .map(|slice| &**slice)
        .chain(others.iter().filter(|slice| !is_leaving(slice)));
    let deletes: Vec<Write> = facts
        .slices
        .iter()
        .map(|slice| Write::Delete { slice: slice.clone() })
        .collect();
    Coverage::new(&wanted.groups, slices, &deletes).allows_all(&deletes)
}

/// The patch that `--keep-claims` owes the Endpoints, if they lack one of its labels.
pub fn missing_labels(
    facts: &Facts<'_>,
    verdict: &Verdict<'_>,
    version: Option<Version>,
    rules: &Rules,
) -> Option<Request> {
    let instance = rules
        .instance
        .as_ref()
        .filter(|_| rules.keep_claims && matches!(verdict, Verdict::Mirrored(_)))?;
    let labels = &facts.endpoints.filter(|endpoints| !endpoints.terminating)?.labels;
    let is_labelled = labels.get(SKIP_MIRROR) == Some("true") && labels.get(INSTANCE) == Some(instance);
    (!is_labelled).then_some(Request::LabelEndpoints {
        instance: instance.clone(),
        version: version?,
    })
}

/// `backoff` is what is left of the wait for a writer that keeps removing the labels.
pub fn note_label_backoff(backoff: Option<Duration>, outcome: &mut Outcome) {
    let Some(remaining) = backoff else { return };
    let message = format!(
        "Whoever writes these Endpoints keeps removing the labels {SKIP_MIRROR} and {INSTANCE}, so restoring them is \
         backing off, and the built-in mirrors them too meanwhile. Have the writer keep or set both labels"
    );
    outcome.warnings.push(Warning {
        reason: Reason::ClaimLabelsRemoved,
        message,
    });
    outcome.again_after = Some(remaining).filter(|remaining| !remaining.is_zero());
}

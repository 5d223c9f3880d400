//! A plan being carried out. After a failure the other writes go on, but for those that would drop a route.

use super::{Request, rereads::Stakes};
use crate::core::mirror::{Coverage, Facts, Switchover, Verdict, Write};
use std::collections::VecDeque;

pub struct Writes {
    waiting: VecDeque<Request>,
    /// Follows the replies.
    pub coverage: Coverage,
    switchover: Switchover,
    /// The patch that has the built-in stand back, which is only safe once every slice is in place.
    labels: Option<Request>,
}

impl Writes {
    pub fn new(
        plan: Vec<Write>,
        labels: Option<Request>,
        dry_run_first: bool,
        facts: &Facts<'_>,
        verdict: &Verdict<'_>,
    ) -> Self {
        let mut coverage = match plan.len() {
            0 | 1 => Coverage::default(),
            _ => Coverage::new(verdict.groups(), facts.slices.iter().map(|slice| &**slice), &plan),
        };
        let switchover = match verdict {
            Verdict::Mirrored(desired) => desired.switchover.clone(),
            Verdict::Excluded(_) | Verdict::Frozen(_) => Switchover::default(),
        };
        switchover.adjust(&mut coverage);
        let requests = |write: Write| {
            let dry_run = (dry_run_first && write.after().is_some()).then(|| Request::DryRun(write.clone()));
            dry_run.into_iter().chain([Request::Write(write)])
        };
        Self {
            waiting: plan.into_iter().flat_map(requests).collect(),
            coverage,
            switchover,
            labels,
        }
    }

    pub fn next(&mut self, all_succeeded: bool) -> Option<Request> {
        while let Some(request) = self.waiting.pop_front() {
            let Request::Write(write) = &request else {
                return Some(request);
            };
            let must_wait = !all_succeeded && self.switchover.comes_last(write);
            if !must_wait && self.coverage.allows(write) {
                return Some(request);
            }
        }
        self.labels.take().filter(|_| all_succeeded)
    }

    pub fn forgo_labels(&mut self) {
        self.labels = None;
    }

    /// Drops the write whose dry run has failed.
    pub fn skip_next(&mut self) {
        self.waiting.pop_front();
    }
}

impl Stakes {
    pub fn of(plan: &[Write], labels: bool, facts: &Facts<'_>, verdict: &Verdict<'_>) -> Self {
        Self {
            writes: labels || !plan.is_empty(),
            deletes: plan
                .iter()
                .any(|write| write.after().is_none_or(|content| content.endpoints.is_empty())),
            revises: !plan.is_empty() && !facts.slices.is_empty(),
            rests_on_source: !plan.is_empty() && (!facts.slices.is_empty() || facts.endpoints.is_none()),
            labels,
            counts_on_unwritten_slice: facts.slices.len() > 1 && !Coverage::is_self_contained(verdict.groups(), plan),
        }
    }
}

//! The reconcile of one Service. It cannot wait for I/O, so it hands out one request at a time,
//! and [`super::replies`] takes the answers in.

use super::{
    Failure, FailureKind, Notice, Request,
    claims::{self, Handover},
    outcome::Outcome,
    rereads::{Knowledge, Reread, Stakes, rereads},
    status::{InputAge, Status},
    writes::Writes,
};
use crate::core::{
    cache::Cache,
    mirror::{Rules, Verdict},
    model::{Checks, Key, Slice},
    queue::Ticket,
};
use std::{collections::VecDeque, time::Instant};

/// After this many stale plans in a row, the Service goes back to the queue.
const MAX_REPLANS: u8 = 3;

/// What a reconcile works on.
pub struct Context<'a> {
    pub cache: &'a mut Cache,
    pub status: &'a mut Status,
    pub rules: &'a Rules,
    pub slices_are_trusted: bool,
    pub notices: &'a mut VecDeque<Notice>,
    /// Services whose slices a reply has changed.
    pub touched: &'a mut Vec<Key>,
    pub now: Instant,
}

pub enum Step {
    Plan,
    /// Then it plans again.
    Read(VecDeque<Request>),
    Write(Writes),
    Done,
}

pub struct Reconcile {
    pub ticket: Ticket,
    pub started: Instant,
    pub input: InputAge,
    pub step: Step,
    pub outcome: Outcome,
    /// What other controllers have for the Service, once a handover has asked.
    pub other_slices: Option<Vec<Slice>>,
    reread: Vec<Reread>,
    replans: u8,
}

impl Reconcile {
    /// `None` when the reconcile is over, and its [`Outcome`] complete.
    pub fn next_request(&mut self, context: &mut Context<'_>) -> Option<Request> {
        loop {
            let (request, then) = match &mut self.step {
                Step::Plan => (None, self.reconcile(context)),
                Step::Read(reads) => (reads.pop_front(), Step::Plan),
                Step::Write(writes) => (writes.next(self.outcome.failure.is_none()), Step::Done),
                Step::Done => return None,
            };
            match request {
                Some(request) => return Some(request),
                None => self.step = then,
            }
        }
    }

    fn reconcile(&mut self, Context { cache, status, rules, slices_are_trusted, now, .. }: &mut Context<'_>) -> Step {
        let key = self.ticket.key.clone();
        let loaded = cache.load(&key);
        let facts = loaded.facts();

        // The slices that the Service should have, and the writes that lead there.
        let verdict = facts.verdict(rules);
        let mut plan = facts.plan(&verdict, &status.taken_names, rules);

        // A Service that passes to another controller keeps our slices until that one has its own.
        match claims::handover(&facts, &verdict, self.other_slices.as_deref(), status, rules, *now) {
            Handover::Done => {}
            Handover::Ask => return Step::Read([Request::ListOtherSlices].into()),
            Handover::Wait(delay) => (plan, self.outcome.again_after) = (Vec::new(), Some(delay)),
        }
        let labels = claims::missing_labels(&facts, &verdict, cache.endpoints_version(&key), rules);

        // What the plan rests on, and may be out of date, is read again. Then all this runs once more.
        let known = Knowledge {
            lacks_endpoints: cache.lacks_endpoints(&key),
            inputs_are_live: cache.inputs_are_live(),
            slices_are_trusted: *slices_are_trusted,
            last_write_is_unknown: status.last_write_is_unknown,
            follows_own_work: self.input == InputAge::Changed && status.left.is_some(),
        };
        let stakes = Stakes::of(&plan, labels.is_some(), &facts, &verdict);
        if let Some(reread) = rereads(&known, &stakes).find(|reread| !self.reread.contains(reread)) {
            self.reread.push(reread);
            return Step::Read(reread.requests(&key).into());
        }
        if known.lacks_endpoints {
            return self.replan(Failure::new(FailureKind::Conflict, "the Service keeps changing"));
        }

        // The outcome is what was found here, and what the replies to the writes add.
        self.outcome.note(&facts, &verdict, status, rules);
        let labels = labels.filter(|_| claims::may_label(status, &mut self.outcome, *now));
        let writes = Writes::new(plan, labels, status.distrusts_admission, &facts, &verdict);
        match verdict {
            Verdict::Mirrored(desired) => {
                let checks = desired.checks;
                cache.checks.require(&key, checks);
            }
            Verdict::Excluded(_) => cache.checks.require(&key, Checks::default()),
            Verdict::Frozen(_) => {}
        }
        Step::Write(writes)
    }

    pub fn new(ticket: Ticket, input: InputAge, now: Instant) -> Self {
        let (step, outcome) = (Step::Plan, Outcome::default());
        Self { ticket, started: now, input, step, outcome, other_slices: None, reread: Vec::new(), replans: 0 }
    }

    /// Drops the plan, to make the next one from fresh reads.
    pub fn replan(&mut self, cause: Failure) -> Step {
        self.replans += 1;
        if self.replans > MAX_REPLANS {
            return self.give_up(cause);
        }
        self.reread = vec![Reread::Inputs, Reread::Slices];
        Step::Read(self.reread.iter().flat_map(|reread| reread.requests(&self.ticket.key)).collect())
    }

    pub fn give_up(&mut self, failure: Failure) -> Step {
        self.outcome.failure = Some(failure);
        Step::Done
    }
}

//! The reconcile of one Service. It cannot wait for I/O, so it hands out one request at a time,
//! and [`super::replies`] takes the answers in.

use super::{
    Failure, FailureKind, Notice, Request,
    checks::LiveLookups,
    claims,
    outcome::Outcome,
    rereads::{Knowledge, Reread, Stakes, rereads},
    status::{InputAge, Status, fingerprint},
    writes::Writes,
};
use crate::core::{
    cache::{Cache, Epoch},
    handover::{self, Handover},
    health::Health,
    mirror::{Exclusion, Facts, Rules, Verdict},
    model::{Key, Slice},
    queue::Ticket,
};
use std::{collections::VecDeque, sync::Arc, time::Instant};

/// After this many stale plans in a row, the Service goes back to the queue.
const MAX_REPLANS: u8 = 3;

/// What a reconcile works on.
pub struct Context<'a> {
    pub cache: &'a mut Cache,
    pub health: &'a mut Health,
    pub status: &'a mut Status,
    pub rules: &'a Rules,
    pub inherited_epoch: Option<Epoch>,
    pub notices: &'a mut VecDeque<Notice>,
    /// Services whose slices a reply has changed.
    pub touched: &'a mut Vec<Key>,
    pub now: Instant,
}

#[allow(
    clippy::large_enum_variant,
    reason = "each worker has one, and most reach the large variant"
)]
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
    pub other_slices: Option<Vec<Arc<Slice>>>,
    reread: Vec<Reread>,
    /// [`Facts::source_hash`] at the last plan.
    source: Option<u64>,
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

    fn reconcile(&mut self, context: &mut Context<'_>) -> Step {
        let (key, rules, now) = (self.ticket.key.clone(), context.rules, context.now);
        let loaded = context.cache.load(&key);
        let lookups = LiveLookups {
            cache: context.cache,
            health: context.health,
        };
        let facts = loaded.facts(&lookups);

        // The slices that the Service should have, and the writes that lead there.
        let mut verdict = facts.verdict(rules);
        let mut plan = facts.plan(&verdict, &context.status.taken_names, rules);

        // A Service that passes to another controller keeps our slices until that one has its own.
        let others = self.other_slices.as_deref();
        match handover::decide(&facts, &verdict, others, &mut context.status.handover_since, rules, now) {
            Handover::FollowVerdict => {}
            Handover::ReadOtherSlices => return Step::Read([Request::ListOtherSlices].into()),
            Handover::MirrorFor(delay) => self.outcome.again_after = Some(delay),
            Handover::KeepFor(delay) => {
                plan.clear();
                self.outcome.again_after = Some(delay);
            }
            Handover::Leave => {
                verdict = Verdict::Excluded(Exclusion::OtherInstance);
                plan = facts.plan(&verdict, &[], rules);
            }
        }
        let labels = claims::missing_labels(&facts, &verdict, context.cache.endpoints_version(&key), rules);
        let label_backoff = labels
            .as_ref()
            .and_then(|_| context.status.label_remover.remaining(now));
        let labels = labels.filter(|_| label_backoff.is_none_or(|remaining| remaining.is_zero()));

        // What the plan rests on, and may be out of date, is read again. Then all this runs once more.
        let stakes = Stakes::of(&plan, labels.is_some(), &facts, &verdict);
        if let Some(reads) = self.read_first(&stakes, &facts, context) {
            return reads;
        }

        // The outcome is what was found here, and what the replies to the writes add.
        self.outcome.note(&facts, &verdict, context.status, rules);
        claims::note_label_backoff(label_backoff, &mut self.outcome);
        let writes = Writes::new(plan, labels, context.status.distrusts_admission, &facts, &verdict);
        if let Some(checks) = verdict.into_checks() {
            context
                .health
                .require(&key, checks, self.input == InputAge::Inherited, now);
        }
        Step::Write(writes)
    }

    fn read_first(&mut self, stakes: &Stakes, facts: &Facts<'_>, context: &Context<'_>) -> Option<Step> {
        let source = facts.source_hash(context.rules);
        let source_moved = std::mem::replace(&mut self.source, source) != source && source.is_some();
        let (known, has_read_inputs) = (self.knowledge(facts, context), self.reread.contains(&Reread::Inputs));
        // The two reads are not atomic. If they changed the claim or the source, they are repeated.
        let has_news = source_moved && stakes.rests_on_source || known.contradicts_last_read && stakes.writes;
        if has_read_inputs && (has_news || known.lacks_endpoints) {
            return Some(self.replan(Failure::new(FailureKind::Conflict, "the Service keeps changing")));
        }
        if let Some(reread) = rereads(&known, stakes).find(|reread| !self.reread.contains(reread)) {
            self.reread.push(reread);
            return Some(Step::Read(reread.requests(facts.key).into()));
        }
        self.outcome.source = source;
        self.outcome.has_checked_inputs = has_read_inputs || stakes.writes;
        None
    }

    fn knowledge(&self, facts: &Facts<'_>, context: &Context<'_>) -> Knowledge {
        let Context { cache, status, .. } = context;
        Knowledge {
            lacks_endpoints: cache.lacks_endpoints(facts.key),
            inputs_are_live: cache.inputs_are_live(),
            slices_are_trusted: cache.slices_are_live() && context.inherited_epoch < Some(cache.slices_epoch()),
            last_write_is_unknown: status.last_write_is_unknown,
            follows_own_work: self.input == InputAge::Changed
                && status.last_fingerprint == Some(fingerprint(facts.slices)),
            may_lag_former_leader: context.inherited_epoch.is_some() && !status.has_checked_inputs,
            source_has_changed: self.source.is_some() && self.source != status.source,
            contradicts_last_read: status.found_no_service && facts.service.is_some()
                || status.found_no_endpoints && facts.endpoints.is_some(),
        }
    }

    pub fn new(ticket: Ticket, input: InputAge, now: Instant) -> Self {
        let (step, outcome) = (Step::Plan, Outcome::default());
        Self {
            ticket,
            started: now,
            input,
            step,
            outcome,
            other_slices: None,
            reread: Vec::new(),
            source: None,
            replans: 0,
        }
    }

    /// Drops the plan, to make the next one from fresh reads.
    pub fn replan(&mut self, cause: Failure) -> Step {
        self.replans += 1;
        if self.replans > MAX_REPLANS {
            return self.give_up(cause);
        }
        self.reread = vec![Reread::Inputs, Reread::Slices];
        Step::Read(
            self.reread
                .iter()
                .flat_map(|reread| reread.requests(&self.ticket.key))
                .collect(),
        )
    }

    pub fn give_up(&mut self, failure: Failure) -> Step {
        self.outcome.failure = Some(failure);
        Step::Done
    }
}

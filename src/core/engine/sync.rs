//! One sync of one Service: read what is in doubt, plan, write, and plan again if the plan was stale.

use super::{
    Failure, FailureKind, Notice, Reply, Request,
    report::{Fault, Tally},
    status::{InputAge, Status, fingerprint},
    stranding::UnwrittenRoutes,
};
use crate::core::{
    cache::{Cache, ReadSnapshot},
    mirror::{Churn, Reason, Rules, SkipReason, Verdict, Warning, Write},
    model::{Key, Slice},
    queue::Ticket,
};
use std::{collections::VecDeque, sync::Arc, time::Instant};

/// After this many stale plans in a row, the Service goes back to the queue.
const MAX_REPLANS: u8 = 3;

/// What a sync works on.
pub struct Context<'a> {
    pub state: &'a mut Cache,
    pub status: &'a mut Status,
    pub rules: &'a Rules,
    pub manager: &'a str,
    /// Whether the state has every slice that a former leader or a watch gap may have left.
    pub slices_are_trusted: bool,
    pub notices: &'a mut Vec<Notice>,
    /// Other Services that a reply moved a slice away from.
    pub touched: &'a mut Vec<Key>,
}

pub struct Sync {
    pub ticket: Ticket,
    pub started: Instant,
    pub input: InputAge,
    pub outcome: Outcome,
    /// The slices as this sync knows them. `None` until it has planned, and once it has lost track.
    pub view: Option<Vec<Arc<Slice>>>,
    requests: VecDeque<Request>,
    phase: Phase,
    inputs_read: bool,
    slices_read: bool,
    replans: u8,
    homeless: UnwrittenRoutes,
}

#[derive(PartialEq)]
enum Phase {
    Reading,
    Writing,
}

#[derive(Default)]
pub struct Outcome {
    pub planned: bool,
    pub mirrored: bool,
    pub tally: Tally,
    pub warnings: Vec<Warning>,
    /// A fault that no retry mends.
    pub standing_fault: Option<Fault>,
    pub failure: Option<Failure>,
    pub writes: usize,
    pub churn: Churn,
    pub saw_foreign_write: bool,
}

impl Sync {
    pub fn new(ticket: Ticket, input: InputAge, now: Instant) -> Self {
        Self {
            ticket,
            started: now,
            input,
            outcome: Outcome::default(),
            view: None,
            requests: VecDeque::new(),
            phase: Phase::Reading,
            inputs_read: false,
            slices_read: false,
            replans: 0,
            homeless: UnwrittenRoutes::default(),
        }
    }

    /// `None` when the sync is over.
    pub fn next_request(&mut self, context: &mut Context<'_>) -> Option<Request> {
        loop {
            match self.requests.pop_front() {
                Some(Request::Write(write)) if self.homeless.are_stranded_by(&write) => self.homeless.add(&write),
                Some(request) => return Some(request),
                None if self.phase == Phase::Writing => return None,
                None => self.plan(context),
            }
        }
    }

    /// Queues either the writes, or the reads that have to come before them.
    fn plan(&mut self, context: &mut Context<'_>) {
        let key = self.ticket.key.clone();
        if context.state.lacks_endpoints(&key) {
            return if self.inputs_read { self.replan("the Service keeps changing") } else { self.read_inputs() };
        }
        if context.status.unsure && !self.slices_read {
            return self.read_slices();
        }
        let facts = context.state.facts(&key);
        let verdict = facts.verdict(context.rules);
        let writes = facts.plan(&verdict, &context.status.taken_names, context.rules);
        let mirrored = matches!(verdict, Verdict::Mirrored(_));
        if !writes.is_empty() {
            let deletes = writes.iter().any(|write| matches!(write, Write::Delete { .. }));
            // Slices that someone else wrote may stem from input that we have not seen yet.
            let follows_own_work = self.input == InputAge::Changed && context.status.left.is_some();
            let overrules = !follows_own_work && !facts.slices.is_empty();
            if !self.inputs_read && (deletes || overrules || !context.state.inputs_are_live()) {
                return self.read_inputs();
            }
            if !self.slices_read && (!context.slices_are_trusted || deletes && mirrored) {
                return self.read_slices();
            }
        }
        let left = self.view.as_deref().map(fingerprint).or(context.status.left);
        self.outcome.saw_foreign_write |= left.is_some_and(|left| left != fingerprint(facts.slices));
        self.outcome.note(&verdict, context.rules);
        self.view = Some(facts.slices.to_vec());
        self.requests = writes.into_iter().map(Request::Write).collect();
        self.phase = Phase::Writing;
    }

    fn read_inputs(&mut self) {
        self.inputs_read = true;
        // A slice without a service-name label has no Service to read.
        if !self.ticket.key.name().is_empty() {
            self.requests.extend([Request::GetService, Request::GetEndpoints]);
        }
    }

    fn read_slices(&mut self) {
        self.slices_read = true;
        self.requests.push_back(Request::ListSlices);
    }

    /// Drops the plan, and makes the next one from fresh reads.
    fn replan(&mut self, cause: &str) {
        self.replans += 1;
        if self.replans > MAX_REPLANS {
            return self.give_up(Failure::new(FailureKind::Conflict, cause));
        }
        self.requests.clear();
        self.phase = Phase::Reading;
        self.read_inputs();
        self.read_slices();
    }

    fn give_up(&mut self, failure: Failure) {
        self.outcome.failure = Some(failure);
        self.requests.clear();
        self.phase = Phase::Writing;
    }

    pub fn record(
        &mut self,
        request: Request,
        snapshot: ReadSnapshot,
        result: Result<Reply, Failure>,
        context: &mut Context<'_>,
    ) {
        match (request, result) {
            (Request::Write(write), Ok(reply)) => self.record_write(write, snapshot, reply, context),
            (Request::Write(write), Err(failure)) => self.record_failed_write(&write, failure, context),
            (_, Err(failure)) if failure.kind != FailureKind::NotFound => self.give_up(failure),
            _ if !context.state.is_current(snapshot) => self.replan("the watches keep restarting"),
            (request, result) => self.record_read(request, snapshot, result, context),
        }
    }

    fn record_read(
        &mut self,
        request: Request,
        snapshot: ReadSnapshot,
        result: Result<Reply, Failure>,
        context: &mut Context<'_>,
    ) {
        let (key, state) = (&self.ticket.key, &mut *context.state);
        let input_changed = match (request, result) {
            (_, Ok(Reply::Service(found))) => state.record_service(key, Some(found), snapshot),
            (_, Ok(Reply::Endpoints(found))) => state.record_endpoints(key, Some(found), snapshot),
            (Request::GetService, _) => state.record_service(key, None, snapshot),
            (Request::GetEndpoints, _) => state.record_endpoints(key, None, snapshot),
            (_, Ok(Reply::Slices(slices, version))) => {
                context.touched.extend(state.record_slice_list(key, slices, version));
                context.status.unsure = false;
                false
            }
            (Request::GetSlice(name), Ok(Reply::Slice(slice))) if !self.owns(&slice, context.manager) => {
                context.status.taken_names.push(name);
                false
            }
            (Request::ListSlices, Err(failure)) => return self.give_up(failure),
            _ => false,
        };
        if input_changed {
            self.input = InputAge::Changed;
        }
    }

    fn owns(&self, slice: &Slice, manager: &str) -> bool {
        *slice.manager == *manager && slice.service == self.ticket.key
    }

    fn record_write(&mut self, write: Write, snapshot: ReadSnapshot, reply: Reply, context: &mut Context<'_>) {
        let name = write.slice_name();
        self.outcome.writes += 1;
        self.outcome.churn += write.churn();
        context.notices.push(Notice::Wrote { key: self.ticket.key.clone(), verb: write.verb(), slice: name.into() });
        if !context.state.is_current(snapshot) {
            self.lose_track(context.status);
            return self.replan("the watches keep restarting");
        }
        self.view.iter_mut().for_each(|view| view.retain(|slice| slice.key.name() != name));
        match (write, reply) {
            (Write::Delete { slice }, _) => {
                context.state.record_slice_gone(&slice.key, slice.version);
                if !slice.finalizers.is_empty() {
                    // It is still there, and the next sync has to empty it.
                    self.lose_track(context.status);
                }
            }
            (Write::Create { content, .. } | Write::Update { content, .. }, Reply::Slice(mut slice)) => {
                if !self.owns(&slice, context.manager) {
                    return self.disown(&slice, context);
                }
                if slice.content == content {
                    slice.content = content;
                } else {
                    slice.sent = Some(Box::new(content));
                }
                self.view.iter_mut().for_each(|view| view.push(Arc::new(slice.clone())));
                context.touched.extend(context.state.record_slice(slice));
            }
            _ => self.lose_track(context.status),
        }
    }

    /// Writing again would only make more such slices.
    fn disown(&mut self, slice: &Slice, context: &mut Context<'_>) {
        if *slice.manager == *context.manager {
            context.touched.extend(context.state.record_slice(slice.clone()));
        } else {
            context.state.record_slice_gone(&slice.key, slice.version);
        }
        self.outcome.standing_fault = Some(Fault::Refused);
        let message = format!("Admission changed the service-name or managed-by label of {:?}", slice.key.name());
        self.outcome.warnings.push(Warning { reason: Reason::SliceRefused, message });
    }

    /// From here on, a difference in the slices may be our own doing.
    fn lose_track(&mut self, status: &mut Status) {
        (status.unsure, status.left, self.view) = (true, None, None);
    }

    fn record_failed_write(&mut self, write: &Write, failure: Failure, context: &mut Context<'_>) {
        match failure.kind {
            FailureKind::NamespaceTerminating => {}
            FailureKind::AlreadyExists | FailureKind::Conflict | FailureKind::NotFound => {
                context.status.unsure = true;
                self.replan(&failure.message);
                if failure.kind == FailureKind::AlreadyExists && self.phase == Phase::Reading {
                    self.requests.push_front(Request::GetSlice(write.slice_name().into()));
                }
            }
            FailureKind::Refused | FailureKind::Forbidden => {
                // Only the first is quoted, so that retries keep saying the same.
                if self.outcome.failure.is_none() {
                    self.outcome
                        .warnings
                        .push(Warning { reason: Reason::SliceRefused, message: failure.message.clone() });
                }
                self.carry_on_without(write, failure);
            }
            FailureKind::ServerError => {
                self.lose_track(context.status);
                self.carry_on_without(write, failure);
            }
            FailureKind::Unanswered => {
                self.lose_track(context.status);
                self.give_up(failure);
            }
            FailureKind::Throttled | FailureKind::NotLeader => self.give_up(failure),
        }
    }

    fn carry_on_without(&mut self, write: &Write, failure: Failure) {
        self.homeless.add(write);
        self.outcome.failure.get_or_insert(failure);
    }
}

impl Outcome {
    fn note(&mut self, verdict: &Verdict<'_>, rules: &Rules) {
        self.planned = true;
        self.warnings = verdict.warnings().to_vec();
        (self.mirrored, self.tally, self.standing_fault) = (false, Tally::default(), None);
        match verdict {
            Verdict::Mirrored(desired) => {
                self.mirrored = true;
                self.tally = Tally {
                    desired_endpoints: desired.groups.iter().map(|group| group.endpoints.len()).sum(),
                    desired_slices: desired.groups.iter().map(|group| group.slices_needed(rules)).sum(),
                    slices: 0,
                    invalid_addresses: desired.skipped_for(SkipReason::InvalidIp).count(),
                    refused_addresses: desired.skipped_for(SkipReason::Policy).count(),
                };
            }
            Verdict::Frozen(Warning { reason: Reason::UndecodableObject, .. }) => {
                self.standing_fault = Some(Fault::Undecodable)
            }
            Verdict::Frozen(_) => self.standing_fault = Some(Fault::TooManySlices),
            Verdict::Excluded(_) => {}
        }
    }
}

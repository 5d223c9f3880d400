//! The controller without its I/O. It is given observations, replies and the time, and hands
//! out requests. The real controller and the simulation drive the same engine.

mod conclude;
mod protocol;
mod report;
#[cfg(test)]
mod simulation;
mod status;
mod stranding;
mod sync;

pub use protocol::{Failure, FailureKind, Reply, Request};
pub use report::{Fault, Gauges, Notice, SyncReport};

use crate::core::{
    cache::{Cache, Epoch, Observation, ReadSnapshot},
    mirror::Rules,
    model::Key,
    queue::{Priority, Queue},
};
use status::{CompetingWriterBackoff, InputAge, Status};
use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};
use sync::{Context, Sync};

/// Half the time for which an API server keeps Events by default.
const WARNING_RENEWAL: Duration = Duration::from_secs(30 * 60);
/// Few enough for the rate at which Events are sent.
const RENEWALS_PER_TICK: usize = 2;

#[derive(Clone, Copy)]
pub struct WorkerSettings {
    pub workers: usize,
    /// How long the reaction to a change of slices waits, as in the built-in.
    pub batch_period: Duration,
    /// How long a change of input waits for others.
    pub coalesce_period: Duration,
}

/// A request to send. It holds its sync, and comes back through `Engine::complete`.
pub struct Job {
    pub request: Request,
    snapshot: ReadSnapshot,
    sync: Sync,
}

impl Job {
    pub fn key(&self) -> &Key {
        &self.sync.ticket.key
    }
}

pub enum Step {
    Send(Box<Job>),
    /// A sync ended. There may be more to do.
    Finished,
    Idle,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Standby,
    /// Leading, and waiting for the first lists.
    Elected,
    Working,
    /// Finishing the syncs that have begun.
    Draining,
}

pub struct Engine {
    state: Cache,
    queue: Queue,
    statuses: HashMap<Key, Status>,
    /// Syncs whose last request has been answered.
    resumable: VecDeque<Sync>,
    notices: Vec<Notice>,
    role: Role,
    /// A list of slices from this epoch or before may lack a former leader's last writes.
    inherited_epoch: Epoch,
    rules: Arc<Rules>,
    manager: String,
    workers: WorkerSettings,
}

impl Engine {
    pub fn new(rules: Arc<Rules>, workers: WorkerSettings, rng: fastrand::Rng) -> Self {
        Self {
            state: Cache::new(rules.clone()),
            queue: Queue::new(rng),
            statuses: HashMap::new(),
            resumable: VecDeque::new(),
            notices: Vec::new(),
            role: Role::Standby,
            inherited_epoch: Epoch::default(),
            manager: rules.manager(),
            rules,
            workers,
        }
    }

    /// The caller must have the slices listed anew. Until then, they are read before each write.
    pub fn lead(&mut self, now: Instant) {
        (self.role, self.inherited_epoch) = (Role::Elected, self.state.slices_epoch());
        self.begin_if_synced(now);
    }

    pub fn drain(&mut self) {
        self.role = Role::Draining;
    }

    fn begin_if_synced(&mut self, now: Instant) {
        if self.role == Role::Elected && self.state.has_synced() {
            self.role = Role::Working;
            for key in self.state.keys() {
                self.queue.add(key, Priority::Backlog, Duration::ZERO, now);
            }
        }
    }

    pub fn observe(&mut self, observation: Observation, now: Instant) {
        let is_input = !matches!(observation, Observation::Slice(_));
        let touched = self.state.observe(observation);
        if self.role != Role::Working {
            return self.begin_if_synced(now);
        }
        for key in touched {
            if !is_input {
                self.slices_changed(key, now);
            } else if self.follows(&key) {
                self.statuses.entry(key.clone()).or_default().input = InputAge::Changed;
                self.queue.add(key, Priority::Live, self.workers.coalesce_period, now);
            }
        }
    }

    fn follows(&self, key: &Key) -> bool {
        self.state.concerns_us(key) || self.statuses.contains_key(key)
    }

    /// A running sync looks for foreign changes when it ends, so the echo of its own writes costs nothing.
    fn slices_changed(&mut self, key: Key, now: Instant) {
        if !self.queue.is_running(&key) && self.follows(&key) {
            let contested = self.statuses.get(&key).and_then(|status| status.competing_writer.delay(now));
            self.queue.add(key, Priority::Live, contested.unwrap_or_default().max(self.workers.batch_period), now);
        }
    }

    pub fn step(&mut self, now: Instant) -> Step {
        let Some(mut sync) = self.resumable.pop_front().or_else(|| self.start_sync(now)) else { return Step::Idle };
        let key = sync.ticket.key.clone();
        match self.with_context(&key, now, |context| sync.next_request(context)) {
            Some(request) => Step::Send(Box::new(Job { request, snapshot: self.state.snapshot(&key), sync })),
            None => {
                self.conclude(sync, now);
                Step::Finished
            }
        }
    }

    fn start_sync(&mut self, now: Instant) -> Option<Sync> {
        if !self.has_free_worker() {
            return None;
        }
        let ticket = self.queue.pop(now)?;
        let status = self.statuses.entry(ticket.key.clone()).or_default();
        Some(Sync::new(ticket, std::mem::replace(&mut status.input, InputAge::Mirrored), now))
    }

    fn has_free_worker(&self) -> bool {
        self.role == Role::Working && self.queue.running() < self.workers.workers
    }

    pub fn complete(&mut self, job: Job, result: Result<Reply, Failure>, now: Instant) {
        let Job { request, snapshot, mut sync } = job;
        let key = sync.ticket.key.clone();
        self.with_context(&key, now, |context| sync.record(request, snapshot, result, context));
        self.resumable.push_back(sync);
    }

    fn with_context<T>(&mut self, key: &Key, now: Instant, work: impl FnOnce(&mut Context<'_>) -> T) -> T {
        let mut touched: Vec<Key> = Vec::new();
        let result = work(&mut Context {
            slices_are_trusted: self.state.slices_are_live() && self.state.slices_epoch() > self.inherited_epoch,
            state: &mut self.state,
            status: self.statuses.entry(key.clone()).or_default(),
            rules: &self.rules,
            manager: &self.manager,
            notices: &mut self.notices,
            touched: &mut touched,
        });
        touched.into_iter().for_each(|other| self.slices_changed(other, now));
        result
    }

    /// To be called about once a second. Forgets Services that are long gone, and syncs a few
    /// that have Warnings, so that their Events are renewed before they expire.
    pub fn tick(&mut self, now: Instant) {
        let is_past = |moment: Option<Instant>, age: Duration| moment.is_some_and(|moment| now >= moment + age);
        self.statuses.retain(|key, status| {
            !is_past(status.retired, CompetingWriterBackoff::MEMORY) || self.queue.is_running(key)
        });
        let due = self.statuses.iter_mut().filter(|(_, status)| is_past(status.warned, WARNING_RENEWAL));
        for (key, status) in due.take(RENEWALS_PER_TICK) {
            status.warned = Some(now);
            self.queue.add(key.clone(), Priority::Backlog, Duration::ZERO, now);
        }
    }

    /// When `step` has work again if nothing else happens.
    pub fn next_wake(&self) -> Option<Instant> {
        self.queue.next_due().filter(|_| self.has_free_worker())
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn has_synced(&self) -> bool {
        self.state.has_synced()
    }

    pub fn queue(&mut self) -> &mut Queue {
        &mut self.queue
    }

    pub fn gauges(&self, now: Instant) -> Gauges {
        let oldest_change = self.queue.oldest().map(|since| now.saturating_duration_since(since)).unwrap_or_default();
        let mut gauges = Gauges { oldest_change, ..Gauges::default() };
        for status in self.statuses.values() {
            gauges.tally += status.tally;
            if let Some(fault) = status.fault.or(status.competing_writer.delay(now).map(|_| Fault::Contested)) {
                gauges.failing[fault as usize] += 1;
            }
        }
        gauges
    }
}

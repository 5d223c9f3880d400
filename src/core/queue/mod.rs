//! The workqueue: one worker a key, repeats merged, live changes first, and no key ever dropped.
//! It is given the time and reads no clock.

mod backoff;
mod rate;
#[cfg(test)]
mod tests;

pub use backoff::Backoff;
pub use rate::RateLimit;

use crate::core::model::Key;
use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

const RETRY: Backoff = Backoff {
    first: Duration::from_millis(50),
    cap: Duration::from_secs(30),
};
/// One pick in this many goes to the lowest priority that waits, so that churn cannot starve it.
const FAIRNESS: u64 = 8;

/// The most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Live,
    Retry,
    Backlog,
}

/// A key handed to a worker. It comes back through `done` or `retry`.
#[derive(Debug)]
pub struct Ticket {
    pub key: Key,
    pub priority: Priority,
    /// When the oldest change that it stands for was seen.
    pub since: Instant,
    /// How long it was ready with no worker.
    pub waited: Duration,
    pub failures: u32,
}

#[derive(Clone, Copy)]
struct Pending {
    priority: Priority,
    due: Instant,
    since: Instant,
    /// Keeps the order of arrival, and makes the place in `ready` or `delayed` unique.
    serial: u64,
    failures: u32,
    /// The server asked not to be troubled before then, whatever changes.
    not_before: Instant,
}

#[derive(Clone, Copy)]
struct Running {
    started: Instant,
    since: Instant,
}

/// How often keys became ready, and how often they failed.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub adds: u64,
    pub retries: u64,
}

pub struct Queue {
    /// Also holds keys that are running and have to run again. Those are in neither line.
    pending: HashMap<Key, Box<Pending>>,
    running: HashMap<Key, Running>,
    ready: BTreeMap<(Priority, u64), Key>,
    delayed: BTreeMap<(Instant, u64), Key>,
    serials: u64,
    picks: u64,
    counts: Counts,
    rng: fastrand::Rng,
}

impl Queue {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self {
            pending: HashMap::new(),
            running: HashMap::new(),
            ready: BTreeMap::new(),
            delayed: BTreeMap::new(),
            serials: 0,
            picks: 0,
            counts: Counts::default(),
            rng,
        }
    }

    /// A key that is already waiting keeps its higher priority and its earlier time.
    pub fn add(&mut self, key: Key, priority: Priority, delay: Duration, now: Instant) {
        let serial = self.next_serial();
        self.merge(
            key,
            Pending {
                priority,
                due: now + delay,
                since: now,
                serial,
                failures: 0,
                not_before: now,
            },
            now,
        );
    }

    pub fn pop(&mut self, now: Instant) -> Option<Ticket> {
        while let Some(entry) = self.delayed.first_entry().filter(|entry| entry.key().0 <= now) {
            let key = entry.remove();
            self.counts.adds += 1;
            self.line_up(key, now);
        }
        let lowest = self.ready.last_key_value()?.0.0;
        self.picks += 1;
        let from = if self.picks.is_multiple_of(FAIRNESS) {
            lowest
        } else {
            Priority::Live
        };
        let place = *self.ready.range((from, 0)..).next()?.0;
        let key = self.ready.remove(&place)?;
        let Pending {
            priority,
            due,
            since,
            failures,
            ..
        } = *self.pending.remove(&key)?;
        if self.pending.is_empty() {
            self.pending.shrink_to(64);
        }
        self.running.insert(key.clone(), Running { started: now, since });
        Some(Ticket {
            key,
            priority,
            since,
            waited: now.saturating_duration_since(due),
            failures,
        })
    }

    pub fn done(&mut self, ticket: Ticket, now: Instant) {
        self.running.remove(&ticket.key);
        if self.pending.get(&ticket.key).is_some_and(|pending| pending.due <= now) {
            self.counts.adds += 1;
        }
        self.line_up(ticket.key, now);
    }

    /// Comes back after a backoff, or sooner on a change, but never before `retry_after`.
    pub fn retry(&mut self, ticket: Ticket, retry_after: Duration, now: Instant) {
        self.counts.retries += 1;
        let again = Pending {
            priority: Priority::Retry,
            due: now + RETRY.jittered(ticket.failures, &mut self.rng),
            since: ticket.since,
            serial: self.next_serial(),
            failures: ticket.failures.saturating_add(1),
            not_before: now + retry_after,
        };
        self.merge(ticket.key.clone(), again, now);
        self.done(ticket, now);
    }

    fn merge(&mut self, key: Key, mut new: Pending, now: Instant) {
        let mut was_ready = false;
        if let Some(old) = self.pending.get(&key) {
            was_ready = self.ready.remove(&(old.priority, old.serial)).is_some();
            self.delayed.remove(&(old.due, old.serial));
            new = Pending {
                priority: old.priority.min(new.priority),
                due: old.due.min(new.due),
                since: old.since.min(new.since),
                serial: if old.priority <= new.priority {
                    old.serial
                } else {
                    new.serial
                },
                failures: old.failures.max(new.failures),
                not_before: if was_ready {
                    old.not_before
                } else {
                    old.not_before.max(new.not_before)
                },
            };
        }
        new.due = new.due.max(new.not_before);
        self.pending.insert(key.clone(), Box::new(new));
        if !self.running.contains_key(&key) {
            self.counts.adds += u64::from(!was_ready && new.due <= now);
            self.line_up(key, now);
        }
    }

    fn line_up(&mut self, key: Key, now: Instant) {
        match self.pending.get(&key) {
            Some(pending) if pending.due <= now => self.ready.insert((pending.priority, pending.serial), key),
            Some(pending) => self.delayed.insert((pending.due, pending.serial), key),
            None => None,
        };
    }

    fn next_serial(&mut self) -> u64 {
        self.serials += 1;
        self.serials
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.delayed.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn depth(&self) -> usize {
        self.ready.len()
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    pub fn is_running(&self, key: &Key) -> bool {
        self.running.contains_key(key)
    }

    pub fn start_times(&self) -> impl Iterator<Item = Instant> {
        self.running.values().map(|running| running.started)
    }

    /// When the oldest change that is not yet worked off was seen.
    pub fn oldest(&self) -> Option<Instant> {
        let waiting = self.pending.values().map(|pending| pending.since);
        waiting.chain(self.running.values().map(|running| running.since)).min()
    }

    /// The counts since the last call.
    pub fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }
}

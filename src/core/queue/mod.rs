//! The workqueue. A key has one worker at a time, repeats are merged, live changes go first, and no key is dropped.
//! It is given the time and reads no clock.

mod backoff;
mod rate;
mod ready;
#[cfg(test)]
mod tests;

pub use backoff::Backoff;
pub use rate::RateLimit;
pub use ready::Priority;

use crate::core::model::Key;
use foldhash::HashMap;
use ready::Ready;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

const RETRY: Backoff = Backoff {
    first: Duration::from_millis(50),
    cap: Duration::from_secs(30),
};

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
    /// This keeps the order of arrival, and makes the place in `ready` or `delayed` unique.
    serial: u64,
    failures: u32,
    /// The server asked us to wait until then, whatever changes.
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
    /// Every key that has to run. One that is running now is in neither `ready` nor `delayed`, and any other is in one.
    pending: HashMap<Key, Box<Pending>>,
    running: HashMap<Key, Running>,
    ready: Ready,
    delayed: BTreeMap<(Instant, u64), Key>,
    serials: u64,
    counts: Counts,
    rng: fastrand::Rng,
}

impl Queue {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self {
            pending: HashMap::default(),
            running: HashMap::default(),
            ready: Ready::default(),
            delayed: BTreeMap::new(),
            serials: 0,
            counts: Counts::default(),
            rng,
        }
    }

    /// A key that is already waiting keeps its higher priority and its earlier time.
    pub fn add(&mut self, key: Key, priority: Priority, delay: Duration, now: Instant) {
        let pending = Pending {
            priority,
            due: now + delay,
            since: now,
            serial: self.next_serial(),
            failures: 0,
            not_before: now,
        };
        self.merge(key, pending, now);
    }

    pub fn pop(&mut self, now: Instant) -> Option<Ticket> {
        while let Some(entry) = self.delayed.first_entry() {
            let (due, _) = *entry.key();
            if due > now {
                break;
            }
            let key = entry.remove();
            self.counts.adds += 1;
            self.line_up(key, now);
        }
        let key = self.ready.pop()?;
        let pending = self.pending.remove(&key)?;
        if self.pending.is_empty() {
            self.pending.shrink_to(64);
        }
        let running = Running {
            started: now,
            since: pending.since,
        };
        self.running.insert(key.clone(), running);
        Some(Ticket {
            key,
            priority: pending.priority,
            since: pending.since,
            waited: now.saturating_duration_since(pending.due),
            failures: pending.failures,
        })
    }

    pub fn done(&mut self, ticket: Ticket, now: Instant) {
        self.running.remove(&ticket.key);
        if self.pending.get(&ticket.key).is_some_and(|pending| pending.due <= now) {
            self.counts.adds += 1;
        }
        self.line_up(ticket.key, now);
    }

    /// The key comes back after a backoff, or sooner on a change, but never before `retry_after`.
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
            was_ready = self.ready.remove(&key, old.priority, old.serial);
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
            if !was_ready && new.due <= now {
                self.counts.adds += 1;
            }
            self.line_up(key, now);
        }
    }

    /// Puts a pending key into `ready` or `delayed`.
    fn line_up(&mut self, key: Key, now: Instant) {
        let Some(pending) = self.pending.get(&key) else {
            return;
        };
        if pending.due <= now {
            self.ready.insert(key, pending.priority, pending.serial);
        } else {
            self.delayed.insert((pending.due, pending.serial), key);
        }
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

    /// Returns the counts since the last call.
    pub fn take_counts(&mut self) -> Counts {
        std::mem::take(&mut self.counts)
    }
}

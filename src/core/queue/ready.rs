//! The keys that are due, in the order in which workers get them.

use crate::core::model::Key;
use std::collections::BTreeMap;

/// One pick in this many goes to the lowest priority that waits, so that churn cannot starve it.
const FAIRNESS: u64 = 8;

/// The variants are in order, with the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Live,
    Retry,
    Backlog,
}

/// Within a priority the namespaces take turns, so that one with many Services does not hold up another.
/// Within a namespace, the key that came first goes first.
#[derive(Default)]
pub struct Ready {
    keys: BTreeMap<Place, Key>,
    /// For each priority, the namespace that had the last turn.
    last_turn: BTreeMap<Priority, String>,
    picks: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: Priority,
    namespace: String,
    serial: u64,
}

impl Place {
    fn new(priority: Priority, namespace: &str, serial: u64) -> Self {
        Self {
            priority,
            namespace: namespace.into(),
            serial,
        }
    }
}

impl Ready {
    /// `serial` gives the order of arrival, and is unique.
    pub fn insert(&mut self, key: Key, priority: Priority, serial: u64) {
        self.keys.insert(Place::new(priority, key.namespace(), serial), key);
    }

    /// Returns whether the key was there.
    pub fn remove(&mut self, key: &Key, priority: Priority, serial: u64) -> bool {
        self.keys
            .remove(&Place::new(priority, key.namespace(), serial))
            .is_some()
    }

    pub fn pop(&mut self) -> Option<Key> {
        let highest = self.keys.first_key_value()?.0.priority;
        let lowest = self.keys.last_key_value()?.0.priority;
        self.picks += 1;
        let priority = if self.picks.is_multiple_of(FAIRNESS) {
            lowest
        } else {
            highest
        };

        // The turn passes to the next namespace in the alphabet, and from the last one to the first.
        let last_turn = self.last_turn.get(&priority).map_or("", String::as_str);
        let next = self.first_from(Place::new(priority, last_turn, u64::MAX));
        let place = next.or_else(|| self.first_from(Place::new(priority, "", 0)))?;
        let key = self.keys.remove(&place)?;
        self.last_turn.insert(priority, place.namespace);
        Some(key)
    }

    /// Returns the first place that is taken from `start` on, within its priority.
    fn first_from(&self, start: Place) -> Option<Place> {
        let (place, _) = self.keys.range(&start..).next()?;
        (place.priority == start.priority).then(|| place.clone())
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }
}

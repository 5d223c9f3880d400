//! The order in which slow checks deserve a slot.

use super::SlotId;
use crate::core::{health::timers::Attempt, model::Key};
use std::{collections::HashMap, time::Instant};

/// A slow check that has a slot or wants one.
pub struct Contender {
    pub attempt: Attempt,
    pub slot: Option<SlotId>,
    /// When it started, or since when it waits.
    pub since: Instant,
    /// The sockets of those that come before it in its Service, and later in its namespace.
    sockets_before: usize,
}

impl Contender {
    pub fn new(attempt: Attempt, slot: Option<SlotId>, since: Instant) -> Self {
        Self {
            attempt,
            slot,
            since,
            sockets_before: 0,
        }
    }
}

/// Afterwards the namespaces take turns, and within a namespace its Services do.
pub fn sort_fairly(contenders: &mut [Contender]) {
    sort(contenders);
    count_sockets_before(contenders, Key::as_str);
    sort(contenders);
    count_sockets_before(contenders, Key::namespace);
    sort(contenders);
}

/// Among equals a running check keeps its slot, so that checks reach their end.
fn sort(contenders: &mut [Contender]) {
    contenders.sort_unstable_by_key(|it| (it.sockets_before, it.slot.is_none(), it.since, it.attempt.id));
}

fn count_sockets_before(contenders: &mut [Contender], group_of: fn(&Key) -> &str) {
    let mut totals: HashMap<&str, usize> = HashMap::new();
    for contender in contenders {
        let total = totals.entry(group_of(&contender.attempt.service)).or_default();
        contender.sockets_before = *total;
        *total += contender.attempt.sockets();
    }
}

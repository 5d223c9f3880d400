//! What is remembered of a Service from one sync to the next.

use super::report::{Fault, Tally};
use crate::core::{model::Slice, queue::Backoff};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Status {
    pub input: InputAge,
    /// A write may or may not have been applied, so the slices must be read before the next plan.
    pub unsure: bool,
    /// Names that a create found to belong to other slices.
    pub taken_names: Vec<String>,
    /// The `fingerprint` of the slices as the last sync left them.
    pub left: Option<u64>,
    pub competing_writer: CompetingWriterBackoff,
    pub fault: Option<Fault>,
    /// When its Warnings were last reported, if they are to be renewed.
    pub warned: Option<Instant>,
    /// Since when it is not mirrored. It is remembered for a while, to notice someone who brings its slices back.
    pub retired: Option<Instant>,
    pub tally: Tally,
}

/// How the Service and its Endpoints relate to what was last mirrored.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum InputAge {
    /// Not yet mirrored by this leader.
    #[default]
    Inherited,
    Changed,
    Mirrored,
}

/// Changes with the names, ports and endpoints of slices, and with their order.
pub fn fingerprint(slices: &[Arc<Slice>]) -> u64 {
    let of_one = |slice: &Arc<Slice>| -> u64 {
        let mut hasher = DefaultHasher::new();
        (&slice.key, &slice.content.ports, &slice.content.endpoints).hash(&mut hasher);
        hasher.finish()
    };
    slices.iter().map(of_one).fold(0, u64::wrapping_add)
}

/// Tally the syncs that found someone else's writes in our slices.
#[derive(Default)]
pub struct CompetingWriterBackoff {
    strikes: u32,
    last_strike: Option<Instant>,
}

impl CompetingWriterBackoff {
    /// One edit by hand, or a former leader's last write, is no contest.
    const STRIKES_TOLERATED: u32 = 2;
    pub const MEMORY: Duration = Duration::from_secs(60);
    const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(30) };

    pub fn strike(&mut self, now: Instant) {
        self.strikes = self.recent_strikes(now).saturating_add(1);
        self.last_strike = Some(now);
    }

    /// How long repairs hold back. `None` if there is no contest.
    pub fn delay(&self, now: Instant) -> Option<Duration> {
        self.recent_strikes(now).checked_sub(Self::STRIKES_TOLERATED + 1).map(|excess| Self::BACKOFF.delay(excess))
    }

    fn recent_strikes(&self, now: Instant) -> u32 {
        if self.last_strike.is_some_and(|last| now < last + Self::MEMORY) { self.strikes } else { 0 }
    }
}

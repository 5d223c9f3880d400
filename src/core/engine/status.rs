//! What is remembered of a Service from one reconcile to the next.

use super::report::{Fault, Tally};
use crate::core::{mirror::BackendReport, model::Slice, queue::Backoff};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Default)]
pub struct Status {
    pub input: InputAge,
    /// A write may or may not have been applied, so the slices must be read before the next plan.
    pub last_write_is_unknown: bool,
    /// Admission may be relabelling our slices, so each write is first sent as a dry run.
    pub distrusts_admission: bool,
    /// Names that a create found to belong to other slices.
    pub taken_names: Vec<String>,
    /// The `fingerprint` of the slices as the last reconcile left them.
    pub last_fingerprint: Option<u64>,
    /// This leader has read the inputs, or has had reason to write without that.
    pub has_checked_inputs: bool,
    /// The `Facts::source_hash` that the slices follow.
    pub source: Option<u64>,
    /// The last read of the Service, or of its Endpoints, found nothing.
    pub found_no_service: bool,
    pub found_no_endpoints: bool,
    pub competing_writer: CompetingWriterBackoff,
    pub label_remover: CompetingWriterBackoff,
    /// Since when our slices wait for another controller's.
    pub handover_since: Option<Instant>,
    pub fault: Option<Fault>,
    /// When its Warnings were last reported, if they are to be renewed.
    pub warned: Option<Instant>,
    /// Since when it is not mirrored. It is remembered for a while, to notice someone who brings its slices back.
    pub retired: Option<Instant>,
    pub tally: Tally,
    pub backends: Option<Arc<BackendReport>>,
}

impl Status {
    /// Forgets what only holds while this replica leads without a break.
    pub fn inherit(&mut self) {
        (self.input, self.last_fingerprint, self.handover_since) = (InputAge::Inherited, None, None);
        self.has_checked_inputs = false;
    }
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

/// Changes with the names, ports and endpoints of slices, and with the order within a slice.
pub fn fingerprint(slices: &[Arc<Slice>]) -> u64 {
    let of_one = |slice: &Arc<Slice>| -> u64 {
        let mut hasher = DefaultHasher::new();
        (&slice.key, &slice.content.ports, &slice.content.endpoints).hash(&mut hasher);
        hasher.finish()
    };
    slices.iter().map(of_one).fold(0, u64::wrapping_add)
}

/// Counts the times that someone else has undone our work.
#[derive(Default)]
pub struct CompetingWriterBackoff {
    strikes: u32,
    last_strike: Option<Instant>,
}

impl CompetingWriterBackoff {
    /// One edit by hand, or a former leader's last write, is no cause to back off.
    const STRIKES_TOLERATED: u32 = 2;
    pub const MEMORY: Duration = Duration::from_secs(60);
    const BACKOFF: Backoff = Backoff {
        first: Duration::from_secs(1),
        cap: Duration::from_secs(30),
    };

    pub fn strike(&mut self, now: Instant) {
        self.strikes = self.recent_strikes(now).saturating_add(1);
        self.last_strike = Some(now);
    }

    /// How long repairs hold back. `None` if there is no competing writer.
    pub fn delay(&self, now: Instant) -> Option<Duration> {
        self.recent_strikes(now)
            .checked_sub(Self::STRIKES_TOLERATED + 1)
            .map(|excess| Self::BACKOFF.delay(excess))
    }

    /// What is left of that delay, counted from the last strike.
    pub fn remaining(&self, now: Instant) -> Option<Duration> {
        Some((self.last_strike? + self.delay(now)?).saturating_duration_since(now))
    }

    fn recent_strikes(&self, now: Instant) -> u32 {
        if self.last_strike.is_some_and(|last| now < last + Self::MEMORY) {
            self.strikes
        } else {
            0
        }
    }
}

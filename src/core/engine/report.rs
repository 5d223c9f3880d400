//! What the engine tells logs, Events and metrics.

use crate::core::{
    mirror::{Churn, Warning},
    model::Key,
};
use std::time::Duration;

#[derive(Debug)]
pub enum Notice {
    /// `endpoints_uid` is missing if there is no Endpoints object for an Event to be about.
    Warning {
        key: Key,
        endpoints_uid: Option<Box<str>>,
        warning: Warning,
    },
    Wrote {
        key: Key,
        verb: &'static str,
        slice: String,
    },
    /// A Service has begun to fail, or fails for another reason than before.
    Failing {
        key: Key,
        cause: String,
    },
    Recovered {
        key: Key,
    },
    Synced(SyncReport),
}

#[derive(Debug)]
pub struct SyncReport {
    pub waited: Duration,
    pub duration: Duration,
    /// For a mirrored Service: what was written, and how many addresses were skipped.
    pub mirrored: Option<(Churn, usize)>,
    /// From seeing a change to the end of the writes that it caused.
    pub latency: Option<Duration>,
    pub repaired_drift: bool,
}

/// Why a Service's slices are not as they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Refused,
    Forbidden,
    Unavailable,
    Conflict,
    Contested,
    TooManySlices,
    Undecodable,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::Refused,
        Self::Forbidden,
        Self::Unavailable,
        Self::Conflict,
        Self::Contested,
        Self::TooManySlices,
        Self::Undecodable,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Forbidden => "forbidden",
            Self::Unavailable => "unavailable",
            Self::Conflict => "conflict",
            Self::Contested => "contested",
            Self::TooManySlices => "too_many_slices",
            Self::Undecodable => "undecodable",
        }
    }
}

/// Sizes, of one Service or of all.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub desired_endpoints: usize,
    pub desired_slices: usize,
    pub slices: usize,
    pub invalid_addresses: usize,
    pub refused_addresses: usize,
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.desired_endpoints += other.desired_endpoints;
        self.desired_slices += other.desired_slices;
        self.slices += other.slices;
        self.invalid_addresses += other.invalid_addresses;
        self.refused_addresses += other.refused_addresses;
    }
}

#[derive(Debug, Default)]
pub struct Gauges {
    pub tally: Tally,
    /// Indexed by `Fault`.
    pub failing: [usize; Fault::ALL.len()],
    pub oldest_change: Duration,
}

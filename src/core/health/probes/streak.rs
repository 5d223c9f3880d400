//! The thresholds: how many equal results in a row make a verdict.

use crate::core::model::{Miss, Probe, ProbeResult};
use std::time::Instant;

/// A failure's cause is replaced only by one that is seen this often in a row, as each change is a write.
const NEW_CAUSE_THRESHOLD: u32 = 3;

#[derive(Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Undecided,
    Passing {
        since: Instant,
    },
    Failing {
        miss: Box<Miss>,
        /// The round in which the threshold was reached.
        round: Instant,
    },
}

#[derive(Default)]
pub struct Streak {
    state: State,
    passes: u32,
    misses: Option<Box<Misses>>,
}

/// The misses since the last pass.
struct Misses {
    count: u32,
    /// It has the time of the first one.
    latest: Miss,
    /// How many in a row had the cause of the latest.
    same_cause: u32,
}

impl Streak {
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn has_missed(&self) -> bool {
        self.misses.is_some()
    }

    /// With `is_decisive`, this result makes a verdict whatever the threshold.
    pub fn count(&mut self, result: ProbeResult, probe: &Probe, is_decisive: bool, round: Instant, now: Instant) {
        match result {
            ProbeResult::Pass => {
                self.misses = None;
                self.passes = self.passes.saturating_add(1);
                let is_enough = is_decisive || self.passes >= probe.success_threshold;
                if is_enough && !matches!(self.state, State::Passing { .. }) {
                    self.state = State::Passing { since: now };
                }
            }
            ProbeResult::Miss(miss) => {
                self.passes = 0;
                let misses = Misses::add(self.misses.take(), miss);
                if let State::Failing { miss, .. } = &mut self.state {
                    miss.is_unreachable = misses.latest.is_unreachable;
                    if misses.same_cause >= NEW_CAUSE_THRESHOLD {
                        miss.cause.clone_from(&misses.latest.cause);
                    }
                } else if is_decisive || misses.count >= probe.failure_threshold {
                    let miss = Box::new(misses.latest.clone());
                    self.state = State::Failing { miss, round };
                }
                self.misses = Some(Box::new(misses));
            }
            ProbeResult::NotSent => {}
        }
    }
}

impl Misses {
    fn add(earlier: Option<Box<Self>>, mut latest: Miss) -> Self {
        let mut count = 1;
        let mut same_cause = 1;
        if let Some(earlier) = earlier {
            count = earlier.count.saturating_add(1);
            latest.time = earlier.latest.time;
            if earlier.latest.cause == latest.cause {
                same_cause = earlier.same_cause.saturating_add(1);
            }
        }
        Self {
            count,
            latest,
            same_cause,
        }
    }
}

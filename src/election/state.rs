//! What the election tells the rest of the controller.

use crate::api::WriteFence;
use std::time::Instant;
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum LeaderState {
    /// The Lease has not been looked at yet.
    Undecided,
    Standby,
    Leading {
        /// The renew deadline, counted from when the last good renewal was sent. Without an election there is none.
        until: Option<Instant>,
        /// Another replica may have led since this one listed the slices.
        follows_another: bool,
    },
}

/// Says whether a write may be sent now. It reads the clock, so it is right even if the elector is stuck.
pub struct LeaderFence(pub watch::Receiver<LeaderState>);

impl WriteFence for LeaderFence {
    fn allows_write(&self) -> bool {
        match *self.0.borrow() {
            LeaderState::Leading { until, .. } => until.is_none_or(|until| Instant::now() < until),
            LeaderState::Undecided | LeaderState::Standby => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn the_fence_closes_at_the_deadline_without_the_electors_help() {
        let is_open = |state| LeaderFence(watch::channel(state).1).allows_write();
        let leading = |until| LeaderState::Leading {
            until,
            follows_another: false,
        };
        assert!(is_open(leading(None)));
        assert!(is_open(leading(Some(Instant::now() + Duration::from_secs(3600)))));
        assert!(!is_open(leading(Some(Instant::now()))));
        assert!(!is_open(LeaderState::Standby) && !is_open(LeaderState::Undecided));
    }
}

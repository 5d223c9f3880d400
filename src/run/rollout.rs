//! Keeps a replica whose address policy looks like a mistake from starting work.

use crate::core::engine::{Engine, PolicyImpact};
use std::time::{Duration, Instant};

/// In a small cluster, any Service is a large share.
const MIN_EMPTIED: usize = 5;
const RECHECK: Duration = Duration::from_secs(5);

pub struct RolloutCheck {
    /// It becomes `None` once the check has passed, as that is only about the start.
    max_emptied_percent: Option<u8>,
    last_failed: Option<Instant>,
}

impl RolloutCheck {
    pub fn new(max_emptied_percent: Option<u8>) -> Self {
        Self {
            max_emptied_percent,
            last_failed: None,
        }
    }

    /// The engine's caches must be full. A check that failed is repeated, as the Endpoints may be corrected.
    pub fn passes(&mut self, engine: &Engine, now: Instant) -> bool {
        let Some(limit) = self.max_emptied_percent else {
            return true;
        };
        if self.last_failed.is_some_and(|failed| now < failed + RECHECK) {
            return false;
        }
        let Some(cause) = objection(&engine.policy_impact(), limit) else {
            self.max_emptied_percent = None;
            return true;
        };
        if self.last_failed.is_none() {
            tracing::error!(cause, "not starting work");
        }
        self.last_failed = Some(now);
        false
    }
}

/// Says what is wrong, if the policy empties more than `limit` percent of the Services.
fn objection(PolicyImpact { populated, emptied }: &PolicyImpact, limit: u8) -> Option<String> {
    if emptied.len() < MIN_EMPTIED || emptied.len() * 100 <= populated * usize::from(limit) {
        return None;
    }
    let examples: Vec<&str> = emptied.iter().take(3).map(|key| key.as_str()).collect();
    Some(format!(
        "the address policy would take the last address from {} of {populated} Services, such as {}, which is more \
         than --max-emptied-percent={limit} allows. Correct --allow-cidr and --deny-cidr, or raise that limit",
        emptied.len(),
        examples.join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::model::Key;

    #[test]
    fn it_takes_more_than_the_share_and_at_least_five() {
        let refuses = |emptied, populated| {
            objection(
                &PolicyImpact {
                    populated,
                    emptied: vec![Key::new("ns", "db"); emptied],
                },
                25,
            )
            .is_some()
        };
        assert_eq!([refuses(4, 4), refuses(5, 20), refuses(5, 19)], [false, false, true]);
    }
}

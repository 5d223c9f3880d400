//! Keeps a replica whose address policy looks like a mistake from starting work.

use crate::core::engine::{Engine, PolicyImpact};
use std::time::{Duration, Instant};

/// In a small cluster, any Service is a large share.
const MIN_EMPTIED: usize = 5;
const RECHECK: Duration = Duration::from_secs(5);

pub struct RolloutCheck {
    /// `None` once the check has passed, as it is only about the start.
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
        let is_due = self.last_failed.is_none_or(|failed| now >= failed + RECHECK);
        if let Some(limit) = self.max_emptied_percent.filter(|_| is_due) {
            match judge(&engine.policy_impact(), limit) {
                Some(cause) if self.last_failed.replace(now).is_none() => tracing::error!(cause, "not starting work"),
                Some(_) => {}
                None => self.max_emptied_percent = None,
            }
        }
        self.max_emptied_percent.is_none()
    }
}

fn judge(PolicyImpact { populated, emptied }: &PolicyImpact, limit: u8) -> Option<String> {
    (emptied.len() >= MIN_EMPTIED && emptied.len() * 100 > populated * usize::from(limit)).then(|| {
        let examples: Vec<&str> = emptied.iter().take(3).map(|key| key.as_str()).collect();
        format!(
            "the address policy would take the last address from {} of {populated} Services, such as {}, which is more \
             than --max-emptied-percent={limit} allows. Correct --allow-cidr and --deny-cidr, or raise that limit",
            emptied.len(),
            examples.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::model::Key;

    #[test]
    fn it_takes_more_than_the_share_and_at_least_five() {
        let refuses = |emptied, populated| {
            judge(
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

use std::time::{Duration, Instant};

/// A token bucket, kept as the time at which it is full again.
pub struct RateLimit {
    interval: Duration,
    slack: Duration,
    full_at: Option<Instant>,
}

impl RateLimit {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self {
            interval,
            slack: interval.saturating_mul(burst.saturating_sub(1)),
            full_at: None,
        }
    }

    /// Takes a token, and returns how long to wait for it.
    pub fn reserve(&mut self, now: Instant) -> Duration {
        let wait = self.wait(now);
        self.full_at = Some(self.full_at.unwrap_or(now).max(now) + self.interval);
        wait
    }

    /// Takes a token if one is there.
    pub fn admit(&mut self, now: Instant) -> bool {
        self.wait(now).is_zero() && self.reserve(now).is_zero()
    }

    fn wait(&self, now: Instant) -> Duration {
        self.full_at.map_or(Duration::ZERO, |full_at| {
            full_at.saturating_duration_since(now).saturating_sub(self.slack)
        })
    }
}

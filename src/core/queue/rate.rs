//! Limits how often something happens.

use std::time::{Duration, Instant};

/// A token bucket, kept as the time at which it is full again.
pub struct RateLimit {
    /// The time in which one token comes back.
    interval: Duration,
    /// How far ahead `full_at` may be while a token is left.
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
        let until_full = self.time_until_full(now);
        self.full_at = Some(now + until_full + self.interval);
        until_full.saturating_sub(self.slack)
    }

    /// Takes a token if one is there.
    pub fn admit(&mut self, now: Instant) -> bool {
        if !self.has_token(now) {
            return false;
        }
        self.reserve(now);
        true
    }

    pub fn has_token(&self, now: Instant) -> bool {
        self.time_until_full(now) <= self.slack
    }

    pub fn is_full(&self, now: Instant) -> bool {
        self.time_until_full(now).is_zero()
    }

    fn time_until_full(&self, now: Instant) -> Duration {
        self.full_at.unwrap_or(now).saturating_duration_since(now)
    }
}

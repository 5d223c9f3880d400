//! Exponential backoff.

use std::time::Duration;

/// Delays that double from `first` to `cap`.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub first: Duration,
    pub cap: Duration,
}

impl Backoff {
    pub fn delay(self, earlier_failures: u32) -> Duration {
        self.first
            .saturating_mul(2u32.saturating_pow(earlier_failures))
            .min(self.cap)
    }

    /// Returns between half of the delay and all of it, so that what failed together does not return together.
    pub fn jittered(self, earlier_failures: u32, rng: &mut fastrand::Rng) -> Duration {
        self.delay(earlier_failures).mul_f64(0.5 + rng.f64() / 2.0)
    }
}

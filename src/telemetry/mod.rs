//! Metrics, health and logs.

pub mod health;
pub mod logs;
pub mod metrics;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct Telemetry {
    pub metrics: metrics::Metrics,
    pub health: health::Health,
}

/// A panic ends the process, so a poisoned lock needs no handling.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

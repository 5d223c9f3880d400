//! Keeps the cache up to date, by lists and watches.

mod condition;
mod informer;
mod list_progress;

pub use informer::{Informer, WATCH_SECONDS};
pub use list_progress::ListProgress;

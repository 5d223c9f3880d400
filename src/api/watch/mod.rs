//! Keeps the cache up to date, by lists and watches.

mod informer;
mod list_progress;
mod reporter;
mod state;

pub use informer::{Informer, WATCH_SECONDS};
pub use list_progress::ListProgress;

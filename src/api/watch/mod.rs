//! Lists and watches.

pub mod informer;
mod list_progress;
pub mod tap;
mod wire;

pub use informer::Informer;
pub use list_progress::ListProgress;

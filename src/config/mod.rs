//! Flags and the config file, into one [`Settings`](settings::Settings).

pub mod command_line;
mod file;
mod ignored;
pub mod options;
pub mod rules;
pub mod serving;
pub mod settings;
pub mod values;

pub use crate::core::model::syntax;

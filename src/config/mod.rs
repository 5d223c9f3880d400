//! Flags and the config file, into one [`Settings`](crate::run::Settings).

pub mod file;
pub mod options;
mod settings;
pub mod syntax;
pub mod values;

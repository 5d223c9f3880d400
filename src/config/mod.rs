//! Flags and the config file, into one [`Settings`](settings::Settings).

pub mod command_line;
mod file;
pub mod options;
pub mod rules;
pub mod settings;
pub mod syntax;
pub mod values;

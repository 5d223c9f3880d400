//! The subcommands that work on files, and need no cluster.

mod migrate;
mod reader;
mod render;
mod writer;

pub use reader::{Kind, Object, read};
pub use render::printer::yaml as yaml_document;
pub use writer::{Writer, WriterKind, writer_of};

use super::output;
use crate::config::options::Options;
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print the slices for the Endpoints in manifests, without a cluster
    Render(render::Arguments),
    /// Replace the Endpoints in a repository's manifests, by slices or by declared addresses
    Migrate(migrate::Arguments),
}

impl Action {
    pub fn run(self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Render(arguments) => render::run(&arguments, options),
            Self::Migrate(arguments) => migrate::run(&arguments, options),
        }
    }
}

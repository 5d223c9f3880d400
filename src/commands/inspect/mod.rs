//! The subcommands that read a cluster, and never write to it.

mod changes;
mod diff;
mod explain;
mod leases;
mod reads;
mod snapshot;
mod targets;

pub use leases::{ControllerLease, Leases};
pub use targets::{TargetArguments, Targets};

use super::output;
use crate::config::options::Options;
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Say whether a Service is mirrored, and why its traffic may not arrive
    Explain(explain::Arguments),
    /// Show what the controller would write now; exit 0 for nothing, 1 for differences, 2 for an error
    Diff(diff::Arguments),
}

impl Action {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Explain(arguments) => explain::run(arguments, options).await,
            Self::Diff(arguments) => diff::run(arguments, options).await,
        }
    }
}

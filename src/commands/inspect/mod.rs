//! The subcommands that read a cluster, and never write to it.

mod changes;
mod check;
mod diff;
mod events;
mod explain;
mod installed;
mod inventory;
mod leases;
mod reads;
mod reasons;
mod survey;
mod targets;

pub use leases::{ControllerLease, Leases};
pub use targets::{TargetArguments, Targets};

use super::output;
use crate::{api::Client, config::options::Options, core::audit as judge};
use anyhow::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Find Services without a selector whose traffic goes astray; exit 0 for none, 1 for findings, 2 for an error
    Check(check::Arguments),
    /// Say whether a Service is mirrored, and why its traffic may not arrive
    Explain(Arguments),
    /// Show what the controller would write now; exit 0 for nothing, 1 for differences, 2 for an error
    Diff(Arguments),
    /// List the hand-managed Endpoints, who writes each, and whether to convert it
    Inventory(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    targets: TargetArguments,
    /// The format of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: output::Format,
}

impl Action {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Check(arguments) => check::run(arguments, options).await,
            Self::Explain(arguments) => explain::run(arguments, options).await,
            Self::Diff(arguments) => diff::run(arguments, options).await,
            Self::Inventory(arguments) => inventory::run(arguments, options).await,
        }
    }
}

async fn connect(arguments: &TargetArguments, options: &Options) -> Result<(Client, Targets)> {
    let cluster = options.cluster_config().await?;
    let client = options.client(&cluster)?;
    let targets = arguments
        .resolve(
            &client,
            options.cluster.namespace.as_deref(),
            cluster.default_namespace(),
        )
        .await?;
    Ok((client, targets))
}

//! The subcommands that move Services between the built-in and a named instance.
//!
//! Each is a [`Procedure`](run::Procedure): from a fresh [`Snapshot`](snapshot::Snapshot) of one Service it decides
//! the next step. Progress is kept in the cluster, so a run that was interrupted can simply be repeated.

mod adopt;
mod instance;
mod release;
mod routes;
mod run;
mod snapshot;
mod step;

use super::{
    inspect::{TargetArguments, Targets},
    output,
};
use crate::config::{options::Options, values};
use anyhow::{Context, Result, ensure};
use instance::Instance;
use run::Run;
use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Move Services from the built-in to the named --instance, without a gap; exit 1 if some did not move
    Adopt(Arguments),
    /// Give the Services of the named --instance back to the built-in, without a gap; exit 1 if some did not move
    Release {
        #[command(flatten)]
        arguments: Arguments,
        /// Remove the instance's slices even if the built-in does not take over all their routes
        #[arg(long)]
        force: bool,
        /// For an uninstall: wait until the instance has stopped, and delete its Lease too
        #[arg(long, conflicts_with_all = ["names", "selector"])]
        delete_lease: bool,
    },
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    targets: TargetArguments,
    /// Only say which Services would move
    #[arg(long)]
    dry_run: bool,
    /// When to give up on the Services that have not moved
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = values::duration)]
    timeout: Duration,
}

impl Action {
    pub async fn run(self, options: &Options) -> Result<ExitCode> {
        match self {
            Self::Adopt(arguments) => adopt::run(&arguments.prepare(options).await?).await,
            Self::Release {
                arguments,
                force,
                delete_lease,
            } => release::run(&arguments.prepare(options).await?, force, delete_lease).await,
        }
    }
}

impl Arguments {
    async fn prepare(self, options: &Options) -> Result<Run<'_>> {
        let rules = options.rules()?;
        let name: String = rules.instance.clone().context("name the instance with --instance")?;
        let namespace: Option<&str> = options.cluster.namespace.as_deref();
        ensure!(
            !self.targets.names.is_empty() || self.targets.all_namespaces || namespace.is_some(),
            "say which Services are meant: give their names, -n NAMESPACE or -A"
        );
        let cluster = options.cluster_config().await?;
        let client = options.client(&cluster)?;
        let targets: Targets = self
            .targets
            .resolve(&client, namespace, cluster.default_namespace())
            .await?;
        let instance = Instance::new(name, rules, client.clone(), options, &targets);
        let deadline: Instant = Instant::now() + self.timeout;
        Ok(Run {
            client,
            instance,
            targets,
            dry_run: self.dry_run,
            deadline,
            is_interrupted: false.into(),
        })
    }
}

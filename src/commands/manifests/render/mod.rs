//! `render`: the slices for the Endpoints in manifests, without a cluster.

mod documents;
mod inventory;
mod printer;
mod scalar;
mod schema;
mod shape;
mod slices;
mod sources;
mod standalone;
mod tree;
mod yaml;

use super::output;
use crate::config::options::Options;
use anyhow::Result;
use inventory::Inventory;
use printer::{Format, Printer};
use slices::Renderer;
use std::{path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Arguments {
    /// A manifest, a directory of manifests, or - for stdin (repeatable)
    #[arg(long, short, value_name = "FILE|DIR|-", required = true)]
    filename: Vec<PathBuf>,
    /// Also read the directories within a directory
    #[arg(long, short = 'R')]
    recursive: bool,
    /// Print slices that replace the Endpoints: stable names, no owner, and no controller's label
    #[arg(long)]
    standalone: bool,
    /// The format of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// Nothing is printed until all of the input has proved good.
pub fn run(arguments: &Arguments, options: &Options) -> Result<ExitCode> {
    let rules = options.rules()?;
    let sources = sources::read(&arguments.filename, arguments.recursive)?;
    let inventory = Inventory::of(sources, options.cluster.namespace.as_deref())?;

    let mut printer = Printer::new(arguments.output);
    let notes: Vec<String> = Renderer::new(rules, arguments.standalone).render(&inventory, &mut printer)?;
    inventory.notes().iter().chain(&notes).for_each(|note| output::note(&format!("note: {note}")));
    output::print(&printer.finish()).map(|()| ExitCode::SUCCESS)
}

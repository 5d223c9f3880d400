//! `render`: the slices for the Endpoints in manifests, without a cluster.

use super::{files::FileArguments, output};
use crate::{
    config::options::Options,
    manifests::{
        printer::Format,
        render::{Settings, render},
    },
};
use anyhow::{Result, ensure};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: FileArguments,
    /// Print slices that replace the Endpoints: stable names, no owner, and no controller's label
    #[arg(long)]
    standalone: bool,
    /// Fail where standalone slices would lose an address, or freeze addresses that change
    #[arg(long, requires = "standalone")]
    strict: bool,
    /// The format of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// Prints nothing until all of the input has proved good.
pub fn run(arguments: &Arguments, options: &Options) -> Result<ExitCode> {
    ensure!(
        arguments.files.are_given(),
        "give manifests with --filename (-f), or a kustomization with -k"
    );
    let settings = Settings {
        rules: options.rules()?,
        namespace: options.cluster.namespace.as_deref(),
        standalone: arguments.standalone,
        strict: arguments.strict,
        format: arguments.output,
    };
    let rendering = render(arguments.files.read(options)?, settings)?;
    output::remarks("note", &rendering.notes);
    output::remarks("warning", &rendering.warnings);
    output::print(&rendering.text)?;
    Ok(ExitCode::SUCCESS)
}

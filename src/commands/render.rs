//! `render`: the slices for the Endpoints in manifests, without a cluster.

use super::output;
use crate::{
    config::options::Options,
    manifests::{
        reader::{self, Input},
        render::{
            inventory::{Inventory, Pair, declares_addresses},
            printer::{Format, Printer},
            slices::Renderer,
            standalone,
        },
    },
};
use anyhow::Result;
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
    /// Fail where standalone slices would lose an address, or freeze addresses that change
    #[arg(long, requires = "standalone")]
    strict: bool,
    /// The format of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// Nothing is printed until all of the input has proved good.
pub fn run(arguments: &Arguments, options: &Options) -> Result<ExitCode> {
    let rules = options.rules()?;
    let namespace: Option<&str> = options.cluster.namespace.as_deref();
    let input = Input::read(&arguments.filename, arguments.recursive, namespace.unwrap_or_default())?;
    let Inventory { pairs, mut notes } = Inventory::of(input, namespace, rules.declared_addresses)?;

    let renderer = Renderer::new(rules, arguments.standalone);
    let mut printer = Printer::new(arguments.output);
    let (mut errors, mut warnings): (Vec<String>, Vec<String>) = Default::default();
    let mut may_be_renamed = false;
    for Pair { service, endpoints } in pairs.values() {
        let declaring = service.as_ref().filter(|service| declares_addresses(service));
        let Some(source) = endpoints.as_ref().or(declaring) else {
            continue;
        };
        let about = |text: &str| format!("{}: {} {}: {text}", source.origin, source.kind.name(), source.name());
        match renderer.render(endpoints.as_ref(), service.as_ref()) {
            Ok(rendered) => {
                rendered.slices().try_for_each(|slice| printer.add(&slice))?;
                notes.extend(rendered.notes.iter().map(|note| format!("{}: {note}", source.name())));
                warnings.extend(rendered.warnings.iter().map(|warning| about(warning)));
                // An object from a cluster has its final name.
                may_be_renamed |= rendered.slices().len() > 0 && source.value["metadata"].get("uid").is_none();
            }
            Err(error) => errors.push(about(&error.to_string())),
        }
    }
    if arguments.strict {
        errors.append(&mut warnings);
    }
    if !errors.is_empty() {
        return Err(reader::report(&errors, &notes));
    }
    notes.extend((arguments.standalone && may_be_renamed).then(|| standalone::NAME_PREFIX.into()));
    notes.iter().for_each(|note| output::note(&format!("note: {note}")));
    warnings
        .iter()
        .for_each(|warning| output::note(&format!("warning: {warning}")));
    output::print(&printer.finish()).map(|()| ExitCode::SUCCESS)
}

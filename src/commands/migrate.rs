//! `migrate`: replaces the Endpoints in a repository, and leaves every other byte as it is.

use super::output::{self, count};
use crate::{
    config::options::Options,
    core::model::Key,
    manifests::{
        migrate::{
            Target, edit,
            files::{self, Rewrite},
            plan::Plan,
        },
        reader::{Input, sources::STDIN},
        render::{inventory::check_namespaces, standalone::NAME_PREFIX},
    },
};
use anyhow::{Result, ensure};
use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

const SLICES_NEED: &str = "Apply the files first. Then delete the Endpoints, which kubectl apply leaves in the cluster";
const ANNOTATIONS_NEED: &str = "A controller that takes these Services must run with --declared-addresses, and with \
    an allow list (--allow-cidr) that covers their addresses and all others that it mirrors. Apply the files, wait \
    until each Service owns its slices, and only then delete the Endpoints";

#[derive(clap::Args)]
pub struct Arguments {
    /// Manifests, or directories, which are read with all within them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// What replaces the Endpoints
    #[arg(long, value_name = "FORM", default_value = "slices")]
    to: Target,
    /// Change the files, besides showing the diff
    #[arg(long)]
    write: bool,
}

/// Exits 1 if anything is left that is, or may be, an Endpoints object.
pub fn run(arguments: &Arguments, options: &Options) -> Result<ExitCode> {
    ensure!(
        arguments.paths.iter().all(|path| path != STDIN),
        "migrate changes files: for stdin, use render --standalone"
    );
    let mut input = Input::read(
        &arguments.paths,
        true,
        options.cluster.namespace.as_deref().unwrap_or_default(),
    )?;
    let real_paths = files::resolve_links(&mut input);
    check_namespaces(&mut input.objects, None);
    let mut plan = Plan::new(&input, &real_paths, arguments.to, options.rules()?);

    // A name is converted in all of its files or in none, so an edit that fails takes others back.
    let rewrites: Vec<Rewrite<'_>> = loop {
        let mut failures: BTreeMap<Key, String> = BTreeMap::new();
        let rewrites = plan.edits_by_source().into_iter().map(|(index, edits)| {
            let source = &input.sources[index];
            Rewrite {
                source,
                real_path: &real_paths[index],
                text: edit::apply(source, &edits, &mut failures),
            }
        });
        let rewrites = rewrites.collect();
        if failures.is_empty() {
            break rewrites;
        }
        failures.into_iter().for_each(|(key, cause)| plan.leave(&key, &cause));
    };

    output::print(&rewrites.iter().map(Rewrite::diff).collect::<String>())?;
    if arguments.write {
        files::write(&rewrites)?;
    }
    report(arguments, &input, &plan, &rewrites);
    Ok(ExitCode::from(u8::from(
        !plan.left.is_empty() || !input.faults.is_empty(),
    )))
}

fn report(arguments: &Arguments, input: &Input, plan: &Plan<'_>, rewrites: &[Rewrite<'_>]) {
    let emptied = rewrites.iter().filter(|rewrite| rewrite.is_empty());
    let emptied = emptied.map(|rewrite| {
        format!(
            "{} holds no object any more: remove it and any reference to it",
            rewrite.source.name
        )
    });
    let renaming = (arguments.to == Target::Slices && !rewrites.is_empty()).then(|| NAME_PREFIX.into());
    let notes = input
        .notes
        .iter()
        .chain(plan.conversions.values().flat_map(|conversion| &conversion.notes));
    for note in notes.cloned().chain(emptied).chain(renaming) {
        output::note(&format!("note: {note}"));
    }
    input
        .faults
        .iter()
        .chain(&plan.left)
        .for_each(|cause| output::note(&format!("warning: {cause}")));

    let converted: usize = plan
        .conversions
        .values()
        .map(|conversion| conversion.endpoints.len())
        .sum();
    let (objects, files) = (count(converted, "Endpoints object"), count(rewrites.len(), "file"));
    let left = plan.left.len();
    output::note(&match (converted, arguments.write) {
        (0, _) => format!("Nothing to convert, and {left} left"),
        (_, true) => format!("Converted {objects} by changing {files}, and left {left}"),
        (_, false) => format!("Would convert {objects} by changing {files}, and leave {left}. --write does it"),
    });
    if !input.faults.is_empty() {
        output::note("Some documents were not understood, and may hold more Endpoints");
    }
    if converted > 0 {
        output::note(&format!(
            "{}:",
            if arguments.to == Target::Slices {
                SLICES_NEED
            } else {
                ANNOTATIONS_NEED
            }
        ));
        deletions(plan)
            .iter()
            .for_each(|command| output::note(&format!("  {command}")));
    }
}

fn deletions(plan: &Plan<'_>) -> Vec<String> {
    let mut names: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    plan.conversions
        .keys()
        .for_each(|key| names.entry(key.namespace()).or_default().push(key.name()));
    let command = |(namespace, names): (&str, Vec<&str>)| {
        let namespace = if namespace.is_empty() { "NAMESPACE" } else { namespace };
        format!("kubectl delete endpoints -n {namespace} {}", names.join(" "))
    };
    names.into_iter().map(command).collect()
}

//! Turns the Endpoints and declared addresses in manifests into slices.

pub mod pairs;
pub mod slices;
pub mod standalone;

use super::{
    ARGO_CD_EXCLUDES_SLICES, Messages,
    printer::{Format, Printer},
    repository::Repository,
};
use crate::core::mirror::Rules;
use anyhow::Result;
use pairs::Pair;
use slices::Renderer;
use std::collections::HashSet;

pub struct Settings<'a> {
    pub rules: Rules,
    /// The namespace that `--namespace` gives.
    pub namespace: Option<&'a str>,
    pub standalone: bool,
    /// Whether a warning is an error.
    pub strict: bool,
    pub format: Format,
}

pub struct Rendering {
    pub text: String,
    pub notes: Vec<String>,
    /// What standalone slices would lose or freeze.
    pub warnings: Vec<String>,
}

/// Fails with all errors of the input at once.
pub fn render(mut repository: Repository, settings: Settings<'_>) -> Result<Rendering> {
    let mut messages = repository.messages;
    messages.add_errors(repository.failed_builds);
    let mut pairs: Vec<Pair> = Vec::new();
    for bundle in repository.bundles {
        pairs.extend(pairs::of_bundle(bundle, &settings, &mut messages));
    }
    messages.add_notes(repository.passed_over.drain(..));
    if messages.has_errors() {
        return Err(messages.into_error());
    }
    if pairs.is_empty() {
        messages.note("There are no Endpoints in the input".into());
    } else if settings.standalone && repository.shows_argo_cd {
        messages.note(ARGO_CD_EXCLUDES_SLICES.into());
    }

    let (text, mut warnings) = print_slices(&pairs, &settings, &mut messages)?;
    if settings.strict {
        messages.add_errors(warnings.drain(..));
    }
    if messages.has_errors() {
        return Err(messages.into_error());
    }
    Ok(Rendering {
        text,
        notes: messages.notes().into(),
        warnings,
    })
}

/// Returns the text of all slices, and the warnings.
fn print_slices(pairs: &[Pair], settings: &Settings<'_>, messages: &mut Messages) -> Result<(String, Vec<String>)> {
    let renderer = Renderer::new(settings.rules.clone(), settings.standalone);
    let mut printer = Printer::new(settings.format);
    let mut warnings: Vec<String> = Vec::new();
    let mut may_be_renamed = false;
    let mut seen = HashSet::new();
    for pair in pairs {
        let source = &pair.source;
        // Overlays that leave their base as it is would each give its slices again.
        let is_new = seen.insert((&source.key, &source.json, pair.service.as_ref().map(|it| &it.json)));
        if !is_new {
            continue;
        }
        let subject = format!("{}: {} {}", source.origin, source.kind.name(), source.name());
        let rendered = match renderer.render(source, pair.service.as_ref()) {
            Ok(rendered) => rendered,
            Err(error) => {
                messages.error(format!("{subject}: {error}"));
                continue;
            }
        };
        for slice in &rendered.slices {
            printer.add(&rendered.manifest(slice))?;
        }
        messages.add_notes(rendered.notes.iter().map(|note| format!("{}: {note}", source.name())));
        warnings.extend(rendered.warnings.iter().map(|warning| format!("{subject}: {warning}")));
        // An object from a cluster has its final name.
        may_be_renamed |= !rendered.slices.is_empty() && source.metadata_fields().get("uid").is_none();
    }
    if settings.standalone && may_be_renamed {
        messages.note(standalone::NAME_PREFIX.into());
    }
    Ok((printer.finish(), warnings))
}

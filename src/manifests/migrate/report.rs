//! What `migrate` tells the user besides the diff.

use super::{Mode, Settings, index::Index, plan::Plan, rewrite::Rewrite};
use crate::manifests::{ARGO_CD_EXCLUDES_SLICES, Messages, reader::Input, render::standalone::NAME_PREFIX};
use std::collections::{BTreeMap, BTreeSet};

const AFTER_SLICES: &str =
    "Apply the files first. Then delete the Endpoints, which kubectl apply leaves in the cluster:";
const CONTROLLER_NEEDS: &str = "A controller that takes these Services must run with --declared-addresses, and with \
    an allow list (--allow-cidr) that covers their addresses and all others that it mirrors.";
const AFTER_ANNOTATIONS: &str =
    "Apply the files, wait until each Service owns its slices, and only then delete the Endpoints:";
const CLAIM_IN_GIT: &str = "If a named instance takes these Services, give --instance, which writes its label. A \
    claim that `adopt` made is only in the cluster, so a Service that is made again from these files would get no slices";
const CHANGES_FOR_CLIENTS: [&str; 5] = [
    "What changes for clients:",
    "  The Service's name resolves to a cluster IP, and no longer to a CNAME. Only its listed ports are forwarded.",
    "  The controller looks up the external name, so it must resolve from there, and to the Service's IP family.",
    "  A gateway now connects to the addresses. If it took a Host header or SNI from the externalName, set those.",
    "  Connections are refused from when the Service is applied until its first slice is there.",
];

pub struct Report {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub converted: usize,
    pub left: usize,
    /// Whether some documents were not understood, and may hold more to convert.
    pub is_incomplete: bool,
    /// What the user must do next, line by line.
    pub next_steps: Vec<String>,
}

impl Report {
    /// `builds` is the number of kustomizations that were built for the proof.
    pub(super) fn new(
        input: &Input,
        index: &Index<'_>,
        plan: &Plan<'_>,
        rewrites: &[Rewrite<'_>],
        settings: &Settings,
        builds: usize,
    ) -> Self {
        let mut messages = Messages::default();
        messages.add_notes(input.messages.notes().iter().cloned());
        for conversion in plan.conversions.values() {
            messages.add_notes(conversion.notes.iter().cloned());
        }
        for rewrite in rewrites.iter().filter(|rewrite| rewrite.is_empty()) {
            let name = &rewrite.file.name;
            messages.note(format!(
                "{name} holds no object any more: remove it and any reference to it"
            ));
        }
        let mut warnings = [input.messages.errors(), &plan.left].concat();
        let mut next_steps: Vec<String> = Vec::new();
        if !plan.conversions.is_empty() {
            messages.add_notes(notes_on_builds(index, plan, settings, builds));
            if settings.mode == Mode::EndpointsToSlices {
                messages.note(NAME_PREFIX.into());
                if input.shows_argo_cd {
                    warnings.push(ARGO_CD_EXCLUDES_SLICES.into());
                }
            } else if settings.rules.instance.is_none() {
                messages.note(CLAIM_IN_GIT.into());
            }
            next_steps = steps_after(settings.mode, index, plan);
        }
        Self {
            notes: messages.notes().into(),
            warnings,
            converted: plan.conversions.values().map(|it| it.copies.len()).sum(),
            left: plan.left.len(),
            is_incomplete: input.messages.has_errors(),
            next_steps,
        }
    }
}

/// Says which conversions kustomize has confirmed.
fn notes_on_builds(index: &Index<'_>, plan: &Plan<'_>, settings: &Settings, builds: usize) -> Vec<String> {
    let mut copies = plan.conversions.values().flat_map(|conversion| &conversion.copies);
    let mut notes: Vec<String> = Vec::new();
    if settings.kustomize.is_none() {
        if copies.any(|copy| index.is_in_kustomization(copy)) {
            notes.push("-k has kustomize confirm that no route changes".into());
        }
        return notes;
    }
    if builds > 0 {
        notes.push(format!(
            "Kustomizations built before and after, to compare their routes: {builds}"
        ));
    }
    for copy in copies.filter(|copy| !index.is_built(copy)) {
        notes.push(format!(
            "{}: no kustomization includes {}, so no build confirms its conversion",
            copy.origin,
            copy.name()
        ));
    }
    notes
}

fn steps_after(mode: Mode, index: &Index<'_>, plan: &Plan<'_>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    match mode {
        Mode::EndpointsToSlices => lines.push(AFTER_SLICES.into()),
        Mode::EndpointsToAnnotations => lines.push(format!("{CONTROLLER_NEEDS} {AFTER_ANNOTATIONS}")),
        Mode::ExternalNamesToAnnotations => {
            lines.push(CONTROLLER_NEEDS.into());
            lines.extend(CHANGES_FOR_CLIENTS.map(String::from));
            return lines;
        }
    }
    lines.extend(deletions(index, plan));
    lines.push("Whatever else reads Endpoints, such as kube-dns or a chart's ServiceMonitor, loses them then.".into());
    lines
}

fn deletions(index: &Index<'_>, plan: &Plan<'_>) -> Vec<String> {
    let mut names_by_namespace: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut renamed: BTreeSet<String> = BTreeSet::new();
    for copy in plan.conversions.values().flat_map(|conversion| &conversion.copies) {
        let name = copy.key.name();
        for (_, renamed_by, namespace) in index.destinations(copy) {
            if let Some(file) = renamed_by.first() {
                renamed.insert(format!("  # and {name}, under the name that {file} gives it"));
            } else {
                names_by_namespace.entry(namespace).or_default().insert(name);
            }
        }
    }
    let mut lines: Vec<String> = Vec::new();
    for (namespace, names) in names_by_namespace {
        let namespace = if namespace.is_empty() { "NAMESPACE" } else { namespace };
        lines.push(format!(
            "  kubectl delete endpoints -n {namespace} {}",
            Vec::from_iter(names).join(" ")
        ));
    }
    lines.extend(renamed);
    lines
}

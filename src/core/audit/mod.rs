//! Judges where a Service's traffic goes, as pure functions. `check`, `check -f` and `explain` all come here.
//!
//! Traffic is judged by the slices of other managers and those that mirroring should make, so that a
//! fault in the input shows even while no controller runs. Slices that lag behind are a finding of their own.

mod addresses;
mod backends;
mod controller;
mod finding;
mod leftovers;
mod mirroring;
mod missing;
mod ports;
mod routes;
mod slices;
mod snapshot;
mod spec;
pub mod writer;

pub use controller::{Controller, Mirroring};
pub use finding::{Finding, Severity};
pub use mirroring::warning_remedy;
pub use snapshot::{Objects, Snapshot};

use crate::core::model::Key;
use routes::{Backend, Source};
use spec::Spec;

/// One Service without a selector, and all that bears on its traffic.
struct Case<'a> {
    key: &'a Key,
    spec: &'a Spec,
    objects: &'a Objects,
    snapshot: &'a Snapshot,
    mirrorings: &'a [Mirroring<'a>],
    /// The slices that it has once every controller has done its writes.
    sources: &'a [Source<'a>],
    backends: Vec<Backend<'a>>,
}

/// Errors come first.
pub fn findings(objects: &Objects, controllers: &[&Controller], snapshot: &Snapshot) -> Vec<Finding> {
    if !objects.is_judged() {
        return Vec::new();
    }
    let mirrorings: Vec<Mirroring<'_>> = controllers
        .iter()
        .map(|controller| controller.mirroring(objects, &snapshot.nodes))
        .collect();
    let sources: Vec<Source<'_>> = routes::intended_sources(objects, &mirrorings);
    let (key, spec) = (&objects.key, &objects.spec);
    let backends: Vec<Backend<'_>> = sources.iter().flat_map(|source| source.backends(spec)).collect();
    let case = Case {
        key,
        spec,
        objects,
        snapshot,
        mirrorings: &mirrorings,
        sources: &sources,
        backends,
    };

    let mut findings: Vec<Finding> = Vec::new();
    for judge in [
        missing::judge,
        mirroring::judge,
        backends::judge,
        ports::judge,
        slices::judge,
        addresses::judge,
        leftovers::judge,
    ] {
        for finding in judge(&case) {
            // Mirroring repeats one fault of the Endpoints in each of their slices.
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

impl Case<'_> {
    /// For something that is passed over: an error if that leaves the Service with nothing.
    fn severity_of_loss(&self) -> Severity {
        if self.backends.iter().any(Backend::is_usable) {
            Severity::Warning
        } else {
            Severity::Error
        }
    }

    /// Advice that ends in a command. Manifests are changed in their files, so they get none.
    fn with_kubectl(&self, advice: &str, arguments: &str) -> String {
        if self.snapshot.is_live {
            format!("{advice}: kubectl -n {} {arguments}", self.key.namespace())
        } else {
            format!("{advice}.")
        }
    }
}

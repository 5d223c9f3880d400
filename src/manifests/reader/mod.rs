//! Reads manifests as kubectl does, for `render`, `migrate` and `check -f`.
//!
//! Files become text (`sources`), `documents`, JSON (`json`) and `objects`, which are checked against a `schema`.
//! A fault stays with its object, because only the subcommand knows whether that object matters.

pub mod clues;
pub mod documents;
pub mod json;
pub mod limits;
pub mod objects;
pub mod places;
mod schema;
mod shape;
pub mod sources;

use crate::core::model::Key;
use anyhow::{Result, anyhow, bail};
use limits::Budget;
use objects::Finder;
use serde_json::Value;
use sources::Source;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    path::PathBuf,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Endpoints,
    Service,
    EndpointSlice,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Endpoints, Self::Service, Self::EndpointSlice];

    pub fn name(self) -> &'static str {
        ["Endpoints", "Service", "EndpointSlice"][self as usize]
    }

    fn api_version(self) -> &'static str {
        ["v1", "v1", "discovery.k8s.io/v1"][self as usize]
    }

    fn schema(self) -> &'static shape::Record {
        [&schema::ENDPOINTS, &schema::SERVICE, &schema::SLICE][self as usize]
    }
}

pub struct Object {
    pub kind: Kind,
    /// The namespace is empty if neither the object nor the default gives one.
    pub key: Key,
    /// `file:line:column`.
    pub origin: String,
    /// Without the API server's defaults. Null if the document cannot be parsed.
    pub value: Value,
    pub has_own_namespace: bool,
    pub has_selector: bool,
    /// Why kubectl or the API server would refuse it.
    pub faults: Vec<String>,
    /// What they would take, though perhaps not as it was meant.
    pub remarks: Vec<String>,
    pub site: Site,
}

impl Object {
    /// `namespace/name`, or the name alone.
    pub fn name(&self) -> &str {
        self.key.as_str().trim_start_matches('/')
    }
}

/// Where an object is written: a file, the bytes of a document in its text, and a path in that.
pub struct Site {
    pub source: usize,
    pub document: Range<usize>,
    pub path: Vec<String>,
}

/// All that was found, faults and repetitions included.
#[derive(Default)]
pub struct Input {
    pub sources: Vec<Source>,
    pub objects: Vec<Object>,
    /// Of documents that might be anything.
    pub faults: Vec<String>,
    pub notes: Vec<String>,
    other_kinds: BTreeMap<String, usize>,
    no_manifests: BTreeSet<String>,
    has_list: bool,
}

/// What a cluster would hold after `kubectl apply`.
pub struct Manifests {
    pub objects: Vec<Object>,
    pub notes: Vec<String>,
}

/// For those to whom everything matters but Services with a selector.
pub fn read(paths: &[PathBuf], recursive: bool, default_namespace: &str) -> Result<Manifests> {
    Input::read(paths, recursive, default_namespace)?.apply(|object| !object.has_selector)
}

impl Input {
    pub fn read(paths: &[PathBuf], recursive: bool, default_namespace: &str) -> Result<Self> {
        let sources = sources::read(paths, recursive)?;
        limits::check_size(sources.iter().map(|source| source.text.as_str())).map_err(|limit| anyhow!(limit))?;
        let (mut input, mut budget) = (Self::default(), Budget::default());
        for (source_index, source) in sources.iter().enumerate() {
            let Source {
                name,
                text,
                malformed_line,
                ..
            } = source;
            input
                .notes
                .extend(malformed_line.map(|line| format!("{name}:{line}: {}", sources::NOT_TEXT)));
            for mut document in documents::split(name, text) {
                let parsed = document.parse(&mut budget)?;
                Finder {
                    source,
                    source_index,
                    document: &document,
                    default_namespace,
                }
                .add(parsed, &mut input);
            }
        }
        // No input at all usually means that the command before the pipe failed.
        if input.objects.is_empty() && input.other_kinds.is_empty() && !input.has_list && input.faults.is_empty() {
            let names: Vec<&str> = sources.iter().map(|source| source.name.as_str()).collect();
            return Err(report(
                &[format!("there is no Kubernetes object in {}", some_of(&names))],
                &input.notes,
            ));
        }
        Ok(Self { sources, ..input })
    }

    /// Fails with all faults of the objects that matter. Those of the others become notes.
    pub fn apply(self, matters: impl Fn(&Object) -> bool) -> Result<Manifests> {
        let Self {
            objects,
            mut faults,
            mut notes,
            other_kinds,
            no_manifests,
            ..
        } = self;
        let mut applied: BTreeMap<(Key, Kind), Object> = BTreeMap::new();
        for mut object in objects {
            notes.append(&mut object.remarks);
            if !object.faults.is_empty() {
                if matters(&object) { &mut faults } else { &mut notes }.append(&mut object.faults);
                continue;
            }
            let slot = (object.key.clone(), object.kind);
            if let Some(first) = applied.get(&slot).filter(|first| first.value != object.value) {
                let (origin, kind, name) = (&object.origin, object.kind.name(), object.name());
                notes.push(format!(
                    "{origin}: {kind} {name} replaces a different one at {}",
                    first.origin
                ));
            }
            applied.insert(slot, object);
        }
        if !faults.is_empty() {
            bail!(report(&faults, &notes));
        }
        let kinds: Vec<String> = other_kinds
            .iter()
            .map(|(kind, count)| format!("{kind} ({count})"))
            .collect();
        notes.extend((!kinds.is_empty()).then(|| format!("Passed over other kinds: {}", kinds.join(", "))));
        let files: Vec<&str> = no_manifests.iter().map(String::as_str).collect();
        notes.extend((!files.is_empty()).then(|| format!("Passed over what is no manifest in {}", some_of(&files))));
        Ok(Manifests {
            objects: applied.into_values().collect(),
            notes,
        })
    }
}

/// One error of many lines. Whoever prints it puts "error: " before the first.
pub fn report(faults: &[String], notes: &[String]) -> anyhow::Error {
    let notes: String = notes.iter().flat_map(|note| ["\nnote: ", note]).collect();
    anyhow!("{}{notes}", faults.join("\nerror: "))
}

fn some_of(names: &[&str]) -> String {
    const SHOWN: usize = 5;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

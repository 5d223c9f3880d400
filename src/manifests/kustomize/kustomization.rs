//! The few things that we read from one kustomization, or from one Kustomization object of Flux.

use crate::{
    core::model::syntax::{dns_label, dns_subdomain},
    manifests::reader::{
        Kind, documents,
        files::{self, InputFile},
        json,
        limits::Budget,
    },
};
use serde_json::Value;
use std::{
    path::{Path, PathBuf},
    rc::Rc,
};

const FLUX_GROUP: &str = "kustomize.toolkit.fluxcd.io/";
/// The fields whose entries may change objects, or read from them.
const PATCH_FIELDS: [&str; 6] = [
    "patches",
    "patchesJson6902",
    "patchesStrategicMerge",
    "replacements",
    "transformers",
    "vars",
];

#[derive(Default)]
pub struct Kustomization {
    /// Its file, as messages name it.
    pub name: String,
    pub is_component: bool,
    /// The real paths of its files and directories of resources.
    pub resources: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Whether it also takes objects from elsewhere: a remote base, a chart or a generator.
    pub has_other_sources: bool,
    pub namespace: Option<String>,
    pub adds_selector: bool,
    pub renames: bool,
    pub patches: Vec<Rc<Patch>>,
    pub patch_files: Vec<PathBuf>,
}

/// Something in a kustomization that changes an object of one of our kinds, or refers to it.
pub struct Patch {
    pub kind: Kind,
    /// Without a name, any object of the kind may be meant.
    pub name: Option<String>,
    /// The file of the kustomization.
    pub by: String,
    /// Flux applies its patches itself, so a build by kustomize does not show them.
    pub is_of_flux: bool,
}

impl Kustomization {
    pub fn parse(file: &InputFile, directory: &Path) -> Self {
        let Some(fields) = values_in(&file.text).into_iter().next() else {
            return Self::unreadable(file, directory);
        };
        let mut kustomization = Self {
            name: file.name.clone(),
            is_component: fields["kind"] == "Component",
            has_other_sources: is_set(&fields["generators"]) || is_set(&fields["helmCharts"]),
            namespace: namespace(&fields["namespace"]),
            adds_selector: is_set(&fields["commonLabels"]) || list(&fields["labels"]).iter().any(sets_selectors),
            renames: is_set(&fields["namePrefix"]) || is_set(&fields["nameSuffix"]),
            ..Self::default()
        };
        for field in ["resources", "bases", "components"] {
            for entry in list(&fields[field]).iter().filter_map(Value::as_str) {
                match directory.join(entry).canonicalize() {
                    Ok(path) if field == "components" => kustomization.components.push(path),
                    Ok(path) => kustomization.resources.push(path),
                    Err(_) => kustomization.has_other_sources = true,
                }
            }
        }
        for field in PATCH_FIELDS {
            for entry in list(&fields[field]) {
                kustomization.add_patch(entry, directory, false);
            }
        }
        kustomization
    }

    /// A kustomization that is a template, such as one with `namePrefix: {app}-`, may do anything to what it lists.
    fn unreadable(file: &InputFile, directory: &Path) -> Self {
        let mut kustomization = Self {
            name: file.name.clone(),
            ..Self::default()
        };
        for line in file.text.lines() {
            if let Some(entry) = line.trim().strip_prefix("- ")
                && let Ok(path) = directory.join(entry.trim()).canonicalize()
            {
                kustomization.resources.push(path);
            }
        }
        kustomization.add_targets(Kind::ALL.map(|kind| (kind, None)).into(), false);
        kustomization
    }

    /// Returns each Kustomization of Flux in a file, with the path that it applies, from its repository's root.
    pub fn of_flux(file: &InputFile) -> Vec<(PathBuf, Self)> {
        let mut found: Vec<(PathBuf, Self)> = Vec::new();
        for document in documents::split(&file.name, &file.text) {
            if !document.text.contains(&format!("{FLUX_GROUP}v")) {
                continue;
            }
            for object in values_in(&document.text) {
                if !object["apiVersion"]
                    .as_str()
                    .is_some_and(|it| it.starts_with(FLUX_GROUP))
                {
                    continue;
                }
                let spec = &object["spec"];
                let mut kustomization = Self {
                    name: file.name.clone(),
                    namespace: namespace(&spec["targetNamespace"]),
                    ..Self::default()
                };
                for entry in list(&spec["patches"]) {
                    kustomization.add_patch(entry, Path::new(""), true);
                }
                let path = spec["path"].as_str().unwrap_or_default();
                found.push((path.trim_start_matches(['.', '/']).into(), kustomization));
            }
        }
        found
    }

    /// An entry is a patch's text, the path of its file, or a mapping with either and perhaps a target.
    fn add_patch(&mut self, entry: &Value, directory: &Path, is_of_flux: bool) {
        let text_or_path = entry.as_str().or(entry["patch"].as_str()).or(entry["path"].as_str());
        let mut bodies: Vec<Value> = Vec::new();
        let mut targets: Vec<(Kind, Option<String>)> = Vec::new();
        if let Some(text) = text_or_path.filter(|text| text.contains(':')) {
            bodies = values_in(text);
        } else if let Some(path) = text_or_path.filter(|path| !path.is_empty()) {
            match files::read_regular(&directory.join(path)) {
                Ok(file) => {
                    bodies = values_in(&file.text);
                    self.patch_files.push(file.real_path);
                }
                Err(_) if entry.get("target").is_some() => {}
                Err(_) => targets.extend(Kind::ALL.map(|kind| (kind, None))),
            }
        }
        find_targets(entry, false, &mut targets);
        // With a target, the patch's own kind and name do not count.
        if entry.get("target").is_none() {
            for body in &bodies {
                find_targets(body, false, &mut targets);
            }
        }
        self.add_targets(targets, is_of_flux);
    }

    fn add_targets(&mut self, targets: Vec<(Kind, Option<String>)>, is_of_flux: bool) {
        for (kind, name) in targets {
            let by = self.name.clone();
            self.patches.push(Rc::new(Patch {
                kind,
                name,
                by,
                is_of_flux,
            }));
        }
    }
}

/// Finds each mapping that names one of our kinds. One that `is_selector` and names no kind selects all kinds.
fn find_targets(value: &Value, is_selector: bool, targets: &mut Vec<(Kind, Option<String>)>) {
    for item in list(value) {
        find_targets(item, false, targets);
    }
    let Some(fields) = value.as_object() else { return };
    // A name that is not valid is a regular expression.
    let name = value["name"].as_str().or(value["metadata"]["name"].as_str());
    let name = name.filter(|name| dns_subdomain(name).is_ok());
    for kind in Kind::ALL {
        let is_meant = match value["kind"].as_str() {
            Some(pattern) if pattern.contains('*') => true,
            Some(pattern) => pattern
                .split(|letter: char| !letter.is_alphanumeric())
                .any(|it| it == kind.name()),
            None => is_selector && (!is_set(&value["group"]) || value["group"] == "discovery.k8s.io"),
        };
        if is_meant {
            targets.push((kind, name.map(Into::into)));
        }
    }
    for (field, child) in fields {
        // In the spec of a patched object, such as an HTTPRoute, a Service is only mentioned.
        if field != "spec" {
            find_targets(child, field == "target" || field == "select", targets);
        }
    }
}

fn sets_selectors(labels: &Value) -> bool {
    labels["includeSelectors"] == true || labels["fields"].to_string().contains("spec/selector")
}

/// A namespace that is a variable is not known.
fn namespace(value: &Value) -> Option<String> {
    let name = value.as_str()?;
    dns_label(name, 63).ok()?;
    Some(name.into())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => false,
    }
}

/// The documents of a text that can be parsed.
fn values_in(text: &str) -> Vec<Value> {
    let mut values: Vec<Value> = Vec::new();
    let mut budget = Budget::default();
    for mut document in documents::split("", text) {
        if let Ok(Ok(json)) = document.parse(&mut budget)
            && json != "null"
        {
            values.push(json::to_value(&json));
        }
    }
    values
}

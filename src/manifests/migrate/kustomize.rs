//! What kustomizations do to the objects. A patch or a new name would silently miss what replaces them.

use crate::{
    core::model::syntax::dns_subdomain,
    manifests::reader::{Input, Kind, clues, documents, limits::Budget},
};
use anyhow::{Result, bail};
use serde_json::Value;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

/// Each entry has the file of the kustomization that is its cause.
#[derive(Default)]
pub struct Kustomizations {
    /// Without a name, any object of the kind may be meant.
    references: HashMap<(Kind, Option<String>), String>,
    renamed: HashMap<PathBuf, String>,
}

impl Kustomizations {
    pub fn of(input: &Input, real_paths: &[PathBuf]) -> Self {
        let mut all = Self::default();
        let mut resources: HashMap<&Path, Vec<PathBuf>> = HashMap::new();
        let mut patches: HashMap<PathBuf, &str> = HashMap::new();
        let mut renamed: Vec<(PathBuf, &str)> = Vec::new();
        for (source, path) in input.sources.iter().zip(real_paths) {
            let (file, directory) = (source.name.as_str(), path.parent().unwrap_or(path));
            // The kind is optional there, and Flux has it in files of any name.
            let has_the_name = source.path.file_stem().is_some_and(|stem| stem == "kustomization");
            let documents = documents::split(file, &source.text);
            for mut document in
                documents.filter(|document| has_the_name || document.text.contains("kind: Kustomization"))
            {
                let Ok(Ok(json)) = document.parse(&mut Budget::default()) else {
                    continue;
                };
                let paths = |fields: &[&str]| -> Vec<PathBuf> {
                    let entries = fields.iter().filter_map(|field| json.value[field].as_array()).flatten();
                    let names = entries.filter_map(|entry| entry.as_str().or(entry["path"].as_str()));
                    names
                        .filter_map(|name| directory.join(name).canonicalize().ok())
                        .collect()
                };
                resources
                    .entry(directory)
                    .or_default()
                    .extend(paths(&["resources", "bases", "components"]));
                patches.extend(
                    paths(&["patches", "patchesStrategicMerge"])
                        .into_iter()
                        .map(|patch| (patch, file)),
                );
                if ["namePrefix", "nameSuffix"]
                    .iter()
                    .any(|field| json.value[field].as_str() > Some(""))
                {
                    renamed.push((directory.into(), file));
                }
                all.find_references(&json.value, false, file);
            }
        }
        while let Some((path, file)) = renamed.pop() {
            renamed.extend(
                resources
                    .remove(path.as_path())
                    .into_iter()
                    .flatten()
                    .map(|resource| (resource, file)),
            );
            all.renamed.insert(path, file.into());
        }
        for object in &input.objects {
            if let Some(file) = patches.get(&real_paths[object.site.source]) {
                all.add_reference(object.kind, Some(object.key.name()), file);
            }
        }
        all
    }

    pub fn check_references(&self, kind: Kind, name: &str) -> Result<()> {
        match [Some(name.into()), None]
            .into_iter()
            .find_map(|name| self.references.get(&(kind, name)))
        {
            Some(file) => bail!("{file} patches or refers to the {}: convert both by hand", kind.name()),
            None => Ok(()),
        }
    }

    pub fn check_renaming(&self, real_path: &Path) -> Result<()> {
        match self.renamed.get(real_path) {
            Some(file) => bail!(
                "{file} has a namePrefix or nameSuffix, which would rename the Service but not the slices' label \
                 kubernetes.io/service-name. --to=annotations is not affected"
            ),
            None => Ok(()),
        }
    }

    /// A target without a kind selects all kinds.
    fn find_references(&mut self, value: &Value, is_target: bool, file: &str) {
        match value {
            Value::Object(fields) => {
                let name: Option<&str> = value["name"].as_str();
                for kind in [Kind::Endpoints, Kind::Service] {
                    if value.get("kind").map_or(is_target, |given| given == kind.name()) {
                        self.add_reference(kind, name, file);
                    }
                }
                for (field, value) in fields {
                    self.find_references(value, ["target", "select"].contains(&field.as_str()), file);
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.find_references(item, false, file)),
            Value::String(patch) => {
                if let Some(kind) = clues::kind(patch) {
                    clues::values_of(patch, "name").for_each(|name| self.add_reference(kind, Some(name), file));
                }
            }
            _ => {}
        }
    }

    /// A target's name may be a regular expression.
    fn add_reference(&mut self, kind: Kind, name: Option<&str>, file: &str) {
        let name = name.filter(|name| dns_subdomain(name).is_ok());
        self.references.insert((kind, name.map(Into::into)), file.into());
    }
}

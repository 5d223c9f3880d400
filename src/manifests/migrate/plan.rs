//! Decides what becomes of each Endpoints object. All copies of one name are converted, or none.

use super::{
    Target, annotation,
    edit::{Change, Edit},
    kustomize::Kustomizations,
};
use crate::{
    core::{
        mirror::{Rules, opt_out},
        model::Key,
    },
    manifests::{
        reader::{Input, Kind, Object},
        render::{
            inventory::declares_addresses,
            slices::{Renderer, decode},
        },
    },
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
};

#[derive(Default)]
pub struct Plan<'a> {
    pub conversions: BTreeMap<Key, Conversion<'a>>,
    /// One line for each object that stays, with the cause.
    pub left: Vec<String>,
}

#[derive(Default)]
pub struct Conversion<'a> {
    pub endpoints: Vec<&'a Object>,
    pub notes: Vec<String>,
    edits: Vec<Edit<'a>>,
}

impl<'a> Plan<'a> {
    pub fn new(input: &'a Input, real_paths: &'a [PathBuf], target: Target, rules: Rules) -> Self {
        let (mut plan, mut unplaced) = (Self::default(), HashMap::<(Kind, &str), Vec<&Object>>::new());
        let mut by_key: HashMap<(Kind, &Key), Vec<&Object>> = HashMap::new();
        for object in &input.objects {
            by_key.entry((object.kind, &object.key)).or_default().push(object);
            if !object.faults.is_empty() && (object.key.namespace().is_empty() || object.value.is_null()) {
                unplaced
                    .entry((object.kind, object.key.name()))
                    .or_default()
                    .push(object);
            }
            if object.kind == Kind::Endpoints {
                plan.conversions
                    .entry(object.key.clone())
                    .or_default()
                    .endpoints
                    .push(object);
            }
        }
        let (kustomizations, renderer) = (
            Kustomizations::of(input, real_paths),
            Renderer::new(rules.clone(), true),
        );
        let planner = Planner {
            by_key,
            unplaced,
            real_paths,
            kustomizations,
            renderer,
            rules,
            target,
        };
        let failures = plan.conversions.iter_mut().filter_map(|(key, conversion)| {
            planner
                .convert(key, conversion)
                .err()
                .map(|cause| (key.clone(), format!("{cause:#}")))
        });
        Vec::from_iter(failures)
            .iter()
            .for_each(|(key, cause)| plan.leave(key, cause));
        plan
    }

    pub fn leave(&mut self, key: &Key, cause: &str) {
        let copies = self.conversions.remove(key).unwrap_or_default().endpoints;
        let line = |copy: &Object| format!("{}: left the Endpoints {}: {cause}", copy.origin, copy.name());
        self.left.extend(copies.into_iter().map(line));
    }

    pub fn edits_by_source(&self) -> BTreeMap<usize, Vec<&Edit<'a>>> {
        let mut by_source: BTreeMap<usize, Vec<&Edit<'a>>> = BTreeMap::new();
        for edit in self.conversions.values().flat_map(|conversion| &conversion.edits) {
            by_source.entry(edit.object.site.source).or_default().push(edit);
        }
        by_source
    }
}

struct Planner<'a> {
    by_key: HashMap<(Kind, &'a Key), Vec<&'a Object>>,
    /// Faulty objects that may be in any namespace.
    unplaced: HashMap<(Kind, &'a str), Vec<&'a Object>>,
    real_paths: &'a [PathBuf],
    kustomizations: Kustomizations,
    renderer: Renderer,
    rules: Rules,
    target: Target,
}

impl<'a> Planner<'a> {
    fn convert(&self, key: &Key, conversion: &mut Conversion<'a>) -> Result<()> {
        let Conversion {
            endpoints: copies,
            notes,
            edits,
        } = conversion;
        let services: Vec<&'a Object> = self.objects(Kind::Service, key);
        self.kustomizations.check_references(Kind::Endpoints, key.name())?;
        let unplaced = self.unplaced.get(&(Kind::Service, key.name())).into_iter().flatten();
        if let Some(faulty) = copies
            .iter()
            .chain(&services)
            .chain(unplaced)
            .find(|object| !object.faults.is_empty())
        {
            bail!("{}", faulty.faults.join("\n  "));
        }
        for &copy in copies.iter() {
            if let Some(exclusion) = opt_out(&decode(&copy.value)?, &self.rules) {
                bail!("they are not mirrored, because {exclusion}, so a replacement would add routes");
            }
            notes.extend(copy.remarks.iter().cloned());
            let service: Option<&'a Object> = self.service_of(copy, &services)?;
            let remarks: Vec<String> = match self.target {
                Target::Slices => self.replace(copy, service, edits)?,
                Target::Annotations => {
                    let service = service.context("their Service is not among the files, so it cannot be annotated")?;
                    self.kustomizations.check_references(Kind::Service, key.name())?;
                    annotation::declare(copy, service, &self.rules, edits)?
                }
            };
            notes.extend(remarks.iter().map(|remark| format!("{}: {remark}", copy.name())));
        }
        self.check_copies(copies, &services, edits)
    }

    fn objects(&self, kind: Kind, key: &Key) -> Vec<&'a Object> {
        self.by_key.get(&(kind, key)).cloned().unwrap_or_default()
    }

    /// A repository may have a copy for each environment. The one in the same file or directory is meant.
    fn service_of(&self, endpoints: &Object, services: &[&'a Object]) -> Result<Option<&'a Object>> {
        let path = |object: &Object| &self.real_paths[object.site.source];
        let own = path(endpoints);
        let distance = |service: &Object| (path(service) != own, path(service).parent() != own.parent());
        let Some(&nearest) = services.iter().min_by_key(|service| distance(service)) else {
            return Ok(None);
        };
        let is_rival = |other: &&&Object| distance(other) == distance(nearest) && other.value != nearest.value;
        match services.iter().find(is_rival) {
            Some(other) => bail!("their Service may be that at {} or at {}", nearest.origin, other.origin),
            None => Ok(Some(nearest)),
        }
    }

    fn replace(&self, copy: &'a Object, service: Option<&Object>, edits: &mut Vec<Edit<'a>>) -> Result<Vec<String>> {
        self.kustomizations.check_renaming(&self.real_paths[copy.site.source])?;
        ensure!(
            !service.is_some_and(declares_addresses),
            "their Service declares addresses, which would get slices too: use --to=annotations"
        );
        let rendered = self.renderer.render(Some(copy), service)?;
        ensure!(rendered.warnings.is_empty(), "{}", rendered.warnings.join("\n  "));
        let mut slices: Vec<Value> = rendered.slices().map(serde_json::to_value).collect::<Result<_, _>>()?;
        ensure!(!slices.is_empty(), "{}", rendered.notes.join("\n  "));
        for metadata in slices.iter_mut().filter_map(|slice| slice["metadata"].as_object_mut()) {
            let key = copy.key.sibling(metadata["name"].as_str().unwrap_or_default());
            if let Some(namesake) = self.objects(Kind::EndpointSlice, &key).first() {
                bail!("their slice would have the name of the one at {}", namesake.origin);
            }
            metadata.retain(|field, _| field != "namespace" || copy.has_own_namespace);
        }
        edits.push(Edit {
            object: copy,
            change: Change::Replace(slices),
        });
        Ok(rendered.notes)
    }

    /// If copies are applied together, the last one wins. That must hold for what replaces them too.
    fn check_copies(&self, copies: &[&Object], services: &[&'a Object], edits: &[Edit<'_>]) -> Result<()> {
        let holds = match self.target {
            Target::Slices => {
                let names = |edit: &Edit<'_>| -> Vec<Value> {
                    let Change::Replace(slices) = &edit.change else {
                        return Vec::new();
                    };
                    slices.iter().map(|slice| slice["metadata"]["name"].clone()).collect()
                };
                edits.windows(2).all(|pair| names(&pair[0]) == names(&pair[1]))
            }
            Target::Annotations => {
                let taken = copies.iter().filter_map(|copy| self.service_of(copy, services).ok()?);
                let taken: BTreeSet<&str> = taken.map(|service| service.origin.as_str()).collect();
                taken.len() == copies.len() && taken.len() == services.len()
            }
        };
        ensure!(
            holds,
            "the copies of this name do not correspond: if they are applied apart, migrate them apart"
        );
        Ok(())
    }
}

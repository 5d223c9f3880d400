//! The Endpoints and Services among the documents.

use super::{
    documents::{Budget, each_document},
    schema,
    shape::{Record, about},
    sources::Source,
    tree::{Body, Fields, Node, Problem},
};
use crate::{
    config::syntax::dns_label,
    core::model::{Decode, Endpoints, Key, Object, Service},
};
use anyhow::{Result, anyhow, bail, ensure};
use std::collections::{BTreeMap, HashMap};

pub struct Found<T> {
    pub body: T,
    /// `file:line:column`.
    pub origin: String,
}

/// An object has an empty namespace if neither it nor `--namespace` gives one.
#[derive(Default)]
pub struct Inventory {
    pub endpoints: BTreeMap<Key, Found<Endpoints>>,
    pub services: BTreeMap<Key, Found<Service>>,
    other_kinds: BTreeMap<String, usize>,
    lists: usize,
}

impl Inventory {
    pub fn of(sources: Vec<Source>, namespace: Option<&str>) -> Result<Self> {
        let mut inventory = Self::default();
        let mut budget = Budget::default();
        let names: Vec<String> = sources.iter().map(|source| source.name.clone()).collect();
        for Source { name, text } in sources {
            let reader = Reader { file: &name, namespace };
            each_document(&text, &mut budget, |document| reader.add(&mut inventory, document, None))
                .map_err(|Problem { place, cause }| anyhow!("{name}:{place}: {cause}"))?;
        }
        // No input at all usually means that the command before the pipe failed.
        let objects = inventory.origins().count() + inventory.other_kinds.len() + inventory.lists;
        ensure!(objects > 0, "there is no Kubernetes object in {}", names.join(", "));
        inventory.check_namespaces()?;
        Ok(inventory)
    }

    pub fn notes(&self) -> Vec<String> {
        let kinds: Vec<String> = self.other_kinds.iter().map(|(kind, count)| format!("{kind} ({count})")).collect();
        let mut notes: Vec<String> = Vec::new();
        notes.extend((!kinds.is_empty()).then(|| format!("Passed over other kinds: {}", kinds.join(", "))));
        notes.extend(self.endpoints.is_empty().then(|| "There are no Endpoints in the input".into()));
        notes
    }

    fn origins(&self) -> impl Iterator<Item = (&Key, &str)> {
        let services = self.services.iter().map(|(key, found)| (key, found.origin.as_str()));
        self.endpoints.iter().map(|(key, found)| (key, found.origin.as_str())).chain(services)
    }

    /// Whether an object without a namespace belongs with its namesake depends on where it is applied.
    fn check_namespaces(&self) -> Result<()> {
        let is_placed = |(key, _): &(&Key, &str)| !key.namespace().is_empty();
        let placed: HashMap<&str, (&Key, &str)> =
            self.origins().filter(is_placed).map(|object| (object.0.name(), object)).collect();
        for (key, origin) in self.origins().filter(|object| !is_placed(object)) {
            if let Some((namesake, elsewhere)) = placed.get(key.name()) {
                let name = key.name();
                bail!(
                    "{origin}: {name} has no namespace, so it may or may not go with {namesake} at {elsewhere}: give one with -n"
                );
            }
        }
        Ok(())
    }
}

struct Reader<'a> {
    file: &'a str,
    namespace: Option<&'a str>,
}

impl Reader<'_> {
    /// The items of an EndpointsList or a ServiceList have an `implied_kind` in place of their own.
    fn add(&self, inventory: &mut Inventory, node: &Node, implied_kind: Option<&str>) -> Result<(), Problem> {
        match &node.body {
            Body::List(items) => {
                inventory.lists += 1;
                return items.iter().try_for_each(|item| self.add(inventory, item, implied_kind));
            }
            Body::Scalar(..) if node.is_null() => return Ok(()),
            Body::Scalar(..) => return Err(node.expected("a Kubernetes object")),
            Body::Mapping(_) => {}
        }
        let fields = node.fields()?;
        let missing = |name: &str| node.place.problem(format!("not a Kubernetes object: {name} is missing"));
        let kind = text_of(&fields, "kind")?.or(implied_kind).ok_or_else(|| missing("kind"))?;
        if dns_label(&kind.to_ascii_lowercase(), 63).is_err() {
            return Err(node.place.problem(format!("kind: {kind:?} must be ASCII letters and digits")));
        }
        let version = text_of(&fields, "apiVersion")?.or(implied_kind.and(Some("v1")));
        match (kind, version.ok_or_else(|| missing("apiVersion"))?) {
            ("Endpoints", "v1") => self.keep(&mut inventory.endpoints, node, kind, &schema::ENDPOINTS),
            ("Service", "v1") => self.keep(&mut inventory.services, node, kind, &schema::SERVICE),
            ("List" | "EndpointsList" | "ServiceList", "v1") => {
                let items =
                    fields.get("items").ok_or_else(|| node.place.problem(format!("{kind}: items is missing")))?;
                inventory.lists += 1;
                self.add(inventory, items.value()?, kind.strip_suffix("List").filter(|kind| !kind.is_empty()))
            }
            (_, version) => match misspelling_of(kind, version) {
                Some(meant) => Err(node.place.problem(format!(
                    "there is no kind {kind:?} in {version:?}: write apiVersion: v1 and kind: {meant}"
                ))),
                None => {
                    *inventory.other_kinds.entry(kind.into()).or_default() += 1;
                    Ok(())
                }
            },
        }
    }

    fn keep<T: Decode>(
        &self,
        kept: &mut BTreeMap<Key, Found<T>>,
        node: &Node,
        kind: &str,
        schema: &Record,
    ) -> Result<(), Problem> {
        let json = schema.read(node, kind)?.to_string();
        let Object { key, body, .. } = Object::<T>::decode(&json).map_err(|cause| node.place.problem(cause))?;
        let refuse = |cause: String| Err(node.place.problem(format!("{kind} {}: {cause}", key.name())));
        let placed: Key = match (key.namespace(), self.namespace) {
            ("", Some(given)) => Key::new(given, key.name()),
            (own, Some(given)) if own != given => {
                return refuse(format!("its namespace is {own}, but --namespace is {given}"));
            }
            _ => key.clone(),
        };
        match kept.insert(placed, Found { body, origin: format!("{}:{}", self.file, node.place) }) {
            Some(first) => refuse(format!("already defined at {}", first.origin)),
            None => Ok(()),
        }
    }
}

fn text_of<'a>(fields: &Fields<'a>, name: &str) -> Result<Option<&'a str>, Problem> {
    let Some(field) = fields.get(name) else { return Ok(None) };
    field.value()?.text().map(Some).map_err(|problem| about(name, problem))
}

/// Only the group of a custom resource has a dot, and only there can such a kind be something else.
fn misspelling_of(kind: &str, version: &str) -> Option<&'static str> {
    let is_custom = version.split_once('/').is_some_and(|(group, _)| group.contains('.'));
    let stem = |kind: &str| kind.to_ascii_lowercase().trim_end_matches('s').to_owned();
    ["Endpoints", "Service", "List"].into_iter().find(|known| !is_custom && stem(known) == stem(kind))
}

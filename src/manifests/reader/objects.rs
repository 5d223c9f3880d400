//! Finds the Services, Endpoints and EndpointSlices in a document.

use super::{
    Input, Kind, Object, Site, clues,
    documents::Document,
    json::Json,
    shape::{self, Checker},
    sources::Source,
};
use crate::{core::model::Key, core::model::syntax::dns_label};
use serde_json::Value;

/// A value that should be an object, with its path in the document.
pub type Item = (Vec<String>, Value);

/// The items of a document, however deeply its Lists are nested.
pub fn unpack(path: Vec<String>, mut value: Value, items: &mut Vec<Item>) {
    let mut within = |step: String, value: Value| unpack([&path[..], &[step]].concat(), value, items);
    let listed_kind: Option<String> = value["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .map(Into::into);
    match (
        value
            .get("items")
            .is_some_and(|items| items.is_array() || items.is_null()),
        listed_kind,
        &mut value,
    ) {
        (_, _, Value::Null) => {}
        (_, _, Value::Array(list)) => list
            .drain(..)
            .enumerate()
            .for_each(|(at, item)| within(at.to_string(), item)),
        (true, Some(kind), list) => {
            let (version, mut listed) = (list["apiVersion"].take(), list["items"].take());
            // The API server leaves the kind out of the items of an EndpointsList.
            for item in listed
                .as_array_mut()
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut)
            {
                if !kind.is_empty() && !item.contains_key("kind") {
                    item.extend([
                        ("kind".into(), kind.as_str().into()),
                        ("apiVersion".into(), version.clone()),
                    ]);
                }
            }
            within("items".into(), listed);
        }
        _ => items.push((path, value)),
    }
}

pub struct Finder<'a> {
    pub source: &'a Source,
    pub source_index: usize,
    pub document: &'a Document<'a>,
    pub default_namespace: &'a str,
}

impl Finder<'_> {
    pub fn add(&self, parsed: Result<Json, String>, input: &mut Input) {
        let Json { value, remarks } = match parsed {
            Ok(json) => json,
            Err(fault) => return self.add_unreadable(clues::causes(self.document, false), fault, input),
        };
        let (first, mut items) = (input.objects.len(), Vec::new());
        input.has_list |= value.get("items").is_some() || value.is_array();
        unpack(Vec::new(), value, &mut items);
        let mut strays: Vec<String> = Vec::new();
        for (path, value) in items {
            match kind_of(&value) {
                Ok(Some(kind)) => input.objects.push(self.object(kind, path, value)),
                Ok(None) => {
                    *input
                        .other_kinds
                        .entry(value["kind"].as_str().unwrap_or("").into())
                        .or_default() += 1
                }
                Err(_) if self.source.is_found && !resembles_ours(&value) => strays.push(String::new()),
                Err(cause) => strays.push(format!("{}: {cause}", self.document.origin_of(&path))),
            }
        }
        let objects: &mut [Object] = &mut input.objects[first..];
        for (path, remark) in remarks {
            let remark = format!("{}: {remark}", self.document.origin_of_key(&path));
            match objects.iter_mut().find(|object| path.starts_with(&object.site.path)) {
                Some(object) => object.remarks.push(remark),
                None if path.len() == 1 => input.notes.push(remark),
                None => {}
            }
        }
        if let Some(faulty) = objects.iter_mut().find(|object| !object.faults.is_empty()) {
            faulty.faults.splice(..0, clues::causes(self.document, true));
        }
        if !strays.is_empty() {
            self.add_strays(strays, input);
        }
    }

    fn object(&self, kind: Kind, path: Vec<String>, mut value: Value) -> Object {
        let mut checker = Checker::new(self.document, &path, kind.name());
        checker.record(kind.schema(), &mut value);
        let has_own_namespace = value["metadata"].get("namespace").is_some();
        let metadata = value.get_mut("metadata").and_then(Value::as_object_mut);
        if let Some(metadata) = metadata.filter(|_| !self.default_namespace.is_empty()) {
            metadata.entry("namespace").or_insert(self.default_namespace.into());
        }
        let metadata = |field: &str| value["metadata"][field].as_str().unwrap_or_default();
        Object {
            kind,
            key: Key::new(metadata("namespace"), metadata("name")),
            origin: self.document.origin_of(&path),
            has_own_namespace,
            has_selector: value["spec"]["selector"]
                .as_object()
                .is_some_and(|selector| !selector.is_empty()),
            value,
            faults: checker.faults,
            remarks: checker.remarks,
            site: Site {
                source: self.source_index,
                document: self.document.bytes.clone(),
                path,
            },
        }
    }

    /// Values that are no Kubernetes objects. A directory may hold any YAML, and those come without a fault.
    fn add_strays(&self, mut faults: Vec<String>, input: &mut Input) {
        let causes = clues::causes(self.document, true);
        faults.retain(|fault| !fault.is_empty());
        if faults.is_empty() && (causes.is_empty() || clues::kind(&self.document.text).is_none()) {
            input.no_manifests.insert(self.source.name.clone());
        } else {
            input.faults.extend(causes.into_iter().chain(faults));
        }
    }

    /// Its bare text decides whether the fault matters.
    fn add_unreadable(&self, mut faults: Vec<String>, fault: String, input: &mut Input) {
        let text: &str = &self.document.text;
        faults.push(fault);
        match clues::kind(text) {
            Some(kind) => input.objects.push(Object {
                kind,
                key: Key::new(
                    self.default_namespace,
                    clues::values_of(text, "name").next().unwrap_or_default(),
                ),
                origin: self.document.origin_of_byte(0),
                has_own_namespace: false,
                has_selector: clues::values_of(text, "selector").next().is_some(),
                value: Value::Null,
                faults,
                remarks: Vec::new(),
                site: Site {
                    source: self.source_index,
                    document: self.document.bytes.clone(),
                    path: Vec::new(),
                },
            }),
            None if text.contains("subsets") && text.contains("addresses") => input.faults.extend(faults),
            None if self.source.is_found => drop(input.no_manifests.insert(self.source.name.clone())),
            None if clues::values_of(text, "kind").next().is_some() => input.notes.extend(faults),
            None => input.faults.extend(faults),
        }
    }
}

/// `None` is any other kind.
fn kind_of(value: &Value) -> Result<Option<Kind>, String> {
    if !value.is_object() {
        return Err(format!(
            "expected a Kubernetes object, found {}",
            shape::describe(value)
        ));
    }
    let field = |name: &str| {
        value[name]
            .as_str()
            .ok_or_else(|| format!("not a Kubernetes object: {name} is missing"))
    };
    let kind = field("kind")?;
    if dns_label(&kind.to_ascii_lowercase(), 63).is_err() {
        return Err(format!("kind: {kind:?} must be ASCII letters and digits"));
    }
    if kind.eq_ignore_ascii_case("list") && kind != "List" {
        return Err(format!("there is no kind {kind:?}: write kind: List"));
    }
    let Some(meant) = resembling(kind) else { return Ok(None) };
    let (version, wanted) = (field("apiVersion")?, meant.api_version());
    // Only the group of a custom resource has a dot, and only there can such a kind be something else.
    let is_custom = version.split_once('/').is_some_and(|(group, _)| group.contains('.'));
    match meant.name() {
        name if name == kind && version.trim_start_matches('/') == wanted => Ok(Some(meant)),
        _ if is_custom || meant == Kind::EndpointSlice => Ok(None),
        name => Err(format!(
            "there is no kind {kind:?} in {version:?}: write apiVersion: {wanted} and kind: {name}"
        )),
    }
}

fn resembling(kind: &str) -> Option<Kind> {
    let stem = |kind: &str| kind.to_ascii_lowercase().trim_end_matches('s').to_owned();
    Kind::ALL.into_iter().find(|known| stem(known.name()) == stem(kind))
}

fn resembles_ours(value: &Value) -> bool {
    let has_our_kind = value["kind"].as_str().is_some_and(|kind| resembling(kind).is_some());
    value.get("metadata").is_some() && (has_our_kind || value.get("subsets").is_some())
}

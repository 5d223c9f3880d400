//! Finds the objects in a document, however deeply its Lists are nested, and tells their kinds.

use super::{
    Kind,
    json::{self, Fields},
};
use crate::core::model::syntax::dns_label;

/// A value that should be a Kubernetes object.
pub struct Item<'a> {
    /// The keys and indices that lead to it in its document.
    pub path: Vec<String>,
    pub json: &'a str,
}

/// Calls `visit` with each item of a document, and returns whether the document is a list.
pub fn for_each(json: &str, visit: &mut dyn FnMut(Item<'_>)) -> bool {
    unpack(Vec::new(), json, visit)
}

fn unpack(path: Vec<String>, json: &str, visit: &mut dyn FnMut(Item<'_>)) -> bool {
    if json == "null" {
        return false;
    }
    if let Some(items) = json::items(json) {
        for (index, item) in items.into_iter().enumerate() {
            unpack([&path[..], &[index.to_string()]].concat(), item, visit);
        }
        return true;
    }
    let list = Fields::of(json).unwrap_or_default();
    let list_kind = list.text("kind").unwrap_or_default();
    let items = list.get("items").filter(|it| *it == "null" || it.starts_with('['));
    let (Some(item_kind), Some(items)) = (list_kind.strip_suffix("List"), items) else {
        drop(list);
        visit(Item { path, json });
        return false;
    };
    for (index, item) in json::items(items).unwrap_or_default().into_iter().enumerate() {
        let path = [&path[..], &["items".into(), index.to_string()]].concat();
        match with_kind(item, item_kind, &list) {
            Some(completed) => unpack(path, &completed, visit),
            None => unpack(path, item, visit),
        };
    }
    true
}

/// The API server leaves the kind out of the items of an EndpointsList. Returns `None` if nothing is missing.
fn with_kind(item: &str, kind: &str, list: &Fields<'_>) -> Option<String> {
    if kind.is_empty() {
        return None;
    }
    let quoted_kind = json::quote(kind);
    let mut fields = Fields::of(item).ok()?;
    if fields.get("kind").is_some() {
        return None;
    }
    fields.values.insert("kind".into(), &quoted_kind);
    fields
        .values
        .insert("apiVersion".into(), list.get("apiVersion").unwrap_or("null"));
    Some(json::mapping(&fields.values))
}

impl Item<'_> {
    pub fn fields(&self) -> Result<Fields<'_>, String> {
        if !self.json.starts_with('{') {
            return Err(format!(
                "expected a Kubernetes object, found {}",
                json::describe(self.json)
            ));
        }
        Fields::of(self.json)
    }

    /// Whether something that is no Kubernetes object was probably meant to be a Service, Endpoints or a slice.
    pub fn resembles_our_kinds(&self) -> bool {
        let Ok(fields) = Fields::of(self.json) else {
            return self.json.contains("\"subsets\":");
        };
        let has_our_kind = fields.text("kind").is_some_and(|kind| resembled_by(&kind).is_some());
        fields.get("metadata").is_some() && (has_our_kind || fields.get("subsets").is_some())
    }
}

/// Returns `None` for any other kind, and an error for what kubectl would not take as an object.
pub fn our_kind(object: &Fields<'_>) -> Result<Option<Kind>, String> {
    let required = |name: &str| {
        let text = object.text(name);
        text.ok_or_else(|| format!("not a Kubernetes object: {name} is missing"))
    };
    let kind = required("kind")?;
    if dns_label(&kind.to_ascii_lowercase(), 63).is_err() {
        return Err(format!("kind: {kind:?} must be ASCII letters and digits"));
    }
    if kind.eq_ignore_ascii_case("list") && kind != "List" {
        return Err(format!("there is no kind {kind:?}: write kind: List"));
    }
    let Some(meant) = resembled_by(&kind) else {
        return Ok(None);
    };
    let version = required("apiVersion")?;
    if kind == meant.name() && version.trim_start_matches('/') == meant.api_version() {
        return Ok(Some(meant));
    }
    // Only the group of a custom resource has a dot, and only there can such a kind be something else.
    let is_custom = version.split_once('/').is_some_and(|(group, _)| group.contains('.'));
    if is_custom || meant == Kind::EndpointSlice {
        return Ok(None);
    }
    Err(format!(
        "there is no kind {kind:?} in {version:?}: write apiVersion: {} and kind: {}",
        meant.api_version(),
        meant.name()
    ))
}

/// The kind that this one differs from at most in case and in a final `s`.
fn resembled_by(kind: &str) -> Option<Kind> {
    let stem = |kind: &str| kind.to_ascii_lowercase().trim_end_matches('s').to_owned();
    Kind::ALL.into_iter().find(|known| stem(known.name()) == stem(kind))
}

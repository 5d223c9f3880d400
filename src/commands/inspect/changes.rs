//! Describes writes and slices, for people and for scripts.

use super::{
    judge::{Mirroring, Objects},
    output::{Page, Style, count},
    reasons::Reasons,
};
use crate::core::{
    mirror::Write,
    model::{AddressId, Content, Endpoint, Family, Owner, Pairs, Port, Slice},
};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Text shows this many of a kind. JSON has all.
const SHOWN: usize = 8;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SliceChange {
    pub operation: &'static str,
    slice: String,
    address_type: Family,
    pub changes: Vec<FieldChange>,
}

/// `before` is missing for what is added, and `after` for what is removed.
#[derive(Serialize)]
pub struct FieldChange {
    pub field: Field,
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
    reason: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    Port,
    Address,
    Label,
    Annotation,
    Owner,
}

impl SliceChange {
    pub fn all(mirroring: &Mirroring<'_>, objects: &Objects) -> Vec<Self> {
        if mirroring.writes.is_empty() {
            return Vec::new();
        }
        let reasons = Reasons::new(mirroring, objects);
        mirroring.writes.iter().map(|write| Self::of(write, &reasons)).collect()
    }

    fn of(write: &Write, reasons: &Reasons<'_>) -> Self {
        let nothing = Content::default();
        let (before, after) = (write.before().unwrap_or(&nothing), write.after().unwrap_or(&nothing));
        let mut changes = compare(Field::Port, ports(before), ports(after));
        changes.extend(compare_addresses(before, after));
        changes.extend(compare(Field::Label, pairs(&before.labels), pairs(&after.labels)));
        changes.extend(compare(
            Field::Annotation,
            pairs(&before.annotations),
            pairs(&after.annotations),
        ));
        if matches!(write, Write::Update { .. }) && before.owner != after.owner {
            let (before, after) = (owner(&before.owner), owner(&after.owner));
            changes.push(FieldChange::new(Field::Owner, "reference".into(), before, after));
        }
        for change in &mut changes {
            change.reason = reasons.of(change, write.after().is_none());
        }
        let address_type = write.after().unwrap_or(before).family;
        Self {
            operation: write.verb(),
            slice: write.slice_name().into(),
            address_type,
            changes,
        }
    }

    pub fn show_all(writes: &[Self], page: &mut Page) {
        writes.iter().take(SHOWN).for_each(|write| write.show(page));
        if writes.len() > SHOWN {
            page.line(
                1,
                Style::Plain,
                &format!("and {}", count(writes.len() - SHOWN, "more write")),
            );
        }
    }

    fn show(&self, page: &mut Page) {
        page.line(
            1,
            Style::Plain,
            &format!("{} {} ({})", self.operation, self.slice, self.address_type.as_str()),
        );
        let mut seen: BTreeMap<&str, usize> = BTreeMap::new();
        for change in &self.changes {
            let times = seen.entry(&change.reason).or_default();
            *times += 1;
            if *times <= SHOWN {
                change.show(page);
            }
        }
        for (reason, times) in seen.into_iter().filter(|(_, times)| *times > SHOWN) {
            page.line(2, Style::Plain, &format!("and {} more  ({reason})", times - SHOWN));
        }
    }
}

impl FieldChange {
    fn new(field: Field, name: String, before: Option<String>, after: Option<String>) -> Self {
        Self {
            field,
            name,
            before,
            after,
            reason: String::new(),
        }
    }

    fn show(&self, page: &mut Page) {
        let Self {
            field,
            name,
            before,
            after,
            reason,
        } = self;
        let subject = match field {
            Field::Port => format!("port {name}"),
            Field::Address => name.clone(),
            Field::Label => format!("label {name}"),
            Field::Annotation => format!("annotation {name}"),
            Field::Owner => "owner".into(),
        };
        let (style, line) = match (before, after) {
            (Some(before), Some(after)) => (Style::Yellow, format!("~ {subject}  {} -> {}", cut(before), cut(after))),
            (Some(before), None) => (Style::Red, format!("- {subject}  {}", cut(before))),
            (None, after) => (
                Style::Green,
                format!("+ {subject}  {}", cut(after.as_deref().unwrap_or_default())),
            ),
        };
        page.line(2, style, &format!("{}  ({reason})", line.trim_end()));
    }
}

fn cut(value: &str) -> String {
    const LONGEST: usize = 200;
    if value.len() <= LONGEST {
        value.into()
    } else {
        format!("{}...", &value[..value.floor_char_boundary(LONGEST)])
    }
}

fn compare(
    field: Field,
    mut before: BTreeMap<String, String>,
    mut after: BTreeMap<String, String>,
) -> Vec<FieldChange> {
    let names: BTreeSet<String> = before.keys().chain(after.keys()).cloned().collect();
    let changes = names.into_iter().map(|name| {
        let (before, after) = (before.remove(&name), after.remove(&name));
        FieldChange::new(field, name, before, after)
    });
    changes.filter(|change| change.before != change.after).collect()
}

fn compare_addresses(before: &Content, after: &Content) -> Vec<FieldChange> {
    let mut wanted: BTreeMap<AddressId<'_>, &Endpoint> =
        after.endpoints.iter().map(|new| (new.address.id(), new)).collect();
    let change = |either: &Endpoint, old: Option<&Endpoint>, new: Option<&Endpoint>| {
        FieldChange::new(
            Field::Address,
            either.address.ip_text().into(),
            old.map(details),
            new.map(details),
        )
    };
    let mut changes: Vec<FieldChange> = Vec::new();
    for old in &before.endpoints {
        let new = wanted.remove(&old.address.id());
        if !new.is_some_and(|new| new.is_equivalent(old)) {
            changes.push(change(old, Some(old), new));
        }
    }
    changes.extend(wanted.into_values().map(|new| change(new, None, Some(new))));
    changes
}

fn ports(content: &Content) -> BTreeMap<String, String> {
    content
        .ports
        .iter()
        .map(|port| (port.to_string(), String::new()))
        .collect()
}

fn pairs(pairs: &Pairs) -> BTreeMap<String, String> {
    pairs.iter().map(|(key, value)| (key.into(), value.into())).collect()
}

fn owner(owner: &Owner) -> Option<String> {
    let described: Vec<String> = match owner {
        Owner::Endpoints(uid) => vec![format!("Endpoints {uid}")],
        Owner::Other(all) => all
            .iter()
            .map(|other| format!("{} {} {}", other.kind, other.name, other.uid))
            .collect(),
    };
    (!described.is_empty()).then(|| described.join(", "))
}

/// Everything about an endpoint but its IP.
fn details(endpoint: &Endpoint) -> String {
    let Endpoint {
        address,
        conditions,
        placement,
    } = endpoint;
    let placement = placement.as_deref().cloned().unwrap_or_default();
    let flag = |condition: Option<bool>| condition.map(|value| value.to_string()).unwrap_or_default();
    let fields = [
        ("serving", flag(conditions.serving)),
        ("terminating", flag(conditions.terminating)),
        ("hostname", address.hostname().into()),
        ("node", address.node_name().into()),
        (
            "target",
            address
                .target_ref()
                .map(|target| target.to_string())
                .unwrap_or_default(),
        ),
        ("zone", placement.zone.unwrap_or_default().into()),
        ("forZones", placement.for_zones.join("+")),
        ("forNodes", placement.for_nodes.join("+")),
    ];
    let readiness = conditions
        .ready
        .map_or("readiness unset", |ready| if ready { "ready" } else { "not ready" });
    let set = fields.iter().filter(|(_, value)| !value.is_empty());
    set.fold(readiness.into(), |text, (name, value)| {
        format!("{text}, {name}={value}")
    })
}

/// Addresses of one family on some ports: a slice, or a group that should become slices.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backends {
    address_type: Family,
    ports: Vec<Port>,
    ready: Vec<String>,
    not_ready: Vec<String>,
}

impl Backends {
    pub fn new(address_type: Family, ports: &[Port], endpoints: &[Endpoint]) -> Self {
        let ips = |ready: bool| -> Vec<String> {
            let matching = endpoints.iter().filter(|endpoint| endpoint.is_ready() == ready);
            matching.map(|endpoint| endpoint.address.ip_text().into()).collect()
        };
        Self {
            address_type,
            ports: ports.into(),
            ready: ips(true),
            not_ready: ips(false),
        }
    }

    pub fn show(&self, page: &mut Page, title: &str) {
        let ports: Vec<String> = self.ports.iter().map(Port::to_string).collect();
        let ports = if ports.is_empty() {
            "no ports".into()
        } else {
            some_of(&ports)
        };
        page.line(
            1,
            Style::Plain,
            &format!("{title}: {}, {ports}", self.address_type.as_str()),
        );
        for (readiness, ips) in [("ready", &self.ready), ("not ready", &self.not_ready)] {
            if !ips.is_empty() {
                page.line(2, Style::Plain, &format!("{readiness}: {}", some_of(ips)));
            }
        }
    }
}

fn some_of(items: &[String]) -> String {
    match items.split_at_checked(SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(" "), rest.len()),
        _ => items.join(" "),
    }
}

/// `None` if the slice carries no traffic.
pub fn foreign_slice_remark(slice: &Slice) -> Option<String> {
    let ready = slice
        .content
        .endpoints
        .iter()
        .filter(|endpoint| endpoint.is_ready())
        .count();
    let manager = if slice.manager.is_empty() {
        "no controller"
    } else {
        &slice.manager
    };
    let (name, addresses) = (slice.key.name(), count(ready, "ready address"));
    (ready > 0)
        .then(|| format!("The slice {name}, managed by {manager}, also sends this Service's traffic to {addresses}"))
}

//! The fewest writes that turn the slices a Service has into those it should have.

use super::{
    Desired, Rules,
    naming::slice_name,
    packing::{Bin, Packing, pack},
};
use crate::core::model::{AddressId, Content, Endpoint, Family, Owner, Slice};
use std::{
    collections::{HashMap, HashSet},
    ops::AddAssign,
    sync::Arc,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create { name: String, content: Content },
    Update { slice: Arc<Slice>, content: Content },
    Delete { slice: Arc<Slice> },
}

/// How many endpoints a write adds, changes and removes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Churn {
    pub added: usize,
    pub updated: usize,
    pub removed: usize,
}

impl AddAssign for Churn {
    fn add_assign(&mut self, other: Self) {
        self.added += other.added;
        self.updated += other.updated;
        self.removed += other.removed;
    }
}

impl Write {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Update { .. } => "update",
            Self::Delete { .. } => "delete",
        }
    }

    pub fn slice_name(&self) -> &str {
        match self {
            Self::Create { name, .. } => name,
            Self::Update { slice, .. } | Self::Delete { slice } => slice.key.name(),
        }
    }

    pub fn before(&self) -> Option<&Content> {
        match self {
            Self::Create { .. } => None,
            Self::Update { slice, .. } | Self::Delete { slice } => Some(&slice.content),
        }
    }

    pub fn after(&self) -> Option<&Content> {
        match self {
            Self::Create { content, .. } | Self::Update { content, .. } => Some(content),
            Self::Delete { .. } => None,
        }
    }

    /// An address whose ports change counts as removed from the old ones and added to the new.
    pub fn churn(&self) -> Churn {
        let before: &[Endpoint] = self.before().map_or(&[], |content| &content.endpoints);
        let after: &[Endpoint] = self.after().map_or(&[], |content| &content.endpoints);
        let mut churn = Churn { added: after.len(), updated: 0, removed: before.len() };
        if self.before().map(|content| &content.ports) == self.after().map(|content| &content.ports) {
            let old: HashMap<AddressId<'_>, &Endpoint> = before.iter().map(|old| (old.address.id(), old)).collect();
            for (old, new) in after.iter().filter_map(|new| Some((old.get(&new.address.id())?, new))) {
                churn.added -= 1;
                churn.removed -= 1;
                churn.updated += usize::from(!old.is_equivalent(new));
            }
        }
        churn
    }
}

/// `desired` is `None` for a Service that is not mirrored. `taken_names` belong to slices that are not its own.
///
/// Writes that only add come first, so that an address moving between slices is never absent.
pub fn plan(desired: Option<&Desired<'_>>, slices: &[Arc<Slice>], taken_names: &[String], rules: &Rules) -> Vec<Write> {
    let by_name: HashMap<&str, &Arc<Slice>> = slices.iter().map(|slice| (slice.key.name(), slice)).collect();
    let shared = |slice: &Slice| -> Arc<Slice> { by_name[slice.key.name()].clone() };
    let live: Vec<&Slice> = slices.iter().map(|slice| &**slice).filter(|slice| !slice.terminating).collect();
    let groups = desired.map_or(&[][..], |desired| &desired.groups);
    let Packing { bins, unwanted } = pack(groups, &live, rules.max_endpoints_per_slice);

    let mut writes: Vec<Write> = Vec::new();
    if let Some(desired) = desired {
        let used = by_name.keys().copied().chain(taken_names.iter().map(String::as_str));
        let mut names = Names { desired, rules, used: used.map(Into::into).collect(), next_slot: HashMap::new() };
        for bin in &bins {
            match bin.slice {
                Some(slice) if is_right(slice, bin, desired) => {}
                Some(slice) => writes.push(Write::Update { slice: shared(slice), content: content(bin, desired) }),
                // The garbage collector is taking the slices of terminating Endpoints away.
                None if desired.source.terminating => {}
                None => {
                    writes.push(Write::Create { name: names.next(bin.group.family), content: content(bin, desired) })
                }
            }
        }
    }
    if writes.len() > 1 {
        writes.sort_by_cached_key(|write| write.churn().removed > 0);
    }
    // A finalizer can hold a deleted slice for ever, and proxies go on using its addresses.
    for slice in slices.iter().filter(|slice| slice.terminating && !slice.intended().endpoints.is_empty()) {
        writes.push(Write::Update {
            slice: slice.clone(),
            content: Content { endpoints: Box::default(), ..slice.content.clone() },
        });
    }
    writes.extend(unwanted.into_iter().map(|slice| Write::Delete { slice: shared(slice) }));
    writes
}

fn is_right(slice: &Slice, bin: &Bin<'_>, desired: &Desired<'_>) -> bool {
    let current = slice.intended();
    let (labels, annotations) = desired.metadata.for_slice(Some(current));
    !bin.changed
        && current.labels == labels
        && current.annotations == annotations
        && current.owner == owner(Some(current), desired)
}

fn content(bin: &Bin<'_>, desired: &Desired<'_>) -> Content {
    let current = bin.slice.map(|slice| &slice.content);
    let (labels, annotations) = desired.metadata.for_slice(current);
    Content {
        family: bin.group.family,
        labels,
        annotations,
        owner: owner(current, desired),
        ports: bin.group.ports.clone(),
        endpoints: bin.members.iter().map(|&index| bin.group.endpoints[index].clone()).collect(),
    }
}

fn owner(current: Option<&Content>, desired: &Desired<'_>) -> Owner {
    match current {
        // An orphaning delete removes the reference, and waits until it stays removed.
        Some(current) if desired.source.terminating => current.owner.clone(),
        _ => Owner::Endpoints(desired.source.uid.clone()),
    }
}

/// Hands out the name of the lowest free slot.
struct Names<'a> {
    desired: &'a Desired<'a>,
    rules: &'a Rules,
    used: HashSet<String>,
    next_slot: HashMap<Family, usize>,
}

impl Names<'_> {
    fn next(&mut self, family: Family) -> String {
        let slot = self.next_slot.entry(family).or_default();
        loop {
            let name =
                slice_name(self.desired.key.name(), &self.rules.manager(), &self.desired.source.uid, family, *slot);
            *slot += 1;
            if self.used.insert(name.clone()) {
                return name;
            }
        }
    }
}

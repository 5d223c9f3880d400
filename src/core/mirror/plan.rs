//! The writes that turn the slices a Service has into those it should have, in an order that drops no route.

use super::{
    Coverage, Desired, Rules, Switchover, Write, frozen,
    naming::Names,
    packing::{Bin, Packing, pack},
};
use crate::core::{
    model::{Content, Owner, Pairs, Slice},
    source::ServiceObjects,
};
use foldhash::HashMap;
use std::sync::Arc;

/// `desired` is `None` for a Service that is not mirrored. `taken_names` belong to slices that are not its own.
pub fn plan(
    desired: Option<&Desired<'_>>,
    objects: &ServiceObjects<'_>,
    taken_names: &[String],
    rules: &Rules,
) -> Vec<Write> {
    let slices = objects.slices;
    let by_name: HashMap<&str, &Arc<Slice>> = slices.iter().map(|slice| (slice.key.name(), slice)).collect();
    let shared = |slice: &Slice| -> Arc<Slice> { by_name[slice.key.name()].clone() };
    let live: Vec<&Slice> = slices
        .iter()
        .map(|slice| &**slice)
        .filter(|slice| !slice.terminating)
        .collect();
    let groups = desired.map_or(&[][..], |desired| &desired.groups);
    let Packing { bins, unwanted } = pack(groups, &live, rules.max_endpoints_per_slice);

    let mut removals: Vec<Write> = Vec::new();
    for slice in slices {
        // A finalizer can hold a deleted slice for ever, and proxies go on using its addresses.
        if slice.terminating && !slice.intended().endpoints.is_empty() {
            let content = Content {
                endpoints: Box::default(),
                ..slice.content.clone()
            };
            removals.push(Write::Update {
                slice: slice.clone(),
                content,
            });
        }
    }
    for slice in unwanted {
        removals.push(Write::Delete { slice: shared(slice) });
    }
    let Some(desired) = desired else {
        return removals;
    };

    let mut names = Names::new(
        desired,
        rules,
        by_name.keys().copied().chain(taken_names.iter().map(String::as_str)),
    );
    // The garbage collector is taking away the slices of an owner that is being deleted, so it gets no new one.
    let mut create = |content: Content| -> Option<Write> {
        if desired.owning.terminating {
            return None;
        }
        let name = names.next(content.family);
        Some(Write::Create { name, content })
    };
    let mut writes: Vec<Write> = Vec::new();
    for bin in &bins {
        match bin.slice {
            Some(slice) if is_right(slice, bin, desired) => {}
            Some(slice) => writes.push(Write::Update {
                slice: shared(slice),
                content: content(bin, desired),
            }),
            None => writes.extend(create(content(bin, desired))),
        }
    }
    // Writes that only add go first.
    if writes.len() > 1 {
        writes.sort_by_cached_key(|write| write.churn().removed > 0);
    }
    writes.extend(removals);
    writes.extend(frozen::writes(desired, objects));
    writes.sort_by_key(|write| desired.switchover.comes_last(write));
    // A lone write leads straight to the desired slices, unless creates were left out.
    if writes.len() <= 1 && !desired.owning.terminating {
        return writes;
    }
    let coverage = Coverage::new(groups, objects.all_slices().map(|slice| &**slice), &writes);
    in_safe_order(writes, coverage, &desired.switchover, create)
}

/// Takes each write as soon as it drops no wanted route. Updates that swap routes wait for each
/// other, so one of them then becomes a create, and its old slice is deleted afterwards.
fn in_safe_order(
    mut waiting: Vec<Write>,
    mut coverage: Coverage,
    switchover: &Switchover,
    mut create: impl FnMut(Content) -> Option<Write>,
) -> Vec<Write> {
    let mut ordered: Vec<Write> = Vec::with_capacity(waiting.len());
    while !waiting.is_empty() {
        let taken_before = ordered.len();
        let awaits_new_address = waiting.iter().any(|write| switchover.comes_first(write));
        ordered.extend(waiting.extract_if(.., |write| {
            let must_wait = awaits_new_address && switchover.comes_last(write);
            !must_wait && coverage.apply_if_allowed(write)
        }));
        if ordered.len() > taken_before {
            continue;
        }
        // If no replacement can be made, the writes that are left are not made at all.
        let Write::Update { slice, content } = waiting.remove(0) else {
            break;
        };
        if slice.terminating || slice.is_frozen() {
            break;
        }
        let Some(replacement) = create(content) else {
            break;
        };
        waiting.insert(0, replacement);
        waiting.push(Write::Delete { slice });
    }
    ordered
}

fn is_right(slice: &Slice, bin: &Bin<'_>, desired: &Desired<'_>) -> bool {
    if bin.changed {
        return false;
    }
    let current = slice.intended();
    let (labels, annotations) = metadata(Some(current), bin, desired);
    current.labels == labels
        && desired.metadata.accepts(&current.annotations, &annotations)
        && current.owner == owner(Some(current), desired)
}

fn content(bin: &Bin<'_>, desired: &Desired<'_>) -> Content {
    let current = bin.slice.map(|slice| &slice.content);
    let (labels, annotations) = metadata(current, bin, desired);
    Content {
        family: bin.group.family,
        labels,
        annotations,
        owner: owner(current, desired),
        ports: bin.group.ports.clone(),
        endpoints: bin.endpoints().cloned().collect(),
    }
}

fn metadata(current: Option<&Content>, bin: &Bin<'_>, desired: &Desired<'_>) -> (Pairs, Pairs) {
    let record = desired.backends.record(bin.endpoints(), &bin.group.ports);
    desired.metadata.for_slice(current, record.as_deref())
}

fn owner(current: Option<&Content>, desired: &Desired<'_>) -> Owner {
    match current {
        // An orphaning delete removes the reference, and waits until it stays removed.
        Some(current) if desired.owning.terminating => current.owner.clone(),
        _ => desired.owning.owner.clone(),
    }
}

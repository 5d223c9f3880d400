//! A second source of addresses that someone probably forgot.
//!
//! Nothing here can tell which of two addresses is the live one. So a remedy removes a source only
//! if every route of it is also in one that stays.

use super::{
    Case, Finding,
    Severity::Warning,
    finding::listing,
    routes::{Origin, Routes, Source, usable_routes},
    snapshot::SELECTOR_MANAGER,
};
use crate::core::model::{Slice, well_known::SKIP_MIRROR};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let from_selector = case.objects.slices_of(SELECTOR_MANAGER).iter();
    endpoints_beside_slices(case)
        .into_iter()
        .chain(from_selector.filter_map(|slice| old_slice(case, slice)))
        .collect()
}

/// The ready routes of those sources that `stay`.
fn ready_routes<'a>(case: &Case<'a>, stay: impl Fn(Origin<'a>) -> bool) -> Routes<'a> {
    let backends = case
        .backends
        .iter()
        .filter(|backend| backend.endpoint.is_ready() && stay(backend.origin));
    backends.map(|backend| backend.route).collect()
}

fn endpoints_beside_slices(case: &Case<'_>) -> Option<Finding> {
    let mirrored = case
        .sources
        .iter()
        .filter(|source| matches!(source.origin, Origin::Endpoints));
    let mirrored: Routes<'_> = usable_routes(mirrored.copied(), case.spec);
    let own = || case.sources.iter().filter(|source| source.origin.own_slice().is_some());
    let describe = |slice: &Slice| match &*slice.manager {
        "" => slice.key.name().into(),
        manager => format!("{} of {manager}", slice.key.name()),
    };
    let message = format!(
        "Traffic has two sources: the Endpoints give {}, and the slice {} gives {}",
        listing(&mirrored)?,
        listing(own().filter_map(|source| source.origin.own_slice()).map(describe))?,
        listing(usable_routes(own().copied(), case.spec))?,
    );
    let kept = ready_routes(case, |origin| {
        origin.own_slice().is_some_and(|slice| !slice.terminating)
    });
    let advice = "The slices have every route of the Endpoints, so stop mirroring those";
    let is_claimed = case
        .mirrorings
        .iter()
        .any(|it| it.controller.rules.instance.is_some() && it.exclusion().is_none());
    let remedy = match listing(mirrored.difference(&kept)) {
        Some(only_there) => format!(
            "Find out which source is kept up to date. Take {only_there} out of the Endpoints only if dead, or once \
             a slice has the same."
        ),
        None if is_claimed => format!("{advice}, by emptying their subsets."),
        None => case.with_kubectl(
            &format!("{advice}, with the skip-mirror label"),
            &format!("label --overwrite endpoints {} {SKIP_MIRROR}=true", case.key.name()),
        ),
    };
    Some(Warning.finding("LeftoverEndpoints", message, remedy))
}

fn old_slice(case: &Case<'_>, slice: &Slice) -> Option<Finding> {
    let ready = slice.content.endpoints.iter().filter(|endpoint| endpoint.is_ready());
    let (name, ips) = (
        slice.key.name(),
        listing(ready.map(|endpoint| endpoint.address.ip_text()))?,
    );
    let message =
        format!("The slice {name}, with {ips}, is left from when the Service had a selector. Nothing updates it");

    // A copy must be there now, and still be there when the controllers have caught up.
    let others = case
        .objects
        .slices
        .iter()
        .filter(|other| &*other.manager != SELECTOR_MANAGER && !other.terminating);
    let present: Routes<'_> = usable_routes(others.map(|other| Source::of(other)), case.spec);
    let lasting = ready_routes(case, |origin| {
        origin.own_slice().is_some() || !matches!(origin, Origin::Slice(_))
    });
    let remedy = match listing(usable_routes([Source::of(slice)], case.spec).difference(&(&present & &lasting))) {
        Some(only_there) => format!(
            "Only this slice has {only_there}. Put those that should go on getting traffic into another, and check again."
        ),
        None => case.with_kubectl(
            "No route depends on it, so delete it",
            &format!("delete endpointslice {name}"),
        ),
    };
    Some(Warning.finding("ForeignSlice", message, remedy))
}

//! A second source of addresses that someone probably forgot.
//!
//! Nothing here can tell which of two addresses is the live one. So a remedy removes a source only
//! if every route of it is also in one that stays.

use crate::core::{
    audit::{
        Finding, Severity,
        case::Case,
        listing,
        slice_view::{Origin, Routes, SliceView},
        snapshot::SELECTOR_MANAGER,
    },
    model::{
        Slice,
        well_known::{FROZEN_MANAGER, SKIP_MIRROR},
    },
};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    findings.extend(endpoints_beside_slices(case));
    for slice in case.objects.slices_of(SELECTOR_MANAGER) {
        findings.extend(left_by_selector(case, slice));
    }
    findings.extend(frozen_slices(case));
    findings
}

/// The ready routes whose origin is one that `stays`.
fn ready_routes<'a>(case: &Case<'a>, stays: impl Fn(Origin<'a>) -> bool) -> Routes {
    let mut routes = Routes::new();
    for backend in &case.backends {
        if backend.endpoint.is_ready() && stays(backend.origin) {
            routes.insert(backend.route.clone());
        }
    }
    routes
}

fn endpoints_beside_slices(case: &Case<'_>) -> Option<Finding> {
    if case.slices.iter().all(|slice| slice.origin.own_slice().is_none()) {
        return None;
    }
    let mut mirrored = Routes::new();
    let mut in_own_slices = Routes::new();
    let mut own_names: Vec<String> = Vec::new();
    for &slice in &case.slices {
        if matches!(slice.origin, Origin::Endpoints) {
            mirrored.extend(case.usable_routes([slice]));
        } else if let Some(own) = slice.origin.own_slice() {
            in_own_slices.extend(case.usable_routes([slice]));
            own_names.push(name_and_manager(own));
        }
    }
    let message = format!(
        "Traffic has two sources: the Endpoints give {}, and the slice {} gives {}",
        listing(&mirrored)?,
        listing(own_names)?,
        listing(&in_own_slices)?,
    );

    let kept = ready_routes(case, |origin| {
        origin.own_slice().is_some_and(|slice| !slice.terminating)
    });
    let mut claimants = case.mirrorings.iter().filter(|it| it.exclusion().is_none());
    let advice = "The slices have every route of the Endpoints, so stop mirroring those";
    let remedy = if let Some(only_there) = listing(mirrored.difference(&kept)) {
        format!(
            "Find out which source is kept up to date. Take {only_there} out of the Endpoints only if dead, or once \
             a slice has the same."
        )
    } else if claimants.any(|it| it.rules.instance.is_some()) {
        // A named instance mirrors despite the skip-mirror label.
        format!("{advice}, by emptying their subsets.")
    } else {
        case.with_kubectl(
            &format!("{advice}, with the skip-mirror label"),
            &format!("label --overwrite endpoints {} {SKIP_MIRROR}=true", case.key.name()),
        )
    };
    Some(Severity::Warning.finding("LeftoverEndpoints", message, remedy))
}

fn name_and_manager(slice: &Slice) -> String {
    match &*slice.manager {
        "" => slice.key.name().into(),
        manager => format!("{} of {manager}", slice.key.name()),
    }
}

fn left_by_selector<'a>(case: &Case<'a>, slice: &'a Slice) -> Option<Finding> {
    let name = slice.key.name();
    let ready = slice.content.endpoints.iter().filter(|endpoint| endpoint.is_ready());
    let ips = listing(ready.map(|endpoint| endpoint.address.ip_text()))?;
    let message =
        format!("The slice {name}, with {ips}, is left from when the Service had a selector. Nothing updates it");

    // A copy of a route must be there now, and still be there when the controllers have caught up.
    let mut present = Routes::new();
    for other in &case.objects.slices {
        if &*other.manager != SELECTOR_MANAGER && !other.terminating {
            present.extend(case.usable_routes([SliceView::of(other)]));
        }
    }
    let lasting = ready_routes(case, Origin::is_maintained);
    let mut only_there = case.usable_routes([SliceView::of(slice)]);
    only_there.retain(|route| !present.contains(route) || !lasting.contains(route));

    let remedy = match listing(only_there) {
        Some(routes) => format!(
            "Only this slice has {routes}. Put those that should go on getting traffic into another, and check again."
        ),
        None => case.with_kubectl(
            "No route depends on it, so delete it",
            &format!("delete endpointslice {name}"),
        ),
    };
    Some(Severity::Warning.finding("ForeignSlice", message, remedy))
}

fn frozen_slices(case: &Case<'_>) -> Option<Finding> {
    let names = listing(
        case.objects
            .slices_of(FROZEN_MANAGER)
            .iter()
            .map(|slice| slice.key.name()),
    )?;
    let message = format!("`release --freeze` left these slices, and nothing updates them: {names}");
    let remedy = "Give the Service to an instance that runs, with `adopt`, which removes them. If the built-in can \
                  take the Service by now, run `release` again.";
    Some(Severity::Warning.finding("FrozenSlices", message, remedy))
}

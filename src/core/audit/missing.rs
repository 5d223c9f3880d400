//! A Service with no address at all, and the objects that were probably meant to give it some.

use super::{
    Case, Finding, Mirroring,
    Severity::Error,
    backends,
    routes::{Source, usable_routes},
};
use crate::core::{
    mirror::{Exclusion, Verdict},
    model::{
        Slice,
        well_known::{ADDRESSES, INSTANCE, LEADER, SERVICE_NAME, SKIP_MIRROR},
    },
};

/// A namespace can hold any number of slices that are no Service's.
const MAX_STRAYS_TRIED: usize = 100;

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = strays(case)
        .into_iter()
        .map(|slice| stray_finding(case, slice))
        .collect();
    if findings.is_empty() && case.sources.is_empty() && !holds_only_annotations(case) {
        findings.extend(cause(case));
    }
    findings
}

/// Patroni, for one, keeps its state on empty Endpoints, and a Service only so that they are not collected.
fn holds_only_annotations(case: &Case<'_>) -> bool {
    let endpoints = case.objects.endpoints.as_ref();
    case.spec.ports.is_empty()
        && endpoints.is_some_and(|endpoints| endpoints.subsets.is_empty() && !endpoints.annotations.is_empty())
}

fn strays<'a>(case: &Case<'a>) -> Vec<&'a Slice> {
    let filed_under = |name: &str| case.snapshot.strays.get(&case.key.sibling(name)).into_iter().flatten();
    let meant = filed_under(case.key.name())
        .map(|slice| &**slice)
        .take(MAX_STRAYS_TRIED);
    let routes = |slice: &'a Slice| usable_routes([Source::of(slice)], case.spec);
    if !case.sources.is_empty() {
        // Beside slices that work, a likeness of names is too little to doubt a label that is there.
        let served = usable_routes(case.sources.iter().copied(), case.spec);
        return meant
            .filter(|slice| slice.service.name().is_empty() && !routes(slice).is_subset(&served))
            .collect();
    }
    let meant: Vec<&Slice> = meant.collect();
    if !meant.is_empty() || case.objects.endpoints.is_some() || case.objects.declares_addresses() {
        return meant;
    }
    let fitting = filed_under("")
        .take(MAX_STRAYS_TRIED)
        .find(|slice| !routes(slice).is_empty());
    fitting
        .or(case.snapshot.stray_by_label.get(case.key.name()))
        .map(|slice| &**slice)
        .into_iter()
        .collect()
}

fn stray_finding(case: &Case<'_>, slice: &Slice) -> Finding {
    let (service, name, labelled) = (case.key.name(), slice.key.name(), slice.service.name());
    let severity = case.severity_of_loss();
    if slice.key.namespace() != case.key.namespace() {
        let message = format!(
            "The slice {} names this Service, but a slice counts only in its own namespace",
            slice.key
        );
        let remedy = format!(
            "If it is meant for this Service, create it in {}.",
            case.key.namespace()
        );
        return severity.finding("SliceInOtherNamespace", message, remedy);
    }
    let remedy = case.with_kubectl(
        &format!("If it is meant for this Service, set the label to {service}"),
        &format!("label --overwrite endpointslice {name} {SERVICE_NAME}={service}"),
    );
    if labelled.is_empty() {
        let message = format!("The slice {name} lacks the label {SERVICE_NAME}, so it belongs to no Service");
        return severity.finding("SliceWithoutLabel", message, remedy);
    }
    let message =
        format!("The label {SERVICE_NAME} of the slice {name} names {labelled}, and there is no such Service");
    severity.finding("SliceMislabelled", message, remedy)
}

/// `None` if a Warning of mirroring gives the cause.
fn cause(case: &Case<'_>) -> Option<Finding> {
    let mut verdicts = case.mirrorings.iter().map(|mirroring| &mirroring.verdict);
    match verdicts.find(|verdict| !matches!(verdict, Verdict::Excluded(_))) {
        Some(Verdict::Mirrored(desired)) if desired.skipped.is_empty() => return no_addresses(case),
        Some(_) => return None,
        None => {}
    }
    let mut exclusions = case.mirrorings.iter().filter_map(Mirroring::exclusion);
    let exclusion = exclusions.find(|exclusion| *exclusion != Exclusion::OtherInstance);
    let edit = |advice: &str, verb: &str, key: &str| {
        case.with_kubectl(advice, &format!("{verb} endpoints {} {key}-", case.key.name()))
    };
    let exclusion = exclusion.unwrap_or(Exclusion::OtherInstance);
    let remedy = match exclusion {
        Exclusion::NoEndpoints => return no_endpoints(case),
        Exclusion::SkipMirrorLabel => edit("To mirror them, remove the label", "label", SKIP_MIRROR),
        Exclusion::SkipMirrorAnnotation => edit("To mirror them, remove the annotation", "annotate", SKIP_MIRROR),
        Exclusion::LeaderAnnotation => edit("If nothing elects with it, remove it", "annotate", LEADER),
        Exclusion::OtherInstance => format!("Set the label {INSTANCE} to the name of an instance that runs."),
        _ => "Give the Service a slice of its own.".into(),
    };
    Some(Error.finding(
        format!("{exclusion:?}"),
        format!("It has no addresses, because {exclusion}"),
        remedy,
    ))
}

fn no_addresses(case: &Case<'_>) -> Option<Finding> {
    if case.objects.endpoints.is_some() {
        let remedy = "List the backends' IPs under subsets[].addresses.";
        return Some(Error.finding("NoAddresses", "The Endpoints have no address", remedy));
    }
    // In manifests, declared names have not been looked up yet.
    let remedy =
        format!("Make sure that the names in {ADDRESSES} resolve to allowed addresses. `explain` shows why not.");
    case.snapshot
        .is_live
        .then(|| Error.finding("NoAddresses", "No declared address has been published", remedy))
}

fn no_endpoints(case: &Case<'_>) -> Option<Finding> {
    let name = case.key.name();
    if case.objects.declares_addresses() {
        return Some(backends::declared_off(case));
    }
    if let Some(slice) = case.objects.slices.first() {
        let message = format!("The slice {} has no address", slice.key.name());
        return Some(Error.finding(
            "NoAddresses",
            message,
            "List the backends there, or see to the program that should.",
        ));
    }
    let mut unpaired = case.snapshot.unpaired.range(case.key..);
    if let Some(alike) = unpaired
        .next()
        .filter(|other| other.as_str().starts_with(case.key.as_str()))
    {
        let message = format!(
            "It has no Endpoints and no slice. The Endpoints {} have another name",
            alike.name()
        );
        return Some(Error.finding(
            "NoEndpoints",
            message,
            format!("If they are meant for it, create them as {name}."),
        ));
    }
    let remedy = format!("Create a slice with the label {SERVICE_NAME}={name}, or give the Service a selector.");
    Some(Error.finding("NoEndpoints", "It has no Endpoints and no slice", remedy))
}

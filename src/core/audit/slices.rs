//! Whole slices, or the whole Service, that kube-proxy passes over.

use super::{
    Case, Finding, Severity,
    finding::listing,
    routes::{HIDING_LABELS, Origin, Source},
};
use crate::core::model::{Family, well_known::PROXY_NAME};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::from_iter(hidden_service(case));
    for source in case.sources {
        findings.extend(hidden(case, source));
        findings.extend(wrong_family(case, source));
        findings.extend(terminating(source));
    }
    findings.extend(unserved_family(case));
    findings
}

fn hidden_service(case: &Case<'_>) -> Option<Finding> {
    let has = |label: &&str| case.spec.labels.get(label).is_some() && !case.spec.is_headless();
    let label = HIDING_LABELS.into_iter().find(has)?;
    let message = format!("kube-proxy passes over the Service, because of its label {label}");
    let (severity, remedy) = match label {
        PROXY_NAME => (
            Severity::Warning,
            "Only if no other proxy serves it, remove the label.".into(),
        ),
        _ => (
            Severity::Error,
            case.with_kubectl("Remove it", &format!("label service {} {label}-", case.key.name())),
        ),
    };
    Some(severity.finding("ServiceNotProxied", message, remedy))
}

fn hidden(case: &Case<'_>, source: &Source<'_>) -> Option<Finding> {
    let (label, origin) = (source.hiding_label(case.spec)?, source.origin);
    let on_endpoints = case
        .objects
        .endpoints
        .as_ref()
        .is_some_and(|endpoints| endpoints.labels.get(label).is_some());
    let remove = |kind: &str, name: &str| case.with_kubectl("Remove it", &format!("label {kind} {name} {label}-"));
    let remedy = match origin {
        Origin::Slice(slice) => remove("endpointslice", slice.key.name()),
        _ if on_endpoints => remove("endpoints", case.key.name()),
        _ => "Take it out of the controller's --additional-labels.".into(),
    };
    let message = format!("kube-proxy passes over the addresses in {origin}, because of the label {label}");
    Some(case.severity_of_loss().finding("SliceNotProxied", message, remedy))
}

fn wrong_family(case: &Case<'_>, source: &Source<'_>) -> Option<Finding> {
    let (origin, family) = (source.origin, source.content.family);
    let severity = source.has_wrong_family(case.spec).then(|| case.severity_of_loss())?;
    if family == Family::Fqdn {
        let message = format!("The addressType of {origin} is FQDN, and only IPv4 and IPv6 slices are used");
        let remedy = "Add a slice with the backends' IPs, or declare their names in endpointslice-mirror/addresses. \
                      Then delete this one, unless a gateway reads it.";
        return Some(severity.finding("FQDNSlice", message, remedy));
    }
    let (family, served) = (
        family.as_str(),
        listing(case.spec.families().into_iter().map(Family::as_str))?,
    );
    let message = format!("The Service is {served}, so the {family} addresses in {origin} are passed over");
    let remedy =
        format!("List those backends by their {served} addresses, or give the Service {family} as a second family.");
    Some(severity.finding("IPFamilyMismatch", message, remedy))
}

fn terminating(source: &Source<'_>) -> Option<Finding> {
    let slice = source.origin.own_slice().filter(|slice| slice.terminating)?;
    let finalizers = listing(&slice.finalizers)?;
    let message = format!(
        "The slice {} is deleted, but still used while {finalizers} holds it",
        slice.key.name()
    );
    let remedy = "First copy the addresses that should stay into a new slice. Then see to what set the finalizer.";
    Some(Severity::Warning.finding("SliceTerminating", message, remedy))
}

/// Each family has a cluster IP of its own, which leads only to backends of that family.
fn unserved_family(case: &Case<'_>) -> Option<Finding> {
    let is_served = |family: &Family| {
        case.backends
            .iter()
            .any(|backend| Family::of(backend.route.ip) == *family)
    };
    let family = case
        .spec
        .families()
        .into_iter()
        .find(|family| !is_served(family))?
        .as_str();
    let message = format!("It has no {family} backend, so traffic to its {family} cluster IP is rejected");
    let remedy = format!("Add the backends' {family} addresses.");
    // In manifests, declared names have not been looked up yet.
    let is_complete = case.snapshot.is_live || !case.objects.declares_addresses();
    (is_complete && !case.spec.is_headless() && !case.backends.is_empty())
        .then(|| Severity::Warning.finding("IPFamilyWithoutBackends", message, remedy))
}

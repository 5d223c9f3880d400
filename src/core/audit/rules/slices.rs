//! Whole slices, or the whole Service, that kube-proxy passes over.

use crate::core::{
    audit::{
        Finding, Severity,
        case::Case,
        listing,
        slice_view::{Origin, SliceView},
    },
    model::{Family, well_known::PROXY_NAME},
};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    findings.extend(hidden_service(case));
    for &slice in &case.slices {
        findings.extend(hidden_slice(case, slice));
        findings.extend(wrong_family(case, slice));
        findings.extend(terminating(slice));
    }
    findings.extend(family_without_backends(case));
    findings
}

fn hidden_service(case: &Case<'_>) -> Option<Finding> {
    if case.spec.is_headless() {
        return None;
    }
    let labels = case.snapshot.proxy.labels_that_hide_services();
    let label = *labels.iter().find(|label| case.objects.labels.get(label).is_some())?;
    let message = format!("kube-proxy passes over the Service, because of its label {label}");
    if label == PROXY_NAME {
        let remedy = "Only if no other proxy serves it, remove the label.";
        return Some(Severity::Warning.finding("ServiceNotProxied", message, remedy));
    }
    let remedy = case.with_kubectl("Remove it", &format!("label service {} {label}-", case.key.name()));
    Some(Severity::Error.finding("ServiceNotProxied", message, remedy))
}

fn hidden_slice(case: &Case<'_>, slice: SliceView<'_>) -> Option<Finding> {
    let label = case.hiding_label(slice)?;
    let origin = slice.origin;
    let endpoints = case.objects.endpoints.as_ref();
    let remedy = if let Origin::Slice(slice) = origin {
        case.with_kubectl(
            "Remove it",
            &format!("label endpointslice {} {label}-", slice.key.name()),
        )
    } else if endpoints.is_some_and(|endpoints| endpoints.labels.get(label).is_some()) {
        case.with_kubectl("Remove it", &format!("label endpoints {} {label}-", case.key.name()))
    } else {
        "Take it out of the controller's --additional-labels.".into()
    };
    let message = format!("kube-proxy passes over the addresses in {origin}, because of the label {label}");
    Some(case.severity_of_loss().finding("SliceNotProxied", message, remedy))
}

fn wrong_family(case: &Case<'_>, slice: SliceView<'_>) -> Option<Finding> {
    if !case.has_wrong_family(slice) {
        return None;
    }
    let origin = slice.origin;
    let severity = case.severity_of_loss();
    if slice.content.family == Family::Fqdn {
        let message = format!("The addressType of {origin} is FQDN, and only IPv4 and IPv6 slices are used");
        let remedy = "Add a slice with the backends' IPs, or declare their names in endpointslice-mirror/addresses. \
                      Then delete this one, unless a gateway reads it.";
        return Some(severity.finding("FQDNSlice", message, remedy));
    }
    let family = slice.content.family.as_str();
    let served = listing(case.spec.families().into_iter().map(Family::as_str))?;
    let message = format!("The Service is {served}, so the {family} addresses in {origin} are passed over");
    let remedy =
        format!("List those backends by their {served} addresses, or give the Service {family} as a second family.");
    Some(severity.finding("IPFamilyMismatch", message, remedy))
}

fn terminating(slice: SliceView<'_>) -> Option<Finding> {
    let slice = slice.origin.own_slice()?;
    if !slice.terminating {
        return None;
    }
    let name = slice.key.name();
    let finalizers = listing(&slice.finalizers)?;
    let message = format!("The slice {name} is deleted, but still used while {finalizers} holds it");
    let remedy = "First copy the addresses that should stay into a new slice. Then see to what set the finalizer.";
    Some(Severity::Warning.finding("SliceTerminating", message, remedy))
}

/// Each family has a cluster IP of its own, which leads only to backends of that family.
fn family_without_backends(case: &Case<'_>) -> Option<Finding> {
    // In manifests, declared names have not been looked up yet.
    let may_get_more = !case.snapshot.is_live && case.objects.declares_addresses();
    if may_get_more || case.spec.is_headless() || case.backends.is_empty() {
        return None;
    }
    for family in case.spec.families() {
        if case.backends.iter().any(|it| Family::of(it.ip()) == family) {
            continue;
        }
        let family = family.as_str();
        let message = format!("It has no {family} backend, so traffic to its {family} cluster IP is rejected");
        let remedy = format!("Add the backends' {family} addresses.");
        return Some(Severity::Warning.finding("IPFamilyWithoutBackends", message, remedy));
    }
    None
}

//! The traps of mirroring: its own Warnings, slices that lag behind, and a controller that does not run.

use super::{
    Case, Controller, Finding, Mirroring, Severity,
    finding::listing,
    routes::{Origin, Routes, Source, usable_routes},
};
use crate::core::mirror::{Exclusion, Reason, Verdict, Warning};
use std::{collections::HashSet, net::IpAddr};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for mirroring in case.mirrorings {
        findings.extend(
            mirroring
                .verdict
                .warnings()
                .iter()
                .filter_map(|warning| repeat(case, mirroring, warning)),
        );
        if case.snapshot.is_live {
            findings.extend(stale_slices(case, mirroring));
            findings.extend(not_running(case, mirroring));
        }
    }
    findings
}

fn repeat(case: &Case<'_>, mirroring: &Mirroring<'_>, warning: &Warning) -> Option<Finding> {
    let (severity, remedy): (Severity, String) = match warning.reason {
        // `ports` judges that over the slices of every manager, where a proxy takes part.
        Reason::PortNameMismatch if !case.spec.is_headless() => return None,
        Reason::PortNameMismatch => return headless_ports(case),
        Reason::SkipMirrorMissing => {
            // Labelling by hand has the built-in stand back at once, whether or not our slices are there.
            let instance = mirroring.controller.rules.instance.as_deref().unwrap_or_default();
            let command = format!("endpointslice-mirror adopt --instance={instance} {}", case.key);
            (
                Severity::Warning,
                format!("This sets the label once the instance's slices are in place: {command}"),
            )
        }
        Reason::AllProbesFailed => (Severity::Error, warning_remedy(warning.reason).into()),
        Reason::InvalidIpAddress | Reason::AddressNotAllowed | Reason::IpFamilyMismatch => {
            (case.severity_of_loss(), warning_remedy(warning.reason).into())
        }
        reason if matches!(mirroring.verdict, Verdict::Frozen(_)) => {
            (case.severity_of_loss(), warning_remedy(reason).into())
        }
        reason => (Severity::Warning, warning_remedy(reason).into()),
    };
    Some(severity.finding(warning.reason.name(), &warning.message, remedy))
}

/// Clients of a headless Service connect to the addresses themselves, on whichever port they like.
fn headless_ports(case: &Case<'_>) -> Option<Finding> {
    let offered = || case.sources.iter().flat_map(|source| &source.content.ports);
    let ports = listing(
        case.spec
            .ports
            .iter()
            .filter(|port| offered().all(|other| *other.name != port.name))
            .map(ToString::to_string),
    )?;
    let message = format!("No backend has a port named as {ports}, so SRV lookups and gateways find none for it");
    Some(Severity::Warning.finding(
        "PortNameMismatch",
        message,
        "Add ports with these names to the Endpoints.",
    ))
}

pub fn warning_remedy(reason: Reason) -> &'static str {
    match reason {
        Reason::InvalidIpAddress => "Write an IP in its place.",
        Reason::AddressNotAllowed => "Use addresses that the controller allows, or have its allow list widened.",
        Reason::ConflictingHostnames => "Give each hostname a targetRef.uid of its own.",
        Reason::TooManyAddressesToMirror => "Raise --max-slices-per-service.",
        Reason::AnnotationsTooLarge => "Shorten them, or name them in --exclude-annotations.",
        Reason::IpFamilyMismatch => "Declare those backends by addresses of the Service's IP families.",
        Reason::DeclaredAddressesIgnored => {
            "First do what the message asks, if anything. Once the annotation gives every address and port of the \
             Endpoints that is in use, delete the Endpoints."
        }
        Reason::ProbeFailed => "See to those backends. Each gets traffic again once it passes.",
        Reason::AllProbesFailed => "See to the backends, and to whether the controller can reach them.",
        Reason::NotProbed => "Have the controller's allow list cover them, or probe fewer.",
        _ => "Correct what the message names.",
    }
}

fn stale_slices(case: &Case<'_>, mirroring: &Mirroring<'_>) -> Option<Finding> {
    // The built-in does not know that annotation.
    let may_be_right =
        mirroring.controller.is_assumed && mirroring.exclusion() == Some(Exclusion::SkipMirrorAnnotation);
    if mirroring.writes.is_empty() || may_be_right {
        return None;
    }
    let present: Routes<'_> = usable_routes(mirroring.slices.iter().map(|slice| Source::of(slice)), case.spec);
    let intended = mirroring.intended().map(|content| Source {
        origin: Origin::Endpoints,
        content,
    });
    let intended: Routes<'_> = usable_routes(intended, case.spec);
    let manager = mirroring.controller.rules.manager();
    let others = case.objects.slices.iter().filter(|slice| *slice.manager != *manager);
    let elsewhere: Routes<'_> = usable_routes(others.map(|slice| Source::of(slice)), case.spec);
    let (lacking, surplus) = (
        listing(intended.difference(&present)),
        listing(present.difference(&intended)),
    );
    let title = mirroring.controller.title();
    let message = match (mirroring.exclusion(), &lacking, &surplus) {
        (_, None, None) => return None,
        (Some(exclusion), _, Some(surplus)) => {
            format!("Slices of {title} still send traffic to {surplus}, although {exclusion}")
        }
        (_, Some(lacking), None) if mirroring.slices.is_empty() => format!("No slice of {title} has {lacking} yet"),
        (_, Some(lacking), None) => format!("The slices of {title} lack {lacking}"),
        (_, None, Some(surplus)) => format!("The slices of {title} still have {surplus}"),
        (_, Some(lacking), Some(surplus)) => format!("The slices of {title} lack {lacking}, and still have {surplus}"),
    };

    let is_served = intended
        .iter()
        .all(|route| present.contains(route) || elsewhere.contains(route));
    let severity = if is_served { Severity::Warning } else { Severity::Error };
    let mut remedy =
        limit_of_built_in(case, mirroring.controller, &intended).unwrap_or_else(|| revival(mirroring.controller));
    if mirroring.exclusion().is_some() && mirroring.controller.leader.is_none() {
        remedy = "Delete those slices, or start their controller, which does.".into();
    }
    // Other mirrored slices do not count as a copy, since they may be just as stale.
    let lasting = case.sources.iter().filter(|source| match source.origin {
        Origin::Slice(_) => source.origin.own_slice().is_some(),
        _ => true,
    });
    let lasting: Routes<'_> = &usable_routes(lasting.copied(), case.spec) & &(&elsewhere | &intended);
    if let Some(at_stake) = listing(present.difference(&lasting)) {
        let place = match (mirroring.exclusion(), &case.objects.endpoints) {
            (Some(_), _) => "a slice of your own".into(),
            (None, Some(_)) => Origin::Endpoints.to_string(),
            (None, None) => Origin::Annotation.to_string(),
        };
        remedy = format!("First put into {place} whichever of {at_stake} should go on getting traffic. {remedy}");
    }
    Some(severity.finding("StaleSlices", message, remedy))
}

/// The remedy where the built-in may well run, and still cannot give these routes.
fn limit_of_built_in(case: &Case<'_>, controller: &Controller, intended: &Routes<'_>) -> Option<String> {
    const MOST_ADDRESSES: usize = 1000;
    let may_be_built_in = controller.lease.is_none() && controller.rules.instance.is_none();
    let endpoints = case.objects.endpoints.as_ref().filter(|_| may_be_built_in)?;
    let mut seen: HashSet<(IpAddr, &str)> = HashSet::new();
    let limit = if intended
        .iter()
        .any(|route| route.port.is_some_and(|(name, _)| !seen.insert((route.ip, name))))
    {
        "stops following Endpoints in which an address has two ports of one name".into()
    } else if endpoints
        .subsets
        .iter()
        .any(|subset| subset.addresses().count() > MOST_ADDRESSES)
    {
        format!("mirrors only {MOST_ADDRESSES} addresses of a subset")
    } else {
        return None;
    };
    Some(format!(
        "The built-in {limit}. Have this controller mirror them, or convert them with `render --standalone`."
    ))
}

fn revival(controller: &Controller) -> String {
    let title = controller.title();
    match (&controller.lease, &controller.leader) {
        (_, Some(leader)) if controller.is_assumed => {
            format!("The options of the leader {leader} are not known. Check again with its flags, or read its log.")
        }
        (_, Some(leader)) => format!("See the Service's Events, and the log of the leader {leader}."),
        (Some(_), None) => format!("Start {title}."),
        (None, None) if controller.rules.instance.is_some() => {
            format!("See that {title} runs: no Lease of it was found.")
        }
        (None, None) => "See that a mirroring controller runs, the built-in or this one, and read its log.".into(),
    }
}

/// No Lease proves nothing, as the built-in and a lone replica have none.
fn not_running(case: &Case<'_>, mirroring: &Mirroring<'_>) -> Option<Finding> {
    let controller = mirroring.controller;
    let lease = controller
        .lease
        .as_ref()
        .filter(|_| controller.leader.is_none() && mirroring.exclusion().is_none())?;
    if !controller.has_known_scope && !["kube-system", case.key.namespace()].contains(&lease.namespace()) {
        return None;
    }
    let title = controller.title();
    let message = format!("Nobody holds the Lease {lease} of {title}, so changes do not reach the slices");
    let remedy = match &controller.rules.instance {
        _ if !mirroring.writes.is_empty() => {
            "Start it, once `diff` shows no removal of an address that is in use.".into()
        }
        Some(name) => format!("Start it, or go back to the built-in with `release --instance={name}`."),
        None => "Start it. If the built-in has taken over for good, delete the Lease.".to_string(),
    };
    Some(Severity::Warning.finding("ControllerNotRunning", message, remedy))
}

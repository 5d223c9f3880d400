//! Single addresses that get no traffic, or cannot take it.

use crate::core::{
    audit::{
        Finding, Severity,
        case::Case,
        listing,
        slice_view::{Origin, PortEndpoint, SliceView, addresses, first_ip},
    },
    mirror::Reason,
    model::{Family, Placement, Route},
};
use std::collections::{BTreeMap, HashSet};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for slice in case.visible_slices() {
        findings.extend(invalid_ips(case, slice));
        findings.extend(extra_addresses(case, slice));
    }
    findings.extend(no_ready_address(case));
    if case.spec.is_headless() {
        return findings;
    }
    findings.extend(only_terminating(case));
    findings.extend(conflicting_readiness(case));
    findings.extend(cluster_ip_backends(case));
    if let Some(finding) = incomplete_hints(case, "forZones", |hints| &hints.for_zones) {
        findings.push(finding);
    } else {
        findings.extend(incomplete_hints(case, "forNodes", |hints| &hints.for_nodes));
    }
    for policy in case.spec.local_policies() {
        findings.extend(on_no_node(case, policy));
    }
    findings
}

/// The API server refuses such addresses, so they are met in manifests.
fn invalid_ips(case: &Case<'_>, slice: SliceView<'_>) -> Option<Finding> {
    let family = slice.content.family;
    let mut invalid: Vec<String> = Vec::new();
    for endpoint in &slice.content.endpoints {
        if first_ip(endpoint).map(Family::of) != Some(family) {
            invalid.push(format!("{:?}", endpoint.address.ip_text()));
        }
    }
    let invalid = listing(invalid)?;
    let message = format!(
        "In {}, these are no {} addresses: {invalid}",
        slice.origin,
        family.as_str()
    );
    let remedy = "Write the IP by which the Nodes reach each backend.";
    let severity = if case.snapshot.is_live {
        case.severity_of_loss()
    } else {
        Severity::Error
    };
    Some(severity.finding("InvalidIPAddress", message, remedy))
}

fn extra_addresses(case: &Case<'_>, slice: SliceView<'_>) -> Option<Finding> {
    if case.spec.is_headless() {
        return None;
    }
    let endpoints = slice.content.endpoints.iter();
    let extra = listing(endpoints.flat_map(|endpoint| addresses(endpoint).skip(1)))?;
    let origin = slice.origin;
    let message = format!("kube-proxy uses only an endpoint's first address, and so not {extra} in {origin}");
    let remedy = "Give each address an entry of its own under endpoints.";
    Some(Severity::Warning.finding("ExtraAddresses", message, remedy))
}

/// Lists the Service's ports that have some of these backends, but none that is good.
fn ports_without(
    case: &Case<'_>,
    backends: &[&PortEndpoint<'_>],
    is_good: impl Fn(&PortEndpoint<'_>) -> bool,
) -> Option<String> {
    let mut with_any: HashSet<&str> = HashSet::new();
    let mut with_good: HashSet<&str> = HashSet::new();
    for backend in backends {
        let Some(name) = backend.port_name() else { continue };
        with_any.insert(name);
        if is_good(backend) {
            with_good.insert(name);
        }
    }
    let mut lacking: Vec<String> = Vec::new();
    for port in case.spec.ports() {
        if with_any.contains(&*port.name) && !with_good.contains(&*port.name) {
            lacking.push(port.to_string());
        }
    }
    listing(lacking)
}

fn no_ready_address(case: &Case<'_>) -> Option<Finding> {
    let unusable = case.backends.iter().find(|backend| !backend.is_usable())?;
    let mut message = String::from("No address is ready");
    if case.backends.iter().any(PortEndpoint::is_usable) {
        let all: Vec<&PortEndpoint<'_>> = case.backends.iter().collect();
        let ports = ports_without(case, &all, |backend| backend.is_usable())?;
        message += &format!(" for {ports}");
    }
    if case.spec.publish_not_ready_addresses == Some(true) {
        message += ", and publishNotReadyAddresses has no effect without a selector";
    }
    let remedy: String = match unusable.origin {
        Origin::Endpoints if !has_failing_probes(case) => {
            "Move those that should get traffic from notReadyAddresses to addresses.".into()
        }
        Origin::Endpoints | Origin::Annotation => "See to the backends that fail their probe.".into(),
        slice => format!("In {slice}, set conditions.ready on those that should get traffic."),
    };
    Some(Severity::Error.finding("NoReadyAddress", message, remedy))
}

fn has_failing_probes(case: &Case<'_>) -> bool {
    let mut warnings = case.mirrorings.iter().flat_map(|it| it.decision.warnings());
    warnings.any(|warning| matches!(warning.reason, Reason::ProbeFailed | Reason::AllProbesFailed))
}

fn only_terminating(case: &Case<'_>) -> Option<Finding> {
    let usable: Vec<&PortEndpoint<'_>> = case.usable_backends().collect();
    let ports = ports_without(case, &usable, |backend| backend.endpoint.is_ready())?;
    let message = format!("Only terminating addresses are left for {ports}");
    let remedy = "Add a ready address before they go.";
    Some(Severity::Warning.finding("OnlyTerminatingAddresses", message, remedy))
}

/// Of two entries for one address and port, kube-proxy keeps whichever it meets first.
fn conflicting_readiness(case: &Case<'_>) -> Option<Finding> {
    let mut not_ready_by_route: BTreeMap<Route, Vec<&PortEndpoint<'_>>> = BTreeMap::new();
    for backend in case.backends.iter().filter(|backend| !backend.is_usable()) {
        let mut as_ready = backend.route.clone();
        as_ready.backend.ready = true;
        not_ready_by_route.entry(as_ready).or_default().push(backend);
    }
    let mut conflicting: Vec<&PortEndpoint<'_>> = Vec::new();
    for backend in case.usable_backends() {
        conflicting.extend(not_ready_by_route.remove(&backend.route).unwrap_or_default());
    }
    let routes = listing(conflicting.iter().map(|backend| &backend.route))?;
    let origins = listing(conflicting.iter().map(|backend| backend.origin.to_string()))?;
    let message = format!("Listed both as ready and as not ready, of which each kube-proxy may take either: {routes}");
    let remedy = format!("If they should get traffic, mark them ready in {origins} too.");
    Some(Severity::Warning.finding("ConflictingReadiness", message, remedy))
}

fn cluster_ip_backends(case: &Case<'_>) -> Option<Finding> {
    let mut cluster_ips: Vec<String> = Vec::new();
    for backend in case.usable_backends() {
        let ip = backend.ip();
        if let Some(service) = case.snapshot.cluster_ips.get(&ip) {
            cluster_ips.push(format!("{ip} of {service}"));
        }
    }
    let cluster_ips = listing(cluster_ips)?;
    let message = format!("kube-proxy does not follow a backend that is itself a cluster IP: {cluster_ips}");
    let remedy = "Put the real backends' addresses in its place, or have clients use that Service's own name.";
    Some(Severity::Error.finding("ClusterIPBackend", message, remedy))
}

/// kube-proxy goes by a kind of hint only if all ready addresses of a port and IP family have it.
fn incomplete_hints(case: &Case<'_>, kind: &str, hints_of: fn(&Placement) -> &[Box<str>]) -> Option<Finding> {
    let mut hinted: HashSet<(Family, Option<&str>)> = HashSet::new();
    let mut unhinted: Vec<&PortEndpoint<'_>> = Vec::new();
    for backend in case.backends.iter().filter(|backend| backend.endpoint.is_ready()) {
        let placement = backend.endpoint.placement.as_deref();
        if placement.is_some_and(|placement| !hints_of(placement).is_empty()) {
            hinted.insert((Family::of(backend.ip()), backend.port_name()));
        } else {
            unhinted.push(backend);
        }
    }
    unhinted.retain(|backend| hinted.contains(&(Family::of(backend.ip()), backend.port_name())));
    let ips = listing(unhinted.iter().map(|backend| backend.ip()))?;
    let message = format!("kube-proxy passes over the {kind} hints of all addresses, as these have none: {ips}");
    let remedy = "Give them hints too. The controller makes those from a Node's zone, or from --zone-cidr.";
    Some(Severity::Warning.finding("IncompleteHints", message, remedy))
}

/// Under a `Local` traffic policy, a Node sends traffic only to the backends that have its name.
fn on_no_node(case: &Case<'_>, policy: &str) -> Option<Finding> {
    let nodes = &case.snapshot.nodes;
    let is_on_a_node = |backend: &PortEndpoint<'_>| match backend.endpoint.address.node_name() {
        "" => false,
        name => !nodes.is_complete || nodes.zones.contains_key(name),
    };
    let usable: Vec<&PortEndpoint<'_>> = case.usable_backends().collect();
    let elsewhere = usable.iter().filter(|backend| !is_on_a_node(backend));
    let routes = listing(elsewhere.map(|backend| &backend.route))?;

    let traffic = match policy {
        "internalTrafficPolicy" => "from within the cluster",
        _ => "from outside",
    };
    let mut message = format!("No nodeName puts {routes} on a Node, so under {policy}: Local traffic {traffic}");
    let severity = if ports_without(case, &usable, is_on_a_node).is_some() {
        message += " is dropped";
        Severity::Error
    } else {
        message += " passes them over";
        Severity::Warning
    };
    let name = case.key.name();
    let remedy = case.with_kubectl(
        "Give each address the nodeName of the Node that it runs on. For backends elsewhere, set the policy to Cluster",
        &format!(r#"patch service {name} -p '{{"spec":{{"{policy}":"Cluster"}}}}'"#),
    );
    Some(severity.finding("LocalPolicyWithoutNode", message, remedy))
}

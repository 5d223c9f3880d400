//! Single addresses that get no traffic, or cannot take it.

use super::{
    Case, Finding, Severity,
    finding::listing,
    routes::{Backend, Origin, Routes, Source, addresses, first_ip},
};
use crate::core::{
    mirror::Reason,
    model::{Endpoint, Family, Placement},
};
use std::collections::{HashMap, HashSet};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for source in case.sources.iter().filter(|source| source.is_read(case.spec)) {
        findings.extend(invalid(case, source));
        findings.extend(beyond_the_first(case, source));
    }
    findings.extend(not_ready(case));
    if !case.spec.is_headless() {
        findings.extend(
            [only_terminating, undecided, cluster_ips, partial_hints]
                .iter()
                .filter_map(|judge| judge(case)),
        );
        findings.extend(case.spec.local_policies().filter_map(|policy| not_local(case, policy)));
    }
    findings
}

fn usable<'a>(case: &'a Case<'a>) -> impl Iterator<Item = &'a Backend<'a>> {
    case.backends.iter().filter(|backend| backend.is_usable())
}

/// The API server refuses these, so they are met in manifests.
fn invalid(case: &Case<'_>, source: &Source<'_>) -> Option<Finding> {
    let family = source.content.family;
    let is_invalid = |endpoint: &&Endpoint| first_ip(endpoint).is_none_or(|ip| Family::of(ip) != family);
    let endpoints = source.content.endpoints.iter().filter(is_invalid);
    let texts = listing(endpoints.map(|endpoint| format!("{:?}", endpoint.address.ip_text())))?;
    let message = format!(
        "In {}, these are no {} addresses: {texts}",
        source.origin,
        family.as_str()
    );
    let severity = if case.snapshot.is_live {
        case.severity_of_loss()
    } else {
        Severity::Error
    };
    Some(severity.finding(
        "InvalidIPAddress",
        message,
        "Write the IP by which the Nodes reach each backend.",
    ))
}

fn beyond_the_first(case: &Case<'_>, source: &Source<'_>) -> Option<Finding> {
    let others = listing(
        source
            .content
            .endpoints
            .iter()
            .flat_map(|endpoint| addresses(endpoint).skip(1)),
    )?;
    let message = format!(
        "kube-proxy uses only an endpoint's first address, and so not {others} in {}",
        source.origin
    );
    let remedy = "Give each address an entry of its own under endpoints.";
    (!case.spec.is_headless()).then(|| Severity::Warning.finding("ExtraAddresses", message, remedy))
}

/// The Service's ports that some of `backends` are on, but none that `counts`.
fn ports_without<'a>(
    case: &Case<'_>,
    backends: impl Iterator<Item = &'a Backend<'a>>,
    counts: impl Fn(&Backend<'_>) -> bool,
) -> Option<String> {
    let mut is_served: HashMap<&str, bool> = HashMap::new();
    for (backend, (name, _)) in backends.filter_map(|backend| Some((backend, backend.route.port?))) {
        *is_served.entry(name).or_default() |= counts(backend);
    }
    let lacking = case
        .spec
        .ports
        .iter()
        .filter(|port| is_served.get(port.name.as_str()) == Some(&false));
    listing(lacking.map(ToString::to_string))
}

fn not_ready(case: &Case<'_>) -> Option<Finding> {
    let mut warnings = case
        .mirrorings
        .iter()
        .flat_map(|mirroring| mirroring.verdict.warnings());
    let is_probed = warnings.any(|warning| matches!(warning.reason, Reason::ProbeFailed | Reason::AllProbesFailed));
    let mut message: String = match usable(case).next() {
        None => case.backends.first().map(|_| "No address is ready".into())?,
        Some(_) => format!(
            "No address is ready for {}",
            ports_without(case, case.backends.iter(), |backend| backend.is_usable())?
        ),
    };
    if case.spec.publish_not_ready_addresses {
        message += ", and publishNotReadyAddresses has no effect without a selector";
    }
    let remedy = match case.backends.iter().find(|backend| !backend.is_usable())?.origin {
        Origin::Endpoints if !is_probed => {
            "Move those that should get traffic from notReadyAddresses to addresses.".into()
        }
        Origin::Endpoints | Origin::Annotation => "See to the backends that fail their probe.".into(),
        slice => format!("In {slice}, set conditions.ready on those that should get traffic."),
    };
    Some(Severity::Error.finding("NoReadyAddress", message, remedy))
}

fn only_terminating(case: &Case<'_>) -> Option<Finding> {
    let ports = ports_without(case, usable(case), |backend| backend.endpoint.is_ready())?;
    let message = format!("Only terminating addresses are left for {ports}");
    Some(Severity::Warning.finding(
        "OnlyTerminatingAddresses",
        message,
        "Add a ready address before they go.",
    ))
}

/// Of two entries for one address and port, kube-proxy keeps whichever it meets first.
fn undecided(case: &Case<'_>) -> Option<Finding> {
    let ready: Routes<'_> = usable(case).map(|backend| backend.route).collect();
    let doubted = || {
        case.backends
            .iter()
            .filter(|backend| !backend.is_usable() && ready.contains(&backend.route))
    };
    let routes = listing(doubted().map(|backend| backend.route))?;
    let origins = listing(doubted().map(|backend| backend.origin.to_string()))?;
    let message = format!("Listed both as ready and as not ready, of which each kube-proxy may take either: {routes}");
    let remedy = format!("If they should get traffic, mark them ready in {origins} too.");
    Some(Severity::Warning.finding("ConflictingReadiness", message, remedy))
}

fn cluster_ips(case: &Case<'_>) -> Option<Finding> {
    let owned = || usable(case).filter_map(|backend| case.snapshot.cluster_ips.get_key_value(&backend.route.ip));
    let ips = listing(owned().map(|(ip, service)| format!("{ip} of {service}")))?;
    let message = format!("kube-proxy does not follow a backend that is itself a cluster IP: {ips}");
    let remedy = "Put the real backends' addresses in its place, or have clients use that Service's own name.";
    Some(Severity::Error.finding("ClusterIPBackend", message, remedy))
}

/// kube-proxy goes by a kind of hint only if all ready addresses of a port and family have it.
fn partial_hints(case: &Case<'_>) -> Option<Finding> {
    let ready = || case.backends.iter().filter(|backend| backend.endpoint.is_ready());
    let pool = |backend: &Backend<'_>| {
        (
            backend.route.ip.is_ipv4(),
            backend.route.port.map(|(name, _)| name.to_owned()),
        )
    };
    let (kind, unhinted) = ["forZones", "forNodes"].into_iter().find_map(|kind| {
        let has = |hints: &Placement| {
            !if kind == "forZones" {
                &hints.for_zones
            } else {
                &hints.for_nodes
            }
            .is_empty()
        };
        let is_hinted = |backend: &&Backend<'_>| backend.endpoint.placement.as_deref().is_some_and(has);
        let hinted: HashSet<_> = ready().filter(is_hinted).map(pool).collect();
        let lacking =
            ready().filter(|backend| !hinted.is_empty() && !is_hinted(backend) && hinted.contains(&pool(backend)));
        Some((kind, listing(lacking.map(|backend| backend.route.ip))?))
    })?;
    let message = format!("kube-proxy passes over the {kind} hints of all addresses, as these have none: {unhinted}");
    let remedy = "Give them hints too. The controller makes those from a Node's zone, or from --zone-cidr.";
    Some(Severity::Warning.finding("IncompleteHints", message, remedy))
}

fn not_local(case: &Case<'_>, policy: &str) -> Option<Finding> {
    let nodes = &case.snapshot.nodes;
    let is_on_a_node = |backend: &Backend<'_>| match backend.endpoint.address.node_name() {
        "" => false,
        name => !nodes.is_complete || nodes.zones.contains_key(name),
    };
    let routes = listing(
        usable(case)
            .filter(|backend| !is_on_a_node(backend))
            .map(|backend| backend.route),
    )?;
    let traffic = if policy.starts_with("internal") {
        "from within the cluster"
    } else {
        "from outside"
    };
    let is_dropped = ports_without(case, usable(case), is_on_a_node).is_some();
    let (severity, effect) = if is_dropped {
        (Severity::Error, "is dropped")
    } else {
        (Severity::Warning, "passes them over")
    };
    let message = format!("No nodeName puts {routes} on a Node, so under {policy}: Local traffic {traffic} {effect}");
    let remedy = case.with_kubectl(
        "Give each address the nodeName of the Node that it runs on. For backends elsewhere, set the policy to Cluster",
        &format!(
            r#"patch service {} -p '{{"spec":{{"{policy}":"Cluster"}}}}'"#,
            case.key.name()
        ),
    );
    Some(severity.finding("LocalPolicyWithoutNode", message, remedy))
}

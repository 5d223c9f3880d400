//! Ports of the Service that get no backends, or not the intended ones, and ports of slices that are passed over.

use super::{
    Case, Finding, Severity,
    finding::listing,
    routes::{Source, first_ip},
    spec::ServicePort,
};
use std::{collections::HashSet, net::IpAddr};

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let read: Vec<&Source<'_>> = case.sources.iter().filter(|source| source.is_read(case.spec)).collect();
    if case.spec.is_headless() || read.is_empty() {
        return Vec::new();
    }
    let mut findings: Vec<Finding> = Vec::from_iter(unnamed(case, &read));
    for port in &case.spec.ports {
        findings.extend(read.iter().filter_map(|source| passed_over(case, source, port)));
    }
    if findings.is_empty() {
        let served: HashSet<IpAddr> = case.backends.iter().map(|backend| backend.route.ip).collect();
        findings.extend(read.iter().filter_map(|source| unreached(case, source, &served)));
    }
    findings.extend(case.spec.ports.iter().filter_map(|port| ignored_target(case, port)));
    findings
}

fn unnamed(case: &Case<'_>, read: &[&Source<'_>]) -> Option<Finding> {
    let offered = || read.iter().flat_map(|source| &source.content.ports);
    let names: HashSet<&str> = offered().map(|port| &*port.name).collect();
    let unserved = || {
        case.spec
            .ports
            .iter()
            .filter(|port| !names.contains(port.name.as_str()))
    };
    let ports = listing(unserved().map(ServicePort::to_string))?;
    let origins = listing(read.iter().map(|source| source.origin.to_string()))?;
    let message = format!(
        "Traffic to {ports} goes nowhere. Ports are paired by name, and those in {origins} are: {}",
        listing(offered()).unwrap_or("none".into())
    );
    let is_only_port = case.spec.ports.len() == 1 && names.len() == 1;
    // Only a port that carries nothing may be renamed.
    let spare = || offered().filter(|other| case.spec.ports.iter().all(|own| own.name != *other.name));
    let steps = unserved().map(|port| {
        let naming = if port.name.is_empty() {
            "no name".into()
        } else {
            format!("the name {:?}", port.name)
        };
        match spare().find(|other| is_only_port || port.seems_to_mean(other)) {
            Some(other) => format!("give the port {other} {naming}"),
            None => format!("add a port with {naming}"),
        }
    });
    Some(Severity::Error.finding(
        "PortNameMismatch",
        message,
        format!("In {origins}, {}.", listing(steps)?),
    ))
}

fn passed_over(case: &Case<'_>, source: &Source<'_>, port: &ServicePort) -> Option<Finding> {
    let namesake = source.content.ports.iter().find(|other| *other.name == port.name)?;
    let origin = source.origin;
    let (reason, problem, remedy) = if *namesake.protocol != *port.protocol() {
        let remedy = format!("Set that port's protocol to {} in {origin}.", port.protocol());
        ("PortProtocolMismatch", "has another protocol", remedy)
    } else if namesake.port.unwrap_or(0) == 0 {
        (
            "PortWithoutNumber",
            "has no number",
            format!("Give that port the backends' number in {origin}."),
        )
    } else {
        return None;
    };
    let is_served = case.backends.iter().any(|backend| backend.is_on(&port.name));
    let severity = if is_served { Severity::Warning } else { Severity::Error };
    Some(severity.finding(
        reason,
        format!("Traffic to {port} passes over {origin}, where {namesake} {problem}"),
        remedy,
    ))
}

/// A port that the Service does not offer is harmless, unless an address has no other.
fn unreached(case: &Case<'_>, source: &Source<'_>, served: &HashSet<IpAddr>) -> Option<Finding> {
    source.matching_ports(case.spec).next().is_none().then_some(())?;
    let ips = listing(
        source
            .content
            .endpoints
            .iter()
            .filter_map(first_ip)
            .filter(|ip| !served.contains(ip)),
    )?;
    let (origin, ports) = (source.origin, listing(&source.content.ports).unwrap_or("none".into()));
    let message = format!("No traffic goes to {ips}, as the Service has none of the ports given in {origin}: {ports}");
    let remedy = format!("To use them, list them in {origin} with a port named as one of the Service's.");
    Some(Severity::Warning.finding("UnmatchedPorts", message, remedy))
}

fn ignored_target(case: &Case<'_>, port: &ServicePort) -> Option<Finding> {
    let target = port.chosen_target()?;
    let backends = || case.backends.iter().filter(|backend| backend.is_on(&port.name));
    let numbers = || backends().filter_map(|backend| Some(i32::from(backend.route.port?.1)));
    if numbers().any(|number| number == target) {
        return None;
    }
    let (used, origins) = (
        listing(numbers())?,
        listing(backends().map(|backend| backend.origin.to_string()))?,
    );
    let message = format!(
        "The targetPort {target} of {port} has no effect without a selector. Traffic goes to port {used}, as in {origins}"
    );
    let remedy = format!(
        "If the backends answer on {used}, remove the targetPort, which moves no traffic. Only if they do not, \
         write {target} in {origins}."
    );
    Some(Severity::Warning.finding("TargetPortIgnored", message, remedy))
}

//! Declared addresses and probes that do not take effect.

use super::{Case, Finding, Mirroring, Severity::Warning, finding::listing};
use crate::core::{
    mirror::Rules,
    model::well_known::{ADDRESSES, INSTANCE, PROBE},
};

/// An allow list binds every Service of the controller.
const ALLOW_LIST: &str = "and an allow list under which `diff` shows no removal";

/// A Service without any address is left to `missing`.
pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let Some(annotations) = case.objects.annotations().filter(|_| !case.sources.is_empty()) else {
        return Vec::new();
    };
    // Where nothing fails, slices do not show whether a controller with unknown options probes.
    let knows_options = case.mirrorings.iter().any(|mirroring| !mirroring.controller.is_assumed);
    let is_off = |is_on: fn(&Rules) -> bool| knows_options && !claimants(case).any(|it| is_on(it.rules));

    let mut findings: Vec<Finding> = claimants(case)
        .filter_map(|mirroring| empty_names(case, mirroring))
        .collect();
    if annotations.addresses.is_some() && is_off(|rules| rules.declared_addresses) {
        findings.push(declared_off(case));
    }
    if annotations.probe.is_some() && is_off(|rules| rules.probes) {
        let message = format!("It has the annotation {PROBE}, but no controller probes its addresses");
        let remedy = format!("Have it mirrored by a controller with --probes, {ALLOW_LIST}.");
        findings.push(Warning.finding("ProbesOff", message, remedy));
    }
    findings
}

fn claimants<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Mirroring<'a>> {
    case.mirrorings
        .iter()
        .filter(|mirroring| mirroring.exclusion().is_none())
}

pub fn declared_off(case: &Case<'_>) -> Finding {
    let message = format!("It has the annotation {ADDRESSES}, but no controller is known to read that");
    let able = case
        .mirrorings
        .iter()
        .filter(|mirroring| mirroring.rules.declared_addresses);
    let remedy = match able.filter_map(|mirroring| mirroring.rules.instance.as_ref()).next() {
        // Another instance may hold routes of a Service that has some.
        Some(instance) if case.sources.is_empty() => case.with_kubectl(
            &format!("The instance {instance} would, so give the Service to it"),
            &format!("label --overwrite service {} {INSTANCE}={instance}", case.key.name()),
        ),
        _ => format!("Have it claimed by a controller with --declared-addresses, {ALLOW_LIST}."),
    };
    case.severity_of_loss().finding("DeclaredAddressesOff", message, remedy)
}

fn empty_names(case: &Case<'_>, mirroring: &Mirroring<'_>) -> Option<Finding> {
    let record = mirroring.record();
    let names = listing(
        record
            .names
            .iter()
            .filter(|(_, ips)| ips.is_empty())
            .map(|(name, _)| name),
    )?;
    let message = format!("These declared names have no address in the slices: {names}");
    let remedy = format!(
        "Make sure that they resolve to allowed addresses. `explain {}` shows why not.",
        case.key
    );
    Some(Warning.finding("NameWithoutAddresses", message, remedy))
}

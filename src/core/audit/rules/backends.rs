//! Declared addresses and probes that do not take effect.

use crate::core::{
    audit::{Finding, Mirroring, Severity, case::Case, listing},
    model::well_known::{ADDRESSES, INSTANCE, PROBE},
};

/// An allow list binds every Service of the controller, so a new one can remove addresses.
const ALLOW_LIST: &str = "and an allow list under which `diff` shows no removal";

pub fn judge(case: &Case<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let Some(annotations) = case.objects.annotations() else {
        return findings;
    };
    // The checks in `missing` report a Service without any address.
    if case.slices.is_empty() {
        return findings;
    }
    let claimants: Vec<&Mirroring<'_>> = case.mirrorings.iter().filter(|it| it.exclusion().is_none()).collect();
    for mirroring in &claimants {
        findings.extend(names_without_addresses(case, mirroring));
    }
    // While no probe fails, the slices do not show whether a controller with unknown options sends any.
    if case.mirrorings.iter().all(|it| it.controller.is_assumed) {
        return findings;
    }
    if annotations.addresses.is_some() && !claimants.iter().any(|it| it.rules.declared_addresses) {
        findings.push(declared_addresses_off(case));
    }
    if annotations.probe.is_some() && !claimants.iter().any(|it| it.rules.probes) {
        let message = format!("It has the annotation {PROBE}, but no controller probes its addresses");
        let remedy = format!("Have it mirrored by a controller with --probes, {ALLOW_LIST}.");
        findings.push(Severity::Warning.finding("ProbesOff", message, remedy));
    }
    findings
}

pub fn declared_addresses_off(case: &Case<'_>) -> Finding {
    let message = format!("It has the annotation {ADDRESSES}, but no controller is known to read that");
    let able = case.mirrorings.iter().filter(|it| it.rules.declared_addresses);
    let instance: Option<&String> = able.filter_map(|it| it.rules.instance.as_ref()).next();
    let remedy = match instance {
        // If the Service has slices, a new label could take them from the instance that holds them.
        Some(instance) if case.slices.is_empty() => case.with_kubectl(
            &format!("The instance {instance} would, so give the Service the label {INSTANCE}={instance}"),
            &format!("label --overwrite service {} {INSTANCE}={instance}", case.key.name()),
        ),
        _ => format!("Have it claimed by a controller with --declared-addresses, {ALLOW_LIST}."),
    };
    case.severity_of_loss().finding("DeclaredAddressesOff", message, remedy)
}

fn names_without_addresses(case: &Case<'_>, mirroring: &Mirroring<'_>) -> Option<Finding> {
    let record = mirroring.record();
    let empty = record.names.iter().filter(|(_, ips)| ips.is_empty());
    let names = listing(empty.map(|(name, _)| name))?;
    let message = format!("These declared names have no address in the slices: {names}");
    let key = case.key;
    let remedy = format!("Make sure that they resolve to allowed addresses. `explain {key}` shows why not.");
    Some(Severity::Warning.finding("NameWithoutAddresses", message, remedy))
}

//! Where a Service's addresses come from, and which of them are ready.
//!
//! The sources are its Endpoints and, failing those, the [`entries`] of its addresses annotation, which
//! [`resolve`] turns into IPs. Either way they become subsets, and grouping and planning treat all subsets alike.
//! The callers of [`declaration`] are the other places that must know of a source: eligibility and ownership.
//!
//! [`targets`] says where each address is probed, [`assessment`] gathers the verdicts, and [`readiness`] decides.

mod assessment;
mod entries;
mod ignored;
mod probe_spec;
mod readiness;
mod record;
mod report;
mod resolve;
mod servers;
mod targets;
#[cfg(test)]
mod tests;

pub use ignored::ignored_annotations;
pub use readiness::Role;
pub use record::BackendRecord;
pub use report::BackendReport;

use super::{Availability, Input, NamespacePolicy, Reason, Rules, Warning, eligible};
use crate::core::model::{
    BackendAnnotations, Checks, Endpoint, Family, Port, Probing, Service, Subset,
    well_known::{ADDRESSES, INSTANCE, PROBE, ROLE, WHEN_ALL_FAIL},
};
use assessment::{Assessment, Assessor};
use probe_spec::ProbeSpec;
use readiness::ReadinessOptions;
use resolve::{EntryResolver, Found};
use serde::de::DeserializeOwned;
use servers::Server;
use std::{
    borrow::Cow,
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};
use targets::ProbeTargets;

#[derive(Default)]
pub struct Backends<'a> {
    pub subsets: Cow<'a, [Subset]>,
    /// The zones that entries give.
    pub zones: HashMap<IpAddr, Box<str>>,
    pub checks: Checks,
    /// This is `None` unless the Service is probed or declares its addresses.
    pub report: Option<BackendReport>,
    pub warnings: Vec<Warning>,
    /// The policy has refused a port or a name.
    pub has_refusals: bool,
    names: BackendRecord,
    targets: ProbeTargets,
    assessment: Assessment,
}

/// The text of the Service's addresses annotation, if that counts.
pub fn declaration<'a>(service: &'a Service, rules: &Rules) -> Option<&'a str> {
    let annotations = service.backends.as_ref()?;
    if !rules.declared_addresses || service.has_selector && !service.adds_to_selector() {
        return None;
    }
    annotations.addresses.as_deref()
}

impl<'a> Backends<'a> {
    /// The error is about an annotation that cannot be understood.
    pub fn new(input: &Input<'a>, policy: &NamespacePolicy<'_>, rules: &Rules) -> Result<Self, Warning> {
        let mut backends = Self::default();
        if let Some(endpoints) = input.endpoints {
            backends.subsets = Cow::Borrowed(&endpoints.subsets);
        }
        let Some(annotations) = input.service.backends.as_deref() else {
            backends.remove_refused_ports(policy);
            return Ok(backends);
        };
        let probe = probe_of(annotations, rules)?;
        let mut servers: Vec<Server> = Vec::new();
        if let Some(text) = declaration(input.service, rules) {
            backends.report = Some(BackendReport::default());
            servers = backends.add_declared(text, annotations, input, policy, rules)?;
        }
        backends.remove_refused_ports(policy);
        servers.retain(|server| !backends.subsets[server.subset].ready.is_empty());
        if input.endpoints.is_some() && probe.is_some() {
            servers = servers::of_endpoints(&backends.subsets, policy);
        }
        backends.assess(&servers, probe, input, policy);
        Ok(backends)
    }

    /// The conditions of an address that the subset at this index calls ready.
    pub fn availability(&self, subset: usize, ip: IpAddr) -> Availability {
        let found = self.assessment.availability.get(&(subset, ip));
        found.copied().unwrap_or(Availability::Ready)
    }

    /// The record of a slice with these endpoints and ports, if there is anything to record.
    pub fn record<'b>(&self, endpoints: impl Iterator<Item = &'b Endpoint>, ports: &[Port]) -> Option<String> {
        self.report.as_ref()?;
        let ips: Vec<IpAddr> = endpoints.filter_map(|endpoint| endpoint.address.ip()).collect();
        let mut record = self.names.part_about(&HashSet::from_iter(ips.iter().copied()), ports);
        for ip in BTreeSet::from_iter(ips) {
            let target = self.targets.of(ip, ports);
            let Some(assessed) = target.and_then(|target| self.assessment.probed.get(&target)) else {
                continue;
            };
            if let Some(failure) = &assessed.failure {
                record.note_failure(ip, failure);
            }
            if assessed.is_other_primary {
                record.other_primaries.insert(ip);
            }
        }
        record.to_json()
    }

    /// Returns no servers while Endpoints win.
    fn add_declared(
        &mut self,
        text: &str,
        annotations: &BackendAnnotations,
        input: &Input<'_>,
        policy: &NamespacePolicy<'_>,
        rules: &Rules,
    ) -> Result<Vec<Server>, Warning> {
        let entries = entries::parse(text, &annotations.ports).map_err(|mistake| invalid(ADDRESSES, &mistake))?;
        // A manifest has no families until the API server gives it some.
        let families: &[Family] = match &*input.service.families {
            [] => &[Family::IPv4, Family::IPv6],
            families => families,
        };
        let resolver = EntryResolver {
            entries: &entries,
            families,
            earlier: &BackendRecord::of(input.slices),
            input,
            policy,
        };
        let mut resolved = resolver.resolve();
        // Names are resolved even while Endpoints win, so that they are known when those are deleted.
        self.checks.queries = resolved.queries;
        self.checks.hints = resolved.hints;
        self.report.get_or_insert_default().failing_names = resolved.failures.len();

        let failures = resolved.failures.iter().map(|(name, cause)| format!("{name}: {cause}"));
        let lead = "These names cannot be resolved, so their last addresses stay";
        self.warn(Reason::LookupFailed, lead, failures);
        let lead = "The address policy refuses these names, so they are not looked up";
        self.has_refusals = !resolved.refused.is_empty();
        self.warn(Reason::NameNotAllowed, lead, resolved.refused.iter());
        let is_of_other_family = |found: &mut Found<'_>| !families.contains(&Family::of(found.ip));
        let unused: BTreeSet<IpAddr> = resolved
            .found
            .extract_if(.., is_of_other_family)
            .map(|it| it.ip)
            .collect();
        let lead = "These declared addresses are not of the Service's IP families, so they are left out";
        self.warn(Reason::IpFamilyMismatch, lead, unused.iter());

        if input.endpoints.is_some() {
            self.warnings.push(overridden(&resolved.found, input, policy, rules));
            return Ok(Vec::new());
        }
        for found in resolved.found.iter().rev() {
            if let Some(zone) = &found.entry.zone {
                self.zones.insert(found.ip, zone.clone());
            }
        }
        let (subsets, servers) = servers::of_entries(&resolved.found, policy);
        self.subsets = subsets.into();
        self.names = resolved.record;
        Ok(servers)
    }

    fn remove_refused_ports(&mut self, policy: &NamespacePolicy<'_>) {
        if policy.limits_ports() {
            let refused = servers::remove_refused_ports(self.subsets.to_mut(), policy);
            self.has_refusals |= !refused.is_empty();
            let lead = "The address policy refuses these ports, so they are left out";
            self.warn(Reason::PortNotAllowed, lead, refused.iter());
        }
    }

    fn assess(
        &mut self,
        servers: &[Server],
        probe: Option<(ProbeSpec, ReadinessOptions)>,
        input: &Input<'_>,
        policy: &NamespacePolicy<'_>,
    ) {
        let mut options = ReadinessOptions::default();
        if let Some((spec, given)) = &probe {
            let (targets, warnings) = ProbeTargets::new(spec, servers, &self.subsets, policy);
            self.targets = targets;
            self.warnings.extend(warnings);
            options = *given;
        }
        let assessor = Assessor {
            servers,
            subsets: &self.subsets,
            targets: &self.targets,
            options,
            input,
        };
        self.assessment = assessor.assess();
        let Some((spec, _)) = probe else { return };

        let probed = &self.assessment.probed;
        let report = self.report.get_or_insert_default();
        self.warnings.extend(report.add_probes(probed, &self.targets, options));
        if !probed.is_empty() {
            self.checks.probing = Some(Probing {
                probe: Arc::new(spec.probe),
                targets: probed.values().map(|assessed| assessed.target.clone()).collect(),
            });
        }
    }

    fn warn(&mut self, reason: Reason, lead: &str, items: impl Iterator<Item = impl ToString>) {
        let items: Vec<String> = items.map(|item| item.to_string()).collect();
        let warning = Warning::listing(reason, lead, items.iter().map(String::as_str));
        self.warnings.extend(warning);
    }
}

/// The Warning says if deleting the Endpoints would leave the Service without addresses.
fn overridden(declared: &[Found<'_>], input: &Input<'_>, policy: &NamespacePolicy<'_>, rules: &Rules) -> Warning {
    let next = if eligible(input.key, Some(input.service), None, rules).is_err() {
        format!("Before you delete them, give the Service their label {INSTANCE}, or the claim goes with them")
    } else if !declared.is_empty() && !declared.iter().any(|found| policy.admits_explicitly(found.ip)) {
        "Do not delete them yet, as no allow list covers any declared address".into()
    } else {
        "That ends when they are deleted".into()
    };
    let message = format!("The Service has both Endpoints and the annotation {ADDRESSES}. The Endpoints win. {next}");
    Warning {
        reason: Reason::DeclaredAddressesIgnored,
        message,
    }
}

fn probe_of(annotations: &BackendAnnotations, rules: &Rules) -> Result<Option<(ProbeSpec, ReadinessOptions)>, Warning> {
    let Some(text) = annotations.probe.as_deref().filter(|_| rules.probes) else {
        return Ok(None);
    };
    let spec = ProbeSpec::parse(text, &annotations.ports).map_err(|mistake| invalid(PROBE, &mistake))?;
    let drops_when_all_fail = match annotations.options.get(WHEN_ALL_FAIL).map(str::trim) {
        None | Some("keep") => false,
        Some("drop") => true,
        Some(other) => {
            return Err(invalid(
                WHEN_ALL_FAIL,
                &format!("{other:?} is neither \"keep\" nor \"drop\""),
            ));
        }
    };
    let role = match annotations.options.get(ROLE).map(str::trim) {
        None => None,
        Some("primary") => Some(Role::Primary),
        Some("replica") => Some(Role::Replica),
        Some(other) => {
            return Err(invalid(
                ROLE,
                &format!("{other:?} is neither \"primary\" nor \"replica\""),
            ));
        }
    };
    let options = ReadinessOptions {
        role,
        drops_when_all_fail,
    };
    Ok(Some((spec, options)))
}

fn read_yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_saphyr::from_str(text).map_err(|error| {
        let error = error.without_snippet();
        error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
    })
}

fn invalid(annotation: &str, mistake: &str) -> Warning {
    const MAX_QUOTE: usize = 500;
    let mistake = &mistake[..mistake.floor_char_boundary(MAX_QUOTE)];
    let message =
        format!("The Service's annotation {annotation} is not valid, so the slices stay as they are: {mistake}");
    Warning {
        reason: Reason::InvalidAnnotation,
        message,
    }
}

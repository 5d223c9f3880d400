//! What a Service's slices should hold.

use super::{
    Group, Lookups, Reason, Rules, SkipReason, Switchover, Warning,
    backends::{BackendReport, Backends, Role, declaration},
    groups::{DistinctAddresses, Skipped, groups},
    metadata::Metadata,
};
use crate::core::model::{Checks, Endpoints, Key, Owner, Service, Slice, well_known};
use foldhash::HashSet;
use std::{collections::BTreeSet, sync::Arc};

pub struct Input<'a> {
    pub key: &'a Key,
    pub service: &'a Service,
    /// Missing if the Service declares its addresses.
    pub endpoints: Option<&'a Endpoints>,
    /// Lookups and probes go on from what these remember.
    pub slices: &'a [Arc<Slice>],
    pub lookups: &'a dyn Lookups,
}

pub struct Desired<'a> {
    pub key: &'a Key,
    pub(super) owning: OwningObject<'a>,
    /// Sorted by family and ports, and no two have both in common.
    pub groups: Vec<Group>,
    pub skipped: BTreeSet<Skipped>,
    pub warnings: Vec<Warning>,
    pub checks: Checks,
    pub switchover: Switchover,
    pub(super) metadata: Metadata<'a>,
    pub(super) backends: Backends<'a>,
}

/// The object that owns the slices.
pub(super) struct OwningObject<'a> {
    pub uid: &'a str,
    pub owner: Owner,
    pub terminating: bool,
}

impl<'a> OwningObject<'a> {
    /// A Service that declares addresses owns its slices even while Endpoints win. Otherwise the
    /// garbage collector would take them away when the Endpoints are deleted.
    fn of(input: &Input<'a>, rules: &Rules) -> Self {
        match input.endpoints.filter(|_| declaration(input.service, rules).is_none()) {
            Some(Endpoints { uid, terminating, .. }) => Self {
                uid,
                owner: Owner::Endpoints(uid.clone()),
                terminating: *terminating,
            },
            None => Self {
                uid: &input.service.uid,
                owner: Owner::service(input.key.name(), &input.service.uid),
                terminating: input
                    .service
                    .backends
                    .as_ref()
                    .is_some_and(|backends| backends.terminating),
            },
        }
    }
}

fn too_many_slices(limit: String) -> Warning {
    let message =
        format!("These Endpoints need more than {limit} (--max-slices-per-service), so none is made or changed");
    Warning {
        reason: Reason::TooManyAddressesToMirror,
        message,
    }
}

impl<'a> Desired<'a> {
    /// The error says why the slices must stay as they are.
    pub fn new(input: &Input<'a>, rules: &'a Rules) -> Result<Self, Warning> {
        let policy = rules.address_policy.of(input.key.namespace());
        let mut backends = Backends::new(input, &policy, rules)?;
        let distinct = DistinctAddresses::new(&backends.subsets, input, &policy);
        let metadata = Metadata::new(input, rules);
        let groups = groups(&distinct, &backends, input, rules)
            .ok_or_else(|| too_many_slices(format!("{} EndpointSlices", rules.max_slices_per_service)))?;
        // Slices repeat metadata, ports and addresses, so a small object could fill every watcher's memory.
        let bytes: usize = groups.iter().map(|group| group.bytes(metadata.bytes(), rules)).sum();
        if bytes > rules.max_bytes_per_service() {
            return Err(too_many_slices(format!(
                "{} MiB of EndpointSlices",
                rules.max_bytes_per_service() >> 20
            )));
        }
        let hostnames = "Only the first hostname of an address is mirrored, which leaves out";
        let hostname_warning = Warning::listing(Reason::ConflictingHostnames, hostnames, distinct.lost_hostnames);
        let skipped = distinct.skipped;
        let mut switchover = Switchover::default();
        if let Some(report) = &mut backends.report {
            report.count_addresses(&groups);
            switchover = Switchover::new(&groups, input.slices, report.role == Some(Role::Primary));
        }
        let mut desired = Self {
            key: input.key,
            owning: OwningObject::of(input, rules),
            groups,
            skipped,
            warnings: std::mem::take(&mut backends.warnings),
            checks: std::mem::take(&mut backends.checks),
            switchover,
            metadata,
            backends,
        };
        let warnings = [
            desired.skip_warning(SkipReason::InvalidIp, Reason::InvalidIpAddress),
            desired.skip_warning(SkipReason::Policy, Reason::AddressNotAllowed),
            hostname_warning,
            desired.port_name_warning(input.service),
            desired.metadata.size_warning(),
            skip_mirror_warning(input, rules),
        ];
        desired.warnings.extend(warnings.into_iter().flatten());
        Ok(desired)
    }

    /// The address policy has left the Service without an address.
    pub fn is_emptied_by_policy(&self) -> bool {
        let has_refusals = self.backends.has_refusals || self.skipped_for(SkipReason::Policy).next().is_some();
        self.groups.is_empty() && has_refusals
    }

    /// This is `None` unless the Service is probed or declares its addresses.
    pub fn backend_report(&self) -> Option<&BackendReport> {
        self.backends.report.as_ref()
    }

    pub fn skipped_for(&self, reason: SkipReason) -> impl Iterator<Item = &str> {
        self.skipped
            .iter()
            .filter(move |skipped| skipped.reason == reason)
            .map(|skipped| skipped.address.as_str())
    }

    /// For those who list `skipped` in full, and so do not need the Warnings that sum it up.
    pub fn warnings_besides_skips(&self) -> impl Iterator<Item = &Warning> {
        self.warnings
            .iter()
            .filter(|warning| !matches!(warning.reason, Reason::InvalidIpAddress | Reason::AddressNotAllowed))
    }

    fn skip_warning(&self, skip: SkipReason, reason: Reason) -> Option<Warning> {
        self.skipped_for(skip).next()?;
        Warning::listing(
            reason,
            &format!("Not mirrored, {}", skip.explanation()),
            self.skipped_for(skip),
        )
    }

    fn port_name_warning(&self, service: &Service) -> Option<Warning> {
        self.groups.first()?;
        let served: HashSet<&str> = self
            .groups
            .iter()
            .flat_map(|group| &group.ports)
            .map(|port| &*port.name)
            .collect();
        let unserved = service
            .port_names
            .iter()
            .map(|name| &**name)
            .filter(|name| !served.contains(name));
        let lead = "No Endpoints port has the name of these Service ports, so their traffic goes nowhere";
        Warning::listing(Reason::PortNameMismatch, lead, unserved)
    }
}

fn skip_mirror_warning(input: &Input<'_>, rules: &Rules) -> Option<Warning> {
    let instance = rules.instance.as_deref()?;
    if input.endpoints?.labels.get(well_known::SKIP_MIRROR) == Some("true") {
        return None;
    }
    let remedy = if input.service.releasing.as_deref() == Some(instance) {
        "That is part of a release, which `release` finishes and `adopt` cancels".into()
    } else {
        format!(
            "Label them {}=true to keep the default one away",
            well_known::SKIP_MIRROR
        )
    };
    Some(Warning {
        reason: Reason::SkipMirrorMissing,
        message: format!(
            "Both the instance {instance:?} and the cluster's default mirroring controller mirror these \
             Endpoints, so the address policy and probes do not hold. {remedy}"
        ),
    })
}

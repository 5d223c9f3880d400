//! Where a Service's addresses come from, and which of them are healthy.
//!
//! The sources are its Endpoints and, failing those, its [`declared`] addresses. A new source goes
//! into [`Backends::new`], as subsets, and grouping and planning then treat its addresses like any other.
//! The callers of [`declaration`] are the other places that must know of it: eligibility and ownership.

mod declared;
mod probe_spec;
mod readiness;
mod record;

pub use readiness::ProbeCounts;
pub use record::BackendRecord;

use super::{Input, Reason, Rules, Warning, eligible};
use crate::core::model::{
    Address, BackendAnnotations, Checks, Service, Subset,
    well_known::{ADDRESSES, INSTANCE, PROBE, WHEN_ALL_FAIL},
};
use declared::Declaration;
use probe_spec::ProbeSpec;
use std::{borrow::Cow, collections::HashSet, net::IpAddr};

#[derive(Default)]
pub struct Backends<'a> {
    pub subsets: Cow<'a, [Subset]>,
    /// Addresses that are not ready because of their probe.
    pub unhealthy: HashSet<IpAddr>,
    pub record: BackendRecord,
    pub checks: Checks,
    pub probe_counts: ProbeCounts,
    pub failing_names: usize,
    pub warnings: Vec<Warning>,
}

/// The text of the Service's addresses annotation, if that counts.
pub fn declaration<'a>(service: &'a Service, rules: &Rules) -> Option<&'a str> {
    service
        .backends
        .as_ref()
        .filter(|_| rules.declared_addresses)?
        .addresses
        .as_deref()
}

impl<'a> Backends<'a> {
    /// The error is about an annotation that cannot be understood.
    pub fn new(input: &Input<'a>, rules: &Rules) -> Result<Self, Warning> {
        let mut backends = Self::default();
        if let Some(endpoints) = input.endpoints {
            backends.subsets = Cow::Borrowed(&endpoints.subsets);
        }
        let Some(annotations) = input.service.backends.as_deref() else {
            return Ok(backends);
        };
        let earlier = BackendRecord::of(input.slices);
        if let Some(text) = declaration(input.service, rules) {
            let declaration = Declaration::parse(text, annotations, &input.service.families);
            backends.add_declared(
                &declaration.map_err(|mistake| invalid(ADDRESSES, &mistake))?,
                &earlier,
                input,
                rules,
            );
        }
        if let Some(spec) = probe_spec(annotations, rules)? {
            readiness::judge(&mut backends, &spec, &earlier, input, rules);
        }
        Ok(backends)
    }

    fn add_declared(&mut self, declaration: &Declaration, earlier: &BackendRecord, input: &Input<'_>, rules: &Rules) {
        // Names are resolved even while Endpoints win, so that they are known when those are deleted.
        self.checks.queries = declaration.queries().collect();
        let resolved = declaration.resolve(earlier, input);
        self.failing_names = resolved.failures.len();
        let lead = "These names cannot be resolved, so their last addresses stay";
        self.warnings.extend(Warning::listing(
            Reason::LookupFailed,
            lead,
            resolved.failures.iter().map(String::as_str),
        ));
        self.warnings.extend(declaration.family_warning());
        if input.endpoints.is_some() {
            return self.warnings.push(overridden(&resolved.subset, input, rules));
        }
        self.subsets = vec![resolved.subset].into();
        self.record.names = resolved.by_name;
    }
}

/// It says if deleting the Endpoints would leave the Service without addresses.
fn overridden(declared: &Subset, input: &Input<'_>, rules: &Rules) -> Warning {
    let is_allowed = |ip: IpAddr| rules.address_policy.admits_explicitly(input.key.namespace(), ip);
    let next = if eligible(input.key, Some(input.service), None, rules).is_err() {
        format!("Before you delete them, give the Service their label {INSTANCE}, or the claim goes with them")
    } else if !declared.ready.is_empty() && !declared.ready.iter().filter_map(Address::ip).any(is_allowed) {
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

fn probe_spec(annotations: &BackendAnnotations, rules: &Rules) -> Result<Option<ProbeSpec>, Warning> {
    let Some(text) = annotations.probe.as_deref().filter(|_| rules.probes) else {
        return Ok(None);
    };
    let mut spec = ProbeSpec::parse(text, &annotations.ports).map_err(|mistake| invalid(PROBE, &mistake))?;
    spec.drop_when_all_fail = match annotations.when_all_fail.as_deref().map(str::trim) {
        None | Some("keep") => false,
        Some("drop") => true,
        Some(other) => {
            let mistake = format!("{other:?} is neither \"keep\" nor \"drop\"");
            return Err(invalid(WHEN_ALL_FAIL, &mistake));
        }
    };
    Ok(Some(spec))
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

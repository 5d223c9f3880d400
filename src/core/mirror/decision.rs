//! The entry to the rules: from what is known of one Service to what should happen to it.

use super::{
    Desired, Exclusion, Group, Input, Lookups, Reason, Rules, Warning, Write, declaration,
    eligibility::{is_claimed, own_endpoints},
    eligible, ignored_annotations,
    plan::plan,
};
use crate::core::model::{
    Checks, Endpoints, Key, Service, Slice,
    well_known::{INSTANCE, SKIP_MIRROR},
};
use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

pub struct Facts<'a> {
    pub key: &'a Key,
    pub service: Option<&'a Service>,
    pub endpoints: Option<&'a Endpoints>,
    /// The Service's slices that this controller manages.
    pub slices: &'a [Arc<Slice>],
    pub lookups: &'a dyn Lookups,
}

#[allow(
    clippy::large_enum_variant,
    reason = "it lives on the stack, and is nearly always the large one"
)]
pub enum Decision<'a> {
    Mirrored(Desired<'a>),
    /// Its slices are deleted.
    Excluded(Exclusion),
    /// Its slices stay as they are.
    Frozen(Warning),
}

impl<'a> Facts<'a> {
    pub fn decide(&self, rules: &'a Rules) -> Decision<'a> {
        if let Some(warning) = self.undecodable() {
            return Decision::Frozen(warning);
        }
        match eligible(self.key, self.service, self.endpoints, rules) {
            Ok(service) => self
                .desired(service, rules)
                .map_or_else(Decision::Frozen, Decision::Mirrored),
            Err(exclusion) => Decision::Excluded(exclusion),
        }
    }

    /// What the slices would hold if this controller mirrored the Service.
    pub fn desired(&self, service: &'a Service, rules: &'a Rules) -> Result<Desired<'a>, Warning> {
        let Self {
            key,
            endpoints,
            slices,
            lookups,
            ..
        } = *self;
        Desired::new(
            &Input {
                key,
                service,
                endpoints: own_endpoints(service, endpoints),
                slices,
                lookups,
            },
            rules,
        )
    }

    /// Only a controller that reads such annotations, and would mirror the Service, warns of those without effect.
    pub fn ignored_annotations(&self, rules: &Rules) -> Option<Warning> {
        let service = self.service?;
        let endpoints = own_endpoints(service, self.endpoints);
        if !rules.reads_annotations() || !is_claimed(self.key, service, endpoints, rules) {
            return None;
        }
        ignored_annotations(service, endpoints, Some(rules))
    }

    /// `taken_names` belong to slices that are not this Service's.
    pub fn plan(&self, decision: &Decision<'_>, taken_names: &[String], rules: &Rules) -> Vec<Write> {
        match decision {
            Decision::Mirrored(desired) => plan(Some(desired), self.slices, taken_names, rules),
            Decision::Excluded(_) => plan(None, self.slices, taken_names, rules),
            Decision::Frozen(_) => Vec::new(),
        }
    }

    /// A hash of what decides whose Service this is, and where its addresses come from. It is `None`
    /// if the Service alone settles that, by being absent or leaving all to its selector.
    pub fn source_hash(&self, rules: &Rules) -> Option<u64> {
        let service = self.service?;
        if service.has_selector && declaration(service, rules).is_none() {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        let labels = self
            .endpoints
            .map(|endpoints| [INSTANCE, SKIP_MIRROR].map(|label| endpoints.labels.get(label)));
        (&service.instance, &service.releasing, labels).hash(&mut hasher);
        (service.has_selector, declaration(service, rules)).hash(&mut hasher);
        Some(hasher.finish())
    }

    fn undecodable(&self) -> Option<Warning> {
        let service = self
            .service
            .and_then(|service| Some(("Service", service.defect.as_ref()?)));
        let endpoints = self
            .endpoints
            .and_then(|endpoints| Some(("Endpoints", endpoints.defect.as_ref()?)));
        let slice = self
            .slices
            .iter()
            .find_map(|slice| Some(("EndpointSlice", slice.defect.as_ref()?)));
        let (kind, defect) = service.or(endpoints).or(slice)?;
        let message = format!("The {kind} object cannot be decoded, so the slices stay as they are: {defect}");
        Some(Warning {
            reason: Reason::UndecodableObject,
            message,
        })
    }
}

impl Decision<'_> {
    pub fn groups(&self) -> &[Group] {
        if let Self::Mirrored(desired) = self {
            &desired.groups
        } else {
            &[]
        }
    }

    /// The lookups and probes to keep up. `None` leaves them as they are.
    pub fn into_checks(self) -> Option<Checks> {
        match self {
            Self::Mirrored(desired) => Some(desired.checks),
            Self::Excluded(_) => Some(Checks::default()),
            Self::Frozen(_) => None,
        }
    }

    pub fn warnings(&self) -> &[Warning] {
        match self {
            Self::Mirrored(desired) => &desired.warnings,
            Self::Excluded(_) => &[],
            Self::Frozen(warning) => std::slice::from_ref(warning),
        }
    }
}

//! Whether a Service is mirrored at all.

use super::Rules;
use crate::core::model::{
    Endpoints, Service,
    well_known::{INSTANCE, LEADER, SKIP_MIRROR},
};
use serde::Serialize;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Exclusion {
    NoService,
    HasSelector,
    NoEndpoints,
    SkipMirrorLabel,
    SkipMirrorAnnotation,
    LeaderAnnotation,
    OtherInstance,
}

pub fn eligible<'a>(
    service: Option<&'a Service>,
    endpoints: Option<&'a Endpoints>,
    rules: &Rules,
) -> Result<(&'a Service, &'a Endpoints), Exclusion> {
    let service = service.ok_or(Exclusion::NoService)?;
    if service.has_selector {
        return Err(Exclusion::HasSelector);
    }
    let endpoints = endpoints.ok_or(Exclusion::NoEndpoints)?;
    opt_out(endpoints, rules).map_or(Ok((service, endpoints)), Err)
}

/// What in the Endpoints' own metadata keeps this controller away, whatever the Service says.
pub fn opt_out(endpoints: &Endpoints, rules: &Rules) -> Option<Exclusion> {
    let addressee = endpoints.labels.get(INSTANCE);
    let skip_label = endpoints.labels.get(SKIP_MIRROR) == Some("true");
    match rules.instance.as_deref() {
        Some(name) if addressee != Some(name) => Some(Exclusion::OtherInstance),
        None if skip_label && addressee.is_some() => Some(Exclusion::OtherInstance),
        None if skip_label => Some(Exclusion::SkipMirrorLabel),
        None if endpoints.annotations.get(SKIP_MIRROR) == Some("true") => Some(Exclusion::SkipMirrorAnnotation),
        _ => endpoints.annotations.get(LEADER).map(|_| Exclusion::LeaderAnnotation),
    }
}

impl fmt::Display for Exclusion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoService => write!(formatter, "there is no Service of that name"),
            Self::HasSelector => write!(formatter, "the Service has a selector, so its slices come from its Pods"),
            Self::NoEndpoints => write!(formatter, "there is no Endpoints object of that name"),
            Self::SkipMirrorLabel => write!(formatter, "the Endpoints have the label {SKIP_MIRROR}=true"),
            Self::SkipMirrorAnnotation => write!(formatter, "the Endpoints have the annotation {SKIP_MIRROR}=true"),
            Self::LeaderAnnotation => write!(formatter, "the annotation {LEADER} marks the Endpoints as a lock"),
            Self::OtherInstance => {
                write!(formatter, "the label {INSTANCE} of the Endpoints does not name this instance")
            }
        }
    }
}

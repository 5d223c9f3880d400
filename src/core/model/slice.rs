//! The record of an EndpointSlice.

use super::{Address, Family, Key, Pairs, Port, Version, well_known::FROZEN_MANAGER};
use borsh::{BorshDeserialize, BorshSerialize};
use foldhash::quality::FixedState;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, Hash, Hasher};

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Slice {
    pub key: Key,
    pub uid: Box<str>,
    pub version: Version,
    /// The Service that its service-name label names. The name is empty without that label.
    pub service: Key,
    pub manager: Box<str>,
    pub terminating: bool,
    pub finalizers: Box<[Box<str>]>,
    pub content: Content,
    /// What this process sent, if the server stored `content` instead. Planning against what
    /// was sent is what keeps admission from causing a write loop.
    pub sent: Option<Box<Content>>,
    /// Why the object could not be decoded. Only the metadata then means anything.
    pub defect: Option<Box<str>>,
}

impl Slice {
    /// Returns what this process meant the slice to hold.
    pub fn intended(&self) -> &Content {
        self.sent.as_deref().unwrap_or(&self.content)
    }

    /// Whether `release --freeze` has left it.
    pub fn is_frozen(&self) -> bool {
        &*self.manager == FROZEN_MANAGER
    }

    #[cfg(test)]
    pub fn is_same_revision(&self, other: &Self) -> bool {
        self.revision() == other.revision()
    }

    pub fn revision(&self) -> Revision {
        let metadata = (&self.service, &self.manager, self.terminating, &self.finalizers);
        Revision(FixedState::default().hash_one((&self.uid, self.version, metadata, &self.content)))
    }
}

/// A hash that tells the states of slices apart. A version alone does not, as a restored etcd issues versions twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(u64);

/// The part of a slice that mirroring decides.
#[derive(Clone, Debug, Default, PartialEq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Content {
    pub family: Family,
    /// These leave out the service-name and managed-by labels.
    pub labels: Pairs,
    pub annotations: Pairs,
    pub owner: Owner,
    /// The ports are sorted.
    pub ports: Box<[Port]>,
    pub endpoints: Box<[Endpoint]>,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub enum Owner {
    /// The one reference that a mirrored slice has: to the Endpoints of its Service, with this UID.
    Endpoints(Box<str>),
    Other(
        #[borsh(
            serialize_with = "super::as_json::serialize",
            deserialize_with = "super::as_json::deserialize"
        )]
        Box<[OwnerReference]>,
    ),
}

impl Hash for Owner {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Self::Endpoints(uid) => uid.hash(hasher),
            Self::Other(references) => {
                for owner in references {
                    (&owner.kind, &owner.name, &owner.uid, owner.controller).hash(hasher);
                }
            }
        }
    }
}

impl Default for Owner {
    fn default() -> Self {
        Self::Other(Box::default())
    }
}

impl Owner {
    pub fn from_references(references: Vec<OwnerReference>, service_name: &str) -> Self {
        let is_to_endpoints = |it: &OwnerReference| {
            (&*it.api_version, &*it.kind, &*it.name) == ("v1", "Endpoints", service_name)
                && (it.controller, it.block_owner_deletion) == (Some(true), Some(true))
        };
        match references.as_slice() {
            [only] if is_to_endpoints(only) => Self::Endpoints(only.uid.as_str().into()),
            _ => Self::Other(references.into()),
        }
    }

    /// Blocking its deletion would take a right on `services/finalizers`.
    pub fn service(name: &str, uid: &str) -> Self {
        let reference = OwnerReference {
            kind: "Service".into(),
            block_owner_deletion: None,
            ..endpoints_reference(name, uid)
        };
        Self::Other(Box::new([reference]))
    }

    pub fn references(&self, service_name: &str) -> Vec<OwnerReference> {
        match self {
            Self::Endpoints(uid) => vec![endpoints_reference(service_name, uid)],
            Self::Other(references) => references.to_vec(),
        }
    }
}

fn endpoints_reference(name: &str, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: "v1".into(),
        kind: "Endpoints".into(),
        name: name.into(),
        uid: uid.into(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Endpoint {
    pub address: Address,
    pub conditions: Conditions,
    pub placement: Option<Box<Placement>>,
}

impl Endpoint {
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.conditions == other.conditions
            && self.placement == other.placement
            && self.address.is_equivalent(&other.address)
    }

    /// Consumers take an unset condition as ready.
    pub fn is_ready(&self) -> bool {
        self.conditions.ready != Some(false)
    }

    /// It is ready, or drains and still takes traffic.
    pub fn is_serving(&self) -> bool {
        self.is_ready() || self.conditions.serving == Some(true)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, BorshSerialize, BorshDeserialize,
)]
pub struct Conditions {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terminating: Option<bool>,
}

/// An endpoint's zone and routing hints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Placement {
    pub zone: Option<Box<str>>,
    pub for_zones: Box<[Box<str>]>,
    pub for_nodes: Box<[Box<str>]>,
}

impl Placement {
    /// Returns `None` if nothing is set, which is the usual case and then costs nothing.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

//! From records to the EndpointSlice that is sent to the API server or printed.

mod protobuf;

use super::{Conditions, Content, Endpoint, Family, Key, Pairs, Port, Slice, address::TargetRef, well_known};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: ManifestMetadata<'a>,
    address_type: Family,
    ports: &'a [Port],
    #[serde(serialize_with = "serialize_endpoints")]
    endpoints: &'a [Endpoint],
}

impl<'a> Manifest<'a> {
    pub fn new(service: &'a Key, name: &'a str, manager: &'a str, content: &'a Content) -> Self {
        let mut labels: BTreeMap<&str, &str> = content.labels.iter().collect();
        labels.insert(well_known::SERVICE_NAME, service.name());
        labels.insert(well_known::MANAGED_BY, manager);
        Self {
            api_version: "discovery.k8s.io/v1",
            kind: "EndpointSlice",
            metadata: ManifestMetadata {
                name,
                namespace: service.namespace(),
                precondition: None,
                labels,
                annotations: &content.annotations,
                owner_references: content.owner.references(service.name()),
                finalizers: &[],
            },
            address_type: content.family,
            ports: &content.ports,
            endpoints: &content.endpoints,
        }
    }

    /// Makes an update of exactly this revision of a slice, keeping its finalizers.
    pub fn replacing(slice: &'a Slice, content: &'a Content) -> Self {
        let mut manifest = Self::new(&slice.service, slice.key.name(), &slice.manager, content);
        manifest.metadata.precondition = Some(Precondition::of(slice));
        manifest.metadata.finalizers = &slice.finalizers;
        manifest
    }
}

/// Makes an update apply only to the slice that it was planned for.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Precondition<'a> {
    uid: &'a str,
    resource_version: String,
}

impl<'a> Precondition<'a> {
    fn of(slice: &'a Slice) -> Self {
        Self {
            uid: &slice.uid,
            resource_version: slice.version.0.to_string(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ManifestMetadata<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    #[serde(flatten)]
    precondition: Option<Precondition<'a>>,
    labels: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    annotations: &'a Pairs,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    owner_references: Vec<OwnerReference>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    finalizers: &'a [Box<str>],
}

fn serialize_endpoints<S: Serializer>(endpoints: &[Endpoint], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(endpoints.iter().map(ManifestEndpoint::new))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ManifestEndpoint<'a> {
    addresses: Vec<&'a str>,
    conditions: Conditions,
    #[serde(skip_serializing_if = "str::is_empty")]
    hostname: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    node_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_ref: Option<TargetRef<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<&'a str>,
    #[serde(skip_serializing_if = "Hints::is_empty")]
    hints: Hints<'a>,
}

impl<'a> ManifestEndpoint<'a> {
    fn new(endpoint: &'a Endpoint) -> Self {
        let named = |names: &'a [Box<str>]| -> Vec<Hint<'a>> { names.iter().map(|name| Hint { name }).collect() };
        let placement = endpoint.placement.as_deref();
        Self {
            addresses: vec![endpoint.address.ip_text()],
            conditions: endpoint.conditions,
            hostname: endpoint.address.hostname(),
            node_name: endpoint.address.node_name(),
            target_ref: endpoint.address.target_ref(),
            zone: placement.and_then(|placement| placement.zone.as_deref()),
            hints: placement
                .map(|placement| Hints {
                    for_zones: named(&placement.for_zones),
                    for_nodes: named(&placement.for_nodes),
                })
                .unwrap_or_default(),
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Hints<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    for_zones: Vec<Hint<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    for_nodes: Vec<Hint<'a>>,
}

impl Hints<'_> {
    fn is_empty(&self) -> bool {
        self.for_zones.is_empty() && self.for_nodes.is_empty()
    }
}

#[derive(Serialize)]
struct Hint<'a> {
    name: &'a str,
}

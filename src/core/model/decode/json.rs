//! The shapes of objects in JSON. A list may be missing or `null`.

use super::{Metadata, Object};
use crate::core::model::{
    Address, AddressFields, Conditions, Endpoint, Endpoints, Family, Node, Placement, Port, Service, ServiceSpec,
    Slice, Subset, WholeService, address::TargetRef,
};
use serde::Deserialize;
use serde_json::{Result, Value};
use std::borrow::Cow;

/// Reads what identifies an object that does not fit its schema.
pub fn salvage(json: &str) -> Option<Metadata<'static>> {
    let object: Value = serde_json::from_str(json).ok()?;
    let metadata = &object["metadata"];
    let text = |field: &str| -> Option<Cow<'static, str>> { Some(metadata[field].as_str()?.to_string().into()) };
    let labels = metadata["labels"].as_object().into_iter().flatten();
    Some(Metadata {
        name: text("name")?,
        namespace: text("namespace").unwrap_or_default(),
        uid: text("uid").unwrap_or_default(),
        resource_version: text("resourceVersion").unwrap_or_default(),
        labels: labels
            .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
            .collect(),
        ..Metadata::default()
    })
}

#[derive(Deserialize)]
struct WireService<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(default)]
    spec: ServiceSpec,
}

pub fn service(json: &str) -> Result<Object<Service>> {
    let wire: WireService<'_> = serde_json::from_str(json)?;
    Ok(wire.metadata.service(&wire.spec))
}

impl WholeService {
    /// Like [`Object::decode`], this gives a record with a `defect` for a Service that does not fit its schema.
    pub fn decode(json: &str) -> std::result::Result<Object<Self>, String> {
        let Ok(wire) = serde_json::from_str::<WireService<'_>>(json) else {
            let defective = Object::<Service>::decode(json)?;
            return Ok(defective.map(|record| Self {
                record,
                ..Self::default()
            }));
        };
        Ok(wire.metadata.service(&wire.spec).map(|record| Self {
            record,
            labels: wire.metadata.labels,
            annotations: wire.metadata.annotations,
            spec: wire.spec,
        }))
    }
}

#[derive(Deserialize)]
struct WireEndpoints<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(borrow)]
    subsets: Option<Vec<WireSubset<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSubset<'a> {
    #[serde(borrow)]
    addresses: Option<Vec<AddressFields<'a>>>,
    #[serde(borrow)]
    not_ready_addresses: Option<Vec<AddressFields<'a>>>,
    ports: Option<Box<[Port]>>,
}

pub fn endpoints(json: &str) -> Result<Object<Endpoints>> {
    let wire: WireEndpoints<'_> = serde_json::from_str(json)?;
    let subsets = convert(wire.subsets, |subset| Subset {
        ready: convert(subset.addresses, Address::canonical),
        not_ready: convert(subset.not_ready_addresses, Address::canonical),
        ports: subset.ports.unwrap_or_default(),
    });
    Ok(wire.metadata.endpoints(subsets))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSlice<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    address_type: Family,
    ports: Option<Box<[Port]>>,
    #[serde(borrow)]
    endpoints: Option<Vec<WireEndpoint<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireEndpoint<'a> {
    addresses: Vec<Cow<'a, str>>,
    conditions: Conditions,
    #[serde(borrow)]
    hostname: Cow<'a, str>,
    #[serde(borrow)]
    node_name: Cow<'a, str>,
    #[serde(borrow)]
    target_ref: Option<TargetRef<'a>>,
    zone: Option<Box<str>>,
    hints: Option<WireHints>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireHints {
    for_zones: Option<Vec<Named>>,
    for_nodes: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    name: Box<str>,
}

pub fn slice(json: &str) -> Result<Object<Slice>> {
    let wire: WireSlice<'_> = serde_json::from_str(json)?;
    let endpoints = convert(wire.endpoints, endpoint);
    Ok(wire
        .metadata
        .into_slice(wire.address_type, wire.ports.unwrap_or_default(), endpoints))
}

fn endpoint(wire: WireEndpoint<'_>) -> Endpoint {
    let hints = wire.hints.unwrap_or_default();
    let placement = Placement {
        zone: wire.zone,
        for_zones: convert(hints.for_zones, |hint| hint.name),
        for_nodes: convert(hints.for_nodes, |hint| hint.name),
    };
    Endpoint {
        address: Address::verbatim(AddressFields {
            // Several addresses in one endpoint join into text that is no IP, so the entry is replaced.
            ip: wire.addresses.join(",").into(),
            hostname: wire.hostname,
            node_name: wire.node_name,
            target_ref: wire.target_ref,
        }),
        conditions: wire.conditions,
        placement: placement.boxed(),
    }
}

#[derive(Deserialize)]
struct WireNode<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

pub fn node(json: &str) -> Result<Object<Node>> {
    let wire: WireNode<'_> = serde_json::from_str(json)?;
    Ok(wire.metadata.node())
}

fn convert<A, B>(parsed: Option<Vec<A>>, to_record: impl FnMut(A) -> B) -> Box<[B]> {
    parsed.unwrap_or_default().into_iter().map(to_record).collect()
}

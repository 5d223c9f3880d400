//! From the API's objects to records. Only the fields that are needed are parsed.

mod protobuf;

use super::{
    Address, AddressFields, BackendAnnotations, Conditions, Content, Endpoint, Endpoints, Family, Key, Node, Owner,
    Pairs, Placement, Port, Service, ServiceSpec, Slice, Subset, Version, WholeService, address::TargetRef, messages,
    well_known,
};
use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use prost::Message;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use std::{borrow::Cow, error::Error};

#[derive(Clone, Debug, PartialEq)]
pub struct Object<T> {
    pub key: Key,
    pub version: Version,
    pub body: T,
}

impl<T> Object<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Object<U> {
        Object {
            key: self.key,
            version: self.version,
            body: convert(self.body),
        }
    }
}

impl<T: Decode> Object<T> {
    /// An object that does not fit its schema comes back with its `defect` set, so that it is
    /// left alone rather than taken as absent. Only JSON that names no object is an error.
    pub fn decode(json: &str) -> Result<Self, String> {
        T::strictly(json).or_else(|error| {
            let value: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
            let metadata = Metadata::salvage(&value["metadata"]).ok_or_else(|| error.to_string())?;
            Ok(metadata.object(T::defective(&metadata, error.to_string().into())))
        })
    }

    /// Like `decode`.
    pub fn decode_protobuf(message: &Bytes) -> Result<Self, String> {
        T::from_protobuf(message.clone()).or_else(|error| {
            let metadata = Metadata::salvage_protobuf(message).ok_or_else(|| error.to_string())?;
            Ok(metadata.object(T::defective(&metadata, error.to_string().into())))
        })
    }
}

pub type Decoded<T> = Result<Object<T>, Box<dyn Error>>;

pub trait Decode: Sized {
    fn strictly(json: &str) -> serde_json::Result<Object<Self>>;
    fn from_protobuf(message: Bytes) -> Decoded<Self>;
    fn defective(metadata: &Metadata<'_>, defect: Box<str>) -> Self;
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow, default)]
    namespace: Cow<'a, str>,
    #[serde(borrow, default)]
    uid: Cow<'a, str>,
    #[serde(borrow, default)]
    resource_version: Cow<'a, str>,
    #[serde(default)]
    labels: Pairs,
    #[serde(default)]
    annotations: Pairs,
    deletion_timestamp: Option<IgnoredAny>,
    finalizers: Option<Box<[Box<str>]>>,
    owner_references: Option<Vec<OwnerReference>>,
}

impl<'a> Metadata<'a> {
    fn salvage(metadata: &'a Value) -> Option<Self> {
        let text = |field: &str| -> Cow<'a, str> { metadata[field].as_str().unwrap_or_default().into() };
        let labels = metadata["labels"].as_object().into_iter().flatten();
        Some(Self {
            name: metadata["name"].as_str()?.into(),
            namespace: text("namespace"),
            uid: text("uid"),
            resource_version: text("resourceVersion"),
            labels: labels
                .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
                .collect(),
            ..Self::default()
        })
    }

    fn salvage_protobuf(message: &Bytes) -> Option<Self> {
        let whole = messages::PartialObjectMetadata::decode(message.clone()).map(|object| object.metadata);
        let identity = || {
            let messages::Identity {
                name,
                namespace,
                resource_version,
            } = messages::Head::decode(message.clone()).ok()?.metadata;
            Some(messages::ObjectMeta {
                name,
                namespace,
                resource_version,
                ..Default::default()
            })
        };
        whole
            .ok()
            .or_else(identity)
            .filter(|metadata| !metadata.name.is_empty())
            .map(Into::into)
    }

    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// Manifests have no version.
    fn version(&self) -> Version {
        self.resource_version.parse().unwrap_or_default()
    }

    fn object<T>(&self, body: T) -> Object<T> {
        Object {
            key: self.key(),
            version: self.version(),
            body,
        }
    }

    fn service_name(&self) -> &str {
        self.labels.get(well_known::SERVICE_NAME).unwrap_or_default()
    }

    fn backends(&self, spec: &ServiceSpec) -> Option<Box<BackendAnnotations>> {
        use well_known::{ADDRESSES, PREFIX, PROBE, RELEASED_FROM, RELEASING};
        let is_option =
            |key: &str| key.starts_with(PREFIX) && ![ADDRESSES, PROBE, RELEASING, RELEASED_FROM].contains(&key);
        let (addresses, probe) = (self.annotations.get(ADDRESSES), self.annotations.get(PROBE));
        if addresses.is_none() && probe.is_none() && !self.annotations.iter().any(|(key, _)| is_option(key)) {
            return None;
        }
        Some(Box::new(BackendAnnotations {
            addresses: addresses.map(Into::into),
            probe: probe.map(Into::into),
            options: self.annotations.iter().filter(|(key, _)| is_option(key)).collect(),
            ports: spec.ports().into(),
            is_external_name: spec.is_external_name(),
            terminating: self.deletion_timestamp.is_some(),
        }))
    }

    fn slice(&self, content: Content, defect: Option<Box<str>>) -> Slice {
        Slice {
            key: self.key(),
            uid: self.uid.as_ref().into(),
            version: self.version(),
            service: Key::new(&self.namespace, self.service_name()),
            manager: self.labels.get(well_known::MANAGED_BY).unwrap_or_default().into(),
            terminating: self.deletion_timestamp.is_some(),
            finalizers: self.finalizers.clone().unwrap_or_default(),
            content,
            sent: None,
            defect,
        }
    }
}

#[derive(Deserialize)]
struct Named {
    #[serde(default)]
    name: Box<str>,
}

fn names(list: Option<Vec<Named>>) -> Box<[Box<str>]> {
    list.into_iter().flatten().map(|named| named.name).collect()
}

#[derive(Deserialize)]
struct WireService<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(default)]
    spec: ServiceSpec,
}

impl WireService<'_> {
    fn record(&self) -> Object<Service> {
        let Self { metadata, spec } = self;
        let ports = spec.ports();
        metadata.object(Service {
            uid: metadata.uid.as_ref().into(),
            instance: metadata.labels.get(well_known::INSTANCE).map(Into::into),
            releasing: metadata.annotations.get(well_known::RELEASING).map(Into::into),
            released_from: metadata.annotations.get(well_known::RELEASED_FROM).map(Into::into),
            has_selector: spec.has_selector,
            headless: spec.is_headless(),
            proxy_name: metadata.labels.get(well_known::PROXY_NAME).map(Into::into),
            port_names: ports.iter().map(|port| port.name.clone()).collect(),
            backends: metadata.backends(spec),
            families: spec.ip_families.clone().unwrap_or_default(),
            traffic_distribution: spec.traffic_distribution.unwrap_or_default(),
            defect: None,
        })
    }
}

impl WholeService {
    /// Like [`Object::decode`], this gives a record with a `defect` for a Service that does not fit its schema.
    pub fn decode(json: &str) -> Result<Object<Self>, String> {
        let Ok(wire) = serde_json::from_str::<WireService<'_>>(json) else {
            let defective = Object::<Service>::decode(json)?;
            return Ok(defective.map(|record| Self {
                record,
                ..Self::default()
            }));
        };
        Ok(wire.record().map(|record| Self {
            record,
            labels: wire.metadata.labels,
            spec: wire.spec,
        }))
    }
}

impl Decode for Service {
    fn strictly(json: &str) -> serde_json::Result<Object<Self>> {
        Ok(serde_json::from_str::<WireService<'_>>(json)?.record())
    }

    fn from_protobuf(message: Bytes) -> Decoded<Self> {
        Ok(WireService::try_from(messages::Service::decode(message)?)?.record())
    }

    fn defective(_: &Metadata<'_>, defect: Box<str>) -> Self {
        Self {
            defect: Some(defect),
            ..Self::default()
        }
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

/// Collects into a new buffer of the exact size. `collect` would reuse the larger parsed one
/// and shrink it, which leaves holes between long-lived records.
fn convert<A, B>(parsed: Option<Vec<A>>, to_record: impl FnMut(A) -> B) -> Box<[B]> {
    let parsed = parsed.unwrap_or_default();
    let mut records: Vec<B> = Vec::with_capacity(parsed.len());
    records.extend(parsed.into_iter().map(to_record));
    records.into()
}

impl WireEndpoints<'_> {
    fn into_record(self) -> Object<Endpoints> {
        let Self { metadata, subsets } = self;
        metadata.object(Endpoints {
            uid: metadata.uid.as_ref().into(),
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels.clone(),
            annotations: metadata
                .annotations
                .without(&[well_known::TRIGGER_TIME, well_known::LAST_APPLIED]),
            subsets: convert(subsets, |subset| Subset {
                ready: convert(subset.addresses, Address::canonical),
                not_ready: convert(subset.not_ready_addresses, Address::canonical),
                ports: subset.ports.unwrap_or_default(),
            }),
            defect: None,
        })
    }
}

impl Decode for Endpoints {
    fn strictly(json: &str) -> serde_json::Result<Object<Self>> {
        serde_json::from_str(json).map(WireEndpoints::into_record)
    }

    fn from_protobuf(message: Bytes) -> Decoded<Self> {
        Ok(WireEndpoints::from(&mut messages::Endpoints::decode(message)?).into_record())
    }

    fn defective(metadata: &Metadata<'_>, defect: Box<str>) -> Self {
        let (uid, labels) = (metadata.uid.as_ref().into(), metadata.labels.clone());
        Self {
            uid,
            labels,
            defect: Some(defect),
            ..Self::default()
        }
    }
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

impl WireEndpoint<'_> {
    fn into_record(self) -> Endpoint {
        let Self {
            addresses,
            conditions,
            hostname,
            node_name,
            target_ref,
            zone,
            hints,
        } = self;
        let hints = hints.unwrap_or_default();
        // Several addresses in one endpoint join into text that is no IP, so the entry is replaced.
        let ip = addresses
            .into_iter()
            .reduce(|joined, next| format!("{joined},{next}").into())
            .unwrap_or_default();
        Endpoint {
            address: Address::verbatim(AddressFields {
                ip,
                hostname,
                node_name,
                target_ref,
            }),
            conditions,
            placement: Placement {
                zone,
                for_zones: names(hints.for_zones),
                for_nodes: names(hints.for_nodes),
            }
            .boxed(),
        }
    }
}

impl WireSlice<'_> {
    fn into_record(self) -> Object<Slice> {
        let Self {
            mut metadata,
            address_type,
            ports,
            endpoints,
        } = self;
        let mut ports = ports.unwrap_or_default();
        ports.sort();
        let references = metadata.owner_references.take().unwrap_or_default();
        let content = Content {
            family: address_type,
            labels: metadata
                .labels
                .without(&[well_known::SERVICE_NAME, well_known::MANAGED_BY]),
            annotations: std::mem::take(&mut metadata.annotations),
            owner: Owner::from_references(references, metadata.service_name()),
            ports,
            endpoints: convert(endpoints, WireEndpoint::into_record),
        };
        metadata.object(metadata.slice(content, None))
    }
}

impl Decode for Slice {
    fn strictly(json: &str) -> serde_json::Result<Object<Self>> {
        serde_json::from_str(json).map(WireSlice::into_record)
    }

    fn from_protobuf(message: Bytes) -> Decoded<Self> {
        Ok(WireSlice::try_from(&mut messages::EndpointSlice::decode(message)?)?.into_record())
    }

    fn defective(metadata: &Metadata<'_>, defect: Box<str>) -> Self {
        metadata.slice(Content::default(), Some(defect))
    }
}

#[derive(Deserialize)]
struct WireNode<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

impl Metadata<'_> {
    fn node(&self) -> Node {
        Node {
            zone: self
                .labels
                .get(well_known::ZONE)
                .filter(|zone| !zone.is_empty())
                .map(Into::into),
        }
    }
}

impl Decode for Node {
    fn strictly(json: &str) -> serde_json::Result<Object<Self>> {
        let WireNode { metadata } = serde_json::from_str(json)?;
        Ok(metadata.object(metadata.node()))
    }

    fn from_protobuf(message: Bytes) -> Decoded<Self> {
        let metadata = Metadata::from(messages::PartialObjectMetadata::decode(message)?.metadata);
        Ok(metadata.object(metadata.node()))
    }

    /// The labels are all that is needed of a Node, and they were salvaged.
    fn defective(metadata: &Metadata<'_>, _: Box<str>) -> Self {
        metadata.node()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn a_misshapen_object_is_named_and_marked() {
        let json = r#"{"metadata":{"name":"db","namespace":"a","resourceVersion":"7"},"subsets":[{"addresses":5}]}"#;
        let object = Object::<Endpoints>::decode(json).unwrap();
        assert_eq!((object.key.as_str(), object.version), ("a/db", Version(7)));
        assert!(object.body.defect.unwrap().contains("expected a sequence"));
    }

    #[test]
    fn a_misshapen_message_is_named_and_marked() {
        let metadata = messages::ObjectMeta {
            name: "db".into(),
            namespace: "a".into(),
            ..Default::default()
        };
        let slice = messages::EndpointSlice {
            metadata,
            address_type: "IPv9".into(),
            ..Default::default()
        };
        let object = Object::<Slice>::decode_protobuf(&slice.encode_to_vec().into()).unwrap();
        assert_eq!(object.key.as_str(), "a/db");
        assert!(object.body.defect.unwrap().contains("IPv9"));
        assert!(Object::<Slice>::decode_protobuf(&Bytes::from_static(b"\xff")).is_err());
    }

    #[test]
    fn an_annotation_that_is_not_text_reads_as_it_would_in_json() {
        let annotations = BTreeMap::from([("note".into(), b"a\xffb".into())]);
        let metadata = messages::ObjectMeta {
            name: "db".into(),
            annotations,
            ..Default::default()
        };
        let message = messages::Endpoints {
            metadata,
            subsets: Vec::new(),
        }
        .encode_to_vec();
        let object = Object::<Endpoints>::decode_protobuf(&message.into()).unwrap();
        assert_eq!(object.body.annotations.get("note"), Some("a\u{fffd}b"));
    }

    #[test]
    fn a_target_name_that_is_not_text_does_not_spoil_its_object() {
        let target_ref = Some(messages::ObjectReference {
            name: b"a\xffb"[..].into(),
            ..Default::default()
        });
        let addresses = vec![messages::Address {
            ip: "10.0.0.1".into(),
            target_ref,
            ..Default::default()
        }];
        let subsets = vec![messages::Subset {
            addresses,
            ..Default::default()
        }];
        let message = messages::Endpoints {
            subsets,
            ..Default::default()
        }
        .encode_to_vec();
        let object = Object::<Endpoints>::decode_protobuf(&message.into()).unwrap();
        assert_eq!(
            object.body.subsets[0].ready[0].target_ref().unwrap().to_string(),
            "a\u{fffd}b"
        );
    }

    #[test]
    fn json_that_names_nothing_is_an_error() {
        for json in ["", "null", "[]", "{}", r#"{"metadata":{"name":5}}"#] {
            assert!(Object::<Slice>::decode(json).is_err(), "{json}");
        }
    }
}

//! Protobuf messages take the shapes that JSON is parsed into, so that one piece of code makes the records.

use super::{
    Metadata, Named, WireEndpoint, WireEndpoints, WireHints, WireService, WireServiceSpec, WireSlice, WireSubset,
};
use crate::core::model::{AddressFields, Conditions, Pairs, Port, ServicePort, address::TargetRef, messages};
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::OwnerReference, util::intstr::IntOrString};
use serde::de::{DeserializeOwned, IgnoredAny, IntoDeserializer, value::Error};
use std::borrow::Cow;

fn all<A: Into<B>, B, C: FromIterator<B> + AsRef<[B]>>(list: Vec<A>) -> Option<C> {
    Some(list.into_iter().map(Into::into).collect())
}

/// An enum by the name that it has in JSON.
fn variant<T: DeserializeOwned>(name: &str) -> Result<T, Error> {
    T::deserialize(name.into_deserializer())
}

impl From<messages::ObjectMeta> for Metadata<'_> {
    fn from(message: messages::ObjectMeta) -> Self {
        let annotations: Vec<(&str, Cow<'_, str>)> =
            message.annotations.iter().map(|(key, value)| (key.as_str(), String::from_utf8_lossy(value))).collect();
        Self {
            name: message.name.into(),
            namespace: message.namespace.into(),
            uid: message.uid.into(),
            resource_version: message.resource_version.into(),
            labels: message.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect(),
            annotations: Pairs::from_iter(annotations.iter().map(|(key, value)| (*key, value.as_ref()))),
            deletion_timestamp: message.deletion_timestamp.map(|_| IgnoredAny),
            finalizers: all(message.finalizers),
            owner_references: all(message.owner_references),
        }
    }
}

impl From<messages::OwnerReference> for OwnerReference {
    fn from(message: messages::OwnerReference) -> Self {
        let messages::OwnerReference { kind, name, uid, api_version, controller, block_owner_deletion } = message;
        Self { kind, name, uid, api_version, controller, block_owner_deletion }
    }
}

impl From<messages::ObjectReference> for TargetRef<'_> {
    fn from(message: messages::ObjectReference) -> Self {
        Self {
            api_version: message.api_version.into(),
            kind: message.kind.into(),
            namespace: message.namespace.into(),
            name: message.name.into(),
            uid: message.uid.into(),
            field_path: message.field_path.into(),
            resource_version: message.resource_version.into(),
        }
    }
}

impl TryFrom<messages::Service> for WireService<'_> {
    type Error = Error;

    fn try_from(messages::Service { metadata, spec }: messages::Service) -> Result<Self, Error> {
        let spec = WireServiceSpec {
            has_selector: !spec.selector.is_empty(),
            cluster_ip: Some(spec.cluster_ip.into()),
            ports: all(spec.ports),
            ip_families: Some(spec.ip_families.iter().map(|name| variant(name)).collect::<Result<_, _>>()?),
            traffic_distribution: Some(variant(&spec.traffic_distribution)?),
        };
        Ok(Self { metadata: metadata.into(), spec })
    }
}

impl From<messages::ServicePort> for ServicePort {
    fn from(message: messages::ServicePort) -> Self {
        let target = |messages::IntOrString { is_string, int, string }| {
            if is_string { IntOrString::String(string) } else { IntOrString::Int(int) }
        };
        Self {
            name: message.name.into(),
            port: message.port,
            target_port: message.target_port.map(target),
            protocol: message.protocol.map(Into::into),
            app_protocol: message.app_protocol.map(Into::into),
        }
    }
}

impl From<messages::Endpoints> for WireEndpoints<'_> {
    fn from(message: messages::Endpoints) -> Self {
        Self { metadata: message.metadata.into(), subsets: all(message.subsets) }
    }
}

impl From<messages::Subset> for WireSubset<'_> {
    fn from(message: messages::Subset) -> Self {
        Self {
            addresses: all(message.addresses),
            not_ready_addresses: all(message.not_ready_addresses),
            ports: all(message.ports),
        }
    }
}

impl From<messages::Address> for AddressFields<'_> {
    fn from(message: messages::Address) -> Self {
        Self {
            ip: message.ip.into(),
            hostname: message.hostname.into(),
            node_name: message.node_name.into(),
            target_ref: message.target_ref.map(Into::into),
        }
    }
}

impl From<messages::SubsetPort> for Port {
    fn from(messages::SubsetPort { name, port, protocol, app_protocol }: messages::SubsetPort) -> Self {
        Self { name: name.into(), port, protocol: protocol.into(), app_protocol: app_protocol.map(Into::into) }
    }
}

impl From<messages::SlicePort> for Port {
    fn from(messages::SlicePort { name, port, protocol, app_protocol }: messages::SlicePort) -> Self {
        messages::SubsetPort { name, port, protocol, app_protocol }.into()
    }
}

impl TryFrom<messages::EndpointSlice> for WireSlice<'_> {
    type Error = Error;

    fn try_from(message: messages::EndpointSlice) -> Result<Self, Error> {
        Ok(Self {
            metadata: message.metadata.into(),
            address_type: variant(&message.address_type)?,
            ports: all(message.ports),
            endpoints: all(message.endpoints),
        })
    }
}

impl From<messages::Endpoint> for WireEndpoint<'_> {
    fn from(message: messages::Endpoint) -> Self {
        let messages::Conditions { ready, serving, terminating } = message.conditions;
        let hints =
            |hints: messages::Hints| WireHints { for_zones: all(hints.for_zones), for_nodes: all(hints.for_nodes) };
        Self {
            addresses: message.addresses,
            conditions: Conditions { ready, serving, terminating },
            hostname: message.hostname.unwrap_or_default().into(),
            node_name: message.node_name.unwrap_or_default().into(),
            target_ref: message.target_ref.map(Into::into),
            zone: message.zone.map(Into::into),
            hints: message.hints.map(hints),
        }
    }
}

impl From<messages::Hint> for Named {
    fn from(message: messages::Hint) -> Self {
        Self { name: message.name.into() }
    }
}

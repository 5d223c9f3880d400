//! Protobuf messages take the shapes that JSON is parsed into, so that one piece of code makes the records.

use super::{Metadata, Named, WireEndpoint, WireEndpoints, WireHints, WireService, WireSlice, WireSubset};
use crate::core::model::{
    AddressFields, Conditions, Pairs, Port, ServicePort, ServiceSpec, address::TargetRef, messages,
};
use k8s_openapi::apimachinery::pkg::{apis::meta::v1::OwnerReference, util::intstr::IntOrString};
use serde::de::{DeserializeOwned, IgnoredAny, IntoDeserializer, value::Error};
use std::{borrow::Cow, mem::take};

fn all<B, C: FromIterator<B> + AsRef<[B]>>(list: impl IntoIterator<Item: Into<B>>) -> Option<C> {
    Some(list.into_iter().map(Into::into).collect())
}

/// As the server would give it in JSON. The strict check is the faster one.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// An enum by the name that it has in JSON.
fn variant<T: DeserializeOwned>(name: &str) -> Result<T, Error> {
    T::deserialize(name.into_deserializer())
}

impl From<messages::ObjectMeta> for Metadata<'_> {
    fn from(message: messages::ObjectMeta) -> Self {
        let annotations: Vec<(&str, Cow<'_, str>)> = message
            .annotations
            .iter()
            .map(|(key, value)| (key.as_str(), text(value)))
            .collect();
        Self {
            name: message.name.into(),
            namespace: message.namespace.into(),
            uid: message.uid.into(),
            resource_version: message.resource_version.into(),
            labels: message
                .labels
                .iter()
                .map(|(key, value)| (key.as_str(), value.as_str()))
                .collect(),
            annotations: Pairs::from_iter(annotations.iter().map(|(key, value)| (*key, value.as_ref()))),
            deletion_timestamp: message.deletion_timestamp.map(|_| IgnoredAny),
            finalizers: all(message.finalizers),
            owner_references: all(message.owner_references),
        }
    }
}

impl From<messages::OwnerReference> for OwnerReference {
    fn from(message: messages::OwnerReference) -> Self {
        let messages::OwnerReference {
            kind,
            name,
            uid,
            api_version,
            controller,
            block_owner_deletion,
        } = message;
        Self {
            kind,
            name,
            uid,
            api_version,
            controller,
            block_owner_deletion,
        }
    }
}

impl<'a> From<&'a messages::ObjectReference> for TargetRef<'a> {
    fn from(message: &'a messages::ObjectReference) -> Self {
        Self {
            api_version: text(&message.api_version),
            kind: text(&message.kind),
            namespace: text(&message.namespace),
            name: text(&message.name),
            uid: text(&message.uid),
            field_path: text(&message.field_path),
            resource_version: text(&message.resource_version),
        }
    }
}

impl TryFrom<messages::Service> for WireService<'_> {
    type Error = Error;

    fn try_from(messages::Service { metadata, spec }: messages::Service) -> Result<Self, Error> {
        let spec = ServiceSpec {
            has_selector: !spec.selector.is_empty(),
            kind: Some(spec.kind.into()),
            cluster_ip: Some(spec.cluster_ip.into()),
            ports: all(spec.ports),
            ip_families: Some(
                spec.ip_families
                    .iter()
                    .map(|name| variant(name))
                    .collect::<Result<_, _>>()?,
            ),
            traffic_distribution: Some(variant(&spec.traffic_distribution)?),
            ..ServiceSpec::default()
        };
        Ok(Self {
            metadata: metadata.into(),
            spec,
        })
    }
}

impl From<messages::ServicePort> for ServicePort {
    fn from(message: messages::ServicePort) -> Self {
        let target = |messages::IntOrString { is_string, int, string }| {
            if is_string {
                IntOrString::String(string)
            } else {
                IntOrString::Int(int)
            }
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

impl<'a> From<&'a mut messages::Endpoints> for WireEndpoints<'a> {
    fn from(message: &'a mut messages::Endpoints) -> Self {
        Self {
            metadata: take(&mut message.metadata).into(),
            subsets: all(&message.subsets),
        }
    }
}

impl<'a> From<&'a messages::Subset> for WireSubset<'a> {
    fn from(message: &'a messages::Subset) -> Self {
        Self {
            addresses: all(&message.addresses),
            not_ready_addresses: all(&message.not_ready_addresses),
            ports: all(&message.ports),
        }
    }
}

impl<'a> From<&'a messages::Address> for AddressFields<'a> {
    fn from(message: &'a messages::Address) -> Self {
        Self {
            ip: text(&message.ip),
            hostname: text(&message.hostname),
            node_name: text(&message.node_name),
            target_ref: message.target_ref.as_ref().map(Into::into),
        }
    }
}

impl From<&messages::SubsetPort> for Port {
    fn from(
        messages::SubsetPort {
            name,
            port,
            protocol,
            app_protocol,
        }: &messages::SubsetPort,
    ) -> Self {
        let app_protocol = app_protocol.as_deref().map(Into::into);
        Self {
            name: name.as_str().into(),
            port: *port,
            protocol: protocol.as_str().into(),
            app_protocol,
        }
    }
}

impl From<messages::SlicePort> for Port {
    fn from(
        messages::SlicePort {
            name,
            port,
            protocol,
            app_protocol,
        }: messages::SlicePort,
    ) -> Self {
        Self::from(&messages::SubsetPort {
            name,
            port,
            protocol,
            app_protocol,
        })
    }
}

impl<'a> TryFrom<&'a mut messages::EndpointSlice> for WireSlice<'a> {
    type Error = Error;

    fn try_from(message: &'a mut messages::EndpointSlice) -> Result<Self, Error> {
        Ok(Self {
            metadata: take(&mut message.metadata).into(),
            address_type: variant(&message.address_type)?,
            ports: all(take(&mut message.ports)),
            endpoints: all(&message.endpoints),
        })
    }
}

impl<'a> From<&'a messages::Endpoint> for WireEndpoint<'a> {
    fn from(message: &'a messages::Endpoint) -> Self {
        let messages::Conditions {
            ready,
            serving,
            terminating,
        } = message.conditions;
        let hints = |hints: &messages::Hints| WireHints {
            for_zones: all(&hints.for_zones),
            for_nodes: all(&hints.for_nodes),
        };
        Self {
            addresses: message.addresses.iter().map(|address| text(address)).collect(),
            conditions: Conditions {
                ready,
                serving,
                terminating,
            },
            hostname: text(message.hostname.as_deref().unwrap_or_default()),
            node_name: text(message.node_name.as_deref().unwrap_or_default()),
            target_ref: message.target_ref.as_ref().map(Into::into),
            zone: message.zone.as_deref().map(|zone| text(zone).into()),
            hints: message.hints.as_ref().map(hints),
        }
    }
}

impl From<&messages::Hint> for Named {
    fn from(message: &messages::Hint) -> Self {
        Self {
            name: message.name.as_str().into(),
        }
    }
}

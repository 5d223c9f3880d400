//! The same EndpointSlice as a protobuf message.

use super::{Hint, Manifest, ManifestEndpoint, ManifestMetadata};
use crate::core::model::{Conditions, Port, address::TargetRef, messages};
use bytes::Bytes;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use prost::Message;

impl Manifest<'_> {
    /// The API version, the kind, and the message, which holds neither.
    pub fn into_protobuf(self) -> (&'static str, &'static str, Vec<u8>) {
        let message = messages::EndpointSlice {
            metadata: metadata(self.metadata),
            endpoints: self.endpoints.into_iter().map(endpoint).collect(),
            ports: self.ports.iter().map(port).collect(),
            address_type: self.address_type.as_str().into(),
        };
        (self.api_version, self.kind, message.encode_to_vec())
    }
}

fn metadata(metadata: ManifestMetadata<'_>) -> messages::ObjectMeta {
    let ManifestMetadata {
        name,
        namespace,
        revision,
        labels,
        annotations,
        owner_references,
        finalizers,
    } = metadata;
    let (uid, resource_version) = revision
        .map(|revision| (revision.uid, revision.resource_version))
        .unwrap_or_default();
    messages::ObjectMeta {
        name: name.into(),
        namespace: namespace.into(),
        uid: uid.into(),
        resource_version,
        deletion_timestamp: None,
        labels: labels
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
        annotations: annotations
            .iter()
            .map(|(key, value)| (key.into(), value.into()))
            .collect(),
        owner_references: owner_references.into_iter().map(owner).collect(),
        finalizers: finalizers.iter().map(|finalizer| finalizer.to_string()).collect(),
    }
}

fn owner(reference: OwnerReference) -> messages::OwnerReference {
    let OwnerReference {
        kind,
        name,
        uid,
        api_version,
        controller,
        block_owner_deletion,
    } = reference;
    messages::OwnerReference {
        kind,
        name,
        uid,
        api_version,
        controller,
        block_owner_deletion,
    }
}

fn port(port: &Port) -> messages::SlicePort {
    messages::SlicePort {
        name: port.name.to_string(),
        protocol: port.protocol.to_string(),
        port: port.port,
        app_protocol: port.app_protocol.as_deref().map(Into::into),
    }
}

fn endpoint(endpoint: ManifestEndpoint<'_>) -> messages::Endpoint {
    let ManifestEndpoint {
        addresses,
        conditions,
        hostname,
        node_name,
        target_ref,
        zone,
        hints,
    } = endpoint;
    let Conditions {
        ready,
        serving,
        terminating,
    } = conditions;
    let if_set = |text: &str| (!text.is_empty()).then(|| bytes(text));
    let named = |hints: &[Hint<'_>]| {
        hints
            .iter()
            .map(|hint| messages::Hint { name: hint.name.into() })
            .collect()
    };
    messages::Endpoint {
        addresses: addresses.into_iter().map(bytes).collect(),
        conditions: messages::Conditions {
            ready,
            serving,
            terminating,
        },
        hostname: if_set(hostname),
        target_ref: target_ref.map(target),
        node_name: if_set(node_name),
        zone: zone.map(bytes),
        hints: (!hints.is_empty()).then(|| messages::Hints {
            for_zones: named(&hints.for_zones),
            for_nodes: named(&hints.for_nodes),
        }),
    }
}

fn target(target: TargetRef<'_>) -> messages::ObjectReference {
    messages::ObjectReference {
        kind: bytes(&target.kind),
        namespace: bytes(&target.namespace),
        name: bytes(&target.name),
        uid: bytes(&target.uid),
        api_version: bytes(&target.api_version),
        resource_version: bytes(&target.resource_version),
        field_path: bytes(&target.field_path),
    }
}

fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

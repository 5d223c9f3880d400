//! The same EndpointSlice as a protobuf message. The numbers of the fields are those of Kubernetes' `generated.proto`.
//!
//! Behind the metadata, the bytes are those that the API server would send, so that a reply can be compared with them.

use super::{Manifest, ManifestMetadata};
use crate::core::model::{Endpoint, Placement, Port, protobuf::Writer};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

impl Manifest<'_> {
    /// Returns the API version, the kind, and the message, which holds neither.
    pub fn into_protobuf(self) -> (&'static str, &'static str, Vec<u8>) {
        let mut slice = Writer(Vec::with_capacity(2048));
        slice.message(1, |message| write_metadata(message, &self.metadata));
        for endpoint in self.endpoints {
            slice.message(2, |message| write_endpoint(message, endpoint));
        }
        for port in self.ports {
            slice.message(3, |message| write_port(message, port));
        }
        slice.bytes(4, self.address_type.as_str());
        (self.api_version, self.kind, slice.0)
    }
}

fn write_metadata(message: &mut Writer, metadata: &ManifestMetadata<'_>) {
    message.bytes(1, metadata.name);
    message.bytes(3, metadata.namespace);
    if let Some(precondition) = &metadata.precondition {
        message.bytes(5, precondition.uid);
        message.bytes(6, &precondition.resource_version);
    }
    for (key, value) in &metadata.labels {
        message.message(11, |entry| write_map_entry(entry, key, value));
    }
    for (key, value) in metadata.annotations.iter() {
        message.message(12, |entry| write_map_entry(entry, key, value));
    }
    for reference in &metadata.owner_references {
        message.message(13, |owner| write_owner(owner, reference));
    }
    for finalizer in metadata.finalizers {
        message.bytes(14, finalizer.as_bytes());
    }
}

fn write_map_entry(entry: &mut Writer, key: &str, value: &str) {
    entry.bytes(1, key);
    entry.bytes(2, value);
}

fn write_owner(message: &mut Writer, reference: &OwnerReference) {
    message.bytes(1, &reference.kind);
    message.bytes(3, &reference.name);
    message.bytes(4, &reference.uid);
    message.bytes(5, &reference.api_version);
    message.optional(6, reference.controller);
    message.optional(7, reference.block_owner_deletion);
}

fn write_endpoint(message: &mut Writer, endpoint: &Endpoint) {
    let address = endpoint.address.as_bytes();
    message.bytes(1, address.ip);
    message.message(2, |conditions| {
        conditions.optional(1, endpoint.conditions.ready);
        conditions.optional(2, endpoint.conditions.serving);
        conditions.optional(3, endpoint.conditions.terminating);
    });
    message.bytes_unless_empty(3, address.hostname);
    if let Some(target) = address.target {
        message.message(4, |reference| {
            for (number, field) in (1..).zip(target) {
                reference.bytes(number, field);
            }
        });
    }
    message.bytes_unless_empty(6, address.node_name);
    if let Some(placement) = &endpoint.placement {
        write_placement(message, placement);
    }
}

fn write_placement(endpoint: &mut Writer, placement: &Placement) {
    if let Some(zone) = &placement.zone {
        endpoint.bytes(7, zone.as_bytes());
    }
    if placement.for_zones.is_empty() && placement.for_nodes.is_empty() {
        return;
    }
    endpoint.message(8, |hints| {
        for zone in &placement.for_zones {
            hints.message(1, |hint| hint.bytes(1, zone.as_bytes()));
        }
        for node in &placement.for_nodes {
            hints.message(2, |hint| hint.bytes(1, node.as_bytes()));
        }
    });
}

fn write_port(message: &mut Writer, port: &Port) {
    message.bytes(1, port.name.as_bytes());
    message.bytes(2, port.protocol.as_bytes());
    message.optional(3, port.port);
    if let Some(app_protocol) = &port.app_protocol {
        message.bytes(4, app_protocol.as_bytes());
    }
}

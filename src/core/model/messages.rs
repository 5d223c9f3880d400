//! The API's protobuf messages, with only the fields that are needed. The others are skipped unread.
//! Text that each address has is `Bytes`, which points into the reply instead of allocating.

use bytes::Bytes;
use prost::Message;
use std::collections::BTreeMap;

/// Any object, as far as it takes to file it.
#[derive(Message)]
pub struct Head {
    #[prost(message, required, tag = 1)]
    pub metadata: Identity,
}

#[derive(Message)]
pub struct Identity {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 6)]
    pub resource_version: String,
}

#[derive(Message)]
pub struct PartialObjectMetadata {
    #[prost(message, required, tag = 1)]
    pub metadata: ObjectMeta,
}

#[derive(Message)]
pub struct ObjectMeta {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 3)]
    pub namespace: String,
    #[prost(string, tag = 5)]
    pub uid: String,
    #[prost(string, tag = 6)]
    pub resource_version: String,
    #[prost(bytes = "bytes", optional, tag = 9)]
    pub deletion_timestamp: Option<Bytes>,
    #[prost(btree_map = "string, string", tag = 11)]
    pub labels: BTreeMap<String, String>,
    /// The server does not check that a value is UTF-8.
    #[prost(btree_map = "string, bytes", tag = 12)]
    pub annotations: BTreeMap<String, Vec<u8>>,
    #[prost(message, repeated, tag = 13)]
    pub owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = 14)]
    pub finalizers: Vec<String>,
}

#[derive(Message)]
pub struct OwnerReference {
    #[prost(string, tag = 1)]
    pub kind: String,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub uid: String,
    #[prost(string, tag = 5)]
    pub api_version: String,
    #[prost(bool, optional, tag = 6)]
    pub controller: Option<bool>,
    #[prost(bool, optional, tag = 7)]
    pub block_owner_deletion: Option<bool>,
}

#[derive(Message)]
pub struct ObjectReference {
    #[prost(bytes = "bytes", tag = 1)]
    pub kind: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub namespace: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = 4)]
    pub uid: Bytes,
    #[prost(bytes = "bytes", tag = 5)]
    pub api_version: Bytes,
    #[prost(bytes = "bytes", tag = 6)]
    pub resource_version: Bytes,
    #[prost(bytes = "bytes", tag = 7)]
    pub field_path: Bytes,
}

#[derive(Message)]
pub struct Service {
    #[prost(message, required, tag = 1)]
    pub metadata: ObjectMeta,
    #[prost(message, required, tag = 2)]
    pub spec: ServiceSpec,
}

#[derive(Message)]
pub struct ServiceSpec {
    #[prost(message, repeated, tag = 1)]
    pub ports: Vec<ServicePort>,
    /// The entries of a map, of which only the number matters.
    #[prost(bytes = "bytes", repeated, tag = 2)]
    pub selector: Vec<Bytes>,
    #[prost(string, tag = 3)]
    pub cluster_ip: String,
    #[prost(string, tag = 4)]
    pub kind: String,
    #[prost(string, repeated, tag = 19)]
    pub ip_families: Vec<String>,
    #[prost(string, tag = 23)]
    pub traffic_distribution: String,
}

#[derive(Message)]
pub struct ServicePort {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, optional, tag = 2)]
    pub protocol: Option<String>,
    #[prost(int32, tag = 3)]
    pub port: i32,
    #[prost(message, optional, tag = 4)]
    pub target_port: Option<IntOrString>,
    #[prost(string, optional, tag = 6)]
    pub app_protocol: Option<String>,
}

#[derive(Message)]
pub struct IntOrString {
    #[prost(bool, tag = 1)]
    pub is_string: bool,
    #[prost(int32, tag = 2)]
    pub int: i32,
    #[prost(string, tag = 3)]
    pub string: String,
}

#[derive(Message)]
pub struct Endpoints {
    #[prost(message, required, tag = 1)]
    pub metadata: ObjectMeta,
    #[prost(message, repeated, tag = 2)]
    pub subsets: Vec<Subset>,
}

#[derive(Message)]
pub struct Subset {
    #[prost(message, repeated, tag = 1)]
    pub addresses: Vec<Address>,
    #[prost(message, repeated, tag = 2)]
    pub not_ready_addresses: Vec<Address>,
    #[prost(message, repeated, tag = 3)]
    pub ports: Vec<SubsetPort>,
}

#[derive(Message)]
pub struct Address {
    #[prost(bytes = "bytes", tag = 1)]
    pub ip: Bytes,
    #[prost(message, optional, tag = 2)]
    pub target_ref: Option<ObjectReference>,
    #[prost(bytes = "bytes", tag = 3)]
    pub hostname: Bytes,
    #[prost(bytes = "bytes", tag = 4)]
    pub node_name: Bytes,
}

#[derive(Message)]
pub struct SubsetPort {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(int32, optional, tag = 2)]
    pub port: Option<i32>,
    #[prost(string, required, tag = 3, default = "TCP")]
    pub protocol: String,
    #[prost(string, optional, tag = 4)]
    pub app_protocol: Option<String>,
}

#[derive(Message)]
pub struct EndpointSlice {
    #[prost(message, required, tag = 1)]
    pub metadata: ObjectMeta,
    #[prost(message, repeated, tag = 2)]
    pub endpoints: Vec<Endpoint>,
    #[prost(message, repeated, tag = 3)]
    pub ports: Vec<SlicePort>,
    #[prost(string, tag = 4)]
    pub address_type: String,
}

#[derive(Message)]
pub struct Endpoint {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub addresses: Vec<Bytes>,
    #[prost(message, required, tag = 2)]
    pub conditions: Conditions,
    #[prost(bytes = "bytes", optional, tag = 3)]
    pub hostname: Option<Bytes>,
    #[prost(message, optional, tag = 4)]
    pub target_ref: Option<ObjectReference>,
    #[prost(bytes = "bytes", optional, tag = 6)]
    pub node_name: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = 7)]
    pub zone: Option<Bytes>,
    #[prost(message, optional, tag = 8)]
    pub hints: Option<Hints>,
}

#[derive(Message)]
pub struct Conditions {
    #[prost(bool, optional, tag = 1)]
    pub ready: Option<bool>,
    #[prost(bool, optional, tag = 2)]
    pub serving: Option<bool>,
    #[prost(bool, optional, tag = 3)]
    pub terminating: Option<bool>,
}

#[derive(Message)]
pub struct Hints {
    #[prost(message, repeated, tag = 1)]
    pub for_zones: Vec<Hint>,
    #[prost(message, repeated, tag = 2)]
    pub for_nodes: Vec<Hint>,
}

#[derive(Message)]
pub struct Hint {
    #[prost(string, tag = 1)]
    pub name: String,
}

/// A `SubsetPort` but for the order of its fields.
#[derive(Message)]
pub struct SlicePort {
    #[prost(string, required, tag = 1)]
    pub name: String,
    #[prost(string, required, tag = 2, default = "TCP")]
    pub protocol: String,
    #[prost(int32, optional, tag = 3)]
    pub port: Option<i32>,
    #[prost(string, optional, tag = 4)]
    pub app_protocol: Option<String>,
}

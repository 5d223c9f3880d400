//! Turns an object from JSON into protobuf as the API server would. It shares no code with the decoder.

use serde_json::Value;

pub type Schema = &'static [(u32, &'static str, Type)];

#[derive(Clone, Copy)]
pub enum Type {
    /// Go writes such a string even if it is empty.
    Text,
    /// A pointer to a string, or a list of strings.
    OptionalText,
    /// A number or a boolean.
    Varint,
    Map,
    Time,
    IntOrString,
    /// A message, or a list of them.
    Nested(Schema),
}
use Type::*;

const OWNER: Schema = &[
    (1, "kind", Text),
    (3, "name", Text),
    (4, "uid", Text),
    (5, "apiVersion", Text),
    (6, "controller", Varint),
    (7, "blockOwnerDeletion", Varint),
];
const METADATA: Schema = &[
    (1, "name", Text),
    (2, "generateName", Text),
    (3, "namespace", Text),
    (4, "selfLink", Text),
    (5, "uid", Text),
    (6, "resourceVersion", Text),
    (7, "generation", Varint),
    (8, "creationTimestamp", Time),
    (9, "deletionTimestamp", Time),
    (11, "labels", Map),
    (12, "annotations", Map),
    (13, "ownerReferences", Nested(OWNER)),
    (14, "finalizers", OptionalText),
    (17, "managedFields", Nested(&[(1, "manager", Text), (4, "time", Time)])),
];
const REFERENCE: Schema = &[
    (1, "kind", Text),
    (2, "namespace", Text),
    (3, "name", Text),
    (4, "uid", Text),
    (5, "apiVersion", Text),
    (6, "resourceVersion", Text),
    (7, "fieldPath", Text),
];

const SERVICE_PORT: Schema = &[
    (1, "name", Text),
    (2, "protocol", Text),
    (3, "port", Varint),
    (4, "targetPort", IntOrString),
    (5, "nodePort", Varint),
    (6, "appProtocol", OptionalText),
];
const SERVICE_SPEC: Schema = &[
    (1, "ports", Nested(SERVICE_PORT)),
    (2, "selector", Map),
    (3, "clusterIP", Text),
    (4, "type", Text),
    (7, "sessionAffinity", Text),
    (10, "externalName", Text),
    (13, "publishNotReadyAddresses", Varint),
    (19, "ipFamilies", OptionalText),
    (23, "trafficDistribution", OptionalText),
];
pub const SERVICE: Schema = &[(1, "metadata", Nested(METADATA)), (2, "spec", Nested(SERVICE_SPEC))];

const ADDRESS: Schema = &[
    (1, "ip", Text),
    (2, "targetRef", Nested(REFERENCE)),
    (3, "hostname", Text),
    (4, "nodeName", OptionalText),
];
const SUBSET_PORT: Schema = &[
    (1, "name", Text),
    (2, "port", Varint),
    (3, "protocol", Text),
    (4, "appProtocol", OptionalText),
];
const SUBSET: Schema = &[
    (1, "addresses", Nested(ADDRESS)),
    (2, "notReadyAddresses", Nested(ADDRESS)),
    (3, "ports", Nested(SUBSET_PORT)),
];
pub const ENDPOINTS: Schema = &[(1, "metadata", Nested(METADATA)), (2, "subsets", Nested(SUBSET))];

const NAMED: Schema = &[(1, "name", Text)];
const CONDITIONS: Schema = &[(1, "ready", Varint), (2, "serving", Varint), (3, "terminating", Varint)];
const ENDPOINT: Schema = &[
    (1, "addresses", OptionalText),
    (2, "conditions", Nested(CONDITIONS)),
    (3, "hostname", OptionalText),
    (4, "targetRef", Nested(REFERENCE)),
    (5, "deprecatedTopology", Map),
    (6, "nodeName", OptionalText),
    (7, "zone", OptionalText),
    (
        8,
        "hints",
        Nested(&[(1, "forZones", Nested(NAMED)), (2, "forNodes", Nested(NAMED))]),
    ),
];
const SLICE_PORT: Schema = &[
    (1, "name", OptionalText),
    (2, "protocol", OptionalText),
    (3, "port", Varint),
    (4, "appProtocol", OptionalText),
];
pub const SLICE: Schema = &[
    (1, "metadata", Nested(METADATA)),
    (2, "endpoints", Nested(ENDPOINT)),
    (3, "ports", Nested(SLICE_PORT)),
    (4, "addressType", Text),
];

pub const NODE: Schema = &[(1, "metadata", Nested(METADATA))];

pub fn to_protobuf(object: &Value, schema: Schema) -> Vec<u8> {
    let mut bytes: Vec<u8> = Vec::new();
    for &(tag, name, kind) in schema {
        match &object[name] {
            Value::Null if matches!(kind, Text) => bytes.extend(delimited(tag, "")),
            Value::Null => {}
            Value::Array(items) => bytes.extend(items.iter().flat_map(|item| field(tag, kind, item))),
            value => bytes.extend(field(tag, kind, value)),
        }
    }
    bytes
}

fn field(tag: u32, kind: Type, value: &Value) -> Vec<u8> {
    match (kind, value) {
        (Text | OptionalText, Value::String(text)) => delimited(tag, text),
        (Varint, Value::Bool(flag)) => number(tag, (*flag).into()),
        (Varint, _) => number(tag, value.as_i64().unwrap()),
        (Time, _) => delimited(tag, [number(1, 1_700_000_000), number(2, 0)].concat()),
        (IntOrString, Value::String(name)) => delimited(tag, [number(1, 1), number(2, 0), delimited(3, name)].concat()),
        (IntOrString, _) => delimited(tag, [number(1, 0), field(2, Varint, value), delimited(3, "")].concat()),
        (Map, Value::Object(entries)) => {
            let entry = |(key, value)| delimited(tag, [delimited(1, key), field(2, Text, value)].concat());
            entries.iter().flat_map(entry).collect()
        }
        (Nested(schema), _) => delimited(tag, to_protobuf(value, schema)),
        _ => panic!("the field {tag} cannot be {value}"),
    }
}

pub fn delimited(tag: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [&varint(u64::from(tag) << 3 | 2), &varint(content.len() as u64), content].concat()
}

fn number(tag: u32, value: i64) -> Vec<u8> {
    [varint(u64::from(tag) << 3), varint(value as u64)].concat()
}

fn varint(value: u64) -> Vec<u8> {
    if value < 0x80 {
        return vec![value as u8];
    }
    [vec![value as u8 | 0x80], varint(value >> 7)].concat()
}

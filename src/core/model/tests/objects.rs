//! Seeded random objects, in the form in which the API server returns them.

use crate::core::model::well_known::*;
use fastrand::Rng;
use serde_json::{Map, Value, json};

fn one_of(rng: &mut Rng, choices: Value) -> Value {
    rng.choice(choices.as_array().unwrap()).unwrap().clone()
}

fn some(rng: &mut Rng, make: impl Fn(&mut Rng) -> Value) -> Value {
    (0..rng.usize(..4)).map(|_| make(rng)).collect()
}

/// Returns an object with the `required` fields, and about half of the `optional` ones.
fn with_some(rng: &mut Rng, mut required: Value, optional: Value) -> Value {
    for (name, value) in optional.as_object().unwrap() {
        if rng.bool() {
            required[name] = value.clone();
        }
    }
    required
}

fn text(rng: &mut Rng) -> Value {
    one_of(rng, json!(["", "a", "true", "größer \"漢字\" 🦀\n\0", "x".repeat(200)]))
}

fn pairs(rng: &mut Rng, keys: &[&str]) -> Value {
    let all: Map<String, Value> = keys.iter().map(|key| (key.to_string(), text(rng))).collect();
    with_some(rng, json!({}), all.into())
}

fn metadata(rng: &mut Rng) -> Value {
    let owner = |rng: &mut Rng| {
        let kind = one_of(rng, json!(["Endpoints", "Service"]));
        let required = json!({"apiVersion": "v1", "kind": kind, "name": "a", "uid": "7"});
        let optional = json!({"controller": rng.u8(..4) > 0, "blockOwnerDeletion": rng.u8(..4) > 0});
        with_some(rng, required, optional)
    };
    let required = json!({"name": "db", "namespace": "shop", "resourceVersion": rng.u64(1..).to_string()});
    let optional = json!({
        "uid": text(rng), "generation": rng.u32(..), "finalizers": some(rng, text),
        "creationTimestamp": "2023-11-14T22:13:20Z", "deletionTimestamp": "2023-11-14T22:13:20Z",
        "labels": pairs(rng, &["app", SERVICE_NAME, MANAGED_BY, INSTANCE, PROXY_NAME, ZONE, SKIP_MIRROR]),
        "annotations": pairs(rng, &["note", ADDRESSES, PROBE, WHEN_ALL_FAIL, TRIGGER_TIME, LAST_APPLIED]),
        "ownerReferences": some(rng, owner), "managedFields": [{"manager": "kubectl", "time": "2023-11-14T22:13:20Z"}],
    });
    with_some(rng, required, optional)
}

fn port(rng: &mut Rng) -> Value {
    let required = json!({"port": rng.i32(-1..70_000), "protocol": one_of(rng, json!(["TCP", "UDP"]))});
    let optional = json!({"name": text(rng), "appProtocol": text(rng)});
    with_some(rng, required, optional)
}

fn ip(rng: &mut Rng) -> Value {
    one_of(
        rng,
        json!(["10.0.0.1", "010.0.0.2", "2001:DB8::1", "::ffff:10.0.0.3", "db.example"]),
    )
}

/// The fields that an address of Endpoints and an endpoint of a slice have in common.
fn backend(rng: &mut Rng, required: Value) -> Value {
    let target = pairs(
        rng,
        &[
            "kind",
            "namespace",
            "name",
            "uid",
            "apiVersion",
            "resourceVersion",
            "fieldPath",
        ],
    );
    let optional = json!({"hostname": text(rng), "nodeName": text(rng), "targetRef": target});
    with_some(rng, required, optional)
}

pub fn service(rng: &mut Rng) -> Value {
    let service_port = |rng: &mut Rng| {
        let required = port(rng);
        let optional = json!({"targetPort": one_of(rng, json!([0, 8080, "web"])), "nodePort": 30_000});
        with_some(rng, required, optional)
    };
    let optional = json!({
        "ports": some(rng, service_port), "selector": pairs(rng, &["app"]), "sessionAffinity": "None",
        "type": one_of(rng, json!(["ClusterIP", "ExternalName"])),
        "clusterIP": one_of(rng, json!(["None", "10.96.0.1"])), "publishNotReadyAddresses": rng.bool(),
        "ipFamilies": one_of(rng, json!([["IPv4"], ["IPv6", "IPv4"]])),
        "trafficDistribution": one_of(rng, json!(["PreferClose", "PreferSameZone", "PreferSameNode", "Other"])),
    });
    let required = one_of(
        rng,
        json!([{"type": "ClusterIP"}, {"type": "ExternalName", "externalName": "db.example"}]),
    );
    json!({"metadata": metadata(rng), "spec": with_some(rng, required, optional)})
}

pub fn endpoints(rng: &mut Rng) -> Value {
    let address = |rng: &mut Rng| {
        let required = json!({"ip": ip(rng)});
        backend(rng, required)
    };
    let subset = |rng: &mut Rng| {
        let optional = json!({
            "addresses": some(rng, address), "notReadyAddresses": some(rng, address), "ports": some(rng, port),
        });
        with_some(rng, json!({}), optional)
    };
    json!({"metadata": metadata(rng), "subsets": some(rng, subset)})
}

pub fn slice(rng: &mut Rng) -> Value {
    let endpoint = |rng: &mut Rng| {
        let named = |rng: &mut Rng| json!({"name": text(rng)});
        let conditions = json!({"ready": rng.bool(), "serving": rng.bool(), "terminating": rng.bool()});
        let required = json!({"addresses": some(rng, ip), "conditions": with_some(rng, json!({}), conditions)});
        let optional = json!({
            "zone": text(rng), "hints": {"forZones": some(rng, named), "forNodes": some(rng, named)},
            "deprecatedTopology": {"a": "b"},
        });
        let required = with_some(rng, required, optional);
        backend(rng, required)
    };
    let slice_port = |rng: &mut Rng| {
        let optional = port(rng);
        with_some(rng, json!({}), optional)
    };
    json!({
        "metadata": metadata(rng), "addressType": one_of(rng, json!(["IPv4", "IPv6", "FQDN"])),
        "endpoints": some(rng, endpoint), "ports": some(rng, slice_port),
    })
}

pub fn node(rng: &mut Rng) -> Value {
    json!({"metadata": metadata(rng)})
}

//! Seeded random Endpoints, for the property tests and for the comparison with the built-in.

use fastrand::Rng;
use serde_json::{Value, json};

/// `wild` adds what the API server refuses or the built-in gets wrong.
pub fn random_endpoints(rng: &mut Rng, name: &str, wild: bool) -> Value {
    let subsets: Vec<Value> = (0..rng.usize(..6)).map(|index| subset(rng, index, wild)).collect();
    let mut metadata = json!({"name": name, "labels": {}, "annotations": {}});
    for (field, key, value) in [
        ("labels", "app", "db"),
        ("labels", "example.com/empty", ""),
        ("labels", "endpointslice.kubernetes.io/skip-mirror", "True"),
        ("annotations", "note", "größer als \"漢字\" 🦀\n<&>"),
        (
            "annotations",
            "endpoints.kubernetes.io/last-change-trigger-time",
            "2020-01-01T00:00:00Z",
        ),
        ("annotations", "kubectl.kubernetes.io/last-applied-configuration", "{}"),
    ] {
        if rng.u8(..3) == 0 {
            metadata[field][key] = value.into();
        }
    }
    json!({"metadata": metadata, "subsets": subsets})
}

fn subset(rng: &mut Rng, index: usize, wild: bool) -> Value {
    let ready: Vec<Value> = (0..rng.usize(..5)).map(|_| address(rng, wild)).collect();
    let not_ready: Vec<Value> = (0..rng.usize(usize::from(ready.is_empty())..3))
        .map(|_| address(rng, wild))
        .collect();
    let mut ports: Vec<Value> = Vec::new();
    for (name, number, protocol) in [("http", 80, "TCP"), ("dns", 53, "UDP"), ("sql", 5432, "TCP")] {
        if rng.bool() {
            let number = number + if wild { rng.i32(0..2) } else { 0 };
            ports.push(json!({"name": name, "port": number, "protocol": protocol}));
        }
    }
    if rng.u8(..6) == 0 {
        let name = format!("grpc-{}", if wild { 0 } else { index });
        ports.push(json!({"name": name, "port": 9000, "protocol": "TCP", "appProtocol": "kubernetes.io/h2c"}));
    }
    if ports.is_empty() && rng.bool() {
        ports.push(json!({"name": "", "port": if wild { rng.i32(1..3) } else { 1 }, "protocol": "TCP"}));
    }
    json!({"addresses": ready, "notReadyAddresses": not_ready, "ports": ports})
}

fn address(rng: &mut Rng, wild: bool) -> Value {
    let host = rng.u8(1..7);
    let ip = match rng.u8(..if wild { 12 } else { 8 }) {
        0..5 => format!("10.0.0.{host}"),
        5..8 => format!("2001:db8::{host}"),
        8 => format!("010.0.00.{host}"),
        9 => format!("::ffff:10.0.0.{host}"),
        10 => format!("2001:DB8:0:0:0:0:0:{host}"),
        _ => format!("host-{host}"),
    };
    let mut address = json!({"ip": ip});
    if host.is_multiple_of(2) {
        address["hostname"] = format!("host-{host}").into();
    }
    if host.is_multiple_of(3) {
        address["nodeName"] = format!("node-{host}").into();
    }
    if rng.u8(..4) == 0 {
        let pod = format!("pod-{host}-{}", rng.u8(..2));
        address["targetRef"] =
            json!({"kind": "Pod", "namespace": "pods", "name": pod, "uid": pod, "resourceVersion": "7"});
    }
    address
}

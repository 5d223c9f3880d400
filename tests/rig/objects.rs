use serde_json::{Value, json};

pub const SKIP_MIRROR: &str = "endpointslice.kubernetes.io/skip-mirror";
pub const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";
pub const INSTANCE: &str = "endpointslice-mirror/instance";
pub const NONE: [&str; 0] = [];

/// `ips` and `ports` are separated by spaces. `!ip` is not ready. A port is `name:number` or `:number`.
pub fn subset(ips: &str, ports: &str) -> Value {
    let (not_ready, ready): (Vec<&str>, Vec<&str>) = ips.split_whitespace().partition(|ip| ip.starts_with('!'));
    let addresses = |ips: Vec<&str>| Vec::from_iter(ips.iter().map(|ip| json!({"ip": ip.trim_start_matches('!')})));
    let ports = ports.split_whitespace().map(|port| port.split_once(':').unwrap());
    let ports =
        Vec::from_iter(ports.map(|(name, number)| json!({"name": name, "port": number.parse::<u16>().unwrap()})));
    json!({"addresses": addresses(ready), "notReadyAddresses": addresses(not_ready), "ports": ports})
}

pub fn ips(hosts: impl IntoIterator<Item = u32>) -> String {
    Vec::from_iter(
        hosts
            .into_iter()
            .map(|host| std::net::Ipv4Addr::from((10 << 24) + host).to_string()),
    )
    .join(" ")
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// A slice in the notation of `subset`: `10.0.0.1 !10.0.0.2 @ http:80`.
pub fn summary(slice: &Value) -> String {
    let mark = |endpoint: &Value| {
        if endpoint["conditions"]["ready"] == true {
            ""
        } else {
            "!"
        }
    };
    let addresses = items(&slice["endpoints"])
        .iter()
        .map(|endpoint| format!("{}{}", mark(endpoint), text(&endpoint["addresses"][0])));
    let ports = items(&slice["ports"])
        .iter()
        .map(|port| format!("{}:{}", text(&port["name"]), port["port"]));
    Vec::from_iter(addresses.chain(["@".into()]).chain(ports)).join(" ")
}

/// What mirroring decides about a slice, without names, versions or order.
pub fn essence(slice: &Value) -> String {
    let sorted = |list: &Value| {
        let mut all = Vec::from_iter(items(list).iter().map(Value::to_string));
        all.sort();
        all
    };
    let metadata = &slice["metadata"];
    let (endpoints, ports) = (sorted(&slice["endpoints"]), sorted(&slice["ports"]));
    json!([
        metadata["labels"],
        metadata["annotations"],
        metadata["ownerReferences"],
        slice["addressType"],
        ports,
        endpoints
    ])
    .to_string()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(items);
    all.sort();
    all
}

//! Objects of other kinds that use a Service: those that read its Endpoints and not its slices, and gateways.

use crate::core::model::{Key, Pairs};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashSet;

/// The kinds that send traffic from outside to the Services that they name.
const GATEWAY_KINDS: [&str; 9] = [
    "GRPCRoute",
    "HTTPProxy",
    "HTTPRoute",
    "Ingress",
    "IngressRoute",
    "IngressRouteTCP",
    "IngressRouteUDP",
    "TCPRoute",
    "TLSRoute",
];
const MONITOR_KINDS: [&str; 2] = ["ServiceMonitor", "VMServiceScrape"];
const PROMETHEUS_KINDS: [&str; 2] = ["Prometheus", "PrometheusAgent"];
const GLUSTERFS: &str = "glusterfs";

/// The annotations by which a Service asks a program to publish its `externalName`, or to write it.
const EXTERNAL_NAME_USERS: [(&str, &str); 2] = [
    ("external-dns.alpha.kubernetes.io/", "ExternalDNS"),
    ("tailscale.com/", "the Tailscale operator"),
];

/// Names the program that reads or writes the `externalName` of a Service with these annotations.
pub fn user_of_external_name(annotations: &Pairs) -> Option<&'static str> {
    for (prefix, program) in EXTERNAL_NAME_USERS {
        if annotations.iter().any(|(key, _)| key.starts_with(prefix)) {
            return Some(program);
        }
    }
    None
}

/// An empty namespace, as a manifest may have, is taken to be any namespace.
#[derive(Default)]
pub struct Consumers {
    /// The Services that a gateway sends traffic to.
    pub behind_gateway: HashSet<Key>,
    monitors: Vec<Monitor>,
    volumes: Vec<Volume>,
    /// For each Prometheus, whether it finds its targets in slices unless a ServiceMonitor says otherwise.
    prometheus_reads_slices: Vec<bool>,
}

struct Monitor {
    title: String,
    /// The namespaces whose Services it selects.
    namespaces: Vec<String>,
    selector: LabelSelector,
    /// `None` leaves the choice to Prometheus.
    reads_slices: Option<bool>,
}

struct Volume {
    title: String,
    endpoints: Key,
}

impl Consumers {
    /// Whether an object can matter here, which spares parsing most of a repository.
    pub fn may_be_one(kind: &str, json: &str) -> bool {
        GATEWAY_KINDS.contains(&kind)
            || MONITOR_KINDS.contains(&kind)
            || PROMETHEUS_KINDS.contains(&kind)
            || (kind != "CustomResourceDefinition" && json.contains(GLUSTERFS))
    }

    pub fn add(&mut self, kind: &str, key: &Key, spec: &Value) {
        let title = format!("the {kind} {}", key.as_str().trim_start_matches('/'));
        if GATEWAY_KINDS.contains(&kind) {
            self.add_gateway(key, spec);
        } else if MONITOR_KINDS.contains(&kind) {
            self.monitors.extend(Monitor::new(title, key, spec));
        } else if PROMETHEUS_KINDS.contains(&kind) {
            self.prometheus_reads_slices.push(reads_slices(spec) == Some(true));
        } else {
            for volume in values_of(spec, GLUSTERFS) {
                let Some(name) = volume["endpoints"].as_str() else {
                    continue;
                };
                let namespace = volume["endpointsNamespace"].as_str().unwrap_or(key.namespace());
                self.volumes.push(Volume {
                    title: format!("a glusterfs volume of {title}"),
                    endpoints: Key::new(namespace, name),
                });
            }
        }
    }

    fn add_gateway(&mut self, key: &Key, spec: &Value) {
        for field in ["service", "services", "backendRefs"] {
            for backend in values_of(spec, field) {
                let Some(name) = backend["name"].as_str() else { continue };
                let namespace = backend["namespace"].as_str().unwrap_or(key.namespace());
                self.behind_gateway.insert(Key::new(namespace, name));
            }
        }
    }

    /// Names what would lose its addresses if these Endpoints were deleted. `labels` are those of their Service.
    pub fn readers_of(&self, endpoints: &Key, labels: Option<&Pairs>) -> Vec<&str> {
        let roles = &self.prometheus_reads_slices;
        let slices_by_default = !roles.is_empty() && roles.iter().all(|reads_slices| *reads_slices);
        let mut readers: Vec<&str> = Vec::new();
        for monitor in &self.monitors {
            let reads_slices = monitor.reads_slices.unwrap_or(slices_by_default);
            if !reads_slices && labels.is_some_and(|labels| monitor.selects(endpoints.namespace(), labels)) {
                readers.push(&monitor.title);
            }
        }
        for Volume { title, endpoints: read } in &self.volumes {
            if read.name() == endpoints.name() && may_be_same(read.namespace(), endpoints.namespace()) {
                readers.push(title);
            }
        }
        readers
    }
}

impl Monitor {
    fn new(title: String, key: &Key, spec: &Value) -> Option<Self> {
        let chosen = &spec["namespaceSelector"];
        let mut namespaces: Vec<String> = Vec::deserialize(&chosen["matchNames"]).unwrap_or_default();
        if chosen["any"] == true {
            namespaces = vec![String::new()];
        } else if namespaces.is_empty() {
            namespaces.push(key.namespace().into());
        }
        Some(Self {
            title,
            namespaces,
            selector: LabelSelector::deserialize(&spec["selector"]).ok()?,
            reads_slices: reads_slices(spec),
        })
    }

    fn selects(&self, namespace: &str, labels: &Pairs) -> bool {
        if !self.namespaces.iter().any(|own| may_be_same(own, namespace)) {
            return false;
        }
        for (key, value) in self.selector.match_labels.iter().flatten() {
            if labels.get(key) != Some(value) {
                return false;
            }
        }
        self.selector.match_expressions.iter().flatten().all(|requirement| {
            let value = labels.get(&requirement.key);
            let is_listed = requirement.values.iter().flatten().any(|it| Some(it.as_str()) == value);
            match requirement.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                "DoesNotExist" => value.is_none(),
                _ => value.is_some(),
            }
        })
    }
}

/// The Prometheus Operator and that of VictoriaMetrics each have their own name for this choice.
fn reads_slices(spec: &Value) -> Option<bool> {
    let role = spec["serviceDiscoveryRole"]
        .as_str()
        .or(spec["discoveryRole"].as_str())?;
    Some(!role.eq_ignore_ascii_case("endpoints"))
}

fn may_be_same(namespace: &str, other: &str) -> bool {
    namespace.is_empty() || other.is_empty() || namespace == other
}

/// The values of every field of this name, at any depth. A list counts as its items.
fn values_of<'a>(root: &'a Value, field: &str) -> Vec<&'a Value> {
    let mut found: Vec<&Value> = Vec::new();
    let mut unvisited: Vec<&Value> = vec![root];
    while let Some(value) = unvisited.pop() {
        match value.get(field) {
            Some(Value::Array(items)) => found.extend(items),
            Some(single) => found.push(single),
            None => {}
        }
        match value {
            Value::Array(items) => unvisited.extend(items),
            Value::Object(fields) => unvisited.extend(fields.values()),
            _ => {}
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn consumers(objects: &[(&str, &str, &str)]) -> Consumers {
        let mut consumers = Consumers::default();
        for (kind, namespace, spec) in objects {
            consumers.add(kind, &Key::new(namespace, "x"), &serde_saphyr::from_str(spec).unwrap());
        }
        consumers
    }

    #[test]
    fn readers_are_found_by_selector_and_by_name() {
        let labels = Pairs::from_iter([("app", "db")]);
        for (kind, namespace, spec, reads) in [
            ("ServiceMonitor", "shop", "selector: {matchLabels: {app: db}}", true),
            ("ServiceMonitor", "", "selector: {}", true),
            ("ServiceMonitor", "shop", "selector: {matchLabels: {app: web}}", false),
            ("ServiceMonitor", "other", "selector: {}", false),
            (
                "ServiceMonitor",
                "other",
                "{selector: {}, namespaceSelector: {any: true}}",
                true,
            ),
            (
                "ServiceMonitor",
                "other",
                "{selector: {}, namespaceSelector: {matchNames: [shop]}}",
                true,
            ),
            (
                "ServiceMonitor",
                "shop",
                "{selector: {}, serviceDiscoveryRole: EndpointSlice}",
                false,
            ),
            (
                "ServiceMonitor",
                "shop",
                "selector: {matchExpressions: [{key: app, operator: In, values: [db]}]}",
                true,
            ),
            (
                "ServiceMonitor",
                "shop",
                "selector: {matchExpressions: [{key: app, operator: DoesNotExist}]}",
                false,
            ),
            (
                "VMServiceScrape",
                "shop",
                "{selector: {}, discoveryRole: endpointslices}",
                false,
            ),
            ("PersistentVolume", "", "glusterfs: {endpoints: db}", true),
            (
                "PersistentVolume",
                "",
                "glusterfs: {endpoints: db, endpointsNamespace: other}",
                false,
            ),
            (
                "Deployment",
                "shop",
                "template: {spec: {volumes: [{glusterfs: {endpoints: db}}]}}",
                true,
            ),
        ] {
            let consumers = consumers(&[(kind, namespace, spec)]);
            let readers = consumers.readers_of(&Key::new("shop", "db"), Some(&labels));
            assert_eq!(!readers.is_empty(), reads, "{kind} {spec}");
        }
    }

    #[test]
    fn a_monitor_follows_the_role_that_every_prometheus_has() {
        let monitor = ("ServiceMonitor", "shop", "selector: {}");
        let on_slices = ("Prometheus", "shop", "serviceDiscoveryRole: EndpointSlice");
        let readers = |objects: &[_]| {
            let consumers = consumers(objects);
            consumers
                .readers_of(&Key::new("shop", "db"), Some(&Pairs::default()))
                .len()
        };
        assert_eq!(readers(&[monitor, on_slices]), 0);
        assert_eq!(readers(&[monitor, on_slices, ("Prometheus", "other", "{}")]), 1);
    }
}

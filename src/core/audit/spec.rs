//! The fields of a Service that proxies read, and mirroring does not.

use crate::core::model::{Family, Pairs, Port};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use std::{fmt, net::IpAddr};

/// A manifest lacks the server's defaults, so the methods supply them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Vec<String>,
    ip_families: Vec<Family>,
    internal_traffic_policy: String,
    external_traffic_policy: String,
    pub ports: Vec<ServicePort>,
    pub publish_not_ready_addresses: bool,
    #[serde(skip)]
    pub labels: Pairs,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: String,
    port: i32,
    protocol: String,
    target_port: Option<IntOrString>,
}

impl Spec {
    pub fn decode(service: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            labels: Pairs,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Service {
            metadata: Metadata,
            spec: Spec,
        }
        let Service { metadata, spec } = serde_json::from_str(service)?;
        Ok(Self {
            labels: metadata.labels,
            ..spec
        })
    }

    pub fn is_external_name(&self) -> bool {
        self.kind == "ExternalName"
    }

    /// No proxy takes part then: DNS hands out the addresses themselves.
    pub fn is_headless(&self) -> bool {
        self.cluster_ip == "None" || self.cluster_ips == ["None"]
    }

    pub fn cluster_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.cluster_ips
            .iter()
            .chain([&self.cluster_ip])
            .filter_map(|text| text.parse().ok())
    }

    /// Empty for a manifest that leaves the choice to the cluster.
    pub fn families(&self) -> Vec<Family> {
        let has = |family: &Family| {
            self.ip_families.contains(family) || self.cluster_ips().any(|ip| Family::of(ip) == *family)
        };
        [Family::IPv4, Family::IPv6].into_iter().filter(has).collect()
    }

    /// The names of the traffic policies that are `Local`.
    pub fn local_policies(&self) -> impl Iterator<Item = &'static str> {
        let policies = [
            ("internalTrafficPolicy", &self.internal_traffic_policy),
            ("externalTrafficPolicy", &self.external_traffic_policy),
        ];
        policies
            .into_iter()
            .filter(|(_, value)| *value == "Local")
            .map(|(name, _)| name)
    }
}

impl ServicePort {
    pub fn protocol(&self) -> &str {
        if self.protocol.is_empty() {
            "TCP"
        } else {
            &self.protocol
        }
    }

    pub fn seems_to_mean(&self, other: &Port) -> bool {
        other.port == Some(self.chosen_target().unwrap_or(self.port)) && *other.protocol == *self.protocol()
    }

    /// A number that someone chose. The server fills in the port's own where there is none.
    pub fn chosen_target(&self) -> Option<i32> {
        match self.target_port {
            Some(IntOrString::Int(number)) if ![0, self.port].contains(&number) => Some(number),
            _ => None,
        }
    }
}

/// `http:80/TCP`, as the ports of slices are shown.
impl fmt::Display for ServicePort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.name.is_empty() { "" } else { ":" };
        write!(formatter, "{}{separator}{}/{}", self.name, self.port, self.protocol())
    }
}

//! The `spec` of a Service. The controller and every subcommand parse it with this one type.

use super::{Family, Pairs, Service, ServicePort, TrafficDistribution};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Deserializer, de::IgnoredAny};
use std::{collections::BTreeMap, fmt, net::IpAddr};

/// A Service with the fields that the controller's compact record leaves out. It is decoded from JSON only.
#[derive(Default)]
pub struct WholeService {
    pub record: Service,
    pub labels: Pairs,
    pub annotations: Pairs,
    pub spec: ServiceSpec,
}

/// A manifest lacks the defaults that the API server fills in, so the methods supply them.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(rename = "selector", deserialize_with = "has_entries")]
    pub has_selector: bool,
    #[serde(rename = "type")]
    pub kind: Option<Box<str>>,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: Option<Box<str>>,
    #[serde(rename = "clusterIPs")]
    pub cluster_ips: Option<Box<[Box<str>]>>,
    pub external_name: Option<Box<str>>,
    pub ports: Option<Box<[ServicePort]>>,
    pub ip_families: Option<Box<[Family]>>,
    pub ip_family_policy: Option<Box<str>>,
    pub internal_traffic_policy: Option<Box<str>>,
    pub external_traffic_policy: Option<Box<str>>,
    pub publish_not_ready_addresses: Option<bool>,
    pub traffic_distribution: Option<TrafficDistribution>,
}

fn has_entries<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let map: Option<BTreeMap<Box<str>, IgnoredAny>> = Option::deserialize(deserializer)?;
    Ok(map.is_some_and(|map| !map.is_empty()))
}

impl ServiceSpec {
    pub fn ports(&self) -> &[ServicePort] {
        self.ports.as_deref().unwrap_or_default()
    }

    pub fn is_external_name(&self) -> bool {
        self.kind.as_deref() == Some("ExternalName")
    }

    /// Whether DNS hands out the backends' own addresses, so that no proxy takes part.
    pub fn is_headless(&self) -> bool {
        self.cluster_ip_texts().any(|text| text == "None")
    }

    pub fn cluster_ips(&self) -> impl Iterator<Item = IpAddr> {
        self.cluster_ip_texts().filter_map(|text| text.parse().ok())
    }

    fn cluster_ip_texts(&self) -> impl Iterator<Item = &str> {
        let listed = self.cluster_ips.iter().flatten();
        listed.chain(&self.cluster_ip).map(|text| &**text)
    }

    /// The IP families of the Service. There are none if a manifest leaves the choice to the cluster.
    pub fn families(&self) -> Vec<Family> {
        let listed = self.ip_families.as_deref().unwrap_or_default();
        let mut families: Vec<Family> = Vec::new();
        for family in [Family::IPv4, Family::IPv6] {
            if listed.contains(&family) || self.cluster_ips().any(|ip| Family::of(ip) == family) {
                families.push(family);
            }
        }
        families
    }

    /// The names of the traffic policies that are `Local`.
    pub fn local_policies(&self) -> Vec<&'static str> {
        let mut names: Vec<&'static str> = Vec::new();
        if self.internal_traffic_policy.as_deref() == Some("Local") {
            names.push("internalTrafficPolicy");
        }
        if self.external_traffic_policy.as_deref() == Some("Local") {
            names.push("externalTrafficPolicy");
        }
        names
    }
}

impl ServicePort {
    pub fn protocol(&self) -> &str {
        match self.protocol.as_deref() {
            None | Some("") => "TCP",
            Some(protocol) => protocol,
        }
    }

    /// The `targetPort`, if it is a number other than the port's own.
    pub fn other_target(&self) -> Option<i32> {
        match self.target_port {
            Some(IntOrString::Int(number)) if number != 0 && number != self.port => Some(number),
            _ => None,
        }
    }
}

/// Shows a port as `http:80/TCP`, like the ports of slices.
impl fmt::Display for ServicePort {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.name.is_empty() {
            write!(formatter, "{}:", self.name)?;
        }
        write!(formatter, "{}/{}", self.port, self.protocol())
    }
}

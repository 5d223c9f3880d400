//! Which IPs a Service may point at.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, net::IpAddr};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ranges {
    /// Empty allows everything.
    #[serde(rename = "allow-cidr")]
    pub allow: Vec<IpNet>,
    #[serde(rename = "deny-cidr")]
    pub deny: Vec<IpNet>,
}

#[derive(Clone, Debug, Default)]
pub struct AddressPolicy {
    pub everywhere: Ranges,
    /// A namespace's allow list replaces the general one. Its deny list adds to the general one.
    pub by_namespace: BTreeMap<String, Ranges>,
}

impl AddressPolicy {
    pub fn admits(&self, namespace: &str, ip: IpAddr) -> bool {
        let covers = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&ip));
        let local = self.by_namespace.get(namespace);
        let allow = &local.filter(|local| !local.allow.is_empty()).unwrap_or(&self.everywhere).allow;
        let denied = covers(&self.everywhere.deny) || local.is_some_and(|local| covers(&local.deny));
        !denied && (allow.is_empty() || covers(allow))
    }
}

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
    pub fn is_empty(&self) -> bool {
        self.everywhere.allow.is_empty() && self.everywhere.deny.is_empty() && self.by_namespace.is_empty()
    }

    pub fn admits(&self, namespace: &str, ip: IpAddr) -> bool {
        let covers = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&ip));
        let (allow, local) = (self.allow_list(namespace), self.by_namespace.get(namespace));
        let denied = covers(&self.everywhere.deny) || local.is_some_and(|local| covers(&local.deny));
        !denied && (allow.is_empty() || covers(allow))
    }

    /// For what a Service's annotations bring about. That takes an allow list, and no list opens
    /// the controller's own host or its link.
    pub fn admits_explicitly(&self, namespace: &str, ip: IpAddr) -> bool {
        !self.allow_list(namespace).is_empty() && self.admits(namespace, ip) && !is_special(ip.to_canonical())
    }

    fn allow_list(&self, namespace: &str) -> &[IpNet] {
        let local = self.by_namespace.get(namespace).filter(|local| !local.allow.is_empty());
        &local.unwrap_or(&self.everywhere).allow
    }
}

fn is_special(ip: IpAddr) -> bool {
    let is_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast() || ip.octets()[0] == 0,
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    is_local || ip.is_loopback() || ip.is_multicast() || ip.is_unspecified()
}

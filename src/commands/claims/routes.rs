//! Whether one controller's slices have every route that a Service needs.

use crate::core::model::{Endpoints, Port, Slice};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    net::IpAddr,
};

/// Each of these addresses on each of these ports.
pub struct Routes<'a> {
    ports: &'a [Port],
    ips: HashSet<IpAddr>,
}

impl<'a> Routes<'a> {
    pub fn of_endpoints(endpoints: &'a Endpoints, is_wanted: impl Fn(&IpAddr) -> bool) -> Vec<Self> {
        let subsets = endpoints.subsets.iter().map(|subset| Self {
            ports: &subset.ports,
            ips: subset
                .addresses()
                .filter_map(|(address, _)| address.ip())
                .filter(&is_wanted)
                .collect(),
        });
        subsets.filter(|routes| !routes.ips.is_empty()).collect()
    }

    pub fn of_slices(slices: &[&'a Slice]) -> Vec<Self> {
        let live = slices
            .iter()
            .filter(|slice| !slice.terminating)
            .map(|slice| &slice.content);
        live.map(|content| Self {
            ports: &content.ports,
            ips: content
                .endpoints
                .iter()
                .filter_map(|endpoint| endpoint.address.ip())
                .collect(),
        })
        .collect()
    }
}

/// The wanted addresses that `offered` lacks on at least one of their ports.
pub fn missing(wanted: &[Routes<'_>], offered: &[Routes<'_>]) -> BTreeSet<IpAddr> {
    let mut holders: HashMap<&Port, Vec<usize>> = HashMap::new();
    for (index, routes) in offered.iter().enumerate() {
        routes
            .ports
            .iter()
            .for_each(|port| holders.entry(port).or_default().push(index));
    }
    let all: Vec<usize> = (0..offered.len()).collect();
    let mut missing: BTreeSet<IpAddr> = BTreeSet::new();
    for routes in wanted {
        // Ports that are in the same slices are checked once, so the cost is not ports times addresses.
        let groups: HashSet<&[usize]> = match routes.ports {
            [] => [all.as_slice()].into(),
            ports => ports
                .iter()
                .map(|port| holders.get(port).map_or(&[][..], Vec::as_slice))
                .collect(),
        };
        for group in groups {
            missing.extend(
                routes
                    .ips
                    .iter()
                    .filter(|ip| !group.iter().any(|&index| offered[index].ips.contains(ip))),
            );
        }
    }
    missing
}

/// `192.0.2.1`, or `192.0.2.1 and 4 more`. `None` if nothing is missing.
pub fn describe(missing: &BTreeSet<IpAddr>) -> Option<String> {
    missing.first().map(|first| match missing.len() {
        1 => first.to_string(),
        all => format!("{first} and {} more", all - 1),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn routes<'a>(ports: &'a [Port], hosts: &[u8]) -> Routes<'a> {
        Routes {
            ports,
            ips: hosts.iter().map(|&host| [192, 0, 2, host].into()).collect(),
        }
    }

    #[test]
    fn an_address_is_needed_on_each_of_its_ports_however_they_are_grouped() {
        let both: [Port; 2] = [80, 90].map(|number| serde_json::from_str(&format!("{{\"port\": {number}}}")).unwrap());
        let (web, admin) = both.split_at(1);
        let lacking = |offered: &[Routes<'_>]| describe(&missing(&[routes(&both, &[1, 2])], offered));
        assert_eq!(
            lacking(&[routes(web, &[1, 2]), routes(admin, &[2]), routes(admin, &[1])]),
            None
        );
        assert_eq!(lacking(&[routes(&both, &[1]), routes(web, &[2])]).unwrap(), "192.0.2.2");
        assert_eq!(lacking(&[routes(web, &[1, 2])]).unwrap(), "192.0.2.1 and 1 more");
        assert_eq!(
            describe(&missing(&[routes(&[], &[1, 2])], &[routes(web, &[1])])).unwrap(),
            "192.0.2.2"
        );
    }
}

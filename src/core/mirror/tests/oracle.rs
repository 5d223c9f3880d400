//! What slices have to say, worked out in the slow and obvious way.

use crate::core::model::{Endpoints, Port, Slice};
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

/// An address by its id, a port, and whether the address is ready there.
pub type Route = (IpAddr, Vec<u8>, Port, bool);

pub fn wanted_routes(endpoints: &Endpoints) -> Vec<Route> {
    let mut readiness = BTreeMap::new();
    for subset in &endpoints.subsets {
        for (address, ready) in subset.addresses() {
            for (ip, port) in subset.ports.iter().filter_map(|port| Some((address.ip()?, port))) {
                *readiness
                    .entry((ip, address.id().1.to_vec(), port.clone()))
                    .or_insert(true) &= ready;
            }
        }
    }
    readiness
        .into_iter()
        .map(|((ip, uid, port), ready)| (ip, uid, port, ready))
        .collect()
}

/// Sorted, with any repeats.
pub fn routes<'a>(slices: impl IntoIterator<Item = &'a Slice>) -> Vec<Route> {
    let mut routes = Vec::new();
    for slice in slices {
        for endpoint in &slice.content.endpoints {
            let (ip, uid) = endpoint.address.id();
            routes.extend(
                slice
                    .content
                    .ports
                    .iter()
                    .map(|port| (ip.unwrap(), uid.to_vec(), port.clone(), endpoint.is_ready())),
            );
        }
    }
    routes.sort();
    routes
}

/// Adds each route as proxies see it, which is without the address's target.
pub fn with_ips(routes: Vec<Route>) -> BTreeSet<Route> {
    routes
        .into_iter()
        .flat_map(|route| [(route.0, b"any".into(), route.2.clone(), route.3), route])
        .collect()
}

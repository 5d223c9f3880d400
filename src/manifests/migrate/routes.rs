//! The routes that a conversion must keep.

use crate::core::{
    audit::listing,
    model::{Backend, Endpoint, Port, RouteSet},
};

/// Adds the routes of a slice. Here an address's hostname and Node count, and a port's appProtocol does not.
pub fn add(routes: &mut RouteSet, ports: &[Port], endpoints: &[Endpoint]) {
    let mut ports: Vec<Port> = ports.into();
    for port in &mut ports {
        port.app_protocol = None;
    }
    ports.sort();
    let mut backends: Vec<Backend> = Vec::new();
    for endpoint in endpoints {
        let Some(mut backend) = Backend::of(endpoint) else {
            continue;
        };
        let address = &endpoint.address;
        if !address.hostname().is_empty() || !address.node_name().is_empty() {
            let identity = format!("hostname {:?}, Node {:?}", address.hostname(), address.node_name());
            backend.identity = Some(identity.into());
        }
        backends.push(backend);
    }
    routes.add(&ports, backends);
}

/// Says how two sets of routes differ, if they do.
pub fn difference(before: &RouteSet, after: &RouteSet) -> Option<String> {
    if let Some(lost) = listing(before.missing_from(after)) {
        return Some(format!("{lost} would be lost"));
    }
    let added = listing(after.missing_from(before))?;
    Some(format!("{added} would be added"))
}

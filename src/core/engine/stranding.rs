use crate::core::{
    mirror::Write,
    model::{Content, Port},
};
use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

/// The addresses and ports of the writes that did not go through. Where an old slice still has
/// one of them, it is all that carries that traffic.
#[derive(Default)]
pub struct UnwrittenRoutes(HashMap<Box<[Port]>, HashSet<IpAddr>>);

impl UnwrittenRoutes {
    pub fn add(&mut self, failed: &Write) {
        if let Some(content) = failed.after() {
            self.0.entry(content.ports.clone()).or_default().extend(ips(content));
        }
    }

    /// Whether the write takes one of them out of its slice.
    pub fn are_stranded_by(&self, write: &Write) -> bool {
        let Some(before) = write.before().filter(|_| !self.0.is_empty()) else { return false };
        let nothing = Content::default();
        let after = write.after().unwrap_or(&nothing);
        let staying: HashSet<IpAddr> = ips(after).collect();
        self.0.iter().any(|(ports, homeless)| {
            let shared: Vec<&Port> = before.ports.iter().filter(|port| ports.binary_search(port).is_ok()).collect();
            let loses_port = shared.iter().any(|port| after.ports.binary_search(port).is_err());
            !shared.is_empty() && ips(before).any(|ip| homeless.contains(&ip) && (loses_port || !staying.contains(&ip)))
        })
    }
}

fn ips(content: &Content) -> impl Iterator<Item = IpAddr> {
    content.endpoints.iter().filter_map(|endpoint| endpoint.address.ip())
}

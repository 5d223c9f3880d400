//! Where each server is probed. Health belongs to an IP and its probed port.

use super::{
    probe_spec::{ProbePort, ProbeSpec},
    servers::Server,
};
use crate::core::{
    mirror::{NamespacePolicy, Reason, Warning},
    model::{Port, ProbeAction, Subset},
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::{IpAddr, SocketAddr},
};

const MAX_TARGETS: usize = 1000;

/// The probed ports of a Service's addresses.
#[derive(Default)]
pub struct ProbeTargets {
    /// The name of the probe's port, if it has one.
    port_name: Option<Box<str>>,
    ports: HashMap<IpAddr, BTreeSet<u16>>,
}

impl ProbeTargets {
    /// The Warnings name every address that is not probed.
    pub fn new(
        spec: &ProbeSpec,
        servers: &[Server],
        subsets: &[Subset],
        policy: &NamespacePolicy<'_>,
    ) -> (Self, Vec<Warning>) {
        if matches!(&spec.probe.action, ProbeAction::Http { headers, .. } if !headers.is_empty())
            && !policy.probe_headers
        {
            return Self::none("The address policy allows no httpHeaders here, so nothing is probed. Remove them");
        }
        let mut targets = Self::default();
        if let ProbePort::Named(name) = &spec.port {
            targets.port_name = Some(name.clone());
        }
        let mut obstacles: BTreeMap<IpAddr, String> = BTreeMap::new();
        for server in servers {
            match probed_port(&spec.port, server.ip, &subsets[server.subset].ports, policy) {
                Ok(port) => targets.ports.entry(server.ip).or_default().extend([port]),
                Err(obstacle) => obstacles.extend([(server.ip, obstacle)]),
            }
        }
        if targets.ports.values().map(BTreeSet::len).sum::<usize>() > MAX_TARGETS {
            return Self::none(&format!(
                "The Service has more than {MAX_TARGETS} addresses, so none is probed"
            ));
        }
        let unprobed = obstacles.iter().filter(|(ip, _)| !targets.ports.contains_key(ip));
        let unprobed: Vec<String> = unprobed.map(|(ip, obstacle)| format!("{ip}: {obstacle}")).collect();
        let lead =
            "These addresses are not probed, so they stay ready if they fail, and never become ready under a role";
        let warning = Warning::listing(Reason::NotProbed, lead, unprobed.iter().map(String::as_str));
        (targets, Vec::from_iter(warning))
    }

    fn none(message: &str) -> (Self, Vec<Warning>) {
        let warning = Warning {
            reason: Reason::NotProbed,
            message: message.into(),
        };
        (Self::default(), vec![warning])
    }

    /// The target that decides for an IP on these ports, which are a subset's or a slice's. Where they lack
    /// the probe's named port, the lowest one on which the IP is probed decides.
    pub fn of(&self, ip: IpAddr, ports: &[Port]) -> Option<SocketAddr> {
        let probed = self.ports.get(&ip)?;
        let port = match self.port_name.as_deref().and_then(|name| number_of(name, ports)) {
            Some(own) => *probed.get(&own)?,
            None => *probed.first()?,
        };
        Some(SocketAddr::new(ip, port))
    }

    /// How Warnings name a target: by its IP, and with the port if the IP has several.
    pub fn describe(&self, target: SocketAddr) -> String {
        match self.ports.get(&target.ip()) {
            Some(ports) if ports.len() > 1 => target.to_string(),
            _ => target.ip().to_string(),
        }
    }
}

fn probed_port(port: &ProbePort, ip: IpAddr, ports: &[Port], policy: &NamespacePolicy<'_>) -> Result<u16, String> {
    let number = match port {
        ProbePort::Number(number) => *number,
        ProbePort::Named(name) if name.is_empty() => number_of(name, ports).ok_or("it has no unnamed port")?,
        ProbePort::Named(name) => number_of(name, ports).ok_or_else(|| format!("it has no port named {name}"))?,
    };
    if !policy.admits_explicitly(ip) {
        return Err("no allow list covers it".into());
    }
    if !policy.admits_port(number.into()) {
        return Err(format!("the address policy refuses the port {number}"));
    }
    Ok(number)
}

fn number_of(name: &str, ports: &[Port]) -> Option<u16> {
    ports.iter().find(|port| *port.name == *name)?.port?.try_into().ok()
}

//! Writes the text of the addresses annotation for the addresses and ports of some Endpoints.

use crate::{
    core::{
        mirror::Group,
        model::{Address, Endpoints, Port, ServicePort},
    },
    manifests::reader::json,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, SocketAddr},
};

/// YAML reads these as something other than text.
const RESERVED_WORDS: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];

/// One entry of the annotation.
struct Entry<'a> {
    ip: IpAddr,
    address: &'a Address,
    /// The Service's ports on which this backend is not at the target port, each with its own number if it has one.
    own_ports: Vec<(&'a ServicePort, Option<i32>)>,
}

/// Gives plain text where that can say it all, since every release reads that, and otherwise a YAML list.
/// `groups` are what mirroring makes of the Endpoints, whose order the entries keep.
pub fn text(endpoints: &Endpoints, groups: &[Group], service_ports: &[ServicePort]) -> String {
    let entries = entries(endpoints, groups, service_ports);
    if entries.iter().all(Entry::is_plain) {
        return Vec::from_iter(entries.iter().map(|entry| entry.ip.to_string())).join(", ");
    }
    let has_one_port = service_ports.len() == 1;
    let lines = entries.iter().map(|entry| format!("- {}", entry.as_item(has_one_port)));
    Vec::from_iter(lines).join("\n")
}

fn entries<'a>(endpoints: &'a Endpoints, groups: &[Group], service_ports: &'a [ServicePort]) -> Vec<Entry<'a>> {
    let mut ports_by_ip: HashMap<Option<IpAddr>, Vec<&Port>> = HashMap::new();
    for group in groups {
        for endpoint in &group.endpoints {
            ports_by_ip
                .entry(endpoint.address.ip())
                .or_default()
                .extend(&group.ports);
        }
    }
    let mut seen: HashSet<IpAddr> = HashSet::new();
    let mut entries: Vec<Entry<'a>> = Vec::new();
    for address in endpoints.addresses() {
        let (Some(ip), Some(ports)) = (address.ip(), ports_by_ip.get(&address.ip())) else {
            continue;
        };
        let is_new = seen.insert(ip);
        if !is_new {
            continue;
        }
        // An address can have several numbers for one port, and needs an entry for each.
        let most_numbers = service_ports.iter().map(|port| numbers(ports, port).len()).max();
        for turn in 0..most_numbers.unwrap_or(0).max(1) {
            let mut own_ports: Vec<(&ServicePort, Option<i32>)> = Vec::new();
            for port in service_ports {
                let number = numbers(ports, port).get(turn).copied();
                if number.is_none() || number != target(port) {
                    own_ports.push((port, number));
                }
            }
            entries.push(Entry { ip, address, own_ports });
        }
    }
    entries
}

/// The numbers at which a backend with these ports serves a port of the Service.
fn numbers(ports: &[&Port], service_port: &ServicePort) -> Vec<i32> {
    let namesakes = ports.iter().filter(|port| port.name == service_port.name);
    namesakes.filter_map(|port| port.port).collect()
}

/// The number that a declared address gets unless it has its own. A named targetPort gives none.
fn target(port: &ServicePort) -> Option<i32> {
    match port.target_port {
        Some(IntOrString::String(_)) => None,
        _ => Some(port.other_target().unwrap_or(port.port)),
    }
}

impl Entry<'_> {
    fn is_plain(&self) -> bool {
        self.own_ports.is_empty() && self.address.hostname().is_empty() && self.address.node_name().is_empty()
    }

    /// Returns an address alone, or a mapping on one line.
    fn as_item(&self, has_one_port: bool) -> String {
        let mut address = self.ip.to_string();
        let mut fields: Vec<String> = Vec::new();
        if !self.address.hostname().is_empty() {
            fields.push(format!("hostname: {}", word(self.address.hostname())));
        }
        if !self.address.node_name().is_empty() {
            fields.push(format!("nodeName: {}", word(self.address.node_name())));
        }
        if has_one_port
            && let [(_, Some(number))] = self.own_ports[..]
            && let Ok(number) = u16::try_from(number)
        {
            address = SocketAddr::new(self.ip, number).to_string();
        } else if !self.own_ports.is_empty() {
            fields.push(format!("ports: {{{}}}", self.own_ports_as_fields().join(", ")));
        }
        if self.ip.is_ipv6() {
            address = json::quote(&address);
        }
        if fields.is_empty() {
            address
        } else {
            format!("{{address: {address}, {}}}", fields.join(", "))
        }
    }

    fn own_ports_as_fields(&self) -> Vec<String> {
        let mut fields: Vec<String> = Vec::new();
        for (port, number) in &self.own_ports {
            match number {
                Some(number) => fields.push(format!("{}: {number}", word(&port.name))),
                None => fields.push(format!("{}: null", word(&port.name))),
            }
        }
        fields
    }
}

/// Spells a DNS name so that YAML reads it as text.
fn word(name: &str) -> String {
    if name.starts_with(|first: char| first.is_ascii_lowercase()) && !RESERVED_WORDS.contains(&name) {
        name.into()
    } else {
        json::quote(name)
    }
}

//! The addresses annotation: either plain text with IPs and names, or a YAML list of entries.

use crate::core::model::{Port, ServicePort, syntax};
use k8s_openapi::{apimachinery::pkg::util::intstr::IntOrString, jiff::SignedDuration};
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, Visitor, value::MapAccessDeserializer},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::{IpAddr, SocketAddr},
    num::NonZeroU16,
    sync::Arc,
    time::Duration,
};

const MAX_ENTRIES: usize = 100;
const MAX_NAMES: usize = 16;
const MAX_LIST_LENGTH: usize = 32 * 1024;
const MAX_HOLD: Duration = Duration::from_secs(24 * 3600);

/// One line of the server list.
#[derive(Debug, PartialEq)]
pub struct Entry {
    pub source: AddressSource,
    /// An SRV entry has one port here, whose number comes from each record.
    pub ports: Box<[Port]>,
    pub hostname: String,
    pub node_name: String,
    pub zone: Option<Box<str>>,
    pub drain: bool,
    pub backup: bool,
    pub hold: Duration,
    pub drops_when_missing: bool,
}

#[derive(Debug, PartialEq)]
pub enum AddressSource {
    Ip(IpAddr),
    Name(Arc<str>),
    Srv(Arc<str>),
}

impl Entry {
    pub fn name(&self) -> Option<&Arc<str>> {
        match &self.source {
            AddressSource::Ip(_) => None,
            AddressSource::Name(name) | AddressSource::Srv(name) => Some(name),
        }
    }
}

pub fn parse(text: &str, ports: &[ServicePort]) -> Result<Vec<Entry>, String> {
    let items: Vec<EntryFields> = if is_list(text) {
        read_list(text)?
    } else {
        read_text(text)?
    };
    // An empty value is more likely a template that went wrong than a wish for no backend.
    if !(1..=MAX_ENTRIES).contains(&items.len()) {
        let count = items.len();
        return Err(format!("it has {count} entries, and must have 1 to {MAX_ENTRIES}"));
    }
    let mut entries: Vec<Entry> = Vec::new();
    for fields in items {
        entries.push(fields.into_entry(ports)?);
    }
    let names: BTreeSet<&Arc<str>> = entries.iter().filter_map(Entry::name).collect();
    if names.len() > MAX_NAMES {
        return Err(format!("it has {} names, and may have {MAX_NAMES}", names.len()));
    }
    Ok(entries)
}

/// No IP or name begins with one of these characters.
fn is_list(text: &str) -> bool {
    text.trim_start().starts_with(['-', '[', '#'])
}

fn read_text(text: &str) -> Result<Vec<EntryFields>, String> {
    let mut items: Vec<EntryFields> = Vec::new();
    for word in text.split(|letter: char| letter == ',' || letter.is_whitespace()) {
        if word.starts_with('{') || word.contains(':') && word.parse::<IpAddr>().is_err() {
            return Err(format!(
                "{word:?} is neither an IP address nor a DNS name. Ports come from the Service, unless the \
                 annotation is a YAML list, with \"- \" before each entry"
            ));
        }
        if !word.is_empty() {
            items.push(EntryFields::of_address(word));
        }
    }
    Ok(items)
}

fn read_list(text: &str) -> Result<Vec<EntryFields>, String> {
    if text.len() > MAX_LIST_LENGTH {
        return Err(format!("it is longer than {MAX_LIST_LENGTH} bytes"));
    }
    let items: Vec<ListItem> = super::read_yaml(text).map_err(|mistake| {
        let hint = if text.contains("- [") {
            ". An IPv6 address with a port needs quotes"
        } else {
            ""
        };
        format!("it is no list of addresses: {mistake}{hint}")
    })?;
    Ok(items.into_iter().map(|ListItem(fields)| fields).collect())
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct EntryFields {
    address: Option<String>,
    srv: Option<String>,
    /// A port whose number is null is one that this backend lacks.
    ports: Option<BTreeMap<String, Option<NonZeroU16>>>,
    port_name: Option<String>,
    hostname: String,
    node_name: String,
    zone: String,
    drain: bool,
    backup: bool,
    hold: Option<String>,
    when_missing: Option<WhenMissing>,
    /// People who come from a load balancer try these two, so each gets a message of its own.
    weight: Option<IgnoredAny>,
    port: Option<IgnoredAny>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum WhenMissing {
    Keep,
    Drop,
}

/// An address alone, or a map of fields.
struct ListItem(EntryFields);

impl<'de> Deserialize<'de> for ListItem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ListItemVisitor)
    }
}

struct ListItemVisitor;

impl<'de> Visitor<'de> for ListItemVisitor {
    type Value = ListItem;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an address, or a map with the field address or srv")
    }

    fn visit_str<E: de::Error>(self, address: &str) -> Result<ListItem, E> {
        Ok(ListItem(EntryFields::of_address(address)))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ListItem, A::Error> {
        EntryFields::deserialize(MapAccessDeserializer::new(map)).map(ListItem)
    }
}

impl EntryFields {
    fn of_address(address: &str) -> Self {
        Self {
            address: Some(address.into()),
            ..Self::default()
        }
    }

    fn into_entry(self, service_ports: &[ServicePort]) -> Result<Entry, String> {
        let (source, ports) = match (&self.address, &self.srv) {
            (Some(address), None) => {
                let (source, port) = host_and_port(address.trim())?;
                (source, self.address_ports(address, port, service_ports)?)
            }
            (None, Some(name)) => {
                let source = AddressSource::Srv(dns_name(name.trim())?);
                (source, Box::from([self.srv_port(name, service_ports)?]))
            }
            _ => return Err("each entry must have exactly one of address and srv".into()),
        };
        self.check_options(&source)?;
        Ok(Entry {
            source,
            ports,
            hold: self.hold.as_deref().map_or(Ok(Duration::ZERO), hold)?,
            hostname: self.hostname,
            node_name: self.node_name,
            zone: (!self.zone.is_empty()).then(|| self.zone.into()),
            drain: self.drain,
            backup: self.backup,
            drops_when_missing: self.when_missing == Some(WhenMissing::Drop),
        })
    }

    fn check_options(&self, source: &AddressSource) -> Result<(), String> {
        if self.weight.is_some() {
            return Err("weight is not supported, as kube-proxy has no weights".into());
        }
        if self.port.is_some() {
            return Err("there is no field port. Write HOST:PORT, or ports: {NAME: NUMBER}".into());
        }
        if let AddressSource::Ip(ip) = source
            && (self.hold.is_some() || self.when_missing.is_some())
        {
            return Err(format!("hold and whenMissing are for names, and {ip} is an IP"));
        }
        check_field("hostname", &self.hostname, |text| syntax::dns_label(text, 63))?;
        check_field("nodeName", &self.node_name, syntax::dns_subdomain)?;
        check_field("zone", &self.zone, syntax::label_value)
    }

    /// The Service's ports, each with this backend's own number if it has one.
    fn address_ports(
        &self,
        address: &str,
        short_port: Option<u16>,
        service_ports: &[ServicePort],
    ) -> Result<Box<[Port]>, String> {
        if self.port_name.is_some() {
            return Err(format!(
                "portName is for srv, so give {address:?} ports: {{NAME: NUMBER}}"
            ));
        }
        match (short_port, &self.ports, service_ports) {
            (None, _, _) => {}
            (Some(number), None, [only]) => return Ok(Box::new([with_number(only, number.into())])),
            (Some(_), Some(_), _) => return Err(format!("{address:?} has both a port and the field ports")),
            (Some(_), None, _) => {
                return Err(format!(
                    "{address:?} has a port, which needs a Service with one port. Write ports: {{NAME: NUMBER}}"
                ));
            }
        }
        for name in self.ports.iter().flat_map(BTreeMap::keys) {
            find_port(name, service_ports)?;
        }
        let mut ports: Vec<Port> = Vec::new();
        for port in service_ports {
            match self.ports.as_ref().and_then(|own| own.get(&*port.name)) {
                None => ports.push(with_number(port, target_port(port)?)),
                Some(Some(number)) => ports.push(with_number(port, number.get().into())),
                Some(None) => {}
            }
        }
        if ports.is_empty() && !service_ports.is_empty() {
            return Err(format!("{address:?} has none of the Service's ports"));
        }
        Ok(ports.into())
    }

    fn srv_port(&self, name: &str, service_ports: &[ServicePort]) -> Result<Port, String> {
        if self.ports.is_some() {
            return Err(format!(
                "the port of {name:?} comes from its records, so it takes no ports"
            ));
        }
        let port = match (&self.port_name, service_ports) {
            (Some(port_name), _) => find_port(port_name, service_ports)?,
            (None, [only]) => only,
            (None, _) => return Err(format!("{name:?} needs a Service with one port, or a portName")),
        };
        Ok(with_number(port, port.port))
    }
}

fn check_field(field: &str, value: &str, check: fn(&str) -> Result<(), String>) -> Result<(), String> {
    if value.is_empty() {
        return Ok(());
    }
    check(value).map_err(|problem| format!("the {field} {value:?} {problem}"))
}

fn host_and_port(text: &str) -> Result<(AddressSource, Option<u16>), String> {
    if let Ok(ip) = text.parse::<IpAddr>() {
        return Ok((AddressSource::Ip(ip.to_canonical()), None));
    }
    let Some((host, port)) = text.rsplit_once(':').filter(|_| !text.contains('/')) else {
        return Ok((AddressSource::Name(dns_name(text)?), None));
    };
    let Ok(port @ 1..) = port.parse::<u16>() else {
        return Err(format!("the port of {text:?} is no number from 1 to 65535"));
    };
    let source = match text.parse::<SocketAddr>() {
        Ok(address) => AddressSource::Ip(address.ip().to_canonical()),
        Err(_) => AddressSource::Name(dns_name(host)?),
    };
    Ok((source, Some(port)))
}

/// Returns the name in lower case, without a final dot.
pub fn dns_name(text: &str) -> Result<Arc<str>, String> {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_allowed);
    let last_label = name.rsplit('.').next().unwrap_or_default();
    let looks_like_an_ip = last_label.bytes().all(|byte| byte.is_ascii_digit());
    if name.len() <= 253 && name.split('.').all(is_label) && !looks_like_an_ip {
        return Ok(name.into());
    }
    let hint = if text.contains('/') {
        ". URLs and ranges are not taken"
    } else {
        ""
    };
    Err(format!("{text:?} is neither an IP address nor a DNS name{hint}"))
}

fn hold(text: &str) -> Result<Duration, String> {
    let signed: Option<SignedDuration> = text.parse().ok();
    let duration = signed.and_then(|signed| Duration::try_from(signed).ok());
    duration
        .filter(|duration| *duration <= MAX_HOLD)
        .ok_or_else(|| format!("hold must be a time such as 90s or 5m, of at most 24h, and not {text:?}"))
}

fn find_port<'a>(name: &str, ports: &'a [ServicePort]) -> Result<&'a ServicePort, String> {
    let found = ports.iter().find(|port| *port.name == *name);
    found.ok_or_else(|| format!("the Service has no port named {name:?}"))
}

fn target_port(port: &ServicePort) -> Result<i32, String> {
    match &port.target_port {
        None | Some(IntOrString::Int(0)) => Ok(port.port),
        Some(IntOrString::Int(number)) => Ok(*number),
        Some(IntOrString::String(name)) => Err(format!(
            "the targetPort {name:?} must be a number, as there is no Pod to look it up in. Or give each entry \
             a port of its own"
        )),
    }
}

fn with_number(port: &ServicePort, number: i32) -> Port {
    Port {
        name: port.name.clone(),
        port: Some(number),
        protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
        app_protocol: port.app_protocol.clone(),
    }
}

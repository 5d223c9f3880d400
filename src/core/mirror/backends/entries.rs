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
/// Each entry with ports of its own has a copy of all the Service's ports.
const MAX_COPIED_PORTS: usize = 10_000;
const MAX_HOLD: Duration = Duration::from_secs(24 * 3600);

/// One line of the server list.
#[derive(Debug, PartialEq)]
pub struct Entry {
    pub source: AddressSource,
    /// An SRV entry has one port here, whose number comes from each record.
    pub ports: Arc<[Port]>,
    pub has_own_ports: bool,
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
    if items.iter().filter(|fields| fields.ports.is_some()).count() * ports.len() > MAX_COPIED_PORTS {
        return Err("the Service has too many ports for so many entries with ports of their own".into());
    }
    // A named targetPort is a mistake only for the entries that need it.
    let default_ports = own_or_target_ports(&BTreeMap::new(), ports);
    let mut entries: Vec<Entry> = Vec::new();
    for fields in items {
        entries.push(fields.into_entry(ports, &default_ports)?);
    }
    let names = count_names(&entries);
    if names > MAX_NAMES {
        return Err(format!("it has {names} names, and may have {MAX_NAMES}"));
    }
    Ok(entries)
}

/// Entries count once if they share their lookups and bring no others about.
fn count_names(entries: &[Entry]) -> usize {
    let mut plain: BTreeSet<(&str, Duration)> = BTreeSet::new();
    let mut srv = 0;
    for entry in entries {
        match &entry.source {
            AddressSource::Ip(_) => {}
            AddressSource::Name(name) => plain.extend([(&**name, entry.hold)]),
            AddressSource::Srv(_) => srv += 1,
        }
    }
    plain.len() + srv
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

    fn into_entry(
        self,
        service_ports: &[ServicePort],
        default_ports: &Result<Arc<[Port]>, String>,
    ) -> Result<Entry, String> {
        let (source, own_ports) = match (&self.address, &self.srv) {
            (Some(address), None) => {
                let (source, port) = host_and_port(address.trim())?;
                (source, self.own_ports(address, port, service_ports)?)
            }
            (None, Some(name)) => {
                let source = AddressSource::Srv(dns_name(name.trim())?);
                (source, Some(Arc::from([self.srv_port(name, service_ports)?])))
            }
            _ => return Err("each entry must have exactly one of address and srv".into()),
        };
        self.check_options(&source)?;
        Ok(Entry {
            source,
            has_own_ports: own_ports.is_some(),
            ports: own_ports.map_or_else(|| default_ports.clone(), Ok)?,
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

    /// This is `None` for an entry that simply has the Service's ports.
    fn own_ports(
        &self,
        address: &str,
        short_port: Option<u16>,
        service_ports: &[ServicePort],
    ) -> Result<Option<Arc<[Port]>>, String> {
        if self.port_name.is_some() {
            return Err(format!(
                "portName is for srv, so give {address:?} ports: {{NAME: NUMBER}}"
            ));
        }
        match (short_port, &self.ports, service_ports) {
            (None, None, _) => Ok(None),
            (None, Some(numbers), _) => {
                let ports = own_or_target_ports(numbers, service_ports)?;
                if ports.is_empty() && !service_ports.is_empty() {
                    return Err(format!("{address:?} has none of the Service's ports"));
                }
                Ok(Some(ports))
            }
            (Some(number), None, [only]) => Ok(Some(Arc::new([with_number(only, number.into())]))),
            (Some(_), None, _) => Err(format!(
                "{address:?} has a port, which needs a Service with one port. Write ports: {{NAME: NUMBER}}"
            )),
            (Some(_), Some(_), _) => Err(format!("{address:?} has both a port and the field ports")),
        }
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

/// The Service's ports, each with its number from `own`, or else with its `targetPort`.
fn own_or_target_ports(
    own: &BTreeMap<String, Option<NonZeroU16>>,
    service_ports: &[ServicePort],
) -> Result<Arc<[Port]>, String> {
    for name in own.keys() {
        find_port(name, service_ports)?;
    }
    let mut ports: Vec<Port> = Vec::new();
    for port in service_ports {
        match own.get(&*port.name) {
            None => ports.push(with_number(port, target_port(port)?)),
            Some(Some(number)) => ports.push(with_number(port, number.get().into())),
            Some(None) => {}
        }
    }
    Ok(ports.into())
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

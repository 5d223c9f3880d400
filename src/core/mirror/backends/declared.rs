//! Addresses that an annotation of the Service lists, as IPs and DNS names.

use super::BackendRecord;
use crate::core::{
    mirror::{Input, Reason, Warning},
    model::{Address, AddressFields, BackendAnnotations, Family, Port, Query, Resolution, ServicePort, Subset},
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

const MAX_ENTRIES: usize = 100;
const MAX_NAMES: usize = 16;
/// For each name and IP family.
const MAX_ADDRESSES_PER_NAME: usize = 25;

pub struct Declaration {
    ips: BTreeSet<IpAddr>,
    names: BTreeSet<Box<str>>,
    ports: Box<[Port]>,
    families: Box<[Family]>,
}

pub struct Resolved {
    pub subset: Subset,
    pub by_name: BTreeMap<Box<str>, BTreeSet<IpAddr>>,
    /// `name: cause`.
    pub failures: Vec<String>,
}

impl Declaration {
    pub fn parse(text: &str, annotations: &BackendAnnotations, families: &[Family]) -> Result<Self, String> {
        let entries: Vec<&str> = text
            .split(|letter: char| letter == ',' || letter.is_whitespace())
            .filter(|entry| !entry.is_empty())
            .collect();
        // An empty value is more likely a template that went wrong than a wish for no backend.
        if !(1..=MAX_ENTRIES).contains(&entries.len()) {
            return Err(format!(
                "it has {} entries, and must have 1 to {MAX_ENTRIES}",
                entries.len()
            ));
        }
        let (mut ips, mut names): (BTreeSet<IpAddr>, BTreeSet<Box<str>>) = Default::default();
        for entry in entries {
            match entry.parse::<IpAddr>() {
                Ok(ip) => ips.insert(ip.to_canonical()),
                Err(_) => names.insert(dns_name(entry)?),
            };
        }
        if names.len() > MAX_NAMES {
            return Err(format!("it has {} names, and may have {MAX_NAMES}", names.len()));
        }
        // A manifest has no families until the API server gives it some.
        let families = if families.is_empty() {
            &[Family::IPv4, Family::IPv6]
        } else {
            families
        };
        let ports = annotations.ports.iter().map(target_port).collect::<Result<_, _>>()?;
        Ok(Self {
            ips,
            names,
            ports,
            families: families.into(),
        })
    }

    pub fn queries(&self) -> impl Iterator<Item = Query> {
        self.names.iter().flat_map(|name| self.queries_for(name))
    }

    fn queries_for(&self, name: &str) -> impl Iterator<Item = Query> {
        self.families.iter().map(move |&family| Query {
            name: name.into(),
            family,
        })
    }

    pub fn family_warning(&self) -> Option<Warning> {
        let unused: Vec<String> = self
            .ips
            .iter()
            .filter(|ip| !self.serves(**ip))
            .map(IpAddr::to_string)
            .collect();
        let lead = "These declared addresses are not of the Service's IP families, so they are left out";
        Warning::listing(Reason::IpFamilyMismatch, lead, unused.iter().map(String::as_str))
    }

    fn serves(&self, ip: IpAddr) -> bool {
        self.families.contains(&Family::of(ip))
    }

    pub fn resolve(&self, earlier: &BackendRecord, input: &Input<'_>) -> Resolved {
        let unattributed = self.unattributed(earlier, input);
        let mut by_name: BTreeMap<Box<str>, BTreeSet<IpAddr>> = BTreeMap::new();
        let mut failures: Vec<String> = Vec::new();
        for name in &self.names {
            let known: Vec<Option<&Resolution>> = self
                .queries_for(name)
                .map(|query| input.lookups.resolution(&query))
                .collect();
            let (ips, failure) = self.addresses_of(&known, earlier.names.get(name).unwrap_or(&unattributed));
            by_name.insert(name.clone(), ips);
            failures.extend(failure.map(|cause| format!("{name}: {cause}")));
        }
        let all = self
            .ips
            .iter()
            .chain(by_name.values().flatten())
            .filter(|ip| self.serves(**ip));
        let address = |ip: &IpAddr| {
            Address::verbatim(AddressFields {
                ip: ip.to_string().into(),
                ..Default::default()
            })
        };
        let subset = Subset {
            ready: all.map(address).collect(),
            not_ready: Box::default(),
            ports: self.ports.clone(),
        };
        Resolved {
            subset,
            by_name,
            failures,
        }
    }

    /// The slices' addresses that no other entry accounts for. A new name is taken to have had these,
    /// so that replacing an IP, a name or the Endpoints by it drops nothing before it has resolved.
    fn unattributed(&self, earlier: &BackendRecord, input: &Input<'_>) -> BTreeSet<IpAddr> {
        let is_attributed = |ip: &IpAddr| {
            self.ips.contains(ip)
                || self
                    .names
                    .iter()
                    .any(|name| earlier.names.get(name).is_some_and(|ips| ips.contains(ip)))
        };
        let endpoints = input.slices.iter().flat_map(|slice| &slice.intended().endpoints);
        let ready = endpoints
            .filter(|endpoint| endpoint.is_ready())
            .filter_map(|endpoint| endpoint.address.ip());
        ready.filter(|ip| !is_attributed(ip)).collect()
    }

    /// `known` has an entry for each family. Where there is no answer to go by, the `last` addresses stay.
    fn addresses_of(
        &self,
        known: &[Option<&Resolution>],
        last: &BTreeSet<IpAddr>,
    ) -> (BTreeSet<IpAddr>, Option<String>) {
        let answers: Vec<Option<&[IpAddr]>> = known.iter().map(|known| (*known)?.addresses.as_deref()).collect();
        // One family may well have no records, but a name without any has failed.
        let has_records = answers.iter().flatten().any(|ips| !ips.is_empty());
        let mut failure: Option<String> = known
            .iter()
            .find_map(|known| (*known)?.failure.as_deref())
            .map(Into::into);
        if !has_records && answers.iter().all(Option::is_some) {
            failure.get_or_insert_with(|| "it has no address of the Service's IP families".into());
        }
        let mut ips: BTreeSet<IpAddr> = BTreeSet::new();
        for (&family, answer) in self.families.iter().zip(answers) {
            let is_of_family = |ip: &&IpAddr| Family::of(ip.to_canonical()) == family;
            match answer.filter(|_| has_records) {
                Some(answer) => ips.extend(answer.iter().filter(is_of_family).take(MAX_ADDRESSES_PER_NAME)),
                None => ips.extend(last.iter().filter(is_of_family)),
            }
        }
        (ips, failure)
    }
}

fn dns_name(entry: &str) -> Result<Box<str>, String> {
    let name = entry.strip_suffix('.').unwrap_or(entry).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let looks_like_an_ip = name
        .rsplit('.')
        .next()
        .is_some_and(|last| last.bytes().all(|byte| byte.is_ascii_digit()));
    if name.len() <= 253 && name.split('.').all(is_label) && !looks_like_an_ip {
        return Ok(name.into());
    }
    let hint = if entry.contains([':', '/']) {
        ". Ports come from the Service, and URLs and ranges are not taken"
    } else {
        ""
    };
    Err(format!("{entry:?} is neither an IP address nor a DNS name{hint}"))
}

fn target_port(port: &ServicePort) -> Result<Port, String> {
    let number = match &port.target_port {
        None | Some(IntOrString::Int(0)) => port.port,
        Some(IntOrString::Int(number)) => *number,
        Some(IntOrString::String(name)) => {
            return Err(format!(
                "the targetPort {name:?} must be a number, as there is no Pod to look it up in"
            ));
        }
    };
    Ok(Port {
        name: port.name.clone(),
        port: Some(number),
        protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
        app_protocol: port.app_protocol.clone(),
    })
}

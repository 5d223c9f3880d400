//! What a Service's slices should hold, regardless of the slices that it has.

use super::{
    Lookups, Reason, Rules, Warning,
    grouping::{Member, NumberedSubset, group_ports},
    metadata::Metadata,
    topology,
};
use crate::core::model::{Address, AddressId, Conditions, Endpoint, Endpoints, Family, Key, Port, Service, well_known};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// The API server takes no more ports in one slice.
const MAX_PORTS_PER_SLICE: usize = 20_000;

pub struct Input<'a> {
    pub key: &'a Key,
    pub service: &'a Service,
    pub endpoints: &'a Endpoints,
    pub lookups: &'a dyn Lookups,
}

pub struct Desired<'a> {
    pub key: &'a Key,
    pub source: &'a Endpoints,
    /// Sorted by family and ports, and no two have both in common.
    pub groups: Vec<Group>,
    pub skipped: BTreeSet<Skipped<'a>>,
    pub warnings: Vec<Warning>,
    pub(super) metadata: Metadata<'a>,
}

/// Addresses of one family on the same ports. It fills one slice or several.
#[derive(Debug, PartialEq)]
pub struct Group {
    pub family: Family,
    pub ports: Box<[Port]>,
    /// Sorted by their id, and never empty.
    pub endpoints: Vec<Endpoint>,
}

impl Group {
    pub fn slices_needed(&self, rules: &Rules) -> usize {
        self.endpoints.len().div_ceil(rules.max_endpoints_per_slice)
    }

    /// About the size of its slices as JSON.
    fn bytes(&self, metadata: usize, rules: &Rules) -> usize {
        const FIELD_NAMES: usize = 50;
        let port = |port: &Port| FIELD_NAMES + port.name.len() + port.app_protocol.as_deref().map_or(0, str::len);
        let endpoints: usize = self.endpoints.iter().map(|endpoint| FIELD_NAMES + endpoint.address.text_length()).sum();
        endpoints + self.slices_needed(rules) * (metadata + self.ports.iter().map(port).sum::<usize>())
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Skipped<'a> {
    pub address: &'a str,
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum SkipReason {
    InvalidIp,
    Policy,
}

impl SkipReason {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::InvalidIp => "not an IP address",
            Self::Policy => "refused by the address policy",
        }
    }
}

/// The Endpoints need more slices, or more bytes of them, than one Service may have.
#[derive(Debug)]
pub struct TooManySlices(pub Warning);

impl TooManySlices {
    fn new(limit: String) -> Self {
        let message =
            format!("These Endpoints need more than {limit} (--max-slices-per-service), so none is made or changed");
        Self(Warning { reason: Reason::TooManyAddressesToMirror, message })
    }
}

impl<'a> Desired<'a> {
    pub fn new(input: &Input<'a>, rules: &'a Rules) -> Result<Self, TooManySlices> {
        let distinct = DistinctAddresses::new(input, rules);
        let metadata = Metadata::new(input, rules);
        let groups = groups(&distinct, input, rules)
            .ok_or_else(|| TooManySlices::new(format!("{} EndpointSlices", rules.max_slices_per_service)))?;
        // Slices repeat metadata, ports and addresses, so a small object could fill every watcher's memory.
        if groups.iter().map(|group| group.bytes(metadata.bytes(), rules)).sum::<usize>()
            > rules.max_bytes_per_service()
        {
            return Err(TooManySlices::new(format!("{} MiB of EndpointSlices", rules.max_bytes_per_service() >> 20)));
        }
        let mut desired = Self {
            key: input.key,
            source: input.endpoints,
            groups,
            skipped: distinct.skipped,
            warnings: Vec::new(),
            metadata,
        };
        let hostnames = "Only the first hostname of an address is mirrored, which leaves out";
        let warnings = [
            desired.skip_warning(SkipReason::InvalidIp, Reason::InvalidIpAddress),
            desired.skip_warning(SkipReason::Policy, Reason::AddressNotAllowed),
            Warning::listing(Reason::ConflictingHostnames, hostnames, distinct.lost_hostnames),
            desired.port_name_warning(input.service),
            desired.metadata.size_warning(),
            skip_mirror_warning(input.endpoints, rules),
        ];
        desired.warnings = warnings.into_iter().flatten().collect();
        Ok(desired)
    }

    pub fn skipped_for(&self, reason: SkipReason) -> impl Iterator<Item = &'a str> {
        self.skipped.iter().filter(move |skipped| skipped.reason == reason).map(|skipped| skipped.address)
    }

    /// For those who list `skipped` in full, and so do not need the Warnings that sum it up.
    pub fn warnings_besides_skips(&self) -> impl Iterator<Item = &Warning> {
        self.warnings
            .iter()
            .filter(|warning| !matches!(warning.reason, Reason::InvalidIpAddress | Reason::AddressNotAllowed))
    }

    fn skip_warning(&self, skip: SkipReason, reason: Reason) -> Option<Warning> {
        self.skipped_for(skip).next()?;
        Warning::listing(reason, &format!("Not mirrored, {}", skip.explanation()), self.skipped_for(skip))
    }

    fn port_name_warning(&self, service: &Service) -> Option<Warning> {
        self.groups.first()?;
        let served: HashSet<&str> = self.groups.iter().flat_map(|group| &group.ports).map(|port| &*port.name).collect();
        let unserved = service.port_names.iter().map(|name| &**name).filter(|name| !served.contains(name));
        let lead = "No Endpoints port has the name of these Service ports, so their traffic goes nowhere";
        Warning::listing(Reason::PortNameMismatch, lead, unserved)
    }
}

fn skip_mirror_warning(endpoints: &Endpoints, rules: &Rules) -> Option<Warning> {
    let instance = rules.instance.as_ref()?;
    (endpoints.labels.get(well_known::SKIP_MIRROR) != Some("true")).then(|| Warning {
        reason: Reason::SkipMirrorMissing,
        message: format!(
            "Both the instance {instance:?} and the cluster's default mirroring controller will mirror these \
             Endpoints. Label them {}=true to keep the default one away",
            well_known::SKIP_MIRROR
        ),
    })
}

/// The distinct addresses that may be mirrored, each as it first occurs, sorted by id.
struct DistinctAddresses<'a> {
    addresses: Vec<&'a Address>,
    skipped: BTreeSet<Skipped<'a>>,
    lost_hostnames: BTreeSet<&'a str>,
}

impl<'a> DistinctAddresses<'a> {
    fn new(input: &Input<'a>, rules: &Rules) -> Self {
        let mut first: BTreeMap<AddressId<'a>, &'a Address> = BTreeMap::new();
        let mut skipped: BTreeSet<Skipped<'a>> = BTreeSet::new();
        let mut lost_hostnames: BTreeSet<&'a str> = BTreeSet::new();
        let namespace = input.key.namespace();
        for address in input.endpoints.addresses() {
            let refusal = match address.ip() {
                None => Some(SkipReason::InvalidIp),
                Some(ip) => (!rules.address_policy.admits(namespace, ip)).then_some(SkipReason::Policy),
            };
            if let Some(reason) = refusal {
                skipped.insert(Skipped { address: address.ip_text(), reason });
                continue;
            }
            let kept = *first.entry(address.id()).or_insert(address);
            if kept != address && !["", kept.hostname()].contains(&address.hostname()) {
                lost_hostnames.insert(address.hostname());
            }
        }
        Self { addresses: first.into_values().collect(), skipped, lost_hostnames }
    }

    fn number(&self, endpoints: &'a Endpoints) -> Vec<NumberedSubset<'a>> {
        let ids: Vec<AddressId<'a>> = self.addresses.iter().map(|address| address.id()).collect();
        let member = |(address, ready): (&Address, bool)| -> Option<Member> {
            Some(Member { address: ids.binary_search(&address.id()).ok()?, ready })
        };
        let subsets = endpoints.subsets.iter();
        subsets
            .map(|subset| NumberedSubset {
                ports: &subset.ports,
                members: subset.addresses().filter_map(member).collect(),
            })
            .collect()
    }
}

/// `None` as soon as the groups need too many slices.
fn groups(distinct: &DistinctAddresses<'_>, input: &Input<'_>, rules: &Rules) -> Option<Vec<Group>> {
    let mut slices_left = rules.max_slices_per_service;
    let mut groups: Vec<Group> = Vec::new();
    for port_group in group_ports(distinct.number(input.endpoints), distinct.addresses.len(), rules)? {
        let port_lists = valid_port_lists(&port_group.ports);
        for family in [Family::IPv4, Family::IPv6] {
            let members = port_group.members.iter().map(|member| (distinct.addresses[member.address], member.ready));
            let endpoints: Vec<Endpoint> = members
                .filter(|(address, _)| address.ip().map(Family::of) == Some(family))
                .map(|(address, ready)| endpoint(address, ready, input, rules))
                .collect();
            for ports in port_lists.iter().filter(|_| !endpoints.is_empty()) {
                let group = Group { family, ports: ports.clone(), endpoints: endpoints.clone() };
                slices_left = slices_left.checked_sub(group.slices_needed(rules))?;
                groups.push(group);
            }
        }
    }
    groups.sort_by(|left, right| (left.family, &left.ports).cmp(&(right.family, &right.ports)));
    Some(groups)
}

/// Splits ports into the fewest lists that a slice takes: names must differ, and the count is limited.
fn valid_port_lists(ports: &[&Port]) -> Vec<Box<[Port]>> {
    let mut layers: Vec<Vec<Port>> = vec![Vec::new()];
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for &port in ports {
        let layer = uses.entry(&port.name).or_default();
        if *layer == layers.len() {
            layers.push(Vec::new());
        }
        layers[*layer].push(port.clone());
        *layer += 1;
    }
    if ports.is_empty() {
        return vec![Box::default()];
    }
    layers.iter().flat_map(|layer| layer.chunks(MAX_PORTS_PER_SLICE)).map(Into::into).collect()
}

fn endpoint(address: &Address, ready: bool, input: &Input<'_>, rules: &Rules) -> Endpoint {
    Endpoint {
        address: address.clone(),
        conditions: Conditions {
            ready: Some(ready),
            serving: rules.full_conditions.then_some(ready),
            terminating: rules.full_conditions.then_some(false),
        },
        placement: topology::placement(address, ready, input, rules),
    }
}

//! From the entries of the addresses annotation to IPs and ports, by way of what DNS has said.

use super::{
    BackendRecord,
    entries::{AddressSource, Entry, dns_name},
};
use crate::core::{
    mirror::{Input, NamespacePolicy},
    model::{DnsRecord, Family, LookupFailure, Port, Query, RecordType, Srv},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

/// The limit for each name and IP family.
const MAX_ADDRESSES: usize = 25;
/// The limit for a name with `hold`, whose answers add up, and for all targets of an SRV name together.
const MAX_POOL_SIZE: usize = 100;

/// One IP that an entry stands for.
pub struct Found<'a> {
    pub entry: &'a Entry,
    pub ip: IpAddr,
    pub ports: Arc<[Port]>,
    /// The name that resolved to the IP.
    pub host: Option<Arc<str>>,
    /// How many lower priorities the entry's SRV records have.
    pub rank: usize,
}

#[derive(Default)]
pub struct Resolved<'a> {
    pub found: Vec<Found<'a>>,
    pub queries: BTreeSet<Query>,
    pub hints: Vec<(Query, DnsRecord)>,
    /// The names' part of the record that the slices should have.
    pub record: BackendRecord,
    pub failures: BTreeMap<Arc<str>, String>,
    /// The names that the policy refuses.
    pub refused: BTreeSet<Arc<str>>,
}

/// What is known of one query.
struct Records {
    records: Vec<DnsRecord>,
    /// The lookup has had no result yet, and the slices know nothing of it.
    is_pending: bool,
    /// The name has no records, and the entry takes that as an answer.
    is_dropped: bool,
}

pub struct EntryResolver<'a, 'b> {
    pub entries: &'a [Entry],
    pub families: &'b [Family],
    /// The record that the slices have.
    pub earlier: &'b BackendRecord,
    pub input: &'b Input<'b>,
    pub policy: &'b NamespacePolicy<'b>,
}

impl<'a> EntryResolver<'a, '_> {
    pub fn resolve(&self) -> Resolved<'a> {
        let mut resolved = Resolved::default();
        for entry in self.entries {
            match &entry.source {
                AddressSource::Ip(ip) => resolved.found.push(Found::new(entry, *ip, None)),
                AddressSource::Name(name) | AddressSource::Srv(name) if !self.policy.admits_name(name) => {
                    resolved.refused.insert(name.clone());
                }
                AddressSource::Name(name) => self.resolve_name(entry, name, &mut resolved),
                AddressSource::Srv(name) => self.resolve_srv(entry, name, &mut resolved),
            }
        }
        resolved
    }

    fn resolve_name(&self, entry: &'a Entry, name: &Arc<str>, resolved: &mut Resolved<'a>) {
        let known = self.look_up_addresses(entry, name, resolved);
        let mut ips = self.within_limits(addresses(&known.records), entry);
        if ips.is_empty() && !known.is_dropped {
            ips = self.within_limits(self.left_over(name).into_keys(), entry);
            resolved.record.note_left_over(name, &ips);
        }
        resolved.record.names.entry(name.clone()).or_default().extend(&ips);
        for ip in ips {
            resolved.found.push(Found::new(entry, ip, Some(name)));
        }
    }

    fn resolve_srv(&self, entry: &'a Entry, name: &Arc<str>, resolved: &mut Resolved<'a>) {
        let recorded: Vec<Srv> = self.earlier.srv.get(name).into_iter().flatten().cloned().collect();
        let hints = recorded.iter().cloned().map(DnsRecord::Srv).collect();
        let known = self.look_up(entry, name, &[RecordType::Srv], hints, resolved);
        let mut targets = self.look_up_targets(entry, services(&known.records), resolved);

        // The former targets stay until the new ones have resolved, so that a move leaves no gap.
        let is_pending = targets.values().any(|target| target.is_pending);
        let is_unresolved = |target: &Records| target.records.is_empty() && !target.is_dropped;
        let all_are_unresolved = !targets.is_empty() && targets.values().all(is_unresolved);
        let all_are_unusable = !known.records.is_empty() && !services(&known.records).any(|srv| is_usable(&srv));
        if all_are_unusable {
            resolved.failures.insert(
                name.clone(),
                "none of its SRV records has a port and a valid target".into(),
            );
        }
        if is_pending || all_are_unresolved || all_are_unusable {
            targets.extend(self.look_up_targets(entry, recorded.into_iter(), resolved));
        }

        let count_before = resolved.found.len();
        resolved.record.srv.entry(name.clone()).or_default();
        self.add_targets(entry, name, &targets, resolved);
        let is_dropped = known.is_dropped || targets.values().any(|target| target.is_dropped);
        if resolved.found.len() == count_before && !is_dropped {
            self.add_left_over_targets(entry, name, resolved);
        }
    }

    fn look_up_targets(
        &self,
        entry: &Entry,
        records: impl Iterator<Item = Srv>,
        resolved: &mut Resolved<'a>,
    ) -> BTreeMap<Srv, Records> {
        let mut targets: BTreeMap<Srv, Records> = BTreeMap::new();
        for srv in records.filter(is_usable) {
            let target: Arc<str> = Arc::from(&*srv.target);
            if !self.policy.admits_name(&target) {
                resolved.refused.insert(target);
            } else if targets.len() < MAX_POOL_SIZE {
                targets.insert(srv, self.look_up_addresses(entry, &target, resolved));
            }
        }
        targets
    }

    fn add_targets(
        &self,
        entry: &'a Entry,
        name: &Arc<str>,
        targets: &BTreeMap<Srv, Records>,
        resolved: &mut Resolved<'a>,
    ) {
        // A priority without a usable address does not count, as the slices could not remember it.
        let mut used_priorities: BTreeSet<u16> = BTreeSet::new();
        let mut admitted = 0;
        let mut refused = 0;
        for (srv, known) in targets {
            let target: Arc<str> = Arc::from(&*srv.target);
            for ip in self.within_limits(addresses(&known.records), entry) {
                let is_admitted = self.policy.admits_explicitly(ip);
                let count = if is_admitted { &mut admitted } else { &mut refused };
                if *count == MAX_POOL_SIZE {
                    continue;
                }
                *count += 1;
                if is_admitted && self.policy.admits_port(srv.port.into()) {
                    used_priorities.insert(srv.priority);
                }
                let mut found = Found::new(entry, ip, Some(&target)).on_port(Some(srv.port.into()));
                found.rank = used_priorities.range(..srv.priority).count();
                resolved.found.push(found);
                resolved.record.srv.entry(name.clone()).or_default().insert(srv.clone());
                resolved.record.targets.entry(target.clone()).or_default().insert(ip);
            }
        }
    }

    /// No record gives these a port, so each keeps the one that it has in its slice.
    fn add_left_over_targets(&self, entry: &'a Entry, name: &Arc<str>, resolved: &mut Resolved<'a>) {
        let left_over = self.left_over(name);
        let ips = self.within_limits(left_over.keys().copied(), entry);
        for &ip in &ips {
            for port in left_over[&ip].iter().copied().flatten() {
                if port.name == entry.ports[0].name {
                    resolved.found.push(Found::new(entry, ip, None).on_port(port.port));
                }
            }
        }
        resolved.record.note_left_over(name, &ips);
    }

    fn look_up_addresses(&self, entry: &Entry, name: &Arc<str>, resolved: &mut Resolved<'a>) -> Records {
        let recorded = self.within_limits(self.earlier.addresses_of(name), entry);
        let hints = recorded.into_iter().map(DnsRecord::Address).collect();
        self.look_up(entry, name, RecordType::of_families(self.families), hints, resolved)
    }

    /// The `hints` from the slices count only until the name has given this leader a record.
    fn look_up(
        &self,
        entry: &Entry,
        name: &Arc<str>,
        types: &'static [RecordType],
        hints: Vec<DnsRecord>,
        resolved: &mut Resolved<'a>,
    ) -> Records {
        let query = Query {
            name: name.clone(),
            types,
            hold: entry.hold,
        };
        let resolution = self.input.lookups.resolution(self.input.key, &query);
        let failure = resolution.and_then(|resolution| resolution.failure.as_ref());
        let is_dropped = entry.drops_when_missing && resolution.is_some_and(|resolution| resolution.is_missing);
        if let Some(failure) = failure
            && (!entry.drops_when_missing || matches!(failure, LookupFailure::Error(_)))
        {
            resolved.failures.insert(name.clone(), failure.to_string());
        }
        let records = match resolution {
            _ if is_dropped => Vec::new(),
            Some(resolution) if resolution.is_answered => resolution.records.clone(),
            // The hints from the takeover count too, as slices may have been lost since.
            Some(resolution) => {
                let known: BTreeSet<&DnsRecord> = resolution.records.iter().chain(&hints).collect();
                known.into_iter().cloned().collect()
            }
            None => hints.clone(),
        };
        if resolution.is_none() {
            resolved
                .hints
                .extend(hints.into_iter().map(|hint| (query.clone(), hint)));
        }
        resolved.queries.insert(query);
        Records {
            is_pending: records.is_empty() && failure.is_none(),
            is_dropped,
            records,
        }
    }

    /// The lowest IPs of each of the Service's families. Those that the policy refuses are counted apart, so that
    /// they are reported and take no other's place.
    fn within_limits(&self, ips: impl Iterator<Item = IpAddr>, entry: &Entry) -> BTreeSet<IpAddr> {
        let limit = if entry.hold.is_zero() {
            MAX_ADDRESSES
        } else {
            MAX_POOL_SIZE
        };
        let mut counts: BTreeMap<(Family, bool), usize> = BTreeMap::new();
        let mut kept: BTreeSet<IpAddr> = BTreeSet::new();
        for ip in ips.filter(|ip| self.families.contains(&Family::of(*ip))) {
            let count = counts
                .entry((Family::of(ip), self.policy.admits_explicitly(ip)))
                .or_default();
            if *count < limit {
                *count += 1;
                kept.insert(ip);
            }
        }
        kept
    }

    /// What a name stands for until it first resolves, with the ports that each IP has in the slices.
    /// A new name takes the ready addresses that no other entry accounts for, so that replacing an IP,
    /// a name or the Endpoints by it drops nothing.
    fn left_over(&self, name: &str) -> BTreeMap<IpAddr, Vec<&[Port]>> {
        let is_new = !self.earlier.names.contains_key(name) && !self.earlier.srv.contains_key(name);
        let mut accounted: BTreeSet<IpAddr> = BTreeSet::new();
        for entry in self.entries {
            match &entry.source {
                AddressSource::Ip(ip) => accounted.extend([ip]),
                AddressSource::Name(name) | AddressSource::Srv(name) => accounted.extend(self.earlier.given_by(name)),
            }
        }
        let mut left_over: BTreeMap<IpAddr, Vec<&[Port]>> = BTreeMap::new();
        for content in self.input.slices.iter().map(|slice| slice.intended()) {
            for endpoint in &content.endpoints {
                let Some(ip) = endpoint.address.ip() else { continue };
                let is_taken_over = is_new && endpoint.is_ready() && !accounted.contains(&ip);
                if is_taken_over || self.earlier.is_left_over(name, ip) {
                    left_over.entry(ip).or_default().push(&content.ports);
                }
            }
        }
        left_over
    }
}

impl<'a> Found<'a> {
    fn new(entry: &'a Entry, ip: IpAddr, host: Option<&Arc<str>>) -> Self {
        Self {
            entry,
            ip,
            ports: entry.ports.clone(),
            host: host.cloned(),
            rank: 0,
        }
    }

    /// Gives the one port of an SRV entry its number.
    fn on_port(mut self, port: Option<i32>) -> Self {
        self.ports = Arc::new([Port {
            port,
            ..self.ports[0].clone()
        }]);
        self
    }
}

fn is_usable(srv: &Srv) -> bool {
    srv.port != 0 && dns_name(&srv.target).is_ok_and(|name| *name == *srv.target)
}

fn addresses(records: &[DnsRecord]) -> impl Iterator<Item = IpAddr> {
    records.iter().filter_map(|record| match record {
        DnsRecord::Address(ip) => Some(*ip),
        DnsRecord::Srv(_) => None,
    })
}

fn services(records: &[DnsRecord]) -> impl Iterator<Item = Srv> {
    records.iter().filter_map(|record| match record {
        DnsRecord::Address(_) => None,
        DnsRecord::Srv(srv) => Some(srv.clone()),
    })
}

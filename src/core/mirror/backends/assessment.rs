//! Gathers what is known of each server, from this leader's verdicts and from the slices, and decides its conditions.

use super::{
    BackendRecord,
    readiness::{self, Candidate, ReadinessOptions, Standing, Tier},
    record::ProbeFailure,
    servers::Server,
    targets::ProbeTargets,
};
use crate::core::{
    mirror::{Availability, Input},
    model::{Family, Miss, Subset, Target, Verdict},
};
use k8s_openapi::jiff::Timestamp;
use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

/// What becomes ready or not as one: a probed target, or an IP and its subset if that is not probed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Unit {
    Probed(SocketAddr),
    Unprobed(IpAddr, usize),
}

/// What the slices say of an address.
#[derive(Clone, Default)]
struct SliceHint {
    is_ready: bool,
    is_serving: bool,
    failure: Option<ProbeFailure>,
    is_other_primary: bool,
}

/// One probed target, as it should be in the slices.
pub struct Assessed {
    pub target: Target,
    pub standing: Standing,
    pub is_ready: bool,
    pub is_draining: bool,
    pub failure: Option<ProbeFailure>,
    /// The slices call it failing, and it passes.
    pub has_recovered: bool,
    /// It passes, and is not ready because another address is the primary.
    pub is_other_primary: bool,
    tier: Tier,
    has_missed: bool,
}

#[derive(Default)]
pub struct Assessment {
    /// The servers that are not simply ready, by their subset and IP.
    pub availability: HashMap<(usize, IpAddr), Availability>,
    pub probed: BTreeMap<SocketAddr, Assessed>,
}

pub struct Assessor<'a> {
    pub servers: &'a [Server],
    pub subsets: &'a [Subset],
    /// This is `None` for a Service without a probe.
    pub targets: Option<&'a ProbeTargets>,
    pub options: ReadinessOptions,
    pub input: &'a Input<'a>,
}

impl Assessor<'_> {
    pub fn assess(&self) -> Assessment {
        let (by_target, by_ip) = self.hints();
        let mut probed = self.probed(&by_target);
        let mut candidates: BTreeMap<Unit, Candidate> = BTreeMap::new();
        for (address, assessed) in probed.iter().filter(|(_, assessed)| !assessed.is_draining) {
            let candidate = Candidate {
                standing: assessed.standing,
                tier: assessed.tier,
                is_ready_now: by_target.get(address).is_some_and(|hint| hint.is_ready),
            };
            candidates.insert(Unit::Probed(*address), candidate);
        }
        // Without a probe, only backups have anything to decide.
        for server in self
            .servers
            .iter()
            .filter(|server| self.targets.is_none() && !server.drain)
        {
            let candidate = Candidate {
                standing: Standing::Presumed,
                tier: server.tier,
                is_ready_now: false,
            };
            candidates.insert(self.unit(server), candidate);
        }

        let ready = ready_units(&candidates, self.options);
        for unit in &ready {
            if let Unit::Probed(address) = unit
                && let Some(assessed) = probed.get_mut(address)
            {
                assessed.is_ready = true;
            }
        }
        self.mark_other_primaries(&mut probed);

        let mut availability: HashMap<(usize, IpAddr), Availability> = HashMap::new();
        for server in self.servers {
            let unit = self.unit(server);
            let (is_ready, is_serving) = match unit {
                Unit::Probed(address) => (probed[&address].is_ready, probed[&address].is_healthy()),
                Unit::Unprobed(..) if self.targets.is_none() => (ready.binary_search(&unit).is_ok(), true),
                Unit::Unprobed(..) => self.keep_readiness(server, &by_ip, &probed),
            };
            let state = match (server.drain, is_ready, is_serving) {
                (true, _, true) => Availability::Draining,
                (true, _, false) => Availability::DrainingAndFailing,
                (false, false, _) => Availability::Withheld,
                (false, true, _) => continue,
            };
            availability.insert((server.subset, server.ip), state);
        }
        Assessment { availability, probed }
    }

    fn unit(&self, server: &Server) -> Unit {
        let ports = &self.subsets[server.subset].ports;
        match self.targets.and_then(|targets| targets.of(server.ip, ports)) {
            Some(address) => Unit::Probed(address),
            None => Unit::Unprobed(server.ip, server.subset),
        }
    }

    /// What the slices say of each target, and of each IP whatever its ports.
    fn hints(&self) -> (HashMap<SocketAddr, SliceHint>, HashMap<IpAddr, SliceHint>) {
        let mut by_target: HashMap<SocketAddr, SliceHint> = HashMap::new();
        let mut by_ip: HashMap<IpAddr, SliceHint> = HashMap::new();
        let Some(targets) = self.targets else {
            return (by_target, by_ip);
        };
        for content in self.input.slices.iter().map(|slice| slice.intended()) {
            let record = BackendRecord::of_slice(content);
            for endpoint in &content.endpoints {
                let Some(ip) = endpoint.address.ip() else { continue };
                let hint = match targets.of(ip, &content.ports) {
                    Some(target) => by_target.entry(target).or_default(),
                    None => by_ip.entry(ip).or_default(),
                };
                hint.is_ready |= endpoint.is_ready();
                hint.is_serving |= endpoint.is_ready() || endpoint.conditions.serving == Some(true);
                hint.is_other_primary |= record.other_primaries.contains(&ip);
                if hint.failure.is_none() {
                    hint.failure = record.failure_of(ip);
                }
            }
        }
        (by_target, by_ip)
    }

    fn probed(&self, hints: &HashMap<SocketAddr, SliceHint>) -> BTreeMap<SocketAddr, Assessed> {
        let mut probed: BTreeMap<SocketAddr, Assessed> = BTreeMap::new();
        for server in self.servers {
            let Unit::Probed(address) = self.unit(server) else {
                continue;
            };
            let assessed = probed.entry(address).or_insert_with(|| {
                let verdict = self.input.lookups.verdict(self.input.key, address);
                Assessed::new(server, address, verdict, hints.get(&address))
            });
            assessed.tier = assessed.tier.min(server.tier);
            assessed.is_draining &= server.drain;
        }
        probed
    }

    /// Returns whether a server that the probe cannot reach is ready, and whether it is serving.
    fn keep_readiness(
        &self,
        server: &Server,
        hints: &HashMap<IpAddr, SliceHint>,
        probed: &BTreeMap<SocketAddr, Assessed>,
    ) -> (bool, bool) {
        if self.options.needs_pass() {
            let hint = hints.get(&server.ip).cloned().unwrap_or_default();
            return (hint.is_ready, hint.is_serving);
        }
        let is_preferred_and_ready = |other: &Server| {
            let is_ready = match self.unit(other) {
                Unit::Probed(address) => probed[&address].is_ready,
                Unit::Unprobed(..) => true,
            };
            is_ready && !other.drain && other.tier < server.tier && other.ip.is_ipv4() == server.ip.is_ipv4()
        };
        let is_standing_by = server.tier != Tier::default() && self.servers.iter().any(is_preferred_and_ready);
        (!is_standing_by, true)
    }

    /// During a switchover both may pass for a moment, so a primary that has begun to miss has no rival.
    fn mark_other_primaries(&self, probed: &mut BTreeMap<SocketAddr, Assessed>) {
        let is_primary_role = self.options.role == Some(readiness::Role::Primary);
        let primaries: Vec<(bool, Tier)> = probed
            .iter()
            .filter(|(_, it)| is_primary_role && it.is_ready && it.is_healthy() && !it.has_missed)
            .map(|(address, it)| (address.is_ipv4(), it.tier))
            .collect();
        for (address, assessed) in probed {
            let has_rival = primaries.contains(&(address.is_ipv4(), assessed.tier));
            assessed.is_other_primary &= has_rival && !assessed.is_ready && !assessed.is_draining;
        }
    }
}

/// Each family fails open on its own, as our pod may have a route for only one. The result is sorted.
fn ready_units(candidates: &BTreeMap<Unit, Candidate>, options: ReadinessOptions) -> Vec<Unit> {
    let mut ready: Vec<Unit> = Vec::new();
    for family in [Family::IPv4, Family::IPv6] {
        let of_family = candidates.iter().filter(|(unit, _)| unit.family() == family);
        let (units, candidates): (Vec<Unit>, Vec<Candidate>) = of_family.map(|(unit, it)| (*unit, *it)).unzip();
        ready.extend(
            readiness::ready(&candidates, options)
                .into_iter()
                .map(|index| units[index]),
        );
    }
    ready.sort();
    ready
}

impl Unit {
    fn family(self) -> Family {
        match self {
            Self::Probed(address) => Family::of(address.ip()),
            Self::Unprobed(ip, _) => Family::of(ip),
        }
    }
}

impl Assessed {
    /// A hint never outranks a verdict.
    fn new(server: &Server, address: SocketAddr, verdict: Option<Verdict>, hint: Option<&SliceHint>) -> Self {
        let recorded = hint.and_then(|hint| hint.failure.as_ref());
        let is_serving = hint.map(|hint| hint.is_serving);
        let mut assessed = Self {
            target: Target {
                address,
                host: server.host.as_ref().map(Arc::clone),
                is_serving,
            },
            standing: Standing::Pending,
            is_ready: false,
            is_draining: server.drain,
            failure: None,
            has_recovered: false,
            is_other_primary: false,
            tier: server.tier,
            has_missed: false,
        };
        match verdict {
            Some(Verdict::Passing { since, has_missed }) => {
                assessed.standing = Standing::Passing { since };
                assessed.has_missed = has_missed;
                assessed.has_recovered = recorded.is_some();
                assessed.is_other_primary = !has_missed;
            }
            Some(Verdict::Failing { miss, is_confirmed }) => {
                assessed.standing = Standing::Failing {
                    is_unreachable: miss.is_unreachable,
                    is_confirmed,
                };
                assessed.failure = Some(failure(&miss, recorded));
            }
            // If it is still ready, the former leader saw nothing against that.
            _ if recorded.is_some() => {
                assessed.standing = Standing::Failing {
                    is_unreachable: true,
                    is_confirmed: true,
                };
                assessed.failure = recorded.cloned();
            }
            None if is_serving == Some(true) => assessed.standing = Standing::Presumed,
            None | Some(Verdict::Pending) => assessed.is_other_primary = hint.is_some_and(|it| it.is_other_primary),
        }
        assessed
    }

    pub fn is_healthy(&self) -> bool {
        matches!(self.standing, Standing::Passing { .. } | Standing::Presumed)
    }
}

/// A failure that the slices already have keeps its time, so that a takeover writes nothing.
fn failure(miss: &Miss, recorded: Option<&ProbeFailure>) -> ProbeFailure {
    let since = match recorded {
        Some(recorded) => recorded.since,
        None => Timestamp::from_second(miss.time.as_second()).ok(),
    };
    ProbeFailure {
        cause: miss.cause.as_ref().into(),
        since,
    }
}

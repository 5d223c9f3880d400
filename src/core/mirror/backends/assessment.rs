//! Gathers what is known of each server, from this leader's verdicts and from the slices, and decides its conditions.

use super::{
    BackendRecord,
    readiness::{self, Candidate, ReadinessOptions, Role, Standing, Tier},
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
    collections::{BTreeMap, HashMap, HashSet},
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

#[derive(Default)]
struct SliceHints {
    by_target: HashMap<SocketAddr, SliceHint>,
    ready_unprobed: HashSet<IpAddr>,
}

/// What the slices say of a probed target.
#[derive(Default)]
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
    /// Without a verdict, this is what the slices suggest.
    passed_last_probe: bool,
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
    /// There are none for a Service without a probe.
    pub targets: &'a ProbeTargets,
    pub options: ReadinessOptions,
    pub input: &'a Input<'a>,
}

impl Assessor<'_> {
    pub fn assess(&self) -> Assessment {
        let hints = self.hints();
        let mut probed = self.probed(&hints);
        for family in [Family::IPv4, Family::IPv6] {
            self.choose_ready(family, &mut probed, &hints);
        }
        let mut availability: HashMap<(usize, IpAddr), Availability> = HashMap::new();
        for server in self.servers {
            let (is_ready, is_serving) = match self.target_of(server) {
                Some(address) => (probed[&address].is_ready, probed[&address].is_healthy()),
                None => (self.is_ready_unprobed(server, &probed, &hints), true),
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

    /// This is `None` for a server that is not probed.
    fn target_of(&self, server: &Server) -> Option<SocketAddr> {
        self.targets.of(server.ip, &self.subsets[server.subset].ports)
    }

    /// The most preferred tier among the family's servers that are neither probed nor draining.
    fn best_unprobed_tier(&self, family: Family) -> Option<Tier> {
        let usable = self
            .servers
            .iter()
            .filter(|it| Family::of(it.ip) == family && !it.drain);
        usable.filter(|it| self.target_of(it).is_none()).map(|it| it.tier).min()
    }

    fn hints(&self) -> SliceHints {
        let mut hints = SliceHints::default();
        for content in self.input.slices.iter().map(|slice| slice.intended()) {
            let record = BackendRecord::of_slice(content);
            for endpoint in &content.endpoints {
                let Some(ip) = endpoint.address.ip() else { continue };
                let Some(target) = self.targets.of(ip, &content.ports) else {
                    if endpoint.is_ready() {
                        hints.ready_unprobed.insert(ip);
                    }
                    continue;
                };
                let hint = hints.by_target.entry(target).or_default();
                hint.is_ready |= endpoint.is_ready();
                hint.is_serving |= endpoint.is_ready() || endpoint.conditions.serving == Some(true);
                hint.is_other_primary |= record.other_primaries.contains(&ip);
                if hint.failure.is_none() {
                    hint.failure = record.failure_of(ip);
                }
            }
        }
        hints
    }

    /// Several servers share a target if the probe's port is a number.
    fn probed(&self, hints: &SliceHints) -> BTreeMap<SocketAddr, Assessed> {
        let mut probed: BTreeMap<SocketAddr, Assessed> = BTreeMap::new();
        for server in self.servers {
            let Some(address) = self.target_of(server) else {
                continue;
            };
            let assessed = probed.entry(address).or_insert_with(|| {
                let hint = hints.by_target.get(&address);
                let verdict = self.input.lookups.verdict(self.input.key, address);
                Assessed::new(server, address, verdict, hint)
            });
            assessed.tier = assessed.tier.min(server.tier);
            assessed.is_draining &= server.drain;
        }
        probed
    }

    /// Each family is decided on its own, as our pod may have a route for only one.
    fn choose_ready(&self, family: Family, probed: &mut BTreeMap<SocketAddr, Assessed>, hints: &SliceHints) {
        let mut members: Vec<&mut Assessed> = probed.values_mut().collect();
        members.retain(|it| Family::of(it.target.address.ip()) == family && !it.is_draining);
        // Without a role, an unprobed server is ready, so backups behind it are not needed.
        if self.options.role.is_none()
            && let Some(tier) = self.best_unprobed_tier(family)
        {
            members.retain(|it| it.tier <= tier);
        }
        let mut candidates: Vec<Candidate> = Vec::new();
        for member in &members {
            candidates.push(Candidate {
                standing: member.standing,
                tier: member.tier,
                is_ready_now: hints
                    .by_target
                    .get(&member.target.address)
                    .is_some_and(|it| it.is_ready),
            });
        }
        for index in readiness::ready(&candidates, self.options) {
            members[index].is_ready = true;
        }
        // During a switchover both may pass for a moment, so a primary that has begun to miss has no rival.
        let is_primary_role = self.options.role == Some(Role::Primary);
        if is_primary_role && members.iter().any(|it| it.is_ready && it.passed_last_probe) {
            for member in members {
                let has_passed = member.passed_last_probe && member.standing != Standing::Presumed;
                member.is_other_primary = has_passed && !member.is_ready;
            }
        }
    }

    fn is_ready_unprobed(&self, server: &Server, probed: &BTreeMap<SocketAddr, Assessed>, hints: &SliceHints) -> bool {
        let family = Family::of(server.ip);
        let mut ready = probed
            .values()
            .filter(|it| it.is_ready && Family::of(it.target.address.ip()) == family);
        // Under a role nothing becomes ready without a pass, but a probe that the policy forbids takes nothing out.
        match self.options.role {
            Some(Role::Primary) => hints.ready_unprobed.contains(&server.ip) && ready.next().is_none(),
            Some(Role::Replica) => hints.ready_unprobed.contains(&server.ip),
            None if server.tier == Tier::default() => true,
            None => self.best_unprobed_tier(family) == Some(server.tier) && ready.all(|it| it.tier >= server.tier),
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
            passed_last_probe: false,
        };
        match verdict {
            Some(Verdict::Passing { since, has_missed }) => {
                assessed.standing = Standing::Passing { since };
                assessed.passed_last_probe = !has_missed;
                assessed.has_recovered = recorded.is_some();
            }
            Some(Verdict::Failing { miss, is_confirmed }) => {
                assessed.standing = Standing::Failing {
                    is_unreachable: miss.is_unreachable,
                    is_confirmed,
                };
                assessed.failure = Some(failure(&miss, recorded));
            }
            // The record does not say how it failed. Under a role only an unreachable address is left ready,
            // so taking it for unreachable leaves it as it is.
            _ if recorded.is_some() => {
                assessed.standing = Standing::Failing {
                    is_unreachable: true,
                    is_confirmed: true,
                };
                assessed.failure = recorded.cloned();
            }
            None if is_serving == Some(true) => {
                assessed.standing = Standing::Presumed;
                assessed.passed_last_probe = true;
            }
            None | Some(Verdict::Pending) => assessed.passed_last_probe = hint.is_some_and(|it| it.is_other_primary),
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

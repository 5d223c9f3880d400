//! Decides the conditions of each server, from the evidence on its probed target.

use super::{
    evidence::{Evidence, Hint},
    readiness::{self, Member, ProbeState},
    servers::Server,
    targets::ProbeTargets,
};
use crate::core::{
    mirror::Availability,
    model::{Family, Role, Subset, Target},
    source::{HealthConfig, Pods, ProbeFailure, Tier},
};
use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, SocketAddr},
};

/// One probed target, as it should be in the slices.
pub struct Assessed {
    pub target: Target,
    pub state: ProbeState,
    pub is_ready: bool,
    pub is_draining: bool,
    /// What the slices are to record.
    pub failure: Option<ProbeFailure>,
    /// The slices call it failing until they are written.
    pub has_recovered: bool,
    /// It passes, and is not ready because another address is the primary.
    pub is_other_primary: bool,
    /// Neither this leader nor an earlier one has a verdict of the present probe.
    pub is_untried: bool,
    tier: Tier,
}

#[derive(Default)]
pub struct Assessment {
    /// The servers that are not simply ready, by their subset and IP.
    pub availability: HashMap<(usize, IpAddr), Availability>,
    pub probed: BTreeMap<SocketAddr, Assessed>,
    /// The IPs that failed before their probes ended.
    pub standing_failures: BTreeMap<IpAddr, ProbeFailure>,
    /// The primary of each family, under that role.
    pub primaries: Vec<SocketAddr>,
    /// A primary is not ready yet, as the former one still is.
    pub awaits_primary: bool,
}

pub struct Assessor<'a> {
    pub servers: &'a [Server],
    pub subsets: &'a [Subset],
    /// There are none for a Service without a probe.
    pub targets: &'a ProbeTargets,
    pub config: &'a HealthConfig,
    pub evidence: &'a Evidence<'a>,
    pub pods: &'a Pods,
}

impl Assessor<'_> {
    /// `may_promote` says whether the next writes may make a target the primary.
    pub fn assess(&self, may_promote: impl Fn(SocketAddr) -> bool) -> Assessment {
        let mut assessment = Assessment {
            probed: self.probed(),
            ..Assessment::default()
        };
        let unprobed = self.servers.iter().filter(|server| self.target_of(server).is_none());
        for ip in unprobed.map(|server| server.ip) {
            let failure = self.evidence.standing_failure(ip).cloned();
            assessment
                .standing_failures
                .extend(failure.map(|failure| (ip, failure)));
        }
        for family in [Family::IPv4, Family::IPv6] {
            self.assess_family(family, &may_promote, &mut assessment);
        }
        // An address that is not ready may be flapping. Its record then waits, as each change is a write.
        for assessed in assessment.probed.values_mut().filter(|it| it.state.is_healthy()) {
            let hint = self.evidence.hint(assessed.target.address);
            // A failure that may have been our own fault would otherwise come to look like a known one.
            let may_flap = hint.is_some_and(Hint::is_known_to_fail);
            if assessed.is_ready || assessed.is_draining || !may_flap {
                assessed.failure = None;
            }
            assessed.has_recovered = assessed.failure.is_none() && hint.is_some_and(|it| it.failure.is_some());
        }
        assessment
    }

    /// Each family is decided on its own, as our pod may have a route for only one.
    fn assess_family(&self, family: Family, may_promote: &impl Fn(SocketAddr) -> bool, assessment: &mut Assessment) {
        let servers = || self.servers.iter().filter(|server| Family::of(server.ip) == family);
        let has_failed = |server: &Server| assessment.standing_failures.contains_key(&server.ip);
        let usable_unprobed = servers().filter(|it| self.target_of(it).is_none() && !it.drain && !has_failed(it));
        // Ready Pods count as passing addresses of the first tier. A role picks among the declared ones alone.
        let has_pods = self.config.role.is_none() && self.pods.ready.contains_key(&family);
        let unprobed_tier: Option<Tier> = usable_unprobed
            .map(|server| server.tier)
            .chain(has_pods.then(Tier::default))
            .min();

        let mut members: Vec<&mut Assessed> = assessment.probed.values_mut().collect();
        members.retain(|it| Family::of(it.target.address.ip()) == family);
        // Without a role, an unprobed server is ready, so backups behind it are not needed.
        if let (None, Some(tier)) = (self.config.role, unprobed_tier) {
            members.retain(|it| it.tier <= tier);
        }
        self.choose_ready(&mut members);
        if has_pods {
            for member in &mut members {
                member.is_ready &= member.state.is_healthy();
            }
        }
        let probed_tier: Option<Tier> = members.iter().filter(|it| it.is_ready).map(|it| it.tier).min();
        if self.config.role == Some(Role::Primary) {
            self.mark_other_primaries(&mut members);
            for primary in members.into_iter().filter(|it| it.is_ready) {
                let address = primary.target.address;
                assessment.primaries.push(address);
                primary.is_ready = self.is_ready_now(address) || may_promote(address);
                assessment.awaits_primary |= !primary.is_ready;
            }
        }

        for server in servers() {
            let (is_ready, is_serving) = match self.target_of(server) {
                Some(address) => {
                    let assessed = &assessment.probed[&address];
                    (assessed.is_ready, self.serves_if_drained(assessed))
                }
                None if has_failed(server) => (false, false),
                None => self.conditions_of_unprobed(server, unprobed_tier, probed_tier),
            };
            let state = match (server.drain, is_ready, is_serving) {
                (true, _, true) => Availability::Draining,
                (true, _, false) => Availability::DrainingAndFailing,
                (false, false, _) => Availability::NotReady,
                (false, true, _) => continue,
            };
            assessment.availability.insert((server.subset, server.ip), state);
        }
    }

    /// This is `None` for a server that is not probed.
    fn target_of(&self, server: &Server) -> Option<SocketAddr> {
        self.targets.of(server.ip, &self.subsets[server.subset].ports)
    }

    fn is_ready_now(&self, target: SocketAddr) -> bool {
        self.evidence.hint(target).is_some_and(|hint| hint.is_ready)
    }

    /// Several servers share a target if the probe's port is a number.
    fn probed(&self) -> BTreeMap<SocketAddr, Assessed> {
        let mut probed: BTreeMap<SocketAddr, Assessed> = BTreeMap::new();
        for server in self.servers {
            let Some(address) = self.target_of(server) else {
                continue;
            };
            let assessed = probed.entry(address).or_insert_with(|| {
                let (state, failure) = self.evidence.state(address);
                Assessed {
                    target: Target {
                        address,
                        host: server.host.clone(),
                        is_serving: self.evidence.hint(address).map(|hint| hint.is_serving),
                        has_failed: self.evidence.hint(address).is_some_and(|hint| hint.failure.is_some()),
                    },
                    state,
                    is_ready: false,
                    is_draining: server.drain,
                    failure,
                    has_recovered: false,
                    is_other_primary: false,
                    is_untried: matches!(state, ProbeState::Pending | ProbeState::Presumed)
                        && self.evidence.hint(address).is_none_or(|hint| hint.is_untried),
                    tier: server.tier,
                }
            });
            assessed.tier = assessed.tier.min(server.tier);
            assessed.is_draining &= server.drain;
        }
        probed
    }

    fn choose_ready(&self, assessed: &mut [&mut Assessed]) {
        let member = |it: &&mut Assessed| Member {
            state: it.state,
            tier: it.tier,
            is_ready_now: self.is_ready_now(it.target.address),
            is_draining: it.is_draining,
            lacks_login: it.lacks_login(),
        };
        let members: Vec<Member> = assessed.iter().map(member).collect();
        for index in readiness::ready(&members, self.config) {
            assessed[index].is_ready = true;
        }
    }

    fn mark_other_primaries(&self, members: &mut [&mut Assessed]) {
        if !members.iter().any(|it| it.is_ready) {
            return;
        }
        // During a switchover both may pass for a moment, so a primary that has begun to miss gets no new rival.
        let is_sound = |state: ProbeState| state.passes() || state == ProbeState::Presumed;
        let has_sound_primary = members.iter().any(|it| it.is_ready && is_sound(it.state));
        for member in members.iter_mut().filter(|it| !it.is_ready && !it.is_draining) {
            let hint = self.evidence.hint(member.target.address);
            let stays = hint.is_some_and(|it| it.is_other_primary) && !member.is_failing();
            member.is_other_primary = stays || has_sound_primary && member.state.passes();
        }
    }

    fn serves_if_drained(&self, assessed: &Assessed) -> bool {
        let is_tolerated =
            assessed.state.may_be_our_fault() && (assessed.lacks_login() || !self.config.drops_when_all_fail);
        assessed.state.is_healthy() || is_tolerated && assessed.target.is_serving == Some(true)
    }

    /// Whether it is ready, and whether it serves if it is drained. The tiers are the best of the usable unprobed
    /// servers, and of the probed ones that are ready.
    fn conditions_of_unprobed(&self, server: &Server, unprobed: Option<Tier>, probed: Option<Tier>) -> (bool, bool) {
        let Some(role) = self.config.role else {
            let is_best = unprobed == Some(server.tier) && probed.is_none_or(|tier| tier >= server.tier);
            return (is_best, true);
        };
        // Under a role nothing becomes ready without a pass, but a probe that cannot be sent takes nothing out.
        let is_replaced = role == Role::Primary && probed.is_some();
        let hint = self.evidence.hint_for_ip(server.ip).filter(|_| !is_replaced);
        hint.map_or((false, false), |hint| (hint.is_ready, hint.is_serving))
    }
}

impl Assessed {
    pub fn is_failing(&self) -> bool {
        matches!(self.state, ProbeState::Failing { .. })
    }

    pub fn lacks_login(&self) -> bool {
        self.is_failing() && self.failure.as_ref().is_some_and(|failure| failure.is_login)
    }
}

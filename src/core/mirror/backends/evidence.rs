//! What is known of a probed target: this leader's verdict, or else what the slices say.

use super::{readiness::ProbeState, targets::number_of};
use crate::core::{
    mirror::Input,
    model::{Miss, MissKind, Port, ProbeId, Slice, Verdict},
    source::{BackendRecord, ProbeFailure, ProbePort, ProbeSetting, ServiceSnapshot},
};
use foldhash::HashMap;
use k8s_openapi::jiff::Timestamp;
use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

/// What the slices say of an address.
#[derive(Clone, Default)]
pub struct Hint {
    pub is_ready: bool,
    pub is_serving: bool,
    pub failure: Option<ProbeFailure>,
    /// The fault may have been in the network of the leader that recorded the failure.
    pub is_unconfirmed: bool,
    pub is_other_primary: bool,
    /// The present probe has given no verdict on it.
    pub is_untried: bool,
}

impl Hint {
    /// It was taken out for a failure of its own.
    pub fn is_known_to_fail(&self) -> bool {
        self.failure.is_some() && !self.is_serving && !self.is_unconfirmed
    }

    fn add(&mut self, other: &Self) {
        self.is_ready |= other.is_ready;
        self.is_serving |= other.is_serving;
        self.is_unconfirmed |= other.is_unconfirmed;
        self.is_other_primary |= other.is_other_primary;
        self.is_untried |= other.is_untried;
        if self.failure.is_none() {
            self.failure.clone_from(&other.failure);
        }
    }
}

#[derive(Default)]
struct Hints {
    by_target: HashMap<SocketAddr, Hint>,
    by_ip: HashMap<IpAddr, Hint>,
}

impl Hints {
    fn of(slices: &[Arc<Slice>], port: Option<&ProbePort>, snapshot: &ServiceSnapshot<'_>) -> Self {
        let mut hints = Self::default();
        for content in slices.iter().map(|slice| slice.intended()) {
            let record = BackendRecord::of_slice(content);
            let number = port.and_then(|port| number_of(port, &content.ports));
            let has_newer_probe = snapshot.has_newer_probe_than(content);
            for endpoint in &content.endpoints {
                let Some(ip) = endpoint.address.ip() else { continue };
                let hint = Hint {
                    is_ready: endpoint.is_ready(),
                    is_serving: endpoint.is_serving(),
                    failure: record.failure_of(ip),
                    is_unconfirmed: record.unconfirmed.contains(&ip),
                    is_other_primary: record.other_primaries.contains(&ip),
                    is_untried: has_newer_probe || record.untried.contains(&ip),
                };
                hints.by_ip.entry(ip).or_default().add(&hint);
                if let Some(number) = number {
                    hints.by_target.entry((ip, number).into()).or_default().add(&hint);
                }
            }
        }
        hints
    }
}

pub struct Evidence<'a> {
    input: &'a Input<'a, 'a>,
    probe: Option<(&'a ProbePort, ProbeId)>,
    own: Hints,
    /// These count only where our own slices have nothing.
    frozen: Hints,
}

impl<'a> Evidence<'a> {
    pub fn new(input: &'a Input<'a, 'a>) -> Self {
        let spec = input.snapshot.health.probe.active();
        let port = spec.map(|spec| &spec.port);
        Self {
            input,
            probe: spec.map(|spec| (&spec.port, spec.id(&input.service.uid))),
            own: Hints::of(input.snapshot.objects.slices, port, input.snapshot),
            frozen: Hints::of(input.snapshot.objects.frozen, port, input.snapshot),
        }
    }

    /// Where the Service's probe would go for an IP on these ports.
    pub fn target(&self, ip: IpAddr, ports: &[Port]) -> Option<SocketAddr> {
        Some((ip, number_of(self.probe?.0, ports)?).into())
    }

    pub fn hint(&self, target: SocketAddr) -> Option<&Hint> {
        self.own.by_target.get(&target).or(self.frozen.by_target.get(&target))
    }

    pub fn hint_for_ip(&self, ip: IpAddr) -> Option<&Hint> {
        self.own.by_ip.get(&ip).or(self.frozen.by_ip.get(&ip))
    }

    /// The failure that keeps an IP out while the Service has a probe that cannot be sent to it.
    pub fn standing_failure(&self, ip: IpAddr) -> Option<&ProbeFailure> {
        let has_probe = !matches!(self.input.snapshot.health.probe, ProbeSetting::None);
        let hint = self
            .hint_for_ip(ip)
            .filter(|hint| has_probe && hint.is_known_to_fail())?;
        hint.failure.as_ref()
    }

    /// A hint never outranks a verdict. An address that has only just recovered comes with its recorded failure too.
    pub fn state(&self, target: SocketAddr) -> (ProbeState, Option<ProbeFailure>) {
        let hint = self.hint(target);
        let recorded = hint.and_then(|hint| hint.failure.as_ref());
        let was_confirmed = hint.is_some_and(Hint::is_known_to_fail);
        let lookups = self.input.lookups;
        match self
            .probe
            .and_then(|(_, id)| lookups.verdict(self.input.key, id, target))
        {
            Some(Verdict::Passing {
                since,
                has_missed,
                has_just_recovered,
                is_fallback,
            }) => {
                let state = ProbeState::Passing {
                    since,
                    has_missed,
                    is_fallback,
                };
                (state, recorded.filter(|_| has_just_recovered).cloned())
            }
            Some(Verdict::Failing { miss, is_confirmed }) => {
                // The record tells only of silent addresses whether their failure was confirmed.
                // One that the probe cannot log in to is as good as silent.
                let is_silent = matches!(miss.kind, MissKind::Silent | MissKind::Login);
                let state = ProbeState::Failing {
                    is_silent,
                    is_confirmed: is_confirmed || is_silent && was_confirmed,
                };
                (state, Some(failure(&miss, recorded)))
            }
            // The record does not say how it failed. Under a role only a silent address is left ready,
            // so taking it for silent leaves it as it is.
            _ if recorded.is_some() => {
                let state = ProbeState::Failing {
                    is_silent: true,
                    is_confirmed: was_confirmed,
                };
                (state, recorded.cloned())
            }
            None if hint.map_or(lookups.presumes_passes(), |hint| hint.is_serving) => (ProbeState::Presumed, None),
            None | Some(Verdict::Pending) => (ProbeState::Pending, None),
        }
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
        is_login: miss.kind == MissKind::Login,
    }
}

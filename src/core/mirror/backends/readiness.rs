//! From the verdicts of probes to the readiness of addresses.

use super::{
    BackendRecord, Backends,
    probe_spec::{ProbePort, ProbeSpec},
};
use crate::core::{
    mirror::{Input, Reason, Rules, Warning},
    model::{Health, Port, Probing, Target},
};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::IpAddr,
};

const MAX_PROBED_ADDRESSES: usize = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct ProbeCounts {
    pub passing: usize,
    pub failing: usize,
    /// New, and without a verdict yet.
    pub pending: usize,
}

impl ProbeCounts {
    pub fn all_fail(self) -> bool {
        self.failing > 0 && self.passing + self.pending == 0
    }
}

pub fn judge(backends: &mut Backends<'_>, spec: &ProbeSpec, earlier: &BackendRecord, input: &Input<'_>, rules: &Rules) {
    let endpoints = input.slices.iter().flat_map(|slice| &slice.intended().endpoints);
    let was_ready: HashSet<IpAddr> = endpoints
        .filter(|endpoint| endpoint.is_ready())
        .filter_map(|endpoint| endpoint.address.ip())
        .collect();
    let verdict = |target: &Target| -> Option<Health> {
        let recorded = earlier.failing.get(&target.ip).cloned().map(Health::Failing);
        match input.lookups.health(input.key, target) {
            Some(Health::Passing) => Some(Health::Passing),
            // The first cause stands, so that another one is no reason to write.
            Some(failing) => recorded.or(Some(failing.clone())),
            // A new leader goes on from the slices.
            None => recorded.or(was_ready.contains(&target.ip).then_some(Health::Passing)),
        }
    };
    let targets = targets(backends, spec, input, rules).into_iter();
    let verdicts: BTreeMap<Target, Option<Health>> = targets.map(|target| (target.clone(), verdict(&target))).collect();

    let (mut passing, mut pending): (HashSet<IpAddr>, HashSet<IpAddr>) = Default::default();
    for (target, verdict) in &verdicts {
        match verdict {
            Some(Health::Passing) => _ = passing.insert(target.ip),
            Some(Health::Failing(cause)) => _ = backends.record.failing.insert(target.ip, cause.clone()),
            None => _ = pending.insert(target.ip),
        }
    }
    let failing = &backends.record.failing;
    backends.probe_counts = ProbeCounts {
        passing: passing.len(),
        failing: failing.len(),
        pending: pending.len(),
    };
    // When nothing passes, the fault may be our own network.
    let last_ready: HashSet<IpAddr> = failing
        .keys()
        .copied()
        .filter(|ip| !spec.drop_when_all_fail && was_ready.contains(ip))
        .collect();
    let ready = [&passing, &last_ready]
        .into_iter()
        .find(|ips| !ips.is_empty())
        .unwrap_or(&pending);
    backends.unhealthy = verdicts
        .keys()
        .map(|target| target.ip)
        .filter(|ip| !ready.contains(ip))
        .collect();

    let causes: Vec<String> = failing.iter().map(|(ip, cause)| format!("{ip}: {cause}")).collect();
    let (reason, lead) = match (passing.is_empty(), last_ready.is_empty()) {
        (true, false) => (
            Reason::AllProbesFailed,
            "No address passes its probe, so the last ready ones stay ready",
        ),
        (true, true) if pending.is_empty() => {
            (Reason::AllProbesFailed, "No address passes its probe, so none is ready")
        }
        _ => (
            Reason::ProbeFailed,
            "These addresses fail their probe, so they are not ready",
        ),
    };
    backends
        .warnings
        .extend(Warning::listing(reason, lead, causes.iter().map(String::as_str)));
    backends.checks.probing = (!verdicts.is_empty()).then(|| Probing {
        probe: spec.probe.clone(),
        targets: verdicts,
    });
}

/// One for each IP that its source calls ready, and that may be probed. The others keep their readiness.
fn targets(backends: &mut Backends<'_>, spec: &ProbeSpec, input: &Input<'_>, rules: &Rules) -> Vec<Target> {
    let (policy, namespace) = (&rules.address_policy, input.key.namespace());
    let mut ports: BTreeMap<IpAddr, u16> = BTreeMap::new();
    let mut refused: BTreeSet<&str> = BTreeSet::new();
    for subset in backends.subsets.iter() {
        let Some(port) = number(&spec.port, &subset.ports) else {
            continue;
        };
        for (address, ip) in subset.ready.iter().filter_map(|address| Some((address, address.ip()?))) {
            if policy.admits_explicitly(namespace, ip) {
                ports.entry(ip).or_insert(port);
            } else if input.endpoints.is_some() && policy.admits(namespace, ip) {
                refused.insert(address.ip_text());
            }
        }
    }
    let lead = "No allow list covers these addresses, so they are not probed";
    backends
        .warnings
        .extend(Warning::listing(Reason::NotProbed, lead, refused));
    if ports.len() > MAX_PROBED_ADDRESSES {
        let message = format!("The Service has more than {MAX_PROBED_ADDRESSES} addresses, so none is probed");
        backends.warnings.push(Warning {
            reason: Reason::NotProbed,
            message,
        });
        return Vec::new();
    }
    let host = |ip: &IpAddr| {
        backends
            .record
            .names
            .iter()
            .find(|(_, ips)| ips.contains(ip))
            .map(|(name, _)| name.clone())
    };
    ports
        .into_iter()
        .map(|(ip, port)| Target {
            ip,
            port,
            host: host(&ip),
        })
        .collect()
}

fn number(port: &ProbePort, of_subset: &[Port]) -> Option<u16> {
    match port {
        ProbePort::Number(number) => Some(*number),
        ProbePort::Named(name) => of_subset.iter().find(|port| port.name == *name)?.port?.try_into().ok(),
    }
}

//! When each target is probed. The addresses of a Service are probed together, once in each period, so that a
//! fault in our own network shows on all of them at once. A probe that Services share follows the rounds of the one
//! with the shortest period.

mod doubt;
mod service;
mod shared;
mod streak;

pub use doubt::{Hearing, Opinion, Position};
pub use shared::QUICK_REPEAT;

use super::{
    slots::EndedCheck,
    timers::{AttemptId, Subject, Timers},
};
use crate::core::model::{Key, Probe, ProbeId, ProbeResult, Probing, Target, Verdict};
use foldhash::HashMap;
use service::{ProbedAddress, ProbedService};
use shared::{SharedProbe, SharedProbes};
use std::{
    collections::BTreeSet,
    net::SocketAddr,
    time::{Duration, Instant},
};

/// Rounds begin at multiples of this, so that one wake-up serves many Services.
const ROUND_GRID: Duration = Duration::from_millis(100);

pub struct Probes {
    services: HashMap<Key, Box<ProbedService>>,
    shared: SharedProbes,
    /// How many addresses each namespace has probed.
    loads: HashMap<Box<str>, usize>,
    /// The Services that may have an address in doubt, and whether that has changed since the last review.
    doubting: BTreeSet<Key>,
    has_new_doubts: bool,
    /// The origin of `ROUND_GRID`.
    epoch: Option<Instant>,
    rng: fastrand::Rng,
}

/// An address, and whether a standby reaches it.
type DoubtedAddress = (SocketAddr, bool);

#[derive(Default)]
pub struct DoubtReview {
    pub doubted: Vec<(Key, ProbeId, Vec<DoubtedAddress>)>,
    /// The Services of which a verdict has changed.
    pub changed: Vec<Key>,
    /// When the next failure stops waiting for opinions.
    pub next_deadline: Option<Instant>,
}

impl Probes {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self {
            services: HashMap::default(),
            shared: SharedProbes::default(),
            loads: HashMap::default(),
            doubting: BTreeSet::new(),
            has_new_doubts: false,
            epoch: None,
            rng,
        }
    }

    pub fn clear(&mut self) {
        self.services.clear();
        self.shared = SharedProbes::default();
        self.loads.clear();
        self.doubting.clear();
        self.has_new_doubts = false;
    }

    pub fn require(
        &mut self,
        key: &Key,
        probing: Option<Probing>,
        is_takeover: bool,
        timers: &mut Timers,
        now: Instant,
    ) {
        let mut earlier = self.services.remove(key);
        self.has_new_doubts |= self.doubting.contains(key);
        let count_before = earlier.as_ref().map_or(0, |service| service.backends.len());
        self.change_load(key, count_before, probing.as_ref().map_or(0, |it| it.targets.len()));
        // The verdicts of another probe, or of a former Service of this name, are worth as much as a former leader's.
        let outdated = earlier.take_if(|service| Some(service.id) != probing.as_ref().map(|it| it.id));
        for backend in outdated.iter().flat_map(|service| &service.backends) {
            self.shared.unsubscribe(key, backend.shared, timers);
        }
        let Some(Probing { id, probe, targets }) = probing else {
            return;
        };
        let mut service = match earlier {
            Some(service) => service,
            None => Box::new(ProbedService::new(
                id,
                probe.clone(),
                self.random_round(probe.period, now),
            )),
        };
        if service.probe.period != probe.period {
            service.first_round = self.random_round(probe.period, now);
            for backend in &mut service.backends {
                if let Some(due) = &mut backend.turn {
                    *due = service.first_round.min(*due);
                    self.shared.hurry(backend.shared, *due, timers);
                }
            }
        }
        // The shared probes hold the first copy, so an equal one would only take memory.
        if service.probe != probe {
            service.probe = probe;
        }
        self.set_targets(
            key,
            &mut service,
            &targets,
            is_takeover || outdated.is_some(),
            timers,
            now,
        );
        self.services.insert(key.clone(), service);
    }

    pub fn probe_of(&self, key: &Key) -> Option<&Probe> {
        self.services.get(key).map(|service| &*service.probe)
    }

    pub fn shared(&self, index: usize) -> Option<&SharedProbe> {
        self.shared.all.get(index)
    }

    pub fn awaits(&self, index: usize, attempt: AttemptId) -> bool {
        self.shared(index).is_some_and(|shared| shared.timer.id == attempt)
    }

    pub fn verdict(&self, key: &Key, id: ProbeId, address: SocketAddr) -> Option<Verdict> {
        let service = self.services.get(key).filter(|service| service.id == id)?;
        service.backends[service.index_of(address)?].verdict()
    }

    pub fn opinion(&self, key: &Key, id: ProbeId, address: SocketAddr, now: Instant) -> Option<Opinion> {
        let service = self.services.get(key).filter(|service| service.id == id)?;
        Some(service.backends[service.index_of(address)?].opinion(&service.probe, now))
    }

    pub fn has_new_doubts(&self) -> bool {
        self.has_new_doubts
    }

    /// `hear` gives the opinions on an address that has been in doubt since the time that it is told.
    pub fn review_doubts(
        &mut self,
        now: Instant,
        hear: impl Fn(&Key, ProbeId, SocketAddr, Instant) -> Hearing,
    ) -> DoubtReview {
        let mut review = DoubtReview::default();
        self.has_new_doubts = false;
        self.doubting.retain(|key| {
            let Some(service) = self.services.get_mut(key) else {
                return false;
            };
            let mut addresses: Vec<DoubtedAddress> = Vec::new();
            let mut has_changed = false;
            for backend in &mut service.backends {
                let Some(since) = backend.doubted_since() else { continue };
                let hearing = hear(key, service.id, backend.address, since);
                let before = backend.verdict();
                let deadline = backend.hear(&hearing, now);
                review.next_deadline = review.next_deadline.into_iter().chain(deadline).min();
                has_changed |= backend.verdict() != before;
                addresses.push((backend.address, hearing.best.shows_answer()));
            }
            review.changed.extend(has_changed.then(|| key.clone()));
            let has_doubts = !addresses.is_empty();
            review
                .doubted
                .extend(has_doubts.then(|| (key.clone(), service.id, addresses)));
            has_doubts
        });
        review
    }

    /// Returns the Services of which a verdict has changed.
    pub fn record(
        &mut self,
        ended: &EndedCheck,
        index: usize,
        result: &ProbeResult,
        position: Position,
        timers: &mut Timers,
        now: Instant,
    ) -> Vec<Key> {
        let mut changed: Vec<Key> = Vec::new();
        if !self.awaits(index, ended.attempt.id) {
            return changed;
        }
        let sent = ended.started;
        let next_round = self.next_round(&self.shared.all[index], sent).unwrap_or(now);
        let shared = &mut self.shared.all[index];
        let mut hurried: Vec<(usize, Instant)> = Vec::new();
        if *result == ProbeResult::NotSent {
            hurried.push((index, now));
        }
        for key in shared.services.iter().filter(|_| *result != ProbeResult::NotSent) {
            let Some(service) = self.services.get_mut(key) else {
                continue;
            };
            let Some(own) = service.index_of(shared.address) else {
                continue;
            };
            // Each Service counts results at its own period, so that its thresholds keep their meaning.
            let ProbedAddress { turn, out_of_turn, .. } = service.backends[own];
            let is_awaited = turn.is_some_and(|due| next_round > due) || out_of_turn.is_some_and(|due| now >= due);
            let doubt = service.backends[own].doubt_state();
            if is_awaited && service.record(own, result, sent, position, &mut hurried, now) {
                changed.push(key.clone());
            }
            if service.backends[own].doubt_state() != doubt {
                self.doubting.insert(key.clone());
                self.has_new_doubts = true;
            }
            if let Some(due) = service.backends[own].out_of_turn {
                hurried.push((index, due));
            }
        }
        // It uses the slots of the namespace with the fewest addresses, so that a crowded one cannot delay it.
        let load = |key: &&Key| {
            if shared.services.len() > 1 {
                self.loads.get(key.namespace())
            } else {
                None
            }
        };
        let payer = shared
            .services
            .iter()
            .min_by_key(load)
            .unwrap_or(&ended.attempt.service);
        shared.timer = timers.schedule(payer, Subject::Probe(index), ended.pace, next_round.max(now));
        shared.not_before = Some((sent + QUICK_REPEAT).max(now));
        for (index, due) in hurried {
            self.shared.hurry(index, due, timers);
        }
        changed
    }

    /// The first round after `time` of the Service with the shortest period.
    fn next_round(&self, shared: &SharedProbe, time: Instant) -> Option<Instant> {
        let services = shared.services.iter().filter_map(|key| self.services.get(key));
        let leading = services.min_by_key(|service| service.probe.period)?;
        Some(next_multiple(leading.first_round, leading.probe.period, time))
    }

    fn set_targets(
        &mut self,
        key: &Key,
        service: &mut ProbedService,
        targets: &[Target],
        is_takeover: bool,
        timers: &mut Timers,
        now: Instant,
    ) {
        let witnesses = service.witness_addresses();
        let mut earlier: HashMap<SocketAddr, ProbedAddress> =
            service.backends.drain(..).map(|it| (it.address, it)).collect();
        let probe = &service.probe;
        let mut backends: Vec<ProbedAddress> = Vec::with_capacity(targets.len());
        for target in targets {
            let kept = earlier.remove(&target.address);
            let mut subscription: Option<usize> = kept.as_ref().map(|backend| backend.shared);
            if let Some(other) = subscription.take_if(|index| !self.shared.all[*index].asks_the_same(probe, target)) {
                self.shared.unsubscribe(key, other, timers);
            }
            let mut backend = kept.unwrap_or_else(|| ProbedAddress::new(target, probe, is_takeover, now));
            let mut due = backend.turn.into_iter().chain(backend.out_of_turn).min().unwrap_or(now);
            // The initial delay may have been shortened.
            if backend.is_new() {
                due = due.min(now + probe.initial_delay);
                backend.out_of_turn = Some(due);
            }
            backend.shared = subscription.unwrap_or_else(|| self.shared.subscribe(key, probe, target, due, timers));
            if backend.is_new() {
                self.shared.hurry(backend.shared, due, timers);
            }
            backends.push(backend);
        }
        for removed in earlier.into_values() {
            self.shared.unsubscribe(key, removed.shared, timers);
        }
        service.replace_backends(backends, witnesses);
    }

    fn change_load(&mut self, key: &Key, before: usize, after: usize) {
        if before != after {
            let load = self.loads.remove(key.namespace()).unwrap_or(before) - before + after;
            self.loads.extend((load > 0).then(|| (key.namespace().into(), load)));
        }
    }

    /// A random time within one period, which spreads the Services' rounds.
    fn random_round(&mut self, period: Duration, now: Instant) -> Instant {
        let epoch = *self.epoch.get_or_insert(now);
        next_multiple(epoch, ROUND_GRID, now + (period - ROUND_GRID).mul_f64(self.rng.f64()))
    }
}

/// The first of `origin`, `origin + step` and so on that lies after `time`.
fn next_multiple(origin: Instant, step: Duration, time: Instant) -> Instant {
    let Some(elapsed) = time.checked_duration_since(origin) else {
        return origin;
    };
    let since_last = Duration::from_nanos((elapsed.as_nanos() % step.as_nanos()) as u64);
    time - since_last + step
}

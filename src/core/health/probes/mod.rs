//! When each address is probed. The addresses of a Service are probed together, once in each period, so that a
//! fault in our own network shows on all of them at once.

mod streak;

use super::{
    CheckOrder, SlotId,
    slots::EndedCheck,
    timers::{AttemptId, Pace, Subject, Timer, Timers},
};
use crate::core::model::{Key, Miss, Probe, ProbeResult, Probing, Target, Verdict};
use foldhash::HashMap;
use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};
use streak::{State, Streak};

/// Rounds begin at multiples of this, so that one wake-up serves many Services.
const ROUND_GRID: Duration = Duration::from_millis(100);
/// A new leader repeats its probes after this pause, until it has a verdict of its own.
const QUICK_REPEAT: Duration = Duration::from_millis(250);
/// It has that verdict within this time, if the probe's timeout allows.
const TAKEOVER_TIME: Duration = Duration::from_millis(4500);

pub struct Probes {
    services: HashMap<Key, Box<ProbedService>>,
    /// The origin of `ROUND_GRID`.
    epoch: Option<Instant>,
    rng: fastrand::Rng,
}

struct ProbedService {
    probe: Arc<Probe>,
    /// Rounds begin then, and after each period from then on.
    first_round: Instant,
    /// They are sorted by address.
    backends: Vec<ProbedAddress>,
    /// When the latest probe was sent that a passing address passed, for IPv4 and for IPv6.
    last_pass: [Option<Instant>; 2],
    /// The latest round in which an address began to fail, for each family.
    last_failure: [Option<Instant>; 2],
}

struct ProbedAddress {
    address: SocketAddr,
    host: Option<Arc<str>>,
    was_serving: bool,
    /// It is older than this leader's probes, and so gets its first verdict quickly.
    is_inherited: bool,
    first_sent: Option<Instant>,
    /// When its present round was due. The quick repeats of a miss belong to the round of that miss.
    round: Instant,
    streak: Streak,
    timer: Timer,
}

impl Probes {
    pub fn new(rng: fastrand::Rng) -> Self {
        Self {
            services: HashMap::default(),
            epoch: None,
            rng,
        }
    }

    pub fn clear(&mut self) {
        self.services.clear();
    }

    pub fn require(
        &mut self,
        key: &Key,
        probing: Option<Probing>,
        is_takeover: bool,
        timers: &mut Timers,
        now: Instant,
    ) {
        let earlier = self.services.remove(key);
        let Some(Probing { probe, targets }) = probing else {
            for backend in earlier.iter().flat_map(|service| &service.backends) {
                timers.cancel(backend.timer);
            }
            return;
        };
        let mut service = match earlier {
            Some(service) => service,
            None => Box::new(ProbedService::new(probe.clone(), self.random_round(probe.period, now))),
        };
        if service.probe.period != probe.period {
            service.first_round = self.random_round(probe.period, now);
            for backend in service.backends.iter_mut().filter(|it| it.first_sent.is_some()) {
                timers.advance(&mut backend.timer, service.first_round);
                backend.round = backend.round.min(backend.timer.due);
            }
        }
        service.probe = probe;
        service.set_targets(key, targets, is_takeover, timers, now);
        self.services.insert(key.clone(), service);
    }

    pub fn probe_of(&self, key: &Key) -> Option<&Probe> {
        self.services.get(key).map(|service| &*service.probe)
    }

    pub fn awaits(&self, key: &Key, address: SocketAddr, attempt: AttemptId) -> bool {
        let backend = self.services.get(key).and_then(|service| service.backend(address));
        backend.is_some_and(|backend| backend.timer.id == attempt)
    }

    pub fn order(&self, slot: SlotId, key: &Key, address: SocketAddr) -> Option<CheckOrder> {
        let service = self.services.get(key)?;
        Some(CheckOrder::Probe {
            slot,
            probe: service.probe.clone(),
            address,
            host: service.backend(address)?.host.clone(),
        })
    }

    pub fn verdict(&self, key: &Key, address: SocketAddr) -> Option<Verdict> {
        let service = self.services.get(key)?;
        let backend = service.backend(address)?;
        match backend.streak.state() {
            State::Undecided if backend.was_serving => None,
            State::Undecided => Some(Verdict::Pending),
            State::Passing { since } => Some(Verdict::Passing {
                since: *since,
                has_missed: backend.streak.has_missed(),
            }),
            State::Failing { miss, round } => Some(Verdict::Failing {
                miss: Miss::clone(miss),
                is_confirmed: service.last_pass[family(address)] >= Some(*round),
            }),
        }
    }

    /// Returns whether one of the Service's verdicts has changed.
    pub fn record(
        &mut self,
        ended: &EndedCheck,
        address: SocketAddr,
        result: ProbeResult,
        timers: &mut Timers,
        now: Instant,
    ) -> bool {
        let key = &ended.attempt.service;
        if !self.awaits(key, address, ended.attempt.id) {
            return false;
        }
        let before = self.verdict(key, address);
        let Some(service) = self.services.get_mut(key) else {
            return false;
        };
        let confirms_a_failure = service.record(ended, address, result, timers, now);
        confirms_a_failure || self.verdict(key, address) != before
    }

    /// A random time within one period, which spreads the Services' rounds.
    fn random_round(&mut self, period: Duration, now: Instant) -> Instant {
        let epoch = *self.epoch.get_or_insert(now);
        next_multiple(epoch, ROUND_GRID, now + (period - ROUND_GRID).mul_f64(self.rng.f64()))
    }
}

impl ProbedService {
    fn new(probe: Arc<Probe>, first_round: Instant) -> Self {
        Self {
            probe,
            first_round,
            backends: Vec::new(),
            last_pass: [None; 2],
            last_failure: [None; 2],
        }
    }

    fn backend(&self, address: SocketAddr) -> Option<&ProbedAddress> {
        self.index_of(address).map(|index| &self.backends[index])
    }

    fn index_of(&self, address: SocketAddr) -> Option<usize> {
        self.backends.binary_search_by_key(&address, |it| it.address).ok()
    }

    fn set_targets(&mut self, key: &Key, targets: Vec<Target>, is_takeover: bool, timers: &mut Timers, now: Instant) {
        let mut earlier: HashMap<SocketAddr, ProbedAddress> =
            self.backends.drain(..).map(|it| (it.address, it)).collect();
        self.backends = Vec::with_capacity(targets.len());
        for target in targets {
            let mut backend = earlier.remove(&target.address).unwrap_or_else(|| {
                let is_inherited = is_takeover || target.is_serving.is_some();
                let due = if is_inherited {
                    now
                } else {
                    now + self.probe.initial_delay
                };
                ProbedAddress {
                    address: target.address,
                    host: None,
                    was_serving: target.is_serving == Some(true),
                    is_inherited,
                    first_sent: None,
                    round: due,
                    streak: Streak::default(),
                    timer: timers.schedule(key, Subject::Probe(target.address), Pace::Unknown, due),
                }
            });
            backend.host = target.host;
            // The initial delay may have been shortened.
            if backend.first_sent.is_none() {
                timers.advance(&mut backend.timer, now + self.probe.initial_delay);
                backend.round = backend.timer.due;
            }
            self.backends.push(backend);
        }
        for removed in earlier.into_values() {
            timers.cancel(removed.timer);
        }
    }

    /// Returns whether this is a pass that may confirm another address's failure.
    fn record(
        &mut self,
        ended: &EndedCheck,
        address: SocketAddr,
        result: ProbeResult,
        timers: &mut Timers,
        now: Instant,
    ) -> bool {
        let Some(index) = self.index_of(address) else {
            return false;
        };
        let backend = &mut self.backends[index];
        let mut due = now + QUICK_REPEAT;
        let is_pass = result == ProbeResult::Pass;
        if result != ProbeResult::NotSent {
            let first_sent = *backend.first_sent.get_or_insert(ended.started);
            let repeat_would_end = due + now.saturating_duration_since(ended.started);
            let is_hurried = backend.is_inherited && *backend.streak.state() == State::Undecided;
            let is_last_chance = is_hurried && repeat_would_end > first_sent + TAKEOVER_TIME;
            backend
                .streak
                .count(result, &self.probe, is_last_chance, backend.round, now);
            if !is_hurried || *backend.streak.state() != State::Undecided {
                // A probe that is late for its round must not count as sent together with the others.
                backend.round = next_multiple(self.first_round, self.probe.period, ended.started).max(now);
                due = backend.round;
            } else if is_pass {
                backend.round = due;
            }
        }
        backend.timer = timers.schedule(&ended.attempt.service, Subject::Probe(address), ended.pace, due);

        let family = family(address);
        match backend.streak.state() {
            State::Failing { round, .. } => {
                self.last_failure[family] = self.last_failure[family].max(Some(*round));
                false
            }
            State::Passing { .. } if is_pass => {
                let was_unconfirmed = self.last_pass[family] < self.last_failure[family];
                self.last_pass[family] = self.last_pass[family].max(Some(ended.started));
                was_unconfirmed
            }
            State::Passing { .. } | State::Undecided => false,
        }
    }
}

fn family(address: SocketAddr) -> usize {
    usize::from(address.is_ipv6())
}

/// The first of `origin`, `origin + step` and so on that lies after `time`.
fn next_multiple(origin: Instant, step: Duration, time: Instant) -> Instant {
    let Some(elapsed) = time.checked_duration_since(origin) else {
        return origin;
    };
    let since_last = Duration::from_nanos((elapsed.as_nanos() % step.as_nanos()) as u64);
    time - since_last + step
}

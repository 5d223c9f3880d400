//! Probes a Service's addresses in rounds, and turns the results into verdicts.

use super::attempt::{Connector, Failed};
use crate::{
    core::{
        cache::Observation,
        model::{Health, Key, Probe, Probing, Target},
    },
    telemetry::metrics::ResultCounters,
};
use anyhow::Result;
use futures::{StreamExt, stream::FuturesUnordered};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{
    sync::{Semaphore, mpsc, watch},
    time::{Instant, sleep_until},
};

/// A Service can always have this many probes in flight, however slow the backends of others are.
const OWN_SLOTS: usize = 8;
const MAX_SLOTS: usize = 64;
/// What all Services may have in flight beyond their own slots.
const SHARED_SLOTS: usize = 1024;
/// Verdicts that change within this time become one write.
const REPORT_DELAY: Duration = Duration::from_millis(100);

pub struct Prober {
    connector: Connector,
    shared_slots: Semaphore,
    results: mpsc::Sender<Observation>,
    counters: ResultCounters,
}

impl Prober {
    pub fn new(results: mpsc::Sender<Observation>, counters: ResultCounters) -> Result<Self> {
        Ok(Self { connector: Connector::new()?, shared_slots: Semaphore::new(SHARED_SLOTS), results, counters })
    }

    pub async fn follow(self: Arc<Self>, service: Key, mut orders: watch::Receiver<Probing>) {
        let mut tracks = Tracks::default();
        let mut next_round: Option<Instant> = None;
        loop {
            let probe = {
                let order = orders.borrow_and_update();
                tracks.adopt(&order, Instant::now());
                order.probe.clone()
            };
            // A random start spreads a new leader's probes over the period.
            let mut due = next_round
                .filter(|due| *due <= Instant::now() + probe.period)
                .unwrap_or_else(|| Instant::now() + probe.period.mul_f64(fastrand::f64()));
            loop {
                tokio::select! {
                    changed = orders.changed() => if changed.is_ok() { break } else { return },
                    () = sleep_until(tracks.next_first_probe().map_or(due, |first| first.min(due))) => {}
                }
                let now = Instant::now();
                let is_full = now >= due;
                let targets = tracks.take_due(now, is_full);
                Box::pin(self.round(&service, &probe, targets, &mut tracks)).await;
                if is_full {
                    due = (due + probe.period).max(Instant::now());
                }
            }
            next_round = Some(due);
        }
    }

    async fn round(&self, service: &Key, probe: &Probe, targets: Vec<Target>, tracks: &mut Tracks) {
        let (mut waiting, mut running) = (targets.into_iter().peekable(), FuturesUnordered::new());
        let (mut one_succeeded, mut report_at): (bool, Option<Instant>) = (false, None);
        loop {
            while waiting.peek().is_some() && running.len() < MAX_SLOTS {
                let Ok(slot) = (running.len() >= OWN_SLOTS).then(|| self.shared_slots.try_acquire()).transpose() else {
                    break;
                };
                running.extend(
                    waiting
                        .next()
                        .map(|target| async move { (self.connector.attempt(probe, &target).await, target, slot) }),
                );
            }
            tokio::select! {
                finished = running.next() => {
                    let Some((result, target, _slot)) = finished else { break };
                    self.counters.count(result.is_ok());
                    one_succeeded |= result.is_ok();
                    if tracks.record(&target, result, probe) {
                        report_at.get_or_insert_with(|| Instant::now() + REPORT_DELAY);
                    }
                }
                // One address that hangs must not hold back the news of another.
                () = sleep_until(report_at.unwrap_or_else(Instant::now)), if one_succeeded && report_at.is_some() => {
                    report_at = None;
                    self.report(service, tracks).await;
                }
            }
        }
        // If our own network fails, addresses reach their threshold in different rounds. Reported one
        // by one, all but the last would be taken out before it shows that all of them fail.
        if one_succeeded || !tracks.any_passes() {
            self.report(service, tracks).await;
        }
    }

    async fn report(&self, service: &Key, tracks: &Tracks) {
        let verdicts = tracks.0.iter().filter_map(|(target, track)| Some((target.clone(), track.verdict.clone()?)));
        let observation = Observation::Verdicts(service.clone(), verdicts.collect());
        // The receiver goes only when the process ends.
        let _ = self.results.send(observation).await;
    }
}

#[derive(Default)]
struct Tracks(BTreeMap<Target, Track>);

#[derive(Default)]
struct Track {
    verdict: Option<Health>,
    /// When a new address gets its first probe, which does not wait for the next round.
    first_probe: Option<Instant>,
    successes: u32,
    failures: u32,
}

impl Tracks {
    fn adopt(&mut self, order: &Probing, now: Instant) {
        self.0.retain(|target, _| order.targets.contains_key(target));
        for (target, verdict) in &order.targets {
            let first_probe = verdict.is_none().then(|| now + order.probe.initial_delay);
            let new = || Track { verdict: verdict.clone(), first_probe, ..Track::default() };
            self.0.entry(target.clone()).or_insert_with(new);
        }
    }

    fn next_first_probe(&self) -> Option<Instant> {
        self.0.values().filter_map(|track| track.first_probe).min()
    }

    fn take_due(&mut self, now: Instant, is_full_round: bool) -> Vec<Target> {
        let due = self.0.iter_mut().filter_map(|(target, track)| {
            let is_first = track.first_probe.take_if(|first| *first <= now).is_some();
            (is_first || is_full_round && track.first_probe.is_none()).then(|| target.clone())
        });
        due.collect()
    }

    /// Returns whether the verdict has changed.
    fn record(&mut self, target: &Target, result: Result<(), Failed>, probe: &Probe) -> bool {
        let Some(track) = self.0.get_mut(target) else { return false };
        let verdict = match result {
            Ok(()) => {
                (track.successes, track.failures) = (track.successes.saturating_add(1), 0);
                (track.successes >= probe.success_threshold).then_some(Health::Passing)
            }
            Err(Failed::Backend(cause)) => {
                (track.successes, track.failures) = (0, track.failures.saturating_add(1));
                let is_new = !matches!(track.verdict, Some(Health::Failing(_)));
                (is_new && track.failures >= probe.failure_threshold).then(|| Health::Failing(cause.into()))
            }
            Err(Failed::Locally) => None,
        };
        verdict.is_some_and(|verdict| track.verdict.replace(verdict) != track.verdict)
    }

    fn any_passes(&self) -> bool {
        self.0.values().any(|track| track.verdict == Some(Health::Passing))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::model::ProbeAction;

    fn order(verdict: Option<Health>) -> (Probing, Target) {
        let (second, action) = (Duration::from_secs(1), ProbeAction::Tcp);
        let probe = Probe {
            action,
            initial_delay: second * 5,
            period: second,
            timeout: second,
            success_threshold: 2,
            failure_threshold: 3,
        };
        let target = Target { ip: [192, 0, 2, 1].into(), port: 80, host: None };
        (Probing { probe, targets: [(target.clone(), verdict)].into() }, target)
    }

    #[test]
    fn a_verdict_takes_its_threshold_in_a_row_and_outlasts_a_new_order() {
        let ((order, target), mut tracks) = (order(Some(Health::Passing)), Tracks::default());
        let changes = "--+-L---+-++".chars().map(|mark| {
            tracks.adopt(&order, Instant::now());
            let failure = if mark == 'L' { Failed::Locally } else { Failed::Backend("refused".into()) };
            let result = if mark == '+' { Ok(()) } else { Err(failure) };
            if tracks.record(&target, result, &order.probe) { '!' } else { '.' }
        });
        assert_eq!(String::from_iter(changes), "......!....!");
    }

    #[test]
    fn a_new_address_waits_for_the_initial_delay_and_not_for_a_round() {
        let ((order, target), mut tracks, now) = (order(None), Tracks::default(), Instant::now());
        tracks.adopt(&order, now);
        assert_eq!(tracks.take_due(now, true), []);
        let later = now + order.probe.initial_delay;
        assert_eq!(tracks.take_due(later, false), [target]);
        assert_eq!((tracks.take_due(later, false).len(), tracks.take_due(later, true).len()), (0, 1));
    }
}

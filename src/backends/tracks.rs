//! When each address of a Service is due for a probe, and what its results add up to.

use super::attempt::Failed;
use crate::core::model::{Health, Probe, Probing, Target};
use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};
use tokio::time::Instant;

pub struct Tracks {
    pub probe: Arc<Probe>,
    /// Due, and not sent yet.
    pub waiting: VecDeque<Target>,
    tracks: BTreeMap<Target, Track>,
    next_round: Instant,
    /// A probe has succeeded since the last round began.
    one_succeeded: bool,
    has_news: bool,
}

#[derive(Default)]
struct Track {
    verdict: Option<Health>,
    /// When a new address gets its first probe, which does not wait for the next round.
    first_probe: Option<Instant>,
    /// Its probe is waiting or in flight. Rounds pass over it, so it holds up no other address.
    is_busy: bool,
    /// A round has passed over it, so its next probe follows at once.
    is_overdue: bool,
    successes: u32,
    failures: u32,
}

impl Tracks {
    pub fn new(order: &Probing, now: Instant) -> Self {
        let mut tracks = Self {
            probe: Arc::new(order.probe.clone()),
            waiting: VecDeque::new(),
            tracks: BTreeMap::new(),
            // A random start spreads a new leader's probes over the period.
            next_round: now + order.probe.period.mul_f64(fastrand::f64()),
            one_succeeded: false,
            has_news: false,
        };
        tracks.adopt(order, now);
        tracks
    }

    pub fn adopt(&mut self, order: &Probing, now: Instant) {
        self.probe = Arc::new(order.probe.clone());
        self.next_round = self.next_round.min(now + order.probe.period);
        self.waiting.retain(|target| order.targets.contains_key(target));
        self.tracks.retain(|target, _| order.targets.contains_key(target));
        for (target, verdict) in &order.targets {
            let first_probe = verdict.is_none().then(|| now + order.probe.initial_delay);
            let new = || Track {
                verdict: verdict.clone(),
                first_probe,
                ..Track::default()
            };
            // The engine may have forgotten an address that left and came back between two orders.
            self.has_news |= self.tracks.entry(target.clone()).or_insert_with(new).verdict != *verdict;
        }
    }

    pub fn next_due(&self) -> Instant {
        self.tracks
            .values()
            .filter_map(|track| track.first_probe)
            .fold(self.next_round, Instant::min)
    }

    pub fn queue_due(&mut self, now: Instant) {
        let is_round = now >= self.next_round;
        if is_round {
            self.next_round = (self.next_round + self.probe.period).max(now + self.probe.period / 2);
            self.one_succeeded = false;
        }
        for (target, track) in &mut self.tracks {
            let is_first = track.first_probe.take_if(|first| *first <= now).is_some();
            if is_first || is_round && track.first_probe.is_none() {
                track.is_overdue = std::mem::replace(&mut track.is_busy, true);
                self.waiting.extend((!track.is_overdue).then(|| target.clone()));
            }
        }
    }

    pub fn record(&mut self, target: &Target, result: Result<(), Failed>) {
        let Some(track) = self.tracks.get_mut(target) else {
            return;
        };
        track.is_busy = std::mem::take(&mut track.is_overdue);
        self.waiting.extend(track.is_busy.then(|| target.clone()));
        let verdict = match result {
            Ok(()) => {
                (track.successes, track.failures, self.one_succeeded) = (track.successes.saturating_add(1), 0, true);
                (track.successes >= self.probe.success_threshold).then_some(Health::Passing)
            }
            Err(Failed::Backend(cause)) => {
                (track.successes, track.failures) = (0, track.failures.saturating_add(1));
                let is_new = !matches!(track.verdict, Some(Health::Failing(_)));
                (is_new && track.failures >= self.probe.failure_threshold).then(|| Health::Failing(cause.into()))
            }
            Err(Failed::Locally) => None,
        };
        self.has_news |= verdict.is_some_and(|verdict| track.verdict.replace(verdict) != track.verdict);
    }

    /// If our own network fails, addresses reach their threshold in different rounds. Reported one by one,
    /// all but the last would be taken out before it shows that all of them fail.
    pub fn has_news_to_report(&self) -> bool {
        self.has_news && (self.one_succeeded || self.tracks.values().all(|it| it.verdict != Some(Health::Passing)))
    }

    pub fn report(&mut self) -> Vec<(Target, Health)> {
        self.has_news = false;
        self.tracks
            .iter()
            .filter_map(|(target, track)| Some((target.clone(), track.verdict.clone()?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::model::ProbeAction;
    use std::time::Duration;

    const SECOND: Duration = Duration::from_secs(1);

    fn target(host: u8) -> Target {
        Target {
            ip: [192, 0, 2, host].into(),
            port: 80,
            host: None,
        }
    }

    fn order(verdict: Option<Health>) -> Probing {
        let probe = Probe {
            action: ProbeAction::Tcp,
            initial_delay: SECOND * 5,
            period: SECOND,
            timeout: SECOND,
            success_threshold: 2,
            failure_threshold: 3,
        };
        Probing {
            probe,
            targets: [1, 2].map(|host| (target(host), verdict.clone())).into(),
        }
    }

    /// A mark for each round: `+` passes, `-` fails and `L` fails locally. The result has `!` for a report.
    fn reports(marks: [&str; 2]) -> String {
        let mut now = Instant::now();
        let mut tracks = Tracks::new(&order(Some(Health::Passing)), now);
        let round = |index: usize| {
            now += SECOND;
            tracks.queue_due(now);
            while let Some(due) = tracks.waiting.pop_front() {
                match marks[usize::from(due == target(2))].as_bytes()[index] {
                    b'+' => tracks.record(&due, Ok(())),
                    b'-' => tracks.record(&due, Err("refused".into())),
                    _ => tracks.record(&due, Err(Failed::Locally)),
                }
            }
            if tracks.has_news_to_report() && !tracks.report().is_empty() {
                '!'
            } else {
                '.'
            }
        };
        (0..marks[0].len()).map(round).collect()
    }

    #[test]
    fn a_verdict_takes_its_threshold_in_a_row() {
        assert_eq!(reports(["--+-L---+-++", "++++++++++++"]), "......!....!");
    }

    #[test]
    fn addresses_that_fail_a_round_apart_are_reported_together() {
        assert_eq!(reports(["-----", "+----"]), "...!.");
    }

    #[test]
    fn an_address_that_hangs_is_not_probed_twice_and_holds_up_no_other() {
        let (start, mut tracks) = (
            Instant::now(),
            Tracks::new(&order(Some(Health::Passing)), Instant::now()),
        );
        tracks.queue_due(start + SECOND * 2);
        tracks.waiting.clear();
        tracks.record(&target(2), Ok(()));
        tracks.queue_due(start + SECOND * 4);
        assert_eq!(tracks.waiting, [target(2)]);
        tracks.record(&target(1), Err("timed out".into()));
        assert_eq!(tracks.waiting, [target(2), target(1)]);
    }

    #[test]
    fn a_new_address_waits_for_the_initial_delay_and_a_new_order_does_not_restart_that() {
        let start = Instant::now();
        let mut tracks = Tracks::new(&order(None), start);
        tracks.adopt(&order(None), start + SECOND * 4);
        tracks.queue_due(start + SECOND * 4 + SECOND * 9 / 10);
        assert_eq!((tracks.waiting.len(), tracks.next_due()), (0, start + SECOND * 5));
        tracks.queue_due(start + SECOND * 5);
        assert_eq!(tracks.waiting, [target(1), target(2)]);
    }
}

//! When addresses are probed, and which verdicts follow.

use super::*;
use crate::core::model::{Miss, MissKind, ProbeAction, Probing, Target};
use probes::Opinion;
use std::collections::BTreeMap;

fn probing(targets: impl Iterator<Item = u32>, timeout: u32, is_serving: Option<bool>) -> Checks {
    let probe = Probe {
        action: ProbeAction::Tcp,
        initial_delay: SECOND * 5,
        period: SECOND * 10,
        timeout: SECOND * timeout,
        success_threshold: 2,
        failure_threshold: 3,
    };
    let target = |index| Target {
        address: address(index),
        host: None,
        is_serving,
        has_failed: false,
    };
    Checks {
        probing: Some(Probing {
            id: ProbeId(0),
            probe: Arc::new(probe),
            targets: targets.map(target).collect(),
        }),
        ..Checks::default()
    }
}

fn miss() -> ProbeResult {
    ProbeResult::Miss(Miss {
        cause: "timed out".into(),
        kind: MissKind::Silent,
        time: Default::default(),
    })
}

/// Addresses from 100 on hang. Address 98 passes after 350 ms, and the others after a millisecond.
struct Bench {
    health: Health,
    start: Instant,
    now: Instant,
    running: BTreeMap<SlotId, (Instant, SocketAddr)>,
    most_running: usize,
    /// Every probe that ends meanwhile is a miss.
    is_cut_off: bool,
    /// This address hangs too.
    hanging: Option<SocketAddr>,
    /// When each probe that reached its end was over.
    ended: BTreeMap<SocketAddr, Vec<Duration>>,
}

impl Bench {
    fn new(sockets: usize) -> Self {
        let now = Instant::now();
        Self {
            health: leader(sockets),
            start: now,
            now,
            running: BTreeMap::new(),
            most_running: 0,
            is_cut_off: false,
            hanging: None,
            ended: BTreeMap::new(),
        }
    }

    fn require(&mut self, service: &str, checks: Checks) {
        let (namespace, name) = service.split_once('/').unwrap();
        self.health.require(&Key::new(namespace, name), checks, false, self.now);
    }

    fn run(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            for (slot, (_, target)) in self.running.extract_if(.., |_, (ends, _)| *ends <= self.now) {
                let result = if target < address(100) && !self.is_cut_off && self.hanging != Some(target) {
                    ProbeResult::Pass
                } else {
                    miss()
                };
                self.health.handle_result(slot, CheckResult::Probe(result), self.now);
                self.ended.entry(target).or_default().push(self.now - self.start);
            }
            for order in self.health.poll_orders(self.now) {
                match order {
                    CheckOrder::Probe {
                        slot,
                        probe,
                        address: target,
                        ..
                    } => {
                        let took = match target {
                            _ if target == address(98) => Duration::from_millis(350),
                            _ if target < address(100) && self.hanging != Some(target) => SECOND / 1000,
                            _ => probe.timeout,
                        };
                        self.running.insert(slot, (self.now + took, target));
                    }
                    CheckOrder::Cancel(slot) => assert!(self.running.remove(&slot).is_some()),
                    CheckOrder::LookUp { .. } => unreachable!(),
                }
                self.most_running = self.most_running.max(self.running.len());
            }
            let ends = self.running.values().map(|(ends, _)| *ends);
            self.now = ends.chain(self.health.poll_timeout()).fold(end, Instant::min);
        }
    }

    fn longest_gap(&self, index: u32) -> Duration {
        let times = &self.ended[&address(index)];
        times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap()
    }
}

#[test]
fn a_new_address_waits_for_its_delay_and_its_threshold_and_a_reconcile_restarts_neither() {
    let mut bench = Bench::new(64);
    let verdict = |bench: &Bench| bench.health.verdict(&Key::new("ns", "db"), ProbeId(0), address(1));
    for _ in 0..5 {
        bench.require("ns/db", probing(1..2, 1, None));
        bench.run(SECOND);
    }
    assert!(bench.ended.is_empty());
    bench.run(SECOND / 100);
    assert_eq!(
        (bench.ended[&address(1)].len(), verdict(&bench)),
        (1, Some(Verdict::Pending))
    );
    bench.run(SECOND * 10);
    assert!(matches!(verdict(&bench), Some(Verdict::Passing { .. })));
}

#[test]
fn an_inherited_address_has_a_verdict_within_five_seconds_and_then_the_usual_pace() {
    for (timeout, probes) in [(1, 3), (2, 2), (4, 1)] {
        let mut bench = Bench::new(64);
        bench.require("ns/db", probing(99..101, timeout, Some(true)));
        let verdict = |bench: &Bench, index| bench.health.verdict(&Key::new("ns", "db"), ProbeId(0), address(index));
        assert_eq!(verdict(&bench, 100), None);
        bench.run(Duration::from_millis(4500));
        assert!(matches!(verdict(&bench, 99), Some(Verdict::Passing { .. })));
        assert!(matches!(
            verdict(&bench, 100),
            Some(Verdict::Failing { is_confirmed: true, .. })
        ));
        assert_eq!(bench.ended[&address(100)].len(), probes);
        bench.run(SECOND * 100);
        assert!((12..=14).contains(&bench.ended[&address(99)].len()));
    }
}

#[test]
fn one_miss_renews_a_failure_that_the_slices_record() {
    let mut checks = probing(100..102, 1, Some(true));
    checks.probing.as_mut().unwrap().targets[0].has_failed = true;
    let mut bench = Bench::new(64);
    bench.require("ns/db", checks);
    bench.run(SECOND + SECOND / 10);
    let verdict = |index| bench.health.verdict(&Key::new("ns", "db"), ProbeId(0), address(index));
    assert!(matches!(
        (verdict(100), verdict(101)),
        (Some(Verdict::Failing { .. }), None)
    ));
}

#[test]
fn passes_from_before_our_network_failed_confirm_no_failure_during_a_takeover() {
    let mut bench = Bench::new(64);
    bench.require("ns/db", probing(97..99, 1, Some(true)));
    bench.run(SECOND / 2);
    bench.is_cut_off = true;
    bench.run(SECOND * 3);
    let verdict = |index| bench.health.verdict(&Key::new("ns", "db"), ProbeId(0), address(index));
    assert!(matches!(verdict(97), Some(Verdict::Passing { .. })));
    assert!(matches!(
        verdict(98),
        Some(Verdict::Failing {
            is_confirmed: false,
            ..
        })
    ));
}

#[test]
fn an_address_that_has_answered_all_along_confirms_a_timeout_though_another_has_just_come_back() {
    let mut checks = probing(1..4, 3, Some(true));
    Arc::make_mut(&mut checks.probing.as_mut().unwrap().probe).failure_threshold = 1;
    let mut bench = Bench::new(64);
    bench.require("ns/db", checks);
    bench.hanging = Some(address(3));
    let run_until_a_probe_ends = |bench: &mut Bench, index| {
        let before = bench.ended[&address(index)].len();
        while bench.ended[&address(index)].len() == before {
            bench.run(SECOND / 10);
        }
    };
    bench.run(SECOND * 20);
    run_until_a_probe_ends(&mut bench, 3);
    bench.hanging = Some(address(1));
    run_until_a_probe_ends(&mut bench, 1);
    bench.run(SECOND / 10);
    assert!(matches!(
        bench.health.verdict(&Key::new("ns", "db"), ProbeId(0), address(1)),
        Some(Verdict::Failing { is_confirmed: true, .. })
    ));
}

#[test]
fn after_our_outage_every_address_passes_in_the_first_round() {
    let mut checks = probing(1..4, 1, Some(true));
    let probe = Arc::make_mut(&mut checks.probing.as_mut().unwrap().probe);
    (probe.period, probe.success_threshold, probe.failure_threshold) = (SECOND, 1, 4);
    let mut bench = Bench::new(64);
    bench.require("ns/db", checks);
    bench.is_cut_off = true;
    bench.run(SECOND * 10);
    bench.is_cut_off = false;
    bench.run(SECOND + SECOND / 10);
    for index in 1..4 {
        let verdict = bench.health.verdict(&Key::new("ns", "db"), ProbeId(0), address(index));
        assert!(matches!(verdict, Some(Verdict::Passing { .. })), "{index}: {verdict:?}");
    }
}

#[test]
fn a_standby_confirms_no_failure_by_its_very_first_answers_and_has_no_opinion_after_a_freeze() {
    let (mut bench, key) = (Bench::new(64), Key::new("ns", "db"));
    bench.health.stand_by(bench.now);
    bench
        .health
        .probe_for_leader(&key, probing(99..101, 1, Some(true)).probing, bench.now);
    let opinions = |bench: &Bench| {
        [99, 100].map(|it| {
            bench
                .health
                .probes
                .opinion(&key, ProbeId(0), address(it), bench.now)
                .unwrap()
        })
    };
    bench.run(Duration::from_millis(3600));
    assert_eq!(opinions(&bench), [Opinion::Passes, Opinion::Misses]);
    bench.run(SECOND * 2);
    for _ in 0..30 {
        assert_eq!(opinions(&bench), [Opinion::Passes, Opinion::IsSilent]);
        bench.run(SECOND);
    }
    bench.now += SECOND * 13;
    assert_eq!(opinions(&bench), [Opinion::Unknown; 2]);
    bench.is_cut_off = true;
    bench.run(SECOND * 2);
    assert_eq!(opinions(&bench), [Opinion::Misses; 2]);
}

#[test]
fn hanging_backends_delay_neither_other_namespaces_nor_prompt_neighbours() {
    for (services, size) in [(2, 400), (800, 1)] {
        let mut bench = Bench::new(256);
        bench.require("crowd/prompt", probing(1..2, 1, Some(true)));
        bench.run(SECOND);
        for index in 0..services {
            let first = 1000 + index * size;
            bench.require(&format!("crowd/{index}"), probing(first..first + size, 60, Some(true)));
        }
        bench.run(SECOND * 5);
        bench.require("crowd/late", probing(2..3, 1, Some(true)));
        bench.require("other/prompt", probing(3..50, 1, Some(true)));
        bench.require("other/dead", probing(100..150, 1, Some(true)));
        bench.run(SECOND * 65);

        for index in [2, 3, 49] {
            assert!(bench.ended[&address(index)][0] < SECOND * 6 + SECOND / 2, "{index}");
        }
        for index in [1, 2, 3, 49, 100, 149] {
            assert!(bench.longest_gap(index) < SECOND * 10 + SECOND / 2, "{index}");
        }
        assert!(bench.most_running <= 256);
        assert!(
            bench.ended.range(address(1000)..).count() >= 64,
            "the slow ones get nowhere"
        );
        let overloaded = Vec::from_iter(bench.health.overloads(bench.now).into_iter().map(|it| it.service));
        assert_eq!(overloaded, [Key::new("crowd", "0")]);
    }
}

#[test]
fn a_small_service_gets_its_turn_in_a_crowded_namespace() {
    let mut bench = Bench::new(64);
    bench.require("crowd/large", probing(1000..1200, 60, Some(true)));
    bench.run(SECOND * 5);
    bench.require("crowd/small", probing(100..102, 1, Some(true)));
    bench.run(SECOND * 5);
    let verdict = bench
        .health
        .verdict(&Key::new("crowd", "small"), ProbeId(0), address(101));
    assert!(matches!(verdict, Some(Verdict::Failing { .. })), "{verdict:?}");
}

#[test]
fn a_distant_backend_is_not_taken_for_one_that_hangs() {
    let mut bench = Bench::new(256);
    for index in 1000..1400 {
        bench.require(&format!("crowd/{index}"), probing(index..index + 1, 60, Some(true)));
    }
    bench.run(SECOND * 20);
    bench.require("crowd/distant", probing(98..99, 1, Some(true)));
    bench.run(SECOND * 30);
    assert!(bench.ended[&address(98)][0] < SECOND * 21);
    assert!(bench.longest_gap(98) < SECOND * 11);
}

#[test]
fn the_longest_times_that_a_probe_can_have_overflow_nothing() {
    let mut checks = probing(1..2, 60, None);
    let probe = Arc::make_mut(&mut checks.probing.as_mut().unwrap().probe);
    probe.period = SECOND * u32::MAX;
    probe.success_threshold = u32::MAX;
    probe.failure_threshold = u32::MAX;
    let mut bench = Bench::new(64);
    bench.require("ns/db", checks);
    bench.run(SECOND * 10);
    assert_eq!(bench.health.reaction_time(&Key::new("ns", "db")), Some(SECOND * 60));
}

#[test]
fn stepping_down_cancels_everything() {
    let mut bench = Bench::new(64);
    bench.require("ns/db", probing(1000..1200, 60, Some(true)));
    bench.run(SECOND);
    bench.health.stand_by(bench.now);
    bench.run(SECOND);
    assert_eq!((bench.running.len(), bench.health.poll_timeout()), (0, None));
}

#[test]
fn a_verdict_belongs_to_its_probe_and_the_next_probe_is_sent_at_once() {
    let (mut bench, key) = (Bench::new(64), Key::new("ns", "db"));
    bench.require("ns/db", probing(1..2, 1, Some(true)));
    bench.run(SECOND * 30);
    let mut changed = probing(1..2, 1, Some(true));
    changed.probing.as_mut().unwrap().id = ProbeId(1);
    assert!(bench.health.verdict(&key, ProbeId(0), address(1)).is_some());
    assert_eq!(bench.health.verdict(&key, ProbeId(1), address(1)), None);
    bench.require("ns/db", changed);
    bench.is_cut_off = true;
    bench.run(SECOND);
    assert!(matches!(
        bench.health.verdict(&key, ProbeId(1), address(1)),
        Some(Verdict::Failing { .. })
    ));
}

#[test]
fn services_share_a_probe_at_the_shortest_period_and_keep_their_own_thresholds() {
    let mut bench = Bench::new(64);
    let with_period = |seconds: u32| {
        let mut checks = probing(1..2, 1, Some(true));
        Arc::make_mut(&mut checks.probing.as_mut().unwrap().probe).period = SECOND * seconds;
        checks
    };
    for index in 0..700 {
        bench.require(&format!("team-{}/{index}", index % 7), with_period(10));
    }
    bench.require("ns/quick", with_period(2));
    bench.run(SECOND * 5);
    bench.ended.clear();
    bench.run(SECOND * 60);
    assert_eq!(bench.ended[&address(1)].len(), 30);

    bench.is_cut_off = true;
    let fails = |bench: &Bench, namespace, name| {
        let verdict = bench.health.verdict(&Key::new(namespace, name), ProbeId(0), address(1));
        matches!(verdict, Some(Verdict::Failing { .. }))
    };
    bench.run(SECOND * 7);
    assert_eq!(
        (fails(&bench, "ns", "quick"), fails(&bench, "team-0", "0")),
        (true, false)
    );
    bench.require("ns/quick", Checks::default());
    bench.run(SECOND * 24);
    assert!(fails(&bench, "team-0", "0") && fails(&bench, "team-6", "699"));
    bench.ended.clear();
    bench.run(SECOND * 60);
    assert_eq!(bench.ended[&address(1)].len(), 6);
}

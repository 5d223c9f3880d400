//! No edit and no mistake makes a failing address ready, or drops a good route.

use super::*;

const BOTH: &str = "10.0.0.1 10.0.0.2";

/// The first address passes, and the second has failed.
fn with_one_failure(annotations: Value) -> Bench {
    let mut bench = Bench::new(annotations);
    bench.probe("10.0.0.1:80 !10.0.0.2:80");
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80");
    bench
}

#[test]
fn draining_or_removing_the_last_good_address_makes_no_failing_one_ready() {
    for (edit, expected) in [
        (
            json!({ADDRESSES: "[{address: 10.0.0.1, drain: true}, 10.0.0.2]", PROBE: "tcp"}),
            "~10.0.0.1:80 !10.0.0.2:80",
        ),
        (
            json!({ADDRESSES: BOTH, PROBE: "tcp", DRAIN: "10.0.0.1"}),
            "~10.0.0.1:80 !10.0.0.2:80",
        ),
        (json!({ADDRESSES: "10.0.0.2", PROBE: "tcp"}), "!10.0.0.2:80"),
    ] {
        let mut bench = with_one_failure(json!({ADDRESSES: BOTH, PROBE: "tcp"}));
        bench.annotate(edit);
        assert_eq!(bench.sync(), expected);
        bench.change_leader();
        assert_eq!(bench.plan(), []);
    }
}

#[test]
fn the_last_valid_annotations_stay_in_force_also_under_the_next_leader() {
    let misspelt = "endpointslice-mirror/porbe";
    for (mistake, named) in [
        (
            json!({ADDRESSES: "10.0.0.1 10.0.0.2 10.0.0.300", PROBE: "tcp", ROLE: "primary"}),
            "10.0.0.300",
        ),
        (
            json!({ADDRESSES: BOTH, misspelt: "tcp", ROLE: "primary"}),
            "Write endpointslice-mirror/probe",
        ),
        (json!({ADDRESSES: BOTH, ROLE: "primary"}), "a role needs a probe"),
        (
            json!({ADDRESSES: BOTH, PROBE: "tcp", "endpointslice-mirror.io/role": "primary"}),
            "mirror/role",
        ),
        (
            json!({"endpointslice-mirror/Address": BOTH, PROBE: "tcp", ROLE: "primary"}),
            "mirror/addresses",
        ),
        (json!({ADDRESSES: BOTH, PROBE: "tpc", ROLE: "primary"}), "the word tcp"),
        (
            json!({ADDRESSES: BOTH, PROBE: "tcp", ROLE: "primary", WITH_SELECTOR: "yes"}),
            "neither",
        ),
    ] {
        let mut bench = with_one_failure(json!({ADDRESSES: BOTH, PROBE: "tcp", ROLE: "primary"}));
        bench.annotate(mistake);
        assert_eq!(bench.plan(), []);
        bench.change_leader();
        assert_eq!((bench.plan(), bench.probed), (vec![], 2));
        let message = bench.warning(Reason::InvalidAnnotation);
        assert!(
            message.contains(named) && message.contains("stay in force"),
            "{message}"
        );
        bench.probe("!10.0.0.1:80 10.0.0.2:80");
        assert_eq!(bench.sync(), "!10.0.0.1:80 10.0.0.2:80");
    }
}

#[test]
fn a_drain_works_beside_a_mistake() {
    let mut bench = with_one_failure(json!({ADDRESSES: BOTH, PROBE: "tcp"}));
    bench.annotate(json!({ADDRESSES: "10.0.0.1/24", PROBE: "tcp", DRAIN: "10.0.0.1"}));
    assert_eq!(bench.sync(), "~10.0.0.1:80 !10.0.0.2:80");
}

#[test]
fn a_probes_headers_stay_out_of_the_slices_and_still_outlast_a_mistake() {
    let probe = "httpGet: {port: 80, httpHeaders: [{name: Authorization, value: hunter2}]}";
    let mut bench = with_one_failure(json!({ADDRESSES: BOTH, PROBE: probe}));
    assert!(
        !bench.slices[0]
            .content
            .annotations
            .get(LAST_VALID)
            .unwrap()
            .contains("hunter2")
    );
    bench.annotate(json!({ADDRESSES: "10.0.0.300", PROBE: probe}));
    bench.change_leader();
    assert_eq!((bench.plan(), bench.probed), (vec![], 2));
}

#[test]
fn a_restart_without_a_flag_changes_nothing() {
    for role in [json!({ROLE: "primary"}), json!({})] {
        for (probes, declared_addresses) in [(false, true), (true, false), (false, false)] {
            let mut annotations = role.clone();
            annotations[ADDRESSES] = BOTH.into();
            annotations[PROBE] = "tcp".into();
            let mut bench = with_one_failure(annotations);
            bench.rules.probes = probes;
            bench.rules.declared_addresses = declared_addresses;
            bench.change_leader();
            assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80");
            assert!(!bench.warnings.is_empty());
        }
    }
}

#[test]
fn a_slice_of_format_3_gets_its_copy_of_the_annotations_only_when_that_is_needed() {
    let mut bench = with_one_failure(json!({ADDRESSES: BOTH, PROBE: "tcp"}));
    bench.edit_slices(|slice| slice.content.annotations = slice.content.annotations.without(&[LAST_VALID]));
    bench.change_leader();
    assert_eq!(bench.plan(), []);
    bench.annotate(json!({ADDRESSES: "10.0.0.300", PROBE: "tcp"}));
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80");
    bench.change_leader();
    assert_eq!((bench.plan(), bench.probed), (vec![], 2));
}

#[test]
fn a_primary_with_two_ports_is_neither_doubled_nor_lost_beside_an_own_port() {
    let service = |list: &str| {
        let ports = json!([{"name": "http", "port": 80}, {"name": "admin", "port": 9}]);
        decode_service(
            json!({ADDRESSES: list, PROBE: "tcp", ROLE: "primary"}),
            json!({"ports": ports}),
        )
    };
    let ready = |step: &String| Vec::from_iter(step.split(' ').filter(|it| !it.starts_with('!'))).join(" ");
    let mut bench = Bench::new(json!({}));
    bench.probe("10.0.0.1:80 !10.0.0.2:80 !10.0.0.2:81 !10.0.0.3:80");
    let own_port = "{address: 10.0.0.2, ports: {http: 81}}";
    let with_own_port = format!("[10.0.0.1, {own_port}]");
    for list in [
        BOTH,
        &with_own_port,
        BOTH,
        &format!("[10.0.0.3, 10.0.0.1, {own_port}]"),
        &with_own_port,
    ] {
        bench.service = service(list);
        bench.sync();
        for step in &bench.steps {
            let routes = std::collections::BTreeSet::from_iter(step.split(' ').filter(|it| !it.starts_with('!')));
            assert_eq!(routes, ["10.0.0.1:80", "10.0.0.1:9"].into(), "{list}");
        }
    }
    bench.probe("!10.0.0.1:80 10.0.0.2:81");
    assert_eq!(ready(&bench.sync()), "10.0.0.2:9 10.0.0.2:81");
    for step in bench.steps.iter().map(ready) {
        assert!(
            !(step.contains("10.0.0.1") && step.contains("10.0.0.2")),
            "{:?}",
            bench.steps
        );
    }
}

#[test]
fn a_frozen_primary_is_taken_out_before_the_new_one_is_ready() {
    for is_releasing in [false, true] {
        let mut bench = with_one_failure(json!({ADDRESSES: BOTH, PROBE: "tcp", ROLE: "primary"}));
        bench.edit_slices(|slice| {
            slice.manager = FROZEN_MANAGER.into();
            slice.key = slice.key.sibling("frozen");
        });
        bench.frozen = std::mem::take(&mut bench.slices);
        bench.service.releasing = is_releasing.then(|| "east".into());
        bench.probe("!10.0.0.1:80 10.0.0.2:80");
        bench.sync();
        let is_ready = |step: &str, route: &str| step.split(' ').any(|it| it == route);
        assert!(is_ready(bench.steps.last().unwrap(), "10.0.0.2:80"));
        for step in &bench.steps {
            assert!(
                !(is_ready(step, "10.0.0.1:80") && is_ready(step, "10.0.0.2:80")),
                "{step}"
            );
        }
        assert_eq!(bench.frozen.len(), usize::from(is_releasing));
    }
}

#[test]
fn a_second_primary_that_flickers_causes_no_write() {
    let mut bench = with_one_failure(json!({ADDRESSES: BOTH, PROBE: "tcp", ROLE: "primary"}));
    let recovered = Verdict::Passing {
        since: Instant::now(),
        has_missed: false,
        has_just_recovered: true,
        is_fallback: false,
    };
    bench.verdicts.insert("10.0.0.2:80".parse().unwrap(), recovered);
    assert_eq!(bench.plan(), []);
    assert!(bench.warning(Reason::SeveralPrimaries).contains("10.0.0.2"));
    bench.probe("!10.0.0.2:80");
    assert_eq!(bench.plan(), []);
}

#[test]
fn a_backup_that_only_our_outage_failed_is_not_known_to_fail_afterwards() {
    let backup = "{address: 10.0.0.2, backup: true}";
    let mut bench = Bench::new(json!({ADDRESSES: format!("[10.0.0.1, {backup}]"), PROBE: "tcp"}));
    bench.probe("10.0.0.1:80 10.0.0.2:80");
    bench.sync();
    let silent = Verdict::Failing {
        miss: Miss {
            cause: "timed out".into(),
            kind: MissKind::Silent,
            time: Default::default(),
        },
        is_confirmed: false,
    };
    let recovered = Verdict::Passing {
        since: Instant::now(),
        has_missed: false,
        has_just_recovered: true,
        is_fallback: false,
    };
    for verdict in [silent, recovered] {
        bench.verdicts.values_mut().for_each(|it| *it = verdict.clone());
        assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80");
    }
    bench.change_leader();
    bench.annotate(json!({ADDRESSES: format!("[{backup}]"), PROBE: "tcp"}));
    assert_eq!(bench.sync(), "10.0.0.2:80");
}

#[test]
fn a_names_former_address_stays_until_the_new_one_passes() {
    let mut bench = Bench::new(json!({ADDRESSES: "[db.example, {address: 10.0.0.9, backup: true}]", PROBE: "tcp"}));
    bench.answer("db.example", "10.0.0.1");
    bench.probe("10.0.0.1:80 10.0.0.9:80");
    bench.sync();
    bench.answer("db.example", "10.0.0.2");
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80 !10.0.0.9:80");
    bench.probe("10.0.0.2:80");
    assert_eq!(bench.sync(), "10.0.0.2:80 !10.0.0.9:80");
    assert_eq!(bench.record(), json!({"names": {"db.example": ["10.0.0.2"]}}));
}

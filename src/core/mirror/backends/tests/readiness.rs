//! Which addresses are ready, given verdicts, backups, drains and roles.

use super::*;

const NAMED_PORT: &str = "tcpSocket: {port: http}";

#[test]
fn health_belongs_to_an_address_and_its_probed_port() {
    let both = "10.0.0.1 10.0.0.2";
    let subsets = [
        (both, "http", 81),
        (both, "http", 82),
        ("10.0.0.1 10.0.0.3", "admin", 9),
    ];
    let mut bench = with_subsets(json!({PROBE: NAMED_PORT}), &subsets);
    bench.probe("!10.0.0.1:81 10.0.0.1:82 10.0.0.2:81 !10.0.0.2:82");
    let expected = "!10.0.0.1:9 !10.0.0.1:81 10.0.0.1:82 10.0.0.2:81 !10.0.0.2:82 10.0.0.3:9";
    assert_eq!(bench.sync(), expected);
    assert!(
        bench
            .warning(Reason::NotProbed)
            .contains("10.0.0.3: it has no port named http")
    );
    assert!(
        bench
            .warning(Reason::ProbeFailed)
            .contains("10.0.0.2:82: connection refused")
    );
    bench.verdicts.clear();
    assert_eq!(bench.plan(), [], "a new leader goes on from the slices");
}

#[test]
fn each_family_fails_open_on_its_own() {
    let mut bench = Bench::new(json!({ADDRESSES: "10.0.0.1 10.0.0.2 fd00::1 fd00::2", PROBE: "tcp"}));
    bench.sync();
    bench.probe("10.0.0.1:80 !10.0.0.2:80 ![fd00::1]:80 ![fd00::2]:80");
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80 [fd00::1]:80 [fd00::2]:80");
    assert!(
        bench
            .warning(Reason::AllProbesFailed)
            .starts_with("No IPv6 address passes")
    );
}

#[test]
fn a_backup_in_another_slice_takes_over_and_gives_back_without_a_gap() {
    let mut bench = Bench::new(json!({ADDRESSES: "[10.0.0.1, {address: '10.0.0.2:81', backup: true}]", PROBE: "tcp"}));
    bench.probe("10.0.0.1:80 10.0.0.2:81");
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:81");
    bench.probe("!10.0.0.1:80");
    bench.sync();
    assert_eq!(bench.steps, ["10.0.0.1:80 10.0.0.2:81", "!10.0.0.1:80 10.0.0.2:81"]);
    bench.probe("10.0.0.1:80");
    bench.sync();
    assert_eq!(bench.steps, ["10.0.0.1:80 10.0.0.2:81", "10.0.0.1:80 !10.0.0.2:81"]);
    assert!(bench.warning(Reason::ProbeRecovered).contains("10.0.0.1"));
}

#[test]
fn a_backup_is_ready_first_even_if_its_slice_must_wait_for_the_other() {
    let backup = "{address: 10.0.0.9, backup: true}";
    let annotations = |list: &str| json!({ADDRESSES: format!("[{list}, {backup}]"), PROBE: "tcp"});
    let mut bench = Bench::new(annotations("'10.0.0.1:81', 10.0.0.2"));
    bench.probe("10.0.0.1:81 !10.0.0.2:80 !10.0.0.2:81 10.0.0.9:80");
    bench.sync();
    bench.service = decode_service(annotations("'10.0.0.2:81'"), json!({}));
    assert_eq!(bench.sync(), "!10.0.0.2:81 10.0.0.9:80");
    for step in &bench.steps {
        assert!(
            step.split(' ').any(|route| !route.starts_with('!')),
            "{:?}",
            bench.steps
        );
    }
}

#[test]
fn a_draining_address_serves_before_the_last_ready_one_goes() {
    let annotations = |drains: bool| {
        let list = format!("[10.0.0.1, {{address: '10.0.0.2:81', drain: {drains}}}]");
        json!({ADDRESSES: list, PROBE: "tcp"})
    };
    let mut bench = Bench::new(annotations(false));
    bench.probe("10.0.0.1:80 !10.0.0.2:81");
    bench.sync();
    bench.annotate(annotations(true));
    bench.probe("!10.0.0.1:80 10.0.0.2:81");
    bench.sync();
    assert_eq!(bench.steps, ["10.0.0.1:80 ~10.0.0.2:81", "!10.0.0.1:80 ~10.0.0.2:81"]);

    bench.probe("10.0.0.1:80 !10.0.0.2:81");
    bench.sync();
    assert_eq!(bench.steps, ["10.0.0.1:80 ~10.0.0.2:81", "10.0.0.1:80 !~10.0.0.2:81"]);
}

#[test]
fn a_primary_is_never_doubled_and_its_replicas_are_no_trouble() {
    let mut bench = Bench::new(json!({ADDRESSES: "[10.0.0.1, '10.0.0.2:81']", PROBE: "tcp", ROLE: "primary"}));
    assert_eq!(bench.sync(), "!10.0.0.1:80 !10.0.0.2:81");
    bench.probe("!10.0.0.1:80 10.0.0.2:81");
    assert_eq!(
        (bench.sync().as_str(), bench.warnings.len()),
        ("!10.0.0.1:80 10.0.0.2:81", 0)
    );
    bench.probe("10.0.0.1:80");
    assert_eq!(bench.sync(), "!10.0.0.1:80 10.0.0.2:81");
    assert!(bench.warning(Reason::SeveralPrimaries).contains("10.0.0.1"));
    bench.probe("!10.0.0.2:81");
    bench.sync();
    assert_eq!(
        bench.steps[1..],
        ["!10.0.0.1:80 !10.0.0.2:81", "10.0.0.1:80 !10.0.0.2:81"]
    );
    assert_eq!(bench.steps[0], "!10.0.0.1:80 10.0.0.2:81");
}

#[test]
fn a_drained_address_of_a_name_serves_while_it_passes() {
    let mut bench = Bench::new(json!({ADDRESSES: "[db.example, {address: 10.0.0.1, drain: true}]", PROBE: "tcp"}));
    bench.answer("db.example", "10.0.0.1 10.0.0.2");
    bench.probe("10.0.0.1:80 10.0.0.2:80");
    assert_eq!(bench.sync(), "~10.0.0.1:80 10.0.0.2:80");
    bench.probe("!10.0.0.1:80");
    assert_eq!(bench.sync(), "!~10.0.0.1:80 10.0.0.2:80");
}

#[test]
fn a_bare_ip_drains_it_on_whichever_port_a_name_gives_it() {
    let mut bench = Bench::new(json!({ADDRESSES: "['db.example:81', {address: 10.0.0.1, drain: true}]"}));
    bench.answer("db.example", "10.0.0.1 10.0.0.2");
    assert_eq!(bench.sync(), "~10.0.0.1:81 10.0.0.2:81");
}

#[test]
fn a_backup_stands_by_for_an_address_that_is_not_probed() {
    let list = "[{address: 10.0.0.1, ports: {http: null}}, {address: 10.0.0.2, backup: true, ports: {admin: null}}]";
    let ports = json!([{"name": "http", "port": 80}, {"name": "admin", "port": 9}]);
    let mut bench = Bench::new(json!({}));
    bench.service = decode_service(json!({ADDRESSES: list, PROBE: NAMED_PORT}), json!({"ports": ports}));
    bench.probe("10.0.0.2:80");
    assert_eq!(bench.sync(), "10.0.0.1:9 !10.0.0.2:80");
}

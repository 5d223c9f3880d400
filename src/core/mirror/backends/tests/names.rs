//! From DNS answers to addresses.

use super::*;

#[test]
fn a_name_without_an_answer_since_the_takeover_brings_back_what_its_slices_have_lost() {
    let mut bench = Bench::new(json!({ADDRESSES: "db.example"}));
    bench.answer("db.example", "10.0.0.1");
    bench.sync();
    bench.answer("db.example", "10.0.0.2");
    bench.names.get_mut("db.example").unwrap().is_answered = false;
    let routes = bench.sync();
    assert!(routes.contains("10.0.0.1") && routes.contains("10.0.0.2"), "{routes}");
}

#[test]
fn a_misspelt_name_keeps_the_routes_as_left_over_until_it_is_corrected() {
    for misspelt in ["- bd.example", "- {srv: _bd._tcp.example}"] {
        let mut bench = Bench::new(json!({ADDRESSES: "db.example 10.0.0.9"}));
        bench.answer("db.example", "10.0.0.1");
        bench.sync();
        bench.declare(&format!("{misspelt}\n- 10.0.0.9"));
        bench.remove_name("bd.example");
        bench.remove_name("_bd._tcp.example");
        assert_eq!(bench.sync(), "10.0.0.1:80 10.0.0.9:80");
        assert_eq!(bench.record()["leftOver"].as_array().unwrap().len(), 1);
        // An IP that is removed meanwhile does not become left over too.
        bench.declare(misspelt);
        assert_eq!(bench.sync(), "10.0.0.1:80");
        bench.declare("new.example");
        assert_eq!(bench.sync(), "10.0.0.1:80");
        bench.answer("new.example", "10.0.0.2");
        assert_eq!(bench.sync(), "10.0.0.2:80");
        assert_eq!(bench.record(), json!({"names": {"new.example": ["10.0.0.2"]}}));
    }
}

#[test]
fn unusable_srv_records_are_a_failure_and_a_priority_without_addresses_does_not_count() {
    let mut bench = Bench::new(json!({ADDRESSES: "[10.0.0.9, {srv: _web._tcp.example}]"}));
    bench.answer("_web._tcp.example", "1:a.example:80 2:b.example:80");
    bench.remove_name("a.example");
    bench.answer("b.example", "10.0.0.2");
    assert_eq!(bench.sync(), "10.0.0.2:80 10.0.0.9:80");
    bench.answer("_web._tcp.example", "1:b.example:0 1:10.0.0.3:80");
    assert_eq!(bench.sync(), "10.0.0.2:80 10.0.0.9:80");
    assert!(bench.warning(Reason::LookupFailed).contains("none of its SRV records"));
}

#[test]
fn srv_records_give_targets_ports_and_backups_and_a_move_leaves_no_gap() {
    let mut bench = Bench::new(json!({ADDRESSES: "- {srv: _web._tcp.example, whenMissing: drop}"}));
    bench.answer("_web._tcp.example", "1:a.example:81 2:b.example:82");
    bench.answer("a.example", "10.0.0.1");
    bench.answer("b.example", "10.0.0.2");
    assert_eq!(bench.sync(), "10.0.0.1:81 !10.0.0.2:82");
    let known = std::mem::take(&mut bench.names);
    assert_eq!(bench.plan(), [], "a new leader goes on from the slices");

    bench.names = known;
    bench.answer("_web._tcp.example", "1:c.example:83");
    assert_eq!(bench.sync(), "10.0.0.1:81 !10.0.0.2:82");
    bench.answer("c.example", "10.0.0.3");
    assert_eq!(bench.sync(), "10.0.0.3:83");
    assert_eq!(bench.queries, ["_web._tcp.example", "c.example"]);

    bench.names.get_mut("_web._tcp.example").unwrap().failure = Some(LookupFailure::Error("down".into()));
    assert_eq!(bench.sync(), "10.0.0.3:83");
    bench.remove_name("_web._tcp.example");
    assert_eq!((bench.sync().as_str(), bench.warnings.len()), ("", 0));
}

//! Which slices come out, and what is said about the rest.

use crate::run::*;
use serde_json::json;

#[test]
fn a_uid_gives_the_owner_and_the_controllers_names() {
    let rendered = slices(LIVE, &[]);
    assert_eq!(names(&rendered), ["db-pfwtr", "db-8qwwb"]);
    let owner = json!([{"apiVersion": "v1", "kind": "Endpoints", "name": "db", "controller": true,
        "blockOwnerDeletion": true, "uid": "6c1f0c7e-52f3-4a55-9a52-0d3b6f1e8a10"}]);
    assert_eq!(rendered[0]["metadata"]["ownerReferences"], owner);
}

#[test]
fn without_a_uid_there_is_no_owner_and_long_names_still_differ() {
    let long = |last: char| endpoints(&format!("name: {}{last}", "a".repeat(62)), ONE_ADDRESS);
    let rendered = slices(&(long('x') + &long('z')), &[]);
    assert_ne!(names(&rendered)[0], names(&rendered)[1]);
    assert!(
        rendered
            .iter()
            .all(|slice| slice["metadata"].get("ownerReferences").is_none())
    );
}

#[test]
fn the_namespace_is_the_objects_or_the_flags_or_left_out() {
    let namespace = |metadata: &str, flags: &[&str]| {
        slices(&endpoints(metadata, ONE_ADDRESS), flags)[0]["metadata"]
            .get("namespace")
            .cloned()
    };
    assert_eq!(namespace("name: db", &[]), None);
    assert_eq!(namespace("name: db", &["-n", "shop"]), Some(json!("shop")));
    assert_eq!(
        namespace("name: db, namespace: shop", &["-n", "shop"]),
        Some(json!("shop"))
    );
    render(LIVE, &["-n", "other"]).assert_refused("its namespace is shop, but --namespace is other");

    let mixed = service("name: db", "selector: {app: db}") + LIVE;
    render(&mixed, &[]).assert_refused("stdin:1:1: db has no namespace, so it may or may not go with shop/db");
    assert_eq!(slices(&mixed, &["-n", "shop"]).len(), 0);
}

#[test]
fn a_policy_by_namespace_needs_the_namespace() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "namespace-policies: {shop: {deny-cidr: [192.0.2.0/24]}}").unwrap();
    let (config, input) = (config.path().to_str().unwrap(), endpoints("name: db", ONE_ADDRESS));
    render(&input, &["--config", config]).assert_refused("the address policy depends on the namespace");
    assert_eq!(slices(&input, &["--config", config, "-n", "shop"]).len(), 0);
    assert_eq!(slices(&input, &["--config", config, "-n", "other"]).len(), 1);
}

#[test]
fn endpoints_without_slices_get_a_reason() {
    let with = |metadata: &str| endpoints(metadata, ONE_ADDRESS);
    for (input, reason) in [
        (
            with("name: db") + &service("name: db", "selector: {app: db}"),
            "the Service has a selector",
        ),
        (
            with("name: db, labels: {endpointslice.kubernetes.io/skip-mirror: 'true'}"),
            "skip-mirror=true",
        ),
        (
            with("name: db, annotations: {control-plane.alpha.kubernetes.io/leader: ''}"),
            "as a lock",
        ),
        (
            with("name: db, deletionTimestamp: 2026-01-05T09:30:00Z"),
            "being deleted",
        ),
        (with("name: db.example"), "no Service can have that name"),
        (endpoints("name: db", ""), "no address"),
        (service("name: db", ""), "no Endpoints in the input"),
        (
            "{apiVersion: v1, kind: List, items: []}".into(),
            "no Endpoints in the input",
        ),
    ] {
        let outcome = render(&input, &[]);
        assert!(outcome.stderr.contains(reason), "{reason}: {outcome:?}");
        assert_eq!(outcome.printed(), "");
    }
}

#[test]
fn skipped_addresses_and_warnings_go_to_stderr() {
    let subset = "{addresses: [{ip: db.example}, {ip: 192.0.2.1}, {ip: 198.51.100.1}], ports: [{port: 80}]}";
    let input = endpoints("name: db", subset) + &service("name: db", "ports: [{name: http, port: 80}]");
    let outcome = render(input, &["--deny-cidr", "198.51.100.0/24"]);
    let notes: Vec<&str> = outcome.stderr.lines().collect();
    assert_eq!(
        notes[0],
        r#"note: db: Skipped "198.51.100.1": refused by the address policy"#
    );
    assert_eq!(notes[1], r#"note: db: Skipped "db.example": not an IP address"#);
    assert!(notes[2].ends_with(r#"their traffic goes nowhere: "http""#));
    assert_eq!(
        outcome.printed(),
        render(endpoints("name: db", ONE_ADDRESS), &[]).printed()
    );
}

#[test]
fn the_controllers_options_apply() {
    let rendered = slices(CHART, &["--proxy-labels", "--mirroring-max-endpoints-per-subset=1"]);
    assert_eq!(rendered.len(), 3);
    assert_eq!(rendered[0]["metadata"]["labels"]["service.kubernetes.io/headless"], "");
    render(CHART, &["--max-slices-per-service=1"])
        .assert_refused("Endpoints shop/db: These Endpoints need more than 1");
}

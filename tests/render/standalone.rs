//! `--standalone`.

use crate::run::*;
use serde_json::json;

const SKIP_MIRROR: &str = "endpointslice.kubernetes.io/skip-mirror: 'true'";

#[test]
fn slices_belong_to_nobody() {
    let flags = ["--standalone", "--keep-foreign-metadata"];
    let expected = json!({"name": "db-ipv4-1", "namespace": "shop", "annotations": {"team": "storage"}, "labels": {
        "app.kubernetes.io/name": "db",
        "endpointslice.kubernetes.io/managed-by": "endpointslice-mirror-standalone",
        "kubernetes.io/service-name": "db",
    }});
    assert_eq!(slices(LIVE, &flags)[0]["metadata"], expected);
    let note = "note: shop/db: Left off the slices: app.kubernetes.io/managed-by, meta.helm.sh/release-name\n";
    assert_eq!(render(LIVE, &flags).stderr, note);
}

#[test]
fn backends_are_those_of_the_mirrored_slices() {
    let backends = |flags: &[&str]| {
        let mut rendered = slices(CHART, flags);
        rendered.iter_mut().for_each(|slice| drop(slice["metadata"].take()));
        // Only standalone slices say that an address that is not ready is not serving either.
        json!(rendered).to_string().replace(r#","serving":false"#, "")
    };
    assert_eq!(backends(&["--standalone"]), backends(&[]));
}

#[test]
fn names_count_by_family_and_ignore_the_uid() {
    let flags = ["--standalone", "--mirroring-max-endpoints-per-subset=1"];
    assert_eq!(names(&slices(LIVE, &flags)), ["db-ipv4-1", "db-ipv4-2", "db-ipv6-1"]);
    assert_eq!(
        slices(&LIVE.replace("uid: 6c", "uid: aa"), &flags),
        slices(LIVE, &flags)
    );
}

#[test]
fn skip_mirror_does_not_change_the_result() {
    let standalone = |metadata: &str| render(endpoints(metadata, ONE_ADDRESS), &["--standalone"]);
    for kind in ["labels", "annotations"] {
        let outcome = standalone(&format!("name: db, {kind}: {{{SKIP_MIRROR}}}"));
        assert!(outcome.stderr.contains("Rendered despite skip-mirror"));
        assert_eq!(outcome.printed(), standalone("name: db").printed());
    }
    let api_server = format!("name: kubernetes, namespace: default, labels: {{{SKIP_MIRROR}}}");
    assert_eq!(standalone(&api_server).printed(), "");
}

#[test]
fn an_instances_endpoints_need_its_flag() {
    let input = endpoints(
        &format!("name: db, labels: {{{SKIP_MIRROR}, endpointslice-mirror/instance: a}}"),
        ONE_ADDRESS,
    );
    assert_eq!(slices(&input, &["--standalone"]).len(), 0);
    let plain = slices(&endpoints("name: db", ONE_ADDRESS), &["--standalone"]);
    assert_eq!(slices(&input, &["--standalone", "--instance=a"]), plain);
}

#[test]
fn endpoints_made_from_a_selector_are_pointed_out() {
    let input = endpoints(
        "name: db, labels: {endpoints.kubernetes.io/managed-by: endpoint-controller}",
        ONE_ADDRESS,
    );
    assert!(
        render(&input, &["--standalone"])
            .stderr
            .contains("Made from a selector")
    );
    assert!(
        !render(input + &service("name: db", ""), &["--standalone"])
            .stderr
            .contains("Made from a selector")
    );
}

#[test]
fn what_would_be_lost_or_frozen_is_a_warning_and_fails_strict() {
    let with = |metadata: &str| endpoints(&format!("name: db, {metadata}"), ONE_ADDRESS);
    let probed = service(
        "name: db, annotations: {endpointslice-mirror/probe: tcp}",
        "ports: [{port: 80}]",
    );
    for (input, cause) in [
        (
            endpoints("name: db", "{addresses: [{ip: 192.0.2.1}, {ip: '${SECOND_IP}'}]}"),
            "${SECOND_IP}",
        ),
        (with("annotations: {leader: db-0, ttl: '30'}"), "updated by Patroni"),
        (
            with("managedFields: [{manager: rook, fieldsV1: {'f:subsets': {}}}]"),
            "updated by rook",
        ),
        (probed + &with(""), "not probed"),
    ] {
        let outcome = render(&input, &["--standalone"])
            .saying("warning: stdin:")
            .saying(cause);
        assert!(outcome.printed().contains("- 192.0.2.1\n"));
        render(&input, &["--standalone", "--strict"]).assert_refused(cause);
    }
    let clean = render(with(""), &["--standalone", "--strict"]).saying("kustomize's namePrefix");
    assert!(clean.printed().contains("- 192.0.2.1\n"));
}

#[test]
fn the_marks_of_other_deploy_tools_stay_off() {
    let plain = slices(&endpoints("name: db", ONE_ADDRESS), &["--standalone"]);
    for mark in [
        "kapp.k14s.io/app",
        "tanka.dev/environment",
        "objectset.rio.cattle.io/hash",
    ] {
        let input = endpoints(
            &format!("name: db, labels: {{{mark}: a}}, annotations: {{{mark}: a}}"),
            ONE_ADDRESS,
        );
        assert_eq!(slices(&input, &["--standalone", "--strict"]), plain);
    }
}

#[test]
fn an_address_that_is_not_ready_is_not_serving() {
    let input = endpoints(
        "name: db",
        "{addresses: [{ip: 192.0.2.1}], notReadyAddresses: [{ip: 192.0.2.2}]}",
    );
    let rendered = slices(&input, &["--standalone"]);
    assert_eq!(rendered[0]["endpoints"][0]["conditions"], json!({"ready": true}));
    assert_eq!(
        rendered[0]["endpoints"][1]["conditions"],
        json!({"ready": false, "serving": false})
    );
}

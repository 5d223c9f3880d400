//! Where the built-in goes wrong, and ours does not.

use crate::rig::*;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

const ONE: &str = "10.0.0.1 @ http:80";

/// A running controller, and the slice of a Service `db`.
fn mirrored() -> (Site, Controller, String) {
    let site = Site::shared();
    let controller = site.start(&[]);
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    let [slice] = site.expect("db", [ONE]);
    (site, controller, name(&slice).into())
}

fn sizes(site: &Site, service: &str, field: &str) -> Vec<usize> {
    sorted(site.slices(service).iter().map(|slice| items(&slice[field]).len()))
}

#[test]
fn every_address_is_mirrored_and_one_change_is_one_write() {
    let (site, controller, _) = mirrored();
    site.add(
        "halves",
        &[subset(&ips(1..=600), "http:80"), subset(&ips(601..=1200), "http:80")],
    );
    site.add("large", &[subset(&ips(1..=2500), "http:80")]);
    eventually_eq(|| sizes(&site, "halves", "endpoints"), [200, 1000]);
    eventually_eq(|| sizes(&site, "large", "endpoints"), [500, 1000, 1000]);
    assert_eq!(
        site.writes_during(&controller, || site.set("large", &[subset(&ips(2..=2501), "http:80")])),
        ["update"]
    );
    let all = site
        .slices("large")
        .iter()
        .map(|slice| summary(slice).replace("@ http:80", ""))
        .collect::<String>();
    assert_eq!(sorted(all.split_whitespace()), sorted(ips(2..=2501).split(' ')));
}

#[test]
fn clashing_port_names_are_split() {
    let (site, _controller, _) = mirrored();
    site.set("db", &[subset("10.0.0.2", "http:80"), subset("10.0.0.2", "http:81")]);
    site.expect("db", ["10.0.0.2 @ http:80", "10.0.0.2 @ http:81"]);
    site.set("db", &[subset("10.0.0.2", ":80"), subset("10.0.0.2", ":81")]);
    site.expect("db", ["10.0.0.2 @ :80", "10.0.0.2 @ :81"]);
}

fn ports(count: u32) -> String {
    (1..=count).map(|number| format!("p{number}:{number} ")).collect()
}

#[test]
fn huge_port_lists_are_mirrored() {
    let (site, _controller, _) = mirrored();
    site.add("ports", &[subset("10.0.0.1", &ports(20_001))]);
    site.add("square", &[subset(&ips(1..=3000), &ports(3000))]);
    eventually_eq(|| sizes(&site, "ports", "ports"), [1, 20_000]);
    eventually_eq(
        || (sizes(&site, "square", "ports"), sizes(&site, "square", "endpoints")),
        (vec![3000; 3], vec![1000; 3]),
    );
}

#[test]
fn equal_subsets_with_an_app_protocol_merge() {
    let (site, _controller, _) = mirrored();
    let mut subsets = [
        subset("10.0.0.1 10.0.0.2", "http:80"),
        subset("10.0.0.1 !10.0.0.2", "http:80"),
    ];
    subsets
        .iter_mut()
        .for_each(|subset| subset["ports"][0]["appProtocol"] = "h2c".into());
    site.set("db", &subsets);
    site.expect("db", ["10.0.0.1 !10.0.0.2 @ http:80"]);
}

#[test]
fn a_slice_given_to_another_manager_is_left_and_replaced() {
    let (site, _controller, slice) = mirrored();
    let taken = site.patch_metadata("endpointslices", &slice, json!({"labels": {MANAGED_BY: "mesh"}}));
    site.expect("db", [ONE]);
    site.delete("services", "db");
    site.expect("db", []);
    assert_eq!(site.get("endpointslices", &slice), taken);
}

#[test]
fn a_slice_given_to_another_service_leaves_both_right() {
    let (site, _controller, slice) = mirrored();
    site.add("other", &[subset("10.0.0.2", "http:80")]);
    site.expect("other", ["10.0.0.2 @ http:80"]);
    site.patch_metadata("endpointslices", &slice, json!({"labels": {SERVICE_NAME: "other"}}));
    site.expect("db", [ONE]);
    site.expect("other", ["10.0.0.2 @ http:80"]);
}

#[test]
fn finalizers_are_kept_and_a_held_slice_is_emptied() {
    let (site, controller, slice) = mirrored();
    site.patch_metadata("endpointslices", &slice, json!({"finalizers": ["example.com/hold"]}));
    site.set("db", &[subset("10.0.0.2", "http:80")]);
    let [updated] = site.expect("db", ["10.0.0.2 @ http:80"]);
    assert_eq!(updated["metadata"]["finalizers"], json!(["example.com/hold"]));

    site.set("db", &[subset("fd00::1", "http:80")]);
    let [held, _] = site.expect("db", ["@ http:80", "fd00::1 @ http:80"]);
    assert!(held["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(
        site.writes_during(&controller, || site.set("db", &[subset("10.0.0.3", "http:80")])),
        ["create", "delete"]
    );
    site.expect("db", ["@ http:80", "10.0.0.3 @ http:80"]);
}

#[test]
fn annotations_and_owner_are_repaired() {
    let (site, controller, slice) = mirrored();
    site.patch_metadata("endpoints", "db", json!({"annotations": {"note": "right"}}));
    site.expect_field("db", "/metadata/annotations/note", json!("right"));
    let right = essence(&site.get("endpointslices", &slice));
    for damage in [
        json!({"annotations": {"note": "wrong"}}),
        json!({"annotations": null}),
        json!({"ownerReferences": null}),
    ] {
        site.patch_metadata("endpointslices", &slice, damage);
        eventually_eq(|| essence(&site.get("endpointslices", &slice)), right.as_str());
    }
    controller.await_metric("endpointslice_mirror_drift_repairs_total", 3.0);
}

#[test]
fn admission_that_changes_a_write_causes_no_loop() {
    let (site, controller, _) = mirrored();
    let _webhook = Webhook::install(&site, |_| {
        Ok(json!([{"op": "add", "path": "/metadata/labels/stamp", "value": fastrand::u64(..).to_string()}]))
    });
    for ip in ["10.0.0.2", "10.0.0.3"] {
        assert_eq!(
            site.writes_during(&controller, || site.set("db", &[subset(ip, "http:80")])),
            ["update"]
        );
        assert!(site.slices("db")[0]["metadata"]["labels"]["stamp"].is_string());
    }
    let no_news = || {
        _ = site.patch(
            "services",
            "db",
            json!({"spec": {"ports": [{"name": "http", "port": 1}]}}),
        )
    };
    assert_eq!(site.writes_during(&controller, no_news), NONE);
}

#[test]
fn a_refused_slice_holds_up_no_other_and_is_retried() {
    let (site, controller, _) = mirrored();
    let refusing = Arc::new(AtomicBool::new(true));
    let _webhook = Webhook::install(&site, {
        let refusing = refusing.clone();
        move |slice| {
            (!refusing.load(Ordering::Relaxed) || slice["addressType"] == "IPv4")
                .then(|| json!([]))
                .ok_or("no IPv6 here".into())
        }
    });
    site.set("db", &[subset("10.0.0.2 fd00::1", "http:80")]);
    site.expect("db", ["10.0.0.2 @ http:80"]);
    assert!(site.warning("db", "SliceRefused").contains("no IPv6 here"));
    controller.await_failing("refused", 1.0);
    eventually("retries", || controller.metrics().queue("retries_total") >= Some(5.0));
    eventually("the age to show", || {
        controller
            .metrics()
            .sum("endpointslice_mirror_oldest_unmirrored_change")
            > 0.0
    });
    assert_eq!(
        (
            site.events("db", "SliceRefused").len(),
            controller.log().matches("cannot mirror").count()
        ),
        (1, 1)
    );
    refusing.store(false, Ordering::Relaxed);
    site.expect("db", ["10.0.0.2 @ http:80", "fd00::1 @ http:80"]);
    controller.await_failing("refused", 0.0);
    controller.await_metric("endpointslice_mirror_oldest_unmirrored_change_age_seconds", 0.0);
}

#[test]
fn reserved_labels_and_missing_ports_cause_no_rewrite() {
    let site = Site::shared();
    let labels = json!({SERVICE_NAME: "other", MANAGED_BY: "mesh"});
    site.pair(json!({"metadata": {"name": "db", "labels": labels}, "subsets": [subset("10.0.0.1", "")]}));
    for _restart in 0..2 {
        site.settle(&site.start(&[]));
        site.expect("db", ["10.0.0.1 @"]);
    }
    assert_eq!(site.writes_by("ours"), ["create"]);
}

#[test]
fn new_ports_and_a_second_family_are_one_update_and_one_create() {
    let (site, controller, _) = mirrored();
    let writes = site.writes_during(&controller, || {
        site.set("db", &[subset("10.0.0.1 fd00::1", "https:443")])
    });
    assert_eq!(sorted(writes), ["create", "update"]);
}

/// The watch of slices never delivers anything here, so only knowing its own writes can work.
#[test]
fn it_never_waits_for_its_cache_and_keeps_a_stable_order() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    relay.rule(|request| {
        if request.contains("endpointslices?&watch") {
            Treatment::Hold
        } else {
            Treatment::Pass
        }
    });
    let _controller = site.start(&["--master", &relay.url]);
    site.add("db", &[subset("10.0.0.10 10.0.0.9", "http:80")]);
    site.expect("db", ["10.0.0.9 10.0.0.10 @ http:80"]);
    for host in 1..=3 {
        site.set("db", &[subset(&format!("10.0.0.9 10.0.0.{host} 10.0.0.10"), "http:80")]);
        site.expect("db", [&format!("10.0.0.{host} 10.0.0.9 10.0.0.10 @ http:80")]);
    }
    eventually_eq(|| site.writes_by("ours"), ["create", "update", "update", "update"]);
}

#[test]
fn silent_traps_get_warnings_that_kubectl_describes() {
    let (site, _controller, _) = mirrored();
    site.patch(
        "services",
        "db",
        json!({"spec": {"ports": [{"name": "sql", "port": 5432}]}}),
    );
    let addresses = json!([{"ip": "10.0.0.1", "hostname": "first"}, {"ip": "10.0.0.1", "hostname": "second"}]);
    site.set(
        "db",
        &[json!({"addresses": addresses, "ports": [{"name": "http", "port": 80}]})],
    );
    site.expect_field(
        "db",
        "/endpoints",
        json!([{"addresses": ["10.0.0.1"], "conditions": {"ready": true}, "hostname": "first"}]),
    );
    assert!(site.warning("db", "ConflictingHostnames").contains("\"second\""));
    assert!(site.warning("db", "PortNameMismatch").contains("\"sql\""));
    for kind in ["endpoints", "service"] {
        for expected in [
            "ConflictingHostnames",
            "PortNameMismatch",
            "endpoint-slice-mirroring-controller",
        ] {
            eventually(expected, || site.kubectl(&["describe", kind, "db"]).contains(expected));
        }
    }
}

#[test]
fn too_many_slices_freeze_one_service() {
    let (site, controller, _) = mirrored();
    let distinct =
        |count: u32| Vec::from_iter((1..=count).map(|number| subset(&ips([number]), &format!("p:{number}"))));
    assert_eq!(
        site.writes_during(&controller, || site.set("db", &distinct(1001))),
        NONE
    );
    assert!(
        site.warning("db", "TooManyAddressesToMirror")
            .contains("more than 1000")
    );
    controller.await_failing("too_many_slices", 1.0);
    drop(controller);

    site.add("within", &distinct(2));
    site.add("beyond", &[subset(&ips(1..=3), "http:80")]);
    let _controller = site.start(&["--max-slices-per-service=2", "--mirroring-max-endpoints-per-subset=1"]);
    site.expect("within", ["10.0.0.1 @ p:1", "10.0.0.2 @ p:2"]);
    site.warning("beyond", "TooManyAddressesToMirror");
    site.expect("db", [ONE]);
}

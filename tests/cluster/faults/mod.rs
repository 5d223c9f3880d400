//! After each fault the slices converge, with no duplicate and no wanted slice deleted. See `Churn`.

mod encodings;
mod lists;
mod requests;
mod watches;

use crate::rig::*;
use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

fn behind_relay(site: &Site) -> (HttpRelay, Controller) {
    let relay = HttpRelay::start(&site.plane);
    let controller = site.start(&["--master", &relay.url]);
    (relay, controller)
}

const RESTARTS: &str = "endpointslice_mirror_watch_restarts_total";

fn is_watch(request: &str) -> bool {
    request.contains("watch=true")
}

/// Of a whole resource: neither a read of a version nor one Service's slices.
fn is_list(request: &str) -> bool {
    let is_small =
        request.ends_with("limit=1") || request.contains("fieldSelector") || request.contains("service-name");
    request.starts_with("GET") && request.contains('?') && !is_watch(request) && !is_small
}

fn is_slice_write(request: &str) -> bool {
    !request.starts_with("GET") && request.contains("/endpointslices")
}

#[test]
fn killed_at_random_moments() {
    let site = Site::shared();
    let (churn, mut rng) = (Churn::start(&site), fastrand::Rng::with_seed(9));
    for _ in 0..15 {
        let _killed_when_dropped = if rng.bool() { site.start(&[]) } else { site.launch(&[]) };
        std::thread::sleep(Duration::from_millis(rng.u64(..300)));
    }
    let _controller = site.start(&[]);
    churn.converge_without_deletes();
}

#[test]
fn the_api_server_and_etcd_restart_and_etcd_is_restored() {
    let site = Site::alone();
    let mut controller = site.start(&["-v=0"]);
    let churn = Churn::start(&site);
    site.plane.stop_server();
    controller.await_log("cannot reach the API server");
    assert_eq!(controller.http.text("/livez").0, 200);
    site.plane.start_server();
    churn.await_changes(3);
    site.plane.stop_etcd();
    site.plane.start_etcd();
    churn.converge_without_deletes();

    // The snapshot has a change that is not mirrored yet, and the versions after it are issued twice.
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    site.expect("db", ["10.0.0.1 @ http:80"]);
    controller.signal("STOP");
    site.set("db", &[subset("10.0.0.2", "http:80")]);
    site.plane.save_snapshot();
    controller.signal("CONT");
    (3..60).for_each(|host| site.set("db", &[subset(&format!("10.0.0.{host} fd00::1"), "http:80")]));
    site.expect("db", ["10.0.0.59 @ http:80", "fd00::1 @ http:80"]);
    let churn = Churn::start(&site);
    site.plane.restore_snapshot();
    site.expect("db", ["10.0.0.2 @ http:80"]);
    churn.converge_without_deletes();
    assert_eq!(controller.process.status(), None);
    assert!(
        controller.log().lines().count() < 80,
        "an outage floods the log:\n{}",
        controller.log()
    );
    assert!(controller.log().matches("deprecated").count() <= 1);
}

#[test]
fn a_watch_expires_while_objects_are_deleted_and_recreated() {
    let site = Site::shared();
    let (relay, churn) = (HttpRelay::start(&site.plane), Churn::start(&site));
    let services = ["gone", "reborn", "robbed"];
    services
        .iter()
        .for_each(|service| _ = site.add(service, &[subset("10.0.0.1", "http:80")]));
    relay.rule(|request| {
        if request.contains("watch=true") {
            Treatment::Hold
        } else {
            Treatment::Pass
        }
    });
    let controller = site.start(&["--master", &relay.url]);
    let [_, _, lost] = services.map(|service| site.expect(service, ["10.0.0.1 @ http:80"]));
    site.delete("services", "gone");
    site.delete("services", "reborn");
    let reborn = site.add("reborn", &[subset("10.0.0.2", "http:80")]);
    site.delete("endpointslices", name(&lost[0]));
    churn.await_changes(3);
    let mut unexpired = vec!["/services?", "/endpoints?", "/endpointslices?"];
    relay.rule(move |request| {
        match unexpired
            .extract_if(.., |resource| {
                request.contains(*resource) && request.contains("watch=true")
            })
            .next()
        {
            Some(_) => Treatment::Answer(
                200,
                json!({"type": "ERROR", "object": {"code": 410, "reason": "Expired", "message": "too old"}}),
            ),
            None => Treatment::Pass,
        }
    });
    site.expect("gone", []);
    site.expect("robbed", ["10.0.0.1 @ http:80"]);
    site.expect("reborn", ["10.0.0.2 @ http:80"]);
    site.expect_field(
        "reborn",
        "/metadata/ownerReferences/0/uid",
        reborn["metadata"]["uid"].clone(),
    );
    churn.converge();
    assert_eq!(
        site.writes_by("ours").iter().filter(|verb| *verb == "delete").count(),
        1
    );
    assert_eq!(controller.metrics().sum(RESTARTS), 3.0);
}

#[test]
fn replies_are_lost_and_writes_fail_while_the_slice_watch_is_stuck() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    let mut rng = fastrand::Rng::with_seed(3);
    relay.rule(move |request| match rng.u8(..10) {
        _ if request.contains("endpointslices?&watch") => Treatment::Hold,
        _ if !is_slice_write(request) => Treatment::Pass,
        0..3 => Treatment::LoseReply,
        3 => Treatment::status(rng.choice([500, 503, 504]).unwrap(), "InternalError"),
        4 => Treatment::status(409, "Conflict"),
        _ => Treatment::Pass,
    });
    let controller = site.start(&["--master", &relay.url]);
    let churn = Churn::start(&site);
    for code in ["<error>", "5", "409"] {
        eventually(code, || {
            controller
                .metrics()
                .sum_so_far(&format!("rest_client_requests_total{{code=\"{code}"))
                >= Some(4.0)
        });
    }
    relay.rule(|request| {
        if request.contains("endpointslices?&watch") {
            Treatment::Hold
        } else {
            Treatment::Pass
        }
    });
    churn.converge_without_deletes();
}

#[test]
fn retry_after_is_honoured_even_through_changes() {
    let site = Site::shared();
    let (relay, _controller) = behind_relay(&site);
    let attempts = Arc::new(Mutex::new(Vec::new()));
    relay.rule({
        let attempts = attempts.clone();
        move |request| {
            let mut attempts = attempts.lock().unwrap();
            attempts.extend(is_slice_write(request).then(Instant::now));
            if is_slice_write(request) && attempts.len() == 1 {
                Treatment::status(429, "TooManyRequests")
            } else {
                Treatment::Pass
            }
        }
    });
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    eventually("an attempt", || !attempts.lock().unwrap().is_empty());
    site.set("db", &[subset("10.0.0.2", "http:80")]);
    site.expect("db", ["10.0.0.2 @ http:80"]);
    let attempts = attempts.lock().unwrap();
    assert!(attempts[1] - attempts[0] >= HttpRelay::RETRY_AFTER);
    assert_eq!(
        relay.user_agent(),
        concat!("endpointslice-mirror/", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn the_connections_are_cut_and_then_go_silent() {
    let site = Site::shared();
    let relay = TcpRelay::start(site.plane.port, false);
    let controller = site.start(&["--leader-elect", "--master", &format!("127.0.0.1:{}", relay.port)]);
    let churn = Churn::start(&site);
    relay.afflict(Fate::Cut);
    site.settle(&controller);
    relay.afflict(Fate::Silent);
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    // Well below the watch's own timeout, which would also mend it.
    within(Duration::from_secs(45), "mirroring to resume", || {
        site.slices("db").pop().ok_or("no slice")
    });
    churn.converge_without_deletes();
    assert!(controller.leads());
}

#[test]
fn permissions_are_taken_away_and_given_back() {
    let site = Site::shared();
    let controller = site.launch(&["--kubeconfig", &site.plane.kubeconfig("limited")]);
    for resource in ["services", "endpoints", "endpointslices"] {
        controller.await_log(&format!("no permission to list {resource}:"));
    }
    assert_eq!(
        (controller.http.text("/readyz").0, controller.http.text("/healthz").0),
        (500, 200)
    );
    site.grant(&["services", "endpoints", "endpointslices"]);
    let churn = Churn::start(&site);
    eventually("a write", || controller.log().contains("wrote a slice"));
    site.grant(&["events"]);
    eventually("a refusal", || {
        ["create", "update"].iter().any(|verb| {
            controller
                .log()
                .contains(&format!("no permission to {verb} endpointslices"))
        })
    });
    site.grant(&["services", "endpoints", "endpointslices"]);
    churn.converge_without_deletes();
    controller.await_failing("forbidden", 0.0);
}

#[test]
fn a_token_file_is_rotated() {
    let site = Site::shared();
    site.grant(&["*"]);
    site.create("serviceaccounts", json!({"metadata": {"name": "old"}}));
    site.patch(
        "rolebindings",
        "limited",
        json!({"subjects": [{"kind": "ServiceAccount", "name": "old"}]}),
    );
    let (old, scratch) = (site.kubectl(&["create", "token", "old"]), Scratch::new());
    let kubeconfig = site.plane.kubeconfig_for(
        json!({"server": site.plane.api.url}),
        json!({"tokenFile": scratch.write("token", &old)}),
    );
    let controller = site.start(&["--kubeconfig", &kubeconfig, "-v=9"]);
    let churn = Churn::start(&site);
    site.delete("serviceaccounts", "old");
    controller.await_log("does not accept our credentials");
    scratch.write("token", "ours\n");
    churn.converge_without_deletes();
    assert!(!controller.log().contains(old.trim()));
}

#[test]
fn a_create_in_a_terminating_namespace_is_dropped() {
    let site = Site::shared();
    let controller = site.start(&[]);
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    site.expect("db", ["10.0.0.1 @ http:80"]);
    site.plane.api.call(
        "DELETE",
        &format!("/api/v1/namespaces/{}", site.namespace),
        &Value::Null,
    );
    let path = collection("endpoints", &site.namespace) + "?dryRun=All";
    eventually("admission to know", || {
        site.plane
            .api
            .attempt("POST", &path, &json!({"metadata": {"name": "x"}}))
            .is_err()
    });
    site.set("db", &[subset("10.0.0.2 fd00::1", "http:80")]);
    site.expect("db", ["10.0.0.2 @ http:80"]);
    controller.await_idle();
    assert_eq!(controller.metrics().queue("retries_total"), Some(0.0));
    eventually_eq(|| sorted(site.writes_by("ours")), ["create", "create", "update"]);
}

#[test]
fn an_undecodable_object_is_reported_and_left_alone() {
    let site = Site::shared();
    site.add("bad", &[subset("10.0.0.66", "http:80")]);
    site.settle(&site.start(&[]));
    let relay = HttpRelay::start(&site.plane);
    let is_list = |request: &str| request.contains("/endpoints?") && is_list(request);
    relay.rule(move |request| {
        if is_list(request) {
            Treatment::Garble("\"10.0.0.66\"", "66")
        } else {
            Treatment::Pass
        }
    });
    let controller = site.start(&["--master", &relay.url]);
    assert!(site.warning("bad", "UndecodableObject").contains("invalid type"));
    controller.await_failing("undecodable", 1.0);
    site.settle(&controller);
    site.expect("bad", ["10.0.0.66 @ http:80"]);
    site.set("bad", &[subset("10.0.0.67", "http:80")]);
    site.expect("bad", ["10.0.0.67 @ http:80"]);
}

/// No API server admits such an address any more, so the relay makes one.
#[test]
fn what_is_no_ip_is_skipped_counted_and_reported() {
    let site = Site::shared();
    site.add("db", &[subset("10.0.0.1 10.0.0.66", "http:80")]);
    let relay = HttpRelay::start(&site.plane);
    relay.rule(|request| {
        if request.contains("watch") {
            Treatment::Pass
        } else {
            Treatment::Garble("10.0.0.66", "db\\nforged")
        }
    });
    let controller = site.start(&["--master", &relay.url]);
    site.expect("db", ["10.0.0.1 @ http:80"]);
    assert!(site.warning("db", "InvalidIPAddress").contains("forged"));
    controller.await_metric("endpointslice_mirror_skipped_addresses{reason=\"invalid_ip\"}", 1.0);
    assert!(!controller.log().contains("\nforged"));
}

//! Watches that end, break or are refused.

use super::*;

const CONTACT: &str = "endpointslice_mirror_watch_last_contact_timestamp_seconds{resource=\"services\"}";

fn is_service_watch(request: &str) -> bool {
    is_watch(request) && request.contains("/services?")
}

#[test]
fn a_watch_that_runs_its_time_is_resumed() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    relay.rule(|_| Treatment::Rewrite("timeoutSeconds=110", "timeoutSeconds=3"));
    let controller = site.start(&["--master", &relay.url]);
    eventually("a third round of watches", || relay.times_of(is_watch).len() >= 9);
    site.settle(&controller);
    assert_eq!(
        (relay.times_of(is_list).len(), controller.metrics().sum(RESTARTS)),
        (3, 0.0)
    );
}

#[test]
fn a_watch_that_ends_early_is_resumed_and_misses_nothing() {
    let site = Site::shared();
    let (relay, controller) = behind_relay(&site);
    site.add("gone", &[subset("10.0.0.1", "http:80")]);
    site.settle(&controller);
    relay.rule(|_| Treatment::Hold);
    relay.end_watches();
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    site.delete("services", "gone");
    relay.rule(|_| Treatment::Pass);
    site.expect("db", ["10.0.0.1 @ http:80"]);
    site.expect("gone", []);
    site.settle(&controller);
    assert_eq!(relay.times_of(is_list).len(), 3);
}

#[test]
fn nothing_is_listed_again_after_the_connection_is_cut() {
    const BALLAST: u64 = 200_000;
    let site = Site::shared();
    site.create(
        "endpoints",
        json!({"metadata": {"name": "large", "annotations": {"a": "a".repeat(BALLAST as usize)}}}),
    );
    let relay = TcpRelay::start(site.plane.port, false);
    let controller = site.start(&["--master", &format!("127.0.0.1:{}", relay.port)]);
    site.settle(&controller);
    // The check before a watch reads the first object, so that must not be the large one.
    site.create("endpoints", json!({"metadata": {"name": "first"}}));
    let before = relay.received();
    for _ in 0..2 {
        relay.afflict(Fate::Cut);
        site.settle(&controller);
    }
    assert!(
        before > BALLAST && relay.received() - before < BALLAST,
        "{before} then {}",
        relay.received()
    );
}

/// The slice watch has seen nothing, so only the reply to our own write shows how far etcd had come.
#[test]
fn a_server_that_is_behind_our_own_write_is_listed_again() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    let is_slices = |request: &str| request.contains("/endpointslices?");
    relay.rule(move |request| {
        if is_slices(request) && is_watch(request) {
            Treatment::Hold
        } else {
            Treatment::Pass
        }
    });
    let controller = site.start(&["--master", &relay.url]);
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    let [slice] = site.expect("db", ["10.0.0.1 @ http:80"]);
    controller.await_idle();
    let before_write = text(&slice["metadata"]["resourceVersion"]).parse::<u64>().unwrap() - 1;
    let restored = json!({"metadata": {"resourceVersion": before_write.to_string()}, "items": []});
    let mut answers = vec![Treatment::Answer(200, restored), Treatment::status(502, "BadGateway")];
    relay.rule(move |request| answers.pop_if(|_| is_slices(request)).unwrap_or(Treatment::Pass));
    controller.await_log("etcd has gone back in time");
    site.settle(&controller);
    // A restore concerns every resource, so all three are listed a second time.
    eventually_eq(|| relay.times_of(is_list).len(), 6);
}

#[test]
fn lists_that_succeed_do_not_hide_watches_that_fail() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    let error = json!({"type": "ERROR", "object": {"code": 500, "message": "injected"}});
    relay.rule(move |request| {
        if is_service_watch(request) {
            Treatment::Answer(200, error.clone())
        } else {
            Treatment::Pass
        }
    });
    let controller = site.start(&["--master", &relay.url]);
    let first_contact = controller.metrics().sum(CONTACT);
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    site.expect("db", ["10.0.0.1 @ http:80"]);
    eventually("readiness to fail", || {
        controller.http.text("/readyz").1.contains("[-]watch-services failed")
    });
    // The alert fires when this is old.
    assert_eq!(controller.metrics().sum(CONTACT), first_contact);
    let attempts = relay.times_of(is_service_watch);
    for (earlier_failures, pair) in attempts.windows(2).enumerate() {
        assert!(
            pair[1] - pair[0] >= Duration::from_millis(200 << earlier_failures),
            "{attempts:?}"
        );
    }
    assert!(attempts.len() >= 4);
}

#[test]
fn a_cache_whose_watch_is_refused_is_not_trusted() {
    for code in [401, 403, 429] {
        let site = Site::shared();
        let (relay, controller) = behind_relay(&site);
        site.add("db", &[subset("10.0.0.1", "http:80")]);
        site.expect("db", ["10.0.0.1 @ http:80"]);
        site.settle(&controller);
        relay.rule(move |request| match request {
            _ if is_service_watch(request) => Treatment::Later(code, 0),
            _ if is_list(request) => Treatment::Hold,
            _ => Treatment::Pass,
        });
        relay.end_watches();
        eventually("a refusal", || controller.metrics().sum(RESTARTS) >= 1.0);
        // Only a direct read can show that the Service is no longer to be mirrored.
        site.patch("services", "db", json!({"spec": {"selector": {"app": "db"}}}));
        site.set("db", &[subset("10.0.0.2", "http:80")]);
        site.expect("db", []);
        assert!(!site.writes_by("ours").contains(&"update".into()), "{code}");
    }
}

//! Single requests that the server turns away.

use super::*;

#[test]
fn what_goaway_leaves_unprocessed_is_sent_again_silently() {
    const SERVICES: usize = 400;
    let site = Site::alone_with(&["--goaway-chance=0.02"]);
    // The rig's own client does not retry, and a server that goes away may or may not have taken its request.
    let create = |kind: &str, object: Value| {
        within(PATIENCE, "a create", || {
            match site
                .plane
                .api
                .attempt("POST", &collection(kind, &site.namespace), &object)
            {
                Ok(_) | Err((409, _)) => Ok(()),
                Err(other) => Err(other),
            }
        })
    };
    for index in 0..SERVICES {
        let metadata = json!({"name": format!("db-{index}")});
        create("services", json!({"metadata": metadata, "spec": {"clusterIP": "None"}}));
        create(
            "endpoints",
            json!({"metadata": metadata, "subsets": [subset("10.0.0.1", "http:80")]}),
        );
    }
    // At this level each resend is logged.
    let controller = site.start(&["-v=4"]);
    controller.await_metric(
        "endpoint_slice_mirroring_controller_changes{operation=\"create\"}",
        SERVICES as f64,
    );
    controller.await_idle();
    let (metrics, log) = (controller.metrics(), controller.log());
    assert!(log.contains("sending a request again"), "GOAWAY caught no request");
    assert_eq!(log.lines().find(|line| line.contains("WARN")), None);
    assert_eq!(metrics.queue("retries_total"), Some(0.0));
    assert_eq!(metrics.sum_so_far("rest_client_requests_total{code=\"<error>\""), None);
    eventually_eq(|| site.writes_by("ours").len(), SERVICES);
}

#[test]
fn a_request_is_repeated_ten_times_before_it_counts_as_failed() {
    let site = Site::shared();
    let (relay, controller) = behind_relay(&site);
    for (service, mut refusals, failed_syncs) in [("ten", 10, 0.0), ("eleven", 11, 1.0)] {
        relay.rule(move |request| {
            let refuse = is_slice_write(request) && refusals > 0;
            refusals -= u32::from(refuse);
            if refuse {
                Treatment::Later(503, 0)
            } else {
                Treatment::Pass
            }
        });
        site.add(service, &[subset("10.0.0.1", "http:80")]);
        site.expect(service, ["10.0.0.1 @ http:80"]);
        controller.await_idle();
        assert_eq!(controller.metrics().queue("retries_total"), Some(failed_syncs));
    }
}

#[test]
fn a_long_retry_after_does_not_hold_up_the_election() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    relay.rule(|request| {
        if request.contains("/leases") {
            Treatment::Later(429, 200)
        } else {
            Treatment::Pass
        }
    });
    let controller = site.launch(&["--leader-elect", "--master", &relay.url]);
    controller.await_log("cannot get leases");
    relay.rule(|_| Treatment::Pass);
    eventually("it to lead", || controller.leads());
}

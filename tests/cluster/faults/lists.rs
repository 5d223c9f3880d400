//! Lists that are refused, cut short, or answered from a cache that lags.

use super::*;

fn asks_the_cache_for_its_version(request: &str) -> bool {
    request.ends_with("resourceVersion=0")
}

fn empty_list(version: &str) -> Treatment {
    Treatment::Answer(200, json!({"metadata": {"resourceVersion": version}, "items": null}))
}

/// Makes the server's cache seem to lag, and the pages hold two objects each.
fn in_small_pages(request: &str) -> Treatment {
    if asks_the_cache_for_its_version(request) {
        empty_list("1")
    } else {
        let size = if is_compressed(request) {
            "limit=500"
        } else {
            "limit=2000"
        };
        Treatment::Rewrite(size, "limit=2")
    }
}

fn is_compressed(request: &str) -> bool {
    request.contains("limit=500")
}

/// The Service that matters comes last, and has its slice already.
fn site_with_several_pages() -> Site {
    let site = Site::shared();
    (0..9).for_each(|index| _ = site.create("endpoints", json!({"metadata": {"name": format!("a-{index}")}})));
    site.add("zebra", &[subset("10.0.0.1", "http:80")]);
    site.settle(&site.start(&[]));
    site
}

fn nothing_is_written_until_a_list_is_whole(flags: &[&str], fault: fn(&str) -> Treatment) {
    let site = site_with_several_pages();
    let (churn, relay) = (Churn::start(&site), HttpRelay::start(&site.plane));
    relay.rule(fault);
    let controller = site.launch(&[flags, &["--master", &relay.url]].concat());
    eventually("three attempts", || {
        controller.metrics().sum_so_far(RESTARTS) >= Some(3.0)
    });
    assert_eq!(
        (controller.http.text("/readyz").0, site.writes_by("ours")),
        (500, vec!["create".into()])
    );
    relay.rule(|_| Treatment::Pass);
    churn.converge_without_deletes();
    site.expect("zebra", ["10.0.0.1 @ http:80"]);
}

#[test]
fn a_paged_list_fails_halfway() {
    nothing_is_written_until_a_list_is_whole(&[], |request| {
        if request.contains("continue=") {
            Treatment::status(500, "InternalError")
        } else {
            in_small_pages(request)
        }
    });
}

#[test]
fn a_list_ends_halfway_as_if_it_were_whole() {
    for flags in [&[][..], &["--kube-api-content-type=application/json"]] {
        nothing_is_written_until_a_list_is_whole(flags, |request| {
            if is_list(request) && request.contains("/endpoints?") {
                Treatment::Truncate
            } else {
                Treatment::Pass
            }
        });
    }
}

/// That is how a slow link looks, as the server ends a request after 60 s.
#[test]
fn a_list_that_never_arrives_whole_is_read_in_compressed_pages() {
    let site = site_with_several_pages();
    // The server compresses only a large reply.
    let ballast = json!({"metadata": {"name": "large", "annotations": {"a": "a".repeat(200_000)}}});
    site.create("endpoints", ballast);
    for flags in [&[][..], &["--kube-api-content-type=application/json"]] {
        let relay = HttpRelay::start(&site.plane);
        relay.rule(|request| {
            if is_list(request) && !is_compressed(request) {
                Treatment::Truncate
            } else {
                Treatment::Pass
            }
        });
        let controller = site.start(&[flags, &["--master", &relay.url]].concat());
        controller.await_metric("endpoint_slice_mirroring_controller_num_endpoint_slices", 1.0);
        assert!(relay.has_seen_header("content-encoding"));
        assert_eq!(site.writes_by("ours"), ["create"]);
    }
}

#[test]
fn a_refused_page_is_asked_for_again_and_the_pages_before_it_are_kept() {
    let site = site_with_several_pages();
    let relay = HttpRelay::start(&site.plane);
    let is_page = |request: &str| is_list(request) && request.contains("/endpoints?");
    let mut refuse = false;
    relay.rule(move |request| {
        refuse ^= is_page(request);
        if is_page(request) && refuse {
            Treatment::Later(429, 1)
        } else {
            in_small_pages(request)
        }
    });
    let controller = site.start(&["--master", &relay.url]);
    let pages = relay.times_of(is_page);
    assert_eq!(pages.len(), 2 * 5);
    assert!(
        pages
            .chunks(2)
            .all(|attempts| attempts[1] - attempts[0] >= Duration::from_secs(1))
    );
    assert_eq!(controller.metrics().sum(RESTARTS), 0.0);
}

#[test]
fn a_cache_that_has_caught_up_serves_the_list_in_one_reply() {
    let site = site_with_several_pages();
    let relay = HttpRelay::start(&site.plane);
    // Every cache has reached the version of its own newest object, whatever the etcd.
    let version: String = text(&site.get("endpoints", "zebra")["metadata"]["resourceVersion"]).into();
    let demand = format!("resourceVersion={version}&resourceVersionMatch=NotOlderThan");
    let is_endpoints = |request: &str| request.contains("/endpoints?");
    relay.rule(move |request| {
        if is_endpoints(request) && request.ends_with("limit=1") {
            empty_list(&version)
        } else {
            Treatment::Pass
        }
    });
    let controller = site.start(&["--master", &relay.url]);
    assert_eq!(
        relay
            .times_of(|request| is_endpoints(request) && is_list(request))
            .len(),
        1
    );
    assert_eq!(
        relay
            .times_of(|request| request.ends_with(&format!("/endpoints?&{demand}")))
            .len(),
        1
    );
    controller.await_metric("endpoint_slice_mirroring_controller_num_endpoint_slices", 1.0);
}

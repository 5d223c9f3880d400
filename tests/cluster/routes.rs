//! The route guarantee, judged by replaying a watch, and the number of slices.

use crate::rig::*;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// Five addresses and four ports, so that most rewrites keep some routes and move them between slices.
fn random_subsets(rng: &mut fastrand::Rng) -> Vec<Value> {
    let some = |rng: &mut fastrand::Rng, all: &[&str]| {
        let first = rng.usize(..all.len());
        Vec::from_iter(
            (0..all.len())
                .filter(|index| *index == first || rng.u8(..3) == 0)
                .map(|index| all[index]),
        )
        .join(" ")
    };
    let hosts = ["10.0.0.1", "10.0.0.2", "10.0.0.3", "!10.0.0.4", "10.0.0.5"];
    Vec::from_iter(
        (0..rng.usize(1..4)).map(|_| subset(&some(rng, &hosts), &some(rng, &["a:80", "b:90", "c:91", "d:92"]))),
    )
}

/// Returns when the slices have exactly these routes, each once.
fn rewrite(site: &Site, subsets: &[Value]) {
    site.set("db", subsets);
    let mut wanted = Routes::new();
    for subset in subsets {
        for (field, mark) in [("addresses", ""), ("notReadyAddresses", "!")] {
            for (address, port) in items(&subset[field])
                .iter()
                .flat_map(|it| items(&subset["ports"]).iter().map(move |port| (it, port)))
            {
                wanted.insert(format!(
                    "db {mark}{} {}:{}",
                    text(&address["ip"]),
                    text(&port["name"]),
                    port["port"]
                ));
            }
        }
    }
    let held = || sorted(site.slices("db").iter().flat_map(|slice| routes_of([slice])));
    eventually_eq(held, sorted(wanted));
}

#[test]
fn an_address_that_moves_between_two_updated_slices_is_never_missing() {
    let site = Site::shared();
    let _controller = site.start(&[]);
    site.add("db", &[]);
    rewrite(&site, &[subset("10.0.0.1", "a:80 b:90"), subset("10.0.0.2", "c:91")]);
    let mut watch = RouteWatch::start(&site);
    rewrite(
        &site,
        &[subset("10.0.0.1", "a:80"), subset("10.0.0.1 10.0.0.2", "b:90 c:91")],
    );
    assert_eq!(watch.assert_no_gap(), 2);
}

#[test]
fn no_rewrite_drops_a_route_whichever_writes_fail() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    let mut faults = fastrand::Rng::with_seed(1);
    relay.rule(move |request| match faults.u8(..16) {
        _ if request.starts_with("GET") || !request.contains("endpointslices") => Treatment::Pass,
        0 => Treatment::status(422, "Invalid"),
        1 => Treatment::status(500, "InternalError"),
        2 => Treatment::LoseReply,
        _ => Treatment::Pass,
    });
    let _controller = site.start(&["--master", &relay.url, "--mirroring-max-endpoints-per-subset=2"]);
    site.add("db", &[]);
    let (mut watch, mut rng, mut writes) = (RouteWatch::start(&site), fastrand::Rng::with_seed(2), 0);
    let rewrites = std::env::var("REWRITES").map_or(60, |count| count.parse().unwrap());
    for _ in 0..rewrites {
        rewrite(&site, &random_subsets(&mut rng));
        writes += watch.assert_no_gap();
    }
    assert!(writes > 2 * rewrites, "only {writes} writes");
}

#[test]
fn growing_and_shrinking_leaves_few_slices_and_a_takeover_merges_none() {
    let site = Site::shared();
    let flags = ["--mirroring-max-endpoints-per-subset=100"];
    let controller = site.start(&flags);
    site.add("db", &[]);
    let mut watch = RouteWatch::start(&site);
    for round in 0..4 {
        // Each tenth address stays, so every slice keeps some.
        for (hosts, at_most) in [
            (Vec::from_iter(1..=1000), 10),
            (Vec::from_iter((round + 1..=1000).step_by(10)), 4),
        ] {
            rewrite(&site, &[subset(&ips(hosts), "http:80")]);
            controller.await_idle();
            watch.assert_no_gap();
            assert!(
                site.slices("db").len() <= at_most,
                "{} slices in round {round}",
                site.slices("db").len()
            );
        }
    }
    drop(controller);

    let controller = site.start(&["--mirroring-max-endpoints-per-subset=1"]);
    site.add("sparse", &[subset(&ips(1..=8), "http:80")]);
    eventually_eq(|| site.slices("sparse").len(), 8);
    site.settle(&controller);
    drop(controller);
    let before = site.slices("sparse");
    site.settle(&site.start(&[]));
    assert_eq!(site.slices("sparse"), before);
}

#[test]
fn admission_that_takes_our_label_away_makes_the_slices_grow_no_further() {
    let site = Site::shared();
    let relabels = Arc::new(AtomicBool::new(true));
    let _webhook = Webhook::install(&site, {
        let relabels = relabels.clone();
        let patch = json!([{"op": "replace", "path": "/metadata/labels/endpointslice.kubernetes.io~1managed-by", "value": "mesh"}]);
        move |_| {
            Ok(if relabels.load(Ordering::Relaxed) {
                patch.clone()
            } else {
                json!([])
            })
        }
    });
    site.add("db", &[subset("10.0.0.1", "http:80")]);
    for host in 2..4 {
        let controller = site.start(&[]);
        site.set("db", &[subset(&ips([host]), "http:80")]);
        eventually("retries", || controller.metrics().queue("retries_total") >= Some(5.0));
        assert_eq!(site.select(&format!("{SERVICE_NAME}=db")).len(), 1);
    }
    assert!(
        site.warning("db", "SliceRefused")
            .contains(&format!("changes the label {MANAGED_BY}"))
    );
    let _controller = site.start(&[]);
    relabels.store(false, Ordering::Relaxed);
    site.expect("db", ["10.0.0.3 @ http:80"]);
}

use crate::rig::*;
use std::collections::{BTreeMap, BTreeSet};

const MIRRORING: &str = "endpoint_slice_mirroring_controller_";

/// For each series of the families that dashboards use: its label names and its bucket.
fn shapes(metrics: &Metrics, families: &BTreeMap<String, String>) -> BTreeSet<String> {
    let shape = |series: &String| {
        let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
        let family = ["", "_bucket", "_sum", "_count"]
            .iter()
            .find_map(|suffix| families.get_key_value(name.strip_suffix(suffix)?))?;
        let label = |pair: &str| match pair.split_once('=') {
            Some(("le", _)) => pair.to_string(),
            other => other.unwrap_or_default().0.into(),
        };
        Some(format!(
            "{name} {} {:?}",
            metrics.types[family.0],
            sorted(labels.split(',').map(label))
        ))
    };
    metrics.samples.keys().filter_map(shape).collect()
}

fn exercise(site: &Site, scrape: impl Fn() -> Metrics) -> Metrics {
    let await_changes = |count: f64| {
        eventually("the writes to be counted", || {
            Some(scrape())
                .is_some_and(|seen| seen.is_idle() && seen.sum_so_far(&format!("{MIRRORING}changes")) == Some(count))
        });
    };
    site.add("db", &[subset(&ips(1..=5), "http:80")]);
    await_changes(1.0);
    site.set("db", &[subset("!10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.9", "http:80")]);
    await_changes(2.0);
    site.add("dual", &[subset("10.0.0.1 fd00::1 fd00::2", "http:80")]);
    await_changes(4.0);
    site.set("dual", &[subset("10.0.0.1", "http:80")]);
    await_changes(5.0);
    eventually_eq(|| scrape().sum(&format!("{MIRRORING}endpoints_desired")), 5.0);
    scrape()
}

#[test]
fn the_families_and_their_values_are_the_built_ins() {
    let (site, port) = (Site::alone(), free_port());
    let flags = [
        &format!("--secure-port={port}"),
        "--bind-address=127.0.0.1",
        "--authorization-always-allow-paths=/metrics",
        "--leader-elect=true",
    ];
    let built_in = site.plane.built_in(&flags);
    let scrape = || Metrics::scrape(&Api::new(&format!("https://127.0.0.1:{port}"), ""));
    eventually("the built-in's queue", || scrape().is_idle());
    let theirs = exercise(&site, scrape);
    drop(built_in);
    ["db", "dual"]
        .into_iter()
        .for_each(|service| site.delete("services", service));
    site.plane
        .api
        .call("DELETE", &collection("endpointslices", &site.namespace), &Value::Null);
    let controller = site.start(&["--leader-elect"]);
    // What is there before it leads counts as backlog, and has no latency.
    eventually("it to lead", || controller.leads());
    let ours = exercise(&site, || controller.metrics());

    let mut families = ours.types.clone();
    families.retain(|family, _| !family.starts_with("endpointslice_mirror_") && family != "process_threads");
    assert_eq!(families.len(), 26, "{families:?}");
    // Before 1.26 the built-in does not serve this one.
    families
        .retain(|family, _| theirs.types.contains_key(family) || family != "rest_client_rate_limiter_duration_seconds");
    let (our_shapes, their_shapes) = (shapes(&ours, &families), shapes(&theirs, &families));
    assert_eq!(
        Vec::from_iter(our_shapes.symmetric_difference(&their_shapes)),
        Vec::<&String>::new()
    );

    for series in [
        "changes{operation=\"create\"}",
        "changes{operation=\"update\"}",
        "changes{operation=\"delete\"}",
        "endpoints_desired",
        "num_endpoint_slices",
        "desired_endpoint_slices",
        "endpoints_added_per_sync_sum",
        "endpoints_updated_per_sync_sum",
        "endpoints_removed_per_sync_sum",
        "addresses_skipped_per_sync_sum",
    ] {
        let series = format!("{MIRRORING}{series}");
        assert_eq!(ours.samples[&series], theirs.samples[&series], "{series}");
    }
    assert_eq!(
        ours.samples["leader_election_master_status{name=\"endpointslice-mirror\"}"],
        1.0
    );
    assert_eq!(ours.samples["endpointslice_mirror_change_latency_seconds_count"], 4.0);

    ["db", "dual"]
        .into_iter()
        .for_each(|service| site.delete("services", service));
    for gauge in ["endpoints_desired", "num_endpoint_slices", "desired_endpoint_slices"] {
        controller.await_metric(&format!("{MIRRORING}{gauge}"), 0.0);
    }
}

#[test]
fn every_family_is_documented() {
    let manual = include_str!("../../docs/observability.md");
    let controller = Site::shared().start(&[]);
    let metrics = controller.metrics();
    for family in metrics.types.keys().filter(|family| !family.starts_with("process_")) {
        assert!(
            manual.contains(&format!("`{family}`")),
            "docs/observability.md lacks {family}"
        );
    }
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    assert!(
        now - metrics.samples["endpointslice_mirror_watch_last_contact_timestamp_seconds{resource=\"services\"}"]
            < 120.0
    );
}

//! What a named instance claims, and how it lets go. `claims` has the same beside the real built-in.

use crate::rig::*;

const OURS: &str = "a.endpointslice-mirror";

fn mirrored(site: &Site) -> Vec<String> {
    let slices = site.select(&format!("{MANAGED_BY}={OURS}"));
    sorted(
        slices
            .iter()
            .map(|slice| text(&slice["metadata"]["labels"][SERVICE_NAME]).into()),
    )
}

fn add(site: &Site, name: &str, service_labels: Value, endpoints_labels: Value) {
    site.create(
        "services",
        json!({"metadata": {"name": name, "labels": service_labels}, "spec": {"clusterIP": "None"}}),
    );
    let metadata = json!({"name": name, "labels": endpoints_labels});
    site.create(
        "endpoints",
        json!({"metadata": metadata, "subsets": [subset("10.0.0.1", "http:80")]}),
    );
}

#[test]
fn the_endpoints_label_wins_over_the_services_and_that_over_the_namespace() {
    let site = Site::shared();
    let (ours, other, none) = (|| json!({INSTANCE: "a"}), || json!({INSTANCE: "b"}), || json!({}));
    add(&site, "by-endpoints", other(), ours());
    add(&site, "by-service", ours(), json!({SKIP_MIRROR: "true"}));
    add(&site, "by-namespace", none(), none());
    add(&site, "others-endpoints", ours(), other());
    add(&site, "others-service", other(), none());
    add(&site, "own-slices", none(), json!({SKIP_MIRROR: "true"}));
    for (glob, expected, doubly) in [
        ("prod-*", &["by-endpoints", "by-service"][..], 1.0),
        ("test-*", &["by-endpoints", "by-namespace", "by-service"], 2.0),
    ] {
        let controller = site.start(&["--instance=a", "--claim-namespaces", glob]);
        controller.await_metric("endpointslice_mirror_doubly_mirrored_services", doubly);
        controller.await_idle();
        assert_eq!(mirrored(&site), expected);
    }
    assert!(
        site.warning("by-namespace", "SkipMirrorMissing")
            .contains("the address policy")
    );
}

#[test]
fn keep_claims_labels_only_once_the_slices_are_there_and_touches_nothing_else() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    relay.rule(|request| {
        if request.starts_with("POST /apis/discovery") {
            Treatment::status(403, "Forbidden")
        } else {
            Treatment::Pass
        }
    });
    add(&site, "db", json!({INSTANCE: "a"}), json!({"app": "db"}));
    let before = site.get("endpoints", "db");
    let controller = site.start(&["--instance=a", "--keep-claims", "--master", &relay.url]);
    eventually("retries", || controller.metrics().queue("retries_total") >= Some(3.0));
    assert_eq!(site.get("endpoints", "db"), before);

    relay.rule(|_| Treatment::Pass);
    let labels = || site.get("endpoints", "db")["metadata"]["labels"].take();
    for _ in 0..4 {
        eventually_eq(labels, json!({"app": "db", INSTANCE: "a", SKIP_MIRROR: "true"}));
        assert_eq!(
            (mirrored(&site), &site.get("endpoints", "db")["subsets"]),
            (vec!["db".into()], &before["subsets"])
        );
        site.patch_metadata(
            "endpoints",
            "db",
            json!({"labels": {INSTANCE: null, SKIP_MIRROR: null}}),
        );
    }
    assert!(site.warning("db", "ClaimLabelsRemoved").contains("backing off"));
}

#[test]
fn slices_outlast_a_claim_until_others_cover_them_or_time_is_up_but_not_their_endpoints() {
    let site = Site::shared();
    let names = ["covered", "deleted", "uncovered"];
    names
        .iter()
        .for_each(|name| add(&site, name, json!({INSTANCE: "a"}), json!({})));
    let _controller = site.start(&["--instance=a"]);
    eventually_eq(|| mirrored(&site), names);
    let released = std::time::Instant::now();
    names
        .iter()
        .for_each(|name| _ = site.patch_metadata("services", name, json!({"labels": null})));
    site.plant("wrong-address", json!({SERVICE_NAME: "uncovered"}), "10.0.0.2");
    site.plant("right-address", json!({SERVICE_NAME: "covered"}), "10.0.0.1");
    site.delete("endpoints", "deleted");
    eventually_eq(|| mirrored(&site), ["uncovered"]);
    eventually_eq(|| mirrored(&site), NONE);
    assert!(released.elapsed().as_secs() >= 30);
}

#[test]
fn labels_that_admission_strips_do_not_count_as_kept() {
    let site = Site::shared();
    let _webhook = Webhook::install_for(&site, "endpoints", |_| {
        Ok(json!([{"op": "add", "path": "/metadata/labels", "value": {}}]))
    });
    add(&site, "db", json!({INSTANCE: "a"}), json!({}));
    let controller = site.start(&["--instance=a", "--keep-claims"]);
    controller.await_log("admission removes the claim's labels");
    controller.await_metric("endpointslice_mirror_doubly_mirrored_services", 1.0);
}

use super::*;

/// The built-in's slice is awaited, or its create could arrive after an adoption.
fn add_mirrored(site: &Site, name: &str) {
    site.add_backend(name);
    site.await_managers(name, &[MANAGER]);
}

fn adopt(site: &Site, name: &str) {
    site.for_east(0, &["adopt", name]);
    site.await_managers(name, &[EAST]);
}

/// Beside the built-in, an instance that has `db`.
fn adopted(site: &Site, flags: &[&str]) -> Controller {
    add_mirrored(site, "db");
    let east = site.start_east(flags);
    adopt(site, "db");
    east
}

/// In a cluster without a built-in, an instance that has `db`.
fn adopted_alone() -> (Site, Controller) {
    let site = Site::shared();
    site.add_backend("db");
    let east = site.start_east(&[]);
    adopt(&site, "db");
    (site, east)
}

#[test]
fn it_works_when_the_controller_is_gone_and_finishes_an_interrupted_run() {
    let site = managed_site();
    let east = adopted(&site, &[]);
    for name in ["half-done", "orphan"] {
        add_mirrored(&site, name);
        adopt(&site, name);
    }
    drop(east);
    site.set("db", &[subset("10.0.0.1 10.0.0.3", "http:80")]);
    site.delete("services", "orphan");
    let annotations = json!({"endpointslice-mirror/released-from": "east"});
    site.patch_metadata(
        "services",
        "half-done",
        json!({"labels": {INSTANCE: ""}, "annotations": annotations}),
    );
    site.patch_metadata(
        "endpoints",
        "half-done",
        json!({"labels": {INSTANCE: "", SKIP_MIRROR: null}}),
    );
    site.create(
        "services",
        json!({"metadata": {"name": "mine", "labels": {INSTANCE: ""}}, "spec": {"clusterIP": "None"}}),
    );
    let mut watch = RouteWatch::start(&site);

    assert_says(&site.for_east(0, &["release", "--dry-run"]), "/db would be released");
    assert_eq!(site.managers_of("db"), [EAST]);
    assert_says(&site.for_east(0, &["release"]), "3 Services changed");
    // The built-in's addresses are in no set order.
    eventually_eq(
        || Vec::from_iter(routes_of(&site.slices("db"))),
        ["db 10.0.0.1 http:80", "db 10.0.0.3 http:80"],
    );
    eventually_eq(|| site.traces(), ["services/mine"]);
    assert!(watch.assert_no_gap() >= 4);
    assert_says(
        &site.for_east(0, &["release", "db"]),
        "/db is not claimed by the instance east",
    );
}

#[test]
fn a_claim_on_the_namespace_does_not_take_it_back() {
    // Without a Lease, the controller has nowhere to publish that claim.
    for election in ["--leader-elect=true", "--leader-elect=false"] {
        let site = managed_site();
        let east = adopted(&site, &[election, "--keep-claims", "--claim-namespaces=test-*"]);
        let mut watch = RouteWatch::start(&site);
        site.for_east(0, &["release", "db"]);
        site.add_backend("later");
        site.await_managers("later", &[EAST]);
        east.await_idle();
        assert_eq!(site.managers_of("db"), [MANAGER], "{election}");
        assert_eq!(site.labels_of("services", "db"), json!({INSTANCE: ""}));

        site.for_east(0, &["adopt", "db"]);
        site.await_managers("db", &[EAST]);
        assert_eq!(site.get("services", "db")["metadata"]["annotations"], Value::Null);
        assert!(watch.assert_no_gap() >= 4);
    }
}

#[test]
fn what_the_built_in_does_not_take_stays_unless_forced() {
    let site = managed_site();
    let _east = site.start_east(&[]);
    site.add("large", &[subset(&ips(1..=1200), "http:80")]);
    site.await_managers("large", &[MANAGER]);
    site.for_east(0, &["adopt", "large"]);
    site.await_managers("large", &[EAST, EAST]);
    let mut watch = RouteWatch::start(&site);

    assert_says(
        &site.for_east(1, &["release", "large", "--timeout=3s"]),
        "so the instance keeps it",
    );
    assert_eq!(site.labels_of("endpoints", "large"), json!({INSTANCE: "east"}));
    site.await_managers("large", &[EAST, EAST, MANAGER]);
    watch.assert_no_gap();

    site.for_east(0, &["release", "large", "--timeout=1s", "--force"]);
    eventually_eq(|| site.traces(), NONE);
}

#[test]
fn without_a_built_in_the_instance_goes_on_mirroring() {
    let (site, _east) = adopted_alone();
    assert_says(
        &site.for_east(1, &["release", "--timeout=2s"]),
        "the built-in has made no slices",
    );
    site.set("db", &[subset("10.0.0.3", "http:80")]);
    eventually_eq(
        || Vec::from_iter(site.select("").iter().map(summary)),
        ["10.0.0.3 @ http:80"],
    );
}

#[test]
fn the_lease_is_deleted_only_once_the_instance_has_stopped() {
    let site = managed_site();
    let mut east = adopted(&site, &["--leader-elect"]);
    assert_says(
        &site.for_east(2, &["release", "--delete-lease", "--timeout=1s"]),
        "may still run",
    );
    assert_eq!(site.managers_of("db"), [EAST]);

    east.process.terminate();
    site.for_east(0, &["release", "--delete-lease"]);
    assert_eq!(
        site.plane.api.list(&collection("leases", &site.namespace)),
        Vec::<Value>::new()
    );
    eventually_eq(|| site.traces(), NONE);
}

#[test]
fn an_interrupted_run_leaves_no_service_between_two_controllers() {
    let (site, _east) = adopted_alone();
    let kubeconfig = site.plane.kubeconfig("ours");
    let arguments = [
        "release",
        "--instance=east",
        "--timeout=5s",
        "--kubeconfig",
        &kubeconfig,
        "-n",
        &site.namespace,
    ];
    let mut release = Process::spawn(BINARY.as_ref(), arguments);
    eventually_eq(|| site.labels_of("endpoints", "db"), json!({INSTANCE: ""}));
    release.signal("INT");
    release.await_log("Finishing the Services that are under way");
    assert_eq!(release.wait().code(), Some(1));
    assert_eq!(site.labels_of("services", "db"), json!({INSTANCE: "east"}));
    assert_eq!(site.managers_of("db"), [EAST]);
}

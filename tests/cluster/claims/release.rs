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
fn a_failed_list_of_leases_is_tried_again() {
    let site = managed_site();
    let _east = adopted(&site, &[]);
    let relay = HttpRelay::start(&site.plane);
    let mut failures = 0..3;
    relay.rule(move |request| {
        if request.contains("/leases") && failures.next().is_some() {
            return Treatment::status(500, "InternalError");
        }
        Treatment::Pass
    });
    assert_says(&site.for_east(0, &["release", "--master", &relay.url]), "/db released");
    assert!(relay.times_of(|request| request.contains("/leases")).len() > 3);
}

#[test]
fn frozen_slices_keep_what_the_built_in_does_not_take_until_an_adoption() {
    let site = managed_site();
    let mut east = site.start_east(&DECLARED);
    site.add_declared("named", "192.0.2.1");
    site.add("large", &[subset(&ips(1..=1200), "http:80")]);
    site.await_managers("large", &[MANAGER]);
    add_mirrored(&site, "db");
    eventually("a leader", || east.leads());
    site.for_east(0, &["adopt"]);
    site.await_managers("large", &[EAST, EAST]);
    let mut watch = RouteWatch::start(&site);

    let forecast = site.for_east(0, &["release", "--freeze", "--dry-run"]);
    assert_says(&forecast, "/named would be frozen");
    let output = site.for_east(0, &["release", "--freeze", "--timeout=8s"]);
    assert_says(&output, "/db released");
    assert_says(&output, "/named is frozen: it has declared addresses");
    assert_says(&output, "/large is frozen: the built-in's slices lack");
    east.process.terminate();
    assert_eq!(site.managers_of("named"), [FROZEN]);
    assert_eq!(site.managers_of("large"), [FROZEN, FROZEN, MANAGER]);
    let frozen = site.select(&format!("{SERVICE_NAME}=named")).remove(0);
    assert_says(&output, name(&frozen));
    let owner = &frozen["metadata"]["ownerReferences"][0]["uid"];
    assert_eq!(*owner, site.get("services", "named")["metadata"]["uid"]);
    assert_says(&site.for_east(0, &["release"]), "/named stays frozen");

    let addresses = json!({"annotations": {ADDRESSES: "192.0.2.2"}});
    assert_eq!(watch.routes().len(), 1203);
    watch.assert_no_gap();
    assert_eq!(watch.routes().len(), 1203);
    site.patch_metadata("services", "named", addresses);
    let east = site.start_east(&DECLARED);
    eventually("a leader", || east.leads());
    site.for_east(0, &["adopt"]);
    assert_eq!(site.managers_of("named"), [EAST]);
    site.await_managers("large", &[EAST, EAST]);
    for routes in watch.replay() {
        assert!(routes.len() >= 1203, "only {} routes", routes.len());
    }
}

#[test]
fn declared_addresses_move_between_a_default_controller_and_an_instance() {
    let site = Site::shared();
    site.add_declared("db", "192.0.2.1");
    let _default = site.start(&DECLARED);
    site.await_managers("db", &[MANAGER]);
    let mut watch = RouteWatch::start(&site);

    // This instance may not publish the address, so the default controller has to stay.
    let mut east = site.start_east(&["--leader-elect", "--declared-addresses", "--allow-cidr=198.51.100.0/24"]);
    eventually("a leader", || east.leads());
    site.for_east(1, &["adopt", "db", "--timeout=1s"]);
    site.patch_metadata(
        "services",
        "db",
        json!({"annotations": {ADDRESSES: "192.0.2.1 192.0.2.2"}}),
    );
    site.expect("db", ["192.0.2.1 192.0.2.2 @ http:80"]);
    east.process.terminate();

    let east = site.start_east(&DECLARED);
    eventually("a leader", || east.leads());
    site.for_east(0, &["adopt", "db"]);
    site.await_managers("db", &[EAST]);
    site.for_east(0, &["release", "db"]);
    site.await_managers("db", &[MANAGER]);
    assert!(watch.assert_no_gap() >= 4);
}

#[test]
fn addresses_beside_a_selector_are_frozen_and_adopted_with_their_readiness() {
    let site = Site::shared();
    let addresses = "[192.0.2.1, {address: 192.0.2.2, backup: true}, {address: 192.0.2.3, drain: true}]";
    let annotations = json!({ADDRESSES: addresses, "endpointslice-mirror/with-selector": "true"});
    let spec = json!({"selector": {"app": "db"}, "ports": [{"name": "http", "port": 80}]});
    let metadata = json!({"name": "db", "annotations": annotations});
    site.create("services", json!({"metadata": metadata, "spec": spec}));
    let of_pods = json!({"metadata": {"name": "db"}, "subsets": [subset("10.0.0.1", "http:80")]});
    let of_pods = site.create("endpoints", of_pods);
    let east = site.start_east(&DECLARED);
    eventually("a leader", || east.leads());
    site.for_east(0, &["adopt"]);
    let mut watch = RouteWatch::start(&site);

    for (command, manager) in [(&["release", "--freeze"][..], FROZEN), (&["adopt"], EAST)] {
        site.for_east(0, command);
        assert_eq!(site.managers_of("db"), [manager]);
        let routes = ["db !192.0.2.2 http:80", "db !192.0.2.3 http:80", "db 192.0.2.1 http:80"];
        assert_eq!(Vec::from_iter(routes_of(&site.select(""))), routes);
    }
    assert!(watch.assert_no_gap() >= 4);
    assert_eq!(site.get("endpoints", "db"), of_pods);
}

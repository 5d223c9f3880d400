use super::*;

#[test]
fn it_moves_a_namespace_without_a_gap_and_can_be_repeated() {
    let site = managed_site();
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| site.add_backend(name));
    let labelled = |name: &str, labels: Value| {
        site.pair(json!({"metadata": {"name": name, "labels": labels}, "subsets": [subset("10.0.0.1", "http:80")]}))
    };
    let bystanders = [
        labelled("own-slices", json!({SKIP_MIRROR: "true"})),
        labelled("west", json!({INSTANCE: "west"})),
    ];
    site.add("empty", &[]);
    names
        .iter()
        .chain(&["west"])
        .for_each(|name| site.await_managers(name, &[MANAGER]));
    let _east = site.start_east(&[]);
    let mut watch = RouteWatch::start(&site);

    let before = site.traces();
    assert_says(&site.for_east(0, &["adopt", "--dry-run"]), "/a would be adopted");
    assert_eq!(site.traces(), before);

    let output = site.for_east(0, &["adopt"]);
    assert_says(
        &output,
        "/own-slices passed over: its Endpoints have the skip-mirror label",
    );
    assert_says(&output, "/west passed over: the instance west claims it");
    assert_says(&output, "/empty is claimed, but it has no address");
    assert_says(&output, "4 Services changed, and 0 failed.");
    for name in names {
        assert_eq!(site.labels_of("services", name), json!({INSTANCE: "east"}));
        assert_eq!(
            site.labels_of("endpoints", name),
            json!({INSTANCE: "east", SKIP_MIRROR: "true"})
        );
        site.await_managers(name, &[EAST]);
    }
    assert!(watch.assert_no_gap() >= 2 * names.len());
    bystanders
        .iter()
        .for_each(|endpoints| assert_eq!(site.get("endpoints", name(endpoints)), *endpoints));

    assert_says(&site.for_east(0, &["adopt", "svc/a"]), "/a is already adopted");
    assert_says(&site.for_east(1, &["adopt", "west"]), "/west not adopted");
    assert_says(&site.for_east(1, &["adopt", "absent"]), "there is no such Service");
}

#[test]
fn without_a_controller_the_built_in_keeps_the_object() {
    let site = managed_site();
    site.add_backend("db");
    site.await_managers("db", &[MANAGER]);
    let refuses = || {
        let output = site.for_east(1, &["adopt", "db", "--timeout=1s"]);
        assert_says(&output, "no controller answers for the instance east");
        assert_says(&output, "so the built-in keeps it");
        assert_eq!(site.labels_of("endpoints", "db"), Value::Null);
    };
    refuses();

    // The slices of a controller that has stopped have every route, but would follow no change.
    let mut east = site.start_east(&["--leader-elect"]);
    site.await_managers("db", &[MANAGER, EAST]);
    east.process.terminate();
    refuses();

    let _east = site.start_east(&["--leader-elect"]);
    site.for_east(0, &["adopt", "db"]);
    site.await_managers("db", &[EAST]);
}

#[test]
fn it_waits_only_for_the_addresses_that_the_controllers_policy_allows() {
    let site = managed_site();
    site.add_backend("db");
    let east = site.start_east(&["--leader-elect", "--deny-cidr=10.0.0.2"]);
    eventually("a leader", || east.leads());
    site.for_east(0, &["adopt", "db"]);
    eventually_eq(
        || Vec::from_iter(site.select("").iter().map(summary)),
        ["10.0.0.1 @ http:80"],
    );
}

#[test]
fn declared_addresses_go_only_to_an_instance_that_serves_them_and_not_back_to_the_built_in() {
    let site = managed_site();
    let metadata = json!({"name": "db", "annotations": {"endpointslice-mirror/addresses": "192.0.2.1"}});
    site.create(
        "services",
        json!({"metadata": metadata, "spec": {"ports": [{"port": 80}]}}),
    );
    assert_says(
        &site.for_east(1, &["adopt", "db"]),
        "no instance east runs with --declared-addresses",
    );
    assert_eq!(site.labels_of("services", "db"), Value::Null);

    let east = site.start_east(&["--leader-elect", "--declared-addresses", "--allow-cidr=192.0.2.0/24"]);
    eventually("a leader", || east.leads());
    assert_says(&site.for_east(0, &["adopt"]), "/db adopted");
    assert_says(
        &site.for_east(1, &["release", "--timeout=1s"]),
        "the built-in cannot take it over",
    );
    assert_eq!(site.labels_of("services", "db"), json!({INSTANCE: "east"}));
    assert_eq!(site.managers_of("db"), [EAST]);
}

#[test]
fn both_commands_need_an_instance_a_scope_and_the_users_own_rights() {
    let site = Site::shared();
    site.add_backend("db");
    site.grant(&["endpointslices"]);
    for command in ["adopt", "release"] {
        let unnamed = site.command(&[command, "db"]);
        assert_eq!(
            (unnamed.code, unnamed.stderr.trim()),
            (2, "error: name the instance with --instance")
        );
        let unscoped = run(&[command, "--instance=east"]);
        assert_eq!(unscoped.code, 2);
        assert_says(&unscoped.stderr, "give their names, -n NAMESPACE or -A");
        assert_says(
            &site.for_east(1, &[command, "db", "--as=limited"]),
            "no permission to get services",
        );
    }
}

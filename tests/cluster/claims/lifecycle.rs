//! From install to uninstall, under programs that replace their Endpoints, no route is ever missing.

use super::{helm::Release, writer::Writer, *};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[test]
fn no_route_is_ever_missing_and_nothing_is_left() {
    // Leftovers are found by name, so neither instance's name may contain the other's.
    live_through("exposed", false);
}

#[test]
fn with_the_admission_policy_the_built_in_never_sees_a_replacement() {
    if has_admission_policies() {
        return live_through("guarded", true);
    }
    let values = json!({"config": {"instance": "guarded"}, "admissionPolicy": {"enabled": true}});
    assert_says(
        &Release::new(&managed_site(), "guarded").apply(&values).stderr,
        "MutatingAdmissionPolicy",
    );
}

fn live_through(instance: &str, with_policy: bool) {
    // One namespace is claimed as a whole, and the other by `adopt`.
    let (claimed, adopted) = (managed_site(), managed_site());
    let sites = [&claimed, &adopted];
    let objects = Vec::from_iter(
        sites
            .iter()
            .flat_map(|&site| NAMES.map(|name| (site.clone(), name.to_string()))),
    );
    objects.iter().for_each(|(site, name)| site.add_backend(name));
    objects
        .iter()
        .for_each(|(site, name)| site.await_managers(name, &[MANAGER]));
    let mut watches = sites.map(RouteWatch::start);
    let mut assert_no_gap = |stage: &str| {
        for watch in &mut watches {
            let states = watch.replay();
            assert!(!states.is_empty(), "nothing was written during {stage}");
            let stable = Routes::from(NAMES.map(|name| format!("{name} 10.0.0.1 http:80")));
            states
                .iter()
                .for_each(|state| assert_eq!(&stable - state, Routes::new(), "missing during {stage}"));
        }
    };
    let (ours, flag) = (manager_of(instance), format!("--instance={instance}"));
    let succeed = |run: Run| assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
    let writer = Writer::start(objects.clone());

    let release = Release::new(&claimed, instance);
    let config = json!({"instance": instance, "keep-claims": true, "claim-namespaces": [claimed.namespace]});
    let mut values = json!({"config": config, "admissionPolicy": {"enabled": with_policy}});
    succeed(release.apply(&values));
    let mut first = release.start_pod();
    writer.await_replacements();
    assert_eq!(adopted.traces(), NONE, "objects that nobody claims were labelled");
    succeed(adopted.command(&["adopt", &flag]));
    assert_no_gap("the install and the claims");

    if with_policy {
        eventually("the policy to be in force", || keeps_labels(&adopted));
        objects
            .iter()
            .for_each(|(site, name)| site.await_managers(name, &[&ours]));
        let before = sites.map(|site| site.writes_by("built-in").len());
        writer.await_replacements();
        let created = |site: &Site, from: usize| site.writes_by("built-in")[from..].contains(&"create".into());
        assert!(
            !created(&claimed, before[0]) && !created(&adopted, before[1]),
            "the built-in saw a replacement"
        );
    } else {
        assert!(!keeps_labels(&adopted));
        writer.await_replacements();
        claimed.warning("a", "ClaimLabelsRemoved");
    }
    assert_no_gap("replacements");

    sites
        .iter()
        .for_each(|site| succeed(site.command(&["release", &flag, "a"])));
    writer.await_replacements();
    sites.iter().for_each(|site| site.await_managers("a", &[MANAGER]));
    assert_no_gap("a release");

    values["config"]["additional-labels"] = json!({"upgraded": "true"});
    succeed(release.apply(&values));
    let second = release.start_pod();
    assert!(first.process.terminate().success());
    sites
        .iter()
        .for_each(|site| eventually_eq(|| site.select("upgraded").len(), NAMES.len() - 1));
    assert_no_gap("the upgrade");

    release.uninstall(second, |hook| {
        objects
            .iter()
            .for_each(|(site, name)| site.await_managers(name, &[MANAGER]));
        // What is claimed between the two hooks must be given back too.
        if hook == "pre-delete" {
            claimed.add_backend("latecomer");
            claimed.await_managers("latecomer", &[&ours]);
        }
    });
    writer.await_replacements();
    assert_no_gap("the uninstall");
    assert_eq!(claimed.managers_of("latecomer"), [MANAGER]);
    sites.iter().for_each(|site| eventually_eq(|| site.traces(), NONE));
    assert_eq!(release.leftovers(), NONE);
}

/// Whether the server would keep the labels through a replacement.
fn keeps_labels(site: &Site) -> bool {
    let path = format!("{}?dryRun=All", site.path("endpoints", "a"));
    site.plane.api.call("PUT", &path, &json!({"metadata": {"name": "a"}}))["metadata"]["labels"][SKIP_MIRROR] == "true"
}

//! What users of kubectl expect.

use super::{assert_has, found};
use crate::rig::*;

#[test]
fn targets_are_named_as_with_kubectl() {
    let site = Site::shared();
    for (service, tier) in [("a", "front"), ("b", "back"), ("c", "back")] {
        site.add(service, &[subset("192.0.2.1", "http:80")]);
        for kind in ["services", "endpoints"] {
            site.patch_metadata(kind, service, json!({"labels": {"tier": tier}}));
        }
    }
    let qualified = format!("{}/c", site.namespace);
    for (command, list) in [
        ("check", "findings"),
        ("explain", "items"),
        ("diff", "services"),
        ("inventory", "endpoints"),
    ] {
        for (arguments, expected) in [
            (&["a", "svc/b"][..], "ab"),
            (&["service", "a", "c"], "ac"),
            (&["service/b", &qualified, "b"], "bc"),
            (&["-l", "tier in (back)"], "bc"),
        ] {
            let report = site.command(&[&[command, "-o", "json"], arguments].concat()).json();
            let names = String::from_iter(items(&report[list]).iter().map(|item| text(&item["name"])));
            assert_eq!(names, expected, "{command} {arguments:?}");
        }
        let absent = run(&[
            command,
            "a",
            "-n",
            "no-such-namespace",
            "--kubeconfig",
            &site.plane.kubeconfig("ours"),
        ]);
        assert_eq!(
            (absent.code, absent.stderr.as_str()),
            (2, "error: the namespace \"no-such-namespace\" does not exist\n")
        );
        assert_eq!(
            site.command(&[command, "typo"]).code,
            if command == "explain" { 0 } else { 2 }
        );
        assert_eq!(site.command(&[command, "-l", "tier in back"]).code, 2);
        assert_has(
            &site.command(&[command, "a", "--as=nobody"]).stderr,
            &["no permission", "User \"nobody\""],
        );

        let [json, yaml] = ["json", "yaml"].map(|format| site.command(&[command, "a", "-o", format]));
        assert!(!yaml.stdout.starts_with('{'));
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml.stdout).unwrap(), json.json());
    }
    assert_eq!(site.command(&["explain"]).code, 2);
    assert_eq!(
        run(&["version"]).stdout.trim(),
        format!("endpointslice-mirror {}", env!("CARGO_PKG_VERSION"))
    );
}

#[test]
fn a_namespace_called_svc_wins() {
    let site = Site::shared();
    let kubeconfig = site.plane.kubeconfig("ours");
    let namespace =
        || run(&["explain", "svc/db", "-o", "json", "--kubeconfig", &kubeconfig]).json()["namespace"].take();
    assert_eq!(namespace(), "default");
    site.plane
        .api
        .call("POST", "/api/v1/namespaces", &json!({"metadata": {"name": "svc"}}));
    assert_eq!(namespace(), "svc");
    assert_eq!(
        found(&run(&[
            "check",
            "default/kubernetes",
            "-o",
            "json",
            "--kubeconfig",
            &kubeconfig
        ])),
        NONE
    );
}

#[test]
fn diff_gives_reasons_and_shortens_long_changes() {
    let site = Site::shared();
    site.add("empty", &[]);
    site.add("big", &[subset(&ips(1..=30), "http:80")]);
    site.plant(
        "big-1",
        json!({SERVICE_NAME: "big", MANAGED_BY: MANAGER, "old": "label"}),
        "192.0.2.1",
    );
    let page = site.command(&["diff", "--additional-labels=team=db"]).stdout;
    assert_has(
        &page,
        &[
            "192.0.2.1  ready  (not in the Endpoints)",
            "and 22 more  (in the Endpoints, and in no slice yet)",
        ],
    );
    assert_has(
        &page,
        &[
            "(from --additional-labels)",
            "(not on the Endpoints)",
            "with 1 Service mirrored",
        ],
    );
    let report = site.command(&["diff", "big", "-o", "json"]).json();
    let changes = items(&report["services"][0]["writes"][0]["changes"]);
    assert!(
        changes.len() > 30 && changes.iter().all(|change| !text(&change["reason"]).is_empty()),
        "{report}"
    );
}

//! What `kubectl apply` takes gives the same slices as a clean manifest, and what it refuses gets its cause.

use crate::run::*;

const BLOCK: &str = "apiVersion: v1\nkind: Endpoints\nmetadata:\n  name: db\nsubsets:\n- addresses:\n  - ip: 192.0.2.1\n  ports:\n  - port: 80\n";

fn with(metadata: &str) -> String {
    endpoints(&format!("name: db, {metadata}"), ONE_ADDRESS)
}

#[test]
fn odd_spellings_are_read_as_kubectl_reads_them() {
    let port = |port: &str| BLOCK.replace("80", port);
    for (odd, clean, note) in [
        (
            format!("# Zoë\n{}", BLOCK.replace("192.0.2.1", "\"192.0.2.1\"# primary")),
            with(""),
            "",
        ),
        (with("").replace("}]\n", "}]# all\n"), with(""), ""),
        (port("0x50"), with(""), ""),
        (port("8_0"), with(""), ""),
        (port("010"), port("8"), "octal, so this is port 8"),
        (BLOCK.to_owned() + "status:\n", with(""), "\"status\" is empty"),
        (
            with("labels: {a: , b: c}"),
            with("labels: {b: c}"),
            "labels[\"a\"]: has no value",
        ),
        (with("annotations: {a: }"), with("annotations: {a: ''}"), "has no value"),
        (with("labels: {on: x}"), with("labels: {'true': x}"), "as \"true\""),
        (with("labels: {a: b, a: c}"), with("labels: {a: c}"), "given twice"),
        (
            with("labels: {a: b, <<: {a: c}}"),
            with("labels: {a: c}"),
            "put one << first",
        ),
        (with("labels: {a: !!binary YQ==}"), with("labels: {a: a}"), ""),
        (
            with("labels: {a: 2001-01-01, b: 12e4567}"),
            with("labels: {a: '2001-01-01', b: '12e4567'}"),
            "",
        ),
        (with("").repeat(2), with(""), ""),
        (
            port("81") + "---\n" + BLOCK,
            with(""),
            "replaces a different one at stdin:1:1",
        ),
    ] {
        assert_eq!(
            render(&odd, &[]).saying(note).printed(),
            render(clean, &[]).printed(),
            "{odd}"
        );
    }
}

#[test]
fn a_fault_without_bearing_is_a_note() {
    for (other, note) in [
        (
            service("name: web, labels: {tier: 1}", "selector: {app: web}"),
            "note: stdin:3:",
        ),
        (service("name: web", "prots: []"), "unknown field \"prots\""),
        (
            "apiVersion: v1\nkind: ConfigMap\ndata: [\n---\n".into(),
            "not valid YAML",
        ),
    ] {
        assert_eq!(
            render(other + BLOCK, &[]).saying(note).printed(),
            render(BLOCK, &[]).printed()
        );
    }
    render(service("name: db", "selecter: {app: db}") + BLOCK, &[]).assert_refused("unknown field \"selecter\"");
}

#[test]
fn a_repository_may_hold_yaml_that_is_no_manifest() {
    let repository = Repository::of(&[
        (
            ".github/workflows/ci.yml",
            "on: push\njobs: {test: {steps: [{run: make}]}}\n",
        ),
        ("chart/values.yaml", "replicas: 3\n"),
        ("playbook.yaml", "- hosts: all\n  name: {{ who }\n"),
        ("db/kustomization.yaml", "resources: [db.yaml]\n"),
        ("db/db.yaml", BLOCK),
    ]);
    let outcome = repository
        .run(&["render", "-R", "-f", "."])
        .saying("Passed over what is no manifest in");
    assert_eq!(outcome.printed(), render(BLOCK, &[]).printed());
}

#[test]
fn all_errors_are_reported() {
    let input = endpoints("name: a, labels: {b: 1}", "{addresses: [{ip: 127.0.0.1}]}") + "kind: Endpoints\nb: [\n";
    let outcome = render(input, &[]);
    outcome.assert_refused("error: stdin:3:");
    assert_eq!(
        outcome
            .saying("error: stdin:4:")
            .saying("not valid YAML")
            .stderr
            .lines()
            .count(),
        3
    );
}

#[test]
fn what_came_with_pasting_is_named() {
    render(BLOCK.replace("  name", "\u{a0}\u{a0}name"), &[]).assert_refused("stdin:4:1: a non-breaking space");
    render(BLOCK.replace("kind: ", "kind:\u{a0}"), &[]).assert_refused("stdin:2:6: a non-breaking space");
    render(format!("```yaml\n{BLOCK}```\n"), &[]).assert_refused("stdin:1:1: a Markdown fence");
    render(CHART_JSON.replace("\"subsets", " // all\n\"subsets"), &[]).assert_refused("JSON has no // comments");
    render(CHART_JSON.replace("List", "LIST"), &[]).assert_refused("write kind: List");
}

#[test]
fn names_that_differ_get_a_note() {
    let outcome = render(service("name: postgres", "") + BLOCK, &[]);
    outcome
        .saying("The Service postgres has no Endpoints")
        .saying("The Endpoints db have no Service")
        .printed();
    assert_eq!(
        render(service("name: web", "selector: {app: web}") + BLOCK, &[]).stderr,
        ""
    );
}

//! Wrong or ambiguous input gets its file, place and cause, and no output.

use crate::run::*;

#[test]
fn a_late_error_names_its_place_and_leaves_no_output() {
    let input = endpoints("name: a", ONE_ADDRESS) + &endpoints("name: b, labels: {backup: no}", ONE_ADDRESS);
    let outcome = render(input, &[]);
    outcome.assert_refused("stdin:8:38: ");
    let message = r#"Endpoints.metadata.labels["backup"]: Kubernetes reads no as a boolean, not as text: write "no""#;
    assert_eq!(outcome.stderr, format!("error: stdin:8:38: {message}\n"));
    render(format!("{CHART_JSON}\n[] [7]"), &[]).assert_refused("stdin:26:5: expected a Kubernetes object, found 7");
}

#[test]
fn a_place_is_found_in_long_lists_and_behind_aliases() {
    let addresses = "  - ip: 192.0.2.1\n".repeat(200);
    let head = "apiVersion: v1\nkind: Endpoints\nmetadata: {name: db}\nsubsets:\n";
    render(format!("{head}- addresses:\n{addresses}  - ip: 127.0.0.1\n"), &[]).assert_refused("stdin:206:9: ");
    let merged = format!("{head}- addresses:\n  - &a {{ip: 127.0.0.1}}\n  - {{<<: *a}}\n");
    render(merged, &[]).assert_refused("stdin:6:13: Endpoints.subsets[0].addresses[1].ip");
}

#[test]
fn bad_metadata() {
    let oversized = format!("name: db, annotations: {{a: {}}}", "x".repeat(256 * 1024));
    for (metadata, cause) in [
        ("", "name is missing"),
        ("name: DB", "lower-case letters"),
        ("name: db, namespace: a/b", "lower-case letters"),
        ("name: db, lables: {}", r#"unknown field "lables""#),
        ("name: db, labels: {a: 010}", "reads 010 as a number"),
        ("name: db, labels: {a: b c}", "at most 63 letters"),
        ("name: {{ .Release.Name }}", "a template that was not rendered"),
        (&oversized, "at most 256 KiB"),
    ] {
        let outcome = render(endpoints(metadata, ONE_ADDRESS), &[]);
        outcome.assert_refused(cause);
        outcome.assert_refused("stdin:3:");
    }
}

#[test]
fn bad_subsets() {
    let ports = |ports: &str| format!("{{addresses: [{{ip: 192.0.2.1}}], ports: [{ports}]}}");
    let address = |address: &str| format!("{{addresses: [{address}]}}");
    for (subset, cause) in [
        (
            ports("{port: 0}"),
            "subsets[0].ports[0].port: expected a decimal number from 1 to 65535, found 0",
        ),
        (ports("{port: 65536}"), "found 65536"),
        (ports("{port: 80.5}"), "found 80.5"),
        (ports("{port: '80'}"), r#"found the text "80""#),
        (ports("{name: a}"), "port is missing"),
        (ports("{port: 80, protocol: tcp}"), "must be TCP, UDP or SCTP"),
        (ports("{port: 80, appProtocol: ''}"), "appProtocol"),
        (ports("{port: 80, targetPort: 80}"), r#"unknown field "targetPort""#),
        (ports("{port: 80}, {port: 81, name: b}"), "each needs a name"),
        (address(""), "needs addresses or notReadyAddresses"),
        (address("192.0.2.1"), "expected a mapping"),
        (address("{hostname: a}"), "ip is missing"),
        (address("{ip: 192.0.2.1, hostname: a.b}"), "addresses[0].hostname"),
        (address("{ip: 192.0.2.1, nodeName: ''}"), "addresses[0].nodeName"),
        (address("{ip: 127.000.0.1}"), "refuses loopback"),
        (address("{ip: 224.0.0.1}"), "refuses loopback"),
        (address("{ip: 'fe80::1'}"), "refuses loopback"),
        (address("{ip: '::'}"), "refuses loopback"),
        (
            "{adresses: []}".into(),
            r#"unknown field "adresses"; the fields are addresses,"#,
        ),
    ] {
        let outcome = render(endpoints("name: db", &subset), &[]);
        outcome.assert_refused(cause);
        outcome.assert_refused("stdin:4:");
    }
}

#[test]
fn bad_documents() {
    let good = endpoints("name: db", ONE_ADDRESS);
    for (input, message) in [
        (String::new(), "there is no Kubernetes object in stdin"),
        ("# nothing\n---\n".into(), "there is no Kubernetes object in stdin"),
        (
            "replicas: 3".into(),
            "stdin:1:1: not a Kubernetes object: kind is missing",
        ),
        ("a: b\nc: [d\n".into(), "not valid YAML or JSON"),
        (
            "a: &a [*a]".into(),
            "stdin:1:8: this alias stands inside its own anchor",
        ),
        (
            service("name: db", "").replace("---\n", "") + &good,
            "is a --- missing?",
        ),
        (
            service("name: db", "selecter: {app: db}"),
            r#"Service.spec: unknown field "selecter""#,
        ),
        (
            good.replace("Endpoints", "Endpoint"),
            "write apiVersion: v1 and kind: Endpoints",
        ),
        (
            good.replace("Endpoints", "Endpoints."),
            "must be ASCII letters and digits",
        ),
        (
            good.replace("v1", "core/v1"),
            "write apiVersion: v1 and kind: Endpoints",
        ),
        (good.replace("subsets", "spec"), r#"unknown field "spec""#),
    ] {
        render(input, &[]).assert_refused(message);
    }
}

#[test]
fn other_encodings() {
    render(b"a: b\nowner: Zo\xeb\n", &[]).assert_refused("stdin:2: this is not text in UTF-8");
    let unmarked: Vec<u8> = LIVE.encode_utf16().flat_map(u16::to_le_bytes).collect();
    render(unmarked, &[]).assert_refused("UTF-16 with a byte-order mark");
}

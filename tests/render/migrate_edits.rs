//! `migrate` changes the bytes of what it converts, and no others.

use crate::run::*;
use serde_json::{Value, json};
use std::{fs, os::unix::fs::PermissionsExt};

const ANNOTATIONS: &[&str] = &["--to=annotations"];
const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata:\n  name: db  # sic\nspec: {ports: [{port: 80}]}\n";
const ENDPOINTS: &str = "apiVersion: v1\nkind: Endpoints\nmetadata:\n  name: db\nsubsets:\n- addresses:\n  - ip: 192.0.2.1\n  ports:\n  - port: 80\n";
const OTHER: &str = "apiVersion:   v1\nkind: 'ConfigMap'\ndata: {a: Zoë 🐘}\n";

fn slice() -> String {
    render(ENDPOINTS, &["--standalone"]).printed()
}

fn annotated() -> String {
    SERVICE.replace(
        "sic\n",
        "sic\n  annotations:\n    endpointslice-mirror/addresses: \"192.0.2.1\"\n",
    )
}

fn item(document: &str) -> String {
    format!("  - {}\n", document.trim_end().replace('\n', "\n    "))
}

#[track_caller]
fn migrated(text: &str, flags: &[&str]) -> String {
    let repository = Repository::of(&[("a.yaml", text)]);
    repository.migrate(flags).printed();
    repository.text("a.yaml")
}

#[test]
fn it_shows_a_diff_and_writes_only_when_told() {
    let repository = Repository::of(&[("db/a.yaml", ENDPOINTS), ("b.yaml", OTHER)]);
    let diff = repository
        .run(&["migrate", ".", "-n", "shop"])
        .saying("kubectl delete endpoints -n shop db")
        .printed();
    assert!(diff.starts_with("--- ./db/a.yaml\n+++ ./db/a.yaml\n@@"), "{diff}");
    assert!(
        diff.contains("\n-kind: Endpoints\n") && diff.contains("\n+kind: EndpointSlice\n"),
        "{diff}"
    );
    assert_eq!(repository.text("db/a.yaml"), ENDPOINTS);

    assert_eq!(repository.migrate(&["-n", "shop"]).printed(), diff);
    assert_eq!(
        [repository.text("db/a.yaml"), repository.text("b.yaml")],
        [slice(), OTHER.into()]
    );
    assert_eq!(repository.migrate(&[]).saying("Nothing to convert").printed(), "");
}

#[test]
fn encodings_and_line_ends_stay() {
    let file = |service: &str, middle: &str| format!("# top\n{service}{middle}--- # last\n\n{OTHER}");
    let before = file(SERVICE, &format!("---\n{ENDPOINTS}"));
    fn windows(text: &str) -> String {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.trim_end().into(),
        |text| windows(text).into(),
        |text| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| windows(text).encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for (flags, after) in [
        (&[][..], file(SERVICE, &format!("---\n{}", slice()))),
        (ANNOTATIONS, file(&annotated(), "")),
    ] {
        for encode in encodings {
            let repository = Repository::of(&[("a.yaml", encode(&before))]);
            repository.migrate(flags).printed();
            assert_eq!(repository.bytes("a.yaml"), encode(&after), "{flags:?}");
        }
    }
}

#[test]
fn comments_outlive_the_endpoints() {
    let commented = ENDPOINTS.replace("192.0.2.1\n", "'192.0.2.1'# primary\n  # - ip: 192.0.2.2\n");
    let before = format!("# above\n{}\n# below\n", commented.replace("80", "80 # web"));
    let kept = "# above\n# - ip: '192.0.2.1' # primary\n# - ip: 192.0.2.2\n# - port: 80 # web\n";
    assert_eq!(migrated(&before, &[]), format!("{kept}{}\n# below\n", slice()));
    let after = format!("{}---\n{kept}\n# below\n", annotated());
    assert_eq!(migrated(&format!("{SERVICE}---\n{before}"), ANNOTATIONS), after);
}

#[test]
fn items_of_a_list_stay_items() {
    let list = |items: &[&str]| {
        let items: String = items.iter().map(|text| item(text)).collect();
        format!("apiVersion: v1\nkind: List\nitems:\n{items}  # next\n{}", item(OTHER))
    };
    assert_eq!(
        migrated(&list(&[SERVICE, ENDPOINTS]), ANNOTATIONS),
        list(&[&annotated()])
    );
    assert_eq!(
        migrated(&list(&[&format!("{ENDPOINTS}  notReadyAddresses:\n")]), &[]),
        list(&[&slice()])
    );
    let unindented = format!(
        "apiVersion: v1\nkind: List\nitems:\n- {}\n",
        serde_saphyr::from_str::<Value>(ENDPOINTS).unwrap()
    );
    let after = format!("apiVersion: v1\nkind: List\nitems:\n  []\n---\n{}", annotated());
    assert_eq!(migrated(&format!("{unindented}---\n{SERVICE}"), ANNOTATIONS), after);

    let dual = ENDPOINTS.replace("  ports", "  - ip: 2001:db8::1\n  ports");
    let two = render(&dual, &["--standalone"]).printed();
    assert_eq!(migrated(&dual, &[]), two);
    assert_eq!(
        migrated(&list(&[&dual]), &[]),
        list(&Vec::from_iter(two.split("---\n")))
    );
}

#[test]
fn json_stays_json() {
    let value = |yaml: &str| -> Value { serde_saphyr::from_str(yaml).unwrap() };
    let list = |items: &[&str]| json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items.iter().map(|item| value(item)))});
    let parse = |text: String| -> Value { serde_json::from_str(&text).expect(&text) };
    let styles: [fn(&Value) -> String; 3] = [
        Value::to_string,
        |value| format!("{value:#}\n"),
        |value| format!("{value:#}").replace("  ", "\t"),
    ];
    let (second, second_service) = (ENDPOINTS.replace("db", "b"), SERVICE.replace("db", "b"));
    for style in styles {
        assert_eq!(parse(migrated(&style(&value(ENDPOINTS)), &[])), value(&slice()));
        assert_eq!(
            parse(migrated(&style(&list(&[ENDPOINTS, OTHER])), &[])),
            list(&[&slice(), OTHER])
        );
        let removed = migrated(
            &style(&list(&[SERVICE, &second_service, ENDPOINTS, &second])),
            ANNOTATIONS,
        );
        assert_eq!(parse(removed), list(&[&annotated(), &annotated().replace("db", "b")]));
    }
    let tabs = migrated(&styles[2](&list(&[ENDPOINTS, OTHER])), &[]);
    assert!(tabs.contains("\n\t\t\t\"kind\": \"EndpointSlice\",\n"), "{tabs}");
    assert_eq!(
        parse(migrated(CHART_JSON, &[]))["items"],
        Value::from(slices(CHART_JSON, &["--standalone"]))
    );
}

#[test]
fn the_annotation_joins_any_others() {
    let file = |annotations: &str| SERVICE.replace("metadata:\n", &format!("metadata:\n  annotations:{annotations}\n"));
    let block = "\n    endpointslice-mirror/addresses: \"192.0.2.1\"";
    let flow = "\"endpointslice-mirror/addresses\": \"192.0.2.1\"";
    for (before, after) in [
        ("", block.into()),
        (" null", format!(" {{{flow}}}")),
        (" {}", format!(" {{{flow}}}")),
        (" {a: b}", format!(" {{{flow}, a: b}}")),
        ("\n    a: b # c", format!("\n    a: b # c{block}")),
        ("\n    a: |\n      b", format!("\n    a: |\n      b{block}")),
        (block, block.into()),
    ] {
        assert_eq!(
            migrated(&format!("{}---\n{ENDPOINTS}", file(before)), ANNOTATIONS),
            file(&after)
        );
    }
}

#[test]
fn what_plain_text_cannot_say_becomes_a_list() {
    let two = "ports: [{name: a, port: 80}, {name: 'no', port: 90}]";
    let on = |address: &str, ports: &str| format!("{{addresses: [{{ip: {address}}}], ports: [{ports}]}}, ");
    for (spec, subsets, items) in [
        (
            "clusterIP: None, ports: [{port: 80}]",
            on("192.0.2.2, hostname: kafka-0, nodeName: n1", "{port: 80}")
                + &on("192.0.2.1, hostname: '1'", "{port: 80}"),
            "- {address: 192.0.2.2, hostname: kafka-0, nodeName: n1}\n- {address: 192.0.2.1, hostname: \"1\"}",
        ),
        (
            "ports: [{port: 80}]",
            on("192.0.2.1", "{port: 80}") + &on("192.0.2.1", "{port: 81}") + &on("192.0.2.2", "{port: 82}"),
            "- 192.0.2.1\n- 192.0.2.1:81\n- 192.0.2.2:82",
        ),
        (
            "ports: [{port: 80, targetPort: http}]",
            on("192.0.2.1", "{port: 80}"),
            "- 192.0.2.1:80",
        ),
        (
            "ipFamilies: [IPv6], ports: [{port: 80}]",
            on("'2001:db8::1'", "{port: 81}"),
            "- \"[2001:db8::1]:81\"",
        ),
        (
            two,
            on("192.0.2.1", "{name: a, port: 80}, {name: 'no', port: 91}") + &on("192.0.2.2", "{name: a, port: 80}"),
            "- {address: 192.0.2.1, ports: {\"no\": 91}}\n- {address: 192.0.2.2, ports: {\"no\": null}}",
        ),
    ] {
        let file = |annotations: &str| {
            format!("apiVersion: v1\nkind: Service\nspec: {{{spec}}}\nmetadata:\n  name: db\n{annotations}")
        };
        let source = endpoints("name: db", &subsets);
        let block = items.replace('\n', "\n      ");
        let after = file(&format!(
            "  annotations:\n    endpointslice-mirror/addresses: |-\n      {block}\n"
        ));
        assert_eq!(
            migrated(&(source.clone() + &file("")), ANNOTATIONS),
            format!("---\n{after}")
        );

        let in_braces = migrated(&(source + &service("name: db", spec)), ANNOTATIONS);
        let in_braces: Value = serde_saphyr::from_str(&in_braces.replace("---\n", "")).unwrap();
        assert_eq!(
            in_braces["metadata"]["annotations"]["endpointslice-mirror/addresses"],
            items
        );
    }
}

#[test]
fn each_environment_has_its_own_service() {
    let staging = ENDPOINTS.replace("2.1", "2.2");
    let files = [
        ("a/s.yaml", SERVICE),
        ("a/e.yaml", ENDPOINTS),
        ("b/s.yaml", SERVICE),
        ("b/e.yaml", &staging),
    ];
    let repository = Repository::of(&files);
    repository
        .migrate(ANNOTATIONS)
        .saying("--declared-addresses")
        .saying("a/e.yaml holds no object")
        .printed();
    let after = files.map(|(name, _)| repository.text(name));
    assert_eq!(
        after,
        [
            annotated(),
            String::new(),
            annotated().replace("2.1", "2.2"),
            String::new()
        ]
    );
}

#[test]
fn links_and_modes_stay_and_a_failed_write_changes_nothing() {
    let second = ENDPOINTS.replace("db", "b");
    let repository = Repository::of(&[("b.yaml", ENDPOINTS), ("c.yaml", &second)]);
    let path = |name: &str| repository.0.path().join(name);
    let set_mode = |mode: u32| fs::set_permissions(path("c.yaml"), PermissionsExt::from_mode(mode)).unwrap();
    std::os::unix::fs::symlink("b.yaml", path("a.yaml")).unwrap();
    set_mode(0o444);
    assert_eq!(
        repository
            .migrate(&[])
            .saying("c.yaml, so no file was changed: it is read-only")
            .code,
        Some(2)
    );
    assert_eq!(
        (repository.text("b.yaml"), fs::read_dir(path("")).unwrap().count()),
        (ENDPOINTS.into(), 3)
    );

    set_mode(0o640);
    repository
        .migrate(&[])
        .saying("Converted 2 Endpoints objects")
        .printed();
    assert!(path("a.yaml").is_symlink());
    assert_eq!(repository.text("b.yaml"), slice());
    assert_eq!(
        fs::metadata(path("c.yaml")).unwrap().permissions().mode() & 0o777,
        0o640
    );
}

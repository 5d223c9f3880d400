//! The ways in which the same manifests are saved and handed over.

use crate::run::*;
use serde_json::{Value, json};
use std::fs;

#[test]
fn a_chart_gives_its_slices_and_names_what_it_passes_over() {
    let outcome = render(CHART, &[]);
    assert_eq!(outcome.stderr, "note: Passed over other kinds: ConfigMap (1)\n");
    assert_eq!(outcome.printed(), CHART_SLICES);
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    for clean in [CHART, CHART_JSON] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [
            clean.as_bytes(),
            clean.trim_end().as_bytes(),
            windows.as_bytes(),
            &little,
            &big,
        ] {
            assert_eq!(render(bytes, &[]).printed(), CHART_SLICES);
        }
    }
}

#[test]
fn lists_and_json_streams_are_unpacked() {
    let object: Value = serde_json::from_str::<Value>(CHART_JSON).unwrap()["items"][0].take();
    let bare = json!({"metadata": object["metadata"], "subsets": object["subsets"]});
    let knative = json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "spec": {"template": {}}});
    for input in [
        json!({"apiVersion": "v1", "kind": "EndpointsList", "items": [bare]}).to_string(),
        json!([knative, object]).to_string(),
        format!("{knative:#}\n{object:#}\n"),
        format!("{knative}{object}"),
        format!("{knative}\n---\n{object}"),
    ] {
        assert_eq!(render(&input, &[]).printed(), CHART_SLICES, "{input}");
    }
}

#[test]
fn merge_keys_give_way_to_the_mapping_and_to_earlier_merges() {
    let metadata = "name: db, labels: {<<: [{a: first, b: first}, {b: second, c: second}], a: own}";
    let labels = &slices(&endpoints(metadata, ONE_ADDRESS), &[])[0]["metadata"]["labels"];
    assert_eq!([&labels["a"], &labels["b"], &labels["c"]], ["own", "first", "second"]);
}

#[test]
fn what_has_one_meaning_or_no_bearing_is_taken() {
    let sloppy = "apiVersion: v1\nkind: ConfigMap\ndata: {a: no, a: 010}\n---\n";
    let subset =
        "{addresses: [{ip: 192.0.2.1, hostname: ''}], notReadyAddresses: ~, ports: [{port: 80.0, protocol: ''}]}";
    let input = sloppy.to_owned() + &endpoints("name: db, labels: {a: !!str 010, a: '010'}", subset);
    let clean = endpoints("name: db, labels: {a: '010'}", ONE_ADDRESS);
    assert_eq!(render(input, &[]).printed(), render(clean, &[]).printed());
}

#[test]
fn strings_stay_strings() {
    for value in [
        "true",
        "no",
        "y",
        "Off",
        "null",
        "010",
        "1e3",
        "0x1F",
        "1_000",
        "1.10",
        "2001-01-01",
        "1:30",
        "~",
        "",
    ] {
        let input = endpoints(
            &format!("name: db, annotations: {{a: '{value}', 'on': x}}"),
            ONE_ADDRESS,
        );
        let printed = render(input, &[]).printed();
        assert!(
            printed.contains(&format!("    a: \"{value}\"\n    \"on\": x\n")),
            "{printed}"
        );
    }
    let awkward = r#""a\n\t\"b\" \\ \u0085\u2028\u001b\u007f é""#;
    let printed = render(
        endpoints(&format!("name: db, annotations: {{a: {awkward}}}"), ONE_ADDRESS),
        &[],
    )
    .printed();
    assert!(printed.contains(awkward), "{printed}");
}

#[test]
fn json_may_hold_what_yaml_must_escape() {
    let rendered = slices(&CHART_JSON.replace("#db", "\u{7f}\u{85}\u{9f}\u{ffff}"), &[]);
    assert_eq!(
        rendered[0]["metadata"]["annotations"]["owner"],
        "Zoë: \u{7f}\u{85}\u{9f}\u{ffff} 🐘"
    );
}

#[test]
fn files_and_directories_are_read_together_in_any_order() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name).to_str().unwrap().to_owned();
    fs::create_dir(path("inner")).unwrap();
    for (file, name) in [("1.yaml", "b"), ("2.yml", "a"), ("inner/3.yaml", "c"), ("4.txt", "d")] {
        fs::write(path(file), endpoints(&format!("name: {name}"), ONE_ADDRESS)).unwrap();
    }
    let services = |arguments: &[&str]| -> String {
        let printed = run(arguments, endpoints("name: e", ONE_ADDRESS).as_bytes()).printed();
        printed
            .lines()
            .filter_map(|line| line.strip_prefix("    kubernetes.io/service-name: "))
            .collect()
    };
    assert_eq!(services(&["-f", &path("")]), "ab");
    assert_eq!(services(&["-R", "-f", &path("")]), "abc");
    assert_eq!(
        services(&["-f", "-", "-f", &path("4.txt"), "-f", &path("inner")]),
        "cde"
    );

    fs::create_dir(path("empty")).unwrap();
    run(&["-f", &path("empty")], b"").assert_refused("has no .yaml, .yml or .json file");
    run(&["-f", &path("absent")], b"").assert_refused(&format!("cannot read {}", path("absent")));
    run(&["-f", "-", "-f", "-"], b"").assert_refused("stdin can be read only once");
}

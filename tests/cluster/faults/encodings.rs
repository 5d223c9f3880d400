//! JSON and protobuf give the same slices.

use super::*;

const JSON: &str = "--kube-api-content-type=application/json";
const PROTOBUF: &str = "--kube-api-content-type=application/vnd.kubernetes.protobuf";

fn every_field(site: &Site, service: &str) {
    let target = json!({
        "apiVersion": "v1", "kind": "Pod", "namespace": "n", "name": "é", "uid": "u", "fieldPath": "f", "resourceVersion": "7",
    });
    site.pair(json!({
        "metadata": {"name": service, "labels": {"tier": "db", "empty": ""}, "annotations": {"note": "a\n\"ü\"", "empty": ""}},
        "subsets": [{
            "addresses": [{"ip": "10.0.0.1", "hostname": "first", "nodeName": "n1", "targetRef": target}],
            "notReadyAddresses": [{"ip": "10.0.0.2", "targetRef": {}}],
            "ports": [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "web", "port": 80, "appProtocol": "h2c"}],
        }],
    }));
}

#[test]
fn what_is_written_in_one_encoding_needs_no_change_in_the_other() {
    let site = Site::shared();
    let mut written: Vec<Value> = Vec::new();
    for (service, writer, reader) in [("a", JSON, PROTOBUF), ("b", PROTOBUF, JSON)] {
        every_field(&site, service);
        site.settle(&site.start(&[writer, "--zone-cidr=10.0.0.0/8=z"]));
        site.settle(&site.start(&[reader, "--zone-cidr=10.0.0.0/8=z"]));
        let slice = site.slices(service).remove(0);
        assert_eq!(
            slice["endpoints"][0]["targetRef"],
            site.get("endpoints", service)["subsets"][0]["addresses"][0]["targetRef"]
        );
        written.push(json!([
            slice["endpoints"],
            slice["ports"],
            slice["metadata"]["annotations"]
        ]));
    }
    assert_eq!(written[0], written[1]);
    assert_eq!(site.writes_by("ours"), ["create", "create"]);
}

#[test]
fn the_flag_decides_what_is_asked_for() {
    for (flags, expected) in [
        (&[][..], "application/vnd.kubernetes.protobuf"),
        (&[JSON], "application/json"),
    ] {
        let site = Site::shared();
        let relay = HttpRelay::start(&site.plane);
        site.settle(&site.start(&[flags, &["--master", &relay.url]].concat()));
        assert_eq!(relay.slice_media_types(), [expected]);
    }
}

/// An object of many TCP segments and HTTP/2 frames, in a list and then on a watch.
#[test]
fn a_large_object_arrives_whole() {
    for encoding in [JSON, PROTOBUF] {
        let site = Site::shared();
        site.add("db", &[subset(&ips(1..=900), "http:80")]);
        site.patch_metadata(
            "endpoints",
            "db",
            json!({"annotations": {"note": "],\n}".repeat(50_000)}}),
        );
        let _controller = site.start(&[encoding]);
        for note in ["],\n}".repeat(50_000), "{\"é".repeat(50_000)] {
            site.patch_metadata("endpoints", "db", json!({"annotations": {"note": note}}));
            eventually("the note", || {
                site.slices("db")
                    .iter()
                    .any(|slice| slice["metadata"]["annotations"]["note"] == note)
            });
        }
    }
}

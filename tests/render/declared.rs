//! Addresses that a Service declares in its annotation.

use crate::run::*;
use serde_json::json;

const ON: [&str; 2] = ["--declared-addresses", "--allow-cidr=192.0.2.0/24,2001:db8::/32"];

fn declaring(addresses: &str, more: &str) -> String {
    let metadata = format!("name: db, uid: u, annotations: {{endpointslice-mirror/addresses: '{addresses}', {more}}}");
    service(
        &metadata,
        "ipFamilies: [IPv4], ports: [{name: pg, port: 5432, targetPort: 6432}]",
    )
}

#[test]
fn they_get_the_services_target_ports_families_and_ownership() {
    let input = declaring("192.0.2.1, 2001:db8::1 198.51.100.1", "");
    let [slice] = &slices(&input, &ON)[..] else {
        panic!("not one slice")
    };
    assert_eq!(
        slice["endpoints"],
        json!([{"addresses": ["192.0.2.1"], "conditions": {"ready": true}}])
    );
    assert_eq!(slice["ports"], json!([{"name": "pg", "port": 6432, "protocol": "TCP"}]));
    assert_eq!(slice["metadata"]["ownerReferences"][0]["kind"], "Service");
    render(&input, &ON)
        .saying("not of the Service's IP families")
        .saying("\"198.51.100.1\": refused by the address");
    assert_eq!(render(&input, &[]).saying("needs --declared-addresses").printed(), "");
}

#[test]
fn nothing_is_looked_up_or_probed_and_that_is_said() {
    let flags = [&ON[..], &["--probes"]].concat();
    let input = declaring("db.example, 192.0.2.1", "endpointslice-mirror/probe: tcp");
    let outcome = render(&input, &flags)
        .saying("lack the addresses of db.example")
        .saying("No probe is sent");
    assert_eq!(outcome.printed(), render(declaring("192.0.2.1", ""), &ON).printed());
    let strict = [&ON[..], &["--standalone", "--strict"]].concat();
    render(declaring("db.example, 192.0.2.1", ""), &strict).assert_refused("Names are not looked up");
}

#[test]
fn endpoints_win() {
    let input = declaring("192.0.2.9", "") + &endpoints("name: db", ONE_ADDRESS);
    assert_eq!(
        slices(&input, &ON)[0]["endpoints"][0]["addresses"],
        json!(["192.0.2.1"])
    );
    render(input, &ON).saying("The Endpoints win");
}

#[test]
fn a_mistake_in_the_annotation_is_an_error() {
    render(declaring("192.0.2.1:5432", ""), &ON).assert_refused("is neither an IP address nor a DNS name");
}

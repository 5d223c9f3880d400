//! The server's certificate, and ours.

use super::pki::*;
use crate::rig::*;
use base64::{Engine, prelude::BASE64_STANDARD};

/// Unlike the plane's own, it trusts only what `cluster` says.
fn kubeconfig(site: &Site, mut cluster: Value, user: Value) -> String {
    cluster
        .as_object_mut()
        .unwrap()
        .entry("server")
        .or_insert(site.plane.api.url.clone().into());
    let path = site.plane.kubeconfig_for(json!({}), user);
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    config["clusters"][0]["cluster"] = cluster;
    std::fs::write(&path, config.to_string()).unwrap();
    path
}

#[track_caller]
fn connects(site: &Site, kubeconfig: &str, expected: Result<(), &str>) {
    let run = run(&["diff", "-n", &site.namespace, "--kubeconfig", kubeconfig]);
    assert_eq!(
        run.code,
        if expected.is_ok() { 0 } else { 2 },
        "{expected:?}: {}",
        run.stderr
    );
    assert!(
        run.stderr.contains(expected.err().unwrap_or_default()),
        "{expected:?}: {}",
        run.stderr
    );
}

#[test]
fn a_client_certificate_of_version_1_works_and_an_unusable_one_is_explained() {
    let (site, scratch) = (PKI.site(), Scratch::new());
    let as_user = |user: Value| site.plane.kubeconfig_for(json!({"server": site.plane.api.url}), user);
    let with_files = |certificate: &str, key: &str| {
        as_user(
            json!({"client-certificate": scratch.write("crt", certificate), "client-key": scratch.write("key", key)}),
        )
    };
    let old = PKI.clients.issue_version_1(subject("admin", "system:masters"));
    site.settle(&site.start(&["-n", &site.namespace, "--kubeconfig", &with_files(&old, &old)]));
    let data = BASE64_STANDARD.encode(&old);
    connects(
        &site,
        &as_user(json!({"client-certificate-data": data, "client-key-data": data})),
        Ok(()),
    );
    let status = json!({"status": {"clientCertificateData": old, "clientKeyData": old}});
    let plugin = json!({"command": "/bin/cat", "args": [scratch.write("credential", status.to_string())]});
    connects(&site, &as_user(json!({"exec": plugin})), Ok(()));

    let other = PKI.clients.issue(subject("admin", "system:masters"));
    connects(
        &site,
        &with_files(&old, &other),
        Err("the key does not belong to the certificate"),
    );
    let p521 = openssl("admin", "P-521", &[]);
    connects(
        &site,
        &with_files(&p521, &p521),
        Err("cannot use P-521 keys; issue the certificate with a P-256"),
    );
}

#[test]
fn a_server_certificate_that_is_given_as_the_ca_is_trusted_and_still_checked() {
    let site = PKI.site();
    let check = |name: &str, authority: &str, expected: Result<(), &str>| {
        let cluster = json!({"tls-server-name": name, "certificate-authority": authority});
        connects(&site, &kubeconfig(&site, cluster, json!({"token": "ours"})), expected);
    };
    for (name, expected) in [
        ("self-signed.test", Ok(())),
        ("issued.test", Ok(())),
        ("misnamed.test", Err("it is not for misnamed.test")),
        ("expired.test", Err("it is only valid from")),
        ("for-clients.test", Err("not for servers")),
        ("p521.test", Err("cannot use P-521 keys; issue it with a P-256")),
    ] {
        check(name, &PKI.files.path(name), expected);
    }
    let lookalike = PKI.files.write("lookalike", openssl("self-signed.test", "P-256", &[]));
    check("self-signed.test", &lookalike, Err("is not one of the trusted ones"));
    check(
        "under-p521.test",
        &PKI.files.path("p521.test"),
        Err("cannot check a signature by a P-521 key; issue"),
    );
    let mixed = PKI
        .files
        .write("mixed", openssl("other", "P-521", &[]) + &PKI.servers.pem());
    check("issued.test", &mixed, Ok(()));
    check("expired.test", &mixed, Err("it has expired"));

    let insecure = json!({"tls-server-name": "p521.test", "insecure-skip-tls-verify": true});
    connects(&site, &kubeconfig(&site, insecure, json!({"token": "ours"})), Ok(()));
}

#[test]
fn without_a_ca_the_systems_authorities_are_used() {
    let (site, scratch) = (PKI.site(), Scratch::new());
    let kubeconfig = kubeconfig(
        &site,
        json!({"tls-server-name": "issued.test"}),
        json!({"token": "ours"}),
    );
    for (authority, code) in [(&PKI.servers, 0), (&PKI.clients, 2)] {
        let mut diff = std::process::Command::new(BINARY);
        diff.env_clear()
            .env("SSL_CERT_FILE", scratch.write("bundle", authority.pem()));
        assert_eq!(
            Run::of(diff.args(["diff", "-n", &site.namespace, "--kubeconfig", &kubeconfig])).code,
            code
        );
    }
}

#[test]
fn a_ca_file_is_reloaded() {
    let (site, scratch) = (PKI.site(), Scratch::new());
    let relay = TcpRelay::start(site.plane.port, false);
    let cluster = json!({
        "server": format!("127.0.0.1:{}", relay.port),
        "tls-server-name": "issued.test",
        "certificate-authority": scratch.write("ca.crt", openssl("other", "P-256", &[])),
    });
    let kubeconfig = kubeconfig(&site, cluster, json!({"token": "ours"}));
    let controller = site.launch(&["-n", &site.namespace, "--kubeconfig", &kubeconfig]);
    controller.await_log("the server's certificate is refused: it is signed by an unknown authority");
    scratch.write("ca.crt", PKI.servers.pem());
    site.settle(&controller);

    scratch.write("ca.crt", "half written");
    relay.afflict(Fate::Cut);
    controller.await_log("keeping the old authorities");
    site.settle(&controller);

    scratch.write("ca.crt", openssl("other", "P-521", &[]));
    let refusals = || controller.log().matches("unknown authority").count();
    let before = refusals();
    relay.afflict(Fate::Cut);
    eventually("the removed authority to be refused", || refusals() > before);
}

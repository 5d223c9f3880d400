//! Scrapers with a client certificate, and proxies that name the caller in headers.

use super::{allow_metrics, curl, secured};
use crate::{connection::pki::*, rig::*};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
};

struct Scraper {
    controller: Controller,
    url: String,
    scratch: Scratch,
}

impl Scraper {
    /// The group that has the site's name may read the metrics.
    fn of(site: &Site, flags: &[&str]) -> Self {
        let (controller, url) = secured(site, &[&["-n", &site.namespace], flags].concat());
        Self {
            controller,
            url,
            scratch: Scratch::new(),
        }
    }

    fn get(&self, identity: &str, flags: &[&str]) -> String {
        let identity = self.scratch.write("identity", identity);
        curl(
            &format!("{}/metrics", self.url),
            &[&["--insecure", "--cert", &identity], flags].concat(),
        )
    }
}

fn allow_group(site: &Site) -> &str {
    allow_metrics(site, json!({"kind": "Group", "name": site.namespace}));
    &site.namespace
}

#[test]
fn are_identified_by_the_clusters_authorities() {
    let site = PKI.site();
    let (group, scraper, stranger) = (allow_group(&site), Scraper::of(&site, &[]), Authority::new());
    let allowed = || subject("scraper", group);
    eventually_eq(|| scraper.get(&PKI.clients.issue(allowed()), &[]), "200");
    for version in [&["--tlsv1.3"][..], &["--tls-max", "1.2"]] {
        assert_eq!(scraper.get(&PKI.clients.issue_version_1(allowed()), version), "200");
    }
    assert_eq!(
        scraper.get(&PKI.clients.issue(subject("scraper", "others")), &[]),
        "403"
    );
    for issue in [Authority::issue, Authority::issue_version_1] {
        assert_eq!(scraper.get(&issue(&stranger, allowed()), &[]), "401");
        assert_eq!(scraper.get(&issue(&PKI.clients, expired(allowed())), &[]), "401");
    }
    assert_eq!(
        scraper.get(&stranger.issue(allowed()), &["--oauth2-bearer", "admin"]),
        "200"
    );

    let (user, teams) = ("X-Who: someone", format!("X-Teams: {group}"));
    let (headers, proxy) = (
        ["-H", user, "-H", &teams],
        PKI.front_proxies.issue(subject("front-proxy", "proxies")),
    );
    assert_eq!(scraper.get(&proxy, &headers), "200");
    assert_eq!(scraper.get(&proxy, &["-H", user]), "403");
    assert_eq!(
        scraper.get(&PKI.front_proxies.issue(subject("unlisted", "proxies")), &headers),
        "401"
    );
    assert_eq!(
        scraper.get(&PKI.clients.issue(subject("front-proxy", "proxies")), &headers),
        "403"
    );

    let skipping = Scraper::of(&site, &["--authentication-skip-lookup"]);
    assert_eq!(skipping.get(&PKI.clients.issue(allowed()), &[]), "403");
}

#[test]
fn flags_replace_the_clusters_authorities() {
    let (site, scratch, own) = (PKI.site(), Scratch::new(), Authority::new());
    let (group, file) = (allow_group(&site), scratch.write("ca.crt", own.pem()));
    let flags = [
        "--client-ca-file",
        &file,
        "--requestheader-client-ca-file",
        &file,
        "--requestheader-allowed-names=gate",
    ];
    let scraper = Scraper::of(&site, &flags);
    let groups = format!("X-Remote-Group: {group}");
    let headers = [
        "-H",
        "X-Remote-User: someone",
        "-H",
        &groups,
        "-H",
        "X-Remote-Extra-Scope: all",
    ];
    eventually_eq(|| scraper.get(&own.issue(subject("gate", "proxies")), &headers), "200");
    assert_eq!(scraper.get(&own.issue(subject("other", "proxies")), &headers), "403");
    let of_the_cluster = PKI.clients.issue(subject("scraper", group));
    assert_eq!(scraper.get(&of_the_cluster, &[]), "401");
    scratch.write("ca.crt", PKI.clients.pem());
    assert_eq!(scraper.get(&of_the_cluster, &[]), "200");
}

#[test]
fn tokens_work_without_the_right_to_read_the_clusters_authorities() {
    let site = PKI.site();
    let (role, user) = (
        json!({"kind": "ClusterRole", "name": "system:auth-delegator"}),
        json!({"kind": "User", "name": "limited"}),
    );
    let binding = json!({"metadata": {"name": site.namespace}, "roleRef": role, "subjects": [user]});
    site.plane
        .api
        .call("POST", &collection("clusterrolebindings", ""), &binding);
    let scraper = Scraper::of(
        &site,
        &["--authentication-kubeconfig", &site.plane.kubeconfig("limited")],
    );
    let warnings = || {
        scraper
            .controller
            .log()
            .matches("cannot read the cluster's client authorities")
            .count()
    };
    eventually_eq(|| Api::new(&scraper.url, "admin").text("/metrics").0, 200);
    assert_eq!(warnings(), 0);
    let identity = PKI.clients.issue(subject("scraper", "system:masters"));
    assert_eq!(
        [
            scraper.get(&identity, &["--oauth2-bearer", "admin"]),
            scraper.get(&identity, &[])
        ],
        ["200", "403"]
    );
    assert_eq!(warnings(), 1);
}

/// curl refuses to send a certificate with another key.
#[test]
fn a_certificate_is_of_no_use_without_its_key() {
    let (site, scratch) = (PKI.site(), Scratch::new());
    let scraper = Scraper::of(&site, &["--cert-dir", &scratch.path("")]);
    let [own, other] = [(); 2].map(|()| PKI.clients.issue_version_1(subject("admin", "system:masters")));
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(scratch.path("endpointslice-mirror.crt")).unwrap())
        .unwrap();
    for version in rustls::ALL_VERSIONS {
        let is_served = |key: &str| {
            let builder = ClientConfig::builder_with_provider(provider.clone())
                .with_protocol_versions(&[version])
                .unwrap();
            let key = builder
                .crypto_provider()
                .key_provider
                .load_private_key(PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap());
            let pair = CertifiedKey::new(
                vec![CertificateDer::from_pem_slice(own.as_bytes()).unwrap()],
                key.unwrap(),
            );
            let config = builder
                .with_root_certificates(roots.clone())
                .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)));
            let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
            let mut stream = StreamOwned::new(
                session,
                TcpStream::connect(scraper.url.trim_start_matches("https://")).unwrap(),
            );
            let mut reply = String::new();
            let _ = stream
                .write_all(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n")
                .and_then(|()| stream.read_to_string(&mut reply));
            reply.starts_with("HTTP/1.1 200")
        };
        assert_eq!([is_served(&own), is_served(&other)], [true, false], "{version:?}");
    }
}

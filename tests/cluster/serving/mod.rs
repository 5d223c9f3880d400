//! HTTPS, access control and health.

mod burst;
mod callers;

use crate::{
    connection::pki::{Authority, subject},
    rig::*,
};
use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

fn secured(site: &Site, flags: &[&str]) -> (Controller, String) {
    let port = free_port().to_string();
    let controller = site.start(&[&["--secure-port", &port], flags].concat());
    controller.await_log("https://");
    (controller, format!("https://127.0.0.1:{port}"))
}

/// The status code, or 000 if TLS fails.
fn curl(url: &str, flags: &[&str]) -> String {
    Run::of(
        Command::new(program("curl"))
            .args(["--noproxy", "*", "-so", "/dev/null", "-w", "%{http_code}", url])
            .args(flags),
    )
    .stdout
}

fn allow_metrics(site: &Site, subject: Value) {
    let (api, metadata) = (&site.plane.api, json!({"name": site.namespace}));
    let role = json!({"metadata": metadata, "rules": [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]});
    api.call("POST", &collection("clusterroles", ""), &role);
    let binding = json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": site.namespace}, "subjects": [subject]});
    api.call("POST", &collection("clusterrolebindings", ""), &binding);
}

#[test]
fn metrics_are_guarded_and_health_is_open() {
    let site = Site::shared();
    let (controller, url) = secured(&site, &["-v=9"]);
    for (token, code, reason) in [
        ("", 403, "Forbidden"),
        ("f0rged", 401, "Unauthorized"),
        ("nobody", 403, "Forbidden"),
    ] {
        let (seen, body) = Api::new(&url, token).text("/metrics");
        let status: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(
            (seen, text(&status["kind"]), text(&status["reason"])),
            (code, "Status", reason)
        );
    }
    let admin = Api::new(&url, "admin");
    let reviews = || Metrics::scrape(&admin).sum("rest_client_requests_total{code=\"201\"");
    assert_eq!([reviews(), reviews()], [6.0; 2], "the answers are cached");
    assert!(!controller.log().contains("f0rged"));

    let anyone = Api::new(&url, "");
    for path in ["/healthz", "/livez", "/readyz"] {
        assert_eq!(anyone.text(path), (200, "ok".into()));
        assert!(anyone.text(&format!("{path}?verbose")).1.starts_with("[+]workers ok\n"));
    }
    assert_eq!(anyone.text("/other").0, 404);
    let (_controller, url) = secured(&site, &["--authorization-always-allow-paths=/met*"]);
    assert_eq!(Api::new(&url, "").text("/metrics").0, 200);
}

#[test]
fn junk_tokens_do_not_lock_a_scraper_out() {
    let site = Site::shared();
    let (_controller, url) = secured(&site, &[]);
    let admin = Api::new(&url, "admin");
    let reviews = || Metrics::scrape(&admin).sum("rest_client_requests_total{code=\"201\"");
    reviews();
    let junk = || {
        Api::new(&url, &format!("junk-{}", fastrand::u64(..)))
            .text("/metrics")
            .0
    };
    let use_up_the_limit = || while junk() != 429 {};

    // A scraper that is new comes from another address.
    use_up_the_limit();
    let newcomer = ["--insecure", "--interface", "127.0.0.2", "--oauth2-bearer", "ours"];
    assert_eq!(curl(&format!("{url}/metrics"), &newcomer), "200");

    // One that has been here before may share the junk's address, also when its token is due for a new review.
    let started = std::time::Instant::now();
    while started.elapsed().as_secs() < 11 {
        use_up_the_limit();
        assert_eq!(admin.text("/metrics").0, 200);
    }
    let seconds = started.elapsed().as_secs_f64();
    assert!(reviews() < 100.0 + 10.0 * seconds, "the junk reaches the API server");
}

#[test]
fn access_is_refused_when_the_review_cannot_be_made() {
    let site = Site::shared();
    for flag in ["--authentication-kubeconfig", "--authorization-kubeconfig"] {
        let (controller, url) = secured(&site, &[flag, &site.plane.kubeconfig("nobody")]);
        assert_eq!(Api::new(&url, "admin").text("/metrics").0, 500);
        controller.await_log("no permission to create");
    }
}

#[test]
fn certificates_are_reloaded_and_name_clients() {
    let (site, scratch) = (Site::shared(), Scratch::new());
    let authority = Authority::new();
    let issue = |group: &str| scratch.write(group, authority.issue(subject("scraper", group)));
    let renew = || {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        (
            scratch.write("tls.crt", identity.cert.pem()),
            scratch.write("tls.key", identity.signing_key.serialize_pem()),
        )
    };
    let ((cert, key), client_ca) = (renew(), scratch.write("ca.crt", authority.pem()));
    let (_controller, url) = secured(
        &site,
        &[
            "--tls-cert-file",
            &cert,
            "--tls-private-key-file",
            &key,
            "--client-ca-file",
            &client_ca,
        ],
    );
    allow_metrics(&site, json!({"kind": "Group", "name": "monitors"}));
    let (metrics, health) = (format!("{url}/metrics"), format!("{url}/healthz"));
    eventually_eq(
        || curl(&metrics, &["--cacert", &cert, "--cert", &issue("monitors")]),
        "200",
    );
    assert_eq!(curl(&metrics, &["--cacert", &cert, "--cert", &issue("others")]), "403");

    let old = scratch.write("old.crt", std::fs::read(&cert).unwrap());
    scratch.write("tls.crt", "half written");
    assert_eq!(curl(&health, &["--cacert", &old]), "200");
    renew();
    assert_eq!(
        [curl(&health, &["--cacert", &cert]), curl(&health, &["--cacert", &old])],
        ["200", "000"]
    );
}

#[test]
fn a_port_in_use_is_a_clear_error() {
    let (site, taken) = (Site::shared(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let mut controller = site.launch(&["--secure-port", &taken.local_addr().unwrap().port().to_string()]);
    assert_eq!(controller.process.wait().code(), Some(1));
    assert!(
        controller.log().contains("(--secure-port): Address already in use"),
        "{}",
        controller.log()
    );
}

#[test]
fn slow_surplus_and_oversized_connections_are_cut_off() {
    let site = Site::shared();
    let (controller, url) = secured(&site, &[]);
    let connect = |url: &str| TcpStream::connect(url.split_once("//").unwrap().1).unwrap();
    let idle = Vec::from_iter((0..200).map(|index| connect(if index % 2 == 0 { &url } else { &controller.http.url })));
    assert_eq!(Api::new(&url, "").text("/healthz").0, 200);
    site.settle(&controller);
    for mut connection in idle {
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        assert!(
            !connection
                .read_to_end(&mut Vec::new())
                .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        );
    }
    let (mut oversized, mut reply) = (connect(&controller.http.url), String::new());
    let _ = write!(oversized, "GET /healthz HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(100_000));
    let _ = oversized.read_to_string(&mut reply);
    assert!(!reply.contains("200 OK"), "{reply}");
}

#[test]
fn a_long_failing_watch_costs_readiness_only() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    let controller = site.start(&["--master", &relay.url]);
    relay.rule(|request| {
        if request.contains("/services") {
            Treatment::status(503, "ServiceUnavailable")
        } else {
            Treatment::Pass
        }
    });
    relay.end_watches();
    eventually("readiness to fail", || {
        controller.http.text("/readyz").1.contains("[-]watch-services failed")
    });
    assert_eq!(controller.http.text("/livez").0, 200);
    relay.rule(|_| Treatment::Pass);
    eventually_eq(|| controller.http.text("/readyz").0, 200);
}

#[test]
fn prometheus_scrapes_over_tls_with_a_service_account() {
    let (site, scratch) = (Site::shared(), Scratch::new());
    site.add("db", &[subset(&ips(1..=7), "http:80")]);
    let certificate = || std::fs::read(scratch.path("certs/endpointslice-mirror.crt")).unwrap();
    drop(secured(&site, &["--cert-dir", &scratch.path("certs")]));
    let first = certificate();
    let (_controller, url) = secured(&site, &["--cert-dir", &scratch.path("certs")]);
    assert_eq!(certificate(), first);

    site.create("serviceaccounts", json!({"metadata": {"name": "prometheus"}}));
    allow_metrics(
        &site,
        json!({"kind": "ServiceAccount", "name": "prometheus", "namespace": site.namespace}),
    );
    let job = json!({
        "job_name": "mirror", "scheme": "https", "scrape_interval": "1s",
        "bearer_token_file": scratch.write("token", site.kubectl(&["create", "token", "prometheus"])),
        "tls_config": {"ca_file": scratch.path("certs/endpointslice-mirror.crt")},
        "static_configs": [{"targets": [url.trim_start_matches("https://")]}],
    });
    let (config, address) = (
        scratch.write("prometheus.yml", json!({"scrape_configs": [job]}).to_string()),
        format!("127.0.0.1:{}", free_port()),
    );
    let flags = [
        "--config.file",
        &config,
        "--storage.tsdb.path",
        &scratch.path("data"),
        "--web.listen-address",
        &address,
    ];
    let _prometheus = Process::spawn(&program("prometheus"), flags);
    let (prometheus, query) = (
        Api::new(&format!("http://{address}"), ""),
        "/api/v1/query?query=endpoint_slice_mirroring_controller_endpoints_desired",
    );
    eventually_eq(
        || prometheus.attempt("GET", query, &Value::Null).unwrap_or_default()["data"]["result"][0]["value"][1].clone(),
        "7",
    );
}

#[test]
fn the_tls_version_and_cipher_suites_can_be_limited() {
    let site = Site::shared();
    let offers = |flag: &str| {
        let (_controller, url) = secured(&site, &[flag]);
        let get = |flags: &[&str]| curl(&format!("{url}/healthz"), &[&["--insecure"], flags].concat()) == "200";
        let tls12 = |suite: &str| get(&["--tls-max", "1.2", "--ciphers", suite]);
        [
            tls12("ECDHE-ECDSA-AES128-GCM-SHA256"),
            tls12("ECDHE-ECDSA-CHACHA20-POLY1305"),
            get(&["--tlsv1.3"]),
        ]
    };
    assert_eq!(offers("--tls-min-version=VersionTLS10"), [true, true, true]);
    assert_eq!(offers("--tls-min-version=VersionTLS13"), [false, false, true]);
    assert_eq!(
        offers("--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_RSA_WITH_AES_128_GCM_SHA256"),
        [false, true, true]
    );
    assert_eq!(
        offers("--tls-cipher-suites=TLS_AES_128_GCM_SHA256"),
        [false, false, true]
    );
}

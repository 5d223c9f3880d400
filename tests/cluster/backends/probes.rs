use super::*;

const QUICKLY: &str = "periodSeconds: 1, failureThreshold: 2, timeoutSeconds: 5";

fn probe(action: &str) -> String {
    format!("{{{action}, {QUICKLY}}}")
}

#[test]
fn readiness_follows_the_probes_and_outlasts_the_leader() {
    in_own_network(|| {
        let site = Site::alone();
        let [first, second, unready, outside] = ["192.0.2.1", "192.0.2.2", "192.0.2.9", "198.51.100.1"]
            .map(|ip| Backend::start(&format!("{ip}:8080"), Speaks::Http));
        let mut controller = site.start(&FLAGS);
        declare(&site, "db", json!({PROBE: probe("httpGet: {port: http}")}));
        let subsets = |ips: &str| [subset(&format!("{ips} !192.0.2.9 198.51.100.1"), "http:8080")];
        site.create(
            "endpoints",
            json!({"metadata": {"name": "db"}, "subsets": subsets("192.0.2.1 192.0.2.2")}),
        );
        expect(&site, "db", "192.0.2.1 192.0.2.2 !192.0.2.9");
        assert_eq!(site.writes_during(&controller, || first.await_connections(3)), NONE);

        second.answer_with(503);
        expect(&site, "db", "192.0.2.1 !192.0.2.2 !192.0.2.9");
        await_warning(&site, "db", "ProbeFailed", "192.0.2.2: HTTP status 503");
        controller.await_metric("endpointslice_mirror_probed_addresses{verdict=\"failing\"}", 1.0);

        // A new address is never ready before it has passed.
        let mut watch = RouteWatch::start(&site);
        site.set("db", &subsets("192.0.2.1 192.0.2.2 192.0.2.3"));
        await_warning(&site, "db", "ProbeFailed", "192.0.2.3: connection refused");
        assert!(
            watch
                .replay()
                .iter()
                .all(|routes| routes.contains("db !192.0.2.3 http:8080"))
        );

        controller.await_idle();
        watch.replay();
        assert!(!controller.log().contains(Backend::SECRET));
        controller.process.terminate();
        let controller = site.start(&FLAGS);
        first.await_connections(3);
        assert_eq!(watch.replay(), []);

        second.answer_with(302);
        let last_ready = "192.0.2.1 192.0.2.2 !192.0.2.9 !192.0.2.3";
        expect(&site, "db", last_ready);
        assert!(
            second.requests().iter().all(|request| request.starts_with("- / ")),
            "a redirect was followed"
        );
        watch.replay();
        drop((first, second));
        await_warning(&site, "db", "AllProbesFailed", "the last ready ones stay ready");
        controller.await_metric("endpointslice_mirror_all_probes_failing_services", 1.0);
        expect(&site, "db", last_ready);
        watch.assert_no_gap();

        annotate(&site, "db", json!({WHEN_ALL_FAIL: "drop"}));
        expect(&site, "db", "!192.0.2.1 !192.0.2.2 !192.0.2.9 !192.0.2.3");
        assert_eq!((unready.connections(), outside.connections()), (0, 0));
        assert!(
            !site
                .kubectl(&["get", "events,endpointslices", "-o", "json"])
                .contains(Backend::SECRET)
        );
    });
}

#[test]
fn each_kind_of_probe_speaks_its_protocol_and_slow_ones_delay_no_other() {
    in_own_network(|| {
        let site = Site::alone();
        let _dns = Dns::start("192.0.2.1 db.example\n");
        let controller = site.start(&[&FLAGS[..], &["--allow-cidr=192.0.2.0/24,198.51.100.0/24"]].concat());
        let silent = Backend::start("0.0.0.0:9999", Speaks::Nothing);
        let many = Vec::from_iter((1..=100).map(|host| format!("198.51.100.{host}"))).join(" ");
        for index in 0..20 {
            let hanging = "{httpGet: {port: 9999}, timeoutSeconds: 60}";
            declare(
                &site,
                &format!("slow-{index}"),
                json!({ADDRESSES: many, PROBE: hanging}),
            );
        }
        eventually("every slow probe to be tried", || silent.connections() >= 2000);

        let https = Backend::start("192.0.2.1:8443", Speaks::Https);
        let _others = [
            ("192.0.2.1:8080", Speaks::Http),
            ("192.0.2.1:9000", Speaks::Grpc),
            ("192.0.2.1:9001", Speaks::Nothing),
        ]
        .map(|(address, speaks)| Backend::start(address, speaks));
        let secure =
            r#"httpGet: {port: 8443, scheme: HTTPS, path: "up?x=1", httpHeaders: [{name: X-Role, value: "a: {b}"}]}"#;
        for (name, probe, failure) in [
            ("word", "tcp".into(), None),
            (
                "json",
                r#"{"tcpSocket": {"port": 8081}, "failureThreshold": 1}"#.into(),
                Some("connection refused"),
            ),
            ("https", probe(secure), None),
            (
                "not-tls",
                probe("httpGet: {port: 8080, scheme: HTTPS}"),
                Some("the TLS handshake failed"),
            ),
            (
                "hangs",
                "{httpGet: {port: 9001}, failureThreshold: 1}".into(),
                Some("timed out"),
            ),
            ("grpc", probe("grpc: {port: 9000, service: up}"), None),
            ("grpc-down", probe("grpc: {port: 9000}"), Some("not serving")),
            ("not-grpc", probe("grpc: {port: 8080}"), Some("the reply is not gRPC")),
        ] {
            // Beside an address that is pending or failing, one is ready alone only if it has passed.
            declare(&site, name, json!({ADDRESSES: "db.example 192.0.2.2", PROBE: probe}));
            match failure {
                None => expect(&site, name, "!192.0.2.2 192.0.2.1"),
                Some(cause) => await_warning(&site, name, "AllProbesFailed", &format!("192.0.2.1: {cause}")),
            }
        }
        let agent = concat!("user-agent=endpointslice-mirror/", env!("CARGO_PKG_VERSION"));
        let expected =
            format!("db.example /up?x=1 accept=*/* connection=close host=db.example:8443 {agent} x-role=a: {{b}}");
        assert_eq!(https.requests()[0], expected);

        annotate(&site, "https", json!({PROBE: "{exec: {command: [id]}}"}));
        await_warning(&site, "https", "InvalidAnnotation", "exec is not supported");
        expect(&site, "https", "!192.0.2.2 192.0.2.1");
        assert!(
            controller
                .metrics()
                .sum("endpointslice_mirror_probes_total{result=\"success\"}")
                >= 3.0
        );
    });
}

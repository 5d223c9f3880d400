use super::*;

#[test]
fn names_are_followed_and_dns_being_down_empties_nothing() {
    in_own_network(|| {
        let site = Site::alone();
        let dns = Dns::start("192.0.2.1 db.example\n192.0.2.2 db.example\n198.51.100.1 db.example\n");
        let mut controller = site.start(&FLAGS);
        declare(&site, "db", json!({ADDRESSES: "DB.example., 192.0.2.9"}));
        declare(&site, "alias", json!({ADDRESSES: "alias.example"}));
        expect(&site, "db", "192.0.2.1 192.0.2.2 192.0.2.9");
        expect(&site, "alias", "192.0.2.1 192.0.2.2");
        await_warning(&site, "db", "AddressNotAllowed", "198.51.100.1");

        // dnsmasq turns the order of its answers with each query.
        assert_eq!(
            site.writes_during(&controller, || dns.await_queries("db.example", 3)),
            NONE
        );

        for index in 0..10 {
            declare(&site, &format!("sharing-{index}"), json!({ADDRESSES: "db.example"}));
        }
        expect(&site, "sharing-9", "192.0.2.1 192.0.2.2");
        let before = dns.queries("db.example");
        dns.await_queries("alias.example", 3);
        assert!(
            dns.queries("db.example") - before < 10,
            "eleven Services do not share their lookups"
        );

        let mut watch = RouteWatch::start(&site);
        dns.set("192.0.2.2 db.example\n192.0.2.3 db.example\n");
        expect(&site, "db", "192.0.2.2 192.0.2.9 192.0.2.3");
        expect(&site, "alias", "192.0.2.2 192.0.2.3");
        (0..10).for_each(|index| expect(&site, &format!("sharing-{index}"), "192.0.2.2 192.0.2.3"));
        assert_eq!(watch.assert_no_gap(), 12);

        dns.set("");
        await_warning(&site, "db", "LookupFailed", "NXDOMAIN");
        controller.await_metric("endpointslice_mirror_failing_names", 12.0);
        controller.await_idle();
        // Each slice records since when its name has been missing.
        assert_eq!(watch.assert_no_gap(), 12);
        drop(dns);
        controller.process.terminate();
        let controller = site.start(&FLAGS);
        await_warning(&site, "db", "LookupFailed", "no DNS server answers");
        controller.await_metric("endpointslice_mirror_failing_names", 12.0);
        assert!(
            controller
                .metrics()
                .sum("endpointslice_mirror_dns_lookups_total{result=\"failure\"}")
                > 0.0
        );
        assert_eq!(watch.replay(), []);

        let _dns = Dns::start("192.0.2.4 db.example\n");
        expect(&site, "alias", "192.0.2.4");
        controller.await_metric("endpointslice_mirror_failing_names", 0.0);
    });
}

#[test]
fn the_systems_servers_are_asked_in_order_once_their_file_can_be_read() {
    in_own_network(|| {
        let site = Site::alone();
        let scratch = Scratch::new();
        let resolv_conf = scratch.write("resolv.conf", "");
        bind_mount(&resolv_conf, "/etc/resolv.conf");
        let private = Dns::listening("127.0.0.2", 53, "192.0.2.1 db.example\n", "");
        let public = Dns::listening("127.0.0.3", 53, "192.0.2.9 db.example\n", "");
        let _controller = site.start(&FLAGS[..3]);
        declare(&site, "db", json!({ADDRESSES: "db.example"}));
        await_warning(&site, "db", "LookupFailed", "DNS configuration is unusable");

        std::fs::write(
            &resolv_conf,
            "nameserver 127.0.0.2\nnameserver 127.0.0.3\noptions timeout:2\n",
        )
        .unwrap();
        expect(&site, "db", "192.0.2.1");
        await_event(&site, "db", "LookupRecovered", "Normal", "resolves again");
        private.await_queries("db.example", 2);
        assert_eq!(public.queries("db.example"), 0);
        private.pause();
        expect(&site, "db", "192.0.2.9");
    });
}

#[test]
fn every_failing_name_is_a_finding_and_a_misspelt_ones_addresses_are_left_over() {
    in_own_network(|| {
        let site = Site::alone();
        let denied = String::from_iter((1..=25).map(|host| format!("10.0.0.{host} db.example\n")));
        let dns = Dns::start(&format!("{denied}192.0.2.1 db.example\n"));
        let _controller = crate::commands::installed::lead(&site, &FLAGS);
        let reports = |reason: &str| site.command(&["check"]).stdout.contains(reason);
        declare(&site, "db", json!({ADDRESSES: "db.example"}));
        expect(&site, "db", "192.0.2.1");

        let mut watch = RouteWatch::start(&site);
        dns.set("");
        eventually("the finding", || reports("LookupFailed"));
        dns.set("192.0.2.1 db.example\n");
        eventually("its end", || site.command(&["check"]).code == 0);

        annotate(&site, "db", json!({ADDRESSES: "bd.example"}));
        eventually("the finding", || reports("LeftOverAddresses"));
        let page = site.command(&["explain", "db"]).stdout;
        assert!(
            page.contains("bd.example: no address, and 192.0.2.1 is left over"),
            "{page}"
        );
        expect(&site, "db", "192.0.2.1");
        watch.assert_no_gap();
    });
}

#[test]
fn a_held_pool_outlasts_its_answers_and_its_leader() {
    in_own_network(|| {
        let site = Site::alone();
        let dns = Dns::start("192.0.2.1 s3.example\n");
        let mut controller = site.start(&FLAGS);
        declare(&site, "s3", json!({ADDRESSES: "- {address: s3.example, hold: 1h}"}));
        expect(&site, "s3", "192.0.2.1");
        dns.set("192.0.2.2 s3.example\n");
        expect(&site, "s3", "192.0.2.1 192.0.2.2");

        let mut watch = RouteWatch::start(&site);
        controller.process.kill();
        dns.set("192.0.2.1 s3.example\n");
        let _controller = site.start(&FLAGS);
        dns.await_queries("s3.example", 3);
        assert_eq!(watch.replay(), []);
        annotate(&site, "s3", json!({ADDRESSES: "- {address: s3.example, hold: 2s}"}));
        expect(&site, "s3", "192.0.2.1");
    });
}

#[test]
fn srv_records_are_followed_within_the_allowed_names() {
    in_own_network(|| {
        let site = Site::alone();
        let hosts = "192.0.2.1 a.web.example\n192.0.2.2 b.web.example\n192.0.2.3 secret.example\n";
        let serve = |records: &[&str]| {
            let flags = Vec::from_iter(
                records
                    .iter()
                    .map(|it| format!("--srv-host=_http._tcp.web.example,{it}")),
            );
            Dns::start_with(hosts, &flags.join(" "))
        };
        let dns = serve(&["a.web.example,8081,10", "b.web.example,8082,20", "secret.example,80,10"]);
        let _controller = site.start(&[&FLAGS[..], &["--allow-names=*.web.example"]].concat());
        declare(
            &site,
            "web",
            json!({ADDRESSES: "- {srv: _http._tcp.web.example, whenMissing: drop}"}),
        );
        site.expect("web", ["192.0.2.1 @ http:8081", "!192.0.2.2 @ http:8082"]);
        await_warning(&site, "web", "NameNotAllowed", "secret.example");
        assert_eq!(dns.queries("secret.example"), 0);

        drop(dns);
        await_warning(&site, "web", "LookupFailed", "no DNS server answers");
        site.expect("web", ["192.0.2.1 @ http:8081", "!192.0.2.2 @ http:8082"]);
        let _dns = serve(&[]);
        site.expect("web", []);
    });
}

#[test]
fn a_new_leader_gives_no_service_the_former_address_of_another_with_the_same_name() {
    in_own_network(|| {
        let site = Site::alone();
        let dns = Dns::start("192.0.2.1 db.example\n");
        let _former = Backend::start("192.0.2.9:8080", Speaks::Http);
        let _undecided = Backend::start("192.0.2.1:8080", Speaks::Nothing);
        let probe = "{httpGet: {port: http}, periodSeconds: 1, timeoutSeconds: 60}";
        let mut controller = site.start(&FLAGS);
        declare(&site, "moving", json!({ADDRESSES: "192.0.2.9", PROBE: probe}));
        expect(&site, "moving", "192.0.2.9");
        await_verdicts(&site, "moving");
        annotate(&site, "moving", json!({ADDRESSES: "db.example"}));
        expect(&site, "moving", "!192.0.2.1 192.0.2.9");

        controller.process.kill();
        drop(dns);
        let _controller = site.start(&FLAGS);
        await_warning(&site, "moving", "LookupFailed", "no DNS server answers");
        let mut watch = RouteWatch::start(&site);
        declare(&site, "other", json!({ADDRESSES: "db.example"}));
        await_warning(&site, "other", "LookupFailed", "no DNS server answers");
        let _dns = Dns::start("192.0.2.2 db.example\n");
        expect(&site, "other", "192.0.2.2");
        let mut sets = ready_sets(&mut watch, "other");
        sets.retain(|set| !set.is_empty());
        assert_eq!(sets, ["192.0.2.2"]);
    });
}

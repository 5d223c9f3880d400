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

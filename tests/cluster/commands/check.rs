//! `check`, on a cluster and on manifests.

use super::{assert_has, cases, cases::Case, explain, found};
use crate::rig::*;

fn assert_findings(run: &Run, cases: &[Case]) {
    let expected = cases
        .iter()
        .flat_map(|case| case.findings.iter().map(|finding| format!("{} {finding}", case.name)));
    assert_eq!(sorted(found(run)), sorted(expected));
    let report = run.json();
    for case in cases {
        let own = items(&report["findings"])
            .iter()
            .filter(|finding| finding["name"] == case.name);
        assert_has(
            &String::from_iter(own.flat_map(|finding| ["message", "remedy"].map(|it| text(&finding[it])))),
            &case.mentions,
        );
    }
}

pub fn check_manifests(objects: &[Value], flags: &[&str]) -> Run {
    let scratch = Scratch::new();
    let documents = Vec::from_iter(objects.iter().map(Value::to_string)).join("\n---\n");
    run(&[
        &["check", "-f", &scratch.write("all.yaml", format!("---\n{documents}"))],
        flags,
    ]
    .concat())
}

impl Site {
    fn apply(&self, object: &Value) {
        let kind = format!("{}s", text(&object["kind"]).to_lowercase().trim_end_matches('s'));
        if let Err((404, _)) = self
            .plane
            .api
            .attempt("GET", &self.path(&kind, name(object)), &Value::Null)
        {
            self.create(&kind, object.clone());
        } else {
            self.patch(&kind, name(object), object.clone());
        }
    }

    /// Runs the remedy's command, as a shell would split it. Returns whether it has one.
    pub fn follow(&self, finding: &Value) -> bool {
        let command = text(&finding["remedy"])
            .split_once("kubectl ")
            .map(|(_, command)| command.replace('\'', ""));
        command
            .map(|command| self.kubectl(&Vec::from_iter(command.split(' '))))
            .is_some()
    }
}

#[test]
fn check_judges_manifests_without_a_cluster() {
    let cases = cases::all("10.96.0.77");
    let spec = json!({"clusterIP": "10.96.0.77", "selector": {"app": "real"}});
    let real =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "real", "namespace": "b"}, "spec": spec});
    let objects = Vec::from_iter(cases.iter().flat_map(|case| case.objects.clone()).chain([real]));
    let report = check_manifests(&objects, &["-o", "json"]);
    assert_findings(&report, &cases);
    assert!(!report.stdout.contains("kubectl"), "{}", report.stdout);
    let fields = Vec::from_iter(report.json()["findings"][0].as_object().unwrap().keys().cloned());
    assert_eq!(
        sorted(fields),
        ["message", "name", "namespace", "reason", "remedy", "severity"]
    );

    let table = check_manifests(&objects, &[]).stdout;
    assert_has(
        &table,
        &[
            "SERVICE ",
            "SEVERITY",
            "default/protocol ",
            "PortProtocolMismatch",
            "protocol to UDP",
        ],
    );
    let healthy = &cases[0].objects;
    assert_eq!(
        check_manifests(healthy, &[]).stdout,
        "No finding in 1 Service without a selector.\n"
    );
    let denied = check_manifests(healthy, &["-o", "json", "--deny-cidr=192.0.2.0/24"]);
    assert_eq!(found(&denied), ["ok-mirrored error AddressNotAllowed"]);
    assert_eq!(run(&["check", "-f", "/nonexistent.yaml"]).code, 2);
}

#[test]
fn check_finds_in_manifests_what_needs_a_special_cluster() {
    let healthy = cases::all("10.96.0.77").remove(1).objects;
    let judge = |index: usize, field: &str, value: Value| {
        let mut objects = healthy.clone();
        *field
            .split('/')
            .fold(&mut objects[index], |object, field| &mut object[field]) = value;
        found(&check_manifests(&objects, &["-o", "json"]))
            .join(", ")
            .replace("ok-own-slice ", "")
    };
    assert_eq!(
        judge(0, "spec/ipFamilies", json!(["IPv4", "IPv6"])),
        "warning IPFamilyWithoutBackends"
    );
    assert_eq!(
        judge(
            0,
            "metadata/labels",
            json!({"service.kubernetes.io/service-proxy-name": "x"})
        ),
        "warning ServiceNotProxied"
    );
    assert_eq!(
        judge(1, "metadata/namespace", json!("other")),
        "error SliceInOtherNamespace"
    );
    assert_eq!(
        judge(1, "metadata", json!({"name": "postgres"})),
        "error SliceWithoutLabel"
    );
    for address in ["2001:db8::1", "db.example"] {
        assert_eq!(
            judge(1, "endpoints", json!([{"addresses": [address]}])),
            "error InvalidIPAddress",
            "{address}"
        );
    }
}

#[test]
fn check_and_explain_agree_and_no_remedy_takes_a_route_away() {
    let site = Site::shared();
    site.service("real", json!({"selector": {"app": "real"}, "ports": [{"port": 5432}]}));
    let cluster_ip = text(&site.get("services", "real")["spec"]["clusterIP"]).to_string();
    let cases = cases::all(&cluster_ip);
    cases
        .iter()
        .flat_map(|case| &case.objects)
        .for_each(|object| site.apply(object));
    let controller = site.start(&[]);
    site.settle(&controller);
    let report = site.check(&[]);
    assert_findings(&report, &cases);

    let names = Vec::from_iter(cases.iter().map(|case| case.name));
    let explained = site.command(&[&["explain", "-o", "json"], &names[..]].concat());
    assert_eq!(
        (explained.code, items(&explained.json()["items"]).len()),
        (0, cases.len())
    );
    for service in items(&explained.json()["items"]) {
        let mut checked = Vec::from(items(&report.json()["findings"]));
        checked.retain(|finding| finding["name"] == service["name"]);
        for finding in checked.iter_mut().filter_map(Value::as_object_mut) {
            finding.retain(|field, _| !field.starts_with("name"));
        }
        assert_eq!(service["findings"], json!(checked));
        if checked.is_empty() && !service["cause"].is_null() {
            assert_has(text(&service["cause"]["remedy"]), &["Nothing to do"]);
        }
    }

    // What worked is a ready IPv4 address, not a cluster IP, on the port `pg` of a Service that exists.
    let mut watch = RouteWatch::start(&site);
    let mut working = watch.routes();
    working.retain(|route| {
        route.contains(" 192.") && route.ends_with(" pg:5432") && names.contains(&route.split(' ').next().unwrap())
    });
    assert!(working.len() > 20, "{working:?}");
    // Some remedies come in two steps, the second of which is offered only when it is safe.
    for round in 0..2 {
        for finding in items(&site.check(&[]).json()["findings"]) {
            let case = cases.iter().find(|case| finding["name"] == case.name).unwrap();
            if !site.follow(finding) {
                assert!(round == 0 && !case.remedy.is_empty(), "{finding}");
                case.remedy.iter().for_each(|object| site.apply(object));
            }
        }
        site.settle(&controller);
    }
    assert_eq!(found(&site.check(&[])), NONE);
    for state in watch.replay() {
        assert_eq!(&working - &state, Routes::new());
    }
}

#[test]
fn check_finds_slices_that_lag_behind_and_protects_their_routes() {
    let site = Site::shared();
    let ports = json!({"ports": [{"name": "http", "port": 80}]});
    for service in ["current", "behind", "unmirrored"] {
        site.service(service, ports.clone());
        site.create(
            "endpoints",
            json!({"metadata": {"name": service}, "subsets": [subset("192.0.2.1", "http:80")]}),
        );
    }
    for service in ["orphan", "held"] {
        site.service(service, ports.clone());
    }
    site.plant(
        "current-1",
        json!({SERVICE_NAME: "current", MANAGED_BY: MANAGER}),
        "192.0.2.1",
    );
    site.plant(
        "behind-1",
        json!({SERVICE_NAME: "behind", MANAGED_BY: MANAGER}),
        "192.0.2.2",
    );
    site.plant(
        "orphan-1",
        json!({SERVICE_NAME: "orphan", MANAGED_BY: "gone.endpointslice-mirror"}),
        "192.0.2.3",
    );
    site.plant("held-1", json!({SERVICE_NAME: "held"}), "192.0.2.4");
    site.patch_metadata("endpointslices", "held-1", json!({"finalizers": ["example.com/hold"]}));
    site.delete("endpointslices", "held-1");

    let report = site.check(&[]);
    let expected = [
        "behind error StaleSlices",
        "held warning SliceTerminating",
        "orphan warning StaleSlices",
        "unmirrored error StaleSlices",
    ];
    assert_eq!(found(&report), expected);
    let field = |index: usize, field: &str| text(&report.json()["findings"][index][field]).to_string();
    assert_has(&field(0, "message"), &["lack 192.0.2.1:80", "still have 192.0.2.2:80"]);
    assert!(
        field(0, "remedy").starts_with("First put into the Endpoints whichever of 192.0.2.2:80"),
        "{}",
        field(0, "remedy")
    );
    assert!(field(2, "remedy").starts_with("First put into a slice of your own whichever of 192.0.2.3:80"));
    assert_eq!(explain(&site, "behind", &[])["findings"][0]["reason"], "StaleSlices");
    site.set(
        "unmirrored",
        &[subset("192.0.2.1", "http:80"), subset("192.0.2.1", "http:81")],
    );
    assert_has(&site.check(&["unmirrored"]).stdout, &["two ports of one name"]);

    let mut watch = RouteWatch::start(&site);
    let working = watch.routes();
    site.set("behind", &[subset("192.0.2.1 192.0.2.2", "http:80")]);
    site.plant("orphan-2", json!({SERVICE_NAME: "orphan"}), "192.0.2.3");
    site.delete("endpointslices", "orphan-1");
    site.plant("held-2", json!({SERVICE_NAME: "held"}), "192.0.2.4");
    site.patch_metadata("endpointslices", "held-1", json!({"finalizers": null}));
    site.settle(&site.start(&[]));
    assert_eq!(found(&site.check(&[])), NONE);
    assert!(watch.replay().iter().all(|state| working.is_subset(state)));
}

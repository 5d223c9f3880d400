//! From annotations, answers and verdicts to slices.

use crate::core::{
    mirror::{
        Decision, Facts, Lookups, Reason, Rules, Warning, Write,
        tests::{decode_endpoints, decode_service},
    },
    model::{
        DnsRecord, Endpoints, Key, LookupFailure, Manifest, Miss, Object, Query, Resolution, Service, Slice, Srv,
        Verdict,
        well_known::{ADDRESSES, BACKEND_RECORD, PROBE, ROLE, WITH_SELECTOR},
    },
};
use serde_json::{Value, json};
use std::{collections::HashMap, net::SocketAddr, sync::Arc, time::Instant};

struct Bench {
    rules: Rules,
    service: Service,
    endpoints: Option<Endpoints>,
    slices: Vec<Arc<Slice>>,
    names: HashMap<String, Resolution>,
    verdicts: HashMap<SocketAddr, Verdict>,
    warnings: Vec<Warning>,
    queries: Vec<String>,
    /// What was ready after each write of the last `sync`.
    steps: Vec<String>,
}

impl Lookups for Bench {
    fn resolution(&self, _: &Key, query: &Query) -> Option<&Resolution> {
        self.names.get(&*query.name)
    }

    fn verdict(&self, _: &Key, address: SocketAddr) -> Option<Verdict> {
        self.verdicts.get(&address).cloned()
    }
}

impl Bench {
    fn new(annotations: Value) -> Self {
        let mut rules = Rules {
            declared_addresses: true,
            probes: true,
            ..Rules::default()
        };
        rules.address_policy.everywhere.allow = vec!["10.0.0.0/16".parse().unwrap(), "fd00::/8".parse().unwrap()];
        Self {
            rules,
            service: decode_service(annotations, json!({})),
            endpoints: None,
            slices: Vec::new(),
            names: HashMap::new(),
            verdicts: HashMap::new(),
            warnings: Vec::new(),
            queries: Vec::new(),
            steps: Vec::new(),
        }
    }

    fn declare(&mut self, addresses: &str) {
        self.service = decode_service(json!({ADDRESSES: addresses}), json!({}));
    }

    /// Each word is an IP, or `priority:target:port`.
    fn answer(&mut self, name: &str, records: &str) {
        let record = |word: &str| match (word.parse(), &Vec::from_iter(word.split(':'))[..]) {
            (Ok(ip), _) => DnsRecord::Address(ip),
            (_, parts) => DnsRecord::Srv(Srv {
                priority: parts[0].parse().unwrap(),
                target: parts[1].into(),
                port: parts[2].parse().unwrap(),
            }),
        };
        let resolution = Resolution {
            records: records.split(' ').map(record).collect(),
            is_answered: true,
            ..Resolution::default()
        };
        self.names.insert(name.into(), resolution);
    }

    fn remove_name(&mut self, name: &str) {
        let resolution = self.names.entry(name.into()).or_default();
        resolution.is_missing = true;
        resolution.failure = Some(LookupFailure::NoSuchName);
    }

    /// Each word is an address and a port, with `!` before it if it fails.
    fn probe(&mut self, results: &str) {
        for word in results.split(' ') {
            let miss = Miss {
                cause: "connection refused".into(),
                is_unreachable: false,
                time: "2026-01-02T03:04:05.6Z".parse().unwrap(),
            };
            let verdict = match word.starts_with('!') {
                true => Verdict::Failing {
                    miss,
                    is_confirmed: true,
                },
                false => Verdict::Passing {
                    since: Instant::now(),
                    has_missed: false,
                },
            };
            self.verdicts
                .insert(word.trim_start_matches('!').parse().unwrap(), verdict);
        }
    }

    /// Carries out a plan, checks that a second one is empty, and returns the routes.
    fn sync(&mut self) -> String {
        self.steps.clear();
        for write in self.plan() {
            self.slices.retain(|slice| slice.key.name() != write.slice_name());
            if let Some(content) = write.after() {
                let (key, manager) = (Key::new("ns", "db"), self.rules.manager());
                let json = serde_json::to_string(&Manifest::new(&key, write.slice_name(), &manager, content));
                self.slices
                    .push(Arc::new(Object::<Slice>::decode(&json.unwrap()).unwrap().body));
            }
            self.steps.push(self.routes());
        }
        let warnings = self.warnings.clone();
        assert_eq!(self.plan(), []);
        self.warnings = warnings;
        self.routes()
    }

    fn plan(&mut self) -> Vec<Write> {
        let key = Key::new("ns", "db");
        let facts = Facts {
            key: &key,
            service: Some(&self.service),
            endpoints: self.endpoints.as_ref(),
            slices: &self.slices,
            lookups: self,
        };
        let decision = facts.decide(&self.rules);
        let writes = facts.plan(&decision, &[], &self.rules);
        let warnings = decision
            .warnings()
            .iter()
            .cloned()
            .chain(facts.ignored_annotations(&self.rules))
            .collect();
        let queries = match &decision {
            Decision::Mirrored(desired) => desired.checks.queries.iter().map(|it| it.name.to_string()).collect(),
            _ => Vec::new(),
        };
        self.warnings = warnings;
        self.queries = queries;
        writes
    }

    /// `!` is not serving, `~` is terminating, and `?` is not ready and nothing else.
    fn routes(&self) -> String {
        let mut routes = Vec::new();
        for content in self.slices.iter().map(|slice| &slice.content) {
            for endpoint in &content.endpoints {
                let mark = match (
                    endpoint.is_ready(),
                    endpoint.conditions.serving,
                    endpoint.conditions.terminating,
                ) {
                    (true, None, None) => "",
                    (false, Some(false), None) => "!",
                    (false, Some(true), Some(true)) => "~",
                    (false, Some(false), Some(true)) => "!~",
                    _ => "?",
                };
                let address =
                    |port: &crate::core::model::Port| (endpoint.address.ip().unwrap(), port.port.unwrap() as u16);
                routes.extend(content.ports.iter().map(|port| (SocketAddr::from(address(port)), mark)));
            }
        }
        routes.sort();
        Vec::from_iter(routes.iter().map(|(address, mark)| format!("{mark}{address}"))).join(" ")
    }

    fn record(&self) -> Value {
        serde_json::to_value(super::BackendRecord::of(&self.slices)).unwrap()
    }

    #[track_caller]
    fn warning(&self, reason: Reason) -> &str {
        let found = self.warnings.iter().find(|warning| warning.reason == reason);
        &found.unwrap_or_else(|| panic!("{:?}", self.warnings)).message
    }

    fn edit_slices(&mut self, edit: impl Fn(&mut Slice)) {
        for slice in &mut self.slices {
            edit(Arc::make_mut(slice));
        }
    }
}

const NAMED_PORT: &str = "tcpSocket: {port: http}";

fn with_subsets(annotations: Value, subsets: &[(&str, &str, u16)]) -> Bench {
    let subset = |(ips, name, port): &(&str, &str, u16)| {
        let addresses = Vec::from_iter(ips.split(' ').map(|ip| json!({"ip": ip})));
        json!({"addresses": addresses, "ports": [{"name": name, "port": port}]})
    };
    let json = json!({"metadata": {"name": "db"}, "subsets": Vec::from_iter(subsets.iter().map(subset))});
    Bench {
        endpoints: Some(decode_endpoints(json, "uid")),
        ..Bench::new(annotations)
    }
}

#[test]
fn health_belongs_to_an_address_and_its_probed_port() {
    let both = "10.0.0.1 10.0.0.2";
    let subsets = [
        (both, "http", 81),
        (both, "http", 82),
        ("10.0.0.1 10.0.0.3", "admin", 9),
    ];
    let mut bench = with_subsets(json!({PROBE: NAMED_PORT}), &subsets);
    bench.probe("!10.0.0.1:81 10.0.0.1:82 10.0.0.2:81 !10.0.0.2:82");
    let expected = "!10.0.0.1:9 !10.0.0.1:81 10.0.0.1:82 10.0.0.2:81 !10.0.0.2:82 10.0.0.3:9";
    assert_eq!(bench.sync(), expected);
    assert!(
        bench
            .warning(Reason::NotProbed)
            .contains("10.0.0.3: it has no port named http")
    );
    assert!(
        bench
            .warning(Reason::ProbeFailed)
            .contains("10.0.0.2:82: connection refused")
    );
    bench.verdicts.clear();
    assert_eq!(bench.plan(), [], "a new leader goes on from the slices");
}

#[test]
fn each_family_fails_open_on_its_own() {
    let mut bench = Bench::new(json!({ADDRESSES: "10.0.0.1 10.0.0.2 fd00::1 fd00::2", PROBE: "tcp"}));
    bench.sync();
    bench.probe("10.0.0.1:80 !10.0.0.2:80 ![fd00::1]:80 ![fd00::2]:80");
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80 [fd00::1]:80 [fd00::2]:80");
    assert!(
        bench
            .warning(Reason::AllProbesFailed)
            .starts_with("No IPv6 address passes")
    );
}

#[test]
fn a_verdict_outranks_the_record_and_a_failure_keeps_its_time() {
    let mut bench = Bench::new(json!({ADDRESSES: "10.0.0.1 10.0.0.2", PROBE: "tcp"}));
    bench.probe("10.0.0.1:80 !10.0.0.2:80");
    bench.sync();
    assert_eq!(
        bench.record()["failingSince"],
        json!({"10.0.0.2": "2026-01-02T03:04:05Z"})
    );
    let forged = r#"{"failing":{"10.0.0.1":"a","10.0.0.2":"b"},"failingSince":{"10.0.0.2":"2020-01-01T00:00:00Z"}}"#;
    bench.edit_slices(|slice| slice.content.annotations = [(BACKEND_RECORD, forged)].into_iter().collect());
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:80");
    let expected =
        json!({"failing": {"10.0.0.2": "connection refused"}, "failingSince": {"10.0.0.2": "2020-01-01T00:00:00Z"}});
    assert_eq!(bench.record(), expected);
}

#[test]
fn a_record_of_format_2_is_no_reason_to_write() {
    let mut bench = Bench::new(json!({ADDRESSES: "db.example", PROBE: "tcp"}));
    bench.answer("db.example", "10.0.0.1");
    bench.sync();
    let record = r#"{"names":{"db.example":["10.0.0.1"]},"failing":{"10.0.0.1":"connection refused"}}"#;
    bench.edit_slices(|slice| slice.content.annotations = [(BACKEND_RECORD, record)].into_iter().collect());
    bench.names.clear();
    assert_eq!(bench.plan(), []);
    bench.answer("db.example", "10.0.0.1");
    bench.probe("!10.0.0.1:80");
    assert_eq!(bench.plan(), []);
}

#[test]
fn a_record_cannot_add_addresses() {
    let mut bench = Bench::new(json!({ADDRESSES: "db.example"}));
    bench.answer("db.example", "10.0.0.1");
    bench.sync();
    let many = Vec::from_iter((1..250).map(|host| format!("10.0.0.{host}")));
    let record = json!({"names": {"db.example": many}}).to_string();
    bench.edit_slices(|slice| slice.content.annotations = [(BACKEND_RECORD, record.as_str())].into_iter().collect());
    bench.names.clear();
    assert_eq!(bench.sync(), "10.0.0.1:80");
}

#[test]
fn a_name_without_an_answer_since_the_takeover_brings_back_what_its_slices_have_lost() {
    let mut bench = Bench::new(json!({ADDRESSES: "db.example"}));
    bench.answer("db.example", "10.0.0.1");
    bench.sync();
    bench.answer("db.example", "10.0.0.2");
    bench.names.get_mut("db.example").unwrap().is_answered = false;
    let routes = bench.sync();
    assert!(routes.contains("10.0.0.1") && routes.contains("10.0.0.2"), "{routes}");
}

#[test]
fn the_policy_applies_before_the_cap() {
    let mut bench = Bench::new(json!({ADDRESSES: "db.example"}));
    let denied = Vec::from_iter((1..=30).map(|host| format!("9.0.0.{host}"))).join(" ");
    bench.answer("db.example", &format!("{denied} 10.0.0.1"));
    assert_eq!(bench.sync(), "10.0.0.1:80");
    assert!(bench.warning(Reason::AddressNotAllowed).contains("9.0.0.1"));
}

#[test]
fn a_misspelt_name_keeps_the_routes_as_left_over_until_it_is_corrected() {
    for misspelt in ["- bd.example", "- {srv: _bd._tcp.example}"] {
        let mut bench = Bench::new(json!({ADDRESSES: "db.example 10.0.0.9"}));
        bench.answer("db.example", "10.0.0.1");
        bench.sync();
        bench.declare(&format!("{misspelt}\n- 10.0.0.9"));
        bench.remove_name("bd.example");
        bench.remove_name("_bd._tcp.example");
        assert_eq!(bench.sync(), "10.0.0.1:80 10.0.0.9:80");
        assert_eq!(bench.record()["leftOver"].as_array().unwrap().len(), 1);
        // An IP that is removed meanwhile does not become left over too.
        bench.declare(misspelt);
        assert_eq!(bench.sync(), "10.0.0.1:80");
        bench.declare("new.example");
        assert_eq!(bench.sync(), "10.0.0.1:80");
        bench.answer("new.example", "10.0.0.2");
        assert_eq!(bench.sync(), "10.0.0.2:80");
        assert_eq!(bench.record(), json!({"names": {"new.example": ["10.0.0.2"]}}));
    }
}

#[test]
fn the_list_gives_each_backend_its_own_fields() {
    let list = "# brokers\n- 10.0.0.1\n- 10.0.0.2:81\n- '[fd00::1]:82'\n- fd00::2\n- DB.example.:83\n\
                - {address: 10.0.0.3, hostname: kafka-0, zone: a, nodeName: vm.example}\n\
                - {address: 10.0.0.4, drain: true}\n- address: 10.0.0.5\n  backup: true\n  ports: {http: 84}\n";
    for text in [list.to_string(), list.replace('\n', "\r\n")] {
        let mut bench = Bench::new(json!({ADDRESSES: text}));
        bench.answer("db.example", "10.0.0.6");
        let expected =
            "10.0.0.1:80 10.0.0.2:81 10.0.0.3:80 ~10.0.0.4:80 !10.0.0.5:84 10.0.0.6:83 [fd00::1]:82 [fd00::2]:80";
        assert_eq!(bench.sync(), expected);
        let mut endpoints = bench.slices.iter().flat_map(|slice| &slice.content.endpoints);
        let broker = endpoints
            .find(|endpoint| endpoint.address.hostname() == "kafka-0")
            .unwrap();
        assert_eq!(broker.address.node_name(), "vm.example");
        assert_eq!(broker.placement.as_ref().unwrap().zone.as_deref(), Some("a"));
    }
}

#[test]
fn own_ports_replace_some_of_the_services_and_null_leaves_one_out() {
    let list = "[{address: 10.0.0.1, ports: {http: 8080}}, {address: 10.0.0.2, ports: {http: 80, admin: null}}]";
    let ports = json!([{"name": "http", "port": 80, "targetPort": "web"}, {"name": "admin", "port": 9}]);
    let mut bench = Bench::new(json!({}));
    bench.service = decode_service(json!({ADDRESSES: list}), json!({"ports": ports}));
    assert_eq!(bench.sync(), "10.0.0.1:9 10.0.0.1:8080 10.0.0.2:80");
}

#[test]
fn each_mistake_in_the_list_is_named() {
    for (text, named) in [
        ("10.0.0.1:81", "YAML list"),
        ("[]", "0 entries"),
        ("- {adress: 10.0.0.1}", "adress"),
        ("- {drain: true}", "exactly one of address and srv"),
        ("- 10.0.0.1:0", "from 1 to 65535"),
        ("- http://db.example", "URLs"),
        ("- [fd00::1]:80", "needs quotes"),
        ("- {address: 10.0.0.1, weight: 2}", "no weights"),
        ("- {address: 10.0.0.1, port: 81}", "HOST:PORT"),
        ("- {address: '10.0.0.1:81', ports: {http: 82}}", "both a port"),
        ("- {address: 10.0.0.1, ports: {htp: 82}}", "no port named \"htp\""),
        (
            "- {address: 10.0.0.1, ports: {http: null}}",
            "none of the Service's ports",
        ),
        ("- {address: 10.0.0.1, hostname: Kafka_0}", "the hostname"),
        ("- {address: 10.0.0.1, hold: 5m}", "are for names"),
        ("- {address: db.example, hold: 5}", "such as 90s"),
        ("- {address: db.example, whenMissing: ignore}", "ignore"),
        ("- {srv: _a._tcp.example, portName: htp}", "no port named"),
    ] {
        let mut bench = Bench::new(json!({ADDRESSES: text}));
        assert_eq!(bench.plan(), []);
        let message = bench.warning(Reason::InvalidAnnotation);
        assert!(message.contains(named), "{text}: {message}");
    }
}

#[test]
fn a_backup_in_another_slice_takes_over_and_gives_back_without_a_gap() {
    let mut bench = Bench::new(json!({ADDRESSES: "[10.0.0.1, {address: '10.0.0.2:81', backup: true}]", PROBE: "tcp"}));
    bench.probe("10.0.0.1:80 10.0.0.2:81");
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.2:81");
    bench.probe("!10.0.0.1:80");
    bench.sync();
    assert_eq!(bench.steps, ["10.0.0.1:80 10.0.0.2:81", "!10.0.0.1:80 10.0.0.2:81"]);
    bench.probe("10.0.0.1:80");
    bench.sync();
    assert_eq!(bench.steps, ["10.0.0.1:80 10.0.0.2:81", "10.0.0.1:80 !10.0.0.2:81"]);
    assert!(bench.warning(Reason::ProbeRecovered).contains("10.0.0.1"));
}

#[test]
fn a_backup_is_ready_first_even_if_its_slice_must_wait_for_the_other() {
    let backup = "{address: 10.0.0.9, backup: true}";
    let annotations = |list: &str| json!({ADDRESSES: format!("[{list}, {backup}]"), PROBE: "tcp"});
    let mut bench = Bench::new(annotations("'10.0.0.1:81', 10.0.0.2"));
    bench.probe("10.0.0.1:81 !10.0.0.2:80 !10.0.0.2:81 10.0.0.9:80");
    bench.sync();
    bench.service = decode_service(annotations("'10.0.0.2:81'"), json!({}));
    assert_eq!(bench.sync(), "!10.0.0.2:81 10.0.0.9:80");
    for step in &bench.steps {
        assert!(
            step.split(' ').any(|route| !route.starts_with('!')),
            "{:?}",
            bench.steps
        );
    }
}

#[test]
fn a_primary_is_never_doubled_and_its_replicas_are_no_trouble() {
    let mut bench = Bench::new(json!({ADDRESSES: "[10.0.0.1, '10.0.0.2:81']", PROBE: "tcp", ROLE: "primary"}));
    assert_eq!(bench.sync(), "!10.0.0.1:80 !10.0.0.2:81");
    bench.probe("!10.0.0.1:80 10.0.0.2:81");
    assert_eq!(
        (bench.sync().as_str(), bench.warnings.len()),
        ("!10.0.0.1:80 10.0.0.2:81", 0)
    );
    bench.probe("10.0.0.1:80");
    assert_eq!(bench.sync(), "!10.0.0.1:80 10.0.0.2:81");
    assert!(bench.warning(Reason::SeveralPrimaries).contains("10.0.0.1"));
    bench.probe("!10.0.0.2:81");
    bench.sync();
    assert_eq!(bench.steps, ["!10.0.0.1:80 !10.0.0.2:81", "10.0.0.1:80 !10.0.0.2:81"]);
}

#[test]
fn a_drained_address_of_a_name_serves_while_it_passes() {
    let mut bench = Bench::new(json!({ADDRESSES: "[db.example, {address: 10.0.0.1, drain: true}]", PROBE: "tcp"}));
    bench.answer("db.example", "10.0.0.1 10.0.0.2");
    bench.probe("10.0.0.1:80 10.0.0.2:80");
    assert_eq!(bench.sync(), "~10.0.0.1:80 10.0.0.2:80");
    bench.probe("!10.0.0.1:80");
    assert_eq!(bench.sync(), "!~10.0.0.1:80 10.0.0.2:80");
}

#[test]
fn a_bare_ip_drains_it_on_whichever_port_a_name_gives_it() {
    let mut bench = Bench::new(json!({ADDRESSES: "['db.example:81', {address: 10.0.0.1, drain: true}]"}));
    bench.answer("db.example", "10.0.0.1 10.0.0.2");
    assert_eq!(bench.sync(), "~10.0.0.1:81 10.0.0.2:81");
}

#[test]
fn a_backup_stands_by_for_an_address_that_is_not_probed() {
    let list = "[{address: 10.0.0.1, ports: {http: null}}, {address: 10.0.0.2, backup: true, ports: {admin: null}}]";
    let ports = json!([{"name": "http", "port": 80}, {"name": "admin", "port": 9}]);
    let mut bench = Bench::new(json!({}));
    bench.service = decode_service(json!({ADDRESSES: list, PROBE: NAMED_PORT}), json!({"ports": ports}));
    bench.probe("10.0.0.2:80");
    assert_eq!(bench.sync(), "10.0.0.1:9 !10.0.0.2:80");
}

#[test]
fn unusable_srv_records_are_a_failure_and_a_priority_without_addresses_does_not_count() {
    let mut bench = Bench::new(json!({ADDRESSES: "[10.0.0.9, {srv: _web._tcp.example}]"}));
    bench.answer("_web._tcp.example", "1:a.example:80 2:b.example:80");
    bench.remove_name("a.example");
    bench.answer("b.example", "10.0.0.2");
    assert_eq!(bench.sync(), "10.0.0.2:80 10.0.0.9:80");
    bench.answer("_web._tcp.example", "1:b.example:0 1:10.0.0.3:80");
    assert_eq!(bench.sync(), "10.0.0.2:80 10.0.0.9:80");
    assert!(bench.warning(Reason::LookupFailed).contains("none of its SRV records"));
}

#[test]
fn srv_records_give_targets_ports_and_backups_and_a_move_leaves_no_gap() {
    let mut bench = Bench::new(json!({ADDRESSES: "- {srv: _web._tcp.example, whenMissing: drop}"}));
    bench.answer("_web._tcp.example", "1:a.example:81 2:b.example:82");
    bench.answer("a.example", "10.0.0.1");
    bench.answer("b.example", "10.0.0.2");
    assert_eq!(bench.sync(), "10.0.0.1:81 !10.0.0.2:82");
    let known = std::mem::take(&mut bench.names);
    assert_eq!(bench.plan(), [], "a new leader goes on from the slices");

    bench.names = known;
    bench.answer("_web._tcp.example", "1:c.example:83");
    assert_eq!(bench.sync(), "10.0.0.1:81 !10.0.0.2:82");
    bench.answer("c.example", "10.0.0.3");
    assert_eq!(bench.sync(), "10.0.0.3:83");
    assert_eq!(bench.queries, ["_web._tcp.example", "c.example"]);

    bench.names.get_mut("_web._tcp.example").unwrap().failure = Some(LookupFailure::Error("down".into()));
    assert_eq!(bench.sync(), "10.0.0.3:83");
    bench.remove_name("_web._tcp.example");
    assert_eq!((bench.sync().as_str(), bench.warnings.len()), ("", 0));
}

#[test]
fn the_policy_limits_ports_names_and_headers() {
    let list = "[10.0.0.1, '10.0.0.2:22', other.test, {srv: _web._tcp.example}]";
    let probe = "httpGet: {port: http, httpHeaders: [{name: Authorization, value: x}]}";
    let mut bench = Bench::new(json!({ADDRESSES: list, PROBE: probe}));
    let policy = json!({"allow-ports": ["80-89"], "allow-names": ["*.example"], "probe-headers": false});
    bench.rules.address_policy.by_namespace = serde_json::from_value(json!({"n*": policy})).unwrap();
    bench.answer("_web._tcp.example", "1:a.example:81 1:b.test:81");
    bench.answer("a.example", "10.0.0.3");
    assert_eq!(bench.sync(), "10.0.0.1:80 10.0.0.3:81");
    assert_eq!(bench.queries, ["_web._tcp.example", "a.example"]);
    assert!(
        bench
            .warning(Reason::NameNotAllowed)
            .ends_with(r#""b.test", "other.test""#)
    );
    assert!(bench.warning(Reason::PortNotAllowed).contains("22"));
    assert!(bench.warning(Reason::NotProbed).contains("httpHeaders"));

    bench.service = decode_service(
        json!({ADDRESSES: "10.0.0.1 10.0.0.4", PROBE: "tcpSocket: {port: 22}", ROLE: "replica"}),
        json!({}),
    );
    assert_eq!(bench.sync(), "10.0.0.1:80 !10.0.0.4:80");
    assert!(bench.warning(Reason::NotProbed).contains("refuses the port 22"));
}

#[test]
fn with_selector_adds_to_the_pods_and_ignores_their_endpoints() {
    let mut bench = with_subsets(json!({}), &[("10.0.9.9", "http", 80)]);
    let spec = json!({"selector": {"app": "web"}});
    bench.service = decode_service(json!({ADDRESSES: "10.0.0.1", WITH_SELECTOR: "true"}), spec.clone());
    assert_eq!((bench.sync().as_str(), bench.warnings.len()), ("10.0.0.1:80", 0));
    bench.service = decode_service(json!({ADDRESSES: "10.0.0.1"}), spec);
    assert_eq!(bench.sync(), "");
    assert!(
        bench
            .warning(Reason::AnnotationIgnored)
            .contains("with-selector: \"true\"")
    );
}

#[test]
fn annotations_without_effect_say_what_to_write() {
    let selector = json!({"selector": {"app": "web"}});
    for (annotations, spec, advice) in [
        (
            json!({"endpointslice-mirror/probes": "tcp"}),
            json!({}),
            "Write endpointslice-mirror/probe",
        ),
        (
            json!({"endpointslice-mirror/Address": "a"}),
            json!({}),
            "Write endpointslice-mirror/addresses",
        ),
        (
            json!({"endpointslice-mirror/x": "a"}),
            json!({}),
            "are addresses, probe",
        ),
        (
            json!({"endpointslice-mirror/instance": "a"}),
            json!({}),
            "Make it a label",
        ),
        (json!({PROBE: "tcp"}), selector.clone(), "readinessProbe"),
        (
            json!({ADDRESSES: "10.0.0.1", WITH_SELECTOR: "yes"}),
            selector,
            "Write \"true\"",
        ),
        (
            json!({ADDRESSES: "10.0.0.1"}),
            json!({"type": "ExternalName"}),
            "Make its type ClusterIP",
        ),
        (
            json!({ADDRESSES: "10.0.0.1", ROLE: "primary"}),
            json!({}),
            "Add endpointslice-mirror/probe",
        ),
    ] {
        let mut bench = Bench::new(json!({}));
        bench.service = decode_service(annotations, spec);
        bench.plan();
        let message = bench.warning(Reason::AnnotationIgnored);
        assert!(message.contains(advice), "{message}");
    }
    let mut bench = Bench::new(json!({ADDRESSES: "10.0.0.1", PROBE: "tcp"}));
    bench.rules.probes = false;
    bench.plan();
    assert!(bench.warning(Reason::AnnotationIgnored).ends_with("is given --probes"));
}

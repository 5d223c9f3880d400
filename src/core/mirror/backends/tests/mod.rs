//! From annotations, answers and verdicts to slices.

mod annotations;
mod names;
mod policy;
mod readiness;
mod record;

use crate::core::{
    mirror::{
        Decision, Facts, Lookups, Reason, Rules, Warning, Write,
        tests::{decode_endpoints, decode_service, decode_slice},
    },
    model::{
        DnsRecord, Endpoints, Key, LookupFailure, Miss, Query, Resolution, Service, Slice, Srv, Verdict,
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
                self.slices.push(decode_slice(write.slice_name(), content, &self.rules));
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

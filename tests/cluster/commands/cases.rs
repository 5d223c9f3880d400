//! Services that are healthy, or broken in one way each. Every case has objects of its own name.

use crate::rig::*;

pub struct Case {
    pub name: &'static str,
    pub objects: Vec<Value>,
    /// `severity reason`, in the order of the output.
    pub findings: Vec<&'static str>,
    pub mentions: Vec<&'static str>,
    /// What a remedy without a command tells the user to do, as objects to apply.
    pub remedy: Vec<Value>,
}

/// Overlays objects field by field.
fn with(mut object: Value, changes: Value) -> Value {
    let Value::Object(fields) = changes else { return changes };
    for (field, change) in fields {
        object[&field] = with(object[&field].take(), change);
    }
    object
}

fn service(spec: Value) -> Value {
    with(
        json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"name": "pg", "port": 5432}]}}),
        json!({"spec": spec}),
    )
}

fn endpoints(subsets: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "Endpoints", "subsets": subsets})
}

fn backends(ips: &str) -> Value {
    endpoints(&[subset(ips, "pg:5432")])
}

/// `$` stands for the name of the case.
fn slice(ips: &str, changes: Value) -> Value {
    let endpoint =
        |ip: &str| json!({"addresses": [ip.trim_start_matches('!')], "conditions": {"ready": !ip.starts_with('!')}});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "$-1", "labels": {SERVICE_NAME: "$"}},
        "ports": [{"name": "pg", "port": 5432}], "endpoints": Vec::from_iter(ips.split_whitespace().map(endpoint)),
    });
    with(slice, changes)
}

fn second(ips: &str, changes: Value) -> Value {
    with(slice(ips, changes), json!({"metadata": {"name": "$-2"}}))
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn named(name: &str, objects: &[Value]) -> Vec<Value> {
    let name_one = |object: &Value| {
        let object = with(json!({"metadata": {"name": "$"}}), object.clone());
        serde_json::from_str(&object.to_string().replace('$', name)).unwrap()
    };
    objects.iter().map(name_one).collect()
}

fn case(name: &'static str, spec: Value, others: &[Value]) -> Case {
    let objects = named(name, &[&[service(spec)], others].concat());
    Case {
        name,
        objects,
        findings: Vec::new(),
        mentions: Vec::new(),
        remedy: Vec::new(),
    }
}

fn plain(name: &'static str, others: &[Value]) -> Case {
    case(name, json!({}), others)
}

impl Case {
    fn finds(mut self, finding: &'static str, mentions: &[&'static str]) -> Self {
        self.findings.push(finding);
        self.mentions.extend(mentions);
        self
    }

    fn remedy(self, objects: &[Value]) -> Self {
        Self {
            remedy: named(self.name, objects),
            ..self
        }
    }
}

const A: &str = "192.0.2.10";
const B: &str = "192.0.2.99";
const HEADLESS: &str = "service.kubernetes.io/headless";
const PROXY_NAME: &str = "service.kubernetes.io/service-proxy-name";

/// `cluster_ip` is that of the Service `real`.
pub fn all(cluster_ip: &str) -> Vec<Case> {
    [
        healthy(),
        without_addresses(),
        ports(),
        slices(),
        addresses(cluster_ip),
        two_sources(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn healthy() -> Vec<Case> {
    let own = slice(A, json!({}));
    let lock = json!({"metadata": {"annotations": {"config": "{}"}}});
    vec![
        plain("ok-mirrored", &[backends("192.0.2.10 !192.0.2.11")]),
        plain("ok-own-slice", &[slice("", json!({"endpoints": [{"addresses": [A]}]}))]),
        plain(
            "ok-skip-mirror",
            &[with(backends(B), labels(json!({SKIP_MIRROR: "true"}))), own.clone()],
        ),
        plain("ok-empty-endpoints", &[endpoints(&[]), own]),
        plain("ok-other-number", &[endpoints(&[subset(A, "pg:6432 metrics:9187")])]),
        case(
            "ok-target",
            json!({"ports": [{"name": "pg", "port": 80, "targetPort": 5432}]}),
            &[backends(A)],
        ),
        case(
            "ok-external-name",
            json!({"type": "ExternalName", "externalName": "db.example"}),
            &[],
        ),
        case("ok-selector", json!({"selector": {"app": "db"}}), &[]),
        case(
            "ok-headless",
            json!({"clusterIP": "None"}),
            &[slice(A, labels(json!({HEADLESS: ""})))],
        ),
        case(
            "ok-only-state",
            json!({"clusterIP": "None", "ports": []}),
            &[with(endpoints(&[]), lock)],
        ),
    ]
}

fn without_addresses() -> Vec<Case> {
    let annotated = |key: &str| with(backends(A), json!({"metadata": {"annotations": {key: "true"}}}));
    let unlabelled = |mut slice: Value| {
        slice["metadata"]["labels"] = json!({});
        slice
    };
    let own = [slice(A, json!({}))];
    vec![
        plain("nothing", &[]).finds("error NoEndpoints", &[]).remedy(&own),
        plain(
            "misnamed",
            &[with(backends(A), json!({"metadata": {"name": "$-endpoints"}}))],
        )
        .finds("error NoEndpoints", &["misnamed-endpoints"])
        .remedy(&[backends(A)]),
        plain("empty", &[endpoints(&[])])
            .finds("error NoAddresses", &[])
            .remedy(&[backends(A)]),
        plain("empty-slice", &[slice("", json!({}))])
            .finds("error NoAddresses", &["empty-slice-1"])
            .remedy(&own),
        plain("skip-label", &[with(backends(A), labels(json!({SKIP_MIRROR: "true"})))])
            .finds("error SkipMirrorLabel", &[]),
        plain("skip-annotation", &[annotated(SKIP_MIRROR)]).finds("error SkipMirrorAnnotation", &[]),
        plain("lock", &[annotated(LEADER)]).finds("error LeaderAnnotation", &[]),
        plain("no-label", &[unlabelled(slice(A, json!({})))])
            .finds("error SliceWithoutLabel", &["no-label-1", SERVICE_NAME]),
        plain("one-label", &[slice(A, json!({})), unlabelled(second(B, json!({})))])
            .finds("warning SliceWithoutLabel", &["one-label-2"]),
        plain("prefixed", &[slice(A, labels(json!({SERVICE_NAME: "fixed"})))])
            .finds("error SliceMislabelled", &["names fixed"]),
    ]
}

fn ports() -> Vec<Case> {
    let two_ports = json!({"ports": [{"name": "pg", "port": 5432}, {"name": "admin", "port": 80}]});
    let dns = |protocol: &str| json!({"ports": [{"name": "dns", "port": 53, "protocol": protocol}]});
    let targeted = json!({"ports": [{"name": "pg", "port": 5432, "targetPort": 6432}]});
    vec![
        case("port-name", two_ports, &[backends(A)])
            .finds(
                "error PortNameMismatch",
                &["admin:80/TCP", "pg:5432/TCP", r#"add a port with the name "admin""#],
            )
            .remedy(&[endpoints(&[subset(A, "pg:5432 admin:80")])]),
        plain("port-unnamed", &[endpoints(&[subset(A, ":6432")])])
            .finds("error PortNameMismatch", &[r#"give the port 6432/TCP the name "pg""#])
            .remedy(&[endpoints(&[subset(A, "pg:6432")])]),
        case(
            "port-headless",
            json!({"clusterIP": "None"}),
            &[endpoints(&[subset(A, "sql:5432")])],
        )
        .finds("warning PortNameMismatch", &["SRV"])
        .remedy(&[endpoints(&[subset(A, "sql:5432 pg:5432")])]),
        plain("no-ports", &[slice(A, json!({"ports": []}))])
            .finds("error PortNameMismatch", &[])
            .remedy(&[slice(A, json!({}))]),
        case("protocol", dns("UDP"), &[endpoints(&[subset(A, "dns:53")])])
            .finds("error PortProtocolMismatch", &["53/UDP", "53/TCP"])
            .remedy(&[endpoints(&[with(subset(A, ""), dns("UDP"))])]),
        plain("no-number", &[slice(A, json!({"ports": [{"name": "pg"}]}))])
            .finds("error PortWithoutNumber", &[])
            .remedy(&[slice(A, json!({}))]),
        plain(
            "unmatched",
            &[endpoints(&[subset(A, "pg:5432"), subset(B, "sql:5432")])],
        )
        .finds("warning UnmatchedPorts", &[B])
        .remedy(&[backends("192.0.2.10 192.0.2.99")]),
        case("target", targeted, &[backends(A)])
            .finds("warning TargetPortIgnored", &["6432", "port 5432"])
            .remedy(&[service(json!({}))]),
    ]
}

fn slices() -> Vec<Case> {
    let ipv4 = json!({"ipFamilies": ["IPv4"]});
    vec![
        plain("headless-label", &[with(backends(A), labels(json!({HEADLESS: ""})))])
            .finds("error SliceNotProxied", &[HEADLESS]),
        Case {
            objects: named(
                "hidden",
                &[with(service(json!({})), labels(json!({HEADLESS: ""}))), backends(A)],
            ),
            ..plain("hidden", &[])
        }
        .finds("error ServiceNotProxied", &[HEADLESS]),
        plain(
            "proxy-label",
            &[slice(A, json!({})), second(B, labels(json!({PROXY_NAME: "other"})))],
        )
        .finds("warning SliceNotProxied", &["proxy-label-2"]),
        plain("fqdn", &[slice("db.example.com", json!({"addressType": "FQDN"}))])
            .finds("error FQDNSlice", &[])
            .remedy(&[second(A, json!({})), slice("", json!({"addressType": "FQDN"}))]),
        case("family", ipv4, &[backends("2001:db8::1")])
            .finds("error IPFamilyMismatch", &["IPv6"])
            .remedy(&[backends(A)]),
    ]
}

fn addresses(cluster_ip: &str) -> Vec<Case> {
    let listed = |endpoints: Value| slice("", json!({"endpoints": endpoints}));
    let both = [slice("192.0.2.10 192.0.2.99", json!({}))];
    let ready = json!({"ready": true});
    let hinted = |ip: &str| json!({"addresses": [ip], "conditions": ready, "hints": {"forZones": [{"name": "a"}]}});
    vec![
        case(
            "not-ready",
            json!({"publishNotReadyAddresses": true}),
            &[backends("!192.0.2.10")],
        )
        .finds("error NoReadyAddress", &["publishNotReadyAddresses"])
        .remedy(&[backends(A)]),
        plain(
            "draining",
            &[listed(
                json!([{"addresses": [A], "conditions": {"ready": false, "terminating": true}}]),
            )],
        )
        .finds("warning OnlyTerminatingAddresses", &[])
        .remedy(&[second(B, json!({}))]),
        plain("undecided", &[slice(A, json!({})), second("!192.0.2.10", json!({}))])
            .finds("warning ConflictingReadiness", &["undecided-2"])
            .remedy(&[second(A, json!({}))]),
        plain("extra", &[listed(json!([{"addresses": [A, B], "conditions": ready}]))])
            .finds("warning ExtraAddresses", &[B])
            .remedy(&both),
        plain(
            "hints",
            &[listed(json!([hinted(A), {"addresses": [B], "conditions": ready}]))],
        )
        .finds("warning IncompleteHints", &[B])
        .remedy(&[listed(json!([hinted(A), hinted(B)]))]),
        plain("chained", &[backends(cluster_ip)])
            .finds("error ClusterIPBackend", &["/real"])
            .remedy(&[backends(A)]),
        case(
            "outside",
            json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"}),
            &[backends(A)],
        )
        .finds("error LocalPolicyWithoutNode", &["from outside"]),
        case(
            "inside",
            json!({"internalTrafficPolicy": "Local"}),
            &[slice(A, json!({}))],
        )
        .finds("error LocalPolicyWithoutNode", &["internalTrafficPolicy"]),
    ]
}

fn two_sources() -> Vec<Case> {
    let operators = slice(A, labels(json!({MANAGED_BY: "db-operator.example.com"})));
    let from_selector = slice(A, labels(json!({MANAGED_BY: "endpointslice-controller.k8s.io"})));
    let both = slice(
        "192.0.2.10 192.0.2.99",
        labels(json!({MANAGED_BY: "db-operator.example.com"})),
    );
    vec![
        plain("leftover", &[backends(B), operators.clone()])
            .finds(
                "warning LeftoverEndpoints",
                &[A, B, "leftover-1", "db-operator.example.com"],
            )
            .remedy(&[both]),
        plain("copied", &[backends(A), operators]).finds("warning LeftoverEndpoints", &[]),
        plain("old-copy", &[backends(A), from_selector.clone()]).finds("warning ForeignSlice", &["old-copy-1"]),
        plain("old-only", &[from_selector])
            .finds("warning ForeignSlice", &["old-only-1"])
            .remedy(&[second(A, json!({}))]),
    ]
}

//! A namespace for one test.

use super::*;
use std::sync::{Arc, LazyLock};

#[derive(Clone)]
pub struct Site {
    pub plane: Arc<Plane>,
    pub namespace: String,
    /// On the shared control plane, controllers must keep to their namespace.
    shared: bool,
}

impl Site {
    pub fn shared() -> Self {
        static PLANE: LazyLock<Arc<Plane>> = LazyLock::new(|| Arc::new(Plane::boot(true, &[])));
        Self::on(PLANE.clone(), true)
    }

    /// With a control plane of its own, for what concerns a whole cluster.
    pub fn alone() -> Self {
        Self::alone_with(&[])
    }

    pub fn alone_with(server_flags: &[&str]) -> Self {
        Self::on(Arc::new(Plane::boot(true, server_flags)), false)
    }

    pub fn neighbour(&self) -> Self {
        Self::on(self.plane.clone(), self.shared)
    }

    fn on(plane: Arc<Plane>, shared: bool) -> Self {
        let namespace = format!("test-{:08x}", fastrand::u32(..));
        plane.api.call(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": namespace, "labels": {"site": namespace}}}),
        );
        Self {
            plane,
            namespace,
            shared,
        }
    }

    /// Later flags override earlier ones.
    pub fn launch(&self, flags: &[&str]) -> Controller {
        let kubeconfig = self.plane.kubeconfig("ours");
        let confined = ["--namespace", &self.namespace].into_iter().filter(|_| self.shared);
        Controller::launch(&Vec::from_iter(
            ["--kubeconfig", &kubeconfig]
                .into_iter()
                .chain(confined)
                .chain(flags.iter().copied()),
        ))
    }

    pub fn start(&self, flags: &[&str]) -> Controller {
        let controller = self.launch(flags);
        controller.await_log("caches are synced");
        controller
    }

    pub fn command(&self, arguments: &[&str]) -> Run {
        run(&[
            arguments,
            &["--kubeconfig", &self.plane.kubeconfig("ours"), "-n", &self.namespace],
        ]
        .concat())
    }

    pub fn kubectl(&self, arguments: &[&str]) -> String {
        let mut kubectl = std::process::Command::new(program("kubectl"));
        kubectl.args([
            "--kubeconfig",
            &self.plane.kubeconfig("admin"),
            "--cache-dir",
            &self.plane.scratch.path("cache"),
        ]);
        let run = Run::of(kubectl.args(["-n", &self.namespace]).args(arguments));
        assert_eq!(run.code, 0, "{}", run.stderr);
        run.stdout
    }

    pub fn minor_version(&self) -> u32 {
        text(&self.plane.api.call("GET", "/version", &Value::Null)["minor"])
            .trim_end_matches('+')
            .parse()
            .unwrap()
    }

    /// In 1.25 the built-in still takes each subset by itself.
    pub fn built_in_merges_subsets(&self) -> bool {
        self.minor_version() > 25
    }

    /// From 1.36 on, servers refuse IPs with leading zeros and IPv4-mapped ones. Those then become `regular`.
    pub fn spelt<'a>(&self, irregular: &'a str, regular: &'a str) -> &'a str {
        let endpoints = json!({"metadata": {"name": "trial"}, "subsets": [subset(irregular, "")]});
        match self.plane.api.attempt(
            "POST",
            &(collection("endpoints", &self.namespace) + "?dryRun=All"),
            &endpoints,
        ) {
            Ok(_) => irregular,
            Err((422, _)) => regular,
            Err(failure) => panic!("{failure:?}"),
        }
    }

    pub fn path(&self, kind: &str, name: &str) -> String {
        format!("{}/{name}", collection(kind, &self.namespace))
    }

    #[track_caller]
    pub fn create(&self, kind: &str, object: Value) -> Value {
        self.plane.api.call("POST", &collection(kind, &self.namespace), &object)
    }

    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.plane.api.call("GET", &self.path(kind, name), &Value::Null)
    }

    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.plane.api.call("PATCH", &self.path(kind, name), &patch)
    }

    #[track_caller]
    pub fn patch_metadata(&self, kind: &str, name: &str, metadata: Value) -> Value {
        self.patch(kind, name, json!({"metadata": metadata}))
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.plane.api.call("DELETE", &self.path(kind, name), &Value::Null);
    }

    #[track_caller]
    pub fn service(&self, name: &str, spec: Value) {
        self.create("services", json!({"metadata": {"name": name}, "spec": spec}));
    }

    /// A headless Service without ports, which no Endpoints can be at odds with, and its Endpoints.
    #[track_caller]
    pub fn pair(&self, endpoints: Value) -> Value {
        self.service(name(&endpoints), json!({"clusterIP": "None"}));
        self.create("endpoints", endpoints)
    }

    #[track_caller]
    pub fn add(&self, name: &str, subsets: &[Value]) -> Value {
        self.pair(json!({"metadata": {"name": name}, "subsets": subsets}))
    }

    #[track_caller]
    pub fn set(&self, name: &str, subsets: &[Value]) {
        self.patch("endpoints", name, json!({"subsets": subsets}));
    }

    /// A slice that no controller made.
    pub fn plant(&self, name: &str, labels: Value, ip: &str) -> Value {
        let endpoints = json!([{"addresses": [ip], "conditions": {"ready": true}}]);
        let metadata = json!({"name": name, "labels": labels});
        self.create("endpointslices", json!({"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": [{"name": "http", "port": 80}]}))
    }

    pub fn select(&self, selector: &str) -> Vec<Value> {
        self.plane.api.list(&format!(
            "{}?labelSelector={selector}",
            collection("endpointslices", &self.namespace)
        ))
    }

    pub fn slices(&self, service: &str) -> Vec<Value> {
        self.select(&format!("{MANAGED_BY}={MANAGER},{SERVICE_NAME}={service}"))
    }

    /// Waits until the Service's slices have these `summary`s, and returns them in that order.
    #[track_caller]
    pub fn expect<const N: usize>(&self, service: &str, expected: [&str; N]) -> [Value; N] {
        let mut slices = Vec::new();
        let probe = || {
            slices = self.slices(service);
            sorted(slices.iter().map(summary))
        };
        eventually_eq(probe, sorted(expected));
        expected.map(|wanted| slices.iter().find(|slice| summary(slice) == wanted).unwrap().clone())
    }

    /// Waits until the Service's only slice has this at a JSON pointer.
    #[track_caller]
    pub fn expect_field(&self, service: &str, pointer: &str, expected: Value) {
        let field = |slice: &Value| slice.pointer(pointer).cloned().unwrap_or_default();
        eventually_eq(|| Vec::from_iter(self.slices(service).iter().map(field)), [expected]);
    }

    pub fn events(&self, service: &str, reason: &str) -> Vec<Value> {
        let selector =
            format!("involvedObject.kind=Endpoints,involvedObject.name={service},reason={reason},type=Warning");
        self.plane.api.list(&format!(
            "{}?fieldSelector={selector}",
            collection("events", &self.namespace)
        ))
    }

    /// Waits for a Warning Event, and returns its message.
    #[track_caller]
    pub fn warning(&self, service: &str, reason: &str) -> String {
        eventually(reason, || !self.events(service, reason).is_empty());
        text(&self.events(service, reason)[0]["message"]).into()
    }

    /// The verbs of a user's attempts to write slices here, from the API server's audit log.
    pub fn writes_by(&self, user: &str) -> Vec<String> {
        assert!(["ours", "built-in", "limited"].contains(&user), "{user} is not audited");
        let log = std::fs::read_to_string(self.plane.scratch.path("audit.log")).unwrap();
        let entries = log
            .lines()
            .filter(|line| line.contains(&self.namespace))
            .filter_map(|line| serde_json::from_str(line).ok());
        let counts = |entry: &Value| {
            entry["user"]["username"] == user && !text(&entry["objectRef"]["name"]).starts_with("barrier")
        };
        entries
            .filter(counts)
            .map(|entry| text(&entry["verb"]).into())
            .collect()
    }

    /// Our writes while `change` is made and worked off.
    #[track_caller]
    pub fn writes_during(&self, controller: &Controller, change: impl FnOnce()) -> Vec<String> {
        self.settle(controller);
        let before = self.writes_by("ours").len();
        change();
        self.settle(controller);
        self.writes_by("ours").split_off(before)
    }

    /// Returns when the controller has seen and worked off everything so far, as a change has
    /// gone through each of its watches and its queue is empty.
    #[track_caller]
    pub fn settle(&self, controller: &Controller) {
        let barrier = format!("barrier-{}", fastrand::u32(..));
        self.add(&barrier, &[subset("10.255.0.1", "http:80")]);
        let [slice] = self.expect(&barrier, ["10.255.0.1 @ http:80"]);
        self.delete("endpointslices", name(&slice));
        self.expect(&barrier, ["10.255.0.1 @ http:80"]);
        self.delete("services", &barrier);
        self.expect(&barrier, []);
        controller.await_idle();
    }

    /// Gives the user `limited` every right on these resources here.
    pub fn grant(&self, resources: &[&str]) {
        let role = json!({"metadata": {"name": "limited"}, "rules": [{"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}]});
        self.plane.api.call("PUT", &self.path("roles", "limited"), &role);
        let (role, user) = (
            json!({"kind": "Role", "name": "limited"}),
            json!({"kind": "User", "name": "limited"}),
        );
        let binding = json!({"metadata": {"name": "limited"}, "roleRef": role, "subjects": [user]});
        self.plane
            .api
            .call("PUT", &self.path("rolebindings", "limited"), &binding);
    }
}

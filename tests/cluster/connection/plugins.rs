//! How often a credential plugin runs, and what is shown of it.

use crate::rig::*;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

struct Plugin(Scratch);

impl Plugin {
    /// Its first run prints `first`, and later ones a token that lasts.
    fn new(first: Value) -> Self {
        let scratch = Scratch::new();
        for (name, status) in [("next", first), ("lasting", json!({"token": "ours"}))] {
            scratch.write(name, json!({"kind": "ExecCredential", "status": status}).to_string());
        }
        Self(scratch)
    }

    fn kubeconfig(&self, site: &Site) -> String {
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "provideClusterInfo": true,
            "args": ["-c", "cd \"$FOLDER\"; echo \"$KUBERNETES_EXEC_INFO\" >> runs; cat next; cp lasting next"],
            "env": [{"name": "FOLDER", "value": self.0.path("")}],
        });
        site.plane
            .kubeconfig_for(json!({"server": site.plane.api.url}), json!({"exec": exec}))
    }

    fn runs(&self) -> Vec<Value> {
        let lines = std::fs::read_to_string(self.0.path("runs")).unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

#[test]
fn once_for_all_clients() {
    let (site, plugin) = (Site::shared(), Plugin::new(json!({"token": "ours"})));
    let (kubeconfig, port) = (plugin.kubeconfig(&site), free_port().to_string());
    let files = [
        "--kubeconfig",
        "--authentication-kubeconfig",
        "--authorization-kubeconfig",
    ]
    .map(|flag| [flag, &kubeconfig]);
    site.settle(&site.start(&[files.as_flattened(), &["--leader-elect", "--secure-port", &port]].concat()));
    let [request] = plugin.runs().try_into().unwrap();
    assert_eq!(request["spec"]["cluster"]["server"], site.plane.api.url);
    assert_eq!(request["spec"]["interactive"], false);
}

#[test]
fn not_again_after_a_timeout() {
    let (site, plugin) = (Site::shared(), Plugin::new(json!({"token": "ours"})));
    // The kernel accepts its connections, and nothing answers them.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let controller = site.launch(&[
        "--kubeconfig",
        &plugin.kubeconfig(&site),
        "--master",
        &silent.local_addr().unwrap().to_string(),
        "--leader-elect",
        "--leader-elect-renew-deadline=2s",
        "--leader-elect-retry-period=200ms",
    ]);
    eventually("timeouts", || {
        controller
            .metrics()
            .sum_so_far("rest_client_requests_total{code=\"<error>\"")
            >= Some(2.0)
    });
    assert_eq!(plugin.runs().len(), 1);
}

#[test]
fn once_more_after_a_401() {
    let (site, plugin) = (Site::shared(), Plugin::new(json!({"token": "revoked"})));
    site.settle(&site.start(&["--kubeconfig", &plugin.kubeconfig(&site), "--leader-elect"]));
    assert_eq!(plugin.runs().len(), 2);
}

#[test]
fn once_more_after_expiry() {
    let expiry = Timestamp::now() + SignedDuration::from_secs(2);
    let (site, plugin) = (
        Site::shared(),
        Plugin::new(json!({"token": "ours", "expirationTimestamp": expiry.to_string()})),
    );
    let controller = site.start(&["--kubeconfig", &plugin.kubeconfig(&site), "--leader-elect"]);
    eventually("a second run", || plugin.runs().len() > 1);
    assert!(Timestamp::now() >= expiry);
    site.settle(&controller);
    assert_eq!(plugin.runs().len(), 2);
}

#[test]
fn its_stderr_is_shown_although_it_may_not_ask_for_input() {
    let site = Site::shared();
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never",
        "command": "/bin/sh", "args": ["-c", "echo the session has expired >&2; exit 1"],
    });
    let kubeconfig = site
        .plane
        .kubeconfig_for(json!({"server": site.plane.api.url}), json!({"exec": exec}));
    let run = run(&["diff", "--kubeconfig", &kubeconfig]);
    assert_eq!(run.code, 2);
    assert!(run.stderr.starts_with("the session has expired\n"), "{}", run.stderr);
}

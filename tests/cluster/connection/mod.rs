//! The ways to reach an API server.

mod certificates;
pub mod pki;
mod plugins;

use crate::rig::*;
use std::os::unix::fs::PermissionsExt;

fn mirrors_with(site: &Site, cluster: Value, user: Value, flags: &[&str]) -> Controller {
    let controller = site.start(&[&["--kubeconfig", &site.plane.kubeconfig_for(cluster, user)], flags].concat());
    site.settle(&controller);
    controller
}

#[test]
fn through_a_proxy_and_under_another_server_name() {
    let site = Site::shared();
    let proxy = TcpRelay::start(site.plane.port, true);
    // Nothing listens on that port, and the certificate does not have that address.
    let (server, proxy) = (
        format!("https://127.0.0.2:{}", free_port()),
        format!("http://user:secret@127.0.0.1:{}", proxy.port),
    );
    let cluster = json!({"server": server, "proxy-url": proxy, "tls-server-name": "kubernetes.default"});
    assert!(
        !mirrors_with(&site, cluster, json!({"token": "ours"}), &[])
            .log()
            .contains("secret")
    );
}

#[test]
fn with_a_credential_plugin_whose_output_is_never_logged() {
    let (site, scratch) = (Site::shared(), Scratch::new());
    let plugin = |script: &str| {
        let path = scratch.write("plugin", script);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).unwrap();
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": [path], "interactiveMode": "Never"}})
    };
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "ours"}});
    mirrors_with(
        &site,
        json!({"server": site.plane.api.url}),
        plugin(&format!("echo '{credential}'")),
        &[],
    );
    for broken in ["echo s3cret; exit 1", "echo '{\"status\": [s3cret'"] {
        let run = run(&[
            "diff",
            "--kubeconfig",
            &site
                .plane
                .kubeconfig_for(json!({"server": site.plane.api.url}), plugin(broken)),
        ]);
        assert!(
            run.code == 2 && run.stderr.contains("credential plugin") && !run.stderr.contains("s3cret"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn under_a_rate_limit() {
    let site = Site::shared();
    let flags = ["--kube-api-qps", "10", "--kube-api-burst=1"];
    let controller = mirrors_with(
        &site,
        json!({"server": site.plane.api.url}),
        json!({"token": "ours"}),
        &flags,
    );
    assert!(
        controller
            .metrics()
            .sum("rest_client_rate_limiter_duration_seconds_sum")
            > 0.0
    );
}

#[test]
fn by_the_environment_or_the_home_file() {
    let (site, home) = (Site::shared(), Scratch::new());
    let diff = |variable: &str, value: &str| {
        Run::of(
            std::process::Command::new(BINARY)
                .env_clear()
                .env(variable, value)
                .args(["diff", "-n", &site.namespace]),
        )
        .code
    };
    let kubeconfig = site.plane.kubeconfig("ours");
    assert_eq!(diff("KUBECONFIG", &format!("/nonexistent:{kubeconfig}")), 0);
    assert_eq!(diff("HOME", &home.path("")), 2);
    std::fs::create_dir(home.path(".kube")).unwrap();
    std::fs::copy(kubeconfig, home.path(".kube/config")).unwrap();
    assert_eq!(diff("HOME", &home.path("")), 0);
}

#[test]
fn an_unreachable_server_is_named_and_retried() {
    let (site, server) = (Site::shared(), format!("127.0.0.1:{}", free_port()));
    let mut controller = site.launch(&["--master", &server, "--logging-format=json"]);
    eventually("retries", || {
        controller
            .metrics()
            .sum_so_far("endpointslice_mirror_watch_restarts_total")
            >= Some(3.0)
    });
    assert!(controller.process.terminate().success());
    let lines = Vec::from_iter(
        controller
            .log()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    let warnings = Vec::from_iter(
        lines
            .iter()
            .filter(|line| line["level"] == "WARN")
            .map(|line| text(&line["cause"])),
    );
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].starts_with(&format!(
        "cannot reach the API server at {server} to list services: Connection refused"
    )));
}

#[test]
fn as_another_user_or_group() {
    let site = Site::shared();
    let run = site.command(&["diff", "--as", "nobody"]);
    assert!(
        run.code == 2 && run.stderr.contains("User \"nobody\" cannot"),
        "{}",
        run.stderr
    );
    assert_eq!(
        site.command(&["diff", "--as=nobody", "--as-group=a,b", "--as-group=system:masters"])
            .code,
        0
    );
    assert!(
        site.command(&["diff", "--as-group=system:masters"])
            .stderr
            .contains("--as-group needs --as")
    );
}

#[test]
fn by_the_proxy_variables() {
    let site = Site::shared();
    let (relay, closed) = (TcpRelay::start(site.plane.port, true), free_port());
    let (proxy, dead_proxy) = (format!("127.0.0.1:{}", relay.port), format!("127.0.0.1:{closed}"));
    // 0.0.0.0 is this host, without being exempt as loopback is.
    let (only_by_proxy, only_direct) = (format!("0.0.0.0:{closed}"), format!("0.0.0.0:{}", site.plane.port));
    let loopback = format!("127.0.0.1:{}", site.plane.port);
    for (server, proxy_url, https_proxy, no_proxy, code) in [
        (&only_by_proxy, "", &proxy, "*.example.com,", 0),
        (&only_by_proxy, "", &proxy, "*", 2),
        (&only_by_proxy, &proxy, &dead_proxy, "*", 0),
        (&only_direct, "", &dead_proxy, "*.example.com, 0.0.0.0/8,", 0),
        (&only_direct, "", &dead_proxy, "", 2),
        (&loopback, "", &dead_proxy, "", 0),
    ] {
        let cluster =
            json!({"server": format!("https://{server}"), "proxy-url": proxy_url, "tls-server-name": "kubernetes"});
        let kubeconfig = site.plane.kubeconfig_for(cluster, json!({"token": "ours"}));
        let mut diff = std::process::Command::new(BINARY);
        diff.env_clear()
            .envs([("HTTPS_PROXY", https_proxy.as_str()), ("NO_PROXY", no_proxy)]);
        let run = Run::of(diff.args(["diff", "-n", &site.namespace, "--kubeconfig", &kubeconfig]));
        assert_eq!(
            run.code, code,
            "{server} with {proxy_url:?}, {https_proxy} and {no_proxy:?}: {}",
            run.stderr
        );
    }
}

#[test]
fn with_a_token_that_ends_in_a_line_break() {
    let site = Site::shared();
    let diff = |token: &str| {
        let kubeconfig = site
            .plane
            .kubeconfig_for(json!({"server": site.plane.api.url}), json!({"token": token}));
        run(&["diff", "-n", &site.namespace, "--kubeconfig", &kubeconfig])
    };
    assert_eq!(diff("ours\n").code, 0);
    let run = diff("s3cret\nmore");
    assert!(
        run.code == 2 && run.stderr.contains("line break") && !run.stderr.contains("s3cret"),
        "{}",
        run.stderr
    );
}

#[test]
fn without_credentials_if_the_server_is_plain_http() {
    let site = Site::shared();
    let relay = HttpRelay::start(&site.plane);
    for user in [
        json!({"token": "s3cret", "as": "someone"}),
        json!({"username": "someone", "password": "s3cret"}),
        json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/false"}}),
    ] {
        let kubeconfig = site.plane.kubeconfig_for(json!({"server": relay.url}), user);
        let run = run(&["diff", "-n", &site.namespace, "--kubeconfig", &kubeconfig]);
        assert_eq!(run.code, 0, "{}", run.stderr);
    }
    assert!(relay.has_seen_header("impersonate-user"));
    assert!(!relay.has_seen_header("authorization"));
}

#[test]
fn by_the_first_current_context_that_is_not_empty() {
    let (site, scratch) = (Site::shared(), Scratch::new());
    let first = scratch.write("first", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n");
    let last = scratch.write("last", "current-context: missing\n");
    let mut diff = std::process::Command::new(BINARY);
    diff.env_clear().env(
        "KUBECONFIG",
        format!("{first}:{}:{last}", site.plane.kubeconfig("ours")),
    );
    let run = Run::of(diff.args(["diff", "-n", &site.namespace]));
    assert_eq!(run.code, 0, "{}", run.stderr);
}

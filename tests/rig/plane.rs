//! etcd and kube-apiserver.

use super::{
    PATIENCE,
    api::Api,
    process::{Process, Scratch, free_port, program},
    within,
};
use serde_json::{Value, json};
use std::{process::Command, sync::Mutex};

/// Each user's token is its name. Only `limited` and `nobody` are not administrators.
const TOKENS: &str = "admin,admin,1,system:masters\nours,ours,2,system:masters\nbuilt-in,built-in,3,system:masters\n\
                      limited,limited,4\nnobody,nobody,5\n";
const AUDIT_POLICY: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [\
     {level: Metadata, users: [ours, built-in, limited], verbs: [create, update, patch, delete],\
      resources: [{group: discovery.k8s.io}]}]}";

pub struct Plane {
    pub api: Api,
    pub port: u16,
    pub server: Mutex<Option<Process>>,
    pub etcd: Mutex<Option<Process>>,
    etcd_url: String,
    peer_url: String,
    audited: bool,
    server_flags: Vec<String>,
    pub scratch: Scratch,
}

impl Plane {
    /// `server_flags` go to kube-apiserver.
    pub fn boot(audited: bool, server_flags: &[&str]) -> Self {
        // Several API servers that start at once starve each other on a small machine.
        static BOOTING: Mutex<()> = Mutex::new(());
        let _turn = BOOTING.lock();
        let (scratch, port) = (Scratch::new(), free_port());
        scratch.write("tokens.csv", TOKENS);
        scratch.write("audit.yaml", format!("---\n{AUDIT_POLICY}"));
        let plane = Self {
            api: Api::new(&format!("https://127.0.0.1:{port}"), "admin"),
            port,
            server: Mutex::default(),
            etcd: Mutex::default(),
            etcd_url: format!("http://127.0.0.1:{}", free_port()),
            peer_url: format!("http://127.0.0.1:{}", free_port()),
            audited,
            server_flags: server_flags.iter().map(|flag| flag.to_string()).collect(),
            scratch,
        };
        plane.start_etcd();
        plane.start_server();
        plane
    }

    pub fn start_etcd(&self) {
        let (url, peer, data) = (&self.etcd_url, &self.peer_url, self.scratch.path("etcd"));
        let flags = format!(
            "--unsafe-no-fsync --quota-backend-bytes=8000000000 --listen-client-urls={url} \
             --advertise-client-urls={url} --listen-peer-urls={peer}"
        );
        *self.etcd.lock().unwrap() = Some(Process::spawn(
            &program("etcd"),
            flags.split(' ').chain(["--data-dir", &data]),
        ));
    }

    pub fn stop_etcd(&self) {
        self.etcd.lock().unwrap().take().unwrap().terminate();
    }

    pub fn start_server(&self) {
        let flags = format!(
            "--etcd-servers={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} \
             --endpoint-reconciler-type=none --authorization-mode=RBAC \
             --service-cluster-ip-range=10.96.0.0/12,fd00:96::/112 --service-account-issuer=https://kubernetes.default.svc",
            self.etcd_url, self.port
        );
        let mut files = vec![
            ("--cert-dir", "certs"),
            ("--token-auth-file", "tokens.csv"),
            ("--service-account-key-file", "certs/apiserver.key"),
            ("--service-account-signing-key-file", "certs/apiserver.key"),
        ];
        if self.audited {
            files.extend([("--audit-policy-file", "audit.yaml"), ("--audit-log-path", "audit.log")]);
        }
        let files = files
            .iter()
            .map(|(flag, name)| format!("{flag}={}", self.scratch.path(name)));
        let mut server = Process::spawn(
            &program("kube-apiserver"),
            flags
                .split(' ')
                .map(String::from)
                .chain(files)
                .chain(self.server_flags.clone()),
        );
        for path in ["/readyz", "/api/v1/namespaces/kube-system"] {
            within(PATIENCE, "the API server", || {
                assert_eq!(server.status(), None, "the API server ended");
                Some(self.api.text(path))
                    .filter(|(code, _)| *code != 200)
                    .map_or(Ok(()), Err)
            });
        }
        *self.server.lock().unwrap() = Some(server);
    }

    pub fn stop_server(&self) {
        self.server.lock().unwrap().take();
    }

    pub fn save_snapshot(&self) {
        output_of(
            "etcdctl",
            &[
                "--endpoints",
                &self.etcd_url,
                "snapshot",
                "save",
                &self.scratch.path("snapshot"),
            ],
        );
    }

    /// The way Kubernetes prescribes: with the API server stopped.
    pub fn restore_snapshot(&self) {
        self.stop_server();
        self.stop_etcd();
        std::fs::remove_dir_all(self.scratch.path("etcd")).unwrap();
        // From 3.6 on, only etcdutl restores.
        output_of(
            if matches!(etcd_version().get(..4), Some("3.4." | "3.5.")) {
                "etcdctl"
            } else {
                "etcdutl"
            },
            &[
                "snapshot",
                "restore",
                &self.scratch.path("snapshot"),
                "--data-dir",
                &self.scratch.path("etcd"),
            ],
        );
        self.start_etcd();
        self.start_server();
    }

    pub fn kubeconfig(&self, user: &str) -> String {
        self.kubeconfig_for(json!({"server": self.api.url}), json!({"token": user}))
    }

    pub fn kubeconfig_for(&self, mut cluster: Value, user: Value) -> String {
        cluster["certificate-authority"] = self.scratch.path("certs/apiserver.crt").into();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
        });
        self.scratch
            .write(&format!("kubeconfig-{}", fastrand::u64(..)), config.to_string())
    }

    /// kube-controller-manager with only its mirroring controller. Later flags override these.
    pub fn built_in(&self, flags: &[&str]) -> Process {
        self.controller_manager("endpointslicemirroring", flags)
    }

    pub fn controller_manager(&self, controllers: &str, flags: &[&str]) -> Process {
        let kubeconfig = format!("--kubeconfig={}", self.kubeconfig("built-in"));
        let base = [
            &kubeconfig,
            "--controllers",
            controllers,
            "--leader-elect=false",
            "--secure-port=0",
        ];
        Process::spawn(&program("kube-controller-manager"), base.iter().chain(flags))
    }
}

fn output_of(name: &str, arguments: &[&str]) -> String {
    let output = Command::new(program(name))
        .args(arguments)
        .env("ETCD_UNSUPPORTED_ARCH", "arm64")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn etcd_version() -> String {
    output_of("etcd", &["--version"])
        .lines()
        .find_map(|line| line.strip_prefix("etcd Version: "))
        .unwrap()
        .into()
}

pub const UNTHROTTLED: [&str; 3] = [
    "--kube-api-qps=100000",
    "--kube-api-burst=100000",
    "--mirroring-concurrent-service-endpoint-syncs=50",
];

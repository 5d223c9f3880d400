//! Runs the binary, and builds small manifests.

use serde_json::Value;
use std::{
    fs,
    io::{Seek, Write},
    process::Command,
};

pub const CHART: &str = include_str!("fixtures/chart.yaml");
pub const CHART_JSON: &str = include_str!("fixtures/chart.json");
pub const CHART_SLICES: &str = include_str!("fixtures/chart.slices.yaml");
pub const LIVE: &str = include_str!("fixtures/live.yaml");
pub const ONE_ADDRESS: &str = "{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}";

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn saying(self, message: &str) -> Self {
        assert!(self.stderr.contains(message), "expected {message:?}: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn printed(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn assert_refused(&self, message: &str) {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (Some(2), ""),
            "expected {message:?}: {}",
            self.stderr
        );
        assert!(self.stderr.contains(message), "expected {message:?}: {}", self.stderr);
    }
}

pub fn run(arguments: &[&str], stdin: &[u8]) -> Outcome {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(stdin).and_then(|()| file.rewind()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_endpointslice-mirror"));
    Outcome::of(command.arg("render").args(arguments).stdin(file))
}

pub fn render(input: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
    run(&[&["-f", "-"], flags].concat(), input.as_ref())
}

#[track_caller]
pub fn slices(input: &str, flags: &[&str]) -> Vec<Value> {
    let list: Value = serde_json::from_str(&render(input, &[&["-o", "json"], flags].concat()).printed()).unwrap();
    assert_eq!(
        (list["apiVersion"].as_str(), list["kind"].as_str()),
        (Some("v1"), Some("List"))
    );
    list["items"].as_array().unwrap().clone()
}

pub fn names(slices: &[Value]) -> Vec<&str> {
    slices
        .iter()
        .map(|slice| slice["metadata"]["name"].as_str().unwrap())
        .collect()
}

/// The metadata is on line 3 and the subsets on line 4.
pub fn endpoints(metadata: &str, subsets: &str) -> String {
    format!("apiVersion: v1\nkind: Endpoints\nmetadata: {{{metadata}}}\nsubsets: [{subsets}]\n---\n")
}

pub fn service(metadata: &str, spec: &str) -> String {
    format!("apiVersion: v1\nkind: Service\nmetadata: {{{metadata}}}\nspec: {{{spec}}}\n---\n")
}

/// A Service called `db`, and Endpoints that give it one address.
pub fn healthy_pair() -> String {
    service("name: db", "ports: [{port: 80}]") + &endpoints("name: db", ONE_ADDRESS)
}

/// A temporary directory of files.
pub struct Repository(pub tempfile::TempDir);

impl Repository {
    pub fn of<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| fs::write(path, content))
                .unwrap();
        }
        Self(root)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_endpointslice-mirror"));
        command.current_dir(&self.0).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Returns each finding as `namespace/name severity reason`, and the notes.
    #[track_caller]
    pub fn check(&self, arguments: &[&str]) -> (Vec<String>, String) {
        let outcome = self.run(&[&["check", "-o", "json"], arguments].concat());
        let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
        let mut findings: Vec<String> = Vec::new();
        for finding in report["findings"].as_array().unwrap() {
            let [namespace, name, severity, reason] =
                ["namespace", "name", "severity", "reason"].map(|field| finding[field].as_str().unwrap());
            findings.push(format!("{namespace}/{name} {severity} {reason}"));
        }
        assert_eq!(
            outcome.code,
            Some(i32::from(!findings.is_empty())),
            "{}",
            outcome.stderr
        );
        (findings, outcome.stderr)
    }

    pub fn make_fifo(&self, name: &str) {
        assert!(
            Command::new("mkfifo")
                .arg(self.0.path().join(name))
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn migrate(&self, flags: &[&str]) -> Outcome {
        self.run(&[&["migrate", ".", "--write"], flags].concat())
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }
}

//! The program under test.

use super::*;
use std::{collections::BTreeMap, process::Command};

/// Cargo names it for tests only. The benchmark is told which program to run.
pub const BINARY: &str = match option_env!("CARGO_BIN_EXE_endpointslice-mirror") {
    Some(path) => path,
    None => "endpointslice-mirror",
};

pub struct Controller {
    pub process: Process,
    pub http: Api,
}

impl std::ops::Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Controller {
    pub fn launch(flags: &[&str]) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let base = [
            "--leader-elect=false",
            "--secure-port=0",
            "--bind-address=127.0.0.1",
            "-v=2",
            "--metrics-bind-address",
            &address,
        ];
        Self {
            process: Process::spawn(BINARY.as_ref(), base.iter().chain(flags)),
            http: Api::new(&format!("http://{address}"), ""),
        }
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics::scrape(&self.http)
    }

    #[track_caller]
    pub fn await_metric(&self, series: &str, expected: f64) {
        eventually_eq(|| self.metrics().samples.get(series).copied(), Some(expected));
    }

    #[track_caller]
    pub fn await_failing(&self, reason: &str, services: f64) {
        self.await_metric(
            &format!("endpointslice_mirror_failing_services{{reason={reason:?}}}"),
            services,
        );
    }

    #[track_caller]
    pub fn await_idle(&self) {
        eventually("an empty queue", || self.metrics().is_idle());
    }

    pub fn leads(&self) -> bool {
        self.metrics().sum("leader_election_master_status") == 1.0
    }
}

pub struct Metrics {
    /// By name and labels, as they are served.
    pub samples: BTreeMap<String, f64>,
    pub types: BTreeMap<String, String>,
}

impl Metrics {
    /// Waits for the server to answer, so that a failed scrape is never taken for a set of zeros.
    #[track_caller]
    pub fn scrape(server: &Api) -> Self {
        let page = within(PATIENCE, "a scrape", || match server.text("/metrics") {
            (200, page) => Ok(page),
            failure => Err(failure),
        });
        let samples = page
            .lines()
            .filter(|line| !line.starts_with('#'))
            .filter_map(|line| line.rsplit_once(' '));
        let types = page
            .lines()
            .filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
        Self {
            samples: samples
                .filter_map(|(series, value)| Some((series.into(), value.parse().ok()?)))
                .collect(),
            types: types.map(|(family, kind)| (family.into(), kind.into())).collect(),
        }
    }

    /// Fails if no series begins like this.
    #[track_caller]
    pub fn sum(&self, prefix: &str) -> f64 {
        self.sum_so_far(prefix)
            .unwrap_or_else(|| panic!("no series begins with {prefix}"))
    }

    /// For series that appear with their first count.
    pub fn sum_so_far(&self, prefix: &str) -> Option<f64> {
        let matching = self.samples.iter().filter(|(series, _)| series.starts_with(prefix));
        matching.map(|(_, value)| *value).reduce(|sum, value| sum + value)
    }

    pub fn queue(&self, family: &str) -> Option<f64> {
        self.samples
            .get(&format!("workqueue_{family}{{name=\"endpoint_slice_mirroring\"}}"))
            .copied()
    }

    pub fn is_idle(&self) -> bool {
        self.queue("depth") == Some(0.0) && self.queue("adds_total") == self.queue("work_duration_seconds_count")
    }
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }
}

/// With an empty environment, so that it cannot find a cluster of the person who runs the tests.
pub fn run(arguments: &[&str]) -> Run {
    Run::of(
        Command::new(BINARY)
            .env_clear()
            .env("HOME", "/nonexistent")
            .args(arguments),
    )
}

//! A real control plane on loopback, for the cluster tests and the benchmark.

mod api;
mod churn;
mod controller;
mod http_relay;
mod network;
mod objects;
mod plane;
mod process;
mod route_watch;
#[path = "../../src/core/mirror/samples.rs"]
mod samples;
mod site;
mod tcp_relay;
mod webhook;

pub use api::*;
pub use churn::*;
pub use controller::*;
pub use http_relay::*;
pub use network::*;
pub use objects::*;
pub use plane::*;
pub use process::*;
pub use route_watch::*;
pub use samples::*;
pub use serde_json::{Value, json};
pub use site::*;
pub use tcp_relay::*;
pub use webhook::*;

use std::{
    fmt::Debug,
    sync::LazyLock,
    time::{Duration, Instant},
};

pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
});

/// Generous, as it only matters when a test fails.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn within<T, E: Debug>(limit: Duration, what: &str, mut probe: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match probe() {
            Ok(value) => return value,
            Err(last) => assert!(
                started.elapsed() < limit,
                "waited {limit:?} for {what}; last saw {last:?}"
            ),
        }
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(200)));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    within(PATIENCE, what, || holds().then_some(()).ok_or("no"));
}

#[track_caller]
pub fn eventually_eq<T: PartialEq<U> + Debug, U: Debug>(mut probe: impl FnMut() -> T, expected: U) {
    within(PATIENCE, &format!("{expected:?}"), || {
        Some(probe()).filter(|seen| *seen != expected).map_or(Ok(()), Err)
    });
}

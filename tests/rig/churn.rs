//! Keeps creating and changing Services while a fault is injected.
//!
//! Each Service always needs the same three slices. So if ours never sends a delete and each
//! ends with three, there was no duplicate at any moment, and no wanted slice went.

use super::*;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    thread::JoinHandle,
    time::Duration,
};

pub struct Churn {
    site: Site,
    stop: Arc<AtomicBool>,
    changes: Arc<AtomicU32>,
    thread: Option<JoinHandle<()>>,
}

impl Churn {
    pub fn start(site: &Site) -> Self {
        let (stop, changes) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU32::new(0)));
        let thread = std::thread::spawn({
            let (site, stop, changes) = (site.clone(), stop.clone(), changes.clone());
            move || {
                let mut rng = fastrand::Rng::with_seed(1);
                for turn in (0u32..).take_while(|_| !stop.load(Ordering::Relaxed)) {
                    let name = format!("churn-{}", if turn % 4 == 0 { turn / 4 } else { rng.u32(..=turn / 4) });
                    let service = json!({"metadata": {"name": name}, "spec": {"clusterIP": "None"}});
                    let subsets = [
                        subset(&format!("{} fd00::{turn:x}:1", ips([turn + 2])), "a:80"),
                        subset("10.0.0.1", "b:90"),
                    ];
                    let endpoints = json!({"metadata": {"name": name}, "subsets": subsets});
                    // The API server may be down.
                    let _ = site
                        .plane
                        .api
                        .attempt("POST", &collection("services", &site.namespace), &service);
                    let written = site
                        .plane
                        .api
                        .attempt("PUT", &site.path("endpoints", &name), &endpoints);
                    changes.fetch_add(written.is_ok().into(), Ordering::Relaxed);
                    std::thread::sleep(Duration::from_millis(100));
                }
            }
        });
        let churn = Self {
            site: site.clone(),
            stop,
            changes,
            thread: Some(thread),
        };
        churn.await_changes(3);
        churn
    }

    #[track_caller]
    pub fn await_changes(&self, count: u32) {
        let target = self.changes.load(Ordering::Relaxed) + count;
        eventually("more churn", || self.changes.load(Ordering::Relaxed) >= target);
    }

    /// Stops, and waits for the right slices.
    #[track_caller]
    pub fn converge(mut self) {
        self.await_changes(3);
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
        let site = &self.site;
        let services = site.plane.api.list(&collection("services", &site.namespace));
        let mut expected = Vec::new();
        for endpoints in site.plane.api.list(&collection("endpoints", &site.namespace)) {
            if name(&endpoints).starts_with("churn") && services.iter().any(|service| name(service) == name(&endpoints))
            {
                for subset in items(&endpoints["subsets"]) {
                    let port = format!("{}:{}", text(&subset["ports"][0]["name"]), subset["ports"][0]["port"]);
                    let line = |address: &Value| format!("{} {} @ {port}", name(&endpoints), text(&address["ip"]));
                    expected.extend(items(&subset["addresses"]).iter().map(line));
                }
            }
        }
        assert!(!expected.is_empty());
        let line = |slice: &Value| {
            format!(
                "{} {}",
                text(&slice["metadata"]["labels"][SERVICE_NAME]),
                summary(slice)
            )
        };
        eventually_eq(
            || {
                sorted(
                    site.select("")
                        .iter()
                        .map(line)
                        .filter(|line| line.starts_with("churn")),
                )
            },
            sorted(expected),
        );
    }

    #[track_caller]
    pub fn converge_without_deletes(self) {
        let site = self.site.clone();
        self.converge();
        let writes = [site.writes_by("ours"), site.writes_by("limited")].concat();
        assert!(
            writes.contains(&"create".into()) && !writes.contains(&"delete".into()),
            "{writes:?}"
        );
    }
}

impl Drop for Churn {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

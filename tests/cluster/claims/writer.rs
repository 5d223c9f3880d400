//! A program that keeps replacing its Endpoints whole, which wipes their labels.

use super::*;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    thread::JoinHandle,
    time::Duration,
};

pub struct Writer {
    rounds: Arc<AtomicU32>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// 10.0.0.1 stays, and a second address changes every round.
    pub fn start(objects: Vec<(Site, String)>) -> Self {
        let (rounds, stop) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicBool::new(false)));
        let (counter, stopped) = (rounds.clone(), stop.clone());
        let thread = std::thread::spawn(move || {
            while !stopped.load(Relaxed) {
                let subsets = [subset(&ips([1, 256 + counter.load(Relaxed)]), "http:80")];
                for (site, name) in &objects {
                    let endpoints = json!({"metadata": {"name": name}, "subsets": subsets});
                    site.plane.api.call("PUT", &site.path("endpoints", name), &endpoints);
                    std::thread::sleep(Duration::from_millis(100));
                }
                counter.fetch_add(1, Relaxed);
            }
        });
        Self {
            rounds,
            stop,
            thread: Some(thread),
        }
    }

    /// Waits until every object has been replaced twice more.
    pub fn await_replacements(&self) {
        let begun = self.rounds.load(Relaxed);
        eventually("the writer", || self.rounds.load(Relaxed) >= begun + 3);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        let result = self.thread.take().unwrap().join();
        assert!(result.is_ok() || std::thread::panicking(), "the writer failed");
    }
}

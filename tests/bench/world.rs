//! The cluster under measurement.

use crate::{
    contender::await_idle,
    progress,
    rig::{MANAGED_BY, MANAGER, Metrics, Plane, RUNTIME, collection, eventually},
    sightings::Sightings,
    subject::{NAMESPACES, Subject},
};
use futures::StreamExt;
use serde_json::{Value, json};
use std::{
    path::PathBuf,
    sync::atomic::{AtomicU32, Ordering},
};

const WRITERS: usize = 50;

pub struct World {
    pub plane: Plane,
    pub binary: PathBuf,
    /// For ours.
    pub flags: Vec<String>,
    pub services: usize,
    pub bystanders: usize,
    pub sightings: Sightings,
    marks: AtomicU32,
}

impl World {
    pub fn new(binary: PathBuf, flags: Vec<String>, bystanders: usize) -> Self {
        progress(&format!("starting a control plane with {bystanders} bystanders"));
        // A compaction would count against whoever happens to be running.
        let plane = Plane::boot(false, &["--etcd-compaction-interval=0"]);
        for index in 0..NAMESPACES {
            plane.api.call(
                "POST",
                "/api/v1/namespaces",
                &json!({"metadata": {"name": Subject::mirrored(index).namespace()}}),
            );
        }
        let sightings = Sightings::watch(plane.api.clone());
        let world = Self {
            plane,
            binary,
            flags,
            services: 0,
            bystanders,
            sightings,
            marks: AtomicU32::new(1),
        };
        world.in_parallel(0..bystanders, async |index| {
            let subject = Subject::bystander(index);
            world.create(subject).await;
            world.write("POST", "endpointslices", subject, subject.slice(0)).await;
        });
        world
    }

    pub fn grow_to(&mut self, services: usize) {
        progress(&format!("growing to {services} mirrored Services"));
        self.in_parallel(self.services..services, async |index| {
            self.create(Subject::mirrored(index)).await
        });
        self.services = services;
    }

    pub fn next_mark(&self) -> u32 {
        self.marks.fetch_add(1, Ordering::Relaxed)
    }

    pub async fn create(&self, subject: Subject) {
        self.write("POST", "services", subject, subject.service()).await;
        self.write("POST", "endpoints", subject, subject.endpoints(0)).await;
    }

    /// The API server deletes the Endpoints with their Service.
    pub async fn delete(&self, subject: Subject) {
        self.write("DELETE", "services", subject, json!({})).await;
    }

    pub async fn write(&self, method: &str, kind: &str, subject: Subject, body: Value) {
        let name = if method == "POST" {
            String::new()
        } else {
            format!("/{}", subject.name())
        };
        let path = collection(kind, &subject.namespace()) + &name;
        let (code, reply) = self.plane.api.send(method, &path, body.to_string()).await;
        assert!((200..300).contains(&code), "{method} {path}: {code} {reply}");
    }

    pub fn in_parallel(&self, indices: std::ops::Range<usize>, work: impl AsyncFn(usize)) {
        RUNTIME.block_on(futures::stream::iter(indices).for_each_concurrent(WRITERS, |index| work(index)));
    }

    pub fn delete_mirrored_slices(&self) {
        eventually("the slices to go", || {
            self.in_parallel(0..NAMESPACES, async |index| {
                let slices = collection("endpointslices", &Subject::mirrored(index).namespace());
                self.plane
                    .api
                    .send(
                        "DELETE",
                        &format!("{slices}?labelSelector={MANAGED_BY}={MANAGER}"),
                        String::new(),
                    )
                    .await;
            });
            self.sightings.slices() == 0
        });
    }

    /// One collection of the API server's garbage costs more than a restart of a controller, so each phase
    /// begins right after one.
    pub fn settle(&self) {
        assert_eq!(self.plane.api.text("/debug/pprof/heap?gc=1").0, 200);
        await_idle(self.server_id());
    }

    /// On few cores, one of the API server's collections stalls requests for long enough to set a p99.
    pub fn garbage_collections(&self) -> f64 {
        Metrics::scrape(&self.plane.api).sum("go_gc_duration_seconds_count")
    }

    pub fn etcd_id(&self) -> u32 {
        self.plane.etcd.lock().unwrap().as_ref().unwrap().id()
    }

    pub fn server_id(&self) -> u32 {
        self.plane.server.lock().unwrap().as_ref().unwrap().id()
    }
}

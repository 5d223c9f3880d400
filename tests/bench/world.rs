//! The cluster under measurement, and the objects in it.

use crate::{
    contender::await_idle,
    progress,
    rig::{MANAGED_BY, MANAGER, Plane, RUNTIME, SERVICE_NAME, collection, eventually},
    sightings::Sightings,
};
use futures::StreamExt;
use serde_json::{Value, json};
use std::{
    net::Ipv4Addr,
    path::PathBuf,
    sync::atomic::{AtomicU32, Ordering},
};

const NAMESPACES: usize = 20;
const ADDRESSES: usize = 10;
const WRITERS: usize = 50;
/// The first address of an Endpoints object is this plus a serial number, which tells its updates apart.
pub const MARK_BASE: Ipv4Addr = Ipv4Addr::new(172, 16, 0, 0);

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

#[derive(Clone, Copy)]
pub struct Subject {
    pub prefix: &'static str,
    pub index: usize,
}

impl Subject {
    pub fn mirrored(index: usize) -> Self {
        Self { prefix: "mirrored", index }
    }

    pub fn bystander(index: usize) -> Self {
        Self { prefix: "bystander", index }
    }

    pub fn name(self) -> String {
        format!("{}-{}", self.prefix, self.index)
    }

    fn namespace(self) -> String {
        format!("bench-{}", self.index % NAMESPACES)
    }

    fn is_bystander(self) -> bool {
        self.prefix == "bystander"
    }

    /// Headless, because allocating tens of thousands of cluster IPs takes the API server quadratic time.
    pub fn service(self) -> Value {
        let selector = self.is_bystander().then(|| json!({"app": self.name()}));
        json!({"metadata": {"name": self.name()}, "spec": {"clusterIP": "None", "selector": selector, "ports": [{"name": "http", "port": 80}]}})
    }

    fn addresses(self, mark: u32, count: usize) -> impl Iterator<Item = Value> {
        (0..count).map(move |slot| {
            let serial = self.index * ADDRESSES + slot;
            let ip = Ipv4Addr::from(if slot == 0 { MARK_BASE.to_bits() + mark } else { (10 << 24) + serial as u32 });
            let mut address = json!({"ip": ip});
            // An Endpoints object has no room for thousands of references.
            if count == ADDRESSES {
                address["nodeName"] = format!("node-{}", serial % 500).into();
                address["targetRef"] = json!({
                    "kind": "Pod", "namespace": self.namespace(), "name": format!("{}-{slot}", self.name()),
                    "uid": format!("00000000-0000-4000-8000-{serial:012}"),
                });
            }
            address
        })
    }

    pub fn endpoints(self, mark: u32) -> Value {
        self.endpoints_of_size(mark, ADDRESSES)
    }

    pub fn endpoints_of_size(self, mark: u32, count: usize) -> Value {
        let addresses: Vec<Value> = self.addresses(mark, count).collect();
        json!({"metadata": {"name": self.name()}, "subsets": [{"addresses": addresses, "ports": [{"name": "http", "port": 8080}]}]})
    }

    pub fn slice(self, mark: u32) -> Value {
        let endpoint = |address: Value| json!({"addresses": [address["ip"]], "conditions": {"ready": true}, "nodeName": address["nodeName"], "targetRef": address["targetRef"]});
        let manager = if self.is_bystander() { "endpointslice-controller.k8s.io" } else { MANAGER };
        json!({
            "metadata": {
                "name": self.name(), "labels": {SERVICE_NAME: self.name(), MANAGED_BY: manager},
                "ownerReferences": [{
                    "apiVersion": "v1", "kind": "Endpoints", "name": self.name(), "controller": true,
                    "blockOwnerDeletion": true, "uid": format!("00000000-0000-4000-9000-{:012}", self.index),
                }],
            },
            "addressType": "IPv4", "ports": [{"name": "http", "port": 8080}],
            "endpoints": self.addresses(mark, ADDRESSES).map(endpoint).collect::<Vec<Value>>(),
        })
    }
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
        let world = Self { plane, binary, flags, services: 0, bystanders, sightings, marks: AtomicU32::new(1) };
        world.in_parallel(0..bystanders, async |index| {
            let subject = Subject::bystander(index);
            world.create(subject).await;
            world.write("POST", "endpointslices", subject, subject.slice(0)).await;
        });
        world
    }

    pub fn grow_to(&mut self, services: usize) {
        progress(&format!("growing to {services} mirrored Services"));
        self.in_parallel(self.services..services, async |index| self.create(Subject::mirrored(index)).await);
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
        let name = if method == "POST" { String::new() } else { format!("/{}", subject.name()) };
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
                    .send("DELETE", &format!("{slices}?labelSelector={MANAGED_BY}={MANAGER}"), String::new())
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

    pub fn etcd_id(&self) -> u32 {
        self.plane.etcd.lock().unwrap().as_ref().unwrap().id()
    }

    pub fn server_id(&self) -> u32 {
        self.plane.server.lock().unwrap().as_ref().unwrap().id()
    }
}

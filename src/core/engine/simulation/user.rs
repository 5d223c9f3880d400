//! What people and other controllers do to the cluster.

use super::server::{Server, is_ours};
use crate::core::{
    mirror::{samples::random_endpoints, tests::decode_endpoints},
    model::{Endpoints, Key, Service, Slice, Subset},
};
use fastrand::Rng;

pub fn create(server: &mut Server, key: &Key, rng: &mut Rng) {
    set_service(server, key, Some(false));
    set_endpoints(server, key, true, rng);
}

fn set_service(server: &mut Server, key: &Key, has_selector: Option<bool>) {
    let version = server.next_version();
    server.services.set(key, version, has_selector.map(|has_selector| Service { has_selector, ..Service::default() }));
}

fn set_endpoints(server: &mut Server, key: &Key, anew: bool, rng: &mut Rng) {
    if anew {
        delete_endpoints(server, key);
    }
    let uid = server.endpoints.get(key).map_or_else(|| rng.u64(..).to_string(), |old| old.uid.to_string());
    let mut json = random_endpoints(rng, key.name(), true);
    // Few subsets keep a schedule short, and make it likely that a group comes back.
    json["subsets"].as_array_mut().unwrap().truncate(2);
    // A small edit keeps most groups, so that slices are merged, split and reused rather than replaced.
    if let Some(old) = server.endpoints.get(key).filter(|_| rng.bool()) {
        let mut subsets = old.subsets.to_vec();
        match rng.usize(..subsets.len() * 2 + 1) {
            index if index < subsets.len() => _ = subsets.remove(index),
            _ if subsets.len() > 1 && rng.bool() => {
                subsets[0] = Subset { ports: subsets[0].ports.clone(), ..subsets[1].clone() }
            }
            _ => subsets.extend(decode_endpoints(json, &uid).subsets.first().cloned()),
        }
        let edited = Endpoints { subsets: subsets.into(), ..old.clone() };
        let version = server.next_version();
        return server.endpoints.set(key, version, Some(edited));
    }
    if !anew && rng.u8(..8) == 0 {
        json["metadata"]["labels"]["endpointslice.kubernetes.io/skip-mirror"] = "true".into();
    }
    let version = server.next_version();
    server.endpoints.set(key, version, Some(decode_endpoints(json, &uid)));
}

fn delete_endpoints(server: &mut Server, key: &Key) {
    let version = server.next_version();
    server.endpoints.set(key, version, None);
}

pub fn edit_input(server: &mut Server, key: &Key, rng: &mut Rng) {
    match rng.u8(..12) {
        0 => set_service(server, key, None),
        1 => set_service(server, key, Some(true)),
        2..5 => set_service(server, key, Some(false)),
        5 => delete_endpoints(server, key),
        6 => set_endpoints(server, key, true, rng),
        _ => set_endpoints(server, key, false, rng),
    }
}

/// Returns whether it gave a Service a slice that no controller of ours made for it.
pub fn tamper(server: &mut Server, key: &Key, other: &Key, rng: &mut Rng) -> bool {
    let candidates: Vec<Slice> = server.slices.objects.values().map(|object| object.body.clone()).collect();
    let Some(mut slice) =
        rng.choice(Vec::from_iter(candidates.into_iter().filter(|slice| slice.service == *key && is_ours(slice))))
    else {
        return false;
    };
    let kind = rng.u8(..8);
    match kind {
        0 => slice.terminating = true,
        1 => slice.finalizers = Box::new(["example.com/hold".into()]),
        2 => slice.finalizers = Box::default(),
        3 => slice.content.endpoints = slice.content.endpoints.iter().skip(1).cloned().collect(),
        4 => slice.content.owner = Default::default(),
        5 => slice.manager = "someone-else".into(),
        6 => slice.service = other.clone(),
        _ => (slice.key, slice.uid) = (key.sibling(&format!("copy-{}", rng.u32(..))), rng.u64(..).to_string().into()),
    }
    server.put_slice(slice);
    kind >= 6
}

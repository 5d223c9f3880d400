//! The objects of a cluster or of manifests, sorted by the Service that they bear on.

use super::spec::Spec;
use crate::core::{
    mirror::Lookups,
    model::{
        BackendAnnotations, Endpoints, Key, Object, Service, Slice,
        well_known::{BUILT_IN_MANAGER, INSTANCE, INSTANCE_MANAGER_SUFFIX},
    },
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

pub const SELECTOR_MANAGER: &str = "endpointslice-controller.k8s.io";
/// Slices with this label serve a ServiceImport, and rightly name no Service.
const MULTICLUSTER_NAME: &str = "multicluster.kubernetes.io/service-name";

pub struct Objects {
    pub key: Key,
    pub service: Option<Service>,
    pub spec: Spec,
    pub endpoints: Option<Endpoints>,
    /// Sorted by manager.
    pub slices: Vec<Arc<Slice>>,
}

/// Services are added first, as they decide where the other objects go.
#[derive(Default)]
pub struct Snapshot {
    /// Whether this is a cluster. In manifests, mirroring has not happened yet.
    pub is_live: bool,
    pub services: BTreeMap<Key, Objects>,
    pub nodes: Nodes,
    pub(super) cluster_ips: HashMap<IpAddr, Key>,
    /// Endpoints without a Service.
    pub(super) unpaired: BTreeSet<Key>,
    /// Slices that reach no Service, by the one that they seem meant for, or else by the empty name.
    pub(super) strays: HashMap<Key, Vec<Arc<Slice>>>,
    /// One such slice for each value of the service-name label.
    pub(super) stray_by_label: HashMap<String, Arc<Slice>>,
}

#[derive(Default)]
pub struct Nodes {
    pub zones: HashMap<String, Option<Box<str>>>,
    /// Whether a Node that is not here does not exist.
    pub is_complete: bool,
}

impl Lookups for Nodes {
    fn zone_of(&self, node_name: &str) -> Option<&str> {
        self.zones.get(node_name)?.as_deref()
    }
}

pub fn is_mirrored(slice: &Slice) -> bool {
    &*slice.manager == BUILT_IN_MANAGER || slice.manager.ends_with(INSTANCE_MANAGER_SUFFIX)
}

impl Objects {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            service: None,
            spec: Spec::default(),
            endpoints: None,
            slices: Vec::new(),
        }
    }

    /// `None` for JSON that names no object.
    pub fn of_service(json: &str) -> Option<Self> {
        let Object {
            key, body: mut service, ..
        } = Object::<Service>::decode(json).ok()?;
        let spec = Spec::decode(json).unwrap_or_else(|error| {
            service.defect = Some(error.to_string().into());
            Spec::default()
        });
        Some(Self {
            service: Some(service),
            spec,
            ..Self::new(key)
        })
    }

    pub fn add_slice(&mut self, slice: Arc<Slice>) {
        self.slices.insert(
            self.slices.partition_point(|other| other.manager <= slice.manager),
            slice,
        );
    }

    pub fn slices_of(&self, manager: &str) -> &[Arc<Slice>] {
        let start = self.slices.partition_point(|slice| &*slice.manager < manager);
        &self.slices[start..self.slices.partition_point(|slice| &*slice.manager <= manager)]
    }

    pub fn is_selectorless(&self) -> bool {
        self.service.as_ref().is_some_and(|service| !service.has_selector)
    }

    /// An ExternalName needs no backends, and the API server looks after its own Service.
    pub fn is_judged(&self) -> bool {
        self.is_selectorless() && !self.spec.is_external_name() && self.key.as_str() != "default/kubernetes"
    }

    pub fn has_mirrored_slices(&self) -> bool {
        self.slices.iter().any(|slice| is_mirrored(slice))
    }

    pub fn declares_addresses(&self) -> bool {
        self.annotations()
            .is_some_and(|annotations| annotations.addresses.is_some())
    }

    pub fn annotations(&self) -> Option<&BackendAnnotations> {
        self.service.as_ref()?.backends.as_deref()
    }

    /// The instances that its labels name, or that have slices for it.
    pub fn instances(&self) -> impl Iterator<Item = &str> {
        let on_endpoints = self
            .endpoints
            .as_ref()
            .and_then(|endpoints| endpoints.labels.get(INSTANCE));
        let managers = self
            .slices
            .iter()
            .filter_map(|slice| slice.manager.strip_suffix(INSTANCE_MANAGER_SUFFIX));
        on_endpoints
            .into_iter()
            .chain(self.spec.labels.get(INSTANCE))
            .chain(managers)
    }
}

impl Snapshot {
    pub fn of_cluster() -> Self {
        Self {
            is_live: true,
            ..Self::default()
        }
    }

    pub fn add_service(&mut self, objects: Objects) {
        self.add_cluster_ips(&objects);
        self.services.insert(objects.key.clone(), objects);
    }

    /// For a Service that is not judged itself, but that others may point at.
    pub fn add_cluster_ips(&mut self, objects: &Objects) {
        self.cluster_ips
            .extend(objects.spec.cluster_ips().map(|ip| (ip, objects.key.clone())));
    }

    /// Most Endpoints belong to Services with a selector, and are never decoded.
    pub fn add_endpoints(&mut self, key: Key, decode: impl FnOnce() -> Endpoints) {
        match self.services.get_mut(&key) {
            Some(objects) if objects.is_selectorless() => objects.endpoints = Some(decode()),
            Some(_) => {}
            None => _ = self.unpaired.insert(key),
        }
    }

    /// The slices that a selector makes are most of a cluster's, and are kept only if `wanted`.
    pub fn add_slice(&mut self, slice: Slice, wanted: bool) {
        let slice = Arc::new(slice);
        let owner = self
            .services
            .get(&slice.service)
            .filter(|objects| objects.service.is_some());
        let (has_service, is_selectorless) = (owner.is_some(), owner.is_some_and(Objects::is_selectorless));
        if !has_service {
            self.add_stray(&slice);
        }
        if wanted || is_selectorless || is_mirrored(&slice) {
            let key = &slice.service;
            self.services
                .entry(key.clone())
                .or_insert_with(|| Objects::new(key.clone()))
                .add_slice(slice);
        }
    }

    fn add_stray(&mut self, slice: &Arc<Slice>) {
        let content = &slice.content;
        let is_managed = is_mirrored(slice) || &*slice.manager == SELECTOR_MANAGER;
        if is_managed || content.endpoints.is_empty() || content.labels.get(MULTICLUSTER_NAME).is_some() {
            return;
        }
        let meant_for = self.meant_for(slice).unwrap_or_else(|| slice.key.sibling(""));
        self.strays.entry(meant_for).or_default().push(slice.clone());
        self.stray_by_label.insert(slice.service.name().into(), slice.clone());
    }

    /// By a misplaced or misspelt label, by its owner, or by the longest start of its name.
    fn meant_for(&self, slice: &Slice) -> Option<Key> {
        let (content, name) = (&slice.content, slice.key.name());
        let pairs = content.labels.iter().chain(content.annotations.iter());
        let labelled = pairs
            .filter(|(key, _)| key.to_ascii_lowercase().contains("service"))
            .map(|(_, value)| value);
        let owners = content.owner.references("");
        let owners = owners
            .iter()
            .filter(|owner| owner.kind == "Service")
            .map(|owner| owner.name.as_str());
        let starts = name.rmatch_indices(['-', '.']).map(|(end, _)| &name[..end]);
        let mut keys = labelled
            .chain(owners)
            .chain([name])
            .chain(starts)
            .map(|name| slice.key.sibling(name));
        keys.find(|key| self.services.get(key).is_some_and(|objects| objects.service.is_some()))
    }
}

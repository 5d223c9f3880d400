//! The API server: versioned objects, preconditions, finalizers, and a history to watch.

use crate::core::{
    cache::{Change, Observation},
    engine::{Failure, FailureKind, Reply, Request},
    mirror::Write,
    model::{Content, Deferred, Endpoints, Key, Object, Service, Slice, Version, well_known::BUILT_IN_MANAGER},
};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Store<T> {
    pub objects: BTreeMap<Key, Object<T>>,
    pub history: Vec<Observation>,
    observe: fn(Change<T>) -> Observation,
    /// The label selector of the watch.
    visible: fn(&T) -> bool,
}

impl<T: Clone> Store<T> {
    fn new(observe: fn(Change<T>) -> Observation, visible: fn(&T) -> bool) -> Self {
        Self { objects: BTreeMap::new(), history: Vec::new(), observe, visible }
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        self.objects.get(key).map(|object| &object.body)
    }

    /// `None` deletes.
    pub fn set(&mut self, key: &Key, version: Version, body: Option<T>) {
        let was_visible = self.objects.remove(key).is_some_and(|old| (self.visible)(&old.body));
        let object = body.map(|body| Object { key: key.clone(), version, body });
        self.objects.extend(object.clone().map(|object| (key.clone(), object)));
        let change = object.filter(|object| (self.visible)(&object.body)).map(Change::Applied);
        self.history.extend(change.or(was_visible.then(|| Change::Deleted(key.clone(), version))).map(self.observe));
    }

    fn list(&self, version: Version) -> Vec<Observation> {
        let items = self.objects.values().filter(|object| (self.visible)(&object.body)).cloned().map(Change::Listed);
        items.chain([Change::ListEnd(version)]).map(self.observe).collect()
    }
}

fn observe_endpoints(change: Change<Endpoints>) -> Observation {
    Observation::Endpoints(change.map(Deferred::Decoded))
}

pub fn is_ours(slice: &Slice) -> bool {
    &*slice.manager == BUILT_IN_MANAGER
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Services,
    Endpoints,
    Slices,
}

#[derive(Clone)]
pub struct Server {
    pub services: Store<Service>,
    pub endpoints: Store<Endpoints>,
    pub slices: Store<Slice>,
    revision: u64,
    /// Admission adds a label with a new value to every write.
    pub mutates: bool,
}

impl Server {
    pub fn new(mutates: bool) -> Self {
        Self {
            services: Store::new(Observation::Service, |_| true),
            endpoints: Store::new(observe_endpoints, |_| true),
            slices: Store::new(Observation::Slice, is_ours),
            revision: 1,
            mutates,
        }
    }

    pub fn next_version(&mut self) -> Version {
        self.revision += 1;
        Version(self.revision)
    }

    pub fn list(&self, resource: Resource) -> Vec<Observation> {
        match resource {
            Resource::Services => self.services.list(Version(self.revision)),
            Resource::Endpoints => self.endpoints.list(Version(self.revision)),
            Resource::Slices => self.slices.list(Version(self.revision)),
        }
    }

    pub fn history(&self, resource: Resource) -> &[Observation] {
        match resource {
            Resource::Services => &self.services.history,
            Resource::Endpoints => &self.endpoints.history,
            Resource::Slices => &self.slices.history,
        }
    }

    pub fn slices_of<'a>(&'a self, service: &'a Key) -> impl Iterator<Item = &'a Slice> {
        self.slices
            .objects
            .values()
            .map(|object| &object.body)
            .filter(move |slice| is_ours(slice) && slice.service == *service)
    }

    pub fn put_slice(&mut self, mut slice: Slice) -> Slice {
        (slice.version, slice.sent) = (self.next_version(), None);
        let is_gone = slice.terminating && slice.finalizers.is_empty();
        self.slices.set(&slice.key, slice.version, (!is_gone).then(|| slice.clone()));
        slice
    }

    /// `nonce` is never repeated, not even after a restore.
    pub fn serve(&mut self, key: &Key, request: &Request, nonce: u64) -> Result<Reply, Failure> {
        let found = match request {
            Request::GetService => self.services.objects.get(key).cloned().map(Reply::Service),
            Request::GetEndpoints => {
                self.endpoints.objects.get(key).map(|object| Reply::Endpoints(object.clone().map(Deferred::Decoded)))
            }
            Request::GetSlice(name) => self.slices.get(&key.sibling(name)).cloned().map(Reply::Slice),
            Request::ListSlices => Some(Reply::Slices(self.slices_of(key).cloned().collect(), Version(self.revision))),
            Request::ListOtherSlices | Request::LabelEndpoints { .. } | Request::DryRun(_) => None,
            Request::Write(write) => return self.write(key, write, nonce).map_err(|kind| Failure::new(kind, "model")),
        };
        found.ok_or_else(|| Failure::new(FailureKind::NotFound, "model"))
    }

    fn write(&mut self, service: &Key, write: &Write, nonce: u64) -> Result<Reply, FailureKind> {
        let key = service.sibling(write.slice_name());
        let mut slice = match (write, self.slices.get(&key)) {
            (Write::Create { .. }, Some(_)) => return Err(FailureKind::AlreadyExists),
            (Write::Create { .. }, None) => Slice {
                key,
                uid: nonce.to_string().into(),
                version: Version(0),
                service: service.clone(),
                manager: BUILT_IN_MANAGER.into(),
                terminating: false,
                finalizers: Box::default(),
                content: Content::default(),
                sent: None,
                defect: None,
            },
            (_, None) => return Err(FailureKind::NotFound),
            (Write::Update { slice, .. } | Write::Delete { slice }, Some(stored)) => {
                if (&slice.uid, slice.version) != (&stored.uid, stored.version) {
                    return Err(FailureKind::Conflict);
                }
                stored.clone()
            }
        };
        let Some(content) = write.after() else {
            self.put_slice(Slice { terminating: true, ..slice });
            return Ok(Reply::Done);
        };
        slice.content = content.clone();
        if self.mutates {
            slice.content.labels = content.labels.iter().chain([("admitted", nonce.to_string().as_str())]).collect();
        }
        Ok(Reply::Slice(self.put_slice(slice)))
    }
}

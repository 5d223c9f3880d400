//! What is known of each Service. No I/O, no clock.

mod inputs;
mod nodes;
mod slices;
mod table;

pub use table::{Change, Epoch};

use crate::core::{
    mirror::{Facts, Lookups, Rules},
    model::{Deferred, Endpoints, Key, Node, Object, Service, Slice, Version},
};
use inputs::Inputs;
use slices::Slices;
use std::sync::Arc;
use table::Source;

#[derive(Clone, Debug)]
pub enum Observation {
    Service(Change<Service>),
    Endpoints(Change<Deferred<Endpoints>>),
    Slice(Change<Slice>),
    Node(Change<Node>),
}

/// What was held for a Service when a request about it was sent, to judge the reply by.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadSnapshot {
    epochs: [Epoch; 3],
    service: Option<Version>,
    endpoints: Option<Version>,
}

pub struct Cache {
    inputs: Inputs,
    slices: Slices,
    watches_nodes: bool,
}

impl Cache {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self { watches_nodes: rules.node_zones, inputs: Inputs::new(rules), slices: Slices::default() }
    }

    /// Returns the Services that it changes something for.
    pub fn observe(&mut self, observation: Observation) -> Vec<Key> {
        match observation {
            Observation::Service(change) => self.inputs.follow_service(change),
            Observation::Endpoints(change) => self.inputs.follow_endpoints(change),
            Observation::Slice(change) => self.slices.follow(change, &self.inputs),
            Observation::Node(change) => self.inputs.nodes.follow(change),
        }
    }

    pub fn facts<'a>(&'a self, key: &'a Key) -> Facts<'a> {
        let (service, endpoints) = (self.inputs.service(key), self.inputs.endpoints(key));
        Facts { key, service, endpoints, slices: self.slices.of(key), lookups: self.lookups() }
    }

    pub fn lookups(&self) -> &dyn Lookups {
        &self.inputs.nodes
    }

    /// Whether the Service may need slices, or has some.
    pub fn concerns_us(&self, key: &Key) -> bool {
        self.is_candidate(key) || !self.slices.of(key).is_empty()
    }

    fn is_candidate(&self, key: &Key) -> bool {
        matches!(self.inputs.services.get(key), Some(Some(_))) && self.inputs.endpoints.get(key).is_some()
    }

    /// Every key that concerns us, sorted.
    pub fn keys(&self) -> Vec<Key> {
        let candidates = self.inputs.services.iter().map(|(key, _)| key).filter(|key| self.is_candidate(key));
        let mut keys: Vec<Key> = candidates.chain(self.slices.services()).cloned().collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// The Service has lost its selector, and its Endpoints were not kept while it had one.
    pub fn lacks_endpoints(&self, key: &Key) -> bool {
        self.is_candidate(key) && self.inputs.endpoints(key).is_none()
    }

    /// Every resource has been listed in full at least once.
    pub fn has_synced(&self) -> bool {
        let Inputs { services, endpoints, nodes, .. } = &self.inputs;
        let nodes_known = !self.watches_nodes || nodes.table.ever_listed();
        services.ever_listed() && endpoints.ever_listed() && self.slices.table.ever_listed() && nodes_known
    }

    pub fn inputs_are_live(&self) -> bool {
        self.inputs.services.is_live() && self.inputs.endpoints.is_live()
    }

    pub fn slices_epoch(&self) -> Epoch {
        self.slices.table.epoch()
    }

    pub fn slices_are_live(&self) -> bool {
        self.slices.table.is_live()
    }

    pub fn snapshot(&self, key: &Key) -> ReadSnapshot {
        let Inputs { services, endpoints, .. } = &self.inputs;
        ReadSnapshot { epochs: self.epochs(), service: services.version(key), endpoints: endpoints.version(key) }
    }

    /// Whether the reply to a request with this snapshot can be recorded. After a reset it cannot:
    /// it may come from before a restore of etcd.
    pub fn is_current(&self, snapshot: ReadSnapshot) -> bool {
        snapshot.epochs == self.epochs()
    }

    fn epochs(&self) -> [Epoch; 3] {
        [self.inputs.services.epoch(), self.inputs.endpoints.epoch(), self.slices.table.epoch()]
    }

    /// Records a direct read, and returns whether it was news. NotFound has no version, so it
    /// counts only if the watch has brought nothing since the request.
    pub fn record_service(&mut self, key: &Key, found: Option<Object<Service>>, snapshot: ReadSnapshot) -> bool {
        match found {
            Some(object) => {
                self.inputs.services.admits_reply(key, object.version)
                    && self.inputs.store_service(object, Source::Reply).is_some()
            }
            None => self.inputs.services.version(key) == snapshot.service && self.inputs.services.remove(key).is_some(),
        }
    }

    pub fn record_endpoints(
        &mut self,
        key: &Key,
        found: Option<Object<Deferred<Endpoints>>>,
        snapshot: ReadSnapshot,
    ) -> bool {
        match found {
            Some(object) => {
                self.inputs.endpoints.admits_reply(key, object.version)
                    && self.inputs.store_endpoints(object, Source::Reply).is_some()
            }
            None => self.inputs.endpoints.version(key) == snapshot.endpoints && self.inputs.remove_endpoints(key),
        }
    }

    /// Returns the Services whose slices changed, like `record_slice_list`.
    pub fn record_slice(&mut self, slice: Slice) -> Vec<Key> {
        self.slices.record_reply(slice, &self.inputs)
    }

    pub fn record_slice_list(&mut self, service: &Key, slices: Vec<Slice>, version: Version) -> Vec<Key> {
        self.slices.record_list(service, slices, version, &self.inputs)
    }

    pub fn record_slice_gone(&mut self, key: &Key, last_version: Version) {
        self.slices.record_gone(key, last_version);
    }
}

//! Services and Endpoints. Only those that may be mirrored are kept whole.

use super::{
    nodes::Nodes,
    table::{Change, Effect, Source, Table},
};
use crate::core::{
    mirror::{Rules, opt_out},
    model::{Deferred, Endpoints, Key, Object, Service},
};
use std::sync::{Arc, LazyLock};

/// Stands for every Service with a selector.
static SELECTING: LazyLock<Service> = LazyLock::new(|| Service { has_selector: true, ..Service::default() });

/// A record is `None` for a Service with a selector, and for its Endpoints.
pub struct Inputs {
    pub(super) services: Table<Option<Box<Service>>>,
    pub(super) endpoints: Table<Option<Box<Endpoints>>>,
    pub(super) nodes: Nodes,
    rules: Arc<Rules>,
}

impl Inputs {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self { services: Table::default(), endpoints: Table::default(), nodes: Nodes::default(), rules }
    }

    pub fn service(&self, key: &Key) -> Option<&Service> {
        self.services.get(key).map(|record| record.as_deref().unwrap_or(&SELECTING))
    }

    pub fn endpoints(&self, key: &Key) -> Option<&Endpoints> {
        self.endpoints.get(key)?.as_deref()
    }

    /// Returns the keys that changed, like `follow_endpoints`.
    pub fn follow_service(&mut self, change: Change<Service>) -> Vec<Key> {
        match self.services.follow(change) {
            Effect::Store(object) => Vec::from_iter(self.store_service(object, Source::Informer)),
            Effect::Remove(keys) => keys.into_iter().filter(|key| self.services.remove(key).is_some()).collect(),
            Effect::Nothing => Vec::new(),
        }
    }

    pub fn follow_endpoints(&mut self, change: Change<Deferred<Endpoints>>) -> Vec<Key> {
        match self.endpoints.follow(change) {
            Effect::Store(object) => Vec::from_iter(self.store_endpoints(object, Source::Informer)),
            Effect::Remove(keys) => keys.into_iter().filter(|key| self.remove_endpoints(key)).collect(),
            Effect::Nothing => Vec::new(),
        }
    }

    /// Returns the key if the record changed, like `store_endpoints`.
    pub fn store_service(&mut self, Object { key, version, body }: Object<Service>, source: Source) -> Option<Key> {
        if body.has_selector
            && let Some(dropped) = self.endpoints.get_mut(&key).and_then(Option::take)
        {
            self.nodes.reindex(&key, Some(&dropped), None);
        }
        let record = (!body.has_selector).then(|| Box::new(body));
        let old = self.services.insert(key.clone(), version, record, source);
        (old.as_ref() != self.services.get(&key)).then_some(key)
    }

    pub fn store_endpoints(
        &mut self,
        Object { key, version, body }: Object<Deferred<Endpoints>>,
        source: Source,
    ) -> Option<Key> {
        let wanted = !self.service(&key).is_some_and(|service| service.has_selector);
        let record = wanted.then(|| Box::new(body.decode()));
        if record
            .as_ref()
            .is_some_and(|endpoints| endpoints.defect.is_none() && opt_out(endpoints, &self.rules).is_some())
        {
            return self.remove_endpoints(&key).then_some(key);
        }
        let held = self.endpoints.get_mut(&key);
        if let Some(same) = held.filter(|held| **held == record) {
            // The slices share the addresses of the record that is held, so that is the one to keep.
            let same = same.take();
            self.endpoints.insert(key, version, same, source);
            return None;
        }
        if self.rules.node_zones {
            self.nodes.reindex(&key, self.endpoints.get(&key).and_then(Option::as_deref), record.as_deref());
        }
        self.endpoints.insert(key.clone(), version, record, source);
        Some(key)
    }

    pub fn remove_endpoints(&mut self, key: &Key) -> bool {
        let Some(old) = self.endpoints.remove(key) else { return false };
        self.nodes.reindex(key, old.as_deref(), None);
        true
    }
}

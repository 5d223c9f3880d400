//! Services and Endpoints. Of a Service with a selector, and of its Endpoints, only the key is kept.

use super::{
    compact::Compact,
    nodes::Nodes,
    table::{Change, Effect, Source, Table},
};
use crate::core::{
    mirror::{Rules, eligible},
    model::{Deferred, Endpoints, Key, Object, Service},
};
use std::sync::Arc;

/// A record is `None` for a Service with a selector, and for its Endpoints.
pub struct Inputs {
    pub(super) services: Table<Option<Box<Compact<Service>>>>,
    pub(super) endpoints: Table<Option<Box<Compact<Endpoints>>>>,
    pub(super) nodes: Nodes,
    rules: Arc<Rules>,
}

impl Inputs {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self {
            services: Table::default(),
            endpoints: Table::default(),
            nodes: Nodes::default(),
            rules,
        }
    }

    pub fn service(&self, key: &Key) -> Option<Service> {
        let with_selector = || Service {
            has_selector: true,
            ..Service::default()
        };
        Some(
            self.services
                .get(key)?
                .as_deref()
                .map_or_else(with_selector, Compact::unpack),
        )
    }

    pub fn endpoints(&self, key: &Key) -> Option<&Compact<Endpoints>> {
        self.endpoints.get(key)?.as_deref()
    }

    fn has_selector(&self, key: &Key) -> Option<bool> {
        self.services.get(key).map(Option::is_none)
    }

    /// The Service has lost its selector, and its Endpoints were not kept while it had one.
    pub fn lacks_endpoints(&self, key: &Key) -> bool {
        self.has_selector(key) == Some(false) && self.endpoints.get(key).is_some_and(Option::is_none)
    }

    /// Whether the Service is to be mirrored, or that cannot be told yet.
    pub fn is_candidate(&self, key: &Key) -> bool {
        if self.has_selector(key) != Some(false) {
            return false;
        }
        let (service, endpoints) = (self.service(key), self.endpoints(key).map(Compact::unpack));
        let is_defective = endpoints.as_ref().is_some_and(|endpoints| endpoints.defect.is_some())
            || endpoints.is_some() && service.as_ref().is_some_and(|service| service.defect.is_some());
        is_defective
            || self.lacks_endpoints(key)
            || eligible(key, service.as_ref(), endpoints.as_ref(), &self.rules).is_ok()
    }

    /// Returns the keys that changed, like `follow_endpoints`.
    pub fn follow_service(&mut self, change: Change<Service>) -> Vec<Key> {
        match self.services.follow(change) {
            Effect::Store(object) => Vec::from_iter(self.store_service(object, Source::Informer)),
            Effect::Remove(keys) => keys
                .into_iter()
                .filter(|key| self.services.remove(key).is_some())
                .collect(),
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
        if body.has_selector {
            self.index_nodes(&key, None);
            self.endpoints.get_mut(&key).map(Option::take);
        }
        let record = (!body.has_selector).then(|| Box::new(Compact::new(&body)));
        let old = self.services.insert(key.clone(), version, record, source);
        (old.as_ref() != self.services.get(&key)).then_some(key)
    }

    pub fn store_endpoints(
        &mut self,
        Object { key, version, body }: Object<Deferred<Endpoints>>,
        source: Source,
    ) -> Option<Key> {
        let key = self.services.shared_key(key);
        let endpoints = (self.has_selector(&key) != Some(true)).then(|| body.decode());
        let record = endpoints.as_ref().map(|endpoints| Box::new(Compact::new(endpoints)));
        if self.endpoints.get(&key) == Some(&record) {
            self.endpoints.confirm(&key, version, source);
            return None;
        }
        self.index_nodes(&key, endpoints.as_ref());
        self.endpoints.insert(key.clone(), version, record, source);
        Some(key)
    }

    pub fn remove_endpoints(&mut self, key: &Key) -> bool {
        self.index_nodes(key, None);
        self.endpoints.remove(key).is_some()
    }

    /// To be called before `new` takes the place of the Endpoints that are held.
    fn index_nodes(&mut self, key: &Key, new: Option<&Endpoints>) {
        if self.rules.node_zones {
            self.nodes
                .reindex(key, self.endpoints(key).map(Compact::unpack).as_ref(), new);
        }
    }
}

//! Reads the cluster as it is now, for `explain` and `diff`.

use super::output::Progress;
use crate::{
    api::{Client, Scope, Watched, get, list_all, service_selector},
    core::{
        cache::{Cache, Change},
        mirror::{Facts, Lookups},
        model::{Deferred, Endpoints, Key, Service, Slice},
    },
};
use anyhow::Result;
use std::sync::Arc;

pub async fn list_into<T: Watched>(cache: &mut Cache, client: &Client, scope: &Scope) -> Result<()> {
    let mut progress = Progress::new(T::RESOURCE.plural);
    list_all(client, scope, |object| {
        progress.advance();
        cache.observe(T::OBSERVE(Change::Listed(object)));
    })
    .await?;
    Ok(())
}

/// One Service, with all its slices.
pub struct Snapshot {
    key: Key,
    service: Option<Service>,
    endpoints: Option<Endpoints>,
    ours: Vec<Arc<Slice>>,
    /// The Service's slices that have another manager.
    pub foreign: Vec<Slice>,
}

impl Snapshot {
    pub async fn read(client: &Client, key: &Key, manager: &str) -> Result<Self> {
        let (service, endpoints) = (get(client, key).await?, get(client, key).await?.map(Deferred::decode));
        let mut snapshot = Self { key: key.clone(), service, endpoints, ours: Vec::new(), foreign: Vec::new() };
        let scope = Scope { namespace: Some(key.namespace().into()), labels: Some(service_selector(key)) };
        list_all::<Slice>(client, &scope, |slice| {
            if *slice.body.manager == *manager {
                snapshot.ours.push(Arc::new(slice.body));
            } else {
                snapshot.foreign.push(slice.body);
            }
        })
        .await?;
        Ok(snapshot)
    }

    pub fn facts<'a>(&'a self, lookups: &'a dyn Lookups) -> Facts<'a> {
        Facts {
            key: &self.key,
            service: self.service.as_ref(),
            endpoints: self.endpoints.as_ref(),
            slices: &self.ours,
            lookups,
        }
    }
}

//! One Service, its Endpoints and the slices of every manager, as they are now.

use crate::{
    api::{Client, Scope, Watched, list_all, service_selector},
    core::{
        engine::{Failure, FailureKind},
        model::{
            Deferred, Endpoints, Key, Object, Pairs, Service, Slice,
            well_known::{INSTANCE, LEADER, SKIP_MIRROR},
        },
    },
};
use serde::Deserialize;

/// On a Service: the instance that is being kept from it. It tells an empty instance label that `release` set
/// from one that the user did.
pub const RELEASED_FROM: &str = "endpointslice-mirror/released-from";

pub struct Snapshot {
    pub key: Key,
    pub service: Option<ServiceHead>,
    pub endpoints: Option<Object<Endpoints>>,
    slices: Vec<Slice>,
}

#[derive(Deserialize)]
pub struct ServiceHead {
    pub metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub resource_version: String,
    labels: Pairs,
    annotations: Pairs,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    selector: Pairs,
}

impl Snapshot {
    /// The Endpoints are read last, so that the slices cannot be ahead of them.
    pub async fn read(client: &Client, key: &Key) -> Result<Self, Failure> {
        let scope = Scope {
            namespace: Some(key.namespace().into()),
            labels: Some(service_selector(key)),
        };
        let mut slices: Vec<Slice> = Vec::new();
        list_all(client, &scope, |slice| slices.push(slice.body)).await?;
        let service: Option<ServiceHead> = if_found(client.call(Service::RESOURCE.get(key)).await)?;
        let endpoints = if_found(client.send(Deferred::<Endpoints>::RESOURCE.get(key)).await)?
            .map(|json| Object::decode(&String::from_utf8_lossy(&json)))
            .transpose()
            .map_err(|cause| Failure::new(FailureKind::ServerError, format!("cannot read the Endpoints: {cause}")))?;
        Ok(Self {
            key: key.clone(),
            service,
            endpoints,
            slices,
        })
    }

    pub fn slices_of(&self, manager: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| *slice.manager == *manager).collect()
    }

    pub fn service_claim(&self) -> Option<&str> {
        self.service.as_ref()?.metadata.labels.get(INSTANCE)
    }

    pub fn endpoints_claim(&self) -> Option<&str> {
        self.endpoints.as_ref()?.body.labels.get(INSTANCE)
    }

    pub fn service_annotation(&self, key: &str) -> Option<&str> {
        self.service.as_ref()?.metadata.annotations.get(key)
    }

    /// Whether the Endpoints' label keeps the built-in away.
    pub fn skips_mirror(&self) -> bool {
        self.endpoints
            .as_ref()
            .is_some_and(|endpoints| endpoints.body.labels.get(SKIP_MIRROR) == Some("true"))
    }

    /// Why no controller would mirror the Service, whatever the labels say.
    pub fn obstacle(&self) -> Option<&'static str> {
        let is_lock = self
            .endpoints
            .as_ref()
            .is_some_and(|endpoints| endpoints.body.annotations.get(LEADER).is_some());
        match &self.service {
            None => Some("there is no such Service"),
            Some(service) if !service.spec.selector.is_empty() => Some("the Service has a selector"),
            Some(_) => is_lock.then_some("its Endpoints are a leader election's lock"),
        }
    }
}

pub fn if_found<T>(reply: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match reply {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        reply => reply.map(Some),
    }
}

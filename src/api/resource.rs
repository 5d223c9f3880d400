//! The resources that are read, and direct reads of them.

use super::{Client, Resource, failure};
use crate::core::{
    cache::{Change, Observation},
    engine::{Failure, FailureKind},
    model::{Decode, Deferred, Encoded, Endpoints, Key, Node, Object, Service, Slice},
};
use std::fmt::Debug;

/// A record of a resource that can be listed and watched.
pub trait Watched: Decode + Clone + Debug + Send + 'static {
    const RESOURCE: Resource;
    /// Tells the cache which resource a change is about.
    const OBSERVE: fn(Change<Self>) -> Observation;
}

impl Watched for Service {
    const RESOURCE: Resource = Resource::new("", "services");
    const OBSERVE: fn(Change<Self>) -> Observation = Observation::Service;
}

impl Watched for Deferred<Endpoints> {
    const RESOURCE: Resource = Resource::new("", "endpoints");
    const OBSERVE: fn(Change<Self>) -> Observation = Observation::Endpoints;
}

impl Watched for Slice {
    const RESOURCE: Resource = Resource::new("discovery.k8s.io", "endpointslices");
    const OBSERVE: fn(Change<Self>) -> Observation = |change| Observation::Slice(change.map(Deferred::Decoded));
}

/// The watch repeats each of our own writes, whose reply has been decoded already.
impl Watched for Deferred<Slice> {
    const RESOURCE: Resource = Slice::RESOURCE;
    const OBSERVE: fn(Change<Self>) -> Observation = Observation::Slice;
}

impl Watched for Node {
    const RESOURCE: Resource = Resource {
        metadata_only: true,
        ..Resource::new("", "nodes")
    };
    const OBSERVE: fn(Change<Self>) -> Observation = Observation::Node;
}

/// Which objects of a resource are meant. The default is all.
#[derive(Clone, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub labels: Option<String>,
}

pub fn decode<T: Watched>(verb: &str, object: &Encoded) -> Result<Object<T>, Failure> {
    object
        .decode()
        .map_err(|error| failure::garbled(&format!("{verb} {}", T::RESOURCE.plural), error))
}

pub async fn get_existing<T: Watched>(client: &Client, key: &Key) -> Result<Object<T>, Failure> {
    let reply = client.send_if(T::RESOURCE.get(key), || Ok(())).await?;
    decode("get", &reply)
}

pub async fn get<T: Watched>(client: &Client, key: &Key) -> Result<Option<T>, Failure> {
    match get_existing(client, key).await {
        Ok(object) => Ok(Some(object.body)),
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        Err(failure) => Err(failure),
    }
}

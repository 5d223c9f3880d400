//! The resources that are read, and direct reads of them.

use super::{Client, Resource, failure};
use crate::core::{
    cache::{Change, Observation},
    engine::{Failure, FailureKind},
    model::{Decode, Deferred, Endpoints, Key, Node, Object, Service, Slice, Version},
};
use kube::core::params::ListParams;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::fmt::Debug;

/// A page is in memory several times over while it is decoded, so its size sets the peak.
pub const PAGE_SIZE: u32 = 250;

pub trait Watched: Decode + Clone + Debug + Send + 'static {
    const RESOURCE: Resource;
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
    const OBSERVE: fn(Change<Self>) -> Observation = Observation::Slice;
}

impl Watched for Node {
    const RESOURCE: Resource = Resource { metadata_only: true, ..Resource::new("", "nodes") };
    const OBSERVE: fn(Change<Self>) -> Observation = Observation::Node;
}

/// Which objects of a resource are meant. The default is all.
#[derive(Clone, Default)]
pub struct Scope {
    pub namespace: Option<String>,
    pub labels: Option<String>,
}

pub fn decode_reply<T: Decode>(action: &str, body: &[u8]) -> Result<Object<T>, Failure> {
    let json = str::from_utf8(body).map_err(|error| failure::garbled(action, error))?;
    Object::decode(json).map_err(|error| failure::garbled(action, error))
}

pub async fn get_existing<T: Watched>(client: &Client, key: &Key) -> Result<Object<T>, Failure> {
    let action = format!("get {}", T::RESOURCE.plural);
    decode_reply(&action, &client.send(T::RESOURCE.get(key)).await?)
}

pub async fn get<T: Watched>(client: &Client, key: &Key) -> Result<Option<T>, Failure> {
    match get_existing(client, key).await {
        Ok(object) => Ok(Some(object.body)),
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        Err(failure) => Err(failure),
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    #[serde(default, rename = "continue")]
    next: String,
}

/// A consistent list, page by page. Returns the version that it is as of.
pub async fn list_all<T: Watched>(
    client: &Client,
    scope: &Scope,
    mut each: impl FnMut(Object<T>),
) -> Result<Version, Failure> {
    let action = format!("list {}", T::RESOURCE.plural);
    let mut parameters = ListParams { label_selector: scope.labels.clone(), ..ListParams::default().limit(PAGE_SIZE) };
    loop {
        let body = client.send(T::RESOURCE.list(scope.namespace.as_deref(), &parameters)).await?;
        let page: Page<'_> = serde_json::from_slice(&body).map_err(|error| failure::garbled(&action, error))?;
        for item in page.items.unwrap_or_default() {
            each(decode_reply(&action, item.get().as_bytes())?);
        }
        if page.metadata.next.is_empty() {
            return page.metadata.resource_version.parse().map_err(|error| failure::garbled(&action, error));
        }
        parameters.continue_token = Some(page.metadata.next);
    }
}

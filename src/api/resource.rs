//! The resources that are read, their URLs, and direct reads of them.

use super::{Client, failure};
use crate::core::{
    cache::{Change, Observation},
    engine::{Failure, FailureKind},
    model::{Decode, Deferred, Endpoints, Key, Node, Object, Service, Slice, Version},
};
use http::{HeaderValue, header::ACCEPT};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::fmt::{Debug, Display, Write};

/// A page is in memory several times over while it is decoded, so its size sets the peak.
pub const PAGE_SIZE: u32 = 250;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Clone, Copy)]
pub struct Resource {
    pub group: &'static str,
    pub plural: &'static str,
    pub metadata_only: bool,
}

impl Resource {
    pub const fn new(group: &'static str, plural: &'static str) -> Self {
        Self { group, plural, metadata_only: false }
    }

    pub fn collection_path(self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "/api" } else { "/apis/" };
        let namespace = namespace.map(|name| format!("/namespaces/{}", encode(name))).unwrap_or_default();
        format!("{root}{}/v1{namespace}/{}", self.group, self.plural)
    }

    pub fn object_path(self, key: &Key) -> String {
        format!("{}/{}", self.collection_path(Some(key.namespace())), encode(key.name()))
    }
}

fn encode(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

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
    decode_reply(&action, &client.send_in_turn(&action, Client::get_request(&T::RESOURCE.object_path(key))).await?)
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
    let mut first_page = format!("{}?limit={PAGE_SIZE}", T::RESOURCE.collection_path(scope.namespace.as_deref()));
    if let Some(labels) = &scope.labels {
        let _ = write!(first_page, "&labelSelector={}", encode(labels));
    }
    let mut path = first_page.clone();
    loop {
        let mut request = Client::get_request(&path);
        if T::RESOURCE.metadata_only {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(METADATA_LIST));
        }
        let body = client.send_in_turn(&action, request).await?;
        let page: Page<'_> = serde_json::from_slice(&body).map_err(|error| failure::garbled(&action, error))?;
        for item in page.items.unwrap_or_default() {
            each(decode_reply(&action, item.get().as_bytes())?);
        }
        if page.metadata.next.is_empty() {
            return page.metadata.resource_version.parse().map_err(|error| failure::garbled(&action, error));
        }
        path = format!("{first_page}&continue={}", encode(&page.metadata.next));
    }
}

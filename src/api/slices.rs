//! Carries out the engine's requests.

use super::{
    Client, Scope, Watched, list_all,
    resource::{decode_reply, get_existing},
};
use crate::{
    core::{
        engine::{Failure, FailureKind, Reply, Request},
        mirror::Write,
        model::{Key, Manifest, Revision, Slice, well_known},
    },
    election::WriteFence,
};
use http::Method;
use serde_json::json;

pub struct SliceApi {
    pub client: Client,
    pub manager: String,
    pub fence: WriteFence,
}

impl SliceApi {
    pub async fn execute(&self, key: &Key, request: &Request) -> Result<Reply, Failure> {
        match request {
            Request::GetService => get_existing(&self.client, key).await.map(Reply::Service),
            Request::GetEndpoints => get_existing(&self.client, key).await.map(Reply::Endpoints),
            Request::GetSlice(name) => Ok(Reply::Slice(get_existing(&self.client, &key.sibling(name)).await?.body)),
            Request::ListSlices => self.list(key).await,
            Request::Write(write) => self.write(key, write).await,
        }
    }

    async fn list(&self, key: &Key) -> Result<Reply, Failure> {
        let mut labels = format!("{}={}", well_known::MANAGED_BY, self.manager);
        // Slices without the label are filed under the empty name, which no selector matches.
        if !key.name().is_empty() {
            labels = format!("{labels},{}", service_selector(key));
        }
        let scope = Scope { namespace: Some(key.namespace().into()), labels: Some(labels) };
        let mut slices: Vec<Slice> = Vec::new();
        let version = list_all(&self.client, &scope, |slice| slices.push(slice.body)).await?;
        Ok(Reply::Slices(slices, version))
    }

    async fn write(&self, key: &Key, write: &Write) -> Result<Reply, Failure> {
        let request = match write {
            Write::Create { name, content } => {
                let path = Slice::RESOURCE.collection_path(Some(key.namespace()));
                Client::request(Method::POST, &path, Some(&Manifest::new(key, name, &self.manager, content)))
            }
            Write::Update { slice, content } => {
                let manifest = Manifest::replacing(slice, content);
                Client::request(Method::PUT, &Slice::RESOURCE.object_path(&slice.key), Some(&manifest))
            }
            Write::Delete { slice } => {
                let options = json!({ "preconditions": Revision::of(slice) });
                Client::request(Method::DELETE, &Slice::RESOURCE.object_path(&slice.key), Some(&options))
            }
        };
        let action = format!("{} endpointslices", write.verb());
        self.client.wait_for_turn(request.method()).await;
        if !self.fence.is_open() {
            return Err(Failure::new(
                FailureKind::Throttled,
                format!("may not {action}: the Lease was not renewed in time"),
            ));
        }
        let body = self.client.send(&action, request).await?;
        match write {
            Write::Delete { .. } => Ok(Reply::Deleted),
            _ => Ok(Reply::Slice(decode_reply(&action, &body)?.body)),
        }
    }
}

pub fn service_selector(key: &Key) -> String {
    format!("{}={}", well_known::SERVICE_NAME, key.name())
}

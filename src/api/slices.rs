//! Carries out the engine's requests.

use super::{
    Call, Client, Resource, Scope, Watched,
    list::{Source, list_from},
    resource::{accept_reply, decode, get_existing},
};
use crate::{
    core::{
        engine::{Failure, FailureKind, Reply, Request},
        mirror::Write,
        model::{Deferred, Encoded, Endpoints, Key, Manifest, Slice, well_known},
    },
    election::WriteFence,
};
use kube::core::params::Preconditions;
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
            Request::ListSlices => self.list(key, "=").await,
            Request::ListOtherSlices => self.list(key, "!=").await,
            Request::LabelEndpoints { instance, version } => {
                let labels = json!({well_known::INSTANCE: instance, well_known::SKIP_MIRROR: "true"});
                let patch = json!({"metadata": {"resourceVersion": version.0.to_string(), "labels": labels}});
                let body = self
                    .send_as_leader(Deferred::<Endpoints>::RESOURCE.merge_patch(key, &patch))
                    .await?;
                let stored = accept_reply::<Deferred<Endpoints>>(&self.client, "patch", &body)?
                    .body
                    .decode()
                    .labels;
                let is_kept = stored.get(well_known::SKIP_MIRROR) == Some("true")
                    && stored.get(well_known::INSTANCE) == Some(instance);
                let undone = || {
                    Failure::new(
                        FailureKind::Refused,
                        "admission removes the claim's labels from the Endpoints",
                    )
                };
                is_kept.then_some(Reply::Done).ok_or_else(undone)
            }
            Request::Write(write) => self.write(key, write).await,
            Request::DryRun(write) => self.dry_run(key, write).await,
        }
    }

    /// `operator` relates the managed-by label to ours.
    async fn list(&self, key: &Key, operator: &str) -> Result<Reply, Failure> {
        let mut labels = format!("{}{operator}{}", well_known::MANAGED_BY, self.manager);
        // Slices without the label are filed under the empty name, which no selector matches.
        if !key.name().is_empty() {
            labels = format!("{labels},{}", service_selector(key));
        }
        let scope = Scope {
            namespace: Some(key.namespace().into()),
            labels: Some(labels),
        };
        let mut slices: Vec<Slice> = Vec::new();
        let version = list_from(&self.client, &scope, Source::Storage, |slice| slices.push(slice.body)).await?;
        Ok(Reply::Slices(slices, version))
    }

    async fn send_as_leader(&self, call: Call) -> Result<Encoded, Failure> {
        let action = call.action.clone();
        let lapsed = || {
            Failure::new(
                FailureKind::NotLeader,
                format!("may not {action}: the Lease was not renewed in time"),
            )
        };
        self.client
            .send_if(call, || self.fence.is_open().then_some(()).ok_or_else(lapsed))
            .await
    }

    async fn write(&self, key: &Key, write: &Write) -> Result<Reply, Failure> {
        let body = self.send_as_leader(self.call(Slice::RESOURCE, key, write)).await?;
        match write {
            Write::Delete { .. } => Ok(Reply::Done),
            _ => Ok(Reply::Slice(accept_reply(&self.client, "write", &body)?.body)),
        }
    }

    async fn dry_run(&self, key: &Key, write: &Write) -> Result<Reply, Failure> {
        if matches!(write, Write::Delete { .. }) {
            return Ok(Reply::Done);
        }
        let body = self
            .send_as_leader(self.call(
                Resource {
                    dry_run: true,
                    ..Slice::RESOURCE
                },
                key,
                write,
            ))
            .await?;
        Ok(Reply::Slice(decode("write", &body)?.body))
    }

    fn call(&self, slices: Resource, key: &Key, write: &Write) -> Call {
        let encoding = self.client.encoding();
        match write {
            Write::Create { name, content } => slices.put_slice(
                &key.sibling(name),
                false,
                Manifest::new(key, name, &self.manager, content),
                encoding,
            ),
            Write::Update { slice, content } => {
                slices.put_slice(&slice.key, true, Manifest::replacing(slice, content), encoding)
            }
            Write::Delete { slice } => slices.delete(&slice.key, preconditions(slice)),
        }
    }
}

pub fn service_selector(key: &Key) -> String {
    format!("{}={}", well_known::SERVICE_NAME, key.name())
}

/// Makes a delete apply to exactly this revision of the slice.
pub fn preconditions(slice: &Slice) -> Preconditions {
    Preconditions {
        uid: Some(slice.uid.to_string()),
        resource_version: Some(slice.version.0.to_string()),
    }
}

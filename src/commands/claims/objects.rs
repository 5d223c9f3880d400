//! Reads one Service's objects, and makes the edits of a handover.

use crate::{
    api::{Call, Client, Scope, Watched, get_existing, list_all, preconditions, service_selector},
    core::{
        engine::{Failure, FailureKind},
        handover::{ClaimState, Edit},
        model::{
            Deferred, Endpoints, Key, Manifest, Object, Service, Slice,
            well_known::{FROZEN_MANAGER, INSTANCE, RELEASE_ID, RELEASED_FROM, RELEASING, SKIP_MIRROR},
        },
    },
};
use serde_json::{Value, json};
use std::sync::Arc;

/// The Endpoints are read last, so that the slices cannot be ahead of them.
pub async fn read(client: &Client, key: &Key) -> Result<ClaimState, Failure> {
    let scope = Scope {
        namespace: Some(key.namespace().into()),
        labels: Some(service_selector(key)),
    };
    let mut slices: Vec<Arc<Slice>> = Vec::new();
    list_all(client, &scope, |slice| slices.push(Arc::new(slice.body))).await?;
    let service = get_if_found::<Service>(client, key).await?;
    if let Some(defect) = service.as_ref().and_then(|service| service.body.defect.as_ref()) {
        let message = format!("the Service cannot be decoded: {defect}");
        return Err(Failure::new(FailureKind::Refused, message));
    }
    let endpoints = get_if_found::<Deferred<Endpoints>>(client, key).await?;
    let endpoints = endpoints.map(|object| object.map(Deferred::decode));
    Ok(ClaimState::new(key.clone(), service, endpoints, slices))
}

async fn get_if_found<T: Watched>(client: &Client, key: &Key) -> Result<Option<Object<T>>, Failure> {
    match get_existing(client, key).await {
        Ok(object) => Ok(Some(object)),
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// The request that makes the edit. `None` if the object to edit does not exist.
pub fn request(edit: &Edit, state: &ClaimState) -> Option<Call> {
    let key = &state.key;
    let call = match edit {
        Edit::Service {
            claim,
            releasing,
            released_from,
        } => {
            let patch: Value = json!({"metadata": {
                "resourceVersion": state.service.as_ref()?.version.0.to_string(),
                "labels": {INSTANCE: claim},
                "annotations": {RELEASING: releasing, RELEASED_FROM: released_from},
            }});
            Service::RESOURCE.merge_patch(key, &patch)
        }
        Edit::Endpoints {
            claim,
            skip_mirror,
            release_id,
        } => {
            let patch: Value = json!({"metadata": {
                "resourceVersion": state.endpoints.as_ref()?.version.0.to_string(),
                "labels": {INSTANCE: claim, SKIP_MIRROR: skip_mirror},
                "annotations": {RELEASE_ID: release_id},
            }});
            Deferred::<Endpoints>::RESOURCE.merge_patch(key, &patch)
        }
        Edit::CreateFrozenSlice { name, content } => {
            Slice::RESOURCE.create(key.namespace(), &Manifest::new(key, name, FROZEN_MANAGER, content))
        }
        Edit::DeleteSlice(slice) => Slice::RESOURCE.delete(&slice.key, preconditions(slice)),
    };
    Some(call)
}

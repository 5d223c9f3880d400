//! What a procedure can decide, and the requests that carry it out.

use super::snapshot::{RELEASED_FROM, Snapshot};
use crate::{
    api::{Call, Watched, preconditions},
    core::model::{
        Deferred, Endpoints, Service, Slice,
        well_known::{INSTANCE, SKIP_MIRROR},
    },
};
use serde_json::{Value, json};

pub enum Step {
    /// Each request names the revision that was read, so a change in between only causes another look.
    Write(Vec<Call>),
    /// For this reason, which is reported if time runs out.
    Wait(String),
    End(Outcome),
}

#[derive(Clone, PartialEq)]
pub enum Outcome {
    /// It is where it should be, with a remark if there is more to know.
    Done(Option<String>),
    /// It is not for this command, which is a failure only if the user named it.
    Unsuitable(String),
    Failed(String),
}

/// `None` removes the label or the annotation.
pub fn label_service(snapshot: &Snapshot, claim: Option<&str>, released_from: Option<&str>) -> Step {
    let patch = snapshot.service.iter().map(|service| {
        let metadata = json!({
            "resourceVersion": service.metadata.resource_version,
            "labels": {INSTANCE: claim},
            "annotations": {RELEASED_FROM: released_from},
        });
        Service::RESOURCE.merge_patch(&snapshot.key, &json!({"metadata": metadata}))
    });
    Step::Write(patch.collect())
}

pub fn label_endpoints(snapshot: &Snapshot, claim: Option<&str>, skip_mirror: bool) -> Step {
    let mut labels: Value = json!({INSTANCE: claim});
    if skip_mirror != snapshot.skips_mirror() {
        labels[SKIP_MIRROR] = skip_mirror.then_some("true").into();
    }
    let patch = snapshot.endpoints.iter().map(|endpoints| {
        let metadata = json!({"resourceVersion": endpoints.version.0.to_string(), "labels": labels});
        Deferred::<Endpoints>::RESOURCE.merge_patch(&snapshot.key, &json!({"metadata": metadata}))
    });
    Step::Write(patch.collect())
}

pub fn delete(slices: &[&Slice]) -> Step {
    Step::Write(
        slices
            .iter()
            .map(|slice| Slice::RESOURCE.delete(&slice.key, preconditions(slice)))
            .collect(),
    )
}

//! Reads objects as JSON, for the fields that the controller's compact records leave out.

use super::output::Progress;
use crate::{
    api::{self, Client, Resource},
    core::{
        engine::{Failure, FailureKind},
        model::Key,
    },
};
use kube::core::params::ListParams;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

pub const SERVICES: Resource = Resource::new("", "services");

pub async fn list_json(
    client: &Client,
    resource: Resource,
    namespace: Option<&str>,
    parameters: ListParams,
    mut each: impl FnMut(&str),
) -> Result<(), Failure> {
    let mut progress = Progress::new(resource.plural);
    let count_and_pass_on = |json: &str| {
        progress.advance();
        each(json);
    };
    api::list_json(client, resource, namespace, parameters, count_and_pass_on).await
}

pub async fn get_json(client: &Client, resource: Resource, key: &Key) -> Result<Option<Box<RawValue>>, Failure> {
    absent_as_none(client.call(resource.get(key)).await)
}

pub async fn exists(client: &Client, resource: Resource, key: &Key) -> Result<bool, Failure> {
    Ok(absent_as_none(client.call::<IgnoredAny>(resource.get(key)).await)?.is_some())
}

fn absent_as_none<T>(reply: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match reply {
        Err(failure) if failure.kind == FailureKind::NotFound => Ok(None),
        reply => reply.map(Some),
    }
}

/// `None` if the user lacks the right, for what a command can do without.
pub fn if_permitted<T>(reply: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match reply {
        Err(failure) if failure.kind == FailureKind::Forbidden => Ok(None),
        reply => reply.map(Some),
    }
}

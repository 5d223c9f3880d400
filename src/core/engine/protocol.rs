//! What the engine asks of the API server, and what it hears back.

use crate::core::{
    mirror::Write,
    model::{Deferred, Endpoints, Object, Service, Slice, Version},
};
use std::time::Duration;

/// A request about one Service. Reads are consistent.
#[derive(Clone, Debug)]
pub enum Request {
    GetService,
    GetEndpoints,
    /// The Service's slices that have our managed-by label.
    ListSlices,
    /// The Service's slices that other controllers manage.
    ListOtherSlices,
    GetSlice(String),
    Write(Write),
    /// A create or update that the server only admits, and does not store.
    DryRun(Write),
    /// Puts skip-mirror and this instance's name on the Endpoints, if they still have this version.
    LabelEndpoints {
        instance: String,
        version: Version,
    },
}

#[derive(Clone, Debug)]
pub enum Reply {
    Service(Object<Service>),
    Endpoints(Object<Deferred<Endpoints>>),
    Slices(Vec<Slice>, Version),
    Slice(Slice),
    /// To a delete or a patch.
    Done,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: FailureKind,
    /// In plain words, with the verb and the resource.
    pub message: String,
    pub retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    NotFound,
    AlreadyExists,
    Conflict,
    NamespaceTerminating,
    /// By validation or admission.
    Refused,
    /// By authentication or authorization.
    Forbidden,
    Throttled,
    /// A 5xx. Like `Unanswered`, it leaves open whether a write was applied.
    ServerError,
    Unanswered,
    /// The request was not sent, as the Lease was not renewed in time.
    NotLeader,
    /// The reply could not be used, as the cache was being listed anew or has to be.
    Relisting,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            retry_after: Duration::ZERO,
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

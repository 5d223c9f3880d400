//! Puts what went wrong with a request into plain words, and into the kind that decides what happens next.

use super::connection::credentials::without_secrets;
use crate::core::engine::{Failure, FailureKind};
use kube::{client::AuthError, core::Status};
use std::{error::Error, time::Duration};

/// However long the server asks us to wait, we wait no longer than this.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);
/// The server's message is cut after this many bytes.
const MAX_QUOTE: usize = 700;

/// `action` reads like `list services`.
pub fn from_status(action: &str, status: &Status) -> Failure {
    let kind = kind_of(status);
    let lead = match kind {
        _ if status.code == 401 => "the API server does not accept our credentials to",
        FailureKind::Forbidden => "no permission to",
        FailureKind::Refused => "the API server refused to",
        _ => "cannot",
    };
    let quote = &status.message[..status.message.floor_char_boundary(MAX_QUOTE)];
    let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
    Failure {
        kind,
        message: format!("{lead} {action}: {quote}"),
        retry_after: Duration::from_secs(seconds.into()).min(MAX_RETRY_AFTER),
    }
}

fn kind_of(status: &Status) -> FailureKind {
    let message = &status.message;
    // A webhook may deny with any code.
    if message.contains("admission webhook") && message.contains("denied the request") {
        return FailureKind::Refused;
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    match status.code {
        403 if causes.any(|cause| cause.reason == "NamespaceTerminating") => FailureKind::NamespaceTerminating,
        403 if message.contains("User \"") && message.contains(" cannot ") => FailureKind::Forbidden,
        401 => FailureKind::Forbidden,
        // A 404 from a load balancer says nothing about the object.
        404 if status.reason == "NotFound" => FailureKind::NotFound,
        409 if status.reason == "AlreadyExists" => FailureKind::AlreadyExists,
        409 => FailureKind::Conflict,
        429 => FailureKind::Throttled,
        400 | 403 | 413 | 422 => FailureKind::Refused,
        _ => FailureKind::ServerError,
    }
}

pub fn unanswered(action: &str, host: &str, error: &(dyn Error + 'static)) -> Failure {
    let cause = root_cause(error);
    Failure::new(
        FailureKind::Unanswered,
        format!("cannot reach the API server at {host} to {action}: {cause}"),
    )
}

/// Yields the error itself, then its source, and so on.
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    match causes(error).find_map(|error| error.downcast_ref::<AuthError>()) {
        Some(error) => without_secrets(error).to_string(),
        None => causes(error).last().unwrap_or(error).to_string(),
    }
}

/// The server said yes, in a way that cannot be read.
pub fn garbled(action: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::new(
        FailureKind::ServerError,
        format!("cannot read the reply to {action}: {cause}"),
    )
}

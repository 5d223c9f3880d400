//! Cuts lists and watches into single objects as they arrive, so that memory does not grow with a reply.

mod json;
mod reader;

pub use reader::Reader;

use super::failure;
use crate::core::{
    engine::Failure,
    model::{Encoded, Version},
};
use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    #[serde(rename = "continue")]
    next: String,
}

/// One reply to a list.
pub struct Page {
    reader: Reader,
    place: json::Place,
    metadata: ListMetadata,
}

impl Page {
    pub fn new(reader: Reader) -> Self {
        Self { reader, place: json::Place::Start, metadata: ListMetadata::default() }
    }

    /// `None` only after the whole of a well-formed list: one that is cut short is an error.
    pub async fn next(&mut self) -> Result<Option<Encoded>, Failure> {
        let item = json::next_item(&mut self.reader, &mut self.place, &mut self.metadata).await?;
        if item.is_none() {
            self.reader.finish().await?;
        }
        Ok(item)
    }

    /// Known once `next` has returned `None`, like `continue_token`.
    pub fn version(&self) -> Result<Version, Failure> {
        self.metadata.resource_version.parse().map_err(|_| self.reader.garbled("it has no resourceVersion"))
    }

    pub fn continue_token(&self) -> Option<String> {
        Some(self.metadata.next.clone()).filter(|token| !token.is_empty())
    }
}

pub enum Event {
    Applied(Encoded),
    Deleted(Encoded),
    Bookmark(Version),
    /// The server no longer has the changes since the version that was asked for.
    Expired(Failure),
    Failed(Failure),
}

/// `None` when the server has ended the watch.
pub async fn next_event(reader: &mut Reader) -> Result<Option<Event>, Failure> {
    let Some((kind, object)) = json::next_event(reader).await? else { return Ok(None) };
    Ok(Some(match kind.as_str() {
        "ADDED" | "MODIFIED" => Event::Applied(object),
        "DELETED" => Event::Deleted(object),
        "BOOKMARK" => Event::Bookmark(object.version().ok_or_else(|| reader.garbled("a bookmark has no version"))?),
        "ERROR" => {
            let status = status(&object);
            let failure = failure::from_status(reader.action(), &status);
            if status.code == 410 { Event::Expired(failure) } else { Event::Failed(failure) }
        }
        other => return Err(reader.garbled(format!("an event has the type {other:?}"))),
    }))
}

/// Empty for what is no Status, such as a load balancer's page.
pub fn status(body: &Encoded) -> kube::core::Status {
    match body {
        Encoded::Json(json) => serde_json::from_slice(json).unwrap_or_default(),
    }
}

//! Cuts lists and watches into single objects as they arrive, so that memory does not grow with a reply.

mod json;
mod protobuf;
mod reader;

pub use protobuf::seal;
pub use reader::Reader;

use super::{Encoding, failure};
use crate::core::{
    engine::Failure,
    model::{Encoded, Version},
};
use bytes::Bytes;
use http::{HeaderMap, header::CONTENT_TYPE};
use kube::core::Status;
use prost::Message;
use serde::Deserialize;

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// What the reply is in, whatever was asked for.
fn encoding(headers: &HeaderMap) -> Encoding {
    let is_protobuf = headers
        .get(CONTENT_TYPE)
        .is_some_and(|value| value.as_bytes().starts_with(PROTOBUF.as_bytes()));
    if is_protobuf {
        Encoding::Protobuf
    } else {
        Encoding::Json
    }
}

/// The object in a reply that holds one.
pub fn object(headers: &HeaderMap, body: Bytes) -> Result<Encoded, String> {
    match encoding(headers) {
        Encoding::Json => Ok(Encoded::Json(body)),
        Encoding::Protobuf => protobuf::unseal(&body),
    }
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    #[prost(string, tag = 2)]
    resource_version: String,
    #[prost(string, tag = 3)]
    #[serde(rename = "continue")]
    next: String,
}

/// One reply to a list.
pub struct Page {
    reader: Reader,
    place: Place,
    metadata: ListMetadata,
}

enum Place {
    Json(json::Place),
    Protobuf { remaining: Option<usize> },
}

impl Page {
    pub fn new(reader: Reader) -> Self {
        let place = match reader.encoding {
            Encoding::Json => Place::Json(json::Place::Start),
            Encoding::Protobuf => Place::Protobuf { remaining: None },
        };
        Self {
            reader,
            place,
            metadata: ListMetadata::default(),
        }
    }

    /// `None` only after the whole of a well-formed list: one that is cut short is an error.
    pub async fn next(&mut self) -> Result<Option<Encoded>, Failure> {
        let item = match &mut self.place {
            Place::Json(place) => json::next_item(&mut self.reader, place, &mut self.metadata).await?,
            Place::Protobuf { remaining } => {
                protobuf::next_item(&mut self.reader, remaining, &mut self.metadata).await?
            }
        };
        if item.is_none() {
            self.reader.finish().await?;
        }
        Ok(item)
    }

    /// Known once `next` has returned `None`, like `continue_token`.
    pub fn version(&self) -> Result<Version, Failure> {
        self.metadata
            .resource_version
            .parse()
            .map_err(|_| self.reader.garbled("it has no resourceVersion"))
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
    let event = match reader.encoding {
        Encoding::Json => json::next_event(reader).await?,
        Encoding::Protobuf => protobuf::next_event(reader).await?,
    };
    let Some((kind, object)) = event else { return Ok(None) };
    Ok(Some(match kind.as_str() {
        "ADDED" | "MODIFIED" => Event::Applied(object),
        "DELETED" => Event::Deleted(object),
        "BOOKMARK" => Event::Bookmark(
            object
                .version()
                .ok_or_else(|| reader.garbled("a bookmark has no version"))?,
        ),
        "ERROR" => {
            let status = status(object).unwrap_or_default();
            let failure = failure::from_status(reader.action(), &status);
            if status.code == 410 {
                Event::Expired(failure)
            } else {
                Event::Failed(failure)
            }
        }
        other => return Err(reader.garbled(format!("an event has the type {other:?}"))),
    }))
}

/// `None` for what is no Status, such as a load balancer's page.
pub fn status(object: Encoded) -> Option<Status> {
    match object {
        Encoded::Json(json) => serde_json::from_slice(&json).ok(),
        Encoded::Protobuf(message) => protobuf::status(message),
    }
}

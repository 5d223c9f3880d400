//! JSON and protobuf as the API server frames them. Lists and watches are cut into single objects as they arrive,
//! so that memory does not grow with a reply.

mod json;
mod protobuf;
mod reader;
#[cfg(test)]
mod tests;

pub use reader::Reader;

use super::{Encoding, failure};
use crate::core::{
    engine::Failure,
    model::{Encoded, Manifest, Version},
};
use bytes::Bytes;
use http::{HeaderMap, header::CONTENT_TYPE};
use kube::core::Status;
use prost::Message;
use serde::Deserialize;

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// The body of a request.
pub struct Payload {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

impl Payload {
    pub fn of(manifest: Manifest<'_>, encoding: Encoding) -> Self {
        match encoding {
            Encoding::Json => Self {
                media_type: JSON,
                bytes: serde_json::to_vec(&manifest).expect("the keys of a manifest's maps are strings"),
            },
            Encoding::Protobuf => Self {
                media_type: PROTOBUF,
                bytes: protobuf::into_envelope(manifest),
            },
        }
    }
}

/// Returns what the reply is in, whatever was asked for.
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

/// Returns the object in a reply that holds one.
pub fn object(headers: &HeaderMap, body: Bytes) -> Result<Encoded, String> {
    match encoding(headers) {
        Encoding::Json => Ok(Encoded::Json(body)),
        Encoding::Protobuf => protobuf::from_envelope(&body),
    }
}

#[derive(Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    #[prost(string, tag = 2)]
    resource_version: String,
    #[prost(string, tag = 3)]
    #[serde(rename = "continue")]
    continue_token: String,
}

/// One reply to a list.
pub struct Page {
    reader: Reader,
    position: Position,
    metadata: ListMetadata,
}

/// How far a list has been read.
enum Position {
    Json(json::Section),
    Protobuf { remaining: Option<usize> },
}

impl Page {
    pub fn new(reader: Reader) -> Self {
        let position = match reader.encoding {
            Encoding::Json => Position::Json(json::Section::Start),
            Encoding::Protobuf => Position::Protobuf { remaining: None },
        };
        Self {
            reader,
            position,
            metadata: ListMetadata::default(),
        }
    }

    /// Returns `None` only after the whole of a well-formed list. One that is cut short is an error.
    pub async fn next(&mut self) -> Result<Option<Encoded>, Failure> {
        let item = match &mut self.position {
            Position::Json(section) => json::next_item(&mut self.reader, section, &mut self.metadata).await?,
            Position::Protobuf { remaining } => {
                protobuf::next_item(&mut self.reader, remaining, &mut self.metadata).await?
            }
        };
        if item.is_none() {
            self.reader.finish().await?;
        }
        Ok(item)
    }

    /// The version is known once `next` has returned `None`.
    pub fn version(&self) -> Result<Version, Failure> {
        self.metadata
            .resource_version
            .parse()
            .map_err(|_| self.reader.garbled("it has no resourceVersion"))
    }

    /// The token is known once `next` has returned `None`. The last page has none.
    pub fn continue_token(&self) -> Option<String> {
        Some(self.metadata.continue_token.clone()).filter(|token| !token.is_empty())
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

/// Returns `None` when the server has ended the watch.
pub async fn next_event(reader: &mut Reader) -> Result<Option<Event>, Failure> {
    let event = match reader.encoding {
        Encoding::Json => json::next_event(reader).await?,
        Encoding::Protobuf => protobuf::next_event(reader).await?,
    };
    let Some((kind, object)) = event else { return Ok(None) };
    let event = match kind.as_str() {
        "ADDED" | "MODIFIED" => Event::Applied(object),
        "DELETED" => Event::Deleted(object),
        "BOOKMARK" => match object.version() {
            Some(version) => Event::Bookmark(version),
            None => return Err(reader.garbled("a bookmark has no version")),
        },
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
    };
    Ok(Some(event))
}

/// Returns `None` for what is no Status, such as a load balancer's page.
pub fn status(object: Encoded) -> Option<Status> {
    match object {
        Encoded::Json(json) => serde_json::from_slice(&json).ok(),
        Encoded::Protobuf(message) => protobuf::status(message),
    }
}

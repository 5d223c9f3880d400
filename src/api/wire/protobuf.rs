//! Kubernetes' framing around protobuf messages. A list is one message, which is read here field by field.

use super::{ListMetadata, Reader};
use crate::core::{
    engine::Failure,
    model::{Encoded, Manifest},
};
use bytes::Bytes;
use kube::core::response::{self, StatusCause, StatusDetails};
use prost::Message;

/// These bytes stand before each `Envelope`.
const MAGIC: &[u8] = b"k8s\0";
const ENVELOPE_OBJECT: usize = 2;
const LIST_METADATA: usize = 1;
const LIST_ITEM: usize = 2;
/// The wire type of every field of an envelope and of a list.
const LENGTH_DELIMITED: usize = 2;

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 1)]
    type_meta: TypeMeta,
    #[prost(bytes = "bytes", tag = 2)]
    object: Bytes,
}

/// An envelope as it is read. The type of its object is known from the request.
#[derive(Message)]
struct UntypedEnvelope {
    #[prost(bytes = "bytes", tag = 2)]
    object: Bytes,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = 1)]
    api_version: String,
    #[prost(string, tag = 2)]
    kind: String,
}

pub fn into_envelope(manifest: Manifest<'_>) -> Vec<u8> {
    let (api_version, kind, object) = manifest.into_protobuf();
    let envelope = Envelope {
        type_meta: TypeMeta {
            api_version: api_version.into(),
            kind: kind.into(),
        },
        object: object.into(),
    };
    [MAGIC, &envelope.encode_to_vec()].concat()
}

pub fn from_envelope(bytes: &Bytes) -> Result<Encoded, String> {
    let envelope = bytes.strip_prefix(MAGIC).ok_or("it is not protobuf")?;
    let envelope = UntypedEnvelope::decode(bytes.slice_ref(envelope)).map_err(|error| error.to_string())?;
    Ok(Encoded::Protobuf(envelope.object))
}

/// `remaining` is the number of the list's bytes that are still to come, or `None` at the start.
pub async fn next_item(
    reader: &mut Reader,
    remaining: &mut Option<usize>,
    metadata: &mut ListMetadata,
) -> Result<Option<Encoded>, Failure> {
    let remaining = match remaining {
        Some(remaining) => remaining,
        None => remaining.insert(open_envelope(reader).await?),
    };
    while *remaining > 0 {
        let header = field_header(reader).await?;
        let content = reader.read(header.content_length).await?;
        let Some(left) = remaining.checked_sub(header.own_length + header.content_length) else {
            return Err(reader.garbled("an item overruns"));
        };
        *remaining = left;
        match header.tag {
            LIST_METADATA => *metadata = ListMetadata::decode(content).map_err(|error| reader.garbled(error))?,
            LIST_ITEM => return Ok(Some(Encoded::Protobuf(content))),
            _ => {}
        }
    }
    Ok(None)
}

/// Reads up to the start of the object, and returns its length.
async fn open_envelope(reader: &mut Reader) -> Result<usize, Failure> {
    if reader.read(MAGIC.len()).await? != MAGIC {
        return Err(reader.garbled("it is not protobuf"));
    }
    loop {
        let header = field_header(reader).await?;
        if header.tag == ENVELOPE_OBJECT {
            return Ok(header.content_length);
        }
        reader.read(header.content_length).await?;
    }
}

struct FieldHeader {
    tag: usize,
    own_length: usize,
    content_length: usize,
}

async fn field_header(reader: &mut Reader) -> Result<FieldHeader, Failure> {
    let (key, key_size) = varint(reader).await?;
    if key & 0b111 != LENGTH_DELIMITED {
        return Err(reader.garbled("a list has a field of an unknown type"));
    }
    let (length, length_size) = varint(reader).await?;
    Ok(FieldHeader {
        tag: key >> 3,
        own_length: key_size + length_size,
        content_length: length,
    })
}

/// Returns the number, and how many bytes it took.
async fn varint(reader: &mut Reader) -> Result<(usize, usize), Failure> {
    const MAX_SIZE: usize = 10;
    loop {
        let mut rest = reader.buffered();
        let buffered = rest.len();
        match prost::decode_length_delimiter(&mut rest) {
            Ok(number) => {
                let size = buffered - rest.len();
                reader.skip(size);
                return Ok((number, size));
            }
            Err(error) if buffered >= MAX_SIZE => return Err(reader.garbled(error)),
            Err(_) => reader.require(buffered + 1).await?,
        }
    }
}

#[derive(Message)]
struct WatchEvent {
    #[prost(string, tag = 1)]
    kind: String,
    #[prost(message, required, tag = 2)]
    object: RawExtension,
}

#[derive(Message)]
struct RawExtension {
    #[prost(bytes = "bytes", tag = 1)]
    envelope: Bytes,
}

/// Each event follows its length, in four bytes. Nothing is taken from the reader before all of it is there.
pub async fn next_event(reader: &mut Reader) -> Result<Option<(String, Encoded)>, Failure> {
    const PREFIX: usize = 4;
    reader.fill(PREFIX).await?;
    let Some(prefix) = reader.buffered().first_chunk::<PREFIX>() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes(*prefix) as usize;
    if !reader.fill(length.saturating_add(PREFIX)).await? {
        return Ok(None);
    }
    reader.skip(PREFIX);
    let event = WatchEvent::decode(reader.take(length)).map_err(|error| reader.garbled(error))?;
    let object = from_envelope(&event.object.envelope).map_err(|error| reader.garbled(error))?;
    Ok(Some((event.kind, object)))
}

#[derive(Message)]
struct Status {
    #[prost(string, tag = 3)]
    message: String,
    #[prost(string, tag = 4)]
    reason: String,
    #[prost(message, required, tag = 5)]
    details: Details,
    #[prost(uint32, tag = 6)]
    code: u32,
}

#[derive(Message)]
struct Details {
    #[prost(message, repeated, tag = 4)]
    causes: Vec<Cause>,
    #[prost(uint32, tag = 5)]
    retry_after_seconds: u32,
}

#[derive(Message)]
struct Cause {
    #[prost(string, tag = 1)]
    reason: String,
}

pub fn status(object: Bytes) -> Option<response::Status> {
    let Status {
        message,
        reason,
        details,
        code,
    } = Status::decode(object).ok()?;
    let cause = |Cause { reason }| StatusCause {
        reason,
        message: String::new(),
        field: String::new(),
    };
    let details = StatusDetails {
        name: String::new(),
        group: String::new(),
        kind: String::new(),
        uid: String::new(),
        causes: details.causes.into_iter().map(cause).collect(),
        retry_after_seconds: details.retry_after_seconds,
    };
    Some(response::Status {
        message,
        reason,
        details: Some(details),
        code: code.try_into().ok()?,
        ..Default::default()
    })
}

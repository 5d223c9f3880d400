//! Lists and watches in JSON. serde_json finds where each value ends; only a list's own brackets are read here.

use super::{ListMetadata, Reader};
use crate::core::{engine::Failure, model::Encoded};
use bytes::Bytes;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{Deserializer, value::RawValue};

/// The part of a list that the reader is in.
#[derive(Clone, Copy)]
pub enum Section {
    Start,
    /// Between the fields of the list's own object.
    Fields,
    /// Inside its `items`.
    Items,
}

/// Returns `None` at the end of the list. The list's metadata is stored whenever it comes by.
pub async fn next_item(
    reader: &mut Reader,
    section: &mut Section,
    metadata: &mut ListMetadata,
) -> Result<Option<Encoded>, Failure> {
    loop {
        match (*section, peek(reader).await?) {
            (Section::Start, b'{') | (Section::Items, b']') => {
                reader.skip(1);
                *section = Section::Fields;
            }
            (Section::Start, _) => return Err(reader.garbled("it is not a list")),
            (_, b',') => reader.skip(1),
            (Section::Items, _) => return Ok(Some(Encoded::Json(value(reader).await?))),
            (Section::Fields, b'}') => return Ok(None),
            (Section::Fields, _) => *section = read_field(reader, metadata).await?,
        }
    }
}

/// Reads one field of the list, or only the opening of `items`. Returns the section that the reader is in then.
async fn read_field(reader: &mut Reader, metadata: &mut ListMetadata) -> Result<Section, Failure> {
    let name = field_name(reader).await?;
    let first_byte = peek(reader).await?;
    match name.as_str() {
        "items" if first_byte == b'[' => {
            reader.skip(1);
            return Ok(Section::Items);
        }
        // An empty list may have `null` here, and anything else is an error.
        "items" => parse::<()>(reader).await?,
        "metadata" => *metadata = parse(reader).await?,
        _ => {
            value(reader).await?;
        }
    }
    Ok(Section::Fields)
}

/// Returns the next byte that is not white space.
async fn peek(reader: &mut Reader) -> Result<u8, Failure> {
    loop {
        reader.require(1).await?;
        match reader.buffered()[0] {
            byte if byte.is_ascii_whitespace() => reader.skip(1),
            byte => return Ok(byte),
        }
    }
}

async fn field_name(reader: &mut Reader) -> Result<String, Failure> {
    let name: String = parse(reader).await?;
    if peek(reader).await? != b':' {
        return Err(reader.garbled("a colon is missing"));
    }
    reader.skip(1);
    Ok(name)
}

async fn parse<T: DeserializeOwned>(reader: &mut Reader) -> Result<T, Failure> {
    let json = value(reader).await?;
    serde_json::from_slice(&json).map_err(|error| reader.garbled(error))
}

/// Takes the text of one JSON value.
async fn value(reader: &mut Reader) -> Result<Bytes, Failure> {
    loop {
        let buffered = reader.buffered().len();
        let mut values = Deserializer::from_slice(reader.buffered()).into_iter::<IgnoredAny>();
        match values.next() {
            // Something always follows a value in a list. Until it has come, a number may go on.
            Some(Ok(_)) if values.byte_offset() < buffered => return Ok(reader.take(values.byte_offset())),
            Some(Err(error)) if !error.is_eof() => return Err(reader.garbled(error)),
            _ => {}
        }
        // Doubling keeps a large object from being scanned once for each piece of it.
        reader.fill(buffered * 2).await?;
        reader.require(buffered + 1).await?;
    }
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    object: &'a RawValue,
}

/// Returns the type and the object of an event. Each event is one line.
pub async fn next_event(reader: &mut Reader) -> Result<Option<(String, Encoded)>, Failure> {
    let mut searched: usize = 0;
    let end = loop {
        if let Some(offset) = reader.buffered()[searched..].iter().position(|byte| *byte == b'\n') {
            break searched + offset;
        }
        searched = reader.buffered().len();
        if !reader.fill(searched + 1).await? {
            return Ok(None);
        }
    };
    let line = reader.take(end + 1);
    let event: WatchEvent<'_> = serde_json::from_slice(&line).map_err(|error| reader.garbled(error))?;
    let object = line.slice_ref(event.object.get().as_bytes());
    Ok(Some((event.kind, Encoded::Json(object))))
}

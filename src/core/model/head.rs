//! Reads the start of an object, without going through the rest.

use super::{
    Decode, Key, Object, Version,
    decode::{Decoded, Metadata},
    messages,
};
use bytes::Bytes;
use prost::Message;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use std::fmt;

/// One object, as the API server sent it.
#[derive(Clone, Debug)]
pub enum Encoded {
    Json(Bytes),
    /// The bare message, out of its envelope.
    Protobuf(Bytes),
}

impl Encoded {
    pub fn decode<T: Decode>(&self) -> Result<Object<T>, String> {
        match self {
            Self::Json(json) => Object::decode(str::from_utf8(json).map_err(|error| error.to_string())?),
            Self::Protobuf(message) => Object::decode_protobuf(message),
        }
    }

    pub fn as_json(&self) -> Option<&str> {
        match self {
            Self::Json(json) => str::from_utf8(json).ok(),
            Self::Protobuf(_) => None,
        }
    }

    pub fn version(&self) -> Option<Version> {
        let [version] = match self {
            Self::Json(json) => metadata_fields(str::from_utf8(json).ok()?, ["resourceVersion"])?,
            Self::Protobuf(message) => [messages::Head::decode(message.clone()).ok()?.metadata.resource_version],
        };
        version.parse().ok()
    }
}

/// The text of these fields of `metadata`. The API server sends them within the first few lines.
fn metadata_fields<const N: usize>(json: &str, names: [&str; N]) -> Option<[String; N]> {
    let mut found: [Option<String>; N] = [const { None }; N];
    // Stopping early makes the parser complain about the rest.
    let _ = serde_json::Deserializer::from_str(json).deserialize_map(Head {
        names,
        found: &mut found,
        nested: false,
    });
    found
        .iter()
        .all(Option::is_some)
        .then(|| found.map(Option::unwrap_or_default))
}

struct Head<'a, const N: usize> {
    names: [&'a str; N],
    found: &'a mut [Option<String>; N],
    /// Whether this is the inside of `metadata`.
    nested: bool,
}

impl<'de, const N: usize> serde::de::DeserializeSeed<'de> for Head<'_, N> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, const N: usize> Visitor<'de> for Head<'_, N> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while self.found.iter().any(Option::is_none)
            && let Some(field) = fields.next_key::<&str>()?
        {
            match self.names.iter().position(|name| *name == field) {
                Some(index) if self.nested => self.found[index] = Some(fields.next_value()?),
                _ if field == "metadata" && !self.nested => {
                    return fields.next_value_seed(Head { nested: true, ..self });
                }
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// An object that is decoded only if it is needed. Most Endpoints belong to Services with a selector.
#[derive(Clone, Debug)]
pub enum Deferred<T> {
    Encoded(Encoded),
    Decoded(T),
}

impl<T: Decode> Deferred<T> {
    pub fn decode(self) -> T {
        match self {
            Self::Decoded(body) => body,
            Self::Encoded(object) => object.decode().map_or_else(
                |defect| T::defective(&Metadata::default(), defect.into()),
                |object| object.body,
            ),
        }
    }
}

impl<T: Decode> Decode for Deferred<T> {
    fn strictly(json: &str) -> serde_json::Result<Object<Self>> {
        let head = metadata_fields(json, ["namespace", "name", "resourceVersion"]);
        match head.and_then(|[namespace, name, version]| Some((Key::new(&namespace, &name), version.parse().ok()?))) {
            Some((key, version)) => Ok(Object {
                key,
                version,
                body: Self::Encoded(Encoded::Json(Bytes::copy_from_slice(json.as_bytes()))),
            }),
            None => T::strictly(json).map(|object| object.map(Self::Decoded)),
        }
    }

    fn from_protobuf(message: Bytes) -> Decoded<Self> {
        let messages::Identity {
            name,
            namespace,
            resource_version,
        } = messages::Head::decode(message.clone())?.metadata;
        let (key, version) = (Key::new(&namespace, &name), resource_version.parse()?);
        Ok(Object {
            key,
            version,
            body: Self::Encoded(Encoded::Protobuf(message)),
        })
    }

    fn defective(metadata: &Metadata<'_>, defect: Box<str>) -> Self {
        Self::Decoded(T::defective(metadata, defect))
    }
}

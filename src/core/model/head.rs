//! Reads the start of an object, without going through the rest.

use super::{
    Content, Decode, Key, Object, Slice, Version,
    decode::{Decoded, Metadata, protobuf},
};
use bytes::Bytes;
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

    /// Reads the reply to a write of `content` without decoding its addresses, if they are those of the request.
    pub fn as_repeat_of(&self, request: &Self, content: &Content) -> Option<Slice> {
        match (self, request) {
            (Self::Protobuf(reply), Self::Protobuf(request)) => protobuf::repeated_slice(reply, request, content),
            _ => None,
        }
    }

    pub fn as_json(&self) -> Option<&str> {
        match self {
            Self::Json(json) => str::from_utf8(json).ok(),
            Self::Protobuf(_) => None,
        }
    }

    pub fn version(&self) -> Option<Version> {
        match self {
            Self::Json(json) => {
                let [version] = metadata_fields(str::from_utf8(json).ok()?, ["resourceVersion"])?;
                version.parse().ok()
            }
            Self::Protobuf(message) => {
                let version = protobuf::head(message).ok()?.version;
                (version != Version::default()).then_some(version)
            }
        }
    }
}

/// Returns the text of these fields of `metadata`. The API server sends them within the first few lines.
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
                _ => {
                    fields.next_value::<IgnoredAny>()?;
                }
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
            Self::Encoded(encoded) => match encoded.decode() {
                Ok(object) => object.body,
                Err(defect) => T::defective(&Metadata::default(), defect.into()),
            },
        }
    }
}

impl<T: Decode> Decode for Deferred<T> {
    fn strictly(json: &str) -> serde_json::Result<Object<Self>> {
        if let Some([namespace, name, version]) = metadata_fields(json, ["namespace", "name", "resourceVersion"])
            && let Ok(version) = version.parse()
        {
            return Ok(Object {
                key: Key::new(&namespace, &name),
                version,
                body: Self::Encoded(Encoded::Json(Bytes::copy_from_slice(json.as_bytes()))),
            });
        }
        Ok(T::strictly(json)?.map(Self::Decoded))
    }

    fn from_protobuf(message: &Bytes) -> Decoded<Self> {
        let head = protobuf::head(message)?;
        if head.version == Version::default() {
            return Err("it has no resourceVersion".into());
        }
        Ok(head.map(|()| Self::Encoded(Encoded::Protobuf(message.clone()))))
    }

    fn defective(metadata: &Metadata<'_>, defect: Box<str>) -> Self {
        Self::Decoded(T::defective(metadata, defect))
    }
}

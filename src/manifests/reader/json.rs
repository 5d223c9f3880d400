//! The JSON that kubectl makes of a document, where that differs from what `Value` would deserialize.

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};
use std::{collections::HashSet, fmt};

/// More remarks on one document would help nobody, and each costs a copy of its path.
const MAX_REMARKS: usize = 100;
pub const MISSING_SEPARATOR: &str = "; is a --- missing?";

#[derive(Default)]
pub struct Json {
    pub value: Value,
    /// What the author may not have meant, each with the path of its key.
    pub remarks: Vec<(Vec<String>, String)>,
}

impl Json {
    fn of<E>(value: impl Into<Value>) -> Result<Self, E> {
        Ok(Self {
            value: value.into(),
            remarks: Vec::new(),
        })
    }

    fn remark(&mut self, key: &str, remark: String) {
        self.remarks
            .extend((self.remarks.len() < MAX_REMARKS).then(|| (vec![key.into()], remark)));
    }

    /// Takes over the remarks of a child, and returns its value.
    fn adopt(&mut self, step: impl fmt::Display, child: Self) -> Value {
        for (mut path, remark) in child.remarks.into_iter().take(MAX_REMARKS - self.remarks.len()) {
            path.insert(0, step.to_string());
            self.remarks.push((path, remark));
        }
        child.value
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Json {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Self::of(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self, E> {
        Self::of(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Self::of(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Self::of(value)
    }

    /// Tools that keep all numbers as floats write 80.0 for a port. JSON has no infinity.
    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        let whole = value as i32;
        Self::of(
            Number::from_f64(value)
                .filter(|_| f64::from(whole) != value)
                .unwrap_or(whole.into()),
        )
    }

    fn visit_str<E>(self, value: &str) -> Result<Self, E> {
        Self::of(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        let mut items: Vec<Value> = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(self.adopt(items.len(), item));
        }
        Ok(Self {
            value: items.into(),
            ..self
        })
    }

    /// The last value of a key counts, even if a `<<` sets it. In YAML proper, a merged value never wins.
    fn visit_map<A: MapAccess<'de>>(mut self, mut access: A) -> Result<Self, A::Error> {
        let mut fields: Map<String, Value> = Map::new();
        let mut merged: HashSet<String> = HashSet::new();
        while let Some((Self { value: key, .. }, child)) = access.next_entry()? {
            let key: String = match key {
                Value::String(key) => key,
                Value::Bool(_) | Value::Number(_) => {
                    self.remark(
                        &key.to_string(),
                        format!("kubectl reads a key without quotes here as \"{key}\""),
                    );
                    key.to_string()
                }
                _ => return Err(A::Error::custom("a key must be text")),
            };
            let value = self.adopt(&key, child);
            if key == "<<" {
                for (name, value) in merge(value).ok_or_else(|| A::Error::custom("<< needs mappings to merge"))? {
                    if fields.get(&name).is_some_and(|above| *above != value) {
                        self.remark(
                            "<<",
                            format!("kubectl lets this << replace {name:?} above it: put one << first"),
                        );
                    }
                    fields.insert(name.clone(), value);
                    merged.insert(name);
                }
                continue;
            }
            if !merged.remove(&key) && fields.get(&key).is_some_and(|first| *first != value) {
                let hint = if ["kind", "metadata"].contains(&key.as_str()) {
                    MISSING_SEPARATOR
                } else {
                    ""
                };
                self.remark(
                    &key,
                    format!("{key:?} is given twice, and kubectl takes the last{hint}"),
                );
            }
            fields.insert(key, value);
        }
        Ok(Self {
            value: fields.into(),
            ..self
        })
    }
}

/// Of several mappings, the first wins.
fn merge(value: Value) -> Option<Map<String, Value>> {
    let mappings: Vec<Value> = if let Value::Array(items) = value {
        items
    } else {
        vec![value]
    };
    let mut fields: Map<String, Value> = Map::new();
    for mapping in mappings.into_iter().rev() {
        let Value::Object(mapping) = mapping else { return None };
        fields.extend(mapping);
    }
    Some(fields)
}

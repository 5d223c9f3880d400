//! The YAML of a config file, as text with line numbers.

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;
use std::{collections::BTreeMap, fmt};

pub const NAMESPACE_POLICIES: &str = "namespace-policies";

pub type Text = Spanned<String>;

#[derive(Default)]
pub struct Document {
    pub options: Vec<(Text, Values)>,
    pub policies: Vec<(Text, Policy)>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Policy {
    pub allow_cidr: Values,
    pub deny_cidr: Values,
    pub allow_ports: Values,
    pub allow_names: Values,
    pub probe_headers: Option<bool>,
}

/// What stands after a key.
#[derive(Default)]
pub enum Values {
    #[default]
    Absent,
    /// A scalar that YAML reads as a string.
    One(Text),
    /// A scalar that YAML reads as a boolean or a number, spelt as a flag would take that: `no` is `false`.
    Typed(Text),
    /// The items of a list as they were written, or the entries of a mapping as `key=value`.
    Many(Vec<Text>),
}

impl Values {
    /// For an option that takes text, to which `no` and `010` are names. `source` is the whole file.
    pub fn into_written(self, source: &str) -> Self {
        let Self::Typed(mut text) = self else {
            return self;
        };
        let span = text.defined.span();
        let rest = source.chars().skip(span.offset() as usize);
        text.value = rest.take(span.len() as usize).collect();
        Self::One(text)
    }

    /// One value is split at commas, as on the command line.
    pub fn into_list(self) -> Vec<Text> {
        match self {
            Self::Absent => Vec::new(),
            Self::One(text) | Self::Typed(text) => {
                let items = text.value.split(',');
                items.map(|item| at(&text, item.trim().into())).collect()
            }
            Self::Many(items) => items,
        }
    }
}

/// Gives `value` the position of `place` in the file.
fn at<T>(place: &Spanned<T>, value: String) -> Text {
    Spanned::new(value, place.referenced, place.defined)
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Document::default())
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a mapping of option names to values")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(key) = entries.next_key::<Text>()? {
            if key.value == NAMESPACE_POLICIES {
                let policies: Option<BTreeMap<String, Spanned<Option<Policy>>>> = entries.next_value()?;
                for (namespace, policy) in policies.unwrap_or_default() {
                    self.policies
                        .push((at(&policy, namespace), policy.value.unwrap_or_default()));
                }
            } else {
                self.options.push((key, entries.next_value()?));
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node: Spanned<Node> = Spanned::deserialize(deserializer)?;
        Ok(match node.value {
            Node::Null => Self::Absent,
            Node::String(ref text) => Self::One(at(&node, text.clone())),
            Node::Typed(ref text) => Self::Typed(at(&node, text.clone())),
            Node::Items(items) => Self::Many(items),
        })
    }
}

/// `Values` before its position is known.
enum Node {
    Null,
    String(String),
    Typed(String),
    Items(Vec<Text>),
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value, a list or a mapping")
    }

    fn visit_unit<E: Error>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Typed(value.to_string()))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Typed(value.to_string()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Typed(value.to_string()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Typed(value.to_string()))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Node, E> {
        Ok(Node::String(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut texts: Vec<Text> = Vec::new();
        while let Some(text) = items.next_element()? {
            texts.push(text);
        }
        Ok(Node::Items(texts))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut items: Vec<Text> = Vec::new();
        while let Some((key, value)) = entries.next_entry::<Text, Option<String>>()? {
            if key.value.contains('=') {
                return Err(A::Error::custom(format!(
                    "the key {:?} must not contain '='",
                    key.value
                )));
            }
            items.push(at(&key, format!("{}={}", key.value, value.unwrap_or_default())));
        }
        Ok(Node::Items(items))
    }
}

//! The YAML of a config file as text with line numbers. Scalars stay as they were written, so
//! that a label value such as `010` or `no` is not taken for a number or a boolean.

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
}

#[derive(Default)]
pub enum Values {
    #[default]
    Absent,
    One(Text),
    /// A mapping's entries become `key=value`.
    Many(Vec<Text>),
}

impl Values {
    /// One value is split at commas, as on the command line.
    pub fn into_list(self) -> Vec<Text> {
        match self {
            Self::Absent => Vec::new(),
            Self::One(text) => text
                .value
                .split(',')
                .map(|item| at(&text, item.trim().into()))
                .collect(),
            Self::Many(items) => items,
        }
    }
}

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
                let placed = |(name, policy): (String, Spanned<Option<Policy>>)| {
                    (at(&policy, name), policy.value.unwrap_or_default())
                };
                self.policies.extend(policies.into_iter().flatten().map(placed));
            } else if TEXT_OPTIONS.contains(&key.value.as_str()) {
                let text: Spanned<Option<String>> = entries.next_value()?;
                self.options.push((
                    key,
                    text.value
                        .clone()
                        .map_or(Values::Absent, |value| Values::One(at(&text, value))),
                ));
            } else {
                self.options.push((key, entries.next_value()?));
            }
        }
        Ok(self)
    }
}

/// The options whose one value is a name that could be mistaken for a number or a boolean.
const TEXT_OPTIONS: [&str; 6] = [
    "as",
    "context",
    "instance",
    "namespace",
    "leader-elect-resource-name",
    "leader-elect-resource-namespace",
];

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node: Spanned<Node> = Spanned::deserialize(deserializer)?;
        Ok(match node.value {
            Node::Null => Self::Absent,
            Node::Scalar(ref text) => Self::One(at(&node, text.clone())),
            Node::Items(items) => Self::Many(items),
        })
    }
}

enum Node {
    Null,
    Scalar(String),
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
        Ok(Node::Scalar(value.to_string()))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Scalar(value.to_string()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Scalar(value.to_string()))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Scalar(value.to_string()))
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Node::Items)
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

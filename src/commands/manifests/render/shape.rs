//! Checks a tree against a shape, and turns it into the JSON that the API server would store.

use super::{
    scalar::Meaning,
    tree::{Body, Node, Problem},
};
use serde_json::{Map, Value};

pub type TextRule = fn(&str) -> Result<(), String>;

pub enum Shape {
    Text(TextRule),
    /// Text for which `""` is the same as leaving it out.
    TextOrEmpty(TextRule),
    PortNumber,
    /// A mapping from text to text, with the rules of its keys and of its values.
    Pairs(TextRule, TextRule),
    List(&'static Shape),
    Record(&'static Record),
}

pub struct Record {
    pub fields: &'static [(&'static str, Shape)],
    /// Fields that have no bearing on slices, and are neither checked nor kept.
    pub ignored: &'static [&'static str],
    /// What spans several fields.
    pub rule: fn(&Value) -> Result<(), String>,
}

impl Shape {
    /// `path` names the node in messages. Null stands for a field that is left out.
    pub fn read(&self, node: &Node, path: &str) -> Result<Value, Problem> {
        let here = |problem: Problem| about(path, problem);
        match self {
            Self::TextOrEmpty(_) if node.text().is_ok_and(str::is_empty) => Ok(Value::Null),
            Self::Text(rule) | Self::TextOrEmpty(rule) => checked_text(node, *rule).map(Value::from).map_err(here),
            Self::PortNumber => port_number(node).map(Value::from).map_err(here),
            Self::Pairs(key_rule, value_rule) => {
                let mut pairs: Map<String, Value> = Map::new();
                for field in node.fields().map_err(here)?.values() {
                    let key = checked_text(field.key, *key_rule).map_err(here)?;
                    let value = checked_text(field.value().map_err(here)?, *value_rule);
                    let value = value.map_err(|problem| about(&format!("{path}[{key:?}]"), problem))?;
                    pairs.insert(key.into(), value.into());
                }
                Ok(pairs.into())
            }
            Self::List(shape) => {
                let items = node.items().map_err(here)?.iter().enumerate();
                items.map(|(index, item)| shape.read(item, &format!("{path}[{index}]"))).collect()
            }
            Self::Record(record) => record.read(node, path),
        }
    }
}

impl Record {
    pub fn read(&self, node: &Node, path: &str) -> Result<Value, Problem> {
        let here = |problem: Problem| about(path, problem);
        let mut kept: Map<String, Value> = Map::new();
        for (name, field) in node.fields().map_err(here)?.into_iter().filter(|(name, _)| !self.ignored.contains(name)) {
            let shape = self.shape_of(name).ok_or_else(|| here(field.key.place.problem(self.unknown(name))))?;
            let given = field.value().map_err(here)?;
            if !given.is_null() {
                let value = shape.read(given, &format!("{path}.{name}"))?;
                kept.extend((!value.is_null()).then(|| (name.into(), value)));
            }
        }
        let record = Value::Object(kept);
        (self.rule)(&record).map_err(|cause| here(node.place.problem(cause)))?;
        Ok(record)
    }

    fn shape_of(&self, name: &str) -> Option<&Shape> {
        self.fields.iter().find(|(known, _)| *known == name).map(|(_, shape)| shape)
    }

    fn unknown(&self, name: &str) -> String {
        let known: Vec<&str> = self.fields.iter().map(|(name, _)| name).chain(self.ignored).copied().collect();
        format!("unknown field {name:?}; the fields are {}", known.join(", "))
    }
}

pub fn about(path: &str, problem: Problem) -> Problem {
    problem.place.problem(format!("{path}: {}", problem.cause))
}

fn checked_text(node: &Node, rule: TextRule) -> Result<&str, Problem> {
    let text = node.text()?;
    rule(text).map(|()| text).map_err(|cause| node.place.problem(format!("{text:?}: {cause}")))
}

fn port_number(node: &Node) -> Result<u16, Problem> {
    let refusal = || node.expected("a decimal number from 1 to 65535");
    let Body::Scalar(written, Meaning::Number) = &node.body else { return Err(refusal()) };
    // Tools that keep all numbers as floats write 80.0, which kubectl takes.
    let number: f64 = written.parse().map_err(|_| refusal())?;
    if number.fract() != 0.0 || !(1.0..=f64::from(u16::MAX)).contains(&number) {
        return Err(refusal());
    }
    if written.trim_start_matches('+').starts_with('0') {
        return Err(node.place.problem(format!("a leading zero can make {written} octal to Kubernetes: remove it")));
    }
    Ok(number as u16)
}

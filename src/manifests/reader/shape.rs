//! Checks a value against a shape, and drops from it what the API server would not store.

use super::documents::Document;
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
    /// Fields that are kept without a check.
    pub ignored: &'static [&'static str],
    /// What spans several fields.
    pub rule: fn(&Value) -> Result<(), String>,
}

/// Walks one object, and gathers all that is wrong with it.
pub struct Checker<'a> {
    document: &'a Document<'a>,
    /// The current value's path in the document, and its name in messages.
    path: Vec<String>,
    name: String,
    pub faults: Vec<String>,
    pub remarks: Vec<String>,
}

impl<'a> Checker<'a> {
    pub fn new(document: &'a Document<'a>, path: &[String], kind: &str) -> Self {
        Self {
            document,
            path: path.into(),
            name: kind.into(),
            faults: Vec::new(),
            remarks: Vec::new(),
        }
    }

    pub fn record(&mut self, record: &Record, value: &mut Value) {
        let Value::Object(fields) = value else {
            return self.expected("a mapping", value);
        };
        for (name, value) in fields.iter_mut() {
            match record.fields.iter().find(|(known, _)| known == name) {
                Some((_, shape)) if is_absent(shape, value) => *value = Value::Null,
                Some((_, shape)) => self.within(name, &[".", name], |checker| checker.check(shape, value)),
                None if record.ignored.contains(&name.as_str()) => {}
                None if value.is_null() => {
                    self.remarks.push(self.about(&format!(
                        "the unknown field {name:?} is empty, so kubectl apply drops it"
                    )));
                }
                None => {
                    let known: Vec<&str> = record
                        .fields
                        .iter()
                        .map(|(name, _)| name)
                        .chain(record.ignored)
                        .copied()
                        .collect();
                    self.key_fault(
                        name,
                        &format!("unknown field {name:?}; the fields are {}", known.join(", ")),
                    );
                }
            }
        }
        fields.retain(|_, value| !value.is_null());
        (record.rule)(value).unwrap_or_else(|cause| self.fault(&cause));
    }

    fn check(&mut self, shape: &Shape, value: &mut Value) {
        match (shape, value) {
            (Shape::Text(rule) | Shape::TextOrEmpty(rule), value) => self.text(*rule, value),
            (Shape::PortNumber, value) => self.port_number(value),
            (Shape::Record(record), value) => self.record(record, value),
            (Shape::Pairs(key_rule, value_rule), Value::Object(pairs)) => self.pairs(*key_rule, *value_rule, pairs),
            (Shape::Pairs(..), value) => self.expected("a mapping", value),
            (Shape::List(shape), Value::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let index = index.to_string();
                    self.within(&index, &["[", &index, "]"], |checker| checker.check(shape, item));
                }
            }
            (Shape::List(_), value) => self.expected("a list", value),
        }
    }

    fn pairs(&mut self, key_rule: TextRule, value_rule: TextRule, pairs: &mut Map<String, Value>) {
        let are_annotations = self.path.last().is_some_and(|field| field == "annotations");
        for (key, value) in pairs.iter_mut() {
            key_rule(key).unwrap_or_else(|cause| self.key_fault(key, &format!("{key:?}: {cause}")));
            self.within(key, &[&format!("[{key:?}]")], |checker| {
                if !value.is_null() {
                    return checker.text(value_rule, value);
                }
                let effect = if are_annotations {
                    "it is taken as"
                } else {
                    "kubectl apply drops it, and others take it as"
                };
                checker
                    .remarks
                    .push(checker.about(&format!("has no value, so {effect} \"\"")));
                *value = are_annotations.then_some("").into();
            });
        }
        pairs.retain(|_, value| !value.is_null());
    }

    fn text(&mut self, rule: TextRule, value: &mut Value) {
        if value.is_boolean() || value.is_number() {
            let word = self.spelling(value);
            if !is_text_to_kubectl(&word) {
                let kind = if value.is_boolean() { "a boolean" } else { "a number" };
                return self.fault(&format!(
                    "Kubernetes reads {word} as {kind}, not as text: write \"{word}\""
                ));
            }
            *value = word.into();
        }
        let Some(text) = value.as_str() else {
            return self.expected("text", value);
        };
        rule(text).unwrap_or_else(|cause| self.fault(&format!("{text:?}: {cause}")));
    }

    fn port_number(&mut self, value: &Value) {
        let Some(port @ 1..=65535) = value.as_u64() else {
            return self.expected("a decimal number from 1 to 65535", value);
        };
        if self.document.has_leading_zero && self.spelling(value).parse().is_ok_and(|decimal: u64| decimal != port) {
            self.remarks
                .push(self.about(&format!("its leading zero makes it octal, so this is port {port}")));
        }
    }

    fn within(&mut self, step: &str, name: &[&str], check: impl FnOnce(&mut Self)) {
        let length = self.name.len();
        self.name.extend(name.iter().copied());
        self.path.push(step.into());
        check(self);
        self.path.pop();
        self.name.truncate(length);
    }

    fn spelling(&self, value: &Value) -> String {
        self.document
            .spelling(&self.path)
            .map_or_else(|| value.to_string(), |word| word.escape_debug().collect())
    }

    fn about(&self, cause: &str) -> String {
        format!("{}: {}: {cause}", self.document.origin_of(&self.path), self.name)
    }

    fn fault(&mut self, cause: &str) {
        self.faults.push(self.about(cause));
    }

    fn key_fault(&mut self, key: &str, cause: &str) {
        let origin = self.document.origin_of_key(&[&self.path[..], &[key.into()]].concat());
        self.faults.push(format!("{origin}: {}: {cause}", self.name));
    }

    fn expected(&mut self, wanted: &str, found: &Value) {
        self.fault(&format!("expected {wanted}, found {}", describe(found)));
    }
}

fn is_absent(shape: &Shape, value: &Value) -> bool {
    value.is_null() || (matches!(shape, Shape::TextOrEmpty(_)) && value == "")
}

/// The YAML crate also takes `yEs` for a boolean, and a commit hash such as `12e4567` for infinity.
fn is_text_to_kubectl(word: &str) -> bool {
    let is_word = word.chars().all(|letter| letter.is_ascii_alphabetic());
    let is_oddly_cased = word.chars().skip(1).any(char::is_uppercase) && word.chars().any(char::is_lowercase);
    (is_word && is_oddly_cased) || word.parse().is_ok_and(|number: f64| !number.is_finite())
}

pub fn describe(value: &Value) -> String {
    const SHOWN: usize = 60;
    match value {
        Value::Null => "nothing".into(),
        Value::String(text) => format!("the text {:?}", text.chars().take(SHOWN).collect::<String>()),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a mapping".into(),
        _ => value.to_string(),
    }
}

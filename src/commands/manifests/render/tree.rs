//! A parsed document that remembers where each value stands, and how it was written.

use super::scalar::Meaning;
use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
    rc::Rc,
};

/// Both count from 1.
#[derive(Clone, Copy)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn problem(self, cause: impl Into<String>) -> Problem {
        Problem { place: self, cause: cause.into() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.line, self.column)
    }
}

#[derive(Clone)]
pub struct Problem {
    pub place: Place,
    pub cause: String,
}

pub struct Node {
    pub place: Place,
    pub body: Body,
}

/// An alias shares the node of its anchor.
pub enum Body {
    Scalar(Box<str>, Meaning),
    List(Box<[Rc<Node>]>),
    /// Keys and values in turn, as written.
    Mapping(Box<[Rc<Node>]>),
}

pub struct Field<'a> {
    pub key: &'a Node,
    value: &'a Node,
    /// Only held against fields that are read, as kubectl takes such objects.
    ambiguity: Option<Problem>,
    merged: bool,
}

impl<'a> Field<'a> {
    pub fn value(&self) -> Result<&'a Node, Problem> {
        self.ambiguity.clone().map_or(Ok(self.value), Err)
    }

    fn differs_from(&self, other: &Self) -> bool {
        !matches!((&self.value.body, &other.value.body), (Body::Scalar(a, x), Body::Scalar(b, y)) if (a, x) == (b, y))
    }
}

pub type Fields<'a> = BTreeMap<&'a str, Field<'a>>;

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.body, Body::Scalar(_, Meaning::Null))
    }

    pub fn text(&self) -> Result<&str, Problem> {
        let ambiguous = |written: &str, kind: &str| {
            let written = written.escape_debug();
            self.place.problem(format!("Kubernetes reads {written} as {kind}, not as text: write \"{written}\""))
        };
        match &self.body {
            Body::Scalar(text, Meaning::Text | Meaning::Merge) => Ok(text),
            Body::Scalar(text, Meaning::Boolean) => Err(ambiguous(text, "a boolean")),
            Body::Scalar(text, Meaning::Number) => Err(ambiguous(text, "a number")),
            Body::Scalar(_, Meaning::Null) => Err(self.place.problem("has no value: write \"\" for empty text")),
            _ => Err(self.expected("text")),
        }
    }

    pub fn items(&self) -> Result<&[Rc<Node>], Problem> {
        match &self.body {
            Body::List(items) => Ok(items),
            _ => Err(self.expected("a list")),
        }
    }

    /// The fields of a mapping, with those of its `<<` keys merged in.
    pub fn fields(&self) -> Result<Fields<'_>, Problem> {
        let Body::Mapping(children) = &self.body else { return Err(self.expected("a mapping")) };
        let mut fields = Fields::new();
        for [key, value] in children.as_chunks().0 {
            match &key.body {
                Body::Scalar(_, Meaning::Merge) => merge(&mut fields, key, value)?,
                Body::Scalar(name, _) => add(&mut fields, name, Field { key, value, ambiguity: None, merged: false }),
                _ => return Err(key.place.problem("a key must be text; is this a template that was not rendered?")),
            }
        }
        Ok(fields)
    }

    pub fn expected(&self, wanted: &str) -> Problem {
        const SHOWN: usize = 60;
        let found: String = match &self.body {
            Body::Scalar(_, Meaning::Null) => "nothing".into(),
            Body::Scalar(_, Meaning::Tagged) => "a value with a tag that is not supported".into(),
            Body::Scalar(text, Meaning::Text) => format!("the text {:?}", text.chars().take(SHOWN).collect::<String>()),
            Body::Scalar(text, _) => text.escape_debug().take(SHOWN).collect(),
            Body::List(_) => "a list".into(),
            Body::Mapping(children) if children.first().is_some_and(|key| matches!(key.body, Body::Mapping(_))) => {
                "{{ }}; is this a template that was not rendered?".into()
            }
            Body::Mapping(_) => "a mapping".into(),
        };
        self.place.problem(format!("expected {wanted}, found {found}"))
    }
}

fn add<'a>(fields: &mut Fields<'a>, name: &'a str, field: Field<'a>) {
    match fields.get_mut(name) {
        Some(first) if !first.merged => {
            if first.differs_from(&field) {
                let hint = if matches!(name, "kind" | "metadata") { "; is a --- missing?" } else { "" };
                let cause = format!("{name:?} is already given on line {}{hint}", first.key.place.line);
                first.ambiguity.get_or_insert(field.key.place.problem(cause));
            }
        }
        _ => drop(fields.insert(name, field)),
    }
}

fn merge<'a>(fields: &mut Fields<'a>, key: &Node, value: &'a Rc<Node>) -> Result<(), Problem> {
    let mut merged = Fields::new();
    // Of several mappings, the first wins.
    for mapping in value.items().unwrap_or(std::slice::from_ref(value)).iter().rev() {
        merged.extend(mapping.fields()?);
    }
    for (name, field) in merged {
        match fields.entry(name) {
            Entry::Vacant(vacant) => drop(vacant.insert(Field { merged: true, ..field })),
            // YAML keeps the value above the `<<`, and kubectl takes the merged one.
            Entry::Occupied(mut above) if above.get().differs_from(&field) => {
                let cause = format!("{name:?} is given both above this << and by it: put one << first in the mapping");
                above.get_mut().ambiguity = Some(key.place.problem(cause));
            }
            Entry::Occupied(_) => {}
        }
    }
    Ok(())
}

//! From YAML or JSON text to trees, within limits.

use super::{
    scalar::Meaning,
    tree::{Body, Node, Place, Problem},
    yaml,
};
use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, Tag};
use std::{borrow::Cow, collections::HashMap, rc::Rc};

const DEEPEST_NESTING: usize = 100;
const MAX_NODES: usize = 4_000_000;
const MAX_ALIASED_MIB: usize = 8;
/// What a node weighs besides its text, so that empty ones count too.
const NODE_BYTES: usize = 8;

/// What all of the input has used of the limits.
#[derive(Default)]
pub struct Budget {
    nodes: usize,
    aliased_bytes: usize,
}

/// Hands over one document at a time, so that only one tree is in memory.
pub fn each_document(
    text: &str,
    budget: &mut Budget,
    mut visit: impl FnMut(&Node) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut origin = Place { line: 1, column: 1 };
    for stream in json_values(text).unwrap_or_else(|| vec![text.into()]) {
        let mut builder = Builder { budget, open: Vec::new(), anchors: HashMap::new() };
        for event in Parser::new_from_str_with_options(&stream, granit_parser::options! { emit_comments: false }) {
            let (event, span) = event.map_err(|error| syntax_problem(&error, origin))?;
            if let Some(document) = builder.take(event, locate(&span.start, origin))? {
                visit(&document)?;
            }
        }
        origin = stream.chars().fold(origin, |Place { line, column }, letter| match letter {
            '\n' => Place { line: line + 1, column: 1 },
            _ => Place { line, column: column + 1 },
        });
    }
    Ok(())
}

/// One JSON value is YAML, but several in a row, as `jq` prints them, are not.
fn json_values(text: &str) -> Option<Vec<Cow<'_, str>>> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut values: Vec<Cow<'_, str>> = Vec::new();
    let mut start: usize = 0;
    while text[start..].trim_start().starts_with(['{', '[']) {
        stream.next()?.ok()?;
        values.push(json_as_yaml(&text[start..stream.byte_offset()]));
        start = stream.byte_offset();
    }
    text[start..].trim().is_empty().then_some(values)
}

/// A JSON string may hold characters that YAML takes only as escapes.
fn json_as_yaml(json: &str) -> Cow<'_, str> {
    let is_refused = |letter: char| letter >= '\u{7f}' && yaml::needs_escape(letter);
    if !json.contains(is_refused) {
        return json.into();
    }
    json.chars().map(|letter| if is_refused(letter) { yaml::escape(letter) } else { letter.into() }).collect()
}

fn locate(marker: &Marker, origin: Place) -> Place {
    let first_column = if marker.line() <= 1 { origin.column } else { 1 };
    Place { line: origin.line + marker.line().saturating_sub(1), column: first_column + marker.col() }
}

fn syntax_problem(error: &ScanError, origin: Place) -> Problem {
    let place = locate(error.marker(), origin);
    match error.kind() {
        // The parser looks ahead, and so can meet its own, higher limit first.
        ErrorKind::RecursionLimitExceeded => too_deep(place),
        _ => place.problem(format!("not valid YAML or JSON: {}", error.info())),
    }
}

fn too_deep(place: Place) -> Problem {
    place.problem(format!("nested more than {DEEPEST_NESTING} levels deep"))
}

/// The size of a node with its aliases written out.
#[derive(Clone, Copy)]
struct Extent {
    bytes: usize,
    depth: usize,
}

/// A list or mapping whose end has not come yet.
struct Open {
    place: Place,
    anchor: usize,
    children: Vec<Rc<Node>>,
    extent: Extent,
}

struct Builder<'a> {
    budget: &'a mut Budget,
    open: Vec<Open>,
    anchors: HashMap<usize, (Rc<Node>, Extent)>,
}

impl Builder<'_> {
    /// Returns the document that this event completes.
    fn take(&mut self, event: Event<'_>, place: Place) -> Result<Option<Rc<Node>>, Problem> {
        match event {
            Event::SequenceStart(_, anchor, _) | Event::MappingStart(_, anchor, _) => {
                self.admit(1, place)?;
                let extent = Extent { bytes: NODE_BYTES, depth: 1 };
                self.open.push(Open { place, anchor, children: Vec::new(), extent });
                Ok(None)
            }
            Event::SequenceEnd => Ok(self.close(Body::List)),
            Event::MappingEnd => Ok(self.close(Body::Mapping)),
            Event::Scalar(text, style, anchor, tag) => {
                self.admit(0, place)?;
                let extent = Extent { bytes: NODE_BYTES + text.len(), depth: 0 };
                let meaning = meaning(&text, style, tag.as_deref());
                Ok(self.attach(Rc::new(Node { place, body: Body::Scalar(text.into(), meaning) }), extent, anchor))
            }
            Event::Alias(anchor) => self.alias(anchor, place),
            _ => Ok(None),
        }
    }

    fn admit(&mut self, depth: usize, place: Place) -> Result<(), Problem> {
        self.budget.nodes += 1;
        if self.budget.nodes > MAX_NODES {
            return Err(place.problem(format!("the input has more than {MAX_NODES} keys and values")));
        }
        if self.open.len() + depth > DEEPEST_NESTING {
            return Err(too_deep(place));
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, place: Place) -> Result<Option<Rc<Node>>, Problem> {
        let known = self.anchors.get(&anchor).cloned();
        let (node, extent) = known.ok_or_else(|| place.problem("this alias stands inside its own anchor"))?;
        self.admit(extent.depth, place)?;
        self.budget.aliased_bytes += extent.bytes;
        if self.budget.aliased_bytes > MAX_ALIASED_MIB << 20 {
            return Err(place.problem(format!("the aliases expand to more than {MAX_ALIASED_MIB} MiB")));
        }
        Ok(self.attach(node, extent, 0))
    }

    fn close(&mut self, body: fn(Box<[Rc<Node>]>) -> Body) -> Option<Rc<Node>> {
        let Open { place, anchor, children, extent } = self.open.pop()?;
        self.attach(Rc::new(Node { place, body: body(children.into()) }), extent, anchor)
    }

    /// The parser numbers anchors from 1.
    fn attach(&mut self, node: Rc<Node>, extent: Extent, anchor: usize) -> Option<Rc<Node>> {
        let Some(parent) = self.open.last_mut() else {
            self.anchors = HashMap::new();
            return Some(node);
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), extent));
        }
        parent.children.push(node);
        parent.extent.bytes += extent.bytes;
        parent.extent.depth = parent.extent.depth.max(extent.depth + 1);
        None
    }
}

fn meaning(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Meaning {
    match tag.map(Tag::core_suffix) {
        None if style == ScalarStyle::Plain => Meaning::of_unquoted(text),
        None | Some(Some("str")) => Meaning::Text,
        Some(Some("int" | "float")) => Meaning::Number,
        Some(Some("bool")) => Meaning::Boolean,
        Some(Some("null")) => Meaning::Null,
        Some(_) => Meaning::Tagged,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_are_counted_over_all_documents() {
        let read = |text: &str| each_document(text, &mut Budget { nodes: MAX_NODES - 4, aliased_bytes: 0 }, |_| Ok(()));
        assert!(read("[a]\n---\n[b]").is_ok());
        let Problem { place, cause } = read("[a]\n---\n[b, c]").err().unwrap();
        assert_eq!(format!("{place}: {cause}"), "3:5: the input has more than 4000000 keys and values");
    }
}

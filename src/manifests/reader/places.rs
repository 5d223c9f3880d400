//! Where each value of a document is written. It takes a second pass, so it is worked out only on demand.

use serde_saphyr::granit_parser::{self, Event, Parser, Span, StructureStyle};
use std::{collections::HashMap, ops::Range, rc::Rc};

/// A line and a column, which both count from 0.
#[derive(Clone, Copy, Default)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// Where one key or value is written. A document can have millions, so it is kept small.
#[derive(Clone)]
pub struct Place {
    pub start: Position,
    first_byte: u32,
    end_byte: u32,
    /// An alias shares these with its anchor.
    children: Option<Rc<Children>>,
}

struct Children {
    is_list: bool,
    /// In a mapping, keys and values alternate.
    places: Vec<Place>,
}

/// A list or mapping whose end has not come yet.
struct Open {
    place: Place,
    anchor: usize,
    is_flow: bool,
    children: Children,
}

impl Place {
    /// Returns the place of the document's value, with all places within it.
    pub fn root_of(text: &str) -> Option<Self> {
        let mut open: Vec<Open> = Vec::new();
        let mut anchors: HashMap<usize, Self> = HashMap::new();
        for (event, span) in events(text) {
            let here = Self::at(span);
            let (place, anchor): (Self, usize) = match event {
                Event::SequenceStart(style, anchor, _) => {
                    open.push(Open::new(here, anchor, style, true));
                    continue;
                }
                Event::MappingStart(style, anchor, _) => {
                    open.push(Open::new(here, anchor, style, false));
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => open.pop()?.close(&here),
                Event::Scalar(_, _, anchor, _) => (here, anchor),
                Event::Alias(anchor) => {
                    // The alias stands for its anchor's place, but its parent reaches as far as the alias itself.
                    open.last_mut()?.extend_to(here.end_byte);
                    (anchors.get(&anchor).cloned().unwrap_or(here), 0)
                }
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, place.clone());
            }
            let Some(parent) = open.last_mut() else {
                return Some(place);
            };
            parent.extend_to(place.end_byte);
            parent.children.places.push(place);
        }
        None
    }

    fn at(span: Span) -> Self {
        let bytes = span.byte_range().unwrap_or_default();
        Self {
            start: position(span),
            first_byte: bytes.start as u32,
            end_byte: bytes.end as u32,
            children: None,
        }
    }

    /// The bytes of the value, without the comments that follow it.
    pub fn bytes(&self) -> Range<usize> {
        self.first_byte as usize..self.end_byte as usize
    }

    /// The place of a list's item by its index, or of a mapping's value by its key.
    pub fn child(&self, text: &str, step: &str) -> Option<&Self> {
        let children = self.children.as_ref()?;
        if children.is_list {
            return children.places.get(step.parse::<usize>().ok()?);
        }
        let (_, value) = self.entry(text, step)?;
        Some(value)
    }

    /// The places of a key and its value in a mapping, or in one that it merges. Of a repeated key, the last counts.
    pub fn entry(&self, text: &str, key: &str) -> Option<(&Self, &Self)> {
        if let Some(own) = self.own_entry(text, key) {
            return Some(own);
        }
        let (_, merged) = self.own_entry(text, "<<")?;
        merged.entry(text, key)
    }

    fn own_entry(&self, text: &str, key: &str) -> Option<(&Self, &Self)> {
        let mapping = self.children.as_ref().filter(|children| !children.is_list)?;
        let (entries, _) = mapping.places.as_chunks::<2>();
        for [key_place, value_place] in entries.iter().rev() {
            let written = text.get(key_place.bytes()).unwrap_or_default();
            if written.trim_matches(['"', '\'']) == key {
                return Some((key_place, value_place));
            }
        }
        None
    }
}

impl Open {
    fn new(place: Place, anchor: usize, style: StructureStyle, is_list: bool) -> Self {
        Self {
            place,
            anchor,
            is_flow: style == StructureStyle::Flow,
            children: Children {
                is_list,
                places: Vec::new(),
            },
        }
    }

    fn extend_to(&mut self, end_byte: u32) {
        self.place.end_byte = self.place.end_byte.max(end_byte);
    }

    /// Returns the finished place and its anchor. `end` is where the parser saw the end.
    fn close(mut self, end: &Place) -> (Place, usize) {
        if self.is_flow {
            self.place.end_byte = end.first_byte + 1;
        }
        if !self.children.places.is_empty() {
            self.children.places.shrink_to_fit();
            self.place.children = Some(Rc::new(self.children));
        }
        (self.place, self.anchor)
    }
}

/// Where the document's value begins, without a pass over all of it.
pub fn start_of(text: &str) -> Option<Position> {
    for (event, span) in events(text) {
        if !matches!(event, Event::StreamStart | Event::DocumentStart(..)) {
            return Some(position(span));
        }
    }
    None
}

/// The offset of each `#` that starts a comment.
pub fn comments(text: &str) -> Vec<usize> {
    let mut offsets: Vec<usize> = Vec::new();
    if !text.contains('#') {
        return offsets;
    }
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        if matches!(event, Event::Comment(..)) {
            offsets.extend(span.start.byte_offset());
        }
    }
    offsets
}

fn position(span: Span) -> Position {
    Position {
        line: span.start.line().saturating_sub(1) as u32,
        column: span.start.col() as u32,
    }
}

fn events(text: &str) -> impl Iterator<Item = (Event<'_>, Span)> {
    Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }).map_while(Result::ok)
}

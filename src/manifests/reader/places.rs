//! Where each value of a document is written. It takes a second pass, so it is made only on demand.

use serde_saphyr::granit_parser::{self, Event, Marker, Parser, Span, StructureStyle};
use std::{collections::HashMap, ops::Range};

#[derive(Clone)]
pub struct Place {
    /// Of an item of a list, this is its start too.
    pub key: Marker,
    pub start: Marker,
    /// From its first byte to its last, without the comments that follow.
    pub bytes: Range<usize>,
    /// What its children are filed under. An alias shares it with its anchor.
    id: usize,
}

/// A list or mapping whose end has not come yet.
struct Open {
    place: Place,
    anchor: usize,
    is_list: bool,
    is_flow: bool,
    children: usize,
    key: Option<(String, Marker)>,
}

#[derive(Default)]
pub struct Places {
    root: Option<Place>,
    children: HashMap<(usize, String), Place>,
}

impl Places {
    pub fn of(text: &str) -> Self {
        let mut places = Self::default();
        let mut open: Vec<Open> = Vec::new();
        let mut anchors: HashMap<usize, Place> = HashMap::new();
        for (id, (event, span)) in events(text).enumerate() {
            let here = Place {
                key: span.start,
                start: span.start,
                bytes: span.byte_range().unwrap_or_default(),
                id,
            };
            let (mut place, anchor, word): (Place, usize, &str) = match &event {
                Event::SequenceStart(style, anchor, _) | Event::MappingStart(style, anchor, _) => {
                    let (is_list, is_flow) = (
                        matches!(event, Event::SequenceStart(..)),
                        *style == StructureStyle::Flow,
                    );
                    open.push(Open {
                        place: here,
                        anchor: *anchor,
                        is_list,
                        is_flow,
                        children: 0,
                        key: None,
                    });
                    continue;
                }
                Event::SequenceEnd | Event::MappingEnd => {
                    let Some(Open {
                        mut place,
                        anchor,
                        is_flow,
                        ..
                    }) = open.pop()
                    else {
                        break;
                    };
                    place.bytes.end = if is_flow { here.bytes.start + 1 } else { place.bytes.end };
                    (place, anchor, "")
                }
                Event::Scalar(word, _, anchor, _) => (here.clone(), *anchor, word),
                Event::Alias(anchor) => (anchors.get(anchor).unwrap_or(&here).clone(), 0, ""),
                _ => continue,
            };
            if anchor != 0 {
                anchors.insert(anchor, place.clone());
            }
            let Some(parent) = open.last_mut() else {
                places.root = Some(place);
                break;
            };
            let written: &Range<usize> = if matches!(event, Event::Alias(_)) {
                &here.bytes
            } else {
                &place.bytes
            };
            parent.place.bytes.end = parent.place.bytes.end.max(written.end);
            if parent.is_list {
                places
                    .children
                    .insert((parent.place.id, parent.children.to_string()), place);
                parent.children += 1;
            } else if let Some((name, key)) = parent.key.take() {
                place.key = key;
                places.children.insert((parent.place.id, name), place);
            } else {
                parent.key = Some((word.into(), span.start));
            }
        }
        places
    }

    /// The places along a path, from the root to as far as it can be followed.
    pub fn along<'a>(&'a self, path: &[String]) -> Vec<&'a Place> {
        let mut steps = path.iter();
        std::iter::successors(self.root.as_ref(), |parent| self.child(parent, steps.next()?)).collect()
    }

    fn child(&self, parent: &Place, step: &str) -> Option<&Place> {
        let own = |step: &str| self.children.get(&(parent.id, step.into()));
        own(step).or_else(|| self.child(own("<<")?, step))
    }
}

/// Where the document's value begins, without a pass over it.
pub fn start_of(text: &str) -> Option<Marker> {
    let is_content = |event: &Event<'_>| !matches!(event, Event::StreamStart | Event::DocumentStart(..));
    events(text)
        .find(|(event, _)| is_content(event))
        .map(|(_, span)| span.start)
}

/// The offset of each `#` that starts a comment.
pub fn comments(text: &str) -> impl Iterator<Item = usize> {
    let events = text
        .contains('#')
        .then(|| Parser::new_from_str(text))
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    events
        .filter(|(event, _)| matches!(event, Event::Comment(..)))
        .filter_map(|(_, span)| span.start.byte_offset())
}

fn events(text: &str) -> impl Iterator<Item = (Event<'_>, Span)> {
    Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }).map_while(Result::ok)
}

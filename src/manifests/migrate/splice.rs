//! The bytes that an edit replaces in a document, and the text for them in that document's own style.

use super::edit::{Change, Edit};
use crate::{
    core::model::well_known::ADDRESSES,
    manifests::{
        reader::{
            documents::Document,
            places::{self, Place},
        },
        render::printer::{Styled, yaml},
    },
};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Serializer, Value, json, ser::PrettyFormatter};
use std::{collections::HashSet, ops::Range};

const LINE_ENDS: [char; 2] = ['\n', '\r'];
const NOT_FOUND: &str = "they are written in a way that migrate cannot edit";

pub struct Splice {
    pub bytes: Range<usize>,
    pub text: String,
    /// It removes the last item of a list in brackets, and so the comma before it.
    pub takes_comma: bool,
}

pub struct Splicer<'a> {
    text: &'a str,
    document: &'a Document<'a>,
    line_end: &'a str,
    /// The offset of each comment, in order.
    comments: Vec<usize>,
}

impl<'a> Splicer<'a> {
    pub fn new(text: &'a str, document: &'a Document<'a>, line_end: &'a str) -> Self {
        let blanked = text
            .match_indices('#')
            .map(|(at, _)| at)
            .filter(|at| document.text.as_bytes()[*at] != b'#');
        let mut comments: Vec<usize> = places::comments(&document.text).chain(blanked).collect();
        comments.sort_unstable();
        Self {
            text,
            document,
            line_end,
            comments,
        }
    }

    pub fn splices(&self, edits: &[&Edit<'_>]) -> Result<Vec<Splice>> {
        let removals = edits.iter().filter(|edit| matches!(edit.change, Change::Remove));
        let removed: HashSet<&[String]> = removals.map(|edit| &*edit.object.site.path).collect();
        let empties_list = |path: &[String]| {
            let Some((_, list)) = path.split_last().filter(|(index, _)| *index == "0") else {
                return false;
            };
            let items = (0_usize..).map(|index| [list, &[index.to_string()]].concat());
            items
                .take_while(|item| self.document.place(item).is_some())
                .all(|item| removed.contains(&*item))
        };
        edits
            .iter()
            .map(|edit| self.splice(edit, empties_list(&edit.object.site.path)))
            .collect()
    }

    fn splice(&self, edit: &Edit<'_>, empties_list: bool) -> Result<Splice> {
        let path: &[String] = &edit.object.site.path;
        let slices: &[Value] = match &edit.change {
            Change::Annotate(addresses) => return self.annotate(path, addresses),
            Change::Replace(slices) => slices,
            Change::Remove => &[],
        };
        if let [list @ .., items, _] = path {
            let kind = self
                .document
                .spelling(&[list, &["kind".into()]].concat())
                .filter(|_| items == "items");
            let is_typed = !slices.is_empty() && kind.is_some_and(|kind| kind.contains("Endpoints"));
            ensure!(
                !is_typed,
                "an EndpointsList cannot hold slices: make it a List, whose items each have a kind"
            );
        }
        let bytes = self.bytes(self.place(path)?);
        // The list that holds the object, or else the object itself.
        let outer = self.place(&path[..path.len().saturating_sub(1)])?;
        let is_flow = self.text[outer.bytes.start..].starts_with(if path.is_empty() { '{' } else { '[' });
        match (is_flow, path.is_empty()) {
            (true, true) if slices.len() > 1 => {
                self.in_flow(bytes, &[json!({"apiVersion": "v1", "kind": "List", "items": slices})])
            }
            (true, false) if slices.is_empty() => self.remove_flow_item(bytes),
            (true, _) => self.in_flow(bytes, slices),
            (false, is_root) => self.in_block(bytes, slices, is_root, empties_list),
        }
    }

    fn in_block(&self, mut bytes: Range<usize>, slices: &[Value], is_root: bool, empties_list: bool) -> Result<Splice> {
        if !is_root {
            bytes.start = self.text[..bytes.start]
                .trim_end()
                .strip_suffix('-')
                .context(NOT_FOUND)?
                .len();
        }
        bytes.end = self.end_of_line(bytes.end);
        let indent: String = self.indent_at(bytes.start);
        let mut lines: Vec<String> = self.comments_in(&bytes)?;
        for (index, slice) in slices.iter().enumerate() {
            lines.extend((is_root && index > 0).then(|| "---".into()));
            let (first, others) = if is_root { ("", "") } else { ("- ", "  ") };
            let margins = std::iter::once(first).chain(std::iter::repeat(others));
            lines.extend(
                margins
                    .zip(yaml(slice)?.lines())
                    .map(|(margin, line)| format!("{margin}{line}")),
            );
        }
        // kubectl refuses a List whose items are null.
        lines.extend(empties_list.then(|| "  []".into()));
        if lines.is_empty() {
            let rest: &str = &self.text[bytes.end..];
            bytes.start = self.text[..bytes.start].trim_end_matches(' ').len();
            bytes.end += if rest.starts_with("\r\n") { 2 } else { rest.len().min(1) };
        }
        let text = lines
            .join(&format!("\n{indent}"))
            .replace(&format!("\n{indent}---"), "\n---");
        Ok(self.replace(bytes, &text))
    }

    /// JSON is YAML too. It gets the indentation of what it replaces, or one line if that had one.
    fn in_flow(&self, bytes: Range<usize>, values: &[Value]) -> Result<Splice> {
        let margin = |line: &'a str| &line[..line.len() - line.trim_start_matches([' ', '\t']).len()];
        let margins: Vec<&str> = self.text[bytes.clone()].lines().skip(1).map(margin).collect();
        let indent: &str = margins.last().unwrap_or(&"");
        let step = margins.first().map(|first| {
            first
                .strip_prefix(indent)
                .filter(|step| !step.is_empty())
                .unwrap_or("  ")
        });
        let printed: Vec<String> = values
            .iter()
            .map(|value| json_text(value, step))
            .collect::<Result<_>>()?;
        let comments: String = self
            .comments_in(&bytes)?
            .iter()
            .flat_map(|comment| [comment, "\n"])
            .collect();
        let text = comments + &printed.join(if step.is_some() { ",\n" } else { "," });
        Ok(self.replace(bytes, &text.replace('\n', &format!("\n{indent}"))))
    }

    fn remove_flow_item(&self, bytes: Range<usize>) -> Result<Splice> {
        let next: Option<&str> = self.text[bytes.end..]
            .trim_start()
            .strip_prefix(',')
            .map(str::trim_start);
        let mut splice = self.in_flow(bytes, &[])?;
        match next {
            Some(next) => splice.bytes.end = self.text.len() - next.len(),
            None => splice.takes_comma = splice.text.is_empty(),
        }
        Ok(splice)
    }

    fn annotate(&self, path: &[String], addresses: &str) -> Result<Splice> {
        let metadata: Vec<String> = [path, &["metadata".into()]].concat();
        let entry = json!({ADDRESSES: addresses});
        let Some(annotations) = self.document.place(&[&metadata[..], &["annotations".into()]].concat()) else {
            return self.insert(self.place(&metadata)?, &json!({"annotations": entry}));
        };
        match &self.text[self.bytes(annotations)] {
            "" => {
                let key: usize = annotations.key.byte_offset().context(NOT_FOUND)?;
                self.insert_lines(key, &(self.indent_at(key) + "  "), &entry)
            }
            "~" | "null" | "Null" | "NULL" => Ok(self.replace(self.bytes(annotations), &one_line(&entry))),
            _ => self.insert(annotations, &entry),
        }
    }

    /// Adds the one field of `entry` to a mapping.
    fn insert(&self, mapping: &Place, entry: &Value) -> Result<Splice> {
        let bytes = self.bytes(mapping);
        let Some(inside) = self.text[bytes.clone()].strip_prefix('{') else {
            return self.insert_lines(bytes.end, &self.indent_at(bytes.start), entry);
        };
        let (field, gap) = (one_line(entry), &inside[..inside.len() - inside.trim_start().len()]);
        let comma = match (inside.trim(), gap) {
            ("}", _) => "",
            (_, "") => ", ",
            _ => ",",
        };
        let text = format!("{gap}{}{comma}", &field[1..field.len() - 1]);
        Ok(Splice {
            bytes: bytes.start + 1..bytes.start + 1,
            text,
            takes_comma: false,
        })
    }

    fn insert_lines(&self, after: usize, indent: &str, entry: &Value) -> Result<Splice> {
        let at = self.end_of_line(after);
        Ok(self.replace(
            at..at,
            &yaml(entry)?
                .lines()
                .flat_map(|line| ["\n", indent, line])
                .collect::<String>(),
        ))
    }

    /// The comments within an object outlive it, each with what stood before it on its line.
    fn comments_in(&self, bytes: &Range<usize>) -> Result<Vec<String>> {
        let index = |offset: usize| self.comments.partition_point(|comment| *comment < offset);
        let keep = |&offset: &usize| {
            let (before, comment) = self.text[..self.end_of_line(offset)].split_at(offset);
            let is_code = comment.starts_with("#@") || comment.contains("{{") || comment.contains("kpt-set:");
            ensure!(
                !is_code,
                "the comment at {} is meant for a tool",
                self.document.origin_of_byte(offset)
            );
            let before: &str = before[bytes.start..]
                .rsplit(LINE_ENDS)
                .next()
                .unwrap_or_default()
                .trim();
            Ok(if before.is_empty() {
                comment.into()
            } else {
                format!("# {before} {comment}")
            })
        };
        self.comments[index(bytes.start)..index(bytes.end)]
            .iter()
            .map(keep)
            .collect()
    }

    fn replace(&self, bytes: Range<usize>, text: &str) -> Splice {
        Splice {
            bytes,
            text: text.replace('\n', self.line_end),
            takes_comma: false,
        }
    }

    fn place(&self, path: &[String]) -> Result<&'a Place> {
        self.document
            .place(path)
            .filter(|place| self.text.get(place.bytes.clone()).is_some())
            .context(NOT_FOUND)
    }

    /// A block scalar's place includes the line ends after it.
    fn bytes(&self, place: &Place) -> Range<usize> {
        let length = self.text.get(place.bytes.clone()).unwrap_or_default().trim_end().len();
        place.bytes.start..place.bytes.start + length
    }

    fn end_of_line(&self, offset: usize) -> usize {
        self.text[offset..]
            .find(LINE_ENDS)
            .map_or(self.text.len(), |length| offset + length)
    }

    fn indent_at(&self, offset: usize) -> String {
        let before: &str = self.text[..offset].rsplit(LINE_ENDS).next().unwrap_or_default();
        " ".repeat(before.trim_start_matches('\u{feff}').len())
    }
}

fn json_text(value: &Value, step: Option<&str>) -> Result<String> {
    let Some(step) = step else {
        return Ok(serde_json::to_string(&Styled(value))?);
    };
    let mut serializer = Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(step.as_bytes()));
    Styled(value).serialize(&mut serializer)?;
    Ok(String::from_utf8(serializer.into_inner())?)
}

fn one_line(entry: &Value) -> String {
    entry.to_string().replace("\":{", "\": {").replace("\":\"", "\": \"")
}

//! Splits text into documents as kubectl does, so that a fault in one spares the others, and parses each.

use super::{
    json::Json,
    limits::{self, Budget},
    places::{self, Place, Places},
};
use anyhow::{Result, bail};
use serde::de::IgnoredAny;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, MergeKeyPolicy, MessageFormatter, NonFiniteFloatPolicy, UserMessageFormatter,
    granit_parser::{ErrorKind, Marker},
};
use std::{
    borrow::Cow,
    cell::{Cell, OnceCell},
    ops::Range,
    rc::Rc,
};

/// Both count from 0.
#[derive(Clone, Copy, Default)]
struct Position {
    line: usize,
    column: usize,
}

impl Position {
    fn after(mut self, text: &str) -> Self {
        for line in lines(text) {
            let is_whole = line.ends_with(['\n', '\r']);
            self.line += usize::from(is_whole);
            self.column = if is_whole {
                0
            } else {
                self.column + line.chars().count()
            };
        }
        self
    }
}

pub struct Document<'a> {
    file: &'a str,
    start: Position,
    /// Its bytes in the file's text.
    pub bytes: Range<usize>,
    pub text: Cow<'a, str>,
    /// Whether it may hold an octal number. Only then is the spelling of its numbers worth a second pass.
    pub has_leading_zero: bool,
    places: OnceCell<Places>,
}

pub fn split<'a>(file: &'a str, text: &'a str) -> impl Iterator<Item = Document<'a>> {
    let (mut start, mut offset) = (Position::default(), 0);
    between_separators(text)
        .into_iter()
        .flat_map(|part| json_values(text, part))
        .map(move |bytes| {
            (start, offset) = (start.after(&text[offset..bytes.start]), bytes.start);
            let text: &str = &text[bytes.clone()];
            Document {
                file,
                start,
                bytes,
                text: text.into(),
                has_leading_zero: text.contains(" 0"),
                places: OnceCell::new(),
            }
        })
}

/// With their ends, which may be LF, CRLF or CR.
pub fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text
            .bytes()
            .position(|byte| byte == b'\n' || byte == b'\r')
            .unwrap_or(text.len().checked_sub(1)?);
        let line: &str;
        (line, text) = text.split_at(if text.as_bytes()[end..].starts_with(b"\r\n") {
            end + 2
        } else {
            end + 1
        });
        Some(line)
    })
}

fn between_separators(text: &str) -> Vec<Range<usize>> {
    let mut parts: Vec<Range<usize>> = Vec::new();
    let (mut start, mut offset, mut after_directive) = (0, 0, false);
    for line in lines(text) {
        // Files that are joined with `cat` bring their byte-order marks along.
        match line
            .trim_start_matches('\u{feff}')
            .strip_prefix("---")
            .filter(|_| !after_directive)
        {
            Some(rest) if rest.trim().is_empty() || rest.trim().starts_with('#') => {
                parts.push(start..offset);
                start = offset + line.len();
            }
            Some(rest) if rest.starts_with([' ', '\t']) => {
                parts.push(start..offset);
                start = offset;
            }
            _ => {}
        }
        after_directive = line.starts_with('%');
        offset += line.len();
    }
    parts.push(start..offset);
    parts
}

/// One JSON value is YAML, but several in a row, as `jq` prints them, are not.
fn json_values(text: &str, mut rest: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let part = &text[rest.clone()];
        let mut stream = serde_json::Deserializer::from_str(part).into_iter::<IgnoredAny>();
        let is_json = part.trim_start().starts_with(['{', '[']) && stream.next()?.is_ok();
        let value = rest.start..if is_json {
            rest.start + stream.byte_offset()
        } else {
            rest.end
        };
        rest.start = value.end;
        (!part.trim().is_empty()).then_some(value)
    })
}

impl Document<'_> {
    /// The outer error is a limit, which ends the run. The inner one concerns only this document.
    pub fn parse(&mut self, budget: &mut Budget) -> Result<Result<Json, String>> {
        // A JSON string may hold characters that YAML takes only as escapes.
        if let Ok(json) = serde_json::from_str(&self.text) {
            return Ok(Ok(json));
        }
        loop {
            let mut error: Error = match self.parse_yaml(budget) {
                Ok(json) => return Ok(Ok(json)),
                Err(error) => error,
            };
            let location = error.location();
            while let Error::AliasError { error: cause, .. } = error {
                error = *cause;
            }
            let (line, column) = location.map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
            let origin = self.origin(Marker::new(0, line, column.saturating_sub(1)));
            if let Some(limit) = limits::breached(&error) {
                bail!("{origin}: {limit}");
            }
            let letters = location.map_or(0, |at| at.span().offset() as usize);
            let offset = self.text.char_indices().nth(letters).map_or(0, |(offset, _)| offset);
            if offset > budget.reparsed_bytes || !self.repair(&error, offset) {
                return Ok(Err(format!("{origin}: {}", describe(&error))));
            }
            budget.reparsed_bytes -= offset;
        }
    }

    fn parse_yaml(&self, budget: &mut Budget) -> Result<Json, Error> {
        let report = Rc::new(Cell::new(None));
        let inbox = report.clone();
        let mut options = budget
            .options(self.text.len())
            .with_budget_report(move |report| inbox.set(Some(report)));
        options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
        options.merge_keys = MergeKeyPolicy::AsOrdinary;
        options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
        options.legacy_octal_numbers = true;
        options.emit_comments = false;
        options.with_snippet = false;
        let json = serde_saphyr::from_str_with_options(&self.text, options);
        report.take().inspect(|report| budget.spend(report, self.text.len()));
        json
    }

    /// Blanks out what kubectl takes for white space and YAML 1.2 refuses. All else keeps its place.
    fn repair(&mut self, error: &Error, offset: usize) -> bool {
        let rest: &str = self.text.get(offset..).unwrap_or_default();
        let length: usize = match limits::syntax_error(error) {
            Some(ErrorKind::CommentNotSeparated) if rest.starts_with('#') => {
                rest.find(['\n', '\r']).unwrap_or(rest.len())
            }
            _ => return false,
        };
        self.text
            .to_mut()
            .replace_range(offset..offset + length, &" ".repeat(length));
        true
    }

    pub fn place(&self, path: &[String]) -> Option<&Place> {
        self.places().along(path).get(path.len()).copied()
    }

    /// A value as it is written.
    pub fn spelling(&self, path: &[String]) -> Option<&str> {
        self.text.get(self.place(path)?.bytes.clone())
    }

    /// `file:line:column` of a value, or of the nearest one around it that is found.
    pub fn origin_of(&self, path: &[String]) -> String {
        let nearest = || self.places().along(path).last().map(|place| place.start);
        let start = (!path.is_empty())
            .then(nearest)
            .flatten()
            .or_else(|| places::start_of(&self.text));
        self.origin(start.unwrap_or(Marker::new(0, 1, 0)))
    }

    pub fn origin_of_key(&self, path: &[String]) -> String {
        self.place(path)
            .map_or_else(|| self.origin_of(path), |place| self.origin(place.key))
    }

    pub fn origin_of_byte(&self, offset: usize) -> String {
        let Position { line, column } = Position::default().after(&self.text[..offset]);
        self.origin(Marker::new(0, line + 1, column))
    }

    fn origin(&self, marker: Marker) -> String {
        let indent = if marker.line() <= 1 { self.start.column } else { 0 };
        format!(
            "{}:{}:{}",
            self.file,
            self.start.line + marker.line(),
            indent + marker.col() + 1
        )
    }

    fn places(&self) -> &Places {
        self.places.get_or_init(|| Places::of(&self.text))
    }
}

fn describe(error: &Error) -> String {
    match error {
        Error::RecursiveReferencesRequireWeakTypes { .. } => "this alias stands inside its own anchor".into(),
        Error::MultipleDocuments { .. } => "kubectl ignores a document that follows ... without a ---".into(),
        _ => format!(
            "not valid YAML or JSON: {}",
            UserMessageFormatter.format_message(error).escape_debug()
        )
        .replace("\\'", "'"),
    }
}

//! Prints slices as YAML documents or a JSON List.

use anyhow::{Result, ensure};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;
use std::net::Ipv4Addr;

/// A small input can ask for much: each slice repeats the annotations, and each group its addresses.
const MAX_OUTPUT_MIB: usize = 256;

/// These keys come first, in this order. The others follow alphabetically.
const LEADING_KEYS: [&str; 7] = [
    "apiVersion",
    "kind",
    "metadata",
    "name",
    "namespace",
    "addressType",
    "ports",
];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

pub struct Printer {
    format: Format,
    slices: String,
}

impl Printer {
    pub fn new(format: Format) -> Self {
        Self {
            format,
            slices: String::new(),
        }
    }

    pub fn add(&mut self, slice: &impl Serialize) -> Result<()> {
        let (separator, text) = match self.format {
            Format::Yaml => ("---\n", yaml(&serde_json::to_value(slice)?)?),
            Format::Json => (
                ",",
                format!("\n{}", serde_json::to_string_pretty(slice)?).replace('\n', "\n    "),
            ),
        };
        if !self.slices.is_empty() {
            self.slices += separator;
        }
        self.slices += &text;
        ensure!(
            self.slices.len() <= MAX_OUTPUT_MIB << 20,
            "the output would be larger than {MAX_OUTPUT_MIB} MiB"
        );
        Ok(())
    }

    pub fn finish(self) -> String {
        const LIST_START: &str = "{\n  \"apiVersion\": \"v1\",\n  \"kind\": \"List\",\n  \"items\": [";
        match self.format {
            Format::Yaml => self.slices,
            Format::Json if self.slices.is_empty() => format!("{LIST_START}]\n}}\n"),
            Format::Json => format!("{LIST_START}{}\n  ]\n}}\n", self.slices),
        }
    }
}

/// The crate quotes what YAML 1.1 would not read as text, and IPv4 addresses too, which no reader needs.
pub fn yaml(value: &Value) -> Result<String> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    let text = serde_saphyr::to_string_with_options(&Styled(value), options)?;
    let is_address = |line: &str| {
        let item: Option<&str> = line.trim().strip_prefix("- \"").and_then(|rest| rest.strip_suffix('"'));
        item.is_some_and(|item| item.parse::<Ipv4Addr>().is_ok())
    };
    let restyle = |line: &str| {
        if is_address(line) {
            line.replace('"', "")
        } else {
            with_numeric_escapes(line)
        }
    };
    Ok(text.split_inclusive('\n').map(restyle).collect())
}

/// `\u0085` for the crate's `\N`, and so on. Only quoted text has backslashes.
fn with_numeric_escapes(line: &str) -> String {
    const NAMES: &str = "0abvfreNLP";
    const CODES: [u16; 10] = [0, 7, 8, 0xb, 0xc, 0xd, 0x1b, 0x85, 0x2028, 0x2029];
    let respell = |escape: &str| match (
        escape.split_at_checked(1),
        escape.get(..1).and_then(|name| NAMES.find(name)),
    ) {
        (Some((_, rest)), Some(index)) => format!("\\u{:04x}{rest}", CODES[index]),
        (Some(("x", rest)), _) => format!("\\u00{}{}", rest[..2].to_lowercase(), &rest[2..]),
        (Some(("u", rest)), _) => format!("\\u{}{}", rest[..4].to_lowercase(), &rest[4..]),
        _ => format!("\\{escape}"),
    };
    let parts = line.split("\\\\").map(|part| {
        let mut pieces = part.split('\\');
        pieces
            .next()
            .map(String::from)
            .into_iter()
            .chain(pieces.map(respell))
            .collect::<String>()
    });
    Vec::from_iter(parts).join("\\\\")
}

/// People commit this output, so its order and its quotes stay the same from release to release.
pub struct Styled<'a>(pub &'a Value);

impl Serialize for Styled<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                let mut fields: Vec<(&String, &Value)> = fields.iter().collect();
                fields.sort_by_key(|(key, _)| LEADING_KEYS.iter().position(|first| first == key).unwrap_or(usize::MAX));
                serializer.collect_map(fields.into_iter().map(|(key, value)| (key, Styled(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Styled)),
            Value::String(text) if !is_word(text) => DoubleQuoted(text).serialize(serializer),
            other => other.serialize(serializer),
        }
    }
}

fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "-_./".contains(letter))
}

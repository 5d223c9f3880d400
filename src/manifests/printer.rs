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
        let is_first = self.slices.is_empty();
        match self.format {
            Format::Yaml => {
                if !is_first {
                    self.slices += "---\n";
                }
                self.slices += &yaml(&serde_json::to_value(slice)?)?;
            }
            Format::Json => {
                if !is_first {
                    self.slices += ",";
                }
                for line in serde_json::to_string_pretty(slice)?.split('\n') {
                    self.slices += &format!("\n    {line}");
                }
            }
        }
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

/// Prints one YAML document.
pub fn yaml(value: &Value) -> Result<String> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    let mut text = String::new();
    for line in serde_saphyr::to_string_with_options(&Styled(value), options)?.split_inclusive('\n') {
        // The crate quotes IPv4 addresses, which no reader needs.
        if is_quoted_ipv4_item(line) {
            text += &line.replace('"', "");
        } else {
            text += &with_numeric_escapes(line);
        }
    }
    Ok(text)
}

fn is_quoted_ipv4_item(line: &str) -> bool {
    let item: Option<&str> = line.trim().strip_prefix("- \"").and_then(|rest| rest.strip_suffix('"'));
    item.is_some_and(|item| item.parse::<Ipv4Addr>().is_ok())
}

/// Spells escapes as JSON does, such as `\u0085` for the crate's `\N`. Only quoted text has backslashes.
fn with_numeric_escapes(line: &str) -> String {
    let mut text = String::new();
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        text.push(letter);
        if letter != '\\' {
            continue;
        }
        let Some(escape) = letters.next() else { break };
        let digits: String = match escape {
            'x' => letters.by_ref().take(2).collect(),
            'u' => letters.by_ref().take(4).collect(),
            '0' => "0".into(),
            'a' => "7".into(),
            'b' => "8".into(),
            'v' => "b".into(),
            'f' => "c".into(),
            'r' => "d".into(),
            'e' => "1b".into(),
            'N' => "85".into(),
            'L' => "2028".into(),
            'P' => "2029".into(),
            _ => {
                text.push(escape);
                continue;
            }
        };
        text += &format!("u{:0>4}", digits.to_lowercase());
    }
    text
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

//! Writes YAML that means the same in versions 1.1 and 1.2.

use super::scalar::Meaning;
use serde_json::Value;
use std::net::Ipv4Addr;

/// These keys come first, in this order. The others follow alphabetically.
const LEADING_KEYS: [&str; 7] = ["apiVersion", "kind", "metadata", "name", "namespace", "addressType", "ports"];

pub fn document(object: &Value) -> String {
    let mut text = String::new();
    write(&mut text, object, "");
    text
}

/// Writes from the current column, and starts further lines with `indent`.
fn write(text: &mut String, value: &Value, indent: &str) {
    let deeper = || format!("{indent}  ");
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let mut fields: Vec<(&String, &Value)> = fields.iter().collect();
            fields.sort_by_key(|(key, _)| {
                (LEADING_KEYS.iter().position(|first| first == key).unwrap_or(usize::MAX), *key)
            });
            for (index, (key, value)) in fields.into_iter().enumerate() {
                text.push_str(if index == 0 { "" } else { indent });
                write_string(text, key);
                if is_block(value) {
                    text.extend([":\n", &deeper()]);
                } else {
                    text.push_str(": ");
                }
                write(text, value, &deeper());
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                text.extend([if index == 0 { "" } else { indent }, "- "]);
                write(text, item, &deeper());
            }
        }
        Value::String(string) => {
            write_string(text, string);
            text.push('\n');
        }
        _ => text.push_str(&format!("{value}\n")),
    }
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

fn write_string(text: &mut String, string: &str) {
    if is_safe_unquoted(string) {
        return text.push_str(string);
    }
    text.push('"');
    for letter in string.chars() {
        match letter {
            '"' | '\\' | '\n' | '\t' => text.extend(letter.escape_default()),
            _ if needs_escape(letter) => text.push_str(&escape(letter)),
            _ => text.push(letter),
        }
    }
    text.push('"');
}

/// Anything that starts with a digit might be a number or a date to some reader, but for an IPv4 address.
fn is_safe_unquoted(string: &str) -> bool {
    let is_word = string.starts_with(|first: char| first.is_ascii_alphabetic())
        && string.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_./".contains(letter));
    (is_word && Meaning::of_unquoted(string) == Meaning::Text) || string.parse::<Ipv4Addr>().is_ok()
}

/// YAML 1.1 takes these as line breaks, or refuses them.
pub fn needs_escape(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

pub fn escape(letter: char) -> String {
    format!("\\u{:04x}", u32::from(letter))
}

//! What can still be told of a document that is not understood, from its bare text.

use super::{Kind, documents::Document};

/// They come along when a manifest is copied from a web page or a chat.
const FALSE_SPACES: [(char, &str); 5] = [
    ('\u{a0}', "a non-breaking space"),
    ('\u{202f}', "a narrow non-breaking space"),
    ('\u{200b}', "a zero-width space"),
    ('\u{2003}', "an em space"),
    ('\u{3000}', "an ideographic space"),
];

/// The likely causes of a document's faults, where an editor does not show them or a parser cannot name them.
pub fn causes(document: &Document<'_>, is_parsed: bool) -> Vec<String> {
    let at = |pattern: &str| find(&document.text, pattern).map(|offset| document.origin_of_byte(offset));
    let spaces = FALSE_SPACES.iter().filter_map(|(space, name)| {
        let code = u32::from(*space);
        Some(format!(
            "{}: {name} (U+{code:04X}) is no space to YAML: replace each one",
            at(&space.to_string())?
        ))
    });
    let mut causes: Vec<String> = spaces.collect();
    let comment = at(" // ")
        .or_else(|| at("\t// "))
        .filter(|_| document.text.trim_start().starts_with('{'));
    causes.extend(comment.map(|origin| format!("{origin}: JSON has no // comments: remove this one")));
    if !is_parsed {
        causes.extend(at("```").map(|origin| format!("{origin}: a Markdown fence (```) is no YAML: remove the line")));
        causes.extend(at("{{").map(|origin| format!("{origin}: is this a template that was not rendered?")));
    }
    causes
}

/// The first offset of a pattern outside comments.
fn find(text: &str, pattern: &str) -> Option<usize> {
    let mut offset: usize = 0;
    text.split_inclusive('\n').find_map(|line| {
        offset += line.len();
        Some(offset - line.len() + line.split('#').next()?.find(pattern)?)
    })
}

/// The words that follow `field:`, however they are spaced and quoted.
pub fn values_of<'a>(text: &'a str, field: &'a str) -> impl Iterator<Item = &'a str> {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || "-.".contains(letter);
    let is_padding = |letter: char| !letter.is_ascii() || " \t\"'".contains(letter);
    let lines = text.lines().filter_map(|line| line.split('#').next());
    lines
        .flat_map(move |line| line.split(field).skip(1))
        .filter_map(move |rest| {
            let value = rest
                .trim_start_matches(is_padding)
                .strip_prefix(':')?
                .trim_start_matches(is_padding);
            value.split(|letter: char| !is_word(letter)).next()
        })
}

pub fn kind(text: &str) -> Option<Kind> {
    Kind::ALL
        .into_iter()
        .find(|kind| values_of(text, "kind").any(|word| word.trim_end_matches("List") == kind.name()))
}

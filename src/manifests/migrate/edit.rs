//! Changes objects in the text of a file, and reads the result again to see that nothing else has changed.

use super::splice::{Splice, Splicer};
use crate::{
    core::model::{Key, well_known::ADDRESSES},
    manifests::reader::{
        Object,
        documents::{self, Document, lines},
        limits::Budget,
        objects::{Item, unpack},
        sources::{NOT_TEXT, Source},
    },
};
use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};

const ENTANGLED: &str = "the edit would change other objects of the document, perhaps through an anchor";

pub struct Edit<'a> {
    pub object: &'a Object,
    pub change: Change,
}

pub enum Change {
    Replace(Vec<Value>),
    Remove,
    /// Gives a Service these declared addresses.
    Annotate(String),
}

/// The new text, which is of no use if there are `failures`.
pub fn apply(source: &Source, edits: &[&Edit<'_>], failures: &mut BTreeMap<Key, String>) -> String {
    let mut by_document: HashMap<usize, Vec<&Edit<'_>>> = HashMap::new();
    edits.iter().for_each(|edit| {
        by_document
            .entry(edit.object.site.document.start)
            .or_default()
            .push(edit)
    });
    let (mut text, mut copied) = (String::new(), 0);
    for document in documents::split(&source.name, &source.text) {
        let Some(edits) = by_document.get(&document.bytes.start) else {
            continue;
        };
        text += &source.text[copied..document.bytes.start];
        copied = document.bytes.end;
        match rewrite(source, document, edits) {
            Ok(new) if new.trim().is_empty() && !source.text[copied..].trim_start().starts_with(['{', '[']) => {
                drop_last_separator(&mut text);
            }
            Ok(new) => text += &new,
            Err(cause) => failures.extend(edits.iter().map(|edit| (edit.object.key.clone(), cause.to_string()))),
        }
    }
    text + &source.text[copied..]
}

fn drop_last_separator(text: &mut String) {
    let rest = text
        .trim_end()
        .strip_suffix("---")
        .filter(|rest| rest.is_empty() || rest.ends_with(['\n', '\r']));
    text.truncate(rest.map_or(text.len(), str::len));
}

fn rewrite(source: &Source, mut document: Document<'_>, edits: &[&Edit<'_>]) -> Result<String> {
    if let Some(line) = source.malformed_line {
        return Err(anyhow!(
            "{}:{line}: {NOT_TEXT}, so its bytes could not be kept",
            source.name
        ));
    }
    let items: Vec<Item> = items_of(&mut document)?;
    let text: &str = &source.text[document.bytes.clone()];
    let line_end =
        |text: &str| lines(text).find_map(|line| ["\r\n", "\n", "\r"].into_iter().find(|end| line.ends_with(end)));
    let splicer = Splicer::new(
        text,
        &document,
        line_end(text).or_else(|| line_end(&source.text)).unwrap_or("\n"),
    );
    let mut splices: Vec<Splice> = splicer.splices(edits)?;
    splices.sort_by_key(|splice| splice.bytes.start);

    let (mut new, mut copied) = (String::new(), 0);
    for Splice {
        bytes,
        text: inserted,
        takes_comma,
    } in splices
    {
        new += text.get(copied..bytes.start).context(ENTANGLED)?;
        if let Some(rest) = new.trim_end().strip_suffix(',').filter(|_| takes_comma) {
            new.truncate(rest.len());
        }
        new += &inserted;
        copied = bytes.end;
    }
    new += &text[copied..];

    let found = documents::split(&source.name, &new).map(|mut document| items_of(&mut document));
    let found: Vec<Vec<Item>> = found.collect::<Result<_>>().ok().context(ENTANGLED)?;
    ensure!(
        found
            .into_iter()
            .flatten()
            .map(|(_, value)| value)
            .eq(expected(items, edits)),
        ENTANGLED
    );
    Ok(new)
}

fn items_of(document: &mut Document<'_>) -> Result<Vec<Item>> {
    let mut items: Vec<Item> = Vec::new();
    unpack(
        Vec::new(),
        document
            .parse(&mut Budget::default())?
            .map_err(|fault| anyhow!(fault))?
            .value,
        &mut items,
    );
    Ok(items)
}

fn expected(items: Vec<Item>, edits: &[&Edit<'_>]) -> Vec<Value> {
    let changes: HashMap<&[String], &Change> = edits
        .iter()
        .map(|edit| (&*edit.object.site.path, &edit.change))
        .collect();
    let change = |(path, mut value): Item| match changes.get(&*path) {
        None => vec![value],
        Some(Change::Remove) => Vec::new(),
        Some(Change::Replace(slices)) => slices.clone(),
        Some(Change::Annotate(addresses)) => {
            value["metadata"]["annotations"][ADDRESSES] = addresses.as_str().into();
            vec![value]
        }
    };
    items.into_iter().flat_map(change).collect()
}

//! What the input of one run may cost.

use serde_saphyr::{
    Error, ExternalMessageSource, Options,
    budget::{BudgetBreach, BudgetReport},
    granit_parser::ErrorKind,
};

const MAX_DEPTH: usize = 100;
const MAX_NODES: usize = 4_000_000;
const MAX_ALIASED_MIB: usize = 8;
/// What a node weighs besides its text, so that empty ones count too.
const NODE_BYTES: usize = 8;

/// What is left of the limits.
pub struct Budget {
    nodes: usize,
    aliased_bytes: usize,
    /// Each repair of a document's syntax means parsing it again.
    pub reparsed_bytes: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            nodes: MAX_NODES,
            aliased_bytes: MAX_ALIASED_MIB << 20,
            reparsed_bytes: 4 << 20,
        }
    }
}

impl Budget {
    /// The limits for a document of `length` bytes.
    pub fn options(&self, length: usize) -> Options {
        serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_depth: MAX_DEPTH,
                max_nodes: self.nodes,
                max_total_scalar_bytes: length + self.aliased_bytes,
                max_events: usize::MAX,
                max_aliases: usize::MAX,
                max_anchors: usize::MAX,
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: self.aliased_bytes / NODE_BYTES },
        }
    }

    /// No document spells out more nodes, or more text, than it has bytes. The rest came from aliases.
    pub fn spend(&mut self, report: &BudgetReport, length: usize) {
        let aliased =
            NODE_BYTES * report.nodes.saturating_sub(length) + report.total_scalar_bytes.saturating_sub(length);
        self.aliased_bytes = self.aliased_bytes.saturating_sub(aliased);
        self.nodes = self.nodes.saturating_sub(report.nodes);
    }
}

/// Counts keys and values by the punctuation between them. That is rough, but takes a fraction of the time of a parse.
pub fn check_size<'a>(texts: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let entries = texts.flat_map(|text| {
        text.as_bytes()
            .split_inclusive(|byte| matches!(byte, b'\n' | b',' | b'['))
    });
    let nodes = entries.map(|entry| match entry.trim_ascii() {
        [] | [b'#', ..] | [b'}' | b']'] | [b'}' | b']', b','] => 0,
        entry @ [b'-', b' ', b'-', b' ', ..] => entry.chunks(2).take_while(|pair| pair == b"- ").count(),
        [b'-' | b'{', rest @ ..] if rest.contains(&b':') => 3,
        entry => 1 + usize::from(entry.contains(&b':')),
    });
    if nodes.sum::<usize>() > MAX_NODES {
        Err(too_many_nodes())
    } else {
        Ok(())
    }
}

fn too_many_nodes() -> String {
    format!("the input has more than {MAX_NODES} keys and values")
}

/// The limit that an error is about, if any.
pub fn breached(error: &Error) -> Option<String> {
    let too_deep = || format!("nested more than {MAX_DEPTH} levels deep");
    match error {
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => Some(too_deep()),
        Error::Budget {
            breach: BudgetBreach::Nodes { .. },
            ..
        } => Some(too_many_nodes()),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            Some(format!("the aliases expand to more than {MAX_ALIASED_MIB} MiB"))
        }
        // The scanner looks ahead, and so can meet its own, higher limit first.
        _ => (syntax_error(error) == Some(&ErrorKind::RecursionLimitExceeded)).then(too_deep),
    }
}

pub fn syntax_error(error: &Error) -> Option<&ErrorKind> {
    let Error::ExternalMessage { source, .. } = error else {
        return None;
    };
    if let ExternalMessageSource::Parser(error) = &**source {
        Some(error.kind())
    } else {
        None
    }
}

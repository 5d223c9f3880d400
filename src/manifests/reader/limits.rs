//! What the YAML of one run may cost. The YAML crate enforces it, one document at a time.

use serde_saphyr::{
    Error, ExternalMessageSource, Options,
    budget::{BudgetBreach, BudgetReport},
    granit_parser::ErrorKind,
};

const MAX_DEPTH: usize = 100;
const MAX_NODES: usize = 4_000_000;
const MAX_ALIASED_MIB: usize = 8;
const MAX_REPARSED_MIB: usize = 4;
/// What a node weighs besides its text, so that empty ones count too.
const NODE_BYTES: usize = 8;

/// What is left of the limits.
pub struct Budget {
    nodes: usize,
    aliased_bytes: usize,
    /// Each comment that is blanked out means parsing its document again.
    pub reparsed_bytes_left: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            nodes: MAX_NODES,
            aliased_bytes: MAX_ALIASED_MIB << 20,
            reparsed_bytes_left: MAX_REPARSED_MIB << 20,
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

    pub fn spend(&mut self, report: &BudgetReport, length: usize) {
        // No document spells out more nodes, or more text, than it has bytes. The rest came from aliases.
        let aliased_nodes = report.nodes.saturating_sub(length);
        let aliased_text = report.total_scalar_bytes.saturating_sub(length);
        self.aliased_bytes = self
            .aliased_bytes
            .saturating_sub(NODE_BYTES * aliased_nodes + aliased_text);
        self.nodes = self.nodes.saturating_sub(report.nodes);
    }
}

/// Names the limit that an error is about, if it is about one.
pub fn breached(error: &Error) -> Option<String> {
    let too_deep = format!("nested more than {MAX_DEPTH} levels deep");
    let too_many_aliases = format!("the aliases expand to more than {MAX_ALIASED_MIB} MiB");
    match error {
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => Some(too_deep),
            BudgetBreach::Nodes { .. } => Some(format!("the input has more than {MAX_NODES} keys and values")),
            _ => Some(too_many_aliases),
        },
        Error::AliasReplayLimitExceeded { .. } => Some(too_many_aliases),
        // The scanner looks ahead, and so can meet its own, higher limit first.
        _ if syntax_error(error) == Some(&ErrorKind::RecursionLimitExceeded) => Some(too_deep),
        _ => None,
    }
}

pub fn syntax_error(error: &Error) -> Option<&ErrorKind> {
    let Error::ExternalMessage { source, .. } = error else {
        return None;
    };
    match &**source {
        ExternalMessageSource::Parser(error) => Some(error.kind()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifests::reader::documents;

    /// Parsing all that the limit allows would take a minute in a debug build, so the budget is nearly spent.
    #[test]
    fn keys_and_values_count_over_all_documents() {
        let parse = |text: String| -> anyhow::Result<()> {
            let mut budget = Budget {
                nodes: 100,
                ..Budget::default()
            };
            for mut document in documents::split("a.yaml", &text) {
                assert!(document.parse(&mut budget)?.is_ok());
            }
            Ok(())
        };
        parse(format!("data: [{}]", "1,".repeat(97))).unwrap();
        for text in [
            format!("data: [{}]", "1,".repeat(98)),
            "- - - - a\n".repeat(26),
            "a: b\n---\n".repeat(34),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(
                error.ends_with("the input has more than 4000000 keys and values"),
                "{error}"
            );
        }
    }
}

//! What a config file may hold, and the YAML parser's errors in words.

use serde_saphyr::{Error, Options, UserMessageFormatter, budget::BudgetBreach};

pub const MAX_FILE: u64 = 4 << 20;
const MAX_NODES: usize = 250_000;
const MAX_ALIASES: usize = 50_000;

pub fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_NODES,
            max_aliases: MAX_ALIASES,
            max_anchors: MAX_ALIASES,
            max_merge_keys: MAX_ALIASES,
            // Hundreds of namespaces may share one policy.
            enforce_alias_anchor_ratio: false,
        },
    }
}

pub fn describe(error: &Error) -> String {
    let error = error.without_snippet();
    let excess = match innermost(error) {
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. } => {
                format!("more than {MAX_NODES} keys and values, with its aliases expanded")
            }
            BudgetBreach::Aliases { .. } | BudgetBreach::Anchors { .. } | BudgetBreach::MergeKeys { .. } => {
                format!("more than {MAX_ALIASES} anchors, aliases or merge keys")
            }
            BudgetBreach::Documents { .. } => "more than one YAML document".into(),
            BudgetBreach::Depth { .. } => "lists or mappings that are nested too deeply".into(),
            _ => "too much text, with its aliases expanded".into(),
        },
        _ => return error.render_with_formatter(&UserMessageFormatter),
    };
    format!("the file has {excess}")
}

fn innermost(error: &Error) -> &Error {
    match error {
        Error::AliasError { error, .. } => innermost(error),
        other => other,
    }
}

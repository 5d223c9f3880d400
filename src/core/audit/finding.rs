//! One thing that is wrong with a Service, and what to do about it.

use serde::Serialize;
use std::{collections::BTreeSet, fmt::Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Some traffic goes nowhere.
    Error,
    /// Traffic arrives, but perhaps not where it was meant to, or not for long.
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub reason: String,
    pub message: String,
    /// What the user should do. Followed to the letter, it never takes away a route that works.
    pub remedy: String,
}

impl Severity {
    pub fn finding(self, reason: impl Into<String>, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
        Finding {
            severity: self,
            reason: reason.into(),
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

/// Lists items as `a, b, c, d and 7 more`, sorted and each once. Returns `None` if there are no items.
pub fn listing<T: Ord + Display>(items: impl IntoIterator<Item = T>) -> Option<String> {
    const SHOWN: usize = 4;
    let items: BTreeSet<T> = items.into_iter().collect();
    let shown: Vec<String> = items.iter().take(SHOWN).map(T::to_string).collect();
    match items.len() {
        0 => None,
        1..=SHOWN => Some(shown.join(", ")),
        all => Some(format!("{} and {} more", shown.join(", "), all - SHOWN)),
    }
}

//! One write to a slice.

use crate::core::model::{AddressId, Content, Endpoint, Slice};
use std::{collections::BTreeMap, ops::AddAssign, sync::Arc};

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Create { name: String, content: Content },
    Update { slice: Arc<Slice>, content: Content },
    Delete { slice: Arc<Slice> },
}

/// How many endpoints a write adds, changes and removes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Churn {
    pub added: usize,
    pub updated: usize,
    pub removed: usize,
}

impl AddAssign for Churn {
    fn add_assign(&mut self, other: Self) {
        self.added += other.added;
        self.updated += other.updated;
        self.removed += other.removed;
    }
}

impl Write {
    pub fn verb(&self) -> &'static str {
        match self {
            Self::Create { .. } => "create",
            Self::Update { .. } => "update",
            Self::Delete { .. } => "delete",
        }
    }

    pub fn slice_name(&self) -> &str {
        match self {
            Self::Create { name, .. } => name,
            Self::Update { slice, .. } | Self::Delete { slice } => slice.key.name(),
        }
    }

    pub fn before(&self) -> Option<&Content> {
        match self {
            Self::Create { .. } => None,
            Self::Update { slice, .. } | Self::Delete { slice } => Some(&slice.content),
        }
    }

    pub fn after(&self) -> Option<&Content> {
        match self {
            Self::Create { content, .. } | Self::Update { content, .. } => Some(content),
            Self::Delete { .. } => None,
        }
    }

    /// An address whose ports change counts as removed from the old ones and added to the new.
    pub fn churn(&self) -> Churn {
        let before: &[Endpoint] = self.before().map_or(&[], |content| &content.endpoints);
        let after: &[Endpoint] = self.after().map_or(&[], |content| &content.endpoints);
        let replacing = |before: &[Endpoint], after: &[Endpoint]| Churn {
            added: after.len(),
            updated: 0,
            removed: before.len(),
        };
        if self.before().map(|content| &content.ports) != self.after().map(|content| &content.ports) {
            return replacing(before, after);
        }
        let (before, after) = without_equal_ends(before, after);
        let mut churn = replacing(before, after);
        let by_id: BTreeMap<AddressId<'_>, &Endpoint> = before.iter().map(|old| (old.address.id(), old)).collect();
        for new in after {
            let Some(old) = by_id.get(&new.address.id()) else {
                continue;
            };
            churn.added -= 1;
            churn.removed -= 1;
            if !old.is_equivalent(new) {
                churn.updated += 1;
            }
        }
        churn
    }
}

/// Leaves out what both lists begin and end with, which is nearly everything in the usual update.
fn without_equal_ends<'a>(mut left: &'a [Endpoint], mut right: &'a [Endpoint]) -> (&'a [Endpoint], &'a [Endpoint]) {
    while !left.is_empty() && left.first() == right.first() {
        (left, right) = (&left[1..], &right[1..]);
    }
    while !left.is_empty() && left.last() == right.last() {
        (left, right) = (&left[..left.len() - 1], &right[..right.len() - 1]);
    }
    (left, right)
}

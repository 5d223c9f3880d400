//! Frozen slices: standalone copies of an instance's slices, for routes that no controller takes over.

use super::{ClaimState, Edit};
use crate::core::{
    mirror::Write,
    model::{
        Content, Owner, Slice,
        well_known::{FROZEN_MANAGER, INSTANCE, SKIP_MIRROR},
    },
};
use std::sync::Arc;

/// The edits that give each of the slices an up-to-date frozen copy.
pub fn copy(state: &ClaimState, slices: &[Arc<Slice>]) -> Vec<Edit> {
    let Some(service) = state.service() else {
        return Vec::new();
    };
    let frozen = state.live_slices_of(FROZEN_MANAGER);
    let mut edits: Vec<Edit> = Vec::new();
    for slice in slices {
        let name = name_of_copy(slice);
        let labels = slice.content.labels.iter();
        let mut content = Content {
            labels: labels
                .filter(|(key, _)| ![INSTANCE, SKIP_MIRROR].contains(key))
                .collect(),
            owner: Owner::service(state.key.name(), &service.uid),
            ..slice.content.clone()
        };
        for endpoint in &mut content.endpoints {
            // Some proxies read only `serving`, and take an unset one as true.
            if !endpoint.is_ready() && endpoint.conditions.serving.is_none() {
                endpoint.conditions.serving = Some(false);
            }
        }
        match frozen.iter().find(|copy| copy.key.name() == name) {
            None => edits.push(Edit::Slice(Write::Create { name, content })),
            Some(copy) if copy.content == content => {}
            Some(copy) => edits.push(Edit::Slice(Write::Update {
                slice: copy.clone(),
                content,
            })),
        }
    }
    edits
}

/// The edits that delete the frozen slices that are no copy of any of these, and so are left from an earlier freeze.
pub fn delete_outdated(state: &ClaimState, slices: &[Arc<Slice>]) -> Vec<Edit> {
    let mut frozen = state.live_slices_of(FROZEN_MANAGER);
    frozen.retain(|copy| slices.iter().all(|slice| name_of_copy(slice) != copy.key.name()));
    Edit::delete_all(frozen)
}

fn name_of_copy(slice: &Slice) -> String {
    format!("{}-frozen", slice.key.name())
}

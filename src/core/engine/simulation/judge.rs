//! The guarantees of docs/guarantees.md, with their stated limits and no others.

use super::server::{Server, is_ours};
use crate::core::{
    mirror::{
        Write,
        tests::oracle::{Route, routes, wanted_routes},
    },
    model::{Key, Owner, Slice, well_known::SKIP_MIRROR},
};
use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

#[derive(Default)]
pub struct Judge {
    /// When someone other than a controller last changed a Service, after it was created.
    pub edited: HashMap<Key, Instant>,
    /// Services that a write reached after its sender had given up on it or lost the Lease.
    pub written_late: HashSet<Key>,
    /// Services that someone else gave a slice.
    pub planted: HashSet<Key>,
}

fn wanted(server: &Server, key: &Key) -> Option<Vec<Route>> {
    server.services.get(key).filter(|service| !service.has_selector)?;
    server.endpoints.get(key).filter(|endpoints| endpoints.labels.get(SKIP_MIRROR) != Some("true")).map(wanted_routes)
}

fn overlap(left: &Slice, right: &Slice) -> bool {
    let shares = |id| right.content.endpoints.iter().any(|endpoint| endpoint.address.id() == id);
    left.content.ports == right.content.ports
        && left.content.endpoints.iter().any(|endpoint| shares(endpoint.address.id()))
}

impl Judge {
    /// `old` is the slice before the write, which has just been applied.
    pub fn check_write(&self, server: &Server, key: &Key, write: &Write, old: Option<&Slice>, sync_started: Instant) {
        assert!(old.is_none_or(|old| is_ours(old) && old.service == *key), "wrote a foreign slice: {write:?}");
        // A late write that stems from other input cannot be fenced.
        if self.written_late.contains(key) && self.edited.contains_key(key) {
            return;
        }
        let name = key.sibling(write.slice_name());
        let others = || server.slices_of(key).filter(|slice| !slice.terminating && slice.key != name);
        match (write, server.slices.get(&name), old) {
            (Write::Delete { .. }, _, Some(old))
                if self.edited.get(key).is_none_or(|edited| *edited < sync_started) =>
            {
                let (wanted, kept) = (wanted(server, key).unwrap_or_default(), routes(others()));
                let lost = routes([old]).into_iter().find(|route| wanted.contains(route) && !kept.contains(route));
                assert_eq!(lost, None, "deleted the wanted slice {name}");
            }
            (Write::Create { .. } | Write::Update { .. }, Some(new), _) if !self.planted.contains(key) => {
                let twin = others().find(|other| overlap(new, other) && !old.is_some_and(|old| overlap(old, other)));
                assert!(twin.is_none(), "made a duplicate: {new:?} beside {twin:?}");
            }
            _ => {}
        }
    }

    pub fn check_converged(server: &Server, key: &Key) {
        let Some(wanted) = wanted(server, key) else {
            let left = server.slices_of(key).find(|slice| !slice.terminating || !slice.content.endpoints.is_empty());
            return assert_eq!(left, None, "{key} is not mirrored");
        };
        assert_eq!(routes(server.slices_of(key)), wanted, "{key} did not converge");
        let owner = Owner::Endpoints(server.endpoints.get(key).unwrap().uid.clone());
        assert!(
            server.slices_of(key).all(|slice| slice.terminating || slice.content.owner == owner),
            "{key} has a wrong owner"
        );
    }
}

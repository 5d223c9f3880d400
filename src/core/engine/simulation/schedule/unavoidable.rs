//! Recognises two rare races that no read or precondition reveals. docs/guarantees.md names both as limits.

use super::requests::Flight;
use crate::core::{
    engine::{Request, simulation::server::Server},
    mirror::Write,
    model::Key,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

/// A reconcile is known by its Service, its replica and its start.
type ReconcileId = (Key, u64, Instant);

#[derive(Default)]
pub struct Unavoidable {
    restored_at: Option<Instant>,
    /// The edits since a reconcile that knew of no Endpoints has read its Service.
    edits_since_read: BTreeMap<ReconcileId, usize>,
    /// For these, the Service changed and the Endpoints went between the two reads.
    straddled: BTreeSet<ReconcileId>,
}

impl Unavoidable {
    pub fn note_restore(&mut self, now: Instant) {
        self.restored_at = Some(now);
    }

    pub fn note_edit(&mut self, key: &Key) {
        for (_, edits) in self.edits_since_read.iter_mut().filter(|(id, _)| id.0 == *key) {
            *edits += 1;
        }
    }

    /// Takes a request that the server is about to serve, and returns whether it is a write that such a race has misled.
    pub fn misleads(&mut self, flight: &Flight, server: &Server) -> bool {
        let id = (flight.key.clone(), flight.sender, flight.reconcile_started);
        let has_endpoints = server.endpoints.get(&flight.key).is_some();
        let spans_restore = self.restored_at >= Some(flight.reconcile_started);
        match &flight.request {
            Request::GetService if has_endpoints && !flight.knew_endpoints => {
                self.edits_since_read.insert(id, 0);
            }
            Request::GetEndpoints => {
                let edits = self.edits_since_read.remove(&id).unwrap_or(0);
                if edits >= 2 && !has_endpoints {
                    self.straddled.insert(id);
                }
            }
            Request::Write(write) => {
                return self.straddled.contains(&id) || spans_restore && meets_reissued_version(write, server);
            }
            Request::LabelEndpoints { .. } => return spans_restore,
            _ => {}
        }
        false
    }
}

fn meets_reissued_version(write: &Write, server: &Server) -> bool {
    let (Write::Update { slice, .. } | Write::Delete { slice }) = write else {
        return false;
    };
    let stored = server.slices.get(&slice.key);
    stored.is_some_and(|stored| stored.version == slice.version && !stored.is_same_revision(slice))
}

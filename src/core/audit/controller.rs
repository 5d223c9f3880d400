//! A mirroring controller, and what it makes of one Service.

use super::Objects;
use crate::core::{
    mirror::{BackendRecord, Exclusion, Facts, Lookups, Rules, Verdict, Write},
    model::{Key, Slice, well_known::BACKEND_RECORD},
};
use std::sync::Arc;

pub struct Controller {
    pub rules: Rules,
    /// The same with declared addresses and probes, for a Service whose slices show that those are on.
    pub presumed_rules: Option<Rules>,
    /// Whether the rules are only the defaults, for want of anything better.
    pub is_assumed: bool,
    pub lease: Option<Key>,
    pub leader: Option<String>,
    /// Whether its Lease tells which namespaces it works in.
    pub has_known_scope: bool,
}

pub struct Mirroring<'a> {
    pub controller: &'a Controller,
    pub rules: &'a Rules,
    /// Those that this controller manages.
    pub slices: &'a [Arc<Slice>],
    pub verdict: Verdict<'a>,
    pub writes: Vec<Write>,
}

impl Controller {
    pub fn mirroring<'a>(&'a self, objects: &'a Objects, lookups: &'a dyn Lookups) -> Mirroring<'a> {
        let slices = objects.slices_of(&self.rules.manager());
        let (service, endpoints) = (objects.service.as_ref(), objects.endpoints.as_ref());
        let facts = Facts {
            key: &objects.key,
            service,
            endpoints,
            slices,
            lookups,
        };
        let presumed = self
            .presumed_rules
            .as_ref()
            .filter(|_| slices.iter().any(|slice| shows_backends(slice)));
        let rules = presumed.unwrap_or(&self.rules);
        let verdict = facts.verdict(rules);
        Mirroring {
            controller: self,
            rules,
            slices,
            writes: facts.plan(&verdict, &[], rules),
            verdict,
        }
    }

    pub fn title(&self) -> String {
        self.rules
            .instance
            .as_ref()
            .map_or("the default controller".into(), |name| format!("the instance {name}"))
    }
}

/// Only declared addresses have the Service own a mirrored slice.
fn shows_backends(slice: &Slice) -> bool {
    slice.content.annotations.get(BACKEND_RECORD).is_some()
        || slice
            .content
            .owner
            .references("")
            .iter()
            .any(|owner| owner.kind == "Service")
}

impl Mirroring<'_> {
    /// What the controller's lookups and probes last said. The commands make none of their own.
    pub fn record(&self) -> BackendRecord {
        BackendRecord::of(self.slices)
    }

    pub fn exclusion(&self) -> Option<Exclusion> {
        match self.verdict {
            Verdict::Excluded(exclusion) => Some(exclusion),
            _ => None,
        }
    }
}

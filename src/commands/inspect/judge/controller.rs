//! A mirroring controller, and what it makes of one Service.

use super::Objects;
use crate::core::{
    mirror::{Exclusion, Facts, Lookups, Rules, Verdict, Write},
    model::{Key, Slice},
};
use std::sync::Arc;

pub struct Controller {
    pub rules: Rules,
    /// Whether the rules are only the defaults, for want of anything better.
    pub is_assumed: bool,
    pub lease: Option<Key>,
    pub leader: Option<String>,
    /// Whether its Lease tells which namespaces it works in.
    pub has_known_scope: bool,
}

pub struct Mirroring<'a> {
    pub controller: &'a Controller,
    /// Those that this controller manages.
    pub slices: &'a [Arc<Slice>],
    pub verdict: Verdict<'a>,
    pub writes: Vec<Write>,
}

impl Controller {
    pub fn mirroring<'a>(&'a self, objects: &'a Objects, lookups: &'a dyn Lookups) -> Mirroring<'a> {
        let slices = objects.slices_of(&self.rules.manager());
        let (service, endpoints) = (objects.service.as_ref(), objects.endpoints.as_ref());
        let facts = Facts { key: &objects.key, service, endpoints, slices, lookups };
        let verdict = facts.verdict(&self.rules);
        Mirroring { controller: self, slices, writes: facts.plan(&verdict, &[], &self.rules), verdict }
    }

    pub fn title(&self) -> String {
        self.rules.instance.as_ref().map_or("the default controller".into(), |name| format!("the instance {name}"))
    }
}

impl Mirroring<'_> {
    pub fn exclusion(&self) -> Option<Exclusion> {
        match self.verdict {
            Verdict::Excluded(exclusion) => Some(exclusion),
            _ => None,
        }
    }
}

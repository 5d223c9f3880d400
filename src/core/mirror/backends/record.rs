//! What a slice remembers of lookups and probes, so that the next leader goes on from there.

use crate::core::model::{Endpoint, Slice, well_known::BACKEND_RECORD};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    net::IpAddr,
    sync::Arc,
};

/// The value of the `BACKEND_RECORD` annotation. It is stored in clusters: change it compatibly.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BackendRecord {
    /// The addresses of each declared name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub names: BTreeMap<Box<str>, BTreeSet<IpAddr>>,
    /// Why each address fails its probe.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub failing: BTreeMap<IpAddr, Box<str>>,
}

impl BackendRecord {
    /// What all these slices remember.
    pub fn of(slices: &[Arc<Slice>]) -> Self {
        let mut all = Self::default();
        for json in slices
            .iter()
            .filter_map(|slice| slice.intended().annotations.get(BACKEND_RECORD))
        {
            let one: Self = serde_json::from_str(json).unwrap_or_default();
            one.names
                .into_iter()
                .for_each(|(name, ips)| all.names.entry(name).or_default().extend(ips));
            all.failing.extend(one.failing);
        }
        all
    }

    /// The part about one slice's own addresses, so that a change is written to that slice alone.
    pub fn annotation<'a>(&self, endpoints: impl Iterator<Item = &'a Endpoint>) -> Option<String> {
        if self.is_empty() {
            return None;
        }
        let own: HashSet<IpAddr> = endpoints.filter_map(|endpoint| endpoint.address.ip()).collect();
        let only_own = |ips: &BTreeSet<IpAddr>| ips.iter().copied().filter(|ip| own.contains(ip)).collect();
        let failing = self.failing.iter().filter(|(ip, _)| own.contains(ip));
        let part = Self {
            names: self
                .names
                .iter()
                .map(|(name, ips)| (name.clone(), only_own(ips)))
                .collect(),
            failing: failing.map(|(ip, cause)| (*ip, cause.clone())).collect(),
        };
        serde_json::to_string(&part).ok().filter(|_| !part.is_empty())
    }

    fn is_empty(&self) -> bool {
        self.names.is_empty() && self.failing.is_empty()
    }
}

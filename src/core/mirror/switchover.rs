//! The order of writes when traffic moves from the addresses in some slices to those in others.

use super::{Coverage, Group, Write};
use crate::core::model::{Endpoint, Family, Port, Slice};
use std::{collections::HashSet, net::IpAddr, sync::Arc};

/// The IP families in which nothing that is ready now is to stay ready.
#[derive(Clone, Default)]
pub struct Switchover {
    families: Vec<Family>,
    /// A moment with two ready addresses is worse than one with none.
    is_exclusive: bool,
}

impl Switchover {
    pub fn new(wanted: &[Group], slices: &[Arc<Slice>], is_exclusive: bool) -> Self {
        let mut switchover = Self {
            families: Vec::new(),
            is_exclusive,
        };
        for family in [Family::IPv4, Family::IPv6] {
            let mut before: HashSet<(IpAddr, &[Port])> = HashSet::new();
            for content in slices
                .iter()
                .map(|slice| slice.intended())
                .filter(|it| it.family == family)
            {
                before.extend(ready_ips(&content.endpoints).map(|ip| (ip, &*content.ports)));
            }
            let mut after: HashSet<(IpAddr, &[Port])> = HashSet::new();
            for group in wanted.iter().filter(|group| group.family == family) {
                after.extend(ready_ips(&group.endpoints).map(|ip| (ip, &*group.ports)));
            }
            if !before.is_empty() && !after.is_empty() && before.is_disjoint(&after) {
                switchover.families.push(family);
            }
        }
        switchover
    }

    /// A primary that moves to another port of its IP must not be ready on both, even for a moment.
    pub fn adjust(&self, coverage: &mut Coverage) {
        for &family in self.families.iter().filter(|_| self.is_exclusive) {
            coverage.waive_ready_routes(family);
        }
    }

    /// Whether the write has to wait until the others have succeeded. The new addresses become ready before
    /// the old ones cease to be, but a new primary only afterwards.
    pub fn comes_last(&self, write: &Write) -> bool {
        let content = write.after().or(write.before());
        if !content.is_some_and(|content| self.families.contains(&content.family)) {
            return false;
        }
        let makes_ready = write
            .after()
            .is_some_and(|after| ready_ips(&after.endpoints).next().is_some());
        makes_ready == self.is_exclusive
    }
}

fn ready_ips(endpoints: &[Endpoint]) -> impl Iterator<Item = IpAddr> {
    let ready = endpoints.iter().filter(|endpoint| endpoint.is_ready());
    ready.filter_map(|endpoint| endpoint.address.ip())
}

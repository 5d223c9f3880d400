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

    /// The old primary has to go first, even if that takes an IP out of one slice before another has it.
    pub fn adjust(&self, coverage: &mut Coverage) {
        if self.is_exclusive {
            for &family in &self.families {
                coverage.waive(family);
            }
        }
    }

    /// The new addresses become ready before the old ones cease to be, but a new primary only afterwards.
    pub fn comes_first(&self, write: &Write) -> bool {
        self.takes_part(write) && makes_ready(write) != self.is_exclusive
    }

    /// Whether the write has to wait until those that come first have succeeded.
    pub fn comes_last(&self, write: &Write) -> bool {
        self.takes_part(write) && makes_ready(write) == self.is_exclusive
    }

    fn takes_part(&self, write: &Write) -> bool {
        let content = write.after().or(write.before());
        content.is_some_and(|content| self.families.contains(&content.family))
    }
}

fn makes_ready(write: &Write) -> bool {
    write
        .after()
        .is_some_and(|after| ready_ips(&after.endpoints).next().is_some())
}

fn ready_ips(endpoints: &[Endpoint]) -> impl Iterator<Item = IpAddr> {
    let ready = endpoints.iter().filter(|endpoint| endpoint.is_ready());
    ready.filter_map(|endpoint| endpoint.address.ip())
}

//! The order of writes when traffic moves from the addresses in some slices to those in others.

use super::{Group, Write};
use crate::core::model::{Endpoint, Family, Port, Slice};
use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::Arc,
};

/// The IPs and port numbers behind each port name. `None` stands for DNS, which reads no ports.
type Routes<'a> = HashMap<Option<&'a str>, HashSet<(IpAddr, Option<i32>)>>;

type Condition = fn(&Endpoint) -> bool;

/// Proxies use the ready addresses, and for want of those the draining ones that serve.
const CONDITIONS: [Condition; 2] = [Endpoint::is_ready, Endpoint::is_serving];

/// The IP families with a port on which a condition passes from some addresses to wholly different ones.
#[derive(Clone, Default)]
pub struct Switchover {
    families: Vec<(Family, Condition)>,
}

impl Switchover {
    pub fn new(wanted: &[Group], slices: &[Arc<Slice>]) -> Self {
        let mut switchover = Self::default();
        for family in [Family::IPv4, Family::IPv6] {
            let mut conditions = CONDITIONS.into_iter();
            if let Some(condition) = conditions.find(|it| moves(family, *it, wanted, slices)) {
                switchover.families.push((family, condition));
            }
        }
        switchover
    }

    /// The new addresses take traffic before the old ones cease to.
    pub fn comes_first(&self, write: &Write) -> bool {
        let after = write.after().map_or(&[][..], |after| &after.endpoints);
        self.condition(write).is_some_and(|it| after.iter().any(it))
    }

    /// Whether the write has to wait until those that come first have succeeded.
    pub fn comes_last(&self, write: &Write) -> bool {
        self.condition(write).is_some() && !self.comes_first(write)
    }

    fn condition(&self, write: &Write) -> Option<Condition> {
        let content = write.after().or(write.before())?;
        let found = self.families.iter().find(|(family, _)| *family == content.family);
        found.map(|(_, condition)| *condition)
    }
}

fn moves(family: Family, condition: Condition, wanted: &[Group], slices: &[Arc<Slice>]) -> bool {
    let mut before = Routes::new();
    for content in slices.iter().map(|slice| slice.intended()) {
        if content.family == family {
            add_routes(&mut before, &content.ports, &content.endpoints, condition);
        }
    }
    let mut after = Routes::new();
    for group in wanted.iter().filter(|group| group.family == family) {
        add_routes(&mut after, &group.ports, &group.endpoints, condition);
    }
    let mut ports = before.iter();
    ports.any(|(name, before)| after.get(name).is_some_and(|after| before.is_disjoint(after)))
}

fn add_routes<'a>(routes: &mut Routes<'a>, ports: &'a [Port], endpoints: &[Endpoint], condition: Condition) {
    let named = ports.iter().map(|port| (Some(&*port.name), port.port));
    for (name, number) in named.chain([(None, None)]) {
        let meeting = endpoints.iter().filter(|endpoint| condition(endpoint));
        for ip in meeting.filter_map(|endpoint| endpoint.address.ip()) {
            routes.entry(name).or_default().insert((ip, number));
        }
    }
}

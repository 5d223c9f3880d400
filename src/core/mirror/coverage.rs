//! Which slices hold which routes, to tell whether a write would drop one that is wanted.
//!
//! A route is an address, a port and its readiness. Listing routes would cost ports times
//! addresses, so each address only notes the lists of ports that it is wanted and held on.

use super::{Group, Write};
use crate::core::model::{Content, Endpoint, Port, Slice};
use std::{
    collections::{HashMap, HashSet},
    net::IpAddr,
};

/// An IP and its readiness. Proxies go by that alone, while the rules tell addresses apart by
/// their `targetRef.uid`, so an endpoint counts both without and with that.
#[derive(PartialEq, Eq, Hash)]
struct Backend(IpAddr, bool, Option<Box<[u8]>>);

/// An index into `Coverage::port_lists`.
type PortList = usize;

#[derive(Default)]
struct Presence {
    wanted: Vec<PortList>,
    /// One entry for each slice.
    held: Vec<PortList>,
}

/// It follows only the addresses that some write could take away.
#[derive(Default)]
pub struct Coverage {
    port_lists: Vec<Box<[Port]>>,
    port_list_ids: HashMap<Box<[Port]>, PortList>,
    backends: HashMap<Backend, Presence>,
}

impl Coverage {
    pub fn new<'a>(wanted: &[Group], slices: impl IntoIterator<Item = &'a Slice>, writes: &[Write]) -> Self {
        let mut coverage = Self::default();
        for content in writes.iter().filter_map(replaced) {
            coverage
                .backends
                .extend(backends(&content.endpoints).map(|backend| (backend, Presence::default())));
        }
        for group in wanted {
            coverage.note(&group.ports, &group.endpoints, |presence, ports| {
                presence.wanted.push(ports)
            });
        }
        slices.into_iter().for_each(|slice| coverage.hold(slice.intended()));
        coverage
    }

    /// Whether every wanted route that the write takes out of its slice is in another one.
    pub fn allows(&self, write: &Write) -> bool {
        let Some((before, &old)) = replaced(write).and_then(|old| Some((old, self.port_list_ids.get(&old.ports)?)))
        else {
            return true;
        };
        let nothing = Content::default();
        let after = write.after().unwrap_or(&nothing);
        let staying: HashSet<Backend> = backends(&after.endpoints).collect();
        // Most addresses of a slice are in the same position, which is then judged once.
        let mut judged: HashMap<(&[PortList], &[PortList], bool), bool> = HashMap::new();
        backends(&before.endpoints).all(|backend| {
            let Some(Presence { wanted, held }) = self.backends.get(&backend) else {
                return true;
            };
            let stays = staying.contains(&backend);
            *judged.entry((wanted, held, stays)).or_insert_with(|| {
                let mut left: Vec<&[Port]> = without_one(held, old).map(|id| &*self.port_lists[id]).collect();
                left.extend(stays.then_some(&*after.ports));
                let is_wanted = |port: &&Port| wanted.iter().any(|&id| self.port_lists[id].binary_search(port).is_ok());
                let is_left = |port: &Port| left.iter().any(|ports| ports.binary_search(port).is_ok());
                // DNS publishes an address whatever its ports, so it must also stay in some slice.
                wanted.is_empty() || !left.is_empty() && before.ports.iter().filter(is_wanted).all(is_left)
            })
        })
    }

    pub fn apply(&mut self, write: &Write) {
        self.release(write);
        write.after().into_iter().for_each(|content| self.hold(content));
    }

    /// Stops counting on the write's slice. That is all there is to know when its outcome is unknown.
    pub fn release(&mut self, write: &Write) {
        if let Some(content) = replaced(write) {
            self.note(&content.ports, &content.endpoints, |presence, ports| {
                presence.held = without_one(&presence.held, ports).collect();
            });
        }
    }

    /// Whether the writes may go in this order.
    pub fn allows_all(mut self, writes: &[Write]) -> bool {
        writes.iter().all(|write| self.apply_if_allowed(write))
    }

    pub fn apply_if_allowed(&mut self, write: &Write) -> bool {
        let allowed = self.allows(write);
        if allowed {
            self.apply(write);
        }
        allowed
    }

    /// Whether the writes drop no wanted route, whatever has happened to the slices that are not written yet.
    pub fn is_self_contained(wanted: &[Group], writes: &[Write]) -> bool {
        let mut coverage = Self::new(wanted, [], writes);
        writes.iter().all(|write| {
            replaced(write).into_iter().for_each(|content| coverage.hold(content));
            coverage.apply_if_allowed(write)
        })
    }

    fn hold(&mut self, content: &Content) {
        self.note(&content.ports, &content.endpoints, |presence, ports| {
            presence.held.push(ports)
        });
    }

    fn note(&mut self, ports: &[Port], endpoints: &[Endpoint], change: impl Fn(&mut Presence, PortList)) {
        if self.backends.is_empty() {
            return;
        }
        let id = *self.port_list_ids.entry(ports.into()).or_insert_with(|| {
            self.port_lists.push(ports.into());
            self.port_lists.len() - 1
        });
        for backend in backends(endpoints) {
            self.backends
                .get_mut(&backend)
                .into_iter()
                .for_each(|presence| change(presence, id));
        }
    }
}

fn replaced(write: &Write) -> Option<&Content> {
    match write {
        Write::Create { .. } => None,
        Write::Update { slice, .. } | Write::Delete { slice } => Some(slice.intended()),
    }
}

/// Each backend once.
fn backends(endpoints: &[Endpoint]) -> impl Iterator<Item = Backend> {
    let mut distinct: HashSet<Backend> = HashSet::new();
    for endpoint in endpoints {
        if let (Some(ip), uid) = endpoint.address.id() {
            distinct.extend([None, Some(uid.into())].map(|uid| Backend(ip, endpoint.is_ready(), uid)));
        }
    }
    distinct.into_iter()
}

fn without_one(lists: &[PortList], dropped: PortList) -> impl Iterator<Item = PortList> {
    let skipped = lists.iter().position(|list| *list == dropped);
    lists
        .iter()
        .enumerate()
        .filter(move |(index, _)| Some(*index) != skipped)
        .map(|(_, list)| *list)
}

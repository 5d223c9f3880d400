//! Finds the ports that have the same addresses with the same readiness.
//!
//! Building each port's set would cost ports times addresses. Instead, ports that stand in the
//! same subsets are handled once, and their sets are compared by a running fingerprint.

use super::{Availability, Rules};
use crate::core::model::Port;
use foldhash::HashMap;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, hash_map::Entry},
};

/// A subset whose addresses have been numbered.
pub struct NumberedSubset<'a> {
    pub ports: &'a [Port],
    pub members: Vec<Member>,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub address: usize,
    pub availability: Availability,
}

pub struct PortGroup<'a> {
    /// The ports are sorted. There are none for the subsets without ports, unless they joined another group.
    pub ports: Vec<&'a Port>,
    pub members: Vec<Member>,
}

/// Returns `None` as soon as it is clear that the groups need too many slices.
pub fn group_ports<'a>(
    mut subsets: Vec<NumberedSubset<'a>>,
    address_count: usize,
    rules: &Rules,
) -> Option<Vec<PortGroup<'a>>> {
    // Large subsets first: neighbouring classes then share them, and they are added only once.
    subsets.sort_by_key(|subset| Reverse(subset.members.len()));
    let mut groups: Vec<PortGroup<'a>> = Vec::new();
    let mut by_fingerprint: HashMap<u128, usize> = HashMap::default();
    let mut union = Union::new(address_count);
    let mut slices_left = rules.max_slices_per_service;
    // The subsets that are in the union now. From one class to the next, only the difference is applied.
    let mut applied: Vec<usize> = Vec::new();
    for (class, ports) in classes(&subsets) {
        let shared = applied
            .iter()
            .zip(&class)
            .take_while(|(left, right)| left == right)
            .count();
        for &index in &applied[shared..] {
            union.adjust(&subsets[index].members, -1);
        }
        for &index in &class[shared..] {
            union.adjust(&subsets[index].members, 1);
        }
        applied = class;
        match by_fingerprint.entry(union.fingerprint) {
            Entry::Occupied(known) => groups[*known.get()].ports.extend(ports),
            Entry::Vacant(unknown) => {
                unknown.insert(groups.len());
                let members = union.members();
                slices_left = slices_left.checked_sub(members.len().div_ceil(rules.max_endpoints_per_slice))?;
                groups.push(PortGroup { ports, members });
            }
        }
    }
    for group in &mut groups {
        group.ports.sort();
    }
    Some(groups)
}

/// Sorts the ports into classes. The ports of a class stand in the same subsets, whose indices are its key.
fn classes<'a>(subsets: &[NumberedSubset<'a>]) -> BTreeMap<Vec<usize>, Vec<&'a Port>> {
    let mut subsets_of: BTreeMap<&'a Port, Vec<usize>> = BTreeMap::new();
    let mut without_ports: Vec<usize> = Vec::new();
    for (index, subset) in subsets.iter().enumerate() {
        if subset.members.is_empty() {
            continue;
        }
        if subset.ports.is_empty() {
            without_ports.push(index);
        }
        for port in subset.ports {
            let indices = subsets_of.entry(port).or_default();
            if indices.last() != Some(&index) {
                indices.push(index);
            }
        }
    }
    let mut classes: BTreeMap<Vec<usize>, Vec<&'a Port>> = BTreeMap::new();
    if !without_ports.is_empty() {
        classes.insert(without_ports, Vec::new());
    }
    for (port, indices) in subsets_of {
        classes.entry(indices).or_default().push(port);
    }
    classes
}

/// The union of some subsets, which can be added and taken away again.
struct Union {
    by_address: Vec<Occurrences>,
    /// The XOR of a random 128-bit token for each address and its readiness.
    fingerprint: u128,
}

/// How often one address stands in the union's subsets, with each availability.
struct Occurrences {
    counts: [i32; Availability::ALL.len()],
    token: u128,
}

impl Occurrences {
    /// Not ready wins over ready. It is `None` if the address is not in the union.
    fn availability(&self) -> Option<Availability> {
        let last = self.counts.iter().rposition(|count| *count > 0)?;
        Some(Availability::ALL[last])
    }

    fn token(&self) -> u128 {
        match self.availability() {
            Some(availability) => self.token.rotate_left(availability as u32),
            None => 0,
        }
    }
}

impl Union {
    fn new(address_count: usize) -> Self {
        let mut tokens = fastrand::Rng::with_seed(0);
        let absent = |_: usize| Occurrences {
            counts: [0; Availability::ALL.len()],
            token: tokens.u128(..),
        };
        Self {
            by_address: (0..address_count).map(absent).collect(),
            fingerprint: 0,
        }
    }

    /// A `step` of 1 adds a subset's members, and -1 takes them away.
    fn adjust(&mut self, members: &[Member], step: i32) {
        for member in members {
            let occurrences = &mut self.by_address[member.address];
            self.fingerprint ^= occurrences.token();
            occurrences.counts[member.availability as usize] += step;
            self.fingerprint ^= occurrences.token();
        }
    }

    fn members(&self) -> Vec<Member> {
        let mut members: Vec<Member> = Vec::with_capacity(self.by_address.len());
        for (address, occurrences) in self.by_address.iter().enumerate() {
            if let Some(availability) = occurrences.availability() {
                members.push(Member { address, availability });
            }
        }
        members
    }
}

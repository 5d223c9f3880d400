//! Finds the ports that have the same addresses with the same readiness.
//!
//! Building each port's set would cost ports times addresses. Instead, ports that stand in the
//! same subsets are handled once, and their sets are compared by a running fingerprint.

use super::Rules;
use crate::core::model::Port;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, hash_map::Entry},
};

/// A subset whose addresses have been numbered.
pub struct NumberedSubset<'a> {
    pub ports: &'a [Port],
    pub members: Vec<Member>,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub address: usize,
    pub ready: bool,
}

pub struct PortGroup<'a> {
    /// Sorted. Empty for the subsets without ports, unless they joined another group.
    pub ports: Vec<&'a Port>,
    pub members: Vec<Member>,
}

/// `None` as soon as it is clear that the groups need too many slices.
pub fn group_ports<'a>(
    mut subsets: Vec<NumberedSubset<'a>>,
    address_count: usize,
    rules: &Rules,
) -> Option<Vec<PortGroup<'a>>> {
    // Large subsets first: neighbouring classes then share them, and they are added only once.
    subsets.sort_by_key(|subset| Reverse(subset.members.len()));
    let mut groups: Vec<PortGroup<'a>> = Vec::new();
    let mut by_fingerprint: HashMap<u128, usize> = HashMap::new();
    let mut union = Union::new(address_count);
    let mut slices_left = rules.max_slices_per_service;
    let mut applied: Vec<usize> = Vec::new();
    for (class, ports) in classes(&subsets) {
        let shared = applied
            .iter()
            .zip(&class)
            .take_while(|(left, right)| left == right)
            .count();
        applied[shared..]
            .iter()
            .for_each(|&index| union.adjust(&subsets[index].members, -1));
        class[shared..]
            .iter()
            .for_each(|&index| union.adjust(&subsets[index].members, 1));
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
    groups.iter_mut().for_each(|group| group.ports.sort());
    Some(groups)
}

/// The ports, by the list of non-empty subsets that they stand in.
fn classes<'a>(subsets: &[NumberedSubset<'a>]) -> BTreeMap<Vec<usize>, Vec<&'a Port>> {
    // `None` is the invisible port of the subsets that have no ports.
    let mut subsets_of: BTreeMap<Option<&'a Port>, Vec<usize>> = BTreeMap::new();
    for (index, subset) in subsets
        .iter()
        .enumerate()
        .filter(|(_, subset)| !subset.members.is_empty())
    {
        for port in subset
            .ports
            .iter()
            .map(Some)
            .chain(subset.ports.is_empty().then_some(None))
        {
            let indices = subsets_of.entry(port).or_default();
            if indices.last() != Some(&index) {
                indices.push(index);
            }
        }
    }
    let mut classes: BTreeMap<Vec<usize>, Vec<&'a Port>> = BTreeMap::new();
    for (port, indices) in subsets_of {
        classes.entry(indices).or_default().extend(port);
    }
    classes
}

/// The union of some subsets, which can be added and taken away again.
struct Union {
    tallies: Vec<Tally>,
    /// The XOR of a random 128-bit token for each address and its readiness.
    fingerprint: u128,
}

struct Tally {
    ready: isize,
    not_ready: isize,
    ready_token: u128,
    not_ready_token: u128,
}

impl Tally {
    /// Not ready wins.
    fn readiness(&self) -> Option<bool> {
        (self.ready + self.not_ready > 0).then_some(self.not_ready == 0)
    }

    fn token(&self) -> u128 {
        self.readiness()
            .map_or(0, |ready| if ready { self.ready_token } else { self.not_ready_token })
    }
}

impl Union {
    fn new(address_count: usize) -> Self {
        let mut tokens = fastrand::Rng::with_seed(0);
        let tally = |_: usize| Tally {
            ready: 0,
            not_ready: 0,
            ready_token: tokens.u128(..),
            not_ready_token: tokens.u128(..),
        };
        Self {
            tallies: (0..address_count).map(tally).collect(),
            fingerprint: 0,
        }
    }

    fn adjust(&mut self, members: &[Member], step: isize) {
        for member in members {
            let tally = &mut self.tallies[member.address];
            self.fingerprint ^= tally.token();
            *(if member.ready {
                &mut tally.ready
            } else {
                &mut tally.not_ready
            }) += step;
            self.fingerprint ^= tally.token();
        }
    }

    fn members(&self) -> Vec<Member> {
        let tallies = self.tallies.iter().enumerate();
        tallies
            .filter_map(|(address, tally)| {
                Some(Member {
                    address,
                    ready: tally.readiness()?,
                })
            })
            .collect()
    }
}

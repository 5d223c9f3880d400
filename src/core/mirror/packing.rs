//! Decides which slice holds which endpoints, moving as few as possible.

use super::Group;
use crate::core::model::{AddressId, Endpoint, Family, Port, Slice};
use foldhash::HashMap;
use std::cmp::Reverse;

/// A slice as it will be: some endpoints of a group, in a slice that exists or in a new one.
pub struct Bin<'a> {
    pub group: &'a Group,
    pub slice: Option<&'a Slice>,
    /// Indices into the group's endpoints.
    pub members: Vec<usize>,
    /// Whether the slice's ports or endpoints have to change.
    pub changed: bool,
}

impl Bin<'_> {
    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.members.iter().map(|&index| &self.group.endpoints[index])
    }
}

pub struct Packing<'a> {
    pub bins: Vec<Bin<'a>>,
    pub unwanted: Vec<&'a Slice>,
}

pub fn pack<'a>(groups: &'a [Group], slices: &[&'a Slice], capacity: usize) -> Packing<'a> {
    let mut by_ports: HashMap<(Family, &[Port]), Vec<&'a Slice>> = HashMap::default();
    for &slice in slices {
        by_ports
            .entry((slice.intended().family, &slice.intended().ports))
            .or_default()
            .push(slice);
    }
    let mut packers: Vec<Packer<'a>> = groups.iter().map(|group| Packer::new(group, capacity)).collect();
    let mut spare: Vec<&'a Slice> = Vec::new();
    for packer in &mut packers {
        let own = by_ports
            .remove(&(packer.group.family, &packer.group.ports))
            .unwrap_or_default();
        spare.extend(packer.fill_own(own));
    }
    spare.extend(by_ports.into_values().flatten());
    spare.sort_by_key(|slice| &slice.key);

    // A slice whose ports changed goes to the group that has its addresses, so that they never leave it.
    for related_only in [true, false] {
        for packer in &mut packers {
            packer.recycle(&mut spare, related_only);
        }
    }
    Packing {
        bins: packers.into_iter().flat_map(Packer::finish).collect(),
        unwanted: spare,
    }
}

/// Packs one group.
struct Packer<'a> {
    group: &'a Group,
    capacity: usize,
    /// The id of each of the group's endpoints. They are sorted.
    ids: Vec<AddressId<'a>>,
    /// Whether each of the group's endpoints is in a bin.
    placed: Vec<bool>,
    bins: Vec<Bin<'a>>,
    /// How many more slices the endpoints without a place need.
    slices_lacking: usize,
}

impl<'a> Packer<'a> {
    fn new(group: &'a Group, capacity: usize) -> Self {
        let ids: Vec<AddressId<'a>> = group.endpoints.iter().map(|endpoint| endpoint.address.id()).collect();
        Self {
            group,
            capacity,
            placed: vec![false; ids.len()],
            ids,
            bins: Vec::new(),
            slices_lacking: 0,
        }
    }

    /// Fills the slices that already have the group's ports, and returns those that are not needed.
    fn fill_own(&mut self, mut slices: Vec<&'a Slice>) -> Vec<&'a Slice> {
        // Of duplicates, the one that is closest to right keeps the addresses.
        if slices.len() > 1 {
            slices.sort_by_cached_key(|slice| {
                let endpoints = &slice.intended().endpoints;
                let wanted = endpoints
                    .iter()
                    .filter(|endpoint| self.unplaced_index(endpoint).is_some())
                    .count();
                (Reverse(wanted), endpoints.len(), slice.key.clone())
            });
        }
        for slice in slices {
            self.adopt(slice);
        }

        let mut dropped: Vec<Bin<'a>> = self.shed_surplus();
        // For the fewest writes, slices that are written anyway come first, and then those with the most room.
        self.bins
            .sort_by_key(|bin| (!bin.changed, bin.changed && bin.members.is_empty(), bin.members.len()));
        let mut unplaced = self.unplaced();
        for bin in &mut self.bins {
            top_up(bin, &mut unplaced, &mut self.placed, self.capacity);
        }
        self.slices_lacking = unplaced.len().div_ceil(self.capacity);
        dropped.extend(self.bins.extract_if(.., |bin| bin.members.is_empty()));
        dropped.into_iter().filter_map(|bin| bin.slice).collect()
    }

    /// Gives up the slices that the group can do without. The sparsest are merged into the others only
    /// when there are far too many, and only along with a change, so that a takeover rewrites nothing.
    fn shed_surplus(&mut self) -> Vec<Bin<'a>> {
        let minimum = self.ids.len().div_ceil(self.capacity);
        let in_use = self.bins.iter().filter(|bin| !bin.members.is_empty()).count();
        let has_unplaced = self.placed.contains(&false);
        let has_change = has_unplaced || self.bins.iter().any(|bin| bin.changed);
        // An address that replaces the only one of a slice takes its place, in one write. A duplicate is not kept for that.
        let reusable = self
            .bins
            .iter()
            .filter(|bin| has_unplaced && bin.members.is_empty() && !self.overlaps(bin))
            .count();
        let limit = 2 * minimum + 2;
        let kept = if has_change && in_use > limit {
            minimum
        } else {
            (in_use + reusable).min(limit).max(in_use)
        };
        let mut bins = std::mem::take(&mut self.bins);
        bins.sort_by_cached_key(|bin| (Reverse(bin.members.len()), self.overlaps(bin)));
        self.bins = bins;
        let surplus = self.bins.split_off(kept.min(self.bins.len()));
        for bin in &surplus {
            for &index in &bin.members {
                self.placed[index] = false;
            }
        }
        surplus
    }

    /// Whether the bin's slice has any of the group's addresses.
    fn overlaps(&self, bin: &Bin<'_>) -> bool {
        let mut endpoints = bin.slice.into_iter().flat_map(|slice| &slice.intended().endpoints);
        endpoints.any(|endpoint| self.ids.binary_search(&endpoint.address.id()).is_ok())
    }

    /// Takes spare slices in place of new ones. With `related_only`, it takes only those that have some of its addresses.
    fn recycle(&mut self, spare: &mut Vec<&'a Slice>, related_only: bool) {
        while self.slices_lacking > 0 {
            let suits =
                |slice: &&Slice| slice.content.family == self.group.family && (!related_only || self.is_related(slice));
            let Some(index) = spare.iter().position(suits) else {
                return;
            };
            self.adopt(spare.remove(index));
            self.slices_lacking -= 1;
        }
    }

    /// This goes by a sample of the addresses, since every group looks at every spare slice.
    fn is_related(&self, slice: &Slice) -> bool {
        const SAMPLE: usize = 16;
        slice
            .intended()
            .endpoints
            .iter()
            .take(SAMPLE)
            .any(|endpoint| self.unplaced_index(endpoint).is_some())
    }

    /// Makes a bin of a slice, with those of its endpoints that are wanted and have no place yet.
    fn adopt(&mut self, slice: &'a Slice) {
        let current = slice.intended();
        let changed = current.ports != self.group.ports || current.endpoints.is_empty();
        let mut bin = Bin {
            group: self.group,
            slice: Some(slice),
            members: Vec::with_capacity(current.endpoints.len()),
            changed,
        };
        for endpoint in &current.endpoints {
            // Our slices are in the group's order, so the next endpoint is seldom searched for.
            let next = bin.members.last().map_or(0, |last| last + 1);
            let is_next = self.ids.get(next) == Some(&endpoint.address.id()) && !self.placed[next];
            let Some(index) = is_next.then_some(next).or_else(|| self.unplaced_index(endpoint)) else {
                bin.changed = true;
                continue;
            };
            if bin.members.len() == self.capacity {
                bin.changed = true;
                break;
            }
            self.placed[index] = true;
            bin.members.push(index);
            if !endpoint.is_equivalent(&self.group.endpoints[index]) {
                bin.changed = true;
            }
        }
        self.bins.push(bin);
    }

    /// Puts the endpoints that are left into the recycled slices and into new ones.
    fn finish(mut self) -> Vec<Bin<'a>> {
        let mut unplaced = self.unplaced();
        for _ in 0..self.slices_lacking {
            self.bins.push(Bin {
                group: self.group,
                slice: None,
                members: Vec::new(),
                changed: true,
            });
        }
        for bin in self.bins.iter_mut().filter(|bin| bin.changed) {
            top_up(bin, &mut unplaced, &mut self.placed, self.capacity);
            bin.members.sort_unstable();
        }
        self.bins
    }

    fn unplaced_index(&self, endpoint: &Endpoint) -> Option<usize> {
        self.ids
            .binary_search(&endpoint.address.id())
            .ok()
            .filter(|&index| !self.placed[index])
    }

    /// Returns the indices in reverse, so that popping gives the group's order.
    fn unplaced(&self) -> Vec<usize> {
        (0..self.placed.len())
            .rev()
            .filter(|&index| !self.placed[index])
            .collect()
    }
}

fn top_up(bin: &mut Bin<'_>, unplaced: &mut Vec<usize>, placed: &mut [bool], size: usize) {
    while bin.members.len() < size
        && let Some(index) = unplaced.pop()
    {
        placed[index] = true;
        bin.members.push(index);
        bin.changed = true;
    }
}

//! Slice names. They are derived rather than generated, so that a repeated create (from a retry,
//! a restart or a former leader) meets AlreadyExists instead of making a duplicate.

use super::{Desired, Rules};
use crate::core::model::Family;
use foldhash::{HashMap, HashSet};
use ring::digest::{SHA256, digest};

const PREFIX_LIMIT: usize = 58;
const SUFFIX_LENGTH: usize = 5;
/// What the API server uses for generated names: nothing that can spell a word.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// Releases that overlap in a rolling update must agree on this function. Do not change it.
fn slice_name(service: &str, manager: &str, owner_uid: &str, family: Family, slot: usize) -> String {
    let hash = digest(
        &SHA256,
        format!("{manager}/{owner_uid}/{}/{slot}", family.as_str()).as_bytes(),
    );
    let prefix = service.chars().chain(['-']).take(PREFIX_LIMIT);
    let letters = hash
        .as_ref()
        .iter()
        .map(|byte| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]));
    prefix.chain(letters.take(SUFFIX_LENGTH)).collect()
}

/// Hands out the name of the lowest free slot.
pub struct Names<'a> {
    desired: &'a Desired<'a>,
    rules: &'a Rules,
    used: HashSet<&'a str>,
    next_slot: HashMap<Family, usize>,
    handed_out: HashSet<String>,
}

impl<'a> Names<'a> {
    pub fn new(desired: &'a Desired<'a>, rules: &'a Rules, used: impl Iterator<Item = &'a str>) -> Self {
        Self {
            desired,
            rules,
            used: used.collect(),
            next_slot: HashMap::default(),
            handed_out: HashSet::default(),
        }
    }

    pub fn next(&mut self, family: Family) -> String {
        let (Desired { key, owning, .. }, manager) = (self.desired, self.rules.manager());
        let slot = self.next_slot.entry(family).or_default();
        loop {
            let name = slice_name(key.name(), &manager, owning.uid, family, *slot);
            *slot += 1;
            if !self.used.contains(name.as_str()) && self.handed_out.insert(name.clone()) {
                return name;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_the_same_in_every_release() {
        assert_eq!(slice_name("db", "manager", "uid", Family::IPv4, 0), "db-hnbpc");
        assert_eq!(slice_name("db", "manager", "uid", Family::IPv6, 7), "db-zvdv8");
    }

    #[test]
    fn a_long_service_name_is_cut() {
        let name = slice_name(&"a".repeat(63), "manager", "uid", Family::IPv4, 0);
        assert_eq!((name.len(), &name[..58]), (63, "a".repeat(58).as_str()));
    }
}

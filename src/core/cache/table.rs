//! The objects of one resource, kept in order although they arrive by list, watch and reply.

use crate::core::model::{Key, Object, Version};
use std::collections::HashMap;

/// What an informer reports.
#[derive(Clone, Debug)]
pub enum Change<T> {
    /// A list is about to be requested.
    Reset,
    Listed(Object<T>),
    /// The list is complete as of this version.
    ListEnd(Version),
    Applied(Object<T>),
    Deleted(Key, Version),
    /// Everything up to this version has been delivered.
    Bookmark(Version),
    /// The watch is down, so changes may be going unseen. `Resumed` or `Reset` follows.
    Interrupted,
    /// The watch goes on from where it was.
    Resumed,
}

impl<T> Change<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Reset => Change::Reset,
            Self::Listed(object) => Change::Listed(object.map(convert)),
            Self::ListEnd(version) => Change::ListEnd(version),
            Self::Applied(object) => Change::Applied(object.map(convert)),
            Self::Deleted(key, version) => Change::Deleted(key, version),
            Self::Bookmark(version) => Change::Bookmark(version),
            Self::Interrupted => Change::Interrupted,
            Self::Resumed => Change::Resumed,
        }
    }
}

/// Counts a table's resets. A reply to a request from an earlier epoch cannot be ordered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(u32);

/// What a change means for the records.
pub enum Effect<T> {
    Store(Object<T>),
    Remove(Vec<Key>),
    Nothing,
}

pub struct Table<T> {
    records: HashMap<Key, Record<T>>,
    /// Everything up to this version has been delivered.
    position: Version,
    epoch: Epoch,
    ever_listed: bool,
    listing: bool,
    interrupted: bool,
}

struct Record<T> {
    version: Version,
    in_list: bool,
    value: T,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self {
            records: HashMap::new(),
            position: Version(0),
            epoch: Epoch(0),
            ever_listed: false,
            listing: true,
            interrupted: false,
        }
    }
}

impl<T> Table<T> {
    /// Moves the table along. The caller carries out the effect, as it has indexes to keep.
    pub fn follow<U>(&mut self, change: Change<U>) -> Effect<U> {
        match change {
            Change::Reset => {
                // The coming list is newer than all we hold, even if a restored etcd gives it lower versions.
                for record in self.records.values_mut() {
                    (record.version, record.in_list) = (Version(0), false);
                }
                (self.position, self.listing, self.interrupted) = (Version(0), true, false);
                self.epoch.0 = self.epoch.0.wrapping_add(1);
                Effect::Nothing
            }
            Change::Listed(object) => {
                if let Some(record) = self.records.get_mut(&object.key) {
                    record.in_list = true;
                }
                self.store_if_newer(object)
            }
            Change::ListEnd(version) => {
                (self.position, self.listing, self.ever_listed) = (version, false, true);
                let vanished = self
                    .records
                    .iter()
                    .filter(|(_, record)| !record.in_list && record.version <= version);
                let mut keys: Vec<Key> = vanished.map(|(key, _)| key.clone()).collect();
                keys.sort();
                Effect::Remove(keys)
            }
            Change::Applied(object) => {
                self.position = self.position.max(object.version);
                self.store_if_newer(object)
            }
            Change::Bookmark(version) => {
                self.position = self.position.max(version);
                Effect::Nothing
            }
            Change::Interrupted | Change::Resumed => {
                self.interrupted = matches!(change, Change::Interrupted);
                Effect::Nothing
            }
            Change::Deleted(key, version) => {
                self.position = self.position.max(version);
                match self.version(&key) {
                    Some(held) if held <= version => Effect::Remove(vec![key]),
                    _ => Effect::Nothing,
                }
            }
        }
    }

    fn store_if_newer<U>(&self, object: Object<U>) -> Effect<U> {
        match self.version(&object.key) {
            Some(held) if held >= object.version => Effect::Nothing,
            _ => Effect::Store(object),
        }
    }

    /// Whether a reply still tells the truth. An object that the watch has passed, and that we
    /// do not hold, has been deleted since.
    pub fn admits_reply(&self, key: &Key, version: Version) -> bool {
        self.version(key)
            .map_or(version > self.position, |held| version >= held)
    }

    /// The oldest version that the object can have now, if it exists.
    pub fn floor(&self, key: &Key) -> Version {
        self.version(key).unwrap_or(Version(self.position.0.saturating_add(1)))
    }

    /// The table's own copy of the key, if it has one, so that another table can share it.
    pub fn shared_key(&self, key: Key) -> Key {
        self.records.get_key_value(&key).map_or(key, |(held, _)| held.clone())
    }

    /// Returns the value that is replaced.
    pub fn insert(&mut self, key: Key, version: Version, value: T, source: Source) -> Option<T> {
        // A list under way may yet show that an object from a reply is gone.
        let in_list = source == Source::Informer || self.records.get(&key).is_some_and(|record| record.in_list);
        self.records
            .insert(
                key,
                Record {
                    version,
                    in_list,
                    value,
                },
            )
            .map(|record| record.value)
    }

    /// Notes that the value that is held is still right at this version.
    pub fn confirm(&mut self, key: &Key, version: Version, source: Source) {
        if let Some(record) = self.records.get_mut(key) {
            (record.version, record.in_list) = (version, record.in_list || source == Source::Informer);
        }
    }

    pub fn remove(&mut self, key: &Key) -> Option<T> {
        self.records.remove(key).map(|record| record.value)
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        self.records.get(key).map(|record| &record.value)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut T> {
        self.records.get_mut(key).map(|record| &mut record.value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &T)> {
        self.records.iter().map(|(key, record)| (key, &record.value))
    }

    pub fn version(&self, key: &Key) -> Option<Version> {
        self.records.get(key).map(|record| record.version)
    }

    pub fn position(&self) -> Version {
        self.position
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn ever_listed(&self) -> bool {
        self.ever_listed
    }

    pub fn is_live(&self) -> bool {
        !self.listing && !self.interrupted
    }
}

/// Where a record comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Informer,
    Reply,
}

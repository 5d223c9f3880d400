//! Records at rest. As structures they are mostly small allocations, so the cache holds each as one
//! compressed buffer, and unpacks it for a reconcile.

use borsh::{BorshDeserialize, BorshSerialize};
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use std::{marker::PhantomData, sync::Arc};

/// LZ4 looks back no further than 64 KiB, so a larger base would only cost time.
const MAX_BASE: usize = 16 * 1024;

pub struct Compact<T> {
    bytes: Arc<[u8]>,
    /// Another record that `bytes` refers to for what the two have in common.
    base: Option<Arc<[u8]>>,
    record: PhantomData<T>,
}

impl<T: BorshSerialize + BorshDeserialize> Compact<T> {
    pub fn new(record: &T) -> Self {
        Self::beside::<T>(record, None)
    }

    /// A slice repeats the addresses of its Endpoints, so beside them it takes little room.
    pub fn beside<U>(record: &T, similar: Option<&Compact<U>>) -> Self {
        let usable = similar.filter(|similar| similar.base.is_none() && similar.bytes.len() <= MAX_BASE);
        let base = usable.map(|similar| similar.bytes.clone());
        let plain = borsh::to_vec(record).expect("a record fits in memory");
        let bytes = compress_prepend_size_with_dict(&plain, &dictionary(base.as_deref())).into();
        Self {
            bytes,
            base,
            record: PhantomData,
        }
    }

    pub fn unpack(&self) -> T {
        borsh::from_slice(&decompress(&self.bytes, &dictionary(self.base.as_deref()))).expect("it was packed here")
    }
}

/// Equal records are equal if they were packed beside the same one.
impl<T> PartialEq for Compact<T> {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes && self.base == other.base
    }
}

fn dictionary(base: Option<&[u8]>) -> Vec<u8> {
    base.map(|base| decompress(base, &[])).unwrap_or_default()
}

fn decompress(bytes: &[u8], dictionary: &[u8]) -> Vec<u8> {
    decompress_size_prepended_with_dict(bytes, dictionary).expect("it was compressed here")
}

//! Records at rest. As structures they are mostly small allocations, so the cache holds each as one
//! compressed buffer, and unpacks it for a reconcile.

use borsh::{BorshDeserialize, BorshSerialize};
use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use std::{io, marker::PhantomData, sync::Arc};

/// LZ4 looks back no further than 64 KiB, so a larger base would only cost time.
const MAX_BASE: usize = 16 * 1024;
const USUAL_SIZE: usize = 4096;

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
        let mut plain = Buffer(Vec::with_capacity(USUAL_SIZE));
        record.serialize(&mut plain).expect("a record fits in memory");
        let bytes = compress_prepend_size_with_dict(&plain.0, &dictionary(base.as_deref())).into();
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

/// Most of borsh's writes are of one byte, for which a plain vector would call `memcpy`.
struct Buffer(Vec<u8>);

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match bytes {
            [byte] => self.0.push(*byte),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn dictionary(base: Option<&[u8]>) -> Vec<u8> {
    base.map(|base| decompress(base, &[])).unwrap_or_default()
}

fn decompress(bytes: &[u8], dictionary: &[u8]) -> Vec<u8> {
    decompress_size_prepended_with_dict(bytes, dictionary).expect("it was compressed here")
}

//! The body of a reply, read as it arrives.

use crate::{
    api::{Encoding, failure},
    core::engine::Failure,
};
use bytes::{Buf, Bytes, BytesMut};
use flate2::write::GzDecoder;
use futures::{TryStreamExt, stream::BoxStream};
use http::{HeaderMap, header::CONTENT_ENCODING};
use std::{fmt::Display, io::Write};

/// This is far more than etcd stores of one object. It keeps a garbled reply from filling the memory.
const MAX_BUFFER: usize = 128 << 20;

pub type Chunks = BoxStream<'static, Result<Bytes, Failure>>;

pub struct Reader {
    pub(super) encoding: Encoding,
    action: String,
    /// It is `None` once the body has ended.
    chunks: Option<Chunks>,
    gzip: Option<GzDecoder<Vec<u8>>>,
    /// What has arrived and is not parsed yet.
    buffer: BytesMut,
}

impl Reader {
    pub fn new(action: String, headers: &HeaderMap, chunks: Chunks) -> Self {
        let is_compressed = headers.get(CONTENT_ENCODING).is_some_and(|value| value == "gzip");
        Self {
            encoding: super::encoding(headers),
            action,
            chunks: Some(chunks),
            gzip: is_compressed.then(|| GzDecoder::new(Vec::new())),
            buffer: BytesMut::new(),
        }
    }

    pub fn action(&self) -> &str {
        &self.action
    }

    pub fn garbled(&self, cause: impl Display) -> Failure {
        failure::garbled(&self.action, cause)
    }

    pub(super) fn buffered(&self) -> &[u8] {
        &self.buffer
    }

    pub(super) fn take(&mut self, length: usize) -> Bytes {
        self.buffer.split_to(length).freeze()
    }

    pub(super) fn skip(&mut self, length: usize) {
        self.buffer.advance(length);
    }

    /// Reads until this much is buffered. Returns false if the body ends before.
    pub(super) async fn fill(&mut self, length: usize) -> Result<bool, Failure> {
        if length > MAX_BUFFER {
            return Err(self.garbled("an object is too large"));
        }
        while self.buffer.len() < length {
            let Some(chunks) = &mut self.chunks else {
                return Ok(false);
            };
            let stored = match chunks.try_next().await? {
                Some(chunk) => self.store(&chunk),
                None => self.store_end(),
            };
            stored.map_err(|error| self.garbled(error))?;
        }
        Ok(true)
    }

    fn store(&mut self, chunk: &[u8]) -> std::io::Result<()> {
        let Some(gzip) = &mut self.gzip else {
            self.buffer.extend_from_slice(chunk);
            return Ok(());
        };
        gzip.write_all(chunk)?;
        self.buffer.extend_from_slice(gzip.get_ref());
        gzip.get_mut().clear();
        Ok(())
    }

    fn store_end(&mut self) -> std::io::Result<()> {
        self.chunks = None;
        if let Some(gzip) = self.gzip.take() {
            self.buffer.extend_from_slice(&gzip.finish()?);
        }
        Ok(())
    }

    /// Reads until this much is buffered. It is an error if the body ends before.
    pub(super) async fn require(&mut self, length: usize) -> Result<(), Failure> {
        if self.fill(length).await? {
            Ok(())
        } else {
            Err(self.garbled("it is cut short"))
        }
    }

    pub(super) async fn read(&mut self, length: usize) -> Result<Bytes, Failure> {
        self.require(length).await?;
        Ok(self.take(length))
    }

    /// Reads to the end. Dropping a body before its end would reset its stream or close its connection.
    pub(super) async fn finish(&mut self) -> Result<(), Failure> {
        self.buffer.clear();
        while self.fill(1).await? {
            self.buffer.clear();
        }
        Ok(())
    }
}

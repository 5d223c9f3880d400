use crate::{
    api::{Client, Encoding, failure},
    core::engine::Failure,
};
use bytes::{Buf, Bytes, BytesMut};
use http::{Method, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use std::{
    fmt::Display,
    time::{Duration, Instant},
};

/// Far more than etcd stores of one object. It keeps a garbled reply from filling the memory.
const MAX_BUFFER: usize = 128 << 20;

/// The body of a reply, and the part of it that has arrived but is not parsed yet.
pub struct Reader {
    pub(super) encoding: Encoding,
    client: Client,
    action: String,
    body: Incoming,
    buffer: BytesMut,
    max_silence: Duration,
}

impl Reader {
    pub fn new(client: Client, action: String, response: Response<Incoming>, max_silence: Duration) -> Self {
        let encoding = super::encoding(response.headers());
        Self {
            encoding,
            client,
            action,
            body: response.into_body(),
            buffer: BytesMut::new(),
            max_silence,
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

    /// Reads until this much is buffered. False if the body ends before.
    pub(super) async fn fill(&mut self, length: usize) -> Result<bool, Failure> {
        if length > MAX_BUFFER {
            return Err(self.garbled("an object is too large"));
        }
        while self.buffer.len() < length {
            let deadline = Instant::now() + self.max_silence;
            match self
                .client
                .by_deadline(&self.action, &Method::GET, deadline, self.body.frame())
                .await?
            {
                Some(Ok(frame)) => self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Some(Err(error)) => return Err(failure::unanswered(&self.action, self.client.host(), &error)),
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Like `fill`, where the body may not end.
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

    /// Reads to the end, as a body that is dropped before it resets its stream or closes its connection.
    pub(super) async fn finish(&mut self) -> Result<(), Failure> {
        self.buffer.clear();
        while self.fill(1).await? {
            self.buffer.clear();
        }
        Ok(())
    }
}

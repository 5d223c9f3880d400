//! Sends a request's head and body in one write.
//!
//! hyper hands the body to HTTP/2 from a task of its own, which runs only after the connection has taken the head.
//! The two would leave as two TLS records in two system calls, and wake the server twice.

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use std::{
    io::{IoSlice, Result},
    pin::Pin,
    task::{Context, Poll, ready},
};

/// A stream that lets the other tasks run once before it begins to write.
pub struct Batching<T> {
    stream: T,
    /// The other tasks have had their turn since the last flush.
    has_yielded: bool,
}

impl<T> Batching<T> {
    pub fn new(stream: T) -> Self {
        Self {
            stream,
            has_yielded: false,
        }
    }

    fn poll_yield(&mut self, context: &Context<'_>) -> Poll<()> {
        if self.has_yielded {
            return Poll::Ready(());
        }
        self.has_yielded = true;
        context.waker().wake_by_ref();
        Poll::Pending
    }
}

impl<T: Write + Unpin> Write for Batching<T> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<Result<usize>> {
        ready!(self.poll_yield(context));
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.has_yielded = false;
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl<T: Read + Unpin> Read for Batching<T> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<T: Connection> Connection for Batching<T> {
    fn connected(&self) -> Connected {
        self.stream.connected()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use tokio::{io::AsyncWrite, sync::mpsc};

    /// Hands each write to the test.
    struct Recorder(mpsc::UnboundedSender<Vec<u8>>);

    impl AsyncWrite for Recorder {
        fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
            self.0.send(bytes.into()).unwrap();
            Poll::Ready(Ok(bytes.len()))
        }

        fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
            Poll::Ready(Ok(()))
        }
    }

    /// Returns the length of the write that has the body of a request.
    async fn write_with_the_body<T: Read + Write + Unpin + Send + 'static>(
        wrap: impl FnOnce(TokioIo<tokio::io::Join<tokio::io::DuplexStream, Recorder>>) -> T,
    ) -> usize {
        let (sender, mut writes) = mpsc::unbounded_channel();
        let (silence, _server) = tokio::io::duplex(1);
        let stream = wrap(TokioIo::new(tokio::io::join(silence, Recorder(sender))));
        let (mut client, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream)
            .await
            .unwrap();
        tokio::spawn(connection);
        tokio::spawn(
            client.send_request(
                http::Request::put("https://example.com/")
                    .body(String::from("body"))
                    .unwrap(),
            ),
        );
        loop {
            let write = writes.recv().await.unwrap();
            if write.ends_with(b"body") {
                return write.len();
            }
        }
    }

    #[tokio::test]
    async fn the_body_leaves_with_the_head() {
        const DATA_FRAME: usize = 9 + "body".len();
        assert_eq!(
            write_with_the_body(|stream| stream).await,
            DATA_FRAME,
            "hyper no longer needs this"
        );
        assert!(write_with_the_body(Batching::new).await > DATA_FRAME);
    }
}

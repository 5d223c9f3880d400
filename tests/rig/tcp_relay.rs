//! Passes TCP to a loopback port, until told to cut or swallow the connections that are open.

use super::RUNTIME;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, sink},
    net::{TcpListener, TcpStream},
    sync::{broadcast, mpsc},
    task::JoinHandle,
    time::{Instant, sleep_until},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Cut,
    /// Bytes are still acknowledged, and nothing is ever sent or reset.
    Silent,
}

pub struct TcpRelay {
    pub port: u16,
    fates: broadcast::Sender<Fate>,
    received: Arc<AtomicU64>,
    listener: JoinHandle<()>,
}

impl TcpRelay {
    /// With `as_proxy` it expects an HTTP CONNECT first, and goes to `target` whatever that names.
    pub fn start(target: u16, as_proxy: bool) -> Self {
        Self::new(target, as_proxy, Duration::ZERO)
    }

    /// Holds everything that the server sends back for this long, without limiting how much is on the way.
    #[allow(dead_code, reason = "only the benchmark uses it")]
    pub fn with_delay(target: u16, delay: Duration) -> Self {
        Self::new(target, false, delay)
    }

    fn new(target: u16, as_proxy: bool, delay: Duration) -> Self {
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, fates) = (socket.local_addr().unwrap().port(), broadcast::Sender::new(4));
        let received = Arc::new(AtomicU64::new(0));
        let (subscriptions, counter) = (fates.clone(), received.clone());
        let listener = RUNTIME.spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                tokio::spawn(relay(
                    client,
                    target,
                    as_proxy,
                    delay,
                    subscriptions.subscribe(),
                    counter.clone(),
                ));
            }
        });
        Self {
            port,
            fates,
            received,
            listener,
        }
    }

    /// The bytes that the server has sent so far.
    pub fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    pub fn afflict(&self, fate: Fate) {
        assert!(self.fates.send(fate).is_ok(), "no connection is open");
    }
}

impl Drop for TcpRelay {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn relay(
    mut client: TcpStream,
    target: u16,
    as_proxy: bool,
    delay: Duration,
    mut fates: broadcast::Receiver<Fate>,
    received: Arc<AtomicU64>,
) -> std::io::Result<()> {
    if as_proxy {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(client.read_u8().await?);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    }
    let mut server = TcpStream::connect(("127.0.0.1", target)).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let (sender, mut on_the_way) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    let receive = async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from_server.read(&mut buffer).await {
            received.fetch_add(length as u64, Ordering::Relaxed);
            let _ = sender.send((Instant::now() + delay, buffer[..length].into()));
        }
        std::io::Result::Ok(())
    };
    let deliver = async {
        while let Some((due, bytes)) = on_the_way.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to_client.write_all(&bytes).await?;
        }
        Ok(())
    };
    let downstream = futures::future::try_join(receive, deliver);
    let fate = tokio::select! {
        _ = copy(&mut from_client, &mut to_server) => return Ok(()),
        _ = downstream => return Ok(()),
        fate = fates.recv() => fate,
    };
    if fate == Ok(Fate::Silent) {
        copy(&mut client, &mut sink()).await?;
    }
    Ok(())
}

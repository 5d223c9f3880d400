//! Passes TCP to a loopback port, until told to cut or swallow the connections that are open.

use super::RUNTIME;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional, sink},
    net::{TcpListener, TcpStream},
    sync::broadcast,
    task::JoinHandle,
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
    listener: JoinHandle<()>,
}

impl TcpRelay {
    /// With `as_proxy` it expects an HTTP CONNECT first, and goes to `target` whatever that names.
    pub fn start(target: u16, as_proxy: bool) -> Self {
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, fates) = (socket.local_addr().unwrap().port(), broadcast::Sender::new(4));
        let subscriptions = fates.clone();
        let listener = RUNTIME.spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                tokio::spawn(relay(client, target, as_proxy, subscriptions.subscribe()));
            }
        });
        Self { port, fates, listener }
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
    mut fates: broadcast::Receiver<Fate>,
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
    let fate = tokio::select! {
        _ = copy_bidirectional(&mut client, &mut server) => return Ok(()),
        fate = fates.recv() => fate,
    };
    if fate == Ok(Fate::Silent) {
        copy(&mut client, &mut sink()).await?;
    }
    Ok(())
}

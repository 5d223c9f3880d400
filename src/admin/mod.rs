//! Serves metrics and health, over HTTPS and optionally plain HTTP.

mod guard;
mod routes;
mod tls;

pub use guard::Guard;
pub use tls::{Tls, TlsFiles};

use crate::{
    api::{Caller, Client, Cluster, Reviewer},
    config::settings::SecureServing,
    telemetry::Telemetry,
};
use anyhow::{Context, Result};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::{
    collections::VecDeque,
    convert::Infallible,
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::{sleep, timeout},
};

const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: usize = 32 * 1024;
/// For the TLS handshake, and again for the head of the request.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection carries one request.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Listener {
    socket: std::net::TcpListener,
    site: Arc<Site>,
}

struct Site {
    telemetry: Arc<Telemetry>,
    /// `None` for plain HTTP, which is open to all.
    security: Option<(Tls, Guard)>,
}

impl Listener {
    pub fn bind(address: SocketAddr, security: Option<(Tls, Guard)>, telemetry: Arc<Telemetry>) -> Result<Self> {
        let flag = if security.is_some() { "--secure-port" } else { "--metrics-bind-address" };
        let socket = bind(address).with_context(|| format!("cannot listen on {address} ({flag})"))?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, site: Arc::new(Site { telemetry, security }) })
    }

    pub async fn serve(self) -> Result<Infallible> {
        let scheme = if self.site.security.is_some() { "https" } else { "http" };
        let socket = TcpListener::from_std(self.socket)?;
        tracing::info!(url = format!("{scheme}://{}", socket.local_addr()?), "serving metrics and health");
        let mut open: VecDeque<AbortHandle> = VecDeque::new();
        loop {
            let Ok((stream, _)) = socket.accept().await else {
                // Out of file descriptors, most likely.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            open.retain(|connection| !connection.is_finished());
            // The oldest gives way. Turning the newest away would let idle connections fail the probes.
            if open.len() == MAX_CONNECTIONS
                && let Some(oldest) = open.pop_front()
            {
                oldest.abort();
            }
            open.push_back(tokio::spawn(timeout(CONNECTION_TIMEOUT, self.site.clone().greet(stream))).abort_handle());
        }
    }
}

/// As in Go, 0.0.0.0 means both IP families where the host has them.
fn bind(address: SocketAddr) -> std::io::Result<std::net::TcpListener> {
    if address.ip() == Ipv4Addr::UNSPECIFIED {
        match std::net::TcpListener::bind((Ipv6Addr::UNSPECIFIED, address.port())) {
            Err(error) if error.kind() != ErrorKind::AddrInUse => {}
            result => return result,
        }
    }
    std::net::TcpListener::bind(address)
}

impl Site {
    async fn greet(self: Arc<Self>, stream: TcpStream) {
        let Some((tls, _)) = &self.security else { return self.converse(stream, None).await };
        if let Ok(Ok((stream, caller))) = timeout(GREETING_TIMEOUT, tls.accept(stream)).await {
            self.converse(stream, caller).await;
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, certified: Option<Caller>) {
        let guard = self.security.as_ref().map(|(_, guard)| guard);
        let certified = certified.as_ref();
        let service = service_fn(|request: http::Request<_>| async move {
            Ok::<_, Infallible>(routes::respond(&request.into_parts().0, &self.telemetry, guard, certified).await)
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(GREETING_TIMEOUT).max_buf_size(MAX_HEAD).keep_alive(false);
        // What goes wrong here is the caller's doing, and not worth a line.
        let _ = builder.serve_connection(TokioIo::new(stream), service).await;
    }
}

const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// Binds the ports, so that one that is taken is an error at start.
pub fn listeners(
    secure: Option<SecureServing>,
    plain: Option<SocketAddr>,
    telemetry: &Arc<Telemetry>,
) -> Result<Vec<Listener>> {
    let mut listeners: Vec<Listener> = Vec::new();
    if let Some(SecureServing { address, files, authentication, authorization, open_paths }) = secure {
        let client = |config: &Cluster| -> Result<Client> {
            Ok(Client::new(config, None, telemetry.metrics.rest.clone())?.with_timeout(REVIEW_TIMEOUT))
        };
        let reviewer = Reviewer { authentication: client(&authentication)?, authorization: client(&authorization)? };
        let security = (Tls::new(files, address.ip())?, Guard::new(reviewer, open_paths));
        listeners.push(Listener::bind(address, Some(security), telemetry.clone())?);
    }
    if let Some(address) = plain {
        listeners.push(Listener::bind(address, None, telemetry.clone())?);
    }
    Ok(listeners)
}

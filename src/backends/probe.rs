//! One probe. It connects only to the IP and port that it is given, and no cause quotes what the backend sent.

use super::{grpc, http_get::HttpProber};
use crate::core::model::{Miss, Probe, ProbeAction, ProbeResult};
use k8s_openapi::jiff::Timestamp;
use rustix::io::Errno;
use std::{borrow::Cow, io, net::SocketAddr};
use tokio::{net::TcpStream, time::timeout};

pub const USER_AGENT: &str = concat!("endpointslice-mirror/", env!("CARGO_PKG_VERSION"));
/// The limit for the head of an HTTP reply, whose body is never read, and for a gRPC reply.
pub const MAX_REPLY: u16 = 16 * 1024;

#[derive(Clone, Copy)]
pub struct ProbeDestination<'a> {
    pub address: SocketAddr,
    /// The name that resolved to the IP.
    pub host: Option<&'a str>,
}

impl ProbeDestination<'_> {
    pub fn authority(self, default_port: u16) -> String {
        match self.host {
            Some(host) if self.address.port() == default_port => host.into(),
            Some(host) => format!("{host}:{}", self.address.port()),
            None => self.address.to_string(),
        }
    }
}

pub enum Failed {
    /// The backend answered with a failure, or refused.
    Answered(Cow<'static, str>),
    Unreachable(Cow<'static, str>),
    /// This process is short of sockets or memory.
    Locally,
}

impl From<&'static str> for Failed {
    fn from(cause: &'static str) -> Self {
        Self::Answered(cause.into())
    }
}

impl From<String> for Failed {
    fn from(cause: String) -> Self {
        Self::Answered(cause.into())
    }
}

impl From<io::Error> for Failed {
    fn from(error: io::Error) -> Self {
        let cause = error.kind().to_string().into();
        match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => Self::Locally,
            Some(Errno::CONNREFUSED | Errno::CONNRESET) => Self::Answered(cause),
            _ => Self::Unreachable(cause),
        }
    }
}

pub struct Prober {
    http: HttpProber,
}

impl Prober {
    pub fn new() -> Result<Self, rustls::Error> {
        Ok(Self {
            http: HttpProber::new()?,
        })
    }

    pub async fn probe(&self, probe: &Probe, address: SocketAddr, host: Option<&str>) -> ProbeResult {
        let exchange = self.exchange(&probe.action, ProbeDestination { address, host });
        let (cause, is_unreachable) = match timeout(probe.timeout, exchange).await {
            Ok(Ok(())) => return ProbeResult::Pass,
            Ok(Err(Failed::Locally)) => return ProbeResult::NotSent,
            Ok(Err(Failed::Answered(cause))) => (cause, false),
            Ok(Err(Failed::Unreachable(cause))) => (cause, true),
            Err(_) => ("timed out".into(), true),
        };
        ProbeResult::Miss(Miss {
            cause,
            is_unreachable,
            time: Timestamp::now(),
        })
    }

    async fn exchange(&self, action: &ProbeAction, destination: ProbeDestination<'_>) -> Result<(), Failed> {
        // The larger futures are boxed, as a TCP probe would otherwise take as much room.
        match action {
            ProbeAction::Tcp => {
                TcpStream::connect(destination.address).await?;
                Ok(())
            }
            ProbeAction::Http { tls, path, headers } => Box::pin(self.http.get(destination, *tls, path, headers)).await,
            ProbeAction::Grpc { service } => Box::pin(grpc::check_health(destination, service)).await,
        }
    }
}

//! One probe: one new connection to exactly the target's IP. No cause quotes what the backend sent.

use crate::{
    api::connection::{Verifier, pki::PROVIDER},
    core::model::{Probe, ProbeAction, Target},
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, header, uri::PathAndQuery};
use hyper_util::rt::TokioIo;
use prost::Message;
use rustix::io::Errno;
use rustls::{ClientConfig, pki_types::ServerName};
use std::{io, net::SocketAddr, sync::Arc};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;

const USER_AGENT: HeaderValue = HeaderValue::from_static(concat!("endpointslice-mirror/", env!("CARGO_PKG_VERSION")));
/// For the head of an HTTP reply, whose body is never read, and for a gRPC reply.
const MAX_REPLY: u16 = 16 * 1024;

pub enum Failed {
    Backend(String),
    /// This process is short of sockets, which says nothing about the backend.
    Locally,
}

impl From<&str> for Failed {
    fn from(cause: &str) -> Self {
        Self::Backend(cause.into())
    }
}

impl From<io::Error> for Failed {
    fn from(error: io::Error) -> Self {
        match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) => Self::Locally,
            _ => Self::Backend(error.kind().to_string()),
        }
    }
}

pub struct Connector(TlsConnector);

impl Connector {
    /// As in the kubelet, certificates are not checked: a probe sends no secret, and only asks whether the backend is up.
    pub fn new() -> Result<Self, rustls::Error> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone());
        let builder = builder.with_safe_default_protocol_versions()?.dangerous();
        let mut config = builder
            .with_custom_certificate_verifier(Arc::new(Verifier::Insecure))
            .with_no_client_auth();
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn attempt(&self, probe: &Probe, target: &Target) -> Result<(), Failed> {
        let exchange = async {
            let stream = TcpStream::connect((target.ip, target.port)).await?;
            // Boxed, as a TCP probe would otherwise take the room of the largest.
            match &probe.action {
                ProbeAction::Tcp => Ok(()),
                ProbeAction::Http {
                    tls: false,
                    path,
                    headers,
                } => Box::pin(get(stream, request(target, 80, path, headers)?)).await,
                ProbeAction::Http {
                    tls: true,
                    path,
                    headers,
                } => Box::pin(self.get_over_tls(stream, target, request(target, 443, path, headers)?)).await,
                ProbeAction::Grpc { service } => Box::pin(check_health(stream, target, service)).await,
            }
        };
        timeout(probe.timeout, exchange)
            .await
            .unwrap_or_else(|_| Err("timed out".into()))
    }

    async fn get_over_tls(&self, stream: TcpStream, target: &Target, request: Request<String>) -> Result<(), Failed> {
        stream.set_nodelay(true)?;
        let name = target
            .host
            .as_deref()
            .and_then(|host| ServerName::try_from(host.to_owned()).ok());
        let handshake = self.0.connect(name.unwrap_or(target.ip.into()), stream);
        get(handshake.await.map_err(|_| "the TLS handshake failed")?, request).await
    }
}

fn authority(target: &Target, default_port: u16) -> String {
    match &target.host {
        Some(host) if target.port == default_port => host.to_string(),
        Some(host) => format!("{host}:{}", target.port),
        None => SocketAddr::new(target.ip, target.port).to_string(),
    }
}

fn request(
    target: &Target,
    default_port: u16,
    path: &PathAndQuery,
    given: &HeaderMap,
) -> Result<Request<String>, Failed> {
    let defaults = Request::get(path.clone())
        .header(header::HOST, authority(target, default_port))
        .header(header::USER_AGENT, USER_AGENT)
        .header(header::ACCEPT, "*/*")
        .header(header::CONNECTION, "close");
    let mut request = defaults
        .body(String::new())
        .map_err(|_| "the request cannot be built")?;
    request.headers_mut().extend(given.clone());
    Ok(request)
}

async fn get(stream: impl AsyncRead + AsyncWrite + Unpin, request: Request<String>) -> Result<(), Failed> {
    let mut builder = hyper::client::conn::http1::Builder::new();
    let exchange = async {
        let handshake = builder
            .max_buf_size(MAX_REPLY.into())
            .title_case_headers(true)
            .handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await?;
        driving(connection, sender.send_request(request)).await
    };
    match exchange.await.map(|reply| reply.status().as_u16()) {
        // A redirect passes, as in the kubelet, and is not followed.
        Ok(200..400) => Ok(()),
        Ok(code) => Err(Failed::Backend(format!("HTTP status {code}"))),
        Err(error) if error.is_parse() => Err("the reply is not HTTP, or its head is too large".into()),
        Err(_) => Err("the connection ended without a reply".into()),
    }
}

/// Runs the connection within the exchange, so that no task outlives the probe's timeout.
async fn driving<T>(connection: impl Future, exchange: impl Future<Output = T>) -> T {
    let driver = async {
        connection.await;
        // The exchange learns of the connection's end, and may have its reply all the same.
        std::future::pending().await
    };
    tokio::select! {
        never = driver => never,
        result = exchange => result,
    }
}

#[derive(Message)]
struct HealthCheckRequest {
    #[prost(string, tag = "1")]
    service: String,
}

#[derive(Message)]
struct HealthCheckResponse {
    #[prost(int32, tag = "1")]
    status: i32,
}

const SERVING: i32 = 1;
/// A gRPC message follows a byte for compression and four for its length.
const GRPC_PREFIX: usize = 5;

/// The standard gRPC health check, without TLS.
async fn check_health(stream: TcpStream, target: &Target, service: &str) -> Result<(), Failed> {
    stream.set_nodelay(true)?;
    let request = Request::post(format!("http://{}/grpc.health.v1.Health/Check", authority(target, 80)))
        .header(header::CONTENT_TYPE, "application/grpc")
        .header(header::TE, "trailers")
        .header(header::USER_AGENT, USER_AGENT);
    let request = request.body(()).map_err(|_| "the request cannot be built")?;
    let message = HealthCheckRequest {
        service: service.into(),
    }
    .encode_to_vec();
    let framed = [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat();
    let (fields, body) = call(stream, request, framed.into())
        .await
        .map_err(|_| "the reply is not gRPC")?;
    let code: Option<u8> = fields
        .get("grpc-status")
        .and_then(|code| code.to_str().ok()?.parse().ok());
    match (code, body.get(GRPC_PREFIX..).map(HealthCheckResponse::decode)) {
        (Some(0), Some(Ok(HealthCheckResponse { status: SERVING }))) => Ok(()),
        (Some(0), Some(Ok(_))) => Err("not serving".into()),
        (Some(code @ 1..), _) => Err(Failed::Backend(format!("gRPC status {code}"))),
        _ => Err("the reply is not gRPC".into()),
    }
}

/// Returns the trailers, or the headers of a reply that has none, and the body.
async fn call(stream: TcpStream, request: Request<()>, message: Bytes) -> Result<(HeaderMap, Vec<u8>), h2::Error> {
    let mut builder = h2::client::Builder::new();
    builder.enable_push(false).max_header_list_size(MAX_REPLY.into());
    let (sender, connection) = builder.handshake::<_, Bytes>(stream).await?;
    let exchange = async {
        let (reply, mut outgoing) = sender.ready().await?.send_request(request, false)?;
        outgoing.send_data(message, true)?;
        let (head, mut incoming) = reply.await?.into_parts();
        let mut body: Vec<u8> = Vec::new();
        while let Some(chunk) = incoming.data().await {
            body.extend(chunk?);
            if body.len() > MAX_REPLY.into() {
                return Err(h2::Reason::ENHANCE_YOUR_CALM.into());
            }
        }
        Ok((incoming.trailers().await?.unwrap_or(head.headers), body))
    };
    driving(connection, exchange).await
}

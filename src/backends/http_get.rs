//! An HTTP or HTTPS probe, with its redirects.

use super::probe::{Failed, MAX_REPLY, ProbeDestination, USER_AGENT};
use crate::api::connection::{Verifier, pki::PROVIDER};
use http::{
    HeaderMap, header,
    uri::{Authority, PathAndQuery},
};
use rustls::{AlertDescription, ClientConfig, pki_types::ServerName};
use std::{
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};
use tokio_rustls::TlsConnector;
use url::{Host, Position, Url};

const MAX_REDIRECTS: usize = 10;
const MAX_HEADERS: usize = 100;
/// One buffer of this size holds the request, and then the head of the reply.
const USUAL_HEAD: usize = 256;
const NOT_HTTP: &str = "the reply is not HTTP, or its head is too large";
const REDIRECTS: [u16; 5] = [301, 302, 303, 307, 308];

pub struct HttpProber {
    tls: TlsConnector,
}

/// What one request of a probe asks for.
#[derive(Debug, PartialEq)]
struct HttpTarget {
    tls: bool,
    path: PathAndQuery,
}

#[derive(Debug, PartialEq)]
struct ReplyHead {
    status: u16,
    location: Option<String>,
}

impl HttpProber {
    /// As in the kubelet, certificates are not checked, because a probe only asks whether the backend is up.
    pub fn new() -> Result<Self, rustls::Error> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone());
        let builder = builder.with_safe_default_protocol_versions()?.dangerous();
        let mut config = builder
            .with_custom_certificate_verifier(Arc::new(Verifier::Insecure))
            .with_no_client_auth();
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self {
            tls: Arc::new(config).into(),
        })
    }

    pub async fn get(
        &self,
        destination: ProbeDestination<'_>,
        tls: bool,
        path: &PathAndQuery,
        headers: &HeaderMap,
    ) -> Result<(), Failed> {
        let path = path.clone();
        let mut page = HttpTarget { tls, path };
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.fetch(destination, &page, headers).await?;
            let status = reply.status;
            if !(200..400).contains(&status) {
                return Err(format!("HTTP status {status}").into());
            }
            // As in the kubelet, a redirect that is not followed passes.
            match redirect(&reply, destination, &page, headers) {
                Some(next) => page = next,
                None => return Ok(()),
            }
        }
        Err(format!("more than {MAX_REDIRECTS} redirects").into())
    }

    async fn fetch(
        &self,
        destination: ProbeDestination<'_>,
        page: &HttpTarget,
        given: &HeaderMap,
    ) -> Result<ReplyHead, Failed> {
        let stream = connect(destination.address).await?;
        let request = request(destination, page, given);
        if !page.tls {
            return send(stream, request).await;
        }
        stream.set_nodelay(true)?;
        let host = destination.host.map(String::from).or_else(|| given_host(given));
        let name = host.and_then(|host| ServerName::try_from(host).ok());
        let name = name.unwrap_or(destination.address.ip().into());
        let has_sni = matches!(name, ServerName::DnsName(_));
        // The TLS state is large, so plain probes do not carry room for it.
        Box::pin(async move {
            match self.tls.connect(name, stream).await {
                Ok(stream) => send(stream, request).await,
                Err(error) => Err(handshake_failure(&error, has_sni).into()),
            }
        })
        .await
    }
}

/// The last ACK of the handshake leaves with the request, which saves a packet.
async fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // A sandbox may lack the option, and the probe works without it.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_quickack(&socket, false);
    socket.connect(address).await
}

/// The probe's own headers replace our defaults of the same name.
fn request(destination: ProbeDestination<'_>, page: &HttpTarget, given: &HeaderMap) -> Vec<u8> {
    let host = destination.authority(if page.tls { 443 } else { 80 });
    let defaults = [
        ("Host", host.as_str()),
        ("User-Agent", USER_AGENT),
        ("Accept", "*/*"),
        ("Connection", "close"),
    ];
    let mut request: Vec<u8> = Vec::with_capacity(USUAL_HEAD);
    request.extend(format!("GET {} HTTP/1.1\r\n", page.path).bytes());
    for (name, value) in defaults {
        if !given.contains_key(name) {
            push_header(&mut request, name, value.as_bytes());
        }
    }
    for (name, value) in given {
        push_header(&mut request, name.as_str(), value.as_bytes());
    }
    request.extend(b"\r\n");
    request
}

/// Some servers know a header only with a capital after each dash, as Go writes it.
fn push_header(request: &mut Vec<u8>, name: &str, value: &[u8]) {
    let mut previous = b'-';
    for letter in name.bytes() {
        request.push(if previous == b'-' {
            letter.to_ascii_uppercase()
        } else {
            letter
        });
        previous = letter;
    }
    request.extend(b": ");
    request.extend(value);
    request.extend(b"\r\n");
}

/// Reads the head of the reply, and closes the connection. An HTTP client would hold 20 KiB for each probe,
/// and a new leader has a thousand under way.
async fn send(mut stream: impl AsyncRead + AsyncWrite + Unpin, request: Vec<u8>) -> Result<ReplyHead, Failed> {
    const NO_REPLY: &str = "the connection ended without a reply";
    stream.write_all(&request).await.map_err(|_| NO_REPLY)?;
    stream.flush().await.map_err(|_| NO_REPLY)?;
    let mut received = request;
    received.clear();
    let mut reply = stream.take(MAX_REPLY.into());
    while reply.read_buf(&mut received).await.map_err(|_| NO_REPLY)? > 0 {
        if let Some(head) = parse_head(&received)? {
            return Ok(head);
        }
    }
    Err(if reply.limit() == 0 { NOT_HTTP } else { NO_REPLY }.into())
}

/// Returns `None` until the head is complete. Interim replies, such as 103 Early Hints, are passed over.
fn parse_head(mut received: &[u8]) -> Result<Option<ReplyHead>, &'static str> {
    loop {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut reply = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(length) = reply.parse(received).map_err(|_| NOT_HTTP)? else {
            return Ok(None);
        };
        let status = reply.code.ok_or(NOT_HTTP)?;
        if status == 101 || !(100..200).contains(&status) {
            let location = reply.headers.iter().find(|it| it.name.eq_ignore_ascii_case("location"));
            let location = location.map(|it| String::from_utf8_lossy(it.value).into());
            return Ok(Some(ReplyHead { status, location }));
        }
        received = &received[length..];
    }
}

/// The name in the probe's own Host header.
fn given_host(given: &HeaderMap) -> Option<String> {
    let authority = Authority::try_from(given.get(header::HOST)?.as_bytes()).ok()?;
    Some(authority.host().to_ascii_lowercase())
}

/// Where the reply leads, if it is a redirect to the same IP and port.
fn redirect(
    reply: &ReplyHead,
    destination: ProbeDestination<'_>,
    page: &HttpTarget,
    given: &HeaderMap,
) -> Option<HttpTarget> {
    if !REDIRECTS.contains(&reply.status) {
        return None;
    }
    let location = reply.location.as_deref()?;
    let scheme = if page.tls { "https" } else { "http" };
    let base = Url::parse(&format!("{scheme}://{}{}", destination.address, page.path)).ok()?;
    let url = base.join(location).ok()?;
    let is_same_host = match url.host()? {
        Host::Ipv4(ip) => IpAddr::from(ip) == destination.address.ip(),
        Host::Ipv6(ip) => IpAddr::from(ip) == destination.address.ip(),
        Host::Domain(name) => destination.host == Some(name) || given_host(given).as_deref() == Some(name),
    };
    let is_same_port = url.port_or_known_default() == Some(destination.address.port());
    if !is_same_host || !is_same_port || !["http", "https"].contains(&url.scheme()) {
        return None;
    }
    Some(HttpTarget {
        tls: url.scheme() == "https",
        path: url[Position::BeforePath..Position::AfterQuery].parse().ok()?,
    })
}

/// Servers are not consistent in how they refuse, so a vague refusal names both likely causes.
fn handshake_failure(error: &io::Error, has_sni: bool) -> String {
    const SNI: &str = "needs a name (SNI), so declare it by name or give the probe a Host header";
    const CIPHERS: &str = "lacks TLS 1.2 with ECDHE and GCM or ChaCha20 (CBC is not supported), so enable that or \
                           use tcpSocket";
    let tls_error: Option<&rustls::Error> = error.get_ref().and_then(|inner| inner.downcast_ref());
    let cause = match tls_error {
        Some(rustls::Error::InvalidMessage(_)) => "does not speak TLS, so use the scheme HTTP".into(),
        Some(rustls::Error::AlertReceived(AlertDescription::UnrecognisedName)) if has_sni => {
            "does not know the name that was sent (SNI), so declare it by a name that it serves".into()
        }
        Some(rustls::Error::AlertReceived(AlertDescription::UnrecognisedName)) => SNI.into(),
        Some(rustls::Error::AlertReceived(AlertDescription::ProtocolVersion) | rustls::Error::PeerIncompatible(_)) => {
            CIPHERS.into()
        }
        _ if has_sni => format!("refused it. Most likely it {CIPHERS}"),
        _ => format!("refused it. Either it {CIPHERS}, or it {SNI}"),
    };
    format!("the TLS handshake failed: the server {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_status_is_that_of_the_first_final_head() {
        let status = |reply: &str| parse_head(reply.as_bytes()).map(|head| head.map(|head| head.status));
        assert_eq!(status("HTTP/1.0 503 Busy\nA: b\n\nbody"), Ok(Some(503)));
        assert_eq!(status("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204\r\n\r\n"), Ok(Some(204)));
        assert_eq!(status("HTTP/1.1 200 OK\r\nA: b\r\n"), Ok(None));
        assert_eq!(status("SSH-2.0-OpenSSH\r\n"), Err(NOT_HTTP));
    }

    #[test]
    fn only_redirects_to_the_same_ip_and_port_are_followed() {
        let destination = ProbeDestination {
            address: "192.0.2.1:8080".parse().unwrap(),
            host: Some("db.example"),
        };
        let given = HeaderMap::from_iter([(header::HOST, "Shop.example".parse().unwrap())]);
        let page = |tls, path: &str| HttpTarget {
            tls,
            path: path.parse().unwrap(),
        };
        for (status, location, expected) in [
            (301, "/health/", Some(page(false, "/health/"))),
            (302, "ready?x=1#part", Some(page(false, "/api/ready?x=1"))),
            (307, "http://192.0.2.1:8080/a", Some(page(false, "/a"))),
            (308, "https://DB.example:8080", Some(page(true, "/"))),
            (303, "//shop.example:8080/a", Some(page(false, "/a"))),
            (304, "/health/", None),
            (302, "http://192.0.2.1/a", None),
            (302, "http://192.0.2.2:8080/a", None),
            (302, "http://db.example:8080@other.example:8080/a", None),
            (302, "ftp://192.0.2.1:8080/a", None),
        ] {
            let reply = ReplyHead {
                status,
                location: Some(location.into()),
            };
            let next = redirect(&reply, destination, &page(false, "/api/health"), &given);
            assert_eq!(next, expected, "{location}");
        }
    }
}

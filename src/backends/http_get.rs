//! An HTTP or HTTPS probe, with its redirects.

use super::probe::{Failed, MAX_REPLY, ProbeDestination, USER_AGENT, driving};
use crate::api::connection::{Verifier, pki::PROVIDER};
use http::{
    HeaderMap, Request, Response, header,
    uri::{Authority, PathAndQuery},
};
use hyper_util::rt::TokioIo;
use rustls::{AlertDescription, ClientConfig, pki_types::ServerName};
use std::{io, net::IpAddr, sync::Arc};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use url::{Host, Position, Url};

const MAX_REDIRECTS: usize = 10;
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
            let status = reply.status().as_u16();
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
    ) -> Result<Response<()>, Failed> {
        let stream = TcpStream::connect(destination.address).await?;
        let request = request(destination, page, given)?;
        if !page.tls {
            return send(stream, request).await;
        }
        stream.set_nodelay(true)?;
        let host = destination.host.map(String::from).or_else(|| given_host(given));
        let name = host.and_then(|host| ServerName::try_from(host).ok());
        let name = name.unwrap_or(destination.address.ip().into());
        let has_sni = matches!(name, ServerName::DnsName(_));
        // The TLS state is large, so plain probes do not carry room for it.
        Box::pin(async {
            match self.tls.connect(name, stream).await {
                Ok(stream) => send(stream, request).await,
                Err(error) => Err(handshake_failure(&error, has_sni).into()),
            }
        })
        .await
    }
}

fn request(destination: ProbeDestination<'_>, page: &HttpTarget, given: &HeaderMap) -> Result<Request<String>, Failed> {
    let defaults = Request::get(page.path.clone())
        .header(header::HOST, destination.authority(if page.tls { 443 } else { 80 }))
        .header(header::USER_AGENT, USER_AGENT)
        .header(header::ACCEPT, "*/*")
        .header(header::CONNECTION, "close");
    let mut request = defaults
        .body(String::new())
        .map_err(|_| "the request cannot be built")?;
    request.headers_mut().extend(given.clone());
    Ok(request)
}

/// Returns the head of the reply, and closes the connection.
async fn send(stream: impl AsyncRead + AsyncWrite + Unpin, request: Request<String>) -> Result<Response<()>, Failed> {
    let mut builder = hyper::client::conn::http1::Builder::new();
    builder.max_buf_size(MAX_REPLY.into()).title_case_headers(true);
    let exchange = async {
        let (mut sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        driving(connection, sender.send_request(request)).await
    };
    match exchange.await {
        Ok(reply) => Ok(reply.map(drop)),
        Err(error) if error.is_parse() => Err("the reply is not HTTP, or its head is too large".into()),
        Err(_) => Err("the connection ended without a reply".into()),
    }
}

/// The name in the probe's own Host header.
fn given_host(given: &HeaderMap) -> Option<String> {
    let authority = Authority::try_from(given.get(header::HOST)?.as_bytes()).ok()?;
    Some(authority.host().to_ascii_lowercase())
}

/// Where the reply leads, if it is a redirect to the same IP and port.
fn redirect(
    reply: &Response<()>,
    destination: ProbeDestination<'_>,
    page: &HttpTarget,
    given: &HeaderMap,
) -> Option<HttpTarget> {
    if !REDIRECTS.contains(&reply.status().as_u16()) {
        return None;
    }
    let location = reply.headers().get(header::LOCATION)?.to_str().ok()?;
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
            let reply = Response::builder().status(status).header(header::LOCATION, location);
            let next = redirect(
                &reply.body(()).unwrap(),
                destination,
                &page(false, "/api/health"),
                &given,
            );
            assert_eq!(next, expected, "{location}");
        }
    }
}

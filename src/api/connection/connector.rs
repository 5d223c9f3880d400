//! The HTTP stack under a client. kube's own speaks HTTP/1.1 only, and cannot notice a silent peer.

use super::credentials::without_secrets;
use anyhow::{Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Request, Response, Uri};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Config,
    client::{Body, ConfigExt},
};
use percent_encoding::percent_decode_str;
use std::time::Duration;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, timeout::Timeout, util::BoxCloneService};

pub type Stack = BoxCloneService<Request<Body>, Response<Incoming>, BoxError>;

/// Includes the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A quiet connection is pinged after this long, and dropped if the ping takes as long again.
const PING_PERIOD: Duration = Duration::from_secs(5);

/// Reads the credentials, and may run a credential plugin, so it blocks.
pub fn build(config: &Config) -> Result<Stack> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PING_PERIOD));
    let Some(proxy) = &config.proxy_url else { return over(tcp, config) };
    let login = proxy_login(proxy);
    match proxy.scheme_str() {
        Some("http") => over(tunnel(proxy, tcp, login)?, config),
        Some("https") => {
            let mut towards_proxy = config.clone();
            towards_proxy.tls_server_name = None;
            let tls = towards_proxy.rustls_https_connector_with_connector(tcp).map_err(explain)?;
            over(tunnel(proxy, tls, login)?, config)
        }
        Some("socks5" | "socks5h") => {
            let socks = SocksV5::new(proxy.clone(), tcp);
            over(login.into_iter().fold(socks, |socks, (user, password)| socks.with_auth(user, password)), config)
        }
        scheme => bail!("the proxy's scheme {:?} is not http, https or socks5", scheme.unwrap_or_default()),
    }
}

fn proxy_login(proxy: &Uri) -> Option<(String, String)> {
    let (login, _) = proxy.authority()?.as_str().rsplit_once('@')?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decode = |text: &str| -> String { percent_decode_str(text).decode_utf8_lossy().into() };
    Some((decode(user), decode(password)))
}

fn tunnel<C>(proxy: &Uri, connector: C, login: Option<(String, String)>) -> Result<Tunnel<C>> {
    let tunnel = Tunnel::new(proxy.clone(), connector);
    let Some((user, password)) = login else { return Ok(tunnel) };
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    Ok(tunnel.with_auth(HeaderValue::try_from(format!("Basic {encoded}"))?))
}

fn over<C>(connector: C, config: &Config) -> Result<Stack>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(tls_config(config)?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        let name = name.clone().try_into().map_err(|_| anyhow!("tls-server-name {name:?} is no host name"))?;
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let connector =
        Timeout::new(tls.enable_all_versions().wrap_connector(connector), CONNECT_TIMEOUT).map_future(Box::pin);
    let client: Client<_, Body> = Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(PING_PERIOD)
        .http2_keep_alive_timeout(PING_PERIOD)
        .http2_keep_alive_while_idle(true)
        .build(connector);
    let stack = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(explain)?)
        .layer(config.extra_headers_layer().map_err(explain)?)
        .map_err(BoxError::from)
        .service(client);
    Ok(BoxCloneService::new(stack))
}

fn tls_config(config: &Config) -> Result<rustls::ClientConfig> {
    let mut config = config.clone();
    if config.cluster_url.scheme_str() == Some("http") || config.accept_invalid_certs {
        // No root is consulted then, and an image without a CA bundle has none to load.
        config.root_cert.get_or_insert_default();
    }
    config.rustls_client_config().map_err(explain)
}

fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Auth(error) => without_secrets(&error),
        other => anyhow!("{other}"),
    }
}

//! A connection to the API server, with deadlines, metrics and an optional rate limit.
//! It never retries: only the caller knows whether that is safe.

use super::{
    connection::{
        connector::{self, Stack},
        credentials::TokenFile,
    },
    failure,
};
use crate::{
    core::{engine::Failure, queue::RateLimit},
    telemetry::{lock, logs::Outage, metrics::RestMetrics},
};
use anyhow::Result;
use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT, WARNING},
};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::{Config, client::Body};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    sync::{Arc, Mutex, Once},
    time::{Duration, Instant},
};
use tokio::{
    task::spawn_blocking,
    time::{error::Elapsed, sleep, timeout},
};
use tower::ServiceExt;

const AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
/// Longer than an admission webhook may take.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(35);
const MIN_CONNECTION_LIFE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub struct Throttle {
    pub interval: Duration,
    pub burst: u32,
}

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    timeout: Duration,
}

struct Shared {
    config: Config,
    host: String,
    link: Mutex<Link>,
    limit: Option<Mutex<RateLimit>>,
    metrics: RestMetrics,
    renewals: Outage,
}

struct Link {
    stack: Stack,
    token: Option<TokenFile>,
    made: Instant,
}

impl Link {
    fn open(mut config: Config) -> Result<Self> {
        let token = config.auth_info.token_file.take().map(|path| TokenFile::open(path.into())).transpose()?;
        if token.is_some() {
            config.auth_info.token = None;
        }
        Ok(Self { stack: connector::build(&config)?, token, made: Instant::now() })
    }
}

impl Client {
    pub fn new(config: &Config, throttle: Option<Throttle>, metrics: RestMetrics) -> Result<Self> {
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let shared = Shared {
            config: config.clone(),
            host: authority.rsplit('@').next().unwrap_or_default().into(),
            link: Mutex::new(Link::open(config.clone())?),
            limit: throttle.map(|Throttle { interval, burst }| Mutex::new(RateLimit::new(interval, burst))),
            metrics,
            renewals: Outage::new("credentials"),
        };
        Ok(Self { shared: Arc::new(shared), timeout: DEFAULT_TIMEOUT })
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn host(&self) -> &str {
        &self.shared.host
    }

    pub fn request(method: Method, path: &str, body: Option<&impl Serialize>) -> Request<Body> {
        let json = body.and_then(|body| serde_json::to_vec(body).ok());
        let mut request = Request::new(json.map_or_else(Body::empty, Body::from));
        *request.method_mut() = method;
        // Paths are percent-encoded where they are built, so only an absurd length fails here.
        *request.uri_mut() = path.parse().unwrap_or_default();
        request
    }

    pub fn get_request(path: &str) -> Request<Body> {
        Self::request(Method::GET, path, None::<&()>)
    }

    /// Waits for the rate limit, sends, and parses the reply. `action` reads like `list services`.
    pub async fn call<T: DeserializeOwned>(&self, action: &str, request: Request<Body>) -> Result<T, Failure> {
        let body = self.send_in_turn(action, request).await?;
        serde_json::from_slice(&body).map_err(|error| failure::garbled(action, error))
    }

    pub async fn send_in_turn(&self, action: &str, request: Request<Body>) -> Result<Bytes, Failure> {
        self.wait_for_turn(request.method()).await;
        self.send(action, request).await
    }

    pub async fn wait_for_turn(&self, method: &Method) {
        let wait = self.shared.limit.as_ref().map_or(Duration::ZERO, |limit| lock(limit).reserve(Instant::now()));
        if !wait.is_zero() {
            sleep(wait).await;
        }
        self.shared.metrics.record_wait(self.host(), method, wait);
    }

    /// Sends at once, and returns the whole body of a successful reply.
    pub async fn send(&self, action: &str, request: Request<Body>) -> Result<Bytes, Failure> {
        let (method, started) = (request.method().clone(), Instant::now());
        let exchange = async { self.read_body(action, self.exchange(action, request).await?.into_body()).await };
        let result = self.within_deadline(action, &method, timeout(self.timeout, exchange).await).await;
        self.shared.metrics.record_duration(self.host(), &method, started.elapsed());
        result
    }

    /// Sends at once, and returns when the head of a successful reply has come.
    pub async fn open_stream(&self, action: &str, request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        self.within_deadline(action, &Method::GET, timeout(self.timeout, self.exchange(action, request)).await).await
    }

    async fn within_deadline<T>(
        &self,
        action: &str,
        method: &Method,
        result: Result<Result<T, Failure>, Elapsed>,
    ) -> Result<T, Failure> {
        if let Ok(answer) = result {
            return answer;
        }
        self.shared.metrics.record_code(self.host(), method, None);
        self.reconnect().await;
        let cause = std::io::Error::other(format!("no answer within {:?}", self.timeout));
        Err(failure::unanswered(action, self.host(), &cause))
    }

    async fn exchange(&self, action: &str, mut request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        let method = request.method().clone();
        let stack = self.prepare(&mut request);
        let result = stack.oneshot(request).await;
        let code = result.as_ref().ok().map(Response::status);
        self.shared.metrics.record_code(self.host(), &method, code);
        tracing::trace!(action, code = code.map(|code| code.as_u16()), "request");
        let response = result.map_err(|error| failure::unanswered(action, self.host(), &*error))?;
        log_deprecation(&response);
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = self.read_body(action, body).await?;
        if head.status == StatusCode::UNAUTHORIZED {
            self.reconnect().await;
        }
        Err(failure::from_response(action, head.status, &head.headers, &body))
    }

    fn prepare(&self, request: &mut Request<Body>) -> Stack {
        let json = HeaderValue::from_static("application/json");
        let has_body = request.method() != Method::GET;
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.extend(has_body.then(|| (CONTENT_TYPE, json.clone())));
        headers.entry(ACCEPT).or_insert(json);
        let mut link = lock(&self.shared.link);
        headers.extend(link.token.as_mut().map(|token| (AUTHORIZATION, token.header())));
        link.stack.clone()
    }

    async fn read_body(&self, action: &str, body: Incoming) -> Result<Bytes, Failure> {
        let collected = body.collect().await.map_err(|error| failure::unanswered(action, self.host(), &error))?;
        Ok(collected.to_bytes())
    }

    /// Later requests get a new connection and freshly read credentials.
    async fn reconnect(&self) {
        {
            let mut link = lock(&self.shared.link);
            if link.made.elapsed() < MIN_CONNECTION_LIFE {
                return;
            }
            link.made = Instant::now();
        }
        let config = self.shared.config.clone();
        let cause = match timeout(self.timeout, spawn_blocking(|| Link::open(config))).await {
            Ok(Ok(Ok(link))) => {
                *lock(&self.shared.link) = link;
                return self.shared.renewals.end();
            }
            Ok(Ok(Err(error))) => format!("{error:#}"),
            _ => "reading them takes too long".into(),
        };
        self.shared.renewals.report(&format!("cannot renew the credentials: {cause}"));
    }
}

/// The API server repeats that Endpoints is deprecated with every reply.
fn log_deprecation(response: &Response<Incoming>) {
    static LOGGED: Once = Once::new();
    if LOGGED.is_completed() {
        return;
    }
    let warnings = response.headers().get_all(WARNING).iter().filter_map(|value| value.to_str().ok());
    for warning in warnings.filter(|warning| warning.contains("Endpoints is deprecated")) {
        let warning = warning.trim_start_matches("299 - ").trim_matches('"');
        LOGGED.call_once(|| tracing::info!(warning, "the API server warns"));
    }
}

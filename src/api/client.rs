//! A connection to the API server, with deadlines, metrics and an optional rate limit.
//! It never retries: only the caller knows whether that is safe.

use super::{
    Call, Cluster,
    connection::{Connection, RenewalCause},
    failure,
};
use crate::{
    core::{
        engine::{Failure, FailureKind},
        queue::RateLimit,
    },
    telemetry::{lock, metrics::RestMetrics},
};
use anyhow::Result;
use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response, StatusCode,
    header::{ACCEPT, USER_AGENT, WARNING},
};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use kube::client::Body;
use serde::de::DeserializeOwned;
use std::{
    sync::{Arc, Mutex, Once},
    time::{Duration, Instant},
};
use tokio::time::{error::Elapsed, sleep, timeout};

const AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
/// Longer than an admission webhook may take.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(35);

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
    host: String,
    connection: Connection,
    limit: Option<Mutex<RateLimit>>,
    metrics: RestMetrics,
}

impl Client {
    pub fn new(cluster: &Cluster, throttle: Option<Throttle>, metrics: RestMetrics) -> Result<Self> {
        let shared = Shared {
            host: cluster.host().into(),
            connection: Connection::new(cluster)?,
            limit: throttle.map(|Throttle { interval, burst }| Mutex::new(RateLimit::new(interval, burst))),
            metrics,
        };
        Ok(Self { shared: Arc::new(shared), timeout: DEFAULT_TIMEOUT })
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn host(&self) -> &str {
        &self.shared.host
    }

    /// Sends, and parses the JSON of a successful reply.
    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Failure> {
        let action = call.action.clone();
        serde_json::from_slice(&self.send(call).await?).map_err(|error| failure::garbled(&action, error))
    }

    /// Waits for the rate limit, sends, and returns the whole body of a successful reply.
    pub async fn send(&self, call: Call) -> Result<Bytes, Failure> {
        self.send_if(call, || Ok(())).await
    }

    /// Like `send`, but `permit` is asked right before the request leaves.
    pub async fn send_if(&self, call: Call, permit: impl Fn() -> Result<(), Failure>) -> Result<Bytes, Failure> {
        let Call { action, request } = call;
        let request =
            request.map_err(|error| Failure::new(FailureKind::Refused, format!("cannot {action}: {error}")))?;
        self.wait_for_turn(request.method()).await;
        permit()?;
        self.send_now(&action, request.map(Body::from)).await
    }

    pub async fn wait_for_turn(&self, method: &Method) {
        let wait = self.shared.limit.as_ref().map_or(Duration::ZERO, |limit| lock(limit).reserve(Instant::now()));
        if !wait.is_zero() {
            sleep(wait).await;
        }
        self.shared.metrics.record_wait(self.host(), method, wait);
    }

    /// Sends at once, and returns the whole body of a successful reply.
    pub async fn send_now(&self, action: &str, request: Request<Body>) -> Result<Bytes, Failure> {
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
        self.shared.connection.renew(RenewalCause::Timeout, self.timeout).await;
        let cause = std::io::Error::other(format!("no answer within {:?}", self.timeout));
        Err(failure::unanswered(action, self.host(), &cause))
    }

    async fn exchange(&self, action: &str, mut request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        let method = request.method().clone();
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(AGENT));
        request.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        let result = self.shared.connection.send(request).await;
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
            self.shared.connection.renew(RenewalCause::Unauthorized, self.timeout).await;
        }
        Err(failure::from_response(action, head.status, &head.headers, &body))
    }

    async fn read_body(&self, action: &str, body: Incoming) -> Result<Bytes, Failure> {
        let collected = body.collect().await.map_err(|error| failure::unanswered(action, self.host(), &error))?;
        Ok(collected.to_bytes())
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

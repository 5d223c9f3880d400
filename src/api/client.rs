//! Sends requests to the API server, with deadlines, retries, metrics and an optional rate limit.

use super::{
    Call, Cluster, Encoding,
    connection::Connection,
    failure,
    retry::{MAX_RETRIES, Retry, retry_after},
    wire::{self, Reader},
};
use crate::{
    core::{
        engine::Failure,
        model::Encoded,
        queue::{Backoff, RateLimit},
    },
    telemetry::{lock, metrics::RestMetrics},
};
use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode,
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
use tokio::time::{sleep, timeout_at};

const AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
/// This is longer than an admission webhook may take.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(35);
/// This is longer than the server gives itself.
const LIST_TIMEOUT: Duration = Duration::from_secs(65);
/// The wait before a request that the server did not process is sent again. The next connection nearly always takes it.
const RESEND: Backoff = Backoff {
    first: Duration::from_millis(1),
    cap: Duration::from_secs(1),
};

#[derive(Clone, Copy)]
pub struct Throttle {
    pub interval: Duration,
    pub burst: u32,
}

#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// The time for one attempt.
    timeout: Duration,
    /// The time for all the attempts of a call, and the waits between them.
    total_timeout: Option<Duration>,
    for_watches: bool,
}

struct Shared {
    host: String,
    encoding: Encoding,
    allows_compression: bool,
    connection: Connection,
    limit: Option<Mutex<RateLimit>>,
    metrics: RestMetrics,
}

/// A successful reply whose body has yet to be read.
struct Opened {
    response: Response<Incoming>,
    deadline: Instant,
}

impl Client {
    pub fn new(cluster: &Cluster, throttle: Option<Throttle>, metrics: RestMetrics) -> Result<Self> {
        let shared = Shared {
            host: cluster.host().into(),
            encoding: cluster.encoding.unwrap_or(Encoding::Protobuf),
            allows_compression: cluster.allows_compression(),
            connection: Connection::new(cluster)?,
            limit: throttle.map(|Throttle { interval, burst }| Mutex::new(RateLimit::new(interval, burst))),
            metrics,
        };
        Ok(Self {
            shared: Arc::new(shared),
            timeout: DEFAULT_TIMEOUT,
            total_timeout: None,
            for_watches: false,
        })
    }

    /// No call takes longer than this, its retries included.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self {
            timeout,
            total_timeout: Some(timeout),
            ..self
        }
    }

    pub(super) fn for_lists(&self) -> Self {
        Self {
            timeout: LIST_TIMEOUT,
            ..self.clone()
        }
    }

    /// Returns a client for the requests that keep a watch going. They pass the rate limit, and a refusal comes back at once:
    /// the caller has its own backoff, and must report that it is blind.
    pub fn for_watches(&self) -> Self {
        Self {
            for_watches: true,
            ..self.clone()
        }
    }

    pub fn host(&self) -> &str {
        &self.shared.host
    }

    /// The encoding of the resources that are watched. The others are always in JSON.
    pub(super) fn encoding(&self) -> Encoding {
        self.shared.encoding
    }

    pub(super) fn allows_compression(&self) -> bool {
        self.shared.allows_compression
    }

    /// Sends, and parses the JSON of a successful reply.
    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T, Failure> {
        let action = call.action.clone();
        serde_json::from_slice(&self.send(call).await?).map_err(|error| failure::garbled(&action, error))
    }

    /// Waits for the rate limit, sends, and returns the whole body of a successful reply.
    pub async fn send(&self, call: Call) -> Result<Bytes, Failure> {
        Ok(self.exchange(call, || Ok(())).await?.into_body())
    }

    /// Sends, and returns the object in a successful reply. `check_fence` is asked right before each attempt.
    pub(super) async fn send_if(
        &self,
        call: Call,
        check_fence: impl Fn() -> Result<(), Failure>,
    ) -> Result<Encoded, Failure> {
        let action = call.action.clone();
        let (head, body) = self
            .exchange(call.accepting(self.encoding()), check_fence)
            .await?
            .into_parts();
        wire::object(&head.headers, body).map_err(|error| failure::garbled(&action, error))
    }

    async fn exchange(
        &self,
        call: Call,
        check_fence: impl Fn() -> Result<(), Failure>,
    ) -> Result<Response<Bytes>, Failure> {
        let (action, request) = call.into_parts()?;
        let Opened { response, deadline } = self.open(&action, &request, check_fence).await?;
        let (head, body) = response.into_parts();
        let reading = self.read_body(&action, body);
        let body = self.by_deadline(&action, request.method(), deadline, reading).await??;
        Ok(Response::from_parts(head, body))
    }

    /// Returns when the head of a successful reply has come.
    pub async fn send_for_head(&self, call: Call) -> Result<Response<Incoming>, Failure> {
        let (action, request) = call.into_parts()?;
        Ok(self.open(&action, &request, || Ok(())).await?.response)
    }

    /// Sends, and returns a reply that is parsed as it arrives. It may be silent for `quiet` beyond the usual timeout.
    pub(super) async fn stream(&self, call: Call, quiet: Duration) -> Result<Reader, Failure> {
        let action = call.action.clone();
        let (head, body) = self.send_for_head(call).await?.into_parts();
        let streamed = StreamedBody {
            client: self.clone(),
            action: action.clone(),
            max_silence: self.timeout + quiet,
            body,
        };
        let chunks = stream::try_unfold(streamed, async |mut streamed: StreamedBody| {
            let chunk = streamed.next_chunk().await?;
            Ok(chunk.map(|chunk| (chunk, streamed)))
        });
        Ok(Reader::new(action, &head.headers, chunks.boxed()))
    }

    /// Makes attempts until the head of a successful reply has come, or a failure is final.
    async fn open(
        &self,
        action: &str,
        request: &Request<Bytes>,
        check_fence: impl Fn() -> Result<(), Failure>,
    ) -> Result<Opened, Failure> {
        let method = request.method();
        let give_up = self.total_timeout.map(|timeout| Instant::now() + timeout);
        let mut retries: u32 = 0;
        loop {
            self.wait_for_turn(method).await;
            check_fence()?;
            let started = Instant::now();
            let deadline = give_up.unwrap_or(started + self.timeout);
            let outcome = self
                .by_deadline(action, method, deadline, self.attempt(action, request))
                .await;
            if !self.for_watches {
                self.shared
                    .metrics
                    .record_duration(self.host(), method, started.elapsed());
            }
            let (failure, wait) = match outcome? {
                Ok(response) => return Ok(Opened { response, deadline }),
                Err((failure, Retry::Unprocessed)) => (failure, RESEND.delay(retries)),
                Err((failure, Retry::After(wait))) if !self.for_watches => (failure, wait),
                Err((failure, _)) => return Err(failure),
            };
            if retries == MAX_RETRIES || give_up.is_some_and(|give_up| Instant::now() + wait >= give_up) {
                return Err(failure);
            }
            tracing::trace!(cause = failure.message, ?wait, "sending a request again");
            retries += 1;
            sleep(wait).await;
        }
    }

    async fn wait_for_turn(&self, method: &Method) {
        if self.for_watches {
            return;
        }
        let wait = match &self.shared.limit {
            Some(limit) => lock(limit).reserve(Instant::now()),
            None => Duration::ZERO,
        };
        if !wait.is_zero() {
            sleep(wait).await;
        }
        self.shared.metrics.record_wait(self.host(), method, wait);
    }

    async fn attempt(&self, action: &str, request: &Request<Bytes>) -> Result<Response<Incoming>, (Failure, Retry)> {
        let method = request.method();
        let mut request = request.clone().map(Body::from);
        let headers = request.headers_mut();
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static(wire::JSON));
        let response = match self.shared.connection.send(request).await {
            Ok(response) => response,
            Err(error) => {
                let retry = Retry::of_error(method, &*error);
                if retry != Retry::Unprocessed {
                    self.shared.metrics.record_code(self.host(), method, None);
                }
                return Err((failure::unanswered(action, self.host(), &*error), retry));
            }
        };
        let code = response.status();
        self.shared.metrics.record_code(self.host(), method, Some(code));
        tracing::trace!(action, code = code.as_u16(), "request");
        log_deprecation(&response);
        if code.is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        // The code says enough if the explanation is lost.
        let body = self.read_body(action, body).await.unwrap_or_default();
        if code == StatusCode::UNAUTHORIZED {
            self.shared.connection.renew_credentials(self.timeout).await;
        }
        let failure = failure_in_reply(action, code, &head.headers, body);
        Err((failure, Retry::of_response(code, &head.headers)))
    }

    /// A connection that lets a deadline pass is not used again.
    async fn by_deadline<T>(
        &self,
        action: &str,
        method: &Method,
        deadline: Instant,
        work: impl Future<Output = T>,
    ) -> Result<T, Failure> {
        if let Ok(outcome) = timeout_at(deadline.into(), work).await {
            return Ok(outcome);
        }
        self.shared.metrics.record_code(self.host(), method, None);
        self.shared.connection.reconnect();
        let cause = std::io::Error::other(format!("no answer within {:?}", self.timeout));
        Err(failure::unanswered(action, self.host(), &cause))
    }

    async fn read_body(&self, action: &str, body: Incoming) -> Result<Bytes, Failure> {
        let collected = body
            .collect()
            .await
            .map_err(|error| failure::unanswered(action, self.host(), &error))?;
        Ok(collected.to_bytes())
    }
}

struct StreamedBody {
    client: Client,
    action: String,
    max_silence: Duration,
    body: Incoming,
}

impl StreamedBody {
    /// Returns `None` at the end of the body.
    async fn next_chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        let deadline = Instant::now() + self.max_silence;
        let frame = self.body.frame();
        match self
            .client
            .by_deadline(&self.action, &Method::GET, deadline, frame)
            .await?
        {
            Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
            Some(Err(error)) => Err(failure::unanswered(&self.action, self.client.host(), &error)),
            None => Ok(None),
        }
    }
}

fn failure_in_reply(action: &str, code: StatusCode, headers: &HeaderMap, body: Bytes) -> Failure {
    let object = wire::object(headers, body).ok();
    let mut status = object.and_then(wire::status).unwrap_or_default();
    status.code = code.as_u16();
    if status.message.is_empty() {
        status.message = code.to_string();
    }
    let mut failure = failure::from_status(action, &status);
    if let Some(wait) = retry_after(headers) {
        failure.retry_after = wait;
    }
    failure
}

/// The API server repeats that Endpoints is deprecated with every reply.
fn log_deprecation(response: &Response<Incoming>) {
    static LOGGED: Once = Once::new();
    if LOGGED.is_completed() {
        return;
    }
    let warnings = response
        .headers()
        .get_all(WARNING)
        .iter()
        .filter_map(|value| value.to_str().ok());
    for warning in warnings.filter(|warning| warning.contains("Endpoints is deprecated")) {
        let warning = warning.trim_start_matches("299 - ").trim_matches('"');
        LOGGED.call_once(|| tracing::info!(warning, "the API server warns"));
    }
}

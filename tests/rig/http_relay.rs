//! Plain HTTP in front of the API server, with a say in each request.

use super::*;
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, Either, Full, StreamBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use tokio::{net::TcpListener, sync::Notify, task::JoinHandle};

pub enum Treatment {
    Pass,
    /// Asks the rule again in a moment.
    Hold,
    Answer(u16, Value),
    /// The server gets the request, and the connection breaks instead of a reply.
    LoseReply,
    /// Replaces text in a reply that is not a watch.
    Garble(&'static str, &'static str),
    /// Replaces text in the path and query.
    Rewrite(&'static str, &'static str),
    /// The reply ends in the orderly way, but after its first half.
    Truncate,
    /// Like `status`, with this many seconds as `Retry-After`.
    Later(u16, u64),
}

impl Treatment {
    pub fn status(code: u16, reason: &str) -> Self {
        Self::Answer(
            code,
            json!({"kind": "Status", "code": code, "reason": reason, "message": "injected"}),
        )
    }
}

/// It is given `METHOD /path?query`.
type Rule = Box<dyn FnMut(&str) -> Treatment + Send>;

struct Shared {
    upstream: Api,
    rule: Mutex<Rule>,
    end_watches: Notify,
    /// The latest value of each header that any request had, and of the replies' `content-encoding`.
    headers: Mutex<http::HeaderMap>,
    slice_media_types: Mutex<BTreeSet<String>>,
    requests: Mutex<Vec<(Instant, String)>>,
}

pub struct HttpRelay {
    pub url: String,
    shared: Arc<Shared>,
    listener: JoinHandle<()>,
}

impl HttpRelay {
    pub const RETRY_AFTER: Duration = Duration::from_secs(2);

    pub fn start(plane: &Plane) -> Self {
        let socket = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let rule: Mutex<Rule> = Mutex::new(Box::new(|_| Treatment::Pass));
        let shared = Arc::new(Shared {
            upstream: Api::new(&plane.api.url, "ours"),
            rule,
            end_watches: Notify::new(),
            headers: Mutex::default(),
            slice_media_types: Mutex::default(),
            requests: Mutex::default(),
        });
        let for_connections = shared.clone();
        let listener = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let shared = for_connections.clone();
                stream.set_nodelay(true).unwrap();
                let service = service_fn(move |request| relay(shared.clone(), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { url, shared, listener }
    }

    pub fn rule(&self, rule: impl FnMut(&str) -> Treatment + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// Ends them in the orderly way, as a timeout does.
    pub fn end_watches(&self) {
        self.shared.end_watches.notify_waiters();
    }

    /// When each request of this kind was passed on or answered.
    pub fn times_of(&self, is_meant: impl Fn(&str) -> bool) -> Vec<Instant> {
        let requests = self.shared.requests.lock().unwrap();
        requests
            .iter()
            .filter(|(_, request)| is_meant(request))
            .map(|(at, _)| *at)
            .collect()
    }

    /// Of the slices that were sent and received.
    pub fn slice_media_types(&self) -> Vec<String> {
        self.shared.slice_media_types.lock().unwrap().iter().cloned().collect()
    }

    pub fn user_agent(&self) -> String {
        self.shared.headers.lock().unwrap()["user-agent"]
            .to_str()
            .unwrap()
            .into()
    }

    pub fn has_seen_header(&self, name: &str) -> bool {
        self.shared.headers.lock().unwrap().contains_key(name)
    }
}

impl Drop for HttpRelay {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn relay(
    shared: Arc<Shared>,
    request: Request<Incoming>,
) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error = tower::BoxError>>, tower::BoxError> {
    let (head, body) = request.into_parts();
    shared.headers.lock().unwrap().extend(head.headers.clone());
    let (line, body) = (
        format!("{} {}", head.method, head.uri),
        body.collect().await?.to_bytes(),
    );
    let treatment = loop {
        let treatment = shared.rule.lock().unwrap()(&line);
        match treatment {
            Treatment::Hold => tokio::time::sleep(Duration::from_millis(20)).await,
            other => break other,
        }
    };
    shared.requests.lock().unwrap().push((Instant::now(), line));
    let whole = |bytes: Bytes| Either::Left(Full::new(bytes));
    let refusal = |code: u16| json!({"kind": "Status", "code": code, "message": "injected"});
    let answer = match &treatment {
        Treatment::Answer(code, json) => Some((
            *code,
            json.clone(),
            (*code == 429).then_some(HttpRelay::RETRY_AFTER.as_secs()),
        )),
        Treatment::Later(code, seconds) => Some((*code, refusal(*code), Some(*seconds))),
        _ => None,
    };
    if let Some((code, json, retry_after)) = answer {
        let reply = retry_after
            .into_iter()
            .fold(Response::builder(), |reply, wait| reply.header("retry-after", wait));
        return Ok(reply.status(code).body(whole(format!("{json}\n").into()))?);
    }
    let path = match treatment {
        Treatment::Rewrite(from, to) => head.uri.to_string().replace(from, to),
        _ => head.uri.to_string(),
    };
    // Without `Accept` the reply is JSON, which can be garbled.
    let passed: &[&str] = if matches!(treatment, Treatment::Garble(..)) {
        &["content-type"]
    } else {
        &["content-type", "accept", "accept-encoding"]
    };
    let headers = head.headers.iter().filter(|(name, _)| passed.contains(&name.as_str()));
    let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
    let ended = shared.clone();
    let (reply, body) = shared
        .upstream
        .open_with(head.method.as_str(), &path, headers, body)
        .await?
        .into_parts();
    if path.contains("/endpointslices") {
        let sent = head
            .headers
            .get("content-type")
            .filter(|_| ["POST", "PUT"].contains(&head.method.as_str()));
        let types = sent.into_iter().chain(reply.headers.get("content-type"));
        let types = types.filter_map(|value| Some(value.to_str().ok()?.split(';').next()?.to_string()));
        shared.slice_media_types.lock().unwrap().extend(types);
    }
    let body = match treatment {
        Treatment::LoseReply => return Err("the reply is lost".into()),
        Treatment::Garble(from, to) => whole(
            String::from_utf8(body.collect().await?.to_bytes().into())?
                .replace(from, to)
                .into(),
        ),
        Treatment::Truncate => {
            let bytes = body.collect().await?.to_bytes();
            whole(bytes.slice(..bytes.len() / 2))
        }
        _ => Either::Right(StreamBody::new(
            BodyStream::new(body).take_until(async move { ended.end_watches.notified().await }),
        )),
    };
    let mut response = Response::builder()
        .status(reply.status)
        .header("content-type", &reply.headers["content-type"]);
    if let Some(encoding) = reply.headers.get("content-encoding") {
        shared
            .headers
            .lock()
            .unwrap()
            .insert("content-encoding", encoding.clone());
        response = response.header("content-encoding", encoding);
    }
    Ok(response.body(body)?)
}

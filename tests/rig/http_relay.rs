//! Plain HTTP in front of the API server, with a say in each request.

use super::*;
use bytes::Bytes;
use futures::StreamExt;
use http::{Request, Response};
use http_body_util::{BodyExt, BodyStream, Either, Full, StreamBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use std::{
    sync::{Arc, Mutex},
    time::Duration,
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
}

impl Treatment {
    pub fn status(code: u16, reason: &str) -> Self {
        Self::Answer(code, json!({"kind": "Status", "code": code, "reason": reason, "message": "injected"}))
    }
}

/// It is given `METHOD /path?query`.
type Rule = Box<dyn FnMut(&str) -> Treatment + Send>;

struct Shared {
    upstream: Api,
    rule: Mutex<Rule>,
    end_watches: Notify,
    agent: Mutex<String>,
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
            agent: Mutex::default(),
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

    pub fn user_agent(&self) -> String {
        self.shared.agent.lock().unwrap().clone()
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
    *shared.agent.lock().unwrap() = head.headers["user-agent"].to_str()?.into();
    let (line, body) = (format!("{} {}", head.method, head.uri), body.collect().await?.to_bytes());
    let treatment = loop {
        let treatment = shared.rule.lock().unwrap()(&line);
        match treatment {
            Treatment::Hold => tokio::time::sleep(Duration::from_millis(20)).await,
            other => break other,
        }
    };
    let whole = |text: String| Either::Left(Full::new(Bytes::from(text)));
    if let Treatment::Answer(code, json) = treatment {
        let retry_after = if code == 429 { HttpRelay::RETRY_AFTER.as_secs() } else { 0 };
        return Ok(Response::builder()
            .status(code)
            .header("retry-after", retry_after)
            .body(whole(format!("{json}\n")))?);
    }
    let ended = shared.clone();
    let (reply, body) = shared.upstream.open(head.method.as_str(), &head.uri.to_string(), body).await?.into_parts();
    let body = match treatment {
        Treatment::LoseReply => return Err("the reply is lost".into()),
        Treatment::Garble(from, to) => {
            whole(String::from_utf8(body.collect().await?.to_bytes().into())?.replace(from, to))
        }
        _ => Either::Right(StreamBody::new(
            BodyStream::new(body).take_until(async move { ended.end_watches.notified().await }),
        )),
    };
    Ok(Response::builder().status(reply.status).body(body)?)
}

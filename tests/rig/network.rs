//! A network namespace with no way out, and a DNS server and backends to put in it.

use super::*;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use std::{
    process::Command,
    sync::{Arc, Mutex},
};
use tokio::{net::TcpListener, task::JoinHandle};

const INSIDE: &str = "ENDPOINTSLICE_MIRROR_OWN_NETWORK";

/// Runs the calling test again in a namespace in which all of 192.0.2.0/24 and 198.51.100.0/24 is local.
pub fn in_own_network(test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let setup = "PATH=$PATH:/usr/sbin:/sbin && ip link set lo up && ip route add local 192.0.2.0/24 dev lo && \
                 ip route add local 198.51.100.0/24 dev lo && exec \"$@\"";
    let mut unshare = Command::new(program("unshare"));
    unshare
        .args(["--map-root-user", "--net", "--mount", "sh", "-c", setup, "sh"])
        .arg(std::env::current_exe().unwrap());
    let run = Run::of(
        unshare
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(INSIDE, "1"),
    );
    assert!(
        run.stdout.contains("running 1 test"),
        "this needs iproute2, and root or user namespaces: {}",
        run.stderr
    );
    assert_eq!(run.code, 0, "{}{}", run.stdout, run.stderr);
}

/// Changes the network of `in_own_network`.
pub fn ip(arguments: &[&str]) {
    let run = Run::of(Command::new(program("ip")).args(arguments));
    assert_eq!(run.code, 0, "{}", run.stderr);
}

/// Within `in_own_network`, no other process sees the mount.
pub fn bind_mount(file: &str, over: &str) {
    assert!(std::env::var_os(INSIDE).is_some());
    let run = Run::of(Command::new(program("mount")).args(["--bind", file, over]));
    assert_eq!(run.code, 0, "{}", run.stderr);
}

/// dnsmasq, for the zone `example`, with a TTL of one second. `alias.example` is a CNAME of `db.example`.
pub struct Dns {
    process: Process,
    scratch: Scratch,
}

impl Dns {
    pub const FLAG: &str = "--dns-server=127.0.0.1:5353";

    /// `records` are lines of a hosts file.
    pub fn start(records: &str) -> Self {
        Self::start_with(records, "")
    }

    pub fn start_with(records: &str, more_flags: &str) -> Self {
        Self::listening("127.0.0.1", 5353, records, more_flags)
    }

    pub fn listening(ip: &str, port: u16, records: &str, more_flags: &str) -> Self {
        let scratch = Scratch::new();
        let flags = format!(
            "{more_flags} --no-daemon --conf-file=/dev/null --port={port} --listen-address={ip} \
             --bind-interfaces --no-resolv \
             --no-hosts --local=/example/ --local-ttl=1 --cname=alias.example,db.example --log-queries --addn-hosts={}",
            scratch.write("hosts", records)
        );
        let process = Process::spawn(&program("dnsmasq"), flags.split_whitespace());
        process.await_log("read ");
        Self { process, scratch }
    }

    pub fn set(&self, records: &str) {
        let reads = || self.process.log().matches("read ").count();
        let before = reads();
        self.scratch.write("hosts", records);
        self.process.signal("HUP");
        eventually("dnsmasq to read its records", || reads() > before);
    }

    /// It then leaves every question unanswered.
    pub fn pause(&self) {
        self.process.signal("STOP");
    }

    pub fn queries(&self, name: &str) -> usize {
        self.process.log().matches(&format!("query[A] {name} ")).count()
    }

    pub fn await_queries(&self, name: &str, more: usize) {
        let before = self.queries(name);
        eventually("more queries", || self.queries(name) >= before + more);
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Speaks {
    Http,
    Https,
    /// The service `up` is serving, and any other is not.
    Grpc,
    /// It accepts, and never answers.
    Nothing,
}

#[derive(Default)]
struct Seen {
    status: u16,
    connections: usize,
    requests: Vec<String>,
}

/// It answers with a body that no probe may pass on, and a redirect that none may follow.
/// Only `/health` and `/loop` redirect to the backend itself.
pub struct Backend {
    seen: Arc<Mutex<Seen>>,
    listener: JoinHandle<()>,
}

impl Backend {
    pub const SECRET: &str = "secret-of-the-backend";

    pub fn start(address: &str, speaks: Speaks) -> Self {
        let socket = RUNTIME.block_on(TcpListener::bind(address)).unwrap();
        let seen = Arc::new(Mutex::new(Seen {
            status: 200,
            ..Seen::default()
        }));
        let (shared, acceptor) = (seen.clone(), self_signed().0);
        let listener = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                let (seen, acceptor) = (shared.clone(), acceptor.clone());
                seen.lock().unwrap().connections += 1;
                tokio::spawn(async move {
                    let service = |sni: String| service_fn(move |request| answer(request, sni.clone(), seen.clone()));
                    let http = http1::Builder::new();
                    match speaks {
                        Speaks::Http => http
                            .serve_connection(TokioIo::new(stream), service("-".into()))
                            .await
                            .ok(),
                        Speaks::Https => {
                            let stream = acceptor.accept(stream).await.ok()?;
                            let sni = stream.get_ref().1.server_name().unwrap_or("-").into();
                            http.serve_connection(TokioIo::new(stream), service(sni)).await.ok()
                        }
                        Speaks::Grpc => {
                            let builder = http2::Builder::new(TokioExecutor::new());
                            builder
                                .serve_connection(TokioIo::new(stream), service_fn(health))
                                .await
                                .ok()
                        }
                        Speaks::Nothing => tokio::io::copy(&mut { stream }, &mut tokio::io::sink())
                            .await
                            .ok()
                            .map(drop),
                    }
                });
            }
        });
        Self { seen, listener }
    }

    pub fn answer_with(&self, status: u16) {
        self.seen.lock().unwrap().status = status;
    }

    pub fn connections(&self) -> usize {
        self.seen.lock().unwrap().connections
    }

    pub fn await_connections(&self, more: usize) {
        let before = self.connections();
        eventually("more probes", || self.connections() >= before + more);
    }

    /// Each as `SNI PATH name=value…`, with its headers sorted.
    pub fn requests(&self) -> Vec<String> {
        self.seen.lock().unwrap().requests.clone()
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.listener.abort();
        let _ = RUNTIME.block_on(&mut self.listener);
    }
}

async fn answer(request: Request<Incoming>, sni: String, seen: Arc<Mutex<Seen>>) -> http::Result<Response<String>> {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| format!("{name}={}", value.to_str().unwrap()));
    let mut seen = seen.lock().unwrap();
    seen.requests
        .push(format!("{sni} {} {}", request.uri(), sorted(headers).join(" ")));
    let (status, location) = match request.uri().path() {
        "/health" => (301, "health/"),
        "/loop" => (302, "/loop"),
        _ => (seen.status, "http://192.0.2.9:8080/elsewhere"),
    };
    Response::builder()
        .status(status)
        .header("location", location)
        .body(Backend::SECRET.into())
}

async fn health(
    request: Request<Incoming>,
) -> hyper::Result<Response<impl hyper::body::Body<Data = Bytes, Error = std::convert::Infallible>>> {
    assert_eq!(request.uri().path(), "/grpc.health.v1.Health/Check");
    let status = if request.into_body().collect().await?.to_bytes() == b"\0\0\0\0\x04\x0a\x02up"[..] {
        1
    } else {
        2
    };
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let body = Full::new(Bytes::from(vec![0, 0, 0, 0, 2, 0x08, status]));
    Ok(Response::new(
        body.with_trailers(std::future::ready(Some(Ok(trailers)))),
    ))
}

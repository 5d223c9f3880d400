//! A burst of connections to our own port.

use crate::rig::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

const REQUEST: &str = "GET /healthz HTTP/1.1\r\nHost: probe\r\n\r\n";

fn connect(from: &str, to: SocketAddr, greeting: &str) -> TcpStream {
    let connecting = async {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.bind(format!("{from}:0").parse().unwrap())?;
        socket.connect(to).await?.into_std()
    };
    let mut stream = RUNTIME.block_on(connecting).unwrap();
    stream
        .set_nonblocking(false)
        .and(stream.set_read_timeout(Some(PATIENCE)))
        .unwrap();
    let _ = stream.write_all(greeting.as_bytes());
    stream
}

fn is_answered(mut stream: TcpStream, rest: &str) -> bool {
    let mut reply = String::new();
    let _ = stream
        .write_all(rest.as_bytes())
        .and_then(|()| stream.read_to_string(&mut reply));
    reply.starts_with("HTTP/1.1 200")
}

#[test]
fn cuts_off_no_probe_and_takes_a_bounded_number_of_descriptors() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.current.map(|soft| soft.max(4096)),
            ..limit
        },
    )
    .unwrap();
    let controller = Site::shared().start(&[]);
    let address: SocketAddr = controller.http.url.trim_start_matches("http://").parse().unwrap();
    let descriptors = || {
        std::fs::read_dir(format!("/proc/{}/fd", controller.id()))
            .unwrap()
            .count()
    };
    // A silent burst spares even a probe from its own address, and one that sends spares those from others.
    for (prober, sent, most_descriptors) in [("127.0.0.1", 0, 2100), ("127.0.0.2", 10, 600)] {
        let (begun, rest) = REQUEST.split_at(sent);
        let (survived, open) = within(PATIENCE, "a burst that ends before the probe's time is up", || {
            let (started, probe) = (Instant::now(), connect(prober, address, begun));
            let _burst = Vec::from_iter((0..2000).map(|_| connect("127.0.0.1", address, begun)));
            let is_accepting = is_answered(connect("127.0.0.1", address, ""), REQUEST);
            let outcome = (is_accepting && is_answered(probe, rest), descriptors());
            Some(outcome)
                .filter(|_| started.elapsed() < Duration::from_secs(4))
                .ok_or("a slow machine")
        });
        assert!(
            survived && open < most_descriptors,
            "from {prober}: survived {survived}, with {open} descriptors"
        );
    }
}

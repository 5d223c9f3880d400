//! What probing costs: the same cluster without probes, with TCP probes and with HTTP probes.

use crate::{
    contender::{await_idle, cpu_seconds, mebibytes, start_ours},
    progress,
    race::{paced_updates, update},
    report::Figures,
    rig::{RUNTIME, eventually},
    subject::{ADDRESSES, Kind, PROBED_RANGE, Subject, TARGET_PORT},
    world::World,
};
use http::Response;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::json;
use std::{
    convert::Infallible,
    env,
    net::{Ipv4Addr, SocketAddr},
    os::unix::process::CommandExt,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread::sleep,
    time::{Duration, Instant},
};
use tokio::net::TcpSocket;

const PERIOD: Duration = Duration::from_secs(10);
const ISOLATED: &str = "ENDPOINTSLICE_MIRROR_BENCH_ISOLATED";

/// Starts this program again in a network namespace with no way out, where every probed address is local.
pub fn isolate() {
    if env::var_os(ISOLATED).is_none() {
        let script = format!(
            "(PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && ip route add local {PROBED_RANGE} dev lo) && \
             exec \"$0\" \"$@\""
        );
        let mut unshare = Command::new("unshare");
        unshare
            .args(["--map-root-user", "--net", "sh", "-c", &script])
            .args(env::args_os())
            .env(ISOLATED, "1");
        panic!("cannot run unshare, which is in util-linux: {}", unshare.exec());
    }
}

/// Answers for every address, and counts the connections.
fn start_backends() -> Arc<AtomicUsize> {
    let (_context, socket) = (RUNTIME.enter(), TcpSocket::new_v4().unwrap());
    socket
        .bind(SocketAddr::from((Ipv4Addr::UNSPECIFIED, TARGET_PORT)))
        .unwrap();
    let (listener, connections) = (socket.listen(4096).unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = connections.clone();
    RUNTIME.spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                continue;
            };
            counter.fetch_add(1, Ordering::Relaxed);
            let healthy = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::from("ok"))));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), healthy));
        }
    });
    connections
}

pub fn run(world: &World, addresses: usize, updates: usize) -> Figures {
    let (services, mut figures) = (addresses / ADDRESSES, Figures::default());
    let (subject, connections) = (
        |index| Subject {
            kind: Kind::Probed,
            index,
        },
        start_backends(),
    );
    let probes_so_far = || connections.load(Ordering::Relaxed);
    let kubeconfig = format!("--kubeconfig={}", world.plane.kubeconfig("ours"));
    let allowed = format!("--allow-cidr=10.0.0.0/8,172.16.0.0/12,{PROBED_RANGE}");
    world.in_parallel(0..services, async |index| world.create(subject(index)).await);
    let mut mirroring = start_ours(world, &[&kubeconfig]);
    world.sightings.await_slices(world.services + services);
    mirroring.terminate();

    for (phase, handler) in [
        ("no probes", None),
        ("TCP probes", Some("tcpSocket")),
        ("HTTP probes", Some("httpGet")),
    ] {
        progress(phase);
        let probe =
            handler.map(|kind| json!({kind: {"port": TARGET_PORT}, "periodSeconds": PERIOD.as_secs()}).to_string());
        let patch = json!({"metadata": {"annotations": {"endpointslice-mirror/probe": probe}}});
        world.in_parallel(0..services, async |index| {
            world.write("PATCH", "services", subject(index), patch.clone()).await
        });
        world.settle();
        let (writes, probes) = (world.sightings.writes(), probes_so_far());
        let mut process = start_ours(
            world,
            &[&kubeconfig, &allowed, &format!("--probes={}", probe.is_some())],
        );
        world
            .sightings
            .latency(&RUNTIME.block_on(update(world, Subject::mirrored(0))));
        eventually("a round of probes", || {
            probe.is_none() || probes_so_far() - probes >= services * ADDRESSES
        });
        await_idle(world.server_id());

        let (started, cpu, probes) = (Instant::now(), cpu_seconds(process.id()), probes_so_far());
        sleep(2 * PERIOD);
        let seconds = started.elapsed().as_secs_f64();
        let mut note = |measure: &str, value: f64| figures.note(&format!("{phase}: {measure}"), value);
        note("share of a core %", 100.0 * (cpu_seconds(process.id()) - cpu) / seconds);
        note("probes a second", (probes_so_far() - probes) as f64 / seconds);
        // One is for the change that showed the caches to be full.
        note(
            "writes while nothing changes",
            (world.sightings.writes() - writes - 1) as f64,
        );
        let latencies = paced_updates(world, updates, 1, false);
        note("peak memory MiB", mebibytes(&process, "VmHWM"));
        figures.note_latencies(phase, &latencies);
        process.terminate();
    }
    figures
}

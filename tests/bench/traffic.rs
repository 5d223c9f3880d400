//! What takes a relay to measure. A relay costs time and CPU, so these phases stand apart from the race.

use crate::{
    contender::{Contender, await_idle, mebibytes},
    race::{bystander_updates, update},
    report::Figures,
    rig::{HttpRelay, Process, RUNTIME, TcpRelay, Treatment, within},
    subject::Subject,
    world::World,
};
use serde_json::json;
use std::time::{Duration, Instant};

const MEGABYTE: f64 = 1e6;
const RESOURCES: [&str; 3] = ["services", "endpoints", "endpointslices"];

/// Returns when a change has been mirrored and the process is idle.
fn catch_up(world: &World, process: &Process) {
    world
        .sightings
        .latency(&RUNTIME.block_on(update(world, Subject::mirrored(0))));
    await_idle(process.id());
}

/// On the wire, so with TLS and any compression.
pub fn bytes_received(world: &World, contender: Contender) -> Figures {
    let (mut figures, relay) = (Figures::default(), TcpRelay::start(world.plane.port, false));
    let mut process = contender
        .start_at(world, &format!("https://127.0.0.1:{}", relay.port))
        .unwrap();
    catch_up(world, &process);
    let after_start = relay.received();
    figures.note("restart: received MB", after_start as f64 / MEGABYTE);
    if world.bystanders >= 1000 {
        bystander_updates(world, 1000);
        catch_up(world, &process);
        figures.note(
            "1,000 bystander updates: received MB",
            (relay.received() - after_start) as f64 / MEGABYTE,
        );
    }
    process.terminate();
    figures
}

/// All three watches expire at once.
pub fn relist(world: &World) -> Figures {
    let (mut figures, relay) = (Figures::default(), HttpRelay::start(&world.plane));
    let mut process = Contender::Ours.start_at(world, &relay.url).unwrap();
    catch_up(world, &process);
    let before = mebibytes(&process, "VmHWM");
    let mut unexpired = RESOURCES.map(|resource| format!("/{resource}?&watch")).to_vec();
    relay.rule(move |request| {
        match unexpired
            .extract_if(.., |watch| request.contains(watch.as_str()))
            .next()
        {
            Some(_) => Treatment::Answer(
                200,
                json!({"type": "ERROR", "object": {"code": 410, "message": "too old"}}),
            ),
            None => Treatment::Pass,
        }
    });
    relay.end_watches();
    for resource in RESOURCES {
        process.await_log(&format!("requests work again resource={resource:?}"));
    }
    catch_up(world, &process);
    figures.note(
        "relist: added to peak memory %",
        100.0 * (mebibytes(&process, "VmHWM") / before - 1.0),
    );
    process.terminate();
    figures
}

/// The server ends each request after 60 s, which a large list does not fit into over such a link.
pub fn slow_link(world: &World, round_trip: Duration) -> Figures {
    let relay = TcpRelay::with_delay(world.plane.port, round_trip);
    let started = Instant::now();
    let mut process = Contender::Ours
        .start_at(world, &format!("https://127.0.0.1:{}", relay.port))
        .unwrap();
    within(Duration::from_secs(900), "the caches", || {
        let log = process.log();
        if log.contains("caches are synced") {
            Ok(())
        } else {
            Err(log)
        }
    });
    let mut figures = Figures::default();
    figures.note("slow link: time to fill the caches s", started.elapsed().as_secs_f64());
    figures.note("slow link: received MB", relay.received() as f64 / MEGABYTE);
    figures.note("slow link: peak memory MiB", mebibytes(&process, "VmHWM"));
    let broken = process.log().matches("requests are failing").count();
    figures.note("slow link: lists that broke off", broken as f64);
    process.terminate();
    figures
}

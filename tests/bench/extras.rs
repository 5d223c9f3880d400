//! What is measured of ours alone.

use crate::{
    contender::{Contender, await_idle, mebibytes},
    progress,
    race::update,
    report::{Figures, quantile},
    rig::{Fate, Process, RUNTIME, TcpRelay, eventually, eventually_eq},
    sightings::Sent,
    subject::{Kind, Subject},
    world::World,
};
use std::time::{Duration, Instant};

/// The faults take half a minute, whatever the size.
pub fn run(world: &World, with_faults: bool) -> Figures {
    let mut figures = Figures::default();
    let mut leader = live_change_during_start(world, &mut figures);

    let relay = TcpRelay::start(world.plane.port, false);
    let mut standby = Contender::Ours
        .start_at(world, &format!("https://127.0.0.1:{}", relay.port))
        .unwrap();
    standby.await_log("caches are synced");
    await_idle(world.server_id());
    let signalled = Instant::now();
    leader.signal("TERM");
    leader.await_log("stopping");
    let sent = RUNTIME.block_on(update(world, Subject::mirrored(1)));
    figures.note(
        "from SIGTERM to the standby mirroring a change ms",
        world.sightings.latency(&Sent { at: signalled, ..sent }),
    );
    leader.wait();

    one_address_among_many(world, &mut figures);
    if with_faults {
        let mut time_to_mirror = |measure: &str, at: Instant| {
            let sent = RUNTIME.block_on(update(world, Subject::mirrored(2)));
            figures.note(measure, world.sightings.latency(&Sent { at, ..sent }) / 1000.0);
        };
        let silenced = Instant::now();
        relay.afflict(Fate::Silent);
        time_to_mirror("from a silent connection to mirroring a change s", silenced);
        let mut next = Contender::Ours.start(world).unwrap();
        next.await_log("caches are synced");
        standby.kill();
        time_to_mirror("from SIGKILL to the standby mirroring a change s", Instant::now());
        next.terminate();
    } else {
        standby.terminate();
    }
    figures
}

fn live_change_during_start(world: &World, figures: &mut Figures) -> Process {
    world.delete_mirrored_slices();
    let process = Contender::Ours.start(world).unwrap();
    world.sightings.await_slices(1);
    // Each namespace's backlog is worked off in the order of the names, so these would come last.
    let mut indices: Vec<usize> = (0..world.services).collect();
    indices.sort_by_cached_key(|index| Subject::mirrored(*index).name());
    let late = indices.into_iter().rev().take(20);
    let latency = |index| {
        world
            .sightings
            .latency(&RUNTIME.block_on(update(world, Subject::mirrored(index))))
    };
    let latencies: Vec<f64> = late.map(latency).collect();
    figures.note(
        "live change during a start from nothing: slowest of 20 ms",
        quantile(&latencies, 1.0),
    );
    figures.note(
        "live change during a start from nothing: backlog left %",
        100.0 - 100.0 * world.sightings.slices() as f64 / world.services as f64,
    );
    world.sightings.await_slices(world.services);
    process
}

fn one_address_among_many(world: &World, figures: &mut Figures) {
    let subject = Subject {
        kind: Kind::Large,
        index: 0,
    };
    RUNTIME.block_on(async {
        world.write("POST", "services", subject, subject.service()).await;
        world
            .write("POST", "endpoints", subject, subject.endpoints_of_size(0, 10_000))
            .await;
    });
    world.sightings.await_slices(world.services + 10);
    let (before, mark, at) = (world.sightings.writes(), world.next_mark(), Instant::now());
    RUNTIME.block_on(world.write("PUT", "endpoints", subject, subject.endpoints_of_size(mark, 10_000)));
    world.sightings.latency(&Sent { subject, mark, at });
    await_idle(world.server_id());
    figures.note(
        "one changed address among 10,000: writes",
        (world.sightings.writes() - before) as f64,
    );
    RUNTIME.block_on(world.delete(subject));
    eventually_eq(|| world.sightings.slices(), world.services);
}

/// Creates and deletes Services in waves, never using a name twice.
pub fn soak(world: &World, seconds: u64) -> Figures {
    const WAVE: usize = 100;
    const WAVE_PERIOD: Duration = Duration::from_secs(4);
    let mut process = Contender::Ours.start(world).unwrap();
    world.sightings.await_slices(world.services);
    let (started, mut samples) = (Instant::now(), Vec::new());
    while started.elapsed().as_secs() < seconds {
        let wave = samples.len() * WAVE..(samples.len() + 1) * WAVE;
        world.in_parallel(wave.clone(), async |index| {
            world
                .create(Subject {
                    kind: Kind::Passing,
                    index,
                })
                .await
        });
        world.sightings.await_slices(world.services + WAVE);
        world.in_parallel(wave, async |index| {
            world
                .delete(Subject {
                    kind: Kind::Passing,
                    index,
                })
                .await
        });
        eventually("a wave to go", || world.sightings.slices() == world.services);
        samples.push(mebibytes(&process, "VmRSS"));
        if samples.len() % 15 == 0 {
            progress(&format!(
                "soak: {} Services came and went, {:.1} MiB",
                samples.len() * WAVE,
                samples[samples.len() - 1]
            ));
        }
        std::thread::sleep((WAVE_PERIOD * samples.len() as u32).saturating_sub(started.elapsed()));
    }
    process.terminate();
    let mut figures = Figures::default();
    figures.note("soak: Services created and deleted", (samples.len() * WAVE) as f64);
    for (moment, tenths) in [("after a tenth", 1), ("halfway", 5), ("at the end", 10)] {
        figures.note(
            &format!("soak: memory {moment} MiB"),
            samples[(samples.len() - 1) * tenths / 10],
        );
    }
    figures
}

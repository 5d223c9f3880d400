//! Counts the instructions of an update under callgrind. Unlike a clock, that does not depend on what else is running.

use crate::{
    progress,
    report::Figures,
    rig::{Process, RUNTIME, Scratch, eventually_eq, program, within},
    sightings::Sent,
    subject::{ADDRESSES, Kind, Subject},
    world::World,
};
use std::{
    fs,
    path::Path,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

/// The addresses of a Service, and how many of its updates are counted.
const SIZES: [(usize, usize); 4] = [(ADDRESSES, 200), (100, 50), (1000, 10), (10_000, 5)];
/// Each update is worked off before the next is sent, so that no two share a system call or a reconcile.
const PAUSE: Duration = Duration::from_millis(20);
/// callgrind makes a program about fifty times slower.
const PATIENCE: Duration = Duration::from_secs(600);

/// With `profiles`, callgrind's output for each size is kept in that directory.
pub fn run(world: &World, profiles: Option<&Path>) -> Figures {
    progress("counting instructions");
    let scratch = Scratch::new();
    let mut process = start_under_callgrind(world, &scratch.path("profile"));
    within(PATIENCE, "the caches", || {
        process.log().contains("caches are synced").then_some(()).ok_or("no")
    });
    world.sightings.await_slices(world.services);

    let mut figures = Figures::default();
    for (index, (addresses, updates)) in SIZES.into_iter().enumerate() {
        let subject = Subject {
            kind: Kind::Large,
            index: addresses,
        };
        RUNTIME.block_on(world.write("POST", "services", subject, subject.service()));
        write_and_wait(world, "POST", subject, addresses);
        world.sightings.await_slices(world.services + addresses.div_ceil(1000));
        write_and_wait(world, "PUT", subject, addresses);

        tell_callgrind(&process, "zero");
        for _ in 0..updates {
            write_and_wait(world, "PUT", subject, addresses);
        }
        tell_callgrind(&process, "dump");

        let profile = scratch.path(&format!("profile.{}", index + 1));
        let thousands = total_in(&profile) / updates as f64 / 1000.0;
        figures.note(
            &format!("one update among {addresses:>5} addresses: 1,000 instructions"),
            thousands,
        );
        if let Some(directory) = profiles {
            fs::create_dir_all(directory).unwrap();
            fs::copy(profile, directory.join(format!("callgrind.{addresses}"))).unwrap();
        }
        RUNTIME.block_on(world.delete(subject));
        eventually_eq(|| world.sightings.slices(), world.services);
    }
    process.kill();
    figures
}

/// Without an election, as renewals go by the clock.
fn start_under_callgrind(world: &World, output: &str) -> Process {
    let mut valgrind = Command::new(program("valgrind"));
    valgrind
        .args(["--tool=callgrind", &format!("--callgrind-out-file={output}")])
        .arg(&world.binary)
        .args(["--leader-elect=false", "--secure-port=0", "--kubeconfig"])
        .arg(world.plane.kubeconfig("ours"))
        .args(&world.flags);
    Process::of(&mut valgrind)
}

fn write_and_wait(world: &World, method: &str, subject: Subject, addresses: usize) {
    let mark = world.next_mark();
    let at = Instant::now();
    RUNTIME.block_on(world.write(method, "endpoints", subject, subject.endpoints_of_size(mark, addresses)));
    world.sightings.latency(&Sent { subject, mark, at });
    // The controller gets its reply when we see the slice, and has more to do with it the larger it is.
    sleep(PAUSE * (1 + addresses as u32 / 100));
}

fn tell_callgrind(process: &Process, command: &str) {
    let mut vgdb = Command::new(program("vgdb"));
    let output = vgdb
        .args([&format!("--pid={}", process.id()), command])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn total_in(profile: &str) -> f64 {
    let text = fs::read_to_string(profile).unwrap();
    let total = text.lines().find_map(|line| line.strip_prefix("totals: "));
    total.expect("callgrind's output has no total").parse().unwrap()
}

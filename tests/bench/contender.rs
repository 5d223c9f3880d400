//! Who is measured, and what a process has cost.

use crate::{
    rig::{Process, UNTHROTTLED, free_port},
    world::World,
};
use std::{fs, thread::sleep, time::Duration};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Contender {
    /// No controller: the benchmark makes the same writes directly
    Floor,
    /// With its rate limit lifted and 50 workers
    BuiltIn,
    Ours,
    BuiltInDefaults,
}

impl Contender {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).unwrap().get_name().into()
    }

    pub fn start(self, world: &World) -> Option<Process> {
        match self {
            Self::Floor => None,
            Self::BuiltIn => Some(world.plane.built_in(&UNTHROTTLED)),
            Self::BuiltInDefaults => Some(world.plane.built_in(&[])),
            Self::Ours => Some(start_ours(world, &world.plane.kubeconfig("ours"))),
        }
    }
}

/// On its defaults, with leader election and HTTPS, but on a free loopback port.
pub fn start_ours(world: &World, kubeconfig: &str) -> Process {
    let port = free_port().to_string();
    Process::spawn(&world.binary, ["--kubeconfig", kubeconfig, "--bind-address=127.0.0.1", "--secure-port", &port])
}

pub fn cpu_seconds(process_id: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

/// `field` is `VmHWM` for the peak of resident memory, and `VmRSS` for the present.
pub fn mebibytes(process: &Process, field: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Waits for half a second in which the process uses at most a tenth of a core.
pub fn await_idle(process_id: u32) {
    loop {
        let before = cpu_seconds(process_id);
        sleep(Duration::from_millis(500));
        if cpu_seconds(process_id) - before <= 0.05 {
            return;
        }
    }
}

//! Drives real engines against a model of the API server, on virtual time. A seed decides every
//! reordering, delay, loss, relist, crash and change of leader.

mod judge;
mod replica;
mod scenes;
mod schedule;
mod server;
mod user;

use schedule::Schedule;

#[test]
fn every_schedule_keeps_the_invariants_and_converges() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (first, count) = (setting("FIRST_SEED", 0), setting("SCHEDULES", 2000));
    let mut writes = 0;
    for seed in first..first + count {
        match std::panic::catch_unwind(|| Schedule::new(seed, count == 1).run()) {
            Ok(applied) => writes += applied,
            Err(_) => panic!("seed {seed} failed; trace it with: hack/simulate.sh 1 {seed}"),
        }
    }
    println!("{count} schedules passed, with {writes} writes");
    assert!(writes >= count || count < 100, "the schedules hardly do anything");
}

//! Drives real engines against a model of the API server, on virtual time. A seed decides every
//! reordering, delay, loss, relist, crash and change of leader.

mod intent;
mod judge;
mod mix;
mod replica;
mod scenes;
mod schedule;
mod server;
mod user;

use schedule::Schedule;
use std::panic::catch_unwind;

#[test]
fn every_schedule_keeps_the_invariants_and_converges() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let (first, count) = (setting("FIRST_SEED", 0), setting("SCHEDULES", 1000));
    let outcomes = (first..first + count).map(|seed| (seed, catch_unwind(|| Schedule::new(seed, count == 1).run())));
    let writes: u64 = outcomes
        .map(|(seed, writes)| {
            writes.unwrap_or_else(|_| panic!("seed {seed} failed; trace it with: hack/simulate.sh 1 {seed}"))
        })
        .sum();
    println!("{count} schedules passed, with {writes} writes");
    assert!(writes >= count || count < 100, "the schedules hardly do anything");
}

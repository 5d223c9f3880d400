//! The loop that feeds the engine and sends its requests.

use super::{
    informers::{Informers, Scopes},
    reporter::Reporter,
};
use crate::{
    api::{Client, EventSink, SliceApi, send_events},
    core::{
        engine::{Engine, Step, WorkerSettings},
        mirror::Rules,
    },
    election::{LeaderState, WriteFence},
    telemetry::Telemetry,
};
use anyhow::{Result, bail};
use futures::{StreamExt, stream::FuturesUnordered};
use std::{
    convert::Infallible,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::{
    sync::watch,
    task::{JoinSet, yield_now},
    time::{MissedTickBehavior, interval, sleep_until},
};

/// How long syncs that have begun may go on after a signal.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
/// Syncs with nothing to write never wait, so after this many the loop looks for live changes.
const STEPS_PER_TURN: usize = 64;
const TICK: Duration = Duration::from_secs(1);

pub struct Mirroring {
    pub client: Client,
    pub rules: Arc<Rules>,
    pub namespace: Option<String>,
    pub workers: WorkerSettings,
    pub leader_state: watch::Receiver<LeaderState>,
    pub telemetry: Arc<Telemetry>,
}

impl Mirroring {
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let Self { client, rules, namespace, workers, mut leader_state, telemetry } = self;
        let mut tasks: JoinSet<Infallible> = JoinSet::new();
        let mut informers =
            Informers::spawn(Scopes::new(&rules, namespace.as_deref()), &client, &telemetry, &mut tasks);
        let (events, pending_events) = EventSink::new(telemetry.metrics.events_dropped.clone());
        tasks.spawn(send_events(client.clone(), pending_events, telemetry.metrics.events_dropped.clone()));

        let api = &SliceApi { client, manager: rules.manager(), fence: WriteFence(leader_state.clone()) };
        let mut engine = Engine::new(rules, workers, fastrand::Rng::new());
        let mut reporter = Reporter::new(telemetry.clone(), events);
        let mut in_flight = FuturesUnordered::new();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut shutdown = pin!(shutdown);
        let mut drain_until: Option<Instant> = None;
        let mut last_state = LeaderState::Undecided;
        leader_state.mark_changed();
        loop {
            let mut steps = 0;
            while steps < STEPS_PER_TURN {
                match engine.step(Instant::now()) {
                    Step::Send(job) => in_flight.push(async move { (api.execute(job.key(), &job.request).await, job) }),
                    Step::Finished => steps += 1,
                    Step::Idle => break,
                }
            }
            reporter.report(&mut engine);
            if drain_until.is_some_and(|until| in_flight.is_empty() || Instant::now() >= until) {
                return Ok(());
            }
            let wake = drain_until.or(engine.next_wake());
            let leads = matches!(last_state, LeaderState::Leading { .. });
            tokio::select! {
                Some((result, job)) = in_flight.next() => engine.complete(*job, result, Instant::now()),
                Some(first) = informers.observations.recv() => {
                    let (now, receiver) = (Instant::now(), &mut informers.observations);
                    let waiting = std::iter::from_fn(|| receiver.try_recv().ok());
                    [first].into_iter().chain(waiting).for_each(|observation| engine.observe(observation, now));
                }
                Ok(()) = leader_state.changed(), if !leads && drain_until.is_none() => {
                    let new = *leader_state.borrow_and_update();
                    if matches!(new, LeaderState::Leading { .. }) {
                        engine.lead(Instant::now());
                        telemetry.metrics.leading.set(1);
                        if last_state == LeaderState::Standby {
                            informers.relist_slices.notify_one();
                        }
                    }
                    // Listing after the first round of the election spares a sole replica a second list.
                    if new != LeaderState::Undecided {
                        informers.start.open();
                    }
                    last_state = new;
                }
                () = &mut shutdown, if drain_until.is_none() => {
                    tracing::info!("stopping");
                    engine.drain();
                    drain_until = Some(Instant::now() + DRAIN_TIMEOUT);
                }
                _ = ticks.tick() => reporter.tick(&mut engine),
                () = sleep_until(wake.unwrap_or_else(Instant::now).into()), if wake.is_some() => {}
                () = yield_now(), if steps == STEPS_PER_TURN => {}
                _ = tasks.join_next() => bail!("an informer or the Event sender ended"),
            }
        }
    }
}

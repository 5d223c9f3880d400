//! One run: storms of seeded faults, each followed by a calm in which everything must converge.

use super::{
    intent::FLAKY_ADDRESS,
    judge::{Applied, Judge},
    mix::{Action, random_mix, random_rules},
    network::{Breakage, Dns},
    replica::{RESOURCES, Replica},
    server::{Resource, Server},
    user::User,
};
use crate::core::{
    engine::{Failure, FailureKind, Job, Polled, Reply, Request},
    mirror::Rules,
    model::{Key, Slice},
    queue::Priority,
};
use fastrand::Rng;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

/// Storms are short, because a later change tends to mend what a fault has left behind.
const STORM_STEPS: usize = 150;
const STORMS: usize = 6;
const CALM_ROUNDS: usize = 4000;
const LONGEST_CHECK_INTERVAL: Duration = Duration::from_secs(10);
const LEADER: usize = 0;
const STANDBY: usize = 1;
/// A leader that has lost the Lease and goes on writing, as it would with a broken clock.
const FORMER_LEADER: usize = 2;

/// A request on its way to the server or back.
struct Flight {
    sender: u64,
    key: Key,
    request: Request,
    reconcile_started: Instant,
    known_slices: Vec<Arc<Slice>>,
    inputs_were_unwatched: bool,
    /// `None` once the sender has stopped waiting.
    job: Option<Box<Job>>,
    result: Option<Result<Reply, Failure>>,
}

pub struct Schedule {
    rng: Rng,
    now: Instant,
    trace: bool,
    rules: Arc<Rules>,
    server: Server,
    snapshot: Option<Server>,
    replicas: Vec<Replica>,
    flights: Vec<Flight>,
    /// Requests whose sender has stopped waiting. They may still arrive, much later.
    strays: Vec<Flight>,
    /// Replies that are slow, so that the watches overtake them.
    delayed: Vec<Flight>,
    /// Since the last calm, nobody but this leader has changed a slice.
    is_sole_writer: bool,
    keys: Vec<Key>,
    judge: Judge,
    writes: u64,
}

impl Schedule {
    pub fn new(seed: u64, trace: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let rules = Arc::new(random_rules(&mut rng));
        Self {
            now: Instant::now(),
            trace,
            server: Server::new(&rules, rng.u8(..5) == 0),
            snapshot: None,
            replicas: vec![Replica::new(&rules, &mut rng), Replica::new(&rules, &mut rng)],
            flights: Vec::new(),
            strays: Vec::new(),
            delayed: Vec::new(),
            is_sole_writer: true,
            keys: Vec::from_iter((0..rng.usize(1..3)).map(|index| Key::new("ns", &format!("service-{index}")))),
            judge: Judge::new(rules.clone()),
            writes: 0,
            rules,
            rng,
        }
    }

    /// Returns how many writes were applied.
    pub fn run(mut self) -> u64 {
        self.note(|| format!("{:?}", self.rules));
        self.replicas[LEADER].lead(self.now);
        self.keys
            .clone()
            .iter()
            .for_each(|key| self.edit(key, |user| user.create()));
        for _ in 0..STORMS {
            let mix = random_mix(&self.rules, &mut self.rng);
            for _ in 0..STORM_STEPS {
                let action = mix[self.rng.usize(..mix.len())];
                self.act(action);
            }
            if self.server.namespace_is_terminating {
                self.keys
                    .clone()
                    .iter()
                    .for_each(|key| self.edit(key, |user| user.delete_all()));
            }
            self.calm();
            self.server.namespace_is_terminating = false;
            // The backoff from a competing writer would otherwise sit out the next storm.
            self.now += Duration::from_secs(60);
        }
        self.check_at_rest();
        self.writes
    }

    fn check_at_rest(&mut self) {
        let writes = self.writes;
        for key in &self.keys {
            self.replicas[LEADER]
                .engine
                .queue()
                .add(key.clone(), Priority::Backlog, Duration::ZERO, self.now);
        }
        self.calm();
        assert_eq!(self.writes, writes, "a reconcile of a converged Service wrote");
        let gauges = self.replicas[LEADER]
            .engine
            .gauges(self.now + Duration::from_secs(3600));
        let live = self
            .keys
            .iter()
            .flat_map(|key| self.server.slices_of(key))
            .filter(|slice| !slice.terminating);
        assert_eq!(
            (gauges.tally.slices as usize, gauges.failing),
            (live.count(), Default::default()),
            "wrong gauges"
        );
    }

    fn act(&mut self, action: Action) {
        self.now += Duration::from_millis(1);
        let (now, index) = (self.now, self.rng.usize(..self.replicas.len()));
        let flight = (!self.flights.is_empty()).then(|| self.rng.usize(..self.flights.len()));
        let [key, other] = [(); 2].map(|()| self.rng.choice(&self.keys).unwrap().clone());
        let resource = RESOURCES[self.rng.choice([0, 1, 1, 2, 2, 2, 3]).unwrap()];
        if !matches!(action, Action::Work | Action::Feed(_) | Action::Deliver | Action::Wait) {
            self.note(|| format!("{action:?} ({key}, {resource:?} of {})", self.replicas[index].id % 100));
        }
        let replica = &mut self.replicas[index];
        match (action, flight) {
            (Action::Work, _) => _ = self.work(if index == STANDBY { LEADER } else { index }),
            (Action::Feed(resource), _) => _ = replica.advance_feed(resource, &self.server, now),
            (Action::CatchUp, _) => self.catch_up(index, &[resource]),
            (Action::Deliver, Some(flight)) => self.deliver(flight),
            (Action::Wait, _) => self.wait(),
            (Action::DelayReply, _) => self
                .delayed
                .extend(self.flights.extract_if(.., |flight| flight.result.is_some())),
            (Action::Edit, _) => self.edit(&key, |user| user.edit()),
            (Action::EditNode, _) => self.user(&key).edit_node(),
            (Action::EditDns, _) => self.user(&key).edit_dns(),
            (Action::BreakNetwork, _) => self.user(&key).break_network(),
            (Action::CheckBackends, _) => _ = replica.run_checks_at_once(&self.server.network, now),
            (Action::Tamper, _) => self.change_slices(&key, |user| user.tamper(&other)),
            (Action::BuiltIn, _) => self.change_slices(&key, |user| user.run_built_in()),
            (Action::Reject | Action::LoseReply | Action::Abandon, Some(flight)) => self.fail(flight, action),
            (Action::Forbid, _) => {
                self.server.forbidden = self.rng.choice(["", "", "create", "update", "delete"]).unwrap()
            }
            (Action::TerminateNamespace, _) => self.server.namespace_is_terminating = true,
            (Action::Stall | Action::InterruptFeed, _) => {
                replica.stalled_until[resource as usize] = Some(now + Duration::from_millis(self.rng.u64(..2000)));
                if matches!(action, Action::InterruptFeed) {
                    replica.interrupt_feed(resource, now);
                }
            }
            (Action::BreakFeed, _) => replica.break_feed(resource, now),
            (Action::Crash | Action::Depose, _) => self.change_leader(action),
            (Action::FlapAndCrash, _) => self.flap_and_crash(&key),
            (Action::Restore, _) => self.restore(),
            (Action::Deliver | Action::Reject | Action::LoseReply | Action::Abandon, None) => {}
        }
    }

    fn note(&self, line: impl FnOnce() -> String) {
        if self.trace {
            println!("{}", line());
        }
    }

    fn user<'a>(&'a mut self, key: &'a Key) -> User<'a> {
        User {
            server: &mut self.server,
            rules: &self.rules,
            rng: &mut self.rng,
            key,
        }
    }

    fn edit(&mut self, key: &Key, change: impl FnOnce(&mut User<'_>)) {
        change(&mut self.user(key));
        self.judge.note_inputs(&self.server, key, self.now);
        self.note(|| format!("  {}", self.judge.describe(key)));
    }

    fn change_slices(&mut self, key: &Key, change: impl FnOnce(&mut User<'_>)) {
        let before = self.server.all_slices_of(key);
        change(&mut self.user(key));
        self.is_sole_writer = false;
        self.judge.note_outsider(&self.server, key, &before, self.now);
    }

    /// Returns whether the replica did anything.
    fn work(&mut self, index: usize) -> bool {
        let replica = &mut self.replicas[index];
        let polled = replica.engine.poll_request(self.now);
        replica.follow_notices(self.now);
        let Polled::Send(job) = polled else {
            return matches!(polled, Polled::Finished);
        };
        assert!(
            replica.has_listed_all(&self.rules),
            "worked before every list was complete"
        );
        if let Request::Write(write) = &job.request {
            self.judge.check_request(replica.id, write);
        }
        self.flights.push(Flight {
            sender: replica.id,
            key: job.key().clone(),
            request: job.request.clone(),
            reconcile_started: job.reconcile.started,
            known_slices: replica.engine.cache.slices(job.key()),
            inputs_were_unwatched: replica
                .unwatched_since
                .iter()
                .flatten()
                .any(|since| *since < job.reconcile.started),
            job: Some(job),
            result: None,
        });
        true
    }

    fn wait(&mut self) {
        self.now += Duration::from_millis(self.rng.u64(..400));
        if !self.strays.is_empty() && self.rng.u8(..3) == 0 {
            let stray = self.strays.swap_remove(self.rng.usize(..self.strays.len()));
            let _ = self.serve(&stray);
        }
    }

    fn deliver(&mut self, index: usize) {
        let mut flight = self.flights.swap_remove(index);
        match flight.result.take() {
            Some(result) => self.answer(&mut flight, result),
            None => {
                flight.result = Some(self.serve(&flight));
                self.flights.push(flight);
            }
        }
    }

    fn serve(&mut self, flight: &Flight) -> Result<Reply, Failure> {
        let Flight {
            key,
            request,
            reconcile_started,
            known_slices,
            ..
        } = flight;
        let is_late = flight.job.is_none() || flight.sender != self.replicas[LEADER].id;
        let before = self.server.all_slices_of(key);
        let result = self.server.serve(key, request, self.rng.u64(..));
        self.note(|| {
            let what = match request {
                Request::Write(write) | Request::DryRun(write) => format!("{} {}", write.verb(), write.slice_name()),
                read => format!("{read:?}"),
            };
            let failure = result.as_ref().err().map(|failure| failure.kind);
            format!(
                "  {} {key}: {what}, late: {is_late}, failure: {failure:?}",
                flight.sender % 100
            )
        });
        let applied = Applied {
            sender: flight.sender,
            key,
            reconcile_started: *reconcile_started,
            known_slices,
            inputs_were_unwatched: flight.inputs_were_unwatched,
            before: &before,
            now: self.now,
        };
        match request {
            _ if result.is_err() => return result,
            Request::Write(_) if is_late => {
                self.is_sole_writer = false;
                self.judge.note_outsider(&self.server, key, &before, self.now);
            }
            Request::Write(write) => self.judge.check_write(&self.server, write, &applied),
            Request::LabelEndpoints { .. } => {
                if !is_late {
                    self.judge.check_labelling(&self.server, &applied);
                }
                self.judge.note_inputs(&self.server, key, self.now);
            }
            _ => return result,
        }
        self.writes += 1;
        result
    }

    fn answer(&mut self, flight: &mut Flight, result: Result<Reply, Failure>) {
        let sender = self.replicas.iter_mut().find(|replica| replica.id == flight.sender);
        if let (Some(replica), Some(job)) = (sender, flight.job.take()) {
            if let (Request::Write(write), Ok(_)) = (&flight.request, &result) {
                self.judge.note_reply(&self.server, replica.id, write);
            }
            replica.engine.handle_reply(*job, result, self.now);
        }
    }

    fn fail(&mut self, index: usize, action: Action) {
        use FailureKind::*;
        let mut flight = self.flights.swap_remove(index);
        let unserved = flight.result.is_none();
        let kinds: &[FailureKind] = match action {
            Action::Reject if unserved => &[Throttled, ServerError, Refused, Forbidden, Conflict],
            _ => &[Unanswered, ServerError],
        };
        if unserved && matches!(action, Action::LoseReply) {
            let _ = self.serve(&flight);
        }
        let kind = *self.rng.choice(kinds).unwrap();
        self.note(|| format!("  {} {}: {kind:?}", flight.sender % 100, flight.key));
        self.answer(&mut flight, Err(Failure::new(kind, "injected")));
        if unserved && matches!(action, Action::Abandon) {
            self.strays.push(flight);
        }
    }

    fn change_leader(&mut self, action: Action) {
        self.is_sole_writer = false;
        self.replicas.truncate(FORMER_LEADER);
        let former = self.replicas.remove(LEADER);
        self.replicas[LEADER].lead(self.now);
        self.replicas.push(Replica::new(&self.rules, &mut self.rng));
        if matches!(action, Action::Depose) {
            self.replicas.push(former);
        } else if self.rng.bool() {
            self.flights.clear();
        }
    }

    /// The leader mirrors a change and its undoing, and dies. Its successor has seen neither, so it finds
    /// nothing to write, and only then hears of the change.
    fn flap_and_crash(&mut self, key: &Key) {
        self.catch_up(STANDBY, &RESOURCES);
        self.edit(key, |user| user.rewrite_endpoints());
        self.work_off(&RESOURCES);
        self.edit(key, |user| user.undo());
        self.work_off(&RESOURCES);
        self.change_leader(Action::Crash);
        self.work_off(&[Resource::Slices]);
    }

    fn catch_up(&mut self, index: usize, resources: &[Resource]) {
        let replica = &mut self.replicas[index];
        for &resource in resources {
            replica.stalled_until[resource as usize] = None;
            while replica.advance_feed(resource, &self.server, self.now) {}
        }
    }

    /// Lets the leader catch up on these resources, and do what is due without a fault.
    fn work_off(&mut self, resources: &[Resource]) {
        self.catch_up(LEADER, resources);
        while self.work(LEADER) || !self.flights.is_empty() {
            if !self.flights.is_empty() {
                self.deliver(0);
            }
        }
    }

    /// The API server is down meanwhile, which breaks every watch and loses the requests that it had not read.
    fn restore(&mut self) {
        let Some(snapshot) = self.snapshot.take() else {
            return self.snapshot = Some(self.server.clone());
        };
        let lost = std::mem::replace(&mut self.server, snapshot);
        self.is_sole_writer = false;
        self.strays.clear();
        for flight in &mut self.flights {
            flight
                .result
                .get_or_insert(Err(Failure::new(FailureKind::Unanswered, "restore")));
        }
        for replica in &mut self.replicas {
            RESOURCES
                .into_iter()
                .for_each(|resource| replica.break_feed(resource, self.now));
        }
        self.keys.iter().for_each(|key| {
            self.judge
                .note_restore(&self.server, key, &lost.all_slices_of(key), self.now)
        });
    }

    fn calm(&mut self) {
        self.note(|| "calm".into());
        // The standby stays, and falls behind.
        self.replicas.truncate(FORMER_LEADER);
        (self.replicas[LEADER].stalled_until, self.server.forbidden) = ([None; 4], "");
        self.server.network.dns = Dns::Up;
        self.server.network.broken = [((FLAKY_ADDRESS, 80).into(), Breakage::Refuses)].into();
        // The leader knows its own writes, and so need not wait for the watch to tell of them.
        if self.is_sole_writer && self.replicas[LEADER].engine.cache.slices_are_live() {
            self.converge(&[Resource::Services, Resource::Endpoints, Resource::Nodes]);
        }
        for stray in std::mem::take(&mut self.strays) {
            let _ = self.serve(&stray);
        }
        while self.replicas[LEADER].advance_feed(Resource::Slices, &self.server, self.now) {}
        self.converge(&RESOURCES);
        self.is_sole_writer = true;
    }

    fn converge(&mut self, watched: &[Resource]) {
        self.flights.append(&mut self.delayed);
        // Lookups and probes never end. So it is calm once all of them have run again and changed nothing.
        let mut has_checked = false;
        for _ in 0..CALM_ROUNDS {
            self.now += Duration::from_millis(1);
            let mut busy = self.work(LEADER) || !self.flights.is_empty();
            if !self.flights.is_empty() {
                let index = self.rng.usize(..self.flights.len());
                self.deliver(index);
            }
            let leader = &mut self.replicas[LEADER];
            watched
                .iter()
                .for_each(|resource| busy |= leader.advance_feed(*resource, &self.server, self.now));
            if busy {
                has_checked = false;
            } else if let Some(wake) = leader.engine.queue().next_due() {
                self.now = self.now.max(wake);
            } else if !has_checked {
                leader.run_checks_at_once(&self.server.network, self.now);
                if self.rules.reads_annotations() {
                    self.now += LONGEST_CHECK_INTERVAL;
                }
                leader.run_checks_at_once(&self.server.network, self.now);
                has_checked = true;
            } else if leader.engine.queue().depth() == 0 {
                for key in &self.keys {
                    self.judge.check_converged(&self.server, key);
                }
                return;
            }
        }
        panic!("the controller never comes to rest");
    }
}

//! One run: a storm of seeded faults, and then a calm in which everything must converge.

use super::{
    judge::Judge,
    replica::{RESOURCES, Replica},
    server::Server,
    user,
};
use crate::core::{
    engine::{Failure, FailureKind, Job, Polled, Reply, Request},
    mirror::Rules,
    model::Key,
    queue::Priority,
};
use fastrand::Rng;
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

const STORM_STEPS: usize = 900;
const CALM_ROUNDS: usize = 2000;
const LEADER: usize = 0;
const STANDBY: usize = 1;
/// A leader that has lost the Lease and goes on writing, as it would with a broken clock.
const FORMER_LEADER: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Action {
    Work,
    Feed(usize),
    Deliver,
    Wait,
    Create,
    Edit,
    Tamper,
    Reject,
    LoseReply,
    Abandon,
    Stall,
    BreakFeed,
    Crash,
    Depose,
    Restore,
}

/// A request on its way to the server or back.
struct Flight {
    sender: u64,
    key: Key,
    request: Request,
    sync_started: Instant,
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
    keys: Vec<Key>,
    judge: Judge,
    writes: u64,
}

impl Schedule {
    pub fn new(seed: u64, trace: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let rules = Arc::new(Rules { max_endpoints_per_slice: rng.choice([2, 1000]).unwrap(), ..Rules::default() });
        Self {
            now: Instant::now(),
            trace,
            server: Server::new(rng.u8(..5) == 0),
            snapshot: None,
            replicas: vec![Replica::new(&rules, &mut rng), Replica::new(&rules, &mut rng)],
            flights: Vec::new(),
            strays: Vec::new(),
            keys: Vec::new(),
            judge: Judge::default(),
            writes: 0,
            rules,
            rng,
        }
    }

    /// Returns how many writes were applied.
    pub fn run(mut self) -> u64 {
        self.replicas[LEADER].lead(self.now);
        self.act(Action::Create);
        let deck = self.deck();
        for _ in 0..STORM_STEPS {
            let action = deck[self.rng.usize(..deck.len())];
            self.act(action);
        }
        self.calm();
        self.keys.iter().for_each(|key| Judge::check_converged(&self.server, key));
        self.check_at_rest();
        let gauges = self.replicas[LEADER].engine.gauges(self.now + Duration::from_secs(3600));
        let live_slices =
            self.keys.iter().flat_map(|key| self.server.slices_of(key)).filter(|slice| !slice.terminating);
        assert_eq!(
            (gauges.tally.slices, gauges.failing),
            (live_slices.count() as u32, Default::default()),
            "the gauges are wrong"
        );
        self.writes
    }

    fn check_at_rest(&mut self) {
        let writes = self.writes;
        for key in &self.keys {
            self.replicas[LEADER].engine.queue().add(key.clone(), Priority::Backlog, Duration::ZERO, self.now);
        }
        self.calm();
        assert_eq!(self.writes, writes, "a sync of a converged Service wrote");
    }

    /// Each schedule has its own mix, in which some faults are absent and some watches lag far behind.
    fn deck(&mut self) -> Vec<Action> {
        let mut deck: Vec<Action> = Vec::new();
        let mut add = |action: Action, weights: &[usize]| deck.extend(vec![action; *self.rng.choice(weights).unwrap()]);
        add(Action::Work, &[120]);
        add(Action::Deliver, &[40, 160]);
        (0..RESOURCES.len()).for_each(|resource| add(Action::Feed(resource), &[20, 60, 150]));
        add(Action::Wait, &[20]);
        add(Action::Create, &[2]);
        add(Action::Edit, &[4, 20]);
        for fault in [Action::Tamper, Action::Reject, Action::LoseReply, Action::Abandon] {
            add(fault, &[0, 0, 0, 8, 40]);
        }
        add(Action::Stall, &[0, 4, 10]);
        for fault in [Action::BreakFeed, Action::Crash, Action::Depose, Action::Restore] {
            add(fault, &[0, 0, 0, 2, 5]);
        }
        deck
    }

    fn act(&mut self, action: Action) {
        self.now += Duration::from_millis(1);
        let replica = self.rng.usize(..self.replicas.len());
        let flight = (!self.flights.is_empty()).then(|| self.rng.usize(..self.flights.len()));
        if !matches!(action, Action::Work | Action::Feed(_) | Action::Deliver | Action::Wait) {
            self.note(|| format!("{action:?}"));
        }
        match (action, flight) {
            (Action::Work, _) => _ = self.work(if replica == STANDBY { LEADER } else { replica }),
            (Action::Feed(resource), _) => {
                _ = self.replicas[replica].advance_feed(RESOURCES[resource], &self.server, self.now)
            }
            (Action::Deliver, Some(index)) => self.deliver(index),
            (Action::Wait, _) => self.wait(),
            (Action::Create, _) if self.keys.len() < 4 => {
                let key = Key::new("ns", &format!("service-{}", self.keys.len()));
                user::create(&mut self.server, &key, &mut self.rng);
                self.keys.push(key);
            }
            (Action::Edit | Action::Tamper, _) => self.edit(action),
            (Action::Reject | Action::LoseReply | Action::Abandon, Some(index)) => self.fail(index, action),
            (Action::Stall, _) => {
                let until = self.now + Duration::from_secs(self.rng.u64(..5));
                self.replicas[replica].stalled_until[self.rng.choice([0, 1, 2, 2, 2]).unwrap()] = Some(until);
            }
            (Action::BreakFeed, _) => self.replicas[replica].break_feed(self.rng.choice(RESOURCES).unwrap(), self.now),
            (Action::Crash | Action::Depose, _) => self.change_leader(action),
            (Action::Restore, _) => self.restore(),
            _ => {}
        }
    }

    fn note(&self, line: impl FnOnce() -> String) {
        if self.trace {
            println!("{}", line());
        }
    }

    fn work(&mut self, index: usize) -> bool {
        let replica = &mut self.replicas[index];
        let step = replica.engine.poll_request(self.now);
        while replica.engine.poll_notice().is_some() {}
        let Polled::Send(job) = step else { return matches!(step, Polled::Finished) };
        let (key, request, sync_started) = (job.key().clone(), job.request.clone(), job.reconcile.started);
        self.flights.push(Flight { sender: replica.id, key, request, sync_started, job: Some(job), result: None });
        true
    }

    fn wait(&mut self) {
        self.now += Duration::from_millis(self.rng.u64(..400));
        if !self.strays.is_empty() && self.rng.u8(..3) == 0 {
            let stray = self.strays.swap_remove(self.rng.usize(..self.strays.len()));
            let _ = self.serve(&stray);
        }
    }

    /// Every second Service is left as it was created, so that the strictest checks apply to it.
    fn edit(&mut self, action: Action) {
        let mut pick = || self.keys[self.rng.usize(..self.keys.len()) & !1].clone();
        let (key, other) = (pick(), pick());
        if matches!(action, Action::Edit) {
            user::edit_input(&mut self.server, &key, &mut self.rng);
        } else if user::tamper(&mut self.server, &key, &other, &mut self.rng) {
            self.judge.planted.extend([key.clone(), other.clone()]);
            self.judge.edited.insert(other, self.now);
        }
        self.judge.edited.insert(key, self.now);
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
        let Flight { key, request, .. } = flight;
        let Request::Write(write) = request else {
            self.note(|| format!("  {} {key}: {request:?}", flight.sender % 100));
            return self.server.serve(key, request, 0);
        };
        let old = self.server.slices.get(&key.sibling(write.slice_name())).cloned();
        let result = self.server.serve(key, request, self.rng.u64(..));
        let failure = result.as_ref().err().map(|failure| failure.kind);
        self.note(|| format!("  {} {key}: {} {} {failure:?}", flight.sender % 100, write.verb(), write.slice_name()));
        if result.is_ok() {
            if flight.job.is_none() || flight.sender != self.replicas[LEADER].id {
                self.judge.written_late.insert(key.clone());
            }
            self.judge.check_write(&self.server, key, write, old.as_ref(), flight.sync_started);
            self.writes += 1;
        }
        result
    }

    fn answer(&mut self, flight: &mut Flight, result: Result<Reply, Failure>) {
        let sender = self.replicas.iter_mut().find(|replica| replica.id == flight.sender);
        if let (Some(replica), Some(job)) = (sender, flight.job.take()) {
            replica.engine.handle_reply(*job, result, self.now);
        }
    }

    fn fail(&mut self, index: usize, action: Action) {
        let mut flight = self.flights.swap_remove(index);
        let unserved = flight.result.is_none();
        let kinds: &[FailureKind] = match action {
            Action::Reject if unserved => {
                &[FailureKind::Throttled, FailureKind::ServerError, FailureKind::Refused, FailureKind::Conflict]
            }
            _ => &[FailureKind::Unanswered, FailureKind::ServerError],
        };
        if unserved && matches!(action, Action::LoseReply) {
            let _ = self.serve(&flight);
        }
        let kind = *self.rng.choice(kinds).unwrap();
        self.answer(&mut flight, Err(Failure::new(kind, "injected")));
        if unserved && matches!(action, Action::Abandon) {
            self.strays.push(flight);
        }
    }

    fn change_leader(&mut self, action: Action) {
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

    /// The API server is down meanwhile, which breaks every watch and loses the requests that it had not read.
    fn restore(&mut self) {
        let Some(snapshot) = self.snapshot.take() else { return self.snapshot = Some(self.server.clone()) };
        self.server = snapshot;
        self.strays.clear();
        for flight in &mut self.flights {
            flight.result.get_or_insert(Err(Failure::new(FailureKind::Unanswered, "restore")));
        }
        for replica in &mut self.replicas {
            RESOURCES.into_iter().for_each(|resource| replica.break_feed(resource, self.now));
        }
        self.judge.edited.values_mut().for_each(|edited| *edited = self.now);
    }

    fn calm(&mut self) {
        self.note(|| "calm".into());
        self.replicas.truncate(STANDBY);
        self.replicas[LEADER].stalled_until = [None; 3];
        for stray in std::mem::take(&mut self.strays) {
            let _ = self.serve(&stray);
        }
        for _ in 0..CALM_ROUNDS {
            self.now += Duration::from_millis(1);
            let mut busy = self.work(LEADER) || !self.flights.is_empty();
            if !self.flights.is_empty() {
                let index = self.rng.usize(..self.flights.len());
                self.deliver(index);
            }
            for resource in RESOURCES {
                busy |= self.replicas[LEADER].advance_feed(resource, &self.server, self.now);
            }
            match self.replicas[LEADER].engine.poll_timeout() {
                _ if busy => {}
                Some(wake) => self.now = wake,
                None => return,
            }
        }
        panic!("the controller never comes to rest");
    }
}

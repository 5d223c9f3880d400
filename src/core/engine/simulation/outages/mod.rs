//! The timed part of a schedule. The API server answers at once, while backends, DNS, slices and leaders fail,
//! and the judge holds the controller to the deadlines of the guarantee on readiness.

mod judge;
mod setup;

use super::{
    network::{Breakage, Dns, TTL},
    replica::{CHECK_SOCKETS, RESOURCES, Replica},
    server::Server,
};
use crate::core::{
    engine::{Failure, FailureKind, Polled, Reply, Request},
    mirror::Rules,
    model::{Address, AddressFields, Endpoint, Key, Service, Slice, Version, well_known::BACKEND_RECORD},
};
use fastrand::Rng;
use judge::{ReadinessJudge, Routes, TAKEOVER};
use serde_json::json;
use setup::{DeclaredName, HOLD, Mode, Setup};
use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

const EVENTS: usize = 6;

pub struct Outages {
    rng: Rng,
    now: Instant,
    start: Instant,
    trace: bool,
    rules: Arc<Rules>,
    server: Server,
    leader: Replica,
    /// The version of the server that the leader has seen.
    watched_version: Option<Version>,
    key: Key,
    setup: Setup,
    has_tenant: bool,
    /// The API server turns down this many of the next writes.
    failing_writes: u32,
    judge: ReadinessJudge,
}

impl Outages {
    pub fn new(seed: u64, trace: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut rules = Rules {
            declared_addresses: true,
            probes: true,
            ..Rules::default()
        };
        rules.address_policy.everywhere.allow = vec!["10.0.0.0/8".parse().unwrap(), "2001:db8::/32".parse().unwrap()];
        let rules = Arc::new(rules);
        let now = Instant::now();
        Self {
            now,
            start: now,
            trace,
            server: Server::new(&rules, false),
            leader: Replica::new(&rules, &mut rng),
            watched_version: None,
            key: Key::new("ns", "db"),
            setup: Setup::random(&mut rng),
            has_tenant: false,
            failing_writes: 0,
            judge: ReadinessJudge::new(now),
            rules,
            rng,
        }
    }

    pub fn run(mut self) {
        self.leader.lead(self.now);
        self.server.network.max_latency_millis = self.rng.choice([80, 80, 600]).unwrap();
        setup::rewrite_dns(&mut self.server.network, &mut self.rng);
        if self.rng.u8(..12) == 0 {
            self.add_tenant();
        }
        self.work();
        for _ in 0..self.rng.u8(..3) {
            self.flip_backend();
        }
        self.write_service();
        for _ in 0..EVENTS {
            self.pause();
            match self.rng.u8(..16) {
                0..6 => self.flip_backend(),
                6..8 => self.take_over(),
                8..10 => self.tamper(),
                10 => self.change_dns(),
                11 => self.break_dns(),
                12 => self.black_out(),
                13 => self.fail_writes(),
                14 if self.setup.name != DeclaredName::None => self.change_dns(),
                _ => {
                    self.setup.rewrite_list(&mut self.rng);
                    self.write_service();
                }
            }
        }
        self.settle();
    }

    fn note(&self, line: impl FnOnce() -> String) {
        if self.trace {
            println!("{:8.3} {}", (self.now - self.start).as_secs_f64(), line());
        }
    }

    fn routes(&self) -> Routes {
        judge::routes(self.server.slices_of(&self.key))
    }

    fn longest_bound(&self) -> Duration {
        self.setup.bound(true).max(self.setup.bound(false))
    }

    fn shortest_bound(&self) -> Duration {
        self.setup.bound(true).min(self.setup.bound(false))
    }

    fn set_service(&mut self, key: &Key, service: Service) {
        let version = self.server.next_version();
        self.server.services.set(key, version, Some(service));
    }

    fn write_service(&mut self) {
        self.note(|| format!("{:?}", self.setup));
        self.set_service(&self.key.clone(), self.setup.service());
        self.judge.note_disturbance(self.now + self.longest_bound() + TTL);
    }

    /// It has more hanging backends than there are sockets, in our namespace's neighbour.
    fn add_tenant(&mut self) {
        self.note(|| "a tenant's backends hang".into());
        let hanging = Vec::from_iter((1..=CHECK_SOCKETS as u8).map(|host| SocketAddr::from(([10, 2, 0, host], 80))));
        self.server
            .network
            .broken
            .extend(hanging.iter().map(|&address| (address, Breakage::Hangs)));
        self.set_service(&Key::new("tenant", "hanging"), setup::hanging_service(&hanging));
        self.has_tenant = true;
    }

    fn set_backend(&mut self, address: SocketAddr, breakage: Option<Breakage>) {
        self.note(|| format!("{address}: {breakage:?}"));
        match breakage {
            Some(breakage) => self.server.network.broken.insert(address, breakage),
            None => self.server.network.broken.remove(&address),
        };
        self.judge
            .note_backend(address, self.now + self.setup.bound(breakage.is_none()));
    }

    fn flip_backend(&mut self) {
        let address = self
            .rng
            .choice(self.setup.wanted(&self.server.network))
            .unwrap()
            .address;
        let mut breakage = self.rng.choice([Breakage::Refuses, Breakage::NoRoute, Breakage::Hangs]);
        if self.server.network.broken.contains_key(&address) && self.rng.u8(..4) > 0 {
            breakage = None;
        }
        self.set_backend(address, breakage);
    }

    /// With DNS down and the slices damaged, nobody could know the addresses.
    fn take_over(&mut self) {
        if self.server.network.dns != Dns::Up && self.now < self.judge.disturbed_until {
            return;
        }
        self.note(|| "the leader is killed".into());
        self.leader = Replica::new(&self.rules, &mut self.rng);
        self.watched_version = None;
        self.leader.lead(self.now);
        self.judge.note_takeover(self.now);
        if self.setup.name == DeclaredName::Held && self.now < self.judge.disturbed_until {
            self.judge.note_disturbance(self.now + HOLD + TTL + TAKEOVER);
        }
    }

    /// Sometimes it is done so often that repairs back off, and sometimes the leader dies before it has seen it.
    fn tamper(&mut self) {
        for _ in 1..self.rng.choice([1, 1, 1, 9]).unwrap() {
            self.damage_slices(true);
            self.run_until(self.now + self.shortest_bound());
        }
        let deletes = self.rng.bool() || self.server.network.dns != Dns::Up;
        self.damage_slices(deletes);
        if self.rng.bool() {
            self.take_over();
        }
    }

    fn damage_slices(&mut self, deletes: bool) {
        self.note(|| format!("the slices are {}", if deletes { "deleted" } else { "forged" }));
        for mut slice in Vec::from_iter(self.server.slices_of(&self.key).cloned()) {
            if deletes {
                slice.terminating = true;
            } else {
                self.forge(&mut slice);
            }
            self.server.put_slice(slice);
        }
        self.judge
            .note_disturbance(self.now + self.longest_bound().max(TAKEOVER));
        if !deletes {
            self.judge.forged_until = self.now + self.longest_bound() * 2 + TAKEOVER * EVENTS as u32;
        }
    }

    /// Gives the addresses random conditions and a false record, which may add a great many to the name.
    fn forge(&mut self, slice: &mut Slice) {
        let mut endpoints = slice.content.endpoints.to_vec();
        let mut failing = json!({});
        for endpoint in &mut endpoints {
            endpoint.conditions.ready = Some(self.rng.bool());
            if self.rng.bool() {
                failing[endpoint.address.ip_text()] = "forged".into();
            }
        }
        let mut invented: Vec<IpAddr> = Vec::new();
        if self.setup.name == DeclaredName::Plain
            && endpoints[0].address.ip().unwrap().is_ipv4()
            && self.rng.u8(..4) == 0
        {
            invented.extend((1..=250).map(|host| IpAddr::from([10, 3, 0, host])));
        }
        for ip in &invented {
            let address = Address::verbatim(AddressFields {
                ip: ip.to_string().into(),
                ..AddressFields::default()
            });
            endpoints.push(Endpoint {
                address,
                ..endpoints[0].clone()
            });
        }
        let record = json!({"failing": failing, "names": {"db.example": invented}}).to_string();
        slice.content.annotations = [(BACKEND_RECORD, record.as_str())].into_iter().collect();
        slice.content.endpoints = endpoints.into();
    }

    fn change_dns(&mut self) {
        let was_calm = self.judge.is_settled(self.now) && self.failing_writes == 0;
        self.server.network.dns = Dns::Up;
        setup::rewrite_dns(&mut self.server.network, &mut self.rng);
        self.note(|| format!("DNS has {:?}", self.server.network.srv));
        let retry = Duration::from_secs(15);
        self.judge
            .note_disturbance(self.now + retry + HOLD + self.longest_bound());
        if was_calm && self.setup.name == DeclaredName::Srv {
            let end = self.now + TTL * 2;
            while self.now < end {
                self.run_until(self.now + Duration::from_millis(100));
                assert!(
                    judge::has_named_address(&self.routes()),
                    "the name's addresses had a gap"
                );
            }
        }
    }

    fn break_dns(&mut self) {
        self.settle();
        // Beside the tenant, the hanging lookups of SRV targets would take our namespace past its share of sockets.
        let may_hang = !self.has_tenant || self.setup.name != DeclaredName::Srv;
        let dns = self.rng.choice([Dns::Silent, Dns::Empty]).unwrap();
        self.server.network.dns = if may_hang { dns } else { Dns::Empty };
        self.note(|| format!("DNS is {:?}", self.server.network.dns));
        // The next leader then knows the addresses only from slices that are gone.
        if self.rng.bool() {
            self.take_over();
            self.pause();
            self.damage_slices(true);
        }
    }

    /// Our own pod loses its network for a while. Some probes then fail at once, and others time out.
    fn black_out(&mut self) {
        // If the probes of one round start at different times, a single miss cannot tell this from a real failure.
        if self.setup.mode == Mode::Drop || self.has_tenant {
            return;
        }
        self.settle();
        let broken = self.server.network.broken.clone();
        let addresses = Vec::from_iter(
            self.routes()
                .into_keys()
                .filter(|address| !broken.contains_key(address)),
        );
        self.judge.ready_before_blackout = Some(judge::ready(&self.routes()));
        for &address in &addresses {
            let breakage = self.rng.choice([Breakage::NoRoute, Breakage::Hangs]);
            self.set_backend(address, breakage);
        }
        self.settle();
        self.judge.ready_before_blackout = None;
        for address in addresses {
            self.set_backend(address, None);
        }
    }

    /// The guarantee does not count the time for which the API server fails.
    fn fail_writes(&mut self) {
        self.note(|| "writes fail".into());
        self.failing_writes = self.rng.choice([1, 1, 12]).unwrap();
        self.flip_backend();
    }

    fn pause(&mut self) {
        if self.rng.bool() {
            self.settle();
        }
        let pause = Duration::from_millis(self.rng.u64(..3000));
        self.run_until(self.now + pause);
    }

    fn settle(&mut self) {
        while !self.judge.is_settled(self.now) {
            self.run_until(self.judge.next_deadline(self.now).unwrap());
        }
    }

    /// Jumps from one wake-up to the next. The state is judged whenever it has changed or a deadline has come.
    fn run_until(&mut self, end: Instant) {
        let mut next_judgement = self.now;
        loop {
            let version = self.server.version();
            self.work();
            if self.now >= next_judgement || self.server.version() != version {
                let (network, routes) = (&self.server.network, self.routes());
                self.judge
                    .check_state(&self.setup, &self.setup.wanted(network), network, &routes, self.now);
                next_judgement = self
                    .judge
                    .next_deadline(self.now)
                    .map_or(end, |deadline| deadline.min(end));
            }
            if self.now >= end {
                return;
            }
            let wake = self
                .leader
                .next_wake()
                .map_or(next_judgement, |wake| wake.min(next_judgement));
            self.now = self.now.max(wake);
        }
    }

    /// Lets the leader do all that it can without time passing.
    fn work(&mut self) {
        loop {
            if self.watched_version != Some(self.server.version()) {
                self.watched_version = Some(self.server.version());
                for resource in RESOURCES {
                    while self.leader.advance_feed(resource, &self.server, self.now) {}
                }
            }
            let passed = self.leader.run_checks(&self.server.network, &mut self.rng, self.now);
            self.judge.has_passed.extend(passed);
            match self.leader.engine.poll_request(self.now) {
                Polled::Send(job) => {
                    let result = self.serve(job.key(), &job.request);
                    self.leader.engine.handle_reply(*job, result, self.now);
                }
                Polled::Finished => self.leader.follow_notices(self.now),
                Polled::Idle => return,
            }
        }
    }

    fn serve(&mut self, key: &Key, request: &Request) -> Result<Reply, Failure> {
        let nonce = self.rng.u64(..);
        let write = match request {
            Request::Write(write) if *key == self.key => write,
            _ => return self.server.serve(key, request, nonce),
        };
        let size = write.after().map_or(0, |content| content.endpoints.len());
        assert!(size < 100, "published {size} addresses from a forged record");
        if self.failing_writes > 0 {
            self.failing_writes -= 1;
            self.judge.note_disturbance(self.now + self.shortest_bound());
            return Err(Failure::new(FailureKind::ServerError, "injected"));
        }
        let before = self.routes();
        let result = self.server.serve(key, request, nonce);
        let after = self.routes();
        self.note(|| format!("  ready: {:?} of {}", judge::ready(&after), after.len()));
        self.judge.check_write(&self.setup, &before, &after, self.now);
        result
    }
}

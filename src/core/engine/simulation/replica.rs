//! One controller process: an engine, its informers, its resolver and its prober.

use super::{
    intent::FLAKY_ADDRESS,
    server::{Resource, Server},
};
use crate::core::{
    cache::{Change, CheckOrder, Observation},
    engine::{Engine, Notice, WorkerSettings},
    mirror::Rules,
    model::{Health, Key, Probing, Query, Target},
};
use fastrand::Rng;
use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

pub const RESOURCES: [Resource; 4] = [
    Resource::Services,
    Resource::Endpoints,
    Resource::Slices,
    Resource::Nodes,
];

enum Feed {
    Broken,
    /// The list has been requested, and the server has not taken its snapshot yet.
    Requested,
    /// The rest of the list, and the place in the history where the watch goes on.
    Open(VecDeque<Observation>, usize),
    Interrupted(usize),
}

pub struct Replica {
    pub id: u64,
    pub engine: Engine,
    pub stalled_until: [Option<Instant>; 4],
    /// Since when the engine has been told that the watch of Services, or of Endpoints, is down.
    pub unwatched_since: [Option<Instant>; 2],
    feeds: [Feed; 4],
    has_listed: [bool; 4],
    queries: BTreeSet<Query>,
    probed: BTreeMap<Key, Probing>,
}

impl Replica {
    pub fn new(rules: &Arc<Rules>, rng: &mut Rng) -> Self {
        let mut period = || Duration::from_millis(rng.choice([0, 0, 0, 20]).unwrap());
        let (coalesce_period, batch_period) = (period(), period());
        let workers = WorkerSettings {
            workers: rng.usize(1..4),
            coalesce_period,
            batch_period,
        };
        Self {
            id: rng.u64(..),
            engine: Engine::new(rules.clone(), workers, rng.fork()),
            stalled_until: [None; 4],
            unwatched_since: [None; 2],
            feeds: [(); 4].map(|()| Feed::Broken),
            has_listed: [false; 4],
            queries: BTreeSet::new(),
            probed: BTreeMap::new(),
        }
    }

    /// Lists that begin after the election have all that a former leader saw and wrote.
    pub fn lead(&mut self, now: Instant) {
        let has_listed = self.engine.cache.slices_epoch() != Default::default()
            || self.feeds.iter().any(|feed| !matches!(feed, Feed::Broken));
        self.engine.handle_elected(has_listed, now);
        self.feeds[Resource::Slices as usize] = Feed::Broken;
    }

    pub fn break_feed(&mut self, resource: Resource, now: Instant) {
        self.feeds[resource as usize] = Feed::Broken;
        self.observe(resource.signal(|| Change::Reset), now);
    }

    pub fn interrupt_feed(&mut self, resource: Resource, now: Instant) {
        if let Feed::Open(list, cursor) = &self.feeds[resource as usize]
            && list.is_empty()
        {
            self.feeds[resource as usize] = Feed::Interrupted(*cursor);
            self.observe(resource.signal(|| Change::Interrupted), now);
        }
    }

    /// Moves an informer one step on. Returns false if it has caught up.
    pub fn advance_feed(&mut self, resource: Resource, server: &Server, now: Instant) -> bool {
        let feed = &mut self.feeds[resource as usize];
        match feed {
            _ if self.stalled_until[resource as usize] > Some(now) => {}
            Feed::Broken => {
                *feed = Feed::Requested;
                self.observe(resource.signal(|| Change::Reset), now);
            }
            Feed::Requested => *feed = Feed::Open(server.list(resource).into(), server.history(resource).len()),
            Feed::Interrupted(cursor) => {
                *feed = Feed::Open(VecDeque::new(), *cursor);
                self.observe(resource.signal(|| Change::Resumed), now);
            }
            Feed::Open(list, cursor) => {
                let watched = || server.history(resource).get(*cursor).cloned().inspect(|_| *cursor += 1);
                let next = list.pop_front().or_else(watched);
                let has_news = next.is_some();
                self.has_listed[resource as usize] |= list.is_empty();
                let bookmark = || resource.signal(|| Change::Bookmark(server.version()));
                self.observe(next.unwrap_or_else(bookmark), now);
                return has_news;
            }
        }
        true
    }

    pub fn has_listed_all(&self, rules: &Rules) -> bool {
        RESOURCES
            .into_iter()
            .all(|it| self.has_listed[it as usize] || it == Resource::Nodes && !rules.node_zones)
    }

    fn observe(&mut self, observation: Observation, now: Instant) {
        fn follow<T>(since: &mut Option<Instant>, change: &Change<T>, now: Instant) {
            match change {
                Change::Reset | Change::Interrupted => _ = since.get_or_insert(now),
                Change::ListEnd(_) | Change::Resumed => *since = None,
                _ => {}
            }
        }
        match &observation {
            Observation::Service(change) => follow(&mut self.unwatched_since[0], change, now),
            Observation::Endpoints(change) => follow(&mut self.unwatched_since[1], change, now),
            _ => {}
        }
        self.engine.handle_observation(observation, now);
    }

    /// Does what the driver does after polling for requests. Returns whether there was an order.
    pub fn follow_orders(&mut self, now: Instant) -> bool {
        while let Some(notice) = self.engine.poll_notice() {
            if matches!(notice, Notice::Restored) {
                RESOURCES
                    .into_iter()
                    .for_each(|resource| self.break_feed(resource, now));
            }
        }
        let orders = Vec::from_iter(std::iter::from_fn(|| self.engine.poll_check_order()));
        let has_orders = !orders.is_empty();
        for order in orders {
            match order {
                CheckOrder::Resolve(query) => assert!(self.queries.insert(query)),
                CheckOrder::StopResolving(query) => assert!(self.queries.remove(&query)),
                CheckOrder::Probe(service, probing) => _ = self.probed.insert(service, probing),
                CheckOrder::StopProbing(service) => assert!(self.probed.remove(&service).is_some()),
            }
        }
        has_orders
    }

    pub fn check_backends(&mut self, server: &Server, dns_is_up: bool, flaky_passes: bool, now: Instant) {
        for query in &self.queries {
            let answer = if dns_is_up {
                Ok(server.zone.as_slice().into())
            } else {
                Err("down".into())
            };
            self.engine
                .handle_observation(Observation::Answer(query.clone(), answer), now);
        }
        let verdict = |target: &Target| match target.ip != FLAKY_ADDRESS || flaky_passes {
            true => (target.clone(), Health::Passing),
            false => (target.clone(), Health::Failing("down".into())),
        };
        for (service, probing) in &self.probed {
            let verdicts = probing.targets.keys().map(verdict).collect();
            self.engine
                .handle_observation(Observation::Verdicts(service.clone(), verdicts), now);
        }
    }
}

impl Resource {
    /// A change that has no object in it.
    fn signal(self, change: impl Fn() -> Change<()>) -> Observation {
        match self {
            Self::Services => Observation::Service(change().map(|()| unreachable!())),
            Self::Endpoints => Observation::Endpoints(change().map(|()| unreachable!())),
            Self::Slices => Observation::Slice(change().map(|()| unreachable!())),
            Self::Nodes => Observation::Node(change().map(|()| unreachable!())),
        }
    }
}

//! One controller process: an engine and its three informers.

use super::server::{Resource, Server};
use crate::core::{
    cache::{Change, Observation},
    engine::{Engine, WorkerSettings},
    mirror::Rules,
};
use fastrand::Rng;
use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

pub const RESOURCES: [Resource; 3] = [Resource::Services, Resource::Endpoints, Resource::Slices];

enum Feed {
    Broken,
    /// The list has been requested, and the server has not taken its snapshot yet.
    Requested,
    /// The rest of the list, and the place in the history where the watch goes on.
    Open(VecDeque<Observation>, usize),
}

pub struct Replica {
    pub id: u64,
    pub engine: Engine,
    pub stalled_until: [Option<Instant>; 3],
    feeds: [Feed; 3],
}

impl Replica {
    pub fn new(rules: &Arc<Rules>, rng: &mut Rng) -> Self {
        let workers = WorkerSettings {
            workers: rng.usize(1..4),
            coalesce_period: Duration::ZERO,
            batch_period: Duration::from_millis(rng.choice([0, 0, 20]).unwrap()),
        };
        Self {
            id: rng.u64(..),
            engine: Engine::new(rules.clone(), workers, rng.fork()),
            stalled_until: [None; 3],
            feeds: [(); 3].map(|()| Feed::Broken),
        }
    }

    pub fn lead(&mut self, now: Instant) {
        self.engine.handle_elected(true, now);
        self.feeds[Resource::Slices as usize] = Feed::Broken;
    }

    pub fn break_feed(&mut self, resource: Resource, now: Instant) {
        self.feeds[resource as usize] = Feed::Broken;
        self.engine.handle_observation(reset(resource), now);
    }

    /// Moves an informer one step on. Returns false if it has caught up.
    pub fn advance_feed(&mut self, resource: Resource, server: &Server, now: Instant) -> bool {
        let feed = &mut self.feeds[resource as usize];
        match feed {
            _ if self.stalled_until[resource as usize] > Some(now) => {}
            Feed::Broken => {
                *feed = Feed::Requested;
                self.engine.handle_observation(reset(resource), now);
            }
            Feed::Requested => *feed = Feed::Open(server.list(resource).into(), server.history(resource).len()),
            Feed::Open(list, cursor) => {
                let watched = || server.history(resource).get(*cursor).cloned().inspect(|_| *cursor += 1);
                let Some(observation) = list.pop_front().or_else(watched) else { return false };
                self.engine.handle_observation(observation, now);
            }
        }
        true
    }
}

fn reset(resource: Resource) -> Observation {
    match resource {
        Resource::Services => Observation::Service(Change::Reset),
        Resource::Endpoints => Observation::Endpoints(Change::Reset),
        Resource::Slices => Observation::Slice(Change::Reset),
    }
}

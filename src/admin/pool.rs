//! Bounds the open connections. Turning newcomers away would let idle connections fail the probes,
//! so a full pool closes the oldest connection of the peer that has the most.

use crate::telemetry::lock;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::Mutex,
};
use tokio::sync::oneshot;

pub struct Pool {
    capacity: usize,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    /// By peer and order of arrival. Dropping the sender ends the connection.
    by_peer: HashMap<IpAddr, BTreeMap<u64, oneshot::Sender<()>>>,
    count: usize,
    arrivals: u64,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, members: Mutex::default() }
    }

    /// Does `work` as a member of the pool. `None` if it had to make room.
    pub async fn run<T>(&self, peer: IpAddr, work: impl Future<Output = T>) -> Option<T> {
        let (sender, evicted) = oneshot::channel::<()>();
        let arrival = lock(&self.members).add(peer, sender, self.capacity);
        let result = tokio::select! {
            result = work => Some(result),
            _ = evicted => None,
        };
        lock(&self.members).remove(peer, arrival);
        result
    }
}

impl Members {
    fn add(&mut self, peer: IpAddr, sender: oneshot::Sender<()>, capacity: usize) -> u64 {
        if self.count >= capacity
            && let Some((peer, arrival)) = self.first_to_go()
        {
            self.remove(peer, arrival);
        }
        self.count += 1;
        self.arrivals += 1;
        self.by_peer.entry(peer).or_default().insert(self.arrivals, sender);
        self.arrivals
    }

    fn first_to_go(&self) -> Option<(IpAddr, u64)> {
        let oldest = self.by_peer.iter().filter_map(|(peer, open)| Some((open.len(), *open.keys().next()?, *peer)));
        oldest.min_by_key(|(open, arrival, _)| (Reverse(*open), *arrival)).map(|(_, arrival, peer)| (peer, arrival))
    }

    fn remove(&mut self, peer: IpAddr, arrival: u64) {
        let Some(open) = self.by_peer.get_mut(&peer) else { return };
        self.count -= usize::from(open.remove(&arrival).is_some());
        if open.is_empty() {
            self.by_peer.remove(&peer);
        }
    }
}

//! Bounds the open connections. Turning newcomers away would let idle connections fail the probes,
//! so a full pool closes the oldest connection of the peer that has the most.

use crate::telemetry::lock;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{Arc, Mutex},
};
use tokio::{sync::oneshot, task::yield_now};

pub struct Pool {
    capacity: usize,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    by_peer: HashMap<IpAddr, Peer>,
    count: usize,
    arrivals: u64,
}

#[derive(Default)]
struct Peer {
    /// Its connections, by their order of arrival. Dropping the sender ends one.
    open: BTreeMap<u64, oneshot::Sender<()>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            members: Mutex::default(),
        }
    }

    /// Does `work` as a member of the pool. Returns `None` if it was cut off to make room.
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

    /// Lets one member of each peer go on per round of the runtime, so that one peer's handshakes delay no other's.
    pub async fn take_turn(&self, peer: IpAddr) {
        let turn = lock(&self.members)
            .by_peer
            .get(&peer)
            .map(|peer| peer.turn.clone())
            .unwrap_or_default();
        let _turn = turn.lock().await;
        yield_now().await;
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
        self.by_peer.entry(peer).or_default().open.insert(self.arrivals, sender);
        self.arrivals
    }

    /// Returns the oldest connection of the peer that has the most.
    fn first_to_go(&self) -> Option<(IpAddr, u64)> {
        let oldest = |peer: &Peer| peer.open.keys().next().copied();
        let (address, busiest) = self
            .by_peer
            .iter()
            .min_by_key(|(_, peer)| (Reverse(peer.open.len()), oldest(peer)))?;
        Some((*address, oldest(busiest)?))
    }

    fn remove(&mut self, peer: IpAddr, arrival: u64) {
        let Some(Peer { open, .. }) = self.by_peer.get_mut(&peer) else {
            return;
        };
        if open.remove(&arrival).is_some() {
            self.count -= 1;
        }
        if open.is_empty() {
            self.by_peer.remove(&peer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::future::join_all;

    #[tokio::test]
    async fn a_late_peer_does_not_wait_behind_a_burst() {
        let (pool, order) = (Pool::new(200), Mutex::<Vec<IpAddr>>::default());
        let (burster, prober): (IpAddr, IpAddr) = ([192, 0, 2, 1].into(), [192, 0, 2, 2].into());
        let connect = async |peer: IpAddr| {
            pool.run(peer, pool.take_turn(peer)).await.unwrap();
            lock(&order).push(peer);
        };
        join_all([burster; 100].into_iter().chain([prober]).map(&connect)).await;
        assert!(lock(&order)[..2].contains(&prober));
    }
}

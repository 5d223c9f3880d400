//! Limits the reviews that callers cause, so that junk tokens neither flood the API server nor lock a scraper out.

use crate::core::queue::RateLimit;
use std::{
    collections::HashMap,
    net::IpAddr,
    time::{Duration, Instant},
};

const SHARED_INTERVAL: Duration = Duration::from_millis(20);
const SHARED_BURST: u32 = 100;
/// One address may use a tenth of the shared rate.
const PEER_INTERVAL: Duration = Duration::from_millis(200);
const PEER_BURST: u32 = 20;

/// Who causes a review.
#[derive(Clone, Copy)]
pub enum Requester {
    /// Someone at this address, with a token that has not been valid so far.
    Stranger(IpAddr),
    /// A caller who has been identified, now or earlier with the same token.
    Known,
}

pub struct ReviewLimits {
    known: RateLimit,
    strangers: RateLimit,
    /// Has only the addresses that were admitted lately, so the shared limit bounds its size.
    by_peer: HashMap<IpAddr, RateLimit>,
}

impl ReviewLimits {
    pub fn new() -> Self {
        Self {
            known: RateLimit::new(SHARED_INTERVAL, SHARED_BURST),
            strangers: RateLimit::new(SHARED_INTERVAL, SHARED_BURST),
            by_peer: HashMap::new(),
        }
    }

    /// Returns whether a review may be made now, and counts it if so.
    pub fn admit(&mut self, requester: Requester, now: Instant) -> bool {
        let Requester::Stranger(peer) = requester else {
            return self.known.admit(now);
        };
        if self.by_peer.get(&peer).is_some_and(|limit| !limit.has_token(now)) {
            return false;
        }
        if !self.strangers.admit(now) {
            return false;
        }
        self.by_peer.retain(|_, limit| !limit.is_full(now));
        let new_limit = || RateLimit::new(PEER_INTERVAL, PEER_BURST);
        self.by_peer.entry(peer).or_insert_with(new_limit).admit(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stranger(host: u8) -> Requester {
        Requester::Stranger([192, 0, 2, host].into())
    }

    #[test]
    fn one_address_cannot_use_up_the_limit_of_the_others() {
        let (mut limits, now) = (ReviewLimits::new(), Instant::now());
        let admitted = (0..1000).filter(|_| limits.admit(stranger(1), now)).count();
        assert_eq!(admitted, PEER_BURST as usize);
        assert!(limits.admit(stranger(2), now));
    }

    #[test]
    fn many_addresses_cannot_lock_out_a_known_caller() {
        let (mut limits, now) = (ReviewLimits::new(), Instant::now());
        let admitted = (0..=255).filter(|host| limits.admit(stranger(*host), now)).count();
        assert_eq!(admitted, SHARED_BURST as usize);
        assert!(limits.admit(Requester::Known, now));

        assert!(limits.admit(stranger(1), now + Duration::from_secs(10)));
        assert_eq!(limits.by_peer.len(), 1);
    }
}

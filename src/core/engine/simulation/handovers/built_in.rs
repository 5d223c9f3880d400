//! A built-in that is slow: it writes long after it has read the Endpoints, whatever has happened to them since.

use super::super::{intent::skips, server::Server};
use crate::core::model::{
    Conditions, Content, Endpoint, Endpoints, Family, Key, Slice, Version, well_known::BUILT_IN_MANAGER,
};
use fastrand::Rng;
use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

/// The built-in leaves this address out, as it does those beyond the first 1000.
pub const EXCESS_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 1, 0, 9);

pub struct BuiltIn {
    pub runs: bool,
    slowest: Duration,
    seen: Option<Version>,
    /// The Endpoints that it has read, and when it writes their slice.
    pending: Option<(Endpoints, Instant)>,
}

impl BuiltIn {
    pub fn new(runs: bool, slowest: Duration) -> Self {
        Self {
            runs,
            slowest,
            seen: None,
            pending: None,
        }
    }

    /// Returns whether it has written.
    pub fn step(&mut self, server: &mut Server, key: &Key, rng: &mut Rng, now: Instant) -> bool {
        if let Some((endpoints, _)) = self.pending.take_if(|(_, due)| now >= *due) {
            let slice = server.new_slice(key, "built-in", rng.u64(..));
            server.put_slice(Slice {
                manager: BUILT_IN_MANAGER.into(),
                terminating: skips(&endpoints),
                content: mirror(&endpoints),
                ..slice
            });
            return true;
        }
        if let Some(object) = server.endpoints.objects.get(key)
            && self.runs
            && self.pending.is_none()
            && self.seen != Some(object.version)
        {
            self.seen = Some(object.version);
            self.pending = Some((object.body.clone(), now + self.slowest.mul_f32(rng.f32())));
        }
        false
    }
}

fn mirror(endpoints: &Endpoints) -> Content {
    let subset = &endpoints.subsets[0];
    let kept = subset
        .ready
        .iter()
        .filter(|address| address.ip() != Some(EXCESS_ADDRESS.into()));
    let kept = kept.map(|address| Endpoint {
        address: address.clone(),
        conditions: Conditions::default(),
        placement: None,
    });
    Content {
        family: Family::IPv4,
        labels: endpoints.labels.clone(),
        annotations: endpoints.annotations.clone(),
        ports: subset.ports.clone(),
        endpoints: kept.collect(),
        ..Content::default()
    }
}

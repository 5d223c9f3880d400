//! What the core wants looked up and probed, and what it hears back.

use super::Family;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Duration,
};

/// The lookups and probes that one Service needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checks {
    pub queries: BTreeSet<Query>,
    pub probing: Option<Probing>,
}

/// The A or the AAAA records of a name, which is in lower case and has no final dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub name: Box<str>,
    pub family: Family,
}

/// The sorted addresses, which are none if the name has no record of that family, or why the lookup failed.
pub type Answer = Result<Box<[IpAddr]>, Box<str>>;

/// What is known of a [`Query`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolution {
    /// From the last lookup that succeeded.
    pub addresses: Option<Box<[IpAddr]>>,
    /// Why the latest lookup failed, if it did.
    pub failure: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Probing {
    pub probe: Probe,
    /// Each with the verdict to count on from. A new address has none.
    pub targets: BTreeMap<Target, Option<Health>>,
}

impl Probing {
    /// Equal but for the verdicts.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        self.probe == other.probe && self.targets.keys().eq(other.targets.keys())
    }
}

/// A container's `readinessProbe`, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub action: ProbeAction,
    pub initial_delay: Duration,
    pub period: Duration,
    pub timeout: Duration,
    pub success_threshold: u32,
    pub failure_threshold: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProbeAction {
    Tcp,
    Http {
        tls: bool,
        path: http::uri::PathAndQuery,
        headers: http::HeaderMap,
    },
    Grpc {
        service: Box<str>,
    },
}

/// Where a probe connects to. The address policy has admitted the IP.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub ip: IpAddr,
    pub port: u16,
    /// The declared name that resolved to the IP, for the Host header and SNI.
    pub host: Option<Box<str>>,
}

/// The verdict on a [`Target`], once a threshold is reached.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Passing,
    /// The cause never quotes the backend.
    Failing(Box<str>),
}

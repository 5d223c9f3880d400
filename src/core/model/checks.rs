//! What the rules want looked up and probed, and what comes of it.

use super::Family;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    borrow::Cow,
    collections::BTreeSet,
    fmt,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

/// The lookups and probes that one Service needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checks {
    pub queries: BTreeSet<Query>,
    /// What the slices remember of those queries.
    pub hints: Vec<(Query, DnsRecord)>,
    pub probing: Option<Probing>,
}

/// One name to look up again and again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    /// The name is in lower case, and has no final dot.
    pub name: Arc<str>,
    pub types: &'static [RecordType],
    /// How long a record stays after the last answer that had it.
    pub hold: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RecordType {
    A,
    Aaaa,
    Srv,
}

impl RecordType {
    /// The types that give addresses of these families.
    pub fn of_families(families: &[Family]) -> &'static [Self] {
        match (families.contains(&Family::IPv4), families.contains(&Family::IPv6)) {
            (true, false) => &[Self::A],
            (false, true) => &[Self::Aaaa],
            _ => &[Self::A, Self::Aaaa],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DnsRecord {
    Address(IpAddr),
    Srv(Srv),
}

impl DnsRecord {
    pub fn record_type(&self) -> RecordType {
        match self {
            Self::Address(IpAddr::V4(_)) => RecordType::A,
            Self::Address(IpAddr::V6(_)) => RecordType::Aaaa,
            Self::Srv(_) => RecordType::Srv,
        }
    }
}

/// An SRV record without its weight. Slices store it, so change it compatibly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Srv {
    pub priority: u16,
    pub target: Box<str>,
    pub port: u16,
}

/// What a DNS server said about one type of record, or why none said anything.
pub type Answer = Result<DnsReply, Box<str>>;

#[derive(Clone, Debug, PartialEq)]
pub struct DnsReply {
    pub name_exists: bool,
    pub records: Vec<DnsRecord>,
    /// The shortest TTL on the way to the records, or the negative TTL if there are none.
    pub ttl: Option<Duration>,
}

/// What is known of a [`Query`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolution {
    /// The sorted records that the name has, or had before it went missing.
    pub records: Vec<DnsRecord>,
    /// The records stem from an answer. Until then they are the hints from the slices.
    pub is_answered: bool,
    /// The DNS server says that the name has no record, and none is being held.
    pub is_missing: bool,
    /// Why the latest lookup gave no records, if it gave none.
    pub failure: Option<LookupFailure>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LookupFailure {
    NoSuchName,
    NoRecords,
    /// The lookup itself failed, for this cause, which never quotes the server.
    Error(Box<str>),
}

impl fmt::Display for LookupFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::NoSuchName => "there is no such name (NXDOMAIN)",
            Self::NoRecords => "it has no address of the Service's IP families",
            Self::Error(cause) => cause,
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Probing {
    pub probe: Arc<Probe>,
    /// They are sorted by address, and no address occurs twice.
    pub targets: Vec<Target>,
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

/// What a probe connects to. The address policy has admitted the IP and the port.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub address: SocketAddr,
    /// The name that resolved to the IP, for the Host header and SNI.
    pub host: Option<Arc<str>>,
    /// Whether the slices have it as serving. This is `None` if they do not have it at all.
    pub is_serving: Option<bool>,
}

/// The result of one probe.
#[derive(Clone, Debug, PartialEq)]
pub enum ProbeResult {
    Pass,
    Miss(Miss),
    /// This process was short of sockets or memory, which says nothing about the backend.
    NotSent,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    /// The cause never quotes the backend.
    pub cause: Cow<'static, str>,
    /// Nothing came back, so the fault may lie in the controller's own network.
    pub is_unreachable: bool,
    pub time: Timestamp,
}

/// What this leader's probes of one [`Target`] add up to.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// No threshold is reached yet, and the target was not serving when the probes began.
    Pending,
    Passing {
        since: Instant,
        /// The latest probe missed, though not enough of them for a failure.
        has_missed: bool,
    },
    Failing {
        /// Its time is that of the failure's first miss.
        miss: Miss,
        /// Another address of the family has passed since, so the controller's own network works.
        is_confirmed: bool,
    },
}

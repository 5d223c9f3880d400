//! The DNS lookups that a Service needs, and what comes of them.

use super::{Family, Key};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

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

/// What the slices remember of a [`Query`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LookupHint {
    pub records: Vec<DnsRecord>,
    pub missing_since: Option<Timestamp>,
}

/// What is known of a [`Query`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resolution {
    /// The sorted records of the last answer that had any.
    pub records: Vec<DnsRecord>,
    /// The records of earlier answers that `hold` keeps, the newest first.
    pub held: Vec<DnsRecord>,
    /// The records stem from an answer. Until then they are the hints from the slices.
    pub is_answered: bool,
    /// The records that no answer has given, each with the Services whose slices had it.
    pub hinted_by: BTreeMap<DnsRecord, BTreeSet<Key>>,
    /// An answer had more records than are kept.
    pub is_truncated: bool,
    pub presence: Presence,
    /// The time of the first answer without a record, since the last one that had some.
    pub missing_since: Option<Timestamp>,
    /// Why the latest lookup gave no records, if it gave none.
    pub failure: Option<LookupFailure>,
}

impl Resolution {
    /// Services share answers but no hints, as a hint may be an address that its Service had before it had the name.
    pub fn counts_for(&self, service: &Key, record: &DnsRecord) -> bool {
        self.hinted_by
            .get(record)
            .is_none_or(|services| services.contains(service))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Presence {
    /// The name has records, some are being held, or no server has said otherwise.
    #[default]
    Present,
    /// The DNS server says that the name has no record.
    Missing,
    /// It has said so for five minutes.
    Deleted,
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

//! What names and SRV names have in common: their lookups, and what stands in for them until those succeed.

use super::{
    candidate::Tenure,
    context::EntryContext,
    fields::{EntryFields, WhenMissing},
};
use crate::core::model::{DnsRecord, Family, LookupFailure, LookupHint, Presence, Query, RecordType};
use k8s_openapi::jiff::SignedDuration;
use std::{collections::BTreeSet, net::IpAddr, sync::Arc, time::Duration};

const MAX_HOLD: Duration = Duration::from_secs(24 * 3600);

/// The fields that say how long a name's addresses stay.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Retention {
    pub hold: Duration,
    when_missing: Option<WhenMissing>,
}

/// What is known of one query.
#[derive(Default)]
pub struct Records {
    pub records: Vec<(DnsRecord, Tenure)>,
    /// The lookup has had no result yet, and the slices know nothing of it.
    pub is_pending: bool,
    /// The name has no records, and the entry takes that as an answer.
    pub is_dropped: bool,
}

impl Records {
    pub fn addresses(&self) -> impl Iterator<Item = (IpAddr, Tenure)> {
        self.records.iter().filter_map(|(record, tenure)| match record {
            DnsRecord::Address(ip) => Some((*ip, *tenure)),
            DnsRecord::Srv(_) => None,
        })
    }
}

impl Retention {
    pub fn parse(fields: &EntryFields) -> Result<Self, String> {
        Ok(Self {
            hold: fields.hold.as_deref().map_or(Ok(Duration::ZERO), hold)?,
            when_missing: fields.when_missing,
        })
    }

    pub fn look_up_addresses(self, name: &Arc<str>, context: &mut EntryContext<'_, '_>) -> Records {
        let recorded = context.earlier.addresses_of(name);
        let usable = recorded.filter(|ip| context.families.contains(&Family::of(*ip)));
        let recorded = usable.map(DnsRecord::Address).collect();
        self.look_up(name, RecordType::of_families(context.families), recorded, context)
    }

    /// What the slices have `recorded` counts only until the name has given this leader a record.
    pub fn look_up(
        self,
        name: &Arc<str>,
        types: &'static [RecordType],
        recorded: BTreeSet<DnsRecord>,
        context: &mut EntryContext<'_, '_>,
    ) -> Records {
        let query = Query {
            name: name.clone(),
            types,
            hold: self.hold,
        };
        let hint = LookupHint {
            records: recorded.iter().cloned().collect(),
            missing_since: context.earlier.missing_since.get(name).copied(),
        };
        let known = context.lookups.resolution(context.key, &query);
        let presence = known.map_or(Presence::Present, |known| known.presence);
        let failure = known.and_then(|known| known.failure.as_ref());
        let drops = self.when_missing == Some(WhenMissing::Drop);
        let is_dropped = drops && presence != Presence::Present;

        let resolved = &mut context.resolved;
        if let Some(failure) = failure
            && (!drops || matches!(failure, LookupFailure::Error(_)))
        {
            resolved.failures.insert(name.clone(), failure.to_string());
        }
        if known.is_some_and(|known| known.is_truncated) {
            resolved.truncated.insert(name.clone());
        }
        if let Some(since) = known.map_or(hint.missing_since, |known| known.missing_since)
            && self.when_missing.is_none()
        {
            resolved.record.missing_since.insert(name.clone(), since);
        }
        resolved.queries.insert(query, hint);

        let with = |tenure: Tenure| move |record: &DnsRecord| (record.clone(), tenure);
        let counts = |record: &&DnsRecord| known.is_some_and(|known| known.counts_for(context.key, record));
        let records: Vec<(DnsRecord, Tenure)> = match known {
            _ if is_dropped => Vec::new(),
            // Only what the slices still have can stay, so an address that has gone does not come back.
            _ if presence == Presence::Deleted && self.when_missing.is_none() => {
                recorded.iter().map(with(Tenure::Orphaned)).collect()
            }
            Some(known) if known.is_answered => {
                let answered = known.records.iter().filter(counts).map(with(Tenure::Answered));
                answered
                    .chain(known.held.iter().filter(counts).map(with(Tenure::Held)))
                    .collect()
            }
            // The hints from the takeover count too, as slices may have been lost since.
            Some(known) => {
                let hints = known.records.iter().chain(&known.held).filter(counts);
                let all: BTreeSet<&DnsRecord> = hints.chain(&recorded).collect();
                all.into_iter().map(with(Tenure::Answered)).collect()
            }
            None => recorded.iter().map(with(Tenure::Answered)).collect(),
        };
        Records {
            is_pending: records.is_empty() && failure.is_none(),
            is_dropped,
            records,
        }
    }
}

fn hold(text: &str) -> Result<Duration, String> {
    let signed: Option<SignedDuration> = text.parse().ok();
    let duration = signed.and_then(|signed| Duration::try_from(signed).ok());
    duration
        .filter(|duration| *duration <= MAX_HOLD)
        .ok_or_else(|| format!("hold must be a time such as 90s or 5m, of at most 24h, and not {text:?}"))
}

//! When each name is looked up, and which records it has.

use super::{
    slots::EndedCheck,
    timers::{AttemptId, Pace, Subject, Timer, Timers},
};
use crate::core::{
    model::{Answer, DnsRecord, Key, LookupFailure, LookupHint, Presence, Query, RecordType, Resolution},
    queue::Backoff,
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use smallvec::SmallVec;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap},
    mem::take,
    time::{Duration, Instant},
};

const MIN_TTL: Duration = Duration::from_secs(1);
const MAX_TTL: Duration = Duration::from_secs(300);
const RETRY: Backoff = Backoff {
    first: Duration::from_secs(1),
    cap: Duration::from_secs(10),
};
/// Neither a huge answer, nor a server that gives new records in every answer, may fill our memory.
const MAX_RECORDS: usize = 2000;
/// A name counts as deleted once DNS has had no record of it for so long.
const DELETED_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// The Services of a namespace share their lookups. Namespaces share nothing, as each has its own slots.
#[derive(Default)]
pub struct NameLookups {
    by_service: HashMap<Key, Box<[Query]>>,
    by_namespace: HashMap<Box<str>, HashMap<Query, Box<NameLookup>>>,
}

struct NameLookup {
    services: SmallVec<[Key; 1]>,
    resolution: Resolution,
    /// When an answer last had each of the resolution's records, and then each of its held ones.
    last_given: Vec<Instant>,
    failures: u32,
    timer: Timer,
}

impl NameLookups {
    pub fn require(&mut self, service: &Key, queries: BTreeMap<Query, LookupHint>, timers: &mut Timers, now: Instant) {
        let earlier = self.by_service.remove(service).unwrap_or_default();
        if earlier.is_empty() && queries.is_empty() {
            return;
        }
        let names = self.by_namespace.entry(service.namespace().into()).or_default();
        for query in earlier.iter().filter(|query| !queries.contains_key(query)) {
            let Some(name) = names.get_mut(query) else { continue };
            name.unsubscribe(service);
            if name.services.is_empty() {
                timers.cancel(name.timer);
                names.remove(query);
            }
        }
        for (query, hint) in queries
            .iter()
            .filter(|(query, _)| earlier.binary_search(query).is_err())
        {
            let name = names.entry(query.clone()).or_insert_with(|| {
                let timer = timers.schedule(service, Subject::Lookup(Box::new(query.clone())), Pace::Unknown, now);
                Box::new(NameLookup::new(hint.missing_since, timer))
            });
            name.subscribe(service, &hint.records, now);
        }
        if names.is_empty() {
            self.by_namespace.remove(service.namespace());
        }
        if !queries.is_empty() {
            self.by_service.insert(service.clone(), queries.into_keys().collect());
        }
    }

    pub fn keep_answered(&mut self, service: &Key, timers: &mut Timers, now: Instant) {
        let queries = self.by_service.get(service).into_iter().flatten();
        let answered = queries.filter(|query| self.resolution(service, query).is_some_and(|it| it.is_answered));
        let kept = answered.map(|query| (query.clone(), LookupHint::default())).collect();
        self.require(service, kept, timers, now);
    }

    pub fn resolution(&self, service: &Key, query: &Query) -> Option<&Resolution> {
        self.get(service, query).map(|name| &name.resolution)
    }

    pub fn awaits(&self, service: &Key, query: &Query, attempt: AttemptId) -> bool {
        self.get(service, query).is_some_and(|name| name.timer.id == attempt)
    }

    /// Returns the Services for which the answers are news.
    pub fn record(
        &mut self,
        ended: &EndedCheck,
        query: &Query,
        answers: Vec<(RecordType, Answer)>,
        time: Timestamp,
        timers: &mut Timers,
        now: Instant,
    ) -> Vec<Key> {
        let names = self.by_namespace.get_mut(ended.attempt.service.namespace());
        let Some(name) = names.and_then(|names| names.get_mut(query)) else {
            return Vec::new();
        };
        if name.timer.id != ended.attempt.id {
            return Vec::new();
        }
        let before = name.resolution.clone();
        name.update(&answers, query.hold, now);
        name.update_missing(time);
        let due = now + name.time_to_next_lookup(&answers, query.hold, now);
        name.timer = timers.schedule(
            &name.services[0],
            Subject::Lookup(Box::new(query.clone())),
            ended.pace,
            due,
        );
        if name.resolution == before {
            return Vec::new();
        }
        name.services.to_vec()
    }

    fn get(&self, service: &Key, query: &Query) -> Option<&NameLookup> {
        let name = self.by_namespace.get(service.namespace())?.get(query)?;
        Some(name)
    }
}

impl NameLookup {
    fn new(missing_since: Option<Timestamp>, timer: Timer) -> Self {
        Self {
            services: SmallVec::new(),
            last_given: Vec::new(),
            resolution: Resolution {
                missing_since,
                ..Resolution::default()
            },
            failures: 0,
            timer,
        }
    }

    /// A hint counts as given now, so that a new leader holds it as the former one did.
    fn subscribe(&mut self, service: &Key, hints: &[DnsRecord], now: Instant) {
        self.services.push(service.clone());
        let resolution = &mut self.resolution;
        if resolution.is_answered {
            return;
        }
        for record in hints {
            if !resolution.hinted_by.contains_key(record) {
                let index = resolution.records.partition_point(|other| other < record);
                resolution.records.insert(index, record.clone());
                self.last_given.insert(index, now);
            }
            let services = resolution.hinted_by.entry(record.clone()).or_default();
            services.insert(service.clone());
        }
    }

    fn unsubscribe(&mut self, service: &Key) {
        self.services.retain(|other| other != service);
        for services in self.resolution.hinted_by.values_mut() {
            services.remove(service);
        }
    }

    fn update(&mut self, answers: &[(RecordType, Answer)], hold: Duration, now: Instant) {
        let resolution = &mut self.resolution;
        let mut present: BTreeMap<DnsRecord, Instant> = BTreeMap::new();
        let mut held: BTreeMap<DnsRecord, Instant> = BTreeMap::new();
        if resolution.presence == Presence::Present {
            let mut times = self.last_given.iter().copied();
            present.extend(resolution.records.iter().cloned().zip(&mut times));
            held.extend(resolution.held.iter().cloned().zip(times));
        }
        let mut is_truncated = false;
        // A type whose lookup failed keeps its records.
        for (record_type, answer) in answers {
            let Ok(reply) = answer else { continue };
            held.extend(present.extract_if(.., |record, _| record.record_type() == *record_type));
            held.retain(|record, given| record.record_type() != *record_type || now < *given + hold);
            let given = BTreeSet::from_iter(&reply.records);
            is_truncated |= given.len() > MAX_RECORDS;
            for record in given.into_iter().take(MAX_RECORDS) {
                held.remove(record);
                resolution.hinted_by.remove(record);
                present.insert(record.clone(), now);
                resolution.is_answered = true;
                resolution.missing_since = None;
            }
        }
        let has_reply = answers.iter().any(|(_, answer)| answer.is_ok());
        if has_reply && (!present.is_empty() || !held.is_empty()) {
            let mut held = Vec::from_iter(held);
            held.sort_by_key(|(_, given)| Reverse(*given));
            resolution.is_truncated = is_truncated || held.len() > MAX_RECORDS;
            held.truncate(MAX_RECORDS);
            resolution.presence = Presence::Present;
            self.last_given = present
                .values()
                .chain(held.iter().map(|(_, given)| given))
                .copied()
                .collect();
            resolution.records = present.into_keys().collect();
            resolution.held = held.into_iter().map(|(record, _)| record).collect();
            let kept: BTreeSet<&DnsRecord> = resolution.records.iter().chain(&resolution.held).collect();
            // A new map is made, as an emptied one would keep its memory.
            let hints = take(&mut resolution.hinted_by).into_iter();
            resolution.hinted_by = hints.filter(|(record, _)| kept.contains(record)).collect();
        } else if has_reply && resolution.presence == Presence::Present {
            resolution.presence = Presence::Missing;
        }
        self.resolution.failure = failure(answers);
        self.failures = match self.resolution.failure {
            Some(_) => self.failures.saturating_add(1),
            None => 0,
        };
    }

    /// Only answers without a record start the clock and read it. A failed lookup does neither.
    fn update_missing(&mut self, time: Timestamp) {
        let resolution = &mut self.resolution;
        if matches!(
            resolution.failure,
            Some(LookupFailure::NoSuchName | LookupFailure::NoRecords)
        ) {
            let second = Timestamp::from_second(time.as_second()).unwrap_or(time);
            let since = *resolution.missing_since.get_or_insert(second);
            if resolution.presence == Presence::Missing && time.duration_since(since) >= DELETED_AFTER {
                resolution.presence = Presence::Deleted;
            }
        }
    }

    fn time_to_next_lookup(&self, answers: &[(RecordType, Answer)], hold: Duration, now: Instant) -> Duration {
        let mut wait = MAX_TTL;
        if self.failures > 0 {
            wait = RETRY.delay(self.failures - 1);
        }
        for reply in answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()) {
            wait = wait.min(reply.ttl.unwrap_or(MAX_TTL));
        }
        // A held record goes with the first answer after its time.
        for given in self.last_given.iter().filter(|given| **given < now) {
            if let Some(remaining) = (*given + hold).checked_duration_since(now) {
                wait = wait.min(remaining);
            }
        }
        wait.max(MIN_TTL)
    }
}

/// One family may well have no records, but a name without any has failed.
fn failure(answers: &[(RecordType, Answer)]) -> Option<LookupFailure> {
    let mut has_records = false;
    let mut name_exists = false;
    for (_, answer) in answers {
        match answer {
            Err(cause) => return Some(LookupFailure::Error(cause.clone())),
            Ok(reply) => {
                has_records |= !reply.records.is_empty();
                name_exists |= reply.name_exists;
            }
        }
    }
    if has_records {
        None
    } else if name_exists {
        Some(LookupFailure::NoRecords)
    } else {
        Some(LookupFailure::NoSuchName)
    }
}

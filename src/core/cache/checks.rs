//! The lookups and probes that Services need, and their results.

use crate::core::model::{Answer, Checks, Health, Key, Probing, Query, Resolution, Target};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

/// Tells the resolver and the prober what to start and stop.
#[derive(Debug, PartialEq)]
pub enum CheckOrder {
    Resolve(Query),
    StopResolving(Query),
    /// Replaces what was ordered for the Service before.
    Probe(Key, Probing),
    StopProbing(Key),
}

#[derive(Default)]
pub struct CheckResults {
    by_service: HashMap<Key, ServiceChecks>,
    /// Services that share a name share its lookups.
    names: HashMap<Query, (Resolution, BTreeSet<Key>)>,
    pub orders: VecDeque<CheckOrder>,
}

#[derive(Default)]
struct ServiceChecks {
    ordered: Checks,
    verdicts: BTreeMap<Target, Health>,
}

impl CheckResults {
    pub fn resolution(&self, query: &Query) -> Option<&Resolution> {
        self.names.get(query).map(|(resolution, _)| resolution)
    }

    pub fn health(&self, service: &Key, target: &Target) -> Option<&Health> {
        self.by_service.get(service)?.verdicts.get(target)
    }

    /// Orders whatever differs from what the Service needed before.
    pub fn require(&mut self, service: &Key, checks: Checks) {
        let ServiceChecks { ordered, mut verdicts } = self.by_service.remove(service).unwrap_or_default();
        for query in checks.queries.difference(&ordered.queries) {
            let (_, users) = self.names.entry(query.clone()).or_default();
            self.orders
                .extend(users.is_empty().then(|| CheckOrder::Resolve(query.clone())));
            users.insert(service.clone());
        }
        for query in ordered.queries.difference(&checks.queries) {
            if self
                .names
                .get_mut(query)
                .is_some_and(|(_, users)| users.remove(service) && users.is_empty())
            {
                self.names.remove(query);
                self.orders.push_back(CheckOrder::StopResolving(query.clone()));
            }
        }
        match (&ordered.probing, &checks.probing) {
            (None, None) => {}
            (Some(old), Some(new)) if old.asks_the_same(new) => {}
            (_, Some(new)) => self.orders.push_back(CheckOrder::Probe(service.clone(), new.clone())),
            (_, None) => self.orders.push_back(CheckOrder::StopProbing(service.clone())),
        }
        verdicts.retain(|target, _| probes(&checks, target));
        if checks != Checks::default() {
            self.by_service.insert(
                service.clone(),
                ServiceChecks {
                    ordered: checks,
                    verdicts,
                },
            );
        }
    }

    pub fn stop_all(&mut self) {
        for service in self.by_service.keys().cloned().collect::<Vec<Key>>() {
            self.require(&service, Checks::default());
        }
    }

    /// Returns the Services for which that is news, like `record_verdicts`.
    pub fn record_answer(&mut self, query: &Query, answer: Answer) -> Vec<Key> {
        let Some((known, users)) = self.names.get_mut(query) else {
            return Vec::new();
        };
        let new = match answer {
            Ok(addresses) => Resolution {
                addresses: Some(addresses),
                failure: None,
            },
            Err(cause) => Resolution {
                addresses: known.addresses.clone(),
                failure: Some(cause),
            },
        };
        if std::mem::replace(known, new) == *known {
            Vec::new()
        } else {
            users.iter().cloned().collect()
        }
    }

    pub fn record_verdicts(&mut self, service: Key, mut verdicts: Vec<(Target, Health)>) -> Vec<Key> {
        let Some(checks) = self.by_service.get_mut(&service) else {
            return Vec::new();
        };
        verdicts
            .retain(|(target, health)| probes(&checks.ordered, target) && checks.verdicts.get(target) != Some(health));
        let is_news = !verdicts.is_empty();
        checks.verdicts.extend(verdicts);
        Vec::from_iter(is_news.then_some(service))
    }
}

fn probes(checks: &Checks, target: &Target) -> bool {
    checks
        .probing
        .as_ref()
        .is_some_and(|probing| probing.targets.contains_key(target))
}

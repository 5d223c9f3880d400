//! `adopt`: moves Services to the instance.

use super::run::Run;
use crate::core::{
    handover::Adopt,
    model::{Deferred, Endpoints, Key, Service},
};
use anyhow::Result;
use std::{collections::BTreeSet, process::ExitCode};

pub async fn run(run: &Run<'_>) -> Result<ExitCode> {
    let keys = candidates(run).await?;
    let reports = run.each(keys, |_| Adopt::new(&run.instance.name), |_, _| true).await?;
    run.summarise(&reports)
}

/// The named Services, or else those that have no selector, and Endpoints or declared addresses.
async fn candidates(run: &Run<'_>) -> Result<BTreeSet<Key>> {
    if !run.targets.names.is_empty() {
        return Ok(run.targets.names.iter().cloned().collect());
    }
    let with_endpoints = run.list::<Deferred<Endpoints>>(None).await?;
    let mut keys: BTreeSet<Key> = BTreeSet::new();
    run.for_each_object::<Service>(run.targets.selector.clone(), |service| {
        let is_declared = service.body.backends.as_ref().is_some_and(|it| it.addresses.is_some());
        let has_addresses = is_declared || with_endpoints.contains(&service.key);
        if service.body.adds_to_selector() || !service.body.has_selector && has_addresses {
            keys.insert(service.key);
        }
    })
    .await?;
    Ok(keys)
}

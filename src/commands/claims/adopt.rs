//! `adopt`: claim the Service, wait for the instance's slices, and only then have the built-in stand back.

use super::{
    instance::{Controller, Liveness},
    routes::{self, Routes},
    run::{Procedure, Run},
    snapshot::Snapshot,
    step::{Outcome, Step, label_endpoints, label_service},
};
use crate::core::model::{Deferred, Endpoints, Key, Service, Slice, well_known::ADDRESSES};
use anyhow::Result;
use std::{collections::BTreeSet, process::ExitCode};

pub async fn run(run: &Run<'_>) -> Result<ExitCode> {
    let start = |_: &Key| Adopt {
        instance: &run.instance.name,
        manager: run.instance.manager(),
        had_no_slices: false,
    };
    let print = |key: &Key, report: &_, progress: &str| run.print::<Adopt<'_>>(key, report, progress);
    run.summarise(&run.each(candidates(run).await?, start, print).await?)
}

/// Without names, the Services that have no selector, and Endpoints or declared addresses.
async fn candidates(run: &Run<'_>) -> Result<BTreeSet<Key>> {
    if !run.targets.names.is_empty() {
        return Ok(run.targets.names.iter().cloned().collect());
    }
    let selector: Option<String> = run.targets.selector.clone();
    let with_endpoints: BTreeSet<Key> = run.list(None, |key, _: Deferred<Endpoints>| Some(key)).await?;
    run.list(selector, |key, service: Service| {
        let is_declared: bool = service.backends.is_some_and(|backends| backends.addresses.is_some());
        (!service.has_selector && (is_declared || with_endpoints.contains(&key))).then_some(key)
    })
    .await
}

struct Adopt<'a> {
    instance: &'a str,
    manager: String,
    /// Slices that appear while we look show that a controller runs, whatever its Lease says.
    had_no_slices: bool,
}

impl Procedure for Adopt<'_> {
    const DONE: &'static str = "adopted";

    fn next_step(&mut self, snapshot: &Snapshot, controller: &Controller, out_of_time: bool) -> Step {
        let (instance, ours) = (self.instance, snapshot.slices_of(&self.manager));
        self.had_no_slices |= ours.is_empty();
        if let Some(cause) = self.objection(snapshot) {
            return Step::End(Outcome::Unsuitable(cause));
        }
        // The label alone takes declared addresses from the default controller, so the instance must be able.
        let is_declared: bool = snapshot.endpoints.is_none() && snapshot.service_annotation(ADDRESSES).is_some();
        if is_declared && (controller.liveness == Liveness::Stopped || !controller.rules.declared_addresses) {
            let cause =
                format!("its addresses are declared, and no instance {instance} runs with --declared-addresses");
            return Step::End(Outcome::Unsuitable(cause));
        }
        if snapshot.service_claim() != Some(instance) {
            return label_service(snapshot, Some(instance), None);
        }
        if snapshot.endpoints_claim() == Some("") {
            return label_endpoints(snapshot, None, snapshot.skips_mirror());
        }
        if is_declared {
            let cause = format!("the instance {instance} has made no slices for its declared addresses");
            return match ours.is_empty() {
                false => Step::End(Outcome::Done(None)),
                true if out_of_time => Step::End(Outcome::Failed(cause)),
                true => Step::Wait(cause),
            };
        }

        let is_allowed = |ip: &_| controller.rules.address_policy.admits(snapshot.key.namespace(), *ip);
        let Some(endpoints) = &snapshot.endpoints else {
            return claimed_only("it has no Endpoints");
        };
        let wanted: Vec<Routes<'_>> = Routes::of_endpoints(&endpoints.body, is_allowed);
        if wanted.is_empty() && !snapshot.skips_mirror() {
            return claimed_only("it has no address that the instance would mirror");
        }
        match self.unready(&wanted, &ours, controller) {
            Some(cause) if !out_of_time => Step::Wait(cause),
            Some(cause) if snapshot.skips_mirror() => Step::End(Outcome::Failed(cause)),
            Some(cause) => Step::End(Outcome::Failed(format!("{cause}, so the built-in keeps it"))),
            None if snapshot.skips_mirror() && snapshot.endpoints_claim().is_some() => Step::End(Outcome::Done(None)),
            None => label_endpoints(snapshot, Some(instance), true),
        }
    }
}

impl Adopt<'_> {
    fn objection(&self, snapshot: &Snapshot) -> Option<String> {
        let claims = [snapshot.endpoints_claim(), snapshot.service_claim()];
        if let Some(obstacle) = snapshot.obstacle() {
            Some(obstacle.into())
        } else if let Some(other) = claims
            .into_iter()
            .flatten()
            .find(|name| !["", self.instance].contains(name))
        {
            Some(format!(
                "the instance {other} claims it. Run release --instance={other} first"
            ))
        } else if snapshot.skips_mirror() && !claims.contains(&Some(self.instance)) {
            Some("its Endpoints have the skip-mirror label, so their writer makes its own slices".into())
        } else {
            None
        }
    }

    /// Why the built-in cannot stand back yet.
    fn unready(&self, wanted: &[Routes<'_>], ours: &[&Slice], controller: &Controller) -> Option<String> {
        let instance: &str = self.instance;
        let missing: Option<String> = routes::describe(&routes::missing(wanted, &Routes::of_slices(ours)));
        let has_answered: bool = self.had_no_slices && !ours.is_empty();
        match controller.liveness {
            Liveness::Stopped if !has_answered => Some(format!(
                "no controller answers for the instance {instance}: nobody holds its Lease"
            )),
            Liveness::Unknown if ours.is_empty() && missing.is_some() => {
                Some(format!("no controller answers for the instance {instance}"))
            }
            _ => missing.map(|missing| format!("the slices of the instance {instance} lack {missing}")),
        }
    }
}

/// Without a slice, nothing shows that the instance serves it.
fn claimed_only(cause: &str) -> Step {
    Step::End(Outcome::Done(Some(format!(
        "is claimed, but {cause}, so the built-in was not told to stand back"
    ))))
}

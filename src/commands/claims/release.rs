//! `release`: end the claim, wait for the built-in's slices, and only then remove the instance's.
//!
//! Removing the instance labels would not end a claim on the namespace, and the admission policy would put them
//! back. So they are first emptied, which means "claimed by no instance", and removed last.

use super::{
    instance::{Controller, Liveness},
    output,
    routes::{self, Routes},
    run::{Procedure, Report, Reports, Run},
    snapshot::{RELEASED_FROM, Snapshot},
    step::{Outcome, Step, delete, label_endpoints, label_service},
};
use crate::core::model::{
    Deferred, Endpoints, Key, Service, Slice,
    well_known::{ADDRESSES, BUILT_IN_MANAGER, INSTANCE, INSTANCE_MANAGER_SUFFIX, MANAGED_BY},
};
use anyhow::Result;
use std::{
    collections::BTreeSet,
    process::ExitCode,
    time::{Duration, Instant},
};
use tokio::time::sleep;

/// A running controller deletes its slices 30 s after a claim ends. The claim must be back before that.
const MAX_HANDOVER: Duration = Duration::from_secs(20);
/// How long a controller may go on acting on labels that have changed.
const LAG: Duration = Duration::from_secs(2);

pub async fn run(run: &Run<'_>, force: bool, delete_lease: bool) -> Result<ExitCode> {
    let lease: Option<Key> = if delete_lease {
        run.instance.find_lease(run.targets.namespace.as_deref()).await?
    } else {
        None
    };
    let revision = match &lease {
        Some(key) if !run.dry_run => run.instance.await_stop(key, run.deadline).await?,
        _ => None,
    };
    // A Service left with no claim and no successor would lose its slices when the controller stops waiting.
    let reports: Reports = run.shielded(release_all(run, force, delete_lease)).await?;
    match (&lease, revision) {
        (Some(key), _) if run.dry_run => output::print(&format!("The Lease {key} would be deleted.\n"))?,
        (Some(key), Some(revision)) => {
            run.instance.delete_lease(key, revision).await?;
            output::print(&format!("The Lease {key} is deleted.\n"))?;
        }
        _ => {}
    }
    run.summarise(&reports)
}

/// Goes over the Services until a pass finds nothing to do, as a running controller may have claimed some back.
async fn release_all(run: &Run<'_>, force: bool, has_stopped: bool) -> Result<Reports> {
    let mut reports = Reports::new();
    loop {
        let mut keys: BTreeSet<Key> = candidates(run).await?;
        keys.retain(|key| {
            reports
                .get(key)
                .is_none_or(|report| matches!(report.outcome, Outcome::Done(_)))
        });
        let start = |key: &Key| Release {
            instance: &run.instance.name,
            manager: run.instance.manager(),
            force,
            has_stopped,
            came_back: reports.get(key).is_some_and(|report| report.changed),
            progress: Progress::Untouched,
            opened: None,
        };
        let is_news = |key: &Key, report: &Report| report.changed || !reports.contains_key(key);
        let print = |key: &Key, report: &Report, progress: &str| {
            if is_news(key, report) {
                run.print::<Release<'_>>(key, report, progress)
            } else {
                Ok(())
            }
        };
        let mut pass: Reports = run.each(keys, start, print).await?;
        pass.retain(|key, report| is_news(key, report));
        let released_any: bool = pass.values().any(|report| report.changed && !run.is_failure(report));
        reports.extend(pass);
        if !released_any || run.dry_run || has_stopped || Instant::now() + LAG >= run.deadline {
            return Ok(reports);
        }
        sleep(LAG).await;
        if run.is_interrupted.get() {
            return Ok(reports);
        }
    }
}

/// Without names, whatever has a label or a slice of the instance, or an emptied label.
async fn candidates(run: &Run<'_>) -> Result<BTreeSet<Key>> {
    if !run.targets.names.is_empty() {
        return Ok(run.targets.names.iter().cloned().collect());
    }
    let managed: String = format!("{MANAGED_BY}={}", run.instance.manager());
    let service_of = |_, slice: Slice| Some(slice.service).filter(|service| !service.name().is_empty());
    let mut keys: BTreeSet<Key> = run.list(Some(managed), service_of).await?;
    keys.extend(
        run.list(Some(format!("{INSTANCE}=")), |key, _: Service| Some(key))
            .await?,
    );
    let claimed: Option<String> = Some(format!("{INSTANCE}={}", run.instance.name));
    keys.extend(run.list(claimed.clone(), |key, _: Service| Some(key)).await?);
    keys.extend(run.list(claimed, |key, _: Deferred<Endpoints>| Some(key)).await?);
    if run.targets.selector.is_none() {
        return Ok(keys);
    }
    run.list(run.targets.selector.clone(), |key, _: Service| {
        keys.contains(&key).then_some(key)
    })
    .await
}

struct Release<'a> {
    instance: &'a str,
    manager: String,
    force: bool,
    has_stopped: bool,
    /// It was released already, and is claimed again.
    came_back: bool,
    progress: Progress,
    /// Since when nothing has kept the successor from the Endpoints.
    opened: Option<Instant>,
}

enum Progress {
    Untouched,
    HandingOver {
        since: Instant,
    },
    /// The last of our marks is being removed.
    Unmarking,
    /// The successor did not take over, for this reason.
    ClaimingBack(String),
}

impl Procedure for Release<'_> {
    const DONE: &'static str = "released";

    fn next_step(&mut self, snapshot: &Snapshot, controller: &Controller, out_of_time: bool) -> Step {
        let (instance, ours) = (self.instance, snapshot.slices_of(&self.manager));
        let (service_claim, endpoints_claim) = (snapshot.service_claim(), snapshot.endpoints_claim());
        let is_claimed: bool = !ours.is_empty() || [service_claim, endpoints_claim].contains(&Some(instance));
        let is_marked: bool = snapshot.service_annotation(RELEASED_FROM) == Some(instance);
        let since: Instant = match &self.progress {
            Progress::ClaimingBack(cause) => return self.claim_back(snapshot, cause),
            Progress::HandingOver { since } => *since,
            Progress::Unmarking => {
                self.came_back |= is_claimed;
                Instant::now()
            }
            Progress::Untouched if is_claimed || is_marked => Instant::now(),
            Progress::Untouched if snapshot.service.is_none() && snapshot.endpoints.is_none() => {
                return Step::End(Outcome::Unsuitable("there is no such Service".into()));
            }
            Progress::Untouched => {
                return Step::End(Outcome::Done(Some(format!(
                    "is not claimed by the instance {instance}"
                ))));
            }
        };
        self.progress = Progress::HandingOver { since };

        // The Service comes first, because its label outlasts a writer that replaces the Endpoints.
        let others_claim: Option<&str> = service_claim.filter(|name| !["", instance].contains(name));
        let is_shielded: bool = is_marked && service_claim.is_some_and(|name| name != instance);
        if is_claimed && snapshot.service.is_some() && !is_shielded {
            return label_service(snapshot, others_claim.or(Some("")), Some(instance));
        }
        let skips_for_us: bool =
            snapshot.skips_mirror() && endpoints_claim.is_none_or(str::is_empty) && !ours.is_empty();
        if endpoints_claim == Some(instance) || skips_for_us {
            self.opened = None;
            return label_endpoints(snapshot, Some(""), false);
        }

        if !ours.is_empty() {
            return self.hand_over(snapshot, &ours, out_of_time || since.elapsed() > MAX_HANDOVER);
        }
        if let Some(cause) = self.uncovered(snapshot, &ours).filter(|_| !self.force) {
            return if out_of_time {
                Step::End(Outcome::Failed(cause))
            } else {
                Step::Wait(cause)
            };
        }

        if endpoints_claim == Some("") {
            return label_endpoints(snapshot, None, snapshot.skips_mirror());
        }
        if !is_marked {
            return Step::End(Outcome::Done(None));
        }
        if self.would_claim_back(snapshot, controller) {
            let remark = format!("released. The Service keeps an empty {INSTANCE} label, as its namespace is claimed");
            return Step::End(Outcome::Done(Some(remark)));
        }
        self.progress = Progress::Unmarking;
        label_service(snapshot, others_claim, None)
    }
}

impl Release<'_> {
    /// Deletes our slices once the successor's have their routes.
    fn hand_over(&mut self, snapshot: &Snapshot, ours: &[&Slice], out_of_time: bool) -> Step {
        let opened: Instant = *self.opened.get_or_insert_with(Instant::now);
        // A built-in that has not seen the change yet may be about to delete its slices. It copies labels, so the
        // emptied one on them shows that it has.
        let theirs: Vec<&Slice> = snapshot.slices_of(BUILT_IN_MANAGER);
        let has_caught_up: bool = theirs
            .iter()
            .any(|slice| slice.content.labels.get(INSTANCE) == Some(""));
        let live: Vec<&Slice> = ours.iter().copied().filter(|slice| !slice.terminating).collect();
        match self.uncovered(snapshot, ours) {
            Some(cause) if !out_of_time => Step::Wait(cause),
            Some(cause) if !self.force => {
                let step: Step = self.claim_back(snapshot, &cause);
                self.progress = Progress::ClaimingBack(cause);
                step
            }
            _ if live.is_empty() => Step::Wait("a finalizer holds one of the instance's slices".into()),
            _ if !has_caught_up && opened.elapsed() < LAG => Step::Wait("the built-in may lag behind".into()),
            _ => delete(&live),
        }
    }

    /// Which routes the next controller's slices lack.
    fn uncovered(&self, snapshot: &Snapshot, ours: &[&Slice]) -> Option<String> {
        let other: Option<&str> = snapshot.endpoints_claim().filter(|name| !name.is_empty());
        let wanted: Vec<Routes<'_>> = match &snapshot.endpoints {
            _ if snapshot.obstacle().is_some() => return None,
            Some(_) if ours.is_empty() && (other.is_some() || snapshot.skips_mirror()) => return None,
            Some(endpoints) if endpoints.body.defect.is_none() => Routes::of_endpoints(&endpoints.body, |_| true),
            None if snapshot.service_annotation(ADDRESSES).is_none() => return None,
            _ => Routes::of_slices(ours),
        };
        let mut theirs: Vec<&Slice> = snapshot.slices_of(BUILT_IN_MANAGER);
        if let Some(name) = other {
            theirs.extend(snapshot.slices_of(&format!("{name}{INSTANCE_MANAGER_SUFFIX}")));
        }
        let missing: String = routes::describe(&routes::missing(&wanted, &Routes::of_slices(&theirs)))?;
        Some(match snapshot.endpoints {
            None => "it has declared addresses and no Endpoints, so the built-in cannot take it over".into(),
            Some(_) if theirs.is_empty() => "the built-in has made no slices".into(),
            Some(_) => format!("the built-in's slices lack {missing}"),
        })
    }

    /// Without skip-mirror, so that the built-in keeps what it has taken.
    fn claim_back(&self, snapshot: &Snapshot, cause: &str) -> Step {
        if snapshot.service_claim() == Some("") {
            label_service(snapshot, Some(self.instance), None)
        } else if snapshot.endpoints_claim() == Some("") {
            label_endpoints(snapshot, Some(self.instance), false)
        } else {
            Step::End(Outcome::Failed(format!(
                "{cause}, so the instance keeps it. --force releases it anyway"
            )))
        }
    }

    /// A controller that publishes no options shows its claim on the namespace only by acting on it.
    fn would_claim_back(&self, snapshot: &Snapshot, controller: &Controller) -> bool {
        let has_shown: bool = self.came_back && !controller.has_published && controller.liveness != Liveness::Stopped;
        !self.has_stopped && (has_shown || controller.claims_namespace(snapshot.key.namespace()))
    }
}

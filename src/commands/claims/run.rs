//! Takes many Services through a procedure, and reports on each.

use super::{
    instance::{Controller, Instance},
    output::{self, count},
    snapshot::Snapshot,
    step::{Outcome, Step},
};
use crate::{
    api::{Client, Scope, Watched, list_all},
    commands::inspect::Targets,
    core::{
        engine::{Failure, FailureKind},
        model::Key,
    },
};
use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
    time::{Duration, Instant},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout_at},
};

/// The built-in writes 20 slices a second, so it gets through this many in a few seconds.
const MAX_IN_FLIGHT: usize = 64;
/// How long past the timeout a Service may take to reach a safe state.
const GRACE: Duration = Duration::from_secs(10);
/// More writing steps than this mean that someone undoes them, so further ones are spaced out.
const MAX_PROMPT_STEPS: usize = 12;
const MENTION_WAIT_AFTER: Duration = Duration::from_secs(5);

pub trait Procedure {
    /// `adopted` or `released`.
    const DONE: &str;

    fn next_step(&mut self, snapshot: &Snapshot, controller: &Controller, out_of_time: bool) -> Step;
}

pub struct Run<'a> {
    pub client: Client,
    pub instance: Instance<'a>,
    pub targets: Targets,
    pub dry_run: bool,
    pub deadline: Instant,
    pub is_interrupted: Cell<bool>,
}

pub struct Report {
    pub outcome: Outcome,
    /// Whether anything was written, or would be without `--dry-run`.
    pub changed: bool,
}

pub type Reports = BTreeMap<Key, Report>;

impl Run<'_> {
    /// The keys of the objects in scope for which `pick` gives one.
    pub async fn list<T: Watched>(
        &self,
        labels: Option<String>,
        pick: impl Fn(Key, T) -> Option<Key>,
    ) -> Result<BTreeSet<Key>> {
        let (scope, mut keys) = (
            Scope {
                namespace: self.targets.namespace.clone(),
                labels,
            },
            BTreeSet::new(),
        );
        list_all(&self.client, &scope, |object| {
            keys.extend(pick(object.key, object.body))
        })
        .await?;
        Ok(keys)
    }

    /// At a first signal, no further Service is begun. A second one abandons those that are under way.
    pub async fn shielded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                result = &mut work => return result,
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if self.is_interrupted.replace(true) {
                bail!("interrupted with Services under way. Run the command again at once, or they may lose routes");
            }
            output::note("Finishing the Services that are under way. Interrupt again to stop at once.");
        }
    }

    /// `on_report` gets each Service as it ends, with the progress so far.
    pub async fn each<P: Procedure>(
        &self,
        keys: BTreeSet<Key>,
        start: impl Fn(&Key) -> P,
        mut on_report: impl FnMut(&Key, &Report, &str) -> Result<()>,
    ) -> Result<Reports> {
        let (total, mut reports) = (keys.len(), Reports::new());
        let mut running = stream::iter(keys)
            .map(async |key| anyhow::Ok((self.one(&key, start(&key)).await?, key)))
            .buffer_unordered(MAX_IN_FLIGHT);
        while let Some(result) = running.next().await {
            let (report, key) = result?;
            on_report(&key, &report, &format!("[{}/{total}]", reports.len() + 1))?;
            reports.insert(key, report);
        }
        Ok(reports)
    }

    async fn one(&self, key: &Key, mut procedure: impl Procedure) -> Result<Report> {
        let (started, mut changed, mut mentioned) = (Instant::now(), false, false);
        let limit: Instant = self.deadline + GRACE;
        if started >= self.deadline || self.is_interrupted.get() {
            let what: &str = if self.is_interrupted.get() {
                "interruption"
            } else {
                "timeout"
            };
            return Ok(Report {
                outcome: Outcome::Failed(format!("the {what} came before its turn")),
                changed,
            });
        }
        let mut cause: String = "the API server did not answer in time".into();
        let mut prompt_steps = 0..MAX_PROMPT_STEPS;
        while Instant::now() < limit {
            let controller: Controller = self.instance.controller(key.namespace()).await?;
            let step = self.step(key, &mut procedure, &controller, &mut changed);
            cause = match timeout_at(limit.into(), step).await {
                Ok(Ok(Step::End(outcome))) => return Ok(Report { outcome, changed }),
                Ok(Ok(Step::Write(_))) if prompt_steps.next().is_some() => continue,
                Ok(Ok(Step::Write(_))) => "someone keeps changing its labels back".into(),
                Ok(Ok(Step::Wait(reason))) => reason,
                Ok(Err(failure)) if matches!(failure.kind, FailureKind::Forbidden | FailureKind::Refused) => {
                    return Ok(Report {
                        outcome: Outcome::Failed(failure.message),
                        changed,
                    });
                }
                // The controller got there first.
                Ok(Err(failure))
                    if matches!(failure.kind, FailureKind::Conflict | FailureKind::NotFound)
                        && prompt_steps.next().is_some() =>
                {
                    continue;
                }
                Ok(Err(failure)) => {
                    sleep(failure.retry_after.min(GRACE)).await;
                    failure.message
                }
                Err(_) => "the API server did not answer in time".into(),
            };
            if !mentioned && started.elapsed() > MENTION_WAIT_AFTER {
                output::note(&format!("{key} is waiting: {cause}"));
                mentioned = true;
            }
            sleep((started.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(1))).await;
        }
        Ok(Report {
            outcome: Outcome::Failed(cause),
            changed,
        })
    }

    /// Looks at the Service, and makes the writes that the procedure asks for.
    async fn step(
        &self,
        key: &Key,
        procedure: &mut impl Procedure,
        controller: &Controller,
        changed: &mut bool,
    ) -> Result<Step, Failure> {
        let snapshot = Snapshot::read(&self.client, key).await?;
        match procedure.next_step(&snapshot, controller, Instant::now() >= self.deadline) {
            Step::Write(_) | Step::Wait(_) if self.dry_run => {
                *changed = true;
                Ok(Step::End(Outcome::Done(None)))
            }
            Step::Write(calls) => {
                for call in calls {
                    self.client.send(call).await?;
                    *changed = true;
                }
                Ok(Step::Write(Vec::new()))
            }
            step => Ok(step),
        }
    }

    pub fn print<P: Procedure>(&self, key: &Key, report: &Report, progress: &str) -> Result<()> {
        let done: &str = P::DONE;
        let result: String = match &report.outcome {
            Outcome::Done(Some(remark)) => remark.clone(),
            Outcome::Done(None) if !report.changed => format!("is already {done}"),
            Outcome::Done(None) if self.dry_run => format!("would be {done}"),
            Outcome::Done(None) => done.into(),
            Outcome::Unsuitable(cause) if self.targets.names.is_empty() => format!("passed over: {cause}"),
            Outcome::Unsuitable(cause) | Outcome::Failed(cause) => format!("not {done}: {cause}"),
        };
        let mut page = output::Page::new();
        page.line(0, output::Style::Plain, &format!("{progress} {key} {result}"));
        page.print()
    }

    pub fn is_failure(&self, report: &Report) -> bool {
        match report.outcome {
            Outcome::Done(_) => false,
            Outcome::Unsuitable(_) => !self.targets.names.is_empty(),
            Outcome::Failed(_) => true,
        }
    }

    pub fn summarise(&self, reports: &Reports) -> Result<ExitCode> {
        let changed = reports
            .values()
            .filter(|report| report.changed && matches!(report.outcome, Outcome::Done(_)));
        let failed: usize = reports.values().filter(|report| self.is_failure(report)).count();
        let verb: &str = if self.dry_run { "would change" } else { "changed" };
        output::print(&format!(
            "{} {verb}, and {failed} failed.\n",
            count(changed.count(), "Service")
        ))?;
        Ok(if failed == 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

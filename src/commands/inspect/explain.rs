//! `explain`: whether a Service is mirrored, and what stands between it and its traffic.

use super::{
    Arguments, TargetArguments,
    changes::{Backends, SliceChange},
    connect,
    events::{WarningEvent, WarningEvents},
    installed::ControllerReport,
    judge::{Finding, Mirroring, Objects, Severity, warning_remedy},
    output::{Page, Style, count},
    survey::{Purpose, Survey},
};
use crate::{
    config::options::Options,
    core::{
        mirror::{BackendRecord, Exclusion, SkipReason, Verdict},
        model::Slice,
    },
};
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    process::ExitCode,
};

/// `pendingWrites` and `skipped` give these in full, so `traps` leaves them out.
const LISTED_ELSEWHERE: [&str; 3] = ["StaleSlices", "InvalidIPAddress", "AddressNotAllowed"];

/// One name gives one report, as with `kubectl get`.
#[derive(Serialize)]
#[serde(untagged)]
enum Reports<'a> {
    One(&'a Report),
    Several { items: &'a [Report] },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    namespace: String,
    name: String,
    mirrored: bool,
    /// Why it is not mirrored.
    cause: Option<Cause>,
    groups: Vec<GroupReport>,
    slices: Vec<SliceReport>,
    pending_writes: Vec<SliceChange>,
    skipped: Vec<SkippedReport>,
    /// The published addresses of each declared name.
    names: BTreeMap<Box<str>, BTreeSet<IpAddr>>,
    failing: Vec<FailingReport>,
    traps: Vec<Cause>,
    /// What `check` gives.
    findings: Vec<Finding>,
    /// Those that are no finding, either because they are over or because only the controller can know.
    events: Vec<WarningEvent>,
    controllers: Vec<ControllerReport>,
}

#[derive(Serialize)]
struct Cause {
    reason: String,
    message: String,
    remedy: String,
}

#[derive(Serialize)]
struct GroupReport {
    slices: usize,
    #[serde(flatten)]
    backends: Backends,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SliceReport {
    name: String,
    managed_by: String,
    ours: bool,
    terminating: bool,
    #[serde(flatten)]
    backends: Backends,
}

#[derive(Serialize)]
struct SkippedReport {
    address: String,
    reason: SkipReason,
}

#[derive(Serialize)]
struct FailingReport {
    address: IpAddr,
    reason: Box<str>,
}

pub async fn run(arguments: Arguments, options: &Options) -> Result<ExitCode> {
    let TargetArguments {
        names,
        all_namespaces,
        selector,
    } = &arguments.targets;
    ensure!(
        !names.is_empty() || *all_namespaces || selector.is_some(),
        "name a Service, or give -l or -A"
    );
    let (client, targets) = connect(&arguments.targets, options).await?;
    let mut survey = Survey::read(&client, &targets, options, Purpose::Traffic).await?;
    let events = WarningEvents::read(&client, &targets).await?.unwrap_or_else(|| {
        survey.lacks("Events, so the controller's own Warnings are not shown");
        WarningEvents::default()
    });
    let services = survey.services().filter(|objects| !objects.key.name().is_empty());
    let reports: Vec<Report> = services
        .map(|objects| Report::new(objects, &survey, &events))
        .collect::<Result<_>>()?;
    let result = match reports.as_slice() {
        [only] if targets.names.len() == 1 => Reports::One(only),
        items => Reports::Several { items },
    };
    let page = || {
        let mut page = Page::new();
        reports.iter().for_each(|report| report.show(&mut page));
        if reports.is_empty() {
            page.heading("No Service without a selector matches.");
        }
        page
    };
    arguments.output.print(&result, page, &survey.notes)?;
    Ok(ExitCode::SUCCESS)
}

impl Report {
    fn new(objects: &Objects, survey: &Survey, events: &WarningEvents) -> Result<Self> {
        let controllers = survey.installed.asked_about(objects.key.namespace()).into_iter();
        // The one that claims the Service, and of two the named one.
        let mirroring = (controllers.map(|controller| controller.mirroring(objects, &survey.snapshot.nodes)))
            .max_by_key(|it| match it.exclusion() {
                None => (2, it.controller.rules.instance.is_some()),
                Some(Exclusion::OtherInstance) => (0, it.controller.rules.instance.is_none()),
                Some(_) => (1, it.controller.rules.instance.is_none()),
            })
            .context("no controller covers the namespace")?;
        let manager = mirroring.controller.rules.manager();
        let describe = |slice: &Slice| SliceReport {
            name: slice.key.name().into(),
            managed_by: slice.manager.to_string(),
            ours: *slice.manager == *manager,
            terminating: slice.terminating,
            backends: Backends::new(slice.content.family, &slice.content.ports, &slice.content.endpoints),
        };
        let findings = survey.findings(objects);
        let cause = cause(&mirroring, objects, &findings);
        let is_trap = |finding: &&Finding| {
            !LISTED_ELSEWHERE.contains(&finding.reason.as_str())
                && cause.as_ref().is_none_or(|cause| cause.reason != finding.reason)
        };
        let is_news = |event: &&WarningEvent| findings.iter().all(|finding| finding.reason != event.reason);
        let BackendRecord { names, failing } = mirroring.record();
        let mut report = Self {
            namespace: objects.key.namespace().into(),
            name: objects.key.name().into(),
            mirrored: cause.is_none(),
            groups: Vec::new(),
            slices: objects.slices.iter().map(|slice| describe(slice)).collect(),
            pending_writes: SliceChange::all(&mirroring, objects),
            skipped: Vec::new(),
            names,
            failing: failing
                .into_iter()
                .map(|(address, reason)| FailingReport { address, reason })
                .collect(),
            events: events.about(&objects.key).filter(is_news).cloned().collect(),
            traps: findings.iter().filter(is_trap).map(trap).collect(),
            cause,
            findings,
            controllers: survey.installed.reports([mirroring.controller]),
        };
        report.slices.sort_by_key(|slice| !slice.ours);
        if let Verdict::Mirrored(desired) = &mirroring.verdict {
            report.groups.extend(desired.groups.iter().map(|group| GroupReport {
                slices: group.slices_needed(&mirroring.controller.rules),
                backends: Backends::new(group.family, &group.ports, &group.endpoints),
            }));
            let skipped = desired.skipped.iter();
            report.skipped.extend(skipped.map(|skipped| SkippedReport {
                address: skipped.address.to_string(),
                reason: skipped.reason,
            }));
        }
        Ok(report)
    }

    fn show(&self, page: &mut Page) {
        let subject = format!("{}/{}", self.namespace, self.name);
        match &self.cause {
            None => page.heading(&format!("{subject} is mirrored.")),
            Some(Cause {
                reason,
                message,
                remedy,
            }) => {
                page.heading(&format!("{subject} is not mirrored."));
                page.line(1, Style::Yellow, &format!("{reason}: {message}"));
                page.line(2, Style::Plain, remedy);
            }
        }
        section(page, "Should have", &self.groups, |page, group| {
            group.backends.show(page, &count(group.slices, "slice"))
        });
        section(page, "Has", &self.slices, |page, slice| {
            let foreign = match slice.managed_by.as_str() {
                _ if slice.ours => String::new(),
                "" => " (no manager)".into(),
                manager => format!(" (managed by {manager:?})"),
            };
            let terminating = if slice.terminating { " (terminating)" } else { "" };
            slice
                .backends
                .show(page, &format!("{}{foreign}{terminating}", slice.name));
        });
        if !self.pending_writes.is_empty() {
            page.heading("Differences, which a running controller writes");
            SliceChange::show_all(&self.pending_writes, page);
        }
        section(page, "Skipped", &self.skipped, |page, skipped| {
            page.line(
                1,
                Style::Red,
                &format!("{}: {}", skipped.address, skipped.reason.explanation()),
            );
        });
        section(
            page,
            "Declared names",
            &Vec::from_iter(&self.names),
            |page, (name, ips)| {
                let ips: Vec<String> = ips.iter().map(IpAddr::to_string).collect();
                let (style, ips) = if ips.is_empty() {
                    (Style::Red, "no address".into())
                } else {
                    (Style::Plain, ips.join(" "))
                };
                page.line(1, style, &format!("{name}: {ips}"));
            },
        );
        section(
            page,
            "Failing their probe",
            &self.failing,
            |page, FailingReport { address, reason }| {
                page.line(1, Style::Red, &format!("{address}: {reason}"));
            },
        );
        let is_cause = |finding: &Finding| self.cause.as_ref().is_some_and(|cause| cause.reason == finding.reason);
        let findings: Vec<&Finding> = self.findings.iter().filter(|finding| !is_cause(finding)).collect();
        section(
            page,
            "Traps",
            &findings,
            |page,
             Finding {
                 severity,
                 reason,
                 message,
                 remedy,
             }| {
                let style = if *severity == Severity::Error {
                    Style::Red
                } else {
                    Style::Yellow
                };
                page.line(1, style, &format!("{reason}: {message}"));
                page.line(2, Style::Plain, remedy);
            },
        );
        section(
            page,
            "Recent Warnings, which may be over",
            &self.events,
            |page, WarningEvent { reason, message, time }| {
                page.line(1, Style::Yellow, &format!("{time} {reason}: {message}"));
            },
        );
        section(page, "Controller", &self.controllers, |page, it| {
            page.line(1, Style::Plain, &it.description)
        });
    }
}

fn section<T>(page: &mut Page, heading: &str, items: &[T], show: impl Fn(&mut Page, &T)) {
    if !items.is_empty() {
        page.heading(heading);
        items.iter().for_each(|item| show(page, item));
    }
}

/// In `traps`, any second source of traffic is a `ForeignSlice`.
fn trap(finding: &Finding) -> Cause {
    let reason = if finding.reason == "LeftoverEndpoints" {
        "ForeignSlice"
    } else {
        &finding.reason
    };
    Cause {
        reason: reason.into(),
        message: finding.message.clone(),
        remedy: finding.remedy.clone(),
    }
}

/// Not to be mirrored is no fault in itself, so only a finding brings advice to change something.
fn cause(mirroring: &Mirroring<'_>, objects: &Objects, findings: &[Finding]) -> Option<Cause> {
    let (reason, message): (String, String) = match &mirroring.verdict {
        Verdict::Excluded(exclusion) => (format!("{exclusion:?}"), exclusion.to_string()),
        Verdict::Frozen(warning) => (warning.reason.name(), warning.message.clone()),
        Verdict::Mirrored(desired) if desired.groups.is_empty() => {
            ("NoAddresses".into(), "there is no address that can be mirrored".into())
        }
        Verdict::Mirrored(_) => return None,
    };
    let (key, instance) = (&objects.key, mirroring.controller.rules.instance.as_deref());
    let other: Option<&str> = objects.instances().find(|name| Some(*name) != instance);
    let remedy: String = match (
        &mirroring.verdict,
        findings.iter().find(|finding| finding.reason == reason),
    ) {
        (_, Some(finding)) => finding.remedy.clone(),
        (Verdict::Frozen(warning), _) => warning_remedy(warning.reason).into(),
        (Verdict::Excluded(Exclusion::NoService), _) => {
            format!(
                "Create a Service named {} in {}, without a selector.",
                key.name(),
                key.namespace()
            )
        }
        (Verdict::Excluded(Exclusion::HasSelector), _) => {
            "Nothing to do. For addresses of your own, create a second Service, without a selector.".into()
        }
        (Verdict::Excluded(Exclusion::OtherInstance), _) if let Some(other) = other => {
            format!("It belongs to the instance {other:?}. Ask again with --instance={other}")
        }
        (Verdict::Excluded(Exclusion::OtherInstance), _) if let Some(instance) = instance => {
            format!("To give it to this instance: endpointslice-mirror adopt --instance={instance} {key}")
        }
        _ if !findings.is_empty() => "See the traps.".into(),
        _ if objects.spec.is_external_name() => "Nothing to do: an ExternalName needs no addresses.".into(),
        _ => "Nothing to do: the Service does not depend on mirroring.".into(),
    };
    Some(Cause {
        reason,
        message,
        remedy,
    })
}

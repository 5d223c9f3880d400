//! `explain`: whether one Service is mirrored, and what stands between it and its traffic.

use super::{
    changes::{Backends, SliceChange, foreign_slice_remark},
    output::{self, Format, Page, Style, count},
    snapshot::{Snapshot, list_into},
};
use crate::{
    api::Scope,
    config::{options::Options, syntax},
    core::{
        cache::Cache,
        mirror::{Desired, Exclusion, Facts, Reason, Rules, SkipReason, Verdict},
        model::{
            Family, Key, Node, Slice,
            well_known::{INSTANCE, LEADER, SKIP_MIRROR},
        },
    },
};
use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use std::{collections::BTreeSet, process::ExitCode, sync::Arc};

const SELECTOR_MANAGER: &str = "endpointslice-controller.k8s.io";

#[derive(clap::Args)]
pub struct Arguments {
    /// The Service. Without NAMESPACE/, it is in --namespace or the context's
    #[arg(value_name = "NAMESPACE/NAME")]
    service: String,
    /// The format of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    namespace: String,
    name: String,
    mirrored: bool,
    /// Why it is not mirrored.
    cause: Option<Finding>,
    groups: Vec<GroupReport>,
    slices: Vec<SliceReport>,
    pending_writes: Vec<SliceChange>,
    skipped: Vec<SkippedReport>,
    traps: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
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

pub async fn run(arguments: Arguments, options: &Options) -> Result<ExitCode> {
    let rules = Arc::new(options.rules()?);
    let config = options.cluster_config().await?;
    let key = target(&arguments.service, options.cluster.namespace.as_deref(), config.default_namespace())?;
    let client = options.client(&config)?;
    let mut cache = Cache::new(rules.clone());
    if rules.node_zones {
        list_into::<Node>(&mut cache, &client, &Scope::default()).await?;
    }
    let snapshot = Snapshot::read(&client, &key, &rules.manager()).await?;
    let report = Report::new(&snapshot.facts(cache.lookups()), &snapshot.foreign, &rules);
    match arguments.output {
        Format::Text => report.page().print()?,
        Format::Json => output::print_json(&report)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn target(given: &str, flag: Option<&str>, default: &str) -> Result<Key> {
    let (namespace, name) = given.split_once('/').unwrap_or((flag.unwrap_or(default), given));
    ensure!(flag.is_none_or(|flag| flag == namespace), "{given:?} is not in the namespace that --namespace names");
    for (part, text) in [("namespace", namespace), ("name", name)] {
        syntax::dns_label(text, 63).map_err(|problem| anyhow!("the Service's {part} {text:?} {problem}"))?;
    }
    Ok(Key::new(namespace, name))
}

impl Report {
    fn new(facts: &Facts<'_>, foreign: &[Slice], rules: &Rules) -> Self {
        let verdict = facts.verdict(rules);
        let describe = |slice: &Slice, ours: bool| SliceReport {
            name: slice.key.name().into(),
            managed_by: slice.manager.to_string(),
            ours,
            terminating: slice.terminating,
            backends: Backends::new(slice.content.family, &slice.content.ports, &slice.content.endpoints),
        };
        let cause = cause(facts, &verdict, rules);
        let mut report = Self {
            namespace: facts.key.namespace().into(),
            name: facts.key.name().into(),
            mirrored: cause.is_none(),
            cause,
            groups: Vec::new(),
            slices: facts.slices.iter().map(|slice| describe(slice, true)).collect(),
            pending_writes: facts.plan(&verdict, &[], rules).iter().map(SliceChange::of).collect(),
            skipped: Vec::new(),
            traps: Vec::new(),
        };
        report.slices.extend(foreign.iter().map(|slice| describe(slice, false)));
        if let Verdict::Mirrored(desired) = &verdict {
            report.groups.extend(desired.groups.iter().map(|group| GroupReport {
                slices: group.slices_needed(rules),
                backends: Backends::new(group.family, &group.ports, &group.endpoints),
            }));
            let skipped = desired.skipped.iter();
            report.skipped.extend(
                skipped.map(|skipped| SkippedReport { address: skipped.address.into(), reason: skipped.reason }),
            );
            report.traps = traps(facts, desired);
        }
        // A Service with a selector is meant to have other managers' slices.
        if !facts.service.is_some_and(|service| service.has_selector) {
            let is_leftover =
                |slice: &&Slice| matches!(verdict, Verdict::Mirrored(_)) || &*slice.manager == SELECTOR_MANAGER;
            report.traps.extend(foreign.iter().filter(is_leftover).filter_map(foreign_trap));
        }
        report
    }

    fn page(&self) -> Page {
        let mut page = Page::new();
        let subject = format!("{}/{}", self.namespace, self.name);
        match &self.cause {
            None => page.heading(&format!("{subject} is mirrored.")),
            Some(cause) => {
                page.heading(&format!("{subject} is not mirrored."));
                cause.show(&mut page);
            }
        }
        section(&mut page, "Should have", &self.groups, |page, group| {
            group.backends.show(page, &count(group.slices, "slice"))
        });
        section(&mut page, "Has", &self.slices, |page, slice| {
            let foreign = if slice.ours { String::new() } else { format!(" (managed by {:?})", slice.managed_by) };
            let terminating = if slice.terminating { " (terminating)" } else { "" };
            slice.backends.show(page, &format!("{}{foreign}{terminating}", slice.name));
        });
        section(&mut page, "Differences, which a running controller writes", &self.pending_writes, |page, write| {
            write.show(page)
        });
        section(&mut page, "Skipped", &self.skipped, |page, skipped| {
            page.line(1, Style::Red, &format!("{}: {}", skipped.address, skipped.reason.explanation()));
        });
        section(&mut page, "Traps", &self.traps, |page, trap| trap.show(page));
        page
    }
}

fn section<T>(page: &mut Page, heading: &str, items: &[T], show: impl Fn(&mut Page, &T)) {
    if !items.is_empty() {
        page.heading(heading);
        items.iter().for_each(|item| show(page, item));
    }
}

impl Finding {
    fn new(reason: impl Into<String>, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), remedy: remedy.into() }
    }

    fn show(&self, page: &mut Page) {
        page.line(1, Style::Yellow, &format!("{}: {}", self.reason, self.message));
        page.line(2, Style::Plain, &self.remedy);
    }
}

fn cause(facts: &Facts<'_>, verdict: &Verdict<'_>, rules: &Rules) -> Option<Finding> {
    match verdict {
        Verdict::Excluded(exclusion) => Some(Finding::new(
            format!("{exclusion:?}"),
            exclusion.to_string(),
            exclusion_remedy(*exclusion, facts, rules),
        )),
        Verdict::Frozen(warning) => Some(Finding::new(warning.reason.name(), &warning.message, remedy(warning.reason))),
        Verdict::Mirrored(desired) if desired.groups.is_empty() => {
            let remedy = "List the backends' IPs under subsets[].addresses, within any --allow-cidr and --deny-cidr.";
            Some(Finding::new("NoAddresses", "the Endpoints have no address that can be mirrored", remedy))
        }
        Verdict::Mirrored(_) => None,
    }
}

fn exclusion_remedy(exclusion: Exclusion, facts: &Facts<'_>, rules: &Rules) -> String {
    let (namespace, name) = (facts.key.namespace(), facts.key.name());
    let kubectl = |verb: &str, edit: String| format!("kubectl -n {namespace} {verb} endpoints {name} {edit}");
    let addressee = facts.endpoints.and_then(|endpoints| endpoints.labels.get(INSTANCE));
    match (exclusion, addressee) {
        (Exclusion::NoService, _) => format!("Create a Service named {name} in {namespace}, without a selector."),
        (Exclusion::HasSelector, _) => {
            "To give it addresses of your own, remove spec.selector from the Service.".into()
        }
        (Exclusion::NoEndpoints, _) => format!("Create an Endpoints object named {name} in {namespace}."),
        (Exclusion::SkipMirrorLabel, _) => format!("To mirror it: {}", kubectl("label", format!("{SKIP_MIRROR}-"))),
        (Exclusion::SkipMirrorAnnotation, _) => {
            format!("To mirror it: {}", kubectl("annotate", format!("{SKIP_MIRROR}-")))
        }
        (Exclusion::LeaderAnnotation, _) => {
            format!("If nothing elects with it: {}", kubectl("annotate", format!("{LEADER}-")))
        }
        (Exclusion::OtherInstance, Some(other)) => {
            format!("It belongs to the instance {other:?}. Ask again with --instance={other}")
        }
        (Exclusion::OtherInstance, None) => {
            let instance = rules.instance.as_deref().unwrap_or_default();
            format!(
                "To give it to this instance: {}",
                kubectl("label", format!("{INSTANCE}={instance} {SKIP_MIRROR}=true"))
            )
        }
    }
}

fn remedy(reason: Reason) -> &'static str {
    match reason {
        Reason::PortNameMismatch => "Give the ports the same names in the Service and in the Endpoints.",
        Reason::ConflictingHostnames => "Give each hostname an IP, or a targetRef.uid, of its own.",
        Reason::TooManyAddressesToMirror => "Use fewer different sets of ports, or raise --max-slices-per-service.",
        Reason::AnnotationsTooLarge => "Shorten them, or name them in --exclude-annotations.",
        Reason::SkipMirrorMissing => "Until then, proxies see each address twice.",
        _ => "Look at the object with kubectl get -o yaml.",
    }
}

fn traps(facts: &Facts<'_>, desired: &Desired<'_>) -> Vec<Finding> {
    let warnings = desired.warnings_besides_skips();
    let mut traps: Vec<Finding> =
        warnings.map(|warning| Finding::new(warning.reason.name(), &warning.message, remedy(warning.reason))).collect();
    let served: &[Family] = facts.service.map_or(&[], |service| &service.families);
    let families: BTreeSet<Family> = desired.groups.iter().map(|group| group.family).collect();
    for family in
        families.iter().filter(|family| !served.is_empty() && !served.contains(family)).map(|family| family.as_str())
    {
        let message = format!(
            "The Endpoints have {family} addresses, but the Service is not {family}, so proxies pass them over"
        );
        traps.push(Finding::new(
            "IPFamilyMismatch",
            message,
            format!("Add {family} to the Service's spec.ipFamilies."),
        ));
    }
    let mut endpoints = desired.groups.iter().flat_map(|group| &group.endpoints).peekable();
    if endpoints.peek().is_some() && !endpoints.any(|endpoint| endpoint.is_ready()) {
        let remedy = "Move those that should get traffic from notReadyAddresses to addresses.";
        traps.push(Finding::new("NoReadyAddress", "No address is ready", remedy));
    }
    traps
}

fn foreign_trap(slice: &Slice) -> Option<Finding> {
    let lead = match &*slice.manager {
        SELECTOR_MANAGER => "It is left from when the Service had a selector, and nothing updates it",
        _ => "If it is not meant to",
    };
    let remedy = format!("{lead}: kubectl -n {} delete endpointslice {}", slice.key.namespace(), slice.key.name());
    Some(Finding::new("ForeignSlice", foreign_slice_remark(slice)?, remedy))
}

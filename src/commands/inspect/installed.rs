//! The controllers that a command judges by, and where it has their options from.

use super::{
    ControllerLease, Leases,
    judge::{Controller, Objects},
};
use crate::{
    config::{
        options::Options,
        rules::{OptionMap, RuleOptions},
        values,
    },
    core::mirror::Rules,
};
use anyhow::Result;
use ipnet::{Ipv4Net, Ipv6Net};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const INSTANCE: &str = "instance";
/// They mean something only to the instance that they are given with.
const CLAIM_OPTIONS: [&str; 2] = ["claim-namespaces", "keep-claims"];

/// For each instance, the first entry that covers a namespace counts there.
pub struct Installed {
    entries: Vec<Entry>,
    /// That of `--instance`.
    chosen: Option<String>,
}

struct Entry {
    controller: Controller,
    confined_to: Option<String>,
    report: ControllerReport,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerReport {
    instance: Option<String>,
    lease: Option<String>,
    leader: Option<String>,
    /// Those that differ from the defaults.
    pub options: OptionMap,
    /// The same in words, and where the options come from.
    pub description: String,
}

impl Installed {
    /// Those without a Lease are the default controller, that of `--instance`, and any that `services` name.
    pub fn new<'a>(
        leases: Option<&Leases>,
        options: &'a Options,
        services: impl Iterator<Item = &'a Objects>,
    ) -> Result<Self> {
        let chosen = options.rules.mirroring.instance.as_deref();
        let mut entries: Vec<Entry> = Vec::new();
        for lease in leases.iter().flat_map(|leases| &leases.found) {
            entries.push(Entry::new(lease.instance.as_deref(), Some(lease), leases, options)?);
        }
        let named = services
            .flat_map(Objects::instances)
            .filter(|name| values::instance(name).is_ok());
        for instance in BTreeSet::from_iter(named.map(Some).chain([None, chosen])) {
            if !entries
                .iter()
                .any(|entry| entry.instance() == instance && entry.confined_to.is_none())
            {
                entries.push(Entry::new(instance, None, leases, options)?);
            }
        }
        Ok(Self {
            entries,
            chosen: chosen.map(Into::into),
        })
    }

    /// Every controller that may have a say in a Service.
    pub fn of(&self, objects: &Objects) -> Vec<&Controller> {
        let may_claim = |entry: &&Entry| {
            self.is_certain(&entry.controller) || objects.instances().any(|name| Some(name) == entry.instance())
        };
        self.in_namespace(objects.key.namespace())
            .filter(may_claim)
            .map(|entry| &entry.controller)
            .collect()
    }

    /// Those whose writes are shown: that of `--instance`, or else the default one and all that have a Lease.
    pub fn asked_about(&self, namespace: &str) -> Vec<&Controller> {
        let controllers = self.in_namespace(namespace).map(|entry| &entry.controller);
        let is_asked = |it: &&Controller| match &self.chosen {
            Some(_) => it.rules.instance == self.chosen,
            None => self.is_certain(it),
        };
        controllers.filter(is_asked).collect()
    }

    pub fn any_reads_nodes(&self) -> bool {
        self.entries.iter().any(|entry| entry.controller.rules.node_zones)
    }

    pub fn reports<'a>(&self, used: impl IntoIterator<Item = &'a Controller>) -> Vec<ControllerReport> {
        let used: BTreeSet<(&Option<String>, _)> = used.into_iter().map(|it| (&it.rules.instance, &it.lease)).collect();
        let entries = self
            .entries
            .iter()
            .filter(|it| used.contains(&(&it.report.instance, &it.controller.lease)));
        entries.map(|entry| entry.report.clone()).collect()
    }

    fn is_certain(&self, controller: &Controller) -> bool {
        controller.lease.is_some() || [&None, &self.chosen].contains(&&controller.rules.instance)
    }

    fn in_namespace<'a>(&'a self, namespace: &str) -> impl Iterator<Item = &'a Entry> {
        let mut seen: BTreeSet<Option<&str>> = BTreeSet::new();
        let covering = self
            .entries
            .iter()
            .filter(move |entry| entry.confined_to.as_ref().is_none_or(|own| own == namespace));
        covering.filter(move |entry| seen.insert(entry.instance()))
    }
}

impl Entry {
    /// `leases` is `None` where there is no cluster.
    fn new(
        instance: Option<&str>,
        lease: Option<&ControllerLease>,
        leases: Option<&Leases>,
        options: &Options,
    ) -> Result<Self> {
        let defaults = RuleOptions::defaults()?;
        let is_chosen = instance == options.rules.mirroring.instance.as_deref();
        let published: Option<&RuleOptions> = lease.and_then(|lease| lease.options.as_ref().ok());
        let mut given: OptionMap = options.rules.to_map();
        given.retain(|name, _| {
            let is_shared = options.rules.mirroring.instance.is_none() && !CLAIM_OPTIONS.contains(&name.as_str());
            options.given_rules.contains(name) && name != INSTANCE && (is_chosen || is_shared)
        });
        let from_file = options.config.is_some() && is_chosen;
        let (base, mut source): (&RuleOptions, String) = match published {
            _ if from_file => (&options.rules, "the config file".into()),
            Some(published) => (published, "its Lease".into()),
            None => (&defaults, "the defaults".into()),
        };
        if !given.is_empty() {
            source += " and the command line";
        }
        let is_assumed = !from_file && published.is_none();
        let mut replacements = given;
        replacements.insert(INSTANCE.into(), json!(instance));
        let effective = base.with(replacements)?;
        let mut rules = effective.to_rules()?;
        if is_assumed && !is_chosen && instance.is_some() && leases.is_some_and(|leases| leases.incomplete) {
            // Its slices may come from a claim of the namespace, which only its Lease would tell.
            rules.claim_namespaces = vec![wildmatch::WildMatch::new("*")];
        }
        let mut presumed_rules = is_assumed.then(|| with_backends(&rules, options));
        // Manifests are written for a controller that reads their annotations.
        if let Some(presumed) = presumed_rules.take_if(|_| leases.is_none()) {
            rules = presumed;
        }

        let (key, leader) = (
            lease.map(|lease| lease.key.clone()),
            lease.and_then(|lease| lease.leader.clone()),
        );
        let controller = Controller {
            rules,
            presumed_rules,
            is_assumed,
            lease: key,
            leader,
            has_known_scope: published.is_some(),
        };
        let (mut changed, defaults) = (effective.to_map(), defaults.to_map());
        changed.retain(|name, value| name != INSTANCE && defaults.get(name) != Some(value));
        let state = if leases.is_some() {
            format!("{} ", state(instance, lease))
        } else {
            String::new()
        };
        let report = ControllerReport {
            instance: instance.map(Into::into),
            lease: controller.lease.as_ref().map(ToString::to_string),
            leader: controller.leader.clone(),
            description: format!(
                "For {}: {state}Options are from {source}{}.",
                controller.title(),
                as_flags(&changed)
            ),
            options: changed,
        };
        Ok(Self {
            controller,
            confined_to: lease.and_then(|lease| lease.confined_to.clone()),
            report,
        })
    }

    fn instance(&self) -> Option<&str> {
        self.report.instance.as_deref()
    }
}

/// Turns on what the command line does not turn off, for any address unless it gives an allow list.
fn with_backends(rules: &Rules, options: &Options) -> Rules {
    let is_open = |flag: &str| !options.given_rules.iter().any(|given| given == flag);
    let mut rules = rules.clone();
    rules.declared_addresses |= is_open("declared-addresses");
    rules.probes |= is_open("probes");
    let allowed = &mut rules.address_policy.everywhere.allow;
    if allowed.is_empty() {
        *allowed = vec![Ipv4Net::default().into(), Ipv6Net::default().into()];
    }
    rules
}

fn state(instance: Option<&str>, lease: Option<&ControllerLease>) -> String {
    let Some(lease) = lease else {
        let built_in = if instance.is_none() { "is the built-in, " } else { "" };
        return format!("No Lease was found, so it {built_in}runs without one or does not run.");
    };
    let key = &lease.key;
    let mut text = match (&lease.leader, lease.renewed) {
        (Some(leader), _) => format!("{leader} leads, by the Lease {key}"),
        (None, Some(renewed)) => format!("Nobody leads. The Lease {key} was last renewed at {renewed:.0}"),
        (None, None) => format!("Nobody leads, by the Lease {key}"),
    };
    if let Err(problem) = &lease.options {
        text += &format!(", but {problem}");
    }
    if !lease.unknown_options.is_empty() {
        text += &format!(
            ". This release does not know its options {}",
            lease.unknown_options.join(", ")
        );
    }
    text + "."
}

fn as_flags(options: &OptionMap) -> String {
    let flags: String = options
        .iter()
        .map(|(name, value)| format!(" --{name}={}", as_text(value)))
        .collect();
    if flags.is_empty() { flags } else { format!(":{flags}") }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<String>>().join(","),
        other => other.to_string(),
    }
}

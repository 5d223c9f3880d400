//! The controllers that a command judges by, and where it has their options from.

use super::{ControllerLease, Leases};
use crate::{
    config::{
        options::Options,
        rules::{OptionMap, RuleOptions},
        values,
    },
    core::{
        audit::{Controller, Objects},
        mirror::Rules,
    },
};
use anyhow::{Result, bail};
use ipnet::{Ipv4Net, Ipv6Net};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const INSTANCE: &str = "instance";
const NAMESPACE_POLICIES: &str = "namespace-policies";
/// These options mean something only to the instance that they are given with.
const CLAIM_OPTIONS: [&str; 2] = ["claim-namespaces", "keep-claims"];

pub struct Installed {
    /// For each instance, the entries for single namespaces come before the one for all others.
    entries: Vec<Entry>,
    /// The instance that `--instance` names.
    chosen: Option<String>,
}

struct Entry {
    controller: Controller,
    confined_to: Option<String>,
    /// Says which Leases rank equally, if that is why the controller has none.
    ambiguity: Option<String>,
    report: ControllerReport,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerReport {
    instance: Option<String>,
    lease: Option<String>,
    leader: Option<String>,
    /// The options that differ from the defaults.
    pub options: OptionMap,
    /// The same in words, and where the options come from.
    pub description: String,
}

impl Installed {
    /// The controllers that have a Lease, the default one, that of `--instance`, and any that `services` name.
    /// `leases` is `None` where there is no cluster.
    pub fn new<'a>(
        leases: Option<&Leases>,
        options: &'a Options,
        services: impl Iterator<Item = &'a Objects>,
    ) -> Result<Self> {
        let services: Vec<&Objects> = services.collect();
        let chosen = options.rules.mirroring.instance.as_deref();
        let mut unconfined: BTreeSet<Option<&str>> = BTreeSet::from([None, chosen]);
        for name in services.iter().flat_map(|objects| objects.instances()) {
            if values::instance(name).is_ok() {
                unconfined.insert(Some(name));
            }
        }

        let mut entries: Vec<Entry> = Vec::new();
        if let Some(leases) = leases {
            for instance in leases.instances() {
                for namespace in leases.confinements(instance) {
                    entries.push(Entry::new(instance, Some(namespace), Some(leases), options)?);
                }
                if !matches!(leases.of(instance, None), Ok(None)) {
                    unconfined.insert(instance);
                }
            }
        }
        for instance in unconfined {
            entries.push(Entry::new(instance, None, leases, options)?);
        }
        let installed = Self {
            entries,
            chosen: chosen.map(Into::into),
        };
        for objects in services {
            installed.require_clear_leases(objects)?;
        }
        Ok(installed)
    }

    /// Fails if it is unclear which Lease counts for the chosen controller, or for an instance that has slices here.
    /// Other unclear Leases only get a note, so that whoever makes some cannot stop the command.
    fn require_clear_leases(&self, objects: &Objects) -> Result<()> {
        for entry in self.in_namespace(objects.key.namespace()) {
            let Some(ambiguity) = &entry.ambiguity else {
                continue;
            };
            let has_slices = !objects.slices_of(&entry.controller.rules.manager()).is_empty();
            if entry.instance() == self.chosen.as_deref() || (self.chosen.is_none() && has_slices) {
                bail!("{ambiguity}");
            }
        }
        Ok(())
    }

    /// Every controller that may have a say in a Service.
    pub fn of(&self, objects: &Objects) -> Vec<&Controller> {
        let mut controllers: Vec<&Controller> = Vec::new();
        for entry in self.in_namespace(objects.key.namespace()) {
            let is_named = objects.instances().any(|name| Some(name) == entry.instance());
            if is_named || self.is_certain(entry) {
                controllers.push(&entry.controller);
            }
        }
        controllers
    }

    /// The controllers whose writes are shown: that of `--instance`, or else the default one and all with a Lease.
    pub fn asked_about(&self, namespace: &str) -> Vec<&Controller> {
        let mut entries = self.in_namespace(namespace);
        match self.chosen.as_deref() {
            Some(chosen) => entries.retain(|entry| entry.instance() == Some(chosen)),
            None => entries.retain(|entry| self.is_certain(entry)),
        }
        entries.into_iter().map(|entry| &entry.controller).collect()
    }

    pub fn any_reads_nodes(&self) -> bool {
        self.entries.iter().any(|entry| entry.controller.rules.node_zones)
    }

    /// One report for each of these controllers, however often it is given.
    pub fn reports<'a>(&self, used: impl IntoIterator<Item = &'a Controller>) -> Vec<ControllerReport> {
        let used: BTreeSet<*const Controller> = used.into_iter().map(std::ptr::from_ref).collect();
        let mut reports: Vec<ControllerReport> = Vec::new();
        for entry in &self.entries {
            let is_repeated = reports
                .iter()
                .any(|other| other.description == entry.report.description);
            if used.contains(&std::ptr::from_ref(&entry.controller)) && !is_repeated {
                reports.push(entry.report.clone());
            }
        }
        reports
    }

    /// Whether more than a label says that this controller exists.
    fn is_certain(&self, entry: &Entry) -> bool {
        let has_lease = entry.controller.lease.is_some() || entry.ambiguity.is_some();
        has_lease || entry.instance().is_none() || entry.instance() == self.chosen.as_deref()
    }

    /// The entry of each instance that counts in the namespace.
    fn in_namespace(&self, namespace: &str) -> Vec<&Entry> {
        let mut found: Vec<&Entry> = Vec::new();
        for entry in &self.entries {
            let counts_here = entry.confined_to.as_ref().is_none_or(|own| own == namespace);
            if counts_here && found.iter().all(|earlier| earlier.instance() != entry.instance()) {
                found.push(entry);
            }
        }
        found
    }
}

impl Entry {
    fn new(
        instance: Option<&str>,
        confined_to: Option<&str>,
        leases: Option<&Leases>,
        options: &Options,
    ) -> Result<Self> {
        let mut lease: Option<&ControllerLease> = None;
        let mut ambiguity: Option<String> = None;
        if let Some(leases) = leases {
            match leases.of(instance, confined_to) {
                Ok(found) => lease = found,
                Err(error) => ambiguity = Some(error.to_string()),
            }
        }
        let published: Option<&RuleOptions> = lease.and_then(|lease| lease.options.as_ref().ok());
        let (effective, source) = effective_options(instance, published, options)?;

        let is_chosen = instance == options.rules.mirroring.instance.as_deref();
        let is_assumed = published.is_none() && !(is_chosen && options.config.is_some());
        let is_assumed_instance = is_assumed && !is_chosen && instance.is_some();
        let has_unknown_options = is_assumed_instance && (lease.is_some() || ambiguity.is_some());
        let mut controller = Controller {
            rules: effective.to_rules()?,
            presumed_rules: None,
            is_assumed,
            has_unknown_options,
            lease: lease.map(|lease| lease.key.clone()),
            leader: lease.and_then(|lease| lease.leader.clone()),
            has_known_scope: published.is_some(),
        };
        if is_assumed_instance && leases.is_some_and(|leases| leases.incomplete) {
            // Its slices may come from a claim of the namespace, which only its Lease would tell.
            controller.rules.claim_namespaces = vec![wildmatch::WildMatch::new("*")];
        }
        if is_assumed && leases.is_some() {
            controller.presumed_rules = Some(with_backends(&controller.rules, options));
        } else if is_assumed && (instance.is_some() || is_chosen) {
            // Manifests are written for a controller that reads their annotations. But if --instance names that
            // one, the default controller is the built-in.
            controller.rules = with_backends(&controller.rules, options);
        }

        let defaults = RuleOptions::defaults()?.to_map();
        let mut changed = effective.to_map();
        changed.retain(|name, value| name != INSTANCE && defaults.get(name) != Some(value));
        let mut description = format!("For {}:", controller.title());
        if let Some(ambiguity) = &ambiguity {
            description += &format!(" {ambiguity}.");
        } else if leases.is_some() {
            description += &format!(" {}", describe_lease(instance, lease));
        }
        if has_unknown_options {
            changed.clear();
            description += " Its options are not known, so no writes are predicted for it. To see those, give \
                            --instance with its flags or its --config.";
        } else {
            description += &format!(" Options are from {source}{}.", as_flags(&changed));
        }
        Ok(Self {
            report: ControllerReport {
                instance: instance.map(Into::into),
                lease: controller.lease.as_ref().map(ToString::to_string),
                leader: controller.leader.clone(),
                options: changed,
                description,
            },
            controller,
            confined_to: confined_to.map(Into::into),
            ambiguity,
        })
    }

    fn instance(&self) -> Option<&str> {
        self.report.instance.as_deref()
    }
}

/// The options that count for an instance, and the words for where they come from.
fn effective_options(
    instance: Option<&str>,
    published: Option<&RuleOptions>,
    options: &Options,
) -> Result<(RuleOptions, String)> {
    let chosen = options.rules.mirroring.instance.as_deref();
    let defaults = RuleOptions::defaults()?;
    let (base, source) = match published {
        _ if instance == chosen && options.config.is_some() => (&options.rules, "the config file"),
        Some(published) => (published, "its Lease"),
        None => (&defaults, "the defaults"),
    };
    let mut replacements = OptionMap::new();
    for (name, value) in options.rules.to_map() {
        // Without --instance, a flag previews a change to every controller.
        let is_for_all = chosen.is_none() && !CLAIM_OPTIONS.contains(&name.as_str());
        if options.given_rules.contains(&name) && name != INSTANCE && (instance == chosen || is_for_all) {
            replacements.insert(name, value);
        }
    }
    let mut source = source.to_string();
    if !replacements.is_empty() {
        source += " and the command line";
    }
    replacements.insert(INSTANCE.into(), json!(instance));
    Ok((base.with(replacements)?, source))
}

/// Turns on what the command line does not turn off, for any address unless it gives an allow list.
fn with_backends(rules: &Rules, options: &Options) -> Rules {
    let is_given = |flag: &str| options.given_rules.iter().any(|given| given == flag);
    let mut rules = rules.clone();
    if !is_given("declared-addresses") {
        rules.declared_addresses = true;
    }
    if !is_given("probes") {
        rules.probes = true;
    }
    let allowed = &mut rules.address_policy.everywhere.allow;
    if allowed.is_empty() {
        *allowed = vec![Ipv4Net::default().into(), Ipv6Net::default().into()];
    }
    rules
}

fn describe_lease(instance: Option<&str>, lease: Option<&ControllerLease>) -> String {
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
        let names = lease.unknown_options.join(", ");
        text += &format!(". This release does not know its options {names}");
    }
    text + "."
}

/// The options as one would type them in a shell, after a colon. Namespace policies have no flag, and come last.
fn as_flags(options: &OptionMap) -> String {
    if options.is_empty() {
        return String::new();
    }
    let mut text = String::from(":");
    for (name, value) in options {
        if name != NAMESPACE_POLICIES {
            text += &format!(" --{name}={}", quoted(&flag_value(value)));
        }
    }
    if let Some(policies) = options.get(NAMESPACE_POLICIES) {
        let and = if options.len() > 1 { " and" } else { "" };
        text += &format!("{and} in the config file, {NAMESPACE_POLICIES}: {policies}");
    }
    text
}

fn flag_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(flag_value).collect::<Vec<String>>().join(","),
        // The entries of --zone-cidr are the only objects.
        Value::Object(_) => format!("{}={}", flag_value(&value["range"]), flag_value(&value["zone"])),
        other => other.to_string(),
    }
}

fn quoted(text: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.,:/=".contains(letter);
    if text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

//! Finds the installed controllers by their Leases.

use super::reads::{get_json, if_permitted, list_json};
use crate::{
    api::{Client, Resource},
    config::{
        options::Options,
        rules::{OptionMap, RuleOptions},
        values,
    },
    core::model::{Key, well_known::OPTIONS},
};
use anyhow::Result;
use k8s_openapi::{
    api::coordination::v1::Lease,
    jiff::{SignedDuration, Timestamp},
};
use kube::core::params::ListParams;
use std::collections::BTreeSet;

const LEASES: Resource = Resource::new("coordination.k8s.io", "leases");
const NAME: &str = "endpointslice-mirror";
const SYSTEM: &str = "kube-system";

#[derive(Clone)]
pub struct ControllerLease {
    pub key: Key,
    pub instance: Option<String>,
    /// The one namespace that the controller keeps to.
    pub confined_to: Option<String>,
    /// Who holds it. `None` once it is released, or has run out by this machine's clock.
    pub leader: Option<String>,
    pub renewed: Option<Timestamp>,
    /// What its last leader runs with, or why that is not known.
    pub options: Result<RuleOptions, String>,
    /// Published options that this release does not have.
    pub unknown_options: Vec<String>,
}

#[derive(Default)]
pub struct Leases {
    pub found: Vec<ControllerLease>,
    /// Whether the user may not list the Leases of every namespace, so that a controller may have been missed.
    pub incomplete: bool,
}

impl Leases {
    /// One list of the cluster's Leases. Without that right, it tries the usual places and `namespaces`.
    pub async fn find(client: &Client, options: &Options, namespaces: &[&str]) -> Result<Self> {
        let (expected, election) = (options.lease(), &options.election);
        let mut leases = Self::default();
        if !leases.list(client, None).await? {
            leases.incomplete = true;
            let usual = [expected.namespace(), SYSTEM, NAME];
            for namespace in BTreeSet::from_iter(usual.iter().chain(namespaces)) {
                if !leases.list(client, Some(namespace)).await? {
                    let json = if_permitted(get_json(client, LEASES, &Key::new(namespace, expected.name())).await)?;
                    leases
                        .found
                        .extend(json.flatten().and_then(|json| ControllerLease::decode(json.get())));
                }
            }
        }
        // The election flags say which of several Leases is meant.
        leases.found.retain(|lease| {
            let (name, namespace) = (
                &election.leader_elect_resource_name,
                &election.leader_elect_resource_namespace,
            );
            let is_named = name.as_ref().is_none_or(|name| name == lease.key.name())
                && namespace
                    .as_ref()
                    .is_none_or(|namespace| namespace == lease.key.namespace());
            is_named || lease.instance != options.rules.mirroring.instance
        });
        leases.found.sort_by_key(|lease| std::cmp::Reverse(lease.rank()));
        Ok(leases)
    }

    /// The Lease of an instance, or of the default controller, that works in a namespace or, for `None`, in any.
    pub fn of(&self, instance: Option<&str>, namespace: Option<&str>) -> Option<&ControllerLease> {
        let mut leases = self.found.iter().filter(|lease| lease.instance.as_deref() == instance);
        leases.find(|lease| namespace.is_none_or(|namespace| lease.covers(namespace)))
    }

    /// Returns whether that was permitted.
    async fn list(&mut self, client: &Client, namespace: Option<&str>) -> Result<bool> {
        let parameters = ListParams::default().fields("metadata.namespace!=kube-node-lease");
        let each = |json: &str| self.found.extend(ControllerLease::decode(json));
        Ok(if_permitted(list_json(client, LEASES, namespace, parameters, each).await)?.is_some())
    }
}

impl ControllerLease {
    /// `None` for the Lease of another program.
    fn decode(json: &str) -> Option<Self> {
        let Lease { metadata, spec } = serde_json::from_str(json).ok()?;
        let key = Key::new(&metadata.namespace?, &metadata.name?);
        let published: Option<Result<OptionMap, String>> = (metadata.annotations.unwrap_or_default().get(OPTIONS))
            .map(|json| serde_json::from_str(json).map_err(|error| error.to_string()));
        let map: Option<&OptionMap> = published.as_ref().and_then(|published| published.as_ref().ok());
        let text = |option: &str| -> Option<String> { Some(map?.get(option)?.as_str()?.into()) };
        let instance: Option<String> = match map {
            Some(_) => text("instance"),
            None if key.name() == NAME => None,
            None => Some(key.name().strip_prefix(NAME)?.strip_prefix('-')?.into()),
        };
        instance.as_deref().map(values::instance).transpose().ok()?;

        let defaults = RuleOptions::defaults().ok()?;
        let known = defaults.to_map();
        let is_unknown = |option: &&String| !known.contains_key(*option) && *option != "namespace";
        let unknown_options = map
            .into_iter()
            .flat_map(OptionMap::keys)
            .filter(is_unknown)
            .cloned()
            .collect();
        let confined_to = text("namespace");
        let options: Result<RuleOptions, String> = match published {
            None => Err("it publishes no options".into()),
            Some(map) => (map.and_then(|map| usable(&defaults, map).map_err(|error| error.to_string())))
                .map_err(|problem| format!("its options cannot be read ({problem})")),
        };

        let spec = spec.unwrap_or_default();
        let renewed: Option<Timestamp> = spec.renew_time.map(|time| time.0);
        let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
        let is_fresh = renewed.is_some_and(|renewed| Timestamp::now().duration_since(renewed) < duration);
        let leader = spec.holder_identity.filter(|holder| is_fresh && !holder.is_empty());
        Some(Self {
            key,
            instance,
            confined_to,
            leader,
            renewed,
            options,
            unknown_options,
        })
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.confined_to.as_ref().is_none_or(|own| own == namespace)
    }

    /// Of several for one instance, a held one counts before one that an earlier install left.
    fn rank(&self) -> (bool, bool, bool, Option<Timestamp>) {
        (
            self.leader.is_some(),
            self.confined_to.is_some(),
            self.key.namespace() == SYSTEM,
            self.renewed,
        )
    }
}

fn usable(defaults: &RuleOptions, published: OptionMap) -> Result<RuleOptions> {
    let options = defaults.with(published)?;
    options.to_rules()?;
    Ok(options)
}

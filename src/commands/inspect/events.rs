//! The controller's Warning Events, for what only it can know, such as why a lookup fails.

use super::{
    Targets,
    reads::{if_permitted, list_json},
};
use crate::{
    api::{Client, EVENT_SOURCE, Resource},
    core::{
        mirror::Reason,
        model::{Key, Version},
    },
};
use anyhow::Result;
use k8s_openapi::{api::core::v1::Event, jiff::Timestamp};
use kube::core::params::ListParams;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

const EVENTS: Resource = Resource::new("", "events");

#[derive(Clone, Serialize)]
pub struct WarningEvent {
    pub reason: String,
    pub message: String,
    pub time: Timestamp,
    /// It orders Events of the same second.
    #[serde(skip)]
    version: Version,
}

/// The latest Warning of each reason, for each Service.
#[derive(Default)]
pub struct WarningEvents(HashMap<Key, BTreeMap<String, WarningEvent>>);

impl WarningEvents {
    /// Returns `None` if the user may not list Events.
    pub async fn read(client: &Client, targets: &Targets) -> Result<Option<Self>> {
        let mut events = Self::default();
        for namespace in targets.namespaces() {
            let parameters = ListParams::default().fields(&format!("type=Warning,source={EVENT_SOURCE}"));
            let listed = list_json(client, EVENTS, namespace, parameters, |json| {
                if let Some((service, event)) = decode(json) {
                    events.add(service, event);
                }
            })
            .await;
            if if_permitted(listed)?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(events))
    }

    pub fn about(&self, service: &Key) -> impl Iterator<Item = &WarningEvent> {
        self.0.get(service).into_iter().flat_map(BTreeMap::values)
    }

    fn add(&mut self, service: Key, event: WarningEvent) {
        let latest = self.0.entry(service).or_default();
        if latest
            .get(&event.reason)
            .is_none_or(|known| known.version < event.version)
        {
            latest.insert(event.reason.clone(), event);
        }
    }
}

/// The message of each Service's last `LookupFailed` Event, unless `LookupRecovered` has followed it.
/// Returns `None` if the user may not list Events.
pub async fn failed_lookups(client: &Client, targets: &Targets) -> Result<Option<HashMap<Key, String>>> {
    let mut events: BTreeMap<Version, (Key, WarningEvent)> = BTreeMap::new();
    for namespace in targets.namespaces() {
        for reason in [Reason::LookupFailed, Reason::LookupRecovered] {
            let parameters = ListParams::default().fields(&format!("reason={},source={EVENT_SOURCE}", reason.name()));
            let listed = list_json(client, EVENTS, namespace, parameters, |json| {
                if let Some((service, event)) = decode(json) {
                    events.insert(event.version, (service, event));
                }
            })
            .await;
            if if_permitted(listed)?.is_none() {
                return Ok(None);
            }
        }
    }
    let mut failed: HashMap<Key, String> = HashMap::new();
    for (service, event) in events.into_values() {
        if event.reason == Reason::LookupFailed.name() {
            failed.insert(service, format!("{} (as of {})", event.message, event.time));
        } else {
            failed.remove(&service);
        }
    }
    Ok(Some(failed))
}

/// Returns an Event with the Service that it is about, unless it lacks a field.
fn decode(json: &str) -> Option<(Key, WarningEvent)> {
    let event: Event = serde_json::from_str(json).ok()?;
    let service = Key::new(&event.involved_object.namespace?, &event.involved_object.name?);
    let warning = WarningEvent {
        reason: event.reason?,
        message: event.message?,
        time: event.last_timestamp?.0,
        version: event.metadata.resource_version?.parse().ok()?,
    };
    Some((service, warning))
}

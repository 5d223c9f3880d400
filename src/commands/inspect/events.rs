//! The controller's Warning Events, for what only it can know, such as why a lookup fails.

use super::{
    Targets,
    reads::{if_permitted, list_json},
};
use crate::{
    api::{Client, EVENT_SOURCE, Resource},
    core::model::Key,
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
        if latest.get(&event.reason).is_none_or(|known| known.time <= event.time) {
            latest.insert(event.reason.clone(), event);
        }
    }
}

/// Returns an Event with the Service that it is about, unless it lacks a field.
fn decode(json: &str) -> Option<(Key, WarningEvent)> {
    let event: Event = serde_json::from_str(json).ok()?;
    let service = Key::new(&event.involved_object.namespace?, &event.involved_object.name?);
    let warning = WarningEvent {
        reason: event.reason?,
        message: event.message?,
        time: event.last_timestamp?.0,
    };
    Some((service, warning))
}

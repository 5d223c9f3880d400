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

/// The latest of each reason, for each Service.
#[derive(Default)]
pub struct WarningEvents(HashMap<Key, BTreeMap<String, WarningEvent>>);

impl WarningEvents {
    /// `None` if the user may not list Events.
    pub async fn read(client: &Client, targets: &Targets) -> Result<Option<Self>> {
        let mut events = Self::default();
        for namespace in targets.namespaces() {
            let parameters = ListParams::default().fields(&format!("type=Warning,source={EVENT_SOURCE}"));
            let listed = list_json(client, EVENTS, namespace, parameters, |json| _ = events.add(json)).await;
            if if_permitted(listed)?.is_none() {
                return Ok(None);
            }
        }
        Ok(Some(events))
    }

    pub fn about(&self, service: &Key) -> impl Iterator<Item = &WarningEvent> {
        self.0.get(service).into_iter().flat_map(BTreeMap::values)
    }

    fn add(&mut self, json: &str) -> Option<()> {
        let Event {
            involved_object: object,
            reason,
            message,
            last_timestamp,
            ..
        } = serde_json::from_str(json).ok()?;
        let event = WarningEvent {
            reason: reason?,
            message: message?,
            time: last_timestamp?.0,
        };
        let latest = self.0.entry(Key::new(&object.namespace?, &object.name?)).or_default();
        if latest.get(&event.reason).is_none_or(|known| known.time <= event.time) {
            latest.insert(event.reason.clone(), event);
        }
        Some(())
    }
}

//! Reads the objects of a cluster that may depend on Endpoints: ServiceMonitors and PersistentVolumes.

use super::{
    Targets,
    reads::{has_group, if_permitted, list_json},
};
use crate::{
    api::{Client, Resource},
    core::{audit::Consumers, model::Key},
};
use anyhow::Result;
use kube::core::params::ListParams;
use serde_json::Value;

const PROMETHEUS_GROUP: &str = "monitoring.coreos.com";
const MONITORS: (&str, Resource) = ("ServiceMonitor", Resource::new(PROMETHEUS_GROUP, "servicemonitors"));
const PROMETHEUSES: (&str, Resource) = ("Prometheus", Resource::new(PROMETHEUS_GROUP, "prometheuses"));
const VOLUMES: (&str, Resource) = ("PersistentVolume", Resource::new("", "persistentvolumes"));

/// Adds a note for each kind that cannot be listed.
pub async fn read_consumers(client: &Client, targets: &Targets, notes: &mut Vec<String>) -> Result<Consumers> {
    let mut consumers = Consumers::default();
    let mut unread: Vec<&str> = Vec::new();
    if if_permitted(has_group(client, PROMETHEUS_GROUP).await)? == Some(true) {
        if !list(client, MONITORS, None, &mut consumers).await {
            unread.push("the ServiceMonitors of all namespaces");
            for namespace in targets.namespaces().into_iter().flatten() {
                list(client, MONITORS, Some(namespace), &mut consumers).await;
            }
        }
        // Without the Prometheuses, every ServiceMonitor is taken to read Endpoints, which is the safe side.
        list(client, PROMETHEUSES, None, &mut consumers).await;
    }
    if !list(client, VOLUMES, None, &mut consumers).await {
        unread.push("PersistentVolumes");
    }
    for what in unread {
        notes.push(format!(
            "Could not list {what}, so readers of Endpoints may have been missed."
        ));
    }
    Ok(consumers)
}

/// Returns whether the list succeeded. The user may lack the right, and the cluster may lack the kind.
async fn list(
    client: &Client,
    (kind, resource): (&str, Resource),
    namespace: Option<&str>,
    consumers: &mut Consumers,
) -> bool {
    let listed = list_json(client, resource, namespace, ListParams::default(), |json| {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        consumers.add(kind, &Key::new(text("namespace"), text("name")), &object["spec"]);
    })
    .await;
    listed.is_ok()
}

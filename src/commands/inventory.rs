//! `inventory`: the Endpoints that no selector makes, who writes and reads each, and what to do with it.

use super::{
    inspect::{Arguments, connect, list_json, list_services, read_consumers},
    output::{Page, Style, count},
};
use crate::{
    api::{Client, Resource},
    config::options::Options,
    core::{
        audit::{
            Objects,
            inventory::{Action, Entry},
        },
        model::Key,
    },
};
use anyhow::{Result, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::params::ListParams;
use serde::{Deserialize, Serialize};
use std::{
    collections::{HashMap, HashSet},
    process::ExitCode,
};

const ENDPOINTS_METADATA: Resource = Resource {
    metadata_only: true,
    ..Resource::new("", "endpoints")
};

#[derive(Serialize)]
struct Report {
    endpoints: Vec<Entry>,
}

#[derive(Deserialize)]
struct PartialObject {
    metadata: ObjectMeta,
}

pub async fn run(arguments: Arguments, options: &Options) -> Result<ExitCode> {
    let (client, targets) = connect(&arguments.targets, options).await?;
    let mut notes = targets.notes.clone();
    let consumers = read_consumers(&client, &targets, &mut notes).await?;
    let mut report = Report { endpoints: Vec::new() };
    let mut seen: HashSet<Key> = HashSet::new();
    for namespace in targets.namespaces() {
        let services = services_by_key(&client, namespace).await?;
        let parameters = ListParams {
            label_selector: targets.selector.clone(),
            ..ListParams::default()
        };
        list_json(&client, ENDPOINTS_METADATA, namespace, parameters, |json| {
            let Ok(PartialObject { metadata }) = serde_json::from_str(json) else {
                return;
            };
            let namespace = metadata.namespace.as_deref().unwrap_or_default();
            let key = Key::new(namespace, metadata.name.as_deref().unwrap_or_default());
            let service = services.get(&key);
            let is_asked_for = targets.names.is_empty() || targets.names.contains(&key);
            if is_asked_for && service.is_none_or(Objects::is_selectorless) {
                report.endpoints.push(Entry::new(&key, &metadata, service, &consumers));
            }
            seen.insert(key);
        })
        .await?;
    }
    for key in &targets.names {
        ensure!(seen.contains(key), "there is no Endpoints object {key}");
    }
    arguments.output.print(&report, || page(&report.endpoints), &notes)?;
    Ok(ExitCode::SUCCESS)
}

async fn services_by_key(client: &Client, namespace: Option<&str>) -> Result<HashMap<Key, Objects>> {
    let mut services: HashMap<Key, Objects> = HashMap::new();
    list_services(client, namespace, None, |objects| {
        services.insert(objects.key.clone(), objects);
    })
    .await?;
    Ok(services)
}

fn page(entries: &[Entry]) -> Page {
    let mut rows: Vec<(Style, [String; 5])> = Vec::new();
    for entry in entries {
        let cells = [
            format!("{}/{}", entry.namespace, entry.name),
            entry.writer.clone(),
            entry.last_changed.clone().unwrap_or("unknown".into()),
            entry.advice.clone(),
            entry.evidence.clone(),
        ];
        rows.push((Style::Plain, cells));
    }
    let mut page = Page::new();
    page.table(["ENDPOINTS", "WRITER", "LAST CHANGED", "WHAT TO DO", "EVIDENCE"], &rows);
    let total = count(entries.len(), "hand-managed Endpoints object");
    let to_convert = entries.iter().filter(|entry| entry.action == Action::Convert).count();
    page.heading(&format!("{total}, {to_convert} to convert."));
    page
}

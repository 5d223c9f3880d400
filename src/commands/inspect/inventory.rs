//! `inventory`: the Endpoints that no selector makes, who writes each, and what to do with it.

use super::{
    Arguments, connect,
    judge::Objects,
    output::{Page, Style, count},
    reads::list_json,
    survey::list_services,
};
use crate::{
    api::Resource,
    config::options::Options,
    core::audit::writer::{Writer, WriterKind, writer_of},
    core::model::{
        Key,
        well_known::{INSTANCE, SKIP_MIRROR},
    },
};
use anyhow::{Result, ensure};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use kube::core::params::ListParams;
use serde::{Deserialize, Serialize};
use std::{collections::HashMap, process::ExitCode};

const ENDPOINTS: Resource = Resource {
    metadata_only: true,
    ..Resource::new("", "endpoints")
};

#[derive(Serialize)]
struct Report {
    endpoints: Vec<Row>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    name: String,
    writer: String,
    evidence: String,
    last_changed: Option<String>,
    action: Action,
    advice: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Convert,
    Leave,
}

#[derive(Deserialize)]
struct Head {
    metadata: ObjectMeta,
}

pub async fn run(arguments: Arguments, options: &Options) -> Result<ExitCode> {
    let (client, targets) = connect(&arguments.targets, options).await?;
    let mut report = Report { endpoints: Vec::new() };
    let mut unseen: Vec<&Key> = targets.names.iter().collect();
    for namespace in targets.namespaces() {
        let mut services: HashMap<Key, Objects> = HashMap::new();
        list_services(&client, namespace, None, |objects| {
            _ = services.insert(objects.key.clone(), objects)
        })
        .await?;
        let parameters = ListParams {
            label_selector: targets.selector.clone(),
            ..ListParams::default()
        };
        list_json(&client, ENDPOINTS, namespace, parameters, |json| {
            let Ok(Head { metadata }) = serde_json::from_str(json) else {
                return;
            };
            let [namespace, name] = [&metadata.namespace, &metadata.name].map(|it| it.as_deref().unwrap_or_default());
            let key = Key::new(namespace, name);
            unseen.retain(|named| **named != key);
            let service = services.get(&key);
            if service.is_none_or(Objects::is_selectorless)
                && (targets.names.is_empty() || targets.names.contains(&key))
            {
                report.endpoints.push(Row::new(&key, &metadata, service));
            }
        })
        .await?;
    }
    ensure!(unseen.is_empty(), "there is no Endpoints object {}", unseen[0]);
    arguments.output.print(&report, || report.page(), &targets.notes)?;
    Ok(ExitCode::SUCCESS)
}

impl Row {
    fn new(key: &Key, metadata: &ObjectMeta, service: Option<&Objects>) -> Self {
        let label = |name: &str| metadata.labels.as_ref()?.get(name);
        let is_claimed = label(INSTANCE).is_some() || service.is_some_and(|it| it.instances().next().is_some());
        let is_skipped = label(SKIP_MIRROR).is_some_and(|value| value == "true") && !is_claimed;
        let Writer {
            kind,
            name: writer,
            evidence,
        } = writer_of(metadata);
        let (action, advice): (Action, String) = match kind {
            WriterKind::Program => (Action::Leave, format!("leave it to {writer}")),
            _ if service.is_none() => (Action::Leave, "leave it, or delete it: no Service has its name".into()),
            // Converting it would send traffic to addresses that get none now.
            _ if is_skipped => (Action::Leave, "leave it: skip-mirror keeps it out of the slices".into()),
            WriterKind::DeployTool => (Action::Convert, format!("convert it in what {writer} deploys")),
            WriterKind::Person => (Action::Convert, "convert its manifest with migrate".into()),
            WriterKind::Unknown => (Action::Convert, "convert it, unless a program writes it".into()),
        };
        let writes = metadata
            .managed_fields
            .iter()
            .flatten()
            .filter_map(|entry| entry.time.as_ref());
        let last: Option<Timestamp> = writes.chain(&metadata.creation_timestamp).map(|time| time.0).max();
        let (namespace, name) = (key.namespace().into(), key.name().into());
        Self {
            namespace,
            name,
            writer,
            evidence,
            last_changed: last.map(|time| time.to_string()),
            action,
            advice,
        }
    }
}

impl Report {
    fn page(&self) -> Page {
        let cells = |row: &Row| -> [String; 5] {
            let (name, changed) = (format!("{}/{}", row.namespace, row.name), row.last_changed.clone());
            [
                name,
                row.writer.clone(),
                changed.unwrap_or("unknown".into()),
                row.advice.clone(),
                row.evidence.clone(),
            ]
        };
        let rows: Vec<(Style, [String; 5])> = self.endpoints.iter().map(|row| (Style::Plain, cells(row))).collect();
        let mut page = Page::new();
        page.table(["ENDPOINTS", "WRITER", "LAST CHANGED", "WHAT TO DO", "EVIDENCE"], &rows);
        let to_convert = self
            .endpoints
            .iter()
            .filter(|row| row.action == Action::Convert)
            .count();
        page.heading(&format!(
            "{}, {to_convert} to convert.",
            count(rows.len(), "hand-managed Endpoints object")
        ));
        page
    }
}

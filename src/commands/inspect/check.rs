//! `check`: which Services without a selector send traffic nowhere, or somewhere unintended.

use super::{
    TargetArguments, connect,
    installed::Installed,
    judge::{Finding, Objects, Severity, Snapshot},
    output::{Format, Page, Style, count, note},
    survey::{Purpose, Survey},
};
use crate::{
    config::options::Options,
    core::model::{Decode, Endpoints, Object, Slice},
    manifests::{self, Kind},
};
use anyhow::{Result, anyhow};
use serde::Serialize;
use std::{collections::HashSet, path::PathBuf, process::ExitCode};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    targets: TargetArguments,
    /// Judge a manifest, a directory of manifests, or - for stdin, without a cluster (repeatable)
    #[arg(long, short, value_name = "FILE|DIR|-", conflicts_with_all = ["names", "selector"])]
    filename: Vec<PathBuf>,
    /// Also read the directories within a directory
    #[arg(long, short = 'R', requires = "filename")]
    recursive: bool,
    /// The format of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
struct Report<'a> {
    findings: Vec<Row<'a>>,
    #[serde(skip)]
    checked: usize,
}

#[derive(Serialize)]
struct Row<'a> {
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    finding: Finding,
}

pub async fn run(arguments: Arguments, options: &Options) -> Result<ExitCode> {
    let survey = if arguments.filename.is_empty() {
        let (client, targets) = connect(&arguments.targets, options).await?;
        let survey = Survey::read(&client, &targets, options, Purpose::Traffic).await?;
        survey.require(&targets.names, |objects| objects.service.is_some())?;
        for objects in survey
            .services()
            .filter(|it| !targets.names.is_empty() && !it.is_selectorless())
        {
            note(&format!("note: {} has a selector, so it is not checked.", objects.key));
        }
        survey
    } else {
        read_manifests(&arguments, options)?
    };
    let judged: Vec<&Objects> = survey.services().filter(|objects| objects.is_selectorless()).collect();
    let mut report = Report {
        findings: Vec::new(),
        checked: judged.len(),
    };
    for objects in &judged {
        let (namespace, name) = (objects.key.namespace(), objects.key.name());
        report
            .findings
            .extend(survey.findings(objects).into_iter().map(|finding| Row {
                namespace,
                name,
                finding,
            }));
    }
    let controllers = survey
        .installed
        .reports(judged.iter().flat_map(|objects| survey.installed.of(objects)));
    let worth_noting = controllers
        .iter()
        .filter(|it| survey.snapshot.is_live || !it.options.is_empty());
    let notes = worth_noting
        .map(|controller| &controller.description)
        .chain(&survey.notes);
    arguments.output.print(&report, || report.page(), notes)?;
    Ok(ExitCode::from(u8::from(!report.findings.is_empty())))
}

fn read_manifests(arguments: &Arguments, options: &Options) -> Result<Survey> {
    let namespace = options.cluster.namespace.as_deref().unwrap_or("default");
    let manifests = manifests::read(&arguments.filename, arguments.recursive, namespace)?;
    let of_kind = |kind: Kind| manifests.objects.iter().filter(move |object| object.kind == kind);
    let mut snapshot = Snapshot::default();
    for objects in of_kind(Kind::Service).filter_map(|object| Objects::of_service(&object.value.to_string())) {
        snapshot.add_service(objects);
    }
    for object in of_kind(Kind::Endpoints) {
        let endpoints: Endpoints = decode(object)?;
        snapshot.add_endpoints(object.key.clone(), || endpoints);
    }
    for object in of_kind(Kind::EndpointSlice) {
        snapshot.add_slice(decode::<Slice>(object)?, false);
    }
    let installed = Installed::new(None, options, snapshot.services.values())?;
    Ok(Survey {
        chosen: snapshot.services.keys().cloned().collect(),
        snapshot,
        installed,
        notes: manifests.notes,
    })
}

fn decode<T: Decode>(object: &manifests::Object) -> Result<T> {
    let decoded = T::strictly(&object.value.to_string()).map_err(|error| anyhow!("{}: {error}", object.origin));
    decoded.map(|Object { body, .. }| body)
}

impl Report<'_> {
    fn page(&self) -> Page {
        let mut page = Page::new();
        let checked = format!("{} without a selector", count(self.checked, "Service"));
        if self.findings.is_empty() {
            page.heading(&format!("No finding in {checked}."));
            return page;
        }
        let mut rows: Vec<(Style, [String; 3])> = Vec::new();
        for Row {
            namespace,
            name,
            finding,
        } in &self.findings
        {
            let style = if finding.severity == Severity::Error {
                Style::Red
            } else {
                Style::Yellow
            };
            let cause = format!("{}: {}", finding.reason, finding.message);
            rows.push((
                style,
                [format!("{namespace}/{name}"), finding.severity.as_str().into(), cause],
            ));
            rows.push((Style::Plain, [String::new(), String::new(), finding.remedy.clone()]));
        }
        page.table(["SERVICE", "SEVERITY", "CAUSE AND REMEDY"], &rows);
        let affected: HashSet<(&str, &str)> = self.findings.iter().map(|row| (row.namespace, row.name)).collect();
        page.heading(&format!(
            "{} in {} of {checked}.",
            count(self.findings.len(), "finding"),
            affected.len()
        ));
        page
    }
}

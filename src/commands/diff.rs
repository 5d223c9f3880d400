//! `diff`: what the controller would write now.

use super::{
    inspect::{Arguments, ControllerReport, Inspection, Purpose, connect},
    pages,
};
use crate::{
    config::options::Options,
    core::audit::{
        Controller,
        difference::{Difference, Summary},
    },
};
use anyhow::Result;
use serde::Serialize;
use std::{collections::BTreeSet, process::ExitCode};

#[derive(Serialize)]
struct Report {
    services: Vec<Difference>,
    summary: Summary,
    controllers: Vec<ControllerReport>,
}

pub async fn run(mut arguments: Arguments, options: &Options) -> Result<ExitCode> {
    // Like the controller, it takes the whole cluster unless it is confined.
    if arguments.targets.names.is_empty() && options.cluster.namespace.is_none() {
        arguments.targets.all_namespaces = true;
    }
    let (client, targets) = connect(&arguments.targets, options).await?;
    let inspection = Inspection::read(&client, &targets, options, Purpose::Mirroring).await?;
    inspection.require(&targets.names, |objects| {
        objects.service.is_some() || objects.has_mirrored_slices()
    })?;

    let mut services: Vec<Difference> = Vec::new();
    let mut namespaces: BTreeSet<&str> = targets
        .namespaces()
        .into_iter()
        .map(Option::unwrap_or_default)
        .collect();
    for objects in inspection.services() {
        let controllers = inspection.installed.asked_about(objects.key.namespace());
        services.push(Difference::new(objects, &controllers, &inspection.snapshot));
        namespaces.insert(objects.key.namespace());
    }
    let summary = Summary::of(&services);
    services.retain(|service| !service.writes.is_empty() || !service.notes.is_empty());
    let mut used: Vec<&Controller> = Vec::new();
    for namespace in namespaces {
        used.extend(inspection.installed.asked_about(namespace));
    }
    let report = Report {
        services,
        summary,
        controllers: inspection.installed.reports(used),
    };

    let descriptions = report.controllers.iter().map(|controller| &controller.description);
    let page = || pages::changes::page(&report.services, &report.summary);
    arguments
        .output
        .print(&report, page, descriptions.chain(&inspection.notes))?;
    let has_differences = report.summary.differing_services > 0;
    Ok(if has_differences {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

//! `diff`: what the controller would write now.

use super::{
    Arguments,
    changes::{Field, SliceChange, foreign_slice_remark},
    connect,
    installed::ControllerReport,
    judge::{Mirroring, Objects},
    output::{Page, Style, count},
    survey::{Purpose, Survey},
};
use crate::{config::options::Options, core::mirror::Verdict};
use anyhow::Result;
use serde::Serialize;
use std::{collections::BTreeSet, process::ExitCode};

#[derive(Serialize)]
struct Report {
    services: Vec<ServiceReport>,
    summary: Summary,
    controllers: Vec<ControllerReport>,
}

#[derive(Serialize)]
struct ServiceReport {
    namespace: String,
    name: String,
    writes: Vec<SliceChange>,
    /// What is worth knowing, but causes no write.
    notes: Vec<String>,
    #[serde(skip)]
    mirrored: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    mirrored_services: usize,
    differing_services: usize,
    creates: usize,
    updates: usize,
    deletes: usize,
    addresses_added: usize,
    addresses_removed: usize,
}

pub async fn run(mut arguments: Arguments, options: &Options) -> Result<ExitCode> {
    // Like the controller, it takes the whole cluster unless it is confined.
    if arguments.targets.names.is_empty() && options.cluster.namespace.is_none() {
        arguments.targets.all_namespaces = true;
    }
    let (client, targets) = connect(&arguments.targets, options).await?;
    let survey = Survey::read(&client, &targets, options, Purpose::Mirroring).await?;
    survey.require(&targets.names, |objects| {
        objects.service.is_some() || objects.has_mirrored_slices()
    })?;

    let mut services: Vec<ServiceReport> = survey.services().map(|it| ServiceReport::new(it, &survey)).collect();
    let summary = Summary::of(&services);
    services.retain(|service| !service.writes.is_empty() || !service.notes.is_empty());
    let mut namespaces: BTreeSet<&str> = survey.chosen.iter().map(|key| key.namespace()).collect();
    namespaces.extend(targets.namespaces().into_iter().map(Option::unwrap_or_default));
    let used = namespaces
        .into_iter()
        .flat_map(|namespace| survey.installed.asked_about(namespace));
    let report = Report {
        services,
        summary,
        controllers: survey.installed.reports(used),
    };
    let notes = report
        .controllers
        .iter()
        .map(|controller| &controller.description)
        .chain(&survey.notes);
    arguments.output.print(&report, || report.page(), notes)?;
    Ok(ExitCode::from(u8::from(report.summary.differing_services > 0)))
}

impl ServiceReport {
    fn new(objects: &Objects, survey: &Survey) -> Self {
        let mut report = Self {
            namespace: objects.key.namespace().into(),
            name: objects.key.name().into(),
            writes: Vec::new(),
            notes: Vec::new(),
            mirrored: false,
        };
        for controller in survey.installed.asked_about(objects.key.namespace()) {
            report.add(&controller.mirroring(objects, &survey.snapshot.nodes), objects);
        }
        report
    }

    fn add(&mut self, mirroring: &Mirroring<'_>, objects: &Objects) {
        self.writes.extend(SliceChange::all(mirroring, objects));
        match &mirroring.verdict {
            Verdict::Mirrored(_) => {
                if !mirroring.slices.is_empty() {
                    self.mirrored = true;
                }
                let manager = mirroring.controller.rules.manager();
                for slice in objects.slices.iter().filter(|slice| *slice.manager != *manager) {
                    if let Some(remark) = foreign_slice_remark(slice) {
                        self.notes.push(remark);
                    }
                }
            }
            Verdict::Frozen(warning) => self.notes.push(warning.message.clone()),
            Verdict::Excluded(_) if mirroring.writes.is_empty() => {}
            Verdict::Excluded(exclusion) => self.notes.push(format!("Not mirrored: {exclusion}")),
        }
    }
}

impl Summary {
    fn of(services: &[ServiceReport]) -> Self {
        let writes = || services.iter().flat_map(|service| &service.writes);
        let operations = |verb: &str| writes().filter(|write| write.operation == verb).count();
        let addresses = || {
            writes()
                .flat_map(|write| &write.changes)
                .filter(|change| change.field == Field::Address)
        };
        Self {
            mirrored_services: services.iter().filter(|service| service.mirrored).count(),
            differing_services: services.iter().filter(|service| !service.writes.is_empty()).count(),
            creates: operations("create"),
            updates: operations("update"),
            deletes: operations("delete"),
            addresses_added: addresses().filter(|change| change.before.is_none()).count(),
            addresses_removed: addresses().filter(|change| change.after.is_none()).count(),
        }
    }
}

impl Report {
    fn page(&self) -> Page {
        let mut page = Page::new();
        for service in &self.services {
            page.heading(&format!("{}/{}", service.namespace, service.name));
            for note in &service.notes {
                page.line(1, Style::Yellow, &format!("note: {note}"));
            }
            SliceChange::show_all(&service.writes, &mut page);
        }
        let Summary {
            mirrored_services,
            differing_services,
            creates,
            updates,
            deletes,
            addresses_added,
            addresses_removed,
        } = self.summary;
        let mirrored = count(mirrored_services, "Service");
        page.heading(&match differing_services {
            0 => format!("Nothing to write. {mirrored} mirrored."),
            _ => format!(
                "{} would change, with {mirrored} mirrored now. Slices: {creates} to create, {updates} to update, \
                 {deletes} to delete. Addresses: {addresses_added} to add, {addresses_removed} to remove.",
                count(differing_services, "Service")
            ),
        });
        page
    }
}

//! `diff`: what the controller would write now.

use super::{
    changes::{Field, SliceChange, foreign_slice_remark},
    output::{self, Format, Page, Progress, Style, count},
    snapshot::{Snapshot, list_into},
};
use crate::{
    api::{Client, Scope, list_all},
    config::options::Options,
    core::{
        cache::Cache,
        mirror::{Facts, Rules, Verdict},
        model::{Deferred, Endpoints, Key, Node, Service, Slice, well_known},
    },
    run::Scopes,
};
use anyhow::Result;
use serde::Serialize;
use std::{collections::HashMap, process::ExitCode, sync::Arc};

/// The lists are not of one moment, so a change in between looks like a difference. Up to this
/// many differing Services are read again. More than that is no accident.
const MAX_REREADS: usize = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// The format of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Serialize)]
struct Report {
    services: Vec<ServiceReport>,
    summary: Summary,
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

pub async fn run(arguments: Arguments, options: &Options) -> Result<ExitCode> {
    let rules = Arc::new(options.rules()?);
    let client = options.client(&options.cluster_config().await?)?;
    let scopes = Scopes::new(&rules, options.cluster.namespace.as_deref());
    let mut cache = Cache::new(rules.clone());
    list_into::<Service>(&mut cache, &client, &scopes.services).await?;
    list_into::<Deferred<Endpoints>>(&mut cache, &client, &scopes.endpoints).await?;
    list_into::<Slice>(&mut cache, &client, &scopes.slices).await?;
    if let Some(scope) = &scopes.nodes {
        list_into::<Node>(&mut cache, &client, scope).await?;
    }
    let remarks = foreign_remarks(&cache, &client, scopes.slices.namespace, &rules).await?;

    let examine =
        |facts: Facts<'_>| ServiceReport::new(&facts, remarks.get(facts.key).map_or(&[], Vec::as_slice), &rules);
    let mut services: Vec<ServiceReport> = cache.keys().iter().map(|key| examine(cache.facts(key))).collect();
    let differing: Vec<&mut ServiceReport> = services.iter_mut().filter(|service| !service.writes.is_empty()).collect();
    if differing.len() <= MAX_REREADS {
        for service in differing.into_iter().filter(|service| !service.name.is_empty()) {
            let snapshot =
                Snapshot::read(&client, &Key::new(&service.namespace, &service.name), &rules.manager()).await?;
            *service = examine(snapshot.facts(cache.lookups()));
        }
    }

    let summary = Summary::of(&services);
    services.retain(|service| !service.writes.is_empty() || !service.notes.is_empty());
    let report = Report { services, summary };
    match arguments.output {
        Format::Text => report.page().print()?,
        Format::Json => output::print_json(&report)?,
    }
    Ok(ExitCode::from(u8::from(report.summary.differing_services > 0)))
}

async fn foreign_remarks(
    cache: &Cache,
    client: &Client,
    namespace: Option<String>,
    rules: &Rules,
) -> Result<HashMap<Key, Vec<String>>> {
    let labels = Some(format!("{},{}!={}", well_known::SERVICE_NAME, well_known::MANAGED_BY, rules.manager()));
    let mut remarks: HashMap<Key, Vec<String>> = HashMap::new();
    let mut progress = Progress::new("other managers' endpointslices");
    list_all::<Slice>(client, &Scope { namespace, labels }, |slice| {
        progress.advance();
        if cache.concerns_us(&slice.body.service) {
            remarks.entry(slice.body.service.clone()).or_default().extend(foreign_slice_remark(&slice.body));
        }
    })
    .await?;
    Ok(remarks)
}

impl ServiceReport {
    fn new(facts: &Facts<'_>, foreign_remarks: &[String], rules: &Rules) -> Self {
        let verdict = facts.verdict(rules);
        let writes: Vec<SliceChange> = facts.plan(&verdict, &[], rules).iter().map(SliceChange::of).collect();
        let notes: Vec<String> = match &verdict {
            Verdict::Mirrored(_) => foreign_remarks.into(),
            Verdict::Frozen(warning) => vec![warning.message.clone()],
            Verdict::Excluded(_) if writes.is_empty() => Vec::new(),
            Verdict::Excluded(exclusion) => vec![format!("Not mirrored: {exclusion}")],
        };
        let mirrored = matches!(verdict, Verdict::Mirrored(_));
        Self { namespace: facts.key.namespace().into(), name: facts.key.name().into(), writes, notes, mirrored }
    }
}

impl Summary {
    fn of(services: &[ServiceReport]) -> Self {
        let writes = || services.iter().flat_map(|service| &service.writes);
        let operations = |verb: &str| writes().filter(|write| write.operation == verb).count();
        let addresses = || writes().flat_map(|write| &write.changes).filter(|change| change.field == Field::Address);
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
            service.notes.iter().for_each(|note| page.line(1, Style::Yellow, &format!("note: {note}")));
            service.writes.iter().for_each(|write| write.show(&mut page));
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
                "{} would change, of {mirrored} mirrored. Slices: {creates} to create, {updates} to update, \
                 {deletes} to delete. Addresses: {addresses_added} to add, {addresses_removed} to remove.",
                count(differing_services, "Service")
            ),
        });
        page
    }
}

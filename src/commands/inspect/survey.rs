//! Reads what `check`, `explain` and `diff` judge by, with a few lists.

use super::{
    Leases, Targets,
    installed::Installed,
    judge::{Finding, Objects, Snapshot, findings},
    output::Progress,
    reads::{SERVICES, get_json, if_permitted, list_json},
};
use crate::{
    api::{Client, Scope, Watched, get, list_all, service_selector},
    config::options::Options,
    core::{
        engine::Failure,
        model::{Deferred, Endpoints, Key, Node, Object, Slice},
    },
};
use anyhow::{Result, ensure};
use kube::core::params::ListParams;
use std::{sync::Arc, time::Duration};

/// The lists are not of one moment, so a change in between looks like a difference. Up to this
/// many differing Services are read again. More than that is no accident.
const MAX_REREADS: usize = 100;
/// Time for a running controller to catch up.
const REREAD_PAUSE: Duration = Duration::from_millis(250);

pub struct Survey {
    pub snapshot: Snapshot,
    pub installed: Installed,
    /// The Services that were asked about. Each is in the snapshot.
    pub chosen: Vec<Key>,
    /// What could not be read.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only what mirroring reads.
    Mirroring,
    /// Also other namespaces' cluster IPs, and the Nodes if a traffic policy depends on them.
    Traffic,
}

impl Survey {
    pub async fn read(client: &Client, targets: &Targets, options: &Options, purpose: Purpose) -> Result<Self> {
        let mut snapshot = Snapshot::of_cluster();
        for namespace in targets.namespaces() {
            read_namespace(client, namespace, &targets.names, &mut snapshot).await?;
        }
        let chosen = choose(client, targets, &mut snapshot).await?;
        let namespaces: Vec<&str> = targets.namespaces().into_iter().flatten().collect();
        let leases = Leases::find(client, options, &namespaces).await?;
        let installed = Installed::new(Some(&leases), options, chosen.iter().map(|key| &snapshot.services[key]))?;

        let mut survey = Self {
            snapshot,
            installed,
            chosen,
            notes: targets.notes.clone(),
        };
        if leases.incomplete {
            survey.lacks("the Leases of all namespaces, so a controller and its options may have been missed");
        }
        if purpose == Purpose::Traffic && !namespaces.is_empty() {
            survey.read_cluster_ips(client).await?;
        }
        let is_local = |objects: &Objects| objects.is_judged() && objects.spec.local_policies().next().is_some();
        if survey.installed.any_reads_nodes() || (purpose == Purpose::Traffic && survey.services().any(is_local)) {
            survey.read_nodes(client).await?;
        }
        survey.reread(client).await?;
        Ok(survey)
    }

    pub fn services(&self) -> impl Iterator<Item = &Objects> {
        self.chosen.iter().map(|key| &self.snapshot.services[key])
    }

    pub fn findings(&self, objects: &Objects) -> Vec<Finding> {
        findings(objects, &self.installed.of(objects), &self.snapshot)
    }

    /// A mistyped name must not pass for a Service with nothing wrong.
    pub fn require(&self, names: &[Key], is_there: impl Fn(&Objects) -> bool) -> Result<()> {
        for key in names {
            ensure!(is_there(&self.snapshot.services[key]), "there is no Service {key}");
        }
        Ok(())
    }

    pub fn lacks(&mut self, what: &str) {
        self.notes.push(format!("No permission to list {what}."));
    }

    async fn read_cluster_ips(&mut self, client: &Client) -> Result<()> {
        let add = |objects: Objects| self.snapshot.add_cluster_ips(&objects);
        if if_permitted(list_services(client, None, None, add).await)?.is_none() {
            self.lacks("the Services of all namespaces, so their cluster IPs are not recognized as backends");
        }
        Ok(())
    }

    async fn read_nodes(&mut self, client: &Client) -> Result<()> {
        let Snapshot { nodes, services, .. } = &mut self.snapshot;
        let add = |node: Object<Node>| _ = nodes.zones.insert(node.key.name().into(), node.body.zone);
        if if_permitted(list(client, None, add).await)?.is_some() {
            // Without any Node there is no kube-proxy to judge by.
            nodes.is_complete = !nodes.zones.is_empty();
            return Ok(());
        }
        let slices = services.values().flat_map(|objects| &objects.slices);
        for endpoint in slices.flat_map(|slice| &slice.content.endpoints) {
            if let Some(zone) = endpoint.placement.as_ref().and_then(|placement| placement.zone.clone()) {
                nodes.zones.insert(endpoint.address.node_name().into(), Some(zone));
            }
        }
        self.lacks("Nodes, so their names and zones are taken from the slices");
        Ok(())
    }

    async fn reread(&mut self, client: &Client) -> Result<()> {
        let differs = |objects: &&Objects| {
            let mut controllers = self.installed.of(objects).into_iter();
            !objects.key.name().is_empty()
                && controllers.any(|controller| !controller.mirroring(objects, &self.snapshot.nodes).writes.is_empty())
        };
        let differing = self.services().filter(differs).take(MAX_REREADS + 1);
        let differing: Vec<Key> = differing.map(|objects| objects.key.clone()).collect();
        if (1..=MAX_REREADS).contains(&differing.len()) {
            tokio::time::sleep(REREAD_PAUSE).await;
            for key in differing {
                self.snapshot.add_service(read_service(client, key).await?);
            }
        }
        Ok(())
    }
}

/// All of it even for one name, since what was meant for a Service may have another name or no label.
async fn read_namespace(
    client: &Client,
    namespace: Option<&str>,
    names: &[Key],
    snapshot: &mut Snapshot,
) -> Result<()> {
    list_services(client, namespace, None, |objects| snapshot.add_service(objects)).await?;
    list(client, namespace, |object: Object<Deferred<Endpoints>>| {
        snapshot.add_endpoints(object.key, || object.body.decode());
    })
    .await?;
    list(client, namespace, |slice: Object<Slice>| {
        let is_named = names.contains(&slice.body.service);
        snapshot.add_slice(slice.body, is_named);
    })
    .await?;
    Ok(())
}

async fn choose(client: &Client, targets: &Targets, snapshot: &mut Snapshot) -> Result<Vec<Key>> {
    for key in &targets.names {
        snapshot
            .services
            .entry(key.clone())
            .or_insert_with(|| Objects::new(key.clone()));
    }
    if !targets.names.is_empty() {
        return Ok(targets.names.clone());
    }
    let mut keys: Vec<Key> = Vec::new();
    match &targets.selector {
        None => keys.extend(snapshot.services.keys().cloned()),
        selector => {
            list_services(client, targets.namespace.as_deref(), selector.clone(), |it| {
                keys.push(it.key)
            })
            .await?;
        }
    }
    let is_of_interest = |objects: &Objects| objects.is_selectorless() || objects.has_mirrored_slices();
    keys.retain(|key| snapshot.services.get(key).is_some_and(is_of_interest));
    Ok(keys)
}

async fn read_service(client: &Client, key: Key) -> Result<Objects> {
    let service = get_json(client, SERVICES, &key)
        .await?
        .and_then(|json| Objects::of_service(json.get()));
    let mut objects = service.unwrap_or_else(|| Objects::new(key.clone()));
    objects.endpoints = get::<Deferred<Endpoints>>(client, &key).await?.map(Deferred::decode);
    let scope = Scope {
        namespace: Some(key.namespace().into()),
        labels: Some(service_selector(&key)),
    };
    list_all::<Slice>(client, &scope, |slice| objects.add_slice(Arc::new(slice.body))).await?;
    Ok(objects)
}

pub async fn list_services(
    client: &Client,
    namespace: Option<&str>,
    label_selector: Option<String>,
    mut each: impl FnMut(Objects),
) -> Result<(), Failure> {
    let parameters = ListParams {
        label_selector,
        ..ListParams::default()
    };
    list_json(client, SERVICES, namespace, parameters, |json| {
        Objects::of_service(json).into_iter().for_each(&mut each)
    })
    .await
}

async fn list<T: Watched>(
    client: &Client,
    namespace: Option<&str>,
    mut each: impl FnMut(Object<T>),
) -> Result<(), Failure> {
    let mut progress = Progress::new(T::RESOURCE.plural);
    let scope = Scope {
        namespace: namespace.map(Into::into),
        labels: None,
    };
    list_all(client, &scope, |object| {
        progress.advance();
        each(object);
    })
    .await?;
    Ok(())
}

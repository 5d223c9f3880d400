//! Who writes an Endpoints object, judged by its metadata alone.

use crate::core::model::well_known::{LAST_APPLIED, LEADER};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde::Serialize;
use wildmatch::WildMatch;

pub const APP_MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// The labels and annotations by which deploy tools know their objects. Those that wrap another tool come first.
pub const OWNERSHIP_MARKS: [(&str, &str); 17] = [
    ("argocd.argoproj.io/installation-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("helm.toolkit.fluxcd.io/name", "Flux"),
    ("helm.toolkit.fluxcd.io/namespace", "Flux"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("kustomize.toolkit.fluxcd.io/namespace", "Flux"),
    ("cattle.io/*", "Rancher"),
    ("*.cattle.io/*", "Rancher"),
    ("kapp.k14s.io/*", "kapp"),
    ("tanka.dev/*", "Tanka"),
    ("configsync.gke.io/*", "Config Sync"),
    ("configmanagement.gke.io/*", "Config Sync"),
    ("config.k8s.io/owning-inventory", "kpt"),
    ("meta.helm.sh/*", "Helm"),
    ("helm.sh/chart", "Helm"),
    ("applyset.kubernetes.io/part-of", "kubectl"),
];

/// How deploy tools name themselves, in lower case, as a field manager or in the managed-by label.
const DEPLOY_TOOLS: [(&str, &str); 19] = [
    ("ansible*", "Ansible"),
    ("argocd*", "Argo CD"),
    ("configmanagement.gke.io", "Config Sync"),
    ("configsync.gke.io*", "Config Sync"),
    ("fleetagent", "Rancher"),
    ("flux*", "Flux"),
    ("hashicorp", "Terraform"),
    ("helm", "Helm"),
    ("helm-controller", "Flux"),
    ("kapp", "kapp"),
    ("kustomize", "kustomize"),
    ("kustomize-controller", "Flux"),
    ("pulumi*", "Pulumi"),
    ("rancher", "Rancher"),
    ("skaffold", "Skaffold"),
    ("spinnaker", "Spinnaker"),
    ("tanka", "Tanka"),
    ("terraform*", "Terraform"),
    ("tiller", "Helm"),
];

/// Clients that people work with. A browser's field manager is "Mozilla".
const INTERACTIVE_CLIENTS: [&str; 5] = ["dashboard", "k9s", "kubectl", "mozilla", "oc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum WriterKind {
    /// It changes the addresses by itself, so a copy of them would go stale.
    Program,
    DeployTool,
    Person,
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Writer {
    pub kind: WriterKind,
    pub name: String,
    /// Such as `the mark helm.sh/chart`.
    pub evidence: String,
}

impl Writer {
    fn new(kind: WriterKind, name: &str, evidence: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
            evidence: evidence.into(),
        }
    }

    /// A name that is not known is taken for a program's, since that mistake freezes nothing.
    fn called(name: &str, evidence: String) -> Self {
        let lower = name.to_ascii_lowercase();
        let client = if lower.starts_with("kubectl") {
            "kubectl"
        } else {
            &lower
        };
        match DEPLOY_TOOLS
            .iter()
            .find(|(glob, _)| WildMatch::new(glob).matches(&lower))
        {
            Some((_, tool)) => Self::new(WriterKind::DeployTool, tool, evidence),
            None if INTERACTIVE_CLIENTS.contains(&client) => Self::new(WriterKind::Person, client, evidence),
            // It stops when the Service loses its selector, and leaves its name behind.
            None if name == "kube-controller-manager" => Self::new(WriterKind::Unknown, name, evidence),
            None => Self::new(WriterKind::Program, name, evidence),
        }
    }
}

/// A program outranks a deploy tool, which often creates the object that the program then fills.
pub fn writer_of(metadata: &ObjectMeta) -> Writer {
    let signs = [lock(metadata), owner(metadata), mark(metadata), label(metadata)]
        .into_iter()
        .flatten();
    let writers = signs.chain(field_managers(metadata)).chain(last_applied(metadata));
    let unknown = || Writer::new(WriterKind::Unknown, "unknown", "no managedFields, owner or mark");
    writers.min_by_key(|writer| writer.kind as u8).unwrap_or_else(unknown)
}

fn has_annotation(metadata: &ObjectMeta, key: &str) -> bool {
    metadata
        .annotations
        .as_ref()
        .is_some_and(|annotations| annotations.contains_key(key))
}

/// Patroni keeps its leader lock on the Endpoints, and removes `leader` while there is none.
fn lock(metadata: &ObjectMeta) -> Option<Writer> {
    let patroni = ["acquireTime", "renewTime", "leader", "optime", "ttl"];
    let found: Vec<&str> = patroni
        .into_iter()
        .filter(|key| has_annotation(metadata, key))
        .collect();
    if found.len() >= 2 {
        return Some(Writer::new(
            WriterKind::Program,
            "Patroni",
            format!("the annotations {}", found.join(", ")),
        ));
    }
    let election = || {
        Writer::new(
            WriterKind::Program,
            "a leader election",
            format!("the annotation {LEADER}"),
        )
    };
    has_annotation(metadata, LEADER).then(election)
}

fn owner(metadata: &ObjectMeta) -> Option<Writer> {
    let owner = metadata
        .owner_references
        .iter()
        .flatten()
        .max_by_key(|owner| owner.controller)?;
    let name = format!("the controller of {} {}", owner.kind, owner.name);
    Some(Writer::new(WriterKind::Program, &name, "an owner reference"))
}

fn mark(metadata: &ObjectMeta) -> Option<Writer> {
    OWNERSHIP_MARKS.iter().find_map(|(glob, tool)| {
        let glob = WildMatch::new(glob);
        let mut keys = metadata
            .labels
            .iter()
            .chain(&metadata.annotations)
            .flat_map(|pairs| pairs.keys());
        let key = keys.find(|key| glob.matches(key))?;
        Some(Writer::new(WriterKind::DeployTool, tool, format!("the mark {key}")))
    })
}

/// People also put the name of a team here, so only a name that sounds like a program's counts as one.
fn label(metadata: &ObjectMeta) -> Option<Writer> {
    let name = metadata.labels.as_ref()?.get(APP_MANAGED_BY)?;
    let writer = Writer::called(name, format!("the label {APP_MANAGED_BY}"));
    let runs = ["operator", "controller", "patroni"]
        .iter()
        .any(|word| name.to_ascii_lowercase().contains(word));
    (writer.kind != WriterKind::Program || runs).then_some(writer)
}

/// Whoever only adds a label or a finalizer has no say in the addresses.
fn field_managers(metadata: &ObjectMeta) -> impl Iterator<Item = Writer> {
    let sets_addresses = |entry: &&ManagedFieldsEntry| {
        entry
            .fields_v1
            .as_ref()
            .is_none_or(|fields| fields.0.get("f:subsets").is_some())
    };
    let entries = metadata.managed_fields.iter().flatten().filter(sets_addresses);
    let names = entries
        .filter_map(|entry| entry.manager.as_deref())
        .filter(|name| *name != "before-first-apply");
    names.map(|name| Writer::called(name, format!("the field manager {name:?}")))
}

fn last_applied(metadata: &ObjectMeta) -> Option<Writer> {
    let kubectl = || Writer::new(WriterKind::Person, "kubectl", format!("the annotation {LAST_APPLIED}"));
    has_annotation(metadata, LAST_APPLIED).then(kubectl)
}

#[cfg(test)]
mod tests {
    use super::{WriterKind::*, *};

    #[test]
    fn each_sign_names_its_writer() {
        let sets = |manager: &str, field: &str| format!("{{manager: {manager}, fieldsV1: {{'f:{field}': {{}}}}}}");
        let manager = |name: &str| format!("managedFields: [{}]", sets(name, "subsets"));
        let helm = "labels: {app.kubernetes.io/managed-by: Helm}";
        let owned = "ownerReferences: [{apiVersion: a/v1, kind: Ceph, name: c, uid: u}]";
        for (metadata, kind, name) in [
            ("name: db".into(), Unknown, "unknown"),
            ("annotations: {leader: alice}".into(), Unknown, "unknown"),
            (
                "labels: {app.kubernetes.io/managed-by: storage-team}".into(),
                Unknown,
                "unknown",
            ),
            (manager("kube-controller-manager"), Unknown, "kube-controller-manager"),
            (manager("kubectl-client-side-apply"), Person, "kubectl"),
            (format!("annotations: {{{LAST_APPLIED}: x}}"), Person, "kubectl"),
            (manager("argocd-controller"), DeployTool, "Argo CD"),
            (
                format!("{}\nlabels: {{tanka.dev/environment: a}}", manager("kubectl")),
                DeployTool,
                "Tanka",
            ),
            (
                format!("{helm}\nannotations: {{objectset.rio.cattle.io/id: a}}"),
                DeployTool,
                "Rancher",
            ),
            (
                format!("{helm}\nmanagedFields: [{}]", sets("kyverno", "metadata")),
                DeployTool,
                "Helm",
            ),
            (format!("{helm}\n{}", manager("Patroni")), Program, "Patroni"),
            (
                format!("{helm}\nannotations: {{leader: db-0, ttl: '30'}}"),
                Program,
                "Patroni",
            ),
            (
                format!("{owned}\n{}", manager("helm")),
                Program,
                "the controller of Ceph c",
            ),
            (
                "labels: {app.kubernetes.io/managed-by: prometheus-operator}".into(),
                Program,
                "prometheus-operator",
            ),
            (format!("annotations: {{{LEADER}: x}}"), Program, "a leader election"),
        ] {
            let writer = writer_of(&serde_saphyr::from_str(&metadata).unwrap());
            assert_eq!((writer.kind, writer.name.as_str()), (kind, name), "{metadata}");
        }
    }
}

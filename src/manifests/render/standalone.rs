//! What differs for slices that replace their Endpoints.

use crate::core::{
    audit::writer::{APP_MANAGED_BY, OWNERSHIP_MARKS, WriterKind, writer_of},
    mirror::{Desired, Exclusion, Rules, SkipReason, opt_out},
    model::{
        Endpoints, Family, Key, Pairs,
        well_known::{INSTANCE, PROBE, SKIP_MIRROR},
    },
};
use crate::manifests::reader::{Kind, Object};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use std::collections::{BTreeSet, HashMap};
use wildmatch::WildMatch;

/// Not of the form `NAME.endpointslice-mirror`, so no instance can claim it.
pub const MANAGER: &str = "endpointslice-mirror-standalone";

/// Its skip-mirror label is the API server's, which keeps the slices itself.
const API_SERVER: &str = "default/kubernetes";

pub const NAME_PREFIX: &str = "kustomize's namePrefix and nameSuffix rename a Service, but not the label \
    kubernetes.io/service-name that ties these slices to it. If you use either, give that label the final name";

/// Labels and annotations that say who looks after the Endpoints. On a slice that a deployment
/// tool did not apply, its marks invite it to prune the slice.
fn bookkeeping() -> Vec<WildMatch> {
    let general = [
        SKIP_MIRROR,
        INSTANCE,
        "endpoints.kubernetes.io/*",
        "app.kubernetes.io/instance",
        APP_MANAGED_BY,
    ];
    general
        .into_iter()
        .chain(OWNERSHIP_MARKS.map(|(glob, _)| glob))
        .map(WildMatch::new)
        .collect()
}

pub fn rules(mut rules: Rules) -> Rules {
    rules.exclude_labels.extend(bookkeeping());
    rules.exclude_annotations.extend(bookkeeping());
    // Its record of applied keys serves only a controller.
    rules.keep_foreign_metadata = false;
    rules.probes = false;
    rules
}

/// Lifts skip-mirror, which is a step of the migration, and returns remarks on what is not copied.
pub fn detach(key: &Key, endpoints: &mut Endpoints, rules: &Rules) -> Vec<String> {
    let mut remarks: Vec<String> = Vec::new();
    let globs = bookkeeping();
    let keys = [&endpoints.labels, &endpoints.annotations]
        .into_iter()
        .flat_map(Pairs::iter)
        .map(|(key, _)| key);
    let left_off: BTreeSet<&str> = keys.filter(|key| globs.iter().any(|glob| glob.matches(key))).collect();
    if !left_off.is_empty() {
        remarks.push(format!("Left off the slices: {}", Vec::from_iter(left_off).join(", ")));
    }
    let skipped = matches!(
        opt_out(endpoints, rules),
        Some(Exclusion::SkipMirrorLabel | Exclusion::SkipMirrorAnnotation)
    );
    let is_claimed = endpoints
        .labels
        .get(INSTANCE)
        .is_some_and(|instance| !instance.is_empty());
    if skipped && !is_claimed && key.as_str() != API_SERVER {
        endpoints.labels = endpoints.labels.without(&[SKIP_MIRROR]);
        endpoints.annotations = endpoints.annotations.without(&[SKIP_MIRROR]);
        remarks.push("Rendered despite skip-mirror. Check that nothing else writes this Service's slices".into());
    }
    remarks
}

/// What would stop changing once the slices replace `source`.
pub fn frozen(source: &Object, service: Option<&Object>) -> Vec<String> {
    let mut warnings: Vec<String> = Vec::new();
    match ObjectMeta::deserialize(&source.value["metadata"]).map(|metadata| writer_of(&metadata)) {
        Ok(writer) if writer.kind == WriterKind::Program && source.kind == Kind::Endpoints => warnings.push(format!(
            "These Endpoints are evidently updated by {} ({}), and nothing would update what replaces them",
            writer.name.escape_debug(),
            writer.evidence
        )),
        Ok(_) => {}
        Err(error) => warnings.push(format!(
            "The metadata does not tell whether a program updates this: {error}"
        )),
    }
    if service.is_some_and(|service| service.value["metadata"]["annotations"].get(PROBE).is_some()) {
        warnings.push(format!(
            "The Service has the annotation {PROBE}, and standalone slices are not probed"
        ));
    }
    warnings
}

/// What the slices would lack for good.
pub fn lost(desired: &Desired<'_>) -> Vec<String> {
    let warning = |address: &str| format!("Skipped {address:?}: not an IP address, so the slices would lack it");
    desired.skipped_for(SkipReason::InvalidIp).map(warning).collect()
}

/// `db-ipv4-1`, `db-ipv4-2`, `db-ipv6-1`. A controller's names end in five characters without a dash.
pub struct Names<'a> {
    service: &'a str,
    counts: HashMap<Family, usize>,
}

impl<'a> Names<'a> {
    pub fn of(service: &'a str) -> Self {
        Self {
            service,
            counts: HashMap::new(),
        }
    }

    pub fn next(&mut self, family: Family) -> String {
        let count = self.counts.entry(family).or_default();
        *count += 1;
        format!("{}-{}-{count}", self.service, family.as_str().to_ascii_lowercase())
    }
}

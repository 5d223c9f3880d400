//! What differs for slices that replace their Endpoints.

use crate::core::{
    mirror::{Exclusion, Rules, opt_out},
    model::{
        Endpoints, Family, Key, Pairs,
        well_known::{INSTANCE, SKIP_MIRROR},
    },
};
use std::collections::{BTreeSet, HashMap};
use wildmatch::WildMatch;

/// Not of the form `NAME.endpointslice-mirror`, so no instance can claim it.
pub const MANAGER: &str = "endpointslice-mirror-standalone";

/// Its skip-mirror label is the API server's, which keeps the slices itself.
const API_SERVER: &str = "default/kubernetes";

/// Labels and annotations that say who looks after the Endpoints. On a slice that a deployment
/// tool did not apply, its marks invite it to prune the slice.
const BOOKKEEPING: [&str; 16] = [
    SKIP_MIRROR,
    INSTANCE,
    "endpoints.kubernetes.io/*",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/part-of",
    "argocd.argoproj.io/installation-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "config.k8s.io/owning-inventory",
    "helm.sh/chart",
    "helm.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/namespace",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
    "meta.helm.sh/*",
];

pub fn rules(mut rules: Rules) -> Rules {
    rules.exclude_labels.extend(BOOKKEEPING.map(WildMatch::new));
    rules.exclude_annotations.extend(BOOKKEEPING.map(WildMatch::new));
    // Its record of applied keys serves only a controller.
    rules.keep_foreign_metadata = false;
    rules
}

/// Lifts skip-mirror, which is a step of the migration, and returns remarks on what is not copied.
pub fn detach(key: &Key, endpoints: &mut Endpoints, rules: &Rules) -> Vec<String> {
    let mut remarks: Vec<String> = Vec::new();
    let globs = BOOKKEEPING.map(WildMatch::new);
    let keys = [&endpoints.labels, &endpoints.annotations].into_iter().flat_map(Pairs::iter).map(|(key, _)| key);
    let left_off: BTreeSet<&str> = keys.filter(|key| globs.iter().any(|glob| glob.matches(key))).collect();
    if !left_off.is_empty() {
        remarks.push(format!("Left off the slices: {}", Vec::from_iter(left_off).join(", ")));
    }
    let skipped =
        matches!(opt_out(endpoints, rules), Some(Exclusion::SkipMirrorLabel | Exclusion::SkipMirrorAnnotation));
    if skipped && key.as_str() != API_SERVER {
        endpoints.labels = endpoints.labels.without(&[SKIP_MIRROR]);
        endpoints.annotations = endpoints.annotations.without(&[SKIP_MIRROR]);
        remarks.push("Rendered despite skip-mirror. Check that nothing else writes this Service's slices".into());
    }
    remarks
}

/// `db-ipv4-1`, `db-ipv4-2`, `db-ipv6-1`. A controller's names end in five characters without a dash.
pub struct Names<'a> {
    service: &'a str,
    counts: HashMap<Family, usize>,
}

impl<'a> Names<'a> {
    pub fn of(service: &'a str) -> Self {
        Self { service, counts: HashMap::new() }
    }

    pub fn next(&mut self, family: Family) -> String {
        let count = self.counts.entry(family).or_default();
        *count += 1;
        format!("{}-{}-{count}", self.service, family.as_str().to_ascii_lowercase())
    }
}

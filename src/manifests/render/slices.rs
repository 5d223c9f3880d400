//! Puts Endpoints and declared addresses through the rules of mirroring.

use super::standalone;
use crate::{
    core::model::syntax::dns_label,
    core::{
        mirror::{Desired, Facts, Rules, SkipReason, Verdict, Write, declaration},
        model::{
            self, Content, Decode, Endpoints, Key, Manifest, Owner, Service,
            well_known::{ADDRESSES, BACKEND_RECORD},
        },
    },
    manifests::reader::Object,
};
use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use std::collections::BTreeSet;

const ENDPOINTS_MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";

pub struct Renderer {
    rules: Rules,
    standalone: bool,
}

/// The result for one Service.
pub struct Rendered {
    key: Key,
    manager: String,
    slices: Vec<(String, Content)>,
    pub notes: Vec<String>,
    /// What standalone slices would lose or freeze.
    pub warnings: Vec<String>,
}

impl Rendered {
    pub fn slices(&self) -> impl ExactSizeIterator<Item = Manifest<'_>> {
        self.slices
            .iter()
            .map(|(name, content)| Manifest::new(&self.key, name, &self.manager, content))
    }

    fn without_slices(self, cause: &str) -> Result<Self> {
        Ok(Self {
            notes: vec![format!("No slices: {cause}")],
            ..self
        })
    }
}

impl Renderer {
    pub fn new(rules: Rules, standalone: bool) -> Self {
        Self {
            rules: if standalone { standalone::rules(rules) } else { rules },
            standalone,
        }
    }

    /// Without Endpoints, the Service's declared addresses are the source.
    pub fn render(&self, endpoints_object: Option<&Object>, service_object: Option<&Object>) -> Result<Rendered> {
        let source: &Object = endpoints_object
            .or(service_object)
            .context("there is nothing to render")?;
        let (rules, key) = (&self.rules, &source.key);
        let manager: String = if self.standalone {
            standalone::MANAGER.into()
        } else {
            rules.manager()
        };
        let mut result = Rendered {
            key: key.clone(),
            manager,
            slices: Vec::new(),
            notes: Vec::new(),
            warnings: Vec::new(),
        };
        if dns_label(key.name(), 63).is_err() {
            return result.without_slices("no Service can have that name");
        }
        if endpoints_object.is_none() && !rules.declared_addresses {
            return result.without_slices(&format!("the annotation {ADDRESSES} needs --declared-addresses"));
        }
        let policy_is_known = !key.namespace().is_empty() || rules.address_policy.by_namespace.is_empty();
        ensure!(
            policy_is_known,
            "the address policy depends on the namespace, which is missing: give one with -n"
        );

        let service: Option<Service> = service_object.map(|service| decode(&service.value)).transpose()?;
        let mut endpoints: Option<Endpoints> =
            endpoints_object.map(|endpoints| decode(&endpoints.value)).transpose()?;
        if let Some(endpoints) = &mut endpoints {
            result.notes = self.assumptions(service.as_ref(), endpoints);
            if self.standalone {
                result.notes.extend(standalone::detach(key, endpoints, rules));
            }
        }
        let mut service: Service = service.unwrap_or_default();
        let is_declared = declaration(&service, rules).is_some();
        let owner_uid: &mut Box<str> = match &mut endpoints {
            Some(endpoints) if !is_declared => &mut endpoints.uid,
            _ => &mut service.uid,
        };
        let has_owner = !self.standalone && !owner_uid.is_empty();
        if owner_uid.is_empty() {
            // Names are derived from the UID, and those of long Services differ in nothing else.
            *owner_uid = key.as_str().into();
        }
        let facts = Facts {
            key,
            service: Some(&service),
            endpoints: endpoints.as_ref(),
            slices: &[],
            lookups: &(),
        };
        let verdict = facts.verdict(rules);
        match &verdict {
            Verdict::Excluded(exclusion) => return result.without_slices(&exclusion.to_string()),
            Verdict::Frozen(warning) => bail!("{}", warning.message),
            Verdict::Mirrored(_) if source.value["metadata"].get("deletionTimestamp").is_some() => {
                let subject = if endpoints.is_some() {
                    "the Endpoints are"
                } else {
                    "the Service is"
                };
                return result.without_slices(&format!("{subject} being deleted"));
            }
            Verdict::Mirrored(desired) => {
                result.notes.extend(self.omissions(desired));
                if self.standalone {
                    result.warnings = [standalone::frozen(source, service_object), standalone::lost(desired)].concat();
                }
                let remarks = if self.standalone {
                    &mut result.warnings
                } else {
                    &mut result.notes
                };
                remarks.extend(unresolved(desired).filter(|_| endpoints.is_none()));
            }
        }

        let mut standalone_names = standalone::Names::of(key.name());
        for write in facts.plan(&verdict, &[], rules) {
            let Write::Create { name, mut content } = write else {
                continue;
            };
            let name = if self.standalone {
                standalone_names.next(content.family)
            } else {
                name
            };
            if !has_owner {
                content.owner = Owner::default();
            }
            // What the controller records of its lookups would be false here.
            content.annotations = content.annotations.without(&[BACKEND_RECORD]);
            result.slices.push((name, content));
        }
        Ok(result)
    }

    /// Where a cluster is likely to know better than the input.
    fn assumptions(&self, service: Option<&Service>, endpoints: &Endpoints) -> Vec<String> {
        let mut remarks: Vec<String> = Vec::new();
        if service.is_none() && endpoints.labels.get(ENDPOINTS_MANAGED_BY) == Some("endpoint-controller") {
            remarks.push("Made from a selector, which is assumed to be gone. Add the Service to be sure".into());
        }
        if self.rules.node_zones && endpoints.addresses().any(|address| !address.node_name().is_empty()) {
            remarks.push("Nodes are not read, so zones come only from --zone-cidr".into());
        }
        remarks
    }

    /// Every skipped address, where the controller's warnings show only the first few.
    fn omissions(&self, desired: &Desired<'_>) -> Vec<String> {
        let noted = desired
            .skipped
            .iter()
            .filter(|skip| !self.standalone || skip.reason == SkipReason::Policy);
        let skipped = noted.map(|skip| format!("Skipped {:?}: {}", skip.address, skip.reason.explanation()));
        let others = desired.warnings_besides_skips();
        let empty = desired
            .groups
            .is_empty()
            .then(|| "No slices: there is no address to mirror".into());
        let probes = desired
            .checks
            .probing
            .as_ref()
            .map(|_| "No probe is sent, so each is taken to pass".into());
        skipped
            .chain(others.map(|warning| warning.message.clone()))
            .chain(probes)
            .chain(empty)
            .collect()
    }
}

fn unresolved(desired: &Desired<'_>) -> Option<String> {
    let names: BTreeSet<&str> = desired.checks.queries.iter().map(|query| &*query.name).collect();
    let names: String = Vec::from_iter(names).join(", ");
    (!names.is_empty()).then(|| format!("Names are not looked up, so the slices lack the addresses of {names}"))
}

pub fn decode<T: Decode>(manifest: &Value) -> Result<T> {
    model::Object::decode(&manifest.to_string())
        .map(|decoded| decoded.body)
        .map_err(|cause| anyhow!(cause))
}

//! Puts each Endpoints object through the rules of mirroring.

use super::{
    inventory::{Found, Inventory},
    printer::Printer,
    standalone,
};
use crate::{
    config::syntax::dns_label,
    core::{
        mirror::{Desired, Facts, Rules, Verdict, Write},
        model::{Endpoints, Key, Manifest, Owner, Service},
    },
};
use anyhow::{Context, Result, bail, ensure};

const ENDPOINTS_MANAGED_BY: &str = "endpoints.kubernetes.io/managed-by";

pub struct Renderer {
    rules: Rules,
    standalone: bool,
}

impl Renderer {
    pub fn new(rules: Rules, standalone: bool) -> Self {
        Self { rules: if standalone { standalone::rules(rules) } else { rules }, standalone }
    }

    /// Returns the notes for stderr.
    pub fn render(&self, inventory: &Inventory, printer: &mut Printer) -> Result<Vec<String>> {
        let mut notes: Vec<String> = Vec::new();
        for (key, Found { body, origin }) in &inventory.endpoints {
            let name = key.as_str().trim_start_matches('/');
            let service = inventory.services.get(key).map(|found| &found.body);
            let remarks = self.render_one(key, service, body.clone(), printer);
            let remarks = remarks.with_context(|| format!("{origin}: Endpoints {name}"))?;
            notes.extend(remarks.iter().map(|remark| format!("{name}: {remark}")));
        }
        Ok(notes)
    }

    fn render_one(
        &self,
        key: &Key,
        service: Option<&Service>,
        mut endpoints: Endpoints,
        printer: &mut Printer,
    ) -> Result<Vec<String>> {
        let rules = &self.rules;
        let no_slices = |cause: &str| Ok(vec![format!("No slices: {cause}")]);
        if dns_label(key.name(), 63).is_err() {
            return no_slices("no Service can have that name");
        }
        let policy_is_known = !key.namespace().is_empty() || rules.address_policy.by_namespace.is_empty();
        ensure!(policy_is_known, "the address policy depends on the namespace, which is missing: give one with -n");

        let mut remarks: Vec<String> = self.assumptions(service, &endpoints);
        if self.standalone {
            remarks.extend(standalone::detach(key, &mut endpoints, rules));
        }
        let has_owner = !self.standalone && !endpoints.uid.is_empty();
        if endpoints.uid.is_empty() {
            // Names are derived from the UID, and those of long Services differ in nothing else.
            endpoints.uid = key.as_str().into();
        }
        let assumed = Service::default();
        let facts =
            Facts { key, service: service.or(Some(&assumed)), endpoints: Some(&endpoints), slices: &[], lookups: &() };
        let verdict = facts.verdict(rules);
        match &verdict {
            Verdict::Excluded(exclusion) => return no_slices(&exclusion.to_string()),
            Verdict::Frozen(warning) => bail!("{}", warning.message),
            Verdict::Mirrored(_) if endpoints.terminating => return no_slices("the Endpoints are being deleted"),
            Verdict::Mirrored(desired) => remarks.extend(omissions(desired)),
        }

        let manager: String = if self.standalone { standalone::MANAGER.into() } else { rules.manager() };
        let mut standalone_names = standalone::Names::of(key.name());
        for write in facts.plan(&verdict, &[], rules) {
            let Write::Create { name, mut content } = write else { continue };
            let name = if self.standalone { standalone_names.next(content.family) } else { name };
            if !has_owner {
                content.owner = Owner::default();
            }
            printer.add(&Manifest::new(key, &name, &manager, &content))?;
        }
        Ok(remarks)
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
}

/// Every skipped address, where the controller's warnings show only the first few.
fn omissions(desired: &Desired<'_>) -> Vec<String> {
    let skipped =
        desired.skipped.iter().map(|skip| format!("Skipped {:?}: {}", skip.address, skip.reason.explanation()));
    let others = desired.warnings_besides_skips();
    let empty = desired.groups.is_empty().then(|| "No slices: there is no address to mirror".into());
    skipped.chain(others.map(|warning| warning.message.clone())).chain(empty).collect()
}

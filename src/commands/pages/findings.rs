//! The table that `check` prints.

use crate::{
    commands::{
        check::Report,
        output::{Page, Style, count},
    },
    core::audit::Severity,
};
use std::collections::HashSet;

pub fn page(report: &Report) -> Page {
    let mut page = Page::new();
    let mut checked = count(report.checked, "Service");
    if !report.includes_selectors {
        checked += " without a selector";
    }
    if report.findings.is_empty() {
        page.heading(&format!("No finding in {checked}."));
        return page;
    }
    let mut rows: Vec<(Style, [String; 3])> = Vec::new();
    let mut affected: HashSet<String> = HashSet::new();
    for row in &report.findings {
        let finding = &row.finding;
        let mut service = format!("{}/{}", row.namespace, row.name);
        if let Some(kustomization) = &row.kustomization {
            service += &format!(" in {kustomization}");
        }
        affected.insert(service.clone());
        let cause = format!("{}: {}", finding.reason, finding.message);
        rows.push((
            style_of(finding.severity),
            [service, finding.severity.as_str().into(), cause],
        ));
        rows.push((Style::Plain, [String::new(), String::new(), finding.remedy.clone()]));
    }
    page.table(["SERVICE", "SEVERITY", "CAUSE AND REMEDY"], &rows);
    let findings = count(report.findings.len(), "finding");
    page.heading(&format!("{findings} in {} of {checked}.", affected.len()));
    page
}

pub fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Error => Style::Red,
        Severity::Warning => Style::Yellow,
    }
}

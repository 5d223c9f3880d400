//! Endpoints as declared addresses, where the rules of mirroring give the same routes for both.

use super::edit::{Change, Edit};
use crate::{
    core::{
        mirror::{Desired, Facts, Group, Rules, Verdict},
        model::{
            Endpoints, Family, Key, Port, Service,
            well_known::{ADDRESSES, HEADLESS, INSTANCE, PROXY_NAME},
        },
    },
    manifests::{
        reader::Object,
        render::{inventory::declares_addresses, slices::decode, standalone},
    },
};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use std::{collections::BTreeSet, net::IpAddr};

/// Adds the edits, and returns remarks.
pub fn declare<'a>(
    source: &'a Object,
    service: &'a Object,
    rules: &Rules,
    edits: &mut Vec<Edit<'a>>,
) -> Result<Vec<String>> {
    let (key, rules) = (&source.key, declaring(rules)?);
    let (endpoints, plain): (Endpoints, Service) = (decode(&source.value)?, decode(&service.value)?);
    let before = desired(key, &plain, Some(&endpoints), &rules)?;
    let warnings = [standalone::frozen(source, None), standalone::lost(&before)].concat();
    ensure!(warnings.is_empty(), "{}", warnings.join("\n  "));
    check_addresses(&endpoints)?;
    check_service(&service.value, &plain, &endpoints, &before.groups)?;

    let mut seen: BTreeSet<IpAddr> = BTreeSet::new();
    let ips = endpoints
        .addresses()
        .filter_map(|address| address.ip())
        .filter(|ip| seen.insert(*ip));
    let text: String = Vec::from_iter(ips.map(|ip| ip.to_string())).join(", ");
    let mut annotated: Value = service.value.clone();
    if !declares_addresses(service) {
        annotated["metadata"]["annotations"][ADDRESSES] = text.as_str().into();
        edits.push(Edit {
            object: service,
            change: Change::Annotate(text),
        });
    }
    let annotated: Service = decode(&annotated)?;
    let after = desired(key, &annotated, None, &rules).context("the annotation cannot stand for them")?;
    check_routes(&before, &after)?;
    edits.push(Edit {
        object: source,
        change: Change::Remove,
    });

    let keys: Vec<&str> = endpoints
        .labels
        .iter()
        .chain(endpoints.annotations.iter())
        .map(|(key, _)| key)
        .collect();
    Ok(Vec::from_iter((!keys.is_empty()).then(|| {
        format!("The slices will no longer carry {}", keys.join(", "))
    })))
}

/// The options of the controller that the user will need. Any allow list that is given holds.
fn declaring(rules: &Rules) -> Result<Rules> {
    let mut rules = Rules {
        declared_addresses: true,
        probes: false,
        ..rules.clone()
    };
    let allow = &mut rules.address_policy.everywhere.allow;
    if allow.is_empty() {
        allow.extend(["0.0.0.0/0".parse::<ipnet::IpNet>()?, "::/0".parse()?]);
    }
    Ok(rules)
}

fn desired<'a>(
    key: &'a Key,
    service: &'a Service,
    endpoints: Option<&'a Endpoints>,
    rules: &'a Rules,
) -> Result<Desired<'a>> {
    match (Facts {
        key,
        service: Some(service),
        endpoints,
        slices: &[],
        lookups: &(),
    })
    .verdict(rules)
    {
        Verdict::Mirrored(desired) => Ok(desired),
        Verdict::Excluded(exclusion) => bail!("{exclusion}"),
        Verdict::Frozen(warning) => bail!("{}", warning.message),
    }
}

fn check_addresses(endpoints: &Endpoints) -> Result<()> {
    if let Some(address) = endpoints.subsets.iter().find_map(|subset| subset.not_ready.first()) {
        bail!("{} is not ready, and the annotation cannot say so", address.ip_text());
    }
    for address in endpoints.addresses() {
        let (hostname, node_name) = (!address.hostname().is_empty(), !address.node_name().is_empty());
        let fields = [
            ("hostname", hostname),
            ("nodeName", node_name),
            ("targetRef", address.target_ref().is_some()),
        ];
        if let Some((field, _)) = fields.iter().find(|(_, is_set)| *is_set) {
            bail!(
                "{} has a {field}, and the annotation cannot give one",
                address.ip_text()
            );
        }
    }
    Ok(())
}

fn check_service(manifest: &Value, service: &Service, endpoints: &Endpoints, groups: &[Group]) -> Result<()> {
    let spec: &Value = &manifest["spec"];
    ensure!(
        spec["type"] != "ExternalName",
        "the Service is of type ExternalName, and so uses no addresses"
    );
    ensure!(!groups.is_empty(), "they have no address to declare");
    let instance = endpoints.labels.get(INSTANCE);
    ensure!(
        instance.is_none() || instance == service.instance.as_deref(),
        "their label {INSTANCE} would be lost: give it to the Service"
    );
    // kube-proxy passes over slices with these labels.
    for (label, has_no_effect) in [(HEADLESS, service.headless), (PROXY_NAME, service.proxy_name.is_some())] {
        ensure!(
            has_no_effect || endpoints.labels.get(label).is_none(),
            "the slices would lose the label {label}"
        );
    }
    // The API server gives any other Service the cluster's first family, which is taken to be IPv4.
    let is_single_stack = spec["ipFamilyPolicy"] == "SingleStack";
    let has_both = spec["ipFamilyPolicy"] == "RequireDualStack" || (service.headless && !is_single_stack);
    ensure!(
        has_both || !service.families.is_empty() || groups.iter().all(|group| group.family == Family::IPv4),
        "only addresses of the Service's IP families count, and IPv6 may not be one: give the Service ipFamilies"
    );
    Ok(())
}

fn check_routes(before: &Desired<'_>, after: &Desired<'_>) -> Result<()> {
    ensure!(
        after.checks.queries.is_empty(),
        "the Service already declares names, which migrate does not look up"
    );
    let ips = |desired: &Desired<'_>| -> BTreeSet<IpAddr> {
        desired
            .groups
            .iter()
            .flat_map(|group| &group.endpoints)
            .filter_map(|endpoint| endpoint.address.ip())
            .collect()
    };
    let (old, new) = (ips(before), ips(after));
    if let Some(ip) = old.difference(&new).next() {
        bail!("{ip} would be lost: the Service's IP families, its own annotation or the address policy leave it out");
    }
    if let Some(ip) = new.difference(&old).next() {
        bail!("the Service already declares {ip}, which the Endpoints lack");
    }
    let ports: BTreeSet<&[Port]> = before.groups.iter().map(|group| &*group.ports).collect();
    ensure!(
        ports.len() == 1,
        "their addresses differ in ports, and declared addresses all have the Service's"
    );
    let (old, new) = (&before.groups[0].ports, &after.groups[0].ports);
    // An appProtocol that only the Service has is already in force.
    let is_kept = |port: &Port| {
        new.iter().any(|new| {
            new == port
                || Port {
                    app_protocol: None,
                    ..new.clone()
                } == *port
        })
    };
    let list = |ports: &[Port]| Vec::from_iter(ports.iter().map(Port::to_string)).join(", ");
    ensure!(
        old.len() == new.len() && old.iter().all(is_kept),
        "their ports are [{}], and the Service's would be [{}]: make its names, targetPorts and protocols match",
        list(old),
        list(new)
    );
    Ok(())
}

//! What the API server asks of Endpoints, Services and EndpointSlices, as far as it bears on routes.

use super::{
    json::{self, Fields},
    shape::{Checked, Record, Shape},
};
use crate::core::{
    mirror::ANNOTATIONS_LIMIT,
    model::{
        Address, AddressFields,
        syntax::{dns_label, dns_subdomain, label_value, qualified_name},
    },
};
use std::net::IpAddr;

const ANY_TEXT: Shape = Shape::TextOrEmpty(|_| Ok(()));
const DNS_LABEL: Shape = Shape::TextOrEmpty(|text| dns_label(text, 63));
const PROTOCOL: Shape = Shape::TextOrEmpty(|text| one_of(text, &["TCP", "UDP", "SCTP"]));
const LABELS: Shape = Shape::Pairs(qualified_name, label_value);

pub const ENDPOINTS: Record = Record {
    fields: &[
        ("metadata", Shape::Record(&METADATA)),
        ("subsets", Shape::List(&Shape::Record(&SUBSET))),
    ],
    ignored: &["apiVersion", "kind"],
    rule: |object| require(object, "metadata"),
};

const METADATA: Record = Record {
    fields: &[
        ("name", Shape::TextOrEmpty(dns_subdomain)),
        ("namespace", DNS_LABEL),
        ("labels", LABELS),
        (
            "annotations",
            Shape::Pairs(|key| qualified_name(&key.to_ascii_lowercase()), |_| Ok(())),
        ),
        ("uid", ANY_TEXT),
        ("deletionTimestamp", ANY_TEXT),
    ],
    ignored: &[
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "finalizers",
        "generateName",
        "generation",
        "managedFields",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
    ],
    rule: |metadata| require(metadata, "name").and(annotations_fit(metadata)),
};

const SUBSET: Record = Record {
    fields: &[
        ("addresses", Shape::List(&Shape::Record(&ADDRESS))),
        ("notReadyAddresses", Shape::List(&Shape::Record(&ADDRESS))),
        ("ports", Shape::List(&Shape::Record(&PORT))),
    ],
    ignored: &[],
    rule: |subset| has_addresses(subset).and(ports_are_named(subset)),
};

const ADDRESS: Record = Record {
    fields: &[
        ("ip", Shape::TextOrEmpty(routable)),
        ("hostname", DNS_LABEL),
        ("nodeName", Shape::Text(dns_subdomain)),
        ("targetRef", Shape::Record(&TARGET)),
    ],
    ignored: &[],
    rule: |address| require(address, "ip"),
};

const TARGET: Record = Record {
    fields: &[
        ("apiVersion", ANY_TEXT),
        ("kind", ANY_TEXT),
        ("namespace", ANY_TEXT),
        ("name", ANY_TEXT),
        ("uid", ANY_TEXT),
        ("fieldPath", ANY_TEXT),
        ("resourceVersion", ANY_TEXT),
    ],
    ignored: &[],
    rule: |_| Ok(()),
};

const PORT: Record = Record {
    fields: &[
        ("name", DNS_LABEL),
        ("port", Shape::PortNumber),
        ("protocol", PROTOCOL),
        ("appProtocol", Shape::Text(qualified_name)),
    ],
    ignored: &[],
    rule: |port| require(port, "port"),
};

pub const SERVICE: Record = Record {
    fields: &[
        ("metadata", Shape::Record(&METADATA)),
        ("spec", Shape::Record(&SERVICE_SPEC)),
    ],
    ignored: &["apiVersion", "kind", "status"],
    rule: |object| require(object, "metadata"),
};

/// Unknown fields are refused, since a misspelt selector would change the result.
const SERVICE_SPEC: Record = Record {
    fields: &[
        ("selector", LABELS),
        ("ports", Shape::List(&Shape::Record(&SERVICE_PORT))),
        ("type", ANY_TEXT),
        ("clusterIP", ANY_TEXT),
        ("externalName", Shape::Any),
        (
            "ipFamilies",
            Shape::List(&Shape::Text(|text| one_of(text, &["IPv4", "IPv6"]))),
        ),
        ("trafficDistribution", ANY_TEXT),
    ],
    ignored: &[
        "allocateLoadBalancerNodePorts",
        "clusterIPs",
        "externalIPs",
        "externalTrafficPolicy",
        "healthCheckNodePort",
        "internalTrafficPolicy",
        "ipFamilyPolicy",
        "loadBalancerClass",
        "loadBalancerIP",
        "loadBalancerSourceRanges",
        "publishNotReadyAddresses",
        "sessionAffinity",
        "sessionAffinityConfig",
    ],
    rule: |_| Ok(()),
};

const SERVICE_PORT: Record = Record {
    fields: &[
        ("name", DNS_LABEL),
        ("port", Shape::PortNumber),
        ("protocol", PROTOCOL),
        ("appProtocol", ANY_TEXT),
        ("targetPort", Shape::Any),
    ],
    ignored: &["nodePort"],
    rule: |port| require(port, "port"),
};

pub const SLICE: Record = Record {
    fields: &[
        ("metadata", Shape::Record(&METADATA)),
        (
            "addressType",
            Shape::Text(|text| one_of(text, &["IPv4", "IPv6", "FQDN"])),
        ),
        (
            "ports",
            Shape::List(&Shape::Record(&Record {
                rule: |_| Ok(()),
                ..PORT
            })),
        ),
        ("endpoints", Shape::List(&Shape::Record(&SLICE_ENDPOINT))),
    ],
    ignored: &["apiVersion", "kind"],
    rule: |object| require(object, "metadata").and(require(object, "addressType")),
};

const SLICE_ENDPOINT: Record = Record {
    fields: &[
        ("addresses", Shape::List(&Shape::Text(routable))),
        ("hostname", DNS_LABEL),
        ("nodeName", Shape::Text(dns_subdomain)),
        ("targetRef", Shape::Record(&TARGET)),
        ("zone", ANY_TEXT),
    ],
    ignored: &["conditions", "deprecatedTopology", "hints"],
    rule: |endpoint| require(endpoint, "addresses"),
};

fn require(record: &Checked, field: &str) -> Result<(), String> {
    if !record.contains_key(field) {
        return Err(format!("{field} is missing"));
    }
    Ok(())
}

fn annotations_fit(metadata: &Checked) -> Result<(), String> {
    let Some(annotations) = metadata.get("annotations") else {
        return Ok(());
    };
    let mut size: usize = 0;
    for (key, value) in Fields::of(annotations).unwrap_or_default().values {
        size += key.len() + json::text(value).unwrap_or_default().len();
    }
    if size > ANNOTATIONS_LIMIT {
        return Err("the annotations must be at most 256 KiB together".into());
    }
    Ok(())
}

fn has_addresses(subset: &Checked) -> Result<(), String> {
    let has = |field: &str| subset.get(field).is_some_and(|list| list != "[]");
    if !has("addresses") && !has("notReadyAddresses") {
        return Err("a subset needs addresses or notReadyAddresses".into());
    }
    Ok(())
}

fn ports_are_named(subset: &Checked) -> Result<(), String> {
    let ports = subset
        .get("ports")
        .and_then(|ports| json::items(ports))
        .unwrap_or_default();
    let is_named = |port: &&str| Fields::of(port).is_ok_and(|port| port.get("name").is_some());
    if ports.len() > 1 && !ports.iter().all(is_named) {
        return Err("in a subset with several ports, each needs a name".into());
    }
    Ok(())
}

fn one_of(text: &str, choices: &[&str]) -> Result<(), String> {
    match choices {
        [others @ .., last] if !choices.contains(&text) => Err(format!("must be {} or {last}", others.join(", "))),
        _ => Ok(()),
    }
}

/// Text that is no IP passes here, and is skipped by the rules of mirroring.
fn routable(text: &str) -> Result<(), String> {
    let address = Address::canonical(AddressFields {
        ip: text.into(),
        ..AddressFields::default()
    });
    let Some(ip) = address.ip() else {
        return Ok(());
    };
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.segments()[0] & 0xff0f == 0xff02,
    };
    if is_link_local || ip.is_loopback() || ip.is_unspecified() {
        return Err("the API server refuses loopback, link-local and unspecified addresses".into());
    }
    Ok(())
}

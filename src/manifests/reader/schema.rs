//! What the API server asks of Endpoints, Services and EndpointSlices, as far as it bears on routes.

use super::shape::{Record, Shape};
use crate::{
    core::model::syntax::{dns_label, dns_subdomain, label_value, qualified_name},
    core::{
        mirror::ANNOTATIONS_LIMIT,
        model::{Address, AddressFields},
    },
};
use serde_json::Value;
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
    rule: |metadata| require(metadata, "name").and_then(|()| annotations_fit(metadata)),
};

const SUBSET: Record = Record {
    fields: &[
        ("addresses", Shape::List(&Shape::Record(&ADDRESS))),
        ("notReadyAddresses", Shape::List(&Shape::Record(&ADDRESS))),
        ("ports", Shape::List(&Shape::Record(&PORT))),
    ],
    ignored: &[],
    rule: |subset| has_addresses(subset).and_then(|()| ports_are_named(subset)),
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
        "externalName",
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
    ],
    ignored: &["nodePort", "targetPort"],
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
    rule: |object| require(object, "metadata").and_then(|()| require(object, "addressType")),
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

fn check(holds: bool, cause: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| cause.into())
}

fn require(record: &Value, field: &str) -> Result<(), String> {
    record.get(field).map(drop).ok_or_else(|| format!("{field} is missing"))
}

fn list<'a>(record: &'a Value, field: &str) -> &'a [Value] {
    record[field].as_array().map_or(&[], Vec::as_slice)
}

fn annotations_fit(metadata: &Value) -> Result<(), String> {
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    let size: usize = annotations
        .map(|(key, value)| key.len() + value.as_str().map_or(0, str::len))
        .sum();
    check(
        size <= ANNOTATIONS_LIMIT,
        "the annotations must be at most 256 KiB together",
    )
}

fn has_addresses(subset: &Value) -> Result<(), String> {
    let any = !list(subset, "addresses").is_empty() || !list(subset, "notReadyAddresses").is_empty();
    check(any, "a subset needs addresses or notReadyAddresses")
}

fn ports_are_named(subset: &Value) -> Result<(), String> {
    let ports = list(subset, "ports");
    let named = ports.len() <= 1 || ports.iter().all(|port| port.get("name").is_some());
    check(named, "in a subset with several ports, each needs a name")
}

fn one_of(text: &str, choices: &[&str]) -> Result<(), String> {
    let (others, last) = choices.split_at(choices.len() - 1);
    check(
        choices.contains(&text),
        &format!("must be {} or {}", others.join(", "), last.concat()),
    )
}

/// Text that is no IP passes here, and is skipped by the rules of mirroring.
fn routable(text: &str) -> Result<(), String> {
    let Some(ip) = Address::canonical(AddressFields {
        ip: text.into(),
        ..AddressFields::default()
    })
    .ip() else {
        return Ok(());
    };
    let link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local() || ip.octets().starts_with(&[224, 0, 0]),
        IpAddr::V6(ip) => ip.is_unicast_link_local() || ip.segments()[0] & 0xff0f == 0xff02,
    };
    let refused = link_local || ip.is_loopback() || ip.is_unspecified();
    check(
        !refused,
        "the API server refuses loopback, link-local and unspecified addresses",
    )
}

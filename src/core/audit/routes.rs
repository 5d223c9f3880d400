//! What kube-proxy, or DNS for a headless Service, takes from a slice.

use super::{
    Mirroring, Objects,
    snapshot::{SELECTOR_MANAGER, is_mirrored},
    spec::Spec,
};
use crate::core::{
    mirror::{Verdict, Write},
    model::{
        Address, AddressFields, Content, Endpoint, Family, Slice,
        well_known::{HEADLESS, PROXY_NAME},
    },
};
use std::{
    collections::{BTreeSet, HashSet},
    fmt,
    net::{IpAddr, SocketAddr},
};

/// kube-proxy 1.34 watches no Service or slice with one of these labels, whatever the value.
pub const HIDING_LABELS: [&str; 2] = [HEADLESS, PROXY_NAME];

/// Where to change what a slice holds.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Endpoints,
    Annotation,
    Slice(&'a Slice),
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub origin: Origin<'a>,
    pub content: &'a Content,
}

/// An address on one of the Service's ports.
pub struct Backend<'a> {
    pub route: Route<'a>,
    pub endpoint: &'a Endpoint,
    pub origin: Origin<'a>,
}

/// Two backends with equal routes can stand in for each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route<'a> {
    pub ip: IpAddr,
    /// The name of the Service's port and the backend's number. DNS has neither.
    pub port: Option<(&'a str, u16)>,
    /// The hostname for DNS, or the Node under a `Local` policy.
    place: &'a str,
}

pub type Routes<'a> = BTreeSet<Route<'a>>;

/// The slices that a Service has after the writes of those that mirror it.
pub fn intended_sources<'a>(objects: &'a Objects, mirrorings: &'a [Mirroring<'a>]) -> Vec<Source<'a>> {
    let origin = if objects.endpoints.is_some() {
        Origin::Endpoints
    } else {
        Origin::Annotation
    };
    let mut sources: Vec<Source<'a>> = Vec::new();
    let mut replaced: HashSet<&str> = HashSet::new();
    for mirroring in mirrorings
        .iter()
        .filter(|mirroring| matches!(mirroring.verdict, Verdict::Mirrored(_)))
    {
        sources.extend(mirroring.intended().map(|content| Source { origin, content }));
        replaced.extend(mirroring.slices.iter().map(|slice| slice.key.name()));
    }
    let others = objects
        .slices
        .iter()
        .filter(|slice| !replaced.contains(slice.key.name()));
    sources.extend(others.map(|slice| Source::of(slice)));
    sources.retain(|source| !source.content.endpoints.is_empty());
    sources
}

impl Mirroring<'_> {
    pub(super) fn intended(&self) -> impl Iterator<Item = &Content> {
        let written: HashSet<&str> = self.writes.iter().map(Write::slice_name).collect();
        let untouched = self
            .slices
            .iter()
            .filter(move |slice| !written.contains(slice.key.name()));
        untouched
            .map(|slice| &slice.content)
            .chain(self.writes.iter().filter_map(Write::after))
    }
}

/// The routes that carry traffic, or would if there were no ready address.
pub fn usable_routes<'a>(sources: impl IntoIterator<Item = Source<'a>>, spec: &'a Spec) -> Routes<'a> {
    let backends = sources.into_iter().flat_map(|source| source.backends(spec));
    backends
        .filter(Backend::is_usable)
        .map(|backend| backend.route)
        .collect()
}

/// An endpoint's record holds all its addresses, joined by commas.
pub fn addresses(endpoint: &Endpoint) -> impl Iterator<Item = &str> {
    endpoint.address.ip_text().split(',')
}

/// Only an endpoint's first address counts.
pub fn first_ip(endpoint: &Endpoint) -> Option<IpAddr> {
    let first = || {
        Address::verbatim(AddressFields {
            ip: addresses(endpoint).next()?.into(),
            ..Default::default()
        })
        .ip()
    };
    endpoint.address.ip().or_else(first)
}

impl<'a> Source<'a> {
    pub fn of(slice: &'a Slice) -> Self {
        Self {
            origin: Origin::Slice(slice),
            content: &slice.content,
        }
    }

    pub fn hiding_label(&self, spec: &Spec) -> Option<&'static str> {
        // The proxy that the Service names is the one that reads such slices.
        let hides = |label: &&str| {
            self.content.labels.get(label).is_some() && (*label != PROXY_NAME || spec.labels.get(label).is_none())
        };
        HIDING_LABELS.into_iter().find(hides).filter(|_| !spec.is_headless())
    }

    pub fn has_wrong_family(&self, spec: &Spec) -> bool {
        let (family, served) = (self.content.family, spec.families());
        family == Family::Fqdn || !(served.is_empty() || served.contains(&family))
    }

    pub fn is_read(&self, spec: &Spec) -> bool {
        self.hiding_label(spec).is_none() && !self.has_wrong_family(spec)
    }

    pub fn backends(self, spec: &'a Spec) -> Vec<Backend<'a>> {
        if !self.is_read(spec) {
            return Vec::new();
        }
        let ports: Vec<Option<(&str, u16)>> = if spec.is_headless() {
            vec![None]
        } else {
            self.matching_ports(spec).map(Some).collect()
        };
        let is_local = spec.local_policies().next().is_some();
        let mut backends: Vec<Backend<'a>> = Vec::new();
        for endpoint in &self.content.endpoints {
            let Some(ip) = first_ip(endpoint).filter(|ip| Family::of(*ip) == self.content.family) else {
                continue;
            };
            let place = match (spec.is_headless(), is_local) {
                (true, _) => endpoint.address.hostname(),
                (false, true) => endpoint.address.node_name(),
                (false, false) => "",
            };
            let routes = ports.iter().map(|&port| Route { ip, port, place });
            backends.extend(routes.map(|route| Backend {
                route,
                endpoint,
                origin: self.origin,
            }));
        }
        backends
    }

    /// Ports are paired by name and protocol, and never by number.
    pub fn matching_ports(self, spec: &'a Spec) -> impl Iterator<Item = (&'a str, u16)> {
        self.content.ports.iter().filter_map(|port| {
            let number = u16::try_from(port.port?).ok().filter(|number| *number != 0)?;
            let mut own = spec.ports.iter();
            own.any(|own| own.name == *port.name && own.protocol() == &*port.protocol)
                .then_some((&*port.name, number))
        })
    }
}

impl<'a> Origin<'a> {
    /// A slice that a person or another program keeps.
    pub fn own_slice(self) -> Option<&'a Slice> {
        match self {
            Self::Slice(slice) if !is_mirrored(slice) && &*slice.manager != SELECTOR_MANAGER => Some(slice),
            _ => None,
        }
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Endpoints => formatter.write_str("the Endpoints"),
            Self::Annotation => formatter.write_str("the Service's addresses annotation"),
            Self::Slice(slice) => write!(formatter, "the slice {}", slice.key.name()),
        }
    }
}

impl Backend<'_> {
    /// With no ready address on a port, kube-proxy falls back on those that terminate and still serve.
    pub fn is_usable(&self) -> bool {
        let conditions = self.endpoint.conditions;
        let drains = conditions.terminating == Some(true) && conditions.serving != Some(false);
        self.endpoint.is_ready() || (drains && self.route.port.is_some())
    }

    pub fn is_on(&self, port_name: &str) -> bool {
        self.route.port.is_some_and(|(name, _)| name == port_name)
    }
}

impl fmt::Display for Route<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some((_, number)) => write!(formatter, "{}", SocketAddr::new(self.ip, number))?,
            None => write!(formatter, "{}", self.ip)?,
        }
        if self.place.is_empty() {
            Ok(())
        } else {
            write!(formatter, " ({})", self.place)
        }
    }
}

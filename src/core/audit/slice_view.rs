//! A slice that exists or that a controller is about to write, and the backends in it.

use super::snapshot::{SELECTOR_MANAGER, is_mirrored};
use crate::core::model::{Address, AddressFields, Content, Endpoint, Route, Slice};
use std::{collections::BTreeSet, fmt, net::IpAddr};

#[derive(Clone, Copy)]
pub struct SliceView<'a> {
    pub origin: Origin<'a>,
    pub content: &'a Content,
}

/// The object that a user must edit to change what a slice holds.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Endpoints,
    Annotation,
    Slice(&'a Slice),
}

/// An endpoint on one of the Service's ports.
pub struct PortEndpoint<'a> {
    /// It counts as ready if it can get traffic. Its identity is the hostname for DNS, or the Node under a `Local`
    /// policy. For a headless Service it has no port.
    pub route: Route,
    pub endpoint: &'a Endpoint,
    pub origin: Origin<'a>,
}

pub type Routes = BTreeSet<Route>;

impl<'a> SliceView<'a> {
    pub fn of(slice: &'a Slice) -> Self {
        Self {
            origin: Origin::Slice(slice),
            content: &slice.content,
        }
    }
}

/// All addresses of an endpoint, which its record holds joined by commas.
pub fn addresses(endpoint: &Endpoint) -> impl Iterator<Item = &str> {
    endpoint.address.ip_text().split(',')
}

/// The first address of an endpoint, which is the only one that kube-proxy uses.
pub fn first_ip(endpoint: &Endpoint) -> Option<IpAddr> {
    if let Some(ip) = endpoint.address.ip() {
        return Some(ip);
    }
    let first = AddressFields {
        ip: addresses(endpoint).next()?.into(),
        ..AddressFields::default()
    };
    Address::verbatim(first).ip()
}

impl<'a> Origin<'a> {
    /// The slice, if a person or another program keeps it, and neither mirroring nor a selector does.
    pub fn own_slice(self) -> Option<&'a Slice> {
        match self {
            Self::Slice(slice) if !is_mirrored(slice) && &*slice.manager != SELECTOR_MANAGER => Some(slice),
            _ => None,
        }
    }

    /// Whether someone keeps this up to date. A slice left by a controller or by a selector may be stale.
    pub fn is_maintained(self) -> bool {
        match self {
            Self::Endpoints | Self::Annotation => true,
            Self::Slice(_) => self.own_slice().is_some(),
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

impl PortEndpoint<'_> {
    pub fn is_usable(&self) -> bool {
        self.route.backend.ready
    }

    pub fn ip(&self) -> IpAddr {
        self.route.backend.ip
    }

    pub fn port_name(&self) -> Option<&str> {
        Some(&self.route.port.as_ref()?.name)
    }

    pub fn port_number(&self) -> Option<i32> {
        self.route.port.as_ref()?.port
    }
}

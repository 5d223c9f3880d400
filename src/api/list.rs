//! Lists that hold every change made before they were begun, at the least cost to the API server.

use super::{Client, Encoding, Resource, Scope, Watched, failure, resource::decode, wire::Page};
use crate::core::{
    engine::Failure,
    model::{Encoded, Object, Version},
};
use kube::core::params::{ListParams, VersionMatch};
use std::time::Duration;

/// etcd counts all the remaining keys for each page, so pages are large. Our own memory does not depend on their size.
const PAGE_SIZE: u32 = 2000;
/// This is client-go's size.
const COMPRESSED_PAGE_SIZE: u32 = 500;

/// The ways to ask for a list, from the cheapest for the server to the most robust.
#[derive(Clone, Copy)]
pub enum ListMode {
    /// One reply from the server's watch cache, which is no older than this version.
    Cached(Version),
    /// A consistent read, page by page.
    Paged,
    /// Small pages in gzip. The server ends each request after 60 s, which one reply may not fit into over a slow link.
    Compressed,
}

impl ListMode {
    /// Chooses the cache if that can show that it lacks nothing. From Kubernetes 1.31 with etcd 3.4.31 or 3.5.13, a
    /// consistent read makes it catch up. Before, the cache of a quiet resource stays behind etcd's version, and a
    /// list that demands that version waits 3 s only to be refused.
    pub async fn cheapest<T: Watched>(client: &Client, scope: &Scope) -> Result<Self, Failure> {
        let current = current_version::<T>(client, scope).await?;
        let nothing_from_cache = ListParams::default().at("0").fields("metadata.name=-");
        let cached = version_of::<T>(client, scope, &nothing_from_cache).await?;
        if cached >= current {
            Ok(Self::Cached(current))
        } else {
            Ok(Self::Paged)
        }
    }

    fn apply_to(self, parameters: ListParams) -> ListParams {
        match self {
            Self::Cached(version) => parameters
                .at(&version.0.to_string())
                .matching(VersionMatch::NotOlderThan),
            Self::Paged => parameters.limit(PAGE_SIZE),
            Self::Compressed => parameters.limit(COMPRESSED_PAGE_SIZE),
        }
    }
}

/// Returns etcd's version now, by one cheap consistent read. A label selector would make the server search for a match.
pub async fn current_version<T: Watched>(client: &Client, scope: &Scope) -> Result<Version, Failure> {
    version_of::<T>(client, scope, &ListParams::default().limit(1)).await
}

async fn version_of<T: Watched>(client: &Client, scope: &Scope, parameters: &ListParams) -> Result<Version, Failure> {
    let call = T::RESOURCE.list(scope.namespace.as_deref(), parameters);
    let mut page = Page::new(client.stream(call.accepting(client.encoding()), Duration::ZERO).await?);
    while page.next().await?.is_some() {}
    page.version()
}

pub enum Listed {
    Item(Encoded),
    /// The list is complete as of this version.
    End(Version),
}

/// A list under way. The client repeats a page that is refused, so what came before it is kept.
pub struct List<'a> {
    client: Client,
    resource: Resource,
    namespace: Option<&'a str>,
    parameters: ListParams,
    mode: ListMode,
    encoding: Encoding,
    /// It is `None` until the next page has been asked for.
    page: Option<Page>,
}

impl<'a> List<'a> {
    pub fn new<T: Watched>(client: &Client, scope: &'a Scope, mode: ListMode) -> Self {
        Self {
            client: client.for_lists(),
            resource: T::RESOURCE,
            namespace: scope.namespace.as_deref(),
            parameters: ListParams {
                label_selector: scope.labels.clone(),
                ..ListParams::default()
            },
            mode,
            encoding: client.encoding(),
            page: None,
        }
    }

    pub async fn next(&mut self) -> Result<Listed, Failure> {
        loop {
            let Some(page) = &mut self.page else {
                self.page = Some(self.request_page().await?);
                continue;
            };
            if let Some(item) = page.next().await? {
                return Ok(Listed::Item(item));
            }
            let Some(token) = page.continue_token() else {
                return Ok(Listed::End(page.version()?));
            };
            self.parameters.continue_token = Some(token);
            self.page = None;
        }
    }

    async fn request_page(&mut self) -> Result<Page, Failure> {
        let parameters = self.mode.apply_to(self.parameters.clone());
        let mut call = self.resource.list(self.namespace, &parameters).accepting(self.encoding);
        if matches!(self.mode, ListMode::Compressed) && self.client.allows_compression() {
            call = call.accepting_gzip();
        }
        Ok(Page::new(self.client.stream(call, Duration::ZERO).await?))
    }
}

/// Lists as kubectl does, for a subcommand that may be far from the server. Returns the version that the list is as of.
pub async fn list_all<T: Watched>(
    client: &Client,
    scope: &Scope,
    mut each: impl FnMut(Object<T>),
) -> Result<Version, Failure> {
    let mut list = List::new::<T>(client, scope, ListMode::Compressed);
    loop {
        match list.next().await? {
            Listed::Item(item) => each(decode("list", &item)?),
            Listed::End(version) => return Ok(version),
        }
    }
}

/// Lists as `list_all` does, and hands out each object as JSON, with the fields that records leave out.
pub async fn list_json(
    client: &Client,
    resource: Resource,
    namespace: Option<&str>,
    parameters: ListParams,
    mut each: impl FnMut(&str),
) -> Result<(), Failure> {
    let mut list = List {
        client: client.for_lists(),
        resource,
        namespace,
        parameters,
        mode: ListMode::Compressed,
        encoding: Encoding::Json,
        page: None,
    };
    while let Listed::Item(item) = list.next().await? {
        let Some(json) = item.as_json() else {
            return Err(failure::garbled(&format!("list {}", resource.plural), "it is not JSON"));
        };
        each(json);
    }
    Ok(())
}

//! Lists that hold every change made before they were begun, at the least cost to the API server.

use super::{Client, Scope, Watched, resource::decode, wire::Page};
use crate::core::{
    engine::Failure,
    model::{Encoded, Object, Version},
};
use kube::core::params::{ListParams, VersionMatch};
use std::time::Duration;

/// For lists from etcd, which counts all the remaining keys for each page. Our own memory does not depend on it.
const PAGE_SIZE: u32 = 2000;

/// Where a list is read from.
#[derive(Clone, Copy)]
pub enum Source {
    /// The server's watch cache, in one reply that is no older than this version.
    Cache(Version),
    /// A consistent read, page by page.
    Storage,
}

impl Source {
    /// The cache, if it can show that it lacks nothing. From Kubernetes 1.31 with etcd 3.4.31 or 3.5.13, a consistent
    /// read makes it catch up. Before, the cache of a quiet resource stays behind etcd's version, and a list
    /// that demands that version waits 3 s only to be refused.
    pub async fn choose<T: Watched>(client: &Client, scope: &Scope) -> Result<Self, Failure> {
        let current = current_version::<T>(client, scope).await?;
        let nothing_from_cache = ListParams::default().at("0").fields("metadata.name=-");
        let cached = version_of::<T>(client, scope, &nothing_from_cache).await?;
        Ok(if cached >= current {
            Self::Cache(current)
        } else {
            Self::Storage
        })
    }
}

/// etcd's version now, by one cheap consistent read. A label selector would make the server search for a match.
pub async fn current_version<T: Watched>(client: &Client, scope: &Scope) -> Result<Version, Failure> {
    version_of::<T>(client, scope, &ListParams::default().limit(1)).await
}

async fn version_of<T: Watched>(client: &Client, scope: &Scope, parameters: &ListParams) -> Result<Version, Failure> {
    let mut page = request::<T>(client, scope, parameters).await?;
    while page.next().await?.is_some() {}
    page.version()
}

async fn request<T: Watched>(client: &Client, scope: &Scope, parameters: &ListParams) -> Result<Page, Failure> {
    let call = T::RESOURCE.list(scope.namespace.as_deref(), parameters);
    Ok(Page::new(client.stream(call, Duration::ZERO).await?))
}

pub enum Listed {
    Item(Encoded),
    /// The list is complete as of this version.
    End(Version),
}

/// A list under way. The client repeats a page that is refused, so what came before it is kept.
pub struct List<'a> {
    client: Client,
    scope: &'a Scope,
    parameters: ListParams,
    page: Page,
}

impl<'a> List<'a> {
    pub async fn begin<T: Watched>(client: &Client, scope: &'a Scope, source: Source) -> Result<Self, Failure> {
        let selected = ListParams {
            label_selector: scope.labels.clone(),
            ..ListParams::default()
        };
        let parameters = match source {
            Source::Cache(version) => selected.at(&version.0.to_string()).matching(VersionMatch::NotOlderThan),
            Source::Storage => selected.limit(PAGE_SIZE),
        };
        let client = client.for_lists();
        let page = request::<T>(&client, scope, &parameters).await?;
        Ok(Self {
            client,
            scope,
            parameters,
            page,
        })
    }

    pub async fn next<T: Watched>(&mut self) -> Result<Listed, Failure> {
        loop {
            if let Some(item) = self.page.next().await? {
                return Ok(Listed::Item(item));
            }
            self.parameters.continue_token = self.page.continue_token();
            if self.parameters.continue_token.is_none() {
                let version = self.page.version()?;
                self.client.record_version(T::RESOURCE.plural, version);
                return Ok(Listed::End(version));
            }
            self.page = request::<T>(&self.client, self.scope, &self.parameters).await?;
        }
    }
}

/// Returns the version that the list is as of, like `list_from`.
pub async fn list_all<T: Watched>(
    client: &Client,
    scope: &Scope,
    each: impl FnMut(Object<T>),
) -> Result<Version, Failure> {
    list_from(client, scope, Source::choose::<T>(client, scope).await?, each).await
}

pub async fn list_from<T: Watched>(
    client: &Client,
    scope: &Scope,
    source: Source,
    mut each: impl FnMut(Object<T>),
) -> Result<Version, Failure> {
    let mut list = List::begin::<T>(client, scope, source).await?;
    loop {
        match list.next::<T>().await? {
            Listed::Item(item) => each(decode("list", &item)?),
            Listed::End(version) => return Ok(version),
        }
    }
}

//! Identifies a caller by its certificate. Authorities that no flag gives are those that the API server publishes.

use super::FrontProxy;
use crate::api::{
    Caller, Reviewer,
    connection::pki::{Authorities, AuthoritySource},
};
use anyhow::{Context, Result};
use http::HeaderMap;
use rustls::pki_types::{CertificateDer, UnixTime};
use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};
use tokio::sync::Mutex;

const LOOKUP_INTERVAL: Duration = Duration::from_secs(10);

pub struct ClientTrust {
    pub client_ca: Option<PathBuf>,
    pub front_proxy: Option<(PathBuf, FrontProxy)>,
    /// Whether to read the `extension-apiserver-authentication` ConfigMap.
    pub lookup: bool,
}

impl ClientTrust {
    pub(super) fn has_authorities(&self) -> bool {
        self.lookup || self.client_ca.is_some() || self.front_proxy.is_some()
    }
}

#[derive(Default)]
struct Trust {
    clients: Option<AuthoritySource>,
    front_proxy: Option<(AuthoritySource, FrontProxy)>,
}

impl Trust {
    fn published(data: &BTreeMap<String, String>) -> Self {
        let authorities = |key: &str| {
            Authorities::from_pem(data.get(key)?.as_bytes())
                .ok()
                .map(AuthoritySource::fixed)
        };
        let front_proxy = authorities("requestheader-client-ca-file").zip(FrontProxy::published(data));
        Self {
            clients: authorities("client-ca-file"),
            front_proxy,
        }
    }
}

#[derive(Default)]
struct Lookup {
    /// This stays in use while the ConfigMap cannot be read.
    published: Arc<Trust>,
    attempted: Option<Instant>,
    failing: bool,
}

pub struct ClientCertificates {
    given: Trust,
    /// It is `None` if the ConfigMap is not to be read, or has nothing to add.
    lookup: Option<Mutex<Lookup>>,
}

impl ClientCertificates {
    pub fn new(trust: ClientTrust) -> Result<Self> {
        let mut given = Trust::default();
        if let Some(path) = trust.client_ca {
            given.clients = Some(AuthoritySource::file(&path).context("--client-ca-file")?);
        }
        if let Some((path, proxy)) = trust.front_proxy {
            let authorities = AuthoritySource::file(&path).context("--requestheader-client-ca-file")?;
            given.front_proxy = Some((authorities, proxy));
        }
        let needs_lookup = trust.lookup && (given.clients.is_none() || given.front_proxy.is_none());
        Ok(Self {
            given,
            lookup: needs_lookup.then(Mutex::default),
        })
    }

    /// Returns `None` without a certificate, or without authorities to judge it by. An error says why it is not trusted.
    pub async fn identify(
        &self,
        chain: &[CertificateDer<'_>],
        headers: &HeaderMap,
        reviewer: &Reviewer,
    ) -> Result<Option<Caller>> {
        if chain.is_empty() {
            return Ok(None);
        }
        let published = self.published(reviewer).await;
        let now = UnixTime::now();
        if let Some((authorities, proxy)) = self.given.front_proxy.as_ref().or(published.front_proxy.as_ref())
            && let Ok(certificate) = authorities.current().verify_client(chain, now)
            && let Some(caller) = proxy.caller(certificate.common_name().unwrap_or_default(), headers)
        {
            return Ok(Some(authenticated(caller)));
        }
        let Some(authorities) = self.given.clients.as_ref().or(published.clients.as_ref()) else {
            return Ok(None);
        };
        let certificate = authorities.current().verify_client(chain, now)?;
        // As everywhere in Kubernetes, the common name is the user and the organisations are the groups.
        let name = certificate.common_name().context("it has no common name")?.into();
        let groups = certificate.organisations().map(Into::into).collect();
        Ok(Some(authenticated(Caller {
            name,
            groups,
            ..Caller::default()
        })))
    }

    /// The ConfigMap is read when a caller shows a certificate, so that a role without the right costs nothing until then.
    async fn published(&self, reviewer: &Reviewer) -> Arc<Trust> {
        let Some(lookup) = &self.lookup else {
            return Arc::default();
        };
        let mut lookup = lookup.lock().await;
        if lookup
            .attempted
            .is_none_or(|attempted| attempted.elapsed() >= LOOKUP_INTERVAL)
        {
            lookup.refresh(reviewer).await;
        }
        lookup.published.clone()
    }
}

impl Lookup {
    async fn refresh(&mut self, reviewer: &Reviewer) {
        match reviewer.published_authentication().await {
            Ok(data) => {
                self.published = Arc::new(Trust::published(&data));
                self.failing = false;
            }
            Err(failure) => {
                if !self.failing {
                    tracing::warn!(
                        cause = failure.message,
                        "cannot read the cluster's client authorities from kube-system/extension-apiserver-authentication; \
                         allow that, or pass --client-ca-file and --authentication-skip-lookup"
                    );
                }
                self.failing = true;
            }
        }
        self.attempted = Some(Instant::now());
    }
}

/// Adds the group that Kubernetes gives to everyone who is not anonymous.
fn authenticated(mut caller: Caller) -> Caller {
    let is_anonymous =
        caller.name == "system:anonymous" || caller.groups.iter().any(|group| group == "system:unauthenticated");
    if !is_anonymous {
        caller.groups.push("system:authenticated".into());
    }
    caller
}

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
    /// Stays while the ConfigMap cannot be read.
    published: Arc<Trust>,
    attempted: Option<Instant>,
    failing: bool,
}

pub struct ClientCertificates {
    given: Trust,
    lookup: Option<Mutex<Lookup>>,
}

impl ClientCertificates {
    pub fn new(
        ClientTrust {
            client_ca,
            front_proxy,
            lookup,
        }: ClientTrust,
    ) -> Result<Self> {
        let clients = client_ca
            .map(|path| AuthoritySource::file(&path))
            .transpose()
            .context("--client-ca-file")?;
        let front_proxy = front_proxy.map(|(path, proxy)| AuthoritySource::file(&path).map(|source| (source, proxy)));
        let front_proxy = front_proxy.transpose().context("--requestheader-client-ca-file")?;
        let lookup = (lookup && (clients.is_none() || front_proxy.is_none())).then(Mutex::default);
        Ok(Self {
            given: Trust { clients, front_proxy },
            lookup,
        })
    }

    /// `None` without a certificate, or without authorities to judge it by. An error says why it is not trusted.
    pub async fn identify(
        &self,
        chain: &[CertificateDer<'_>],
        headers: &HeaderMap,
        reviewer: &Reviewer,
    ) -> Result<Option<Caller>> {
        if chain.is_empty() {
            return Ok(None);
        }
        let (published, now) = (self.published(reviewer).await, UnixTime::now());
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

    /// Read when a caller shows a certificate, so that a role without the right costs nothing until then.
    async fn published(&self, reviewer: &Reviewer) -> Arc<Trust> {
        let Some(lookup) = &self.lookup else {
            return Arc::default();
        };
        let mut lookup = lookup.lock().await;
        if lookup
            .attempted
            .is_none_or(|attempted| attempted.elapsed() >= LOOKUP_INTERVAL)
        {
            let result = reviewer.published_authentication().await;
            lookup.attempted = Some(Instant::now());
            let was_failing = std::mem::replace(&mut lookup.failing, result.is_err());
            match result {
                Ok(data) => lookup.published = Arc::new(Trust::published(&data)),
                Err(_) if was_failing => {}
                Err(failure) => tracing::warn!(
                    cause = failure.message,
                    "cannot read the cluster's client authorities from kube-system/extension-apiserver-authentication; \
                     allow that, or pass --client-ca-file and --authentication-skip-lookup"
                ),
            }
        }
        lookup.published.clone()
    }
}

fn authenticated(mut caller: Caller) -> Caller {
    let is_anonymous =
        caller.name == "system:anonymous" || caller.groups.iter().any(|group| group == "system:unauthenticated");
    caller
        .groups
        .extend((!is_anonymous).then(|| "system:authenticated".into()));
    caller
}

//! How the API server is reached: kubeconfig, credentials, TLS and proxies.

mod connector;
pub mod credentials;
pub mod kubeconfig;
pub mod pki;
mod plugin;
mod proxy;
mod verifier;

use crate::telemetry::lock;
use anyhow::{Result, ensure};
use connector::{Connector, Stack};
use credentials::{Credential, Credentials};
use http::{Request, Response, StatusCode, header::AUTHORIZATION};
use hyper::body::Incoming;
use kube::{Config, client::Body};
use rustls::pki_types::CertificateDer;
use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use tokio::time::timeout;
use tower::{BoxError, ServiceExt};
pub use verifier::Verifier;

const MIN_CONNECTION_LIFE: Duration = Duration::from_millis(500);

/// An API server, and how to talk to it. Clones share their credentials.
#[derive(Clone)]
pub struct Cluster {
    config: Config,
    verifier: Arc<Verifier>,
    credentials: Arc<Credentials>,
    /// `None` leaves the choice to the client.
    pub encoding: Option<Encoding>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Encoding {
    #[value(name = "application/json")]
    Json,
    #[value(name = "application/vnd.kubernetes.protobuf")]
    Protobuf,
}

impl Cluster {
    /// As with kubectl, each of the two replaces the kubeconfig's.
    pub fn impersonate(&mut self, user: Option<&str>, groups: &[String]) -> Result<()> {
        let login = &mut self.config.auth_info;
        if let Some(user) = user.filter(|user| !user.is_empty()) {
            login.impersonate = Some(user.into());
        }
        if !groups.is_empty() {
            ensure!(login.impersonate.is_some(), "--as-group needs --as");
            login.impersonate_groups = Some(groups.into());
        }
        Ok(())
    }

    /// Keeps a credential plugin from running for each kubeconfig that names the same user of the same server.
    pub fn share_credentials(&mut self, other: &Self) {
        if self.config.cluster_url == other.config.cluster_url && self.credentials.is_same_user(&other.credentials) {
            self.credentials = other.credentials.clone();
        }
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The server's host and port, without any login.
    pub fn host(&self) -> &str {
        let authority = self
            .config
            .cluster_url
            .authority()
            .map_or("", |authority| authority.as_str());
        authority.rsplit('@').next().unwrap_or_default()
    }
}

/// Sends authenticated requests to one API server.
pub struct Connection {
    connector: Connector,
    credentials: Arc<Credentials>,
    /// `None` until the next request makes one.
    link: Mutex<Option<Link>>,
}

struct Link {
    stack: Stack,
    /// What its connections show to the server.
    certificate: Option<CertificateDer<'static>>,
    made: Instant,
}

impl Connection {
    /// Reads the credentials unless another connection has, so that bad ones are an error at start.
    pub fn new(cluster: &Cluster) -> Result<Self> {
        cluster.credentials.current_blocking()?;
        Ok(Self {
            connector: Connector::new(cluster)?,
            credentials: cluster.credentials.clone(),
            link: Mutex::default(),
        })
    }

    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let credential = self.credentials.current().await?;
        request
            .headers_mut()
            .extend(credential.token.clone().map(|token| (AUTHORIZATION, token)));
        let stack = self.stack_for(&credential)?;
        let response = stack.oneshot(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            credential.reject();
        }
        Ok(response)
    }

    fn stack_for(&self, credential: &Credential) -> Result<Stack> {
        let certificate = credential.certificate.as_ref().and_then(|pair| pair.cert.first());
        let mut link = lock(&self.link);
        if let Some(link) = link.as_ref().filter(|link| link.certificate.as_ref() == certificate) {
            return Ok(link.stack.clone());
        }
        let stack = self.connector.stack(credential.certificate.clone())?;
        *link = Some(Link {
            stack: stack.clone(),
            certificate: certificate.cloned(),
            made: Instant::now(),
        });
        Ok(stack)
    }

    /// Later requests get fresh credentials after a 401, and a new connection after a timeout.
    pub async fn renew(&self, cause: RenewalCause, patience: Duration) {
        match cause {
            // `Credentials` logs a failure, and the next request tries again.
            RenewalCause::Unauthorized => drop(timeout(patience, self.credentials.current()).await),
            RenewalCause::Timeout => drop(lock(&self.link).take_if(|link| link.made.elapsed() >= MIN_CONNECTION_LIFE)),
        }
    }
}

#[derive(Clone, Copy)]
pub enum RenewalCause {
    Unauthorized,
    Timeout,
}

//! How the API server is reached: kubeconfig, credentials, TLS and proxies.

mod connector;
pub mod credentials;
pub mod kubeconfig;

use crate::telemetry::{lock, logs::Outage};
use anyhow::{Result, ensure};
use connector::Stack;
use credentials::TokenFile;
use http::{Request, Response, header::AUTHORIZATION};
use hyper::body::Incoming;
use kube::{Config, client::Body};
use std::{
    sync::Mutex,
    time::{Duration, Instant},
};
use tokio::{task::spawn_blocking, time::timeout};
use tower::{BoxError, ServiceExt};

const MIN_CONNECTION_LIFE: Duration = Duration::from_millis(500);

/// An API server, and how to talk to it.
#[derive(Clone)]
pub struct Cluster {
    pub config: Config,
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

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The server's host and port, without any login.
    pub fn host(&self) -> &str {
        let authority = self.config.cluster_url.authority().map_or("", |authority| authority.as_str());
        authority.rsplit('@').next().unwrap_or_default()
    }
}

/// Sends authenticated requests to one API server.
pub struct Connection {
    config: Config,
    link: Mutex<Link>,
    renewals: Outage,
}

struct Link {
    stack: Stack,
    token: Option<TokenFile>,
    made: Instant,
}

impl Link {
    fn open(mut config: Config) -> Result<Self> {
        let token = config.auth_info.token_file.take().map(|path| TokenFile::open(path.into())).transpose()?;
        if token.is_some() {
            config.auth_info.token = None;
        }
        Ok(Self { stack: connector::build(&config)?, token, made: Instant::now() })
    }
}

impl Connection {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let link = Mutex::new(Link::open(cluster.config.clone())?);
        Ok(Self { config: cluster.config.clone(), link, renewals: Outage::new("credentials") })
    }

    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let stack = {
            let mut link = lock(&self.link);
            request.headers_mut().extend(link.token.as_mut().map(|token| (AUTHORIZATION, token.header())));
            link.stack.clone()
        };
        stack.oneshot(request).await
    }

    /// Later requests get a new connection and freshly read credentials.
    pub async fn renew(&self, _cause: RenewalCause, patience: Duration) {
        {
            let mut link = lock(&self.link);
            if link.made.elapsed() < MIN_CONNECTION_LIFE {
                return;
            }
            link.made = Instant::now();
        }
        let config = self.config.clone();
        let cause = match timeout(patience, spawn_blocking(|| Link::open(config))).await {
            Ok(Ok(Ok(link))) => {
                *lock(&self.link) = link;
                return self.renewals.end();
            }
            Ok(Ok(Err(error))) => format!("{error:#}"),
            _ => "reading them takes too long".into(),
        };
        self.renewals.report(&format!("cannot renew the credentials: {cause}"));
    }
}

#[derive(Clone, Copy)]
pub enum RenewalCause {
    Unauthorized,
    Timeout,
}

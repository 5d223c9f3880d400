//! Serves metrics and health, over HTTPS and optionally plain HTTP.

mod client_certificates;
mod front_proxy;
mod guard;
mod listener;
mod pool;
mod possession;
mod review_limits;
mod routes;
mod tls;
pub mod tls_policy;

pub use client_certificates::ClientTrust;
pub use front_proxy::FrontProxy;
pub use listener::Listener;
pub use tls::TlsFiles;

use crate::{
    api::{Client, Cluster, Reviewer},
    config::serving::SecureServing,
    telemetry::Telemetry,
};
use anyhow::Result;
use client_certificates::ClientCertificates;
use guard::Guard;
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tls::Tls;

const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

/// Binds the ports, so that one that is taken is an error at start.
pub fn listeners(
    secure: Option<SecureServing>,
    plain: Option<SocketAddr>,
    telemetry: &Arc<Telemetry>,
) -> Result<Vec<Listener>> {
    let mut listeners: Vec<Listener> = Vec::new();
    if let Some(SecureServing {
        address,
        files,
        policy,
        trust,
        authentication,
        authorization,
        open_paths,
    }) = secure
    {
        let client = |config: &Cluster| -> Result<Client> {
            Ok(Client::new(config, None, telemetry.metrics.rest.clone())?.with_timeout(REVIEW_TIMEOUT))
        };
        let reviewer = Reviewer {
            authentication: client(&authentication)?,
            authorization: client(&authorization)?,
        };
        let tls = Tls::new(files, &policy, trust.has_authorities(), address.ip())?;
        let guard = Guard::new(reviewer, ClientCertificates::new(trust)?, open_paths);
        listeners.push(Listener::bind(address, Some((tls, guard)), telemetry.clone())?);
    }
    if let Some(address) = plain {
        listeners.push(Listener::bind(address, None, telemetry.clone())?);
    }
    Ok(listeners)
}

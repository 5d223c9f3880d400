//! One probe. It connects only to the IP that it is given, and no cause quotes what the backend sent.
//!
//! Each kind of probe has an arm in [`Prober::exchange`], and most have a module here. One that uses TCP opens a
//! [`Connection`], and may pass that through the TLS of its [`Session`]. For a protocol of lines, start from
//! `redis.rs`, which also has a login and a role.

mod destination;
mod dns;
mod grpc;
mod http;
mod mysql;
mod postgres;
mod redis;
mod reported_role;
mod session;
mod stream;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;
mod wire;

use super::{
    connection::Connection,
    failed::Failed,
    polling::expiry,
    secrets::{Login, Secrets},
};
use crate::{
    api::{Client, connection::pki::Authorities},
    core::model::{Access, Probe, ProbeAction, ProbeResult, SecretRef},
};
use destination::Destination;
use session::Session;
use std::{
    net::SocketAddr,
    sync::{Arc, OnceLock},
};
use tls::Tls;
use tokio::time::Instant;
use wire::Wire;

pub struct Prober {
    unverified_tls: Tls,
    secrets: Option<Arc<Secrets>>,
    /// They are read when a probe first needs them.
    system_authorities: OnceLock<Option<Arc<Authorities>>>,
}

impl Prober {
    pub fn new(secrets_client: Option<Client>) -> Result<Self, rustls::Error> {
        Ok(Self {
            unverified_tls: Tls::unverified()?,
            secrets: secrets_client.map(Secrets::new),
            system_authorities: OnceLock::new(),
        })
    }

    pub async fn probe(&self, probe: &Probe, address: SocketAddr, host: Option<&str>) -> ProbeResult {
        let destination = Destination { address, host };
        let secret = probe.action.access().and_then(|access| access.secret.as_ref());
        let outcome = async {
            let login = match secret {
                Some(secret) => Some(Box::pin(self.login(secret)).await?),
                None => None,
            };
            // The wait for the Secret is not the backend's.
            let deadline = Instant::now() + probe.timeout;
            tokio::select! {
                biased;
                outcome = self.exchange(&probe.action, login, &destination, deadline) => outcome,
                () = expiry(deadline) => Err(Failed::TIMED_OUT),
            }
        };
        let outcome = outcome.await;
        if let (Err(Failed::Login(_)), Some(secrets), Some(secret)) = (&outcome, &self.secrets, secret) {
            secrets.doubt(secret);
        }
        outcome.unwrap_or_else(ProbeResult::from)
    }

    async fn login(&self, secret: &SecretRef) -> Result<Arc<Login>, Failed> {
        match &self.secrets {
            Some(secrets) => secrets.login(secret).await,
            None => Err(Failed::Login("the controller lacks --probe-secrets".into())),
        }
    }

    /// The larger futures are boxed, as a TCP probe would otherwise take as much room.
    async fn exchange(
        &self,
        action: &ProbeAction,
        login: Option<Arc<Login>>,
        destination: &Destination<'_>,
        deadline: Instant,
    ) -> Result<ProbeResult, Failed> {
        let pass = |()| ProbeResult::Pass;
        match action {
            ProbeAction::Tcp => Connection::open(destination.address).await.map(|_| ProbeResult::Pass),
            ProbeAction::Tls { access } => Box::pin(shake_hands(destination, self.session(access, login)?))
                .await
                .map(pass),
            ProbeAction::Http {
                tls,
                path,
                headers,
                redirect_ports,
                statuses,
                access,
            } => {
                let mut first = http::Request::new(*destination, *tls, path, headers);
                first.authorization = login.as_ref().and_then(|login| login.authorization());
                // With a Secret, even `scheme: HTTPS` and a redirect to it are verified.
                let tls = if *access == Access::default() {
                    Ok(self.unverified_tls.clone())
                } else {
                    self.verifying_tls(access, login.as_deref())
                };
                let expectation = http::Expectation {
                    redirect_ports,
                    statuses,
                };
                Box::pin(http::get(first, expectation, tls, deadline)).await.map(pass)
            }
            ProbeAction::Grpc { service, access } => {
                Box::pin(grpc::check_health(destination, service, self.session(access, login)?))
                    .await
                    .map(pass)
            }
            ProbeAction::Redis { role, access } => {
                Box::pin(redis::check(destination, *role, self.session(access, login)?)).await
            }
            ProbeAction::Postgres { database, role, access } => {
                Box::pin(postgres::check(
                    destination,
                    database,
                    *role,
                    self.session(access, login)?,
                ))
                .await
            }
            ProbeAction::Mysql { role, access } => {
                Box::pin(mysql::check(destination, *role, self.session(access, login)?)).await
            }
            ProbeAction::Dns { name, record_type } => Box::pin(dns::check(destination.address, name, *record_type))
                .await
                .map(pass),
        }
    }

    fn session(&self, access: &Access, login: Option<Arc<Login>>) -> Result<Session, Failed> {
        let tls = access
            .tls
            .as_ref()
            .map(|_| self.verifying_tls(access, login.as_deref()));
        Ok(Session {
            tls: tls.transpose()?,
            login,
        })
    }

    /// A Secret's `ca.crt` takes the place of the system's authorities.
    fn verifying_tls(&self, access: &Access, login: Option<&Login>) -> Result<Tls, Failed> {
        let of_the_system = || {
            let read = || Authorities::of_the_system().ok().map(Arc::new);
            self.system_authorities.get_or_init(read).clone()
        };
        let authorities = login.and_then(|login| login.authorities.clone()).or_else(of_the_system);
        let authorities = authorities.ok_or(Failed::Login(
            "no authority is trusted, so give the probe a Secret with ca.crt, or the controller SSL_CERT_FILE".into(),
        ))?;
        let certificate = login.and_then(|login| login.certificate.clone());
        let server_name = access.tls.as_ref().and_then(|tls| tls.server_name.as_deref());
        Ok(self.unverified_tls.verifying(authorities, certificate, server_name))
    }
}

async fn shake_hands(destination: &Destination<'_>, session: Session) -> Result<(), Failed> {
    let mut connection = Connection::open(destination.address).await?;
    Wire::new(session.secure(&mut connection, destination).await?)
        .hang_up()
        .await;
    Ok(())
}

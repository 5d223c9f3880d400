//! The token and client certificate of a kubeconfig's user, read once for all connections and replaced when due.

use super::{
    fields::{decode, given, given_secret},
    pki::certified_key,
    plugin,
};
use crate::telemetry::{lock, logs::Outage};
use anyhow::{Context, Result, anyhow, bail, ensure};
use http::HeaderValue;
use kube::{client::AuthError, config::AuthInfo};
use rustls::sign::CertifiedKey;
use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};
use tokio::task::spawn_blocking;

/// Token and certificate files are rotated under us.
const REREAD_PERIOD: Duration = Duration::from_secs(60);
/// Keeps a plugin that fails, or whose credentials are of no use, from running for every request.
const MIN_READ_INTERVAL: Duration = Duration::from_millis(500);

pub struct Credential {
    pub token: Option<HeaderValue>,
    pub certificate: Option<Arc<CertifiedKey>>,
    expiry: Option<SystemTime>,
    rejected: AtomicBool,
}

impl Credential {
    /// Records that the API server answered 401 to it. A late answer to an older credential leaves a newer one alone.
    pub fn reject(&self) {
        self.rejected.store(true, Ordering::Relaxed);
    }

    fn is_spent(&self) -> bool {
        self.rejected.load(Ordering::Relaxed) || self.expiry.is_some_and(|expiry| expiry <= SystemTime::now())
    }

    /// As in client-go, a plugin runs only for a user who has no other credential.
    fn read(user: &AuthInfo) -> Result<Self> {
        let token = read_token(user)?;
        let certificate = read_certificate(user).context("the client certificate")?;
        if let Some(exec) = &user.exec
            && token.is_none()
            && certificate.is_none()
        {
            return Self::from_plugin(plugin::run(exec)?);
        }
        Ok(Self {
            token,
            certificate,
            expiry: Some(SystemTime::now() + REREAD_PERIOD),
            rejected: false.into(),
        })
    }

    fn from_plugin(issued: plugin::Issued) -> Result<Self> {
        let mut credential = Self {
            token: None,
            certificate: None,
            expiry: issued.expiration_timestamp.map(|time| time.0.into()),
            rejected: false.into(),
        };
        if let Some(token) = given(&issued.token) {
            credential.token = Some(bearer(token).context("the credential plugin's token")?);
        }
        if let Some(chain) = given(&issued.client_certificate_data)
            && let Some(key) = given(&issued.client_key_data)
        {
            let pair =
                certified_key(chain.as_bytes(), key.as_bytes()).context("the credential plugin's certificate")?;
            credential.certificate = Some(pair);
        }
        ensure!(
            credential.token.is_some() || credential.certificate.is_some(),
            "the credential plugin gave no token and no certificate"
        );
        Ok(credential)
    }
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let header = HeaderValue::try_from(format!("Bearer {}", token.trim()));
    let mut header = header.map_err(|_| anyhow!("it has a line break or another control character"))?;
    header.set_sensitive(true);
    Ok(header)
}

fn read_token(user: &AuthInfo) -> Result<Option<HeaderValue>> {
    if let Some(path) = given(&user.token_file) {
        let name = || format!("token file {path}");
        let token = std::fs::read_to_string(path).with_context(name)?;
        return Ok(Some(bearer(&token).with_context(name)?));
    }
    match given_secret(&user.token) {
        Some(token) => Ok(Some(bearer(token).context("the kubeconfig's token")?)),
        None => Ok(None),
    }
}

fn read_certificate(user: &AuthInfo) -> Result<Option<Arc<CertifiedKey>>> {
    let chain = read_pem(given(&user.client_certificate_data), given(&user.client_certificate))?;
    let key = read_pem(given_secret(&user.client_key_data), given(&user.client_key))?;
    match (chain, key) {
        (Some(chain), Some(key)) => certified_key(&chain, &key).map(Some),
        (None, None) => Ok(None),
        _ => bail!("client-certificate and client-key must be given together"),
    }
}

/// A `-data` field wins over the path of a file.
fn read_pem(data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data {
        return Ok(Some(decode(data)?));
    }
    let Some(path) = path else {
        return Ok(None);
    };
    let pem = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
    Ok(Some(pem))
}

pub struct Credentials {
    user: AuthInfo,
    /// The latest good credential, and the time at which the last read ended.
    held: Mutex<Option<(Arc<Credential>, Instant)>>,
    /// This is locked during a read, so that requests wait for it and do not start their own.
    reading: Arc<tokio::sync::Mutex<()>>,
    outage: Outage,
}

impl Credentials {
    pub fn new(user: AuthInfo) -> Self {
        Self {
            user,
            held: Mutex::default(),
            reading: Arc::default(),
            outage: Outage::new("credentials"),
        }
    }

    pub fn is_same_user(&self, other: &Self) -> bool {
        serde_json::to_value(&self.user).ok() == serde_json::to_value(&other.user).ok()
    }

    /// Blocks while a plugin runs. Only the first read can fail: after that the old credential is the best there is.
    pub fn current_blocking(&self) -> Result<Arc<Credential>> {
        if let Some(credential) = self.usable() {
            return Ok(credential);
        }
        let read = Credential::read(&self.user);
        let mut held = lock(&self.held);
        let credential = match (read, held.take()) {
            (Ok(fresh), _) => {
                self.outage.end();
                Arc::new(fresh)
            }
            (Err(error), Some((old, _))) => {
                self.outage.report(&format!("cannot renew the credentials: {error:#}"));
                old
            }
            (Err(error), None) => return Err(error),
        };
        *held = Some((credential.clone(), Instant::now()));
        Ok(credential)
    }

    /// A read goes on when the request that began it is given up.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<Credential>> {
        if let Some(credential) = self.usable() {
            return Ok(credential);
        }
        let turn = self.reading.clone().lock_owned().await;
        let credentials = self.clone();
        let read = spawn_blocking(move || {
            let _turn = turn;
            credentials.current_blocking()
        });
        read.await?
    }

    fn usable(&self) -> Option<Arc<Credential>> {
        let (credential, read_at) = lock(&self.held).clone()?;
        if credential.is_spent() && read_at.elapsed() >= MIN_READ_INTERVAL {
            return None;
        }
        Some(credential)
    }
}

/// kube's messages about an `auth-provider` command quote its output, which is the credential.
pub fn without_secrets(error: &AuthError) -> anyhow::Error {
    match error {
        AuthError::AuthExecRun { out, .. } => anyhow!("the credential plugin failed ({})", out.status),
        AuthError::AuthExec(_) | AuthError::ParseTokenKey(_) => anyhow!("the credential plugin gave no token"),
        other => anyhow!("{other}"),
    }
}

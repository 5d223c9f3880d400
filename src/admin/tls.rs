//! The serving certificate, which is self-signed or follows its files.

use super::{possession::ProofOfPossession, tls_policy::TlsPolicy};
use crate::{api::connection::pki::certified_key, telemetry::lock};
use anyhow::{Context, Result};
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::{CertifiedKey, SingleCertAndKey},
};
use std::{
    fs,
    io::Write,
    net::IpAddr,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};
use tokio_rustls::TlsAcceptor;

const NAME: &str = env!("CARGO_PKG_NAME");

pub struct TlsFiles {
    pub cert_and_key: Option<(PathBuf, PathBuf)>,
    /// Without `cert_and_key`, a self-signed certificate is kept here.
    pub cert_dir: Option<PathBuf>,
}

pub fn acceptor(
    files: TlsFiles,
    policy: &TlsPolicy,
    ask_for_certificates: bool,
    bind_address: IpAddr,
) -> Result<TlsAcceptor> {
    let config = policy
        .builder()?
        .with_client_cert_verifier(Arc::new(ProofOfPossession { ask_for_certificates }))
        .with_cert_resolver(certificate(files, bind_address)?);
    Ok(Arc::new(config).into())
}

fn certificate(files: TlsFiles, bind_address: IpAddr) -> Result<Arc<dyn ResolvesServerCert>> {
    if let Some((cert, key)) = files.cert_and_key {
        return Ok(Arc::new(CertificateFiles::open(cert, key)?));
    }
    if let Some(dir) = files.cert_dir {
        let (cert, key) =
            self_signed_in(&dir, bind_address).with_context(|| format!("--cert-dir {}", dir.display()))?;
        return Ok(Arc::new(CertificateFiles::open(cert, key)?));
    }
    let (cert, key) = self_signed(bind_address)?;
    Ok(Arc::new(SingleCertAndKey::from(certified_key(
        cert.as_bytes(),
        key.as_bytes(),
    )?)))
}

/// A certificate and its key, which are read again for each handshake.
#[derive(Debug)]
struct CertificateFiles {
    cert: PathBuf,
    key: PathBuf,
    state: Mutex<LastRead>,
}

#[derive(Debug)]
struct LastRead {
    /// This stays in use while the files are broken, as they are between the writing of a certificate and of its key.
    pair: Arc<CertifiedKey>,
    is_broken: bool,
}

impl CertificateFiles {
    fn open(cert: PathBuf, key: PathBuf) -> Result<Self> {
        let pair = read_pair(&cert, &key)?;
        let state = Mutex::new(LastRead { pair, is_broken: false });
        Ok(Self { cert, key, state })
    }
}

impl ResolvesServerCert for CertificateFiles {
    fn resolve(&self, _hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut last = lock(&self.state);
        match read_pair(&self.cert, &self.key) {
            Ok(pair) => {
                if pair.cert != last.pair.cert {
                    tracing::info!("reloaded the TLS files");
                }
                *last = LastRead { pair, is_broken: false };
            }
            Err(error) => {
                if !last.is_broken {
                    tracing::warn!(cause = format!("{error:#}"), "keeping the old TLS files");
                }
                last.is_broken = true;
            }
        }
        Some(last.pair.clone())
    }
}

fn read_pair(cert: &Path, key: &Path) -> Result<Arc<CertifiedKey>> {
    let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    certified_key(&read(cert)?, &read(key)?).context("--tls-cert-file and --tls-private-key-file")
}

/// Returns a new certificate and its key, as PEM.
fn self_signed(bind_address: IpAddr) -> Result<(String, String)> {
    let mut names: Vec<String> = ["localhost", "127.0.0.1", "::1"].map(Into::into).into();
    if !bind_address.is_unspecified() && !bind_address.is_loopback() {
        names.push(bind_address.to_string());
    }
    let mut parameters = rcgen::CertificateParams::new(names)?;
    parameters.distinguished_name.push(rcgen::DnType::CommonName, NAME);
    let key = rcgen::KeyPair::generate()?;
    Ok((parameters.self_signed(&key)?.pem(), key.serialize_pem()))
}

/// Returns the paths of a certificate and its key, which are made unless both exist.
fn self_signed_in(dir: &Path, bind_address: IpAddr) -> Result<(PathBuf, PathBuf)> {
    let cert_path = dir.join(format!("{NAME}.crt"));
    let key_path = dir.join(format!("{NAME}.key"));
    if !(cert_path.exists() && key_path.exists()) {
        let (cert, key) = self_signed(bind_address)?;
        fs::create_dir_all(dir)?;
        fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(&key_path)?
            .write_all(key.as_bytes())?;
        fs::write(&cert_path, cert)?;
    }
    Ok((cert_path, key_path))
}

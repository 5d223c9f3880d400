//! The serving certificate.

use super::{possession::ProofOfPossession, tls_policy::TlsPolicy};
use crate::{api::connection::pki::certified_key, telemetry::lock};
use anyhow::{Context, Result, anyhow};
use rustls::{ConfigBuilder, ServerConfig, server::WantsServerCert, sign::SingleCertAndKey};
use std::{
    fs,
    io::Write,
    net::IpAddr,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

const NAME: &str = env!("CARGO_PKG_NAME");

pub struct TlsFiles {
    pub cert_and_key: Option<(PathBuf, PathBuf)>,
    pub cert_dir: Option<PathBuf>,
}

type Builder = ConfigBuilder<ServerConfig, WantsServerCert>;

pub struct Tls {
    identity: Identity,
    builder: Builder,
    current: Mutex<(Option<Pems>, TlsAcceptor)>,
}

enum Identity {
    Files(PathBuf, PathBuf),
    Memory(String, String),
}

#[derive(PartialEq)]
struct Pems {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Tls {
    pub fn new(files: TlsFiles, policy: &TlsPolicy, ask_for_certificates: bool, bind_address: IpAddr) -> Result<Self> {
        let identity = match (files.cert_and_key, files.cert_dir) {
            (Some((cert, key)), _) => Identity::Files(cert, key),
            (None, Some(dir)) => {
                self_signed_in(&dir, bind_address).with_context(|| format!("--cert-dir {}", dir.display()))?
            }
            (None, None) => self_signed(bind_address).map(|(cert, key)| Identity::Memory(cert, key))?,
        };
        let builder = policy
            .builder()?
            .with_client_cert_verifier(Arc::new(ProofOfPossession { ask_for_certificates }));
        let pems = Pems::read(&identity)?;
        let acceptor = pems.acceptor(&builder)?;
        Ok(Self {
            identity,
            builder,
            current: Mutex::new((Some(pems), acceptor)),
        })
    }

    pub async fn accept(&self, stream: TcpStream) -> std::io::Result<TlsStream<TcpStream>> {
        self.acceptor().accept(stream).await
    }

    /// Looks at the files for each connection. While they are broken, as they are between the
    /// writing of a certificate and of its key, the last good ones stay in use.
    fn acceptor(&self) -> TlsAcceptor {
        let mut current = lock(&self.current);
        let pems = Pems::read(&self.identity);
        if pems.as_ref().ok() != current.0.as_ref() {
            match pems
                .as_ref()
                .map_err(|error| anyhow!("{error:#}"))
                .and_then(|pems| pems.acceptor(&self.builder))
            {
                Ok(acceptor) => {
                    tracing::info!("reloaded the TLS files");
                    current.1 = acceptor;
                }
                Err(error) => tracing::warn!(cause = format!("{error:#}"), "keeping the old TLS files"),
            }
            current.0 = pems.ok();
        }
        current.1.clone()
    }
}

impl Pems {
    fn read(identity: &Identity) -> Result<Self> {
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let (chain, key) = match identity {
            Identity::Files(cert, key) => (read(cert)?, read(key)?),
            Identity::Memory(cert, key) => (cert.clone().into(), key.clone().into()),
        };
        Ok(Self { chain, key })
    }

    fn acceptor(&self, builder: &Builder) -> Result<TlsAcceptor> {
        let pair = certified_key(&self.chain, &self.key).context("--tls-cert-file and --tls-private-key-file")?;
        Ok(Arc::new(
            builder
                .clone()
                .with_cert_resolver(Arc::new(SingleCertAndKey::from(pair))),
        )
        .into())
    }
}

fn self_signed(bind_address: IpAddr) -> Result<(String, String)> {
    let mut names: Vec<String> = ["localhost", "127.0.0.1", "::1"].map(Into::into).into();
    names.extend((!bind_address.is_unspecified() && !bind_address.is_loopback()).then(|| bind_address.to_string()));
    let mut parameters = rcgen::CertificateParams::new(names)?;
    parameters.distinguished_name.push(rcgen::DnType::CommonName, NAME);
    let key = rcgen::KeyPair::generate()?;
    Ok((parameters.self_signed(&key)?.pem(), key.serialize_pem()))
}

fn self_signed_in(dir: &Path, bind_address: IpAddr) -> Result<Identity> {
    let (cert_path, key_path) = (dir.join(format!("{NAME}.crt")), dir.join(format!("{NAME}.key")));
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
    Ok(Identity::Files(cert_path, key_path))
}

//! The serving certificate, and the callers that client certificates name.

use crate::{api::Caller, telemetry::lock};
use anyhow::{Context, Result, anyhow};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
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
    pub client_ca: Option<PathBuf>,
}

pub struct Tls {
    identity: Identity,
    client_ca: Option<PathBuf>,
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
    client_ca: Option<Vec<u8>>,
}

impl Tls {
    pub fn new(files: TlsFiles, bind_address: IpAddr) -> Result<Self> {
        let identity = match (files.cert_and_key, files.cert_dir) {
            (Some((cert, key)), _) => Identity::Files(cert, key),
            (None, Some(dir)) => {
                self_signed_in(&dir, bind_address).with_context(|| format!("--cert-dir {}", dir.display()))?
            }
            (None, None) => self_signed(bind_address).map(|(cert, key)| Identity::Memory(cert, key))?,
        };
        let pems = Pems::read(&identity, files.client_ca.as_deref())?;
        let acceptor = pems.acceptor()?;
        Ok(Self { identity, client_ca: files.client_ca, current: Mutex::new((Some(pems), acceptor)) })
    }

    pub async fn accept(&self, stream: TcpStream) -> std::io::Result<(TlsStream<TcpStream>, Option<Caller>)> {
        let stream = self.acceptor().accept(stream).await?;
        let caller = stream.get_ref().1.peer_certificates().and_then(|chain| caller(chain.first()?));
        Ok((stream, caller))
    }

    /// Looks at the files for each connection. While they are broken, as they are between the
    /// writing of a certificate and of its key, the last good ones stay in use.
    fn acceptor(&self) -> TlsAcceptor {
        let mut current = lock(&self.current);
        let pems = Pems::read(&self.identity, self.client_ca.as_deref());
        if pems.as_ref().ok() != current.0.as_ref() {
            match pems.as_ref().map_err(|error| anyhow!("{error:#}")).and_then(Pems::acceptor) {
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
    fn read(identity: &Identity, client_ca: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let (chain, key) = match identity {
            Identity::Files(cert, key) => (read(cert)?, read(key)?),
            Identity::Memory(cert, key) => (cert.clone().into(), key.clone().into()),
        };
        Ok(Self { chain, key, client_ca: client_ca.map(read).transpose()? })
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is what the API client uses")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let verifier = match &self.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem).context("--client-ca-file")?);
                WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone())
                    .allow_unauthenticated()
                    .build()
                    .context("--client-ca-file")?
            }
        };
        let chain = certificates(&self.chain).context("--tls-cert-file")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| anyhow!("--tls-private-key-file: no PEM key in it"))?;
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain, key);
        Ok(Arc::new(config.context("--tls-cert-file and --tls-private-key-file are no usable pair")?).into())
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<CertificateDer<'static>>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok().filter(|all| !all.is_empty()).context("no PEM certificate in it")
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

/// As everywhere in Kubernetes, the common name is the user and the organisations are the groups.
fn caller(certificate: &CertificateDer<'_>) -> Option<Caller> {
    const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
    const ORGANISATION: &[u64] = &[2, 5, 4, 10];
    let parsed = webpki::EndEntityCert::try_from(certificate).ok()?;
    let subject =
        yasna::construct_der(|writer| writer.write_sequence(|writer| writer.next().write_der(parsed.subject())));
    let mut caller = Caller { groups: vec!["system:authenticated".into()], ..Caller::default() };
    let mut read_attribute = |attribute: &mut yasna::BERReaderSeq<'_, '_>| -> yasna::ASN1Result<()> {
        let (id, value) = (attribute.next().read_oid()?, attribute.next().read_tagged_der()?);
        match (id.components().as_slice(), value.as_str()) {
            (COMMON_NAME, Some(name)) => caller.name = name.into(),
            (ORGANISATION, Some(group)) => caller.groups.push(group.into()),
            _ => {}
        }
        Ok(())
    };
    yasna::parse_ber(&subject, |names| {
        names.read_sequence_of(|name| name.read_set_of(|attribute| attribute.read_sequence(&mut read_attribute)))
    })
    .ok()?;
    Some(caller).filter(|caller| !caller.name.is_empty())
}

//! The certificate authorities that are trusted, and whether they vouch for a certificate.

use super::{Certificate, Refusal, algorithms, certificates};
use crate::telemetry::lock;
use anyhow::{Context, Result, ensure};
use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};
use webpki::{EndEntityCert, Error, KeyUsage};

#[derive(Debug, Default, PartialEq)]
pub struct Authorities(Vec<CertificateDer<'static>>);

impl Authorities {
    pub fn from_pem(pem: &[u8]) -> Result<Self> {
        certificates(pem).map(Self)
    }

    pub fn of_the_system() -> Result<Self> {
        let found = rustls_native_certs::load_native_certs().certs;
        ensure!(
            !found.is_empty(),
            "no certificate-authority is given, and the system has none"
        );
        Ok(Self(found))
    }

    fn read(path: &Path) -> Result<Self> {
        let pem = std::fs::read(path).map_err(anyhow::Error::from);
        pem.and_then(|pem| Self::from_pem(&pem))
            .with_context(|| format!("CA file {}", path.display()))
    }

    /// As in Go, a certificate that is itself in the bundle needs no issuer.
    pub fn verify_server(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        if self.0.contains(leaf) {
            let certificate = Certificate::parse(leaf).map_err(|error| Refusal::Other(error.to_string()))?;
            certificate.check_dates(now)?;
            if !certificate.may_serve() {
                return Err(Refusal::Other("its extended key usage is not for servers".into()));
            }
        } else {
            self.verify_chain(leaf, intermediates, KeyUsage::server_auth(), now)?;
        }
        let named = EndEntityCert::try_from(leaf).and_then(|leaf| leaf.verify_is_valid_for_subject_name(name));
        named.map_err(|error| self.explain(error, intermediates))
    }

    pub fn verify_client(&self, chain: &[CertificateDer<'_>], now: UnixTime) -> Result<Certificate> {
        let (leaf, intermediates) = chain.split_first().context("there is no certificate")?;
        let certificate = Certificate::parse(leaf)?;
        if certificate.is_version_1() {
            // It has no extensions, so its dates and its issuer's signature are all there is to check.
            certificate.check_dates(now)?;
            let issued =
                |anchor: TrustAnchor<'_>| anchor.name_constraints.is_none() && certificate.is_signed_by(&anchor);
            ensure!(
                self.anchors().any(issued),
                "it is of X.509 version 1, and no trusted authority signed it directly"
            );
        } else {
            self.verify_chain(leaf, intermediates, KeyUsage::client_auth(), now)?;
        }
        Ok(certificate)
    }

    fn anchors(&self) -> impl Iterator<Item = TrustAnchor<'_>> {
        self.0
            .iter()
            .filter_map(|certificate| webpki::anchor_from_trusted_cert(certificate).ok())
    }

    fn verify_chain(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        usage: KeyUsage,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        let anchors: Vec<TrustAnchor<'_>> = self.anchors().collect();
        let explain = |error: Error| self.explain(error, intermediates);
        let leaf = EndEntityCert::try_from(leaf).map_err(explain)?;
        leaf.verify_for_usage(algorithms().all, &anchors, intermediates, now, usage, None, None)
            .map_err(explain)?;
        Ok(())
    }

    fn explain(&self, error: Error, intermediates: &[CertificateDer<'_>]) -> Refusal {
        let is_p521 = |der: &CertificateDer<'_>| Certificate::parse(der).is_ok_and(|parsed| parsed.has_p521_key());
        match error {
            Error::UnknownIssuer => Refusal::UnknownIssuer,
            Error::CaUsedAsEndEntity => Refusal::UntrustedAuthority,
            Error::CertExpired { .. } => Refusal::Expired,
            Error::CertNotValidYet { .. } => Refusal::NotYetValid,
            Error::CertNotValidForName(names) => Refusal::WrongName {
                expected: names.expected.to_str().into(),
                presented: names.presented,
            },
            Error::UnsupportedSignatureAlgorithmContext(_)
            | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => Refusal::UnsupportedSignature {
                has_p521_key: self.0.iter().any(is_p521) || intermediates.iter().any(is_p521),
            },
            other => Refusal::Other(other.to_string()),
        }
    }
}

/// Authorities that are fixed, or follow a file.
#[derive(Debug)]
pub struct AuthoritySource {
    file: Option<PathBuf>,
    state: Mutex<LastRead>,
}

#[derive(Debug)]
struct LastRead {
    /// These stay in use while the file is broken.
    authorities: Arc<Authorities>,
    is_broken: bool,
}

impl AuthoritySource {
    pub fn fixed(authorities: Authorities) -> Self {
        Self {
            file: None,
            state: Mutex::new(LastRead {
                authorities: Arc::new(authorities),
                is_broken: false,
            }),
        }
    }

    pub fn file(path: &Path) -> Result<Self> {
        Ok(Self {
            file: Some(path.into()),
            ..Self::fixed(Authorities::read(path)?)
        })
    }

    /// Reads the file each time, as handshakes are rare.
    pub fn current(&self) -> Arc<Authorities> {
        let mut last = lock(&self.state);
        let Some(path) = &self.file else {
            return last.authorities.clone();
        };
        match Authorities::read(path) {
            Ok(fresh) => {
                if fresh != *last.authorities {
                    tracing::info!(?path, "reloaded the CA file");
                    last.authorities = Arc::new(fresh);
                }
                last.is_broken = false;
            }
            Err(error) => {
                if !last.is_broken {
                    tracing::warn!(cause = format!("{error:#}"), "keeping the old authorities");
                }
                last.is_broken = true;
            }
        }
        last.authorities.clone()
    }
}

//! Certificates and keys, for the API client and for our own port.
//!
//! Go accepts a few that rustls refuses. Those that can be checked as strictly are accepted here too,
//! and the others get an error that says what to do.

mod authorities;
mod certificate;
mod refusal;

pub use authorities::{Authorities, AuthoritySource};
pub use certificate::Certificate;
pub use refusal::Refusal;

use anyhow::{Context, Result, anyhow, ensure};
use rustls::{
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use std::sync::{Arc, LazyLock};

/// The keys that ring supports. Every message about an unsupported key ends with this.
pub const SUPPORTED_KEYS: &str = "a P-256, P-384 or Ed25519 key, or an RSA key of 2048 to 4096 bits";

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it links into a static binary without cmake"
)]
pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

pub fn algorithms() -> &'static WebPkiSupportedAlgorithms {
    &PROVIDER.signature_verification_algorithms
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<CertificateDer<'static>>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .context("no PEM certificate was found")
}

/// rustls's own constructor refuses X.509 version 1, although only the peer has to judge the certificate.
pub fn certified_key(chain_pem: &[u8], key_pem: &[u8]) -> Result<Arc<CertifiedKey>> {
    let chain = certificates(chain_pem)?;
    let key = PrivateKeyDer::from_pem_slice(key_pem).map_err(|_| anyhow!("no unencrypted PEM key was found"))?;
    // Not `Certificate`, whose parser is stricter about names and serial numbers than a peer may be.
    let leaf = webpki::anchor_from_trusted_cert(&chain[0]).map_err(|error| anyhow!("bad certificate: {error}"))?;
    let key = PROVIDER.key_provider.load_private_key(key).map_err(|_| {
        let is_p521 = Certificate::parse(&chain[0]).is_ok_and(|leaf| leaf.has_p521_key());
        let kind = if is_p521 { "P-521 keys" } else { "this key" };
        anyhow!("the TLS library cannot use {kind}; issue the certificate with {SUPPORTED_KEYS}")
    })?;
    let matches = key
        .public_key()
        .is_none_or(|public| public == webpki::spki_for_anchor(&leaf));
    ensure!(matches, "the key does not belong to the certificate");
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

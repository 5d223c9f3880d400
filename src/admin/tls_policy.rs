//! `--tls-min-version` and `--tls-cipher-suites`, which take Go's names.

use crate::api::connection::pki::PROVIDER;
use anyhow::Result;
use rustls::{
    ALL_VERSIONS, ConfigBuilder, ServerConfig, SupportedCipherSuite, WantsVerifier, crypto::CryptoProvider,
    version::TLS13,
};
use std::sync::Arc;

/// rustls has nothing older than TLS 1.2, so the first three mean the same.
pub const VERSIONS: [&str; 4] = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"];

/// These are Go's other suites. Lists that are copied from hardening guides name some, and rustls never offers them.
const NEVER_OFFERED: [&str; 16] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_RC4_128_SHA",
    "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_RC4_128_SHA",
    "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA",
    "TLS_RSA_WITH_AES_128_CBC_SHA256",
    "TLS_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_RSA_WITH_AES_256_CBC_SHA",
    "TLS_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_RSA_WITH_RC4_128_SHA",
];

/// Go also knows the ChaCha20 suites without their hash.
fn is_named(suite: &SupportedCipherSuite, name: &str) -> bool {
    let own = suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
    own == name || (own.contains("WITH_CHACHA20") && own.strip_suffix("_SHA256") == Some(name))
}

pub fn cipher_suite(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_known = NEVER_OFFERED.contains(&name) || PROVIDER.cipher_suites.iter().any(|suite| is_named(suite, name));
    if !is_known && !name.is_empty() {
        return Err("must be a suite such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256");
    }
    Ok(name.into())
}

pub struct TlsPolicy {
    suites: Vec<SupportedCipherSuite>,
}

impl TlsPolicy {
    /// As in Go, the list limits TLS 1.2 only.
    pub fn new(min_version: &str, names: &[String]) -> Self {
        let is_allowed = |suite: &SupportedCipherSuite| {
            let is_listed = names.iter().all(String::is_empty) || names.iter().any(|name| is_named(suite, name));
            suite.version() == &TLS13 || (is_listed && min_version != "VersionTLS13")
        };
        let suites: Vec<SupportedCipherSuite> = PROVIDER.cipher_suites.iter().copied().filter(is_allowed).collect();
        if min_version != "VersionTLS13" && suites.iter().all(|suite| suite.version() == &TLS13) {
            tracing::warn!("only TLS 1.3 is served, as --tls-cipher-suites names no ECDHE suite with GCM or ChaCha20");
        }
        Self { suites }
    }

    pub(super) fn builder(&self) -> Result<ConfigBuilder<ServerConfig, WantsVerifier>> {
        let mut versions = ALL_VERSIONS.to_vec();
        versions.retain(|version| self.suites.iter().any(|suite| suite.version() == *version));
        let provider = CryptoProvider {
            cipher_suites: self.suites.clone(),
            ..CryptoProvider::clone(&PROVIDER)
        };
        Ok(ServerConfig::builder_with_provider(Arc::new(provider)).with_protocol_versions(&versions)?)
    }
}

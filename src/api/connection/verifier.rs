//! Judges the API server's certificate in a handshake.

use super::pki::{AuthoritySource, Certificate, SUPPORTED_KEYS, algorithms};
use rustls::{
    DigitallySignedStruct, Error, OtherError, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use std::{io, sync::Arc};

#[derive(Debug)]
pub enum Verifier {
    Trusting(AuthoritySource),
    /// The kubeconfig says `insecure-skip-tls-verify`, or this is a probe.
    Insecure,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Self::Trusting(authorities) = self {
            if Certificate::parse(leaf).is_ok_and(|leaf| leaf.has_p521_key()) {
                return Err(refusal(&format!(
                    "the TLS library cannot use P-521 keys; issue it with {SUPPORTED_KEYS}"
                )));
            }
            if let Err(error) = authorities.current().verify_server(leaf, intermediates, name, now) {
                return Err(refusal(&error.to_string()));
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Trusting(_) => verify_tls12_signature(message, leaf, signature, algorithms()),
            Self::Insecure => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Trusting(_) => verify_tls13_signature(message, leaf, signature, algorithms()),
            Self::Insecure => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    /// P-521 is offered last. A server that has no other key would otherwise hang up without saying why.
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = algorithms().supported_schemes();
        schemes.push(SignatureScheme::ECDSA_NISTP521_SHA512);
        schemes
    }
}

fn refusal(cause: &str) -> Error {
    Error::Other(OtherError(Arc::new(io::Error::other(format!(
        "the server's certificate is refused: {cause}"
    )))))
}

//! Judges a backend's certificate in one handshake, and keeps the cause of a refusal.

use crate::api::connection::pki::{Authorities, Refusal, algorithms};
use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use std::sync::{Arc, OnceLock};

#[derive(Debug)]
pub struct Verifier {
    pub authorities: Arc<Authorities>,
    /// The handshake goes on after a refusal, and whoever asked for that must look at `refusal`.
    pub goes_on: bool,
    pub refusal: OnceLock<String>,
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
        if let Err(error) = self.authorities.verify_server(leaf, intermediates, name, now) {
            self.refusal.get_or_init(|| cause(&error));
            if !self.goes_on {
                return Err(CertificateError::BadSignature.into());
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
        match self.refusal.get() {
            Some(_) => Ok(HandshakeSignatureValid::assertion()),
            None => verify_tls12_signature(message, leaf, signature, algorithms()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.refusal.get() {
            Some(_) => Ok(HandshakeSignatureValid::assertion()),
            None => verify_tls13_signature(message, leaf, signature, algorithms()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        algorithms().supported_schemes()
    }
}

/// A refusal's own words may quote the certificate, so none of them is passed on.
fn cause(refusal: &Refusal) -> String {
    let cause = match refusal {
        Refusal::Expired => "has expired",
        Refusal::NotYetValid => "is not valid yet",
        Refusal::OutsideItsDates { .. } => "has expired, or is not valid yet",
        Refusal::WrongName { expected, .. } => {
            &format!("is not for {expected}, so set tls.serverName to a name that it has")
        }
        Refusal::UnknownIssuer | Refusal::UntrustedAuthority => "is signed by an unknown authority",
        Refusal::UnsupportedSignature { .. } => "has a kind of signature that is not supported",
        Refusal::Other(_) => "is not valid for a server",
    };
    format!("the server's certificate {cause}")
}

//! Why a certificate is not trusted.

use super::SUPPORTED_KEYS;
use std::fmt;

/// The texts in it may quote the certificate.
#[derive(Debug)]
pub enum Refusal {
    UnknownIssuer,
    UntrustedAuthority,
    Expired,
    NotYetValid,
    OutsideItsDates { from: String, until: String },
    WrongName { expected: String, presented: Vec<String> },
    UnsupportedSignature { has_p521_key: bool },
    Other(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownIssuer => out.write_str("it is signed by an unknown authority"),
            Self::UntrustedAuthority => {
                out.write_str("it is marked as an authority, and is not one of the trusted ones")
            }
            Self::Expired => out.write_str("it has expired"),
            Self::NotYetValid => out.write_str("it is not valid yet"),
            Self::OutsideItsDates { from, until } => write!(out, "it is only valid from {from} until {until}"),
            Self::WrongName { expected, presented } => {
                write!(out, "it is not for {expected}, but for {}", presented.join(", "))
            }
            Self::UnsupportedSignature { has_p521_key } => {
                let kind = if *has_p521_key { "by a P-521 key" } else { "of its kind" };
                write!(
                    out,
                    "the TLS library cannot check a signature {kind}; issue the certificate with SHA-256 or SHA-384, \
                     from an authority with {SUPPORTED_KEYS}"
                )
            }
            Self::Other(cause) => out.write_str(cause),
        }
    }
}

impl std::error::Error for Refusal {}

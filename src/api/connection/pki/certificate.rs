//! The parts of an X.509 certificate that rustls does not show.

use super::{Refusal, algorithms};
use anyhow::{Result, anyhow};
use rustls::pki_types::{SignatureVerificationAlgorithm, TrustAnchor, UnixTime};
use x509_cert::{
    Version,
    der::{Any, Decode, Encode, oid::ObjectIdentifier},
    ext::pkix::ExtendedKeyUsage,
};

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
const ORGANISATION: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.10");
const P521: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.35");
const SERVER_AUTH: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1");
const ANY_USAGE: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.37.0");

pub struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub fn parse(der: &[u8]) -> Result<Self> {
        x509_cert::Certificate::from_der(der)
            .map(Self)
            .map_err(|error| anyhow!("bad certificate: {error}"))
    }

    pub fn common_name(&self) -> Option<&str> {
        self.subject_values(COMMON_NAME).last().filter(|name| !name.is_empty())
    }

    pub fn organisations(&self) -> impl Iterator<Item = &str> {
        self.subject_values(ORGANISATION)
    }

    fn subject_values(&self, id: ObjectIdentifier) -> impl Iterator<Item = &str> {
        let attributes = self
            .0
            .tbs_certificate()
            .subject()
            .iter()
            .filter(move |attribute| attribute.oid == id);
        attributes.filter_map(|attribute| str::from_utf8(attribute.value.value()).ok())
    }

    pub fn has_p521_key(&self) -> bool {
        let curve = &self.0.tbs_certificate().subject_public_key_info().algorithm.parameters;
        curve.as_ref().is_some_and(|curve| curve.value() == P521.as_bytes())
    }

    pub(super) fn is_version_1(&self) -> bool {
        let fields = self.0.tbs_certificate();
        fields.version() == Version::V1 && fields.extensions().is_none()
    }

    pub(super) fn check_dates(&self, now: UnixTime) -> Result<(), Refusal> {
        let validity = self.0.tbs_certificate().validity();
        let from = validity.not_before;
        let until = validity.not_after;
        let period = from.to_unix_duration().as_secs()..=until.to_unix_duration().as_secs();
        if period.contains(&now.as_secs()) {
            return Ok(());
        }
        Err(Refusal::OutsideItsDates {
            from: from.to_string(),
            until: until.to_string(),
        })
    }

    pub(super) fn may_serve(&self) -> bool {
        match self.0.tbs_certificate().get_extension::<ExtendedKeyUsage>() {
            Ok(Some((_, usages))) => usages.0.contains(&SERVER_AUTH) || usages.0.contains(&ANY_USAGE),
            // Without that extension, a certificate is good for any use.
            Ok(None) => true,
            Err(_) => false,
        }
    }

    pub(super) fn is_signed_by(&self, authority: &TrustAnchor<'_>) -> bool {
        let fields = self.0.tbs_certificate();
        let (Ok(issuer), Ok(algorithm), Ok(signed)) = (
            Any::encode_from(fields.issuer()),
            Any::encode_from(fields.signature()),
            fields.to_der(),
        ) else {
            return false;
        };
        let key = webpki::spki_for_anchor(authority);
        let Ok(key) = webpki::RawPublicKeyEntity::try_from(&key) else {
            return false;
        };
        let verifies = |candidate: &&dyn SignatureVerificationAlgorithm| {
            *candidate.signature_alg_id() == *algorithm.value()
                && key
                    .verify_signature(*candidate, &signed, self.0.signature().raw_bytes())
                    .is_ok()
        };
        issuer.value() == &*authority.subject && algorithms().all.iter().any(verifies)
    }
}

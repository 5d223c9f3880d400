//! Reads the fields of a kubeconfig as Go does.

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use secrecy::{ExposeSecret, SecretString};

/// To Go, an empty field is an absent one.
pub fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

pub fn given_secret(field: &Option<SecretString>) -> Option<&str> {
    field
        .as_ref()
        .map(ExposeSecret::expose_secret)
        .filter(|text| !text.is_empty())
}

/// Decodes a `-data` field, which may be wrapped over several lines.
pub fn decode(data: &str) -> Result<Vec<u8>> {
    let joined: String = data.split_whitespace().collect();
    BASE64_STANDARD
        .decode(joined)
        .map_err(|_| anyhow!("the data is not base64"))
}

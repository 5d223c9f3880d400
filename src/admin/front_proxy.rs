//! An authenticating proxy, which names the caller in request headers.

use crate::api::Caller;
use http::HeaderMap;
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;

/// The `--requestheader-*` options, but for the authorities.
pub struct FrontProxy {
    /// The common names that the proxy's certificate may have. An empty list allows all.
    pub allowed_names: Vec<String>,
    pub username_headers: Vec<String>,
    pub uid_headers: Vec<String>,
    pub group_headers: Vec<String>,
    pub extra_headers_prefix: Vec<String>,
}

impl FrontProxy {
    /// The ConfigMap's keys are the API server's flags, and its values are JSON lists.
    pub(super) fn published(data: &BTreeMap<String, String>) -> Option<Self> {
        let list = |key: &str| -> Option<Vec<String>> {
            let json = data.get(&format!("requestheader-{key}")).map_or("", String::as_str);
            match json {
                "" | "null" => Some(Vec::new()),
                json => serde_json::from_str(json).ok(),
            }
        };
        Some(Self {
            allowed_names: list("allowed-names")?,
            username_headers: list("username-headers")?,
            uid_headers: list("uid-headers")?,
            group_headers: list("group-headers")?,
            extra_headers_prefix: list("extra-headers-prefix")?,
        })
    }

    /// `proxy_name` comes from a certificate that the proxy's authorities vouch for.
    pub(super) fn caller(&self, proxy_name: &str, headers: &HeaderMap) -> Option<Caller> {
        if !self.allowed_names.is_empty() && !self.allowed_names.iter().any(|name| name == proxy_name) {
            return None;
        }
        Some(Caller {
            name: values(headers, &self.username_headers).next()?,
            uid: values(headers, &self.uid_headers).next(),
            groups: values(headers, &self.group_headers).collect(),
            extra: Some(self.extra(headers)),
        })
    }

    fn extra(&self, headers: &HeaderMap) -> BTreeMap<String, Vec<String>> {
        let mut extra: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for prefix in &self.extra_headers_prefix {
            for (name, value) in headers {
                if let Some(key) = name.as_str().strip_prefix(&prefix.trim().to_lowercase()) {
                    let key = percent_decode_str(key).decode_utf8_lossy().into();
                    extra
                        .entry(key)
                        .or_default()
                        .push(String::from_utf8_lossy(value.as_bytes()).into());
                }
            }
        }
        extra
    }
}

fn values(headers: &HeaderMap, names: &[String]) -> impl Iterator<Item = String> {
    let given = names
        .iter()
        .flat_map(|name| headers.get_all(name.trim()))
        .filter(|value| !value.is_empty());
    given.map(|value| String::from_utf8_lossy(value.as_bytes()).into())
}

//! Kubernetes' rules for names, labels and annotations.

use crate::core::model::well_known::{APPLIED_KEYS, MANAGED_BY, SERVICE_NAME};

fn is_framed(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    let framed = bytes.first().is_some_and(edge) && bytes.last().is_some_and(edge);
    framed && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_dns_part(text: &str) -> bool {
    is_framed(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_framed(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn require(holds: bool, longest: usize, letters: &str) -> Result<(), String> {
    let problem = || format!("must be at most {longest} {letters}, with a letter or digit at both ends");
    holds.then_some(()).ok_or_else(problem)
}

pub fn dns_label(text: &str, longest: usize) -> Result<(), String> {
    require(
        text.len() <= longest && is_dns_part(text),
        longest,
        "lower-case letters, digits or '-'",
    )
}

pub fn dns_subdomain(text: &str) -> Result<(), String> {
    require(
        text.len() <= 253 && text.split('.').all(is_dns_part),
        253,
        "lower-case letters, digits, '-' or '.'",
    )
}

pub fn label_value(text: &str) -> Result<(), String> {
    require(text.is_empty() || is_name(text), 63, "letters, digits, '-', '_' or '.'")
}

pub fn qualified_name(key: &str) -> Result<(), String> {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix
        .map_or(Ok(()), dns_subdomain)
        .map_err(|problem| format!("the key's prefix {problem}"))?;
    require(is_name(name), 63, "letters, digits, '-', '_' or '.'")
        .map_err(|problem| format!("the key's name {problem}"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum PairKind {
    Label,
    Annotation,
}

impl PairKind {
    pub const ALL: [Self; 2] = [Self::Label, Self::Annotation];

    pub fn flag(self) -> &'static str {
        match self {
            Self::Label => "additional-labels",
            Self::Annotation => "additional-annotations",
        }
    }

    /// Everything that is wrong with a `key=value` for every slice.
    pub fn problems(self, pair: &str) -> Vec<String> {
        let Some((key, value)) = pair.split_once('=') else {
            return vec![format!("{pair:?}: must be KEY=VALUE")];
        };
        let reserved = [SERVICE_NAME, MANAGED_BY, APPLIED_KEYS]
            .contains(&key)
            .then(|| "the key is reserved".into());
        let problems = match self {
            Self::Label => [
                qualified_name(key).err(),
                label_value(value).err().map(|problem| format!("the value {problem}")),
            ],
            Self::Annotation => [qualified_name(&key.to_ascii_lowercase()).err(), None],
        };
        problems
            .into_iter()
            .chain([reserved])
            .flatten()
            .map(|problem| format!("{key:?}: {problem}"))
            .collect()
    }
}

use borsh::{BorshDeserialize, BorshSerialize};
use serde::{Deserialize, Serialize};
use std::{
    borrow::Cow,
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

/// A slice's `addressType`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    BorshSerialize,
    BorshDeserialize,
)]
pub enum Family {
    IPv4,
    IPv6,
    /// Never written by this controller, but anyone can put its label on such a slice.
    #[default]
    #[serde(rename = "FQDN")]
    Fqdn,
}

impl Family {
    pub fn of(ip: IpAddr) -> Self {
        if ip.is_ipv4() { Self::IPv4 } else { Self::IPv6 }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::IPv4 => "IPv4",
            Self::IPv6 => "IPv6",
            Self::Fqdn => "FQDN",
        }
    }
}

/// What makes two addresses the same one: the IP and the `targetRef.uid`.
pub type AddressId<'a> = (Option<IpAddr>, &'a [u8]);

/// The fields of an address, as the API spells them.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AddressFields<'a> {
    #[serde(borrow)]
    pub ip: Cow<'a, str>,
    #[serde(borrow)]
    pub hostname: Cow<'a, str>,
    #[serde(borrow)]
    pub node_name: Cow<'a, str>,
    #[serde(borrow)]
    pub target_ref: Option<TargetRef<'a>>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TargetRef<'a> {
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub(super) api_version: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub(super) kind: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub(super) namespace: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub(super) name: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub(super) uid: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub(super) field_path: Cow<'a, str>,
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub(super) resource_version: Cow<'a, str>,
}

/// `Pod/shop/db-0`.
impl fmt::Display for TargetRef<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&*self.kind, &*self.namespace, &*self.name]
            .into_iter()
            .filter(|part| !part.is_empty());
        formatter.write_str(&parts.collect::<Vec<&str>>().join("/"))
    }
}

/// One backend. It is copied into groups and slices, so its text fields are in one shared buffer.
#[derive(Clone, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Address(Arc<Packed>);

#[derive(Clone, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
struct Packed {
    ip: Option<IpAddr>,
    has_target: bool,
    /// The fields in the order of `Field`, joined by `SEPARATOR`.
    text: Box<[u8]>,
}

/// No UTF-8 text contains this byte.
const SEPARATOR: u8 = 0xff;

#[derive(Clone, Copy)]
enum Field {
    TargetUid,
    Ip,
    Hostname,
    NodeName,
    TargetApiVersion,
    TargetKind,
    TargetNamespace,
    TargetName,
    TargetFieldPath,
    /// Last, so that a comparison can cut it off.
    TargetVersion,
}

impl Field {
    const COUNT: usize = Self::TargetVersion as usize + 1;
}

impl Address {
    /// An address of an Endpoints object, with its IP in canonical form.
    pub fn canonical(mut fields: AddressFields<'_>) -> Self {
        // The strict IPv4 parser takes only the canonical spelling, and that is nearly every address.
        if fields.ip.parse::<Ipv4Addr>().is_err()
            && let Some(ip) = parse_ip(&fields.ip)
        {
            fields.ip = ip.to_string().into();
        }
        Self::verbatim(fields)
    }

    /// An address as it stands in a slice, so that an irregular spelling there is seen as a difference.
    pub fn verbatim(fields: AddressFields<'_>) -> Self {
        let has_target = fields.target_ref.is_some();
        let target = fields.target_ref.unwrap_or_default();
        let text = [
            &target.uid,
            &fields.ip,
            &fields.hostname,
            &fields.node_name,
            &target.api_version,
            &target.kind,
            &target.namespace,
            &target.name,
            &target.field_path,
            &target.resource_version,
        ]
        .map(|field| field.as_bytes())
        .join(&SEPARATOR);
        Self(Arc::new(Packed {
            ip: parse_ip(&fields.ip),
            has_target,
            text: text.into(),
        }))
    }

    /// `None` for text that is no IP.
    pub fn ip(&self) -> Option<IpAddr> {
        self.0.ip
    }

    pub fn id(&self) -> AddressId<'_> {
        (self.0.ip, self.bytes(Field::TargetUid))
    }

    pub fn text_length(&self) -> usize {
        self.0.text.len()
    }

    pub fn ip_text(&self) -> &str {
        self.field(Field::Ip)
    }

    pub fn hostname(&self) -> &str {
        self.field(Field::Hostname)
    }

    pub fn node_name(&self) -> &str {
        self.field(Field::NodeName)
    }

    pub fn target_ref(&self) -> Option<TargetRef<'_>> {
        self.0.has_target.then(|| {
            let mut split = self.0.text.split(|byte| *byte == SEPARATOR);
            let fields: [&[u8]; Field::COUNT] = std::array::from_fn(|_| split.next().unwrap_or_default());
            let field = |field: Field| str::from_utf8(fields[field as usize]).unwrap_or_default().into();
            TargetRef {
                api_version: field(Field::TargetApiVersion),
                kind: field(Field::TargetKind),
                namespace: field(Field::TargetNamespace),
                name: field(Field::TargetName),
                uid: field(Field::TargetUid),
                field_path: field(Field::TargetFieldPath),
                resource_version: field(Field::TargetVersion),
            }
        })
    }

    /// Equal but for `targetRef.resourceVersion`, which is no reason to write.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.0.has_target == other.0.has_target && self.without_target_version() == other.without_target_version()
    }

    fn without_target_version(&self) -> Option<&[u8]> {
        self.0.text.rsplitn(2, |byte| *byte == SEPARATOR).last()
    }

    fn bytes(&self, field: Field) -> &[u8] {
        self.0
            .text
            .split(|byte| *byte == SEPARATOR)
            .nth(field as usize)
            .unwrap_or_default()
    }

    fn field(&self, field: Field) -> &str {
        str::from_utf8(self.bytes(field)).unwrap_or_default()
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", String::from_utf8_lossy(&self.0.text))
    }
}

/// Reads every spelling that the API server admits in Endpoints: leading zeros are decimal
/// padding, and an IPv4-mapped IPv6 address is the IPv4 address.
fn parse_ip(text: &str) -> Option<IpAddr> {
    let ip: IpAddr = text.parse().ok().or_else(|| without_padding(text).parse().ok())?;
    Some(match ip {
        IpAddr::V6(ip) => Ipv6Addr::to_canonical(&ip),
        ip => ip,
    })
}

fn without_padding(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for piece in text.split_inclusive(['.', ':']) {
        let trimmed = piece.trim_start_matches('0');
        if trimmed.len() < piece.len() && !trimmed.starts_with(|next: char| next.is_ascii_hexdigit()) {
            plain.push('0');
        }
        plain.push_str(trimmed);
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(json: &str) -> Address {
        Address::canonical(serde_json::from_str(json).unwrap())
    }

    #[test]
    fn irregular_ips_become_canonical() {
        for (written, canonical) in [
            ("010.001.0.1", "10.1.0.1"),
            ("10.00.000.0008", "10.0.0.8"),
            ("::ffff:10.1.0.1", "10.1.0.1"),
            ("::FFFF:010.1.0.01", "10.1.0.1"),
            ("::ffff:a01:1", "10.1.0.1"),
            ("2001:DB8:0:0:0:0:0:1", "2001:db8::1"),
            ("2001:00db8::00001", "2001:db8::1"),
        ] {
            assert_eq!(address(&format!(r#"{{"ip":"{written}"}}"#)).ip_text(), canonical);
        }
    }

    #[test]
    fn what_is_no_ip_keeps_its_text() {
        for text in [
            "",
            "db.example",
            "10.0.0",
            "10.0.0.256",
            "10..0.1",
            " 10.0.0.1",
            "fe80::1%eth0",
            "0x10.0.0.1",
        ] {
            let address = address(&format!(r#"{{"ip":"{text}"}}"#));
            assert_eq!((address.ip(), address.ip_text()), (None, text));
        }
    }

    #[test]
    fn only_the_target_version_is_no_difference() {
        let with = |target: &str| address(&format!(r#"{{"ip":"10.0.0.1","targetRef":{target}}}"#));
        let pod = with(r#"{"name":"a\u0000ÿ","resourceVersion":"1"}"#);
        assert!(pod.is_equivalent(&with(r#"{"name":"a\u0000ÿ","resourceVersion":"22"}"#)));
        assert!(!pod.is_equivalent(&with(r#"{"name":"b","resourceVersion":"1"}"#)));
        assert!(!with("{}").is_equivalent(&with("null")));
        assert_eq!(pod.target_ref().unwrap().name, "a\0ÿ");
    }
}

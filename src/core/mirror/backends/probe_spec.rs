//! The probe annotation: a container's `readinessProbe`, in YAML or JSON.

use crate::core::model::{Probe, ProbeAction, ServicePort};
use http::{HeaderMap, HeaderName, HeaderValue, header};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, de::IgnoredAny};
use std::time::Duration;

const MAX_LENGTH: usize = 4096;
const MAX_TIMEOUT_SECONDS: u32 = 60;
/// With these, the annotation could frame a second request inside the first.
const FRAMING_HEADERS: [HeaderName; 4] = [
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

pub struct ProbeSpec {
    pub probe: Probe,
    pub port: ProbePort,
}

pub enum ProbePort {
    Number(u16),
    /// A Service port, whose number each address has from its own subset.
    Named(Box<str>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    tcp_socket: Option<TcpSocket>,
    http_get: Option<HttpGet>,
    grpc: Option<Grpc>,
    exec: Option<IgnoredAny>,
    initial_delay_seconds: u32,
    period_seconds: u32,
    timeout_seconds: u32,
    success_threshold: u32,
    failure_threshold: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TcpSocket {
    port: IntOrString,
    host: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct HttpGet {
    port: IntOrString,
    host: Option<String>,
    path: Option<String>,
    scheme: Option<String>,
    http_headers: Option<Vec<Header>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grpc {
    port: IntOrString,
    service: Option<String>,
}

impl ProbeSpec {
    pub fn parse(text: &str, ports: &[ServicePort]) -> Result<Self, String> {
        let mut fields = Fields::parse(text, ports)?;
        let (action, port, host) = match (fields.tcp_socket.take(), fields.http_get.take(), fields.grpc.take()) {
            _ if fields.exec.is_some() => {
                return Err("exec is not supported, as there is no container to run in".into());
            }
            (Some(tcp), None, None) => (ProbeAction::Tcp, tcp.port, tcp.host),
            (None, Some(http), None) => (http.action()?, http.port, http.host),
            (None, None, Some(Grpc { port, service })) => (
                ProbeAction::Grpc {
                    service: service.unwrap_or_default().into(),
                },
                port,
                None,
            ),
            _ => return Err("it must have exactly one of tcpSocket, httpGet and grpc".into()),
        };
        if host.is_some_and(|host| !host.is_empty()) {
            return Err(
                "host is not supported, as a probe goes only to the Service's own addresses. Remove it. To ask \
                        for a virtual host, write httpHeaders: [{name: Host, value: NAME}]"
                    .into(),
            );
        }
        if fields.timeout_seconds > MAX_TIMEOUT_SECONDS {
            return Err(format!("timeoutSeconds may be at most {MAX_TIMEOUT_SECONDS}"));
        }
        // As in a container, zero stands for the default.
        let or = |given: u32, default: u32| if given == 0 { default } else { given };
        let seconds = |count: u32| Duration::from_secs(count.into());
        let probe = Probe {
            action,
            initial_delay: seconds(fields.initial_delay_seconds),
            period: seconds(or(fields.period_seconds, 10)),
            timeout: seconds(or(fields.timeout_seconds, 1)),
            success_threshold: or(fields.success_threshold, 1),
            failure_threshold: or(fields.failure_threshold, 3),
        };
        Ok(Self {
            probe,
            port: probe_port(port, ports)?,
        })
    }
}

impl Fields {
    fn parse(text: &str, ports: &[ServicePort]) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} bytes"));
        }
        if text.trim() == "tcp" {
            let first = ports
                .iter()
                .find(|port| is_tcp(port))
                .ok_or("the Service has no TCP port")?;
            let tcp = TcpSocket {
                port: IntOrString::String(first.name.to_string()),
                host: None,
            };
            return Ok(Self {
                tcp_socket: Some(tcp),
                ..Self::default()
            });
        }
        super::read_yaml(text).map_err(|mistake| format!("it must be the word tcp or a readinessProbe: {mistake}"))
    }
}

impl HttpGet {
    fn action(&self) -> Result<ProbeAction, String> {
        let tls = match self.scheme.as_deref().unwrap_or_default().to_ascii_uppercase().as_str() {
            "" | "HTTP" => false,
            "HTTPS" => true,
            other => return Err(format!("the scheme {other:?} is neither HTTP nor HTTPS")),
        };
        let given = self.path.as_deref().unwrap_or_default();
        let path = format!("/{}", given.strip_prefix('/').unwrap_or(given));
        let path = path
            .parse()
            .map_err(|_| format!("the path {given:?} has characters that must be percent-encoded"))?;
        // YAML aliases could repeat a header far beyond the annotation's own length.
        let lengths = self
            .http_headers
            .iter()
            .flatten()
            .map(|it| it.name.len() + it.value.len() + 4);
        if lengths.sum::<usize>() > MAX_LENGTH {
            return Err(format!("its headers are longer than {MAX_LENGTH} bytes"));
        }
        let mut headers = HeaderMap::new();
        for Header { name, value } in self.http_headers.iter().flatten() {
            let parsed = match name.parse::<HeaderName>() {
                Ok(parsed) if !FRAMING_HEADERS.contains(&parsed) => parsed,
                _ => return Err(format!("a probe cannot set a header named {name:?}")),
            };
            let value: HeaderValue = value
                .parse()
                .map_err(|_| format!("the header {name:?} has a control character"))?;
            headers.append(parsed, value);
        }
        Ok(ProbeAction::Http { tls, path, headers })
    }
}

fn is_tcp(port: &ServicePort) -> bool {
    port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
}

fn probe_port(given: IntOrString, ports: &[ServicePort]) -> Result<ProbePort, String> {
    let text = match given {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(name) => name,
    };
    match (ports.iter().find(|port| *port.name == text), text.parse::<u16>()) {
        (_, Ok(number @ 1..)) => Ok(ProbePort::Number(number)),
        (Some(port), _) if is_tcp(port) => Ok(ProbePort::Named(text.into())),
        _ => Err(format!(
            "the port {text:?} is neither a number from 1 to 65535 nor a TCP port of the Service"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<ProbeSpec, String> {
        let port = |name: &str, protocol: &str| ServicePort {
            name: name.into(),
            protocol: Some(protocol.into()),
            ..Default::default()
        };
        ProbeSpec::parse(text, &[port("dns", "UDP"), port("pg", "TCP")])
    }

    #[test]
    fn the_word_tcp_probes_the_first_tcp_port_with_a_containers_defaults() {
        let ProbeSpec { probe, port, .. } = parse(" tcp\n").unwrap();
        assert!(matches!(port, ProbePort::Named(name) if &*name == "pg"));
        assert_eq!(
            [probe.initial_delay, probe.period, probe.timeout].map(|time| time.as_secs()),
            [0, 10, 1]
        );
        assert_eq!(
            (probe.action, probe.success_threshold, probe.failure_threshold),
            (ProbeAction::Tcp, 1, 3)
        );
    }

    #[test]
    fn each_mistake_is_named() {
        let headers = |list: &str| format!("httpGet: {{port: 80, httpHeaders: [{list}]}}");
        for (text, named) in [
            ("".into(), "exactly one of"),
            ("{tcpSocket: {port: 1}, grpc: {port: 1}}".into(), "exactly one of"),
            ("{tcpSocket: {port: 1}, periodSecond: 1}".into(), "periodSecond"),
            ("{tcpSocket: {port: 1}, timeoutSeconds: 61}".into(), "at most 60"),
            ("tcpSocket: {port: 1, host: elsewhere}".into(), "host is not supported"),
            ("tcpSocket: {port: dns}".into(), "TCP port of the Service"),
            ("tcpSocket: {port: 65536}".into(), "from 1 to 65535"),
            ("httpGet: {port: 80, path: '/a b'}".into(), "percent-encoded"),
            (headers(r#"{name: a, value: "b\r\nc: d"}"#), "control character"),
            (headers("{name: Content-Length, value: '9'}"), "cannot set a header"),
            (
                headers(&format!("&a {{name: a, value: {}}}, *a, *a", "x".repeat(2000))),
                "headers are longer",
            ),
        ] {
            let mistake = parse(&text).err().unwrap();
            assert!(mistake.contains(named), "{text}: {mistake}");
        }
    }
}

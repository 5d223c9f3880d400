//! Chooses the proxy as a Go program does.

use anyhow::{Result, bail};
use http::Uri;
use ipnet::IpNet;
use std::net::IpAddr;

/// The kubeconfig's `proxy-url` holds for every server, whatever the environment says.
pub fn choose(
    server: &Uri,
    proxy_url: Option<&str>,
    environment: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    // No message quotes a proxy's URL, which may hold a password.
    if let Some(url) = proxy_url {
        let Some(proxy) = parse(url) else {
            bail!("proxy-url is not an http, https or socks5 URL")
        };
        return Ok(Some(proxy));
    }
    let variable = |name: &str| -> Option<String> {
        let read = |name: &str| environment(name).filter(|value| !value.is_empty());
        read(name).or_else(|| read(&name.to_lowercase()))
    };
    let name = if is_plain(server) { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let Some(url) = variable(name) else {
        return Ok(None);
    };
    let destination = Destination::of(server);
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if destination.is_loopback() || exceptions.split(',').any(|entry| destination.matches(entry.trim())) {
        return Ok(None);
    }
    let Some(proxy) = parse(&url) else {
        bail!("{name} is not an http, https or socks5 URL")
    };
    Ok(Some(proxy))
}

fn is_plain(server: &Uri) -> bool {
    server.scheme_str() == Some("http")
}

fn parse(url: &str) -> Option<Uri> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
    let scheme = scheme.to_lowercase();
    let proxy: Uri = format!("{scheme}://{rest}").parse().ok()?;
    if proxy.host()?.is_empty() {
        return None;
    }
    match scheme.as_str() {
        "socks5" | "socks5h" if proxy.port().is_none() => {
            format!("{scheme}://{}:1080", proxy.authority()?).parse().ok()
        }
        "http" | "https" | "socks5" | "socks5h" => Some(proxy),
        _ => None,
    }
}

fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

/// The server, in the form that NO_PROXY is compared with.
struct Destination {
    host: String,
    ip: Option<IpAddr>,
    port: u16,
}

impl Destination {
    fn of(server: &Uri) -> Self {
        let host = server
            .host()
            .unwrap_or_default()
            .trim_matches(['[', ']'])
            .to_lowercase();
        let default_port = if is_plain(server) { 80 } else { 443 };
        Self {
            ip: parse_ip(&host),
            host,
            port: server.port_u16().unwrap_or(default_port),
        }
    }

    fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.ip.is_some_and(|ip| ip.is_loopback())
    }

    /// An entry of NO_PROXY that makes no sense matches nothing.
    fn matches(&self, entry: &str) -> bool {
        if let Ok(range) = entry.parse::<IpNet>() {
            return self.ip.is_some_and(|ip| range.contains(&ip));
        }
        // The colons of a bare IPv6 address do not set off a port.
        if parse_ip(entry).is_none()
            && let Some((host, port)) = entry.rsplit_once(':')
        {
            return port.parse() == Ok(self.port) && self.matches_host(host.trim_matches(['[', ']']));
        }
        entry == "*" || self.matches_host(entry)
    }

    /// `example.com` covers itself and its subdomains, `.example.com` and `*.example.com` only the subdomains.
    fn matches_host(&self, pattern: &str) -> bool {
        if self.ip.is_some() {
            return self.ip == parse_ip(pattern);
        }
        let domain = pattern
            .strip_prefix("*.")
            .or_else(|| pattern.strip_prefix('.'))
            .unwrap_or(pattern);
        !domain.is_empty() && (self.host == pattern || self.host.ends_with(&format!(".{domain}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let environment = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, text)| text.to_string())
        };
        choose(&server.parse().unwrap(), None, environment)
            .unwrap()
            .map(|proxy| proxy.to_string())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("api.example.com", "", false),
            ("api.example.com", "other.test,", false),
            ("api.example.com", "a b,:,/,[, Example.COM ,", true),
            ("api.example.com", "*", true),
            ("api.example.com", "*.example.com", true),
            ("api.example.com", ".example.com", true),
            ("example.com", "*.example.com,.example.com", false),
            ("example.com", "example.com", true),
            ("myexample.com", "example.com", false),
            ("example.com", "example.com:443", true),
            ("example.com:6443", "example.com:443", false),
            ("192.0.2.1", "192.0.2.0/24", true),
            ("192.0.2.1", "192.0.3.0/24,2.1,192.0.2.1:80", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("[2001:db8::1]", "2001:DB8:0::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]", "2001:db8::/32", true),
            ("localhost", "", true),
            ("127.8.0.1", "", true),
            ("[::1]:6443", "", true),
        ] {
            let proxy = chosen(
                &format!("https://{server}"),
                &[("HTTPS_PROXY", "proxy.test"), ("no_proxy", no_proxy)],
            );
            assert_eq!(proxy.is_none(), is_direct, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn the_variable_follows_the_scheme() {
        let variables = [
            ("HTTPS_PROXY", ""),
            ("https_proxy", "u:p@a.test:3128"),
            ("HTTP_PROXY", "SOCKS5://b.test"),
        ];
        assert_eq!(
            chosen("https://example.com", &variables).unwrap(),
            "http://u:p@a.test:3128/"
        );
        assert_eq!(
            chosen("http://example.com", &variables).unwrap(),
            "socks5://b.test:1080/"
        );
        assert_eq!(chosen("http://example.com", &variables[..2]), None);
    }
}

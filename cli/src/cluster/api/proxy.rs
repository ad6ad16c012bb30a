//! Chooses the proxy for a server by the rules of Go's HTTP client, which kubectl uses.

use std::env;
use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use url::Url;

/// A proxy to connect through.
pub struct Proxy {
    pub protocol: Protocol,
    /// Its scheme, host and port.
    pub address: Uri,
    pub login: Option<Login>,
}

/// How a proxy is asked for a connection.
pub enum Protocol {
    /// With `CONNECT`, in the clear or inside TLS.
    Http,
    Socks5,
}

/// The user and password in a proxy's URL.
pub struct Login {
    pub user: String,
    pub password: String,
}

/// A proxy's URL cannot be used. It is not quoted, since it may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("the proxy's URL is not http, https or socks5")]
pub struct ProxyError;

impl Proxy {
    /// Returns the proxy for `server`. The kubeconfig's `proxy-url` always holds, and `HTTPS_PROXY`
    /// only for a remote server with TLS that `NO_PROXY` does not name.
    pub fn choose(server: &Uri, proxy_url: Option<&str>) -> Result<Option<Self>, ProxyError> {
        if let Some(url) = proxy_url {
            return Proxy::parse(url).map(Some);
        }
        let exempt = variable("NO_PROXY").unwrap_or_default();
        if server.scheme_str() != Some("https") || is_exempt(server, &exempt) {
            return Ok(None);
        }
        variable("HTTPS_PROXY")
            .map(|url| Proxy::parse(&url))
            .transpose()
    }

    fn parse(text: &str) -> Result<Self, ProxyError> {
        let url = if text.contains("://") {
            Url::parse(text)
        } else {
            Url::parse(&format!("http://{text}"))
        };
        let url = url.map_err(|_| ProxyError)?;
        let (protocol, scheme, default_port) = match url.scheme() {
            "http" => (Protocol::Http, "http", 80),
            "https" => (Protocol::Http, "https", 443),
            "socks5" | "socks5h" => (Protocol::Socks5, "http", 1080),
            _ => return Err(ProxyError),
        };
        let host = url.host_str().ok_or(ProxyError)?;
        let address = format!("{scheme}://{host}:{}", url.port().unwrap_or(default_port));
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (!url.username().is_empty()).then(|| Login {
            user: decode(url.username()),
            password: decode(url.password().unwrap_or_default()),
        });
        Ok(Proxy {
            protocol,
            address: address.parse().map_err(|_| ProxyError)?,
            login,
        })
    }
}

/// Returns an environment variable by its name in upper case, or else in lower case.
fn variable(name: &str) -> Option<String> {
    [name.to_owned(), name.to_lowercase()]
        .iter()
        .find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

/// Whether an HTTPS server is reached directly: it is on loopback, or in the list `no_proxy`.
fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default();
    let host = host.trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(443);
    let is_loopback = host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    is_loopback
        || host == "localhost"
        || no_proxy
            .split(',')
            .any(|entry| entry_matches(&entry.trim().to_lowercase(), &host, port))
}

/// Whether one entry of `NO_PROXY` names this host and port. One that makes no sense names nothing.
fn entry_matches(entry: &str, host: &str, port: u16) -> bool {
    let ip = host.parse::<IpAddr>().ok();
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    let is_bare_ip = entry.parse::<IpAddr>().is_ok();
    let name = match entry.rsplit_once(':').filter(|_| !is_bare_ip) {
        Some((name, wanted)) if wanted.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    if ip.is_some() {
        return name.parse().ok() == ip;
    }
    match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
        Some(domain) => host.ends_with(&format!(".{domain}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, expected) in [
            ("api.lab.test", "lab.test", true),
            ("api.lab.test", "a,, .LAB.test ,", true),
            ("api.lab.test", "localhost,*", true),
            ("api.lab.test", "*.lab.test:443", true),
            ("api.lab.test:6443", "api.lab.test:443", false),
            ("api.lab.test", ".api.lab.test,b.test,,<local>", false),
            ("api.lab.test", "localhost .lab.test", false),
            ("192.0.2.1", "192.0.2.0/24", true),
            ("192.0.2.1", "192.*,2.1,192.0.2.2", false),
            ("[2001:db8::1]", "2001:db8:0::1", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[::1]", "", true),
        ] {
            let url = format!("https://{server}").parse().unwrap();
            assert_eq!(is_exempt(&url, no_proxy), expected, "{server} {no_proxy}");
        }
    }
}

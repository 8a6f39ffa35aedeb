//! The hosts that a command connects to, and the patterns that allow them.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};

const LOCALHOST: &str = "localhost";
const MAX_NAME_BYTES: usize = 253;

/// What a command connects to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// A name in lower case, an address, or a Unix socket's path or `@name`.
    pub host: String,
    /// `None` for a Unix socket.
    pub port: Option<u16>,
    /// The host is this machine, under whatever name.
    pub is_local: bool,
}

impl Endpoint {
    /// `None` if `host` is neither a name nor an address.
    pub fn named(host: &str, port: u16) -> Option<Self> {
        let host = normalize(host)?;
        Some(Self { is_local: is_loopback(&host), host, port: Some(port) })
    }

    pub fn socket(path: &Path) -> Self {
        Self { host: path.to_string_lossy().into(), port: None, is_local: true }
    }

    /// What an approval of this endpoint allows: all of a remote host, or one local service.
    pub fn pattern(&self) -> HostPattern {
        match self.port {
            Some(_) if self.is_local => HostPattern { host: LOCALHOST.into(), port: self.port },
            _ => HostPattern { host: self.host.clone(), port: None },
        }
    }

    /// Clouds serve a machine's credentials at such an address.
    fn is_link_local(&self) -> bool {
        self.host.parse().is_ok_and(is_link_local)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        HostPattern { host: self.host.clone(), port: self.port }.fmt(out)
    }
}

pub fn is_link_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// An entry of `allowedHosts`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    /// As in [`Endpoint`], or `*`, or `*.` and a name.
    host: String,
    /// `None` is any port.
    port: Option<u16>,
}

impl HostPattern {
    /// A wildcard never covers this machine.
    pub fn allows(&self, endpoint: &Endpoint) -> bool {
        let allows_the_host = match self.host.strip_prefix('*') {
            _ if endpoint.port.is_none() => self.host == endpoint.host,
            Some(_) if endpoint.is_local || endpoint.is_link_local() => false,
            Some(ending) => endpoint.host.ends_with(ending),
            None => self.host == endpoint.host || (endpoint.is_local && is_loopback(&self.host)),
        };
        allows_the_host && self.port.is_none_or(|port| Some(port) == endpoint.port)
    }

    /// Replaces a socket's path by what `resolve` makes of it, because endpoints have no links in theirs.
    pub fn with_resolved_socket(self, resolve: impl FnOnce(&Path) -> Option<std::path::PathBuf>) -> Self {
        let resolved = Some(Path::new(&self.host)).filter(|_| self.host.starts_with(['/', '~'])).and_then(resolve);
        resolved.map_or(self, |path| Endpoint::socket(&path).pattern())
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let text = written.trim();
        let text = text.strip_prefix("unix://").unwrap_or(text);
        if text.starts_with(['/', '~', '@']) {
            return Ok(Self { host: text.into(), port: None });
        }
        // People paste a registry's URL, which has one clear host.
        let authority = text.split_once("://").map_or(text, |(_, rest)| rest.split('/').next().unwrap_or(rest));
        let (host, port) = match authority.rsplit_once(':').filter(|_| normalize(authority).is_none()) {
            Some((host, port)) => (host, port.parse().map(Some).ok()),
            None => (authority, Some(None)),
        };
        let host = match host.strip_prefix("*.") {
            _ if host == "*" => Some(host.into()),
            // An address has no subdomains.
            Some(domain) => {
                normalize(domain).filter(|domain| domain.parse::<IpAddr>().is_err()).map(|domain| format!("*.{domain}"))
            }
            None => normalize(host),
        };
        let pattern = host.zip(port).map(|(host, port)| Self { host, port });
        pattern.ok_or_else(|| format!("{written:?} is no host. Write example.com, *.example.com or localhost:5432"))
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.port {
            Some(port) if self.host.contains(':') => write!(out, "[{}]:{port}", self.host),
            Some(port) => write!(out, "{}:{port}", self.host),
            None => out.write_str(&self.host),
        }
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

fn normalize(host: &str) -> Option<String> {
    if let Ok(address) = host.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let name = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
    };
    (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label)).then(|| name.to_ascii_lowercase())
}

fn is_loopback(host: &str) -> bool {
    let is_own_address = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    host == LOCALHOST || host.ends_with(".localhost") || host.parse().is_ok_and(is_own_address)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_pattern_allows_what_it_names_and_no_more() {
        for (pattern, host, port, expected) in [
            ("Example.com", "EXAMPLE.com.", 443, true),
            ("example.com", "www.example.com", 443, false),
            ("*.example.com", "a.b.example.com", 80, true),
            ("*.example.com", "example.com", 80, false),
            ("*.example.com", "badexample.com", 80, false),
            ("example.com:443", "example.com", 22, false),
            ("https://example.com/simple/", "example.com", 443, true),
            ("*", "example.com", 1, true),
            ("*", "localhost", 1, false),
            ("*", "169.254.0.1", 80, false),
            ("*", "[::ffff:127.0.0.1]", 1, false),
            ("127.0.0.1:80", "app.localhost", 80, true),
            ("[::1]:80", "127.0.0.2", 80, true),
            ("::1", "0.0.0.0", 5, true),
            ("localhost:80", "localhost", 81, false),
        ] {
            let allows =
                HostPattern::try_from(pattern.to_owned()).unwrap().allows(&Endpoint::named(host, port).unwrap());
            assert_eq!(allows, expected, "{pattern} {host}:{port}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_pattern_reads_back_as_itself(text in r"(\*\.)?[a-cA0-1.:\[\]*/-]{0,9}(:80)?") {
            if let Ok(pattern) = HostPattern::try_from(text) {
                prop_assert_eq!(HostPattern::try_from(pattern.to_string()), Ok(pattern));
            }
        }
    }
}

//! Where calls may go. The author of a Canary chooses the URL, and sees part of the reply.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;

use super::Failure;

/// Cloud metadata services that are not link-local: AWS's and Google's over IPv6, and Alibaba's.
const METADATA_SERVICES: [IpAddr; 3] = [
    IpAddr::V6(Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V6(Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    IpAddr::V4(Ipv4Addr::new(100, 100, 100, 200)),
];
/// A NAT64 gateway sends these on to the IPv4 address in their last four bytes.
const NAT64_PREFIX: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

/// An allow-list. An empty one allows all that is not link-local.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Destinations(pub Vec<Allowed>);

/// A network, a host or the hosts under a domain, parsed as an entry of `--allowed-destinations`.
#[derive(Clone, Debug, PartialEq)]
pub enum Allowed {
    Network(IpNet),
    Host(String),
    /// With its leading dot.
    Subdomains(String),
}

impl FromStr for Allowed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_end_matches('.').to_ascii_lowercase();
        let address = || text.parse::<IpAddr>().map(IpNet::from);
        if let Ok(network) = text.parse().or_else(|_| address()) {
            return Ok(Self::Network(network));
        }
        let domain = text.strip_prefix("*.");
        let is_label = |label: &str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            !label.is_empty() && label.chars().all(is_plain)
        };
        let name = domain.unwrap_or(&text);
        let is_number = name.chars().all(|c| c.is_ascii_digit() || c == '.');
        if is_number || !name.split('.').all(is_label) {
            return Err(
                "write an address, a CIDR, a host name or *.domain, with no scheme or port",
            );
        }
        Ok(match domain {
            Some(domain) => Self::Subdomains(format!(".{domain}")),
            None => Self::Host(text),
        })
    }
}

impl Destinations {
    /// `host` is the URL's, if it is a name. `address` is unknown if only a proxy can resolve that.
    pub fn permit(&self, host: Option<&str>, address: Option<IpAddr>) -> Result<(), Failure> {
        let address = address.map(canonical);
        let host = host.map(|host| host.trim_end_matches('.').to_ascii_lowercase());
        let covers = |allowed: &&Allowed| match allowed {
            Allowed::Network(network) => address.is_some_and(|ip| network.contains(&ip)),
            Allowed::Host(name) => host.as_ref() == Some(name),
            Allowed::Subdomains(domain) => host.as_ref().is_some_and(|h| h.ends_with(domain)),
        };
        let mut covering = self.0.iter().filter(covers);
        if address.is_some_and(is_link_local) {
            // Neither a name nor 0.0.0.0/0 shows that the operator meant this.
            let is_meant = covering.any(
                |allowed| matches!(allowed, Allowed::Network(net) if is_link_local(net.network())),
            );
            return is_meant.then_some(()).ok_or(Failure::LinkLocal);
        }
        let is_allowed = self.0.is_empty() || covering.next().is_some();
        is_allowed.then_some(()).ok_or(Failure::NotAllowed)
    }
}

fn canonical(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(ip) if ip.segments().starts_with(&NAT64_PREFIX) => {
            let [.., a, b, c, d] = ip.octets();
            Ipv4Addr::new(a, b, c, d).into()
        }
        other => other.to_canonical(),
    }
}

fn is_link_local(address: IpAddr) -> bool {
    METADATA_SERVICES.contains(&address)
        || match address {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permit(list: &str, host: Option<&str>, address: &str) -> Result<(), Failure> {
        let list = list.split_terminator(',').map(|one| one.parse().unwrap());
        Destinations(list.collect()).permit(host, address.parse().ok())
    }

    #[test]
    fn link_local_is_refused_in_every_spelling() {
        for address in [
            "169.254.169.254",
            "169.254.0.1",
            "::ffff:169.254.169.254",
            "64:ff9b::a9fe:a9fe",
            "fe80::1",
            "fd00:ec2::254",
            "100.100.100.200",
        ] {
            for list in ["", "0.0.0.0/0,::/0", "*.example.com"] {
                let verdict = permit(list, Some("a.example.com"), address);
                assert_eq!(verdict, Err(Failure::LinkLocal), "{address} in {list}");
            }
        }
        assert_eq!(permit("169.254.20.0/24", None, "169.254.20.10"), Ok(()));
    }

    #[test]
    fn a_list_allows_only_what_it_names() {
        let list = "10.0.0.0/8, ::1,Hooks.Slack.com,*.svc.cluster.local.";
        for (host, address, is_allowed) in [
            (None, "10.1.2.3", true),
            (None, "::ffff:10.1.2.3", true),
            (None, "::1", true),
            (None, "127.0.0.1", false),
            (Some("other.test"), "10.1.2.3", true),
            (Some("hooks.slack.com."), "192.0.2.1", true),
            (Some("hooks.slack.com"), "", true),
            (Some("a.hooks.slack.com"), "192.0.2.1", false),
            (Some("a.b.svc.cluster.local"), "192.0.2.1", true),
            (Some("asvc.cluster.local"), "192.0.2.1", false),
            (Some("other.test"), "", false),
        ] {
            let verdict = permit(list, host, address);
            assert_eq!(verdict.is_ok(), is_allowed, "{host:?} {address}");
            assert_eq!(permit("", host, address), Ok(()));
        }
    }

    #[test]
    fn an_entry_that_could_never_match_is_refused() {
        for entry in [
            "",
            "*",
            "https://a",
            "a:80",
            "10.0.0.0/33",
            "10.0.0",
            "a.*.b",
        ] {
            assert!(entry.parse::<Allowed>().is_err(), "{entry}");
        }
    }
}

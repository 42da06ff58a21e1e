//! Sends one request, to an address that [`Destinations`] permits.

use std::net::SocketAddr;
use std::sync::Arc;

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use reqwest::{Certificate, ClientBuilder, Proxy};
use tokio::net::lookup_host;
use url::{Host, Url};

use super::{Destinations, Error, Failure};

pub(super) struct Transport {
    pub verifying: reqwest::Client,
    unverifying: reqwest::Client,
    guard: Guard,
    proxies: Matcher,
}

/// Which proxy a transport uses.
pub(super) enum Via {
    Environment,
    Proxy(Url),
    #[cfg(test)]
    Nothing,
}

/// Resolves names for the connection itself, so that none can change its address after the check.
#[derive(Clone)]
pub(super) struct Guard {
    destinations: Arc<Destinations>,
    /// The hosts of the operator's proxies.
    exempt: Arc<[String]>,
}

impl Transport {
    pub fn new(destinations: Arc<Destinations>, via: &Via) -> Result<Self, Error> {
        let (proxies, exempt) = match via {
            Via::Environment => (Matcher::from_env(), environments_proxy_hosts()),
            Via::Proxy(url) => (Matcher::builder().all(url.to_string()).build(), Vec::new()),
            #[cfg(test)]
            Via::Nothing => (Matcher::builder().build(), Vec::new()),
        };
        let guard = Guard {
            destinations,
            exempt: exempt.into(),
        };
        let common = || -> reqwest::Result<ClientBuilder> {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("serin/", env!("CARGO_PKG_VERSION")))
                .http1_only()
                .redirect(Policy::none())
                .dns_resolver(guard.clone())
                // Calls are an interval apart, about when servers close idle connections. Losing
                // that race would fail a check.
                .pool_max_idle_per_host(0);
            Ok(match via {
                Via::Environment => builder,
                Via::Proxy(url) => builder.proxy(Proxy::all(url.clone())?),
                #[cfg(test)]
                Via::Nothing => builder.no_proxy(),
            })
        };

        Ok(Self {
            verifying: common()?.tls_certs_merge(built_in_roots()?).build()?,
            unverifying: common()?.tls_danger_accept_invalid_certs(true).build()?,
            guard,
            proxies,
        })
    }

    pub fn destinations(&self) -> &Arc<Destinations> {
        &self.guard.destinations
    }

    /// The client that may send to this URL.
    pub async fn client_for(&self, url: &Url, verifies: bool) -> Result<&reqwest::Client, Failure> {
        self.admit(url).await?;
        Ok(if verifies {
            &self.verifying
        } else {
            &self.unverifying
        })
    }

    /// Checks what the resolver will not: an address, and a name that a proxy resolves.
    pub async fn admit(&self, url: &Url) -> Result<(), Failure> {
        let destinations = self.destinations();
        let name = match url.host().ok_or(Failure::BadUrl)? {
            Host::Ipv4(ip) => return destinations.permit(None, Some(ip.into())),
            Host::Ipv6(ip) => return destinations.permit(None, Some(ip.into())),
            Host::Domain(name) => name,
        };
        let uri = url
            .origin()
            .ascii_serialization()
            .parse()
            .map_err(|_| Failure::BadUrl)?;
        if self.proxies.intercept(&uri).is_none() && !self.guard.exempts(name) {
            return Ok(());
        }
        match lookup_host((name, 0)).await {
            Ok(mut found) => {
                found.try_for_each(|at| destinations.permit(Some(name), Some(at.ip())))
            }
            Err(_) => destinations.permit(Some(name), None),
        }
    }
}

pub(super) fn built_in_roots() -> reqwest::Result<Vec<Certificate>> {
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    roots.map(|root| Certificate::from_der(root)).collect()
}

fn environments_proxy_hosts() -> Vec<String> {
    let proxies = Matcher::from_env();
    let proxy_host = |probe| {
        let proxy = proxies.intercept(&http::Uri::from_static(probe))?;
        proxy.uri().host().map(str::to_ascii_lowercase)
    };
    let probes = ["http://serin.invalid", "https://serin.invalid"];
    probes.into_iter().filter_map(proxy_host).collect()
}

impl Guard {
    pub fn of(destinations: Arc<Destinations>) -> Self {
        Self {
            destinations,
            exempt: [].into(),
        }
    }

    fn exempts(&self, name: &str) -> bool {
        self.exempt.iter().any(|proxy| proxy == name)
    }

    pub async fn permitted(self, name: &str) -> Result<Vec<SocketAddr>, Failure> {
        let found = lookup_host((name, 0)).await;
        let (mut permitted, mut refusal) = (Vec::new(), Failure::Unresolved);
        for address in found.map_err(|_| Failure::Unresolved)? {
            match self.destinations.permit(Some(name), Some(address.ip())) {
                Err(why) if !self.exempts(name) => refusal = why,
                _ => permitted.push(address),
            }
        }
        (!permitted.is_empty()).then_some(permitted).ok_or(refusal)
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let permitted = guard.permitted(name.as_str()).await?;
            Ok(Box::new(permitted.into_iter()) as Addrs)
        })
    }
}

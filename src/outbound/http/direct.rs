//! Clients for the tester's traffic. They keep their connections, use no proxy, and reach only what
//! [`Destinations`] permits.

use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::ClientBuilder;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use url::{Host, Url};

use super::transport::{Guard, built_in_roots};
use super::{Destinations, Failure};

const MAX_REDIRECTS: usize = 10;

#[derive(Clone)]
pub struct Direct {
    pub destinations: Arc<Destinations>,
    /// Where a name without a dot is sought if the tester's own namespace does not have it.
    pub namespace: String,
    /// A name, and the host to connect to in its place.
    pub alias: Option<(String, String)>,
}

impl Direct {
    pub async fn admit(&self, url: &Url) -> Result<(), Failure> {
        match url.domain() {
            Some(name) => self.clone().addresses(name.into()).await.map(drop),
            None => self.admit_address(url),
        }
    }

    /// A name is checked when it is resolved.
    fn admit_address(&self, url: &Url) -> Result<(), Failure> {
        match url.host().ok_or(Failure::BadUrl)? {
            Host::Ipv4(ip) => self.destinations.permit(None, Some(ip.into())),
            Host::Ipv6(ip) => self.destinations.permit(None, Some(ip.into())),
            Host::Domain(_) => Ok(()),
        }
    }

    /// For requests that begin at `url`.
    pub fn client(
        self,
        url: &Url,
        follows_redirects: bool,
        verifies: bool,
    ) -> Result<ClientBuilder, Failure> {
        self.admit_address(url)?;
        let direct = self.clone();
        let redirects = Policy::custom(move |next| match direct.admit_address(next.url()) {
            _ if !follows_redirects => next.stop(),
            _ if next.previous().len() > MAX_REDIRECTS => next.error(Failure::TooManyRedirects),
            Ok(()) => next.follow(),
            Err(refusal) => next.error(refusal),
        });
        let builder = reqwest::Client::builder()
            .user_agent(concat!("serin-tester/", env!("CARGO_PKG_VERSION")))
            .no_proxy()
            .referer(false)
            .redirect(redirects)
            .dns_resolver(self);
        Ok(match verifies {
            // Loading the roots takes milliseconds and megabytes.
            true if url.scheme() == "http" && !follows_redirects => builder.tls_certs_only([]),
            true => builder.tls_certs_merge(built_in_roots()?),
            false => builder.tls_danger_accept_invalid_certs(true),
        })
    }

    async fn addresses(self, name: String) -> Result<Vec<SocketAddr>, Failure> {
        let name = self
            .alias
            .filter(|(alias, _)| *alias == name)
            .map_or(name, |(_, host)| host);
        let guard = Guard::of(self.destinations);
        match guard.clone().permitted(&name).await {
            Err(Failure::Unresolved) if !name.contains('.') => {
                guard.permitted(&format!("{name}.{}", self.namespace)).await
            }
            found => found,
        }
    }
}

impl Resolve for Direct {
    fn resolve(&self, name: Name) -> Resolving {
        let found = self.clone().addresses(name.as_str().into());
        Box::pin(async move { Ok(Box::new(found.await?.into_iter()) as Addrs) })
    }
}

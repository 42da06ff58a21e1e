//! Reaches a Prometheus from where the command runs, which is usually outside its cluster.

use std::time::Duration;

use futures::AsyncReadExt;
use tokio::time::timeout;
use url::{Url, form_urlencoded};

use crate::cli::check::Lookup;
use crate::object::Kind;
use crate::outbound::http::{self, MAX_BODY_BYTES, Reply};
use crate::outbound::metrics::prometheus::{self, Row};
use crate::query::Backend;
use crate::text::excerpt;

const PROXY_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Server {
    Direct(http::Client, Box<Backend>),
    /// Through the API server's proxy to a Service, under this path.
    Proxied(kube::Client, String),
}

impl Server {
    /// A host without dots is a Service in `home`, the controller's namespace.
    pub async fn through_cluster(
        lookup: &Lookup<'_>,
        address: &Url,
        home: Option<&str>,
    ) -> Option<Self> {
        let parts: Vec<_> = address.domain()?.split('.').collect();
        let (name, namespace) = match parts[..] {
            [name] => (name, home?),
            [name, namespace] | [name, namespace, "svc", ..] => (name, namespace),
            _ => return None,
        };
        // The proxy would pass neither on.
        (address.query().is_none() && address.username().is_empty()).then_some(())?;
        lookup.live(Kind::SERVICE, namespace, name).await.ok()??;
        let scheme = address.scheme();
        let port = address.port_or_known_default()?;
        let prefix = address.path().trim_end_matches('/');
        let path = format!(
            "/api/v1/namespaces/{namespace}/services/{scheme}:{name}:{port}/proxy{prefix}/api/v1/query"
        );
        Some(Self::Proxied(lookup.client.clone()?, path))
    }

    pub async fn rows(&self, query: &str) -> Result<Vec<Row>, String> {
        let rows = match self {
            Self::Direct(client, backend) => prometheus::rows(client, backend, query, None).await,
            Self::Proxied(client, path) => {
                let body = timeout(PROXY_LIMIT, proxied(client, path, query)).await;
                let body = body.map_err(|_| "no answer through the API server in time")?;
                prometheus::read_rows(&Reply::of(
                    body.map_err(|error| excerpt(&error.to_string(), 300))?,
                ))
            }
        };
        rows.map_err(|error| error.to_string())
    }
}

async fn proxied(client: &kube::Client, path: &str, query: &str) -> anyhow::Result<Vec<u8>> {
    let parameters = form_urlencoded::Serializer::new(String::new())
        .append_pair("query", query)
        .finish();
    let request = ::http::Request::get(format!("{path}?{parameters}")).body(Vec::new())?;
    let (stream, mut body) = (client.request_stream(request).await?, Vec::new());
    Box::pin(stream.take(MAX_BODY_BYTES as u64))
        .read_to_end(&mut body)
        .await?;
    Ok(body)
}

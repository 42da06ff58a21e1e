//! Sends a request to a backend, with its headers and within its limits.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};

use crate::outbound::http::{Client, Failure, Purpose, Reply, Terms};
use crate::outbound::{CallError, cloud};
use crate::query::Backend;

impl Backend {
    /// `path` goes below the address's own, and may have a query.
    pub(super) fn request(
        &self,
        client: &Client,
        method: Method,
        path: &str,
    ) -> Result<RequestBuilder, String> {
        let url = self.url(path)?;
        Ok(client.request(method, url).headers(self.headers.clone()))
    }

    pub(super) async fn send(
        &self,
        client: &Client,
        mut request: RequestBuilder,
        limit: Duration,
    ) -> Result<Reply, CallError> {
        if let Some(login) = &self.login {
            let (sender, built) = request.build_split();
            let mut built = built.map_err(Failure::from)?;
            Box::pin(cloud::authorize(client, login, &mut built)).await?;
            request = RequestBuilder::from_parts(sender, built);
        }
        Ok(client.exchange(request, self.terms(limit)).await?)
    }

    pub(super) fn terms(&self, limit: Duration) -> Terms {
        Terms {
            limit,
            purpose: Purpose::Query,
            skip_tls_verification: self.skip_tls_verification,
        }
    }

    pub(super) async fn get(
        &self,
        client: &Client,
        path: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Reply, CallError> {
        let request = self.request(client, Method::GET, path)?.query(parameters);
        self.send(client, request, super::QUERY_TIMEOUT).await
    }
}

//! Sends a request to a backend, with its headers and within its limits.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};

use crate::outbound::CallError;
use crate::outbound::http::{Client, Purpose, Reply, Terms};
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
        request: RequestBuilder,
        limit: Duration,
    ) -> Result<Reply, CallError> {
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

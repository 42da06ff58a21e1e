//! Sends one request, as often as asked.

use std::time::Duration;

use reqwest::header::{HOST, HeaderMap};
use reqwest::{Client, Request, StatusCode};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use crate::messages::{SERVICE_LAG, describe_refusal};
use crate::outbound::hooks::relayed;
use crate::outbound::http::{Direct, Failure};
use crate::tester::order::Target;
use crate::text::excerpt;

/// Of a single response. Load keeps less.
pub const MAX_BODY_BYTES: usize = 1 << 20;

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

pub struct Sender {
    created: Instant,
    client: Client,
    request: Request,
    timeout: Duration,
}

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Sender {
    pub fn new(target: &Target, mut direct: Direct) -> Result<Self, Failure> {
        let mut url = target.url.clone();
        // TLS and HTTP/2 take the server's name from the URL, so the Host header's goes there.
        let host = target
            .headers
            .get(HOST)
            .and_then(|host| Url::parse(&format!("https://{}", host.to_str().ok()?)).ok());
        if let Some(name) = host
            .as_ref()
            .and_then(Url::domain)
            .filter(|_| url.scheme() == "https" && !target.verifies_tls)
        {
            direct.alias = url
                .host_str()
                .map(|real| (name.into(), real.trim_matches(['[', ']']).into()));
            url.set_host(Some(name)).map_err(|_| Failure::BadUrl)?;
        }
        let mut builder = direct.client(&url, target.follows_redirects, target.verifies_tls)?;
        if !target.offers_http2 {
            builder = builder.http1_only();
        }
        if let Some(limit) = target.connect_timeout {
            builder = builder.connect_timeout(limit);
        }
        if !target.keeps_connections {
            builder = builder.pool_max_idle_per_host(0);
        }
        let client = builder.build()?;
        let mut request = client
            .request(target.method.clone(), url)
            .headers(target.headers.clone())
            .build()?;
        *request.body_mut() = target.body.clone().map(Into::into);
        relayed::mark(&mut request);
        Ok(Self {
            created: Instant::now(),
            client,
            request,
            timeout: target.timeout,
        })
    }

    /// Reads the whole body, and keeps its first `keep` bytes.
    pub async fn send(&self, keep: usize) -> Result<Response, Failure> {
        let exchange = async {
            let mut response = self.connect_and_send().await?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await? {
                body.extend_from_slice(&chunk[..chunk.len().min(keep - body.len())]);
            }
            Ok(Response {
                status: response.status(),
                headers: std::mem::take(response.headers_mut()),
                body,
            })
        };
        timeout(self.timeout, exchange)
            .await
            .unwrap_or(Err(Failure::NoAnswer(self.timeout)))
    }

    /// A request that found no connection was not sent, so trying it again is safe.
    async fn connect_and_send(&self) -> Result<reqwest::Response, Failure> {
        loop {
            let is_early = self.created.elapsed() < SERVICE_LAG;
            let request = self.request.try_clone().ok_or(Failure::BadUrl)?;
            match self.client.execute(request).await.map_err(Failure::from) {
                Err(Failure::Refused | Failure::CannotConnect) if is_early => {
                    sleep(RECONNECT_PAUSE).await
                }
                sent => return sent,
            }
        }
    }
}

pub fn cause(failure: Failure) -> String {
    match failure {
        Failure::NotAllowed => {
            "not called: the tester's --allowed-destinations does not list it".into()
        }
        _ => failure.to_string(),
    }
}

pub async fn send_once(target: &Target, direct: Direct) -> Result<Response, String> {
    let sender = Sender::new(target, direct).map_err(cause)?;
    sender.send(MAX_BODY_BYTES).await.map_err(cause)
}

/// `path` goes below the server's own.
pub async fn ask_json<T: DeserializeOwned>(
    server: &Target,
    path: &str,
    direct: &Direct,
) -> Result<T, String> {
    let url = format!("{}/{path}", server.url.as_str().trim_end_matches('/'));
    let target = Target {
        url: url.parse().map_err(|_| cause(Failure::BadUrl))?,
        ..server.clone()
    };
    let Response { status, body, .. } = send_once(&target, direct.clone()).await?;
    let answer = serde_json::from_slice(&body)
        .ok()
        .filter(|_| status.is_success());
    answer.ok_or_else(|| {
        describe_refusal(
            status.as_u16(),
            &excerpt(&String::from_utf8_lossy(&body), 200),
        )
    })
}

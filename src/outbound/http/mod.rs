//! The one outbound HTTP client. Every exchange is bounded in time, size and destination.

mod destinations;
mod direct;
mod failure;
mod limits;
mod pacing;
mod quoting;
mod redirect;
#[cfg(test)]
pub(crate) mod test_server;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Method, Request, RequestBuilder, Response, StatusCode};
use tokio::time::timeout;
use url::Url;

pub use self::destinations::{Allowed, Destinations};
pub(crate) use self::direct::Direct;
pub use self::failure::Failure;
use self::limits::{Caller, Holding, Limits};
use self::pacing::Pacing;
pub(crate) use self::quoting::Heard;
use self::quoting::Quoting;
use self::transport::{Transport, Via};
use super::cloud::Identity;
use crate::messages::Answer;
use crate::time::Timestamp;

pub const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
/// More than is cleaned, so that the cleaning knows when a body was cut.
const QUOTED_BODY_BYTES: usize = 8192;

#[derive(Debug, thiserror::Error)]
#[error("cannot build the HTTP client")]
pub struct Error(#[from] reqwest::Error);

/// Cheap to clone. Clones share their limits.
#[derive(Clone)]
pub struct Client {
    transport: Arc<Transport>,
    limits: Arc<Limits>,
    caller: Arc<Caller>,
    quoting: Quoting,
    pub(crate) pacing: Arc<Pacing>,
    pub(super) identity: Arc<Identity>,
}

/// How one exchange is made.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// Covers redirects and the body.
    pub limit: Duration,
    pub purpose: Purpose,
    pub skip_tls_verification: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Any part of the URL may be a credential, and the body is only quoted.
    Webhook,
    Query,
}

#[derive(Default)]
pub(crate) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    quoting: Quoting,
    holding: Holding,
}

impl Client {
    /// Trusts the system's roots and a built-in copy of Mozilla's, so an image needs none.
    /// Honours the proxy variables.
    pub fn new() -> Result<Self, Error> {
        Self::restricted_to(Destinations::default())
    }

    pub fn restricted_to(destinations: Destinations) -> Result<Self, Error> {
        Self::build(destinations, &Via::Environment)
    }

    fn build(destinations: Destinations, via: &Via) -> Result<Self, Error> {
        Ok(Self {
            transport: Transport::new(destinations.into(), via)?.into(),
            limits: Arc::default(),
            caller: Arc::default(),
            quoting: Quoting::default(),
            pacing: Arc::default(),
            identity: Arc::default(),
        })
    }

    /// Its queries may use the controller's own identity in a cloud.
    pub(crate) fn lending(self, identity: Identity) -> Self {
        Self {
            identity: identity.into(),
            ..self
        }
    }

    /// Its calls count against this namespace's share.
    pub fn for_namespace(&self, namespace: &str) -> Self {
        self.for_canary(namespace, "")
    }

    /// Its calls count against this Canary's share, and its namespace's.
    pub(crate) fn for_canary(&self, namespace: &str, canary: &str) -> Self {
        let caller = Caller {
            namespace: namespace.into(),
            canary: canary.into(),
        };
        Self {
            caller: caller.into(),
            ..self.clone()
        }
    }

    /// What its calls' results would quote is kept in `heard` instead.
    pub(crate) fn quoting_through(self, heard: &Heard) -> Self {
        Self {
            quoting: Quoting::through(heard.clone()),
            ..self
        }
    }

    /// For a server's words that came without a [`Reply`].
    pub(crate) fn quote(&self, said: &str) -> String {
        self.quoting.quote(said)
    }

    /// The proxy is a destination like any other.
    pub(crate) async fn through(&self, proxy: &Url) -> Result<Self, Failure> {
        self.transport.admit(proxy).await?;
        let destinations = Arc::clone(self.transport.destinations());
        let via = Via::Proxy(proxy.clone());
        // Loading the roots blocks.
        let built = tokio::task::spawn_blocking(move || Transport::new(destinations, &via)).await;
        let transport = built.ok().and_then(Result::ok).ok_or(Failure::BadUrl)?;
        Ok(Self {
            transport: transport.into(),
            ..self.clone()
        })
    }

    /// Moves the URL's credentials into an Authorization header. Send it with [`Self::exchange`].
    pub(crate) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.transport.verifying.request(method, url)
    }

    /// A 2xx counts only once its body is complete. Any other status is an answer by itself, and
    /// comes with as much of its body as arrived.
    pub(crate) async fn exchange(
        &self,
        request: RequestBuilder,
        terms: Terms,
    ) -> Result<Reply, Failure> {
        let send =
            |client: reqwest::Client, request| async move { Ok(client.execute(request).await?) };
        self.exchange_through(send, request, terms).await
    }

    /// A query for a library that builds the request and reads the response itself.
    pub(crate) async fn relay<B: Into<reqwest::Body>>(
        &self,
        request: http::Request<B>,
        limit: Duration,
    ) -> Result<http::Response<Vec<u8>>, Failure> {
        let (head, body) = request.into_parts();
        let url = head.uri.to_string().parse().map_err(|_| Failure::BadUrl)?;
        let request = self
            .request(head.method, url)
            .headers(head.headers)
            .body(body);
        let terms = Terms {
            limit,
            purpose: Purpose::Query,
            skip_tls_verification: false,
        };
        let reply = self.exchange(request, terms).await?;
        let mut response = http::Response::new(reply.body);
        (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
        Ok(response)
    }

    /// Like [`Self::exchange`], for a library that sends the request itself. `send` gets a client that keeps to the
    /// allowed destinations. The limits, the redirects and the body are dealt with here.
    pub(crate) async fn exchange_through<F: Future<Output = Result<Response, Failure>>>(
        &self,
        send: impl FnOnce(reqwest::Client, Request) -> F,
        request: RequestBuilder,
        terms: Terms,
    ) -> Result<Reply, Failure> {
        let mut request = request.build()?;
        if terms.purpose == Purpose::Query {
            super::hooks::relayed::mark(&mut request);
        }
        let quoting = self
            .quoting
            .of_reply_to(&request, terms.purpose == Purpose::Webhook);
        let mut begun = None;
        let finished = timeout(terms.limit, async {
            let _permits = self
                .limits
                .admit(request.url(), &self.caller, terms.limit)
                .await?;
            let verifies = !terms.skip_tls_verification;
            let client = self.transport.client_for(request.url(), verifies).await?;
            let first = send(client.clone(), redirect::copy(&request)?).await?;
            let mut response = redirect::follow(&self.transport, request, first, verifies).await?;
            let reply = begun.insert(Reply {
                status: response.status(),
                headers: std::mem::take(response.headers_mut()),
                quoting,
                ..Reply::default()
            });
            self.read_body(response, reply, terms.purpose).await
        })
        .await;
        match (begun, finished) {
            (Some(reply), Ok(Ok(()))) => Ok(reply),
            (Some(reply), _) if !reply.status.is_success() => Ok(reply),
            (_, Ok(Err(failure))) => Err(failure),
            (Some(_), _) => Err(Failure::Unfinished(terms.limit)),
            (None, _) => Err(Failure::NoAnswer(terms.limit)),
        }
    }

    async fn read_body(
        &self,
        mut response: Response,
        reply: &mut Reply,
        purpose: Purpose,
    ) -> Result<(), Failure> {
        let keep = match purpose {
            Purpose::Webhook => QUOTED_BODY_BYTES,
            Purpose::Query => MAX_BODY_BYTES,
        };
        let mut length = 0;
        while let Some(chunk) = response.chunk().await.map_err(|_| Failure::Closed)? {
            let kept = reply.body.len();
            let more = chunk.len().min(keep - kept);
            self.limits.grow(&mut reply.holding, kept, more)?;
            reply.body.extend_from_slice(&chunk[..more]);
            length += chunk.len();
            if length > MAX_BODY_BYTES {
                return Err(Failure::TooLarge);
            }
        }
        Ok(())
    }
}

impl Reply {
    /// A 200 that came another way.
    pub fn of(body: impl Into<Vec<u8>>) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }

    /// How long a 429 or a 503 asks the client to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        let value = self
            .headers
            .get(RETRY_AFTER)
            .filter(|_| matches!(self.status.as_u16(), 429 | 503));
        pacing::parse_retry_after(value?.to_str().ok()?, Timestamp::now())
    }

    /// The server's words, fit for status.
    pub fn quote(&self, said: &str) -> String {
        self.quoting.quote(said)
    }

    /// The answer of a hook or a chat that did not accept the call.
    pub fn refusal(&self) -> Answer {
        Answer::Refused {
            status: self.status.as_u16(),
            body: self.quoted_body(),
        }
    }

    pub fn quoted_body(&self) -> String {
        if self.status.is_redirection() {
            // Its body is a URL.
            return "only 307 and 308 redirects are followed".into();
        }
        let start = &self.body[..self.body.len().min(QUOTED_BODY_BYTES)];
        self.quote(&String::from_utf8_lossy(start))
    }
}

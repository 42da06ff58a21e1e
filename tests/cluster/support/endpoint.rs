//! A user's webhook receiver, or a proxy in front of Prometheus.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Approve,
    /// Approves the next call, and refuses those after it.
    ApproveOnce,
    Refuse,
    Unavailable,
    Hang,
    /// Status 200, and a body that never ends.
    Trickle,
    /// Status 200, and bytes as fast as they are read.
    Flood,
    /// Nothing listens at the URL.
    Gone,
    /// Whatever the lab's Prometheus says.
    Prometheus,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// The hook's type, for a URL from [`Endpoint::hook`].
    pub kind: String,
    pub at: Timestamp,
    pub headers: HeaderMap,
    pub payload: Value,
}

struct Shared {
    reply: Mutex<Reply>,
    calls: Mutex<Vec<Call>>,
}

pub struct Endpoint {
    pub url: String,
    shared: Arc<Shared>,
}

impl Endpoint {
    pub async fn new(reply: Reply) -> Self {
        let shared = Arc::new(Shared {
            reply: reply.into(),
            calls: Mutex::default(),
        });
        if reply == Reply::Gone {
            // Below the range of ports that other endpoints are given.
            let url = format!("http://{NODE}:1");
            return Self { url, shared };
        }
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let url = format!("http://{}", serve_in_background(NODE, router).await);
        Self { url, shared }
    }

    pub fn reply(&self, reply: Reply) {
        *self.shared.reply.lock() = reply;
    }

    /// An entry for `analysis.webhooks`, named `test`.
    pub fn hook(&self, kind: &str) -> Value {
        json!({ "name": "test", "type": kind, "url": format!("{}/{kind}", self.url) })
    }

    pub fn hook_with(&self, kind: &str, settings: Value) -> Value {
        merged(self.hook(kind), settings)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().clone()
    }

    /// Waits until there have been `count` calls in all.
    pub async fn called(&self, count: usize) -> Vec<Call> {
        let enough = async || Some(self.calls()).filter(|calls| calls.len() >= count);
        found(&format!("{count} calls"), enough).await
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    shared.calls.lock().push(Call {
        kind: uri.path().trim_start_matches('/').to_owned(),
        at: Timestamp::now(),
        headers: headers.clone(),
        payload: serde_json::from_str(&body).unwrap_or_default(),
    });
    let reply = *shared.reply.lock();
    match reply {
        Reply::Approve => StatusCode::OK.into_response(),
        Reply::ApproveOnce => {
            *shared.reply.lock() = Reply::Refuse;
            StatusCode::OK.into_response()
        }
        Reply::Refuse => (StatusCode::FORBIDDEN, "not approved").into_response(),
        Reply::Unavailable => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        Reply::Hang | Reply::Gone => std::future::pending().await,
        Reply::Trickle => Response::new(Body::from_stream(futures::stream::unfold((), trickle))),
        Reply::Flood => {
            let chunk = Ok::<_, Infallible>(&[b'.'; 1 << 16][..]);
            Response::new(Body::from_stream(futures::stream::repeat(chunk)))
        }
        Reply::Prometheus => {
            let request = http_client().request(method, format!("{PROMETHEUS}{uri}"));
            let answer = request.headers(headers).body(body).send().await.unwrap();
            http::Response::from(answer).into_response()
        }
    }
}

async fn trickle((): ()) -> Option<(Result<&'static str, Infallible>, ())> {
    tokio::time::sleep(Duration::from_millis(200)).await;
    Some((Ok("."), ()))
}

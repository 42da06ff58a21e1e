//! Stands between a controller and the lab's API server, and misbehaves on demand.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::*;

pub const API_SERVER: &str = "https://10.200.0.1:6443";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    /// A third of the requests get 429.
    Throttling,
    /// A third of the writes get 409.
    Conflicts,
    /// A third of the writes take effect, and get 500.
    LostAnswers,
    /// Every watch ends with 410.
    ExpiredWatches,
    /// Every watch is cut, and every request gets 502.
    Outage,
    /// Nothing is answered.
    Silence,
    /// Writes to this resource are not answered.
    Hanging(&'static str),
    /// Requests for this resource get 500.
    Failing(&'static str),
}

struct Shared {
    fault: watch::Sender<Fault>,
    dice: Mutex<Dice>,
    requests: Mutex<Vec<(Timestamp, String)>>,
    client: reqwest::Client,
    token: String,
}

pub struct Proxy {
    pub kubeconfig: String,
    shared: Arc<Shared>,
}

impl Proxy {
    pub async fn new(seed: u64) -> Self {
        let client = reqwest::Client::builder().tls_danger_accept_invalid_certs(true);
        let tokens = std::fs::read_to_string(lab_file("tokens.csv")).unwrap();
        let shared = Arc::new(Shared {
            fault: watch::Sender::new(Fault::None),
            dice: Dice(seed).into(),
            requests: Mutex::default(),
            client: client.build().unwrap(),
            token: tokens.split(',').next().unwrap().into(),
        });
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let address = serve_in_background("127.0.0.1", router).await;
        let kubeconfig = write_kubeconfig(
            &address.port().to_string(),
            &format!("http://{address}"),
            None,
        );
        Self { kubeconfig, shared }
    }

    pub fn flag(&self) -> String {
        format!("--kubeconfig={}", self.kubeconfig)
    }

    pub fn set(&self, fault: Fault) {
        self.shared.fault.send_replace(fault);
    }

    /// The method and path of each request that arrived after `since`, but for the Lease's and for
    /// questions about permissions.
    pub fn requests(&self, since: Timestamp) -> Vec<String> {
        let requests = self.shared.requests.lock();
        let later = requests.iter().filter(|(at, line)| {
            *at > since && !line.contains("/leases") && !line.contains("accessreviews")
        });
        later.map(|(_, line)| line.clone()).collect()
    }

    pub fn writes(&self, since: Timestamp) -> Vec<String> {
        let requests = self.requests(since).into_iter();
        requests.filter(|line| !line.starts_with("GET")).collect()
    }
}

fn status(code: u16, reason: &str) -> Value {
    json!({ "kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason, "message": "injected" })
}

fn refusal(code: u16, reason: &str) -> Response {
    (
        StatusCode::from_u16(code).unwrap(),
        status(code, reason).to_string(),
    )
        .into_response()
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response {
    shared
        .requests
        .lock()
        .push((Timestamp::now(), format!("{method} {uri}")));
    let (faults, is_write) = (shared.fault.subscribe(), method != Method::GET);
    let (fault, is_hit) = (*faults.borrow(), shared.dice.lock().below(3) == 0);
    match fault {
        Fault::Throttling if is_hit => {
            return ([("retry-after", "1")], refusal(429, "TooManyRequests")).into_response();
        }
        Fault::Conflicts if is_hit && is_write => return refusal(409, "Conflict"),
        Fault::Outage => return refusal(502, "BadGateway"),
        Fault::Silence => std::future::pending().await,
        Fault::Failing(resource) if uri.path().contains(resource) => {
            return refusal(500, "InternalError");
        }
        Fault::Hanging(resource) if is_write && uri.path().contains(resource) => {
            std::future::pending().await
        }
        _ => {}
    }
    headers.remove("host");
    let request = shared.client.request(method, format!("{API_SERVER}{uri}"));
    let sent = request
        .headers(headers)
        .bearer_auth(&shared.token)
        .body(body)
        .send();
    match sent.await {
        Err(_) => refusal(502, "BadGateway"),
        Ok(_) if fault == Fault::LostAnswers && is_hit && is_write => refusal(500, "InternalError"),
        Ok(events) if events.status() == 200 && uri.to_string().contains("watch=true") => {
            Response::new(Body::from_stream(futures::stream::unfold(
                Some((events, faults)),
                relay,
            )))
        }
        Ok(answer) => http::Response::from(answer).into_response(),
    }
}

type Watching = Option<(reqwest::Response, watch::Receiver<Fault>)>;

async fn relay(watching: Watching) -> Option<(reqwest::Result<Bytes>, Watching)> {
    let (mut events, mut faults) = watching?;
    let ends_watches = |fault: &Fault| {
        matches!(
            fault,
            Fault::ExpiredWatches | Fault::Outage | Fault::Silence
        )
    };
    let fault = tokio::select! {
        chunk = events.chunk() => Err(chunk),
        fault = faults.wait_for(ends_watches) => Ok(*fault.ok()?),
    };
    match fault {
        Err(chunk) => Some((chunk.transpose()?, Some((events, faults)))),
        Ok(Fault::ExpiredWatches) => {
            let event = json!({ "type": "ERROR", "object": status(410, "Expired") });
            Some((Ok(format!("{event}\n").into()), None))
        }
        Ok(_) => None,
    }
}

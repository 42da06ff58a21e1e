//! The tester's HTTP interface. As in Flagger's, any method will do.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::middleware::map_request;
use axum::routing::any;
use tokio::time::timeout;
use tracing::{info, warn};

use super::Tester;
use super::call::{Call, Refusal};
use super::gates::Switch;
use super::order::Order;
use super::rollouts::RolloutState;
use crate::outbound::hooks::relayed;
use crate::time::Timestamp;

const MAX_BODY_BYTES: usize = 256 << 10;
const BODY_LIMIT: Duration = Duration::from_secs(10);

type Shared = State<Arc<Tester>>;

pub fn router(tester: Arc<Tester>) -> Router {
    let mut router = Router::new()
        .route("/healthz", any(async || "OK"))
        .route(
            "/metrics",
            any(async |State(tester): Shared| tester.tasks.metrics()),
        )
        .route("/gate/approve", any(async || "OK"))
        .route("/gate/halt", any(async || Refusal::forbidden("Forbidden")));
    for (name, switch) in [("gate", Switch::Gate), ("rollback", Switch::Rollback)] {
        router = router
            .route(
                &format!("/{name}/check"),
                any(move |tester, call| check(tester, call, switch)),
            )
            .route(
                &format!("/{name}/open"),
                any(move |tester, call| open(tester, call, switch)),
            )
            .route(
                &format!("/{name}/close"),
                any(move |tester, call| close(tester, call, switch)),
            );
    }
    let router = router.fallback(run).layer(map_request(refuse_relayed));
    router.with_state(tester)
}

async fn refuse_relayed(request: Request) -> Result<Request, Refusal> {
    if relayed::is_marked(request.headers()) {
        Err(Refusal::forbidden(
            "a task or a query may not call the tester; make this address the url of a hook",
        ))
    } else {
        Ok(request)
    }
}

impl FromRequest<Arc<Tester>> for Call {
    type Rejection = Refusal;

    async fn from_request(request: Request, tester: &Arc<Tester>) -> Result<Self, Refusal> {
        let (head, body) = request.into_parts();
        let Ok(Ok(body)) = timeout(BODY_LIMIT, to_bytes(body, MAX_BODY_BYTES)).await else {
            let problem = format!(
                "the body is over {} KiB, or did not arrive in time",
                MAX_BODY_BYTES >> 10
            );
            return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, problem));
        };
        let path = head.uri.path_and_query().map_or("/", |it| it.as_str());
        let credentials = &tester.options.credentials;
        if !credentials.accept(&head.headers, path, &body, Timestamp::now()) {
            let problem = "the tester's token or signature is missing, wrong or over five minutes old; give the hook a secretRef with the tester's credentials";
            return Err(Refusal(StatusCode::UNAUTHORIZED, problem.into()));
        }
        let call = Self::read(&body)?;
        match &tester.options.namespaces {
            Some(allowed) if !allowed.is_match(&call.canary.namespace) => {
                Err(Refusal::forbidden("Forbidden"))
            }
            _ => Ok(call),
        }
    }
}

async fn check(State(tester): Shared, call: Call, switch: Switch) -> Result<&'static str, Refusal> {
    let is_closed = tester.gates.lock().is_closed(switch, &call);
    let rollout_state = if is_closed {
        RolloutState::Unknown(String::new())
    } else {
        tester.rollouts.rollout_state(&call.canary).await
    };
    let is_open = tester.gates.lock().is_open(switch, &call, &rollout_state);
    is_open
        .then_some("Approved")
        .ok_or(Refusal::forbidden("Forbidden"))
}

async fn open(State(tester): Shared, call: Call, switch: Switch) -> Result<StatusCode, Refusal> {
    let rollout_state = tester.rollouts.rollout_state(&call.canary).await;
    let opened = tester.gates.lock().open(switch, &call, &rollout_state);
    opened.map_err(|why| Refusal(StatusCode::CONFLICT, why.into()))?;
    info!(
        namespace = call.canary.namespace,
        canary = call.canary.name,
        revision = call.revision,
        attempt = call.attempt,
        ?rollout_state,
        ?switch,
        "opened"
    );
    Ok(StatusCode::ACCEPTED)
}

async fn close(State(tester): Shared, call: Call, switch: Switch) -> StatusCode {
    info!(
        namespace = call.canary.namespace,
        canary = call.canary.name,
        ?switch,
        "closed"
    );
    tester.gates.lock().close(switch, &call);
    StatusCode::ACCEPTED
}

async fn run(State(tester): Shared, call: Call) -> Result<(StatusCode, String), Refusal> {
    let started = async {
        let order = Order::of(&call, tester.options.allow_shell)?;
        tester.tasks.run(&call, order).await
    };
    started.await.inspect_err(|Refusal(status, why)| {
        let why = why.lines().next();
        warn!(
            namespace = call.canary.namespace,
            canary = call.canary.name,
            status = status.as_u16(),
            why,
            "a call did not pass"
        );
    })
}

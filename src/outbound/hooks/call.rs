//! Sends a payload and reads the verdict.

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderName};
use url::Position;

use super::Credentials;
use super::retry::{self, Attempt, Retry};
use super::task::Task;
use crate::messages::{Answer, Endpoint, OwnTrouble, Payload};
use crate::outbound::CallError;
use crate::outbound::http::{Client, Failure, Purpose, Reply, Terms};
use crate::time::Timestamp;

/// On an answer that does not pass, it says that the endpoint could not judge the release.
pub const UNDECIDED: HeaderName = HeaderName::from_static("x-serin-undecided");

/// Calls a hook, with its retries, within `Endpoint::longest_call`. Dropping it ends the call.
pub async fn call(
    client: &Client,
    endpoint: &Endpoint,
    payload: &Payload,
    credentials: &Credentials,
) -> Result<Answer, OwnTrouble> {
    let body = serde_json::to_vec(payload).unwrap_or_default();
    let terms = Terms {
        limit: endpoint.timeout,
        purpose: Purpose::Webhook,
        skip_tls_verification: endpoint.skip_tls_verification,
    };
    let task = Task::of(payload);
    let path = &endpoint.url[Position::BeforePath..Position::AfterQuery];
    let attempt = || async {
        let request = client
            .request(Method::POST, endpoint.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .headers(credentials.headers_for(path, &body, Timestamp::now()))
            .body(body.clone());
        match client.exchange(request, terms).await {
            Ok(reply) => answered(&reply, task),
            Err(failure) => failed(failure, task),
        }
    };
    retry::run(endpoint.retries, attempt).await
}

fn answered(reply: &Reply, task: Option<Task>) -> Attempt {
    let status = reply.status.as_u16();
    let answer = match status {
        200..=202 => Answer::Passed,
        _ => reply.refusal(),
    };
    let retry = if answer.is_transient() {
        Retry::asked_by(reply)
    } else {
        Retry::Never
    };
    let is_undecided = reply.headers.contains_key(UNDECIDED)
        || task.is_some_and(|task| task.is_unheard_with(status));
    let answer = if is_undecided && answer != Answer::Passed {
        Err(OwnTrouble(answer.to_string()))
    } else {
        Ok(answer)
    };
    Attempt { answer, retry }
}

fn failed(failure: Failure, task: Option<Task>) -> Attempt {
    let error = if task.is_some_and(|task| task.is_unheard_after(failure)) {
        CallError::own(format!("the tester is not available: {failure}"))
    } else {
        CallError::from(failure)
    };
    Attempt {
        answer: error.into_answer(),
        retry: if failure.is_worth_retrying() {
            Retry::AfterBackoff
        } else {
            Retry::Never
        },
    }
}

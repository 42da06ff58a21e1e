//! Sends a payload and reads the verdict.

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use super::Credentials;
use super::retry::{self, Attempt, Retry};
use crate::messages::{Answer, Endpoint, OwnTrouble, Payload};
use crate::outbound::CallError;
use crate::outbound::http::{Client, Failure, Purpose, Reply, Terms};

/// Calls a hook, with its retries, within [`Endpoint::longest_call`]. Dropping it ends the call.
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
    let attempt = || async {
        let request = client
            .request(Method::POST, endpoint.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .headers(credentials.headers_for(&body))
            .body(body.clone());
        match client.exchange(request, terms).await {
            Ok(reply) => answered(&reply),
            Err(failure) => failed(failure),
        }
    };
    retry::run(endpoint.retries, attempt).await
}

fn answered(reply: &Reply) -> Attempt {
    let answer = match reply.status.as_u16() {
        200..=202 => Answer::Passed,
        _ => reply.refusal(),
    };
    let retry = if answer.is_transient() {
        Retry::asked_by(reply)
    } else {
        Retry::Never
    };
    Attempt {
        answer: Ok(answer),
        retry,
    }
}

fn failed(failure: Failure) -> Attempt {
    Attempt {
        answer: CallError::from(failure).into_answer(),
        retry: if failure.is_worth_retrying() {
            Retry::AfterBackoff
        } else {
            Retry::Never
        },
    }
}

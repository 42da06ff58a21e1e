//! Chat alerts.

mod format;
#[cfg(test)]
mod tests;

use std::time::Duration;

use reqwest::Method;
use reqwest::header::AUTHORIZATION;
use serde_json::Value;
use url::Url;

use super::CallError;
use super::http::{Client, Failure, Purpose, Reply, Terms};
use crate::api::AlertProviderType;
use crate::messages::{Answer, Body, Chat, Message, OwnTrouble, sensitive};

const TIMEOUT: Duration = Duration::from_secs(5);

impl Chat {
    /// Posts once, when it is this receiver's turn. The alert links to `page`.
    pub(crate) async fn deliver(
        &self,
        client: &Client,
        message: &Message,
        page: Option<&Url>,
    ) -> Result<Answer, OwnTrouble> {
        let crowded = || {
            OwnTrouble("not posted: a minute's worth of alerts is waiting for this receiver".into())
        };
        client
            .pacing
            .await_turn(&self.url, self.gap())
            .await
            .ok_or_else(crowded)?;
        match self.send(client, &format::body(self, message, page)).await {
            Ok(reply) if reply.status.is_success() && !is_slacks_refusal(&reply) => {
                Ok(Answer::Passed)
            }
            Ok(reply) => {
                if let Some(pause) = reply.retry_after() {
                    client.pacing.hold_back(&self.url, pause);
                }
                Ok(reply.refusal())
            }
            Err(failure) => CallError::from(failure).into_answer(),
        }
    }

    async fn send(&self, client: &Client, body: &Value) -> Result<Reply, Failure> {
        let client = match &self.proxy {
            Some(proxy) => &client.through(proxy).await?,
            None => client,
        };
        let mut request = client.request(Method::POST, self.endpoint());
        let is_in_body = self.body.as_ref().is_some_and(Body::has_token);
        if let Some(token) = self
            .token
            .as_ref()
            .filter(|it| !it.is_empty() && !is_in_body)
        {
            let value = sensitive("Bearer ", token.as_bytes()).ok_or(Failure::BadUrl)?;
            request = request.header(AUTHORIZATION, value);
        }
        let terms = Terms {
            limit: TIMEOUT,
            purpose: Purpose::Webhook,
            skip_tls_verification: false,
        };
        client.exchange(request.json(body), terms).await
    }

    fn gap(&self) -> Duration {
        match self.kind {
            // A workflow posts 25 cards in five minutes, and drops others after it has answered 202.
            AlertProviderType::MsTeams => Duration::from_secs(12),
            // Slack and Google Chat take one a second.
            _ => Duration::from_millis(1100),
        }
    }

    /// Discord takes Slack's format at another path.
    fn endpoint(&self) -> Url {
        let (mut url, path) = (self.url.clone(), self.url.path().trim_end_matches('/'));
        if self.kind == AlertProviderType::Discord && !path.ends_with("/slack") {
            url.set_path(&format!("{path}/slack"));
        }
        url
    }
}

/// `chat.postMessage` refuses with status 200.
fn is_slacks_refusal(reply: &Reply) -> bool {
    serde_json::from_slice::<Value>(&reply.body).is_ok_and(|body| body["ok"] == false)
}

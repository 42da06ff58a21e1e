//! Chat alerts.

mod format;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::AUTHORIZATION;
use url::Url;

use crate::api::{AlertProviderSpec, AlertProviderType, Severity};
use crate::hooks::Answer;
use crate::http::{Client, Failure, Purpose, Reply, SecretData, Terms, parse_url, sensitive};
use crate::plan::non_empty;
use crate::text::excerpt;

const TIMEOUT: Duration = Duration::from_secs(5);

/// What a chat is told. Its texts may quote anyone.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// `<Canary>.<namespace>`
    pub subject: String,
    pub severity: Severity,
    pub text: String,
    pub fields: Vec<(&'static str, String)>,
}

/// A chat service and how to reach it.
#[derive(Clone, PartialEq)]
pub struct Chat {
    pub kind: AlertProviderType,
    pub url: Url,
    /// Slack's.
    pub token: Option<String>,
    pub channel: Option<String>,
    pub username: String,
    pub proxy: Option<Url>,
}

/// Leaves out the URLs and the token.
impl fmt::Debug for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Chat").field("kind", &self.kind)).finish_non_exhaustive()
    }
}

impl Chat {
    /// `secret` is the data of the Secret that `secretRef` names, if it exists.
    /// The error names the AlertProvider's field and the remedy.
    pub fn from_provider(
        spec: &AlertProviderSpec,
        secret: Option<&SecretData>,
    ) -> Result<Self, String> {
        let value = |key| Some(String::from_utf8_lossy(secret?.get(key)?).trim().to_owned());
        let url = match &spec.secret_ref {
            None => web_url("spec.address:", non_empty(&spec.address))?,
            Some(reference) => {
                let field = format!("spec.secretRef: Secret {}", excerpt(&reference.name, 253));
                if secret.is_none() {
                    return Err(format!(
                        "{field} is missing; create it beside the AlertProvider"
                    ));
                }
                web_url(
                    &format!("{field}'s key address"),
                    value("address").as_deref(),
                )?
            }
        };
        let proxy = non_empty(&spec.proxy).map(|proxy| web_url("spec.proxy:", Some(proxy)));
        Ok(Self {
            kind: spec.kind,
            url,
            token: value("token").filter(|_| spec.kind == AlertProviderType::Slack),
            channel: Some(non_empty(&spec.channel).unwrap_or("general").into()),
            username: non_empty(&spec.username).unwrap_or("flagger").into(),
            proxy: proxy.transpose()?,
        })
    }

    /// Posts once.
    pub async fn post(&self, client: &Client, message: &Message) -> Answer {
        match self.send(client, message).await {
            Ok(reply) if reply.status.is_success() && !is_slacks_refusal(&reply) => Answer::Passed,
            Ok(reply) => Answer::refusal(&reply),
            Err(failure) => Answer::Unreachable(failure.to_string()),
        }
    }

    async fn send(&self, client: &Client, message: &Message) -> Result<Reply, Failure> {
        let client = match &self.proxy {
            Some(proxy) => &client.through(proxy).await?,
            None => client,
        };
        let mut request = client.request(Method::POST, self.endpoint());
        if let Some(token) = self.token.as_ref().filter(|token| !token.is_empty()) {
            let value = sensitive("Bearer ", token.as_bytes()).ok_or(Failure::BadUrl)?;
            request = request.header(AUTHORIZATION, value);
        }
        let terms = Terms {
            limit: TIMEOUT,
            purpose: Purpose::Webhook,
            skip_tls_verification: false,
        };
        let body = format::body(self, message);
        client.exchange(request.json(&body), terms).await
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
    serde_json::from_slice::<serde_json::Value>(&reply.body).is_ok_and(|body| body["ok"] == false)
}

/// The error leaves the text out, since the URL is the credential.
pub fn web_url(field: &str, text: Option<&str>) -> Result<Url, String> {
    text.and_then(|text| parse_url(text).ok())
        .ok_or(format!("{field} must be an http or https URL; correct it"))
}

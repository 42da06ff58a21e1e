//! An alert, and the chat that it goes to.

use std::fmt;

use url::Url;

use super::{SecretData, web_url};
use crate::api::{AlertProviderSpec, AlertProviderType, Severity, non_empty};
use crate::text::excerpt;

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
}

//! An alert, and the chat that it goes to.

use std::fmt;

use url::Url;

use super::address::{NO_URL, usable_url};
use super::{Body, SecretData};
use crate::api::spec_error::SpecError;
use crate::api::{AlertProviderSpec, AlertProviderType, Severity, non_empty};
use crate::text::excerpt;

/// What a chat is told. Its texts may quote anyone.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// `<Canary>.<namespace>`
    pub subject: String,
    /// Receivers take only the severities that they subscribe to.
    pub severity: Severity,
    /// What happened, and what to do.
    pub text: String,
    /// Further facts, each with its label.
    pub fields: Vec<(&'static str, String)>,
}

/// A chat service and how to reach it.
#[derive(Clone, PartialEq)]
pub struct Chat {
    /// The format of its messages.
    pub kind: AlertProviderType,
    /// The address of its incoming webhook.
    pub url: Url,
    /// Slack's, or a generic receiver's.
    pub token: Option<String>,
    /// Set for a generic receiver.
    pub body: Option<Body>,
    /// The channel to post to, where the chat lets one choose.
    pub channel: Option<String>,
    /// The name to post under.
    pub username: String,
    /// The proxy to post through.
    pub proxy: Option<Url>,
}

/// Leaves out the URLs and the token.
impl fmt::Debug for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("kind", &self.kind)
            .finish_non_exhaustive()
    }
}

impl Chat {
    /// `secret` is the data of the Secret that `secretRef` names, if it exists.
    /// The error names the AlertProvider's field and the remedy.
    pub(crate) fn from_provider(
        spec: &AlertProviderSpec,
        secret: Option<&SecretData>,
    ) -> Result<Self, String> {
        Self::validated(spec, secret).map_err(|error| error.to_string())
    }

    /// The same, with the field apart from its problem.
    pub(crate) fn validated(
        spec: &AlertProviderSpec,
        secret: Option<&SecretData>,
    ) -> Result<Self, SpecError> {
        let value = |key| Some(String::from_utf8_lossy(secret?.get(key)?).trim().to_owned());
        let is_generic = spec.kind == AlertProviderType::Generic;
        let body = is_generic
            .then(|| Body::parse(non_empty(&spec.body)))
            .transpose();
        let body = body.map_err(|problem| SpecError::new("spec.body", problem))?;
        let url_in = |field, text| usable_url(text).ok_or(SpecError::new(field, NO_URL));
        let url = match &spec.secret_ref {
            None => url_in("spec.address", non_empty(&spec.address))?,
            Some(reference) => {
                let name = excerpt(&reference.name, 253);
                let problem = match secret {
                    None => format!("Secret {name} is missing; create it beside the AlertProvider"),
                    Some(_) => format!("Secret {name}'s key address {NO_URL}"),
                };
                usable_url(value("address").as_deref())
                    .ok_or(SpecError::new("spec.secretRef", problem))?
            }
        };
        let proxy = non_empty(&spec.proxy).map(|proxy| url_in("spec.proxy", Some(proxy)));
        let token = value("token").filter(|_| is_generic || spec.kind == AlertProviderType::Slack);
        if token.is_none() && body.as_ref().is_some_and(Body::has_token) {
            let problem =
                "uses {{ token }}; set secretRef to a Secret with the keys address and token";
            return Err(SpecError::new("spec.body", problem));
        }
        Ok(Self {
            kind: spec.kind,
            url,
            token,
            body,
            // Rocket.Chat refuses any channel, unless its integration may override its own.
            channel: non_empty(&spec.channel)
                .or((spec.kind != AlertProviderType::Rocket).then_some("general"))
                .map(String::from),
            username: non_empty(&spec.username).unwrap_or("flagger").into(),
            proxy: proxy.transpose()?,
        })
    }
}

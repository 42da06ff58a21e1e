//! The AlertProvider resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SecretRef;

/// A chat service and the webhook that reaches it.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "flagger.app",
    version = "v1beta1",
    kind = "AlertProvider",
    namespaced,
    category = "all",
    derive = "PartialEq",
    doc = "A receiver of notifications that Canaries share."
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.address) != has(self.secretRef)",
    "message": "set exactly one of address and secretRef",
}, {
    "rule": "self.type == 'generic' || !has(self.body)",
    "message": "only the type generic takes a body",
}]))]
pub struct AlertProviderSpec {
    /// The chat service, or generic for any receiver of JSON.
    #[serde(rename = "type")]
    pub kind: AlertProviderType,
    /// The webhook URL. Excludes secretRef.
    pub address: Option<String>,
    /// The Secret, in this namespace, that holds the webhook URL as address, and for Slack
    /// and generic optionally a token. Excludes address.
    pub secret_ref: Option<SecretRef>,
    /// The channel to post in, for Slack, Discord and Rocket.Chat. Defaults to general.
    pub channel: Option<String>,
    /// The name to post under, for Slack, Discord and Rocket.Chat. Defaults to flagger.
    pub username: Option<String>,
    /// The URL of an HTTP proxy to send through.
    pub proxy: Option<String>,
    /// For the type generic: the JSON to post. In its strings, names such as {{ summary }} are
    /// replaced, and need no quoting.
    pub body: Option<String>,
}

/// The chat that an AlertProvider posts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum AlertProviderType {
    Slack,
    MsTeams,
    Discord,
    Rocket,
    GChat,
    Generic,
}

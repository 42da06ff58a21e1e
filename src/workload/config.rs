//! Tracked ConfigMaps and Secrets, and the primary's copies of them.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Conventions;
use crate::object::{Kind, primary_name};
use crate::{digest, json};

const TRACKING_ANNOTATION: &str = "flagger.app/config-tracking";
const TRACKED_SECRET_TYPES: [&str; 4] = [
    "Opaque",
    "kubernetes.io/basic-auth",
    "kubernetes.io/ssh-auth",
    "kubernetes.io/tls",
];

/// The checksum of each tracked ConfigMap and Secret.
pub type Checksums = BTreeMap<ConfigRef, String>;

/// Written as in `status.trackedConfigs`: `configmap/<name>` or `secret/<name>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum ConfigRef {
    /// The ConfigMap of this name.
    ConfigMap(String),
    /// The Secret of this name.
    Secret(String),
}

impl ConfigRef {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::ConfigMap(_) => Kind::CONFIG_MAP,
            Self::Secret(_) => Kind::SECRET,
        }
    }

    pub(crate) fn name(&self) -> &str {
        let (Self::ConfigMap(name) | Self::Secret(name)) = self;
        name
    }

    pub(super) fn renamed(&self, name: &str) -> Self {
        match self {
            Self::ConfigMap(_) => Self::ConfigMap(name.into()),
            Self::Secret(_) => Self::Secret(name.into()),
        }
    }

    pub(crate) fn flaggers_copy_name(&self) -> String {
        primary_name(self.name())
    }

    /// A copy is per Canary and content, so that no Canary changes the config of another's primary.
    pub(crate) fn copy_name(&self, canary: &str, checksum: &str) -> String {
        let hash = digest::of_json(&json!([canary, self, checksum]));
        super::suffixed(self.name(), &format!("primary-{hash}"))
    }
}

impl fmt::Display for ConfigRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind().kind.to_lowercase(), self.name())
    }
}

impl From<ConfigRef> for String {
    fn from(config: ConfigRef) -> Self {
        config.to_string()
    }
}

impl TryFrom<String> for ConfigRef {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.split_once('/') {
            Some(("configmap", name)) => Ok(Self::ConfigMap(name.into())),
            Some(("secret", name)) => Ok(Self::Secret(name.into())),
            _ => Err("expected configmap/<name> or secret/<name>"),
        }
    }
}

/// A ConfigMap or a Secret, with its values as the API encodes them. It has no `Debug`, so that it
/// cannot reach a log.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Config {
    metadata: ObjectMeta,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    secret_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binary_data: Option<BTreeMap<String, String>>,
    immutable: bool,
}

impl Config {
    /// `None` if it is not tracked, and so shared with the primary.
    /// Without `binaryData`, which Flagger overlooks, this is Flagger's checksum.
    pub fn checksum(&self) -> Option<String> {
        self.checksum_with(self.binary_data.as_ref())
    }

    pub(crate) fn flaggers_checksum(&self) -> Option<String> {
        self.checksum_with(None)
    }

    fn checksum_with(&self, binary: Option<&BTreeMap<String, String>>) -> Option<String> {
        let mut annotations = self.metadata.annotations.iter().flatten();
        let opted_out = annotations
            .any(|(key, value)| key == TRACKING_ANNOTATION && value.starts_with("disable"));
        let other_type = self
            .secret_type
            .as_deref()
            .is_some_and(|secret_type| !TRACKED_SECRET_TYPES.contains(&secret_type));
        if opted_out || other_type {
            return None;
        }
        let mut text = json::as_go_writes(&json!(self.data));
        if let Some(binary) = binary {
            text += &json!(binary).to_string();
        }
        Some(digest::of_bytes(text.as_bytes()))
    }

    pub(crate) fn into_entries(self) -> BTreeMap<String, String> {
        self.data
            .into_iter()
            .chain(self.binary_data)
            .flatten()
            .collect()
    }

    /// Like [`Self::into_copy`], with the labels that `conventions` pass on.
    pub(crate) fn into_labelled_copy(
        self,
        name: String,
        snapshot: OwnerReference,
        conventions: &Conventions,
    ) -> Self {
        let labels = conventions.copied(&self.metadata.labels);
        let mut copy = self.into_copy(name, snapshot);
        copy.metadata.labels = Some(labels).filter(|labels| !labels.is_empty());
        copy
    }

    /// The copy lives as long as one of the snapshots that own it.
    pub(crate) fn into_copy(self, name: String, snapshot: OwnerReference) -> Self {
        Self {
            metadata: ObjectMeta {
                name: Some(name),
                owner_references: Some(vec![snapshot]),
                ..ObjectMeta::default()
            },
            immutable: true,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn checksum(object: Value) -> Option<String> {
        Config::deserialize(object).unwrap().checksum()
    }

    #[test]
    fn checksums_are_flaggers() {
        for (object, expected) in [
            (json!({ "data": { "color": "red" } }), "241889ca0604e333"),
            (
                json!({ "data": { "b": "2", "a": "x<y\n" } }),
                "8a28cb04dd8d4e27",
            ),
            (
                json!({ "type": "Opaque", "data": { "key": "dGVzdA==" } }),
                "1f690009b187a544",
            ),
            (json!({}), "74234e98afe7498f"),
        ] {
            assert_eq!(checksum(object).as_deref(), Some(expected));
        }
    }

    #[test]
    fn binary_data_counts() {
        let with = |bytes| checksum(json!({ "binaryData": { "logo": bytes } }));
        assert_ne!(with("AA=="), with("AQ=="));
    }

    #[test]
    fn opted_out_and_special_secrets_are_not_tracked() {
        let opted_out =
            json!({ "metadata": { "annotations": { TRACKING_ANNOTATION: "disabled" } } });
        assert_eq!(checksum(opted_out), None);
        assert_eq!(
            checksum(json!({ "type": "kubernetes.io/dockerconfigjson" })),
            None
        );
    }

    #[test]
    fn copies_differ_by_canary_and_content_and_fit_a_name() {
        let config = ConfigRef::Secret("s".repeat(253));
        let name = config.copy_name("shop", "1");
        assert_eq!(name.len(), 253);
        assert_ne!(name, config.copy_name("cart", "1"));
        assert_ne!(name, config.copy_name("shop", "2"));
    }
}

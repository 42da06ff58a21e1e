//! An object as a list or a watch delivers it. Most are of no interest, so it stays text until
//! someone wants it, and one that cannot be decoded does not fail the whole list.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use kube::api::{ApiResource, DynamicObject};
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Clone)]
pub struct RawObject {
    /// It has only the name, namespace, uid, version and generation.
    metadata: ObjectMeta,
    pub has_owner_label: bool,
    text: Box<RawValue>,
}

#[derive(Deserialize)]
struct Head {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    labels: Labels,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "serin.flagger.app/canary")]
    owner: Option<IgnoredAny>,
}

impl RawObject {
    /// `None` if it is nested too deeply.
    pub fn whole(&self) -> Option<DynamicObject> {
        serde_json::from_str(self.text.get()).ok()
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata } = serde_json::from_str(text.get()).map_err(D::Error::custom)?;
        Ok(Self {
            has_owner_label: metadata.labels.owner.is_some(),
            metadata: ObjectMeta {
                name: metadata.name,
                namespace: metadata.namespace,
                uid: metadata.uid,
                resource_version: metadata.resource_version,
                generation: metadata.generation,
                ..ObjectMeta::default()
            },
            text,
        })
    }
}

/// Leaves out the text, which may be a Secret's.
impl std::fmt::Debug for RawObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.metadata.fmt(f)
    }
}

impl Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = <DynamicObject as Resource>::Scope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;

    use super::*;
    use crate::workload::OWNER_LABEL;

    #[test]
    fn an_object_that_cannot_be_decoded_still_has_its_identity() {
        let deep = "[".repeat(500) + &"]".repeat(500);
        let metadata = format!(r#"{{"name":"a","labels":{{"{OWNER_LABEL}":"b"}}}}"#);
        let line =
            format!(r#"{{"type":"ADDED","object":{{"metadata":{metadata},"data":{deep}}}}}"#);
        let Ok(WatchEvent::<RawObject>::Added(listed)) = serde_json::from_str(&line) else {
            panic!("the watch would fail");
        };
        assert!(listed.has_owner_label && listed.whole().is_none());
        assert_eq!(listed.metadata.name.unwrap(), "a");
    }
}

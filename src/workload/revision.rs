//! A revision: the target's pod template plus its tracked config.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::config::Checksums;
use crate::digest;

/// On the primary, its pods and each snapshot: the revision that it holds.
pub const REVISION_KEY: &str = "serin.flagger.app/revision";

/// A hash of a revision, with the version of the hashing rule in front.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RevisionId(String);

impl From<String> for RevisionId {
    fn from(stored: String) -> Self {
        Self(stored)
    }
}

impl fmt::Display for RevisionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A pod template, with the config that it uses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    /// The digest of both.
    pub id: RevisionId,
    /// The digest of the pod template.
    pub template: String,
    /// The config's checksums.
    pub configs: Checksums,
}

impl Revision {
    /// Works out the id.
    pub fn new(template: String, configs: Checksums) -> Self {
        let hash = digest::of_json(&json!({ "template": template, "configs": configs }));
        Self {
            id: RevisionId(format!("v1-{hash}")),
            template,
            configs,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::PodTemplate;
    use crate::workload::config::ConfigRef;

    /// A different id for the same revision would start a rollout on upgrade.
    #[test]
    fn ids_never_change() {
        let template = json!({ "spec": { "containers": [{ "image": "shop:1" }] } });
        let template: PodTemplate = serde_json::from_value(template).unwrap();
        let configs = [(
            ConfigRef::ConfigMap("colors".into()),
            "241889ca0604e333".into(),
        )];
        let revision = Revision::new(template.digest(), configs.into());
        assert_eq!(revision.id.to_string(), "v1-ed510b3e70599e43");
    }
}

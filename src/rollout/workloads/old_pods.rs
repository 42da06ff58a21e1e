//! Pods that the target may still have from earlier revisions.
//!
//! Kubernetes replaces the pods of an earlier template. A change of config restarts nothing, so
//! pods that started with the old one would be analysed in place of the new.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Revisions;
use crate::digest;
use crate::workload::Revision;

/// More than a Deployment's ten earlier ReplicaSets.
const MAX_REMEMBERED: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OldPods(Vec<Digests>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Digests {
    template: String,
    config: String,
}

impl Digests {
    fn of(revision: &Revision) -> Self {
        Self {
            template: revision.template.clone(),
            config: digest::of_json(&json!(revision.configs)),
        }
    }
}

impl OldPods {
    pub fn add(&mut self, earlier: &Revision) {
        let earlier = Digests::of(earlier);
        self.0.retain(|known| *known != earlier);
        self.0.insert(0, earlier);
        self.0.truncate(MAX_REMEMBERED);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Whether Kubernetes would take some with other config for pods of `revision`.
    pub fn pass_for(&self, revision: &Revision) -> bool {
        let Digests { template, config } = Digests::of(revision);
        self.0
            .iter()
            .any(|earlier| earlier.template == template && earlier.config != config)
    }

    /// Whether that is so for the candidate, so that Kubernetes would leave them running.
    pub fn are_stale(&self, revisions: &Revisions) -> bool {
        revisions
            .latest()
            .is_some_and(|latest| self.pass_for(latest))
    }

    /// Whether some may have started with other config than this revision's.
    pub fn may_have_other_config(&self, revision: &Revision) -> bool {
        let config = Digests::of(revision).config;
        self.0.iter().any(|earlier| earlier.config != config)
    }
}

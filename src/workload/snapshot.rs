//! A revision, frozen in a ControllerRevision. It names config copies and holds no config itself.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::config::ConfigRef;
use super::{Owner, PodTemplate, REVISION_KEY, Revision, RevisionId, Selector};
use crate::api::PodSide;

/// The last valid spec of the Canary, for rolling back when the present one cannot be used.
pub const SPEC_ANNOTATION: &str = "serin.flagger.app/spec";
/// The RolloutTemplate that goes with that spec, or nothing.
pub const TEMPLATE_ANNOTATION: &str = "serin.flagger.app/template";
pub const SPEC_FINGERPRINT_ANNOTATION: &str = "serin.flagger.app/spec-fingerprint";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub revision: Revision,
    pub selector: Selector,
    pub template: PodTemplate,
    /// The selector and the template are the primary's own, not the target's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verbatim: bool,
    /// Flagger wrote the template, and it names Flagger's copies of the config.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

impl Snapshot {
    pub fn name(canary: &str, revision: &RevisionId) -> String {
        super::suffixed(canary, &revision.to_string())
    }

    /// The name of the copy of each tracked config.
    pub fn copies(canary: &str, revision: &Revision) -> BTreeMap<ConfigRef, String> {
        let configs = revision.configs.iter();
        configs
            .map(|(config, checksum)| (config.clone(), config.copy_name(canary, checksum)))
            .collect()
    }

    /// The same template with the config of `revision`.
    pub fn reconfigured(&self, canary: &str, revision: &Revision) -> Self {
        let mut template = self.template.clone();
        if self.verbatim {
            // It names the old copies, or an original where Flagger made no copy.
            let (old, mut renamed) = (Self::copies(canary, &self.revision), BTreeMap::new());
            for (config, copy) in Self::copies(canary, revision) {
                let used = if self.inherited {
                    Some(config.flaggers_copy_name())
                } else {
                    old.get(&config).cloned()
                };
                renamed.extend(used.map(|used| (config.renamed(&used), copy.clone())));
                renamed.insert(config, copy);
            }
            template = template.with_copies(&revision.id, &renamed);
        }
        Self {
            revision: revision.clone(),
            selector: self.selector.clone(),
            template,
            verbatim: self.verbatim,
            inherited: false,
        }
    }

    pub fn object(
        &self,
        owner: &Owner,
        annotations: BTreeMap<String, String>,
    ) -> ControllerRevision {
        let id = &self.revision.id;
        let mut metadata = owner.metadata(Self::name(&owner.name, id));
        metadata
            .labels
            .get_or_insert_default()
            .insert(REVISION_KEY.into(), id.to_string());
        metadata.annotations = Some(annotations);
        ControllerRevision {
            metadata,
            data: Some(RawExtension(json!(self))),
            revision: 1,
        }
    }

    pub(crate) fn selector_of(&self, side: PodSide) -> Selector {
        match side {
            PodSide::Canary | PodSide::Other(_) => self.selector.clone(),
            PodSide::Primary => self.primary_selector(),
        }
    }

    pub(super) fn primary_selector(&self) -> Selector {
        if self.verbatim {
            self.selector.clone()
        } else {
            self.selector.of_primary()
        }
    }

    pub(super) fn primary_template(&self, canary: &str) -> PodTemplate {
        if self.verbatim {
            return self.template.clone();
        }
        let copies = Self::copies(canary, &self.revision);
        self.template
            .for_primary(&self.revision.id, &self.selector, &copies)
    }
}

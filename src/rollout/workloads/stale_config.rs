//! Config that has changed while the target holds a revision that is not promoted.
//!
//! The primary reads copies, which only a promotion renews. So it would keep an old certificate or
//! password for as long as no release passes. `reconfigure` gives it the live config instead.

use serde::{Deserialize, Serialize};

use super::Revisions;
use crate::api::{Phase, Reason};
use crate::rollout::context::Context;
use crate::text::excerpt;
use crate::workload::config::{Checksums, ConfigRef};
use crate::workload::{Revision, RevisionId};

const MAX_LIST_BYTES: usize = 150;

/// A `reconfigure` that is under way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reconfiguration {
    /// The snapshot whose template it keeps.
    pub from: RevisionId,
    pub revision: Revision,
    /// The verdict on the target's revision, which stands again afterwards.
    pub phase: Phase,
    pub reason: Reason,
}

/// The live checksums of the configs whose copies in the primary differ, as last announced.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StaleConfigs(Checksums);

impl StaleConfigs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &ConfigRef> {
        self.0.keys()
    }

    /// Call this between rollouts. Returns whether some config has content that was not known to be stale.
    pub fn observe(&mut self, cx: &Context, revisions: &Revisions) -> bool {
        let Some(mut stale) = Self::changed(cx, revisions) else {
            return false;
        };
        stale.retain(|config, sum| Self::is_stale(revisions, config, sum));
        let known = std::mem::replace(&mut self.0, stale);
        self.0
            .iter()
            .any(|(config, sum)| known.get(config) != Some(sum))
    }

    /// A ConfigMap that came with a release is rejected with it. A Secret may have only coincided.
    fn is_stale(revisions: &Revisions, changed: &ConfigRef, checksum: &String) -> bool {
        matches!(changed, ConfigRef::Secret(_)) || !revisions.came_with(changed, checksum)
    }

    /// The live checksum of each config of which the primary has other content. `None` if that
    /// cannot be told, or if a rollout is due that may bring it.
    fn changed(cx: &Context, revisions: &Revisions) -> Option<Checksums> {
        let promoted = cx.observed.snapshot(revisions.promoted()?)?;
        let is_unread = cx.observed.live.is_err() && !cx.observed.target.is_missing();
        if is_unread || revisions.newer(cx).is_some() {
            return None;
        }
        let mut live = promoted.live_configs.clone()?;
        // A change between the two reads is about to get its rollout.
        let of_target = cx
            .observed
            .live
            .iter()
            .map(|it| it.revision.configs.clone());
        live.extend(of_target.flatten());
        let frozen = &promoted.revision.configs;
        live.retain(|config, sum| frozen.get(config).is_some_and(|kept| kept != sum));
        Some(live)
    }

    /// What status and an alert say of it.
    pub fn note(&self, cx: &Context) -> Option<String> {
        self.names().next()?;
        Some(format!(
            "{} still has the earlier content of {}. Run `serin reconfigure` to give it the live \
             content, with its present template and no analysis.",
            cx.plan.primary_title(),
            listed(self.names().map(ConfigRef::to_string))
        ))
    }

    /// The promoted revision with the live content of the configs in `only`, or else of all that are stale.
    pub fn with_live_config(
        cx: &Context,
        revisions: &Revisions,
        only: &[String],
    ) -> Result<(RevisionId, Revision), String> {
        let primary = cx.plan.primary_title();
        let promoted = revisions.promoted().and_then(|id| cx.observed.snapshot(id));
        let (promoted, mut changed) = promoted.zip(Self::changed(cx, revisions)).ok_or(format!(
            "The snapshot or config of {primary} cannot be read at the moment; try again."
        ))?;
        if changed.is_empty() {
            return Err(format!("{primary} has the live config already."));
        }
        let names: Vec<_> = changed.keys().map(ConfigRef::to_string).collect();
        if let Some(other) = only.iter().find(|name| !names.contains(name)) {
            return Err(format!(
                "`only`: {} has not changed; choose from {}.",
                excerpt(other, 100),
                listed(names)
            ));
        }
        changed.retain(|config, sum| match only {
            [] => Self::is_stale(revisions, config, sum),
            _ => only.contains(&config.to_string()),
        });
        if changed.is_empty() {
            return Err(format!(
                "What differs came with the release that is not promoted: {}. To give {primary} that, name it with --only.",
                listed(names)
            ));
        }
        let Revision {
            id,
            template,
            mut configs,
        } = promoted.revision.clone();
        configs.extend(changed);
        Ok((id, Revision::new(template, configs)))
    }
}

fn listed(names: impl IntoIterator<Item = String>) -> String {
    excerpt(&Vec::from_iter(names).join(", "), MAX_LIST_BYTES)
}

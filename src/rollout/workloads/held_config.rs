//! Config of a Deployment that is released in place. Both sides read the same, so a change is no
//! release. It may still be the fix for a template that failed, or for a primary that is down.

use serde::{Deserialize, Serialize};

use crate::rollout::Action;
use crate::rollout::context::Context;

/// Status has room for so many. Further pods read the config when their containers next restart.
const MAX_RESTARTED: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HeldConfig {
    /// The digest of the config with which the last attempt began.
    tried_config: Option<String>,
    /// That of the primary's, as last seen.
    running_config: Option<String>,
    primary_restart: Option<Restart>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Restart {
    Listing,
    /// The uids of those that started with the old config.
    Pods(Vec<String>),
}

impl HeldConfig {
    pub fn begin_attempt(&mut self, cx: &Context) {
        self.tried_config = cx
            .observed
            .held
            .as_ref()
            .and_then(|it| it.template_config.clone());
    }

    pub fn has_changed_since_attempt(&self, cx: &Context) -> bool {
        let present = cx
            .observed
            .held
            .as_ref()
            .and_then(|it| it.template_config.as_ref());
        present
            .zip(self.tried_config.as_ref())
            .is_some_and(|(present, tried)| present != tried)
    }

    pub fn needs_pods(&self) -> bool {
        self.primary_restart.is_some()
    }

    /// Deletes the pods of a primary that has no ready one, once for each change of its config.
    pub fn restart_primary(&mut self, cx: &mut Context) {
        let Some(config) = cx
            .observed
            .held
            .as_ref()
            .and_then(|it| it.running_config.clone())
        else {
            return;
        };
        let before = self.running_config.replace(config);
        if !cx.observed.primary.is_down() {
            self.primary_restart = None;
        } else if before.is_some() && before != self.running_config {
            self.primary_restart = Some(Restart::Listing);
        } else if let (Some(restart), Some(Ok(pods))) =
            (&self.primary_restart, &cx.observed.target_pods)
        {
            let old = (pods.iter().filter(|pod| !pod.ready)).filter(|pod| match restart {
                Restart::Listing => true,
                Restart::Pods(uids) => uids.contains(&pod.uid),
            });
            let old = Vec::from_iter(old.take(MAX_RESTARTED));
            let uids = Vec::from_iter(old.iter().map(|pod| pod.uid.clone()));
            self.primary_restart = (!uids.is_empty()).then_some(Restart::Pods(uids));
            for pod in old {
                let (name, uid) = (pod.name.clone(), pod.uid.clone());
                cx.act(Action::DeletePod { name, uid });
            }
        }
    }
}

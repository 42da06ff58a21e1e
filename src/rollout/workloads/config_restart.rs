//! New pods for a change of config alone, while the canary is all that serves.
//!
//! Such a canary may not be scaled to zero, and Serin never edits its template. So it gets one more
//! replica, unless it is a DaemonSet, and its old pods are deleted as new ones get ready.

use serde::{Deserialize, Serialize};

use crate::rollout::Action;
use crate::rollout::pass::{Flow, Pass};
use crate::time::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ConfigRestart {
    /// It begins after the start gates.
    Due,
    Listing,
    /// Pods that were created by `newest_old` hold the old config.
    #[serde(rename_all = "camelCase")]
    Replacing {
        newest_old: Timestamp,
        size: u32,
    },
}

impl Pass<'_> {
    pub fn renew_pods(&mut self) -> Flow {
        let Some(renewal) = self.state.renewal else {
            return Ok(());
        };
        let progress = self.replace_old_pods(renewal);
        self.require_canary(progress)?;
        self.state.renewal = None;
        self.state.leftovers.clear();
        Ok(())
    }

    fn replace_old_pods(&mut self, renewal: ConfigRestart) -> Result<(), String> {
        if renewal == ConfigRestart::Due {
            self.state.renewal = Some(ConfigRestart::Listing);
        }
        let pods = self
            .seen
            .target_pods
            .as_ref()
            .ok_or("its pods are being listed")?;
        let pods = pods.as_ref().map_err(String::clone)?;
        let ConfigRestart::Replacing { newest_old, size } = renewal else {
            let newest_old = pods.iter().map(|pod| pod.created).max().unwrap_or_default();
            let size = (self.asked_replicas().max(self.state.sizing.goal())).unwrap_or(1);
            self.state.renewal = Some(ConfigRestart::Replacing { newest_old, size });
            if self.plan.is_scalable() {
                self.depart_from_size(size.saturating_add(1));
            }
            return Err("its pods hold the old config".into());
        };
        let (old, new): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.created <= newest_old);
        let Some(next) = old.iter().min_by_key(|pod| pod.ready) else {
            return Ok(());
        };
        let ready = pods.iter().filter(|pod| pod.ready).count();
        let can_spare = if self.plan.is_scalable() {
            // As in a default rolling update, a quarter may be unavailable.
            // After an earlier renewal, even the extra pod may be old.
            let has_successor = new.iter().any(|pod| pod.ready) || old.len() > size as usize;
            ready > (size - size / 4) as usize && has_successor
        } else {
            // A node has no second pod, so they go one at a time.
            let nodes = self.seen.target.replicas().unwrap_or(size) as usize;
            ready >= nodes && (ready > 1 || self.primary_serves() || self.may_have_downtime())
        };
        if can_spare || !next.ready {
            self.act(Action::DeletePod {
                name: next.name.clone(),
                uid: next.uid.clone(),
            });
        } else if !self.plan.is_scalable() && self.seen.target.replicas() == Some(1) {
            return Err(
                "its only pod holds the old config; `serin force` replaces it, with downtime"
                    .into(),
            );
        }
        Err(format!("{} of its pods hold the old config", old.len()))
    }
}

//! New pods for a change of config alone, while the canary is all that serves.
//!
//! Such a canary may not be scaled to zero, and Serin never edits its template. So it gets one more
//! replica, if its kind has replicas, and its old pods are deleted as new ones get ready.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Workloads;
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::flow::Flow;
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

impl Workloads {
    /// The pods are restarted once the start gates have opened.
    pub fn schedule_config_restart(&mut self) {
        self.config_restart = Some(ConfigRestart::Due);
    }

    pub fn needs_target_pods(&self) -> bool {
        (self.config_restart).is_some_and(|restart| restart != ConfigRestart::Due)
    }

    pub fn restart_for_config(&mut self, cx: &mut Context) -> Flow {
        let Some(restart) = self.config_restart else {
            return Ok(());
        };
        let progress = self.replace_old_pods(cx, restart);
        self.require_canary(cx, progress)?;
        self.config_restart = None;
        self.old_pods.clear();
        Ok(())
    }

    fn replace_old_pods(&mut self, cx: &mut Context, restart: ConfigRestart) -> Result<(), String> {
        if restart == ConfigRestart::Due {
            self.config_restart = Some(ConfigRestart::Listing);
        }
        let pods = cx
            .observed
            .target_pods
            .as_ref()
            .ok_or("its pods are being listed")?;
        let pods = pods.as_ref().map_err(String::clone)?;
        let ConfigRestart::Replacing { newest_old, size } = restart else {
            let newest_old = pods.iter().map(|pod| pod.created).max().unwrap_or_default();
            let size = (self.asked_replicas(cx).max(self.sizing.goal())).unwrap_or(1);
            self.config_restart = Some(ConfigRestart::Replacing { newest_old, size });
            if cx.plan.sides().has_replicas() {
                self.depart_from_size(cx, size.saturating_add(1));
            }
            return Err("its pods hold the old config".into());
        };
        let (old, new): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.created <= newest_old);
        let Some(next) = old.iter().min_by_key(|pod| pod.ready) else {
            return Ok(());
        };
        let ready = pods.iter().filter(|pod| pod.ready).count();
        let can_spare = if cx.plan.sides().has_replicas() {
            // As in a default rolling update, a quarter may be unavailable.
            // After an earlier restart, even the extra pod may be old.
            let has_successor = new.iter().any(|pod| pod.ready) || old.len() > size as usize;
            ready > (size - size / 4) as usize && has_successor
        } else {
            // A node has no second pod, so they go one at a time.
            let nodes = cx.observed.target.replicas().unwrap_or(size) as usize;
            ready >= nodes && (ready > 1 || self.primary_serves(cx) || self.may_have_downtime(cx))
        };
        // Times of creation are in whole seconds, so a successor made within that second would pass for old.
        let next_second = newest_old + Duration::from_secs(1);
        if (newest_old..next_second).contains(&cx.now) {
            cx.wake_at(next_second);
        } else if can_spare || !next.ready {
            cx.act(Action::DeletePod {
                name: next.name.clone(),
                uid: next.uid.clone(),
            });
        } else if !cx.plan.sides().has_replicas() && cx.observed.target.replicas() == Some(1) {
            return Err(
                "its only pod holds the old config; `serin force` replaces it, with downtime"
                    .into(),
            );
        }
        Err(format!("{} of its pods hold the old config", old.len()))
    }
}

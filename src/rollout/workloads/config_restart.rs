//! New pods for a change of config alone, while the canary is all that serves.
//!
//! Such a canary may not be scaled to zero, and Serin never edits its template. So it gets one more
//! replica, if its kind has replicas, and its old pods are deleted as new ones get ready.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Workloads, preemption};
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::flow::Flow;
use crate::time::Timestamp;
use crate::workload::Role;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ConfigRestart(Option<Progress>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Progress {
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

impl ConfigRestart {
    /// The pods are restarted once the start gates have opened.
    pub fn schedule(&mut self) {
        self.0 = Some(Progress::Due);
    }

    pub(super) fn is_due(self) -> bool {
        self.0.is_some()
    }

    pub fn needs_target_pods(self) -> bool {
        self.0.is_some_and(|progress| progress != Progress::Due)
    }
}

pub fn run(cx: &mut Context, workloads: &mut Workloads) -> Flow {
    let Some(progress) = workloads.config_restart.0 else {
        return Ok(());
    };
    let replaced = replace_old_pods(cx, workloads, progress);
    workloads.await_candidate(cx, Role::Canary, replaced)?;
    workloads.config_restart.0 = None;
    workloads.old_pods.clear();
    Ok(())
}

fn replace_old_pods(
    cx: &mut Context,
    workloads: &mut Workloads,
    progress: Progress,
) -> Result<(), String> {
    if progress == Progress::Due {
        workloads.config_restart.0 = Some(Progress::Listing);
    }
    let pods = cx
        .observed
        .target_pods
        .as_ref()
        .ok_or("its pods are being listed")?;
    let pods = pods.as_ref().map_err(String::clone)?;
    let Progress::Replacing { newest_old, size } = progress else {
        let newest_old = pods.iter().map(|pod| pod.created).max().unwrap_or_default();
        let Workloads {
            canary,
            capacity,
            config_restart,
            ..
        } = workloads;
        let size = canary
            .requested(cx, capacity)
            .max(canary.pending_replicas())
            .unwrap_or(1);
        config_restart.0 = Some(Progress::Replacing { newest_old, size });
        if cx.plan.sides().has_replicas() {
            canary.override_size(cx, capacity, size.saturating_add(1));
        }
        return Err("its pods hold the old config".into());
    };
    if workloads.canary.pending_replicas().is_some() {
        return Err("its pods hold the old config".into());
    }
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
        ready >= nodes
            && (ready > 1
                || workloads.primary_serves(cx)
                || preemption::allows_downtime(cx, workloads))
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
            "its only pod holds the old config; `serin force` replaces it, with downtime".into(),
        );
    }
    Err(format!("{} of its pods hold the old config", old.len()))
}

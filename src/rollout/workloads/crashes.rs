//! A revision that is seen to crash is not promoted.
//!
//! Readiness does not show that: a container without a probe is ready for as long as it runs. So a
//! crash of a pod that was ready ends the rollout. A crash before that may be a wait for a
//! dependency, and its side counts as ready once it has been without one for a while.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Workloads, problems};
use crate::api::{ProblemReason, Reason};
use crate::rollout::context::Context;
use crate::rollout::flow::{Flow, Halt};
use crate::rollout::stage::Substage;
use crate::time::{Timestamp, human};
use crate::workload::Role;

const PROBATION: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Crashes {
    canary_probation: Option<Probation>,
    primary_probation: Option<Probation>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Probation {
    Crashing,
    Until(Timestamp),
}

/// It must fit into the wait for the pods.
fn length(cx: &Context) -> Duration {
    PROBATION.min(cx.plan.progress_deadline / 4)
}

impl Crashes {
    /// The error says what the side's pods have yet to show.
    pub fn probation(&self, cx: &Context, role: Role) -> Result<(), String> {
        let probation = match role {
            Role::Canary => self.canary_probation,
            Role::Primary => self.primary_probation,
        };
        probation.map_or(Ok(()), |_| {
            Err(format!(
                "a container has crashed, and must now run for {}",
                human(length(cx))
            ))
        })
    }
}

/// Fails if a pod of the candidate crashed after it was ready, and keeps each side's probation.
pub fn watch(cx: &mut Context, workloads: &mut Workloads, substage: &Substage) -> Flow {
    let canary_runs_candidate = !workloads.revisions.target_has_changed(cx)
        && !problems::may_hold_old_config(cx, workloads)
        && workloads.reconfiguration.is_none();
    let reason = if substage.is_written() {
        Reason::PromotionFailed
    } else {
        Reason::CanaryNotReady
    };
    for (role, runs_candidate) in [
        (Role::Canary, canary_runs_candidate),
        (Role::Primary, substage.is_written()),
    ] {
        let crash = problems::troubles(cx, workloads, role)
            .filter(|it| {
                runs_candidate
                    && matches!(
                        it.reason,
                        ProblemReason::CrashLoop | ProblemReason::OOMKilled
                    )
            })
            .max_by_key(|crash| crash.was_ready);
        if let Some(crash) = crash.filter(|crash| crash.was_ready) {
            let lead = (
                reason,
                "A pod crashed after it was ready, so this revision is not promoted.",
            );
            return Err(Halt::Failed(problems::cause_quoting(
                cx, workloads, lead, role, crash,
            )));
        }
        let probation = match role {
            Role::Canary => &mut workloads.crashes.canary_probation,
            Role::Primary => &mut workloads.crashes.primary_probation,
        };
        let latest = cx.now + length(cx);
        *probation = match *probation {
            _ if crash.is_some() => Some(Probation::Crashing),
            Some(Probation::Crashing) => Some(Probation::Until(latest)),
            Some(Probation::Until(end)) if end > cx.now => Some(Probation::Until(end.min(latest))),
            _ => None,
        };
        if let Some(Probation::Until(end)) = *probation {
            cx.wake_at(end);
        }
    }
    Ok(())
}

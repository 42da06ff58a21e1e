//! How long the rest of a rollout should take if all goes well, which becomes `status.expectedEnd`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Activity, Timesheet};
use crate::api::StepId;
use crate::plan::{Plan, Step, steps};
use crate::rollout::stage::Substage;
use crate::time::Timestamp;

/// By how many milliseconds each part of the last good rollout exceeded what its spec asked for.
/// Differences stay true when an interval is edited. One is negative where the guard advanced early.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pace {
    first_pods: i64,
    pre_rollout: i64,
    step: i64,
    /// Set if the canary had to take all traffic first.
    handover: Option<i64>,
    promotion: i64,
    finish: i64,
}

fn millis(time: Duration) -> i64 {
    i64::try_from(time.as_millis()).unwrap_or(i64::MAX)
}

fn adjusted(planned: Duration, excess: i64) -> Duration {
    Duration::from_millis(
        millis(planned)
            .saturating_add(excess)
            .try_into()
            .unwrap_or_default(),
    )
}

impl Pace {
    /// Time at gates and in pauses is people's, and says nothing of the next rollout.
    pub fn of(sheet: &Timesheet, plan: &Plan, now: Timestamp) -> Self {
        let took = |activity| millis(sheet.total(activity, now));
        let in_steps = [
            Activity::Checks,
            Activity::Pods,
            Activity::Route,
            Activity::Evidence,
        ]
        .map(took);
        let weight = if took(Activity::Handover) > 0 {
            100
        } else {
            plan.last_weight()
        };
        let count = plan.steps.len().max(1) as i64;
        let planned = millis(steps::total(&plan.steps, |step| step.length));
        let each_step = in_steps.into_iter().fold(0, i64::saturating_add) / count - planned / count;
        Self {
            first_pods: took(Activity::FirstPods),
            pre_rollout: took(Activity::PreRollout),
            step: if plan.steps.is_empty() { 0 } else { each_step },
            handover: (took(Activity::Handover) > 0)
                .then(|| took(Activity::Handover) - millis(plan.drain)),
            promotion: took(Activity::Promotion) - millis(plan.return_time(weight)),
            finish: took(Activity::Finish) - millis(plan.last_drain()),
        }
    }

    /// The time that this part of the rollout should take.
    pub fn during(&self, plan: &Plan, substage: &Substage) -> Duration {
        match substage {
            Substage::Clearing => self.during(plan, &Substage::Finalising),
            Substage::Confirming => Duration::ZERO,
            Substage::Preparing => adjusted(Duration::ZERO, self.first_pods),
            Substage::Analysing(current) => self.of_step(&plan.step(current.id)),
            Substage::HandingOver => adjusted(plan.drain, self.handover.unwrap_or_default()),
            Substage::Promoting { weight, .. } => {
                adjusted(plan.return_time(*weight), self.promotion)
            }
            Substage::Finalising => adjusted(plan.last_drain(), self.finish),
        }
    }

    /// The time that all that comes after it should take.
    pub fn after(&self, plan: &Plan, substage: &Substage) -> Duration {
        let from = |id| {
            steps::total(plan.steps_after(id), |step| self.of_step(step))
                .saturating_add(self.after_analysis(plan))
        };
        let after_pods = || adjusted(from(StepId::START), self.pre_rollout);
        match substage {
            Substage::Clearing | Substage::Confirming => adjusted(after_pods(), self.first_pods),
            Substage::Preparing => after_pods(),
            Substage::Analysing(current) => from(current.id),
            Substage::HandingOver => self.promotion_from(plan, 100),
            Substage::Promoting { .. } => self.during(plan, &Substage::Finalising),
            Substage::Finalising => Duration::ZERO,
        }
    }

    pub fn after_analysis(&self, plan: &Plan) -> Duration {
        match self.handover {
            Some(_) => self
                .during(plan, &Substage::HandingOver)
                .saturating_add(self.promotion_from(plan, 100)),
            None => self.promotion_from(plan, plan.last_weight()),
        }
    }

    fn of_step(&self, step: &Step) -> Duration {
        let excess = if step.id == StepId::START {
            self.pre_rollout
        } else {
            self.step
        };
        adjusted(step.length, excess)
    }

    fn promotion_from(&self, plan: &Plan, weight: u8) -> Duration {
        adjusted(plan.return_time(weight), self.promotion)
            .saturating_add(self.during(plan, &Substage::Finalising))
    }
}

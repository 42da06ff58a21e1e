//! The steps that a rollout walks. Each strategy is another list of them.

use std::time::Duration;

use super::{Checks, Plan, Routing};
use crate::api::StepId;

/// One state of the analysis. It is left once it has lasted its length and its checks have passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// What status and records call it.
    pub id: StepId,
    /// Where requests go.
    pub routing: Routing,
    /// How long it lasts before its checks first run.
    pub length: Duration,
    pub(crate) checks: Checks,
    /// The most that the canary can get, as a percentage of all requests.
    pub(crate) load: u8,
    /// It ends at the `confirm-promotion` gates.
    pub(crate) asks_promotion: bool,
}

impl Step {
    /// It comes after the `confirm-promotion` gates, and gives the approved revision all traffic.
    pub(crate) fn is_switch(&self) -> bool {
        is_switch(self.id)
    }
}

fn is_switch(id: StepId) -> bool {
    id.weight > 0 && id.iteration > 0
}

impl Plan {
    /// Makes the steps with these ids the plan's list.
    pub(crate) fn list_steps(&mut self, ids: &[StepId]) {
        let next = ids.iter().skip(1).copied().map(Some).chain([None]);
        self.steps = ids
            .iter()
            .zip(next)
            .map(|(id, next)| self.build_step(*id, next))
            .collect();
    }

    /// The step with this id. It may be the start, or one that an edit took off the list as it ran.
    pub(crate) fn step(&self, id: StepId) -> Step {
        self.build_step(id, self.steps_after(id).first().map(|next| next.id))
    }

    pub(crate) fn steps_after(&self, id: StepId) -> &[Step] {
        let next = match self.steps.iter().position(|step| step.id == id) {
            Some(index) => index + 1,
            // After an edit from weights to iterations, all of those are still to come.
            None if self.strategy.iterations > 0 && id.iteration == 0 => 0,
            None => self.steps.partition_point(|step| step.id < id),
        };
        &self.steps[next..]
    }

    fn build_step(&self, id: StepId, next: Option<StepId>) -> Step {
        let strategy = &self.strategy;
        let routing = match id.weight {
            _ if id == StepId::START => Routing::PRIMARY,
            _ if strategy.is_ab_test() => Routing::Matched { canary: 100 },
            0 if strategy.mirror.is_some() => Routing::Mirrored,
            canary if canary == 0 || strategy.matches.is_empty() => Routing::Split { canary },
            canary => Routing::Matched { canary },
        };
        let (length, checks) = match id {
            StepId::START => (Duration::ZERO, Checks::BeforeTraffic),
            _ => (self.interval, Checks::All),
        };
        Step {
            id,
            routing,
            length,
            checks,
            load: match routing {
                Routing::Mirrored => strategy.mirror.and_then(|to| to.percent).unwrap_or(100),
                routing => routing.weight(),
            },
            asks_promotion: !is_switch(id) && next.is_none_or(is_switch),
        }
    }
}

/// The sum of `time` over the steps.
pub fn total(steps: &[Step], time: impl Fn(&Step) -> Duration) -> Duration {
    steps
        .iter()
        .map(time)
        .fold(Duration::ZERO, Duration::saturating_add)
}

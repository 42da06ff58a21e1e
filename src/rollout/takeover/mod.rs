//! Taking a Canary over from Flagger: what its status and its objects mean.
//!
//! Flagger's hashes cannot be computed from the objects, so revisions are told by structure and age.

mod legacy;
mod resumption;

use std::collections::BTreeMap;

pub use self::legacy::flagger_runs_until;
pub(super) use self::legacy::{Legacy, shown_checksums, shown_revisions};
use super::Live;
use crate::api::{CanaryStatus, Phase, StepId};
use crate::plan::{Plan, Step};
use crate::router::Routing;
use crate::time::Timestamp;
use crate::workload::Revision;

/// What Flagger has left.
#[derive(Clone, Debug)]
pub struct Inheritance {
    pub status: CanaryStatus,
    /// When it last wrote that status, by the API server's clock.
    pub wrote: Option<Timestamp>,
    /// What the target holds, if it exists.
    pub live: Option<Live>,
    /// When its template last changed, if that can be told.
    pub changed: Option<Timestamp>,
    /// Its config's checksums as Flagger computes them, without `binaryData`.
    pub checksums: BTreeMap<String, String>,
    pub target_runs: bool,
    /// What the target held when the primary was written, as far as the primary shows.
    pub primary: Live,
    /// What the route says, if it is one that the plan could have written.
    pub routing: Option<Routing>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Situation {
    Initializing,
    AtRest,
    /// The target holds a revision that Flagger has not acted on.
    Unseen,
    Failed,
    /// The canary has all traffic.
    PromotionFailed,
    Waiting,
    Analysing(Routing),
    Promoting(Routing),
    Finalising,
}

#[derive(Clone, Debug)]
pub struct Assessment {
    pub situation: Situation,
    /// The revision that the primary is taken to run.
    pub primary: Revision,
}

impl Inheritance {
    pub fn assessment(&self, plan: &Plan) -> Assessment {
        let situation = self.situation(plan);
        let is_from_target = match situation {
            // A difference is then an edit of the primary, or the work of an admission webhook.
            Situation::AtRest => true,
            Situation::Promoting(_) | Situation::Finalising => {
                !self.is_unseen() && self.live.iter().any(|l| l.images == self.primary.images)
            }
            _ => false,
        };
        let mut primary = match self.live.as_ref().filter(|_| is_from_target) {
            Some(live) => live.revision.clone(),
            None => self.primary.revision.clone(),
        };
        if situation == Situation::PromotionFailed {
            // The primary holds the revision that failed, which must not pass for promoted.
            primary = Revision::new(format!("failed-{}", primary.template), primary.configs);
        }
        Assessment { situation, primary }
    }

    fn situation(&self, plan: &Plan) -> Situation {
        let status = &self.status;
        let routing = self
            .routing
            .unwrap_or_else(|| implied_routing(status, plan));
        let is_in_sync = self
            .live
            .as_ref()
            .is_none_or(|l| l.revision == self.primary.revision);
        let is_dated = self.changed.zip(status.last_transition_time).is_some();
        match status.phase.unwrap_or(Phase::Unset) {
            _ if status
                .last_applied_spec
                .as_deref()
                .is_none_or(str::is_empty) =>
            {
                Situation::Initializing
            }
            Phase::Promoting => Situation::Promoting(routing),
            Phase::Finalising => Situation::Finalising,
            Phase::Failed if status.canary_weight == 100 && self.target_runs => {
                Situation::PromotionFailed
            }
            Phase::Failed if self.is_unseen() => Situation::Unseen,
            Phase::Failed => Situation::Failed,
            Phase::Progressing | Phase::WaitingPromotion if self.live.is_some() => {
                Situation::Analysing(routing)
            }
            _ if is_in_sync => Situation::AtRest,
            Phase::Waiting => Situation::Waiting,
            _ if is_dated && !self.is_unseen() => Situation::AtRest,
            _ => Situation::Unseen,
        }
    }

    /// Whether the target or its config is known to have changed since Flagger's last word on it.
    fn is_unseen(&self) -> bool {
        let both = self.changed.zip(self.status.last_transition_time);
        let tracked = self.status.tracked_configs.as_ref();
        let is_reconfigured = tracked.is_some_and(|tracked| *tracked != self.checksums);
        is_reconfigured || both.is_some_and(|(changed, written)| changed > written)
    }

    /// What follows the takeover, as a sentence.
    pub fn consequence(&self, assessment: &Assessment, plan: &Plan) -> String {
        let target = &plan.target;
        match assessment.situation {
            Situation::Initializing => "Initialization goes on with the primary as it is.".into(),
            Situation::AtRest => "Nothing restarts, and no rollout starts.".into(),
            Situation::Failed => "The revision that failed is not tried again.".into(),
            Situation::PromotionFailed if !self.is_unseen() => {
                format!("{target} goes on serving until a new revision is pushed.")
            }
            Situation::Waiting => "The rollout goes on waiting, now with a deadline.".into(),
            Situation::Analysing(routing) if !self.is_unseen() => {
                format!("The rollout goes on from {routing}, now with deadlines.")
            }
            Situation::Promoting(_) | Situation::Finalising => {
                "The promotion is finished without writing the primary again.".into()
            }
            Situation::Unseen | Situation::PromotionFailed | Situation::Analysing(_) => {
                format!("{target} holds a revision that Flagger has not seen, and that is next.")
            }
        }
    }
}

/// The step that Flagger had reached.
fn reached_step(plan: &Plan, routing: Routing, iterations: i64, is_at_gate: bool) -> Step {
    let mut ids = plan.steps.iter().map(|step| step.id);
    let planned = plan.strategy.iterations;
    let id = match routing {
        Routing::CANARY if plan.steps.iter().any(|step| step.is_switch()) => ids.next_back(),
        _ if planned > 0 => {
            let reached = u32::try_from(iterations).unwrap_or(0).min(planned);
            let reached = if is_at_gate { planned } else { reached };
            ids.find(|id| id.iteration == reached)
        }
        Routing::Mirrored => ids.next(),
        routing => Some(StepId::weighted(routing.weight())),
    };
    plan.step(id.unwrap_or(StepId::START))
}

/// What the route should be by status alone, which gives no weight at the promotion gate.
fn implied_routing(status: &CanaryStatus, plan: &Plan) -> Routing {
    let is_at_gate = status.phase == Some(Phase::WaitingPromotion);
    let weight = match plan.steps.last().filter(|_| is_at_gate) {
        Some(last) if plan.strategy.iterations == 0 => last.id.weight,
        _ => u8::try_from(status.canary_weight.clamp(0, 100)).unwrap_or(0),
    };
    let split = Routing::Split { canary: weight };
    reached_step(plan, split, status.iterations, is_at_gate).routing
}

//! The state from which Serin goes on where Flagger stopped.

use super::{Assessment, Inheritance, Legacy, Situation, reached_step};
use crate::api::{CanaryStatus, Phase, Reason, StepId};
use crate::plan::{HookKind, Plan};
use crate::rollout::context::Context;
use crate::rollout::flow::Cause;
use crate::rollout::memory::Stored;
use crate::rollout::stage::{Mode, Stage, StepState, Substage, Verdict};
use crate::rollout::stages::{rolling, starting};
use crate::rollout::state::State;
use crate::rollout::status::ready_message;
use crate::rollout::workloads::Workloads;
use crate::rollout::{Decision, Event, Ledger, Live, Memory, Observed, Spec, conclude};
use crate::router::{Cookies, Routing};
use crate::time::Timestamp;
use crate::workload::Revision;

impl Inheritance {
    /// The status to store. It asks for nothing else: the next decision goes on from it.
    pub fn adopt(
        &self,
        assessment: &Assessment,
        plan: &Plan,
        observed: &Observed,
        now: Timestamp,
    ) -> Decision {
        let kept = CanaryStatus {
            attempt: self.status.attempt,
            history: self.status.history.clone(),
            ..CanaryStatus::default()
        };
        let memory = Memory::of(kept, Stored::default());
        let (ledger, spec) = (Ledger::default(), Spec { plan, error: None });
        let (mut cx, mut state, _) = Context::begin(spec, &memory, observed, &ledger, now);
        self.adopt_primary(&mut cx, &mut state, assessment);
        let stage = self.stage(&mut cx, &mut state, assessment);
        let status = &self.status;
        let applied = state
            .workloads
            .revisions
            .latest_id()
            .cloned()
            .filter(|_| assessment.situation != Situation::Waiting)
            .zip(status.last_applied_spec.clone());
        let promoted = Some(assessment.primary.id.clone()).zip(status.last_promoted_spec.clone());
        let is_hash = |(_, hash): &(_, String)| !hash.is_empty() && !hash.starts_with("v1-");
        state.flagger = Some(Legacy {
            applied: applied.filter(is_hash),
            promoted: promoted.filter(is_hash),
            checksums: self
                .live
                .as_ref()
                .filter(|_| !self.checksums.is_empty())
                .map(|live| (live.revision.id.clone(), self.checksums.clone())),
            wrote: self.wrote,
            taken_over_at: Some(now),
        });
        let message = format!(
            "Took over from Flagger. {}",
            self.consequence(assessment, plan)
        );
        cx.events
            .insert(0, Event::normal(Reason::TakenOver, &message));
        for warning in &plan.warnings {
            cx.emit_warning(Reason::SpecWarning, warning);
        }
        conclude(cx, state, stage)
    }

    fn adopt_primary(&self, cx: &mut Context, state: &mut State, assessment: &Assessment) {
        state.adopt_spec(cx);
        state.workloads = Workloads::inherited(cx, &assessment.primary);
        if !self.target_runs {
            state.workloads.canary.pin_at_zero();
        }
        let routing = match assessment.situation {
            Situation::Analysing(routing) | Situation::Promoting(routing) => routing,
            Situation::PromotionFailed if !cx.plan.provider.kinds().is_empty() => Routing::CANARY,
            _ => Routing::PRIMARY,
        };
        if assessment.situation != Situation::Initializing {
            state
                .traffic
                .inherit(routing, Cookies::of_flagger(&self.status));
        }
    }

    /// A target that differs from the revision last acted on is the next decision's new revision.
    fn stage(&self, cx: &mut Context, state: &mut State, assessment: &Assessment) -> Stage {
        let (live, is_unseen) = (self.live.as_ref(), self.is_unseen());
        let seen = live.filter(|_| !is_unseen).map(|live| &live.revision);
        match (assessment.situation, live) {
            (Situation::Initializing, _) => Stage::Initializing { overdue: None },
            (Situation::Unseen, _) if self.status.phase == Some(Phase::Failed) => {
                state.workloads.revisions.set_latest(None);
                self.rest(cx)
            }
            (Situation::Failed | Situation::PromotionFailed, _) => {
                if self.target_runs {
                    state.analysis.begin_exposure(cx.now);
                }
                let is_reverted = self.status.last_applied_spec == self.status.last_promoted_spec
                    && seen == Some(&assessment.primary);
                state
                    .workloads
                    .revisions
                    .set_latest(seen.filter(|_| !is_reverted).cloned());
                self.rest(cx)
            }
            (Situation::Waiting, Some(live)) => self.resume(cx, state, live, Substage::Confirming),
            (Situation::Analysing(_), Some(live)) if is_unseen => {
                state.analysis.begin_exposure(cx.now);
                if live.revision == assessment.primary {
                    // That the target is back at this revision ends the rollout.
                    return self.resume_unknown(cx, state);
                }
                // Pods that started with other config would pass for this revision's.
                starting::begin(cx, state, live, true)
            }
            (Situation::Analysing(routing), Some(live)) => {
                let step = self.analysis(cx, state, routing);
                self.resume(cx, state, live, step)
            }
            (Situation::Promoting(_) | Situation::Finalising, _) => {
                state.analysis.begin_exposure(cx.now);
                state.workloads.primary.inherit_rewrite();
                let step = match assessment.situation {
                    Situation::Promoting(routing) => Substage::Promoting {
                        weight: routing.weight(),
                        matched: matches!(routing, Routing::Matched { .. }),
                        returning: false,
                    },
                    _ => Substage::Finalising,
                };
                let written = Live {
                    revision: assessment.primary.clone(),
                    ..self.primary.clone()
                };
                self.resume(cx, state, &written, step)
            }
            _ => self.rest(cx),
        }
    }

    fn rest(&self, cx: &Context) -> Stage {
        let (target, serves) = (&cx.plan.target, ready_message(cx));
        let (phase, cause) = match self.status.phase {
            Some(Phase::Failed) => {
                let what = match self.status.canary_weight {
                    100 => format!("could not promote this revision, and left {target} serving"),
                    _ => "rolled this revision back, and recorded no cause".into(),
                };
                let message = format!("Flagger {what}. Push a new revision, or run `serin retry`.");
                (Phase::Failed, Cause::new(Reason::FailedInFlagger, message))
            }
            Some(Phase::Succeeded) => (Phase::Succeeded, Cause::new(Reason::Promoted, serves)),
            _ => (Phase::Initialized, Cause::new(Reason::Initialized, serves)),
        };
        Stage::Resting(Verdict { phase, cause })
    }

    /// Resumes a rollout whose revision the target no longer holds.
    fn resume_unknown(&self, cx: &mut Context, state: &mut State) -> Stage {
        let gone = Live {
            revision: Revision::new("unknown".into(), [].into()),
            images: Vec::new(),
            missing_config: None,
        };
        self.resume(cx, state, &gone, Substage::Clearing)
    }

    /// Deadlines count from now.
    fn resume(&self, cx: &mut Context, state: &mut State, live: &Live, step: Substage) -> Stage {
        state
            .workloads
            .revisions
            .set_latest(Some(live.revision.clone()));
        let rollout = starting::attempt(
            cx,
            state,
            &live.revision,
            &live.images,
            (step, Mode::Planned),
        );
        if matches!(rollout.substage, Substage::Analysing(_)) && self.is_at_gate() {
            for hook in cx.plan.hooks_of(HookKind::ConfirmTrafficIncrease) {
                state.analysis.approve(hook.kind, &hook.name);
            }
        }
        if !matches!(rollout.substage, Substage::Confirming | Substage::Clearing) {
            state
                .analysis
                .inherit_failed_checks(self.status.failed_checks);
        }
        if matches!(rollout.substage, Substage::Preparing) && !self.target_runs {
            state.workloads.match_primary_size(cx);
        }
        let (failed, threshold) = (state.analysis.failed_checks(), cx.plan.threshold);
        if failed < threshold.into() || rollout.substage.is_written() {
            return Stage::Rolling(rollout);
        }
        let message = format!(
            "Flagger had counted {failed} failed checks of {threshold}. Fix the cause, and push a \
             new revision."
        );
        rolling::fail(
            cx,
            state,
            &rollout,
            Cause::new(Reason::ChecksFailed, message),
        )
    }

    fn is_at_gate(&self) -> bool {
        self.status.phase == Some(Phase::WaitingPromotion)
    }

    fn analysis(&self, cx: &mut Context, state: &mut State, routing: Routing) -> Substage {
        let is_at_gate = self.is_at_gate();
        let step = reached_step(cx.plan, routing, self.status.iterations, is_at_gate);
        if step.id == StepId::START || !self.target_runs {
            return Substage::Preparing;
        }
        state.analysis.begin_exposure(cx.now);
        let gate = (is_at_gate && !step.is_switch()).then_some(HookKind::ConfirmPromotion);
        Substage::Analysing(StepState {
            gate,
            ..StepState::new(step.id, cx.calls.fresh_scope())
        })
    }
}

//! The state from which Serin goes on where Flagger stopped.

use super::{Finding, Inheritance, Legacy, Situation, place};
use crate::api::{CanaryStatus, Phase, Reason};
use crate::plan::{self, HookKind, Plan};
use crate::rollout::pass::{Pass, notice};
use crate::rollout::stages::{rolling, starting};
use crate::rollout::state::{Analysis, Cause, Stage, State, Step, Verdict};
use crate::rollout::{Decision, Ledger, Live, Memory, Observed, Spec};
use crate::router::{Cookies, Routing};
use crate::time::Timestamp;
use crate::workload::Revision;

impl Inheritance {
    /// The status to store. It asks for nothing else: the next decision goes on from it.
    pub fn adopt(
        &self,
        finding: &Finding,
        plan: &Plan,
        observed: &Observed,
        now: Timestamp,
    ) -> Decision {
        let memory = Memory {
            status: CanaryStatus {
                attempt: self.status.attempt,
                history: self.status.history.clone(),
                ..CanaryStatus::default()
            },
            state: State::default(),
        };
        let (ledger, spec) = (Ledger::default(), Spec { plan, error: None });
        let mut pass = Pass::new(spec, &memory, observed, &ledger, now);
        self.take_in_primary(&mut pass, finding);
        pass.state.stage = self.stage(&mut pass, finding);
        let status = &self.status;
        let applied = (pass.state.latest_id().cloned())
            .filter(|_| finding.situation != Situation::Waiting)
            .zip(status.last_applied_spec.clone());
        let promoted = Some(finding.primary.id.clone()).zip(status.last_promoted_spec.clone());
        let is_hash = |(_, hash): &(_, String)| !hash.is_empty() && !hash.starts_with("v1-");
        pass.state.flagger = Some(Legacy {
            applied: applied.filter(is_hash),
            promoted: promoted.filter(is_hash),
            wrote: self.wrote,
        });
        let message = format!("Took over from Flagger. {}", self.outlook(finding, plan));
        let taken_over = notice(Reason::TakenOver, false, &message);
        pass.notices.insert(0, taken_over);
        for warning in &plan.warnings {
            pass.warn(Reason::SpecWarning, warning);
        }
        pass.finish()
    }

    fn take_in_primary(&self, pass: &mut Pass, finding: &Finding) {
        let (state, id) = (&mut pass.state, &finding.primary.id);
        state.adopt(pass.plan);
        state.primary_revision = Some(id.clone());
        state.promoted = vec![id.clone()];
        state.snapshots = vec![id.clone()];
        state.primary_replicas = pass.seen.primary.replicas().unwrap_or(1);
        state.baseline = state.primary_replicas;
        state.latest = Some(finding.primary.clone());
        let routing = match finding.situation {
            Situation::Analysing(routing) | Situation::Promoting(routing) => routing,
            Situation::PromotionFailed if !pass.plan.provider.kinds().is_empty() => Routing::CANARY,
            _ => Routing::PRIMARY,
        };
        if finding.situation != Situation::Initializing {
            state
                .traffic
                .inherit(routing, Cookies::of_flagger(&self.status));
        }
        if !self.target_runs {
            state.sizing.stop();
        }
    }

    /// A target that differs from `State::latest` is the next decision's new revision.
    fn stage(&self, pass: &mut Pass, finding: &Finding) -> Stage {
        let (live, is_unseen) = (self.live.as_ref(), self.is_unseen());
        let seen = live.filter(|_| !is_unseen).map(|live| &live.revision);
        match (finding.situation, live) {
            (Situation::Initializing, _) => Stage::Initializing { overdue: None },
            (Situation::Unseen, _) if self.status.phase == Some(Phase::Failed) => {
                pass.state.latest = None;
                self.rest(pass.plan)
            }
            (Situation::Failed | Situation::PromotionFailed, _) => {
                pass.state.exposed = self.target_runs;
                let is_reverted = self.status.last_applied_spec == self.status.last_promoted_spec
                    && seen == Some(&finding.primary);
                pass.state.latest = seen.filter(|_| !is_reverted).cloned();
                self.rest(pass.plan)
            }
            (Situation::Waiting, Some(live)) => self.resume(pass, live, Step::Confirming),
            (Situation::Analysing(_), Some(live)) if is_unseen => {
                pass.state.exposed = true;
                if live.revision == finding.primary {
                    // That the target is back at this revision ends the rollout.
                    return self.resume_unknown(pass);
                }
                // Pods that started with other config would pass for this revision's.
                starting::begin(pass, live, true)
            }
            (Situation::Analysing(routing), Some(live)) => {
                let step = self.analysis(pass, routing);
                self.resume(pass, live, step)
            }
            (Situation::Promoting(_) | Situation::Finalising, _) => {
                (pass.state.exposed, pass.state.rewriting) = (true, true);
                let step = match finding.situation {
                    Situation::Promoting(routing) => Step::Promoting {
                        weight: routing.weight(),
                        matched: matches!(routing, Routing::Matched { .. }),
                        returning: false,
                    },
                    _ => Step::Finalising,
                };
                let written = Live {
                    revision: finding.primary.clone(),
                    ..self.primary.clone()
                };
                self.resume(pass, &written, step)
            }
            _ => self.rest(pass.plan),
        }
    }

    fn rest(&self, plan: &Plan) -> Stage {
        let (primary, target) = (plan.primary_name(), &plan.target);
        let serves = format!("{primary} serves all traffic. Change {target} to start a rollout.");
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

    /// For a rollout whose revision the target no longer holds.
    fn resume_unknown(&self, pass: &mut Pass) -> Stage {
        let gone = Live {
            revision: Revision::new("unknown".into(), [].into()),
            images: Vec::new(),
            missing_config: None,
        };
        self.resume(pass, &gone, Step::Clearing)
    }

    /// Deadlines count from now.
    fn resume(&self, pass: &mut Pass, live: &Live, step: Step) -> Stage {
        let passed = std::mem::take(&mut pass.state.passed);
        pass.state.latest = Some(live.revision.clone());
        let rollout = starting::attempt(pass, &live.revision, &live.images, step);
        pass.state.passed = passed;
        if !matches!(rollout.step, Step::Confirming | Step::Clearing) {
            pass.status.failed_checks = self.status.failed_checks.max(0);
        }
        if matches!(rollout.step, Step::Preparing) && !self.target_runs {
            pass.resize(pass.state.baseline);
        }
        let (failed, threshold) = (pass.status.failed_checks, pass.plan.threshold);
        if failed < threshold.into() || rollout.step.is_written() {
            return Stage::Rolling(rollout);
        }
        let message = format!(
            "Flagger had counted {failed} failed checks of {threshold}. Fix the cause, and push a \
             new revision."
        );
        rolling::fail(pass, &rollout, Cause::new(Reason::ChecksFailed, message))
    }

    fn analysis(&self, pass: &mut Pass, routing: Routing) -> Step {
        let is_at_gate = self.status.phase == Some(Phase::WaitingPromotion);
        let place = place(pass.plan, routing, self.status.iterations, is_at_gate);
        if place == plan::Step::START || !self.target_runs {
            return Step::Preparing;
        }
        pass.state.exposed = true;
        let gate = (is_at_gate && !place.is_switch()).then_some(HookKind::ConfirmPromotion);
        let earlier = pass.plan.hooks_of(HookKind::ConfirmTrafficIncrease);
        let passed = earlier.filter(|_| is_at_gate);
        pass.state.passed = passed.map(|hook| (hook.kind, hook.name.clone())).collect();
        Step::Analysing(Analysis {
            weight: place.weight,
            iteration: place.iteration,
            round: pass.state.fresh_scope(),
            gate,
            ..Analysis::default()
        })
    }
}

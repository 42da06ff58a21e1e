//! What is wrong with either side's pods, in words for status, Events and verdicts.

use super::Workloads;
use crate::api::{Problem, ProblemReason, Reason};
use crate::plan::Plan;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::workload::Role;
use crate::workload::diagnosis::{Advice, Diagnosis, Trouble};

impl Workloads {
    /// `None` while the side's pods are not of the revision that it is meant to run.
    pub(super) fn diagnosis<'a>(&self, cx: &Context<'a>, role: Role) -> Option<&'a Diagnosis> {
        let is_meant = match role {
            Role::Canary => self.config_restart.is_some() || !self.may_hold_old_config(cx),
            Role::Primary => self.primary_is_written(cx),
        };
        let side = cx
            .side(role)
            .found()
            .filter(|side| is_meant && side.desired > 0);
        side?.diagnosis.as_ref()
    }

    /// Kubernetes takes such pods for current ones.
    pub(super) fn may_hold_old_config(&self, cx: &Context) -> bool {
        let (Ok(live), Some(latest)) = (self.revisions.live(cx), &self.revisions.latest) else {
            return false;
        };
        let is_reconfigured =
            latest.template == live.revision.template && latest.id != live.revision.id;
        is_reconfigured || self.old_pods.pass_for(&live.revision)
    }

    pub fn problems(&self, cx: &Context, role: Role) -> Vec<Problem> {
        let earlier = earlier_problems(cx, role);
        let side = cx.side(role);
        if !side.is_missing() && side.found().is_none_or(|side| side.diagnosis.is_none()) {
            return earlier.to_vec();
        }
        let diagnosis = self.diagnosis(cx, role);
        let problems = diagnosis
            .map(|found| found.advised_problems(earlier, |trouble| self.advice(cx, role, trouble)));
        problems.unwrap_or_default()
    }

    fn advice(&self, cx: &Context, role: Role, trouble: &Trouble) -> Advice {
        let mut sentences = vec![trouble.finding.as_str()];
        if trouble.reason == ProblemReason::Unschedulable && old_version_serves(cx, role) {
            sentences.push("The old version still serves.");
        }
        sentences.push(trouble.remedy());
        let shortage = trouble.shortage.as_ref();
        let choices = shortage.and_then(|shortage| self.capacity_choices(cx, role, shortage));
        sentences.extend(choices);
        Advice {
            message: sentences.join(" "),
            force_helps: choices.is_some(),
        }
    }

    /// The side's first problem, as sentences.
    pub fn first_problem(&self, cx: &Context, role: Role) -> Option<Cause> {
        let first = self.problems(cx, role).into_iter().next()?;
        Some(Cause {
            quoted_problems: vec![(role, first.reason)],
            ..Cause::new(Reason::PodProblem, describe_problem(cx.plan, role, &first))
        })
    }

    /// The first problem of each side, unless `cause` quotes it already.
    pub fn unquoted_problems(&self, cx: &Context, cause: &Cause) -> Vec<String> {
        let sides = [Role::Canary, Role::Primary].into_iter();
        (sides.filter_map(|role| self.first_problem(cx, role)))
            .filter(|problem| {
                !problem
                    .quoted_problems
                    .iter()
                    .any(|key| cause.quoted_problems.contains(key))
            })
            .map(|problem| problem.message)
            .collect()
    }

    /// Like [`Context::require`], with the side's problem as the cause if the wait expires.
    pub fn require_pods(
        &self,
        cx: &mut Context,
        wait: Wait,
        role: Role,
        readiness: Result<(), String>,
    ) -> Flow {
        let halted = cx.require(wait.clone(), readiness);
        let clock = cx.clocks.budget(&wait);
        match (halted, clock) {
            (Err(Halt::Failed(cause)), Some(clock)) => {
                Err(Halt::Failed(match self.first_problem(cx, role) {
                    Some(problem) => {
                        (clock.gave_up(&wait.awaited(cx.plan), &problem.message)).quoting(&problem)
                    }
                    None => cause,
                }))
            }
            (halted, _) => halted,
        }
    }

    /// With `failFast`, gives up on `wait` if the side has a problem that waiting will not mend.
    pub(super) fn fail_fast(&self, cx: &Context, wait: &Wait, role: Role) -> Flow {
        let diagnosis = self.diagnosis(cx, role).filter(|_| cx.plan.fail_fast);
        let mut troubles = diagnosis.into_iter().flat_map(|found| &found.troubles);
        let Some((trouble, _)) = troubles.find(|(trouble, _)| trouble.is_lasting) else {
            return Ok(());
        };
        let lead = (
            wait.reason_at_expiry(),
            "Gave up at once, as failFast asks.",
        );
        Err(Halt::Failed(self.cause_quoting(cx, lead, role, trouble)))
    }

    /// A verdict that begins with `lead`, and goes on with the trouble and its remedy.
    pub(super) fn cause_quoting(
        &self,
        cx: &Context,
        (reason, lead): (Reason, &str),
        role: Role,
        trouble: &Trouble,
    ) -> Cause {
        let (headline, advice) = (
            headline(cx.plan, role, trouble.reason),
            self.advice(cx, role, trouble).message,
        );
        Cause {
            quoted_problems: vec![(role, trouble.reason)],
            ..Cause::new(reason, format!("{lead} {headline} {advice}"))
        }
    }
}

/// Those that the stored status has.
pub fn earlier_problems<'a>(cx: &Context<'a>, role: Role) -> &'a [Problem] {
    let side = match role {
        Role::Canary => &cx.old_status.canary,
        Role::Primary => &cx.old_status.primary,
    };
    side.as_ref().map_or(&[], |side| &side.problems)
}

pub fn describe_problem(plan: &Plan, role: Role, problem: &Problem) -> String {
    format!(
        "{} {}",
        headline(plan, role, problem.reason),
        problem.message
    )
}

fn headline(plan: &Plan, role: Role, reason: ProblemReason) -> String {
    match role {
        Role::Canary => format!("{reason} in {}:", plan.target),
        Role::Primary => format!("{reason} in {}:", plan.primary_title()),
    }
}

fn old_version_serves(cx: &Context, role: Role) -> bool {
    let primary = cx.observed.primary.found().filter(|side| side.is_serving());
    primary.is_some_and(|primary| role == Role::Canary || !primary.is_current())
}

//! What is wrong with either side's pods, in words for status, Events and verdicts.

use super::{Workloads, preemption};
use crate::api::{Problem, ProblemReason, Reason};
use crate::plan::Plan;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Wait;
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::workload::Role;
use crate::workload::diagnosis::{Advice, Diagnosis, Trouble};

/// `None` while the side's pods are not of the revision that it is meant to run.
pub(super) fn diagnosis<'a>(
    cx: &Context<'a>,
    workloads: &Workloads,
    role: Role,
) -> Option<&'a Diagnosis> {
    let is_meant = match role {
        Role::Canary => workloads.config_restart.is_due() || !may_hold_old_config(cx, workloads),
        Role::Primary => workloads.primary.is_written(cx),
    };
    let side = cx
        .side(role)
        .found()
        .filter(|side| is_meant && side.desired > 0);
    side?.diagnosis.as_ref()
}

pub(super) fn troubles<'a>(
    cx: &Context<'a>,
    workloads: &Workloads,
    role: Role,
) -> impl Iterator<Item = &'a Trouble> + use<'a> {
    let found = diagnosis(cx, workloads, role).into_iter();
    found
        .flat_map(|found| &found.troubles)
        .map(|(trouble, _)| &**trouble)
}

/// Whether the target may have pods with other config, which Kubernetes takes for current ones.
pub(super) fn may_hold_old_config(cx: &Context, workloads: &Workloads) -> bool {
    let (Ok(live), Some(latest)) = (workloads.revisions.live(cx), workloads.revisions.latest())
    else {
        return false;
    };
    let is_reconfigured =
        latest.template == live.revision.template && latest.id != live.revision.id;
    is_reconfigured || workloads.old_pods.pass_for(&live.revision)
}

pub fn of(cx: &Context, workloads: &Workloads, role: Role) -> Vec<Problem> {
    let earlier = in_old_status(cx, role);
    let side = cx.side(role);
    if !side.is_missing() && side.found().is_none_or(|side| side.diagnosis.is_none()) {
        return earlier.to_vec();
    }
    let diagnosis = diagnosis(cx, workloads, role);
    let problems = diagnosis
        .map(|found| found.problems(earlier, |trouble| advice(cx, workloads, role, trouble)));
    problems.unwrap_or_default()
}

fn advice(cx: &Context, workloads: &Workloads, role: Role, trouble: &Trouble) -> Advice {
    let mut sentences = vec![trouble.finding.as_str()];
    if trouble.reason == ProblemReason::Unschedulable && old_version_serves(cx, role) {
        sentences.push("The old version still serves.");
    }
    sentences.push(trouble.remedy());
    let shortage = trouble.shortage.as_ref();
    let choices = shortage.and_then(|shortage| preemption::advice(cx, workloads, role, shortage));
    sentences.extend(choices);
    Advice {
        message: sentences.join(" "),
        force_helps: choices.is_some(),
    }
}

/// The side's first problem, as sentences.
pub fn first(cx: &Context, workloads: &Workloads, role: Role) -> Option<Cause> {
    let first = of(cx, workloads, role).into_iter().next()?;
    Some(Cause {
        quoted_problems: vec![(role, first.reason)],
        ..Cause::new(Reason::PodProblem, describe(cx.plan, role, &first))
    })
}

/// The first problem of each side, unless `cause` quotes it already.
pub fn unquoted(cx: &Context, workloads: &Workloads, cause: &Cause) -> Vec<String> {
    let sides = [Role::Canary, Role::Primary].into_iter();
    sides
        .filter_map(|role| first(cx, workloads, role))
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
    cx: &mut Context,
    workloads: &Workloads,
    wait: Wait,
    role: Role,
    readiness: Result<(), String>,
) -> Flow {
    let halted = cx.require(wait.clone(), readiness);
    if matches!(halted, Err(Halt::Pending)) {
        preemption::retry_refused_pods(cx, workloads, role);
    }
    let clock = cx.clocks.budget(&wait);
    match (halted, clock) {
        (Err(Halt::Failed(cause)), Some(clock)) => {
            Err(Halt::Failed(match first(cx, workloads, role) {
                Some(problem) => clock
                    .gave_up(&wait.awaited(cx.plan), &problem.message)
                    .quoting(&problem),
                None => cause,
            }))
        }
        (halted, _) => halted,
    }
}

/// With `failFast`, gives up on `wait` if the side has a problem that waiting will not mend.
pub(super) fn fail_fast(cx: &Context, workloads: &Workloads, wait: &Wait, role: Role) -> Flow {
    let Some(trouble) = troubles(cx, workloads, role).find(|it| cx.plan.fail_fast && it.is_lasting)
    else {
        return Ok(());
    };
    let lead = (
        wait.reason_at_expiry(),
        "Gave up at once, as failFast asks.",
    );
    Err(Halt::Failed(cause_quoting(
        cx, workloads, lead, role, trouble,
    )))
}

/// A verdict that begins with `lead`, and goes on with the trouble and its remedy.
pub(super) fn cause_quoting(
    cx: &Context,
    workloads: &Workloads,
    (reason, lead): (Reason, &str),
    role: Role,
    trouble: &Trouble,
) -> Cause {
    let headline = headline(cx.plan, role, trouble.reason);
    let advice = advice(cx, workloads, role, trouble).message;
    Cause {
        quoted_problems: vec![(role, trouble.reason)],
        ..Cause::new(reason, format!("{lead} {headline} {advice}"))
    }
}

/// Those that the stored status has.
pub fn in_old_status<'a>(cx: &Context<'a>, role: Role) -> &'a [Problem] {
    let side = match role {
        Role::Canary => &cx.old_status.canary,
        Role::Primary => &cx.old_status.primary,
    };
    side.as_ref().map_or(&[], |side| &side.problems)
}

pub fn describe(plan: &Plan, role: Role, problem: &Problem) -> String {
    format!(
        "{} {}",
        headline(plan, role, problem.reason),
        problem.message
    )
}

fn headline(plan: &Plan, role: Role, reason: ProblemReason) -> String {
    match role {
        Role::Canary => format!("{reason} in {}:", plan.canary_workload()),
        Role::Primary => format!("{reason} in {}:", plan.primary_title()),
    }
}

fn old_version_serves(cx: &Context, role: Role) -> bool {
    let primary = cx.observed.primary.found().filter(|side| side.is_serving());
    primary.is_some_and(|primary| role == Role::Canary || !primary.is_current())
}

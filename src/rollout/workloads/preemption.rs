//! `onUnschedulable`: which pods are stopped to make room on a full cluster, and when.

use std::time::Duration;

use super::{Workloads, problems};
use crate::api::{OnUnschedulable, ProblemReason, Reason};
use crate::rollout::Action;
use crate::rollout::context::Context;
use crate::rollout::deadlines::Pause;
use crate::workload::diagnosis::Shortage;
use crate::workload::{Role, Side};

/// How soon pods start once a person has raised the quota.
const RETRY_PAUSE: Duration = Duration::from_secs(10);

pub(super) fn for_canary(cx: &mut Context, workloads: &mut Workloads) {
    let (Some(target), Some(primary)) = (cx.observed.target.found(), cx.observed.primary.found())
    else {
        return;
    };
    let Some(unscheduled) = overdue_pods(cx, workloads, Role::Canary) else {
        return;
    };
    let scheduled = target.desired.saturating_sub(unscheduled);
    // Its autoscaler would undo anything smaller.
    let smallest = cx.observed.scaler.found().map_or(1, |range| range.min);
    if primary.desired > 1 {
        shrink_primary(cx, workloads, primary.desired - 1);
    } else if target.is_current() && (smallest..target.desired).contains(&scheduled) {
        shrink_canary(cx, workloads, scheduled);
    } else if primary.desired == 1 && allows_downtime(cx, workloads) {
        shrink_primary(cx, workloads, 0);
    }
}

/// Makes room for a primary that has been given a revision, by the least harmful move that is left.
pub(super) fn for_primary(cx: &mut Context, workloads: &mut Workloads) {
    if workloads.primary.is_written(cx) && cx.observed.primary.is_stopped() {
        workloads.capacity.restart_if_emptied();
    }
    let Some(primary) = cx.observed.primary.found() else {
        return;
    };
    let Some(unscheduled) = overdue_pods(cx, workloads, Role::Primary) else {
        return;
    };
    // Of a current primary, only the pods that have no node go.
    let dropped = if primary.is_current() { unscheduled } else { 1 };
    let fewer = primary.desired.saturating_sub(dropped).max(1);
    let keeps_a_pod = primary.is_current() || !primary.strategy.stops_all(fewer);
    match cx.observed.target.replicas() {
        _ if fewer < primary.desired && keeps_a_pod => shrink_primary(cx, workloads, fewer),
        Some(_) if workloads.primary_serves(cx) => {
            give_scheduler_time(cx);
            workloads.capacity.stop_canary_first();
        }
        Some(canary @ 2..) => shrink_canary(cx, workloads, canary - 1),
        Some(_) => evict_canary(cx, workloads),
        None if !primary.is_current() && allows_downtime(cx, workloads) => {
            shrink_primary(cx, workloads, 0)
        }
        None => {}
    }
}

/// Stops a canary that holds the room without which the primary cannot serve at all.
pub fn evict_canary(cx: &mut Context, workloads: &mut Workloads) {
    let target = &cx.observed.target;
    let is_in_the_way = target.replicas().is_some()
        && workloads.primary.is_written(cx)
        && cx.observed.primary.is_down()
        && unscheduled_pods(cx, workloads, Role::Primary).is_some();
    if is_in_the_way && (target.is_down() || allows_downtime(cx, workloads)) {
        workloads.canary.stop(cx);
    }
}

/// Whether a primary whose last pod was stopped is on its way back.
pub fn primary_is_returning(cx: &Context, workloads: &Workloads) -> bool {
    workloads.capacity.was_emptied()
        && !workloads.primary_serves(cx)
        && !has_other_problem(cx, workloads, Role::Primary)
}

pub(super) fn allows_downtime(cx: &Context, workloads: &Workloads) -> bool {
    workloads.capacity.was_emptied() || policy(cx, workloads) == OnUnschedulable::Replace
}

/// What a person can do about a shortage, beside changing the cluster or the pod. `None` if
/// `serin force` would not help.
pub(super) fn advice(
    cx: &Context,
    workloads: &Workloads,
    role: Role,
    shortage: &Shortage,
) -> Option<&'static str> {
    workloads.revisions.promoted()?;
    match policy(cx, workloads) {
        _ if !can_ease(cx, role, shortage) => None,
        OnUnschedulable::Wait => Some(
            "Or set spec.onUnschedulable to borrow, which takes replicas from the primary, or to \
             replace, which may take its last and means downtime (`serin force` does so once).",
        ),
        OnUnschedulable::Borrow => Some(
            "Borrowing leaves the primary its last pod; `serin force` takes that too, which means downtime.",
        ),
        OnUnschedulable::Replace => None,
    }
}

fn policy(cx: &Context, workloads: &Workloads) -> OnUnschedulable {
    let running = [
        workloads.revisions.latest_id(),
        workloads.primary.revision(),
    ];
    if running
        .into_iter()
        .flatten()
        .any(|id| workloads.capacity.is_forced_for(id))
    {
        OnUnschedulable::Replace
    } else {
        cx.plan.on_unschedulable
    }
}

fn has_other_problem(cx: &Context, workloads: &Workloads, role: Role) -> bool {
    problems::troubles(cx, workloads, role)
        .any(|trouble| trouble.shortage.is_none() && trouble.reason != ProblemReason::ProbeFailing)
}

/// The pods that lack nothing but room that this Canary can free.
fn unscheduled_pods(cx: &Context, workloads: &Workloads, role: Role) -> Option<u32> {
    let (pods, shortage) = problems::diagnosis(cx, workloads, role)?.shortage()?;
    (can_ease(cx, role, shortage) && !has_other_problem(cx, workloads, role)).then_some(pods)
}

fn can_ease(cx: &Context, role: Role, shortage: &Shortage) -> bool {
    let both = cx.observed.primary.found().zip(cx.side(role).found());
    cx.plan.sides().has_replicas()
        && both.is_some_and(|(primary, side)| {
            shortage.is_eased_by(&primary.resources, &side.resources)
        })
}

/// The unscheduled pods, once the scheduler has had its turn since room was last freed.
fn overdue_pods(cx: &mut Context, workloads: &Workloads, role: Role) -> Option<u32> {
    let unscheduled = unscheduled_pods(cx, workloads, role).filter(|_| may_preempt(cx, workloads));
    if unscheduled.is_none() || !has_settled(cx, workloads) {
        give_scheduler_time(cx);
        return None;
    }
    let length = Pause::Scheduler.length(cx.plan);
    unscheduled.filter(|_| cx.clocks.run_pause(Pause::Scheduler, length, cx.now))
}

/// Freed quota wakes nobody, and a ReplicaSet doubles its pause after each refusal, to over a quarter
/// of an hour. So it is told to try again, and twice before another pod is stopped for it.
pub(super) fn retry_refused_pods(cx: &mut Context, workloads: &Workloads, role: Role) {
    let Some(set) = problems::diagnosis(cx, workloads, role).and_then(|it| it.refused_set.as_ref())
    else {
        return;
    };
    let pause = match may_preempt(cx, workloads) {
        true => Pause::Scheduler.length(cx.plan) * 2 / 5,
        false => RETRY_PAUSE,
    };
    let last = set
        .retried_at
        .filter(|at| *at <= cx.now && cx.now < *at + pause);
    if last.is_none() {
        cx.act(Action::RetryPods(set.name.clone(), cx.now));
    }
    cx.wake_at(last.unwrap_or(cx.now) + pause);
}

fn may_preempt(cx: &Context, workloads: &Workloads) -> bool {
    policy(cx, workloads) != OnUnschedulable::Wait || workloads.capacity.was_emptied()
}

fn has_settled(cx: &mut Context, workloads: &Workloads) -> bool {
    let sides = [&cx.observed.target, &cx.observed.primary].map(|side| side.found());
    let vacating_until = |side: &&Side| side.diagnosis.as_ref()?.vacating_until;
    let vacated = sides.iter().flatten().filter_map(vacating_until).max();
    vacated.inspect(|at| cx.wake_at(*at));
    vacated <= Some(cx.now)
        && sides.iter().flatten().all(|side| side.observed)
        && workloads.capacity.pending_replicas(cx).is_none()
        && workloads.canary.pending_replicas().is_none()
}

fn shrink_primary(cx: &mut Context, workloads: &mut Workloads, replicas: u32) {
    give_scheduler_time(cx);
    workloads.capacity.reduce_for_room(cx, replicas);
}

fn shrink_canary(cx: &mut Context, workloads: &mut Workloads, replicas: u32) {
    give_scheduler_time(cx);
    workloads
        .canary
        .override_size(cx, &workloads.capacity, replicas);
    let message = format!(
        "Scaling {} to {replicas}, for lack of room.",
        cx.plan.canary_workload()
    );
    cx.emit_warning(Reason::RoomBorrowed, message);
}

fn give_scheduler_time(cx: &mut Context) {
    cx.clocks.forget_pause(Pause::Scheduler);
}

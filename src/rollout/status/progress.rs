//! `status.rollout`: what the running rollout changes, and how far it is.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::api::{CanaryRequests, Changes, GateStatus, RolloutStatus, StepId};
use crate::plan::{Plan, Step};
use crate::rollout::calls::Situation;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::stage::{Mode, Rollout, Stage, Substage};
use crate::rollout::stages::timing;
use crate::rollout::state::State;
use crate::rollout::workloads::Revisions;
use crate::router::Routing;
use crate::text::excerpt;
use crate::time::human;
use crate::workload::Revision;

/// How long status may stay unwritten once `rollout.next` has passed.
pub const HEARTBEAT: Duration = Duration::from_secs(15);
const MAX_NAMES: usize = 10;
const MAX_NAME_BYTES: usize = 250;

/// Names of images or configs, cut to what status has room for.
pub fn shown<T: ToString>(names: impl IntoIterator<Item = T>) -> Vec<String> {
    let names = names.into_iter().take(MAX_NAMES);
    names
        .map(|name| excerpt(&name.to_string(), MAX_NAME_BYTES))
        .collect()
}

pub fn changes(cx: &Context, known: &Revisions, new: &Revision, images: &[String]) -> Changes {
    let Some(old) = known.promoted().and_then(|id| cx.observed.snapshot(id)) else {
        return Changes::default();
    };
    let (before, after) = (&old.revision.configs, &new.configs);
    let configs: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let differing = configs
        .into_iter()
        .filter(|config| before.get(config) != after.get(config));
    Changes {
        previous_images: shown(old.images.iter().filter(|_| old.images != images)),
        template: old.revision.template != new.template,
        configs: shown(differing),
    }
}

pub fn status(cx: &Context, state: &State, rollout: &Rollout) -> RolloutStatus {
    let (planned, iterations) = match rollout.mode {
        Mode::Planned | Mode::SkippingAnalysis => (&cx.plan.steps[..], cx.plan.strategy.iterations),
        Mode::Undo => (&[][..], 0),
    };
    // Iterations count as one step. A list may fall, so there only the number orders the steps.
    let place = |id: StepId| (id.weight * u8::from(!cx.plan.lists_steps()), id.number);
    let mut steps = Vec::from_iter(planned.iter().map(|step| step.id));
    steps.dedup_by_key(|id| place(*id));
    let step_id = Some(rollout.substage.step_id()).filter(|id| *id != StepId::START);
    let is_reached = |id: &StepId| {
        rollout.substage.has_passed_analysis() || Some(place(*id)) <= step_id.map(place)
    };
    let pauses = [Pause::Interval, Pause::Drain].into_iter();
    let ends = pauses.filter_map(|pause| cx.clocks.pause(pause)?.deadline());
    let seconds_after = timing::after(cx, state, rollout).as_secs();
    RolloutStatus {
        revision: rollout.revision.to_string(),
        images: rollout.images.clone(),
        changes: rollout.changes.clone(),
        start: rollout.started,
        step: steps.iter().map(|id| u32::from(is_reached(id))).sum(),
        steps: steps.iter().map(|id| id.weight).collect(),
        step_names: planned
            .iter()
            .filter_map(Step::name)
            .map(String::from)
            .collect(),
        step_id,
        steps_before_skip: (rollout.mode == Mode::SkippingAnalysis)
            .then(|| rollout.steps_before_skip.unwrap_or(0)),
        seconds_after_step: Some(seconds_after),
        harm: None,
        iterations: (iterations > 0 && !cx.plan.skip_analysis).then_some(iterations),
        requests: match state.traffic.in_effect() {
            Routing::Matched { .. } | Routing::Joined { canary: 0, .. } => {
                Some(CanaryRequests::Matching)
            }
            Routing::Joined { .. } => Some(CanaryRequests::MatchingAndShare),
            Routing::Mirrored => Some(CanaryRequests::Copies),
            Routing::Split { .. } | Routing::Released => None,
        },
        threshold: cx.plan.threshold,
        next: ends.min(),
        heartbeat: None,
        deadline: rollout.deadline(),
        hold: state.policies.hold().cloned(),
        gate: gate(cx, rollout).map(|(_, gate)| GateStatus {
            seconds_after: Some(seconds_after),
            ..gate
        }),
    }
}

pub fn situation(cx: &Context, state: &State, stage: &Stage) -> Situation {
    let whole = |time: Duration| human(Duration::from_secs(time.as_secs()));
    let expected_end = |rollout: &Rollout| {
        let after = whole(timing::after(cx, state, rollout));
        Some(match state.policies.hold() {
            _ if state.commands.suspended_since().is_some() => return None,
            _ if gate(cx, rollout).is_some() => format!("About {after} after the gate opens"),
            Some(hold) if hold.expected_start.is_none() => {
                format!("About {after} after its policy lets it start")
            }
            _ => {
                let end = rollout.expected_end?.max(cx.now);
                format!("In about {}, at {end}", whole(end.since(cx.now)))
            }
        })
    };
    Situation {
        routing: state
            .workloads
            .revisions
            .promoted()
            .map(|_| state.traffic.in_effect()),
        is_withdrawing: matches!(stage, Stage::Unwinding { .. }) && state.traffic.reaches_canary(),
        expected_end: match stage {
            Stage::Rolling(rollout) => expected_end(rollout),
            _ => None,
        },
    }
}

/// Such as `step 2 of 5 (staff)`.
pub fn step_title(plan: &Plan, step: &Step) -> String {
    let (all, later) = (plan.steps.len(), plan.steps_after(step.id).len());
    let name = step
        .name()
        .map(|name| format!(" ({name})"))
        .unwrap_or_default();
    format!("step {} of {all}{name}", all - later)
}

/// A hook may take minutes. Without a sign of life, that would look like a controller that has died.
pub fn beat(cx: &mut Context, rollout: &mut RolloutStatus) {
    let Some(next) = rollout.next.filter(|next| *next <= cx.now) else {
        return;
    };
    let last = cx.old_status.rollout.as_ref().and_then(|it| it.heartbeat);
    rollout.heartbeat = last.filter(|last| *last > next);
    if cx.now >= rollout.heartbeat.unwrap_or(next) + HEARTBEAT {
        rollout.heartbeat = Some(cx.now);
    }
    cx.wake_at(rollout.heartbeat.unwrap_or(next) + HEARTBEAT);
}

/// The gate that the rollout stands at. Only an edit brings an id back within an attempt.
pub fn gate(cx: &Context, rollout: &Rollout) -> Option<(Wait, GateStatus)> {
    let mut running = cx.clocks.running();
    let (clock, deadline) = running.find(|(clock, _)| matches!(clock.subject, Wait::Gate(..)))?;
    let gate = GateStatus {
        id: format!("{}@{}", clock.subject.subject(), rollout.substage.step_id()),
        deadline,
        last_answer: clock.last_answer.clone(),
        seconds_after: None,
    };
    Some((clock.subject.clone(), gate))
}

/// As in Flagger: the iteration under way, which stands until the primary has the traffic back.
pub fn iterations(cx: &Context, rollout: &Rollout) -> i64 {
    match &rollout.substage {
        Substage::Analysing(analysis) if cx.plan.strategy.iterations > 0 => {
            analysis.id.iteration.into()
        }
        Substage::HandingOver | Substage::Promoting { .. } if rollout.mode != Mode::Undo => {
            cx.old_status.iterations
        }
        _ => 0,
    }
}

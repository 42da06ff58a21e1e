//! `status.rollout`: what the running rollout changes, and how far it is.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::api::{CanaryRequests, Changes, GateStatus, RolloutStatus, StepId};
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::stage::{Mode, Rollout, Substage};
use crate::rollout::stages::timing;
use crate::rollout::state::State;
use crate::rollout::workloads::Revisions;
use crate::router::Routing;
use crate::text::excerpt;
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
    let (mut steps, iterations) = match rollout.mode {
        Mode::Planned | Mode::SkippingAnalysis => (
            cx.plan
                .steps
                .iter()
                .map(|step| step.id.weight)
                .collect::<Vec<_>>(),
            cx.plan.strategy.iterations,
        ),
        Mode::Undo => (Vec::new(), 0),
    };
    steps.dedup();
    let step_id = Some(rollout.substage.step_id()).filter(|id| *id != StepId::START);
    let reached = if rollout.substage.has_passed_analysis() {
        Some(u8::MAX)
    } else {
        step_id.map(|id| id.weight)
    };
    let pauses = [Pause::Interval, Pause::Drain].into_iter();
    let ends = pauses.filter_map(|pause| cx.clocks.pause(pause)?.deadline());
    RolloutStatus {
        revision: rollout.revision.to_string(),
        images: rollout.images.clone(),
        changes: rollout.changes.clone(),
        start: rollout.started,
        step: steps
            .iter()
            .map(|step| u32::from(Some(*step) <= reached))
            .sum(),
        steps,
        step_id,
        iterations: (iterations > 0 && !cx.plan.skip_analysis).then_some(iterations),
        requests: match state.traffic.in_effect() {
            Routing::Matched { .. } => Some(CanaryRequests::Matching),
            Routing::Mirrored => Some(CanaryRequests::Copies),
            Routing::Split { .. } | Routing::Released => None,
        },
        threshold: cx.plan.threshold,
        next: ends.min(),
        heartbeat: None,
        deadline: rollout.deadline(),
        hold: state.policies.hold().cloned(),
        gate: gate(cx, rollout).map(|(_, gate)| GateStatus {
            seconds_after: Some(timing::after(cx, state, rollout).as_secs()),
            ..gate
        }),
    }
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

/// The gate that the rollout stands at. Steps only rise, so no id comes twice in an attempt.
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

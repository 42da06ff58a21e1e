//! `reconfigure`: a promotion of the primary's own template with the live config, and no canary.

use super::undoing;
use crate::api::{Phase, Reason};
use crate::rollout::context::Context;
use crate::rollout::flow::Cause;
use crate::rollout::stage::{Rollout, Stage, Verdict};
use crate::rollout::state::State;
use crate::rollout::workloads::Reconfiguration;

pub fn begin(cx: &mut Context, state: &mut State, wanted: Reconfiguration) -> Stage {
    let promoted = cx.observed.snapshot(&wanted.from);
    let images = promoted.map_or(&[][..], |snapshot| &snapshot.images);
    let rollout = undoing::without_canary(cx, state, &wanted.revision, images);
    state.workloads.reconfiguration = Some(wanted);
    Stage::Rolling(rollout)
}

/// Gives how it ended, and the verdict to rest on. New config does not make a failed release good.
pub fn finish(
    cx: &Context,
    state: &mut State,
    rollout: &Rollout,
    done: Reconfiguration,
) -> (Cause, Option<Verdict>) {
    state.workloads.record_promotion(&rollout.revision);
    let message = format!(
        "Gave {} the live content of {}, as revision {}.",
        cx.plan.primary_title(),
        rollout.changes.configs.join(", "),
        rollout.revision
    );
    let live = state.workloads.revisions.live(cx);
    let lasting_verdict = if live.is_ok_and(|live| live.revision.id == rollout.revision) {
        state.workloads.turn_to(&done.revision);
        None
    } else {
        let remedy = match done.phase {
            Phase::Failed => "Push a new revision, or run `serin retry`.",
            _ => "That lasts until the next revision.",
        };
        let target = &cx.plan.target;
        let message = format!("{message} {target} still holds one that is not promoted. {remedy}");
        Some(Verdict {
            phase: done.phase,
            cause: Cause::new(done.reason, message),
        })
    };
    (Cause::new(Reason::Reconfigured, message), lasting_verdict)
}

//! What holds in every step of a rollout, and how one ends.

use super::{analysing, promoting, resting, starting, undoing, unwinding};
use crate::api::{Outcome, PastRollout, Phase, Reason};
use crate::rollout::Live;
use crate::rollout::calls::post_rollout;
use crate::rollout::pass::{Flow, Halt, Pass};
use crate::rollout::state::{Cause, Course, Rollout, Stage, Step, Verdict};
use crate::rollout::status::report;
use crate::text::excerpt;

const HISTORY_LENGTH: usize = 10;
const MAX_HISTORY_MESSAGE_BYTES: usize = 500;
const KEPT_PROMOTIONS: usize = 3;

pub fn run(pass: &mut Pass, rollout: &mut Rollout) -> Option<Stage> {
    let can_be_replaced = !rollout.step.is_written() && pass.spec_error.is_none();
    if let Some(live) = pass.newer_revision().filter(|_| can_be_replaced) {
        return Some(replace(pass, rollout, live));
    }
    match guard(pass, rollout).and_then(|()| take_step(pass, rollout)) {
        Ok(Some(step)) => Some(Stage::Rolling(Rollout {
            step,
            ..rollout.clone()
        })),
        Ok(None) => Some(succeed(pass, rollout)),
        Err(Halt::Pending) => None,
        Err(Halt::Failed(cause)) => Some(fail(pass, rollout, cause)),
    }
}

/// The ends that can come in any step before the primary is written.
fn guard(pass: &mut Pass, rollout: &Rollout) -> Flow {
    if rollout.step.is_written() {
        return Ok(());
    }
    if let Some(error) = pass.spec_error {
        return Err(Halt::Failed(report::invalid_spec(error)));
    }
    if pass.now >= rollout.ends_by {
        let message = format!(
            "The rollout had not ended by {}, because the controller was down or could not reach \
             Kubernetes. Run `serin retry` to try again.",
            rollout.ends_by
        );
        let overdue = Cause::new(Reason::DeadlineExceeded, message);
        return Err(Halt::Failed(pass.expired_gate().unwrap_or(overdue)));
    }
    pass.wake_at(rollout.ends_by);
    match rollout.step {
        Step::HandingOver => Ok(()),
        _ => pass.heed_rollback_hooks(rollout.scope),
    }
}

/// Gives the next step, or `None` after the last.
fn take_step(pass: &mut Pass, rollout: &mut Rollout) -> Flow<Option<Step>> {
    let next = match &mut rollout.step {
        Step::Clearing => starting::clear(pass)?,
        Step::Confirming => starting::confirm(pass, rollout)?,
        Step::Preparing => starting::prepare(pass)?,
        Step::Analysing(analysis) => analysing::run(pass, analysis, rollout.course)?,
        Step::HandingOver => promoting::hand_over(pass)?,
        Step::Promoting {
            weight,
            matched,
            returning,
        } => promoting::run(pass, *weight, *matched, *returning)?,
        Step::Finalising => return promoting::finalise(pass).map(|()| None),
    };
    Ok(Some(next))
}

fn replace(pass: &mut Pass, rollout: &Rollout, live: &Live) -> Stage {
    if resting::is_promoted(pass, live) {
        let verdict = resting::revert(pass, live);
        record(pass, rollout, Outcome::Reverted, &verdict.cause);
        return unwinding::begin(pass, verdict);
    }
    let message = format!(
        "Revision {} replaced {}.",
        live.revision.id, rollout.revision
    );
    pass.tell(Reason::Superseded, &message);
    record(
        pass,
        rollout,
        Outcome::Superseded,
        &Cause::new(Reason::Superseded, message),
    );
    starting::begin(pass, live, !matches!(rollout.step, Step::Confirming))
}

fn succeed(pass: &mut Pass, rollout: &Rollout) -> Stage {
    let cause = if rollout.course == Course::Undo {
        undoing::finish(pass, rollout)
    } else {
        pass.state.promoted.insert(0, rollout.revision.clone());
        // A promotion that Flagger had begun has its revision listed already.
        pass.state.promoted.dedup();
        pass.state.promoted.truncate(KEPT_PROMOTIONS);
        Cause::new(
            Reason::Promoted,
            format!("Promoted revision {}.", rollout.revision),
        )
    };
    pass.state.begin_step();
    pass.state.forced = None;
    pass.proclaim(&cause);
    let verdict = Verdict {
        phase: Phase::Succeeded,
        cause,
    };
    record(pass, rollout, Outcome::Succeeded, &verdict.cause);
    post_rollout::owe(pass, &rollout.revision, &verdict);
    Stage::Resting(verdict)
}

pub fn fail(pass: &mut Pass, rollout: &Rollout, cause: Cause) -> Stage {
    pass.raise(&cause);
    // The canary may be gone by now, and cannot cover for the restore.
    pass.state.must_surge |= matches!(rollout.step, Step::Finalising);
    record(pass, rollout, Outcome::Failed, &cause);
    let verdict = Verdict {
        phase: Phase::Failed,
        cause,
    };
    post_rollout::owe(pass, &rollout.revision, &verdict);
    unwinding::begin(pass, verdict)
}

fn record(pass: &mut Pass, rollout: &Rollout, outcome: Outcome, cause: &Cause) {
    let past = PastRollout {
        revision: rollout.revision.to_string(),
        images: rollout.images.clone(),
        changes: rollout.changes.clone(),
        attempt: pass.status.attempt,
        start: rollout.started,
        end: pass.now,
        outcome,
        reason: cause.reason,
        message: excerpt(&cause.message, MAX_HISTORY_MESSAGE_BYTES),
    };
    pass.status.history.insert(0, past);
    pass.status.history.truncate(HISTORY_LENGTH);
}

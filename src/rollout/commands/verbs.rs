//! What each command does. Both the answer and the refusal are sentences for the person who asked.

use crate::api::{Command, Reason, Verb};
use crate::plan::parse_duration;
use crate::rollout::Live;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::Pass;
use crate::rollout::stages::{rolling, starting, undoing};
use crate::rollout::state::{Cause, Course, Rollout, Stage, Step};
use crate::rollout::status::{progress, report};
use crate::text::excerpt;
use crate::time::human;

type Answer = Result<String, String>;

pub fn obey(pass: &mut Pass, stage: &mut Stage, command: &Command) -> Answer {
    if pass.seen.deleting {
        return Err("The Canary is being deleted.".into());
    }
    match command.action {
        Verb::Pause => pause(pass),
        Verb::Resume => resume(pass),
        _ if pass.plan.suspend => Err("The Canary is suspended; unset spec.suspend first.".into()),
        Verb::Abort => abort(pass, stage),
        _ if pass.state.paused => Err("The Canary is paused; resume it first.".into()),
        Verb::Approve => approve(pass, stage, command.gate.as_deref()),
        Verb::Extend => extend(pass, stage, command.by.as_deref()),
        Verb::Promote => promote(pass, stage),
        Verb::Force => force(pass, stage),
        Verb::Retry => retry(pass, stage),
        Verb::Undo => undo(pass, stage),
    }
}

fn pause(pass: &mut Pass) -> Answer {
    if std::mem::replace(&mut pass.state.paused, true) {
        return Err("The Canary is paused already.".into());
    }
    let share = pass.state.traffic.in_effect();
    Ok(format!(
        "No clock runs and nothing is checked. The canary keeps {share}."
    ))
}

fn resume(pass: &mut Pass) -> Answer {
    match (std::mem::take(&mut pass.state.paused), pass.plan.suspend) {
        (true, false) => Ok("The clocks run again.".into()),
        (true, true) => Ok("The pause is over, but spec.suspend still holds the Canary.".into()),
        (false, true) => Err("It is held by spec.suspend, not by a pause; unset that.".into()),
        (false, false) => Err("The Canary is not paused.".into()),
    }
}

fn running(stage: &mut Stage) -> Result<&mut Rollout, String> {
    match stage {
        Stage::Rolling(rollout) => Ok(rollout),
        _ => Err("No rollout is running.".into()),
    }
}

/// Refuses to help on a revision that is about to end.
fn require_standing(pass: &Pass) -> Result<(), String> {
    if let Some(error) = pass.spec_error {
        return Err(report::invalid_spec(error).message);
    }
    if pass.target_has_changed() {
        return Err(format!("{} holds a newer revision.", pass.plan.target));
    }
    Ok(())
}

fn abort(pass: &mut Pass, stage: &mut Stage) -> Answer {
    let rollout = running(stage)?;
    let answer = format!("Rolling back revision {}.", rollout.revision);
    let message = match rollout.course {
        Course::Undo => "The undo was aborted by command.",
        _ => "Aborted by command. Push a new revision, or run `serin retry`.",
    };
    *stage = rolling::fail(pass, rollout, Cause::new(Reason::Aborted, message));
    Ok(match std::mem::take(&mut pass.state.paused) {
        true => format!("{answer} That ends the pause."),
        false => answer,
    })
}

fn approve(pass: &mut Pass, stage: &mut Stage, named: Option<&str>) -> Answer {
    let rollout = running(stage)?;
    require_standing(pass)?;
    let (wait, gate) = progress::gate(pass, rollout).ok_or("The rollout is not at a gate.")?;
    if named != Some(&gate.id) {
        let named = named.map_or("no gate".into(), |named| excerpt(named, 100));
        return Err(format!(
            "It names {named}, but the rollout is at {}.",
            gate.id
        ));
    }
    if gate.deadline <= pass.now {
        return Err(format!("The gate expired at {}.", gate.deadline));
    }
    pass.state.clocks.forget(&wait);
    let subject = wait.subject();
    if let Wait::Gate(kind, name) = wait {
        pass.state.passed.push((kind, name));
    }
    Ok(format!("Opened the gate {subject}."))
}

fn extend(pass: &mut Pass, stage: &mut Stage, by: Option<&str>) -> Answer {
    let by = by.ok_or("It has no duration; set `by`, such as 30m.")?;
    let by = parse_duration(by).map_err(|problem| format!("`by`: {problem}."))?;
    if by.is_zero() {
        return Err("`by` must be longer than zero.".into());
    }
    let (clock, deadline) = (pass.state.clocks.nearest()).ok_or("No deadline is running.")?;
    if deadline <= pass.now {
        return Err(format!("The deadline passed at {deadline}."));
    }
    let wait = clock.subject.clone();
    pass.state.clocks.extend(&wait, by);
    if let Stage::Rolling(rollout) = stage {
        rollout.ends_by = rollout.ends_by + by;
    }
    let (subject, by_text) = (wait.subject(), human(by));
    Ok(format!(
        "Moved the deadline of {subject} by {by_text}, to {}.",
        deadline + by
    ))
}

fn promote(pass: &mut Pass, stage: &mut Stage) -> Answer {
    let rollout = running(stage)?;
    let is_promoting = rollout.step.is_written() || matches!(rollout.step, Step::HandingOver);
    if is_promoting || rollout.course != Course::Planned {
        return Err("The analysis is over already.".into());
    }
    require_standing(pass)?;
    if let Some(expiry) = pass.expired_gate() {
        return Err(expiry.message);
    }
    rollout.course = Course::Hastened;
    Ok(format!(
        "Skipping the remaining gates and checks. Revision {} is promoted once its pods are ready.",
        rollout.revision
    ))
}

fn force(pass: &mut Pass, stage: &mut Stage) -> Answer {
    require_standing(pass)?;
    let (revision, opening) = match running(stage) {
        Ok(rollout) => (rollout.revision.clone(), "Revision"),
        Err(_) => (
            unpromoted(pass, stage)?.revision.id.clone(),
            "Once it is retried, revision",
        ),
    };
    let answer = format!(
        "{opening} {revision} may take the room of every pod of {}, which means downtime.",
        pass.plan.primary_name()
    );
    pass.state.forced = Some(revision);
    Ok(answer)
}

fn retry(pass: &mut Pass, stage: &mut Stage) -> Answer {
    require_standing(pass)?;
    let live = unpromoted(pass, stage)?;
    *stage = starting::begin(pass, live, matches!(stage, Stage::Unwinding { .. }));
    Ok(format!("Running revision {} again.", live.revision.id))
}

/// What the target holds, if its rollout has ended and the primary does not run it.
fn unpromoted<'a>(pass: &Pass<'a>, stage: &Stage) -> Result<&'a Live, String> {
    require_verdict(stage)?;
    let live = pass.live().map_err(|why| format!("{why}."))?;
    if pass.state.promoted.first() == Some(&live.revision.id) {
        return Err(format!("{} holds the promoted revision.", pass.plan.target));
    }
    Ok(live)
}

fn undo(pass: &mut Pass, stage: &mut Stage) -> Answer {
    require_verdict(stage)?;
    let earlier = (pass.state.promoted.get(1))
        .ok_or("No revision that was promoted before this one is kept.")?;
    let snapshot = pass.snapshot(earlier).filter(|snapshot| snapshot.complete);
    let snapshot = snapshot.ok_or(format!(
        "The snapshot or config of revision {earlier} is gone; push that revision instead."
    ))?;
    *stage = undoing::begin(pass, snapshot);
    let (revision, images) = (&snapshot.revision.id, snapshot.images.join(", "));
    Ok(format!("Putting back revision {revision} ({images})."))
}

fn require_verdict(stage: &Stage) -> Result<(), String> {
    match stage {
        Stage::Resting(_) | Stage::Unwinding { .. } => Ok(()),
        Stage::Rolling(_) => Err("A rollout is running; abort it first.".into()),
        Stage::Initializing { .. } | Stage::Terminating(_) => {
            Err("The Canary is not initialized; that goes on by itself once it can.".into())
        }
    }
}

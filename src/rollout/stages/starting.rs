//! The start of a rollout: old pods out, the start gate, new pods in.

use super::{analysing, unwinding};
use crate::api::Reason;
use crate::plan::{self, HookKind};
use crate::rollout::Live;
use crate::rollout::deadlines::bound;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass};
use crate::rollout::state::{Cause, Course, Rollout, Stage, Step};
use crate::rollout::status::progress;
use crate::rollout::workloads::config_restart::ConfigRestart;
use crate::time::human;
use crate::workload::Revision;

/// `interrupts` says that an earlier rollout may have left pods or traffic behind.
pub fn begin(pass: &mut Pass, live: &Live, interrupts: bool) -> Stage {
    note_revision(pass, live);
    let state = &pass.state;
    let has_leftovers = state.exposed
        || state.leftovers.have_other_config(&live.revision)
        || state.traffic.reaches_canary();
    let step = if interrupts || has_leftovers {
        Step::Clearing
    } else {
        Step::Confirming
    };
    let rollout = attempt(pass, &live.revision, &live.images, step);
    let (revision, images) = (&rollout.revision, rollout.images.join(", "));
    let bound = human(rollout.ends_by.since(pass.now));
    let message = format!("Rolling out revision {revision} ({images}). It ends within {bound}.");
    pass.proclaim(&Cause::new(Reason::RolloutStarted, message));
    Stage::Rolling(rollout)
}

/// A new attempt, which inherits nothing from the one before.
pub fn attempt(pass: &mut Pass, revision: &Revision, images: &[String], step: Step) -> Rollout {
    pass.state.begin_step();
    pass.state.sizing.drop_goal();
    pass.state.renewal = None;
    pass.state.room.canary_yields = false;
    pass.state.told.clear();
    pass.state.forced.take_if(|forced| *forced != revision.id);
    pass.status.attempt = pass.status.attempt.wrapping_add(1);
    pass.status.failed_checks = 0;
    pass.status.checks.clear();
    Rollout {
        revision: revision.id.clone(),
        images: progress::shown(images),
        changes: progress::changes(pass, revision, images),
        course: Course::Planned,
        started: pass.now,
        ends_by: pass.now + bound::remaining(pass, &step),
        scope: pass.state.fresh_scope(),
        replicas: pass.own_replicas(),
        step,
    }
}

pub fn note_revision(pass: &mut Pass, live: &Live) {
    if let Some(previous) = pass.state.latest.replace(live.revision.clone()) {
        pass.state.leftovers.add(&previous);
    }
}

pub fn clear(pass: &mut Pass) -> Flow<Step> {
    pass.await_capacity()?;
    pass.steer(0);
    pass.evict_canary();
    match unwinding::await_restore(pass) {
        // A primary that does not come back must not block its fix.
        Err(Halt::Failed(_)) => unwinding::end_restore(pass),
        other => other?,
    }
    pass.state.room.repay();
    let latest = pass.state.latest.as_ref();
    let is_stale = latest.is_some_and(|latest| pass.state.leftovers.pass_for(latest));
    if pass.primary_serves()
        || pass.seen.target.is_stopped()
        || is_stale && pass.seen.target.is_down()
    {
        pass.stop_canary()?;
    } else if pass.primary_is_returning() {
        // There is no room for the canary's pods to roll in place.
        pass.retire_canary(Wait::CanaryStop)?;
    } else if is_stale {
        pass.state.renewal = Some(ConfigRestart::Due);
    }
    // Otherwise the canary is the last side that can serve, and its pods roll in place.
    pass.state.begin_step();
    Ok(Step::Confirming)
}

pub fn confirm(pass: &mut Pass, rollout: &Rollout) -> Flow<Step> {
    pass.steer(0);
    pass.state.room.repay();
    if rollout.course == Course::Planned {
        pass.await_gates(HookKind::ConfirmRollout)?;
    }
    pass.state.begin_step();
    pass.note_baseline();
    let first_load = (pass.plan.steps.first()).map_or(0, |step| pass.plan.strategy.load(*step));
    let requested = pass.asked_replicas().or(rollout.replicas);
    let size = pass.scaled_size(first_load).or(requested);
    pass.resize(size.unwrap_or(pass.state.baseline));
    Ok(Step::Preparing)
}

pub fn prepare(pass: &mut Pass) -> Flow<Step> {
    pass.steer(0);
    pass.renew_pods()?;
    pass.await_canary()?;
    pass.state.leftovers.clear();
    if std::mem::replace(&mut pass.state.exposed, true) {
        // The pods rolled in place, so the earlier attempt's served until now.
        pass.state.exposed_until = Some(pass.now);
    }
    Ok(analysing::step(pass, plan::Step::START))
}

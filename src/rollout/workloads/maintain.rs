//! What follows from the state in every stage: the finalizer, snapshots, the primary and sizes.

use crate::rollout::pass::Pass;
use crate::rollout::state::{Stage, Termination, planned_scaler};
use crate::rollout::{Action, Desired, Seen};
use crate::router::Routing;
use crate::workload::autoscaler::Hold;
use crate::workload::{RevisionId, Side};

/// Beyond this many, snapshots are dropped even if the primary may still have pods that use them.
const MAX_SNAPSHOTS: usize = 16;

pub fn run(pass: &mut Pass, stage: &Stage) {
    if matches!(stage, Stage::Terminating(Termination::Dismantling)) {
        return;
    }
    let is_terminating = matches!(stage, Stage::Terminating(_));
    let holds = pass.state.traffic.reaches_canary() && !is_terminating;
    // KEDA may scale an idle primary to zero, which would never be ready.
    let must_run = pass.plan.has_keda() && !matches!(stage, Stage::Resting(_));
    pass.effects.desired = Some(Desired {
        routing: pass.state.traffic.wanted,
        cookies: pass.state.traffic.cookies,
        held_replicas: (pass.state.room.kept().map(Hold::Exactly))
            .or(holds.then_some(Hold::AtLeast(pass.state.baseline)))
            .or(must_run.then_some(Hold::AtLeast(1))),
        canary_size: pass.state.sizing.pinned,
    });
    // First, so that the finalizer is not released before a loan is repaid.
    pass.effects.actions.splice(..0, pass.loan_action());
    if !is_terminating {
        finalizer(pass);
        take_snapshots(pass, stage);
        write_primary(pass);
        drop_snapshots(pass, stage);
        drop_former_scaler(pass);
    }
    if let Some(replicas) = pass.seen.target.found().and(pass.state.sizing.goal()) {
        pass.act(Action::ScaleTarget(replicas));
    }
}

fn finalizer(pass: &mut Pass) {
    match (pass.plan.revert_on_deletion, pass.seen.has_finalizer) {
        (true, false) => pass.act(Action::AddFinalizer),
        (false, true) => pass.act(Action::RemoveFinalizer),
        _ => {}
    }
}

fn needed_snapshots(pass: &Pass, stage: &Stage) -> Vec<RevisionId> {
    let state = &pass.state;
    // A failed revision's snapshot goes once its rollout is cleaned up.
    let latest = state
        .latest_id()
        .filter(|_| !matches!(stage, Stage::Resting(_)));
    let mut needed: Vec<_> = (state
        .promoted
        .iter()
        .chain(&state.primary_revision)
        .chain(latest))
    .cloned()
    .collect();
    needed.sort();
    needed.dedup();
    needed
}

fn take_snapshots(pass: &mut Pass, stage: &Stage) {
    let live = pass.live().ok().map(|live| &live.revision.id);
    for revision in needed_snapshots(pass, stage) {
        if !pass.state.snapshots.contains(&revision) {
            pass.state.snapshots.push(revision.clone());
        }
        if pass.spec_error.is_some() {
            continue;
        }
        let is_current = pass.state.current_revisions().any(|id| *id == revision);
        let stored = pass.seen.snapshots.get(&revision).unwrap_or(&Seen::Missing);
        let lacks_parts =
            stored.is_missing() || stored.found().is_some_and(|found| !found.complete);
        let lacks_spec = stored
            .found()
            .is_some_and(|found| found.spec_fingerprint != pass.plan.fingerprint);
        let primary = pass.seen.primary.found();
        let is_running = primary.is_some_and(|side| side.revision.as_ref() == Some(&revision));
        let is_mendable = stored.found().is_some_and(|found| found.mendable);
        if lacks_parts && live == Some(&revision) {
            pass.act(Action::TakeSnapshot(revision));
        } else if is_mendable || stored.is_missing() && is_running {
            pass.act(Action::MendSnapshot(revision));
        } else if lacks_spec && is_current {
            pass.act(Action::RecordSpec(revision));
        }
    }
}

fn write_primary(pass: &mut Pass) {
    let Some(revision) = pass.state.primary_revision.clone() else {
        return;
    };
    pass.state.rewriting = pass.primary_is_rewriting();
    let primary = &pass.seen.primary;
    let differs = primary.is_missing() || primary.found().is_some() && !pass.primary_is_written();
    // The canary may have died since the rewrite was decided on.
    let traffic = &pass.state.traffic;
    let is_adopting = pass.state.promoted.is_empty();
    let is_covered =
        is_adopting || traffic.in_effect() == Routing::CANARY && pass.seen.target.is_serving();
    let is_safe = is_covered || !primary.is_serving() || !pass.rewrite_stops_primary();
    // If config of the promoted revision is lost for good, its pods may still run, or will say so.
    let is_promoted = pass.state.promoted.first() == Some(&revision);
    let is_usable = (pass.snapshot(&revision))
        .is_some_and(|stored| stored.complete || is_promoted && !stored.mendable);
    if differs && is_safe && is_usable {
        let is_autoscaled = pass.plan.autoscaler.is_some() && primary.replicas().is_some();
        let own = (!is_autoscaled).then_some(pass.state.primary_replicas.max(1));
        let replicas = pass.state.room.kept().or(own);
        let surge = pass.state.must_surge && pass.strategy_stops_primary();
        pass.act(Action::WritePrimary {
            revision,
            replicas,
            surge,
        });
    }
}

/// A snapshot owns its config copies, so it stays while a pod of the primary may use them.
fn drop_snapshots(pass: &mut Pass, stage: &Stage) {
    let needed = needed_snapshots(pass, stage);
    let seen = pass.seen;
    let is_gone =
        |revision: &RevisionId| seen.snapshots.get(revision).is_some_and(Seen::is_missing);
    (pass.state.snapshots).retain(|revision| needed.contains(revision) || !is_gone(revision));

    let primary_is_current =
        pass.primary_is_written() && seen.primary.found().is_some_and(Side::is_current);
    let excess = pass.state.snapshots.len().saturating_sub(MAX_SNAPSHOTS);
    let unneeded = pass
        .state
        .snapshots
        .iter()
        .filter(|revision| !needed.contains(revision));
    let droppable = unneeded.take(if primary_is_current {
        usize::MAX
    } else {
        excess
    });
    let existing =
        droppable.filter(|revision| seen.snapshots.get(revision).and_then(Seen::found).is_some());
    pass.effects
        .actions
        .extend(existing.cloned().map(Action::DropSnapshot));
}

/// A copy that the spec no longer asks for would go on scaling the primary.
fn drop_former_scaler(pass: &mut Pass) {
    let state = &mut pass.state;
    match state.scaler.clone() {
        Some(former) if pass.seen.has_former_scaler => {
            pass.act(Action::DropScaler(pass.state.scaler_kind, former));
        }
        _ => (state.scaler_kind, state.scaler) = planned_scaler(pass.plan),
    }
}

//! Between rollouts: nothing to do until the target holds another revision.

use super::{starting, unwinding};
use crate::api::{Phase, Reason};
use crate::rollout::Live;
use crate::rollout::pass::Pass;
use crate::rollout::state::{Cause, Stage, Verdict};

pub fn run(pass: &mut Pass, verdict: &Verdict) -> Option<Stage> {
    if verdict.cause.reason == Reason::FailedInFlagger && pass.seen.target.replicas().is_some() {
        // Flagger leaves the canary serving after a failed promotion. It does while it can.
        pass.steer_to(pass.state.traffic.present());
    }
    let live = unjudged_revision(pass, verdict)?;
    Some(
        if is_promoted(pass, live) && pass.state.traffic.reaches_canary() {
            let verdict = revert(pass, live);
            unwinding::begin(pass, verdict)
        } else if is_promoted(pass, live) {
            Stage::Resting(revert(pass, live))
        } else {
            starting::begin(pass, live, false)
        },
    )
}

/// A revision that an invalid spec ended was never judged, so it runs again once that is fixed.
pub fn unjudged_revision<'a>(pass: &Pass<'a>, verdict: &Verdict) -> Option<&'a Live> {
    match (pass.spec_error, verdict.cause.reason) {
        (Some(_), _) => None,
        (None, Reason::InvalidSpec) => pass.live().ok(),
        (None, _) => pass.newer_revision(),
    }
}

pub fn is_promoted(pass: &Pass, live: &Live) -> bool {
    pass.state.promoted.first() == Some(&live.revision.id)
}

pub fn revert(pass: &mut Pass, live: &Live) -> Verdict {
    starting::note_revision(pass, live);
    let (target, revision) = (&pass.plan.target, &live.revision.id);
    let message = format!("{target} is back at the promoted revision, {revision}.");
    pass.tell(Reason::Reverted, &message);
    Verdict {
        phase: Phase::Initialized,
        cause: Cause::new(Reason::Reverted, message),
    }
}

//! Which parts of a status are mere details: pod counts, and the wording of what has not changed.

use serde::Deserialize;

use crate::api::{CanaryStatus, Phase};
use crate::rollout::memory::Stored;

/// The status without its details.
pub fn outline(status: &CanaryStatus) -> CanaryStatus {
    let mut status = status.clone();
    (status.message, status.last_transition_time) = (None, None);
    status.undo = None;
    for condition in &mut status.conditions {
        (condition.message, condition.last_transition_time) = (None, None);
    }
    for check in &mut status.checks {
        check.message = None;
    }
    if let Some(waiting) = &mut status.waiting {
        waiting.last_answer = None;
    }
    if let Some(gate) = status.rollout.as_mut().and_then(|it| it.gate.as_mut()) {
        gate.last_answer = None;
    }
    // The first primary's revision and images are the target's, so that it exists is no news.
    let is_initializing = status.phase == Some(Phase::Initializing);
    status
        .primary
        .take_if(|side| is_initializing && side.problems.is_empty());
    for side in status.primary.iter_mut().chain(&mut status.canary) {
        (side.desired, side.updated, side.ready, side.available) = (0, 0, 0, 0);
        for problem in &mut side.problems {
            (problem.message, problem.pods, problem.force_helps) = Default::default();
        }
    }
    if let Some(Ok(mut stored)) = status.state.as_ref().map(Stored::deserialize) {
        stored.stage.forget_wording();
        stored.clocks.forget_answers();
        status.state = Some(stored.encode());
    }
    status
}

//! Events for pod problems.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::History;
use crate::api::{Problem, ProblemReason, Reason};
use crate::rollout::context::Context;
use crate::rollout::workloads::Workloads;
use crate::rollout::workloads::problems;
use crate::time::Timestamp;
use crate::workload::Role;

/// A problem that comes and goes has one Event in this time.
const REPEAT_AFTER: Duration = Duration::from_mins(10);
const MAX_REMEMBERED: usize = 10;

/// A problem that has had its Event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Emitted {
    side: Role,
    reason: ProblemReason,
    container: Option<String>,
    at: Timestamp,
}

impl History {
    /// Emits an Event for each problem that status did not have.
    pub fn emit_new_problems(&mut self, cx: &mut Context, workloads: &Workloads) {
        for side in [Role::Canary, Role::Primary] {
            for problem in problems::of(cx, workloads, side) {
                let is_same = |old: &Problem| {
                    (old.reason, &old.container) == (problem.reason, &problem.container)
                };
                if !problems::in_old_status(cx, side).iter().any(is_same)
                    && self.admit_event(side, &problem, cx.now)
                {
                    cx.emit_warning(
                        Reason::PodProblem,
                        problems::describe(cx.plan, side, &problem),
                    );
                }
            }
        }
    }

    /// Whether the problem is due an Event. If so, it is remembered as having had one.
    fn admit_event(&mut self, side: Role, problem: &Problem, now: Timestamp) -> bool {
        self.emitted.retain(|old| now < old.at + REPEAT_AFTER);
        let key = (side, problem.reason, &problem.container);
        let is_repeat = self
            .emitted
            .iter()
            .any(|old| (old.side, old.reason, &old.container) == key);
        let is_due = !is_repeat && self.emitted.len() < MAX_REMEMBERED;
        self.emitted.extend(is_due.then(|| Emitted {
            side,
            reason: problem.reason,
            container: problem.container.clone(),
            at: now,
        }));
        is_due
    }
}

//! Pod problems in status, in Events and in verdicts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::api::{Problem, ProblemReason, Reason};
use crate::rollout::Seen;
use crate::rollout::deadlines::wait::Wait;
use crate::rollout::pass::{Flow, Halt, Pass, gave_up};
use crate::rollout::state::Cause;
use crate::time::Timestamp;
use crate::workload::diagnosis::{Diagnosis, Trouble};
use crate::workload::{Role, Side};

/// A problem that comes and goes has one Event in this time.
const REPEAT_AFTER: Duration = Duration::from_mins(10);
const MAX_TOLD: usize = 10;

/// A problem that has had its Event.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Told {
    side: Role,
    reason: ProblemReason,
    container: Option<String>,
    at: Timestamp,
}

impl<'a> Pass<'a> {
    pub fn side(&self, role: Role) -> &'a Seen<Side> {
        match role {
            Role::Canary => &self.seen.target,
            Role::Primary => &self.seen.primary,
        }
    }

    /// `None` while the side's pods are not of the revision that it is meant to run.
    pub fn diagnosis(&self, role: Role) -> Option<&'a Diagnosis> {
        let is_meant = match role {
            Role::Canary => self.state.renewal.is_some() || !self.may_hold_old_config(),
            Role::Primary => self.primary_is_written(),
        };
        let side = self
            .side(role)
            .found()
            .filter(|side| is_meant && side.desired > 0);
        side?.diagnosis.as_ref()
    }

    /// Kubernetes takes such pods for current ones.
    fn may_hold_old_config(&self) -> bool {
        let (Ok(live), Some(latest)) = (self.live(), &self.state.latest) else {
            return false;
        };
        let is_reconfigured =
            latest.template == live.revision.template && latest.id != live.revision.id;
        is_reconfigured || self.state.leftovers.pass_for(&live.revision)
    }

    pub fn problems(&self, role: Role) -> Vec<Problem> {
        let earlier = self.earlier_problems(role);
        let side = self.side(role);
        if !side.is_missing() && side.found().is_none_or(|side| side.diagnosis.is_none()) {
            return earlier.to_vec();
        }
        let diagnosis = self.diagnosis(role);
        let problems =
            diagnosis.map(|found| found.problems(earlier, |trouble| self.advice(role, trouble)));
        problems.unwrap_or_default()
    }

    fn earlier_problems(&self, role: Role) -> &'a [Problem] {
        let side = match role {
            Role::Canary => &self.before.canary,
            Role::Primary => &self.before.primary,
        };
        side.as_ref().map_or(&[], |side| &side.problems)
    }

    fn advice(&self, role: Role, trouble: &Trouble) -> String {
        let mut sentences = vec![trouble.finding.as_str()];
        if trouble.reason == ProblemReason::Unschedulable && self.old_version_serves(role) {
            sentences.push("The old version still serves.");
        }
        sentences.push(trouble.remedy());
        sentences.extend(
            trouble
                .shortage
                .as_ref()
                .and_then(|short| self.room_choices(role, short)),
        );
        sentences.join(" ")
    }

    fn old_version_serves(&self, role: Role) -> bool {
        let primary = self.seen.primary.found().filter(|side| side.is_serving());
        primary.is_some_and(|primary| role == Role::Canary || !primary.is_current())
    }

    /// The side's first problem, as sentences.
    pub fn first_problem(&self, role: Role) -> Option<String> {
        Some(self.describe(role, self.problems(role).first()?))
    }

    fn describe(&self, role: Role, problem: &Problem) -> String {
        format!(
            "{} {}",
            self.headline(role, problem.reason),
            problem.message
        )
    }

    fn headline(&self, role: Role, reason: ProblemReason) -> String {
        match role {
            Role::Canary => format!("{reason} in {}:", self.plan.target),
            Role::Primary => format!("{reason} in {}:", self.plan.primary_name()),
        }
    }

    /// The first problem of each side, unless `message` tells of it already.
    pub fn untold_problems(&self, message: &str) -> Vec<String> {
        let untold = |role| {
            let first = self.problems(role).into_iter().next()?;
            let is_told = message.contains(&self.headline(role, first.reason));
            (!is_told).then(|| self.describe(role, &first))
        };
        [Role::Canary, Role::Primary]
            .into_iter()
            .filter_map(untold)
            .collect()
    }

    /// Like [`Self::require`], with the side's problem as the cause if the wait expires.
    pub fn require_pods(&mut self, wait: Wait, role: Role, readiness: Result<(), String>) -> Flow {
        let halted = self.require(wait.clone(), readiness);
        let clock = self.state.clocks.budget(&wait);
        match (halted, clock) {
            (Err(Halt::Failed(cause)), Some(clock)) => {
                Err(Halt::Failed(match self.first_problem(role) {
                    Some(problem) => gave_up(clock, &wait.awaited(self.plan), &problem),
                    None => cause,
                }))
            }
            (halted, _) => halted,
        }
    }

    /// With `failFast`, gives up on `wait` if the side has a problem that waiting will not mend.
    pub fn fail_fast(&self, wait: &Wait, role: Role) -> Flow {
        let diagnosis = self.diagnosis(role).filter(|_| self.plan.fail_fast);
        let mut troubles = diagnosis.into_iter().flat_map(|found| &found.troubles);
        let Some((trouble, _)) = troubles.find(|(trouble, _)| trouble.is_lasting) else {
            return Ok(());
        };
        let (headline, advice) = (
            self.headline(role, trouble.reason),
            self.advice(role, trouble),
        );
        let message = format!("Gave up at once, as failFast asks. {headline} {advice}");
        Err(Halt::Failed(Cause::new(wait.reason_at_expiry(), message)))
    }

    /// An Event for each problem that status did not have.
    pub fn announce_problems(&mut self) {
        for side in [Role::Canary, Role::Primary] {
            for problem in self.problems(side) {
                let is_same = |reason, container: &_| {
                    (reason, container) == (problem.reason, &problem.container)
                };
                if self
                    .earlier_problems(side)
                    .iter()
                    .any(|old| is_same(old.reason, &old.container))
                {
                    continue;
                }
                let (told, now) = (&mut self.state.told, self.now);
                told.retain(|told| now < told.at + REPEAT_AFTER);
                let is_repeat = told
                    .iter()
                    .any(|told| told.side == side && is_same(told.reason, &told.container));
                if !is_repeat && told.len() < MAX_TOLD {
                    told.push(Told {
                        side,
                        reason: problem.reason,
                        container: problem.container.clone(),
                        at: now,
                    });
                    self.warn(Reason::PodProblem, self.describe(side, &problem));
                }
            }
        }
    }
}

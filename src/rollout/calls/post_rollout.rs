//! `post-rollout` hooks. They are owed from the verdict on, whatever the Canary does next.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ledger::Scope;
use crate::api::{CanaryStatus, Phase, Reason};
use crate::messages::Answer;
use crate::plan::HookKind;
use crate::rollout::pass::Pass;
use crate::rollout::state::Verdict;
use crate::time::Timestamp;
use crate::workload::RevisionId;

const MAX_TRIES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MAX_OWED_VERDICTS: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FollowUp {
    revision: RevisionId,
    phase: Phase,
    reason: Reason,
    /// The hooks that have not had their turn, in order.
    hooks: Vec<String>,
    failed_tries: u32,
    not_before: Timestamp,
    scope: Scope,
}

pub fn owe(pass: &mut Pass, revision: &RevisionId, verdict: &Verdict) {
    let hooks = pass.plan.hooks_of(HookKind::PostRollout);
    let follow_up = FollowUp {
        revision: revision.clone(),
        phase: verdict.phase,
        reason: verdict.cause.reason,
        hooks: hooks.map(|hook| hook.name.clone()).collect(),
        failed_tries: 0,
        not_before: pass.now,
        scope: pass.state.fresh_scope(),
    };
    if pass.state.follow_ups.len() >= MAX_OWED_VERDICTS {
        let revision = pass.state.follow_ups.remove(0).revision;
        let message = format!("Skipped the post-rollout hooks still owed for revision {revision}.");
        pass.warn(Reason::HookFailed, message);
    }
    pass.state.follow_ups.push(follow_up);
}

/// Works on the oldest verdict first, so that a receiver learns of them in order.
pub fn run(pass: &mut Pass) {
    let mut owed = std::mem::take(&mut pass.state.follow_ups);
    while owed.first_mut().is_some_and(|first| first.is_done(pass)) {
        owed.remove(0);
    }
    pass.state.follow_ups = owed;
}

impl FollowUp {
    fn is_done(&mut self, pass: &mut Pass) -> bool {
        while let Some(name) = self.hooks.first() {
            if pass.now < self.not_before {
                pass.wake_at(self.not_before);
                return false;
            }
            let mut hooks = pass.plan.hooks_of(HookKind::PostRollout);
            if let Some(hook) = hooks.find(|hook| hook.name == *name) {
                let Some(answer) = pass.ask(self.scope, hook, Some(self.as_status())) else {
                    return false;
                };
                self.scope = pass.state.fresh_scope();
                if answer.is_transient() && self.failed_tries + 1 < MAX_TRIES {
                    self.failed_tries += 1;
                    self.not_before = pass.now + pass.plan.interval.min(LONGEST_PAUSE);
                    continue;
                }
                let hook = format!("The post-rollout hook \"{name}\"");
                match answer {
                    Answer::Passed => pass.tell(Reason::HookPassed, format!("{hook} passed.")),
                    _ => pass.warn(Reason::HookFailed, format!("{hook} failed: {answer}.")),
                }
            }
            self.hooks.remove(0);
            self.failed_tries = 0;
        }
        true
    }

    fn as_status(&self) -> CanaryStatus {
        CanaryStatus {
            phase: Some(self.phase),
            reason: Some(self.reason),
            last_applied_spec: Some(self.revision.to_string()),
            ..CanaryStatus::default()
        }
    }
}

//! `post-rollout` hooks. They are due from the verdict on, whatever the Canary does next.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Notifications, Scope};
use crate::api::{CanaryStatus, Phase, Reason};
use crate::messages::Answer;
use crate::plan::HookKind;
use crate::rollout::context::Context;
use crate::rollout::stage::Verdict;
use crate::time::Timestamp;
use crate::workload::RevisionId;

const MAX_TRIES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MAX_PENDING_VERDICTS: usize = 5;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PostRollout {
    revision: RevisionId,
    phase: Phase,
    reason: Reason,
    /// The hooks that have not had their turn, in order.
    hooks: Vec<String>,
    failed_tries: u32,
    not_before: Timestamp,
    scope: Scope,
}

impl Notifications {
    pub fn queue_post_rollout(
        &mut self,
        cx: &mut Context,
        revision: &RevisionId,
        verdict: &Verdict,
    ) {
        let hooks = cx.plan.hooks_of(HookKind::PostRollout);
        if self.post_rollout.len() >= MAX_PENDING_VERDICTS {
            let revision = self.post_rollout.remove(0).revision;
            let message =
                format!("Skipped the post-rollout hooks still owed for revision {revision}.");
            cx.emit_warning(Reason::HookFailed, message);
        }
        self.post_rollout.push(PostRollout {
            revision: revision.clone(),
            phase: verdict.phase,
            reason: verdict.cause.reason,
            hooks: hooks.map(|hook| hook.name.clone()).collect(),
            failed_tries: 0,
            not_before: cx.now,
            scope: cx.calls.fresh_scope(),
        });
    }

    /// Works on the oldest verdict first, so that a receiver learns of them in order.
    pub fn call_post_rollout(&mut self, cx: &mut Context) {
        while self
            .post_rollout
            .first_mut()
            .is_some_and(|first| first.is_done(cx))
        {
            self.post_rollout.remove(0);
        }
    }
}

impl PostRollout {
    fn is_done(&mut self, cx: &mut Context) -> bool {
        while let Some(name) = self.hooks.first() {
            if cx.now < self.not_before {
                cx.wake_at(self.not_before);
                return false;
            }
            let mut hooks = cx.plan.hooks_of(HookKind::PostRollout);
            if let Some(hook) = hooks.find(|hook| hook.name == *name) {
                let Some(answer) = cx.calls.ask(self.scope, hook, Some(self.as_status())) else {
                    return false;
                };
                let answer = answer.unwrap_or_else(Answer::from);
                self.scope = cx.calls.fresh_scope();
                if answer.is_transient() && self.failed_tries + 1 < MAX_TRIES {
                    self.failed_tries += 1;
                    self.not_before = cx.now + cx.plan.interval.min(LONGEST_PAUSE);
                    continue;
                }
                let hook = format!("The post-rollout hook \"{name}\"");
                match answer {
                    Answer::Passed => cx.emit(Reason::HookPassed, format!("{hook} passed.")),
                    _ => cx.emit_warning(Reason::HookFailed, format!("{hook} failed: {answer}.")),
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

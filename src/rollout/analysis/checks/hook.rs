//! A `pre-rollout` or `rollout` hook as a check.

use serde::{Deserialize, Serialize};

use super::{Finding, Proof, Round};
use crate::api::Reason;
use crate::messages::Answer;
use crate::plan::{Hook, HookKind};
use crate::rollout::context::Context;
use crate::text::excerpt;

const MAX_TROUBLE_BYTES: usize = 400;

/// The `pre-rollout` hooks and the gates that this step has passed. None of them is asked again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PassedHooks(Vec<(HookKind, String)>);

impl PassedHooks {
    pub fn contains(&self, hook: &Hook) -> bool {
        self.0
            .iter()
            .any(|(kind, name)| *kind == hook.kind && *name == hook.name)
    }

    pub fn add(&mut self, kind: HookKind, name: &str) {
        self.0.push((kind, name.into()));
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `uncalled` is set if it gave no verdict on the release.
    pub(super) fn examine(
        &mut self,
        cx: &mut Context,
        hook: &Hook,
        round: Round,
        uncalled: &mut Option<String>,
    ) -> Finding {
        if hook.kind != HookKind::PreRollout {
            return ask(cx, hook, round, uncalled);
        }
        if self.contains(hook) {
            return Finding::Passed(Proof::ANSWER);
        }
        if !round.in_place && !cx.calls.has_asked(round.scope, hook) {
            return Finding::Running;
        }
        let finding = ask(cx, hook, round, uncalled);
        if matches!(finding, Finding::Passed(_)) {
            self.add(hook.kind, &hook.name);
            let message = format!("The pre-rollout hook \"{}\" passed.", hook.name);
            cx.emit(Reason::HookPassed, message);
        }
        finding
    }
}

fn ask(cx: &mut Context, hook: &Hook, round: Round, uncalled: &mut Option<String>) -> Finding {
    let name = format!("{} hook \"{}\"", hook.kind, hook.name);
    let why = match cx.calls.ask(round.scope, hook, None) {
        None => return Finding::Running,
        Some(Ok(Answer::Passed)) => return Finding::Passed(Proof::ANSWER),
        // It may judge a load that has run for the whole interval.
        Some(Ok(answer))
            if hook.kind == HookKind::Rollout && round.is_disrupted(cx, cx.plan.interval) =>
        {
            format!("it failed soon after the canary's pods were disrupted: {answer}")
        }
        Some(Ok(answer)) => return Finding::Failed(format!("{name}: {answer}")),
        Some(Err(trouble)) => trouble.to_string(),
    };
    *uncalled = Some(excerpt(&format!("{name}: {why}"), MAX_TROUBLE_BYTES));
    Finding::Unknown
}

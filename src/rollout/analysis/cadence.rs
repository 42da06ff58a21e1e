//! When the next look is due.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::time::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cadence {
    /// The scope of the look that runs now, or next.
    scope: Scope,
    next: Option<Timestamp>,
}

impl Cadence {
    /// The scope of the look, once that is due. The first is due a `period` from now.
    pub fn due(&mut self, cx: &mut Context, period: Duration) -> Option<Scope> {
        let latest = cx.now + period;
        let due = self.next.map_or(latest, |next| next.min(latest));
        if self.next.replace(due).is_none() {
            self.scope = cx.calls.fresh_scope();
        }
        cx.wake_at(due);
        (due <= cx.now).then_some(self.scope)
    }

    /// Call this once the look that was due has its answers.
    pub fn advance(&mut self, cx: &mut Context, period: Duration) {
        let regular = self
            .next
            .map(|due| due + period)
            .filter(|next| *next > cx.now);
        let next = regular.unwrap_or(cx.now + period);
        (self.next, self.scope) = (Some(next), cx.calls.fresh_scope());
        cx.wake_at(next);
    }

    pub fn scope(&self) -> Scope {
        self.scope
    }

    pub fn stop(&mut self) {
        self.next = None;
    }
}

//! The copy of what Serin has noted on a target that is released in place. A PUT removes the original.

use serde::{Deserialize, Serialize};

use crate::rollout::SidesNote;
use crate::rollout::context::Context;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hold {
    sides: Option<SidesNote>,
}

impl Hold {
    pub fn note(&self) -> Option<&SidesNote> {
        self.sides.as_ref()
    }

    pub(super) fn observe(&mut self, cx: &Context) {
        self.sides = cx.observed.sides_note.clone().or(self.sides.take());
    }

    /// Whether someone has taken the note away, and with it what keeps a new template from the pods.
    pub fn is_lost(&self, cx: &Context) -> bool {
        self.sides.is_some()
            && cx.observed.sides_note.is_none()
            && cx.observed.target.found().is_some()
    }
}

//! Whether the app may be taken over, and what status says of the objects that it harms.

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::flow::Cause;
use super::{Seen, Survey};
use crate::api::{CanaryStatus, Loss, LossReason, Reason};

const MAX_LOSSES: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Adoption {
    /// Whether the app served before it had this Canary. It is decided when Serin first sees the two,
    /// and kept until the traffic is taken over.
    #[serde(skip_serializing_if = "Option::is_none")]
    was_running: Option<bool>,
    /// Stored as `status.losses`.
    #[serde(skip)]
    losses: Vec<Loss>,
}

impl Adoption {
    pub fn read_from(&mut self, status: &CanaryStatus) {
        self.losses.clone_from(&status.losses);
    }

    pub fn write_to(&self, status: &mut CanaryStatus) {
        status.losses.clone_from(&self.losses);
    }

    /// `has_begun` says that a primary was asked for, and `has_traffic` that it was given the traffic.
    pub fn observe_survey(&mut self, cx: &mut Context, has_begun: bool, has_traffic: bool) {
        let observed = cx.observed;
        if has_traffic {
            self.was_running = None;
        } else if !matches!(observed.target, Seen::Unknown(_)) {
            let is_restored =
                observed.restore_point.is_some() || observed.primary.found().is_some();
            let is_new = !has_begun && !is_restored;
            self.was_running
                .get_or_insert(is_new && observed.target_is_older && observed.target.is_serving());
        }
        let Survey::Done(found) = &observed.survey else {
            return;
        };
        let judged = |loss: &Loss| Loss {
            blocks: loss.blocks
                && !has_traffic
                && (loss.reason != LossReason::LosesPods || self.was_running == Some(true)),
            ..loss.clone()
        };
        let losses: Vec<_> = found.iter().take(MAX_LOSSES).map(judged).collect();
        for loss in &losses {
            let is_known = |old: &Loss| (&old.object, old.reason) == (&loss.object, loss.reason);
            if !self.losses.iter().any(is_known) {
                let reason = if loss.blocks {
                    Reason::AdoptionBlocked
                } else {
                    Reason::LosesPods
                };
                cx.emit_warning(reason, format!("{}.", loss.advice()));
            }
        }
        self.losses = losses;
    }

    pub fn is_blocked(&self) -> bool {
        self.losses.iter().any(|loss| loss.blocks)
    }

    pub fn obstacle(&self) -> Option<Cause> {
        let mut blocking = self.losses.iter().filter(|loss| loss.blocks);
        let mut message = format!(
            "Serin has not taken the app over. {}.",
            blocking.next()?.advice()
        );
        let others = Vec::from_iter(blocking.map(|loss| loss.object.as_str())).join(", ");
        if !others.is_empty() {
            message += &format!(" It also waits for {others}; see status.losses.");
        }
        Some(Cause::new(Reason::AdoptionBlocked, message))
    }
}

//! When both sides fail, taking the canary's traffic away tells an outage from a release that harms both.
//!
//! A primary that is well again as soon as its metrics can show it may have suffered from the
//! canary. That can happen once by chance, so only the second time is a verdict.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::symptom::{Health, Symptom};
use super::{Analysis, Rounds};
use crate::api::Reason;
use crate::plan::Metric;
use crate::rollout::calls::Scope;
use crate::rollout::context::Context;
use crate::rollout::deadlines::{Pause, Wait};
use crate::rollout::flow::{Cause, Flow, Halt};
use crate::text::excerpt;

/// A rollout sits out this many. The next is a verdict, since the primary was well between them.
pub const MAX_OUTAGES: u32 = 2;
const LONGEST_PROBE_PAUSE: Duration = Duration::from_secs(15);
const MAX_CAUSE_BYTES: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PastOutages {
    count: u32,
    /// One of them ended as soon as the canary's traffic did.
    has_followed_canary: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outage {
    symptom: Symptom,
    /// What both sides showed.
    cause: String,
    scope: Scope,
    /// The primary has failed without the canary too.
    has_outlasted_canary: bool,
}

impl PastOutages {
    pub fn are_none(&self) -> bool {
        *self == Self::default()
    }
}

fn harms_both(how: &str, cause: &str) -> Halt {
    let message = format!(
        "The release seems to harm both sides: {how}. The last time, {cause}. Look at what it does to whatever they share, and push a new revision."
    );
    Halt::Failed(Cause::new(Reason::ChecksFailed, message))
}

impl Analysis {
    pub fn has_outage(&self) -> bool {
        self.outage.is_some()
    }

    /// Counts no failed check, and forgets what the step has passed.
    pub(super) fn begin_outage(
        &mut self,
        cx: &mut Context,
        rounds: &mut Rounds,
        symptom: Symptom,
        cause: &str,
    ) -> Flow {
        let cause = excerpt(cause, MAX_CAUSE_BYTES);
        if self.past_outages.count >= MAX_OUTAGES {
            let how = format!(
                "the primary has failed with the canary {} times, and recovered in between",
                MAX_OUTAGES + 1
            );
            return Err(harms_both(&how, &cause));
        }
        self.past_outages.count += 1;
        rounds.begin_again(cx);
        cx.clocks.forget_pause(Pause::Recovery);
        let scope = cx.calls.fresh_scope();
        self.outage = Some(Outage {
            symptom,
            cause,
            scope,
            has_outlasted_canary: false,
        });
        Ok(())
    }

    /// What people are told when an outage begins.
    pub fn outage_news(&self, cx: &Context) -> Option<Cause> {
        let action = match cx.plan.can_withdraw_traffic() {
            true => "The canary gets no traffic until the primary recovers",
            false => "The step waits for the primary to recover",
        };
        let message = format!(
            "Both sides fail: {}. {action}, and no failed check is counted.",
            self.outage.as_ref()?.cause
        );
        Some(Cause::new(Reason::BothSidesFail, message))
    }

    /// Holds until the primary is well again. `is_withdrawn` says that the canary has no traffic.
    pub fn await_recovery(&mut self, cx: &mut Context, is_withdrawn: bool) -> Flow {
        let Some(outage) = &mut self.outage else {
            return Ok(());
        };
        let next = cx.plan.interval.min(LONGEST_PROBE_PAUSE);
        // The first answer must rest on requests that came after the canary's last.
        let can_withdraw = cx.plan.can_withdraw_traffic();
        let first = if can_withdraw {
            Pause::Recovery.length(cx.plan)
        } else {
            next
        };
        let is_due = is_withdrawn && cx.clocks.run_pause(Pause::Recovery, first, cx.now);
        let health = is_due
            .then(|| outage.symptom.probe(cx, outage.scope, Metric::of_primary))
            .flatten();
        let answer = match health {
            None => cx
                .clocks
                .budget(&Wait::Outage)
                .is_none()
                .then(|| outage.cause.clone()),
            Some(Health::Good) => {
                let follows_canary = can_withdraw && !outage.has_outlasted_canary;
                if follows_canary && self.past_outages.has_followed_canary {
                    let how = "twice the primary failed while the canary had traffic, and recovered as soon as that was withdrawn";
                    return Err(harms_both(how, &outage.cause));
                }
                self.past_outages.has_followed_canary |= follows_canary;
                self.end_outage(cx);
                return Ok(());
            }
            Some(health) => {
                outage.scope = cx.calls.fresh_scope();
                cx.clocks.forget_pause(Pause::Recovery);
                cx.clocks.run_pause(Pause::Recovery, next, cx.now);
                outage.has_outlasted_canary |= matches!(health, Health::Bad(_));
                match health {
                    Health::Bad(why) | Health::Unknown(why) => Some(why),
                    Health::Good => None,
                }
            }
        };
        cx.wait(Wait::Outage, answer)
    }

    fn end_outage(&mut self, cx: &mut Context) {
        self.outage = None;
        cx.clocks.forget(&Wait::Outage);
        cx.clocks.forget_pause(Pause::Recovery);
        self.evidence.metrics.forget_differences();
        self.guard_state
            .iter_mut()
            .for_each(|guard| guard.forget_outage(cx));
        self.signals
            .iter_mut()
            .for_each(|signals| signals.forget_outage());
        cx.emit(
            Reason::PrimaryRecovered,
            "The primary has recovered, so the step begins again.",
        );
    }
}

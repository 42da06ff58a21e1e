//! Paces the writes of status that change only counts and wording.

use std::time::Duration;

use super::Time;
use super::backoff::Backoff;
use crate::api::CanaryStatus;
use crate::rollout::Decision;
use crate::time::Timestamp;

/// Counts change in bursts, and often just before something that is stored anyway.
const DELAY: Duration = Duration::from_millis(300);
/// A verdict has to wait for a write that is under way, and stores the details anyway.
const QUIET_BEFORE_DEADLINE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Details {
    backoff: Backoff<()>,
    /// The uptime at which a change was first put off.
    since: Option<Duration>,
}

impl Details {
    /// Gives the decision the stored status for a while, if details alone differ. Returns that while.
    pub fn put_off(
        &mut self,
        decision: &mut Decision,
        stored: &CanaryStatus,
        time: Time,
    ) -> Option<Duration> {
        if decision.status == *stored || !decision.changes_only_details(stored) {
            self.since = None;
            return None;
        }
        let due = *self.since.get_or_insert(time.uptime) + DELAY;
        let delay = due.checked_sub(time.uptime).filter(|left| !left.is_zero());
        let quiet = time_to_near_deadline(stored, time.now);
        let pause = self.backoff.pause(&(), time.uptime).max(delay).max(quiet);
        if pause.is_some() {
            decision.status = stored.clone();
        } else {
            self.backoff.tried((), false, time.uptime);
            self.since = None;
        }
        pause
    }
}

fn time_to_near_deadline(status: &CanaryStatus, now: Timestamp) -> Option<Duration> {
    let left = status.next_deadline().filter(|at| *at > now)?.since(now);
    (left <= QUIET_BEFORE_DEADLINE).then_some(left)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn details_wait_only_for_a_deadline_that_is_about_to_come() {
        let start = Timestamp::default();
        let after = |millis| start + Duration::from_millis(millis);
        let waiting = json!({ "for": "route", "since": start, "deadline": after(6000) });
        let status = serde_json::from_value(json!({ "waiting": waiting })).unwrap();
        let pauses = [4000, 5948, 6000].map(|now| time_to_near_deadline(&status, after(now)));
        assert_eq!(pauses, [None, Some(Duration::from_millis(52)), None]);
    }
}

//! The gate and the rollback switch of each Canary. Each is open for one attempt at most.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::call::{Call, CanaryId};
use super::rollouts::RolloutState;

/// Past this the least recently used is forgotten, which closes it.
const MAX_GATES: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Switch {
    Gate,
    Rollback,
}

/// One rollout, as far as it is known.
#[derive(Clone, Debug, Default)]
struct Attempt {
    /// A Canary that is made again counts its rollouts from 1 again.
    uid: Option<String>,
    revision: Option<String>,
    number: Option<u32>,
}

impl Attempt {
    /// The one that a call names. Otherwise the running one, if that fits, or else the next.
    fn meant_by(call: &Call, rollout_state: &RolloutState) -> Self {
        let (uid, revision, number) = match rollout_state.clone() {
            RolloutState::Rolling {
                uid,
                revision,
                attempt,
            } if is_running(call, rollout_state) => (uid, Some(revision), Some(attempt)),
            RolloutState::Rolling { uid, attempt, .. } | RolloutState::AtRest { uid, attempt } => {
                (uid, None, Some(attempt.wrapping_add(1)))
            }
            RolloutState::Gone => (None, None, Some(1)),
            RolloutState::Unknown(_) => (None, None, None),
        };
        Self {
            uid,
            revision: call.revision.clone().or(revision),
            number: call.attempt.or(number),
        }
    }

    /// Whether `other` has all that is known of this one. No call has the uid, so it may be unknown.
    fn covers(&self, other: &Self) -> bool {
        (self.uid.is_none() || other.uid.is_none() || self.uid == other.uid)
            && (self.revision.is_none() || self.revision == other.revision)
            && (self.number.is_none() || self.number == other.number)
    }
}

/// Whether the call is about the rollout that runs.
fn is_running(call: &Call, rollout_state: &RolloutState) -> bool {
    matches!(rollout_state, RolloutState::Rolling { revision, attempt, .. }
        if call.revision.as_ref().is_none_or(|named| named == revision)
            && call.attempt.is_none_or(|named| named == *attempt))
}

#[derive(Default)]
struct Gate {
    open_for: Option<Attempt>,
    last_asker: Option<Attempt>,
}

pub struct Gates(LruCache<(CanaryId, Switch), Gate>);

impl Default for Gates {
    fn default() -> Self {
        Self(LruCache::sparse(MAX_GATES))
    }
}

impl Gates {
    /// The error says why it stays as it was.
    pub fn open(
        &mut self,
        switch: Switch,
        call: &Call,
        rollout_state: &RolloutState,
    ) -> Result<(), &'static str> {
        let is_known = !matches!(rollout_state, RolloutState::Unknown(_));
        // A call that comes too late for its own rollout would otherwise end the next.
        if switch == Switch::Rollback
            && is_known
            && call.attempt.is_none()
            && !is_running(call, rollout_state)
        {
            return Err("no such rollout is running, so there is nothing to roll back");
        }
        let gate = self.gate(switch, call);
        let meant = Attempt::meant_by(call, rollout_state);
        let asker = gate.last_asker.clone();
        let asker = asker.filter(|asker| !is_known && meant.covers(asker));
        gate.open_for = Some(asker.unwrap_or(meant));
        Ok(())
    }

    pub fn close(&mut self, switch: Switch, call: &Call) {
        self.gate(switch, call).open_for = None;
    }

    /// Whether it is closed to all, so that [`Self::is_open`] need not know where the Canary stands.
    pub fn is_closed(&mut self, switch: Switch, call: &Call) -> bool {
        self.gate(switch, call).open_for.is_none()
    }

    /// A caller without a revision is told of the running or the next rollout, and claims nothing.
    pub fn is_open(&mut self, switch: Switch, call: &Call, rollout_state: &RolloutState) -> bool {
        let gate = self.gate(switch, call);
        let mut asker = Attempt::meant_by(call, rollout_state);
        if call.revision.is_none() {
            return gate.open_for.as_ref().is_some_and(|open| {
                asker.revision = asker.revision.take().or(open.revision.clone());
                asker.number = asker.number.or(open.number);
                open.covers(&asker)
            });
        }
        gate.last_asker = Some(asker.clone());
        let Some(open) = gate.open_for.as_mut().filter(|open| open.covers(&asker)) else {
            return false;
        };
        asker.uid = asker.uid.or(open.uid.take());
        *open = asker;
        true
    }

    fn gate(&mut self, switch: Switch, call: &Call) -> &mut Gate {
        self.0
            .get_or_insert_mut((call.canary.clone(), switch), Gate::default)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(revision: Option<&str>, attempt: Option<u32>) -> Call {
        Call {
            revision: revision.map(String::from),
            attempt,
            ..Call::default()
        }
    }

    fn rolling(uid: &str, revision: &str, attempt: u32) -> RolloutState {
        RolloutState::Rolling {
            uid: Some(uid.into()),
            revision: revision.into(),
            attempt,
        }
    }

    fn at_rest(attempt: u32) -> RolloutState {
        let uid = Some("u".into());
        RolloutState::AtRest { uid, attempt }
    }

    fn asks(gates: &mut Gates, switch: Switch, (revision, attempt): (&str, u32)) -> bool {
        let rollout_state = rolling("u", revision, attempt);
        gates.is_open(switch, &call(Some(revision), Some(attempt)), &rollout_state)
    }

    #[test]
    #[rustfmt::skip]
    fn an_approval_passes_one_attempt() {
        let (running, unknown) = (rolling("u", "a", 1), RolloutState::Unknown(String::new()));
        for (named, rollout_state, askers, expected) in [
            (Some("b"), &running, [("a", 1), ("b", 2)], [false, true]),
            (None, &running, [("a", 1), ("b", 2)], [true, false]),
            (None, &running, [("a", 1), ("a", 2)], [true, false]),
            (Some("a"), &running, [("a", 1), ("a", 2)], [true, false]),
            (None, &at_rest(1), [("b", 2), ("c", 3)], [true, false]),
            (Some("a"), &at_rest(1), [("a", 2), ("a", 3)], [true, false]),
            (None, &RolloutState::Gone, [("a", 1), ("a", 2)], [true, false]),
            (None, &unknown, [("a", 1), ("b", 2)], [true, false]),
            (Some("a"), &unknown, [("a", 1), ("a", 2)], [true, false]),
            // The approved attempt failed before it reached the gate.
            (None, &running, [("a", 2), ("c", 3)], [false, false]),
            (Some("b"), &running, [("b", 3), ("b", 4)], [false, false]),
            (None, &at_rest(1), [("c", 3), ("d", 4)], [false, false]),
        ] {
            let mut gates = Gates::default();
            gates.open(Switch::Gate, &call(named, None), rollout_state).unwrap();
            assert!(!asks(&mut gates, Switch::Rollback, askers[0]));
            let answers = askers.map(|asker| asks(&mut gates, Switch::Gate, asker));
            assert_eq!(answers, expected, "{named:?} {rollout_state:?}");
        }
    }

    #[test]
    fn a_late_rollback_ends_no_later_attempt() {
        for (named, rollout_state) in [
            (None, at_rest(1)),
            (Some("a"), at_rest(1)),
            (Some("a"), rolling("u", "b", 1)),
            (None, RolloutState::Gone),
        ] {
            let mut gates = Gates::default();
            let opened = gates.open(Switch::Rollback, &call(named, None), &rollout_state);
            assert!(opened.is_err(), "{rollout_state:?}");
            assert!(!asks(&mut gates, Switch::Rollback, ("a", 2)));
        }
    }

    #[test]
    fn a_canary_that_is_made_again_inherits_nothing() {
        for switch in [Switch::Gate, Switch::Rollback] {
            let (mut gates, by_hand) = (Gates::default(), call(None, None));
            let earlier = rolling("earlier", "a", 1);
            gates.open(switch, &by_hand, &earlier).unwrap();
            assert!(gates.is_open(switch, &by_hand, &earlier));
            assert!(!asks(&mut gates, switch, ("a", 1)));
        }
    }
}

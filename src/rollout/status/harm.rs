//! For how long users reached a canary that looked bad. It follows from one status and the next.

use crate::api::{CanaryStatus, Harm, Outcome};
use crate::time::Timestamp;

/// `is_split` says whether requests may still reach the canary.
pub fn follow(before: &CanaryStatus, status: &mut CanaryStatus, is_split: bool, now: Timestamp) {
    let goes_on = status.attempt == before.attempt;
    if let Some(earlier) = &before.rollout {
        let has_problems = status.canary.iter().any(|side| !side.problems.is_empty());
        let looks_bad =
            status.failed_checks > before.failed_checks || status.looks_worse() || has_problems;
        let harm = match earlier.harm {
            known if goes_on && looks_bad && before.is_split() => Some(Harm {
                since: known.map_or(now, |known| known.since),
                withdrawn: None,
            }),
            known => known,
        };
        match (&mut status.rollout, status.history.first_mut()) {
            (Some(rollout), _) if goes_on => rollout.harm = harm,
            (_, Some(past))
                if past.attempt == before.attempt && past.outcome == Outcome::Failed =>
            {
                past.harm = harm
            }
            _ => {}
        }
    }
    let running = status.rollout.iter_mut().flat_map(|it| &mut it.harm);
    let last = status
        .history
        .iter_mut()
        .take(1)
        .flat_map(|it| &mut it.harm);
    for harm in running.chain(last).filter(|_| !is_split) {
        harm.withdrawn.get_or_insert(now);
    }
}

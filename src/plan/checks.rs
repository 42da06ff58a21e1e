//! The checks that judge a revision, in the order in which they run.

use super::{Hook, HookKind, Metric, Plan};

/// One kind of check. A new variant does not compile until `rollout::analysis::checks` runs it and
/// stores its evidence, and `rollout::deadlines::bound` knows how long it can take.
#[derive(Clone, Copy)]
pub enum Check<'a> {
    Hook(&'a Hook),
    /// All are queried together, and with the count of the requests. There may be none.
    Metrics(&'a [Metric]),
    /// `minRequests`, by that count.
    Requests,
}

/// Which checks a step has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Checks {
    /// The `pre-rollout` hooks, which pass once.
    BeforeTraffic,
    /// The `rollout` hooks, the metrics and `minRequests`, which run every interval.
    All,
}

impl Plan {
    /// Each runs only if those before it have passed.
    pub(crate) fn checks(&self, which: Checks) -> Vec<Check<'_>> {
        let hooks = |kind| self.hooks_of(kind).map(Check::Hook);
        match which {
            Checks::BeforeTraffic => hooks(HookKind::PreRollout).collect(),
            Checks::All => hooks(HookKind::Rollout)
                .chain([Check::Metrics(&self.metrics), Check::Requests])
                .collect(),
        }
    }
}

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

impl Plan {
    /// The checks that must pass once, before the canary gets any traffic.
    pub(crate) fn checks_before_traffic(&self) -> Vec<Check<'_>> {
        self.hooks_of(HookKind::PreRollout)
            .map(Check::Hook)
            .collect()
    }

    /// The checks that must pass in every step. Each runs only if those before it have passed.
    pub(crate) fn checks_of_step(&self) -> Vec<Check<'_>> {
        let hooks = self.hooks_of(HookKind::Rollout).map(Check::Hook);
        hooks
            .chain([Check::Metrics(&self.metrics), Check::Requests])
            .collect()
    }
}

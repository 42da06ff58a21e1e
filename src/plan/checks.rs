//! The checks that judge a revision, in the order in which they run.

use super::{Hook, HookKind, Metric, Plan};

/// One kind of check. A new variant does not compile until `rollout::analysis::checks` runs it and
/// stores its evidence, and `rollout::deadlines::bound` knows how long it can take.
#[derive(Clone)]
pub enum Check<'a> {
    Hook(&'a Hook),
    /// All are queried together, and with the count of the requests. There may be none.
    Metrics(Vec<&'a Metric>),
    /// `minRequests`, by that count.
    Requests,
}

/// Which hooks and metrics a step has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checks {
    /// The start has only `pre-rollout` hooks, which pass once. Other checks run every interval.
    pub(crate) is_start: bool,
    /// Those that it names, and those that any step names.
    pub(crate) own: Chosen,
    pub(crate) named: Chosen,
}

/// A bit for each of the plan's hooks and metrics, by its place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chosen {
    pub hooks: u64,
    pub metrics: u64,
}

impl Chosen {
    pub const NONE: Self = Self {
        hooks: 0,
        metrics: 0,
    };

    pub fn and(self, more: Self) -> Self {
        Self {
            hooks: self.hooks | more.hooks,
            metrics: self.metrics | more.metrics,
        }
    }
}

/// No plan has as many hooks or metrics as this has bits.
pub fn bit(index: usize) -> u64 {
    1_u64.unbounded_shl(u32::try_from(index).unwrap_or(u32::MAX))
}

impl Checks {
    /// Those of a step where no step names any.
    pub(crate) const ALL: Self = Self {
        is_start: false,
        own: Chosen::NONE,
        named: Chosen::NONE,
    };
}

impl Plan {
    pub(super) fn checks_before_traffic(&self) -> Checks {
        let named = self
            .steps
            .first()
            .map_or(Chosen::NONE, |step| step.checks.named);
        Checks {
            is_start: true,
            named,
            ..Checks::ALL
        }
    }

    /// The hooks of one kind that a step has.
    pub fn hooks_in(&self, which: Checks, kind: HookKind) -> impl Iterator<Item = &Hook> {
        let by_default = match kind {
            HookKind::PreRollout => which.is_start,
            HookKind::Rollout => !which.is_start,
            _ => true,
        };
        let has = which.own.hooks | if by_default { !which.named.hooks } else { 0 };
        let hooks = self.hooks.iter().enumerate();
        hooks
            .filter(move |(index, hook)| hook.kind == kind && has & bit(*index) != 0)
            .map(|(_, hook)| hook)
    }

    /// The metrics that a step has.
    pub fn metrics_in(&self, which: Checks) -> impl Iterator<Item = &Metric> {
        let has = if which.is_start {
            0
        } else {
            which.own.metrics | !which.named.metrics
        };
        let metrics = self.metrics.iter().enumerate();
        metrics
            .filter(move |(index, _)| has & bit(*index) != 0)
            .map(|(_, metric)| metric)
    }

    /// Each runs only if those before it have passed.
    pub(crate) fn checks(&self, which: Checks) -> Vec<Check<'_>> {
        let kinds = [HookKind::PreRollout, HookKind::Rollout].into_iter();
        let mut checks = Vec::from_iter(
            kinds
                .flat_map(|kind| self.hooks_in(which, kind))
                .map(Check::Hook),
        );
        if !which.is_start {
            checks.extend([
                Check::Metrics(self.metrics_in(which).collect()),
                Check::Requests,
            ]);
        }
        checks
    }
}

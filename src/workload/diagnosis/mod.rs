//! Why a workload's pods are not ready. Pods only explain: counts come from the workload's status.

mod pod;
mod scheduling;
#[cfg(test)]
mod tests;
mod trouble;

use std::sync::Arc;

pub use self::pod::{Pod, Warnings};
pub use self::scheduling::Shortage;
pub use self::trouble::{Exit, Trouble};
use crate::api::Problem;
use crate::time::Timestamp;

const MAX_PROBLEMS: usize = 5;
/// On a ReplicaSet. Any change makes Kubernetes try its pods again at once.
pub(crate) const RETRIED_ANNOTATION: &str = "serin.flagger.app/retried-at";

/// What the pods of a workload's present template show.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// Each with the number of pods that have it.
    pub(crate) troubles: Vec<(Arc<Trouble>, u32)>,
    /// By when its terminating pods, of any template, should have freed their room.
    pub(crate) vacating_until: Option<Timestamp>,
    pub(crate) refused_set: Option<RefusedSet>,
    /// A pod was ready and no longer is, through no eviction and no loss of its node.
    pub has_turned_unready: bool,
}

/// A ReplicaSet whose pods a quota refuses.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RefusedSet {
    pub name: String,
    /// When Serin last had it try again.
    pub retried_at: Option<Timestamp>,
}

/// One of a workload's pods, for renewing them.
#[derive(Clone, Debug, PartialEq)]
pub struct PodAge {
    /// The pod's name.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// By the API server's clock.
    pub created: Timestamp,
    /// Whether it is ready.
    pub ready: bool,
}

/// What status says of a trouble.
pub(crate) struct Advice {
    pub message: String,
    pub force_helps: bool,
}

impl Diagnosis {
    /// Whether any pod has a problem.
    pub fn has_trouble(&self) -> bool {
        !self.troubles.is_empty()
    }

    /// Groups the troubles by reason, container and exit code. Pods word one cause differently, so
    /// a group keeps its `earlier` message while any pod still says that.
    pub(crate) fn problems(
        &self,
        earlier: &[Problem],
        advise: impl Fn(&Trouble) -> Advice,
    ) -> Vec<Problem> {
        let mut troubles: Vec<_> = self.troubles.iter().collect();
        troubles.sort_by_key(|(trouble, _)| (trouble.key(), &trouble.finding));
        let groups = troubles.chunk_by(|(a, _), (b, _)| a.key() == b.key());
        let problem = |group: &[&(Arc<Trouble>, u32)]| {
            let is_told = |trouble: &Trouble| {
                earlier
                    .iter()
                    .any(|problem| problem.message.starts_with(&trouble.finding))
            };
            let told = group.iter().find(|(trouble, _)| is_told(trouble));
            let (trouble, _) = told.or(group.first())?;
            let Advice {
                message,
                force_helps,
            } = advise(trouble);
            Some(Problem {
                reason: trouble.reason,
                container: trouble.container.clone(),
                exit_code: trouble.exit_code,
                message,
                force_helps,
                pods: group
                    .iter()
                    .fold(0, |sum, (_, pods)| pods.saturating_add(sum)),
            })
        };
        groups.filter_map(problem).take(MAX_PROBLEMS).collect()
    }

    /// How many pods would fit if others made room, and what they are short of.
    pub(crate) fn shortage(&self) -> Option<(u32, &Shortage)> {
        let short = self
            .troubles
            .iter()
            .filter_map(|(trouble, pods)| Some((*pods, trouble.shortage.as_ref()?)));
        short.reduce(|(sum, shortage), (pods, _)| (sum.saturating_add(pods), shortage))
    }
}

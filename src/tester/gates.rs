//! The gate and the rollback switch of each Canary. Each is open for one release at most.

use std::collections::HashMap;

use super::call::CanaryId;
use super::rollouts::Standing;

/// Past this the least recently used is forgotten, which closes it.
const MAX_GATES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Switch {
    Gate,
    Rollback,
}

#[derive(Clone, Debug, PartialEq)]
enum OpenFor {
    Revision(String),
    /// It was opened between two rollouts.
    Attempt(u32),
    /// Nothing was known of the Canary.
    FirstToAsk,
}

#[derive(Default)]
struct Gate {
    open_for: Option<OpenFor>,
    last_asker: Option<String>,
    used: u64,
}

#[derive(Default)]
pub struct Gates {
    gates: HashMap<(CanaryId, Switch), Gate>,
    uses: u64,
}

impl Gates {
    /// Opens it for `revision`, or else for the release that the caller must mean.
    pub fn open(
        &mut self,
        which: (CanaryId, Switch),
        revision: Option<String>,
        standing: Standing,
    ) {
        let gate = self.gate(which);
        gate.open_for = Some(match (revision, standing) {
            (Some(revision), _) | (None, Standing::Rolling { revision, .. }) => {
                OpenFor::Revision(revision)
            }
            (None, Standing::AtRest { attempt }) => OpenFor::Attempt(attempt.wrapping_add(1)),
            (None, _) => gate
                .last_asker
                .clone()
                .map_or(OpenFor::FirstToAsk, OpenFor::Revision),
        });
    }

    pub fn close(&mut self, which: (CanaryId, Switch)) {
        self.gate(which).open_for = None;
    }

    /// Whether [`Self::is_open`] needs to know where the Canary stands.
    pub fn awaits_a_rollout(&mut self, which: (CanaryId, Switch)) -> bool {
        matches!(self.gate(which).open_for, Some(OpenFor::Attempt(_)))
    }

    /// A caller without a revision is told of the release that runs, and claims nothing.
    pub fn is_open(
        &mut self,
        which: (CanaryId, Switch),
        revision: Option<String>,
        standing: Standing,
    ) -> bool {
        let gate = self.gate(which);
        let Some(asker) = revision else {
            return match (&gate.open_for, standing) {
                (Some(OpenFor::Revision(open)), Standing::Rolling { revision, .. }) => {
                    *open == revision
                }
                (open_for, _) => open_for.is_some(),
            };
        };
        let is_open = match &gate.open_for {
            None => false,
            Some(OpenFor::Revision(open)) => *open == asker,
            Some(OpenFor::Attempt(attempt)) => {
                standing
                    == Standing::Rolling {
                        revision: asker.clone(),
                        attempt: *attempt,
                    }
            }
            Some(OpenFor::FirstToAsk) => true,
        };
        if is_open {
            gate.open_for = Some(OpenFor::Revision(asker.clone()));
        }
        gate.last_asker = Some(asker);
        is_open
    }

    fn gate(&mut self, which: (CanaryId, Switch)) -> &mut Gate {
        if self.gates.len() >= MAX_GATES && !self.gates.contains_key(&which) {
            let oldest = self.gates.values().map(|gate| gate.used).min();
            self.gates.retain(|_, gate| Some(gate.used) != oldest);
        }
        self.uses += 1;
        let gate = self.gates.entry(which).or_default();
        gate.used = self.uses;
        gate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_passes_one_release() {
        let which = || (CanaryId::default(), Switch::Gate);
        let rolling = |revision: &str, attempt| Standing::Rolling {
            revision: revision.into(),
            attempt,
        };
        let unknown = || Standing::Unknown(String::new());
        for (named, standing, askers, expected) in [
            (
                Some("b"),
                rolling("a", 1),
                [("a", 1), ("b", 2)],
                [false, true],
            ),
            (None, rolling("a", 1), [("a", 1), ("b", 2)], [true, false]),
            // The approved release failed before it reached the gate.
            (None, rolling("a", 1), [("b", 2), ("c", 3)], [false, false]),
            (
                None,
                Standing::AtRest { attempt: 1 },
                [("b", 2), ("c", 3)],
                [true, false],
            ),
            (
                None,
                Standing::AtRest { attempt: 1 },
                [("c", 3), ("d", 4)],
                [false, false],
            ),
            (None, unknown(), [("a", 1), ("b", 2)], [true, false]),
        ] {
            let mut gates = Gates::default();
            gates.open(which(), named.map(String::from), standing.clone());
            assert!(!gates.is_open(
                (CanaryId::default(), Switch::Rollback),
                Some("a".into()),
                unknown()
            ));
            let answers = askers.map(|(asker, attempt)| {
                gates.is_open(which(), Some(asker.into()), rolling(asker, attempt))
            });
            assert_eq!(answers, expected, "{named:?} {standing:?}");
        }
    }
}

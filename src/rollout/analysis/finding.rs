//! What a check can say. It cannot pass without stating what it saw.

use serde::{Deserialize, Serialize};

use crate::rollout::deadlines::Wait;

/// What one check says in one round.
#[derive(PartialEq)]
pub enum Finding {
    Running,
    Passed(Proof),
    /// The spec asks nothing of it: it is not set, or it has `onNoData: pass`.
    Waived,
    Failed(String),
    /// These metrics fail for the primary too, which the text says.
    Shared(Vec<String>, String),
    /// Neither good nor bad. Its stored evidence gives the [`Unknown`] that holds the step.
    Unknown,
}

/// Something that a check lacks, and the last word on it.
pub struct Unknown {
    pub wait: Wait,
    pub answer: Option<String>,
}

/// What checks have seen of the canary in this step. There is no way to make an empty one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Proof(Counts);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Counts {
    /// Hooks that said yes.
    answers: u64,
    /// Metrics with a value within their bounds.
    values: u64,
    requests: u64,
    /// The requests that were compared with the primary's.
    compared: u64,
}

impl Proof {
    pub const ANSWER: Self = Self(Counts {
        answers: 1,
        values: 0,
        requests: 0,
        compared: 0,
    });

    pub fn of_values(values: u64) -> Option<Self> {
        Self::of(Counts {
            values,
            ..Counts::default()
        })
    }

    pub fn of_requests(requests: u64) -> Option<Self> {
        Self::of(Counts {
            requests,
            ..Counts::default()
        })
    }

    pub fn of_comparison(compared: u64) -> Option<Self> {
        Self::of(Counts {
            compared,
            ..Counts::default()
        })
    }

    fn of(counts: Counts) -> Option<Self> {
        (counts != Counts::default()).then_some(Self(counts))
    }

    pub fn and(self, Self(more): Self) -> Self {
        Self(Counts {
            answers: self.0.answers.saturating_add(more.answers),
            values: self.0.values.saturating_add(more.values),
            requests: self.0.requests.max(more.requests),
            compared: self.0.compared.max(more.compared),
        })
    }

    /// Whether a bad release could have failed on this. Requests that were only counted cannot tell.
    pub fn is_judgement(self) -> bool {
        self.0.answers > 0 || self.0.values > 0 || self.0.compared > 0
    }
}

//! What `guard.logs`, `guard.memory` and `guard.by` ask in each look, and what they are told.

use url::Url;

use super::Counts;
use crate::api::TargetKind;
use crate::time::Timestamp;

/// One signal's question about both sides.
#[derive(Clone, Debug, PartialEq)]
pub enum Inquiry {
    /// Which kinds of error lines has the canary written?
    Logs(LogInquiry),
    /// How much memory does each container use? The query's answer has both sides.
    Memory {
        /// The Prometheus to ask.
        server: Url,
        /// The PromQL to send.
        query: String,
    },
    /// Which values of a label have errors?
    Slices(SliceInquiry),
}

/// A request to read the pods' logs for one period.
#[derive(Clone, Debug, PartialEq)]
pub struct LogInquiry {
    /// The kind of both sides' workloads.
    pub kind: TargetKind,
    /// The canary's pods.
    pub canary: Pods,
    /// The primary's pods.
    pub primary: Pods,
    /// The start of the period.
    pub since: Timestamp,
    /// Its end.
    pub until: Timestamp,
    /// The keys of the kinds that the primary is known to write too. They are left out.
    pub excused: Vec<u32>,
    /// The keys of the kinds that need no example.
    pub quoted: Vec<u32>,
}

/// The pods of one side.
#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    /// The name of the workload that they belong to.
    pub workload: String,
    /// A regular expression for their whole names.
    pub pattern: String,
}

/// A request to count requests by the values of one label.
#[derive(Clone, Debug, PartialEq)]
pub struct SliceInquiry {
    /// The Prometheus to ask.
    pub server: Url,
    /// The label.
    pub label: String,
    /// The queries for each set of series, the best first. The answers of one set make one.
    pub queries: Vec<Vec<String>>,
    /// The time as of which they are evaluated.
    pub until: Timestamp,
}

/// The answer to an [`Inquiry`]. All text in it is safe to store.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    /// There is nothing to read, for this reason.
    NoSource(String),
    /// The error lines of both sides.
    Logs {
        /// The canary's kinds in the period.
        kinds: Vec<LineKind>,
        /// How many lines a second the primary has lately written of kinds that the canary has not.
        primarys_own: f64,
    },
    /// The canary's containers.
    Memory(Vec<MemoryUse>),
    /// The values of the label for which the canary has had errors.
    Slices {
        /// Those with the most errors.
        slices: Vec<Slice>,
        /// What the canary served for all values together.
        total: Counts,
    },
}

/// Error lines that differ only in their numbers and ids.
#[derive(Clone, Debug, PartialEq)]
pub struct LineKind {
    /// Tells it from other kinds.
    pub key: u32,
    /// How many there were.
    pub lines: u64,
    /// One of them.
    pub example: Option<String>,
    /// Whether the primary writes such lines too.
    pub is_shared: bool,
}

/// The most that one container uses in any pod of each side.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryUse {
    /// The container's name.
    pub container: String,
    /// In bytes.
    pub canary: u64,
    /// In bytes. It is 0 if the primary has no such container.
    pub primary: u64,
}

/// The requests that have one value of a label.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// Tells it from other values.
    pub key: u32,
    /// The value.
    pub value: String,
    /// What the canary has served.
    pub canary: Counts,
    /// What the primary has served.
    pub primary: Counts,
    /// The canary's errors since the look before.
    pub new_errors: u64,
}

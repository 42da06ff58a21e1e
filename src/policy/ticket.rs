//! What a Canary tells the others that share a cap or a group with it. It is kept on a Lease.
//!
//! Only its Canary writes a ticket, and stores it in its own status first. Controllers of different
//! versions read each other's tickets, so a new field needs a default.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::time::Timestamp;

/// What a Canary tells the others of its place under a cap and in a group.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ticket {
    /// Rises with every change, so that an earlier ticket is never taken for the present one.
    pub(crate) serial: u64,
    /// When the release arrived, which is its rank in line.
    pub(crate) since: Option<Timestamp>,
    /// From when its gates, windows and freezes let it start.
    pub(crate) opens_at: Option<Timestamp>,
    /// The limit of each policy that has one.
    pub(crate) caps: BTreeMap<String, u32>,
    /// The policies of which it has taken a place.
    pub(crate) claim: BTreeSet<String>,
    /// It has started, and may have canary pods.
    pub(crate) is_running: bool,
    pub(crate) group: Option<Report>,
    /// Kept until the other members have seen it.
    pub(crate) ended: Option<Ended>,
}

/// One release of a group.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    pub policy: String,
    /// The end of its gathering.
    pub closes_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub release: Release,
    pub progress: Progress,
    /// Its latest round of checks has failed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_failing: bool,
    /// Both its sides fail, and it waits for its primary to recover.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_outage: bool,
}

/// How far a member has come, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Progress {
    /// It may yet turn out to belong to another release.
    Joining,
    Gathered,
    Started,
    /// It has passed this many steps with traffic, and the one before them.
    Step(usize),
    /// It has passed all its checks and gates.
    Passed,
    PrimaryReady,
    /// Nothing of its own can fail it any more.
    Finished,
}

/// A release that the Canary has left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub release: Release,
    /// `None` if the others may go on.
    pub culprit: Option<Culprit>,
    /// Its controller missed the close, so all members are to gather again.
    #[serde(
        default,
        rename = "isPostponed",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_postponed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Culprit {
    pub canary: String,
    /// A `status.reason`, as text, since a newer controller may have more of them.
    pub reason: String,
    /// The other members that were failing their checks at that time.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub failing: BTreeSet<String>,
}

impl Ticket {
    pub(crate) fn keeps_claim_of(&self, earlier: &Self) -> bool {
        !self.claim.is_empty() && self.claim == earlier.claim
    }

    /// Whether it is of no concern to others, and needs no Lease.
    pub(crate) fn is_blank(&self) -> bool {
        let counts = !self.caps.is_empty() && (self.is_running || self.opens_at.is_some());
        !counts && self.group.is_none() && self.ended.is_none()
    }
}

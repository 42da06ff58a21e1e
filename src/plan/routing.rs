//! Where a route sends requests.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Where a route sends requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Routing {
    /// This percentage of all requests to the canary Service, and the rest to the primary's.
    Split {
        /// From 0 to 100.
        canary: u8,
    },
    /// The same of the requests that meet `analysis.match`, and all others to the primary's.
    Matched {
        /// From 0 to 100.
        canary: u8,
    },
    /// The requests that meet a step's match to the canary Service, and this percentage of the others.
    Joined {
        /// From 0 to 99.
        canary: u8,
        /// Which match that is.
        matches: MatchId,
    },
    /// Everything to the primary Service, and copies to the canary's.
    Mirrored,
    /// Once the Canary is deleted: everything to the apex Service.
    Released,
}

/// A digest of a step's match, so that an edit of the steps cannot give a routing another meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatchId(pub(crate) u32);

impl Routing {
    /// The primary has all traffic.
    pub const PRIMARY: Self = Self::Split { canary: 0 };
    /// The canary has all traffic.
    pub const CANARY: Self = Self::Split { canary: 100 };

    /// The percentage that the target answers, of the requests that are divided.
    pub fn weight(self) -> u8 {
        match self {
            Self::Split { canary } | Self::Matched { canary } | Self::Joined { canary, .. } => {
                canary.min(100)
            }
            Self::Mirrored => 0,
            Self::Released => 100,
        }
    }

    /// Whether the target gets requests, or copies of them.
    pub fn reaches_canary(self) -> bool {
        self.exceeds(Self::PRIMARY)
    }

    /// Whether this asks more of the target: a higher weight, or the same of more requests.
    pub(crate) fn exceeds(self, other: Self) -> bool {
        self.rank() > other.rank()
    }

    /// Whether chance alone divides all requests between two sides.
    pub(crate) fn is_divided(self) -> bool {
        matches!(self, Self::Split { canary: 1..=99 })
    }

    fn rank(self) -> (u8, u8) {
        let width = match self {
            Self::Split { canary: 0 } | Self::Matched { .. } => 0,
            Self::Split { .. } | Self::Mirrored | Self::Released => 1,
            Self::Joined { .. } => 2,
        };
        (self.weight(), width)
    }
}

/// What the target gets.
impl fmt::Display for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Matched { canary: 100 } | Self::Joined { canary: 0, .. } => {
                f.write_str("the matching requests")
            }
            Self::Joined { canary, .. } => {
                write!(f, "the matching requests and {canary}% of the others")
            }
            Self::Matched { canary } => write!(f, "{canary}% of the matching requests"),
            Self::Mirrored => f.write_str("copies of requests"),
            Self::Split { .. } | Self::Released => write!(f, "{}% of the traffic", self.weight()),
        }
    }
}

//! Which requests a rollout gives the canary.

use crate::api::RouteMatch;

/// Which requests a rollout gives the canary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strategy {
    /// The passed checks that a blue/green or A/B rollout needs. Zero for one by weights.
    pub iterations: u32,
    /// If there are any, only a request that meets one of them may reach the canary.
    pub matches: Vec<RouteMatch>,
    /// Set if the canary gets copies of requests before any weight.
    pub mirror: Option<Mirror>,
    /// Set if cookies keep each client on one side.
    pub affinity: Option<Affinity>,
}

/// The copying of requests to the canary.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mirror {
    /// `None` copies every request.
    pub percent: Option<u8>,
}

/// The cookies that keep each client on one side.
#[derive(Clone, Debug, PartialEq)]
pub struct Affinity {
    /// The name of the canary's cookie.
    pub canary_name: String,
    /// The name of the primary's cookie.
    pub primary_name: String,
    /// As in Flagger, a cookie that the spec names for the primary lasts one interval. Otherwise it
    /// holds for as long as the weight does.
    pub is_primary_named: bool,
    /// In seconds.
    pub max_age: u32,
    /// What follows `Max-Age` in `Set-Cookie`, each with `; ` before it.
    pub attributes: String,
}

impl Strategy {
    pub(crate) fn is_ab_test(&self) -> bool {
        self.iterations > 0 && !self.matches.is_empty()
    }
}

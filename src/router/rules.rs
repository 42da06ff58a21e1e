//! A routing as a list of rules, for the routers that can tell requests apart.

use super::cookies::Cookie;
use super::desired::Backend;
use super::{Desired, Provider, Routing};
use crate::api::{RouteMatch, ServiceSpec, StringMatch};
use crate::plan::{SpecError, Strategy};

const COOKIE: &str = "Cookie";
pub const SET_COOKIE: &str = "Set-Cookie";

/// Some of the route's requests, and where they go. The first rule that a request fits takes it.
#[derive(Default)]
pub struct Rule {
    /// A request must meet one of these, if there are any.
    pub matches: Vec<RouteMatch>,
    pub backends: Vec<Backend>,
    /// The canary Service gets copies.
    pub mirrors: bool,
    /// A `Set-Cookie` for every response.
    pub set_cookie: Option<String>,
}

impl Desired<'_> {
    /// The requests that meet a step's match, then the clients that a cookie pins, then the requests that are divided, then all others.
    pub fn rules(&self) -> Vec<Rule> {
        let mut divided = Rule {
            backends: self.backends(),
            mirrors: self.routing == Routing::Mirrored && self.plan.strategy.mirror.is_some(),
            ..Rule::default()
        };
        if self.routing == Routing::Released {
            return vec![divided];
        }
        divided.matches.clone_from(&self.plan.strategy.matches);
        let joined = Some(self.joined_matches()).filter(|matches| !matches.is_empty());
        let joined = joined.map(|matches| Rule {
            matches: matches.to_vec(),
            backends: self.sides_at(100).into(),
            ..Rule::default()
        });
        let mut rules =
            Vec::from_iter(joined.into_iter().chain(self.pinned(&mut divided.backends)));
        let others = (!divided.matches.is_empty()).then(|| self.others());
        rules.push(divided);
        rules.extend(others);
        rules
    }

    /// Also has the two `sides` hand out the cookies.
    fn pinned(&self, sides: &mut [Backend]) -> Vec<Rule> {
        let (plan, cookies) = (self.plan, self.surroundings.cookies);
        let rule = |cookie: Cookie, canary| Rule {
            matches: narrowed(&plan.strategy.matches, &[holding(cookie)]),
            backends: self.sides_at(canary).into(),
            ..Rule::default()
        };
        if self.weight() == 0 {
            let expiring = |cookie: Cookie| Rule {
                set_cookie: Some(cookie.header()),
                ..rule(cookie, 0)
            };
            return cookies.expired(plan).map(expiring).into_iter().collect();
        }
        // At 100 the primary may have no pods.
        let primary = cookies
            .of_primary_at(plan, self.weight())
            .filter(|_| self.weight() < 100);
        let canary = cookies.of_canary(plan);
        for (side, cookie) in sides.iter_mut().zip([primary, canary]) {
            side.set_cookie = cookie.map(Cookie::header);
        }
        let pins = [(canary, 100), (primary, 0)].into_iter();
        pins.filter_map(|(cookie, weight)| Some(rule(cookie?, weight)))
            .collect()
    }

    /// These reach the canary only while it stands in for the primary.
    fn others(&self) -> Rule {
        let backends = match self.routing {
            Routing::Split { canary: 1.. } => self.backends(),
            _ => self.sides_at(0).into_iter().take(1).collect(),
        };
        Rule {
            backends,
            ..Rule::default()
        }
    }
}

fn holding(cookie: Cookie) -> RouteMatch {
    let condition = StringMatch {
        regex: Some(cookie.pattern()),
        ..StringMatch::default()
    };
    RouteMatch {
        headers: [(COOKIE.into(), condition)].into(),
        ..RouteMatch::default()
    }
}

/// The entries for a request that meets one of `wide` and one of `further`. An empty list takes
/// every request. [`check_overlaps`] has made sure that no condition replaces another.
pub fn narrowed(wide: &[RouteMatch], further: &[RouteMatch]) -> Vec<RouteMatch> {
    if wide.is_empty() || further.is_empty() {
        return [wide, further].concat();
    }
    let both = |wide: &RouteMatch, further: &RouteMatch| {
        let mut both = wide.clone();
        both.headers.extend(further.headers.clone());
        both.query_params.extend(further.query_params.clone());
        both.source_labels.extend(further.source_labels.clone());
        both
    };
    let pairs = further
        .iter()
        .flat_map(|further| wide.iter().map(move |wide| (wide, further)));
    pairs.map(|(wide, further)| both(wide, further)).collect()
}

/// An entry of a route has room for one condition on each header, parameter and label.
pub fn check_overlaps(
    provider: Provider,
    service: &ServiceSpec,
    strategy: &Strategy,
) -> Result<(), SpecError> {
    let refuse = |field: String, rival: &str| {
        let problem = format!("{provider} cannot join this with {rival}; remove one of them");
        Err(SpecError::new(field, problem))
    };
    for (index, entry) in strategy.matches.iter().enumerate() {
        if let Some(path) = service.matches.iter().find_map(|wide| overlap(wide, entry)) {
            let rival = "another condition on it in spec.service.match";
            return refuse(format!("spec.analysis.match[{index}].{path}"), rival);
        }
    }
    let entries = service.matches.iter().chain(&strategy.matches);
    let mut headers = entries.flat_map(|entry| entry.headers.keys());
    if strategy.affinity.is_some() && headers.any(|name| name.eq_ignore_ascii_case(COOKIE)) {
        let field = "spec.analysis.sessionAffinity".into();
        return refuse(field, "a match on the cookie header");
    }
    Ok(())
}

/// The path of a condition in `further` that would displace one in `wide`.
fn overlap(wide: &RouteMatch, further: &RouteMatch) -> Option<String> {
    let header = further.headers.iter().find(|ours| {
        let mut theirs = wide.headers.iter();
        theirs.any(|theirs| theirs.0.eq_ignore_ascii_case(ours.0) && theirs != *ours)
    });
    let parameter = further.query_params.iter().find(|(name, ours)| {
        wide.query_params
            .get(*name)
            .is_some_and(|theirs| theirs != *ours)
    });
    let label = further.source_labels.iter().find(|(name, ours)| {
        wide.source_labels
            .get(*name)
            .is_some_and(|theirs| theirs != *ours)
    });
    header
        .map(|(name, _)| format!("headers.{name}"))
        .or(parameter.map(|(name, _)| format!("queryParams.{name}")))
        .or(label.map(|(name, _)| format!("sourceLabels.{name}")))
}

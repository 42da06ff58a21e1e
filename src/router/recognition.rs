//! Reads a routing back from a route. Only a takeover does that.

use super::{Routing, Source, Surroundings, render};
use crate::object::Object;
use crate::plan::Plan;

/// The object that carries the weights.
pub fn carrier(plan: &Plan, routing: Routing, surroundings: &Surroundings) -> Option<Object> {
    render(plan, routing, surroundings).objects.pop()
}

/// The routing for which the plan gives this `live` carrier, if there is one.
pub fn recognize(plan: &Plan, surroundings: &Surroundings, live: &Source) -> Option<Routing> {
    let strategy = &plan.strategy;
    let weights = || (1..=100).rev();
    let matched = weights().filter(|_| !strategy.matches.is_empty());
    let at_rest = carrier(plan, Routing::PRIMARY, surroundings);
    // A route to the primary alone can be a part of any other, so it comes last.
    let mut candidates = strategy
        .mirror
        .iter()
        .map(|_| Routing::Mirrored)
        .chain(matched.map(|canary| Routing::Matched { canary }))
        .chain(weights().map(|canary| Routing::Split { canary }))
        .chain([Routing::PRIMARY]);
    candidates.find(|routing| {
        let wanted = carrier(plan, *routing, surroundings);
        // A router gives that route for what it cannot express.
        let is_distinct = *routing == Routing::PRIMARY || wanted != at_rest;
        wanted.filter(|_| is_distinct).is_some_and(|wanted| {
            let is_set = |(key, value)| live.annotations.get(key) == Some(value);
            wanted.is_met_by(&live.spec) && wanted.annotations.iter().all(is_set)
        })
    })
}

//! `analysis.match`, and that of a step. A condition that was dropped or loosened would send the canary users whom it
//! was meant to spare, so each is either kept as it is or refused.

use std::collections::{BTreeMap, BTreeSet};

use super::values::{at_most, is_token};
use crate::api::{AnalysisMatch, CanarySpec, RouteKind, RouteMatch, StringMatch, non_empty};
use crate::plan::SpecError;
use crate::router::{Feature, Router};

pub const FIELD: &str = "spec.analysis.match";
const MAX_ENTRIES: usize = 64;
const USE_REGEX: &str = "use exact or regex";

pub fn planned(
    field: &str,
    entries: &[AnalysisMatch],
    spec: &CanarySpec,
    router: &Router,
) -> Result<Vec<RouteMatch>, SpecError> {
    if !entries.is_empty() {
        router.require(Feature::HeaderMatch, field, "remove it")?;
    }
    at_most(field, entries.len(), MAX_ENTRIES)?;
    let by_query = entries
        .iter()
        .position(|entry| !entry.query_params.is_empty());
    if let Some(index) = by_query.filter(|_| {
        spec.route_refs
            .iter()
            .any(|route| route.kind == RouteKind::Grpc)
    }) {
        let problem = "a GRPCRoute cannot match these; match a header instead";
        return Err(SpecError::new(
            format!("{field}[{index}].queryParams"),
            problem,
        ));
    }
    let entries = entries.iter().enumerate();
    entries
        .map(|(index, entry)| conditions(&format!("{field}[{index}]"), entry, router))
        .collect()
}

fn conditions(
    field: &str,
    entry: &AnalysisMatch,
    router: &Router,
) -> Result<RouteMatch, SpecError> {
    // The API server prunes any other key, such as `uri`, and leaves this.
    if *entry == AnalysisMatch::default() {
        return Err(SpecError::new(
            field,
            "has no condition, so every request would meet it; set headers, queryParams or \
             sourceLabels",
        ));
    }
    for (is_used, feature, group) in [
        (
            !entry.query_params.is_empty(),
            Feature::QueryMatch,
            "queryParams",
        ),
        (
            !entry.source_labels.is_empty(),
            Feature::SourceMatch,
            "sourceLabels",
        ),
    ] {
        if is_used {
            router.require(feature, &format!("{field}.{group}"), "match on headers")?;
        }
    }
    for (name, condition) in &entry.query_params {
        check_operator(&format!("{field}.queryParams.{name}"), condition, router)?;
    }
    Ok(RouteMatch {
        headers: headers(field, entry, router)?,
        query_params: entry.query_params.clone(),
        source_labels: entry.source_labels.clone(),
        ..RouteMatch::default()
    })
}

fn headers(
    field: &str,
    entry: &AnalysisMatch,
    router: &Router,
) -> Result<BTreeMap<String, StringMatch>, SpecError> {
    let (mut headers, mut names) = (BTreeMap::new(), BTreeSet::new());
    for (name, condition) in &entry.headers {
        let field = format!("{field}.headers.{name}");
        if !is_token(name) {
            let problem = "is not a header's name; use letters, digits and hyphens";
            return Err(SpecError::new(field, problem));
        }
        if !names.insert(name.to_ascii_lowercase()) {
            let problem = "names a header again, in another case; keep one condition on it";
            return Err(SpecError::new(field, problem));
        }
        if condition.suffix.is_some() {
            router.require(Feature::SuffixMatch, &field, USE_REGEX)?;
        }
        let condition = StringMatch {
            exact: condition.exact.clone(),
            prefix: condition.prefix.clone(),
            regex: condition.regex.clone(),
        };
        check_operator(&field, &condition, router)?;
        headers.insert(name.clone(), condition);
    }
    Ok(headers)
}

fn check_operator(field: &str, condition: &StringMatch, router: &Router) -> Result<(), SpecError> {
    let operators = [&condition.exact, &condition.prefix, &condition.regex];
    let mut given = operators.into_iter().filter(|text| text.is_some());
    // Several routers take an empty text to mean any value.
    if given.next().and_then(non_empty).is_none() || given.next().is_some() {
        let problem = "needs one operator, with a text that is not empty; set exact or regex";
        return Err(SpecError::new(field, problem));
    }
    if condition.prefix.is_some() {
        router.require(Feature::PrefixMatch, field, USE_REGEX)?;
    }
    Ok(())
}

//! The strategy, and whether the router can express it.

use super::values::within;
use super::{Warning, affinity, listed_steps, matches};
use crate::api::{Analysis, CanarySpec, ServiceSpec};
use crate::plan::{Mirror, SpecError, Strategy};
use crate::router::{Feature, Router};

const MAX_ITERATIONS: u32 = 10_000;
/// Flagger's, for a router without weights.
const DEFAULT_ITERATIONS: u32 = 10;

/// With a warning for each setting that the strategy has no use for.
pub fn planned(
    spec: &CanarySpec,
    service: &ServiceSpec,
    router: &Router,
) -> Result<(Strategy, Vec<Warning>), SpecError> {
    let analysis = &spec.analysis;
    if analysis.steps.is_some() {
        listed_steps::check_alone(analysis)?;
    }
    let mut strategy = Strategy {
        iterations: iterations(analysis, router)?,
        matches: matches::planned(matches::FIELD, &analysis.matches, spec, router)?,
        mirror: mirror(analysis, router)?,
        affinity: affinity::planned(analysis.session_affinity.as_ref(), router)?,
    };
    if strategy.iterations == 0 && !strategy.matches.is_empty() {
        let remedy = "set iterations in place of the weights";
        router.require(Feature::WeightedMatch, matches::FIELD, remedy)?;
    }
    let warnings = drop_unused(&mut strategy, analysis, router);
    router.check(service, &strategy)?;
    Ok((strategy, warnings))
}

fn iterations(analysis: &Analysis, router: &Router) -> Result<u32, SpecError> {
    match analysis.iterations.filter(|count| *count > 0) {
        Some(count) => within("spec.analysis.iterations", count, 1..=MAX_ITERATIONS),
        None if router.has(Feature::Weights) || analysis.steps.is_some() => Ok(0),
        None => Ok(DEFAULT_ITERATIONS),
    }
}

fn mirror(analysis: &Analysis, router: &Router) -> Result<Option<Mirror>, SpecError> {
    const WEIGHT: &str = "spec.analysis.mirrorWeight";
    if analysis.mirror {
        router.require(Feature::Mirror, "spec.analysis.mirror", "remove it")?;
    } else if !analysis.steps.iter().flatten().any(|step| step.mirror)
        || !router.has(Feature::Mirror)
    {
        return Ok(None);
    }
    let percent = within(WEIGHT, analysis.mirror_weight.unwrap_or(0), 0..=100)?;
    if (1..100).contains(&percent) {
        router.require(Feature::MirrorWeight, WEIGHT, "remove it")?;
    }
    let percent = (percent > 0).then_some(percent);
    Ok(Some(Mirror { percent }))
}

/// None of these can send the canary a request that the user has kept from it.
fn drop_unused(strategy: &mut Strategy, analysis: &Analysis, router: &Router) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let mut warn_if = |is_so: bool, field: &str, problem: &str| {
        warnings.extend(is_so.then(|| Warning::new(format!("spec.analysis.{field}"), problem)));
    };
    let (iterates, is_ab_test) = (strategy.iterations > 0, strategy.is_ab_test());
    if analysis.iterations > Some(0) {
        let problem = "has no effect beside iterations; remove one of them";
        warn_if(analysis.step_weight > Some(0), "stepWeight", problem);
        warn_if(!analysis.step_weights.is_empty(), "stepWeights", problem);
    } else {
        let problem = format!(
            "is unset, and {} has no weights, so the rollout is blue/green with \
             {DEFAULT_ITERATIONS} iterations; set it",
            router.provider
        );
        warn_if(iterates, "iterations", &problem);
    }
    warn_if(
        strategy.mirror.take_if(|_| is_ab_test).is_some(),
        "mirror",
        "has no effect on an A/B test; remove it, or match",
    );
    warn_if(
        !analysis.mirror && strategy.mirror.is_none() && analysis.mirror_weight > Some(0),
        "mirrorWeight",
        "has no effect without mirror; set mirror: true, or remove it",
    );
    warn_if(
        strategy.affinity.take_if(|_| iterates).is_some(),
        "sessionAffinity",
        "has no effect with iterations, which leave no request to chance; remove it",
    );
    warnings
}

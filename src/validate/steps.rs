//! The list of steps, from `stepWeight`, `stepWeights` or `iterations`.

use super::Warning;
use super::values::{at_most, within};
use crate::api::{Analysis, CanarySpec, MAX_STEPS, StepId};
use crate::plan::{HookKind, Plan, SpecError, Strategy};
use crate::router::{Feature, Router};

const STEP_WEIGHT: &str = "spec.analysis.stepWeight";
const STEP_WEIGHTS: &str = "spec.analysis.stepWeights";

pub fn of_shorthand(
    spec: &CanarySpec,
    strategy: &Strategy,
    router: &Router,
) -> Result<Vec<StepId>, SpecError> {
    if spec.skip_analysis || spec.analysis.steps.is_some() {
        return Ok(Vec::new());
    }
    let unweighted = |count| {
        (1..=count).map(|iteration| StepId {
            iteration,
            ..StepId::START
        })
    };
    if strategy.iterations == 0 {
        let mirrored = unweighted(strategy.mirror.is_some().into());
        let weights = weights(&spec.analysis)?;
        let weighted = weights.iter().zip(1..).map(|(&weight, number): (_, u8)| {
            let is_repeat = weights[..usize::from(number) - 1].last() == Some(&weight);
            StepId {
                number: is_repeat.then_some(number),
                ..StepId::weighted(weight)
            }
        });
        return Ok(mirrored.chain(weighted).collect());
    }
    let switches = !strategy.is_ab_test() && router.has(Feature::Weights);
    let switch = switches.then_some(StepId {
        iteration: strategy.iterations + 1,
        ..StepId::weighted(100)
    });
    Ok(unweighted(strategy.iterations).chain(switch).collect())
}

/// Takes out what the steps give no occasion for, with a warning each.
pub fn drop_unused(plan: &mut Plan, router: &Router) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let iterates = plan.strategy.iterations > 0;
    let is_idle_gate = |kind| iterates && kind == HookKind::ConfirmTrafficIncrease;
    for hook in plan.hooks.extract_if(.., |hook| is_idle_gate(hook.kind)) {
        let problem = format!(
            "\"{}\" is never called, as iterations increase no weight; \
             make it confirm-promotion",
            hook.name
        );
        warnings.push(Warning::new("spec.analysis.webhooks", problem));
    }
    let needed = if plan.strategy.matches.is_empty() {
        Feature::Weights
    } else {
        Feature::WeightedMatch
    };
    if plan
        .promotion_step
        .take_if(|_| !router.has(needed))
        .is_some()
    {
        let problem = format!(
            "has no effect, as {} cannot {needed}; remove it",
            router.provider
        );
        warnings.push(Warning::new("spec.analysis.stepWeightPromotion", problem));
    }
    warnings
}

fn weights(analysis: &Analysis) -> Result<Vec<u8>, SpecError> {
    let step = analysis.step_weight.filter(|step| *step > 0);
    match (step, analysis.step_weights.as_slice()) {
        (Some(step), []) => even(step, analysis.max_weight),
        (Some(_), _) => Err(SpecError::new(
            STEP_WEIGHT,
            "cannot be combined with stepWeights; remove one of them",
        )),
        (None, []) => Err(SpecError::new(
            STEP_WEIGHT,
            "the rollout has no steps; set it to 1 or more, or set steps, stepWeights or iterations",
        )),
        (None, list) => listed(list),
    }
}

/// The last step may pass `maxWeight`, as in Flagger: steps of 30 up to 50 reach 60.
fn even(step: i64, max_weight: Option<i64>) -> Result<Vec<u8>, SpecError> {
    let step: u8 = within(STEP_WEIGHT, step.min(100), 1..=100)?;
    let max_weight = max_weight.filter(|max| *max > 0).unwrap_or(100);
    let max_weight: u8 = within("spec.analysis.maxWeight", max_weight, 1..=100)?;
    let next = |&weight: &u8| (weight < max_weight).then(|| (weight + step).min(100));
    Ok(std::iter::successors(Some(step), next).collect())
}

fn listed(list: &[i64]) -> Result<Vec<u8>, SpecError> {
    at_most(STEP_WEIGHTS, list.len(), MAX_STEPS)?;

    let mut steps: Vec<u8> = Vec::new();
    for (index, &weight) in list.iter().enumerate() {
        let field = format!("{STEP_WEIGHTS}[{index}]");
        let weight = within(&field, weight.min(100), 1..=100)?;
        match steps.last() {
            Some(&previous) if weight < previous => {
                let problem = format!(
                    "{weight} falls from {previous}; list rising weights, such as [5, 25, 50], or use steps"
                );
                return Err(SpecError::new(field, problem));
            }
            _ => steps.push(weight),
        }
    }
    Ok(steps)
}

pub fn promotion_step(spec: &CanarySpec) -> Result<Option<u8>, SpecError> {
    if spec.skip_analysis {
        return Ok(None);
    }
    let step = spec.analysis.step_weight_promotion.unwrap_or(0).min(100);
    let step = within("spec.analysis.stepWeightPromotion", step, 0..=100)?;
    Ok((1..100).contains(&step).then_some(step))
}

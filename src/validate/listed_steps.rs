//! `analysis.steps`.

use std::collections::BTreeSet;

use serde_json::json;

use super::values::{self, UniqueNames, within};
use super::{SHORTEST_INTERVAL, matches};
use crate::api::{
    Analysis, Approval, CanarySpec, EMPTY_STEP, MAX_STEP_NAME, MAX_STEPS, RouteMatch, StepId,
    StepSpec, non_empty,
};
use crate::digest;
use crate::plan::checks::{Chosen, bit};
use crate::plan::steps::{Listed, step_field};
use crate::plan::{
    Checks, Demands, Hook, HookKind, MatchId, Plan, Routing, Settings, Size, SpecError, Step,
    Strategy, duration, positive_duration,
};
use crate::router::{Feature, Router};
use crate::text::{excerpt, quoted};

const FIELD: &str = "spec.analysis.steps";
const MAX_REPLICAS: u32 = 100_000;

/// Reads the plan's hooks and metrics.
pub fn planned(
    plan: &Plan,
    spec: &CanarySpec,
    listed: &[StepSpec],
    router: &Router,
    settings: &Settings,
) -> Result<Vec<Step>, SpecError> {
    if listed.is_empty() {
        return Err(SpecError::new(
            FIELD,
            "is empty; list at least one step, such as { weight: 10 }",
        ));
    }
    values::at_most(FIELD, listed.len(), MAX_STEPS)?;
    let mut steps: Vec<Step> = Vec::new();
    let (mut names, mut approvals) = (BTreeSet::new(), UniqueNames::default());
    for (number, (index, given)) in (1..=u8::MAX).zip(listed.iter().enumerate()) {
        let field = step_field(index);
        let name = non_empty(&given.name);
        if name.is_some_and(|name| name.len() > MAX_STEP_NAME || !names.insert(name)) {
            let problem = format!(
                "must differ from those of the other steps, and have at most {MAX_STEP_NAME} bytes; rename it"
            );
            return Err(SpecError::new(format!("{field}.name"), problem));
        }
        let name = name.map(|name| excerpt(name, MAX_STEP_NAME));
        let named = |error: SpecError| match &name {
            Some(name) => SpecError::new(
                error.field,
                format!("in step \"{name}\", {}", error.problem),
            ),
            None => error,
        };
        let gate = name.clone().unwrap_or(format!("step-{number}"));
        let approval = given
            .approval
            .as_ref()
            .map(|it| approval(index, it, approvals.claim(&gate), settings));
        let approval = approval.transpose().map_err(named)?;
        let mut step = step(
            plan,
            spec,
            (&field, given),
            (name.clone(), approval),
            router,
        )
        .map_err(named)?;
        steps
            .last()
            .map_or(Ok(()), |before| check_fall(plan, &field, before, &step))
            .map_err(named)?;
        (step.id.number, step.asks_promotion) = (Some(number), index + 1 == listed.len());
        steps.push(step);
    }
    let named = steps
        .iter()
        .fold(Chosen::NONE, |all, step| all.and(step.checks.own));
    steps.iter_mut().for_each(|step| step.checks.named = named);
    Ok(steps)
}

/// Refuses the fields that would say again what the list says.
pub fn check_alone(analysis: &Analysis) -> Result<(), SpecError> {
    let shorthand = [
        ("stepWeight", analysis.step_weight.is_some()),
        ("stepWeights", !analysis.step_weights.is_empty()),
        ("maxWeight", analysis.max_weight.is_some()),
        ("iterations", analysis.iterations.is_some()),
        ("match", !analysis.matches.is_empty()),
        ("mirror", analysis.mirror),
    ];
    match shorthand.into_iter().find(|(_, is_set)| *is_set) {
        Some((name, _)) => Err(SpecError::new(
            format!("spec.analysis.{name}"),
            "cannot stand beside steps, for which it is shorthand; say it in the steps, and remove it",
        )),
        None => Ok(()),
    }
}

fn step(
    plan: &Plan,
    spec: &CanarySpec,
    (field, given): (&str, &StepSpec),
    (name, approval): (Option<String>, Option<Hook>),
    router: &Router,
) -> Result<Step, SpecError> {
    let weight = within(
        &format!("{field}.weight"),
        given.weight.unwrap_or(0),
        0..=100,
    )?;
    let matches = matches::planned(&format!("{field}.match"), &given.matches, spec, router)?;
    let routing = routing(plan, (field, given), weight, &matches, router)?;
    let length = duration(&format!("{field}.duration"), &given.duration)?;
    if length.is_some_and(|length| length < SHORTEST_INTERVAL) {
        return Err(SpecError::new(
            format!("{field}.duration"),
            "is too short; set 1s or more",
        ));
    }
    let checks = BTreeSet::from_iter(&given.checks);
    let on_deadline = approval
        .as_ref()
        .and_then(|hook| Some(hook.gate?.on_deadline));
    let listed = Listed {
        name: name.unwrap_or_else(|| label(routing)),
        demands: Demands(digest::number_of(&json!([routing, on_deadline, checks]))),
        is_timed: length.is_some(),
        matches,
        approval,
    };
    Ok(Step {
        id: StepId::weighted(weight),
        routing,
        length: length.unwrap_or(plan.interval),
        checks: Checks {
            own: named_checks(plan, field, &given.checks)?,
            ..Checks::ALL
        },
        size: Size {
            load: plan.load_of(routing),
            replicas: replicas(plan, field, given)?,
        },
        asks_promotion: false,
        listed: Some(listed.into()),
    })
}

fn routing(
    plan: &Plan,
    (field, given): (&str, &StepSpec),
    weight: u8,
    matches: &[RouteMatch],
    router: &Router,
) -> Result<Routing, SpecError> {
    let is_purposeful = given.replicas.is_some()
        || given.weight.is_some() && (given.approval.is_some() || !given.checks.is_empty());
    if (1..100).contains(&weight) {
        router.require(
            Feature::Weights,
            &format!("{field}.weight"),
            "set 0 or 100, or choose a provider that can",
        )?;
    }
    if given.mirror {
        let field = format!("{field}.mirror");
        router.require(Feature::Mirror, &field, "remove the step")?;
        let problem = "cannot be combined with a weight or a match, because the canary would get those requests twice; make it a step of its own";
        return (weight == 0 && matches.is_empty())
            .then_some(Routing::Mirrored)
            .ok_or(SpecError::new(field, problem));
    }
    if weight == 0 && matches.is_empty() && !is_purposeful {
        return Err(SpecError::new(field, EMPTY_STEP));
    }
    if matches.is_empty() || weight == 100 {
        return Ok(Routing::Split { canary: weight });
    }
    let alone = Strategy {
        matches: matches.to_vec(),
        ..plan.strategy.clone()
    };
    router.check(&plan.service, &alone).map_err(|error| {
        SpecError::new(
            error
                .field
                .replace(matches::FIELD, &format!("{field}.match")),
            error.problem,
        )
    })?;
    Ok(Routing::Joined {
        canary: weight,
        matches: MatchId(digest::number_of(&json!(matches))),
    })
}

fn label(routing: Routing) -> String {
    match routing {
        Routing::Mirrored => "mirror".into(),
        Routing::Joined { canary: 0, .. } => "match".into(),
        Routing::Joined { canary, .. } => format!("match + {canary}%"),
        routing => format!("{}%", routing.weight()),
    }
}

fn replicas(plan: &Plan, field: &str, given: &StepSpec) -> Result<Option<u32>, SpecError> {
    let (Some(replicas), field) = (given.replicas, format!("{field}.replicas")) else {
        return Ok(None);
    };
    let obstacle = if plan.shares_pods() {
        "the weight is the canary's share of the pods here".into()
    } else if !plan.sides().has_replicas() {
        format!("Serin does not choose the size of a {}", plan.target_kind)
    } else {
        return within(&field, replicas, 1..=MAX_REPLICAS).map(Some);
    };
    Err(SpecError::new(
        field,
        format!("cannot be set, because {obstacle}; remove it"),
    ))
}

/// Where a pod takes work without a route, only stopping it lowers its share.
fn check_fall(plan: &Plan, field: &str, before: &Step, step: &Step) -> Result<(), SpecError> {
    let (from, to) = (before.id.weight, step.id.weight);
    if to < from && plan.provider.kinds().is_empty() && plan.shares_pods() && !plan.is_held {
        let problem = format!(
            "{to} falls from {from}, and without a router the canary keeps the pods that it has taken from the primary; list rising weights"
        );
        return Err(SpecError::new(format!("{field}.weight"), problem));
    }
    Ok(())
}

fn approval(
    index: usize,
    given: &Approval,
    name: String,
    settings: &Settings,
) -> Result<Hook, SpecError> {
    let deadline = positive_duration(
        &format!("{}.approval.deadline", step_field(index)),
        &given.deadline,
    )?;
    let on_deadline = given.on_deadline.unwrap_or_default();
    Ok(Hook::approval(name, index, deadline, on_deadline, settings))
}

fn named_checks(plan: &Plan, field: &str, names: &[String]) -> Result<Chosen, SpecError> {
    let belongs_to_a_step = |hook: &Hook| {
        matches!(
            hook.kind,
            HookKind::PreRollout | HookKind::Rollout | HookKind::ConfirmTrafficIncrease
        )
    };
    let mut all = Chosen::NONE;
    for (index, name) in names.iter().enumerate() {
        let is_named = |claimed: &str| UniqueNames::stands_for(claimed, name);
        let hooks = plan
            .hooks
            .iter()
            .enumerate()
            .filter(|(_, hook)| belongs_to_a_step(hook) && is_named(&hook.name));
        let metrics = plan
            .metrics
            .iter()
            .enumerate()
            .filter(|(_, metric)| is_named(&metric.name));
        let chosen = Chosen {
            hooks: hooks.map(|(index, _)| bit(index)).sum(),
            metrics: metrics.map(|(index, _)| bit(index)).sum(),
        };
        if chosen == Chosen::NONE {
            let hooks = plan
                .hooks
                .iter()
                .filter(|hook| belongs_to_a_step(hook))
                .map(|hook| hook.name.as_str());
            let known =
                Vec::from_iter(hooks.chain(plan.metrics.iter().map(|metric| metric.name.as_str())));
            let problem = match plan.hooks.iter().find(|hook| is_named(&hook.name)) {
                Some(hook) => format!(
                    "is a {} hook, which belongs to no step; give it the type rollout, pre-rollout or confirm-traffic-increase",
                    hook.kind
                ),
                None if known.is_empty() => {
                    "is no webhook or metric of this analysis; add one of that name".into()
                }
                None => format!(
                    "is no webhook or metric of this analysis; add it, or name one of {}",
                    excerpt(&known.join(", "), 300)
                ),
            };
            return Err(SpecError::new(
                format!("{field}.checks[{index}]"),
                format!("{} {problem}", quoted(name)),
            ));
        }
        all = all.and(chosen);
    }
    Ok(all)
}

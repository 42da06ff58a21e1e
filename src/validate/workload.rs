//! The target's kind, its autoscaler, and the fields that mean nothing for that kind.

use super::{Warning, values};
use crate::api::{AutoscalerKind, AutoscalerRef, CanarySpec, OnUnschedulable, non_empty};
use crate::plan::{Autoscaler, Plan, Provider, SpecError};

pub fn check_provider(spec: &CanarySpec, provider: Provider) -> Result<(), SpecError> {
    let kind = spec.target_ref.kind;
    if provider == Provider::Replicas && !kind.has_replicas() {
        let problem = format!(
            "a {kind} has no replicas to share out; choose another provider, such as kubernetes"
        );
        return Err(SpecError::new("spec.provider", problem));
    }
    Ok(())
}

pub fn planned_autoscaler(spec: &CanarySpec) -> Result<Option<Autoscaler>, SpecError> {
    let reference = spec.autoscaler_ref.as_ref();
    let reference = reference.filter(|_| spec.target_ref.kind.has_replicas());
    reference.map(autoscaler).transpose()
}

fn autoscaler(reference: &AutoscalerRef) -> Result<Autoscaler, SpecError> {
    const FIELD: &str = "spec.autoscalerRef.primaryScalerReplicas";
    let replicas = reference
        .primary_scaler_replicas
        .clone()
        .unwrap_or_default();
    let bound = |name: &str, count: Option<i64>, least| {
        let range = least..=i32::MAX.unsigned_abs();
        count
            .map(|count| values::within(&format!("{FIELD}.{name}"), count, range))
            .transpose()
    };
    // Only KEDA can scale a workload to zero and back.
    let fewest = u32::from(reference.kind != AutoscalerKind::ScaledObject);
    let primary_min = bound("minReplicas", replicas.min_replicas, fewest)?;
    let primary_max = bound("maxReplicas", replicas.max_replicas, 1)?;
    if primary_max.is_some() && primary_min > primary_max {
        return Err(SpecError::new(
            FIELD,
            "minReplicas is above maxReplicas; lower minReplicas",
        ));
    }
    Ok(Autoscaler {
        kind: reference.kind,
        primary_queries: reference.primary_scaler_queries.clone(),
        name: values::copied_name("spec.autoscalerRef.name", &reference.name)?,
        primary_min,
        primary_max,
    })
}

pub fn warnings(plan: &Plan, spec: &CanarySpec) -> Vec<Warning> {
    let (kind, scaler) = (plan.target_kind, spec.autoscaler_ref.as_ref());
    let is_apex = !kind.runs_pods();
    let is_renamed = non_empty(&plan.service.name).is_some_and(|name| name != plan.target);
    let unused = [
        ("autoscalerRef", scaler.is_some() && !plan.is_scalable()),
        (
            "onUnschedulable",
            plan.on_unschedulable != OnUnschedulable::Wait && !plan.is_scalable(),
        ),
        ("failFast", plan.fail_fast && is_apex),
        ("service.name", is_renamed && is_apex),
    ];
    let unused = unused.into_iter().filter(|(_, is_unused)| *is_unused);
    let problem = format!("has no effect on a {kind} target; remove it");
    let mut warnings: Vec<_> = unused
        .map(|(field, _)| Warning::new(format!("spec.{field}"), &problem))
        .collect();
    if scaler.is_some_and(|scaler| !scaler.primary_scaler_queries.is_empty()) && !plan.has_keda() {
        warnings.push(Warning::new(
            "spec.autoscalerRef.primaryScalerQueries",
            "has an effect only on a ScaledObject; remove it",
        ));
    }
    if plan.shares_pods()
        && plan
            .steps
            .iter()
            .any(|step| step.weight == 100 && !step.is_switch())
    {
        let problem = "reaches a weight of 100, but the primary keeps one pod until the promotion; set maxWeight, such as 50";
        warnings.push(Warning::new("spec.analysis", problem));
    }
    if is_apex && plan.provider.kinds().is_empty() {
        warnings.push(Warning::new(
            "spec.provider",
            "has no route, so an edit of the target Service reaches its clients \
             before any check; choose a provider with one",
        ));
    }
    warnings
}

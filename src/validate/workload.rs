//! The target's kind, its autoscaler, and the fields that mean nothing for that kind.

use super::{Warning, values};
use crate::api::{
    AutoscalerKind, AutoscalerRef, CanarySpec, OnUnschedulable, TargetKind, non_empty,
};
use crate::plan::{Autoscaler, Plan, Provider, SpecError};

/// The provider to work by, if the target's kind can do with the chosen one.
pub fn fitted_provider(spec: &CanarySpec, provider: Provider) -> Result<Provider, SpecError> {
    let kind = spec.target_ref.resolved_kind();
    let is_divided = kind.sides().divides_ordinals();
    let refuse = |field, problem: &str| Err(SpecError::new(field, problem));
    match (provider, kind == TargetKind::KnativeService) {
        _ if spec.target_ref.kind == TargetKind::KnativeService => refuse(
            "spec.targetRef.kind",
            "is not a kind; set Service, with apiVersion serving.knative.dev/v1",
        ),
        _ if spec.in_place && kind != TargetKind::Deployment => refuse(
            "spec.inPlace",
            &format!("is only for a Deployment, and the target is a {kind}; remove it"),
        ),
        (Provider::Knative, false) => refuse(
            "spec.provider",
            "knative releases only a Knative Service; set targetRef to one, with apiVersion serving.knative.dev/v1, or choose another provider",
        ),
        (Provider::Knative, true) => Ok(provider),
        (_, true) => refuse(
            "spec.provider",
            "a Knative Service routes its own traffic; set knative",
        ),
        // Its Services select the pods of both sides whatever Serin does.
        (Provider::Kubernetes, _) if is_divided => Ok(Provider::Replicas),
        (Provider::Replicas, _) if !kind.sides().has_replicas() && !is_divided => refuse(
            "spec.provider",
            &format!(
                "a {kind} has no replicas to share out; choose another provider, such as kubernetes"
            ),
        ),
        _ => Ok(provider),
    }
}

pub fn planned_autoscaler(spec: &CanarySpec) -> Result<Option<Autoscaler>, SpecError> {
    let reference = spec.autoscaler_ref.as_ref();
    let has_replicas = spec.target_ref.resolved_kind().sides().has_replicas();
    let reference = reference.filter(|_| has_replicas && !spec.in_place);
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
    let is_apex = kind.is_apex();
    let is_renamed = non_empty(&plan.service.name).is_some_and(|name| name != plan.target);
    let unused = [
        (
            "autoscalerRef",
            scaler.is_some() && !plan.sides().has_replicas(),
        ),
        (
            "onUnschedulable",
            plan.on_unschedulable != OnUnschedulable::Wait && !plan.sides().has_replicas(),
        ),
        ("service", spec.service.is_some() && !plan.has_service),
        ("failFast", plan.fail_fast && is_apex),
        ("service.name", is_renamed && is_apex),
    ];
    let unused = unused.into_iter().filter(|(_, is_unused)| *is_unused);
    let problem = format!("has no effect on a {kind} target; remove it");
    let mut warnings: Vec<_> = unused
        .map(|(field, _)| Warning::new(format!("spec.{field}"), &problem))
        .collect();
    if scaler.is_some() && plan.is_held {
        warnings.push(Warning::new(
            "spec.autoscalerRef",
            "has no effect with inPlace, where the autoscaler goes on scaling the target; remove it",
        ));
    } else if scaler.is_some_and(|scaler| !scaler.primary_scaler_queries.is_empty())
        && !plan.has_keda()
    {
        warnings.push(Warning::new(
            "spec.autoscalerRef.primaryScalerQueries",
            "has an effect only on a ScaledObject; remove it",
        ));
    }
    let exceeds = |most: u8| {
        plan.shares_pods()
            && plan
                .steps
                .iter()
                .any(|step| step.id.weight > most && !step.is_switch())
    };
    if plan.is_held && exceeds(50) {
        let problem = "has a weight over 50, which runs at 50 because the canary gets at most as many pods as the primary; keep the weights at 50 or below";
        warnings.push(Warning::new("spec.analysis", problem));
    } else if exceeds(99) {
        let problem = "reaches a weight of 100, but the primary keeps one pod until the promotion; end at a lower weight, such as 50";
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

//! Refuses a valid spec that this controller, or this cluster, cannot run.

use std::collections::BTreeMap;

use crate::adoption;
use crate::api::RouteRef;
use crate::controller::cache::summary::Summary;
use crate::controller::observe::{Reader, environment};
use crate::controller::observe::{held, workload};
use crate::object::Kind;
use crate::object::primary_name;
use crate::plan::{Plan, SpecError};
use crate::rollout::Memory;
use crate::router::own_routes;
use crate::workload::Owner;
use crate::workload::held::{Enforcement, NO_POLICY};
use std::sync::Arc;

/// Refuses a Canary that has yet to take its target over, if another has the better claim.
pub async fn admit_target(
    reader: &mut Reader,
    plan: &Plan,
    owner: &Owner,
) -> Result<(), SpecError> {
    const FIELD: &str = "spec.targetRef.name";
    let (kind, name) = (plan.target_kind, &plan.target);
    let target = reader.read(kind.into(), name).await;
    if let Some(maker) = target.found().and_then(|target| target.rival(owner)) {
        let problem = format!("{kind} {name} was made for Canary {maker}; name your own workload");
        return Err(SpecError::new(FIELD, problem));
    }
    let primary = reader.primary_copy(plan).await;
    let primary = primary.found();
    if primary.is_some_and(|primary| primary.is_made_for(owner)) {
        return Ok(());
    }
    let claimants = reader
        .shared
        .watches
        .target_owners
        .on(&reader.key(kind.into(), name));
    let holder = primary.and_then(|primary| primary.rival(owner));
    let holder = holder.filter(|holder| claimants.contains(holder));
    let Some(first) = holder
        .or(claimants.first())
        .filter(|first| **first != owner.name)
    else {
        return Ok(());
    };
    // So that its deletion wakes this one.
    reader.read(Kind::CANARY, first).await;
    let problem = format!(
        "{kind} {name} is already released by Canary {first}; delete one of the two Canaries"
    );
    Err(SpecError::new(FIELD, problem))
}

/// Refuses to release a target that was adopted before it needed a volume to itself.
pub async fn admit_volumes(
    reader: &mut Reader,
    plan: &Plan,
    annotations: &BTreeMap<String, String>,
) -> Result<(), SpecError> {
    if !plan.sides().copies_pods() && !plan.is_held {
        return Ok(());
    }
    let target = reader
        .read(plan.target_kind.into(), &plan.target)
        .await
        .and_then(workload);
    let loss = target
        .found()
        .and_then(|target| adoption::workload::shared_claim(plan, &target.side));
    match loss.filter(|loss| !adoption::is_accepted(&loss.object, annotations)) {
        Some(loss) => Err(SpecError::new("spec.targetRef", loss.advice())),
        None => Ok(()),
    }
}

/// Refuses `inPlace` where nothing would hold a new template, or where a copy still serves.
pub async fn admit_hold(
    reader: &mut Reader,
    plan: &Plan,
    memory: &Memory,
) -> Result<(), SpecError> {
    if !plan.is_held
        || reader
            .read(Kind::DEPLOYMENT, &plan.target)
            .await
            .found()
            .is_none()
    {
        return Ok(());
    }
    let name = primary_name(&plan.target);
    let copy = reader.read(Kind::DEPLOYMENT, &name).await;
    let is_copy =
        |it: &Arc<Summary>| !it.deleting && (it.made_for.is_some() || it.owning_canary.is_some());
    let problem = if copy.found().is_some_and(is_copy) && !memory.has_promoted() {
        format!(
            "cannot be set while Deployment {name} serves for another Canary or controller; remove it \
             until this Canary is initialized"
        )
    } else if held::enforcement(reader, plan).await == Ok(Enforcement::Absent) {
        NO_POLICY.into()
    } else {
        return Ok(());
    };
    Err(SpecError::new("spec.inPlace", problem))
}

/// Refuses a plan whose route lies outside the one namespace that is watched.
pub fn admit_route(reader: &Reader, plan: &Plan) -> Result<(), SpecError> {
    let (watches, provider) = (&reader.shared.watches, plan.provider);
    let global = provider.kinds().iter().find(|kind| !kind.is_namespaced);
    if let Some(kind) = global.filter(|_| !watches.scope.covers_all()) {
        let problem = format!(
            "{provider} writes a cluster-scoped {}, and the controller runs with --namespace; \
             run it without, or choose another provider",
            kind.kind
        );
        return Err(SpecError::new("spec.provider", problem));
    }
    match &plan.source {
        Some(source) if !watches.scope.covers(&source.namespace) => Err(SpecError::new(
            format!("{}.namespace", source.field.path()),
            "is outside the controller's --namespace; move the object to the Canary's",
        )),
        _ => Ok(()),
    }
}

/// Refuses a new spec that this cluster's router cannot serve. If the cluster cannot be read, the
/// route is not taken over either, and status warns of the spec later.
pub async fn refusal(
    reader: &mut Reader,
    plan: &Plan,
    annotations: &BTreeMap<String, String>,
) -> Option<SpecError> {
    let mut plans = vec![plan.clone()];
    for RouteRef { kind, name } in plan.own_routes.iter().filter(|_| plan.serves_grpc()) {
        let live = reader.read((*kind).into(), name).await;
        let route = live
            .found()
            .and_then(|live| live.object((*kind).into(), name));
        plans.extend(route.map(|route| own_routes::through(plan, &route)));
    }
    for plan in &plans {
        let environment = Box::pin(environment::read(reader, plan, annotations)).await;
        if let Some(refusal) = environment.unwrap_or_default().refusal(plan) {
            return Some(refusal);
        }
    }
    None
}

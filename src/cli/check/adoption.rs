//! What a Canary would do to the objects of its app: the controller's own judgement, beforehand.

use kube::ResourceExt;
use kube::api::DynamicObject;

use super::lookup::Lookup;
use super::review::Remark;
use crate::adoption::{self, App, attachments, selectors, service, workload};
use crate::api::{Loss, LossReason};
use crate::cli::connection::is_name;
use crate::cli::manifests::Manifest;
use crate::controller::hold_policies;
use crate::object::{Kind, Object};
use crate::plan::{Plan, Settings};
use crate::remote::Error;
use crate::workload::held::{Enforcement, NO_POLICY};
use crate::workload::kinds::in_place::Target;
use crate::workload::{OWNER_LABEL, Workload};

/// The app as the manifests and the cluster show it. `None` without a target that can be used.
pub async fn app(
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
    settings: &Settings,
) -> Result<Option<App>, Error> {
    let (kind, namespace) = (plan.target_kind, &plan.namespace);
    let Some(manifest) = lookup.object(kind.into(), namespace, &plan.target).await? else {
        return Ok(None);
    };
    let Ok(target) = plan.read_target(&manifest, &settings.workloads) else {
        return Ok(None);
    };
    let mut app = App::new(target.workload, canary.metadata("annotations"));
    if let Some(named) = &plan.source {
        let source = lookup
            .object(named.kind, &named.namespace, &named.name)
            .await?;
        app.source = source.map(|source| Object::of(named.kind, &source));
    }
    for (kind, name) in app.wanted_objects(plan) {
        let object = lookup.object(kind, namespace, &name).await?;
        app.objects
            .extend(object.map(|object| (Object::of(kind, &object), is_users(&object))));
    }
    Ok(Some(app))
}

fn is_users(object: &DynamicObject) -> bool {
    let is_generated = object.labels().contains_key(OWNER_LABEL)
        || object
            .owner_references()
            .iter()
            .any(|owner| owner.kind == Kind::CANARY.kind)
        || object
            .managed_fields()
            .iter()
            .any(|entry| entry.manager.as_deref() == Some("flagger"));
    !is_generated && adoption::is_adoptable(object.annotations())
}

/// What the cluster says of the app. Without a cluster, it is taken to be installed with its Canary.
struct AppState {
    is_adopted: bool,
    is_running: bool,
}

async fn app_state(
    lookup: &Lookup<'_>,
    plan: &Plan,
    settings: &Settings,
) -> Result<AppState, Error> {
    let canary = lookup
        .live(Kind::CANARY, &plan.namespace, &plan.name)
        .await?;
    let status = canary
        .map(|canary| canary.data["status"].clone())
        .unwrap_or_default();
    let target = lookup
        .live(plan.target_kind.into(), &plan.namespace, &plan.target)
        .await?;
    let target = target.and_then(|target| plan.read_target(&target, &settings.workloads).ok());
    let has_begun = status["lastAppliedSpec"].is_string();
    Ok(AppState {
        is_adopted: status["lastPromotedSpec"].is_string(),
        is_running: !has_begun && target.is_some_and(|target| target.workload.side.is_serving()),
    })
}

/// Those that the Canary does not accept. The ones that would stop its adoption `block`.
pub async fn losses(
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
    settings: &Settings,
) -> Result<Vec<Loss>, Error> {
    let app = app(lookup, canary, plan, settings).await?;
    losses_of(app.as_ref(), lookup, canary, plan, settings).await
}

async fn losses_of(
    app: Option<&App>,
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
    settings: &Settings,
) -> Result<Vec<Loss>, Error> {
    let mut losses = Vec::new();
    let kind = Kind::from(plan.target_kind);
    if let Some(driver) = plan.sides().in_place()
        && let Some(target) = lookup.object(kind, &plan.namespace, &plan.target).await?
    {
        let generation = target.metadata.generation.unwrap_or_default();
        let status = target.data["status"].clone();
        losses.extend((driver.objection)(&Target::new(
            Object::of(kind, &target),
            &plan.namespace,
            generation,
            status,
        )));
    }
    if let Some(app) = app {
        let AppState {
            is_adopted,
            is_running,
        } = app_state(lookup, plan, settings).await?;
        losses.extend(app.unusable_routes(plan, lookup.client.is_some()));
        losses.extend(app.overwritten(plan).into_iter().filter(|_| !is_adopted));
        losses.extend(workload::shared_claim(plan, &app.target.side));
        if attachments::kinds_for(plan).next().is_some() {
            let index = lookup.attachments(&plan.namespace).await?;
            let objects = index.get(&attachments::topic(&plan.namespace, &plan.apex));
            let objects = Vec::from_iter(objects.into_iter().flatten().map(|it| &**it));
            losses.extend(attachments::losses(plan, &objects));
        }
        if plan.sides().copies_pods() {
            let index = lookup
                .selecting(&plan.namespace, &settings.workloads)
                .await?;
            let topics = selectors::topics(plan, &app.target);
            let objects: Vec<_> = topics
                .iter()
                .filter_map(|topic| index.get(topic))
                .flatten()
                .map(|it| &**it)
                .collect();
            let scalers = [
                lookup.scaler_of(&plan.namespace, &plan.target).await?,
                lookup
                    .scaler_of(&plan.namespace, &plan.primary_name())
                    .await?,
            ];
            let scaler = workload::stranded_scaler(plan, scalers.each_ref().map(Option::as_ref));
            let stranded = selectors::losses(plan, &app.target, &objects)
                .into_iter()
                .chain(scaler);
            losses.extend(stranded.map(|loss| Loss {
                blocks: loss.blocks && is_running,
                ..loss
            }));
        }
    }
    Ok(adoption::unaccepted(
        losses,
        &canary.metadata("annotations"),
    ))
}

/// `is_live` says that the Canary was read from the cluster, and not from manifests that get applied.
pub async fn remarks(
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
    settings: &Settings,
    is_live: bool,
) -> Result<Vec<Remark>, Error> {
    let remark = |loss: &Loss| {
        let field = match loss.reason {
            LossReason::Unusable
                if loss.object.contains("Route/") && !plan.own_routes.is_empty() =>
            {
                "spec.routeRefs"
            }
            LossReason::Overwritten if plan.has_service => "spec.service",
            _ => "spec.targetRef",
        };
        if loss.blocks {
            Remark::error(field, loss.advice())
        } else {
            Remark::warning(field, loss.advice())
        }
    };
    let app = app(lookup, canary, plan, settings).await?;
    let losses = losses_of(app.as_ref(), lookup, canary, plan, settings).await?;
    let mut remarks: Vec<_> = losses.iter().map(remark).collect();
    if plan.is_held && lacks_policies(lookup, &plan.namespace, &plan.target).await {
        remarks.push(Remark::error("spec.inPlace", NO_POLICY));
    }
    if !is_live {
        remarks.extend(unchecked_app(lookup, plan));
        remarks.extend(applied_target(lookup, plan));
        if let Some(app) = app.filter(|_| plan.sides().copies_pods()) {
            remarks.extend(applied_apex(lookup, canary, plan, settings, &app.target).await?);
        }
    }
    Ok(remarks)
}

/// Whether the cluster is known not to hold this Deployment's templates back.
pub async fn lacks_policies(lookup: &mut Lookup<'_>, namespace: &str, name: &str) -> bool {
    if let Some(client) = lookup
        .client
        .as_ref()
        .filter(|_| lookup.enforcement.is_none() && is_name(name) && is_name(namespace))
    {
        lookup.enforcement = hold_policies::enforcement(client, namespace, name).await;
    }
    lookup.enforcement == Some(Enforcement::Absent)
}

/// Manifests without a namespace are not taken for the app of a Canary that names another.
fn unchecked_app(lookup: &Lookup<'_>, plan: &Plan) -> Option<Remark> {
    let (kind, namespace, name) = (plan.target_kind, &plan.namespace, &plan.target);
    lookup.is_given_elsewhere(kind.into(), namespace, name).then(|| {
        let problem = format!(
            "the manifest of {kind} {name} names no namespace, so it and the others like it were not \
             checked with this Canary; pass -n {namespace}"
        );
        Remark::warning("spec.targetRef", problem)
    })
}

/// A field of the target's manifest that Serin writes, so that each apply would undo its work.
fn applied_target(lookup: &Lookup<'_>, plan: &Plan) -> Option<Remark> {
    let field = match plan.sides().in_place() {
        Some(driver) => driver.written_field,
        None => plan.is_held.then_some("/spec/paused")?,
    };
    let target = lookup.given(plan.target_kind.into(), &plan.namespace, &plan.target)?;
    target.data.pointer(field)?;
    let problem = format!(
        "the manifest of {} {} sets {}, so applying it would release a revision unchecked; leave that field out",
        plan.target_kind,
        plan.target,
        field.trim_start_matches('/').replace('/', ".")
    );
    Some(Remark::error("spec.targetRef", problem))
}

/// The apex Service among the manifests must select the pods that serve when it is applied.
async fn applied_apex(
    lookup: &Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
    settings: &Settings,
    target: &Workload,
) -> Result<Option<Remark>, Error> {
    let name = &plan.apex;
    let is_accepted =
        adoption::is_accepted(&format!("Service/{name}"), &canary.metadata("annotations"));
    let Some(apex) = lookup
        .given(Kind::SERVICE, &plan.namespace, name)
        .filter(|_| plan.has_service && !is_accepted)
    else {
        return Ok(None);
    };
    let primary = target.as_primary();
    let selector = format!("{}: {}", primary.selector.key, primary.selector.value);
    let problem = match [target, &primary].map(|side| service::selects(&apex.data["spec"], side)) {
        [true, false] => format!(
            "Service {name} is among the manifests and selects the target, which has no pods between releases, so each \
             apply fails requests; select {selector} in it, or leave it out. For an app that runs already, first apply \
             the Canary alone and wait until it is Initialized"
        ),
        [false, true] if app_state(lookup, plan, settings).await?.is_running => format!(
            "Service {name} selects {selector}, and those pods do not exist yet, so applying it would stop the app; \
             first apply the Canary alone, and wait until it is Initialized"
        ),
        _ => return Ok(None),
    };
    Ok(Some(Remark::error("spec.service", problem)))
}

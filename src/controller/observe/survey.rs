//! Finds the objects of the user's that a Canary would harm, or does.

use std::sync::Arc;

use super::route_objects::RouteObjects;
use super::{Reader, Subject, in_place};
use crate::adoption::{self, attachments, selectors, workload};
use crate::api::{Loss, LossReason};
use crate::controller::cache::related::{self, Relative};
use crate::object::Kind;
use crate::plan::Plan;
use crate::rollout::Survey;
use crate::router::Routing;
use crate::workload::Workload;
use crate::workload::services::{self, Origin, Role};

pub async fn survey(
    reader: &mut Reader,
    subject: &Subject<'_>,
    target: Option<&Workload>,
) -> Survey {
    let (plan, memory) = (subject.plan, subject.memory);
    let mut objections = Vec::new();
    if let Some(driver) = plan.sides().in_place().filter(|_| memory.is_idle()) {
        let held = in_place::target(reader, plan, driver).await;
        objections.extend(held.found().and_then(|(held, _)| (driver.objection)(held)));
    }
    let Some(target) = target.filter(|_| memory.is_idle()) else {
        return if objections.is_empty() {
            Survey::Skipped
        } else {
            Survey::Done(objections)
        };
    };
    let losses = async {
        let mut losses = objections;
        if memory.routing().is_none() {
            losses.extend(overwritten(reader, subject, target).await);
        }
        losses.extend(stranded(reader, subject, target).await?);
        losses.extend(unattached(reader, plan).await?);
        losses.extend(stranded_scaler(reader, plan).await?);
        losses.extend(workload::shared_claim(plan, &target.side));
        Ok(adoption::unaccepted(losses, &subject.body.annotations))
    };
    losses.await.map_or_else(Survey::Unknown, Survey::Done)
}

/// An object that cannot be read holds up the route, which then says so.
async fn overwritten(reader: &mut Reader, subject: &Subject<'_>, target: &Workload) -> Vec<Loss> {
    let plan = subject.plan;
    let sides = [Some(&target.as_primary()), Some(target)];
    let route = RouteObjects::read(
        reader,
        subject,
        Routing::PRIMARY,
        subject.memory.cookies(),
        sides,
    )
    .await;
    let mut losses = route.losses(plan);
    for role in [Role::Apex, Role::Primary, Role::Canary] {
        let name = role.name(plan);
        let live = reader.read(Kind::SERVICE, &name).await;
        let Some(live) = live
            .found()
            .filter(|_| plan.has_service && plan.target_kind.runs_pods())
        else {
            continue;
        };
        if let Some(rival) = live
            .rival(subject.owner)
            .filter(|_| !plan.own_routes.is_empty())
        {
            let message = format!(
                "Canary {rival} splits the references to Service {} already; delete one of the two Canaries, or set spec.service.name",
                plan.apex
            );
            losses.push(Loss::new("Canary", rival, LossReason::Unusable, &message));
        } else if let Some(live) = live
            .object(Kind::SERVICE, &name)
            .filter(|_| live.is_users())
        {
            let target = &if plan.sides().is_in_place() {
                target.of_any_revision()
            } else {
                target.clone()
            };
            let planned = services::service(plan, role, &target.into(), Origin::Adopted);
            losses.extend(adoption::service::loss(&live, &planned, target));
        }
    }
    losses
}

async fn stranded_scaler(reader: &mut Reader, plan: &Plan) -> Result<Option<Loss>, String> {
    if !plan.sides().has_replicas() || plan.is_held {
        return Ok(None);
    }
    let [target, primary] =
        [&plan.target, &plan.primary_name()].map(|name| reader.key(plan.target_kind.into(), name));
    let scalers = [
        reader.related(Kind::AUTOSCALER, &target).await?,
        reader.related(Kind::AUTOSCALER, &primary).await?,
    ];
    Ok(workload::stranded_scaler(
        plan,
        scalers.each_ref().map(|all| all.first()?.scaler()),
    ))
}

async fn stranded(
    reader: &mut Reader,
    subject: &Subject<'_>,
    target: &Workload,
) -> Result<Vec<Loss>, String> {
    let plan = subject.plan;
    let kinds = selectors::kinds().filter(|_| plan.sides().copies_pods());
    let objects = relatives(reader, kinds, &selectors::topics(plan, target)).await?;
    let objects = Vec::from_iter(objects.iter().filter_map(|object| object.selecting()));
    Ok(selectors::losses(plan, target, &objects))
}

pub(super) async fn unattached(reader: &mut Reader, plan: &Plan) -> Result<Vec<Loss>, String> {
    let topic = attachments::topic(&plan.namespace, &plan.apex);
    let objects = relatives(reader, attachments::kinds_for(plan), &[topic]).await?;
    let objects = Vec::from_iter(objects.iter().filter_map(|object| object.attachment()));
    Ok(attachments::losses(plan, &objects))
}

/// Of those `kinds` that the cluster serves.
async fn relatives(
    reader: &mut Reader,
    kinds: impl Iterator<Item = Kind>,
    topics: &[String],
) -> Result<Vec<Arc<Relative>>, String> {
    let mut objects = Vec::new();
    for kind in Vec::from_iter(kinds) {
        if reader.is_offered(kind).await? {
            for topic in topics {
                let topic = related::topic(kind, topic.clone());
                objects.extend(reader.related(kind, &topic).await?);
            }
        }
    }
    Ok(objects)
}

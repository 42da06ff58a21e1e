//! The Services and route objects that follow from the state, and whether they are in effect.

use std::sync::Arc;

use serde_json::{Value, json};

use super::generated::{Generated, read_unclaimed};
use super::route_objects::{Obsolete, RouteObjects};
use super::{Reader, Subject, environment, in_place, service_copies, service_objects};
use crate::adoption;
use crate::api::{RouteReason, RouteStatus};
use crate::json::items;
use crate::object::Kind;
use crate::object::gitops_opt_out;
use crate::plan::Plan;
use crate::rollout::{Route, Seen};
use crate::router::{
    Cookies, Environment, Health, Inspection, Neighbour, Progress, Routing, own_routes,
};
use crate::workload::TEMPLATE_HASH_LABEL;
use crate::workload::pool::{self, POOL_LABEL};
use crate::workload::services::{self, Role};
use crate::workload::{RESTORE_POINT_ANNOTATION, Workload};

pub struct Network {
    pub services: Vec<Generated>,
    /// The Services that have a port beside the one that it replaces, each with the new one's name.
    pub new_ports: Vec<(String, String)>,
    pub route: RouteObjects,
    /// The pods that have yet to be labelled for an apex Service that selects both sides.
    pub unpooled: Result<Vec<String>, String>,
    has_empty_side: bool,
}

impl Network {
    /// The error is why some object cannot be read or written.
    fn is_written(&self, subject: &Subject<'_>) -> Result<bool, String> {
        let all = || self.services.iter().chain(&self.route.wanted);
        let unreadable = all().rev().find_map(|generated| match &generated.live {
            Seen::Unknown(why) => Some(why),
            Seen::Found(_) | Seen::Missing => None,
        });
        let is_pooled = self.unpooled.clone()?.is_empty();
        match self.route.unknown.as_ref().or(unreadable) {
            Some(why) => Err(why.clone()),
            None => Ok(is_pooled
                && self.route.unwanted.is_empty()
                && all().all(|it| it.is_written(subject.owner))),
        }
    }

    /// Of the route for `routing`, which is `None` until Serin has taken the traffic over.
    pub async fn health(
        &self,
        reader: &mut Reader,
        subject: &Subject<'_>,
        routing: Option<Routing>,
    ) -> Result<Health, String> {
        let (plan, is_written) = (subject.plan, self.is_written(subject)?);
        if !plan.own_routes.is_empty() && (is_written || routing.is_none()) {
            return self.health_of_own_routes(reader, subject, routing).await;
        }
        let carrier = self.route.wanted.last();
        let (generation, status) = carrier.map_or((0, &Value::Null), report);
        let has_empty_side = self.has_empty_side;
        let inspect = |environment: &Environment, status: &Value| {
            let progress = match (routing, is_written) {
                (None, _) => Progress::Planned,
                (Some(_), false) => Progress::Writing,
                (Some(_), true) => Progress::Written { generation, status },
            };
            Inspection {
                plan,
                environment,
                progress,
                has_empty_side,
            }
            .health()
        };
        judge(
            reader,
            subject,
            (plan, routing),
            &self.route.former,
            status,
            inspect,
        )
        .await
    }

    async fn health_of_own_routes(
        &self,
        reader: &mut Reader,
        subject: &Subject<'_>,
        routing: Option<Routing>,
    ) -> Result<Health, String> {
        let mut verdicts = Vec::new();
        for route in &self.route.wanted {
            let (plan, (generation, status)) = (
                own_routes::through(subject.plan, &route.object),
                report(route),
            );
            let inspect = |environment: &Environment, status: &Value| {
                own_routes::health(
                    &plan,
                    environment,
                    (&route.object, generation, status),
                    self.has_empty_side,
                )
            };
            verdicts.push(judge(reader, subject, (&plan, routing), &[], status, inspect).await?);
        }
        if verdicts.is_empty() {
            // A rollback must be able to end although the routes are gone.
            let message = "none of the routes in spec.routeRefs exists";
            return Ok(Health::Known(RouteStatus::new(
                RouteReason::NotReported,
                message,
            )));
        }
        Ok(Health::worst(verdicts))
    }
}

/// The generation and status of the live object.
fn report(route: &Generated) -> (i64, &Value) {
    let live = route.live.found();
    let status = live
        .and_then(|live| live.plain())
        .map_or(&Value::Null, |body| &body.status);
    (live.map_or(0, |live| live.generation), status)
}

/// Whether gateways report on the route, and none has on this generation.
fn is_unseen((generation, status): (i64, &Value)) -> bool {
    let conditions = items(&status["parents"])
        .iter()
        .flat_map(|parent| items(&parent["conditions"]));
    let latest = conditions
        .filter_map(|it| it["observedGeneration"].as_i64())
        .max();
    latest.is_some_and(|latest| latest < generation)
}

/// Reads what is around the plan's route, and has it inspected.
async fn judge(
    reader: &mut Reader,
    subject: &Subject<'_>,
    (plan, routing): (&Plan, Option<Routing>),
    former: &[Obsolete],
    status: &Value,
    inspect: impl Fn(&Environment, &Value) -> Health,
) -> Result<Health, String> {
    let environment = match routing {
        // Nothing around the route is a reason to keep the traffic from the user's workload.
        Some(Routing::Released) => Ok(Environment::default()),
        _ => environment::read(reader, plan, &subject.body.annotations).await,
    };
    let mut environment = match environment {
        Ok(environment) => environment,
        // A rollback must not wait for a read that could only hold it up.
        Err(_) if routing == Some(Routing::PRIMARY) && subject.memory.canary_has_traffic() => {
            Environment::default()
        }
        Err(why) if routing.is_none() => return Err(why),
        Err(why) => return Ok(Health::Awaited(Some(why))),
    };
    // These go once the new route is accepted, so they are no rivals of it.
    let is_former = |route: &Neighbour| {
        route.namespace == plan.namespace && former.iter().any(|it| it.name == route.name)
    };
    environment
        .neighbours
        .values_mut()
        .for_each(|routes| routes.retain(|route| !is_former(route)));
    let inspect = |status: &Value| inspect(&environment, status);
    Ok(reader.quote_gateway(status, inspect).await)
}

/// Without `routing`, it reads only what takes no traffic yet.
pub async fn read(
    reader: &mut Reader,
    subject: &Subject<'_>,
    routing: Option<Routing>,
    cookies: Cookies,
) -> Network {
    let &Subject { plan, owner, .. } = subject;
    let (target, primary) = (
        reader.target(plan, owner).await,
        reader.primary(plan, owner).await,
    );
    // A route to a missing Service is refused, which would block the release that mends the primary.
    let lost_primary = target
        .found()
        .filter(|_| primary.is_missing() && routing.is_some() && plan.primary_copy().is_some());
    let stand_in = lost_primary.map(Workload::as_primary);
    let whole = primary.found().filter(|_| plan.is_held);
    let hash = subject
        .memory
        .selection()
        .hash()
        .filter(|_| routing != Some(Routing::Released));
    let apart = whole.zip(hash).map(|(whole, hash)| Workload {
        selector: whole.selector.clone().and(TEMPLATE_HASH_LABEL, hash),
        ..whole.clone()
    });
    let (target, primary) = (
        target.found(),
        apart.as_ref().or(primary.found()).or(stand_in.as_ref()),
    );
    // Peers may find each other by a StatefulSet's Service, so that one goes on selecting them all.
    let all_pods = target
        .filter(|_| plan.sides().is_in_place())
        .map(Workload::of_any_revision);
    let behind_apex = match routing {
        Some(_) if plan.sides().is_in_place() => all_pods.as_ref(),
        Some(Routing::Released) if plan.is_held => whole,
        Some(routing) if subject.memory.apex_leads_to_target(plan, routing) => target,
        Some(routing) if plan.is_held && subject.memory.apex_reaches_canary(plan, routing) => whole,
        Some(_) => primary,
        None => None,
    };
    let mut route = match routing {
        Some(routing) => {
            RouteObjects::read(reader, subject, routing, cookies, [primary, target]).await
        }
        None => RouteObjects::default(),
    };
    let is_pooled = routing.is_some_and(|routing| pool::is_pooled(plan, routing));
    let unpooled = if is_pooled {
        unpooled(
            reader,
            subject,
            [
                (plan.primary_name(), primary),
                (plan.target.clone(), target),
            ],
        )
        .await
    } else {
        Ok(Vec::new())
    };
    let is_route_behind = plan.own_routes.is_empty()
        && route
            .wanted
            .iter()
            .any(|it| !it.is_written(owner) || is_unseen(report(it)));
    // Beside a held Deployment, a side has a Service only while something may refer to it.
    let is_referred_to = plan.generates_route()
        || !subject.memory.selection().is_alone()
        || !route.former.is_empty()
        || !route.unwanted.is_empty();
    let (mut services, mut new_ports) = (Vec::new(), Vec::new());
    // A Service whose workload is missing is left as it is.
    for (role, workload) in [
        (Role::Canary, target),
        (Role::Primary, primary),
        (Role::Apex, behind_apex),
    ] {
        let service = match workload {
            _ if !plan.has_service => None,
            _ if plan.is_held && routing.is_none() => None,
            _ if plan.is_held && role != Role::Apex && !is_referred_to => {
                let name = role.name(plan);
                if let Seen::Found(live) = reader.read_own(Kind::SERVICE, &name, owner).await {
                    route.unwanted.push(Obsolete {
                        kind: Kind::SERVICE,
                        name,
                        live,
                    });
                }
                None
            }
            // A newer revision must not inherit the traffic of the one before.
            Some(_)
                if plan.sides().is_in_place()
                    && role == Role::Canary
                    && subject.memory.canary_has_traffic() =>
            {
                None
            }
            _ if !plan.target_kind.runs_pods() => service_copies::of(reader, subject, role).await,
            Some(workload) => Some(service_objects::read(reader, subject, role, workload).await),
            None => None,
        };
        if let Some(mut service) = service {
            if role == Role::Apex && is_pooled {
                service.object.spec["selector"] = json!({ POOL_LABEL: owner.label_value() });
            }
            // Flux applies no edit at all to an object that opts out, so the user's does so only
            // while a manifest that selects the primary would be wrong.
            let leaves_primary = is_pooled
                || routing.is_some_and(|it| subject.memory.apex_leads_to_target(plan, it));
            if role == Role::Apex && leaves_primary && plan.primary_copy().is_some() {
                service.object.annotations.extend(gitops_opt_out());
            }
            if let Some(live) = service
                .live_object()
                .filter(|_| is_route_behind && service.is_ours(owner))
            {
                let added = services::keep_moved_port(&mut service.object, &live);
                new_ports.extend(added.map(|port| (live.name, port)));
            }
            if role == Role::Primary {
                route.list_on(&mut service.object);
                let point = subject
                    .body
                    .annotations
                    .get_key_value(RESTORE_POINT_ANNOTATION);
                service
                    .object
                    .annotations
                    .extend(point.map(|(key, text)| (key.clone(), text.clone())));
            }
            services.push(service);
        }
    }
    // After the Services, so that they select a pod before it exists. A Knative Service is its own route.
    let amended = in_place::amended(reader, subject, routing, |_| {}).await;
    if plan.route_kinds().contains(&plan.target_kind.into()) {
        route.wanted.extend(amended)
    } else {
        services.extend(amended)
    }
    let serves = |side: Option<&Workload>| side.is_some_and(|it| it.side.is_serving());
    let has_pods =
        plan.target_kind.runs_pods() && stand_in.is_none() && serves(target) && serves(primary);
    Network {
        services,
        new_ports,
        route,
        unpooled,
        has_empty_side: !has_pods,
    }
}

async fn unpooled(
    reader: &mut Reader,
    subject: &Subject<'_>,
    sides: [(String, Option<&Workload>); 2],
) -> Result<Vec<String>, String> {
    let (mut names, pool) = (Vec::new(), subject.owner.label_value());
    for (name, side) in sides {
        let Some(side) = side else { continue };
        let key = reader.key(subject.plan.target_kind.into(), &name);
        let pods = reader.members(&key, &side.selector.whole).await?;
        let outside = pods
            .iter()
            .filter(|pod| !pod.is_terminating && pod.labels.get(POOL_LABEL) != Some(&pool));
        names.extend(outside.map(|pod| pod.name.clone()));
    }
    Ok(names)
}

/// Names the routes of the present spec, whether Serin made them or the user did.
pub async fn route_names(reader: &mut Reader, subject: &Subject<'_>) -> Vec<(Kind, String)> {
    let (routing, cookies) = (Routing::PRIMARY, subject.memory.cookies());
    let route = RouteObjects::read(reader, subject, routing, cookies, [None, None]).await;
    let wanted = route
        .wanted
        .into_iter()
        .map(|it| (it.object.kind, it.object.name));
    let unwanted = route.unwanted.into_iter().map(|it| (it.kind, it.name));
    wanted.chain(unwanted).collect()
}

/// What is left to do once the target serves again: the objects to delete, and those that stay with
/// the user, without Serin's marks.
pub async fn remains(
    reader: &mut Reader,
    subject: &Subject<'_>,
) -> (Vec<(Kind, String)>, Vec<Generated>) {
    let &Subject {
        plan,
        owner,
        memory,
        ..
    } = subject;
    let Network {
        services, route, ..
    } = read(reader, subject, memory.routing(), memory.cookies()).await;
    let target = match plan.is_held {
        true => reader.primary(plan, owner).await,
        false => reader.target(plan, owner).await,
    };
    let (mut unwanted, mut kept) = (Vec::new(), Vec::new());
    for left in route.former {
        match left.restored(plan) {
            Some(restored) => kept.push(restored),
            None => unwanted.push((left.kind, left.name)),
        }
    }
    for name in subject.former_services() {
        let live = read_unclaimed(reader, Kind::SERVICE, &name, owner).await;
        let users = live
            .found()
            .filter(|live| live.is_users())
            .zip(target.found());
        match users.and_then(|(live, target)| {
            Some((
                live,
                adoption::service::hand_back(&live.object(Kind::SERVICE, &name)?, target),
            ))
        }) {
            Some((live, object)) => kept.push(Generated::amending(object, Arc::clone(live))),
            None => unwanted.push((Kind::SERVICE, name)),
        }
    }
    let sides = [plan.canary_service(), plan.primary_service()];
    unwanted.extend(sides.clone().map(|name| (Kind::SERVICE, name)));
    for generated in services.iter().chain(&route.wanted) {
        let Some((live, object)) = generated.live.found().zip(generated.live_object()) else {
            continue;
        };
        let is_service = object.kind == Kind::SERVICE;
        let object = match target.found() {
            _ if let Some(driver) = plan.sides().in_place()
                && object.kind == plan.target_kind.into() =>
            {
                driver.released(object)
            }
            _ if is_service && sides.contains(&object.name) && live.is_made_for(owner) => continue,
            Some(target) if is_service && plan.is_held => {
                adoption::service::narrowed(&object, target)
            }
            Some(target) if is_service && object.name == plan.apex => {
                adoption::service::hand_back(&object, target)
            }
            _ => adoption::give_back(&object),
        };
        let is_target = object.kind == plan.target_kind.into() && plan.sides().divides_ordinals();
        let amend = if is_target {
            Generated::holding
        } else {
            Generated::amending
        };
        kept.push(amend(object, Arc::clone(live)));
    }
    (unwanted, kept)
}

/// With what status is to say of it, if there is news.
pub async fn route(reader: &mut Reader, subject: &Subject<'_>) -> (Route, Option<RouteStatus>) {
    let routing = subject.memory.routing();
    // Before there is a routing, this finds out whether there can be one.
    let (assumed, cookies) = (routing.or(Some(Routing::PRIMARY)), subject.memory.cookies());
    let network = read(reader, subject, assumed, cookies).await;
    // A rollout must be able to end, whatever has become of the user's source object.
    let is_withdrawing = routing == Some(Routing::PRIMARY) && !subject.memory.is_idle();
    if let Some(fault) = network.route.fault.as_ref().filter(|_| !is_withdrawing) {
        return (Route::Unavailable(fault.clone()), None);
    }
    match network.health(reader, subject, routing).await {
        Ok(health) => Route::of(routing, health),
        Err(why) => (Route::Unavailable(why), None),
    }
}

//! The Services and route objects that follow from the state, and whether they are in effect.

use super::generated::{Generated, read_unclaimed};
use super::route_objects::RouteObjects;
use super::{Reader, Subject, service_copies};
use crate::object::Kind;
use crate::rollout::{Route, Seen};
use crate::router::{self, Cookies, Routing};
use crate::workload::Workload;
use crate::workload::services::{self, Backing, Origin, Role};

pub struct Network {
    pub services: Vec<Generated>,
    pub route: RouteObjects,
}

impl Network {
    /// Whether every object is written, and the route is accepted.
    pub fn is_in_effect(&self, subject: &Subject<'_>) -> bool {
        matches!(
            progress(subject, &self.services, &self.route),
            Ok(Progress::Done)
        )
    }
}

/// Without `routing`, only what takes no traffic yet.
pub async fn read(
    reader: &mut Reader,
    subject: &Subject<'_>,
    routing: Option<Routing>,
    cookies: Cookies,
) -> Network {
    let &Subject { plan, owner, .. } = subject;
    let (target, primary) = (reader.target(plan).await, reader.primary(plan, owner).await);
    // A route to a missing Service is refused, which would block the release that mends the primary.
    let lost_primary = target
        .found()
        .filter(|_| primary.is_missing() && routing.is_some());
    let stand_in = lost_primary.map(|target| Workload {
        selector: target.selector.of_primary(),
        ..target.clone()
    });
    let (target, primary) = (target.found(), primary.found().or(stand_in.as_ref()));
    let behind_apex = match routing {
        Some(routing) if router::apex_leads_to_target(plan, routing) => target,
        Some(_) => primary,
        None => None,
    };
    let route = match routing {
        Some(routing) => {
            RouteObjects::read(reader, subject, routing, cookies, [primary, target]).await
        }
        None => RouteObjects::default(),
    };
    let mut services = Vec::new();
    // A Service whose workload is missing is left as it is.
    for (role, workload) in [
        (Role::Canary, target),
        (Role::Primary, primary),
        (Role::Apex, behind_apex),
    ] {
        let service = match workload {
            _ if !plan.target_kind.runs_pods() => service_copies::of(reader, subject, role).await,
            Some(workload) => Some(service(reader, subject, role, workload).await),
            None => None,
        };
        if let Some(mut service) = service {
            if role == Role::Primary {
                route.list_on(&mut service.object);
            }
            services.push(service);
        }
    }
    Network { services, route }
}

async fn service(
    reader: &mut Reader,
    subject: &Subject<'_>,
    role: Role,
    workload: &Workload,
) -> Generated {
    let live = read_unclaimed(
        reader,
        Kind::SERVICE,
        &role.name(subject.plan),
        subject.owner,
    )
    .await;
    let origin = match live.found() {
        None => Origin::New,
        Some(live) if live.is_made_for(subject.owner) => Origin::Generated,
        Some(_) => Origin::Adopted,
    };
    let backing = Backing {
        selector: workload.selector.clone(),
        ports: &workload.ports,
    };
    let object = services::service(subject.plan, role, &backing, origin);
    Generated::new(reader, object, live)
}

/// The Services and route objects that have no use once the target serves again.
pub async fn surplus_after_release(
    reader: &mut Reader,
    subject: &Subject<'_>,
) -> Vec<(Kind, String)> {
    let plan = subject.plan;
    let route = read(
        reader,
        subject,
        subject.memory.routing(),
        subject.memory.cookies(),
    )
    .await
    .route;
    let route_objects = route.former.into_iter().map(|left| (left.kind, left.name));
    let services = [plan.canary_service(), plan.primary_service()];
    route_objects
        .chain(services.map(|name| (Kind::SERVICE, name)))
        .collect()
}

pub async fn route(reader: &mut Reader, subject: &Subject<'_>) -> Route {
    let routing = subject.memory.routing();
    // Before there is a routing, this finds out whether there can be one.
    let (assumed, cookies) = (routing.or(Some(Routing::PRIMARY)), subject.memory.cookies());
    let Network { services, route } = read(reader, subject, assumed, cookies).await;
    // A rollout must be able to end, whatever has become of the user's source object.
    let is_withdrawing = routing == Some(Routing::PRIMARY) && !subject.memory.is_idle();
    if let Some(fault) = route.fault.as_ref().filter(|_| !is_withdrawing) {
        return Route::Unavailable(fault.clone());
    }
    match progress(subject, &services, &route) {
        Ok(Progress::Done) => routing.map_or(Route::Pending(None), Route::Accepted),
        Ok(Progress::Pending(why)) => Route::Pending(why),
        Err(why) => Route::Unavailable(why),
    }
}

enum Progress {
    Done,
    /// With what the gateway says.
    Pending(Option<String>),
}

/// The error is why some object cannot be read or written.
fn progress(
    subject: &Subject<'_>,
    services: &[Generated],
    route: &RouteObjects,
) -> Result<Progress, String> {
    if let Some(why) = &route.unknown {
        return Err(why.clone());
    }
    let mut progress = if route.unwanted.is_empty() {
        Progress::Done
    } else {
        Progress::Pending(None)
    };
    for generated in services.iter().chain(&route.wanted).rev() {
        if let Seen::Unknown(why) = &generated.live {
            return Err(why.clone());
        }
        if let Err(why) = generated.in_effect(subject.plan, subject.owner) {
            progress = Progress::Pending(why);
        }
    }
    Ok(progress)
}

//! The route's objects as they are in the cluster: those to keep in place, and those to delete.
//!
//! An annotation on the primary's Service lists them. That is how the objects of an earlier
//! `provider` or `ingressRef` are found, which would otherwise keep their last weights for ever.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::generated::{Generated, is_written_by_serin, read_unclaimed};
use super::{Reader, Subject, survey};
use crate::adoption;
use crate::api::{Loss, LossReason, RouteRef};
use crate::controller::cache::summary::{CanaryBody, PlainBody, Summary};
use crate::json::items;
use crate::object::{Kind, Object, primary_name};
use crate::plan::Plan;
use crate::rollout::Seen;
use crate::router::{self, Cookies, Rendered, Routing, Source, Surroundings, own_routes};
use crate::workload::Workload;

const LIST_ANNOTATION: &str = "serin.flagger.app/routes";
/// Anyone who can edit the Service can lengthen the list.
const LONGEST_LIST: usize = 16 + 2 * own_routes::MAX_ROUTES;

#[derive(Default)]
pub struct RouteObjects {
    pub wanted: Vec<Generated>,
    /// These misdirect traffic as long as they exist.
    pub unwanted: Vec<Obsolete>,
    /// These are of an earlier spec, and carry its traffic until the wanted ones can.
    pub former: Vec<Obsolete>,
    /// See [`Rendered::fault`].
    pub fault: Option<String>,
    /// Why some of this cannot be told.
    pub unknown: Option<String>,
    listed: BTreeSet<String>,
    surroundings: Surroundings,
    /// What is wrong with the routes that `routeRefs` names.
    unusable: Vec<Loss>,
}

pub struct Obsolete {
    pub kind: Kind,
    pub name: String,
    pub live: Arc<Summary>,
}

impl Obsolete {
    /// The write that gives it back, if it is the user's. Otherwise it is to be deleted.
    pub fn restored(&self, plan: &Plan) -> Option<Generated> {
        let live = self
            .live
            .object(self.kind, &self.name)
            .filter(|_| self.live.is_users())?;
        Some(Generated::amending(
            adoption::users_route(plan, live),
            Arc::clone(&self.live),
        ))
    }
}

impl RouteObjects {
    pub async fn read(
        reader: &mut Reader,
        subject: &Subject<'_>,
        routing: Routing,
        cookies: Cookies,
        [primary, target]: [Option<&Workload>; 2],
    ) -> Self {
        let &Subject { plan, owner, .. } = subject;
        let mut route = Self::default();
        let rendered = match source(reader, plan).await {
            Ok(source) => {
                route.surroundings = surroundings(subject.body, primary, target, source, cookies);
                let mut rendered = router::render(plan, routing, &route.surroundings);
                let controllers = route_controllers(reader, plan, routing).await;
                router::tell_backends_apart(plan, &controllers, &mut rendered.objects);
                rendered
            }
            Err(why) => {
                route.unknown = Some(why);
                Rendered::default()
            }
        };
        for (kind, name) in all_listed(reader, subject).await {
            // A TrafficSplit or an HTTPRoute is the same object in each of its versions.
            let is_same = |other: Kind, other_name: &String| {
                (other.group, other.kind, other_name) == (kind.group, kind.kind, &name)
            };
            if rendered.objects.iter().any(|o| is_same(o.kind, &o.name))
                || rendered.unwanted.iter().any(|(k, n)| is_same(*k, n))
                || plan
                    .own_routes
                    .iter()
                    .any(|own| is_same(own.kind.into(), &own.name))
            {
                continue;
            }
            let is_copy = rendered.unwanted.iter().any(|(other, _)| *other == kind);
            match read_unclaimed(reader, kind, &name, owner).await {
                Seen::Found(live)
                    if (live.is_made_for(owner) || is_changed(plan, live.object(kind, &name)))
                        && !live.deleting =>
                {
                    route.listed.insert(entry(kind, &name));
                    // Once it is whole, a route of the user's reaches the primary by the apex Service.
                    let is_split = live
                        .object(kind, &name)
                        .is_some_and(|it| own_routes::is_split(plan, &it));
                    let obsolete = if is_copy || is_split {
                        &mut route.unwanted
                    } else {
                        &mut route.former
                    };
                    obsolete.push(Obsolete { kind, name, live });
                }
                Seen::Unknown(_) => drop(route.listed.insert(entry(kind, &name))),
                Seen::Found(_) | Seen::Missing => {}
            }
        }
        for (kind, name) in rendered.unwanted {
            match read_unclaimed(reader, kind, &name, owner).await {
                Seen::Found(live) if is_written_by_serin(&live) && !live.deleting => {
                    route.listed.insert(entry(kind, &name));
                    route.unwanted.push(Obsolete { kind, name, live });
                }
                Seen::Unknown(why) => route.unknown = Some(why),
                Seen::Found(_) | Seen::Missing => {}
            }
        }
        let is_spared = subject.spares_route(reader);
        for object in rendered.objects {
            route.listed.insert(entry(object.kind, &object.name));
            let live = read_unclaimed(reader, object.kind, &object.name, owner).await;
            let mut generated = Generated::adopting(reader, object, live);
            generated.is_spared = is_spared;
            route.wanted.push(generated);
        }
        let obstacle = lost_by_split(reader, subject, routing).await;
        for reference in &plan.own_routes {
            let wanted = match &obstacle {
                Ok(None) => Ok((routing, cookies)),
                Ok(Some(_)) => Ok((Routing::PRIMARY, Cookies::default())),
                Err(why) => Err(why.clone()),
            };
            route.add_own(reader, plan, reference, wanted).await;
        }
        route.fault = rendered
            .fault
            .or(route.unusable.first().map(|loss| loss.message.clone()))
            .or(obstacle.ok().flatten().map(|loss| loss.advice()));
        route
    }

    /// One that cannot be split goes back to what its user wrote.
    async fn add_own(
        &mut self,
        reader: &mut Reader,
        plan: &Plan,
        reference: &RouteRef,
        wanted: Result<(Routing, Cookies), String>,
    ) {
        let (kind, name) = (Kind::from(reference.kind), &reference.name);
        self.listed.insert(entry(kind, name));
        let (live, (routing, cookies)) = match (reader.read(kind, name).await, wanted) {
            (Seen::Unknown(why), _) | (_, Err(why)) => return self.unknown = Some(why),
            (live, Ok(wanted)) => (live.found().cloned(), wanted),
        };
        let users = live
            .as_ref()
            .and_then(|live| Some(adoption::users_route(plan, live.object(kind, name)?)));
        let fault = adoption::own_route_fault(plan, reference, users.as_ref());
        if let Some((live, users)) = live.zip(users) {
            let mut split = own_routes::render(plan, routing, cookies, &users)
                .ok()
                .filter(|_| fault.is_none());
            router::tell_backends_apart(plan, &controllers_of(&live), split.as_mut_slice());
            self.wanted
                .push(Generated::amending(split.unwrap_or(users), live));
        }
        // Nothing about a route may keep the traffic from the user's workload.
        let fault = fault.filter(|_| routing != Routing::Released);
        self.unusable
            .extend(fault.map(|why| Loss::new(kind.kind, name, LossReason::Unusable, &why)));
    }

    /// What the user's objects among them would lose.
    pub fn losses(&self, plan: &Plan) -> Vec<Loss> {
        let users = self.wanted.iter().filter_map(Generated::users);
        let untouched = users.filter(|live| !adoption::is_recorded(&live.annotations));
        let overwritten =
            untouched.filter_map(|live| adoption::route::loss(&live, plan, &self.surroundings));
        self.unusable.iter().cloned().chain(overwritten).collect()
    }

    /// The Service is written first, so no object exists that the list lacks.
    pub fn list_on(&self, primary_service: &mut Object) {
        if !self.listed.is_empty() {
            let list = self.listed.iter().cloned().collect::<Vec<_>>().join(",");
            primary_service
                .annotations
                .insert(LIST_ANNOTATION.into(), list);
        }
    }
}

/// A route of the user's reaches the apex Service at rest. A split would take from every request a
/// health check or TLS setting that was given to that Service after the adoption.
async fn lost_by_split(
    reader: &mut Reader,
    subject: &Subject<'_>,
    routing: Routing,
) -> Result<Option<Loss>, String> {
    let plan = subject.plan;
    if plan.own_routes.is_empty() || !routing.reaches_canary() || routing == Routing::Released {
        return Ok(None);
    }
    let losses = survey::unattached(reader, plan).await?;
    let losses = adoption::unaccepted(losses, &subject.body.annotations);
    Ok(losses.into_iter().next())
}

/// For each of `spec.routeRefs`, its [`own_routes::sole_rules`].
pub async fn sole_rules(reader: &mut Reader, plan: &Plan) -> Vec<Vec<usize>> {
    let mut all = Vec::new();
    for RouteRef { kind, name } in &plan.own_routes {
        let live = reader.read((*kind).into(), name).await;
        let live = live.found().and_then(|it| it.object((*kind).into(), name));
        let rules = live.map(|it| own_routes::sole_rules(plan, &adoption::users_route(plan, it)));
        all.push(rules.unwrap_or_default());
    }
    all
}

/// Whether it is the user's, and has yet to be given back.
fn is_changed(plan: &Plan, live: Option<Object>) -> bool {
    live.is_some_and(|live| {
        adoption::is_recorded(&live.annotations) || own_routes::is_split(plan, &live)
    })
}

fn entry(kind: Kind, name: &str) -> String {
    format!("{}/{}/{name}", kind.api_version(), kind.kind)
}

/// Also those of an earlier `spec.service.name`.
pub async fn all_listed(reader: &mut Reader, subject: &Subject<'_>) -> BTreeSet<(Kind, String)> {
    let mut all = BTreeSet::from_iter(listed(reader, &subject.plan.apex).await);
    for apex in subject.memory.former_apexes(subject.plan) {
        all.extend(listed(reader, &apex).await);
    }
    all
}

pub async fn listed(reader: &mut Reader, apex: &str) -> Vec<(Kind, String)> {
    let service = reader.read(Kind::SERVICE, &primary_name(apex)).await;
    let list = service
        .found()
        .and_then(|service| service.plain()?.annotations.get(LIST_ANNOTATION));
    let parse = |text: &str| {
        router::all_route_kinds()
            .find_map(|kind| Some((kind, text.strip_prefix(&entry(kind, ""))?.to_owned())))
    };
    let entries = list.into_iter().flat_map(|list| list.split(','));
    entries.take(LONGEST_LIST).filter_map(parse).collect()
}

impl From<&PlainBody> for Source {
    fn from(body: &PlainBody) -> Self {
        Self {
            labels: body.labels.clone(),
            annotations: body.annotations.clone(),
            spec: body.spec.clone(),
        }
    }
}

async fn source(reader: &mut Reader, plan: &Plan) -> Result<Option<Source>, String> {
    let Some(named) = &plan.source else {
        return Ok(None);
    };
    match reader
        .read_in(&named.namespace, named.kind, &named.name)
        .await
    {
        Seen::Found(found) => Ok(found.plain().map(Source::from)),
        Seen::Missing => Ok(None),
        Seen::Unknown(why) => Err(why),
    }
}

pub fn surroundings(
    canary: &CanaryBody,
    primary: Option<&Workload>,
    target: Option<&Workload>,
    source: Option<Source>,
    cookies: Cookies,
) -> Surroundings {
    let labels = |side: Option<&Workload>| side.map(|side| side.selector.labels());
    let key = primary.or(target).map_or("app", |side| &side.selector.key);
    Surroundings {
        selector_key: key.into(),
        primary_selector: labels(primary).unwrap_or_default(),
        canary_selector: labels(target).unwrap_or_default(),
        annotations: canary.annotations.clone(),
        source,
        cookies,
    }
}

/// Those that report on a generated Gateway API route. They matter only while it is split.
async fn route_controllers(reader: &mut Reader, plan: &Plan, routing: Routing) -> Vec<String> {
    let is_wanted =
        plan.provider.is_gateway_api() && plan.own_routes.is_empty() && routing.reaches_canary();
    let Some(kind) = plan.route_kinds().first().filter(|_| is_wanted) else {
        return Vec::new();
    };
    let live = reader.read(*kind, &plan.apex).await;
    live.found()
        .map(|it| controllers_of(it))
        .unwrap_or_default()
}

fn controllers_of(route: &Summary) -> Vec<String> {
    let parents = route.plain().map(|body| items(&body.status["parents"]));
    let names = parents.into_iter().flatten();
    Vec::from_iter(names.filter_map(|parent| parent["controllerName"].as_str().map(String::from)))
}

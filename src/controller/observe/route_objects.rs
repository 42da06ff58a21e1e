//! The route's objects as they are in the cluster: those to keep in place, and those to delete.
//!
//! An annotation on the primary's Service lists them. That is how the objects of an earlier
//! `provider` or `ingressRef` are found, which would otherwise keep their last weights for ever.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::generated::{Generated, is_written_by_serin, read_unclaimed};
use super::{Reader, Subject};
use crate::adoption;
use crate::api::Loss;
use crate::controller::cache::summary::{CanaryBody, PlainBody, Summary};
use crate::object::{Kind, Object};
use crate::plan::Plan;
use crate::rollout::Seen;
use crate::router::{self, Cookies, Rendered, Routing, Source, Surroundings};
use crate::workload::Workload;

const LIST_ANNOTATION: &str = "serin.flagger.app/routes";
/// Anyone who can edit the Service can lengthen the list.
const LONGEST_LIST: usize = 16;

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
}

pub struct Obsolete {
    pub kind: Kind,
    pub name: String,
    pub live: Arc<Summary>,
}

impl Obsolete {
    /// The write that gives it back, if it is the user's. Otherwise it is to be deleted.
    pub fn restored(&self) -> Option<Generated> {
        let live = self
            .live
            .object(self.kind, &self.name)
            .filter(|_| self.live.is_users())?;
        Some(Generated::amending(
            adoption::give_back(&live),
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
                router::render(plan, routing, &route.surroundings)
            }
            Err(why) => {
                route.unknown = Some(why);
                Rendered::default()
            }
        };
        for (kind, name) in listed(reader, plan).await {
            // A TrafficSplit or an HTTPRoute is the same object in each of its versions.
            let is_same = |other: Kind, other_name: &String| {
                (other.group, other.kind, other_name) == (kind.group, kind.kind, &name)
            };
            if rendered.objects.iter().any(|o| is_same(o.kind, &o.name))
                || rendered.unwanted.iter().any(|(k, n)| is_same(*k, n))
            {
                continue;
            }
            let is_copy = rendered.unwanted.iter().any(|(other, _)| *other == kind);
            match read_unclaimed(reader, kind, &name, owner).await {
                Seen::Found(live)
                    if (live.is_made_for(owner) || is_taken_over(&live)) && !live.deleting =>
                {
                    route.listed.insert(entry(kind, &name));
                    let obsolete = if is_copy {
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
        for object in rendered.objects {
            route.listed.insert(entry(object.kind, &object.name));
            let live = read_unclaimed(reader, object.kind, &object.name, owner).await;
            route.wanted.push(Generated::adopting(reader, object, live));
        }
        route.fault = rendered.fault;
        route
    }

    /// What the user's objects among them would lose.
    pub fn losses(&self, plan: &Plan) -> Vec<Loss> {
        let users = self.wanted.iter().filter_map(Generated::users);
        let untouched = users.filter(|live| !adoption::is_recorded(&live.annotations));
        untouched
            .filter_map(|live| adoption::route::loss(&live, plan, &self.surroundings))
            .collect()
    }

    /// The Service is written first, so no object exists that the list lacks.
    pub fn list_on(&self, primary_service: &mut Object) {
        if !self.listed.is_empty() {
            let list = Vec::from_iter(self.listed.iter().cloned()).join(",");
            (primary_service.annotations).insert(LIST_ANNOTATION.into(), list);
        }
    }
}

fn is_taken_over(live: &Summary) -> bool {
    live.plain()
        .is_some_and(|body| adoption::is_recorded(&body.annotations))
}

fn entry(kind: Kind, name: &str) -> String {
    format!("{}/{}/{name}", kind.api_version(), kind.kind)
}

pub async fn listed(reader: &mut Reader, plan: &Plan) -> Vec<(Kind, String)> {
    let service = reader.read(Kind::SERVICE, &plan.primary_service()).await;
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

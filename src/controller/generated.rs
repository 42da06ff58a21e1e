//! The objects that follow from the state: Services and the route.
//! Creating them, moving a weight and repairing drift are all the same write.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::kube_api::{self, MANAGER, setting};
use super::observe::{Reader, Subject};
use super::route_objects::{Leftover, RouteObjects};
use super::summary::{PlainBody, Summary};
use super::{drift, endpoints, ownership, service_copies};
use crate::api::TargetKind;
use crate::digest;
use crate::object::{Kind, Object};
use crate::plan::Plan;
use crate::rollout::{Desired, Notice, Route, Seen};
use crate::router::{self, Cookies, Routing};
use crate::workload::services::{self, Backing, Origin, Role};
use crate::workload::{Owner, Workload};

/// The digest of what was last applied. It tells when a field has been dropped from the spec.
const APPLIED_ANNOTATION: &str = "serin.flagger.app/applied";
/// On a cluster-scoped object, whose owner label alone could mean a Canary in any namespace.
pub const NAMESPACE_ANNOTATION: &str = "serin.flagger.app/namespace";

pub struct Generated {
    pub object: Object,
    pub live: Seen<Arc<Summary>>,
    /// Kubernetes lets no namespaced object own a cluster-scoped one, and would collect one whose
    /// owner is in another cluster.
    can_be_owned: bool,
}

struct Network {
    services: Vec<Generated>,
    route: RouteObjects,
}

/// Without `routing`, only what takes no traffic yet.
async fn network(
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
            _ if plan.target_kind == TargetKind::Service => {
                service_copies::of(reader, subject, role).await
            }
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

/// Writes what differs, and gives the result of each write. Each repair adds to `notices`.
pub async fn write_network(
    reader: &mut Reader,
    subject: &Subject<'_>,
    Desired {
        routing, cookies, ..
    }: Desired,
    notices: &mut Vec<Notice>,
) -> Vec<kube_api::Result> {
    let Network { services, route } = network(reader, subject, routing, cookies).await;
    let (mut unchecked, mut results) = (routing, Vec::new());
    for generated in services.iter().chain(&route.wanted) {
        if !generated.needs_writing(subject.owner) {
            continue;
        }
        if let Some(routing) = unchecked.take_if(|_| generated.object.kind != Kind::SERVICE) {
            endpoints::await_receiver(reader, subject, routing).await;
        }
        let mut repair = None;
        if generated.has_drifted(subject.owner) {
            repair = Some(drift::notice(reader, &generated.object).await);
        }
        let written = generated.write(reader, subject.owner).await;
        notices.extend(repair.filter(|_| written.is_ok()));
        // What comes later refers to it.
        let is_missing = written.is_err() && generated.live.is_missing();
        results.push(written);
        if is_missing {
            break;
        }
    }
    // After a release, what is left goes with the primary, once the drain is over.
    let is_replaced = routing != Some(Routing::Released)
        && route.fault.is_none()
        && matches!(progress(subject, &services, &route), Ok(Progress::Done));
    let former = route.former.iter().filter(|_| is_replaced);
    for Leftover { kind, name, live } in route.unwanted.iter().chain(former) {
        let key = reader.key(*kind, name);
        results.push(reader.shared.kube.delete(&key, &live.uid).await);
    }
    results
}

/// The Services and route objects that have no use once the target serves again.
pub async fn surplus_after_release(
    reader: &mut Reader,
    subject: &Subject<'_>,
) -> Vec<(Kind, String)> {
    let plan = subject.plan;
    let route = network(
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

/// The user's own Service or route is adopted. Another Canary's is not, and neither is a
/// cluster-scoped object, which may route for any namespace.
pub async fn read_unclaimed(
    reader: &mut Reader,
    kind: Kind,
    name: &str,
    owner: &Owner,
) -> Seen<Arc<Summary>> {
    let live = reader.read(kind, name).await;
    live.and_then(|live| {
        let is_foreign = !kind.is_namespaced
            && annotation(&live, NAMESPACE_ANNOTATION) != Some(reader.namespace());
        let claim = match live.rival(owner) {
            _ if is_foreign => "is cluster-scoped, and was not made for this namespace".into(),
            Some(other) => format!("belongs to Canary {other}"),
            None => return Seen::Found(live),
        };
        let remedy = match kind.kind {
            "Ingress" => "give each Canary an Ingress of its own",
            _ => "choose another spec.service.name",
        };
        Seen::Unknown(format!("{} {name} {claim}; {remedy}", kind.kind))
    })
}

pub fn is_written_by_serin(live: &Summary) -> bool {
    annotation(live, APPLIED_ANNOTATION).is_some()
}

fn annotation<'a>(live: &'a Summary, key: &str) -> Option<&'a str> {
    live.plain()?.annotations.get(key).map(String::as_str)
}

pub async fn route(reader: &mut Reader, subject: &Subject<'_>) -> Route {
    let routing = subject.memory.routing();
    // Before there is a routing, this finds out whether there can be one.
    let (assumed, cookies) = (routing.or(Some(Routing::PRIMARY)), subject.memory.cookies());
    let Network { services, route } = network(reader, subject, assumed, cookies).await;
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

impl Generated {
    pub fn new(reader: &Reader, object: Object, live: Seen<Arc<Summary>>) -> Self {
        Self {
            can_be_owned: object.kind.is_namespaced && !reader.shared.kube.is_remote(object.kind),
            object,
            live,
        }
    }

    fn has_flaggers_fields(&self) -> bool {
        (self.live.found()).is_some_and(|live| live.flagger_wrote.is_some())
    }

    /// Whether Serin made it, or is about to. An adopted object outlives the Canary.
    pub fn is_ours(&self, owner: &Owner) -> bool {
        self.live.found().is_none_or(|live| live.is_made_for(owner))
    }

    /// A route's metadata counts, as an Ingress has its weights there. A Service's does not.
    fn in_effect(&self, plan: &Plan, owner: &Owner) -> Result<(), Option<String>> {
        let live = self.live.found().ok_or(None)?;
        let body = live.plain().ok_or(None)?;
        match self.object.kind {
            Kind::SERVICE if self.object.is_met_by(&body.spec) => Ok(()),
            _ if self.needs_writing(owner) => Err(None),
            _ => router::acceptance(plan, live.generation, &body.status).map_err(Some),
        }
    }

    fn metadata(&self, owner: &Owner) -> ObjectMeta {
        let Object {
            name,
            labels,
            annotations,
            spec,
            mesh,
            ..
        } = &self.object;
        let mut metadata = owner.metadata(name.clone());
        if !self.is_ours(owner) {
            (metadata.labels, metadata.owner_references) = (None, None);
        }
        metadata.owner_references.take_if(|_| !self.can_be_owned);
        let mut all_labels = labels.clone();
        all_labels.extend(metadata.labels.take().unwrap_or_default());
        metadata.labels = Some(all_labels);
        metadata.annotations = Some(annotations.clone());
        let applied = digest::of_json(&json!([metadata, spec, mesh]));
        (metadata.annotations.get_or_insert_default()).insert(APPLIED_ANNOTATION.into(), applied);
        metadata
    }

    fn matches(&self, metadata: &ObjectMeta, live: &PlainBody) -> bool {
        let has_all = |live: &BTreeMap<String, String>,
                       wanted: &Option<BTreeMap<String, String>>| {
            wanted
                .iter()
                .flatten()
                .all(|(key, value)| live.get(key) == Some(value))
        };
        has_all(&live.labels, &metadata.labels)
            && has_all(&live.annotations, &metadata.annotations)
            && self.object.is_met_by(&live.spec)
    }

    /// Serin has written this very object before, and its spec no longer says so.
    fn has_drifted(&self, owner: &Owner) -> bool {
        let wanted = self.metadata(owner).annotations.unwrap_or_default();
        let live = self.live.found().and_then(|live| live.plain());
        live.is_some_and(|live| {
            live.annotations.get(APPLIED_ANNOTATION) == wanted.get(APPLIED_ANNOTATION)
                && !self.object.is_met_by(&live.spec)
        })
    }

    pub fn needs_writing(&self, owner: &Owner) -> bool {
        match &self.live {
            _ if self.has_flaggers_fields() => true,
            Seen::Found(live) => !live
                .plain()
                .is_some_and(|live| self.matches(&self.metadata(owner), live)),
            Seen::Missing => true,
            Seen::Unknown(_) => false,
        }
    }

    /// An apply merges with what others have written, so their additions are then cut out.
    pub async fn write(&self, reader: &Reader, owner: &Owner) -> kube_api::Result {
        let (kube, key) = (
            &reader.shared.kube,
            reader.key(self.object.kind, &self.object.name),
        );
        if self.has_flaggers_fields() {
            ownership::take_from_flagger(kube, &key).await?;
        }
        let mut manifest = json!({ "metadata": self.metadata(owner), "spec": self.object.spec });
        if let Some(mesh) = &self.object.mesh {
            manifest["mesh"] = json!(mesh);
        }
        if !self.object.kind.is_namespaced {
            manifest["metadata"]["annotations"][NAMESPACE_ANNOTATION] = json!(reader.namespace());
        }
        let parts = self.object.exclusive_parts();
        let reclaim = setting(
            parts
                .iter()
                .map(|(path, value)| (*path, Value::clone(value))),
        )?;
        let mut written = match kube.apply(&key, MANAGER, &manifest).await {
            // A merged list of ports can be invalid: it may repeat a name.
            Err(error) if error.is_invalid() && self.live.found().is_some() => {
                kube.patch(&key, &reclaim).await?;
                kube.apply(&key, MANAGER, &manifest).await?
            }
            applied => applied?,
        };
        if parts
            .iter()
            .any(|(path, value)| written.data.pointer(path) != Some(value))
        {
            written = kube.patch(&key, &reclaim).await?;
        }
        if self.object.is_met_by(&written.data["spec"]) {
            return Ok(());
        }
        Err(format!("the API server changes {key} as it is written; check its CRD's version and any admission webhooks").into())
    }
}

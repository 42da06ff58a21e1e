//! Whether a Canary's route would work, or does: the controller's own judgement, beforehand.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;

use serde_json::Value;

use super::lookup::Lookup;
use super::review::Remark;
use crate::api::{BackendRef, GATEWAY_GROUP, RouteReason, RouteStatus};
use crate::cli::manifests::Manifest;
use crate::object::{Kind, Object};
use crate::plan::Plan;
use crate::remote::Error;
use crate::router::{
    self, Environment, Health, Inspection, Neighbour, Parent, Progress, own_routes,
};

const GRANT: Kind = Kind::new(
    GATEWAY_GROUP,
    "v1beta1",
    "ReferenceGrant",
    "referencegrants",
);

/// `is_live` says that the manifest is the cluster's, so that its route's status is about it.
pub async fn remarks(
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
    is_live: bool,
) -> Result<Vec<Remark>, Error> {
    if !plan.own_routes.is_empty() {
        return own_route_remarks(lookup, canary, plan).await;
    }
    let environment = environment(lookup, canary, plan).await?;
    if let Some(refusal) = environment.refusal(plan) {
        return Ok(vec![refusal.into()]);
    }
    let mut carrier = None;
    if let Some(kind) = plan
        .route_kinds()
        .last()
        .filter(|_| is_live && canary.object["status"]["lastPromotedSpec"].is_string())
    {
        carrier = lookup.object(*kind, &plan.namespace, &plan.apex).await?;
    }
    let progress = carrier
        .as_ref()
        .map_or(Progress::Planned, |live| Progress::Written {
            generation: live.metadata.generation.unwrap_or_default(),
            status: &live.data["status"],
        });
    let inspection = Inspection {
        plan,
        environment: &environment,
        progress,
        has_empty_side: true,
    };
    let mut remarks = match inspection.health() {
        Health::Known(status) => Vec::from_iter(remark(&status)),
        Health::Awaited(_) => Vec::new(),
    };
    let mirrors = plan.service.mirror.iter().enumerate();
    for (index, mirror) in mirrors.filter(|_| router::gateway_kinds(plan).is_some()) {
        if let Some(backend) = &mirror.backend_ref {
            remarks.extend(ungranted(lookup, plan, index, backend).await?);
        }
    }
    Ok(remarks)
}

/// A route that is missing or cannot be split has its remark from `adoption`.
async fn own_route_remarks(
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
) -> Result<Vec<Remark>, Error> {
    let mut remarks = Vec::new();
    for (index, reference) in plan.own_routes.iter().enumerate() {
        let kind = reference.kind.into();
        let Some(live) = lookup.live(kind, &plan.namespace, &reference.name).await? else {
            continue;
        };
        let route = Object::of(kind, &live);
        let generation = live.metadata.generation.unwrap_or_default();
        let plan = own_routes::through(plan, &route);
        let environment = environment(lookup, canary, &plan).await?;
        if let Some(refusal) = environment.refusal(&plan) {
            return Ok(vec![refusal.into()]);
        }
        if let Health::Known(status) = own_routes::health(
            &plan,
            &environment,
            (&route, generation, &live.data["status"]),
            true,
        ) {
            remarks.extend(remark(&status).map(|remark| Remark {
                field: format!("spec.routeRefs[{index}]"),
                ..remark
            }));
        }
    }
    Ok(remarks)
}

fn remark(status: &RouteStatus) -> Option<Remark> {
    let (reason, message) = (status.reason?, status.message.as_ref()?);
    let field = match reason {
        RouteReason::NeverReported => return None,
        RouteReason::MissingParent => "spec.service.gatewayRefs",
        RouteReason::Outranked | RouteReason::Bypassed => "spec.service.hosts",
        _ => "spec.service",
    };
    Some(match status.fault() {
        Some(_) => Remark::error(field, message),
        None => Remark::warning(field, message),
    })
}

async fn environment(
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
) -> Result<Environment, Error> {
    let mut environment = Environment {
        annotations: canary.metadata("annotations"),
        ..Environment::default()
    };
    if let Some([kind, class_kind]) = router::gateway_kinds(plan) {
        for reference in router::resolved_parents(plan) {
            let holder = match reference.holder(kind) {
                Some((kind, namespace)) => lookup.object(kind, namespace, &reference.name).await?,
                None => None,
            };
            // One that is missing has its remark from `references`.
            let Some(DynamicObject { data: holder, .. }) = holder else {
                environment.parents.push(Parent::Hidden);
                continue;
            };
            let namespace = reference.namespace.as_deref().unwrap_or_default();
            let gateway = match router::gateway_of_listeners(&holder["spec"], namespace) {
                Some((namespace, name)) => lookup.object(kind, namespace, name).await?,
                None => None,
            };
            let class = gateway.as_ref().map_or(&holder, |it| &it.data)["spec"]["gatewayClassName"]
                .as_str()
                .unwrap_or_default();
            let class = lookup.object(class_kind, &plan.namespace, class).await?;
            let class = class.map(|class| class.data).unwrap_or_default();
            environment.parents.push(Parent::Found {
                spec: holder["spec"].clone(),
                status: holder["status"].clone(),
                class_spec: class["spec"].clone(),
                class_status: class["status"].clone(),
            });
        }
    }
    // Only the cluster can tell that a cluster-scoped object is missing.
    let wanted = environment
        .wanted(plan)
        .filter(|(kind, _)| kind.is_namespaced || lookup.client.is_some());
    if let Some((kind, topics)) = wanted
        && let Some(index) = lookup.neighbours(kind, &plan.namespace).await?
    {
        let under = |topic: String| {
            (
                topic.clone(),
                index.get(&topic).cloned().unwrap_or_default(),
            )
        };
        environment.neighbours = topics.into_iter().map(under).collect();
    }
    Ok(environment)
}

/// Routes by topic.
pub type Neighbours = BTreeMap<String, Vec<Arc<Neighbour>>>;

pub fn index(kind: Kind, routes: &[DynamicObject]) -> Neighbours {
    let mut index = Neighbours::new();
    for (topics, route) in routes.iter().filter_map(|route| Neighbour::of(kind, route)) {
        let route = Arc::new(route);
        for topic in topics {
            index.entry(topic).or_default().push(Arc::clone(&route));
        }
    }
    index
}

/// A backend in another namespace needs that namespace's consent.
async fn ungranted(
    lookup: &Lookup<'_>,
    plan: &Plan,
    index: usize,
    backend: &BackendRef,
) -> Result<Option<Remark>, Error> {
    let elsewhere = backend
        .namespace
        .as_ref()
        .filter(|to| **to != plan.namespace && lookup.client.is_some());
    let Some(namespace) = elsewhere else {
        return Ok(None);
    };
    let lists = |list: &Value, is_it: &dyn Fn(&Value) -> bool| {
        list.as_array().into_iter().flatten().any(is_it)
    };
    let allows = |grant: &DynamicObject| {
        let spec = &grant.data["spec"];
        let kind = backend.kind.as_deref().unwrap_or("Service");
        grant.namespace().as_ref() == Some(namespace)
            && lists(&spec["from"], &|from| {
                from["kind"] == "HTTPRoute" && from["namespace"] == plan.namespace
            })
            && lists(&spec["to"], &|to| {
                to["kind"] == kind && (to["name"].is_null() || to["name"] == backend.name)
            })
    };
    let grants = lookup.all(GRANT, namespace).await?;
    Ok(grants.filter(|grants| !grants.iter().any(allows)).map(|_| {
        let problem = format!(
            "no ReferenceGrant in {namespace} lets HTTPRoutes of {} refer to {}; create one",
            plan.namespace, backend.name
        );
        Remark::error(&format!("spec.service.mirror[{index}].backendRef"), problem)
    }))
}

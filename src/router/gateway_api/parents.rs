//! The Gateways that a route names, and whether they have a place for it.

use serde_json::Value;

use super::{items, with_defaults};
use crate::api::{GATEWAY_GROUP, GatewayRef, RouteReason, RouteStatus};
use crate::object::Kind;
use crate::plan::Plan;
use crate::router::{Inspection, Parent, Progress};
use crate::text::excerpt;

/// Gateway and GatewayClass, in the version of the plan's route. `None` for other routers.
pub fn gateway_kinds(plan: &Plan) -> Option<[Kind; 2]> {
    let route = plan
        .route_kinds()
        .first()
        .filter(|kind| kind.group == GATEWAY_GROUP)?;
    let kind = |kind, plural| Kind::new(GATEWAY_GROUP, route.version, kind, plural);
    Some([
        kind("Gateway", "gateways"),
        Kind {
            is_namespaced: false,
            ..kind("GatewayClass", "gatewayclasses")
        },
    ])
}

pub const LISTENER_SET: Kind = Kind::new(GATEWAY_GROUP, "v1", "ListenerSet", "listenersets");

/// The namespace and name of the Gateway that a ListenerSet with this spec adds to.
pub fn gateway_of_listeners<'a>(spec: &'a Value, namespace: &'a str) -> Option<(&'a str, &'a str)> {
    let parent = &spec["parentRef"];
    Some((
        parent["namespace"].as_str().unwrap_or(namespace),
        parent["name"].as_str()?,
    ))
}

impl Plan {
    /// Whether a mesh acts on the route.
    pub(crate) fn has_service_parent(&self) -> bool {
        let mut parents = self.service.gateway_refs.iter();
        self.provider.is_gateway_api()
            && parents.any(|parent| parent.kind.as_deref() == Some("Service"))
    }
}

/// `gatewayRefs`, with their defaults filled in.
pub fn resolved_parents(plan: &Plan) -> Vec<GatewayRef> {
    let parents = plan.service.gateway_refs.iter();
    parents
        .map(|parent| resolved(parent, &plan.namespace))
        .collect()
}

pub(super) fn resolved(parent: &GatewayRef, namespace: &str) -> GatewayRef {
    let mut parent = with_defaults(parent);
    parent.namespace.get_or_insert_with(|| namespace.into());
    // Linkerd reports a Service's group so.
    parent.group = parent.group.map(|group| {
        if group == "core" {
            String::new()
        } else {
            group
        }
    });
    parent
}

impl GatewayRef {
    /// The kind and namespace, if this is a resolved reference to what has listeners. `gateway` is the
    /// kind of a Gateway.
    pub(crate) fn holder(&self, gateway: Kind) -> Option<(Kind, &str)> {
        let is_named = |kind: &Kind| {
            self.group.as_deref() == Some(kind.group) && self.kind.as_deref() == Some(kind.kind)
        };
        [gateway, LISTENER_SET]
            .into_iter()
            .find(is_named)
            .zip(self.namespace.as_deref())
    }

    /// Without the listener that it names.
    pub(super) fn whole(&self) -> Self {
        Self {
            section_name: None,
            port: None,
            ..self.clone()
        }
    }

    pub(super) fn shown(&self) -> String {
        let [kind, namespace] =
            [&self.kind, &self.namespace].map(|part| part.as_deref().unwrap_or_default());
        excerpt(&format!("{kind} {namespace}/{}", self.name), 200)
    }

    /// Those of the Gateway with this spec that the reference names.
    pub(super) fn listeners<'a>(&self, spec: &'a Value) -> Vec<&'a Value> {
        let is_named = |listener: &&Value| {
            self.section_name
                .iter()
                .all(|name| listener["name"] == *name)
                && self.port.iter().all(|port| listener["port"] == *port)
        };
        items(&spec["listeners"]).iter().filter(is_named).collect()
    }
}

/// A gateway says nothing of a route whose parent does not exist. It does report the rest, so that
/// is foreseen only until the route is written.
pub(super) fn obstacle(inspection: &Inspection) -> Option<RouteStatus> {
    let plan = inspection.plan;
    let field = if plan.own_routes.is_empty() {
        "spec.service.gatewayRefs"
    } else {
        "the route's parentRefs"
    };
    let mut parents = resolved_parents(plan)
        .into_iter()
        .zip(&inspection.environment.parents);
    parents.find_map(|(reference, parent)| match (parent, inspection.progress) {
        (Parent::Missing, _) => Some(RouteStatus::new(
            RouteReason::MissingParent,
            format!(
                "{} does not exist; create it, or correct {field}",
                reference.shown()
            ),
        )),
        (Parent::Found { spec, .. }, Progress::Planned)
            if !items(&spec["listeners"]).is_empty() =>
        {
            refusal_by_listeners(plan, &reference, spec)
        }
        _ => None,
    })
}

fn refusal_by_listeners(plan: &Plan, reference: &GatewayRef, spec: &Value) -> Option<RouteStatus> {
    let lacks = |reason, what: &str| {
        Some(RouteStatus::new(
            reason,
            format!("{} has no listener {what}", reference.shown()),
        ))
    };
    let mut listeners = reference.listeners(spec);
    if listeners.is_empty() {
        return lacks(
            RouteReason::MissingParent,
            "with that sectionName and port; correct spec.service.gatewayRefs",
        );
    }
    let is_nearby = reference.namespace.as_ref() == Some(&plan.namespace);
    listeners.retain(|listener| {
        let allowed = listener["allowedRoutes"]["namespaces"]["from"].as_str();
        is_nearby || allowed.is_some_and(|from| from != "Same")
    });
    if listeners.is_empty() {
        return lacks(
            RouteReason::Refused,
            "that takes routes from other namespaces; set its allowedRoutes",
        );
    }
    let hosts = &plan.service.hosts;
    listeners.retain(|listener| match listener["hostname"].as_str() {
        Some(own) => {
            hosts.is_empty()
                || hosts
                    .iter()
                    .any(|host| covers(own, host) || covers(host, own))
        }
        None => true,
    });
    if listeners.is_empty() {
        lacks(
            RouteReason::Refused,
            "for any of spec.service.hosts; correct them, or its hostname",
        )
    } else {
        None
    }
}

fn covers(pattern: &str, host: &str) -> bool {
    pattern == host
        || pattern
            .strip_prefix('*')
            .is_some_and(|domain| host.ends_with(domain))
}

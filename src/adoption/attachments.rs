//! Settings that a gateway or mesh finds by the name of the user's Service, or on that Service. A route
//! leads to the two sides' Services, which would go without them.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::give_back;
use crate::api::{GATEWAY_GROUP, Loss, LossReason};
use crate::json::items;
use crate::object::{Kind, Object, PRIMARY_SUFFIX};
use crate::plan::{Plan, Provider};
use crate::router::DESTINATION_RULE;
use crate::workload::OWNER_LABEL;

const SERVICE_PROFILE: Kind = Kind::new(
    "linkerd.io",
    "v1alpha2",
    "ServiceProfile",
    "serviceprofiles",
);
const NO_TLS: &str = "the gateway would not speak TLS to them";
const NO_SETTINGS: &str = "its settings would not apply to them";

/// Each kind, and what becomes of the sides without it. A cluster may serve only one of two versions.
#[rustfmt::skip]
const ATTACHING: [(Kind, &str); 10] = [
    (Kind::new(GATEWAY_GROUP, "v1", "BackendTLSPolicy", "backendtlspolicies"), NO_TLS),
    (Kind::new(GATEWAY_GROUP, "v1alpha3", "BackendTLSPolicy", "backendtlspolicies"), NO_TLS),
    (Kind::new("networking.gke.io", "v1", "HealthCheckPolicy", "healthcheckpolicies"), "the load balancer would probe them at / and may find them down"),
    (Kind::new("networking.gke.io", "v1", "GCPBackendPolicy", "gcpbackendpolicies"), NO_SETTINGS),
    (Kind::new("gateway.k8s.aws", "v1", "TargetGroupConfiguration", "targetgroupconfigurations"), NO_SETTINGS),
    (Kind::new("gateway.k8s.aws", "v1beta1", "TargetGroupConfiguration", "targetgroupconfigurations"), NO_SETTINGS),
    (Kind::new("gateway.kgateway.dev", "v1alpha1", "BackendConfigPolicy", "backendconfigpolicies"), NO_SETTINGS),
    (Kind::new("gateway.nginx.org", "v1alpha1", "UpstreamSettingsPolicy", "upstreamsettingspolicies"), NO_SETTINGS),
    (DESTINATION_RULE, "its trafficPolicy would not apply to them"),
    (SERVICE_PROFILE, ""),
];

/// How the labels and annotations begin that tell a proxy how to call a Service. Others, such as those
/// for DNS names and load balancers, must stay on one Service.
const PROXY_SETTINGS: [&str; 15] = [
    "alb.ingress.kubernetes.io/",
    "balancer.linkerd.io/",
    "beta.cloud.google.com/backend-config",
    "cloud.google.com/app-protocols",
    "cloud.google.com/backend-config",
    "config.linkerd.io/",
    "gloo.solo.io/",
    "istio.io/ingress-use-waypoint",
    "istio.io/use-waypoint",
    "konghq.com/",
    "networking.istio.io/",
    "projectcontour.io/",
    "retry.linkerd.io/",
    "timeout.linkerd.io/",
    "traefik.ingress.kubernetes.io/service.",
];
/// Bounds what one object costs in memory. Gateway API allows no more.
const MAX_TARGETS: usize = 16;

/// Gives one side's Service the proxy settings of the user's `apex`. The Canary's own come first.
pub fn share_settings(side: &mut Object, apex: &Object, plan: &Plan) {
    let (apex, unmanaged) = (
        give_back(apex),
        plan.service.unmanaged_metadata.clone().unwrap_or_default(),
    );
    let share = |own: &mut BTreeMap<String, String>,
                 all: BTreeMap<String, String>,
                 unmanaged: &[String]| {
        for (key, value) in all {
            if PROXY_SETTINGS.iter().any(|start| key.starts_with(start))
                && !unmanaged.contains(&key)
            {
                own.entry(key).or_insert(value);
            }
        }
    };
    share(&mut side.labels, apex.labels, &unmanaged.labels);
    share(
        &mut side.annotations,
        apex.annotations,
        &unmanaged.annotations,
    );
}

pub fn kinds() -> impl Iterator<Item = Kind> {
    ATTACHING.iter().map(|(kind, _)| *kind)
}

/// The kinds that the Canary's router heeds.
pub fn kinds_for(plan: &Plan) -> impl Iterator<Item = Kind> {
    let (provider, has_service) = (plan.provider, plan.has_service);
    let is_in_mesh = plan.has_service_parent();
    // Serin gives both sides a DestinationRule with this policy.
    let has_own_policy = provider == Provider::Istio && plan.service.traffic_policy.is_some();
    kinds().filter(move |kind| {
        has_service
            && match *kind {
                DESTINATION_RULE => {
                    provider.is_gateway_api() || (provider == Provider::Istio && !has_own_policy)
                }
                SERVICE_PROFILE => is_in_mesh,
                _ => provider.is_gateway_api(),
            }
    })
}

/// What is kept of an object that names Services of its namespace.
#[derive(Debug, PartialEq)]
pub struct Attachment {
    kind: Kind,
    pub namespace: String,
    pub name: String,
    services: Box<[String]>,
}

/// Under which [`Attachment::of`] keeps the objects that name any of a Canary's Services.
pub fn topic(namespace: &str, apex: &str) -> String {
    format!("{namespace}/{apex}")
}

impl Attachment {
    /// With the topics to keep it under.
    pub fn of(kind: Kind, object: &DynamicObject) -> Option<(Vec<String>, Self)> {
        kinds().find(|known| *known == kind && !object.labels().contains_key(OWNER_LABEL))?;
        let (spec, namespace, name) =
            (&object.data["spec"], object.namespace()?, object.name_any());
        let services: Box<[String]> = match kind {
            DESTINATION_RULE if spec["trafficPolicy"].is_null() => return None,
            DESTINATION_RULE => [service_in(spec["host"].as_str()?, &namespace)?].into(),
            SERVICE_PROFILE => [service_in(&name, &namespace)?].into(),
            _ => {
                let single = [&spec["targetRef"], &spec["targetReference"]];
                let targets = items(&spec["targetRefs"]).iter().chain(single);
                targets.filter_map(service_of).take(MAX_TARGETS).collect()
            }
        };
        let topics = services.iter().flat_map(|name| {
            let apex = name
                .strip_suffix(PRIMARY_SUFFIX)
                .or(name.strip_suffix("-canary"));
            apex.into_iter().chain([name.as_str()])
        });
        let topics = Vec::from_iter(topics.map(|apex| topic(&namespace, apex)));
        Some((
            topics,
            Self {
                kind,
                namespace,
                name,
                services,
            },
        ))
        .filter(|(topics, _)| !topics.is_empty())
    }

    /// `bare` are the sides' Services that no object of its kind names.
    fn loss(&self, plan: &Plan, bare: &[String]) -> Option<Loss> {
        let (kind, name, apex, bare) = (self.kind.kind, &self.name, &plan.apex, bare.join(" and "));
        let (_, harm) = ATTACHING.iter().find(|(known, _)| *known == self.kind)?;
        let remedy = match self.kind {
            DESTINATION_RULE if plan.provider == Provider::Istio => {
                "copy it to spec.service.trafficPolicy"
            }
            _ => "add one like it for each",
        };
        let message = match self.kind {
            SERVICE_PROFILE => format!(
                "{kind} {name} makes Linkerd ignore the routes of Service {apex}, so no request would reach the canary; delete it"
            ),
            _ if bare.is_empty() => return None,
            _ => format!(
                "{kind} {name} names Service {apex}, and requests will go to {bare}, so {harm}; {remedy}"
            ),
        };
        Some(Loss::new(kind, name, LossReason::MissesSides, &message))
    }
}

fn service_of(target: &Value) -> Option<String> {
    let is_service = target["kind"].as_str().is_none_or(|kind| kind == "Service");
    Some(target["name"].as_str().filter(|_| is_service)?.into())
}

/// A host with a wildcard covers the sides too, and matches no Service's name.
fn service_in(host: &str, namespace: &str) -> Option<String> {
    let mut parts = host.split('.');
    let name = parts.next()?;
    parts
        .next()
        .is_none_or(|part| part == namespace)
        .then(|| name.into())
}

/// Those of `objects` that name the apex Service, while none of their kind names one of the sides.
pub fn losses(plan: &Plan, objects: &[&Attachment]) -> Vec<Loss> {
    let heeded = objects
        .iter()
        .filter(|it| kinds_for(plan).any(|kind| kind == it.kind));
    let mut losses = Vec::from_iter(
        heeded
            .filter(|it| it.services.contains(&plan.apex))
            .filter_map(|object| {
                let twins = objects.iter().filter(|other| other.kind == object.kind);
                let mut bare = vec![plan.primary_service(), plan.canary_service()];
                bare.retain(|side| !twins.clone().any(|twin| twin.services.contains(side)));
                object.loss(plan, &bare)
            }),
    );
    losses.sort_by(|a, b| a.object.cmp(&b.object));
    losses.dedup();
    losses
}

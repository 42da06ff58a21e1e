//! How requests reach a Rollout: its router and its Services.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::argo::{self, BlueGreen, GatewayPlugin, Istio, Nginx, TrafficRouting};
use super::findings::{Findings, Place};
use super::{Source, Surroundings};
use crate::adoption::service::selector;
use crate::api::{AnalysisMatch, HeaderMatch, ObjectRef, RouteKind, RouteRef};
use crate::json::{self, items};
use crate::object::Kind;
use crate::plan::Provider;

const GATEWAY_PLUGIN: &str = "argoproj-labs/gatewayAPI";
/// What a route of a VirtualService and `spec.service` have in common.
const ISTIO_FIELDS: [&str; 6] = [
    "match",
    "timeout",
    "retries",
    "headers",
    "rewrite",
    "corsPolicy",
];

pub struct Router {
    pub provider: Provider,
    /// Whether a weight is a share of the requests, and not of the pods.
    pub has_route: bool,
    /// The Service that clients call, and the one that Argo points at the new pods.
    pub apex: Option<String>,
    pub canary_service: Option<String>,
    pub ingress_ref: Option<ObjectRef>,
    pub route_ref: Option<ObjectRef>,
    pub route_refs: Vec<RouteRef>,
    /// More fields for `spec.service`.
    pub service: Value,
    /// The requests that reach the canary in every step.
    pub matches: Vec<AnalysisMatch>,
    /// The user's routes, as they are to be.
    pub objects: Vec<Value>,
}

pub struct Reading<'a> {
    pub around: Surroundings<'a>,
    pub pod_labels: &'a BTreeMap<String, String>,
    pub findings: &'a mut Findings,
}

impl Router {
    fn new(provider: Provider, apex: &Option<String>, canary_service: &Option<String>) -> Self {
        let (ingress_ref, route_ref, route_refs, matches, objects) = Default::default();
        let (apex, canary_service) = (apex.clone(), canary_service.clone());
        Self {
            provider,
            has_route: true,
            apex,
            canary_service,
            ingress_ref,
            route_ref,
            route_refs,
            service: json!({}),
            matches,
            objects,
        }
    }
}

impl<'a> Reading<'a> {
    pub fn blue_green(&mut self, given: &BlueGreen, place: &Place) -> Router {
        if given.active_service.is_none() {
            self.findings.left_over(
                place,
                "has no activeService; name the Service that clients call",
            );
        }
        Router::new(
            Provider::Kubernetes,
            &given.active_service,
            &given.preview_service,
        )
    }

    pub fn canary(&mut self, given: &argo::Canary, place: &Place) -> Router {
        let mut router = Router::new(
            Provider::Replicas,
            &given.stable_service,
            &given.canary_service,
        );
        if let Some(routing) = &given.traffic_routing {
            self.route(routing, &place.at("trafficRouting"), &mut router);
        }
        router.has_route = router.provider != Provider::Replicas;
        let is_argos = |name: &str| {
            [&given.stable_service, &given.canary_service]
                .iter()
                .any(|it| it.as_deref() == Some(name))
        };
        let shared = self
            .services()
            .into_iter()
            .map(Source::name)
            .filter(|name| !is_argos(name));
        let shared = shared
            .min_by_key(|name| *name != self.around.rollout().name())
            .map(String::from);
        if !router.has_route && given.stable_service.is_some() && given.traffic_routing.is_none() {
            self.findings.differs(&place.at("stableService"), "without a router, its clients reach the canary's pods too while a step has a weight");
        }
        router.apex = if router.has_route || given.traffic_routing.is_some() {
            router.apex.or(shared)
        } else {
            shared.or(router.apex)
        };
        router
    }

    /// Those that select the Rollout's pods.
    fn services(&self) -> Vec<&'a Source<'a>> {
        let selects = |it: &&Source| {
            let wanted = selector(&it.object["spec"]);
            !wanted.is_empty()
                && wanted
                    .iter()
                    .all(|(key, value)| self.pod_labels.get(key) == Some(value))
        };
        self.around
            .all("", "Service")
            .into_iter()
            .map(|(_, it)| it)
            .filter(selects)
            .collect()
    }

    fn route(&mut self, given: &TrafficRouting, place: &Place, router: &mut Router) {
        let mut chosen = Vec::new();
        if let Some(istio) = &given.istio {
            chosen.push(Provider::Istio);
            self.istio(istio, &place.at("istio"), router);
        }
        if let Some(nginx) = &given.nginx {
            chosen.push(Provider::Nginx);
            self.nginx(nginx, &place.at("nginx"), router);
        }
        if let Some(smi) = &given.smi {
            chosen.push(Provider::SmiV1alpha1);
            router.apex = smi.root_service.clone().or(router.apex.take());
            self.findings.differs(&place.at("smi"), "it writes a TrafficSplit of v1alpha1; set the provider linkerd, smi:v1alpha2 or smi:v1alpha3 for another");
        }
        if let Some(traefik) = &given.traefik {
            chosen.push(Provider::Traefik);
            let (old, new) = (
                &traefik.weighted_traefik_service_name,
                router.apex.as_deref().unwrap_or_default(),
            );
            self.findings.differs(&place.at("traefik"), format!("it writes the TraefikService {new}; point your IngressRoute at that in place of {old}"));
        }
        if let Some(apisix) = &given.apisix {
            chosen.push(Provider::Apisix);
            router.route_ref = Some(ObjectRef {
                api_version: "apisix.apache.org/v2".into(),
                kind: "ApisixRoute".into(),
                name: apisix.route.name.clone(),
            });
            self.findings.differs(
                &place.at("apisix"),
                "it writes an ApisixRoute beside yours; take the canary's backend out of yours",
            );
        }
        let mut lacking = Vec::from_iter(
            [
                ("alb", &given.alb),
                ("ambassador", &given.ambassador),
                ("appMesh", &given.app_mesh),
            ]
            .into_iter()
            .filter(|(_, it)| it.is_some())
            .map(|(name, _)| name.to_owned()),
        );
        for (name, settings) in &given.plugins {
            match GatewayPlugin::deserialize(settings)
                .ok()
                .filter(|_| name == GATEWAY_PLUGIN)
            {
                Some(plugin) => {
                    chosen.push(Provider::GatewayApiV1);
                    self.gateway(plugin, &place.at("plugins"), router);
                }
                None => lacking.push(format!("plugins.{name}")),
            }
        }
        for name in lacking {
            self.findings.left_over(&place.at(&name), "is a router that the import cannot carry over, so a weight is a share of the pods; put a Gateway API route in front and name it in routeRefs, or choose another provider");
        }
        if chosen.len() > 1 {
            self.findings.left_over(
                place,
                "has several routers, and a Canary has one; choose the one that faces the users",
            );
        }
        router.provider = chosen.first().copied().unwrap_or(Provider::Replicas);
    }

    fn nginx(&mut self, given: &Nginx, place: &Place, router: &mut Router) {
        let mut ingresses = given.stable_ingress.iter().chain(&given.stable_ingresses);
        router.ingress_ref = ingresses.next().map(|name| ObjectRef {
            api_version: "networking.k8s.io/v1".into(),
            kind: "Ingress".into(),
            name: name.clone(),
        });
        if ingresses.next().is_some() {
            self.findings.left_over(
                &place.at("stableIngresses"),
                "has several, and only the first is split; move their rules into one Ingress",
            );
        }
        if let Some(prefix) = given
            .annotation_prefix
            .as_ref()
            .filter(|it| *it != "nginx.ingress.kubernetes.io")
        {
            self.findings.differs(
                &place.at("annotationPrefix"),
                format!(
                    "it is a flag of the controller; pass --ingress-annotations-prefix={prefix}"
                ),
            );
        }
        let annotations = given
            .additional_ingress_annotations
            .iter()
            .chain(&given.canary_ingress_annotations);
        let mut annotations = BTreeMap::from_iter(
            annotations.map(|(key, value)| (key.rsplit('/').next().unwrap_or(key), value.text())),
        );
        let entry = |name: String, condition| AnalysisMatch {
            headers: [(name, condition)].into(),
            ..AnalysisMatch::default()
        };
        if let Some(header) = annotations.remove("canary-by-header") {
            let (exact, regex) = (
                annotations.remove("canary-by-header-value"),
                annotations.remove("canary-by-header-pattern"),
            );
            let regex = regex.filter(|_| exact.is_none());
            let exact = exact.or(regex.is_none().then(|| "always".into()));
            router.matches.push(entry(
                header,
                HeaderMatch {
                    exact,
                    regex,
                    ..HeaderMatch::default()
                },
            ));
        }
        let by_cookie = annotations.remove("canary-by-cookie");
        router.matches.extend(by_cookie.map(|name| {
            entry(
                "cookie".into(),
                HeaderMatch {
                    exact: Some(name),
                    ..HeaderMatch::default()
                },
            )
        }));
        for key in annotations.keys() {
            self.findings.left_over(place, format!("gives the canary's Ingress the annotation {key}; put it on your own Ingress, which Serin copies"));
        }
    }

    fn istio(&mut self, given: &Istio, place: &Place, router: &mut Router) {
        let (mut hosts, mut gateways, mut first) =
            (BTreeSet::new(), BTreeSet::new(), None::<&Value>);
        for named in given.virtual_service.iter().chain(&given.virtual_services) {
            if !named.tls_routes.is_empty() || !named.tcp_routes.is_empty() {
                self.findings.left_over(place, "splits TLS or TCP routes too, and Serin's VirtualService has one route; keep those in a VirtualService of yours, to the apex Service");
            }
            let Some((own, source)) =
                self.around
                    .find("networking.istio.io", "VirtualService", &named.name)
            else {
                self.findings.left_over(place, format!("VirtualService {} is not among the files, and Serin's needs its hosts and gateways; give its file too", named.name));
                continue;
            };
            let spec = &source.object["spec"];
            let mut routes = items(&spec["http"]);
            while let [route, rest @ ..] = routes
                && let Some(matches) = requests_for_canary(route, router)
            {
                router.matches.extend(matches);
                routes = rest;
            }

            let is_split = |route: &&Value| items(&route["route"]).len() > 1;
            let route = routes
                .iter()
                .find(is_split)
                .or(routes.first())
                .unwrap_or(&Value::Null);
            let shared = *first.get_or_insert(route);
            let is_known = |key: &String| {
                ISTIO_FIELDS.contains(&key.as_str()) || ["name", "route"].contains(&key.as_str())
            };
            let is_plain = route
                .as_object()
                .is_some_and(|fields| fields.keys().all(is_known));
            if routes.len() > 1
                || !is_plain
                || ISTIO_FIELDS
                    .iter()
                    .any(|field| route[field] != shared[field])
            {
                self.findings.left_over(&own.at("spec.http"), "says more than the one route that Serin generates; keep it, and have it delegate to Serin's, with service.delegation");
            }
            hosts.extend(items(&spec["hosts"]).iter().filter_map(Value::as_str));
            gateways.extend(
                items(&spec["gateways"])
                    .iter()
                    .filter_map(Value::as_str)
                    .chain(spec["gateways"].is_null().then_some("mesh")),
            );
            self.findings.differs(place, format!("it generates the VirtualService; delete {} once the Canary is initialized, unless Serin's has its name", named.name));
        }
        let route = first.unwrap_or(&Value::Null);
        router.service = ISTIO_FIELDS
            .iter()
            .map(|field| (*field, route[field].clone()))
            .chain([("hosts", json!(hosts)), ("gateways", json!(gateways))])
            .collect();
        if given.destination_rule.is_some() {
            let host = route["route"][0]["destination"]["host"]
                .as_str()
                .and_then(|host| host.split('.').next());
            router.apex = host.map(String::from).or(router.apex.take());
            self.findings.differs(&place.at("destinationRule"), "each side has a Service and no subset; move the rule's trafficPolicy to service.trafficPolicy");
        }
    }

    fn gateway(&mut self, plugin: GatewayPlugin, place: &Place, router: &mut Router) {
        let own = self.around.rollout().namespace();
        if plugin
            .namespace
            .as_deref()
            .zip(own)
            .is_some_and(|(other, own)| other != own)
        {
            self.findings.left_over(
                place,
                "names routes in another namespace; move them to the Canary's",
            );
        }
        for key in plugin.others.keys().filter(|key| key.contains("Route")) {
            self.findings.left_over(
                place,
                format!("has {key}; list each HTTPRoute or GRPCRoute in routeRefs"),
            );
        }
        let of = |kind, one: Option<String>, more: Vec<argo::Named>| {
            one.into_iter()
                .chain(more.into_iter().map(|it| it.name))
                .map(move |name| RouteRef { kind, name })
        };
        router.route_refs = of(RouteKind::Http, plugin.http_route, plugin.http_routes)
            .chain(of(RouteKind::Grpc, plugin.grpc_route, plugin.grpc_routes))
            .collect();
        for RouteRef { kind, name } in &router.route_refs {
            let resource = Kind::from(*kind);
            match self.around.find(resource.group, resource.kind, name) {
                Some((_, route)) => router.objects.push(without_canary(route.object, router)),
                None => self.findings.advice(
                    place,
                    format!(
                        "{kind} {name} is not among the files; take the canary's backend out of it"
                    ),
                ),
            }
        }
    }

    /// `spec.service`, for the Service that clients call.
    pub fn service(&mut self, router: &Router, template: &Value) -> Option<Value> {
        let place = self.around.place().at("spec.strategy");
        let Some(apex) = &router.apex else {
            self.findings.advice(&place, "no Service among the files selects its pods, so the Canary has no spec.service; any that does reaches both sides, by their pods");
            return None;
        };
        let port = match self.around.find("", "Service", apex) {
            Some((_, service)) => service.object["spec"]["ports"][0].clone(),
            None => {
                let mut ports = items(&template["spec"]["containers"])
                    .iter()
                    .flat_map(|it| items(&it["ports"]));
                let port = ports
                    .next()
                    .map_or(json!(80), |it| it["containerPort"].clone());
                self.findings.advice(&place, format!("Service {apex} is not among the files, so its port is taken to be {port}; give its file too"));
                json!({ "port": port })
            }
        };

        let mut service = json!({ "port": port["port"], "portName": port["name"], "targetPort": port["targetPort"], "appProtocol": port["appProtocol"] });
        json_patch::merge(&mut service, &router.service);
        Some(json::without(service, Value::is_null))
    }
}

/// The stable Service takes the share that Argo divided.
fn without_canary(route: &Value, router: &Router) -> Value {
    let mut route = super::workload::as_manifest(route);
    let rules = route
        .pointer_mut("/spec/rules")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for backends in rules.filter_map(|rule| rule.get_mut("backendRefs")?.as_array_mut()) {
        backends.retain(|to| to["name"].as_str() != router.canary_service.as_deref());
        if let [only] = &mut backends[..] {
            json::set(only, "weight", Value::Null);
        }
    }
    route
}

/// The conditions of a VirtualService's route, if all that it does is send requests to the canary's Service.
fn requests_for_canary(route: &Value, router: &Router) -> Option<Vec<AnalysisMatch>> {
    let [only] = items(&route["route"]) else {
        return None;
    };
    let service = only["destination"]["host"].as_str()?.split('.').next();
    let matches = Vec::deserialize(&route["match"]).ok()?;
    let is_plain = |key: &String| ["name", "match", "route"].contains(&key.as_str());
    let is_whole = json::without(json!(matches), Value::is_null) == route["match"];
    (service == router.canary_service.as_deref()
        && is_whole
        && route.as_object()?.keys().all(is_plain))
    .then_some(matches)
}

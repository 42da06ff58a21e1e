//! The Canary that fits an app, for `serin init`.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{give_back, service};
use crate::api::{RouteKind, TargetKind};
use crate::json::{self, items};
use crate::object::{Kind, Object};
use crate::plan::Provider;
use crate::workload::{OWNER_LABEL, Workload};

const INGRESS: Kind = Kind::new("networking.k8s.io", "v1", "Ingress", "ingresses");
const VIRTUAL_SERVICE: Kind = Kind::new(
    "networking.istio.io",
    "v1beta1",
    "VirtualService",
    "virtualservices",
);

/// The kinds that tell how an app is reached and scaled.
pub fn kinds() -> [Kind; 7] {
    [
        Kind::SERVICE,
        RouteKind::Http.into(),
        RouteKind::Grpc.into(),
        INGRESS,
        VIRTUAL_SERVICE,
        Kind::SCALED_OBJECT,
        Kind::AUTOSCALER,
    ]
}

/// A workload and what is around it in its namespace.
pub struct Setting<'a> {
    pub kind: TargetKind,
    pub target: &'a DynamicObject,
    pub pods: &'a Workload,
    pub objects: Vec<Object>,
    /// The controller's `--mesh-provider`.
    pub default_provider: Option<Provider>,
}

pub struct Proposal {
    /// The fields of the spec, in the order in which a person reads them.
    pub spec: Vec<(&'static str, Value)>,
    /// What its user has to see to, as sentences.
    pub advice: Vec<String>,
}

/// How requests reach the apex Service.
struct Way {
    provider: Provider,
    /// A field of the spec that names the user's routes.
    reference: Option<(&'static str, Value)>,
    /// More fields for `spec.service`.
    service: Value,
}

impl Way {
    fn by(provider: Provider) -> Self {
        Self {
            provider,
            reference: None,
            service: json!({}),
        }
    }
}

fn backends(route: &Object) -> impl Iterator<Item = &Value> {
    items(&route.spec["rules"])
        .iter()
        .flat_map(|rule| items(&rule["backendRefs"]))
}

impl Setting<'_> {
    fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.objects
            .iter()
            .filter(move |object| object.kind == kind && !object.labels.contains_key(OWNER_LABEL))
    }

    fn is_backend(&self, to: &Value, service: &str) -> bool {
        let is_nearby = to["namespace"]
            .as_str()
            .is_none_or(|it| Some(it) == self.target.metadata.namespace.as_deref());
        to["name"] == service
            && is_nearby
            && to["kind"].as_str().is_none_or(|kind| kind == "Service")
    }

    fn routes_to<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a Object> {
        let routes = [RouteKind::Http, RouteKind::Grpc]
            .into_iter()
            .flat_map(|kind| self.all(kind.into()));
        routes.filter(move |route| backends(route).any(|to| self.is_backend(to, service)))
    }

    fn way_to(&self, service: &str) -> Option<Way> {
        let own = Vec::from_iter(
            self.routes_to(service)
                .map(|it| json!({ "kind": it.kind.kind, "name": it.name })),
        );
        if !own.is_empty() {
            return Some(Way {
                reference: Some(("routeRefs", own.into())),
                ..Way::by(Provider::GatewayApiV1)
            });
        }
        let is_host =
            |host: &Value| host.as_str().and_then(|host| host.split('.').next()) == Some(service);
        let mesh_route = self.all(VIRTUAL_SERVICE).find(|route| {
            let mut destinations = items(&route.spec["http"])
                .iter()
                .flat_map(|rule| items(&rule["route"]));
            destinations.any(|to| is_host(&to["destination"]["host"]))
        });
        if let Some(Object { spec, .. }) = mesh_route {
            return Some(Way {
                service: json!({ "hosts": spec["hosts"], "gateways": spec["gateways"] }),
                ..Way::by(Provider::Istio)
            });
        }
        self.all(INGRESS).find_map(|ingress| {
            let mut paths = items(&ingress.spec["rules"]).iter().flat_map(|rule| items(&rule["http"]["paths"]));
            paths.find(|path| path["backend"]["service"]["name"] == service)?;
            let class = ingress.spec["ingressClassName"].as_str().or(ingress.annotations.get("kubernetes.io/ingress.class").map(String::as_str));
            let is_its = |provider: &Provider| class.map_or(self.default_provider == Some(*provider), |class| class.contains(&provider.to_string()));
            let reference = json!({ "apiVersion": INGRESS.api_version(), "kind": INGRESS.kind, "name": ingress.name });
            let provider = [Provider::Nginx, Provider::Skipper].into_iter().find(is_its)?;
            Some(Way { reference: Some(("ingressRef", reference)), ..Way::by(provider) })
        })
    }

    /// Of several Services, the one that a route leads to, or else the one that has the workload's name.
    fn apex(&self) -> Option<Object> {
        let primary = self.pods.as_primary();
        let services = self.all(Kind::SERVICE).map(give_back);
        let own = services.filter(|it| {
            service::selects(&it.spec, self.pods) || service::selects(&it.spec, &primary)
        });
        let callable = own.filter(|it| items(&it.spec["ports"]).iter().any(is_tcp));
        callable.min_by_key(|it| {
            (
                self.way_to(&it.name).is_none(),
                it.spec["clusterIP"] == "None",
                it.name != self.target.name_any(),
            )
        })
    }

    fn service(&self, apex: &Object) -> Value {
        let is_routed = |port: &Value| {
            let mut all = self.routes_to(&apex.name).flat_map(backends);
            all.any(|to| self.is_backend(to, &apex.name) && to["port"] == port["port"])
        };
        let mut ports = items(&apex.spec["ports"]).to_vec();
        ports.sort_by_key(|port| (!is_tcp(port), !is_routed(port)));
        for port in &mut ports {
            json::set(port, "nodePort", Value::Null);
            if is_tcp(port) {
                json::set(port, "protocol", Value::Null);
            }
        }
        let mut ports = ports.into_iter();
        let main = ports.next().unwrap_or_default();
        let others = Vec::from_iter(ports);
        json!({
            "name": (apex.name != self.target.name_any()).then_some(&apex.name),
            "port": main["port"],
            "portName": main["name"],
            "targetPort": main["targetPort"],
            "appProtocol": main["appProtocol"],
            "ports": (!others.is_empty()).then_some(others),
        })
    }

    /// KEDA makes an autoscaler of its own for each ScaledObject, so those come first.
    fn autoscaler(&self) -> Option<&Object> {
        let mut scalers = [Kind::SCALED_OBJECT, Kind::AUTOSCALER]
            .into_iter()
            .flat_map(|kind| self.all(kind));
        scalers.find(|scaler| {
            let scaled = &scaler.spec["scaleTargetRef"];
            scaled["name"] == self.target.name_any()
                && scaled["kind"].as_str().unwrap_or("Deployment") == self.kind.to_string()
        })
    }

    fn way_without_route(&self) -> Way {
        let is_mesh = |provider: &Provider| {
            matches!(provider, Provider::Kuma | Provider::Linkerd | Provider::Osm)
        };
        Way::by(match self.kind {
            TargetKind::KnativeService => Provider::Knative,
            _ if let Some(mesh) = self
                .default_provider
                .filter(is_mesh)
                .filter(|_| self.apex().is_some()) =>
            {
                mesh
            }
            TargetKind::DaemonSet => Provider::Kubernetes,
            _ => Provider::Replicas,
        })
    }

    /// The error says why no Canary fits.
    pub fn propose(&self) -> Result<Proposal, String> {
        let (resource, name) = (Kind::from(self.kind), self.target.name_any());
        let apex = self.apex();
        let way = (apex.as_ref().and_then(|apex| self.way_to(&apex.name)))
            .unwrap_or_else(|| self.way_without_route());
        if apex.is_none() && way.provider == Provider::Kubernetes {
            return Err(format!(
                "no Service selects the pods of {} {name}, and it has no replicas to share out; create a Service for it",
                self.kind
            ));
        }
        let mut spec = vec![
            ("provider", json!(way.provider)),
            (
                "targetRef",
                json!({ "apiVersion": resource.api_version(), "kind": resource.kind, "name": name }),
            ),
        ];
        let scaler = self.autoscaler().filter(|_| self.kind.has_replicas());
        spec.extend(scaler.map(|it| ("autoscalerRef", json!({ "apiVersion": it.kind.api_version(), "kind": it.kind.kind, "name": it.name }))));
        spec.extend(way.reference);
        spec.extend(apex.as_ref().map(|apex| {
            let mut service = self.service(apex);
            json_patch::merge(&mut service, &way.service);
            ("service", json::without(service, Value::is_null))
        }));
        let takes_requests = apex.is_some() || way.provider == Provider::Knative;
        spec.extend([
            ("analysis", analysis(way.provider, takes_requests)),
            ("revertOnDeletion", true.into()),
        ]);
        Ok(Proposal {
            spec,
            advice: self.advice(way.provider, apex.as_ref(), takes_requests),
        })
    }

    fn advice(
        &self,
        provider: Provider,
        apex: Option<&Object>,
        takes_requests: bool,
    ) -> Vec<String> {
        let mut advice = Vec::new();
        if !takes_requests {
            advice.push("The app has no Service, so Serin has no requests to judge. Until you add a MetricTemplate or a webhook, any revision whose pods get ready is promoted.".into());
        } else if matches!(
            provider,
            Provider::GatewayApiV1 | Provider::Kubernetes | Provider::Replicas
        ) {
            advice.push("The two metrics read the app's histogram http_request_duration_seconds from Prometheus, or else the counters of its Gateway. Run `serin check --cluster` to see whether they have data.".into());
        }
        if let Some(apex) = apex.filter(|_| self.kind.is_copied()) {
            let primary = self.pods.selector.of_primary();
            advice.push(format!(
                "If Git or Helm applies Service {}, change its selector there to {}: {} once this Canary is Initialized.",
                apex.name, primary.key, primary.value
            ));
        }
        advice
    }
}

fn is_tcp(port: &Value) -> bool {
    port["protocol"]
        .as_str()
        .is_none_or(|protocol| protocol == "TCP")
}

fn analysis(provider: Provider, takes_requests: bool) -> Value {
    let mut analysis = match provider {
        Provider::Kubernetes => json!({ "iterations": 5 }),
        Provider::Replicas => json!({ "stepWeights": [25, 50] }),
        _ => json!({ "stepWeights": [10, 25, 50] }),
    };
    let metrics = takes_requests.then(|| {
        json!([
            { "name": "request-success-rate", "thresholdRange": { "min": 99 } },
            { "name": "request-duration", "thresholdRange": { "max": 500 } },
        ])
    });
    json_patch::merge(
        &mut analysis,
        &json!({ "interval": "1m", "threshold": 3, "metrics": metrics }),
    );
    analysis
}

//! The Canary that fits an app, for `serin init`.

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{give_back, service};
use crate::api::{RouteKind, TargetKind};
use crate::json::{self, items};
use crate::object::{Kind, Object};
use crate::plan::{self, GrpcStatus, Plan, Provider, Settings, SpecError};
use crate::workload::{ConfigRef, PodTemplate};
use crate::workload::{OWNER_LABEL, Workload};

pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";
/// Fewer could not show that 99% succeed.
const MIN_REQUESTS: u64 = 100;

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
    pub objects: &'a [Object],
    /// The controller's `--mesh-provider`.
    pub default_provider: Option<Provider>,
    /// Whether a Deployment is to be released in place.
    pub is_held: bool,
}

#[derive(Clone)]
pub struct Proposal {
    /// The fields of the spec, in the order in which a person reads them.
    pub spec: Vec<(&'static str, Value)>,
    /// What its user has to see to, as sentences.
    pub advice: Vec<String>,
}

impl Proposal {
    pub fn plan(
        &self,
        namespace: &str,
        name: &str,
        settings: &Settings,
    ) -> Result<Plan, SpecError> {
        let spec = plan::decode_spec(&self.spec.iter().cloned().collect())?;
        Plan::new(namespace, name, &spec, settings)
    }

    /// The same with more fields in its analysis.
    pub fn with(&self, fields: &Value) -> Self {
        let mut changed = self.clone();
        let analysis = changed
            .spec
            .iter_mut()
            .filter(|(key, _)| *key == "analysis");
        analysis.for_each(|(_, analysis)| json_patch::merge(analysis, fields));
        changed
    }

    /// Adds a watch after the promotion, if there is something to watch.
    pub fn add_watch(&mut self, namespace: &str, name: &str, settings: &Settings) {
        let watched = |on_failure| {
            self.with(&json!({ "afterPromotion": { "duration": "30m", "onFailure": on_failure } }))
        };
        if let Ok(plan) = watched("undo").plan(namespace, name, settings) {
            *self = watched(plan.sides().undo_obstacle().map_or("undo", |_| "alert"));
        }
    }

    /// Adds each check of requests that can work for the app.
    pub fn add_checks(
        &mut self,
        namespace: &str,
        name: &str,
        settings: &Settings,
    ) -> Result<(), SpecError> {
        let bare = self.plan(namespace, name, settings)?;
        if !bare.has_service && bare.provider != Provider::Knative {
            return Ok(());
        }
        let mut add = |fields: Value| {
            let changed = self.with(&fields);
            let plan = changed.plan(namespace, name, settings).ok()?;
            let counters = plan.counters?;
            // The primary's requests must not pass for the canary's.
            let is_apart = counters.sources.iter().all(|sides| sides.primary.is_some());
            (is_apart || counters.min_requests.is_none()).then(|| *self = changed)?;
            Some(counters.grpc_status)
        };
        let rate = json!({ "name": "request-success-rate", "thresholdRange": { "min": 99 } });
        let duration = json!({ "name": "request-duration", "thresholdRange": { "max": 500 } });
        let grpc_status = add(json!({ "metrics": [duration] }));
        let is_blind = bare.serves_grpc() && grpc_status != Some(GrpcStatus::Known);
        let has_errors = if is_blind {
            !bare.sides().is_in_place()
                && add(json!({ "metrics": null, "counters": grpc_counters(&bare) })).is_some()
        } else {
            add(json!({ "metrics": [rate, duration] })).is_some()
        };
        let is_counted = add(json!({ "minRequests": MIN_REQUESTS })).is_some();
        let is_guarded = has_errors && add(json!({ "guard": {} })).is_some();

        let reads_pods = matches!(
            bare.provider,
            Provider::GatewayApiV1 | Provider::Kubernetes | Provider::Replicas
        );
        let checks = [
            (!is_blind && !has_errors, "The built-in metrics cannot tell this app's canary from its primary. Until you add a MetricTemplate or a webhook, any revision whose pods get ready is promoted.".into()),
            (is_blind && has_errors, "Calls are counted in the app's grpc_server_handled_total, because its router's series may not tell a failed gRPC call from a good one. Run `serin check --cluster` to see whether it has data.".into()),
            (is_blind && !is_guarded, "No check here sees a failed gRPC call. Add a MetricTemplate for that.".into()),
            (!is_blind && has_errors && reads_pods, "The checks read the counters of the app's Gateway from Prometheus, and its histogram http_request_duration_seconds. Run `serin check --cluster` to see whether they have data.".into()),
            (is_counted, format!("Each step waits for {MIN_REQUESTS} requests to the canary. If the app has too few users for that, lower minRequests or send it load.")),
        ];
        self.advice.splice(
            ..0,
            checks
                .into_iter()
                .filter_map(|(applies, text)| applies.then_some(text)),
        );
        Ok(())
    }
}

/// The series of the gRPC libraries' Prometheus interceptors.
fn grpc_counters(plan: &Plan) -> Value {
    let suffix = if plan.target_kind == TargetKind::DaemonSet {
        "-[^-]+"
    } else {
        "-[^-]+-[^-]+"
    };
    let calls = r#"grpc_server_handled_total{namespace="{{ namespace }}", pod=~"{{ workload }}"#
        .to_owned()
        + suffix
        + r#"", grpc_service!="grpc.health.v1.Health""#;
    let failed = "Canceled|Unknown|DeadlineExceeded|Unimplemented|Internal|Unavailable|DataLoss";
    json!({ "requests": format!("{calls}}}"), "errors": format!(r#"{calls}, grpc_code=~"{failed}"}}"#) })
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
        let way = apex
            .as_ref()
            .and_then(|apex| self.way_to(&apex.name))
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
        let scaler = self
            .autoscaler()
            .filter(|_| self.kind.sides().has_replicas() && !self.is_held);
        spec.extend(self.is_held.then(|| ("inPlace", true.into())));
        spec.extend(scaler.map(|it| ("autoscalerRef", json!({ "apiVersion": it.kind.api_version(), "kind": it.kind.kind, "name": it.name }))));
        spec.extend(way.reference);
        spec.extend(apex.as_ref().map(|apex| {
            let mut service = self.service(apex);
            json_patch::merge(&mut service, &way.service);
            ("service", json::without(service, Value::is_null))
        }));
        let takes_requests = apex.is_some() || way.provider == Provider::Knative;
        spec.push(("analysis", analysis(way.provider)));
        Ok(Proposal {
            spec,
            advice: self.advice(apex.as_ref(), takes_requests),
        })
    }

    fn advice(&self, apex: Option<&Object>, takes_requests: bool) -> Vec<String> {
        let mut advice = Vec::new();
        if !takes_requests {
            advice.push("The app has no Service, so Serin has no requests to judge. Until you add a MetricTemplate or a webhook, any revision whose pods get ready is promoted.".into());
        }
        if let Some(apex) = apex.filter(|_| self.kind.sides().copies_pods() && !self.is_held) {
            let primary = self.pods.selector.of_primary();
            advice.push(format!(
                "If Git or Helm applies Service {}, change its selector there to {}: {} once this Canary is Initialized.",
                apex.name, primary.key, primary.value
            ));
        }
        advice
    }
}

/// A config whose name ends in a hash of its content. Its tool deletes it with the next release, while
/// the pods of a Deployment that is released in place would still need it.
pub fn hashed_config(template: &PodTemplate) -> Option<ConfigRef> {
    let is_hash = |end: &str| {
        let is_kustomizes = end.len() == 10 && end.chars().all(|c| "2456789bcdfghkmt".contains(c));
        let is_hex = end.len() >= 6
            && end.chars().all(|c| c.is_ascii_hexdigit())
            && end.chars().any(|c| c.is_ascii_digit());
        is_kustomizes || is_hex
    };
    let mut configs = template.configs().into_keys();
    configs.find(|config| {
        config
            .name()
            .rsplit_once(['-', '.'])
            .is_some_and(|(_, end)| is_hash(end))
    })
}

fn is_tcp(port: &Value) -> bool {
    port["protocol"]
        .as_str()
        .is_none_or(|protocol| protocol == "TCP")
}

fn analysis(provider: Provider) -> Value {
    let mut analysis = match provider {
        Provider::Kubernetes => json!({ "iterations": 5 }),
        Provider::Replicas => json!({ "stepWeights": [25, 50] }),
        _ => json!({ "stepWeights": [10, 25, 50] }),
    };
    json_patch::merge(
        &mut analysis,
        &json!({ "interval": "1m", "threshold": 3, "fastRollback": true }),
    );
    analysis
}

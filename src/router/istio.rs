//! `istio`: a VirtualService with HTTP routes or a TCP route, and a DestinationRule for each side.

use serde::Serialize;
use serde_json::{Value, json};

use super::Measured;
use super::desired::Backend;
use super::rules::{self, Rule, SET_COOKIE};
use super::{Desired, Driver, Feature, Inspector, Kind, Object, Rendered, Support, other_fields};
use crate::api::{HeaderEdits, RouteMatch, ServiceSpec, non_empty};
use crate::json::without;
use crate::plan::{Plan, SpecError, duration};
use crate::query::builtin::{Latency, Series};
use crate::query::promql::Labels;
use crate::query::source::Source;

pub(super) const DRIVER: Driver = Driver {
    kinds: &[DESTINATION_RULE, VIRTUAL_SERVICE],
    source: None,
    check,
    render,
    inspector: Inspector::BLIND,
    series,
};

const GROUP: &str = "networking.istio.io";
const VIRTUAL_SERVICE: Kind = Kind::new(GROUP, "v1beta1", "VirtualService", "virtualservices");
pub(crate) const DESTINATION_RULE: Kind =
    Kind::new(GROUP, "v1beta1", "DestinationRule", "destinationrules");

/// The gateway that stands for all sidecars.
const MESH: &str = "mesh";
const TCP_FIELDS: &[&str] = &["hosts", "gateways", "delegation", "trafficPolicy", "match"];
const HTTP_FIELDS: &[&str] = &[
    "hosts",
    "gateways",
    "delegation",
    "trafficPolicy",
    "match",
    "timeout",
    "rewrite",
    "retries",
    "headers",
    "corsPolicy",
];
const HTTP_FEATURES: &[Feature] = &[
    Feature::Weights,
    Feature::HeaderMatch,
    Feature::QueryMatch,
    Feature::SourceMatch,
    Feature::PrefixMatch,
    Feature::WeightedMatch,
    Feature::Mirror,
    Feature::MirrorWeight,
    Feature::Affinity,
];
const TCP_CONDITIONS: &[&str] = &["port", "sourceLabels", "sourceNamespace", "gateways"];

fn is_tcp(service: &ServiceSpec) -> bool {
    non_empty(&service.app_protocol).is_some_and(|protocol| protocol.eq_ignore_ascii_case("tcp"))
}

fn check(service: &ServiceSpec) -> Result<Support, SpecError> {
    if service.delegation && !(service.hosts.is_empty() && service.gateways.is_empty()) {
        return Err(SpecError::new(
            "spec.service.delegation",
            "a delegate takes its hosts and gateways from its parent; remove hosts and gateways",
        ));
    }
    if is_tcp(service) {
        if service.delegation {
            return Err(SpecError::new(
                "spec.service.delegation",
                "Istio delegates only HTTP routes; remove delegation, or appProtocol: TCP",
            ));
        }
        let ignored = service
            .matches
            .iter()
            .flat_map(|entry| other_fields(entry, TCP_CONDITIONS));
        return Ok(Support {
            reads: TCP_FIELDS,
            ignored: ignored.map(|name| format!("match[].{name}")).collect(),
            ..Support::weights_only("an Istio TCP route")
        });
    }
    duration("spec.service.timeout", &service.timeout)?;
    if let Some(retries) = &service.retries {
        duration(
            "spec.service.retries.perTryTimeout",
            &retries.per_try_timeout,
        )?;
    }
    if let Some(cors) = &service.cors_policy {
        duration("spec.service.corsPolicy.maxAge", &cors.max_age)?;
    }
    let ignored = other_fields(&service.rewrite, &["uri", "authority"]);
    Ok(Support {
        route: "an Istio HTTP route",
        reads: HTTP_FIELDS,
        ignored: ignored
            .iter()
            .map(|name| format!("rewrite.{name}"))
            .collect(),
        features: HTTP_FEATURES,
        limits: rules::check_overlaps,
    })
}

fn render(desired: &Desired) -> Rendered {
    let policy = copied(&desired.plan.service.traffic_policy);
    let rules = desired.sides().into_iter().flatten().map(|side| {
        let spec = json!({ "host": side.service, "trafficPolicy": policy });
        Object::bare(DESTINATION_RULE, side.service, spec)
    });
    Rendered::of(rules.chain([desired.apex_object(VIRTUAL_SERVICE, virtual_service(desired))]))
}

fn virtual_service(desired: &Desired) -> Value {
    let (service, apex) = (&desired.plan.service, &desired.plan.apex);
    let mut hosts = service.hosts.clone();
    let mut gateways = service.gateways.clone();
    if !service.delegation {
        if !hosts.iter().any(|host| host == apex || host == "*") {
            hosts.push(apex.clone());
        }
        if gateways.is_empty() {
            gateways.push(MESH.into());
        }
    }
    json!({
        "hosts": hosts,
        "gateways": listed(gateways),
        "tcp": is_tcp(service).then(|| [tcp_route(desired)]),
        "http": (!is_tcp(service)).then(|| http_routes(desired)),
    })
}

fn http_routes(desired: &Desired) -> Vec<Value> {
    let mut rules = desired.rules();
    // Istio ignores the weight of a lone destination. This is the one that Flagger writes.
    if let [.., divided, others] = &mut rules[..]
        && let ([primary, _], [alone]) = (&divided.backends[..], &mut others.backends[..])
    {
        alone.weight = primary.weight;
    }
    rules
        .iter()
        .map(|rule| http_route(desired.plan, rule))
        .collect()
}

fn http_route(plan: &Plan, rule: &Rule) -> Value {
    let service = &plan.service;
    let mirror = plan.strategy.mirror.filter(|_| rule.mirrors);
    let rewrite = service.rewrite.as_ref().map(|rewrite| {
        json!({ "uri": non_empty(&rewrite.uri), "authority": non_empty(&rewrite.authority) })
    });
    json!({
        "match": listed(rules::narrowed(&service.matches, &rule.matches)),
        "rewrite": rewrite,
        "timeout": non_empty(&service.timeout),
        "retries": copied(&service.retries),
        "corsPolicy": copied(&service.cors_policy),
        "headers": with_cookie(service.headers.clone(), &rule.set_cookie),
        "route": destinations(service, &rule.backends),
        "mirror": mirror.map(|_| destination(service, &plan.canary_service())),
        "mirrorPercentage": mirror.and_then(|to| to.percent).map(|value| json!({ "value": value })),
    })
}

/// Envoy would take what is between two percent signs for a variable.
fn with_cookie(mut edits: Option<HeaderEdits>, cookie: &Option<String>) -> Option<HeaderEdits> {
    if let Some(cookie) = cookie {
        let response = edits
            .get_or_insert_default()
            .response
            .get_or_insert_default();
        response
            .add
            .insert(SET_COOKIE.into(), cookie.replace('%', "%%"));
    }
    edits
}

fn tcp_route(desired: &Desired) -> Value {
    let matches = desired.plan.service.matches.iter().map(|entry| RouteMatch {
        port: entry.port,
        source_labels: entry.source_labels.clone(),
        source_namespace: entry.source_namespace.clone(),
        gateways: entry.gateways.clone(),
        ..RouteMatch::default()
    });
    let route = destinations(&desired.plan.service, &desired.backends());
    json!({ "match": listed(matches.collect()), "route": route })
}

fn destinations(service: &ServiceSpec, backends: &[Backend]) -> Vec<Value> {
    let weighted = |to: &Backend| {
        json!({
            "destination": destination(service, &to.service),
            "weight": to.weight,
            "headers": with_cookie(None, &to.set_cookie),
        })
    };
    backends.iter().map(weighted).collect()
}

fn destination(service: &ServiceSpec, host: &str) -> Value {
    // A sidecar keeps the port that was called; a gateway must be told which of several to use.
    let via_gateway = service.delegation || service.gateways.first().is_some_and(|g| g != MESH);
    let has_several = service.port_discovery || !service.ports.is_empty();
    let port = (has_several && via_gateway).then(|| json!({ "number": service.port }));
    json!({ "host": host, "port": port })
}

/// A block that has the same shape in Istio, which refuses an empty text as a duration.
fn copied(block: &impl Serialize) -> Value {
    without(json!(block), |value| value == "")
}

fn listed<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}

pub(super) fn series(plan: &Plan, side: &Measured) -> Vec<Source> {
    // In ambient mode, a waypoint reports in place of the sidecar. An ingress gateway skips the
    // waypoint, so only the source reports its requests.
    let reported_by = |reporters| {
        let scope = Labels::default()
            .matching("reporter", reporters)
            .equal("destination_workload_namespace", &plan.namespace)
            .equal("destination_workload", &side.workload);
        source(if plan.sides().is_in_place() {
            scope.equal("destination_service_name", &side.service)
        } else {
            scope
        })
    };
    ["destination|waypoint", "source"].map(reported_by).into()
}

/// A request whose caller gave up has the code 0. A failed gRPC call has 200, and these statuses of
/// its own are the server's fault.
pub(super) fn source(scope: Labels) -> Source {
    let latency = Latency::BucketsMillis("istio_request_duration_milliseconds_bucket");
    let series = Series {
        failure: "5.*|499|0",
        ..Series::by_status(scope, "istio_requests_total", "response_code", latency)
    };
    let source = Source {
        has_grpc_status: true,
        ..series.into()
    };
    source.also_failing("grpc_response_status", super::grpc_status::SERVER_ERRORS)
}

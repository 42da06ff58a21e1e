//! The schemas and types against Flagger's API.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use serin::api::{self, AlertProviderSpec, CanarySpec, CanaryStatus, MetricTemplateSpec};
use serin::internals::digest_of_json;

use crate::support::{documents, yaml};

const EVERY_FIELD: &str = "tests/fixtures/flagger/every-field.yaml";

fn schema_of(kind: &str) -> Value {
    let crd = api::crds()
        .into_iter()
        .find(|crd| crd.spec.names.kind == kind);
    json!(crd.unwrap().spec.versions[0].schema)["openAPIV3Schema"].take()
}

/// Fails on a value that the API server would prune, or refuse for its type, enum or absence.
/// Collects the paths of the properties that the schema has and the value lacks.
fn conform(path: &str, value: &Value, schema: &Value, unused: &mut BTreeSet<String>) {
    let fits = match schema["type"].as_str() {
        Some("object") => value.is_object(),
        Some("array") => value.is_array(),
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64(),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        _ => schema["x-kubernetes-int-or-string"] == true,
    };
    let listed = schema["enum"]
        .as_array()
        .is_none_or(|all| all.contains(value));
    assert!(fits && listed, "{path}: {value} against {schema}");
    for name in schema["required"].as_array().into_iter().flatten() {
        assert!(
            value.get(name.as_str().unwrap()).is_some(),
            "{path} needs {name}"
        );
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    let lacking = properties.filter(|(name, _)| value.get(name).is_none());
    unused.extend(lacking.map(|(name, _)| format!("{path}.{name}")));
    for (name, member) in value.as_object().into_iter().flatten() {
        let inner = schema["properties"]
            .get(name)
            .unwrap_or(&schema["additionalProperties"]);
        conform(&format!("{path}.{name}"), member, inner, unused);
    }
    for item in value.as_array().into_iter().flatten() {
        conform(&format!("{path}[]"), item, &schema["items"], unused);
    }
}

/// The properties that `object` leaves out of one part, `spec` or `status`.
fn unused(kind: &str, object: &Value, part: &str) -> Vec<String> {
    let mut unused = BTreeSet::new();
    conform(
        part,
        &object[part],
        &schema_of(kind)["properties"][part],
        &mut unused,
    );
    unused.into_iter().collect()
}

#[test]
fn the_schemas_have_flaggers_fields_and_serins_own() {
    let added: Vec<_> = documents(EVERY_FIELD)
        .iter()
        .flat_map(|object| unused(object["kind"].as_str().unwrap(), object, "spec"))
        .collect();
    let expected = [
        "spec.analysis.afterPromotion",
        "spec.analysis.counters",
        "spec.analysis.drain",
        "spec.analysis.fastRollback",
        "spec.analysis.guard",
        "spec.analysis.metrics[].compare",
        "spec.analysis.metrics[].mode",
        "spec.analysis.metrics[].noDataDeadline",
        "spec.analysis.metrics[].onNoData",
        "spec.analysis.minRequests",
        "spec.analysis.noDataDeadline",
        "spec.analysis.steps",
        "spec.analysis.templateRef",
        "spec.analysis.webhooks[].deadline",
        "spec.analysis.webhooks[].jobRef",
        "spec.analysis.webhooks[].onDeadline",
        "spec.analysis.webhooks[].secretRef",
        "spec.failFast",
        "spec.inPlace",
        "spec.onUnschedulable",
        "spec.refresh",
        "spec.rolloutDeadline",
        "spec.routeRefs",
        "spec.service.ports",
        "spec.service.routeKind",
        "spec.provider.authentication",
        "spec.provider.ingestionLag",
        "spec.provider.jsonPath",
        "spec.provider.method",
        "spec.body",
    ];
    assert_eq!(added, expected);
}

#[test]
fn the_schema_takes_flaggers_status_and_recorded_canaries() {
    let added = unused("Canary", &documents(EVERY_FIELD)[0], "status");
    assert!(added.contains(&"status.endsBy".into()), "{added:?}");
    let canaries = documents("tests/fixtures/flagger/canaries.yaml");
    assert_eq!(canaries.len(), 26);
    for canary in canaries {
        unused("Canary", &canary, "spec");
    }
}

#[track_caller]
fn assert_survives<T: DeserializeOwned + Serialize>(written: &Value) {
    let read = json!(T::deserialize(written).unwrap());
    // The digest leaves out the nulls of unset fields.
    assert_eq!(digest_of_json(&read), digest_of_json(written), "{read:#}");
}

#[test]
fn the_types_lose_no_field() {
    let mut objects = documents(EVERY_FIELD);
    objects[0]["spec"]["failFast"] = true.into();
    objects[0]["status"]["attempt"] = 1.into();
    assert_survives::<CanarySpec>(&objects[0]["spec"]);
    assert_survives::<CanaryStatus>(&objects[0]["status"]);
    assert_survives::<MetricTemplateSpec>(&objects[1]["spec"]);
    assert_survives::<AlertProviderSpec>(&objects[2]["spec"]);
}

#[test]
fn the_enums_have_flaggers_values_and_serins_own() {
    let enums = "
        Canary.spec.provider: [apisix, appmesh, 'appmesh:v1beta2', contour, 'gatewayapi:v1',
          'gatewayapi:v1beta1', gloo, istio, knative, kubernetes, kuma, linkerd, nginx, osm, replicas, skipper,
          'smi:v1alpha1', 'smi:v1alpha2', 'smi:v1alpha3', traefik]
        Canary.spec.targetRef.kind: [DaemonSet, Deployment, Service, StatefulSet]
        Canary.spec.autoscalerRef.kind: [HorizontalPodAutoscaler, ScaledObject]
        Canary.spec.service.trafficDistribution: [PreferClose, PreferSameZone, PreferSameNode]
        Canary.spec.service.trafficPolicy.connectionPool.http.h2UpgradePolicy:
          [DEFAULT, DO_NOT_UPGRADE, UPGRADE]
        Canary.spec.service.trafficPolicy.loadBalancer.simple:
          [ROUND_ROBIN, LEAST_CONN, RANDOM, PASSTHROUGH, LEAST_REQUEST]
        Canary.spec.service.trafficPolicy.tls.mode: [DISABLE, SIMPLE, MUTUAL, ISTIO_MUTUAL]
        Canary.spec.analysis.alerts.severity: ['', info, warn, error]
        Canary.spec.analysis.webhooks.type: ['', confirm-rollout, pre-rollout, rollout,
          confirm-traffic-increase, confirm-promotion, post-rollout, rollback, event]
        Canary.spec.analysis.sessionAffinity.sameSite: [Strict, Lax, None]
        MetricTemplate.spec.provider.type: [prometheus, influxdb, datadog, externalmetrics,
          stackdriver, cloudwatch, newrelic, graphite, dynatrace, keptn, splunk, web]
        AlertProvider.spec.type: [slack, msteams, discord, rocket, gchat, generic]";
    for (path, values) in yaml(enums).as_object().unwrap() {
        let mut names = path.split('.');
        let root = schema_of(names.next().unwrap());
        let field = names.fold(&root, |schema, name| {
            &schema.get("items").unwrap_or(schema)["properties"][name]
        });
        assert_eq!(&field["enum"], values, "{path}");
    }
}

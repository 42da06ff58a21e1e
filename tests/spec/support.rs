use std::path::Path;

use serde_json::Value;
use serin::object::Object;
use serin::plan::{Plan, Settings, SpecError, decode_spec};
use serin::router::{self, Cookies, Rendered, Routing, Source, Surroundings};

const SMALLEST_SPEC: &str = "
    targetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
    service: {port: 80}
    analysis: {stepWeight: 50}";

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub fn documents(path: impl AsRef<Path>) -> Vec<Value> {
    serde_saphyr::from_multiple(&std::fs::read_to_string(path).unwrap()).unwrap()
}

/// Plans the smallest spec with `changes`, the members of a YAML flow map, merged into it.
pub fn try_plan_with(changes: &str, settings: &Settings) -> Result<Plan, SpecError> {
    let mut spec = yaml(SMALLEST_SPEC);
    merge(&mut spec, yaml(&format!("{{{changes}}}")));
    Plan::new("prod", "release", &decode_spec(&spec)?, settings)
}

pub fn try_plan(changes: &str) -> Result<Plan, SpecError> {
    try_plan_with(changes, &Settings::default())
}

pub fn plan(changes: &str) -> Plan {
    try_plan(changes).unwrap()
}

pub fn plan_of(canary: &Value) -> Result<Plan, SpecError> {
    let [namespace, name] = ["namespace", "name"].map(|key| canary["metadata"][key].as_str());
    let spec = decode_spec(&canary["spec"])?;
    Plan::new(
        namespace.unwrap(),
        name.unwrap(),
        &spec,
        &Settings::default(),
    )
}

/// The canary's value is `baaaaaaaaa`, and the primary's `caaaaaaaaa`.
pub fn cookies() -> Cookies {
    serde_json::from_value(yaml("{canary: 1, primary: 2}")).unwrap()
}

pub fn weights(plan: &Plan) -> Vec<u8> {
    plan.steps.iter().map(|step| step.id.weight).collect()
}

/// Of workloads that select on `app`, with the user's object that the plan names.
pub fn surroundings(plan: &Plan, source: Option<&Value>) -> Surroundings {
    let entries = |map: &Value| serde_json::from_value(map.clone()).unwrap_or_default();
    Surroundings {
        selector_key: "app".into(),
        primary_selector: [("app".into(), plan.primary_name())].into(),
        canary_selector: [("app".into(), plan.target.clone())].into(),
        annotations: [].into(),
        cookies: cookies(),
        source: source.map(|object| Source {
            labels: entries(&object["metadata"]["labels"]),
            annotations: entries(&object["metadata"]["annotations"]),
            spec: object["spec"].clone(),
        }),
    }
}

pub fn render(plan: &Plan, routing: Routing, source: Option<&Value>) -> Rendered {
    router::render(plan, routing, &surroundings(plan, source))
}

pub fn objects(plan: &Plan, routing: Routing) -> Vec<Object> {
    render(plan, routing, None).objects
}

// Each of these gives the changes that set some fields of one part of the spec.

pub fn analysis(fields: &str) -> String {
    format!("analysis: {{{fields}}}")
}

pub fn hook(fields: &str) -> String {
    analysis(&format!(
        "webhooks: [{{name: h, url: 'http://hook/', {fields}}}]"
    ))
}

pub fn metric(fields: &str) -> String {
    analysis(&format!("metrics: [{{{fields}}}]"))
}

pub fn istio(fields: &str) -> String {
    provider("istio", fields)
}

pub fn gateway(fields: &str) -> String {
    provider("gatewayapi:v1", fields)
}

/// With the reference that the provider cannot do without, to an object named `web`.
pub fn provider(name: &str, fields: &str) -> String {
    let reference = |field, kind| format!("{field}: {{apiVersion: v, kind: {kind}, name: web}}, ");
    let (source, parent) = match name {
        "nginx" | "skipper" => (reference("ingressRef", "Ingress"), ""),
        "apisix" => (reference("routeRef", "ApisixRoute"), ""),
        "knative" => (
            "targetRef: {apiVersion: serving.knative.dev/v1, kind: Service}, ".into(),
            "",
        ),
        "gatewayapi:v1" | "gatewayapi:v1beta1" => {
            (String::new(), "gatewayRefs: [{name: public}], ")
        }
        _ => (String::new(), ""),
    };
    format!("{source}provider: '{name}', service: {{{parent}{fields}}}")
}

fn merge(base: &mut Value, changes: Value) {
    match (base, changes) {
        (Value::Object(base), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(base.entry(key).or_insert(Value::Null), change);
            }
        }
        (base, changes) => *base = changes,
    }
}

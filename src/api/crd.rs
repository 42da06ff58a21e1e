//! The CustomResourceDefinitions: the derived schemas, with columns and admission rules.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceSubresourceStatus,
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use super::{
    AlertProvider, Canary, ClusterRolloutPolicy, MetricTemplate, RolloutPolicy, RolloutTemplate,
};

/// Name, type, JSON path and priority.
type Column = (&'static str, &'static str, &'static str, i32);

const ALWAYS: i32 = 0;
const WIDE: i32 = 1;

/// Times are strings: kubectl shows a `date` as an age, which is `<invalid>` in the future.
const CANARY_COLUMNS: &[Column] = &[
    ("Status", "string", ".status.phase", ALWAYS),
    ("Weight", "string", ".status.canaryWeight", ALWAYS),
    ("Reason", "string", ".status.reason", ALWAYS),
    ("Deadline", "string", ".status.waiting.deadline", ALWAYS),
    ("EndsBy", "string", ".status.endsBy", WIDE),
    ("Suspended", "boolean", ".spec.suspend", WIDE),
    ("FailedChecks", "string", ".status.failedChecks", WIDE),
    ("Interval", "string", ".spec.analysis.interval", WIDE),
    (
        "Template",
        "string",
        ".spec.analysis.templateRef.name",
        WIDE,
    ),
    ("Mirror", "boolean", ".spec.analysis.mirror", WIDE),
    ("StepWeight", "string", ".spec.analysis.stepWeight", WIDE),
    ("StepWeights", "string", ".spec.analysis.stepWeights", WIDE),
    ("MaxWeight", "string", ".spec.analysis.maxWeight", WIDE),
    (
        "LastTransitionTime",
        "string",
        ".status.lastTransitionTime",
        ALWAYS,
    ),
];

const POLICY_COLUMNS: &[Column] = &[
    ("MaxConcurrent", "string", ".spec.maxConcurrent", ALWAYS),
    ("Problems", "string", ".status.problems", ALWAYS),
];

const TEMPLATE_COLUMNS: &[Column] = &[("Interval", "string", ".spec.analysis.interval", ALWAYS)];

/// The definitions of Canary, the two kinds of template, AlertProvider and the two kinds of policy.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let provider = ("Provider", "string", ".spec.provider.type", ALWAYS);
    let kind = ("Type", "string", ".spec.type", ALWAYS);
    vec![
        finish(Canary::crd(), CANARY_COLUMNS),
        finish(MetricTemplate::crd(), &[provider]),
        finish(AlertProvider::crd(), &[kind]),
        finish(RolloutPolicy::crd(), POLICY_COLUMNS),
        finish(ClusterRolloutPolicy::crd(), POLICY_COLUMNS),
        finish(RolloutTemplate::crd(), TEMPLATE_COLUMNS),
    ]
}

/// The same definitions as one YAML stream: the files of `crds/`, in order of name.
pub fn crds_yaml() -> String {
    [
        include_str!("../../crds/alertproviders.yaml"),
        include_str!("../../crds/canaries.yaml"),
        include_str!("../../crds/clusterrolloutpolicies.yaml"),
        include_str!("../../crds/metrictemplates.yaml"),
        include_str!("../../crds/rolloutpolicies.yaml"),
        include_str!("../../crds/rollouttemplates.yaml"),
    ]
    .concat()
}

fn finish(mut crd: CustomResourceDefinition, columns: &[Column]) -> CustomResourceDefinition {
    crd.annotations_mut()
        .insert("helm.sh/resource-policy".into(), "keep".into());
    crd.spec.names.list_kind = Some(format!("{}List", crd.spec.names.kind));
    crd.spec.names.short_names = None;
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.iter().map(column).collect());
        version.subresources.get_or_insert_default().status =
            Some(CustomResourceSubresourceStatus(json!({})));
        if let Some(schema) = &mut version.schema.get_or_insert_default().open_api_v3_schema {
            tidy(schema);
            own_status_in_whole_parts(schema);
        }
    }
    crd
}

fn column(&(name, kind, path, priority): &Column) -> CustomResourceColumnDefinition {
    CustomResourceColumnDefinition {
        name: name.into(),
        type_: kind.into(),
        json_path: path.into(),
        priority: (priority != ALWAYS).then_some(priority),
        ..Default::default()
    }
}

/// Removes what the derive adds for Rust's sake. The API server then drops a null instead of
/// storing it, stores no `false` or 0 that nobody wrote, and warns of no unknown format.
fn tidy(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    schema
        .default
        .take_if(|default| default.0 == false || default.0 == 0);
    schema.format.take_if(|format| format.starts_with("uint"));
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    if let Some(description) = &mut schema.description {
        *description = description.replace('\n', " ");
    }
    schema
        .properties
        .iter_mut()
        .flat_map(|properties| properties.values_mut())
        .for_each(tidy);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        tidy(items);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        tidy(values);
    }
}

/// Only the controller writes status. Without this, the API server would list an owner for each of
/// its inner fields, which makes a Canary larger and slows every write and list.
fn own_status_in_whole_parts(schema: &mut JSONSchemaProps) {
    let status = schema
        .properties
        .as_mut()
        .and_then(|fields| fields.get_mut("status"));
    let parts = status.and_then(|status| status.properties.as_mut());
    for part in parts.into_iter().flat_map(|parts| parts.values_mut()) {
        if part.type_.as_deref() == Some("object") {
            part.x_kubernetes_map_type = Some("atomic".into());
        }
    }
}

/// CEL rules on a Canary's spec. They refuse only steps that Flagger could never finish either;
/// `plan` is stricter. The API server skips them while the spec is unchanged, so a stored Canary
/// that breaks one still takes status and finalizer updates.
pub(super) fn admission_rules() -> Value {
    const STEPS_UNUSED: &str = "self.?skipAnalysis.orValue(false) \
        || self.?provider.orValue('') == 'kubernetes' \
        || has(self.analysis.steps) || self.analysis.?iterations.orValue(0) > 0";
    let rule = |field: &str, holds: &str, message: &str| {
        json!({
            "rule": format!("{STEPS_UNUSED} || {holds}"),
            "fieldPath": format!(".analysis.{field}"),
            "message": message,
        })
    };
    // A list that reaches its maximum early ends there, whatever follows.
    let rising = "LIST[0] > 0 && (\
        LIST.filter(w, w >= 100 || w >= LIST[size(LIST) - 1]).size() > 1 \
        || LIST.isSorted())";
    let weights = format!("!has(LIST) || size(LIST) > 0 && {rising}");
    json!([
        steps_stand_alone(),
        rule(
            "stepWeight",
            "self.analysis.?stepWeight.orValue(0) > 0 || has(self.analysis.stepWeights) \
             || has(self.analysis.templateRef) || has(self.analysis.iterations) && !has(self.analysis.stepWeight)",
            "the rollout has no steps; set stepWeight to 1 or more, or set steps, stepWeights, iterations or templateRef",
        ),
        rule(
            "stepWeight",
            "self.analysis.?stepWeight.orValue(0) <= 0 || !has(self.analysis.stepWeights)",
            "cannot be combined with stepWeights; remove one of them",
        ),
        rule(
            "maxWeight",
            "has(self.analysis.stepWeights) || self.analysis.?maxWeight.orValue(0) <= 100",
            "a weight over 100 is never reached; set maxWeight to 100 or less",
        ),
        rule(
            "stepWeights",
            &weights.replace("LIST", "self.analysis.stepWeights"),
            "must start above 0 and never fall; list weights such as [5, 25, 50], or use steps",
        ),
    ])
}

fn steps_stand_alone() -> Value {
    let shorthand = [
        "stepWeight",
        "stepWeights",
        "maxWeight",
        "iterations",
        "match",
    ];
    let is_unset = shorthand
        .map(|field| format!("!has(self.analysis.{field})"))
        .join(" && ");
    json!({
        "rule": format!("!has(self.analysis.steps) || {is_unset} && !self.analysis.?mirror.orValue(false)"),
        "fieldPath": ".analysis.steps",
        "message": format!("cannot stand beside {} or mirror, which are shorthand for it; keep one form", shorthand.join(", ")),
    })
}

pub(super) fn template_rules() -> Value {
    let stands_alone = json!({
        "rule": "!has(self.analysis.templateRef)",
        "fieldPath": ".analysis.templateRef",
        "message": TEMPLATE_IN_TEMPLATE,
    });
    json!([steps_stand_alone(), stands_alone])
}

pub(crate) const TEMPLATE_IN_TEMPLATE: &str =
    "a template cannot name another; copy the fields into this one";
pub(crate) const EMPTY_STEP: &str = "sends the canary nothing, since a step inherits nothing from the one before; set weight, match or \
     mirror, or write weight: 0 beside its approval or checks";

pub(super) fn step_rules() -> Value {
    json!([{
        "rule": "self.?weight.orValue(0) > 0 || has(self.match) && size(self.match) > 0 || self.?mirror.orValue(false) \
                 || has(self.replicas) || has(self.weight) && (has(self.approval) || has(self.checks))",
        "message": EMPTY_STEP,
    }])
}

//! The fields that the API server would drop, because the CRD does not have them.

use std::collections::HashMap;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::Manifest;
use super::yaml::invisible_name;
use crate::api;
use crate::plan::SpecError;

const MAX_FINDINGS: usize = 50;
/// Of the similarity between a field and the one that was meant, from 0 to 1.
const CLOSE_ENOUGH: f64 = 0.7;

static SCHEMAS: LazyLock<HashMap<String, Value>> = LazyLock::new(|| {
    let schema = |crd| {
        let crd = json!(crd);
        let mut schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"].clone();
        schema["properties"]["metadata"] = schemars::schema_for!(ObjectMeta).to_value();
        // What `kubectl get -o yaml` prints as status is not applied.
        for open in ["apiVersion", "kind", "status"] {
            schema["properties"][open] = json!({});
        }
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
        (kind.to_owned(), schema)
    };
    api::crds().into_iter().map(schema).collect()
});

pub fn has_kind(kind: &str) -> bool {
    SCHEMAS.contains_key(kind)
}

pub fn unknown_fields(manifest: &Manifest) -> Vec<SpecError> {
    let mut walk = Walk {
        kind: manifest.kind(),
        found: Vec::new(),
    };
    if let Some(schema) = SCHEMAS.get(walk.kind) {
        walk.visit(&manifest.object, schema, "", &Value::Null);
    }
    walk.found
}

struct Walk<'a> {
    kind: &'a str,
    found: Vec<SpecError>,
}

impl Walk<'_> {
    fn visit(&mut self, value: &Value, schema: &Value, path: &str, outer: &Value) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.visit(item, &schema["items"], &format!("{path}[{index}]"), outer);
        }
        let (properties, any) = (&schema["properties"], &schema["additionalProperties"]);
        for (key, member) in value.as_object().into_iter().flatten() {
            let field = || match path {
                "" => key.clone(),
                _ => format!("{path}.{key}"),
            };
            if let Some(inner) = properties.get(key).or(any.is_object().then_some(any)) {
                self.visit(member, inner, &field(), schema);
            } else if properties.is_object() && self.found.len() < MAX_FINDINGS {
                let (kind, remedy) = (self.kind, remedy(key, schema, outer));
                let problem = format!("is not a field of this {kind}, and is dropped; {remedy}");
                self.found.push(SpecError::new(field(), problem));
            }
        }
    }
}

fn remedy(key: &str, schema: &Value, outer: &Value) -> String {
    let siblings = || schema["properties"].as_object().into_iter().flatten();
    let has_key = |schema: &Value| schema["properties"].get(key).is_some();
    let lower = format!("{key:.60}").to_lowercase();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&lower, &name.to_lowercase());
    let nearest = siblings()
        .map(|(name, _)| (likeness(name), name))
        .filter(|(likeness, _)| *likeness >= CLOSE_ENOUGH)
        .max_by(|(a, _), (b, _)| a.total_cmp(b));
    let parent = siblings().find(|(_, inner)| has_key(inner));
    if let Some(name) = key.chars().find_map(invisible_name) {
        return format!("it has a {name}, so retype it");
    }
    match (nearest, parent) {
        _ if key == "canaryAnalysis" => "rename it to analysis".into(),
        (Some((_, name)), _) => format!("did you mean {name}?"),
        (None, Some((name, _))) => format!("indent it under {name}"),
        _ if has_key(outer) => "it belongs one level further out".into(),
        _ => "check its spelling and indentation".into(),
    }
}

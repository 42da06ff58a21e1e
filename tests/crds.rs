//! The generated CustomResourceDefinitions.

use std::path::Path;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};
use serin::api;

const HEADER: &str = "---\n# Generated from src/api by `UPDATE_CRDS=1 cargo test --test crds`.\n";

#[test]
fn the_files_in_crds_are_current() {
    let update = std::env::var_os("UPDATE_CRDS").is_some();
    for crd in api::crds() {
        let path = Path::new("crds").join(format!("{}.yaml", crd.spec.names.plural));
        let yaml = format!("{HEADER}{}", serde_saphyr::to_string(&crd).unwrap());
        if update {
            std::fs::write(&path, &yaml).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == yaml,
            "{path:?} is stale; run `UPDATE_CRDS=1 cargo test --test crds`"
        );
    }
    // The stream is embedded at build time, so it lags an update by one build.
    if !update {
        let embedded: Vec<CustomResourceDefinition> =
            serde_saphyr::from_multiple(&api::crds_yaml()).unwrap();
        assert_eq!(embedded.len(), api::crds().len());
        assert!(api::crds().iter().all(|crd| embedded.contains(crd)));
    }
}

/// Every property of every definition, by path.
fn properties() -> Vec<(String, Value)> {
    fn collect(path: &str, schema: &Value, found: &mut Vec<(String, Value)>) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            collect(&path, property, found);
            found.push((path, property.clone()));
        }
        for inner in ["items", "additionalProperties"] {
            if let Some(schema) = schema.get(inner) {
                collect(&format!("{path}[]"), schema, found);
            }
        }
    }
    let mut found = Vec::new();
    for crd in api::crds() {
        let schema = &json!(crd.spec.versions[0].schema)["openAPIV3Schema"];
        collect(&crd.spec.names.kind, schema, &mut found);
    }
    found
}

#[test]
fn every_property_has_a_description() {
    let properties = properties();
    assert!(properties.len() > 250, "{}", properties.len());
    for (path, schema) in properties {
        assert!(schema["description"].is_string(), "{path}");
    }
}

#[test]
fn the_api_server_stores_only_flaggers_defaults() {
    let defaults: serde_json::Map<_, _> = properties()
        .into_iter()
        .filter_map(|(path, schema)| Some((path, schema.get("default")?.clone())))
        .collect();
    let flaggers = json!({
        "Canary.spec.analysis.sessionAffinity.maxAge": 86400,
        "Canary.spec.service.gatewayRefs[].group": "gateway.networking.k8s.io",
        "Canary.spec.service.gatewayRefs[].kind": "Gateway",
        "Canary.spec.service.mirror[].backendRef.group": "",
        "Canary.spec.service.mirror[].backendRef.kind": "Service",
        "RolloutTemplate.spec.analysis.sessionAffinity.maxAge": 86400,
    });
    assert_eq!(Value::Object(defaults), flaggers);
}

#[test]
fn every_column_shows_a_field_of_the_schema() {
    let properties = properties();
    for crd in api::crds() {
        for column in crd.spec.versions[0]
            .additional_printer_columns
            .iter()
            .flatten()
        {
            let path = format!("{}{}", crd.spec.names.kind, column.json_path);
            assert!(properties.iter().any(|(known, _)| *known == path), "{path}");
        }
    }
}

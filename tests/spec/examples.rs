//! The files in `examples/` can run as they are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use serin::api::MetricTemplateSpec;
use serin::internals::{Backend, render_query};
use serin::plan::{MetricSource, Plan, Settings, decode_spec};
use serin::router::{Provider, Routing};

use crate::support::{documents, render};

fn files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.into()],
    }
}

#[test]
fn every_example_plans_without_a_warning_and_brings_what_it_names() {
    let mut providers = BTreeSet::new();
    // Those files have no Canary, and other tests run them.
    for path in files("examples".as_ref())
        .into_iter()
        .filter(|path| !path.ends_with("policies.yaml") && !path.ends_with("pagerduty.yaml"))
    {
        let objects = documents(&path);
        let find = |kind: &str, name: &str| {
            let named =
                |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == name;
            objects.iter().find(named)
        };
        let canary = objects.iter().find(|o| o["kind"] == "Canary").unwrap();
        let spec = decode_spec(&canary["spec"]).unwrap();
        let plan = Plan::new("prod", "example", &spec, &Settings::default()).unwrap();
        assert_eq!(plan.warnings, [""; 0], "{path:?}");
        providers.insert(plan.provider.to_string());
        assert!(
            find(&spec.target_ref.kind.to_string(), &plan.target).is_some(),
            "{path:?}"
        );
        let source = plan
            .source
            .as_ref()
            .and_then(|to| find(to.kind.kind, &to.name));
        let route = render(&plan, Routing::Split { canary: 10 }, source);
        assert_eq!(route.fault, None, "{path:?}");
        for metric in &plan.metrics {
            if let MetricSource::Template { name, context, .. } = &metric.source {
                let spec = find("MetricTemplate", name).unwrap()["spec"].clone();
                let spec: MetricTemplateSpec = serde_json::from_value(spec).unwrap();
                Backend::from_template(&spec, None).unwrap();
                let query = render_query(&spec.query, context).unwrap();
                assert!(query.contains(r#"namespace="prod""#), "{query}");
            }
        }
    }
    let names = Provider::ALL.iter().map(Provider::to_string);
    let lacking: Vec<_> = names.filter(|name| !providers.contains(name)).collect();
    assert_eq!(lacking, ["smi:v1alpha1", "smi:v1alpha2"]);
}

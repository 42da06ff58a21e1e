//! Installing the CRDs, and checking that the installed one can hold a Canary's status.

use std::time::Duration;

use anyhow::{Context, bail};
use backon::{ConstantBuilder, Retryable};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::client::{MANAGER, bounded};
use crate::api;
use crate::object::Kind;

pub(super) const OUTDATED: &str = "the installed Canary CRD would prune Serin's status; update it with `helm upgrade` or `serin crds --apply`";
const MISSING: &str =
    "the cluster has no Canary CRD; install it with the chart or `serin crds --apply`";
/// A new CRD takes a moment to be established and published.
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// Creates or updates the CRDs, whoever installed them, and waits until they are in use.
pub(crate) async fn apply(client: &Client) -> anyhow::Result<()> {
    let crds: Api<CustomResourceDefinition> = Api::all(client.clone());
    let params = PatchParams::apply(MANAGER).force();
    for crd in api::crds() {
        let name = crd.name_any();
        bounded(
            || format!("apply {name}"),
            crds.patch(&name, &params, &Patch::Apply(&crd)),
        )
        .await?;
        with_retries(|| async {
            let live = bounded(|| format!("read {name}"), crds.get(&name)).await?;
            let mut conditions = live
                .status
                .and_then(|status| status.conditions)
                .into_iter()
                .flatten();
            let established =
                conditions.any(|found| found.type_ == "Established" && found.status == "True");
            established
                .then_some(())
                .with_context(|| format!("{name} is not established"))
        })
        .await?;
    }
    Ok(())
}

/// Reads the published schema, which takes no permission on CRDs.
pub(super) async fn check(client: &Client) -> anyhow::Result<()> {
    let path = format!("/openapi/v3/apis/{}", Kind::CANARY.api_version());
    let ours = json!(
        api::crds()
            .into_iter()
            .find(|crd| crd.spec.names.kind == Kind::CANARY.kind)
    );
    let ours = &ours["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    with_retries(|| async {
        let request = http::Request::get(&path).body(Vec::new())?;
        let document = match bounded(
            || "read the Canary schema".into(),
            client.request::<Value>(request),
        )
        .await
        {
            Err(error) if error.is_not_found() => bail!(MISSING),
            document => document?,
        };
        let installed = document["components"]["schemas"].get("app.flagger.v1beta1.Canary");
        let status = &installed.context(MISSING)?["properties"]["status"];
        match pruned_field(&ours["properties"]["status"], status) {
            Some(field) => bail!("{OUTDATED} (it lacks status{field})"),
            None => Ok(()),
        }
    })
    .await
}

async fn with_retries<F: Future<Output = anyhow::Result<()>>>(
    attempt: impl FnMut() -> F,
) -> anyhow::Result<()> {
    let deadline = Instant::now() + TIME_LIMIT;
    let pauses = ConstantBuilder::new()
        .with_delay(Duration::from_millis(500))
        .without_max_times();
    attempt
        .retry(pauses)
        .when(|_| Instant::now() < deadline)
        .await
}

/// The path of a field of `ours` that `installed` has no room for.
fn pruned_field(ours: &Value, installed: &Value) -> Option<String> {
    const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
    if installed[OPEN] == true {
        return None;
    }
    if installed.is_null() || ours[OPEN] == true {
        return Some(String::new());
    }
    let mut properties = ours["properties"].as_object().into_iter().flatten();
    let in_property = properties.find_map(|(name, ours)| {
        pruned_field(ours, &installed["properties"][name]).map(|rest| format!(".{name}{rest}"))
    });
    in_property.or_else(|| pruned_field(ours.get("items")?, &installed["items"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_a_field_that_would_be_pruned() {
        let list_of = |properties| json!({ "properties": { "history": { "items": { "properties": properties } } } });
        let ours = list_of(json!({ "end": { "type": "string" } }));
        assert_eq!(pruned_field(&ours, &ours), None);
        assert_eq!(
            pruned_field(&ours, &list_of(json!({}))).as_deref(),
            Some(".history.end")
        );
        assert_eq!(
            pruned_field(
                &ours,
                &json!({ "x-kubernetes-preserve-unknown-fields": true })
            ),
            None
        );
    }
}

//! The finalizer, which keeps a deleted Canary until its app is handed back.

use kube::api::Patch;
use serde_json::{Value, json};

use crate::api::{FINALIZER, release_command};
use crate::controller::cache::summary::Body;
use crate::controller::client::Result;
use crate::controller::observe::Reader;
use crate::object::Kind;

/// Written with the finalizer, because no controller is there to say it when it is needed.
const ADVICE_ANNOTATION: &str = "serin.flagger.app/if-deletion-hangs";

pub async fn add(reader: &mut Reader, name: &str) -> Result {
    let advice = format!(
        "Start Serin's controller, or run: {}",
        release_command(reader.namespace(), name, "")
    );
    set(reader, name, Some(advice)).await
}

pub async fn remove(reader: &mut Reader, name: &str) -> Result {
    set(reader, name, None).await
}

async fn set(reader: &mut Reader, name: &str, advice: Option<String>) -> Result {
    let canary = reader.read(Kind::CANARY, name).await;
    if canary.is_missing() {
        return Ok(());
    }
    let canary = canary.require(Kind::CANARY.kind, name)?;
    let Body::Canary(body) = &canary.body else {
        return Ok(());
    };
    let others = body
        .finalizers
        .iter()
        .map(String::as_str)
        .filter(|name| *name != FINALIZER);
    let finalizers: Value = others
        .chain(advice.is_some().then_some(FINALIZER))
        .collect();
    let patch = json!({ "metadata": {
        "resourceVersion": canary.version,
        "finalizers": finalizers,
        "annotations": { ADVICE_ANNOTATION: advice },
    } });
    let key = reader.key(Kind::CANARY, name);
    match reader.shared.kube.patch(&key, &Patch::Merge(patch)).await {
        // Removing the last finalizer deletes the Canary, which the answer does not show.
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

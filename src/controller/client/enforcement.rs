//! Which of Serin's admission policies the API server applies.
//!
//! Reading the policies takes rights on the whole cluster, and does not tell whether they work. So
//! they answer a dry run instead.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use serde_json::json;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::{Failure, Kube, MANAGER, Result, attempt};
use crate::controller::cache::Key;
use crate::workload::held::{Enforcement, HELD_LABEL};

/// The mutating policy changes this value of the label, and the validating one refuses it.
const QUESTION: &str = "probe";
const REFUSAL: &str = "Serin's validating policy is in force";
/// How long the answer stands that there is none, however many Canaries ask.
const ABSENCE_LASTS: Duration = Duration::from_secs(2);

/// The last answer, which holds for every Deployment.
#[derive(Default)]
pub struct Probe(Mutex<Option<(Enforcement, Instant)>>);

impl Probe {
    pub async fn last(&self, kube: &Kube, deployment: &Key) -> Result<Enforcement> {
        let mut last = self.0.lock().await;
        match *last {
            Some((known, at)) if known != Enforcement::Absent || at.elapsed() < ABSENCE_LASTS => {
                Ok(known)
            }
            _ => Ok(last
                .insert((ask(kube, deployment).await?, Instant::now()))
                .0),
        }
    }

    /// Whether the last answer still holds.
    pub async fn confirm(&self, kube: &Kube, deployment: &Key) -> Result<bool> {
        let present = ask(kube, deployment).await?;
        let last = self.0.lock().await.replace((present, Instant::now()));
        Ok(last.is_some_and(|(known, _)| known == present))
    }
}

async fn ask(kube: &Kube, deployment: &Key) -> Result<Enforcement> {
    match dry_run(&kube.api_of(deployment), &deployment.name).await {
        Ok(answer) => Ok(answer),
        Err(failure) => Err(kube.cleaned(failure, "try a write of", deployment).await),
    }
}

/// The Deployment must exist. It is not changed.
pub async fn dry_run(
    deployments: &Api<DynamicObject>,
    name: &str,
) -> std::result::Result<Enforcement, Failure> {
    let params = PatchParams {
        field_manager: Some(MANAGER.into()),
        dry_run: true,
        ..PatchParams::default()
    };
    let patch = Patch::Merge(json!({ "metadata": { "labels": { HELD_LABEL: QUESTION } } }));
    match attempt(deployments.patch(name, &params, &patch)).await {
        Ok(answer)
            if answer
                .labels()
                .get(HELD_LABEL)
                .is_some_and(|it| it == QUESTION) =>
        {
            Ok(Enforcement::Absent)
        }
        Ok(_) => Ok(Enforcement::Mutating),
        Err(failure) if failure.cause.contains(REFUSAL) => Ok(Enforcement::Validating),
        Err(failure) => Err(failure),
    }
}

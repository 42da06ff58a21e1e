//! A Canary's plan: of its present spec, or else of the last valid one.

use std::collections::HashMap;
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::Value;

use super::admission;
use crate::controller::cache::Key;
use crate::controller::cache::summary::CanaryBody;
use crate::controller::client;
use crate::controller::observe::Reader;
use crate::object::Kind;
use crate::plan::{self, Plan, Settings, SpecError};
use crate::rollout::{Memory, Seen};
use crate::workload::{Owner, SPEC_ANNOTATION, Snapshot};

/// Remembers plans, as making one renders templates.
#[derive(Default)]
pub struct Specs {
    present: Option<(i64, Result<Arc<Plan>, SpecError>)>,
    last_valid: Option<Arc<Plan>>,
    /// For each metric, the version of its MetricTemplate that was last checked, and the result.
    templates: HashMap<String, (String, Result<(), SpecError>)>,
}

pub enum Planned {
    Usable(Arc<Plan>, Option<SpecError>),
    Unusable(SpecError),
}

impl Specs {
    pub async fn plan(
        &mut self,
        reader: &mut Reader,
        canary: &Key,
        (uid, generation, body): (&str, i64, &CanaryBody),
        memory: &Memory,
    ) -> client::Result<Planned> {
        let spec = &body.spec;
        let present = match self.present.take() {
            Some((known, present)) if known == generation => present,
            _ => {
                self.templates.clear();
                parse(canary, spec.clone(), reader.shared.settings.clone()).await
            }
        };
        self.present = Some((generation, present.clone()));
        let refusal = match &present {
            Ok(plan) if !memory.runs(plan) && admission::admit_route(reader, plan).is_ok() => {
                admission::refusal(reader, plan, &body.annotations).await
            }
            _ => None,
        };
        let admitted = async {
            let plan = present?;
            memory.admit(&plan)?;
            admission::admit_route(reader, &plan)?;
            refusal.map_or(Ok(()), Err)?;
            if memory.routing().is_none() {
                admission::admit_target(reader, &plan, &Owner::of(&plan, uid)).await?;
            }
            // A template is shared, and is no part of a running rollout's spec. Its query then fails
            // as in an outage, which holds the step.
            if memory.is_idle() {
                self.check_templates(reader, &plan).await?;
            }
            Ok(plan)
        };
        let error = match admitted.await {
            Ok(plan) => {
                self.last_valid = Some(Arc::clone(&plan));
                return Ok(Planned::Usable(plan, None));
            }
            Err(error) => error,
        };
        if self.last_valid.is_none() {
            self.last_valid = recover(reader, canary, memory).await?;
        }
        let Some(last_valid) = &self.last_valid else {
            return Ok(Planned::Unusable(error));
        };
        // Suspending is how people stop the damage, so it works whatever else is wrong.
        let plan = Plan {
            suspend: spec["suspend"] == true,
            ..Plan::clone(last_valid)
        };
        Ok(Planned::Usable(Arc::new(plan), Some(error)))
    }

    /// One that is missing or unreadable may yet come, and is an outage when it is needed.
    async fn check_templates(&mut self, reader: &mut Reader, plan: &Plan) -> Result<(), SpecError> {
        for metric in &plan.metrics {
            let Some((namespace, name)) = metric.template() else {
                continue;
            };
            let Seen::Found(template) =
                reader.read_in(namespace, Kind::METRIC_TEMPLATE, name).await
            else {
                continue;
            };
            let checked = match self.templates.remove(&metric.name) {
                Some((version, checked)) if version == template.version => checked,
                _ => {
                    let (metric, template) = (metric.clone(), Arc::clone(&template));
                    off_the_runtime(move || {
                        template
                            .plain()
                            .map_or(Ok(()), |body| metric.check_template(&body.spec))
                    })
                    .await
                }
            };
            self.templates.insert(
                metric.name.clone(),
                (template.version.clone(), checked.clone()),
            );
            checked?;
        }
        Ok(())
    }
}

async fn recover(
    reader: &Reader,
    canary: &Key,
    memory: &Memory,
) -> client::Result<Option<Arc<Plan>>> {
    for revision in memory.spec_keepers() {
        let key = reader.key(Kind::SNAPSHOT, &Snapshot::name(&canary.name, revision));
        let snapshot = reader.shared.kube.get(&key).await?;
        let text = snapshot
            .as_ref()
            .and_then(|snapshot| snapshot.annotations().get(SPEC_ANNOTATION));
        if let Some(spec) = text.and_then(|text| serde_json::from_str(text).ok()) {
            // The spec may be older than the flag, and its rollout must still be able to end.
            let mut settings = reader.shared.settings.clone();
            let is_confined = std::mem::take(&mut settings.no_cross_namespace_refs);
            let plan = parse(canary, spec, settings).await.ok();
            return Ok(plan.map(|plan| match is_confined {
                true => Plan::clone(&plan).confined().into(),
                false => plan,
            }));
        }
    }
    Ok(None)
}

async fn parse(canary: &Key, spec: Value, settings: Settings) -> Result<Arc<Plan>, SpecError> {
    let canary = canary.clone();
    let parse = move || {
        Plan::tolerated(
            &canary.namespace,
            &canary.name,
            &plan::decode_spec(&spec)?,
            &settings,
        )
        .map(|(plan, _)| plan)
    };
    off_the_runtime(parse).await.map(Arc::new)
}

/// Rendering a user's template can take seconds.
async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SpecError> + Send + 'static,
) -> Result<T, SpecError> {
    let failed = |error| {
        Err(SpecError::new(
            "spec",
            format!("cannot be planned: {error}"),
        ))
    };
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(failed)
}

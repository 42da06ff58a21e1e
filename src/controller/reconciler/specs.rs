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
use crate::plan::Template;
use crate::plan::{Plan, Settings, SpecError};
use crate::reconcile::TemplateSource;
use crate::rollout::{Memory, Seen};
use crate::validate::Planned;
use crate::workload::TEMPLATE_ANNOTATION;
use crate::workload::{Owner, SPEC_ANNOTATION, Snapshot};

/// The Canary's generation, and its template.
type Version = (i64, Option<Arc<Template>>);

/// Remembers plans, as making one renders templates.
#[derive(Default)]
pub struct Specs {
    present: Option<(Version, Result<Arc<Plan>, SpecError>)>,
    /// For each metric, the version of its MetricTemplate that was last checked, and the result.
    templates: HashMap<String, (String, Result<(), SpecError>)>,
}

impl Specs {
    pub async fn present(
        &mut self,
        reader: &mut Reader,
        canary: &Key,
        (generation, spec): (i64, &Value),
        source: TemplateSource<'_>,
    ) -> Result<Arc<Plan>, SpecError> {
        let version = (generation, template(reader, spec, source).await?);
        if let Some((_, present)) = self.present.as_ref().filter(|(known, _)| *known == version) {
            return present.clone();
        }
        self.templates.clear();
        let present = parse(
            canary,
            spec.clone(),
            version.1.clone(),
            reader.shared.settings.clone(),
        )
        .await;
        self.present = Some((version, present.clone()));
        present
    }

    pub async fn admit(
        &mut self,
        reader: &mut Reader,
        plan: &Plan,
        (uid, body): (&str, &CanaryBody),
        memory: &Memory,
    ) -> Result<(), SpecError> {
        admission::admit_route(reader, plan)?;
        admission::admit_hold(reader, plan, memory).await?;
        if !memory.runs(plan)
            && let Some(refusal) = admission::refusal(reader, plan, &body.annotations).await
        {
            return Err(refusal);
        }
        if memory.routing().is_none() {
            admission::admit_target(reader, plan, &Owner::of(plan, uid)).await?;
        } else {
            admission::admit_volumes(reader, plan, &body.annotations).await?;
        }
        // A template is shared, and is no part of a running rollout's spec. Its query then fails
        // as in an outage, which holds the step.
        if memory.is_idle() {
            self.check_templates(reader, plan).await?;
        }
        Ok(())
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

async fn template(
    reader: &mut Reader,
    spec: &Value,
    source: TemplateSource<'_>,
) -> Result<Option<Arc<Template>>, SpecError> {
    let Some(named) = Template::named_by(reader.namespace(), spec, &reader.shared.settings)? else {
        return Ok(None);
    };
    let (namespace, name) = &named;
    match source {
        TemplateSource::Kept(kept) if kept.is(&named) => return Ok(Some(Arc::clone(kept))),
        TemplateSource::ApiServer => {
            reader
                .shared
                .kube
                .cache
                .invalidate(&Key::new(Kind::ROLLOUT_TEMPLATE, namespace, name))
        }
        TemplateSource::Kept(_) | TemplateSource::Cache => {}
    }
    match reader
        .read_in(namespace, Kind::ROLLOUT_TEMPLATE, name)
        .await
    {
        Seen::Found(found) => Ok(found
            .plain()
            .map(|body| Template::new(namespace, name, &body.spec).into())),
        Seen::Missing => Err(Template::missing(&named)),
        Seen::Unknown(why) => Err(Template::unavailable(
            &named,
            &format!("cannot be read: {why}"),
        )),
    }
}

pub async fn recover(
    reader: &Reader,
    canary: &Key,
    memory: &Memory,
) -> client::Result<Option<Arc<Plan>>> {
    for revision in memory.spec_keepers() {
        let key = reader.key(Kind::SNAPSHOT, &Snapshot::name(&canary.name, revision));
        let snapshot = reader.shared.kube.get(&key).await?;
        let annotation = |key| snapshot.as_ref()?.annotations().get(key);
        if let Some(spec) =
            annotation(SPEC_ANNOTATION).and_then(|text| serde_json::from_str(text).ok())
        {
            let template =
                annotation(TEMPLATE_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
            // The spec may be older than the flag, and its rollout must still be able to end.
            let mut settings = reader.shared.settings.clone();
            let is_confined = std::mem::take(&mut settings.no_cross_namespace_refs);
            let plan = parse(canary, spec, template, settings).await.ok();
            return Ok(plan.map(|plan| {
                if is_confined {
                    Plan::clone(&plan).confined().into()
                } else {
                    plan
                }
            }));
        }
    }
    Ok(None)
}

async fn parse(
    canary: &Key,
    spec: Value,
    template: Option<Arc<Template>>,
    settings: Settings,
) -> Result<Arc<Plan>, SpecError> {
    let canary = canary.clone();
    let parse = move || {
        Planned::tolerated(&canary.namespace, &canary.name, &spec, template, &settings)
            .map(|planned| planned.plan)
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

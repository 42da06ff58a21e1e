//! Whether a MetricTemplate can answer for a metric. One that cannot makes the Canary invalid, so
//! that no traffic is shifted to a release that could never be judged.

use serde_json::Value;

use crate::api::MetricTemplateSpec;
use crate::json;
use crate::plan::{Metric, MetricSource, SpecError};
use crate::query::{Backend, check_query, template};
use crate::text::excerpt;

impl Metric {
    /// Leaves out the Secret, which may be rotated or arrive later.
    pub(crate) fn check_template(&self, raw_spec: &Value) -> Result<(), SpecError> {
        self.query_of_template(raw_spec).map(drop)
    }

    /// The same check, which also gives the rendered query. `None` for a metric without a template.
    pub(crate) fn query_of_template(&self, raw_spec: &Value) -> Result<Option<String>, SpecError> {
        let MetricSource::Template {
            namespace,
            name,
            context,
        } = &self.source
        else {
            return Ok(None);
        };
        let check = || {
            let spec = json::decode(raw_spec);
            let spec: MetricTemplateSpec = spec.map_err(|error| format!("spec: {error}"))?;
            Backend::without_secret(&spec)?;
            let query = template::render(&spec.query, context).map_err(|error| error.to_string());
            query
                .and_then(|query| check_query(spec.provider.kind, &query).map(|()| Some(query)))
                .map_err(|problem| format!("spec.query: {problem}"))
        };
        check().map_err(|problem| {
            let field = format!("spec.analysis.metrics[{:?}].templateRef", self.name);
            let problem = excerpt(&problem, 400);
            SpecError::new(
                field,
                format!("correct MetricTemplate {namespace}/{name}: {problem}"),
            )
        })
    }
}

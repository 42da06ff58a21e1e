//! A plan from a Canary's spec and the RolloutTemplate that it names.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Warning, confinement, values};
use crate::api::{CanarySpec, NamespacedRef};
use crate::digest;
use crate::plan::template::FIELD;
use crate::plan::{Merged, Plan, Settings, SpecError, Template, decode_spec};
use crate::router::Environment;

/// A plan, with all that it was made from.
pub(crate) struct Planned {
    pub plan: Plan,
    pub warnings: Vec<Warning>,
    /// With the template's fields, so paths in it need [`Merged::locate`].
    pub spec: CanarySpec,
    pub merged: Option<Merged>,
}

impl Template {
    /// The namespace and name of the template that the raw `spec` of a Canary names.
    pub fn named_by(
        namespace: &str,
        spec: &Value,
        settings: &Settings,
    ) -> Result<Option<(String, String)>, SpecError> {
        // Decoding the whole spec names what is wrong with it.
        let Ok(reference) = NamespacedRef::deserialize(&spec["analysis"]["templateRef"]) else {
            return Ok(None);
        };
        let named = values::reference(FIELD, &reference, namespace)?;
        if settings.no_cross_namespace_refs && named.0 != namespace {
            return Err(confinement::refusal(FIELD, namespace));
        }
        Ok(Some(named))
    }
}

impl Plan {
    /// [`Self::new`] for a raw spec, with the template that it [names](Template::named_by), if any.
    pub fn with_template(
        namespace: &str,
        name: &str,
        spec: &Value,
        template: Option<Arc<Template>>,
        settings: &Settings,
    ) -> Result<Self, SpecError> {
        Planned::new(namespace, name, spec, template, settings).map(|planned| planned.plan)
    }
}

impl Planned {
    pub fn new(
        namespace: &str,
        name: &str,
        spec: &Value,
        template: Option<Arc<Template>>,
        settings: &Settings,
    ) -> Result<Self, SpecError> {
        let planned = Self::tolerated(namespace, name, spec, template, settings)?;
        match Environment::default().refusal(&planned.plan) {
            Some(refusal) => Err(planned.locate(refusal)),
            None => Ok(planned),
        }
    }

    /// The same without [`Environment::refusal`], which must not stop a spec that is in use.
    pub fn tolerated(
        namespace: &str,
        name: &str,
        spec: &Value,
        template: Option<Arc<Template>>,
        settings: &Settings,
    ) -> Result<Self, SpecError> {
        let merged = template
            .as_ref()
            .map(|template| template.merge(spec))
            .transpose()?;
        let locate = |error| locate(merged.as_ref(), error);
        let spec =
            decode_spec(merged.as_ref().map_or(spec, |merged| &merged.spec)).map_err(locate)?;
        let (mut plan, warnings) =
            Plan::tolerated(namespace, name, &spec, settings).map_err(locate)?;
        let warnings = Vec::from_iter(warnings.into_iter().map(locate));
        plan.warnings = warnings.iter().map(Warning::to_string).collect();
        if let Some(template) = template {
            plan.fingerprint = digest::of_json(&json!([plan.fingerprint, *template]));
            plan.template = Some(template);
        }
        Ok(Self {
            plan,
            warnings,
            spec,
            merged,
        })
    }

    pub fn locate(&self, error: SpecError) -> SpecError {
        locate(self.merged.as_ref(), error)
    }
}

fn locate(merged: Option<&Merged>, error: SpecError) -> SpecError {
    match merged {
        Some(merged) => merged.locate(error),
        None => error,
    }
}

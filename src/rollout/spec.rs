//! What is remembered of the last valid spec, and which edits of it can be taken.

use serde::{Deserialize, Serialize};

use super::stage::Stage;
use crate::api::{CanaryStatus, TargetKind};
use crate::plan::{Plan, Provider, SpecError};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastValidSpec {
    fingerprint: String,
    subject: Option<Subject>,
}

/// The names under which a Canary's objects exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub target: String,
    #[serde(default)]
    pub kind: TargetKind,
    pub apex: String,
    pub provider: Provider,
}

impl Subject {
    /// Unlike the spec, this has the controller's defaults applied.
    pub(crate) fn stored_in(status: &CanaryStatus) -> Option<Self> {
        Self::deserialize(&status.state.as_ref()?["subject"]).ok()
    }
}

impl LastValidSpec {
    pub fn of(plan: &Plan) -> Self {
        Self {
            fingerprint: plan.fingerprint.clone(),
            subject: Some(Subject {
                target: plan.target.clone(),
                kind: plan.target_kind,
                apex: plan.apex.clone(),
                provider: plan.provider,
            }),
        }
    }

    pub fn is_that_of(&self, plan: &Plan) -> bool {
        self.fingerprint == plan.fingerprint
    }

    /// Refuses an edit that would abandon objects that carry traffic.
    pub fn admit(&self, plan: &Plan, stage: &Stage) -> Result<(), SpecError> {
        let Some(old) = &self.subject else {
            return Ok(());
        };
        for (field, old, new) in [
            ("name", old.target.clone(), plan.target.clone()),
            ("kind", old.kind.to_string(), plan.target_kind.to_string()),
        ] {
            if old != new {
                let remedy = format!("set it back to {old}, and create another Canary");
                let problem = format!("cannot change once the Canary is initialized; {remedy}");
                return Err(SpecError::new(format!("spec.targetRef.{field}"), problem));
            }
        }
        let can_move = stage.is_idle() || matches!(stage, Stage::Unwinding { stuck: Some(_), .. });
        let field = match (old.apex == plan.apex, old.provider == plan.provider) {
            (false, _) if !can_move => "spec.service.name",
            (_, false) if !can_move => "spec.provider",
            _ => return Ok(()),
        };
        let problem =
            "cannot change during a rollout; it takes effect once this one is rolled back";
        Err(SpecError::new(field, problem))
    }
}

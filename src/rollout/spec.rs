//! What is remembered of the last valid spec, and which edits of it can be taken.

use serde::{Deserialize, Serialize};

use super::stage::Stage;
use crate::api::{CanaryStatus, RouteKind, TargetKind};
use crate::plan::Template;
use crate::plan::{Plan, Provider, SpecError};
use std::sync::Arc;

/// The objects of still earlier names are left to garbage collection.
const MAX_FORMER_APEXES: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LastValidSpec {
    fingerprint: String,
    subject: Option<Subject>,
    /// Those of the last rollout.
    routes: Option<Routes>,
    /// Earlier values of `spec.service.name`. Clients may still call their Services, so those stay.
    #[serde(rename = "formerApexes", skip_serializing_if = "Vec::is_empty")]
    former_apexes: Vec<String>,
    /// It lasts until the next rollout or edit, so that a change of the RolloutTemplate costs nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Arc<Template>>,
}

/// Which objects carry the weights, within one provider.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Routes {
    Generated,
    GeneratedForGrpc,
    Own,
}

impl Routes {
    fn of(plan: &Plan) -> Self {
        match plan.service.route_kind {
            _ if !plan.own_routes.is_empty() => Self::Own,
            Some(RouteKind::Grpc) => Self::GeneratedForGrpc,
            _ => Self::Generated,
        }
    }
}

/// The names under which a Canary's objects exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub target: String,
    #[serde(default)]
    pub kind: TargetKind,
    pub apex: String,
    pub provider: Provider,
    #[serde(
        default,
        rename = "inPlace",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub is_held: bool,
}

impl Subject {
    /// Unlike the spec, this has the controller's defaults applied.
    pub(crate) fn stored_in(status: &CanaryStatus) -> Option<Self> {
        Self::deserialize(&status.state.as_ref()?["subject"]).ok()
    }
}

impl LastValidSpec {
    /// `has_traffic` says that the objects of the spec before carry requests.
    pub fn adopt(&mut self, plan: &Plan, has_traffic: bool) {
        if has_traffic {
            self.former_apexes = self.former_apexes(plan);
        }
        self.fingerprint.clone_from(&plan.fingerprint);
        self.template.clone_from(&plan.template);
        self.routes = self.routes.map(|_| Routes::of(plan));
        self.subject = Some(Subject {
            target: plan.target.clone(),
            kind: plan.target_kind,
            apex: plan.apex.clone(),
            provider: plan.provider,
            is_held: plan.is_held,
        });
    }

    pub fn begin_attempt(&mut self, plan: &Plan) {
        self.routes = Some(Routes::of(plan));
    }

    /// The newest first.
    pub fn former_apexes(&self, plan: &Plan) -> Vec<String> {
        let names = self
            .subject
            .iter()
            .map(|it| &it.apex)
            .chain(&self.former_apexes);
        let others = names.filter(|name| **name != plan.apex);
        others.take(MAX_FORMER_APEXES).cloned().collect()
    }

    /// Whether the plan releases in place what was copied until now.
    pub fn is_left_for_hold(&self, plan: &Plan) -> bool {
        plan.is_held && self.subject.as_ref().is_some_and(|old| !old.is_held)
    }

    pub fn is_that_of(&self, plan: &Plan) -> bool {
        self.fingerprint == plan.fingerprint
    }

    /// Refuses a change of `inPlace` that would leave no side to serve, or release a revision unchecked.
    pub fn admit_hold(&self, plan: &Plan, is_at_rest_on_promoted: bool) -> Result<(), SpecError> {
        let problem = match (self.subject.as_ref().map(|old| old.is_held), plan.is_held) {
            (Some(false), true) if !is_at_rest_on_promoted => {
                "can be turned on only while the Canary is at rest and the target holds the promoted \
                 revision; remove it until then"
            }
            (Some(true), false) => {
                "cannot be turned off; set it again, delete the Canary, which hands the app back, and \
                 create it anew"
            }
            _ => return Ok(()),
        };
        Err(SpecError::new("spec.inPlace", problem))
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
        let routes = [self.routes.unwrap_or(Routes::of(plan)), Routes::of(plan)];
        let field = match routes {
            _ if can_move => return Ok(()),
            _ if old.apex != plan.apex => "spec.service.name",
            _ if old.provider != plan.provider => "spec.provider",
            [old, new] if old == new => return Ok(()),
            _ if routes.contains(&Routes::Own) => "spec.routeRefs",
            _ => "spec.service.routeKind",
        };
        let problem =
            "cannot change during a rollout; it takes effect once this one is rolled back";
        Err(SpecError::new(field, problem))
    }
}

//! The Canary itself, and what its users do to it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{CanaryStatus, Command, Requests, Verb};
use crate::plan::{Plan, SpecError};
use crate::workload::RestorePoint;

/// A Canary on the virtual cluster.
#[derive(Clone, Debug)]
pub struct Canary {
    /// `namespace/name`
    pub title: String,
    /// Its plan, or why the spec is invalid.
    pub spec: Result<Arc<Plan>, SpecError>,
    /// Its spec, where that names a RolloutTemplate. `spec` is then the plan that was last worked by.
    pub templated: Option<Value>,
    /// What the controller has stored.
    pub status: CanaryStatus,
    /// Set this to delete it.
    pub deleting: bool,
    /// Whether it has Serin's finalizer.
    pub has_finalizer: bool,
    /// The annotation that a backup would keep.
    pub restore_point: Option<RestorePoint>,
    /// This is `spec.suspend`, which counts even in a spec that is invalid.
    pub suspend: bool,
    pub(super) requests: Requests,
    pub(super) generation: i64,
}

impl Canary {
    pub(super) fn new(plan: Plan) -> Self {
        Self {
            title: format!("{}/{}", plan.namespace, plan.name),
            suspend: plan.suspend,
            spec: Ok(Arc::new(plan)),
            templated: None,
            status: CanaryStatus::default(),
            deleting: false,
            has_finalizer: false,
            restore_point: None,
            requests: Requests::default(),
            generation: 1,
        }
    }

    /// Gives it another spec.
    pub fn edit(&mut self, spec: Result<Plan, SpecError>) {
        self.suspend = spec.as_ref().is_ok_and(|plan| plan.suspend);
        (self.spec, self.templated) = (spec.map(Arc::new), None);
        self.generation += 1;
    }

    /// Gives it a spec that names a RolloutTemplate.
    pub fn edit_templated(&mut self, spec: Value) {
        self.suspend = spec["suspend"] == true;
        self.templated = Some(spec);
        self.generation += 1;
    }

    /// As `kubectl replace` does, which drops the finalizer and every annotation.
    pub fn replace(&mut self) {
        (self.has_finalizer, self.restore_point, self.requests) = Default::default();
    }

    /// Whether it is deleted, and nothing keeps it.
    pub fn is_gone(&self) -> bool {
        self.deleting && !self.has_finalizer
    }

    /// The next command, for what status shows now.
    pub fn command(&self, action: Verb) -> Command {
        Command::next(action, &self.status)
    }

    /// Sets the command annotation.
    pub fn send(&mut self, command: &Command) {
        self.requests.command = Some(json!(command).to_string());
    }

    /// Sets the refresh annotation.
    pub fn refresh(&mut self, token: &str) {
        self.requests.refresh = Some(token.into());
    }

    pub(super) fn version(&self) -> (i64, bool, &Requests) {
        (self.generation, self.deleting, &self.requests)
    }
}

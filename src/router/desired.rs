//! What a driver renders from.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Cookies, Routing};
use crate::api::RouteMatch;
use crate::object::{Kind, Object, gitops_opt_out};
use crate::plan::Plan;

/// What a route takes from the cluster and not from the plan.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The label that tells the workload's primary from its canary.
    pub selector_key: String,
    /// The labels that select each side's pods. Empty while its workload is missing.
    pub primary_selector: BTreeMap<String, String>,
    /// The labels of the canary's pods.
    pub canary_selector: BTreeMap<String, String>,
    /// Those of the Canary resource.
    pub annotations: BTreeMap<String, String>,
    /// The object that [`Plan::source`] names, if it exists.
    pub source: Option<Source>,
    /// The values of the affinity cookies.
    pub cookies: Cookies,
}

/// An object of the user's that a route is built on.
#[derive(Clone, Debug)]
pub struct Source {
    /// Those of its metadata.
    pub labels: BTreeMap<String, String>,
    /// Those of its metadata.
    pub annotations: BTreeMap<String, String>,
    /// Its whole spec.
    pub spec: Value,
}

pub struct Desired<'a> {
    pub plan: &'a Plan,
    pub routing: Routing,
    pub surroundings: &'a Surroundings,
}

pub struct Backend {
    pub service: String,
    pub weight: u8,
    /// A `Set-Cookie` for its responses.
    pub set_cookie: Option<String>,
}

impl Backend {
    fn new(service: String, weight: u8) -> Self {
        Self {
            service,
            weight,
            set_cookie: None,
        }
    }

    /// For a schema in which no weight means zero.
    pub fn weight_if_any(&self) -> Option<u8> {
        (self.weight > 0).then_some(self.weight)
    }
}

impl Desired<'_> {
    /// The canary's. If the match has left the spec, no request meets it.
    pub fn weight(&self) -> u8 {
        match self.routing {
            Routing::Matched { .. } if self.plan.strategy.matches.is_empty() => 0,
            routing => routing.weight(),
        }
    }

    /// What a request must meet to reach the canary whatever the weight.
    pub fn joined_matches(&self) -> &[RouteMatch] {
        match self.routing {
            Routing::Joined { matches, .. } => self.plan.matches_of(matches),
            _ => &[],
        }
    }

    /// The primary and the canary, unless the route is released.
    pub fn sides(&self) -> Option<[Backend; 2]> {
        (self.routing != Routing::Released).then(|| self.sides_at(self.weight()))
    }

    pub fn sides_at(&self, canary: u8) -> [Backend; 2] {
        [
            Backend::new(self.plan.primary_service(), 100 - canary),
            Backend::new(self.plan.canary_service(), canary),
        ]
    }

    /// The two sides, or else the apex Service.
    pub fn backends(&self) -> Vec<Backend> {
        let apex = || vec![Backend::new(self.plan.apex.clone(), 100)];
        self.sides().map_or_else(apex, Vec::from)
    }

    /// An object with the apex Service's name and metadata.
    pub fn apex_object(&self, kind: Kind, spec: Value) -> Object {
        let mut object = Object::bare(kind, self.plan.apex.clone(), spec);
        if let Some(metadata) = &self.plan.service.apex {
            object.labels = metadata.labels.clone();
            let key = self.surroundings.selector_key.clone();
            object.labels.insert(key, self.plan.apex.clone());
            object.annotations = metadata.annotations.clone();
        }
        opt_out_of_gitops(&mut object);
        object
    }

    /// Why the plan names a source and there is none.
    pub fn missing_source(&self) -> Option<String> {
        let named = self.plan.source.as_ref();
        let missing = named.filter(|_| self.surroundings.source.is_none())?;
        Some(missing.fault("does not exist; create it"))
    }
}

pub fn opt_out_of_gitops(object: &mut Object) {
    let annotations = gitops_opt_out();
    object.annotations.extend(annotations);
}

//! An app's objects as the commands see them, all at once, and what a Canary would make of each.

use std::collections::BTreeMap;

use super::{is_recorded, own_route_fault, route, service, take_over, users_route};
use crate::api::{Loss, LossReason};
use crate::object::{Kind, Object};
use crate::plan::{Plan, Routing};
use crate::router::{self, Source, Surroundings};
use crate::workload::Owner;
use crate::workload::Workload;
use crate::workload::held::manifests;
use crate::workload::services::{self, Origin, Role};

const ROLES: [Role; 3] = [Role::Apex, Role::Primary, Role::Canary];

pub struct App {
    pub target: Workload,
    /// The object that [`Plan::source`] names.
    pub source: Option<Object>,
    /// Those of [`Self::wanted_objects`] that exist, each with whether it is the user's.
    pub objects: Vec<(Object, bool)>,
    /// Those of the Canary.
    annotations: BTreeMap<String, String>,
}

impl App {
    pub fn new(target: Workload, annotations: BTreeMap<String, String>) -> Self {
        Self {
            target,
            source: None,
            objects: Vec::new(),
            annotations,
        }
    }

    /// The Services and routes that the Canary writes.
    pub fn wanted_objects(&self, plan: &Plan) -> Vec<(Kind, String)> {
        let services = plan
            .services()
            .into_iter()
            .map(|name| (Kind::SERVICE, name));
        let own = plan
            .own_routes
            .iter()
            .map(|route| (route.kind.into(), route.name.clone()));
        let generated = self
            .routes(plan)
            .into_iter()
            .map(|route| (route.kind, route.name));
        services.chain(generated).chain(own).collect()
    }

    fn live(&self, kind: Kind, name: &str) -> Option<&(Object, bool)> {
        self.objects
            .iter()
            .find(|(object, _)| object.kind == kind && object.name == name)
    }

    fn users(&self, kind: Kind, name: &str) -> Option<&Object> {
        self.live(kind, name)
            .filter(|(_, is_users)| *is_users)
            .map(|(object, _)| object)
    }

    fn surroundings(&self) -> Surroundings {
        let selector = &self.target.selector;
        Surroundings {
            selector_key: selector.key.clone(),
            primary_selector: selector.of_primary().labels(),
            canary_selector: selector.labels(),
            annotations: self.annotations.clone(),
            source: self.source.clone().map(
                |Object {
                     labels,
                     annotations,
                     spec,
                     ..
                 }| Source {
                    labels,
                    annotations,
                    spec,
                },
            ),
            ..Surroundings::default()
        }
    }

    fn routes(&self, plan: &Plan) -> Vec<Object> {
        router::render(plan, Routing::PRIMARY, &self.surroundings()).objects
    }

    fn roles(plan: &Plan) -> impl Iterator<Item = Role> {
        ROLES
            .into_iter()
            .filter(|_| plan.has_service && plan.target_kind.runs_pods())
    }

    /// `is_complete` says that a route which is not here does not exist.
    pub fn unusable_routes(&self, plan: &Plan, is_complete: bool) -> Vec<Loss> {
        let unusable = plan.own_routes.iter().filter_map(|reference| {
            let live = self.live(reference.kind.into(), &reference.name);
            let users = live.map(|(route, _)| users_route(plan, route.clone()));
            let fault = own_route_fault(plan, reference, users.as_ref())
                .filter(|_| is_complete || users.is_some())?;
            Some(Loss::new(
                &reference.kind.to_string(),
                &reference.name,
                LossReason::Unusable,
                &fault,
            ))
        });
        unusable.collect()
    }

    pub fn overwritten(&self, plan: &Plan) -> Vec<Loss> {
        let services = Self::roles(plan).filter_map(|role| {
            let planned = services::service(plan, role, &(&self.target).into(), Origin::Adopted);
            service::loss(
                self.users(Kind::SERVICE, &planned.name)?,
                &planned,
                &self.target,
            )
        });
        let routes = self.routes(plan).into_iter().filter_map(|generated| {
            let users = self
                .users(generated.kind, &generated.name)
                .filter(|it| !is_recorded(&it.annotations))?;
            route::loss(users, plan, &self.surroundings())
        });
        services.chain(routes).collect()
    }

    /// Each Service and route as it is, if it exists, and as it is once the Canary is initialized.
    pub fn changes(&self, plan: &Plan) -> Vec<(Option<&Object>, Object)> {
        let primary = if plan.primary_copy().is_none() {
            self.target.clone()
        } else {
            self.target.as_primary()
        };
        let mut canary = self.target.clone();
        if plan.is_held {
            canary.selector = manifests::canary_selector(canary.selector, &Owner::of(plan, ""));
        }
        let is_written = |role: &Role| match role {
            _ if !plan.is_held => true,
            Role::Apex => self.users(Kind::SERVICE, &plan.apex).is_none(),
            Role::Primary | Role::Canary => plan.generates_route(),
        };
        let services = Self::roles(plan).filter(is_written).map(|role| {
            let pods = if role == Role::Canary {
                &canary
            } else {
                &primary
            };
            let users = self.users(Kind::SERVICE, &role.name(plan));
            let origin = users.map_or(Origin::New, |_| Origin::Adopted);
            let mut planned = services::service(plan, role, &pods.into(), origin);
            if let Some(apex) = self
                .users(Kind::SERVICE, &plan.apex)
                .filter(|_| role != Role::Apex)
            {
                service::share_ports(&mut planned, apex, plan, pods);
                if users.is_none() {
                    super::attachments::share_settings(&mut planned, apex, plan);
                }
            }
            users.inspect(|users| service::keep(&mut planned, users, pods));
            planned
        });
        let change = |planned: Object| match self.live(planned.kind, &planned.name) {
            Some((live, _)) => (Some(live), take_over(live, &planned)),
            None => (None, planned),
        };
        services.chain(self.routes(plan)).map(change).collect()
    }
}

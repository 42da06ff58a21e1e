//! Whether a route works. This is the one place that answers, for the controller and for
//! `serin check` alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::Value;

use super::Kind;
use super::provider::all_drivers;
use crate::api::{GatewayRef, RouteReason, RouteState, RouteStatus};
use crate::plan::{Plan, SpecError};
use crate::time::Timestamp;

/// What the cluster has around a route. The default knows nothing.
#[derive(Default)]
pub struct Environment {
    /// In the order of `gatewayRefs`.
    pub parents: Vec<Parent>,
    /// The routes under each of [`Inspector::topics`], Serin's own included.
    pub neighbours: BTreeMap<String, Vec<Arc<Neighbour>>>,
    /// Those of the Canary resource.
    pub annotations: BTreeMap<String, String>,
}

pub enum Parent {
    Found {
        spec: Value,
        status: Value,
        /// Both are null if its GatewayClass cannot be read.
        class_spec: Value,
        class_status: Value,
    },
    Missing,
    /// It is no Gateway, or Serin may not read it.
    Hidden,
}

/// What is kept of any route in the cluster that could compete with a Canary's.
#[derive(Debug, PartialEq)]
pub struct Neighbour {
    pub namespace: String,
    pub name: String,
    /// `None` for a manifest that is not applied yet.
    pub created: Option<Timestamp>,
    /// Those that have not refused it.
    pub parents: Vec<GatewayRef>,
}

/// How far the route is.
#[derive(Clone, Copy)]
pub enum Progress<'a> {
    /// Serin has yet to take the traffic over.
    Planned,
    /// Its latest version is not written yet.
    Writing,
    /// Of the object that carries the weights.
    Written { generation: i64, status: &'a Value },
}

pub struct Inspection<'a> {
    pub plan: &'a Plan,
    pub environment: &'a Environment,
    pub progress: Progress<'a>,
    /// A side has no ready pod, or Serin cannot tell that it has.
    pub has_empty_side: bool,
}

#[derive(Debug, PartialEq)]
pub enum Health {
    Known(RouteStatus),
    /// Nothing is known of the latest version, so what was known before stands.
    Awaited(Option<String>),
}

/// The part of a router's driver that looks at the cluster.
pub(super) struct Inspector {
    pub health: fn(&Inspection) -> Health,
    /// Refuses a plan that would do harm, or nothing, in this environment.
    pub refusal: fn(&Plan, &Environment) -> Option<SpecError>,
    /// Words for what its route claims, such as a host and a path. Routes that compete share one.
    pub topics: fn(&Plan, &Environment) -> Vec<String>,
    /// The same for anyone's object of the kind that carries the weights, with its parents.
    pub topics_of: Option<TopicsOf>,
}

type TopicsOf = fn(&DynamicObject) -> (Vec<String>, Vec<GatewayRef>);

impl Inspector {
    /// For a router whose reports Serin does not read. The drain covers its delay.
    pub const BLIND: Self = Self {
        health: |inspection| match inspection.progress {
            Progress::Planned | Progress::Writing => Health::Awaited(None),
            Progress::Written { .. } => {
                let provider = inspection.plan.provider;
                Health::of(
                    RouteReason::NeverReported,
                    format!(
                        "Serin cannot see whether requests arrive, because provider {provider} does not tell it"
                    ),
                )
            }
        },
        refusal: |_, _| None,
        topics: |_, _| Vec::new(),
        topics_of: None,
    };
}

impl Health {
    pub(super) fn of(reason: RouteReason, message: impl AsRef<str>) -> Self {
        Self::Known(RouteStatus::new(reason, message))
    }

    /// Of several parents or routes.
    pub fn worst(verdicts: Vec<Self>) -> Self {
        let rank = |verdict: &Self| match verdict {
            Self::Known(status) if status.state == RouteState::NotWorking => 0,
            _ if verdict.acceptance().is_err() => 1,
            Self::Known(status) if status.state == RouteState::Unknown => 2,
            Self::Known(status) if status.reason.is_some() => 3,
            _ => 4,
        };
        verdicts
            .into_iter()
            .min_by_key(rank)
            .unwrap_or(Self::Awaited(None))
    }

    /// Whether traffic may be moved on this route, or else what stands against that.
    pub fn acceptance(&self) -> Result<(), Option<String>> {
        match self {
            Self::Awaited(why) => Err(why.clone()),
            Self::Known(status)
                if status.state == RouteState::NotWorking
                    || status.reason == Some(RouteReason::Pending) =>
            {
                Err(status.message.clone())
            }
            Self::Known(_) => Ok(()),
        }
    }
}

impl Inspection<'_> {
    pub fn health(&self) -> Health {
        let health = (self.plan.driver().inspector.health)(self);
        match (health.acceptance(), self.environment.refusal(self.plan)) {
            (Ok(()), Some(refusal)) => Health::of(RouteReason::Unsupported, refusal.to_string()),
            _ => health,
        }
    }
}

impl Environment {
    /// Version 0.1 refused none of this, and a spec that runs may well work. So the controller
    /// applies this only to a new spec, and [`Inspection::health`] warns of it otherwise.
    pub fn refusal(&self, plan: &Plan) -> Option<SpecError> {
        (plan.driver().inspector.refusal)(plan, self)
            .or_else(|| super::grpc_status::refusal(plan, self))
            .or_else(|| plan.mixed_sides.as_deref().cloned())
    }

    /// The kind of [`Self::neighbours`] and the topics to fill it for, if the router needs them.
    pub fn wanted(&self, plan: &Plan) -> Option<(Kind, Vec<String>)> {
        let driver = plan.driver();
        let kind = driver.inspector.topics_of.and(driver.kinds.last())?;
        Some((*kind, (driver.inspector.topics)(plan, self)))
    }

    pub(super) fn under(&self, topic: &str) -> impl Iterator<Item = &Neighbour> + use<'_> {
        self.neighbours
            .get(topic)
            .into_iter()
            .flatten()
            .map(Arc::as_ref)
    }
}

impl Neighbour {
    /// Whether objects of this kind can be neighbours.
    pub fn can_be(kind: Kind) -> bool {
        topics_of(kind).is_some()
    }

    /// With the topics to keep it under.
    pub fn of(kind: Kind, object: &DynamicObject) -> Option<(Vec<String>, Self)> {
        let (topics, parents) = topics_of(kind)?(object);
        let neighbour = Self {
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
            created: object.creation_timestamp().as_ref().map(Timestamp::from),
            parents,
        };
        Some((topics, neighbour))
    }
}

fn topics_of(kind: Kind) -> Option<TopicsOf> {
    all_drivers()
        .find(|driver| driver.kinds.last() == Some(&kind))?
        .inspector
        .topics_of
}

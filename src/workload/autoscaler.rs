//! The primary's copy of the target's HorizontalPodAutoscaler or ScaledObject.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::keda;
pub(crate) use super::keda::{PAUSE_ANNOTATION, pause};
use crate::api::AutoscalerKind;
use crate::object::{Object, primary_name, unclaimed};
use crate::plan::{Autoscaler, Plan};

/// The replica counts that an autoscaler allows while there is load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    /// The least replicas.
    pub min: u32,
    /// The most replicas.
    pub max: u32,
}

impl Range {
    pub(crate) fn of(kind: AutoscalerKind, spec: &Value) -> Self {
        let (min, max, default_max) = match kind {
            AutoscalerKind::HorizontalPodAutoscaler => ("minReplicas", "maxReplicas", 1),
            AutoscalerKind::ScaledObject => (keda::MIN, keda::MAX, keda::DEFAULT_MAX),
        };
        Self {
            min: u32::deserialize(&spec[min]).unwrap_or(1).max(1),
            max: u32::deserialize(&spec[max]).unwrap_or(default_max).max(1),
        }
    }

    /// The primary's, if this is the target's.
    pub(crate) fn of_primary(self, autoscaler: &Autoscaler) -> Self {
        let min = autoscaler.primary_min.unwrap_or(self.min);
        let max = autoscaler.primary_max.unwrap_or(self.max.max(min));
        Self {
            min: min.min(max),
            max,
        }
    }

    pub(crate) fn fit(self, replicas: u32) -> u32 {
        replicas.max(self.min).min(self.max)
    }
}

/// How a rollout narrows the bounds of the primary's autoscaler.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// The primary must not shrink while the canary carries part of its load.
    AtLeast(u32),
    /// It has given the canary its share, which may leave it below its own minimum, and it may grow.
    From(u32),
    /// It must not take back the replicas that it has lent.
    Exactly(u32),
}

/// Without a `behavior`, an autoscaler scales back up to the most that it wanted in the last minutes.
pub(super) fn forget_recommendations(spec: &mut Map<String, Value>) {
    let at_once = json!({ "scaleUp": { "stabilizationWindowSeconds": 0 } });
    spec.entry("behavior").or_insert(at_once);
}

/// The user's autoscaler.
#[expect(missing_docs, reason = "only `internals` exports from it")]
pub struct Source<'a> {
    pub labels: &'a BTreeMap<String, String>,
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a Value,
}

/// The primary's copy of the target's autoscaler.
pub fn for_primary(
    plan: &Plan,
    autoscaler: &Autoscaler,
    source: &Source,
    held: Option<Hold>,
) -> Object {
    let range = Range::of(autoscaler.kind, source.spec).of_primary(autoscaler);
    let mut spec = source.spec.as_object().cloned().unwrap_or_default();
    let (mut labels, mut annotations) = (unclaimed(source.labels), BTreeMap::new());
    if autoscaler.kind == AutoscalerKind::ScaledObject {
        keda::retarget(&mut spec, plan, autoscaler);
        keda::bound(&mut spec, autoscaler, range, held);
        labels = keda::labels(source.labels);
        annotations = keda::annotations(source.annotations, held);
    } else {
        let (min, max) = match held {
            // An autoscaler leaves a workload without replicas alone, and refuses bounds of zero.
            Some(Hold::Exactly(replicas)) => (replicas.max(1), replicas.max(1)),
            Some(Hold::From(replicas)) => {
                forget_recommendations(&mut spec);
                (replicas, range.max.max(replicas))
            }
            Some(Hold::AtLeast(replicas)) => (range.fit(replicas), range.max),
            None => (range.min, range.max),
        };
        let target =
            json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": plan.primary_name() });
        spec.insert("scaleTargetRef".into(), target);
        spec.insert("minReplicas".into(), min.into());
        spec.insert("maxReplicas".into(), max.into());
    }
    Object {
        kind: autoscaler.kind.into(),
        name: primary_name(&autoscaler.name),
        labels,
        annotations,
        spec: spec.into(),
        mesh: None,
    }
}

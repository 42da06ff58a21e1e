//! One side of a rollout, the primary or the canary, as its workload's own status tells it.
//! Its pods add only the diagnosis.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::diagnosis::Diagnosis;
use super::{Ports, RevisionId};
use crate::api::TargetKind;
use crate::time::Timestamp;

/// Which side of a rollout a workload is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "its variants are its values")]
pub enum Role {
    Canary,
    Primary,
}

/// One side of a rollout, as its workload's status tells it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Side {
    /// The digest of the pod template.
    pub template: String,
    /// The revision that Serin wrote to it. Only the primary has one.
    pub revision: Option<RevisionId>,
    /// Its container images.
    pub images: Vec<String>,
    /// For a canary within the target: what tells its requests from the primary's in a query.
    pub mark: String,
    /// Of a primary: Kubernetes has let go of the revision before its present one.
    pub has_no_way_back: bool,
    /// Of a primary: Kubernetes has given all of its pods a revision that was not promoted.
    pub is_displaced: bool,
    /// Of a primary that is the user's own workload: its user or autoscaler has scaled it to zero.
    #[serde(skip)]
    pub is_idle: bool,
    /// A claim that its pods write, and that its strategy keeps two revisions from sharing.
    pub sole_claim: Option<String>,
    /// The names of the resources that its pods reserve.
    pub resources: BTreeSet<String>,
    /// The memory limits of its containers, in bytes and by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub memory_limits: BTreeMap<String, u64>,
    /// The ports that its pods declare.
    pub ports: Ports,
    /// How it replaces its pods.
    pub strategy: Strategy,
    /// A HorizontalPodAutoscaler scales it, whether or not the Canary names one.
    pub is_autoscaled: bool,
    /// The field manager that wrote `replicas` along with the rest of its manifest.
    pub replicas_writer: Option<String>,
    /// It has one replica, and nothing shows that anyone asked for that. Removing the field does the same.
    pub replicas_were_reset: bool,
    /// While no field manager owns `replicas`: the time of its last server-side apply, or else zero.
    pub replicas_unowned_since: Option<Timestamp>,
    /// Whether its own rollout is paused.
    pub paused: bool,
    /// Rises with each change of its spec, even one that was undone before it was seen.
    pub generation: i64,
    /// Whether the counts below describe the present spec.
    pub observed: bool,
    /// The replicas that it asks for.
    pub desired: u32,
    /// The pods that it has, of any template.
    pub total: u32,
    /// Those of its present template.
    pub updated: u32,
    /// Those that pass their readiness probes.
    pub ready: u32,
    /// Those that have been ready for `minReadySeconds`.
    pub available: u32,
    /// `None` until its pods have been read.
    #[serde(skip)]
    pub diagnosis: Option<Diagnosis>,
}

impl Side {
    /// Whether it has a ready pod, or is meant to have none.
    pub fn is_serving(&self) -> bool {
        self.desired > 0 && self.ready > 0 || self.is_idle
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.observed && self.desired == 0 && self.total == 0
    }

    /// Whether no pod of an earlier template is left.
    pub(crate) fn is_current(&self) -> bool {
        self.observed && self.total <= self.updated
    }

    /// Whether it runs its template alone, with `percent` of its pods available, and at least one.
    /// The error says what is missing.
    pub fn readiness(&self, percent: u8) -> Result<(), String> {
        let Self {
            desired,
            updated,
            available,
            ..
        } = *self;
        let needed = (u64::from(desired) * u64::from(percent) / 100).max(1);
        let missing = if self.is_idle && self.is_current() {
            return Ok(());
        } else if desired == 0 && !self.is_idle {
            match &self.replicas_writer {
                Some(writer) => {
                    format!("{writer} set its replicas to zero; leave them out of its manifest")
                }
                None => "it is scaled to zero".into(),
            }
        } else if !self.observed {
            "Kubernetes has not seen its latest spec yet".into()
        } else if self.paused && (updated < desired || !self.is_current()) {
            "it is paused; run `kubectl rollout resume` on it".into()
        } else if updated < desired {
            format!("{updated} of {desired} pods are updated")
        } else if !self.is_current() {
            "pods of an earlier template are still running".into()
        } else if u64::from(available) < needed {
            format!("{available} of {desired} pods are available")
        } else {
            return Ok(());
        };
        Err(missing)
    }
}

/// How a workload replaces its pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    #[serde(rename = "type")]
    kind: StrategyKind,
    rolling_update: Option<RollingUpdate>,
    /// A DaemonSet's, which rounds up.
    is_by_node: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum StrategyKind {
    Recreate,
    #[default]
    RollingUpdate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
}

impl Strategy {
    /// Where the spec of this kind has it.
    pub(crate) fn field(kind: TargetKind) -> &'static str {
        kind.pods().strategy_field
    }

    /// It stops all old pods first.
    pub const RECREATE: Self = Self {
        kind: StrategyKind::Recreate,
        rolling_update: None,
        is_by_node: false,
    };

    /// With a DaemonSet's defaults and rounding.
    pub(crate) fn by_node(mut self) -> Self {
        let rolling = self.rolling_update.get_or_insert_default();
        rolling.max_surge.get_or_insert(IntOrString::Int(0));
        rolling.max_unavailable.get_or_insert(IntOrString::Int(1));
        self.is_by_node = true;
        self
    }

    /// A rolling update that stops no pod before another is ready.
    pub(super) fn surging() -> Value {
        json!({ "type": "RollingUpdate", "rollingUpdate": { "maxSurge": "25%", "maxUnavailable": 0 } })
    }

    /// Whether a new template may stop all of `replicas` pods before one of its own is ready.
    pub fn stops_all(&self, replicas: u32) -> bool {
        self.unavailable(replicas) >= replicas.max(1)
    }

    /// How many of `replicas` pods it may stop before new ones are ready.
    pub(crate) fn unavailable(&self, replicas: u32) -> u32 {
        if self.kind == StrategyKind::Recreate {
            return replicas.max(1);
        }
        let rolling = self.rolling_update.clone().unwrap_or_default();
        let hundredths = |amount| match amount {
            None => 25 * i64::from(replicas),
            Some(IntOrString::Int(pods)) => 100 * i64::from(pods),
            Some(IntOrString::String(percent)) => {
                let percent: i32 = percent.trim_end_matches('%').parse().unwrap_or(0);
                i64::from(percent) * i64::from(replicas)
            }
        };
        // Kubernetes rounds down, but takes one pod if it may not add any.
        let at_least = i64::from(hundredths(rolling.max_surge) == 0);
        let rounding = if self.is_by_node { 99 } else { 0 };
        let unavailable = ((hundredths(rolling.max_unavailable) + rounding) / 100).max(at_least);
        u32::try_from(unavailable).unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readiness_needs_one_pod_whatever_the_threshold() {
        let side = |available| Side {
            observed: true,
            desired: 4,
            total: 4,
            updated: 4,
            available,
            ..Side::default()
        };
        assert!(side(0).readiness(0).is_err());
        assert!(side(1).readiness(0).is_ok());
        assert_eq!(
            side(2).readiness(75).unwrap_err(),
            "2 of 4 pods are available"
        );
        assert!(side(3).readiness(75).is_ok());
        assert!(
            Side {
                total: 5,
                ..side(4)
            }
            .readiness(75)
            .is_err()
        );
        assert!(
            Side {
                observed: false,
                ..side(4)
            }
            .readiness(75)
            .is_err()
        );
    }

    #[test]
    fn a_rolling_update_can_stop_every_pod_too() {
        let rolling = |surge, unavailable| {
            let update = json!({ "maxSurge": surge, "maxUnavailable": unavailable });
            Strategy::deserialize(json!({ "rollingUpdate": update })).unwrap()
        };
        assert!(Strategy::RECREATE.stops_all(3));
        assert!(!Strategy::default().stops_all(1));
        assert!(rolling(json!(1), json!("100%")).stops_all(3));
        assert!(rolling(json!(0), json!("25%")).stops_all(1));
        assert!(!rolling(json!(0), json!(1)).stops_all(2));
        assert!(Strategy::default().by_node().stops_all(1));
        assert!(!Strategy::default().by_node().stops_all(2));
        assert!(rolling(json!(0), json!("60%")).by_node().stops_all(2));
    }
}

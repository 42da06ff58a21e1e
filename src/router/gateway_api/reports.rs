//! What the gateways say of an HTTPRoute.

use serde::Deserialize;
use serde_json::Value;

use super::parents::{resolved, resolved_parents};
use super::{features, items};
use crate::api::{GATEWAY_GROUP, GatewayRef, RouteReason, RouteStatus};
use crate::router::{Health, Inspection, Parent};
use crate::text::excerpt;

/// Gateways give these for a Service without pods, which the canary's is at rest.
const NO_PODS: [&str; 2] = ["BackendNotFound", "EndpointsNotFound"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Entry {
    parent_ref: GatewayRef,
    controller_name: String,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: Option<i64>,
}

impl Entry {
    /// Those in the status of a route in this namespace.
    pub fn all(status: &Value, namespace: &str) -> serde_json::Result<Vec<Self>> {
        let read = |entry| {
            let mut entry = Self::deserialize(entry)?;
            entry.parent_ref = resolved(&entry.parent_ref, namespace);
            Ok(entry)
        };
        items(&status["parents"]).iter().map(read).collect()
    }

    pub fn is_refusal_by(&self, parent: &GatewayRef) -> bool {
        self.parent_ref == *parent
            && self
                .condition("Accepted")
                .is_some_and(|it| it.status == "False")
    }

    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.kind == kind)
    }

    /// `None` if it has no verdict.
    fn judge(&self, inspection: &Inspection, generation: i64) -> Option<Health> {
        let accepted = self.condition("Accepted")?;
        let name = excerpt(&self.parent_ref.name, 100);
        let quoting = |reason, what: &str, condition: &Condition| {
            let report = excerpt(&format!("{}: {}", condition.reason, condition.message), 300);
            Some(Health::of(
                reason,
                format!(
                    "gateway {name} {what}: {}",
                    report.trim_end_matches([':', '.'])
                ),
            ))
        };
        if !accepted.is_of(generation) {
            return Some(Health::Awaited(Some(format!(
                "gateway {name} has not seen the latest route yet"
            ))));
        }
        match &*accepted.status {
            "True" => {}
            "False" => {
                return quoting(RouteReason::Refused, "has not accepted the route", accepted);
            }
            _ => return quoting(RouteReason::Pending, "has not accepted the route", accepted),
        }
        if let Some(field) = features::dropped_by(&self.controller_name, inspection.plan) {
            let message = format!(
                "Linkerd accepts a route with spec.{field} and then ignores it; remove that field"
            );
            return Some(Health::of(RouteReason::Refused, message));
        }
        // GKE says so whether its load balancer has the change, which can take minutes.
        if let Some(applied) = self
            .condition("Reconciled")
            .filter(|it| it.status != "True" || !it.is_of(generation))
        {
            // It may make a Service's endpoint group only with its first pod, which must not wait for this.
            let lacks_pods = inspection.has_empty_side && inspection.plan.target_kind.runs_pods();
            let reason = match lacks_pods && applied.is_of(generation) {
                true => RouteReason::NotReported,
                false => RouteReason::Pending,
            };
            return quoting(reason, "has not applied the route yet", applied);
        }
        let holding = |kind, status: &str| {
            self.condition(kind)
                .filter(|it| it.status == status && it.is_of(generation))
        };
        if let Some(partial) = holding("PartiallyInvalid", "True") {
            return quoting(
                RouteReason::Refused,
                "has dropped a rule of the route",
                partial,
            );
        }
        match holding("ResolvedRefs", "False") {
            Some(refs) if !refs.is_about_pods(inspection) => quoting(
                RouteReason::UnresolvedReference,
                "refuses a backend of the route",
                refs,
            ),
            // It may be a moment behind the pods.
            Some(refs) if !inspection.has_empty_side => quoting(
                RouteReason::Pending,
                "has not found a backend of the route",
                refs,
            ),
            _ => Some(Health::Known(RouteStatus::WORKING)),
        }
    }
}

impl Condition {
    fn is_of(&self, generation: i64) -> bool {
        self.observed_generation
            .is_none_or(|seen| seen >= generation)
    }

    /// Serin's own Services are known to exist. Only the message tells them from a mirror's.
    fn is_about_pods(&self, inspection: &Inspection) -> bool {
        let mut mirrors = inspection
            .plan
            .service
            .mirror
            .iter()
            .flat_map(|mirror| &mirror.backend_ref);
        let names = || {
            self.message
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        };
        NO_PODS.contains(&&*self.reason)
            && !mirrors.any(|mirror| names().any(|name| name == mirror.name))
    }
}

/// The worst that any parent says.
pub fn judge(inspection: &Inspection, generation: i64, status: &Value) -> Health {
    let entries = match Entry::all(status, &inspection.plan.namespace) {
        Ok(entries) => entries,
        Err(error) => {
            return Health::of(
                RouteReason::Pending,
                format!(
                    "the route's status is unreadable: {}",
                    excerpt(&error.to_string(), 200)
                ),
            );
        }
    };
    let mut verdicts = Vec::new();
    for (index, reference) in resolved_parents(inspection.plan).iter().enumerate() {
        let of = |is_its: &dyn Fn(&GatewayRef) -> bool| {
            let own = entries.iter().filter(|entry| is_its(&entry.parent_ref));
            own.filter_map(|entry| entry.judge(inspection, generation))
                .collect::<Vec<_>>()
        };
        let mut own = of(&|parent| parent == reference);
        if own.is_empty() {
            // A controller may add or drop the listener. But the entry of a parent that was removed
            // can linger, so such a one counts only in favour.
            own = of(&|parent| parent.whole() == reference.whole());
            own.retain(|verdict| verdict.acceptance().is_ok());
        }
        if own.is_empty() {
            own.push(silence(
                reference,
                inspection.environment.parents.get(index),
            ));
        }
        verdicts.extend(own);
    }
    Health::worst(verdicts)
}

/// What it means that a parent says nothing of the route.
fn silence(reference: &GatewayRef, parent: Option<&Parent>) -> Health {
    // The CRD's default conditions are Unknown.
    let reports = |status: &Value| {
        items(&status["conditions"])
            .iter()
            .any(|it| it["status"] != "Unknown")
    };
    let shown = reference.shown();
    let doubt = match parent {
        Some(Parent::Found { status, .. }) if reports(status) => {
            return Health::of(
                RouteReason::Pending,
                format!("{shown} has not taken the route yet"),
            );
        }
        Some(Parent::Found { .. }) => ", nor on itself; check that its controller runs",
        _ if reference.group.as_deref() == Some(GATEWAY_GROUP) => {
            ", and Serin may not read it; check that it exists"
        }
        _ => "",
    };
    Health::of(
        RouteReason::NotReported,
        format!(
            "Serin cannot see whether requests arrive, because {shown} does not report on the route{doubt}"
        ),
    )
}

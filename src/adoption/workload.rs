//! What a copy of the target would take from it: its autoscaler, and a volume that it has to itself.

use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::api::{AutoscalerKind, Loss, LossReason};
use crate::object::Kind;
use crate::plan::Plan;
use crate::workload::Side;

/// An autoscaler as its user has written it.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaler {
    kind: AutoscalerKind,
    name: Box<str>,
}

impl Scaler {
    /// KEDA makes a HorizontalPodAutoscaler for each ScaledObject.
    pub fn of(kind: AutoscalerKind, object: &DynamicObject) -> Self {
        let mut owners = object.owner_references().iter();
        match owners.find(|owner| owner.kind == Kind::SCALED_OBJECT.kind) {
            Some(owner) => Self {
                kind: AutoscalerKind::ScaledObject,
                name: owner.name.as_str().into(),
            },
            None => Self {
                kind,
                name: object.name_any().into(),
            },
        }
    }
}

/// The arguments are an autoscaler of the target and one of the primary.
pub fn stranded_scaler(plan: &Plan, [targets, primarys]: [Option<&Scaler>; 2]) -> Option<Loss> {
    let is_stranded = plan.sides().has_replicas()
        && !plan.is_held
        && plan.autoscaler.is_none()
        && primarys.is_none();
    let Scaler { kind, name } = targets.filter(|_| is_stranded)?;
    let (kind, target) = (Kind::from(*kind).kind, &plan.target);
    let message = format!(
        "{kind} {name} scales {target}, which has no pods between releases, so the app would never scale \
         again; name it in spec.autoscalerRef"
    );
    Some(Loss::new(kind, name, LossReason::LosesPods, &message))
}

pub fn shared_claim(plan: &Plan, target: &Side) -> Option<Loss> {
    let claim = target
        .sole_claim
        .as_ref()
        .filter(|_| plan.sides().copies_pods() || plan.is_held)?;
    let message = format!(
        "The strategy Recreate keeps two revisions of {} from writing PersistentVolumeClaim {claim} at \
         once, and the primary and the canary would; release it without a Canary, or set RollingUpdate \
         if the app can share the volume",
        plan.target
    );
    Some(Loss::new(
        "PersistentVolumeClaim",
        claim,
        LossReason::SharesVolume,
        &message,
    ))
}

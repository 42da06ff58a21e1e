//! Reads a target that is released in place, and works out what to write into it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::generated::Generated;
use super::{Reader, Subject};
use crate::controller::cache::summary::Summary;
use crate::object::Kind;
use crate::plan::{Plan, Routing};
use crate::rollout::{Seen, SidesNote};
use crate::workload::kinds::in_place::{
    InPlace, Notes, Pair, Parts, SIDES_ANNOTATION, Split, Target,
};

pub fn note_on(target: &Summary) -> Option<SidesNote> {
    Some(SidesNote {
        uid: target.uid.clone(),
        text: target.plain()?.annotations.get(SIDES_ANNOTATION)?.clone(),
    })
}

pub async fn target(
    reader: &mut Reader,
    plan: &Plan,
    driver: &InPlace,
) -> Seen<(Target, Arc<Summary>)> {
    let key = reader.key(plan.target_kind.into(), &plan.target);
    let live = match reader.read(key.kind, &key.name).await {
        Seen::Found(live) => live,
        other => return other.and_then(|_| Seen::Missing),
    };
    let Some((object, body)) = live.object(key.kind, &key.name).zip(live.plain()) else {
        return Seen::Missing;
    };
    let mut target = Target::new(object, &key.namespace, live.generation, body.status.clone());
    let kept = reader
        .sides_note
        .as_ref()
        .filter(|kept| kept.uid == live.uid);
    if let Some(kept) = kept.filter(|_| note_on(&live).is_none()) {
        target.notes = Notes::read(&kept.text);
    }
    for name in [plan.primary_service(), plan.apex.clone()]
        .iter()
        .filter(|_| plan.has_service)
    {
        let service = reader.read(Kind::SERVICE, name).await;
        let body = service.found().and_then(|service| service.plain());
        target
            .service_selectors
            .extend(body.map(|body| body.spec["selector"].clone()));
    }
    match (driver.parts)(&target) {
        Parts::None => {}
        Parts::Pods => {
            let selector = LabelSelector::deserialize(&body.spec["selector"]).unwrap_or_default();
            match reader.members(&key, &selector).await {
                Ok(pods) => target.pods = Some(pods),
                Err(why) => return Seen::Unknown(why),
            }
        }
        Parts::Named(kind, names) => {
            for name in names {
                match reader.read(kind, &name).await {
                    Seen::Found(part) => target
                        .statuses
                        .extend(part.plain().map(|body| (name, body.status.clone()))),
                    Seen::Missing => {}
                    Seen::Unknown(why) => return Seen::Unknown(why),
                }
            }
        }
    }
    Seen::Found((target, live))
}

pub async fn sides(reader: &mut Reader, plan: &Plan, driver: &InPlace) -> Seen<Pair> {
    Box::pin(target(reader, plan, driver))
        .await
        .and_then(|(target, _)| {
            let unusable =
                |problem| Seen::Unknown(format!("{} {}: {problem}", plan.target_kind, plan.target));
            (driver.sides)(&target, &reader.shared.settings.workloads)
                .map_or_else(unusable, Seen::Found)
        })
}

/// The target after `change` to what Serin has noted on it. `None` for a kind that is not released
/// in place, and for a target that cannot be read.
pub async fn amended(
    reader: &mut Reader,
    subject: &Subject<'_>,
    routing: Option<Routing>,
    change: impl FnOnce(&mut Notes),
) -> Option<Generated> {
    let (driver, memory) = (subject.plan.sides().in_place()?, subject.memory);
    let Seen::Found((target, live)) = Box::pin(target(reader, subject.plan, driver)).await else {
        return None;
    };
    let split = routing.map(|routing| Split {
        routing,
        candidate: memory.latest_revision(),
    });
    Some(Generated::holding(
        driver.amended(target, memory.snapshots(), split, change),
        live,
    ))
}

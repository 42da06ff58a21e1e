//! A Knative Service as the target. Each side is one of its Revisions, which Knative runs and scales.
//! `spec.traffic` always names them, so a Revision that is pushed gets no request by itself.

use std::sync::Arc;

use kube::api::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};

use super::in_place::{InPlace, Known, Pair, Parts, Split, Target};
use super::{Driver, LiveWorkload};
use crate::api::{Loss, LossReason, ProblemReason, TargetKind};
use crate::json::{self, items};
use crate::object::{Kind, Object};
use crate::plan::{Conventions, Routing};
use crate::workload::diagnosis::{Diagnosis, Trouble};
use crate::workload::sides::Revisions;
use crate::workload::{PodTemplate, Selector, Side, Workload};

pub const SERVICE: Kind = Kind::new("serving.knative.dev", "v1", "Service", "services");
const REVISION: Kind = Kind::new(SERVICE.group, "v1", "Revision", "revisions");
/// Flagger reads the primary from this, should it come back.
const PRIMARY_ANNOTATION: &str = "flagger.app/primary-revision";

pub(super) const DRIVER: Driver = Driver {
    resource: SERVICE,
    sides: &Revisions(&IN_PLACE),
    read,
    revision_field: "/f:spec/f:template",
    pods: None,
};

const IN_PLACE: InPlace = InPlace {
    present,
    parts: |target| {
        let known = [candidate(target), target.notes.of_primary()]
            .into_iter()
            .flatten();
        Parts::Named(REVISION, known.map(|known| known.name.clone()).collect())
    },
    sides,
    follow,
    release,
    // `latestRevision` means the latest that is ready, which may be one that was rejected.
    is_settled: |target| {
        present(target).is_some_and(|name| target.status["latestReadyRevisionName"] == name)
    },
    written_field: "/spec/traffic",
    objection,
};

/// Null if the status has none of this type.
pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = items(&status["conditions"]).iter();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// Knative marks a spec as observed before its Configuration has made the Revision.
fn present(target: &Target) -> Option<String> {
    let is_behind = condition(&target.status, "ConfigurationsReady")["reason"] == "OutOfDate";
    let name = target.status["latestCreatedRevisionName"].as_str();
    name.filter(|_| target.is_observed() && !is_behind)
        .map(String::from)
}

fn candidate(target: &Target) -> Option<&Known> {
    target.notes.known(Some(&target.revision_id()))
}

fn read(_: TargetKind, object: &DynamicObject, _: &Conventions) -> Result<LiveWorkload, String> {
    let template = PodTemplate::deserialize(&object.data["spec"]["template"])
        .map_err(|error| error.to_string())?;
    Ok(LiveWorkload {
        workload: workload(&template, None, &Value::Null),
        template,
        is_verbatim: true,
    })
}

/// A Revision counts as one pod. `status` is the Revision's.
fn workload(template: &PodTemplate, known: Option<&Known>, status: &Value) -> Workload {
    let state = condition(status, "Ready");
    let ready = u32::from(state["status"] == "True");
    let trouble = (state["status"] == "False").then(|| {
        let reason = match state["reason"].as_str().unwrap_or_default() {
            "ContainerMissing" | "ImagePullBackOff" | "ErrImagePull" => {
                ProblemReason::ImagePullFailed
            }
            reason if reason.starts_with("ExitCode") => ProblemReason::CrashLoop,
            _ => ProblemReason::CannotStart,
        };
        let said = state["message"].as_str().unwrap_or_default();
        (
            Arc::new(Trouble {
                is_lasting: true,
                ..Trouble::of_pod(reason, "Knative cannot start the Revision", said)
            }),
            1,
        )
    });
    Workload {
        side: Side {
            template: template.digest(),
            images: known.map_or_else(|| template.images(), |known| known.images.clone()),
            mark: known.map(|known| known.name.clone()).unwrap_or_default(),
            observed: true,
            desired: 1,
            total: 1,
            updated: 1,
            ready,
            available: ready,
            diagnosis: Some(Diagnosis {
                has_turned_unready: trouble.is_some(),
                troubles: Vec::from_iter(trouble),
                vacating_until: None,
                refused_set: None,
            }),
            ..Side::default()
        },
        selector: Selector {
            key: "app".into(),
            value: String::new(),
            whole: Default::default(),
        },
        other_labels: [].into(),
        ports: Vec::new(),
        configs: [].into(),
        pod_mark: String::new(),
        is_marked: false,
    }
}

fn sides(target: &Target, _: &Conventions) -> Result<Pair, String> {
    let template = target.template();
    let side = |known: Option<&Known>| {
        let status = known.and_then(|known| target.statuses.get(&known.name));
        workload(&template, known, status.unwrap_or(&Value::Null))
    };
    let primary = target.notes.of_primary().map(|known| {
        let mut primary = side(Some(known));
        primary.side.revision = Some(known.id.clone());
        primary
    });
    Ok(Pair {
        canary: side(candidate(target)),
        primary,
        misplaced: None,
    })
}

/// The user's tagged entries keep their URLs, and get no share of the main one.
fn tagged(spec: &Value) -> Vec<Value> {
    let mut entries = items(&spec["traffic"]).to_vec();
    entries.retain(|entry| json::is_set(&entry["tag"]));
    entries
        .iter_mut()
        .for_each(|entry| json::set(entry, "percent", 0.into()));
    entries
}

fn follow(target: &mut Target, split: Option<Split>, object: &mut Object) {
    let Some(primary) = target.notes.of_primary() else {
        return;
    };
    object
        .annotations
        .insert(PRIMARY_ANNOTATION.into(), primary.name.clone());
    let Some(Split { routing, candidate }) = split else {
        return;
    };
    let canary = target
        .notes
        .known(candidate)
        .filter(|it| routing != Routing::Released && it.name != primary.name);
    let share = canary.map_or(0, |_| routing.weight());
    let shares = [
        (Some(primary), 100 - share),
        (canary.filter(|_| share > 0), share),
    ];
    let named = shares.into_iter().filter_map(|(known, percent)| {
        Some(json!({ "revisionName": known?.name, "latestRevision": false, "percent": percent }))
    });
    json::set(
        &mut object.spec,
        "traffic",
        named.chain(tagged(&target.object.spec)).collect(),
    );
}

fn release(object: &mut Object) {
    object.annotations.remove(PRIMARY_ANNOTATION);
    let mut traffic = tagged(&object.spec);
    match traffic
        .iter_mut()
        .find(|entry| entry["latestRevision"] == true)
    {
        Some(latest) => json::set(latest, "percent", 100.into()),
        None => traffic.insert(0, json!({ "latestRevision": true, "percent": 100 })),
    }
    json::set(&mut object.spec, "traffic", traffic.into());
}

/// The latest Revision becomes the primary, so it must be the one that serves already.
fn objection(target: &Target) -> Option<Loss> {
    let name = &target.object.name;
    let latest = present(target).filter(|_| target.notes.primary.is_none())?;
    let mut entries = items(&target.status["traffic"]).iter();
    let other =
        entries.find(|entry| json::is_set(&entry["percent"]) && entry["revisionName"] != latest)?;
    let message = format!(
        "Knative Service {name} sends {}% to Revision {}, and Serin would send all traffic to the latest, {latest}; \
         give the latest all traffic first, and if it is bad, push the good template again before that",
        other["percent"],
        other["revisionName"].as_str().unwrap_or_default()
    );
    Some(Loss::new(
        SERVICE.kind,
        name,
        LossReason::Overwritten,
        &message,
    ))
}

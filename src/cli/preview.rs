//! `serin plan --cluster`: what adoption would create and change. It only reads.

use anyhow::Context;
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use similar::TextDiff;

use super::check::{Lookup, adoption};
use super::manifests::Manifest;
use crate::api::Loss;
use crate::json;
use crate::object::{Kind, Object};
use crate::plan::{Plan, Routing, Settings};
use crate::view::{Style, Tone};
use crate::workload::held::HELD_LABEL;
use crate::workload::held::manifests;
use crate::workload::kinds::in_place::{Split, Target};
use crate::workload::sides::Scaling;
use crate::workload::{Owner, PodSet, REVISION_KEY, Revision, Snapshot, autoscaler};

#[derive(Serialize)]
pub struct Preview {
    canary: String,
    changes: Vec<Change>,
    /// What is created beside those.
    notes: Vec<String>,
    losses: Vec<Loss>,
}

#[derive(Serialize)]
struct Change {
    object: String,
    /// Null for an object that is created.
    before: Value,
    after: Value,
}

impl Change {
    fn new(before: Option<&Object>, after: &Object) -> Self {
        // Serin's own bookkeeping is long, and says nothing to the reader.
        let shown = |object: &Object| {
            let mut metadata =
                json!({ "labels": object.labels, "annotations": object.annotations });
            for entries in metadata
                .as_object_mut()
                .into_iter()
                .flat_map(|it| it.values_mut())
                .filter_map(Value::as_object_mut)
            {
                entries
                    .retain(|key, _| !key.starts_with("serin.flagger.app/") || key == HELD_LABEL);
            }
            json!({ "metadata": json::without(metadata, |it| *it == json!({})), "spec": object.spec })
        };
        Self {
            object: format!("{}/{}", after.kind.kind, after.name),
            before: before.map(shown).unwrap_or_default(),
            after: shown(after),
        }
    }

    fn text(&self, style: Style) -> String {
        let yaml = |value: &Value| match value {
            Value::Null => String::new(),
            _ => serde_saphyr::to_string(value).unwrap_or_default(),
        };
        let (before, after) = (yaml(&self.before), yaml(&self.after));
        let old = if self.before.is_null() {
            "/dev/null"
        } else {
            &self.object
        };
        let diff = TextDiff::from_lines(&before, &after)
            .unified_diff()
            .header(old, &self.object)
            .to_string();
        let paint = |line: &str| {
            let line: String = line.chars().filter(|c| !c.is_control()).collect();
            let tone = match line.chars().next() {
                _ if line.starts_with("--- ") || line.starts_with("+++ ") => Tone::Strong,
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                _ => Tone::Faint,
            };
            style.paint(tone, line) + "\n"
        };
        diff.lines().map(paint).collect()
    }
}

impl Preview {
    pub fn text(&self, style: Style) -> String {
        let mut text = format!(
            "\n{}\n",
            style.paint(Tone::Strong, format!("Adoption by {}", self.canary))
        );
        text.extend(self.changes.iter().map(|change| change.text(style)));
        text.extend(self.notes.iter().map(|note| style.hang("", note)));
        for loss in &self.losses {
            let lead = if loss.blocks {
                style.paint(Tone::Bad, "Blocked: ")
            } else {
                style.paint(Tone::Warning, "Warning: ")
            };
            text += &style.hang(&lead, &format!("{}.", loss.advice()));
        }
        text
    }
}

pub async fn of(
    lookup: &mut Lookup<'_>,
    canary: &Manifest,
    plan: &Plan,
    settings: &Settings,
) -> anyhow::Result<Preview> {
    let (kind, namespace) = (plan.target_kind, &plan.namespace);
    let target = lookup.object(kind.into(), namespace, &plan.target).await?;
    let target = target.with_context(|| format!("found no {kind} {} in namespace {namespace}; correct spec.targetRef, or choose another with -n", plan.target))?;
    let mut preview = Preview {
        canary: format!("{namespace}/{}", plan.name),
        changes: Vec::new(),
        notes: Vec::new(),
        losses: adoption::losses(lookup, canary, plan, settings).await?,
    };
    let live = lookup.live(Kind::CANARY, namespace, &plan.name).await?;
    if live.is_some_and(|live| live.data["status"]["lastPromotedSpec"].is_string()) {
        preview
            .notes
            .push("The Canary has taken the app over already.".into());
        return Ok(preview);
    }
    let holding = plan
        .read_target(&target, &settings.workloads)
        .map_err(|problem| anyhow::anyhow!("{kind} {}: {problem}", plan.target))?;
    if let Some(app) = adoption::app(lookup, canary, plan, settings).await? {
        preview.changes.extend(
            app.changes(plan)
                .iter()
                .map(|(before, after)| Change::new(*before, after)),
        );
    }
    let before = Object::of(kind.into(), &target);
    preview
        .changes
        .push(Change::new(Some(&before), &adopted_target(plan, &target)));
    if plan.is_held {
        preview.notes.push(format!(
            "No pod restarts. Deployment {} exists only during a rollout.",
            plan.canary_workload()
        ));
    } else if plan.sides().copies_pods() {
        let snapshot = Snapshot {
            revision: Revision::new(holding.workload.side.template.clone(), [].into()),
            selector: holding.workload.selector.clone(),
            template: holding.template,
            verbatim: false,
            inherited: false,
        };
        preview.changes.push(Change::new(
            None,
            &primary(plan, settings, &target, &snapshot)?,
        ));
        let configs = holding
            .workload
            .configs
            .keys()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        preview.notes.extend((!configs.is_empty()).then(|| {
            format!("The primary gets immutable copies of {configs}, unless they are not tracked.")
        }));
    }
    if let Some(planned) = &plan.autoscaler
        && let Some(own) = lookup
            .object(planned.kind.into(), namespace, &planned.name)
            .await?
    {
        let Object {
            labels,
            annotations,
            spec,
            ..
        } = &Object::of(planned.kind.into(), &own);
        let copy = autoscaler::for_primary(
            plan,
            planned,
            &autoscaler::Source {
                labels,
                annotations,
                spec,
            },
            None,
        );
        preview.changes.push(Change::new(None, &copy));
    }
    preview
        .changes
        .retain(|change| change.before != change.after);
    let own = plan.own_routes.iter();
    preview.notes.extend(own.map(|route| {
        format!(
            "{} {} stays as it is, and is split only during a rollout.",
            route.kind, route.name
        )
    }));
    preview.notes.push(
        "Serin also keeps snapshots in ControllerRevisions, and its own notes in annotations."
            .into(),
    );
    Ok(preview)
}

fn adopted_target(plan: &Plan, target: &DynamicObject) -> Object {
    let mut object = Object::of(plan.target_kind.into(), target);
    if let Some(in_place) = plan.sides().in_place() {
        let held = Target::new(
            object,
            &plan.namespace,
            target.metadata.generation.unwrap_or_default(),
            target.data["status"].clone(),
        );
        let id = held.revision_id();
        let split = Split {
            routing: Routing::PRIMARY,
            candidate: None,
        };
        return in_place.amended(held, &[], Some(split), |notes| notes.promote(&id));
    }
    match plan.sides().scaling() {
        _ if plan.is_held => {
            let [labels, _] = manifests::marks(plan.target_kind, &plan.namespace, &plan.target);
            object.labels.extend(labels);
        }
        Scaling::Replicas => json::set(&mut object.spec, "replicas", 0.into()),
        Scaling::Switch(switch) => json_patch::merge(&mut object.spec, &switch(false)["spec"]),
        Scaling::Ordinals | Scaling::Fixed => {}
    }
    object
}

fn primary(
    plan: &Plan,
    settings: &Settings,
    target: &DynamicObject,
    snapshot: &Snapshot,
) -> anyhow::Result<Object> {
    let (kind, owner) = (plan.target_kind, Owner::of(plan, ""));
    let replicas = u32::deserialize(&target.data["spec"]["replicas"])
        .unwrap_or(1)
        .max(1);
    let target = PodSet::decode(kind, target, &settings.workloads).map_err(anyhow::Error::msg)?;
    let mut primary =
        PodSet::new_primary(kind, plan.primary_name(), &owner, snapshot, Some(&target));
    primary.run(snapshot, &owner, Some(&target), Some(replicas));
    let mut primary = Object::of(kind.into(), &DynamicObject::deserialize(json!(primary))?);
    // It would name the revision without its config.
    primary
        .spec
        .pointer_mut("/template/metadata/annotations")
        .into_iter()
        .for_each(|it| json::set(it, REVISION_KEY, Value::Null));
    Ok(primary)
}

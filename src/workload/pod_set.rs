//! Reading a workload that runs pods, and writing a snapshot into the primary's.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    LabelSelector, ManagedFieldsEntry, ObjectMeta,
};
use kube::api::DynamicObject;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::config::ConfigRef;
use super::{
    ContainerPort, Conventions, Owner, PodTemplate, REVISION_KEY, Selector, Side, Snapshot,
    Strategy,
};
use crate::api::TargetKind;
use crate::object::{LAST_APPLIED, decode, is_flux_key, unclaimed};
use crate::time::Timestamp;

/// What the primary takes from the live target. None of it is part of a revision.
const SETTINGS: [&str; 5] = [
    "minReadySeconds",
    "progressDeadlineSeconds",
    "revisionHistoryLimit",
    "strategy",
    "updateStrategy",
];

/// The field managers that keep the manifest in [`LAST_APPLIED`]. Others leave an old one there.
const CLIENT_SIDE_APPLIERS: [&str; 2] = ["kubectl-client-side-apply", "argocd-controller"];

/// A workload that runs pods, of any kind. It keeps the fields that this program does not know.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodSet {
    /// The items of a list do not say it.
    #[serde(skip)]
    pub kind: TargetKind,
    #[serde(skip)]
    pub conventions: Conventions,
    pub(super) metadata: ObjectMeta,
    pub(super) spec: Spec,
    #[serde(skip_serializing)]
    pub(super) status: Value,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<u32>,
    selector: LabelSelector,
    pub template: PodTemplate,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    paused: bool,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// What is worth keeping in memory of a target or a primary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub side: Side,
    pub selector: Selector,
    /// The labels of its pods beside those in the selector.
    pub other_labels: BTreeMap<String, String>,
    pub ports: Vec<ContainerPort>,
    /// Each config in use, and whether a pod needs it to start.
    pub configs: BTreeMap<ConfigRef, bool>,
    /// What tells the pods of its present template: for most kinds, that template's digest.
    pub pod_mark: String,
    /// Whether it has the label by which the API server holds its new templates back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_marked: bool,
}

impl Workload {
    pub(crate) fn pod_labels(&self) -> BTreeMap<String, String> {
        let mut labels = self.selector.labels();
        labels.extend(self.other_labels.clone());
        labels
    }

    /// For a side of a StatefulSet: the whole set.
    pub(crate) fn of_any_revision(&self) -> Self {
        let mut whole = self.clone();
        let labels = whole.selector.whole.match_labels.get_or_insert_default();
        labels.retain(|key, _| self.other_labels.contains_key(key));
        whole
    }

    /// The primary that this target would get.
    pub(crate) fn as_primary(&self) -> Self {
        let mut primary = self.clone();
        primary.selector = self.selector.of_primary();
        primary.other_labels.retain(|key, _| !is_flux_key(key));
        primary
    }
}

impl PodSet {
    pub(crate) fn decode(
        kind: TargetKind,
        object: &DynamicObject,
        conventions: &Conventions,
    ) -> Result<Self, String> {
        Ok(Self {
            kind,
            conventions: conventions.clone(),
            ..decode(object)?
        })
    }

    /// Without what Serin has put there to scale it, which is no part of a revision.
    pub fn template(&self) -> PodTemplate {
        (self.kind.pods().unscaled)(self.spec.template.clone())
    }

    fn strategy(&self) -> Result<Strategy, String> {
        let written = self
            .spec
            .other
            .get(Strategy::field(self.kind))
            .unwrap_or(&Value::Null);
        if written["type"] == "OnDelete" {
            return Err(
                "spec.updateStrategy.type: OnDelete replaces no pod; set RollingUpdate".into(),
            );
        }
        let strategy = Strategy::deserialize(written).unwrap_or_default();
        Ok((self.kind.pods().complete_strategy)(strategy))
    }

    fn replicas_owners(&self) -> impl Iterator<Item = &ManagedFieldsEntry> {
        self.metadata
            .managed_fields
            .iter()
            .flatten()
            .filter(|entry| {
                let fields = entry.fields_v1.as_ref().map(|fields| &fields.0);
                fields.is_some_and(|fields| fields["f:spec"].get("f:replicas").is_some())
            })
    }

    /// Who set the replicas last, unless that was done through `/scale`, as Serin and autoscalers do.
    fn replicas_writer(&self) -> Option<String> {
        let mut owners = self.replicas_owners();
        owners
            .find(|entry| entry.subresource.is_none())?
            .manager
            .clone()
    }

    /// The API server fills in the default before it records who changed what. So an update or a
    /// patch owns the field whether it set 1 or removed it, and proves nothing by itself.
    fn replicas_were_reset(&self) -> bool {
        let was_applied = || {
            let mut annotations = self.metadata.annotations.iter();
            let applied = annotations.find_map(|all| all.get(LAST_APPLIED));
            let applied = applied.and_then(|text| serde_json::from_str::<Value>(text).ok());
            applied.is_some_and(|manifest| manifest["spec"]["replicas"] == 1)
        };
        let states_it = |entry: &ManagedFieldsEntry| {
            let manager = entry.manager.as_deref().unwrap_or_default();
            is_apply(entry)
                || entry.subresource.as_deref() == Some("scale")
                || CLIENT_SIDE_APPLIERS.contains(&manager) && was_applied()
        };
        self.spec.replicas == Some(1) && !self.replicas_owners().any(states_it)
    }

    fn replicas_unowned_since(&self) -> Option<Timestamp> {
        let entries = self.metadata.managed_fields.iter().flatten();
        let applies = entries.filter(|entry| is_apply(entry) && entry.subresource.is_none());
        let last = applies
            .filter_map(|entry| entry.time.as_ref().map(Timestamp::from))
            .max();
        self.replicas_owners()
            .next()
            .is_none()
            .then(|| last.unwrap_or_default())
    }

    /// The error names the field that rules this workload out, and the remedy.
    pub fn workload(&self) -> Result<Workload, String> {
        Selector::by(&self.conventions, self.spec.selector.clone())?;
        self.uncopied_workload()
    }

    /// The same for one that needs no copy, and may so have any labels.
    pub(crate) fn uncopied_workload(&self) -> Result<Workload, String> {
        let Self {
            metadata,
            spec,
            status,
            ..
        } = self;
        let revision = metadata
            .labels
            .as_ref()
            .and_then(|labels| labels.get(REVISION_KEY));
        let template = self.template().digest();
        let (pods, strategy) = (self.kind.pods(), self.strategy()?);
        let counts = (pods.counts)(self);
        let selector = Selector::by_any(&self.conventions, spec.selector.clone())?;
        let mut other_labels = spec.template.labels().clone();
        other_labels.retain(|key, _| !selector.labels().contains_key(key));
        Ok(Workload {
            pod_mark: (pods.pod_mark)(self).unwrap_or_else(|| template.clone()),
            is_marked: metadata
                .labels
                .iter()
                .any(|it| it.contains_key(super::held::HELD_LABEL)),
            side: Side {
                template,
                revision: revision.cloned().map(Into::into),
                images: spec.template.images(),
                mark: String::new(),
                has_no_way_back: false,
                is_displaced: false,
                is_idle: false,
                sole_claim: spec
                    .template
                    .written_claim()
                    .filter(|_| strategy == Strategy::RECREATE),
                resources: spec.template.resources(),
                memory_limits: spec.template.memory_limits(),
                ports: spec.template.shown_ports(),
                strategy,
                is_autoscaled: false,
                replicas_writer: self.replicas_writer(),
                replicas_were_reset: self.replicas_were_reset(),
                replicas_unowned_since: self.replicas_unowned_since(),
                paused: spec.paused,
                generation: metadata.generation.unwrap_or(0),
                observed: status["observedGeneration"].as_i64() >= metadata.generation,
                desired: counts.desired,
                total: counts.total,
                updated: counts.updated,
                ready: counts.ready,
                available: counts.available,
                diagnosis: None,
            },
            selector,
            // An emptied map would keep its memory.
            other_labels: other_labels.into_iter().collect(),
            ports: spec.template.ports(),
            configs: if self.conventions.tracks_config {
                spec.template.configs()
            } else {
                BTreeMap::new()
            },
        })
    }

    /// A primary that has yet to be given a revision.
    pub fn new_primary(
        kind: TargetKind,
        name: String,
        owner: &Owner,
        snapshot: &Snapshot,
        target: Option<&Self>,
    ) -> Self {
        let mut primary = Self {
            kind,
            metadata: owner.metadata(name),
            ..Self::default()
        };
        let annotations = target.and_then(|target| target.metadata.annotations.as_ref());
        primary.metadata.annotations = annotations.map(unclaimed);
        primary.spec.selector = snapshot.primary_selector().whole;
        primary
    }

    /// Makes this primary run `snapshot`. Without `replicas` it keeps its own.
    ///
    /// Kubernetes lets no selector change, and deleting the primary would stop the service. So if the
    /// target was made again with another selector, the primary's pods keep the labels that select them.
    pub fn run(
        &mut self,
        snapshot: &Snapshot,
        owner: &Owner,
        target: Option<&Self>,
        replicas: Option<u32>,
    ) {
        if let Some(Self {
            conventions,
            metadata,
            ..
        }) = target
        {
            conventions.follow(&mut self.metadata.labels, &metadata.labels);
            conventions.follow(&mut self.metadata.annotations, &metadata.annotations);
        }
        let labels = self.metadata.labels.get_or_insert_default();
        let selector = snapshot.primary_selector();
        labels.insert(selector.key, selector.value);
        labels.insert(REVISION_KEY.into(), snapshot.revision.id.to_string());
        let before = std::mem::replace(
            &mut self.spec.template,
            snapshot.primary_template(&owner.name),
        );
        if self.spec.selector != selector.whole {
            self.spec
                .template
                .stay_selected(&self.spec.selector, &before);
        }
        let replicas = replicas.filter(|_| self.kind.sides().has_replicas());
        self.spec.replicas = replicas.or(self.spec.replicas);
        if let Some(target) = target {
            for name in SETTINGS {
                match target.spec.other.get(name) {
                    Some(value) => self.spec.other.insert(name.into(), value.clone()),
                    None => self.spec.other.remove(name),
                };
            }
        }
    }

    /// The labels in which its pods differ from those of a primary made anew from `snapshot`.
    pub(crate) fn kept_labels(&self, snapshot: &Snapshot, owner: &Owner) -> Vec<String> {
        self.spec
            .template
            .labels_unlike(&snapshot.primary_template(&owner.name))
    }

    /// So that a pod that starts while the controller is down is behind the apex Service too.
    pub(crate) fn join_pool(&mut self, owner: &Owner) {
        self.spec
            .template
            .add_label(super::pool::POOL_LABEL, owner.label_value());
    }

    pub fn surge(&mut self) {
        let field = Strategy::field(self.kind);
        self.spec.other.insert(field.into(), Strategy::surging());
    }
}

fn is_apply(entry: &ManagedFieldsEntry) -> bool {
    entry.operation.as_deref() == Some("Apply")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::workload::Revision;
    use crate::workload::template::SCALE_TO_ZERO;

    fn target() -> PodSet {
        let own_kind = json!({ "labelSelector": { "matchLabels": { "app": "store" } } });
        let deployment = json!({
            "metadata": { "annotations": { "team": "web", "meta.helm.sh/release-name": "shop" } },
            "spec": {
                "minReadySeconds": 3,
                "selector": { "matchLabels": { "app": "store", "tier": "web" } },
                "template": {
                    "metadata": { "labels": { "app": "store", "tier": "web" } },
                    "spec": {
                        "fieldFromTheFuture": 1,
                        "topologySpreadConstraints": [own_kind],
                        "volumes": [
                            { "secret": { "secretName": "shared", "optional": true } },
                            { "projected": { "sources": [{ "configMap": { "name": "colors" } }] } },
                        ],
                        "initContainers": [{ "envFrom": [{ "configMapRef": { "name": "colors", "optional": true } }] }],
                    },
                },
            },
        });
        PodSet::deserialize(deployment).unwrap()
    }

    #[test]
    fn a_config_is_needed_if_any_use_needs_it() {
        let expected = [
            (ConfigRef::ConfigMap("colors".into()), true),
            (ConfigRef::Secret("shared".into()), false),
        ];
        assert_eq!(target().workload().unwrap().configs, expected.into());
    }

    #[test]
    fn the_primary_differs_only_where_it_must() {
        let (target, colors) = (target(), ConfigRef::ConfigMap("colors".into()));
        let copy = colors.copy_name("shop", "1");
        let snapshot = Snapshot {
            revision: Revision::new(target.template().digest(), [(colors, "1".into())].into()),
            selector: target.workload().unwrap().selector,
            template: target.template(),
            verbatim: false,
            inherited: false,
        };
        let owner = Owner {
            name: "shop".into(),
            uid: "1".into(),
            target: None,
        };
        let mut primary = PodSet::new_primary(
            target.kind,
            "shop-primary".into(),
            &owner,
            &snapshot,
            Some(&target),
        );
        primary.run(&snapshot, &owner, Some(&target), Some(2));

        assert_eq!(
            primary.workload().unwrap().side.revision,
            Some(snapshot.revision.id)
        );
        let written = json!(primary);
        let (spec, pod) = (&written["spec"], &written["spec"]["template"]["spec"]);
        let labels = json!({ "app": "store-primary", "tier": "web" });
        assert_eq!(written["metadata"]["annotations"], json!({ "team": "web" }));
        assert_eq!(spec["selector"]["matchLabels"], labels);
        assert_eq!(spec["template"]["metadata"]["labels"], labels);
        assert_eq!(
            (&spec["replicas"], &spec["minReadySeconds"]),
            (&json!(2), &json!(3))
        );
        assert_eq!(pod["fieldFromTheFuture"], 1);
        assert_eq!(pod["volumes"][0]["secret"]["secretName"], "shared");
        assert_eq!(
            pod["volumes"][1]["projected"]["sources"][0]["configMap"]["name"],
            copy
        );
        assert_eq!(
            pod["initContainers"][0]["envFrom"][0]["configMapRef"]["name"],
            copy
        );
        let spreading = &pod["topologySpreadConstraints"][0]["labelSelector"];
        assert_eq!(spreading["matchLabels"]["app"], "store-primary");
    }

    #[test]
    fn the_primarys_pods_keep_near_their_own_kind() {
        let selector = Selector::new(
            LabelSelector::deserialize(json!({ "matchLabels": { "app": "shop" } })).unwrap(),
        )
        .unwrap();
        let near = |app: &str| json!({ "matchLabels": { "app": app } });
        let both = json!({ "matchLabels": {}, "matchExpressions": [{ "key": "app", "operator": "In", "values": ["shop", "shop-primary"] }] });
        let template = |[own, other, far]: [Value; 3]| {
            let affinity = json!({
                "requiredDuringSchedulingIgnoredDuringExecution": [{ "labelSelector": other }, { "labelSelector": far, "namespaces": ["test"] }, { "labelSelector": own }],
                "preferredDuringSchedulingIgnoredDuringExecution": [{ "podAffinityTerm": { "labelSelector": own } }],
            });
            PodTemplate::deserialize(json!({ "spec": { "affinity": { "podAffinity": affinity } } }))
                .unwrap()
        };
        let primarys = template([near("shop"), near("cache"), near("shop")]).for_primary(
            &String::new().into(),
            &selector,
            &[].into(),
        );
        assert_eq!(
            primarys.spec(),
            template([near("shop-primary"), near("cache"), both]).spec()
        );
    }

    #[test]
    fn the_primarys_pods_stay_selected_however_the_targets_selector_changes() {
        let owner = Owner {
            name: "shop".into(),
            uid: "1".into(),
            target: None,
        };
        let snapshot = |selector: Value, labels: Value| Snapshot {
            revision: Revision::new(labels.to_string(), [].into()),
            selector: Selector::new(LabelSelector::deserialize(selector).unwrap()).unwrap(),
            template: PodTemplate::deserialize(json!({ "metadata": { "labels": labels } }))
                .unwrap(),
            verbatim: false,
            inherited: false,
        };
        let not_beta = json!([{ "key": "beta", "operator": "DoesNotExist" }]);
        let old = json!({ "app": "a", "version": "1" });
        let first = snapshot(
            json!({ "matchLabels": old, "matchExpressions": not_beta }),
            old.clone(),
        );
        for (labels, kept) in [
            (json!({ "app": "b", "version": "1" }), vec!["app"]),
            (json!({ "app": "a", "version": "2" }), vec!["version"]),
            (json!({ "name": "a" }), vec!["app", "version"]),
            (
                json!({ "app": "a", "version": "1", "beta": "yes" }),
                vec!["beta"],
            ),
            (json!({ "app": "a", "version": "1", "tier": "web" }), vec![]),
        ] {
            let mut primary = PodSet::new_primary(
                TargetKind::Deployment,
                "a-primary".into(),
                &owner,
                &first,
                None,
            );
            primary.run(&first, &owner, None, None);
            let selector = primary.spec.selector.clone();
            let second = snapshot(json!({ "matchLabels": labels }), labels);
            primary.run(&second, &owner, None, None);
            let pod = json!(primary.spec.template)["metadata"]["labels"].take();
            assert_eq!(
                json!([pod["app"], pod["version"], pod["beta"]]),
                json!(["a-primary", "1", null])
            );
            assert_eq!(primary.spec.selector, selector);
            assert_eq!(primary.kept_labels(&second, &owner), kept);
        }
    }

    #[test]
    fn stopping_a_daemon_set_changes_its_size_and_not_its_revision() {
        let side = |pod: Value| {
            let selector = json!({ "matchLabels": { "app": "logs" } });
            let manifest = json!({
                "spec": { "selector": selector, "template": { "spec": pod } },
                "status": { "desiredNumberScheduled": 3, "numberMisscheduled": 1 },
            });
            let kind = TargetKind::DaemonSet;
            let set = PodSet {
                kind,
                ..PodSet::deserialize(manifest).unwrap()
            };
            set.workload().unwrap().side
        };
        let running = side(json!({}));
        let stopped = side(json!({ "nodeSelector": { SCALE_TO_ZERO: "true" } }));
        assert_eq!(running.template, stopped.template);
        assert_eq!((running.desired, stopped.desired, stopped.total), (3, 0, 1));
    }

    #[test]
    fn a_selector_without_a_known_key_is_named() {
        let unusable = json!({ "spec": { "selector": { "matchLabels": { "run": "shop" } } } });
        let problem = PodSet::deserialize(unusable)
            .unwrap()
            .workload()
            .unwrap_err();
        assert!(problem.starts_with("spec.selector.matchLabels has none of app, name"));
    }
}

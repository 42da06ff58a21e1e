//! Pod templates. They stay JSON, so that fields newer than this program reach the primary and
//! count towards a revision.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::ConfigRef;
use super::redaction::written_credential;
use super::selector::rename;
use super::{Ports, REVISION_KEY, RevisionId, Selector};
use crate::digest;
use crate::object::{PRIMARY_SUFFIX, is_flux_key};

/// Paths below the pod spec, where `*` is each item of a list, and the member that holds the name.
const CONFIG_MAP_USES: [(&str, &str); 6] = [
    ("volumes/*/configMap", "name"),
    ("volumes/*/projected/sources/*/configMap", "name"),
    ("containers/*/env/*/valueFrom/configMapKeyRef", "name"),
    ("containers/*/envFrom/*/configMapRef", "name"),
    ("initContainers/*/env/*/valueFrom/configMapKeyRef", "name"),
    ("initContainers/*/envFrom/*/configMapRef", "name"),
];
const SECRET_USES: [(&str, &str); 6] = [
    ("volumes/*/secret", "secretName"),
    ("volumes/*/projected/sources/*/secret", "name"),
    ("containers/*/env/*/valueFrom/secretKeyRef", "name"),
    ("containers/*/envFrom/*/secretRef", "name"),
    ("initContainers/*/env/*/valueFrom/secretKeyRef", "name"),
    ("initContainers/*/envFrom/*/secretRef", "name"),
];
/// Selectors with which pods keep away from their own kind.
const SPREADING_SELECTORS: [&str; 3] = [
    "topologySpreadConstraints/*/labelSelector",
    "affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/*/labelSelector",
    "affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/*/podAffinityTerm/labelSelector",
];
/// Terms with which pods keep near others.
const AFFINITY_TERMS: [&str; 2] = [
    "affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution/*",
    "affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/*/podAffinityTerm",
];
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
/// A node selector that no node has. It is how Flagger stops a DaemonSet.
pub(super) const SCALE_TO_ZERO: &str = "flagger.app/scale-to-zero";
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
const SIDECARS: [&str; 2] = ["istio-proxy", "envoy"];

type Members = serde_json::Map<String, Value>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    metadata: Metadata,
    spec: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    other: Members,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContainerPort {
    pub name: String,
    pub number: i32,
    pub protocol: String,
}

impl PodTemplate {
    /// A Service target's spec stands where a workload has its pods'.
    pub(super) fn of_spec(spec: Value) -> Self {
        Self {
            metadata: Metadata::default(),
            spec,
        }
    }

    pub fn spec(&self) -> &Value {
        &self.spec
    }

    pub(super) fn labels(&self) -> &BTreeMap<String, String> {
        &self.metadata.labels
    }

    pub(super) fn add_label(&mut self, key: &str, value: String) {
        self.metadata.labels.insert(key.into(), value);
    }

    /// The Deployment's template that a ReplicaSet with this one was made from.
    pub(crate) fn without_hash(mut self) -> Self {
        self.metadata.labels.remove(TEMPLATE_HASH_LABEL);
        self
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.spec["nodeSelector"].get(SCALE_TO_ZERO).is_some()
    }

    pub(super) fn started(mut self) -> Self {
        if let Some(Value::Object(selector)) = self.spec.get_mut("nodeSelector") {
            selector.remove(SCALE_TO_ZERO);
        }
        if let Some(members) = self.spec.as_object_mut() {
            members.retain(|name, value| name != "nodeSelector" || *value != json!({}));
        }
        self
    }

    pub fn digest(&self) -> String {
        digest::of_json(&json!(self))
    }

    pub fn images(&self) -> Vec<String> {
        let images = self.containers().filter_map(|c| c["image"].as_str());
        images.map(String::from).collect()
    }

    /// The template with this digest and these images, if it differs from this one in nothing else.
    pub(crate) fn differing_in_images(&self, digest: &str, images: &[String]) -> Option<Self> {
        let (mut changed, mut images) = (self.clone(), images.iter());
        visit(&mut changed.spec, "containers/*/image", &mut |image| {
            *image = json!(images.next());
        });
        (changed.digest() == digest).then_some(changed)
    }

    /// The values that are written out for variables with names such as `DB_PASSWORD`.
    pub(crate) fn sensitive_values(&self) -> impl Iterator<Item = &str> {
        let containers = self.containers().chain(items(&self.spec["initContainers"]));
        let variables = containers.flat_map(|container| items(&container["env"]));
        variables.filter_map(written_credential)
    }

    /// The digest of the Deployment's template that a ReplicaSet with this one was made from.
    pub fn digest_without_hash(self) -> String {
        self.without_hash().digest()
    }

    /// The names of the resources that its containers reserve.
    pub fn resources(&self) -> BTreeSet<String> {
        let containers = self.containers().chain(items(&self.spec["initContainers"]));
        let lists =
            containers.flat_map(|c| [&c["resources"]["requests"], &c["resources"]["limits"]]);
        lists
            .filter_map(Value::as_object)
            .flat_map(Members::keys)
            .cloned()
            .collect()
    }

    pub(super) fn memory_limits(&self) -> BTreeMap<String, u64> {
        let limit = |container: &Value| {
            let bytes =
                crate::text::quantity(container["resources"]["limits"]["memory"].as_str()?)?;
            Some((container["name"].as_str()?.to_owned(), bytes as u64))
        };
        self.containers().filter_map(limit).collect()
    }

    /// The first PersistentVolumeClaim that a container may write.
    pub(super) fn written_claim(&self) -> Option<String> {
        let containers = || self.containers().chain(items(&self.spec["initContainers"]));
        let is_written = |volume: &&Value| {
            let uses = |field| containers().flat_map(move |it: &Value| items(&it[field]));
            let mut uses = uses("volumeMounts").chain(uses("volumeDevices"));
            volume["persistentVolumeClaim"]["readOnly"] != true
                && uses.any(|it| it["name"] == volume["name"] && it["readOnly"] != true)
        };
        let mut written = items(&self.spec["volumes"]).filter(is_written);
        written.find_map(|volume| {
            volume["persistentVolumeClaim"]["claimName"]
                .as_str()
                .map(String::from)
        })
    }

    /// The ports of the application's containers. One without a name gets Flagger's.
    pub fn ports(&self) -> Vec<ContainerPort> {
        let mut found = Vec::new();
        for container in self.containers() {
            let container_name = container["name"].as_str().unwrap_or_default();
            if SIDECARS.contains(&container_name) {
                continue;
            }
            for (index, port) in items(&container["ports"]).enumerate() {
                let unnamed = || format!("tcp-{container_name}-{index}");
                found.push(ContainerPort {
                    name: port["name"].as_str().map_or_else(unnamed, String::from),
                    number: i32::deserialize(&port["containerPort"]).unwrap_or_default(),
                    protocol: port["protocol"].as_str().unwrap_or("TCP").into(),
                });
            }
        }
        found
    }

    pub(crate) fn shown_ports(&self) -> Ports {
        Ports::of(&self.spec)
    }

    /// Each ConfigMap and Secret in use, and whether a pod needs it to start.
    pub fn configs(&self) -> BTreeMap<ConfigRef, bool> {
        let mut found = BTreeMap::new();
        each_config(&mut self.spec.clone(), |config, _, optional| {
            *found.entry(config).or_default() |= !optional;
        });
        found
    }

    /// This template as the primary runs it. `copies` maps each tracked config to its copy's name.
    pub fn for_primary(
        &self,
        revision: &RevisionId,
        selector: &Selector,
        copies: &BTreeMap<ConfigRef, String>,
    ) -> Self {
        let Self {
            mut metadata,
            mut spec,
        } = self.clone();
        metadata.labels.retain(|key, _| !is_flux_key(key));
        metadata.annotations.retain(|key, _| !is_flux_key(key));
        metadata
            .labels
            .insert(selector.key.clone(), selector.primary_value());
        change_spreading(&mut spec, |spreading| selector.redirect(spreading));
        for path in AFFINITY_TERMS {
            visit(&mut spec, path, &mut |term| {
                // It may mean an app of the same name in another namespace, as well as its own pods.
                let looks_further = items(&term["namespaces"]).next().is_some()
                    || !term["namespaceSelector"].is_null();
                change_selector(term, "labelSelector", &|near| {
                    if looks_further {
                        selector.include_primary(near)
                    } else {
                        selector.redirect(near)
                    }
                });
            });
        }
        Self { metadata, spec }.with_copies(revision, copies)
    }

    /// Marks it with `revision`, and puts the name of a copy in place of each key of `copies`.
    pub(super) fn with_copies(
        &self,
        revision: &RevisionId,
        copies: &BTreeMap<ConfigRef, String>,
    ) -> Self {
        let mut template = self.clone();
        template
            .metadata
            .annotations
            .insert(REVISION_KEY.into(), revision.to_string());
        each_config(&mut template.spec, |config, name, _| {
            if let Some(copy) = copies.get(&config) {
                name.clone_from(copy);
            }
        });
        template
    }

    /// Takes each label that `selector` looks at from `selected`, a template that meets it.
    pub(super) fn stay_selected(&mut self, selector: &LabelSelector, selected: &Self) {
        let expressions = selector.match_expressions.iter().flatten();
        let keys = selector.match_labels.iter().flat_map(BTreeMap::keys);
        for key in keys.chain(expressions.map(|expression| &expression.key)) {
            let dropped = self.metadata.labels.remove(key);
            let Some(kept) = selected.metadata.labels.get(key) else {
                continue;
            };
            self.metadata.labels.insert(key.clone(), kept.clone());
            if let Some(dropped) = dropped.filter(|dropped| dropped != kept) {
                change_spreading(&mut self.spec, |spreading| {
                    rename(spreading, key, &dropped, kept)
                });
            }
        }
    }

    pub(super) fn labels_unlike(&self, other: &Self) -> Vec<String> {
        let (own, others) = (&self.metadata.labels, &other.metadata.labels);
        let keys = BTreeSet::from_iter(own.keys().chain(others.keys())).into_iter();
        keys.filter(|key| own.get(*key) != others.get(*key))
            .cloned()
            .collect()
    }

    /// The revision that Serin wrote this primary's template from, if it did.
    pub fn revision(&self) -> Option<RevisionId> {
        let annotations = &self.metadata.annotations;
        annotations.get(REVISION_KEY).cloned().map(Into::into)
    }

    /// Undoes what Flagger does to a template for the primary. `target` is the present template,
    /// which lends what Flagger drops. Also gives the name of each config's copy.
    pub fn before_flagger(
        &self,
        target: &Self,
        selector: &Selector,
    ) -> (Self, BTreeMap<ConfigRef, String>) {
        let Self {
            mut metadata,
            mut spec,
        } = self.clone();
        metadata
            .labels
            .insert(selector.key.clone(), selector.value.clone());
        metadata.annotations.remove("flagger-id");
        for (own, lent) in [
            (&mut metadata.labels, &target.metadata.labels),
            (&mut metadata.annotations, &target.metadata.annotations),
        ] {
            own.extend(lent.clone().into_iter().filter(|(key, _)| is_flux_key(key)));
        }
        // A restart of the primary alone is no revision.
        if !target.metadata.annotations.contains_key(RESTARTED_AT) {
            metadata.annotations.remove(RESTARTED_AT);
        }
        let (used, mut copies) = (target.configs(), BTreeMap::new());
        each_config(&mut spec, |config, name, _| {
            let original = name.strip_suffix(PRIMARY_SUFFIX).map(String::from);
            if let Some(original) = original.filter(|_| !used.contains_key(&config)) {
                copies.insert(config.renamed(&original), std::mem::replace(name, original));
            }
        });
        change_spreading(&mut spec, |spreading| {
            rename(
                spreading,
                &selector.key,
                &selector.primary_value(),
                &selector.value,
            );
        });
        (Self { metadata, spec }, copies)
    }

    fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.spec["containers"])
    }
}

fn change_spreading(spec: &mut Value, change: impl Fn(&mut LabelSelector)) {
    for path in SPREADING_SELECTORS {
        change_selector(spec, path, &change);
    }
}

fn change_selector(within: &mut Value, path: &str, change: &impl Fn(&mut LabelSelector)) {
    visit(within, path, &mut |value| {
        if let Ok(mut selector) = LabelSelector::deserialize(&*value) {
            change(&mut selector);
            *value = json!(selector);
        }
    });
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn each_config(spec: &mut Value, mut found: impl FnMut(ConfigRef, &mut String, bool)) {
    let mut search = |uses: [(&str, &str); 6], config: fn(String) -> ConfigRef| {
        for (path, member) in uses {
            visit(spec, path, &mut |reference| {
                let optional = reference["optional"] == true;
                if let Some(Value::String(name)) = reference.get_mut(member) {
                    found(config(name.clone()), name, optional);
                }
            });
        }
    };
    search(CONFIG_MAP_USES, ConfigRef::ConfigMap);
    search(SECRET_USES, ConfigRef::Secret);
}

fn visit(value: &mut Value, path: &str, found: &mut impl FnMut(&mut Value)) {
    match path.split_once('/').unwrap_or((path, "")) {
        ("", _) => found(value),
        ("*", rest) => {
            let list = value.as_array_mut().into_iter().flatten();
            list.for_each(|item| visit(item, rest, found));
        }
        (member, rest) => {
            if let Some(member) = value.get_mut(member) {
                visit(member, rest, found);
            }
        }
    }
}

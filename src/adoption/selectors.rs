//! Objects that select the target's pods. The primary's pods differ from those in one label, so an
//! object that names this label has no pods once the target is scaled to zero.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::SelectorExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Loss, LossReason};
use crate::digest;
use crate::json::items;
use crate::object::{Kind, PRIMARY_SUFFIX};
use crate::plan::{Conventions, Plan};
use crate::workload::{OWNER_LABEL, Workload};

pub const NETWORK_POLICY: Kind = Kind::new(
    "networking.k8s.io",
    "v1",
    "NetworkPolicy",
    "networkpolicies",
);

/// Each kind, the field of its spec that selects pods, and what the primary's pods go without.
const SELECTING: [(Kind, &str, &str); 10] = [
    (Kind::SERVICE, "selector", "its clients reach no pod"),
    (
        NETWORK_POLICY,
        "podSelector",
        "the primary's traffic is allowed and denied by other rules",
    ),
    (
        Kind::new(
            "policy",
            "v1",
            "PodDisruptionBudget",
            "poddisruptionbudgets",
        ),
        "selector",
        "a drain may stop all of the primary's pods at once",
    ),
    (
        Kind::new("monitoring.coreos.com", "v1", "PodMonitor", "podmonitors"),
        "selector",
        "the primary's pods are not scraped",
    ),
    (
        Kind::new(
            "monitoring.googleapis.com",
            "v1",
            "PodMonitoring",
            "podmonitorings",
        ),
        "selector",
        "the primary's pods are not scraped",
    ),
    (
        Kind::new(
            "cilium.io",
            "v2",
            "CiliumNetworkPolicy",
            "ciliumnetworkpolicies",
        ),
        "endpointSelector",
        NO_POLICY,
    ),
    (
        Kind::new(
            ISTIO,
            "v1beta1",
            "AuthorizationPolicy",
            "authorizationpolicies",
        ),
        "selector",
        NO_POLICY,
    ),
    (
        Kind::new(
            ISTIO,
            "v1beta1",
            "PeerAuthentication",
            "peerauthentications",
        ),
        "selector",
        NO_POLICY,
    ),
    (
        Kind::new(
            ISTIO,
            "v1beta1",
            "RequestAuthentication",
            "requestauthentications",
        ),
        "selector",
        NO_POLICY,
    ),
    (
        Kind::new("policy.linkerd.io", "v1beta1", "Server", "servers"),
        "podSelector",
        NO_POLICY,
    ),
];
const ISTIO: &str = "security.istio.io";
const NO_POLICY: &str = "the policy does not cover the primary's pods";
/// Bounds what one object costs in memory. Its further selectors go unnoticed.
const MAX_CHOICES: usize = 64;

pub fn kinds() -> impl Iterator<Item = Kind> {
    SELECTING.iter().map(|(kind, ..)| *kind)
}

/// What is kept of an object that selects pods.
#[derive(Debug, PartialEq)]
pub struct Selecting {
    kind: Kind,
    pub namespace: String,
    pub name: String,
    /// Its [`Choice`]s as JSON, which takes a fraction of their memory.
    choices: Box<str>,
    /// The same for two objects of which one does for the primary what the other does for the target.
    purpose: Box<str>,
}

/// Selectors of which a pod must meet one, such as the peers in one rule of a NetworkPolicy. Each
/// comes with the namespace that it looks in.
#[derive(Serialize, Deserialize)]
struct Choice(Vec<(String, LabelSelector)>);

impl Choice {
    fn takes(&self, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        let selectors = self.0.iter().filter(|(own, _)| own == namespace);
        let mut selectors =
            selectors.flat_map(|(_, selector)| kube::core::Selector::try_from(selector.clone()));
        selectors.any(|selector| selector.matches(labels))
    }

    fn topics<'a>(&'a self, conventions: &'a Conventions) -> impl Iterator<Item = String> + 'a {
        self.0.iter().flat_map(move |(namespace, selector)| {
            let expressions = selector.match_expressions.iter().flatten();
            let listed =
                expressions.flat_map(|it| it.values.iter().flatten().map(|value| (&it.key, value)));
            let pairs = selector.match_labels.iter().flatten().chain(listed);
            let pairs = pairs.filter(|(key, _)| conventions.selector_labels.contains(key));
            pairs.map(move |(key, value)| topic(namespace, key, value))
        })
    }
}

fn topic(namespace: &str, key: &str, value: &str) -> String {
    format!("{namespace}:{key}={value}")
}

/// Under which [`Selecting::of`] keeps the objects that name either side's pods.
pub fn topics(plan: &Plan, target: &Workload) -> [String; 2] {
    [&target.selector, &target.selector.of_primary()]
        .map(|side| topic(&plan.namespace, &side.key, &side.value))
}

impl Selecting {
    /// With the topics to keep it under. `None` for an object that can tell no target from its primary.
    pub fn of(
        kind: Kind,
        object: &DynamicObject,
        conventions: &Conventions,
    ) -> Option<(Vec<String>, Self)> {
        let (_, field, _) = SELECTING.iter().find(|(known, ..)| *known == kind)?;
        let (spec, namespace, name) =
            (&object.data["spec"], object.namespace()?, object.name_any());
        let own = match kind {
            Kind::SERVICE => json!({ "matchLabels": spec[field] }),
            _ => spec[field].clone(),
        };
        let own = LabelSelector::deserialize(own).map(|own| Choice(vec![(namespace.clone(), own)]));
        let peers = (kind == NETWORK_POLICY).then(|| peers(spec, &namespace));
        let choices: Vec<_> = own
            .into_iter()
            .chain(peers.into_iter().flatten())
            .take(MAX_CHOICES)
            .collect();
        let topics: Vec<_> = choices
            .iter()
            .flat_map(|choice| choice.topics(conventions))
            .take(4 * MAX_CHOICES)
            .collect();
        let purpose = match kind {
            // Clients call it by name, so no other can stand in for it.
            Kind::SERVICE => name.clone(),
            NETWORK_POLICY => {
                digest::of_bytes(spec.to_string().replace(PRIMARY_SUFFIX, "").as_bytes())
            }
            _ => String::new(),
        };
        let selecting = Self {
            kind,
            namespace,
            name,
            choices: json!(choices).to_string().into(),
            purpose: purpose.into(),
        };
        (!topics.is_empty() && !object.labels().contains_key(OWNER_LABEL))
            .then_some((topics, selecting))
    }

    fn choices(&self) -> Vec<Choice> {
        serde_json::from_str(&self.choices).unwrap_or_default()
    }

    fn takes(&self, namespace: &str, side: &Workload) -> bool {
        self.choices()
            .iter()
            .any(|choice| choice.takes(namespace, &side.pod_labels()))
    }

    /// Whether it selects the first workload's pods somewhere, and not the second's there.
    fn prefers(&self, namespace: &str, sides: [&Workload; 2]) -> bool {
        let [first, second] = sides.map(Workload::pod_labels);
        self.choices()
            .iter()
            .any(|choice| choice.takes(namespace, &first) && !choice.takes(namespace, &second))
    }

    fn loss(&self, plan: &Plan, target: &Workload) -> Loss {
        let Self {
            kind,
            namespace,
            name,
            ..
        } = self;
        let harm = SELECTING
            .iter()
            .find(|(known, ..)| known == kind)
            .map_or("", |(.., harm)| harm);
        let (key, [own, primarys]) = (
            &target.selector.key,
            [&target.selector, &target.selector.of_primary()].map(|it| it.value.clone()),
        );
        let remedy = match *kind {
            Kind::SERVICE if !plan.has_service => "name it in spec.service".into(),
            Kind::SERVICE => format!(
                "select by a label that both have, or move its ports to Service {}",
                plan.apex
            ),
            _ => format!("select with the expression {key} In [{own}, {primarys}]"),
        };
        let place = (*namespace != plan.namespace).then(|| format!(" in {namespace}"));
        let message = format!(
            "{} {name}{} selects the pods with {key}={own}, and the primary's have {key}={primarys}, so {harm}; {remedy}",
            kind.kind,
            place.unwrap_or_default()
        );
        Loss {
            blocks: matches!(*kind, Kind::SERVICE | NETWORK_POLICY),
            ..Loss::new(kind.kind, name, LossReason::LosesPods, &message)
        }
    }
}

/// The pods that each rule of a NetworkPolicy lets in or out. Of a namespace's labels, only its name
/// is known here, so a peer that selects namespaces by others is taken to include the policy's own.
fn peers(spec: &Value, namespace: &str) -> Vec<Choice> {
    let peer = |peer: &Value| {
        let named =
            peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"].as_str();
        let is_of_pods = peer["ipBlock"].is_null();
        let selector = LabelSelector::deserialize(&peer["podSelector"]).unwrap_or_default();
        is_of_pods.then(|| (named.unwrap_or(namespace).to_owned(), selector))
    };
    let rules = [("ingress", "from"), ("egress", "to")].into_iter();
    let lists = rules.flat_map(|(direction, field)| {
        items(&spec[direction]).iter().map(move |rule| &rule[field])
    });
    lists
        .map(|list| {
            Choice(
                items(list)
                    .iter()
                    .filter_map(peer)
                    .take(MAX_CHOICES)
                    .collect(),
            )
        })
        .collect()
}

/// Those of `objects` that have the target's pods and not the primary's. One is excused by another
/// that does the same for the primary.
pub fn losses(plan: &Plan, target: &Workload, objects: &[&Selecting]) -> Vec<Loss> {
    let (namespace, primary) = (&plan.namespace, target.as_primary());
    let is_serins =
        |object: &Selecting| object.kind == Kind::SERVICE && plan.services().contains(&object.name);
    let has_twin = |object: &Selecting| {
        objects.iter().any(|other| {
            (other.kind, &other.namespace, &other.purpose)
                == (object.kind, &object.namespace, &object.purpose)
                && !other.prefers(namespace, [target, &primary])
                && other.takes(namespace, &primary)
        })
    };
    let mut stranded = objects.to_vec();
    stranded
        .retain(|it| !is_serins(it) && it.prefers(namespace, [target, &primary]) && !has_twin(it));
    stranded.sort_by_key(|it| (it.kind, &it.namespace, &it.name));
    stranded.dedup();
    stranded
        .iter()
        .map(|object| object.loss(plan, target))
        .collect()
}

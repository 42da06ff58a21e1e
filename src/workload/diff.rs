//! How two revisions differ, field by field and key by key.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::config::ConfigRef;
use super::redaction::{HIDDEN, is_sensitive};
use super::{PodTemplate, REVISION_KEY, Snapshot};
use crate::api::{ConfigChange, FieldChange};
use crate::json::items;
use crate::text::excerpt;

const MAX_PATH_BYTES: usize = 400;
const MAX_VALUE_BYTES: usize = 4000;

/// Between two snapshots of one Canary.
pub fn snapshots(canary: &str, old: &Snapshot, new: &Snapshot) -> Vec<FieldChange> {
    // A snapshot that was made again from the primary has the primary's labels and config copies.
    if old.template.revision().is_some() {
        templates(&old.template, &new.primary_template(canary))
    } else {
        templates(&old.template, &new.template)
    }
}

/// The value of a variable with a name such as `DB_PASSWORD` is hidden. All other credentials are for
/// the caller to hide.
pub fn templates(old: &PodTemplate, new: &PodTemplate) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare(&Place::default(), &json!(old), &json!(new), &mut changes);
    changes
}

/// Each map has one config's keys and values, and is empty if the revision lacks that config.
pub fn keys<V: PartialEq>(
    config: &ConfigRef,
    old: &BTreeMap<String, V>,
    new: &BTreeMap<String, V>,
) -> ConfigChange {
    let mut change = ConfigChange {
        name: config.to_string(),
        ..ConfigChange::default()
    };
    for key in BTreeSet::from_iter(old.keys().chain(new.keys())) {
        let list = match (old.get(key), new.get(key)) {
            (None, _) => &mut change.added,
            (_, None) => &mut change.removed,
            (old, new) if old != new => &mut change.changed,
            _ => continue,
        };
        list.push(key.clone());
    }
    change
}

#[derive(Default)]
struct Place {
    path: String,
    /// The name of the list item that this is, such as a variable's.
    item: Option<String>,
    is_sensitive: bool,
}

impl Place {
    fn member(&self, name: &str) -> Self {
        let is_users = self.path.ends_with(".annotations");
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric());
        Self {
            path: match &self.path {
                path if path.is_empty() => name.into(),
                path if is_plain => format!("{path}.{name}"),
                path => format!("{path}[{name}]"),
            },
            item: None,
            is_sensitive: is_users && is_sensitive(name)
                || name == "value" && self.item.as_deref().is_some_and(is_sensitive),
        }
    }

    fn item(&self, label: &str, is_name: bool) -> Self {
        Self {
            path: format!("{}[{label}]", self.path),
            item: is_name.then(|| label.into()),
            is_sensitive: false,
        }
    }

    fn change(&self, old: &Value, new: &Value) -> FieldChange {
        let shown = |value: &Value| {
            let text = match value {
                Value::Null => return None,
                _ if self.is_sensitive => HIDDEN.into(),
                _ => plain(value),
            };
            Some(excerpt(&text, MAX_VALUE_BYTES))
        };
        FieldChange {
            path: excerpt(&self.path, MAX_PATH_BYTES),
            before: shown(old),
            after: shown(new),
        }
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(list) => list.iter().map(plain).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

fn compare(place: &Place, old: &Value, new: &Value, changes: &mut Vec<FieldChange>) {
    if old == new {
        return;
    }
    let members = [old, new].into_iter().filter_map(Value::as_object);
    let names = BTreeSet::from_iter(members.flat_map(|members| members.keys()));
    if !names.is_empty() {
        // An item's name is in its path, unless it has nothing else.
        let is_told = |name: &str| name == "name" && place.item.is_some() && names.len() > 1;
        for name in names
            .iter()
            .filter(|name| !is_told(name) && **name != REVISION_KEY)
        {
            compare(&place.member(name), &old[name], &new[name], changes);
        }
    } else if items(old).iter().chain(items(new)).any(Value::is_object) {
        compare_lists(place, items(old), items(new), changes);
    } else {
        changes.push(place.change(old, new));
    }
}

/// Items are paired by name where they have one, so that an insertion is one change.
fn compare_lists(place: &Place, old: &[Value], new: &[Value], changes: &mut Vec<FieldChange>) {
    let (old, new) = (labelled(old), labelled(new));
    let find = |list: &[(String, &'_ Value)], label: &str| {
        let found = list.iter().find(|(other, _)| other == label);
        found.map_or(Value::Null, |(_, item)| Value::clone(item))
    };
    let removed = old.iter().filter(|(label, _)| find(&new, label).is_null());
    for (label, item) in new.iter().chain(removed) {
        let place = place.item(label, item["name"].is_string());
        compare(&place, &find(&old, label), &find(&new, label), changes);
    }
    let order = |list: &[(String, &Value)], other| {
        let shared = list.iter().filter(|(it, _)| !find(other, it).is_null());
        Value::from_iter(shared.map(|(label, _)| label.as_str()))
    };
    let (before, after) = (order(&old, &new), order(&new, &old));
    if before != after {
        changes.push(place.item("their order", false).change(&before, &after));
    }
}

/// Each item with its name or else its index. A name that comes again gets a number.
fn labelled(list: &[Value]) -> Vec<(String, &Value)> {
    let mut seen = BTreeMap::<&str, u32>::new();
    let mut labelled = Vec::new();
    for (index, item) in list.iter().enumerate() {
        let label = match item["name"].as_str() {
            Some(name) => match seen.entry(name).and_modify(|it| *it += 1).or_insert(1) {
                1 => name.into(),
                count => format!("{name} {count}"),
            },
            None => index.to_string(),
        };
        labelled.push((label, item));
    }
    labelled
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(value: Value) -> PodTemplate {
        serde_json::from_value(value).unwrap()
    }

    fn lines(changes: Vec<FieldChange>) -> Vec<String> {
        let line = |it: FieldChange| {
            let [before, after] = [it.before, it.after].map(|it| it.unwrap_or("-".into()));
            format!("{}: {before} > {after}", it.path)
        };
        changes.into_iter().map(line).collect()
    }

    #[test]
    fn names_each_field_that_differs_and_hides_sensitive_variables() {
        let variable = |name, value| json!({ "name": name, "value": value });
        let old = template(json!({ "spec": {
            "initContainers": [{ "name": "a" }, { "name": "b" }],
            "containers": [{ "name": "app", "image": "shop:1", "args": ["-q"],
                "env": [variable("POOL", "10"), variable("GONE", "x"), variable("DB_PASSWORD", "old")] }],
        } }));
        let reference = json!({ "secretKeyRef": { "name": "login", "key": "api" } });
        let new = template(json!({
            "metadata": { "annotations": { "a.io/token": "new", "team": "x" } },
            "spec": {
                "initContainers": [{ "name": "b" }, { "name": "a" }],
                "containers": [{ "name": "app", "image": "shop:2", "args": ["-q", "-v"],
                    "env": [{ "name": "API_KEY", "valueFrom": reference }, variable("POOL", "50"),
                        variable("DB_PASSWORD", "new"), variable("DB_PASSWORD", "again")] }],
                "tolerations": [{ "key": "spot" }],
                "volumes": [{ "name": "tmp", "emptyDir": {} }],
            },
        }));
        let expected = [
            "metadata.annotations[a.io/token]: - > [hidden]",
            "metadata.annotations.team: - > x",
            "spec.containers[app].args: -q > -q -v",
            "spec.containers[app].env[API_KEY].valueFrom.secretKeyRef.key: - > api",
            "spec.containers[app].env[API_KEY].valueFrom.secretKeyRef.name: - > login",
            "spec.containers[app].env[POOL].value: 10 > 50",
            "spec.containers[app].env[DB_PASSWORD].value: [hidden] > [hidden]",
            "spec.containers[app].env[DB_PASSWORD 2].value: - > [hidden]",
            "spec.containers[app].env[GONE].value: x > -",
            "spec.containers[app].image: shop:1 > shop:2",
            "spec.initContainers[their order]: a b > b a",
            "spec.tolerations[0].key: - > spot",
            "spec.volumes[tmp].emptyDir: - > {}",
        ];
        assert_eq!(lines(templates(&old, &new)), expected);
    }

    #[test]
    fn a_new_image_alone_is_told_from_the_old_digest() {
        let pods = |image, port| {
            let app =
                json!({ "name": "app", "image": image, "ports": [{ "containerPort": port }] });
            template(json!({ "spec": { "containers": [app] } }))
        };
        let old = pods("shop:1", 80);
        let told = |new: PodTemplate| {
            let found = new.differing_in_images(&old.digest(), &old.images())?;
            Some(lines(templates(&found, &new)))
        };
        let expected = ["spec.containers[app].image: shop:1 > shop:2"];
        assert_eq!(told(pods("shop:2", 80)).unwrap(), expected);
        assert_eq!(told(pods("shop:2", 81)), None);
    }
}

//! The label that tells the primary's pods from the canary's.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{Deserialize, Serialize};

use super::Conventions;
use super::owner::LONGEST_LABEL_VALUE;
use crate::digest;
use crate::object::primary_name;

/// A workload's whole selector. The primary's differs from the target's in one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Selector {
    pub key: String,
    pub value: String,
    pub whole: LabelSelector,
}

impl Selector {
    pub fn new(whole: LabelSelector) -> Result<Self, String> {
        Self::by(&Conventions::default(), whole)
    }

    pub fn by(conventions: &Conventions, whole: LabelSelector) -> Result<Self, String> {
        let keys = &conventions.selector_labels;
        let labels = whole.match_labels.clone().unwrap_or_default();
        let found = keys.iter().find_map(|key| labels.get_key_value(key));
        let (key, value) = found.ok_or_else(|| {
            let keys = keys.join(", ");
            format!("spec.selector.matchLabels has none of {keys}; recreate it with one of them")
        })?;
        Ok(Self {
            key: key.clone(),
            value: value.clone(),
            whole,
        })
    }

    /// For a workload whose labels stay as they are, so that any of them will do as the key.
    pub(crate) fn by_any(conventions: &Conventions, whole: LabelSelector) -> Result<Self, String> {
        let mut conventions = conventions.clone();
        let keys = whole.match_labels.iter().flat_map(BTreeMap::keys);
        conventions.selector_labels.extend(keys.cloned());
        Self::by(&conventions, whole)
    }

    /// The same with one more label.
    pub(crate) fn and(mut self, key: &str, value: &str) -> Self {
        let labels = self.whole.match_labels.get_or_insert_default();
        labels.insert(key.into(), value.into());
        self
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        self.whole.match_labels.clone().unwrap_or_default()
    }

    pub fn of_primary(&self) -> Self {
        let mut whole = self.whole.clone();
        self.redirect(&mut whole);
        Self {
            key: self.key.clone(),
            value: self.primary_value(),
            whole,
        }
    }

    /// Makes a selector that names the target's pods name the primary's instead.
    pub(super) fn redirect(&self, selector: &mut LabelSelector) {
        rename(selector, &self.key, &self.value, &self.primary_value());
    }

    /// Makes a selector that names the target's pods name the primary's as well.
    pub(super) fn include_primary(&self, selector: &mut LabelSelector) {
        let labels = selector
            .match_labels
            .as_mut()
            .filter(|labels| labels.get(&self.key) == Some(&self.value));
        if let Some((key, value)) = labels.and_then(|labels| labels.remove_entry(&self.key)) {
            let requirement = LabelSelectorRequirement {
                key,
                operator: "In".into(),
                values: Some(vec![value]),
            };
            selector
                .match_expressions
                .get_or_insert_default()
                .push(requirement);
        }
        let expressions = selector.match_expressions.iter_mut().flatten();
        let lists = expressions
            .filter(|it| it.key == self.key)
            .flat_map(|it| &mut it.values);
        for values in lists.filter(|values| values.contains(&self.value)) {
            values.push(self.primary_value());
        }
    }

    /// A value too long for the suffix loses its end, and a hash keeps it apart from similar ones.
    pub(super) fn primary_value(&self) -> String {
        let whole = primary_name(&self.value);
        if whole.len() <= LONGEST_LABEL_VALUE {
            return whole;
        }
        let suffix = format!("-{:.8}-primary", digest::of_bytes(self.value.as_bytes()));
        let kept = self
            .value
            .floor_char_boundary(LONGEST_LABEL_VALUE - suffix.len());
        format!("{}{suffix}", &self.value[..kept])
    }
}

/// Changes one value of one label, wherever the selector names it.
pub(super) fn rename(selector: &mut LabelSelector, key: &str, from: &str, to: &str) {
    let label = selector
        .match_labels
        .as_mut()
        .and_then(|labels| labels.get_mut(key));
    let expressions = selector.match_expressions.iter_mut().flatten();
    let listed = expressions
        .filter(|expression| expression.key == key)
        .flat_map(|expression| expression.values.iter_mut().flatten());
    for value in label.into_iter().chain(listed) {
        if value == from {
            *value = to.into();
        }
    }
}

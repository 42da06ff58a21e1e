//! Rollout policies: which Canaries one selects, when it lets them start, and the board on which
//! they take turns.

mod board;
mod schedule;
#[cfg(test)]
mod tests;
mod ticket;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::board::EXACT_POSITIONS;
pub use self::board::{Board, Place};
pub(crate) use self::board::{Peer, Turn};
pub(crate) use self::schedule::{Schedule, longest_hold};
pub use self::ticket::Ticket;
pub(crate) use self::ticket::{Culprit, Ended, Progress, Release, Report};
use self::window::Window;
use crate::api::duration::parse_duration;
use crate::api::spec_error::SpecError;
use crate::api::{Freeze, RolloutPolicySpec, Together};
use crate::json;
use crate::object::Kind;
use crate::text::excerpt;
use crate::time::{Timestamp, human};

const GATHER_FOR: Duration = Duration::from_secs(30);
const GROUP_WAIT: Duration = Duration::from_hours(2);
const MAX_ENTRIES: usize = 100;

type Labels = BTreeMap<String, String>;

/// A RolloutPolicy or ClusterRolloutPolicy, as it applies to Canaries.
#[derive(Debug)]
pub struct Policy {
    /// With its kind, such as `RolloutPolicy prod/office-hours`.
    pub title: String,
    /// Whether `serin start` may skip it.
    pub allows_override: bool,
    /// A policy that cannot be used holds the starts of all that it selects.
    pub(crate) rules: Result<Rules, SpecError>,
    /// `None` for the cluster's.
    namespace: Option<String>,
    selector: Selector,
    namespace_selector: Selector,
}

#[derive(Debug)]
pub(crate) struct Rules {
    pub cap: Option<u32>,
    pub group: Option<Grouping>,
    windows: Vec<Window>,
    freezes: Vec<Freeze>,
    max_wait: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Grouping {
    pub gather_for: Duration,
    pub max_wait: Duration,
}

/// What keeps one Canary from ever starting, until a policy or the Canary is changed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mismatch {
    pub policy: String,
    /// It completes a sentence that begins with the Canary.
    pub problem: String,
}

impl Policy {
    /// `kind` is [`Kind::POLICY`], or its cluster-scoped twin.
    pub fn read(kind: Kind, object: &DynamicObject) -> Self {
        let spec = &object.data["spec"];
        let namespace = kind
            .is_namespaced
            .then(|| object.namespace().unwrap_or_default());
        let [selector, namespace_selector] =
            ["selector", "namespaceSelector"].map(|field| match field {
                "namespaceSelector" if kind.is_namespaced => Ok(Selector::default()),
                _ => selector(&spec[field])
                    .map_err(|problem| SpecError::new(format!("spec.{field}"), problem)),
            });
        Self {
            title: Self::title(kind, namespace.as_deref(), &object.name_any()),
            allows_override: spec["allowOverride"] == true,
            rules: selector
                .clone()
                .and(namespace_selector.clone())
                .and_then(|_| Rules::read(spec)),
            namespace,
            // Whom a broken selector was meant for cannot be told, so it selects everyone.
            selector: selector.unwrap_or_default(),
            namespace_selector: namespace_selector.unwrap_or_default(),
        }
    }

    /// Whether it selects a Canary with these labels, provided that it selects its namespace.
    pub(crate) fn selects(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace) && self.selector.matches(labels)
    }

    pub(crate) fn is_of_cluster(&self) -> bool {
        self.namespace.is_none()
    }

    pub(crate) fn needs_namespace_labels(&self) -> bool {
        !self.namespace_selector.selects_all()
    }

    pub(crate) fn selects_namespace(&self, labels: &Labels) -> bool {
        self.namespace_selector.matches(labels)
    }

    pub(crate) fn cap(&self) -> Option<u32> {
        self.rules.as_ref().ok()?.cap
    }

    pub(crate) fn grouping(&self) -> Option<Grouping> {
        self.rules.as_ref().ok()?.group
    }

    /// How status and messages name a policy.
    pub(crate) fn title(kind: Kind, namespace: Option<&str>, name: &str) -> String {
        let place = namespace.map(|name| format!("{name}/")).unwrap_or_default();
        excerpt(&format!("{} {place}{name}", kind.kind), 350)
    }

    /// The name of the policy that `serin freeze` and the dashboard create.
    pub(crate) const FREEZE_NAME: &str = "serin-freeze";

    pub(crate) fn is_frozen(&self, now: Timestamp) -> bool {
        let mut freezes = self.rules.iter().flat_map(|rules| &rules.freezes);
        freezes.any(|freeze| freeze.from <= Some(now) && freeze.to.is_none_or(|to| now < to))
    }

    /// Its rules, for people.
    pub(crate) fn summary(&self) -> String {
        let rules = match &self.rules {
            Ok(rules) => rules,
            Err(error) => return format!("{} cannot be used: {error}", self.title),
        };
        let parts = rules
            .cap
            .map(|cap| format!("at most {cap} at once"))
            .into_iter()
            .chain(rules.windows.iter().map(|window| format!("open {window}")))
            .chain(rules.freezes.iter().map(schedule::frozen))
            .chain(rules.group.map(|group| {
                format!(
                    "ships with the revisions that arrive within {}",
                    human(group.gather_for)
                )
            }));
        let parts = Vec::from_iter(parts).join("; ");
        format!(
            "{}: {}",
            self.title,
            if parts.is_empty() { "no rules" } else { &parts }
        )
    }
}

fn selector(value: &Value) -> Result<Selector, String> {
    let stated = Option::<LabelSelector>::deserialize(value).map_err(|error| error.to_string());
    let selector = stated
        .and_then(|stated| Selector::try_from(stated.unwrap_or_default()).map_err(|error| error.0));
    selector.map_err(|why| {
        format!("is no label selector ({}); use matchLabels, or matchExpressions with In, NotIn, Exists or DoesNotExist", excerpt(&why, 200))
    })
}

impl Rules {
    fn read(spec: &Value) -> Result<Self, SpecError> {
        let spec: Option<RolloutPolicySpec> = json::decode(spec).map_err(|error| {
            let field = format!("spec.{}", error.path());
            SpecError::new(
                field.trim_end_matches('.'),
                excerpt(&error.inner().to_string(), 300),
            )
        })?;
        let spec = spec.unwrap_or_default();
        if spec.max_concurrent == Some(0) {
            return Err(SpecError::new(
                "spec.maxConcurrent",
                "is 0; set 1 or more, or stop all rollouts with a freeze",
            ));
        }
        for (field, count) in [
            ("spec.windows", spec.windows.len()),
            ("spec.freezes", spec.freezes.len()),
        ] {
            if count > MAX_ENTRIES {
                return Err(SpecError::new(
                    field,
                    format!("has {count} entries; keep at most {MAX_ENTRIES}"),
                ));
            }
        }
        let is_backwards = |freeze: &Freeze| freeze.to.is_some() && freeze.to <= freeze.from;
        if let Some(index) = spec.freezes.iter().position(is_backwards) {
            return Err(SpecError::new(
                format!("spec.freezes[{index}].to"),
                "is not after `from`; set a later time",
            ));
        }
        let group = spec.together.as_ref().map(Grouping::read).transpose()?;
        let max_wait = duration("spec.maxWait", &spec.max_wait)?;
        if max_wait
            .zip(group)
            .is_some_and(|(limit, group)| limit <= group.gather_for)
        {
            return Err(SpecError::new(
                "spec.maxWait",
                "would run out while the group gathers; set more than together.gatherFor",
            ));
        }
        let windows = spec
            .windows
            .iter()
            .enumerate()
            .map(|(index, window)| Window::read(index, window));
        Ok(Self {
            cap: spec.max_concurrent,
            group,
            windows: windows.collect::<Result<_, _>>()?,
            freezes: spec.freezes,
            max_wait,
        })
    }
}

impl Grouping {
    fn read(together: &Together) -> Result<Self, SpecError> {
        Ok(Self {
            gather_for: duration("spec.together.gatherFor", &together.gather_for)?
                .unwrap_or(GATHER_FOR),
            max_wait: duration("spec.together.maxWait", &together.max_wait)?.unwrap_or(GROUP_WAIT),
        })
    }
}

fn duration(field: &str, text: &Option<String>) -> Result<Option<Duration>, SpecError> {
    let parsed = text.as_deref().map(parse_duration).transpose();
    match parsed.map_err(|problem| SpecError::new(field, problem))? {
        Some(time) if time < Duration::from_secs(1) => {
            Err(SpecError::new(field, "is under a second; set 1s or more"))
        }
        time => Ok(time),
    }
}

/// Of the policies that select one Canary, whose rollout `takes` this long.
pub(crate) fn mismatches(policies: &[Arc<Policy>], takes: Duration) -> Vec<Mismatch> {
    let groups: Vec<_> = policies
        .iter()
        .filter(|policy| policy.grouping().is_some())
        .collect();
    let mut found = Vec::new();
    for policy in policies {
        let mut add = |problem| {
            found.push(Mismatch {
                policy: policy.title.clone(),
                problem,
            })
        };
        if let [first, second, ..] = groups[..]
            && policy.grouping().is_some()
        {
            add(format!(
                "is in two groups, those of {} and {}; change a selector so that it is in one",
                first.title, second.title
            ));
        }
        let longest = policy
            .rules
            .as_ref()
            .ok()
            .and_then(|rules| window::longest(&rules.windows));
        if let Some(longest) = longest.filter(|longest| *longest < takes) {
            let takes = human(Duration::from_secs(takes.as_secs()));
            add(format!(
                "takes about {takes} to roll out, but the longest window of {} is {}; widen a window, or shorten the analysis",
                policy.title,
                human(longest)
            ));
        }
    }
    found
}

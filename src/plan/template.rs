//! `analysis.templateRef`: a Canary's own analysis, laid over that of a RolloutTemplate.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::SpecError;
use crate::api::TEMPLATE_IN_TEMPLATE;
use crate::json;
use url::Url;

pub(crate) const FIELD: &str = "spec.analysis.templateRef";

/// Status keeps the template, and is written whole at each step.
const MAX_KIBIBYTES: usize = 64;

/// The lists that merge by name, each with the field by which an entry refers to another object.
const LISTS: [(&str, Option<&str>); 3] = [
    ("metrics", Some("templateRef")),
    ("webhooks", None),
    ("alerts", Some("providerRef")),
];

/// A field of the Canary's, and those of the template that cannot stand beside it.
const RIVALS: [(&str, &[&str]); 9] = [
    (
        "steps",
        &[
            "stepWeight",
            "stepWeights",
            "maxWeight",
            "iterations",
            "match",
            "mirror",
        ],
    ),
    ("stepWeight", &["steps", "stepWeights", "iterations"]),
    (
        "stepWeights",
        &["steps", "stepWeight", "maxWeight", "iterations"],
    ),
    (
        "iterations",
        &["steps", "stepWeight", "stepWeights", "maxWeight"],
    ),
    ("url", &["jobRef"]),
    ("jobRef", &["url", "secretRef", "retries"]),
    ("threshold", &["thresholdRange"]),
    ("query", &["templateRef"]),
    ("templateRef", &["query"]),
];

/// A RolloutTemplate, as it was at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Template {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    analysis: Value,
}

/// A spec that has taken in its template.
pub(crate) struct Merged {
    pub spec: Value,
    pub title: String,
    pub origins: Vec<Origin>,
}

/// Where one field of a merged analysis, or of an entry in one of its lists, was written.
pub(crate) struct Origin {
    /// Its path below `spec.analysis`, in the merged spec and where it was written.
    path: String,
    written_at: String,
    /// The same with an entry's name in place of its number.
    pub label: String,
    pub is_own: bool,
}

impl Template {
    /// `spec` is the RolloutTemplate's.
    pub fn new(namespace: &str, name: &str, spec: &Value) -> Self {
        // As it comes back from `status.state`.
        let mut analysis = json::without(spec["analysis"].clone(), Value::is_null);
        json::drop_zero_fractions(&mut analysis);
        Self {
            namespace: namespace.into(),
            name: name.into(),
            analysis,
        }
    }

    pub(crate) fn is(&self, (namespace, name): &(String, String)) -> bool {
        (&self.namespace, &self.name) == (namespace, name)
    }

    pub(crate) fn title(&self) -> String {
        format!("RolloutTemplate {}/{}", self.namespace, self.name)
    }

    pub(crate) fn missing(named: &(String, String)) -> SpecError {
        Self::unavailable(named, "does not exist; create it, or correct the name")
    }

    /// The error for a Canary whose template cannot be had.
    pub(crate) fn unavailable((namespace, name): &(String, String), why: &str) -> SpecError {
        SpecError::new(FIELD, format!("RolloutTemplate {namespace}/{name} {why}"))
    }

    /// `spec` is a Canary's.
    pub(crate) fn merge(&self, spec: &Value) -> Result<Merged, SpecError> {
        let mut merged = Merged {
            spec: spec.clone(),
            title: self.title(),
            origins: Vec::new(),
        };
        let (mut own, mut shared) = (members(&spec["analysis"]), members(&self.analysis));
        if shared.contains_key("templateRef") {
            return Err(merged.of_template(FIELD, TEMPLATE_IN_TEMPLATE));
        }
        if self.analysis.to_string().len() > MAX_KIBIBYTES << 10 {
            let problem =
                format!("is over {MAX_KIBIBYTES} KiB; move its queries into MetricTemplates");
            return Err(merged.of_template("spec.analysis", &problem));
        }
        let has_password = |hook: &Value| {
            hook["url"]
                .as_str()
                .and_then(|url| Url::parse(url).ok())
                .is_some_and(|url| url.password().is_some())
        };
        if let Some(index) = json::items(&self.analysis["webhooks"])
            .iter()
            .position(has_password)
        {
            let problem = "has a password, which every Canary that uses the template would show; use secretRef";
            return Err(
                merged.of_template(&format!("spec.analysis.webhooks[{index}].url"), problem)
            );
        }
        own.remove("templateRef");
        let mut lists = Map::new();
        for (list, reference) in LISTS {
            // What is no list stays where it is, to be refused with its field.
            if [&own, &shared]
                .iter()
                .all(|fields| fields.get(list).is_none_or(Value::is_array))
            {
                let [own, mut shared] =
                    [own.remove(list), shared.remove(list)].map(Option::unwrap_or_default);
                reference.inspect(|field| self.qualify(&mut shared, field));
                lists.insert(
                    list.into(),
                    merged.entries(list, json::items(&own), json::items(&shared)),
                );
            }
        }
        let mut analysis = merged.overlay(["", ""], "", "", own, shared);
        analysis.extend(lists);
        json::set(&mut merged.spec, "analysis", analysis.into());
        Ok(merged)
    }

    /// A template's author cannot know the namespaces of its Canaries.
    fn qualify(&self, entries: &mut Value, field: &str) {
        let references = entries
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.get_mut(field));
        for reference in references.filter(|it| !json::is_set(&it["namespace"])) {
            json::set(reference, "namespace", self.namespace.as_str().into());
        }
    }
}

fn members(object: &Value) -> Map<String, Value> {
    let mut members = object.as_object().cloned().unwrap_or_default();
    members.retain(|_, value| !value.is_null());
    members
}

impl Merged {
    /// The template's entries come first, so that its hooks run in their order.
    fn entries(&mut self, list: &str, own: &[Value], shared: &[Value]) -> Value {
        let mut unused = Vec::from_iter(0..own.len());
        let mut pairs = Vec::new();
        for (index, entry) in shared.iter().enumerate() {
            // Hooks of two types may have one name.
            let is_same = |other: &Value| {
                other["name"] == entry["name"]
                    && (other["type"].is_null() || type_of(other) == type_of(entry))
            };
            let same = unused.iter().position(|other| is_same(&own[*other]));
            pairs.push((same.map(|place| unused.remove(place)), Some(index)));
        }
        pairs.extend(unused.into_iter().map(|index| (Some(index), None)));
        let entry = |(index, (of_own, of_shared)): (usize, (Option<usize>, Option<usize>))| {
            let fields = |entries: &[Value], index: Option<usize>| {
                index
                    .map(|index| members(&entries[index]))
                    .unwrap_or_default()
            };
            let (own, shared) = (fields(own, of_own), fields(shared, of_shared));
            let place = |index: Option<usize>| format!("{list}[{}].", index.unwrap_or_default());
            let name = shared
                .get("name")
                .or(own.get("name"))
                .and_then(Value::as_str)
                .unwrap_or_default();
            let (label, path) = (format!("{list}[{name}]"), format!("{list}[{index}]"));
            self.origins.push(Origin {
                written_at: format!("{list}[{}]", of_shared.or(of_own).unwrap_or_default()),
                is_own: of_shared.is_none(),
                label: label.clone(),
                path: path.clone(),
            });
            let before = self.origins.len();
            let fields = self.overlay(
                [&place(of_own), &place(of_shared)],
                &format!("{path}."),
                &format!("{label}."),
                own,
                shared,
            );
            // Only what the Canary changes in an entry of the template's has another origin than that entry.
            let is_change = |origin: &Origin| {
                origin.is_own && of_shared.is_some() && !origin.path.ends_with(".name")
            };
            let changes = Vec::from_iter(self.origins.drain(before..).filter(is_change));
            self.origins.extend(changes);
            Value::from(fields)
        };
        pairs.into_iter().enumerate().map(entry).collect()
    }

    fn overlay(
        &mut self,
        [own_place, shared_place]: [&str; 2],
        place: &str,
        label: &str,
        mut own: Map<String, Value>,
        mut shared: Map<String, Value>,
    ) -> Map<String, Value> {
        let displaced = RIVALS
            .iter()
            .filter(|(field, _)| own.contains_key(*field))
            .flat_map(|(_, rivals)| *rivals);
        let displaced = Vec::from_iter(displaced);
        shared.retain(|key, _| !own.contains_key(key) && !displaced.contains(&&key.as_str()));
        for (fields, written, is_own) in [(&own, own_place, true), (&shared, shared_place, false)] {
            self.origins.extend(fields.keys().map(|key| Origin {
                path: format!("{place}{key}"),
                written_at: format!("{written}{key}"),
                label: format!("{label}{key}"),
                is_own,
            }));
        }
        own.extend(shared);
        own
    }

    /// Points a mistake in the merged spec at the Canary's own field, or else at the template's.
    pub fn locate(&self, error: SpecError) -> SpecError {
        let inner = error
            .field
            .strip_prefix("spec.analysis.")
            .unwrap_or_default();
        let around = self.origins.iter().filter_map(|origin| {
            let rest = inner
                .strip_prefix(&origin.path)
                .filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some((origin, rest))
        });
        let Some((origin, rest)) = around.min_by_key(|(_, rest)| rest.len()) else {
            return error;
        };
        let field = format!("spec.analysis.{}{rest}", origin.written_at);
        match origin.is_own {
            true => SpecError::new(field, error.problem),
            false => self.of_template(&field, &error.problem),
        }
    }

    fn of_template(&self, field: &str, problem: &str) -> SpecError {
        SpecError::new(FIELD, format!("in {}, {field}: {problem}", self.title))
    }
}

fn type_of(entry: &Value) -> &str {
    entry["type"]
        .as_str()
        .filter(|kind| !kind.is_empty())
        .unwrap_or("rollout")
}

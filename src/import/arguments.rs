//! An analysis' arguments, and the texts that they and the Rollout's names appear in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::Surroundings;
use super::argo::{Argument, ValueFrom};
use super::findings::{Findings, Place};
use crate::workload::Role;

/// What stands for a side's `rollouts-pod-template-hash` until a query is rewritten.
const HASHES: [(Role, &str); 2] = [(Role::Canary, "\u{1}"), (Role::Primary, "\u{2}")];

#[derive(Clone)]
enum Given {
    Text(String),
    /// The Rollout's, which its manifest does not name.
    Namespace,
    Hash(Role),
    /// Why it has no value here, then the remedy.
    Unusable(String),
}

/// What Argo and Serin call the two sides.
#[derive(Default)]
pub struct Sides {
    /// The Service that selects the new pods under Argo, and that under Serin.
    pub canary_service: Option<(String, String)>,
    /// The labels that Argo gives only one side's pods.
    pub labels: Vec<(Role, String, String)>,
}

#[derive(Clone)]
pub struct Arguments<'a> {
    given: BTreeMap<String, Given>,
    sides: &'a Sides,
}

/// A query template, with the values that it reads.
pub struct Query {
    pub text: String,
    pub variables: BTreeMap<String, String>,
}

static PLACEHOLDER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{\{\s*(.*?)\s*\}\}").ok());
static MATCHER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(\w+)\s*(=~|=)\s*(?:"([^"]*)"|'([^']*)')"#).ok());

impl<'a> Arguments<'a> {
    pub fn new(sides: &'a Sides) -> Self {
        Self {
            given: BTreeMap::new(),
            sides,
        }
    }

    /// Those that are there already win, as a Rollout's do over its template's.
    pub fn add(
        &mut self,
        list: &[Argument],
        place: &Place,
        around: Surroundings,
        findings: &mut Findings,
    ) {
        for (index, argument) in list.iter().enumerate() {
            let given = match (&argument.value, &argument.value_from) {
                (Some(value), _) => Given::Text(value.text()),
                (None, Some(from)) => looked_up(from, &place.item("args", index), around, findings),
                (None, None) => continue,
            };
            self.given.entry(argument.name.clone()).or_insert(given);
        }
    }

    /// With every argument's value in its place.
    pub fn fill(&self, text: &str) -> Result<String, String> {
        self.replace(text, |name, given| match given {
            Given::Text(value) => Ok(value.clone()),
            Given::Namespace => Err(format!("needs the namespace for {name}, which the Rollout does not name; set its metadata.namespace")),
            Given::Hash(_) => Err(format!("uses the pods' hash in {name}, which Serin's pods lack; name the canary's Service instead")),
            Given::Unusable(why) => Err(why.clone()),
        })
    }

    /// The same for every text within a value.
    pub fn fill_all(&self, value: &mut Value) -> Result<(), String> {
        match value {
            Value::String(text) => *text = self.fill(text)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill_all(item))?,
            Value::Object(members) => members
                .values_mut()
                .try_for_each(|member| self.fill_all(member))?,
            _ => {}
        }
        Ok(())
    }

    /// Arguments become variables, so that Canaries can share the template.
    pub fn query(&self, text: &str, is_promql: bool) -> Result<Query, String> {
        let mut variables = BTreeMap::new();
        let mut text = self.replace(text, |name, given| match given {
            Given::Text(value) => {
                let key = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                variables.insert(key.clone(), self.renamed(value));
                Ok(format!("{{{{ variables.{key} }}}}"))
            }
            Given::Namespace => Ok("{{ namespace }}".into()),
            Given::Hash(role) => Ok(HASHES
                .iter()
                .filter(|(side, _)| side == role)
                .map(|(_, mark)| *mark)
                .collect()),
            Given::Unusable(why) => Err(why.clone()),
        })?;
        if let Some(matcher) = MATCHER.as_ref().filter(|_| is_promql) {
            text = matcher
                .replace_all(&text, |found: &Captures| self.by_pod_name(found))
                .into_owned();
        }
        if HASHES.iter().any(|(_, mark)| text.contains(mark)) {
            return Err("selects pods by a hash that Serin's pods lack; select those whose names begin with {{ workload }}".into());
        }
        Ok(Query { text, variables })
    }

    /// A matcher that tells the sides apart by what only Argo gives their pods.
    fn by_pod_name(&self, found: &Captures) -> String {
        let (label, value) = (
            &found[1],
            found
                .get(3)
                .or(found.get(4))
                .map_or("", |value| value.as_str()),
        );
        let by_hash = HASHES
            .iter()
            .find(|(_, mark)| value.contains(mark))
            .map(|(role, _)| *role);
        let is_its =
            |key: &str| label.ends_with(&key.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
        let by_label = self
            .sides
            .labels
            .iter()
            .find(|(_, key, text)| is_its(key) && text == value);
        let workload = match by_hash.or(by_label.map(|(role, ..)| *role)) {
            Some(Role::Canary) => "workload",
            Some(Role::Primary) => "name",
            None => return found[0].into(),
        };
        let label = if by_hash.is_some() && !label.contains("hash") {
            label
        } else {
            "pod"
        };
        format!("{label}=~\"{{{{ {workload} }}}}-[^-]+-[^-]+\"")
    }

    fn replace(
        &self,
        text: &str,
        mut value_of: impl FnMut(&str, &Given) -> Result<String, String>,
    ) -> Result<String, String> {
        let (mut filled, mut rest) = (String::new(), 0);
        for found in PLACEHOLDER
            .iter()
            .flat_map(|pattern| pattern.captures_iter(text))
        {
            let name = found[1].strip_prefix("args.");
            let name = name.ok_or_else(|| {
                format!(
                    "has {}, which is no argument; render the file first",
                    &found[0]
                )
            })?;
            let given = self.given.get(name).ok_or_else(|| {
                format!("needs the argument {name}, which has no value; give it one")
            })?;
            filled += &text[rest..found.get_match().start()];
            filled += &value_of(name, given)?;
            rest = found.get_match().end();
        }
        Ok(self.renamed(&(filled + &text[rest..])))
    }

    /// With Serin's Service of the canary wherever Argo's stands as a whole name.
    fn renamed(&self, text: &str) -> String {
        let Some((old, new)) = &self.sides.canary_service else {
            return text.into();
        };
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        let word = |part: &str| match part
            .strip_prefix(old.as_str())
            .filter(|rest| !rest.starts_with(is_in_name))
        {
            Some(rest) => format!("{new}{rest}"),
            None => part.into(),
        };
        text.split_inclusive(|c| !is_in_name(c)).map(word).collect()
    }
}

fn looked_up(
    from: &ValueFrom,
    place: &Place,
    around: Surroundings,
    findings: &mut Findings,
) -> Given {
    if let Some(side) = &from.pod_template_hash_value {
        return Given::Hash(if side == "Stable" {
            Role::Primary
        } else {
            Role::Canary
        });
    }
    let Some(path) = from
        .field_ref
        .as_ref()
        .map(|it| it.field_path.as_str())
        .filter(|_| from.secret_key_ref.is_none())
    else {
        return Given::Unusable("takes an argument from a Secret; put the credential into the secretRef of a MetricTemplate".into());
    };
    let (fields, key) = path.split_once('[').unwrap_or((path, ""));
    let key = Some(key.trim_matches(['\'', '"', ']'])).filter(|key| !key.is_empty());
    let value = fields
        .split('.')
        .chain(key)
        .fold(around.rollout().object, |value, key| {
            match key.parse::<usize>() {
                Ok(index) => &value[index],
                Err(_) => &value[key],
            }
        });
    match (path, value) {
        ("metadata.namespace", Value::Null) => Given::Namespace,
        (_, Value::Null | Value::Object(_) | Value::Array(_)) => Given::Unusable(format!(
            "needs {path}, which the Rollout's manifest lacks; give the argument a value"
        )),
        (_, value) => {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), String::from);
            if !["metadata.name", "metadata.namespace"].contains(&path) {
                findings.differs(place, format!("it keeps the value {text}; if releases change that, have them change the Canary too"));
            }
            Given::Text(text)
        }
    }
}

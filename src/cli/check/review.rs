//! What is wrong with one manifest, or will surprise its author.

use std::cell::Cell;
use std::panic;
use std::sync::Once;
use std::time::Duration;

use kube::api::DynamicObject;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::references::{self, Reference};
use crate::api::TEMPLATE_IN_TEMPLATE;
use crate::api::{
    AlertProviderSpec, CanarySpec, MetricProviderType, MetricTemplateSpec, non_empty,
};
use crate::cli::connection::is_name;
use crate::cli::manifests::{Manifest, schema};
use crate::json;
use crate::messages::Chat;
use crate::object::Kind;
use crate::plan::{self, Gate, HookKind, LimitSource, MetricSource, Plan, Settings, SpecError};
use crate::policy::Policy;
use crate::query::Backend;
use crate::query::template::{self, Context};
use crate::text::excerpt;
use crate::time::human;
use crate::validate::Planned;

/// The least in which a person sees a request and answers it.
const HUMAN_PACE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    /// Nothing is wrong.
    Note,
}

pub struct Remark {
    pub severity: Severity,
    pub field: String,
    /// What is wrong, then the remedy.
    pub problem: String,
}

impl Remark {
    pub fn error(field: &str, problem: impl AsRef<str>) -> Self {
        Self {
            severity: Severity::Error,
            field: excerpt(field, 200),
            problem: excerpt(problem.as_ref(), 1000),
        }
    }

    pub fn warning(field: &str, problem: impl AsRef<str>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(field, problem)
        }
    }

    pub fn note(field: &str, news: impl AsRef<str>) -> Self {
        Self {
            severity: Severity::Note,
            ..Self::error(field, news)
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl From<SpecError> for Remark {
    fn from(error: SpecError) -> Self {
        Self::error(&error.field, error.problem)
    }
}

pub struct Review {
    pub remarks: Vec<Remark>,
    pub references: Vec<Reference>,
    pub planned: Option<Planned>,
}

/// Its remarks have the paths of the spec as it is with its template.
pub fn canary(planned: Result<Planned, SpecError>) -> Review {
    let mut remarks = Vec::new();
    let references = match &planned {
        Ok(Planned { plan, spec, .. }) => {
            remarks.extend(no_metrics(plan));
            remarks.extend(short_gates(plan));
            remarks.extend(tester_tasks(plan, spec));
            remarks.extend(inline_queries(plan, spec));
            references::of(plan, spec)
        }
        Err(error) => {
            remarks.push(error.clone().into());
            Vec::new()
        }
    };
    Review {
        remarks,
        references,
        planned: planned.ok(),
    }
}

/// Only of the task types that Serin's tester alone has, since a URL does not tell who answers it.
fn tester_tasks(plan: &Plan, spec: &CanarySpec) -> Vec<Remark> {
    let hooks = spec
        .analysis
        .webhooks
        .iter()
        .enumerate()
        .filter(|(_, hook)| {
            hook.url.is_some()
                && matches!(
                    hook.metadata.get("type").map(String::as_str),
                    Some("load" | "check")
                )
        });
    let mistakes = hooks.filter_map(|(index, hook)| {
        let mistake = crate::tester::mistake_in(&hook.metadata, plan.has_service)?;
        let field = format!("{}.metadata", plan::webhook_field(index));
        Some(Remark::warning(
            &field,
            format!("the tester would refuse this: {mistake}"),
        ))
    });
    mistakes.collect()
}

/// The controller knows more: its own flags, and the spec that came before.
pub fn controllers_refusal(canary: &Manifest) -> Option<Remark> {
    SpecError::deserialize(&canary.object["status"]["specError"])
        .ok()
        .map(Remark::from)
}

/// A template that `is_used` has been rendered for its Canaries, with their variables.
pub fn other(manifest: &Manifest, is_used: bool) -> Vec<Remark> {
    let policy_kind = Kind::POLICIES
        .into_iter()
        .find(|kind| kind.kind == manifest.kind());
    let is_template = manifest.kind() == Kind::ROLLOUT_TEMPLATE.kind;
    let version = policy_kind
        .or(is_template.then_some(Kind::ROLLOUT_TEMPLATE))
        .unwrap_or(Kind::CANARY)
        .api_version();
    if !schema::has_kind(manifest.kind()) {
        let problem = "is not one of Serin's; set Canary, RolloutTemplate, MetricTemplate, AlertProvider, RolloutPolicy or ClusterRolloutPolicy";
        return vec![Remark::error("kind", problem)];
    }
    if manifest.api_version() != version {
        let mut problem = format!("is not served; set {version}");
        if manifest.spec().get("canaryAnalysis").is_some() {
            problem += ", and rename spec.canaryAnalysis to spec.analysis";
        }
        return vec![Remark::error("apiVersion", problem)];
    }
    let mut remarks = shape(manifest);
    if let Some(kind) = policy_kind {
        let object = DynamicObject::deserialize(&manifest.object).ok();
        remarks.extend(
            object
                .and_then(|object| Policy::read(kind, &object).rules.err())
                .map(Remark::from),
        );
    } else if is_template {
        remarks.extend(unused_rollout_template(manifest).filter(|_| !is_used));
    } else if !manifest.is(Kind::METRIC_TEMPLATE) {
        remarks.extend(decode(manifest).map_or_else(Some, |spec| unusable_chat(&spec)));
    } else if !is_used {
        remarks.extend(decode(manifest).map_or_else(Some, |spec| unused_template(&spec)));
    }
    remarks
}

fn decode<T: DeserializeOwned>(manifest: &Manifest) -> Result<T, Remark> {
    json::decode(manifest.spec()).map_err(|error| {
        let field = format!("spec.{}", error.path());
        Remark::error(field.trim_end_matches('.'), error.inner().to_string())
    })
}

/// What the API server would drop or refuse, whatever the kind.
pub fn shape(manifest: &Manifest) -> Vec<Remark> {
    let unknown = schema::unknown_fields(manifest).into_iter();
    let mut remarks: Vec<_> = unknown.map(Remark::from).collect();
    if !is_name(&manifest.name) {
        let problem = "must be set, with only lower-case letters, digits, '-' and '.'";
        remarks.push(Remark::error("metadata.name", problem));
    }
    let mut outermost = None::<&str>;
    for (field, line) in &manifest.outline.repeats {
        let inner = outermost.and_then(|outer| field.strip_prefix(outer));
        if !inner.is_some_and(|rest| rest.starts_with(['.', '['])) {
            outermost = Some(field);
            let problem = format!("is also set on line {line}, which has no effect; keep one");
            remarks.push(Remark::warning(field, problem));
        }
    }
    remarks
}

/// A plan warns by itself if it has no hook that judges, either.
fn no_metrics(plan: &Plan) -> Option<Remark> {
    let judges = |kind| plan.has_hook(kind);
    let has_hooks = judges(HookKind::PreRollout) || judges(HookKind::Rollout);
    (plan.metrics.is_empty() && plan.enforcing_guard().is_none() && has_hooks).then(|| {
        let problem = "has no metrics, so errors that users get cannot fail a rollout; add one";
        Remark::warning("spec.analysis", problem)
    })
}

/// Whoever sets `deadline` has chosen the limit. A `timeout` was often meant for one request.
fn short_gates(plan: &Plan) -> impl Iterator<Item = Remark> {
    let gates = plan.hooks.iter().filter_map(|hook| hook.gate);
    let is_short = |gate: &Gate| gate.limit_from == LimitSource::Timeout && gate.limit < HUMAN_PACE;
    gates.filter(is_short).map(|gate| {
        let problem = format!(
            "{} limits the whole wait at this gate, which is too short for a person; \
             add a deadline, such as 1h",
            human(gate.limit)
        );
        Remark::warning(&format!("{}.timeout", gate.field()), problem)
    })
}

fn inline_queries(plan: &Plan, spec: &CanarySpec) -> Vec<Remark> {
    let unparsed = plan.metrics.iter().filter_map(|metric| {
        let MetricSource::Query { query, .. } = &metric.source else {
            return None;
        };
        let mut entries = spec.analysis.metrics.iter();
        // The built-in queries need no check.
        let index = entries
            .position(|entry| entry.name == metric.name && non_empty(&entry.query).is_some())?;
        let field = format!("spec.analysis.metrics[{index}].query");
        Some(Remark::warning(&field, unparsable(query)?))
    });
    unparsed.collect()
}

/// Tries it on the router that can express the most. It may leave the steps to its Canaries.
fn unused_rollout_template(manifest: &Manifest) -> Option<Remark> {
    let mut analysis = manifest.spec()["analysis"].clone();
    if !analysis["templateRef"].is_null() {
        return Some(Remark::error(
            "spec.analysis.templateRef",
            TEMPLATE_IN_TEMPLATE,
        ));
    }
    if ["steps", "stepWeight", "stepWeights", "iterations"]
        .iter()
        .all(|field| analysis[field].is_null())
    {
        json::set(&mut analysis, "stepWeight", 10.into());
    }
    let target =
        serde_json::json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": "name" });
    let spec = serde_json::json!({ "provider": "istio", "targetRef": target, "service": { "port": 80 }, "analysis": analysis });
    let error = Planned::new(
        &manifest.namespace,
        "name",
        &spec,
        None,
        &Settings::default(),
    )
    .err()?;
    // A Canary may add a check of that name, or complete an entry.
    let may_be_completed = ["checks[", "metrics[", "webhooks["]
        .iter()
        .any(|list| error.field.contains(list));
    Some(match may_be_completed {
        true => Remark::warning(&error.field, error.problem),
        false => error.into(),
    })
}

fn unusable_chat(spec: &AlertProviderSpec) -> Option<Remark> {
    let error = Chat::validated(spec, None).err();
    error
        .filter(|error| error.field != "spec.secretRef")
        .map(Remark::from)
}

fn unused_template(spec: &MetricTemplateSpec) -> Option<Remark> {
    if let Err(error) = Backend::validated(spec) {
        return Some(Remark::warning(&error.field, error.problem));
    }
    let name = || "name".to_owned();
    let context = Context {
        name: name(),
        namespace: name(),
        target: name(),
        service: name(),
        ingress: name(),
        route: name(),
        interval: "1m".into(),
        ..Context::default()
    };
    match template::render(&spec.query, &context) {
        // Only a Canary can give those.
        _ if spec.query.contains("variables") => None,
        Err(error) => Some(Remark::error("spec.query", error.to_string())),
        Ok(_) if spec.provider.kind != MetricProviderType::Prometheus => None,
        Ok(query) => Some(Remark::warning("spec.query", unparsable(&query)?)),
    }
}

pub fn parsed(query: &str) -> Result<promql_parser::parser::Expr, String> {
    // The parser panics on a number that no duration can hold, and that must not be printed.
    thread_local!(static IS_PARSING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |cause| {
            if !IS_PARSING.get() {
                report(cause);
            }
        }));
    });
    IS_PARSING.set(true);
    let parsed = panic::catch_unwind(|| promql_parser::parser::parse(query));
    IS_PARSING.set(false);
    parsed.unwrap_or(Err("a duration is out of range".into()))
}

/// Never an error, since backends have functions of their own.
pub fn unparsable(query: &str) -> Option<String> {
    let error = excerpt(&parsed(query).err()?, 200);
    Some(format!(
        "does not parse as PromQL ({error}); correct it, unless your backend extends the language"
    ))
}

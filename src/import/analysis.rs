//! Argo's analyses, as a Canary's metrics and hooks with the objects that those refer to.

use std::collections::HashMap;
use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};

use super::argo::{self, DryRun, Metric, Run, Scalar, TemplateRef, TemplateSpec};
use super::arguments::{Arguments, Sides};
use super::findings::{Findings, Place};
use super::providers::{self, Measure, Measured};
use super::{ARGO_GROUP, Condition, Surroundings};
use crate::api::{
    JobRef, MetricCheck, MetricProviderType, MetricTemplateSpec, NamespacedRef, OnNoData, Webhook,
    WebhookType,
};
use crate::json;
use crate::object::Kind;
use crate::query::builtin::Builtin;
use crate::time::human;

/// Kubernetes' limit for a CronJob, less room for a number.
const LONGEST_NAME: usize = 48;
/// A template that names itself would never end.
const MAX_TEMPLATES: usize = 50;
/// For a Job that has no `activeDeadlineSeconds`.
const JOB_TIMEOUT: Duration = Duration::from_mins(30);

/// The specs of the objects that any Rollout has had made, by kind, namespace and name.
pub type Made = HashMap<(Kind, Option<String>, String), Value>;

/// When an analysis runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    Background,
    InAStep,
    /// The new version has all traffic, so a query need not single it out.
    AfterTheSwitch,
}

/// What one analysis asks of the step that it is in.
#[derive(Default)]
pub struct Demand {
    pub checks: Vec<String>,
    pub delay: Duration,
    pub length: Duration,
    /// Some of it was not carried over, so a person has to stand in.
    pub is_incomplete: bool,
}

/// All the checks of one Rollout.
pub struct Checks<'a> {
    around: Surroundings<'a>,
    sides: &'a Sides,
    made: &'a mut Made,
    pub objects: Vec<Value>,
    pub metrics: Vec<MetricCheck>,
    pub webhooks: Vec<Webhook>,
    /// The shortest of any metric.
    pub interval: Option<Duration>,
    /// Each metric's, with its place.
    failure_limits: Vec<(u32, Place)>,
}

/// One metric, where it stands.
struct Entry<'a> {
    metric: &'a Metric,
    template: &'a str,
    place: Place,
    arguments: &'a Arguments<'a>,
    timing: Timing,
}

impl<'a> Checks<'a> {
    pub fn new(around: Surroundings<'a>, sides: &'a Sides, made: &'a mut Made) -> Self {
        let (objects, metrics, webhooks, interval, failure_limits) = Default::default();
        Self {
            around,
            sides,
            made,
            objects,
            metrics,
            webhooks,
            interval,
            failure_limits,
        }
    }

    pub fn add(
        &mut self,
        run: &Run,
        place: &Place,
        timing: Timing,
        findings: &mut Findings,
    ) -> Demand {
        let mut demand = Demand::default();
        let mut arguments = Arguments::new(self.sides);
        arguments.add(&run.args, place, self.around, findings);
        let templates = self.templates(&run.templates, place, &mut demand, findings);
        for (_, spec, place) in &templates {
            arguments.add(&spec.args, place, self.around, findings);
        }
        if run.templates.is_empty() {
            findings.mistake(place, "it names no template, so it checks nothing");
        }
        for (template, spec, place) in &templates {
            for (index, metric) in spec.metrics.iter().enumerate() {
                let place = place.item("metrics", index);
                if run
                    .dry_run
                    .iter()
                    .chain(&spec.dry_run)
                    .any(|dry| is_dry(dry, &metric.name))
                {
                    findings.differs(
                        &place,
                        "as a dry run it decides nothing, so it is not measured",
                    );
                    continue;
                }
                let entry = Entry {
                    metric,
                    template,
                    place,
                    arguments: &arguments,
                    timing,
                };
                if let Err((place, why)) = self.add_metric(&entry, &mut demand, findings) {
                    findings.left_over(
                        &place,
                        format!(
                            "{why}. Until then, an approval stands in for the metric {}",
                            metric.name
                        ),
                    );
                    demand.is_incomplete = true;
                }
            }
        }
        demand
    }

    /// With those that they name in turn.
    fn templates(
        &self,
        named: &[TemplateRef],
        place: &Place,
        demand: &mut Demand,
        findings: &mut Findings,
    ) -> Vec<(String, TemplateSpec, Place)> {
        let placed = |named: &[TemplateRef], place: &Place| {
            Vec::from_iter(
                named
                    .iter()
                    .enumerate()
                    .map(|(index, it)| (it.clone(), place.item("templates", index)))
                    .rev(),
            )
        };
        let (mut pending, mut found) = (placed(named, place), Vec::new());
        while let Some((
            TemplateRef {
                template_name: name,
                cluster_scope,
            },
            place,
        )) = pending.pop()
        {
            let kind = if cluster_scope {
                "ClusterAnalysisTemplate"
            } else {
                "AnalysisTemplate"
            };
            let source = self
                .around
                .find(ARGO_GROUP, kind, &name)
                .filter(|_| found.len() < MAX_TEMPLATES);
            if source.is_none() {
                findings.left_over(&place, format!("{kind} {name} is not among the files; give its file too. Until then, an approval stands in for it"));
            }
            match source.and_then(|(place, source)| {
                Some((
                    findings.decode::<TemplateSpec>(&place, source.object)?,
                    place.at("spec"),
                ))
            }) {
                Some((spec, place)) => {
                    pending.extend(placed(&spec.templates, &place));
                    found.push((name, spec, place));
                }
                None => demand.is_incomplete = true,
            }
        }
        found
    }

    fn add_metric(
        &mut self,
        entry: &Entry,
        demand: &mut Demand,
        findings: &mut Findings,
    ) -> Result<(), (Place, String)> {
        let Entry { metric, place, .. } = entry;
        let interval = entry.read("interval", &metric.interval, argo::duration)?;
        let delay = entry
            .read("initialDelay", &metric.initial_delay, argo::duration)?
            .unwrap_or_default();
        let number = |name, given| {
            entry.read(name, given, |text| {
                text.parse::<i32>()
                    .map_err(|_| "is no whole number; correct it".into())
            })
        };
        let streak = number("consecutiveSuccessLimit", &metric.consecutive_success_limit)?;
        let count = number("count", &metric.count)?
            .or(streak)
            .map(i32::unsigned_abs)
            .filter(|count| *count > 0);
        let limit = number("failureLimit", &metric.failure_limit)?.unwrap_or(0);

        let condition = metric
            .provider
            .job
            .is_none()
            .then(|| entry.condition(findings))
            .transpose()?
            .unwrap_or_default();
        let provider = place.at("provider");
        let measure = providers::convert(
            &metric.provider,
            &condition.member,
            entry.arguments,
            (&provider, findings),
        );
        let is_repeated = interval.is_some() && count != Some(1);
        let name = match measure.map_err(|why| (provider, why))? {
            Measure::Job(spec) => self.add_job(entry, spec, is_repeated, findings),
            Measure::Query(measured) => self.add_query(entry, *measured, condition, findings),
        };

        match (entry.timing, count) {
            (Timing::Background, _) if count.is_some() || interval.is_none() => {
                findings.mistake(place, format!("in the background it stops watching after {} of its measurements; Serin watches until the promotion", count.unwrap_or(1)));
            }
            (Timing::InAStep | Timing::AfterTheSwitch, None) if interval.is_some() => {
                findings.mistake(
                    &place.at("interval"),
                    "without a count it never ends; in Serin the step lasts one interval",
                );
            }
            _ => {}
        }
        if entry.timing == Timing::Background && delay > interval.unwrap_or_default() {
            findings.differs(&place.at("initialDelay"), "the first measurement comes after one interval; lengthen analysis.interval if the app needs to warm up");
        }
        if limit < 0
            || count
                .or(interval.is_none().then_some(1))
                .is_some_and(|count| limit.unsigned_abs() >= count)
        {
            findings.mistake(&place.at("failureLimit"), "its measurements can never fail more often than this; in Serin it may fail a rollout");
        }
        self.failure_limits
            .push((limit.max(0).unsigned_abs(), place.at("failureLimit")));
        self.interval = self
            .interval
            .into_iter()
            .chain(interval.filter(|_| is_repeated))
            .min();
        let length = interval
            .filter(|_| is_repeated)
            .unwrap_or_default()
            .saturating_mul(count.unwrap_or(1));
        (demand.delay, demand.length) = (demand.delay.max(delay), demand.length.max(length));
        demand.checks.push(name);
        Ok(())
    }

    fn add_query(
        &mut self,
        entry: &Entry,
        Measured {
            provider,
            query,
            window,
        }: Measured,
        condition: Condition,
        findings: &mut Findings,
    ) -> String {
        let place = entry.place.at("provider");
        let singles_out = query
            .variables
            .values()
            .chain([&query.text])
            .chain(&provider.address)
            .any(|text| {
                ["{{ workload }}", "canary", "preview"]
                    .iter()
                    .any(|word| text.contains(word))
            });
        if !singles_out && entry.timing != Timing::AfterTheSwitch {
            findings.mistake(&place, "nothing in its query singles out the new version, so the old one's results dilute it; select the pods whose names begin with {{ workload }}");
        }
        if provider.kind == MetricProviderType::Prometheus
            && condition.is_bare
            && !query.text.trim_start().starts_with("scalar")
        {
            findings.mistake(&entry.place, "it compares a whole vector with a number, which is an error in Argo; Serin judges each series");
        }
        if query.text.contains("pod=~\"{{ ") {
            findings.differs(&place, "the sides are told apart by their pods' names, in the label pod; change that label if your series have another");
        }
        let spec = json::without(
            json!(MetricTemplateSpec {
                provider,
                query: query.text
            }),
            |it| it.is_null() || *it == false,
        );
        let mut check = MetricCheck {
            name: label(&entry.metric.name),
            interval: window.map(human),
            threshold_range: Some(condition.range),
            template_ref: Some(NamespacedRef {
                name: self.share(Kind::METRIC_TEMPLATE, entry, spec),
                namespace: None,
            }),
            template_variables: query.variables,
            on_no_data: condition.on_no_data,
            ..MetricCheck::default()
        };
        let is_same = |known: &&MetricCheck| {
            **known
                == MetricCheck {
                    name: known.name.clone(),
                    ..check.clone()
                }
        };
        if let Some(known) = self.metrics.iter().find(is_same) {
            return known.name.clone();
        }
        check.name = self.free_name(&check.name);
        self.metrics.push_mut(check).name.clone()
    }

    fn add_job(
        &mut self,
        entry: &Entry,
        spec: Value,
        is_repeated: bool,
        findings: &mut Findings,
    ) -> String {
        let limit = spec["jobTemplate"]["spec"]["activeDeadlineSeconds"]
            .as_u64()
            .map(Duration::from_secs);
        if limit.is_none() {
            findings.differs(
                &entry.place.at("provider.job"),
                format!("the Job gains a timeout of {}", human(JOB_TIMEOUT)),
            );
        }
        let mut hook = Webhook {
            name: label(&entry.metric.name),
            kind: Some(if is_repeated || entry.timing == Timing::Background {
                WebhookType::Rollout
            } else {
                WebhookType::PreRollout
            }),
            job_ref: Some(JobRef {
                name: self.share(Kind::CRON_JOB, entry, spec),
            }),
            timeout: Some(human(limit.unwrap_or(JOB_TIMEOUT))),
            ..Webhook::default()
        };
        if let Some(known) = self
            .webhooks
            .iter()
            .find(|it| (it.kind, &it.job_ref) == (hook.kind, &hook.job_ref))
        {
            return known.name.clone();
        }
        hook.name = self.free_name(&hook.name);
        self.webhooks.push_mut(hook).name.clone()
    }

    /// A built-in name would add the built-in query.
    fn free_name(&self, wanted: &str) -> String {
        let is_taken = |name: &str| {
            Builtin::named(name).is_some()
                || self.metrics.iter().any(|it| it.name == name)
                || self.webhooks.iter().any(|it| it.name == name)
        };
        numbered(wanted)
            .find(|name| !is_taken(name))
            .unwrap_or_default()
    }

    /// Gives the name of an object with this spec, and makes it unless an earlier Rollout has.
    fn share(&mut self, kind: Kind, entry: &Entry, spec: Value) -> String {
        let (template, metric) = (label(entry.template), label(&entry.metric.name));
        let wanted = if template.contains(&metric) {
            template
        } else {
            label(&format!("{template}-{metric}"))
        };
        let key = |name: &String| {
            (
                kind,
                self.around.rollout().namespace().map(String::from),
                name.clone(),
            )
        };
        let name = numbered(&wanted)
            .find(|name| self.made.get(&key(name)).is_none_or(|known| *known == spec))
            .unwrap_or_default();
        if self.made.insert(key(&name), spec.clone()).is_none() {
            self.objects.push(self.around.object(kind, &name, spec));
        }
        name
    }

    /// The strictest limit counts for all, so that no metric is more lenient than it was.
    pub fn threshold(&self, findings: &mut Findings) -> Option<i64> {
        let least = self
            .failure_limits
            .iter()
            .map(|(limit, _)| i64::from(*limit) + 1)
            .min()?;
        for (_, place) in self
            .failure_limits
            .iter()
            .filter(|(limit, _)| *limit > 0 && self.failure_limits.len() > 1)
        {
            findings.differs(place, format!("one count holds for all checks of a rollout, and failure number {least} rolls it back; analysis.threshold sets that"));
        }
        Some(least)
    }
}

impl Entry<'_> {
    fn read<T>(
        &self,
        field: &str,
        given: &Option<Scalar>,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, (Place, String)> {
        let read = |given: &Scalar| parse(&self.arguments.fill(&given.text())?);
        given
            .as_ref()
            .map(read)
            .transpose()
            .map_err(|why| (self.place.at(field), why))
    }

    fn condition(&self, findings: &mut Findings) -> Result<Condition, (Place, String)> {
        let read = |field: &str, text: &Option<String>, is_failure| {
            let parse = |text: &String| {
                let unknown = "is not a bound on one number; make the query give a number, or call a webhook or a Job that decides";
                Condition::parse(&self.arguments.fill(text)?, is_failure).ok_or(unknown.to_owned())
            };
            text.as_ref()
                .map(parse)
                .transpose()
                .map_err(|why| (self.place.at(field), why))
        };
        let success = read("successCondition", &self.metric.success_condition, false)?;
        let failure = read("failureCondition", &self.metric.failure_condition, true)?;
        let condition = match (success, failure) {
            (Some(mut success), Some(failure)) if success.member == failure.member => {
                if success.range != failure.range {
                    findings.differs(&self.place.at("failureCondition"), "a value that meets neither condition is a failed check, and does not pause the rollout");
                }
                success.narrow(&failure.range);
                let is_failed = failure.on_no_data == Some(OnNoData::Fail);
                Condition {
                    on_no_data: if is_failed {
                        failure.on_no_data
                    } else {
                        success.on_no_data
                    },
                    ..success
                }
            }
            (Some(_), Some(_)) => {
                return Err((
                    self.place.at("failureCondition"),
                    "reads another number than successCondition; make two metrics of them".into(),
                ));
            }
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) if self.metric.provider.web.is_some() => {
                return Err((self.place.clone(), "passes on the status of an HTTP call alone; use a webhook, or a check of Serin's tester".into()));
            }
            (None, None) => {
                findings.mistake(
                    &self.place,
                    "it has no condition, so every value passes; set its thresholdRange",
                );
                Condition::default()
            }
        };
        if condition.on_no_data == Some(OnNoData::Pass) {
            findings.mistake(
                &self.place,
                "it passes when its query finds nothing; remove onNoData to wait for data instead",
            );
        }
        Ok(condition)
    }
}

fn is_dry(dry: &DryRun, name: &str) -> bool {
    dry.metric_name == name
        || Regex::new(&dry.metric_name).is_ok_and(|pattern| pattern.is_match(name))
}

/// As the name of an object.
fn label(name: &str) -> String {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() {
            c.to_ascii_lowercase()
        } else {
            '-'
        }
    };
    let label = String::from_iter(name.chars().map(plain).take(LONGEST_NAME));
    Some(label.trim_matches('-'))
        .filter(|it| !it.is_empty())
        .unwrap_or("check")
        .into()
}

fn numbered(name: &str) -> impl Iterator<Item = String> {
    std::iter::once(name.to_owned())
        .chain((2_usize..).map(move |number| format!("{name}-{number}")))
}

//! The forecast of `serin plan`.

use std::sync::Arc;
use std::time::Duration;

use serde::{Serialize, Serializer};

use super::sensitivity::Sensitivity;
use super::style::{count, table};
use super::{Style, Tone, checks};
use crate::api::StepId;
use crate::api::{MetricMode, OnDeadline, WorseIf};
use crate::plan::{Check, Checks, Hook, Merged, Step, checks::Chosen};
use crate::plan::{HookKind, Metric, Plan, SignalSource};
use crate::policy::{self, Policy, Schedule};
use crate::rollout::{Bound, Term};
use crate::router::Routing;
use crate::text::excerpt;
use crate::text::grouped;
use crate::time::{Timestamp, human};

/// The course of a rollout that starts from rest.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    namespace: String,
    name: String,
    steps: Vec<StepRow>,
    checks: Vec<String>,
    threshold: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    evidence: Vec<String>,
    #[serde(rename = "bestCaseSeconds", serialize_with = "seconds")]
    best_case: Duration,
    #[serde(rename = "worstCaseSeconds", serialize_with = "seconds")]
    worst_case: Duration,
    /// The longest first.
    worst_case_terms: Vec<Share>,
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sensitivity: Option<Sensitivity>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    origins: Vec<Origin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    policies: Vec<String>,
}

#[derive(Debug, Serialize)]
struct StepRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// The canary's.
    weight: u8,
    description: String,
}

/// The fields of the analysis that were written in one object.
#[derive(Debug, Serialize)]
struct Origin {
    object: String,
    fields: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Share {
    term: Term,
    #[serde(rename = "seconds", serialize_with = "seconds")]
    time: Duration,
}

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}

impl Forecast {
    /// `rate` is the requests a second, if the user has said.
    pub fn new(plan: &Plan, best_case: Duration, rate: Option<f64>) -> Self {
        let bound = Bound::of(plan);
        let mut terms: Vec<_> = bound
            .terms()
            .map(|(term, time)| Share { term, time })
            .collect();
        terms.sort_by_key(|share| std::cmp::Reverse(share.time));
        let usual = plan.steps.first().map_or(Checks::ALL, |step| Checks {
            own: Chosen::NONE,
            ..step.checks
        });
        Self {
            namespace: plan.namespace.clone(),
            name: plan.name.clone(),
            steps: steps(plan),
            checks: check_names(plan, usual),
            origins: Vec::new(),
            threshold: plan.threshold,
            best_case: Duration::from_secs(best_case.as_secs()),
            worst_case: bound.total(),
            worst_case_terms: terms,
            warnings: plan.warnings.clone(),
            sensitivity: rate.map(|rate| Sensitivity::new(plan, rate)),
            evidence: evidence(plan),
            policies: Vec::new(),
        }
    }

    /// Adds which fields come from the Canary, and which from its template.
    pub(crate) fn merged(mut self, merged: Option<&Merged>) -> Self {
        for merged in merged.iter() {
            for (object, is_own) in [
                (merged.title.clone(), false),
                (format!("Canary {}/{}", self.namespace, self.name), true),
            ] {
                let fields = merged
                    .origins
                    .iter()
                    .filter(|origin| origin.is_own == is_own);
                let fields = Vec::from_iter(fields.map(|origin| excerpt(&origin.label, 150)));
                self.origins
                    .extend((!fields.is_empty()).then_some(Origin { object, fields }));
            }
        }
        self
    }

    /// Adds what these policies would do to a revision that arrives `now`.
    pub(crate) fn under(mut self, policies: &[Arc<Policy>], now: Timestamp) -> Self {
        self.policies
            .extend(policies.iter().map(|policy| policy.summary()));
        let mismatches = policy::mismatches(policies, self.best_case);
        let schedule = match (
            mismatches.first(),
            Schedule::of(policies, now, self.best_case),
        ) {
            _ if policies.is_empty() => return self,
            (Some(mismatch), _) => format!(
                "would never start, because this Canary {}",
                mismatch.problem
            ),
            (None, Schedule::Open(_)) => "could start as soon as it has its turn".into(),
            (None, Schedule::Closed(delay)) => match delay.until {
                Some(start) => format!("would be held until {start}"),
                None => format!("would be held, because {}", delay.words),
            },
        };
        let limit = human(Duration::from_secs(
            policy::longest_hold(policies, now).as_secs(),
        ));
        self.policies.push(format!(
            "A revision pushed now {schedule}. A hold may add {limit} to the times below"
        ));
        self
    }

    fn text(&self, style: Style) -> String {
        let title = style.paint(Tone::Strong, format!("{}/{}", self.namespace, self.name));
        let [best, worst] = [self.best_case, self.worst_case].map(human);
        let [best, worst] = [best, worst].map(|time| style.paint(Tone::Strong, time));
        let mut text = style.hang(
            "",
            &format!("{title}  takes {best} if all goes well, plus the start of its pods"),
        );
        for warning in &self.warnings {
            text += &style.hang(&style.paint(Tone::Warning, "Warning: "), warning);
        }
        text += &format!("\n{}\n", style.paint(Tone::Faint, "CANARY  STEP"));
        for step in &self.steps {
            let name = step
                .name
                .iter()
                .find(|name| **name != format!("{}%", step.weight));
            let name = name
                .map(|name| format!("{}: ", style.paint(Tone::Strong, name)))
                .unwrap_or_default();
            text += &style.hang(
                &format!("{:>5}%  ", step.weight),
                &(name + &step.description),
            );
        }
        text += "\n";
        if !self.checks.is_empty() {
            let failures = count(self.threshold as usize, "failure", "failures");
            let checks = format!("{}; rolls back at {failures}", self.checks.join(", "));
            text += &style.hang("Checks      ", &checks);
        }
        text.extend(
            self.evidence
                .iter()
                .map(|line| style.hang("Evidence    ", line)),
        );
        text.extend(self.origins.iter().map(|it| {
            style.hang(
                "From        ",
                &format!("{}: {}", it.object, it.fields.join(", ")),
            )
        }));
        text.extend(
            self.policies
                .iter()
                .map(|line| style.hang("Policy      ", line)),
        );
        let best = format!("{best}, if pods, gates and checks answer at once");
        text += &style.hang("Best case   ", &best);
        let worst = format!("{worst}, if every wait takes as long as it may:");
        text += &style.hang("Worst case  ", &worst);
        let share = |share: &Share| vec![human(share.time), meaning(share.term).into()];
        let shares: Vec<_> = self.worst_case_terms.iter().map(share).collect();
        text.extend(table(&shares).iter().map(|line| style.hang("  ", line)));
        text.extend(self.sensitivity.iter().map(|it| it.text(style)));
        text
    }
}

pub fn plans(forecasts: &[Forecast], style: Style) -> String {
    let texts: Vec<_> = forecasts.iter().map(|one| one.text(style)).collect();
    texts.join("\n")
}

fn evidence(plan: &Plan) -> Vec<String> {
    let least = plan
        .min_requests()
        .map(|count| format!("Each step needs {} requests of the canary", grouped(count)));
    let guard = plan.guard.map(|guard| {
        let end = if guard.enforces {
            "rolls back"
        } else {
            "reports"
        };
        format!(
            "The guard compares the sides every {}, and {end} a canary that is worse for {}",
            human(guard.look),
            human(guard.patience)
        )
    });
    let signals = plan.signals.iter().flat_map(|it| &it.all).map(|signal| {
        let end = if signal.enforces {
            "rolls back for"
        } else {
            "reports"
        };
        let fault = match &signal.source {
            SignalSource::Logs(_) => "error lines that only the canary keeps writing".into(),
            SignalSource::Memory { .. } => "memory that keeps growing on the canary alone".into(),
            SignalSource::By(label) => {
                format!("a value of {label} for which only the canary keeps failing")
            }
        };
        format!("The guard {end} {fault}")
    });
    let watch = plan.watch.map(|watch| {
        let undoes = watch.undoes && plan.sides().undo_obstacle().is_none();
        let end = if undoes { "undoes it" } else { "alerts" };
        format!(
            "The checks go on for {} after the promotion, and a failure {end}",
            human(watch.duration)
        )
    });
    least
        .into_iter()
        .chain(guard)
        .chain(signals)
        .chain(watch)
        .collect()
}

fn meaning(term: Term) -> &'static str {
    match term {
        Term::RolloutDeadline => {
            "all from the start of Progressing until the primary is written (rolloutDeadline)"
        }
        Term::Gates => "gates (each hook's deadline or timeout)",
        Term::Pods => "pods getting ready (progressDeadlineSeconds)",
        Term::Route => "routes being accepted (progressDeadlineSeconds)",
        Term::UncalledHooks => "hooks that Serin itself cannot call (progressDeadlineSeconds)",
        Term::MetricsBackend => "an outage of the metrics backend (progressDeadlineSeconds)",
        Term::NoData => "metrics without data (noDataDeadline)",
        Term::Intervals => "intervals, with those that failed checks repeat",
        Term::Calls => "slow hooks and queries (timeout, retries)",
        Term::Window => "an earlier rollout leaving the metrics' window",
        Term::Requests => "too few requests to judge (noDataDeadline)",
        Term::Guard => "the guard braking or holding a step (patience)",
        Term::Outages => "two outages of both sides (progressDeadlineSeconds)",
        Term::Drains => "requests in flight (drain)",
        Term::Latency => "the controller's own reads and writes",
    }
}

fn steps(plan: &Plan) -> Vec<StepRow> {
    let step = |weight, description| StepRow {
        name: None,
        weight,
        description,
    };
    let row = |hook: &Hook, weight| {
        let name = format!("{}/{}", hook.kind, hook.name);
        let Some(gate) = hook.gate else {
            let job = hook.job.as_ref().map(|job| {
                format!(
                    ", a Job from CronJob {} that has {}",
                    job.cron_job,
                    human(job.timeout)
                )
            });
            return step(weight, format!("Call {name}{}", job.unwrap_or_default()));
        };
        let opener = if hook.is_called() {
            ""
        } else {
            " for `serin approve`"
        };
        let end = match gate.on_deadline {
            OnDeadline::Proceed => "go on",
            _ => "roll back",
        };
        let limit = human(gate.limit);
        let description = format!("Wait at {name}{opener}; {end} after {limit}");
        step(weight, description)
    };
    let hooks = |kind, weight| plan.hooks_of(kind).map(move |hook| row(hook, weight));
    let gates = |at: &Step| {
        let gates = plan
            .hooks_in(at.checks, HookKind::ConfirmTrafficIncrease)
            .chain(at.approval());
        let promotion = plan
            .hooks_of(HookKind::ConfirmPromotion)
            .filter(|_| at.asks_promotion);
        Vec::from_iter(gates.chain(promotion).map(|hook| row(hook, at.id.weight)))
    };
    let (interval, primary) = (human(plan.interval), plan.primary_title());
    let mut steps: Vec<_> = hooks(HookKind::ConfirmRollout, 0).collect();
    steps.push(step(
        0,
        format!("Start the new pods of {}", plan.canary_workload()),
    ));
    let start = plan.step(StepId::START);
    steps.extend(
        plan.hooks_in(start.checks, HookKind::PreRollout)
            .map(|hook| row(hook, 0)),
    );
    steps.extend(gates(&start));
    for alike in plan
        .steps
        .chunk_by(|a, b| a.id.weight == 0 && b.id.weight == 0 && a.listed.is_none())
    {
        let last = &alike[alike.len() - 1];
        let repeats = (alike.len() > 1).then(|| format!("; {} times", alike.len()));
        steps.push(StepRow {
            name: last.name().map(String::from),
            ..step(
                last.id.weight,
                work(plan, last) + &repeats.unwrap_or_default(),
            )
        });
        steps.extend(gates(last));
    }
    let weight = plan.last_weight();
    steps.push(step(weight, format!("Promote: update {primary}")));
    if let Some(size) = plan.promotion_step {
        let description = format!("Return the traffic by {size}% every {interval}");
        steps.push(step(weight, description));
    }
    let drain = human(plan.drain);
    steps.push(step(0, format!("Drain for {drain}, and stop the canary")));
    steps.extend(hooks(HookKind::PostRollout, 0));
    steps
}

fn work(plan: &Plan, step: &Step) -> String {
    let mut words = String::from(match step.routing {
        Routing::PRIMARY => "Run without traffic",
        Routing::Matched { .. } | Routing::Joined { canary: 0, .. } => {
            "Serve the matching requests"
        }
        Routing::Joined { .. } => "Serve this share and the matching requests",
        Routing::Mirrored => "Take copies of requests",
        Routing::Split { .. } | Routing::Released => "Serve",
    });
    words.extend(
        step.size
            .replicas
            .map(|pods| format!(" on {}", count(pods as usize, "pod", "pods"))),
    );
    words += &format!(" for {}, ", human(step.length));
    words += &match step.length > plan.interval {
        true => format!("and check every {}", human(plan.interval)),
        false => "then check".into(),
    };
    let usual = check_names(
        plan,
        Checks {
            own: Chosen::NONE,
            ..step.checks
        },
    );
    let own = Vec::from_iter(
        check_names(plan, step.checks)
            .into_iter()
            .filter(|name| !usual.contains(name)),
    );
    words.extend((!own.is_empty()).then(|| format!(", also by {}", own.join(", "))));
    words.extend(
        (plan.guard.is_some() && !step.is_fair()).then_some("; the guard cannot compare here"),
    );
    words
}

fn check_names(plan: &Plan, which: Checks) -> Vec<String> {
    let names = |check| match check {
        Check::Hook(hook) => vec![format!("hook {}", hook.name)],
        Check::Metrics(metrics) => metrics.into_iter().map(metric_words).collect(),
        Check::Requests => Vec::new(),
    };
    plan.checks(which).into_iter().flat_map(names).collect()
}

fn metric_words(metric: &Metric) -> String {
    let (min, max) = (metric.bounds.min, metric.bounds.max);
    let fixed =
        (min.or(max).is_some() || metric.comparison.is_none()).then(|| checks::bounds(min, max));
    let compared = metric.comparison.map(|it| {
        let (words, sign) = match it.worse_if {
            WorseIf::Higher => ("at most the primary's times", "plus"),
            WorseIf::Lower => ("at least the primary's divided by", "minus"),
        };
        let plus = (it.plus > 0.0).then(|| format!(" {sign} {}", checks::exact(it.plus)));
        format!(
            "{words} {}{}",
            checks::exact(it.ratio),
            plus.unwrap_or_default()
        )
    });
    let mode = match metric.mode {
        MetricMode::Enforce => None,
        MetricMode::Hold => Some("or else waits for `serin approve`".into()),
        MetricMode::Report => Some("only reported".into()),
    };
    format!(
        "{} ({})",
        metric.name,
        Vec::from_iter([fixed, compared, mode].into_iter().flatten()).join(", ")
    )
}

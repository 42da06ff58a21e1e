//! Which parts of `analysis.guard` run, and `analysis.afterPromotion`.

use std::time::Duration;

use super::evidence::{self, GUARD};
use super::{Warning, metrics};
use crate::api::{CanarySpec, GuardMode, MetricMode, OnFailure, non_empty};
use crate::guard::Guard;
use crate::messages::Pods;
use crate::plan::{
    CANARY_MARK, Plan, Provider, Settings, Signal, SignalSource, Signals, SpecError, Watch,
    positive_duration,
};
use crate::query::counting::PART_LABEL;
use crate::query::signals;
use crate::router::Measured;
use crate::time::human;
use crate::workload::Role;
use crate::workload::kinds::{has_own_pod_names, pod_pattern};

const WATCH: &str = "spec.analysis.afterPromotion";
const DEFAULT_WATCH: Duration = Duration::from_mins(30);

/// The comparison of requests, and the other signals. Those that read pods also work where
/// requests cannot be compared, and then run alone.
pub fn guard(
    plan: &Plan,
    spec: &CanarySpec,
    settings: &Settings,
) -> Result<(Option<Guard>, Option<Signals>), SpecError> {
    let Some(given) = &spec.analysis.guard else {
        return Ok((None, None));
    };
    let by = non_empty(&given.by);
    let can_run_alone = given.logs.or(given.memory).is_some() && by.is_none();
    let has_requests =
        plan.has_service || plan.provider == Provider::Knative || spec.analysis.counters.is_some();
    let compares = match evidence::check_fair(plan) {
        Err(unfair) if !can_run_alone => return Err(unfair),
        fair => fair.is_ok() && (has_requests || !can_run_alone),
    };
    let guard = evidence::guard(given)?;
    let mut all = Vec::new();
    let mut add = |source, mode| {
        all.push(Signal {
            source,
            enforces: guard.enforces && mode == GuardMode::Enforce,
        })
    };
    if let Some(mode) = given.logs {
        add(SignalSource::Logs(pods(plan, "logs")?), mode);
    }
    if let Some(mode) = given.memory {
        let [canary, primary] = pods(plan, "memory")?;
        let query = signals::memory(&plan.namespace, [&canary.pattern, &primary.pattern]);
        add(
            SignalSource::Memory {
                server: metrics::server(spec, settings)?,
                query,
            },
            mode,
        );
    }
    if let Some(label) = by {
        add(SignalSource::By(checked_label(label)?), GuardMode::Enforce);
    }
    let signals = Signals {
        all,
        look: guard.look,
        patience: guard.patience,
        no_data_limit: metrics::shared_no_data_limit(plan, spec)?,
    };
    Ok((
        compares.then_some(guard),
        Some(signals).filter(|it| !it.all.is_empty()),
    ))
}

fn pods(plan: &Plan, field: &str) -> Result<[Pods; 2], SpecError> {
    let obstacle = if !plan.target_kind.runs_pods() {
        format!(
            "Serin does not know the pods behind a {}; remove it",
            plan.target_kind
        )
    } else if !has_own_pod_names(&plan.canary_workload()) {
        "the target's name is so long that the pods of both sides get the same names; remove it, or shorten that name".into()
    } else {
        return Ok([Role::Canary, Role::Primary].map(|role| {
            let side = Measured::of(plan, role);
            Pods {
                pattern: pod_pattern(plan.target_kind, &side.workload)
                    .replace(CANARY_MARK, side.mark()),
                workload: side.workload,
            }
        }));
    };
    Err(SpecError::new(
        format!("{GUARD}.{field}"),
        format!("cannot work, because {obstacle}"),
    ))
}

/// It goes into queries as it is.
fn checked_label(label: &str) -> Result<String, SpecError> {
    let is_name = label.len() <= 100
        && !label.starts_with(|c: char| c.is_ascii_digit())
        && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let problem = if !is_name || label.starts_with("__") {
        "is not the name of one Prometheus label; write one, such as path"
    } else if label == PART_LABEL {
        "names a label that Serin's own queries set; give it another name in Prometheus"
    } else {
        return Ok(label.into());
    };
    Err(SpecError::new(format!("{GUARD}.by"), problem))
}

/// Reads the plan's metrics and its guard.
pub fn watch(plan: &Plan, spec: &CanarySpec) -> Result<Option<Watch>, SpecError> {
    let Some(given) = &spec.analysis.after_promotion else {
        return Ok(None);
    };
    let duration =
        positive_duration(&format!("{WATCH}.duration"), &given.duration)?.unwrap_or(DEFAULT_WATCH);
    let watched = plan
        .metrics
        .iter()
        .filter(|it| it.promoted_source.is_some() && it.mode == MetricMode::Enforce);
    let rounds = plan.interval.saturating_mul(plan.watch_threshold() - 1);
    let verdicts = watched.map(|metric| metric.window.max(plan.interval).saturating_add(rounds));
    let soonest = verdicts
        .chain(plan.enforcing_guard().map(|guard| guard.patience))
        .min();
    let Some(soonest) = soonest else {
        return Err(SpecError::new(
            WATCH,
            "has nothing to watch; add a metric with a fixed limit or a guard that compares requests, in mode enforce",
        ));
    };
    if duration <= soonest {
        let problem = format!(
            "ends before a check could fail, which takes {}; set more",
            human(soonest)
        );
        return Err(SpecError::new(format!("{WATCH}.duration"), problem));
    }
    Ok(Some(Watch {
        duration,
        undoes: given.on_failure != Some(OnFailure::Alert),
    }))
}

pub fn warning(plan: &Plan) -> Option<Warning> {
    plan.watch.filter(|watch| watch.undoes)?;
    plan.sides().undo_obstacle()?;
    let problem = format!(
        "Serin cannot undo a release of a {}, so a failure only alerts; set alert",
        plan.target_kind
    );
    Some(Warning::new(format!("{WATCH}.onFailure"), problem))
}

//! The controller's own metrics. `docs/monitoring.md` lists them.

mod board;
pub mod health;

use std::sync::Arc;
use std::time::Duration;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::board::Board;
use super::cache::Key;
use crate::api::{CanaryStatus, MetricProviderType, PastRollout};
use crate::messages::{Answer, Reading};
use crate::plan::{HookKind, Plan};
use crate::rollout::Decision;
use crate::time::Timestamp;

/// Flagger's, for the series that keeps its name.
const SHORT_BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10.];
const CALL_BUCKETS: [f64; 10] = [0.01, 0.05, 0.1, 0.5, 1., 2.5, 5., 10., 60., 600.];
const ROLLOUT_BUCKETS: [f64; 10] = [
    30., 60., 120., 300., 600., 1200., 1800., 3600., 14400., 86400.,
];

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

pub struct Telemetry {
    registry: Registry,
    board: Arc<Board>,
    leader: Gauge,
    reconciles: Histogram,
    lateness: Histogram,
    rollouts: Histograms,
    hooks: Histograms,
    queries: Histograms,
    alerts: Family<Labels, Counter>,
}

impl Telemetry {
    pub fn new(mesh_provider: &str, clock: super::Clock) -> Self {
        let (mut registry, board) = (Registry::default(), Arc::new(Board::new(clock)));
        registry.register_collector(Box::new(Arc::clone(&board)));
        let info: Family<Labels, Gauge> = add(
            &mut registry,
            "flagger_info",
            "The controller's version and default router",
            Family::default(),
        );
        let version = ("version", env!("CARGO_PKG_VERSION").into());
        info.get_or_create(&vec![version, ("mesh_provider", mesh_provider.into())])
            .set(1);
        registry.register(
            "serin_task_panics",
            "Panics, after each of which the task went on",
            super::task::PANICS.clone(),
        );
        let calls = || Histograms::new_with_constructor(|| Histogram::new(CALL_BUCKETS));
        let rollouts = Histograms::new_with_constructor(|| Histogram::new(ROLLOUT_BUCKETS));
        let short = || Histogram::new(SHORT_BUCKETS);
        let to = &mut registry;
        Self {
            leader: add(
                to,
                "serin_leader",
                "1 while this process may write",
                Gauge::default(),
            ),
            reconciles: add(
                to,
                "serin_reconcile_duration_seconds",
                "One pass over a Canary, with its writes",
                short(),
            ),
            lateness: add(
                to,
                "serin_deadline_lateness_seconds",
                "From an expired deadline until its verdict is stored",
                short(),
            ),
            rollouts: add(
                to,
                "serin_rollout_duration_seconds",
                "From a new revision to its verdict",
                rollouts,
            ),
            hooks: add(
                to,
                "serin_hook_duration_seconds",
                "One call of a webhook, with its retries",
                calls(),
            ),
            queries: add(
                to,
                "serin_query_duration_seconds",
                "One metric query",
                calls(),
            ),
            alerts: add(
                to,
                "serin_alerts",
                "Tries to post an alert",
                Family::default(),
            ),
            board,
            registry,
        }
    }

    pub fn render(&self, is_leading: bool) -> String {
        self.leader.set(is_leading.into());
        let mut text = String::new();
        // Writing to a String does not fail.
        let _ = prometheus_text::encode(&mut text, &self.registry);
        text
    }

    pub fn reconciled(&self, took: Duration) {
        self.reconciles.observe(took.as_secs_f64());
    }

    pub fn called(&self, kind: HookKind, answer: &Answer, took: Duration) {
        let labels = vec![("type", kind.to_string()), outcome(answer)];
        self.hooks
            .get_or_create(&labels)
            .observe(took.as_secs_f64());
    }

    pub fn queried(&self, provider: MetricProviderType, reading: &Reading, took: Duration) {
        let outcome = match reading {
            Reading::Values(_) => "data",
            Reading::NoData => "no_data",
            Reading::Unavailable(_) => "unavailable",
        };
        let labels = vec![
            ("provider", provider.to_string()),
            ("outcome", outcome.into()),
        ];
        self.queries
            .get_or_create(&labels)
            .observe(took.as_secs_f64());
    }

    pub fn alerted(&self, answer: &Answer) {
        self.alerts.get_or_create(&vec![outcome(answer)]).inc();
    }

    /// Counts a decision whose status was stored by `now`.
    pub fn stored(
        &self,
        canary: (&Key, &str),
        plan: Option<&Plan>,
        before: &CanaryStatus,
        decision: &Decision,
        now: Timestamp,
    ) {
        let is_new = |past: &&PastRollout| before.history.first() != Some(*past);
        let ended: Vec<_> = decision.status.history.iter().take_while(is_new).collect();
        for past in &ended {
            let labels = vec![
                ("outcome", format!("{:?}", past.outcome)),
                ("reason", past.reason.to_string()),
            ];
            let took = past.end.since(past.start).as_secs_f64();
            self.rollouts.get_or_create(&labels).observe(took);
            if let Some(waiting) = before.waiting.as_ref().filter(|it| it.deadline <= past.end) {
                self.lateness
                    .observe(now.since(waiting.deadline).as_secs_f64());
            }
        }
        self.board.update(canary, plan, decision, &ended);
    }

    /// Drops the series of the Canary with this uid.
    pub fn forget(&self, uid: &str) {
        self.board.remove(uid);
    }
}

fn add<M>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M
where
    M: prometheus_client::registry::Metric + Clone,
{
    registry.register(name, help, metric.clone());
    metric
}

fn outcome(answer: &Answer) -> (&'static str, String) {
    let outcome = match answer {
        Answer::Passed => "passed",
        Answer::Refused { .. } | Answer::Failed(_) => "refused",
        Answer::Unreachable(_) => "unreachable",
    };
    ("outcome", outcome.into())
}

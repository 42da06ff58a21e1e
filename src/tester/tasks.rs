//! The running tasks: one copy of each, within the limits, and none that outlives its rollout.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{info, warn};

use super::Options;
use super::call::{Call, CanaryId, Refusal};
use super::order::{Mode, Order, Work};
use super::rollouts::{RolloutState, Rollouts};
use super::work::{self, Outcome, Tally};
use crate::outbound::http::{Destinations, Direct};
use crate::time::human;

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
const LOOKS_AT_ONCE: usize = 16;
/// Loads that have ended, and whose last results no call has fetched.
const MAX_UNREPORTED: usize = 1000;

pub struct Tasks {
    tasks: Mutex<Vec<Task>>,
    timeout: Duration,
    destinations: Arc<Destinations>,
    max_rate: u32,
    max_tasks: u32,
}

/// Dropping it ends its work.
struct Task {
    canary: CanaryId,
    revision: Option<String>,
    attempt: Option<u32>,
    metadata: BTreeMap<String, String>,
    /// A task of a `post-rollout` hook, or of a person, has no rollout to end with.
    is_in_a_rollout: bool,
    has_warned: bool,
    started: Instant,
    rate: f64,
    outcome: watch::Receiver<Option<Outcome>>,
    tally: Arc<Tally>,
    is_judged: bool,
    _stop: DropGuard,
}

/// What a call finds of its task.
struct Found {
    outcome: watch::Receiver<Option<Outcome>>,
    /// On the responses so far, if it is a load that has some to judge.
    verdict: Option<Outcome>,
}

impl Task {
    fn is_of(&self, call: &Call) -> bool {
        (&self.canary, &self.revision, self.attempt) == (&call.canary, &call.revision, call.attempt)
    }

    fn is_running(&self) -> bool {
        self.outcome.has_changed().is_ok()
    }
}

impl Tasks {
    pub fn new(options: &Options) -> Self {
        Self {
            tasks: Mutex::default(),
            timeout: options.timeout,
            destinations: Arc::clone(&options.destinations),
            max_rate: options.max_rate,
            max_tasks: options.max_tasks,
        }
    }

    /// A blocking task goes on if its caller gives up, and a repeated call waits for the same one.
    pub async fn run(&self, call: &Call, order: Order) -> Result<(StatusCode, String), Refusal> {
        let direct = Direct {
            destinations: Arc::clone(&self.destinations),
            namespace: call.canary.namespace.clone(),
            alias: None,
        };
        work::admit(&order.work, &direct)
            .await
            .map_err(Refusal::forbidden)?;
        let mode = order.mode;
        let Found {
            mut outcome,
            verdict,
        } = self.find_or_start(call, order, direct)?;
        match mode {
            Mode::Background { .. } => Ok((StatusCode::ACCEPTED, String::new())),
            // Neither refusal is a 5xx, which the controller would retry before there is more to see.
            Mode::Judged { .. } => match verdict {
                Some(Ok(summary)) => Ok((StatusCode::ACCEPTED, summary)),
                Some(Err(summary)) => Err(Refusal(StatusCode::EXPECTATION_FAILED, summary)),
                None if call.needs_no_evidence() => {
                    Ok((StatusCode::ACCEPTED, "the load has started".into()))
                }
                None => Err(Refusal(
                    StatusCode::TOO_EARLY,
                    "the load has no responses to judge yet".into(),
                )),
            },
            Mode::Blocking { returns_output } => {
                let ended = outcome
                    .wait_for(Option::is_some)
                    .await
                    .ok()
                    .and_then(|it| it.clone());
                let lost = "the task was lost, since the tester is stopping or has a bug";
                ended
                    .ok_or(Refusal(StatusCode::SERVICE_UNAVAILABLE, lost.into()))?
                    .map(|output| {
                        (
                            StatusCode::OK,
                            if returns_output {
                                output
                            } else {
                                String::new()
                            },
                        )
                    })
                    .map_err(|failure| Refusal(StatusCode::INTERNAL_SERVER_ERROR, failure))
            }
        }
    }

    fn find_or_start(&self, call: &Call, order: Order, direct: Direct) -> Result<Found, Refusal> {
        let mut tasks = self.tasks.lock();
        // A call can itself tell that a rollout is over.
        tasks.retain(|task| {
            let is_over = call.phase.is_some() && task.is_of(call) != call.is_in_a_rollout();
            !(task.canary == call.canary && task.is_in_a_rollout && is_over)
        });
        let is_same = |task: &Task| task.is_of(call) && task.metadata == order.identity;
        let judge = |tally: &Tally| match order.mode {
            Mode::Judged { max_error_percent } => {
                tally.verdict(call.interval, max_error_percent, !call.needs_no_evidence())
            }
            _ => None,
        };
        let mut tally = Arc::<Tally>::default();
        if let Some(place) = tasks.iter().position(is_same) {
            if tasks[place].is_running() {
                return Ok(Found {
                    outcome: tasks[place].outcome.clone(),
                    verdict: judge(&tasks[place].tally),
                });
            }
            tally = tasks.remove(place).tally;
        }
        let has_room = tasks.len() < MAX_UNREPORTED;
        tasks.retain(|task| task.is_running() || task.is_judged && has_room);
        let (mut work, (count, rate_in_use)) = (order.work, in_use(&tasks));
        let rate = self.rate_for(&mut work, rate_in_use)?;
        if count >= self.max_tasks as usize {
            let problem = format!("the tester already runs {count} tasks; raise its --max-tasks");
            return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, problem));
        }
        // Before the work starts, so that its first response alone passes no step.
        let verdict = judge(&tally);
        let (stop, (report, outcome)) = (CancellationToken::new(), watch::channel(None));
        tasks.push(Task {
            canary: call.canary.clone(),
            revision: call.revision.clone(),
            attempt: call.attempt,
            metadata: order.identity,
            is_in_a_rollout: call.is_in_a_rollout(),
            has_warned: false,
            started: Instant::now(),
            rate,
            outcome: outcome.clone(),
            tally: Arc::clone(&tally),
            is_judged: matches!(order.mode, Mode::Judged { .. }),
            _stop: stop.clone().drop_guard(),
        });
        let (CanaryId { namespace, name }, limit, counts) =
            (call.canary.clone(), self.timeout, Arc::clone(&tally));
        let logs_output = order.mode != Mode::Background { logs_output: false };
        tokio::spawn(async move {
            let task = work.name().to_owned();
            info!(namespace, canary = name, task, "started");
            let ended = match stop
                .run_until_cancelled(timeout(limit, work::perform(work, direct, &counts)))
                .await
            {
                Some(Ok(ended)) => ended,
                Some(Err(_)) => Err(format!(
                    "{task} was stopped at the tester's --timeout of {}",
                    human(limit)
                )),
                None => Err(format!("{task} was stopped, since its rollout is over")),
            };
            let (Ok(said) | Err(said)) = &ended;
            let output = (logs_output || ended.is_err()).then_some(said);
            info!(
                namespace,
                canary = name,
                task,
                passed = ended.is_ok(),
                output,
                "ended"
            );
            report.send_replace(Some(ended));
        });
        Ok(Found { outcome, verdict })
    }

    /// Load that names no rate gets a fifth of the limit.
    fn rate_for(&self, work: &mut Work, in_use: f64) -> Result<f64, Refusal> {
        let (Work::Load(load), limit) = (work, f64::from(self.max_rate)) else {
            return Ok(0.0);
        };
        if !load.is_paced {
            load.rate = limit / 5.0;
        }
        let problem = || {
            format!(
                "{} requests a second, beside {in_use:.0} under way, are over the tester's --max-rate of {limit}; lower the rate, or raise that",
                load.rate
            )
        };
        match load.rate {
            rate if rate > limit => Err(Refusal::invalid(problem())),
            rate if rate + in_use > limit => Err(Refusal(StatusCode::TOO_MANY_REQUESTS, problem())),
            rate => Ok(rate),
        }
    }

    pub async fn end_with_their_rollouts(&self, rollouts: &Rollouts) {
        loop {
            sleep(LOOK_INTERVAL).await;
            let watched = |task: &&Task| task.is_in_a_rollout && task.is_running();
            let canaries = BTreeSet::from_iter(
                self.tasks
                    .lock()
                    .iter()
                    .filter(watched)
                    .map(|task| task.canary.clone()),
            );
            let look = async |canary: CanaryId| {
                let asked = Instant::now();
                let rollout_state = rollouts.rollout_state(&canary).await;
                let is_concerned = |task: &Task| {
                    task.canary == canary && task.is_in_a_rollout && task.started < asked
                };
                self.tasks
                    .lock()
                    .retain_mut(|task| !is_concerned(task) || goes_on(task, &rollout_state));
            };
            stream::iter(canaries)
                .for_each_concurrent(LOOKS_AT_ONCE, look)
                .await;
        }
    }

    pub fn metrics(&self) -> String {
        let (count, rate) = in_use(&self.tasks.lock());
        let mut registry = Registry::with_prefix("serin_tester");
        registry.register("tasks", "Running tasks", ConstGauge::new(count as u64));
        registry.register(
            "requests_per_second",
            "The sum of their rates",
            ConstGauge::new(rate),
        );
        let mut text = String::new();
        encode(&mut text, &registry).map_or_else(|_| String::new(), |()| text)
    }
}

/// The number of running tasks, and the sum of their rates.
fn in_use(tasks: &[Task]) -> (usize, f64) {
    let running = tasks.iter().filter(|task| task.is_running());
    running.fold((0, 0.0), |(count, rate), task| {
        (count + 1, rate + task.rate)
    })
}

fn goes_on(task: &mut Task, rollout_state: &RolloutState) -> bool {
    match rollout_state {
        RolloutState::Rolling {
            revision, attempt, ..
        } => {
            task.revision.as_ref().is_none_or(|own| own == revision)
                && task.attempt.is_none_or(|own| own == *attempt)
        }
        RolloutState::AtRest { .. } | RolloutState::Gone => false,
        RolloutState::Unknown(why) => {
            if !std::mem::replace(&mut task.has_warned, true) {
                warn!(
                    namespace = task.canary.namespace,
                    canary = task.canary.name,
                    why,
                    "cannot see the rollout, so its task may outlive it"
                );
            }
            true
        }
    }
}

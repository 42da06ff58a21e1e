//! One reconcile of one Canary: choose the plan, observe, decide, store the status, and only then write.
//!
//! The controller and the simulator both run this. It does no I/O but through their [`Shell`].

mod abandonment;
mod backoff;
mod details;
mod shell;

use std::sync::Arc;
use std::time::Duration;

pub use self::abandonment::Abandonment;
use self::backoff::Backoff;
use self::details::Details;
pub use self::shell::{
    Canary, Claim, Error, Result, Shell, TemplateSource, Time, Unmanaged, Write, Written,
};
use crate::api::Reason;
use crate::plan::{Plan, SpecError};
use crate::rollout::{self, Action, Decision, Desired, Memory, NotManaged, Spec};
use crate::text::excerpt;

/// Less than this is the noise of reading two clocks.
const SMALLEST_CLOCK_STEP: Duration = Duration::from_millis(50);

/// The time until the next reconcile, or `None` if only a change calls for one.
pub type Requeue = Option<Duration>;

/// What a process remembers of one Canary between reconciles. A crash loses all of it.
pub struct Reconciler {
    last_valid_plan: Option<Arc<Plan>>,
    failures: Backoff<()>,
    /// Keyed by the Canary's generation and all that a decision asks to have written.
    writes: Backoff<(i64, Option<Desired>, Vec<Action>)>,
    details: Details,
    write_error: Option<String>,
    /// The clock as the stored status knows it.
    clock: Time,
    is_unmanaged: bool,
}

impl Reconciler {
    pub fn new(time: Time) -> Self {
        Self {
            last_valid_plan: None,
            failures: Backoff::default(),
            writes: Backoff::default(),
            details: Details::default(),
            write_error: None,
            clock: time,
            is_unmanaged: false,
        }
    }

    pub async fn reconcile(&mut self, shell: &mut impl Shell, canary: &Canary) -> Result<Requeue> {
        let result = self.manage(shell, canary).await;
        let is_stuck = match &result {
            Ok(_) => self.is_unmanaged,
            Err(error) => !matches!(error, Error::Conflict(_)),
        };
        let Some(abandonment) = canary.abandonment.filter(|_| is_stuck && shell.is_leader()) else {
            return result;
        };
        // The state machine does not get to this deleted Canary, which must go at its deadline all the same.
        let left = abandonment.due.since(shell.time().now);
        if !left.is_zero() {
            return result.map(|requeue| soonest([requeue, Some(left)]));
        }
        shell.orphan(abandonment.event()).await?;
        shell.remove_finalizer().await.map(|()| None)
    }

    /// How long to wait after a reconcile has failed, whatever changes meanwhile.
    pub fn pause_after(&mut self, error: &Error, time: Time) -> Duration {
        self.failures
            .tried((), !matches!(error, Error::Conflict(_)), time.uptime);
        self.failures.pause(&(), time.uptime).unwrap_or_default()
    }

    async fn manage(&mut self, shell: &mut impl Shell, canary: &Canary) -> Result<Requeue> {
        let (memory, is_flaggers) = match &canary.memory {
            Ok(memory) => (memory, false),
            Err(NotManaged::FlaggersStatus) => (&*Box::default(), true),
            Err(why) => {
                return self
                    .leave_alone(shell, canary, &why.to_string(), None)
                    .await;
            }
        };
        if shell.is_leader() && shell.migrate().await? {
            return Ok(Some(Duration::ZERO));
        }
        let (plan, error) = match self.present_plan(shell, memory, None).await {
            Ok(plan) => (plan, None),
            Err(error) if is_flaggers => {
                let why = format!("{error}. Until then, Serin does not take over from Flagger.");
                return self.leave_alone(shell, canary, &why, Some(&error)).await;
            }
            Err(error) => match self.last_valid_plan(shell, canary, memory).await? {
                Some(plan) => (plan, Some(error)),
                None => return self.refuse(shell, canary, memory, &error).await,
            },
        };
        if !shell.is_leader() {
            shell.observe(&plan, memory, None).await;
            return Ok(None);
        }
        match shell.claim(&plan, memory, is_flaggers).await {
            (Claim::Ours, _) => {}
            (Claim::TakeOver(decision), _) => {
                self.store(shell, Some(&plan), memory, &decision).await?;
                return Ok(Some(Duration::ZERO));
            }
            (Claim::Refused { why, retry }, result) => {
                self.leave_alone(shell, canary, &why, None).await?;
                return result.map(|()| retry);
            }
        }
        let (mut plan, mut error) = (plan, error);
        let decided =
            Box::pin(self.decide_with_template(shell, (&mut plan, &mut error), memory)).await;
        let requeue = Box::pin(self.store_and_write(shell, canary, &plan, memory, decided)).await?;
        if requeue.is_none() && error.is_none() && memory.is_idle() && memory.runs(&plan) {
            // A plan with its queries takes several KiB, and a snapshot keeps the spec.
            self.last_valid_plan = None;
            shell.forget_plan();
        }
        Ok(requeue)
    }

    /// Without a `source`, the Canary keeps its template until it is edited at rest.
    async fn present_plan(
        &mut self,
        shell: &mut impl Shell,
        memory: &Memory,
        source: Option<TemplateSource<'_>>,
    ) -> Result<Arc<Plan>, SpecError> {
        let kept = memory
            .template()
            .map(TemplateSource::Kept)
            .filter(|_| source.is_none());
        let mut plan = shell
            .present_plan(source.or(kept).unwrap_or(TemplateSource::Cache))
            .await;
        let is_outdated = match &plan {
            Ok(plan) => memory.is_idle() && !memory.runs(plan),
            // A rollback may be stuck, and an old template must not keep its fix from starting.
            Err(_) => memory.is_idle() || memory.is_unwinding(),
        };
        if kept.is_some() && is_outdated {
            plan = shell.present_plan(TemplateSource::Cache).await;
        }
        let plan = plan?;
        memory.admit(&plan)?;
        shell.admit(&plan, memory).await?;
        self.last_valid_plan = Some(Arc::clone(&plan));
        Ok(plan)
    }

    async fn last_valid_plan(
        &mut self,
        shell: &mut impl Shell,
        canary: &Canary,
        memory: &Memory,
    ) -> Result<Option<Arc<Plan>>> {
        if self.last_valid_plan.is_none() {
            self.last_valid_plan = shell.stored_plan(memory).await?;
        }
        // Suspending is how people stop the damage, so it works whatever else is wrong.
        let suspended = |plan: &Plan| Plan {
            suspend: canary.suspend,
            ..plan.clone()
        };
        Ok(self.last_valid_plan.as_deref().map(suspended).map(Arc::new))
    }

    /// Reports an invalid spec when no earlier valid one is known.
    async fn refuse(
        &mut self,
        shell: &mut impl Shell,
        canary: &Canary,
        memory: &Memory,
        error: &SpecError,
    ) -> Result<Requeue> {
        if shell.is_leader() {
            let decision = rollout::refuse(
                error,
                memory,
                canary.generation,
                &canary.requests,
                shell.time().now,
            );
            self.store(shell, None, memory, &decision).await?;
            if canary.abandonment.is_some() {
                shell.remove_finalizer().await?;
            }
        }
        Ok(None)
    }

    async fn leave_alone(
        &mut self,
        shell: &mut impl Shell,
        canary: &Canary,
        why: &str,
        spec_error: Option<&SpecError>,
    ) -> Result<Requeue> {
        if shell.is_leader() {
            let note = canary
                .abandonment
                .map(|it| it.deadline_note())
                .unwrap_or_default();
            let report = Unmanaged {
                reason: spec_error.map_or(Reason::NotManaged, |_| Reason::InvalidSpec),
                message: excerpt(&format!("{note} {why}"), 1000),
                spec_error,
                is_news: !self.is_unmanaged,
            };
            shell.report_unmanaged(report).await?;
            self.is_unmanaged = true;
        }
        Ok(None)
    }

    async fn store(
        &mut self,
        shell: &mut impl Shell,
        plan: Option<&Plan>,
        memory: &Memory,
        decision: &Decision,
    ) -> Result {
        shell.store(plan, memory, decision).await?;
        self.is_unmanaged = false;
        Ok(())
    }

    /// A decision that starts a rollout is made again with the template as it is now, or refuses the
    /// start if that is of no use.
    async fn decide_with_template(
        &mut self,
        shell: &mut impl Shell,
        (plan, error): (&mut Arc<Plan>, &mut Option<SpecError>),
        memory: &Memory,
    ) -> (Decision, Time) {
        let decided = self
            .decide_afresh(
                shell,
                Spec {
                    plan,
                    error: error.as_ref(),
                },
                memory,
            )
            .await;
        if plan.template.is_none() || !decided.0.starts_analysis(memory.status()) {
            return decided;
        }
        // A Canary that waits for its template to be mended is woken by the watch.
        let source = match memory.status().spec_error {
            Some(_) => TemplateSource::Cache,
            None => TemplateSource::ApiServer,
        };
        match self.present_plan(shell, memory, Some(source)).await {
            Ok(present) if present.fingerprint == plan.fingerprint => return decided,
            Ok(present) => *plan = present,
            Err(refusal) => *error = Some(refusal),
        }
        self.decide_afresh(
            shell,
            Spec {
                plan,
                error: error.as_ref(),
            },
            memory,
        )
        .await
    }

    async fn decide_afresh(
        &self,
        shell: &mut impl Shell,
        spec: Spec<'_>,
        memory: &Memory,
    ) -> (Decision, Time) {
        let (decision, time) = self.decide(shell, spec, memory).await;
        if decision.is_urgent(memory.status(), time.now) {
            shell.hurry();
        }
        if !decision.needs_fresh_read {
            return (decision, time);
        }
        shell.invalidate_workloads(spec.plan).await;
        self.decide(shell, spec, memory).await
    }

    async fn store_and_write(
        &mut self,
        shell: &mut impl Shell,
        canary: &Canary,
        plan: &Plan,
        memory: &Memory,
        (mut decision, time): (Decision, Time),
    ) -> Result<Requeue> {
        let put_off = self
            .details
            .put_off(&mut decision, memory.status(), shell.time());
        self.store(shell, Some(plan), memory, &decision).await?;
        self.clock = time;
        let retry = self.write(shell, canary, plan, memory, &decision).await;
        let timer = decision.wake_at.map(|at| at.since(shell.time().now));
        Ok(soonest([timer, retry, put_off]))
    }

    async fn decide(
        &self,
        shell: &mut impl Shell,
        spec: Spec<'_>,
        memory: &Memory,
    ) -> (Decision, Time) {
        let observed = shell
            .observe(spec.plan, memory, self.write_error.clone())
            .await;
        shell.with_calls(|ledger| {
            let time = shell.time();
            let step = (time.now - time.uptime).since(self.clock.now - self.clock.uptime);
            let stepped = (step >= SMALLEST_CLOCK_STEP)
                .then(|| memory.clone().after_clock_step(step, spec.plan));
            let memory = stepped.as_ref().unwrap_or(memory);
            (
                rollout::decide(spec, memory, &observed, ledger, time.now),
                time,
            )
        })
    }

    /// Writes are independent, so that one that fails does not keep traffic from being withdrawn.
    async fn write(
        &mut self,
        shell: &mut impl Shell,
        canary: &Canary,
        plan: &Plan,
        memory: &Memory,
        decision: &Decision,
    ) -> Requeue {
        let Decision {
            desired,
            actions,
            status,
            ..
        } = decision;
        let key = (canary.generation, *desired, actions.clone());
        if let Some(pause) = self.writes.pause(&key, shell.time().uptime) {
            return Some(pause);
        }
        let generated =
            desired.map(|it| [Write::Network(it), Write::Autoscalers(it), Write::Owners]);
        let actions = actions.iter().map(|action| Write::Action(action, *desired));
        let writes: Vec<_> = generated.into_iter().flatten().chain(actions).collect();
        let mut outcome: Option<Result> = None;
        for write in writes {
            // A write that hangs must not hold up a verdict.
            let limit = status
                .next_deadline()
                .map_or(Duration::MAX, |at| at.since(shell.time().now));
            match shell.write(plan, memory, write, limit).await {
                Written::Unneeded => {}
                Written::Tried(result) => outcome = Some(outcome.unwrap_or(Ok(())).and(result)),
                Written::Interrupted => return Some(Duration::ZERO),
            }
        }
        if let Some(result) = &outcome {
            self.writes.tried(key, result.is_err(), shell.time().uptime);
        }
        let error = match &outcome {
            None | Some(Ok(()) | Err(Error::Conflict(_))) => None,
            Some(Err(error)) => Some(error.to_string()),
        };
        let is_news = error != self.write_error;
        self.write_error = error;
        shell.end_writes(
            plan,
            status,
            self.write_error.as_deref().filter(|_| is_news),
        );
        (outcome.is_some() || is_news).then_some(Duration::ZERO)
    }
}

fn soonest<const N: usize>(requeues: [Requeue; N]) -> Requeue {
    requeues.into_iter().flatten().min()
}

//! What one more status adds to a record. Taking in the same status again changes nothing.

use crate::api::{
    CanaryStatus, Check, CheckSeries, CheckValue, GateAnswer, GateOutcome, GateRecord, Phase,
    PodSide, ProblemRecord, Reason, ReasonKind, RecordSource, RecordedEvent, RolloutEnd,
    RolloutRecord, RolloutStatus, StepId, StepKind, StepRecord, Verb, WatchOutcome,
};
use crate::rollout::Event;
use crate::time::Timestamp;

/// A status, and what its decision knew beside it.
#[derive(Clone, Copy)]
pub struct StoredStatus<'a> {
    pub status: &'a CanaryStatus,
    pub at: Timestamp,
    /// Those that are about this rollout.
    pub events: &'a [Event],
    /// `status.checks` are new, even if they repeat the ones before.
    pub has_read_metrics: bool,
}

impl RolloutRecord {
    /// Adds what `status` says and this record does not have yet. A stored record lags behind its
    /// running rollout, and a controller may have died before it stored the end.
    pub(crate) fn catch_up(&mut self, status: &CanaryStatus) {
        self.update(StoredStatus {
            status,
            at: status.last_transition_time.unwrap_or_default(),
            events: &[],
            has_read_metrics: false,
        });
    }

    pub(super) fn update(&mut self, mut stored: StoredStatus) {
        let (status, number) = (stored.status, self.number);
        self.add_commands(status);
        let past = status.history.iter().find(|past| past.attempt == number);
        if let Some(end) = &mut self.end {
            // A watch can fail a revision after its rollout has ended.
            if let Some(past) = past.filter(|past| past.watch == Some(WatchOutcome::Failed)) {
                (end.outcome, end.reason, end.message) =
                    (past.outcome, past.reason, past.message.clone());
            }
            return;
        }
        stored.at = past.map_or(stored.at.max(self.updated), |past| past.end);
        self.updated = stored.at;
        let running = status.rollout.as_ref().filter(|_| status.attempt == number);
        // Checks and counts stand in status until the next rollout begins.
        if status.attempt == number {
            self.add_checks(stored);
            self.evidence = status.evidence.clone().or(self.evidence.take());
            self.signals.clone_from(&status.signals);
            // What the pods suffer after the verdict is not this rollout's.
            if status.last_transition_time <= Some(stored.at) {
                self.add_problems(stored);
            }
        }
        // `commands` has these.

        let events = stored.events.iter();
        let events = events.filter(|event| !event.reason.is(ReasonKind::Answer));
        self.events.extend(events.map(|event| RecordedEvent {
            at: stored.at,
            reason: event.reason,
            is_warning: event.is_warning,
            message: event.message.clone(),
        }));
        self.end = past.map(|past| RolloutEnd {
            at: past.end,
            outcome: past.outcome,
            reason: past.reason,
            message: past.message.clone(),
        });
        let has_moved_on = self.add_step(stored, running);
        self.add_gate(stored, running, has_moved_on);
    }

    fn add_commands(&mut self, status: &CanaryStatus) {
        let newest = self.commands.last().map(|answer| answer.id.clone());
        let answers = status.commands.iter();
        let unseen = answers.take_while(|answer| Some(&answer.id) != newest.as_ref());
        let unseen = Vec::from_iter(unseen.filter(|answer| answer.attempt == self.number));
        self.commands.extend(unseen.into_iter().rev().cloned());
    }

    /// This comes before the step is added, since a round that passes also ends its step.
    fn add_checks(&mut self, stored: StoredStatus) {
        let checks = &stored.status.checks;
        let is_known = |(known, shown): (&Check, &Check)| {
            (known.outcome, &known.trend) == (shown.outcome, &shown.trend)
        };
        let is_news = self.checks.is_empty() || !self.checks.iter().zip(checks).all(is_known);
        if !is_news && !stored.has_read_metrics {
            return;
        }
        self.checks.clone_from(checks);
        let mut steps = self.steps.iter_mut();
        let Some(step) = steps.rfind(|step| step.kind == StepKind::Analysis) else {
            return;
        };
        for check in checks {
            let value = CheckValue {
                at: stored.at,
                value: check.value,
                outcome: check.outcome,
                message: check.message.clone(),
            };
            // The bounds of a comparison move with each reading.
            let is_same = |it: &&mut CheckSeries| {
                it.name == check.name
                    && (check.primary.is_some() || (it.min, it.max) == (check.min, check.max))
            };
            match step.checks.iter_mut().rfind(is_same) {
                Some(series) => {
                    (series.min, series.max) = (check.min, check.max);
                    series.values.push(value);
                }
                None => step.checks.push(CheckSeries {
                    name: check.name.clone(),
                    min: check.min,
                    max: check.max,
                    values: vec![value],
                }),
            }
        }
    }

    fn add_problems(&mut self, StoredStatus { status, at, .. }: StoredStatus) {
        for (side, shown) in [
            (PodSide::Canary, &status.canary),
            (PodSide::Primary, &status.primary),
        ] {
            for problem in shown.iter().flat_map(|shown| &shown.problems) {
                let known = self.problems.iter_mut().find(|known| {
                    (known.side, known.problem.reason, &known.problem.container)
                        == (side, problem.reason, &problem.container)
                });
                match known {
                    Some(known) => {
                        let pods = known.problem.pods.max(problem.pods);
                        known.problem.clone_from(problem);
                        known.problem.pods = pods;
                    }
                    None => self.problems.push(ProblemRecord {
                        side,
                        first_seen: at,
                        problem: problem.clone(),
                    }),
                }
            }
        }
    }

    /// Whether another step has begun.
    fn add_step(&mut self, stored: StoredStatus, running: Option<&RolloutStatus>) -> bool {
        // Status does not say when a step began.
        if self.source == RecordSource::Status {
            return false;
        }
        let is_first = self.steps.is_empty();
        let present = running.map(|rollout| step_of(stored, rollout, is_first));
        let place = |step: &StepRecord| (step.kind, step.weight, step.iteration, step.number);
        if self.steps.last().map(place) == present.as_ref().map(place) {
            return false;
        }
        if let Some(last) = self.steps.last_mut().filter(|last| last.end.is_none()) {
            last.end = Some(stored.at);
            last.evidence = self
                .evidence
                .clone()
                .filter(|_| last.kind == StepKind::Analysis);
        }
        let has_begun = present.is_some();
        self.steps.extend(present);
        has_begun
    }

    /// A gate also leaves status during a pause, so only a sign that it is over ends it here.
    fn add_gate(
        &mut self,
        stored: StoredStatus,
        running: Option<&RolloutStatus>,
        has_moved_on: bool,
    ) {
        let shown = running.and_then(|rollout| rollout.gate.as_ref());
        let last = self.gates.last();
        if let Some(gate) = last.filter(|gate| gate.left.is_none())
            && shown.is_none_or(|shown| shown.id != gate.id)
            && let Some(outcome) = self.outcome_of(gate, stored, has_moved_on || shown.is_some())
            && let Some(gate) = self.gates.last_mut()
        {
            (gate.outcome, gate.left) = (outcome, Some(stored.at));
        }
        let Some(shown) = shown else { return };
        if self.gates.last().is_none_or(|gate| gate.id != shown.id) {
            let subject = shown.id.rsplit_once('@').map(|(subject, _)| subject);
            let waiting = stored.status.waiting.as_ref();
            let waiting = waiting.filter(|waiting| Some(waiting.subject.as_str()) == subject);
            self.gates.push(GateRecord {
                id: shown.id.clone(),
                reached: waiting.map_or(stored.at, |waiting| waiting.since),
                left: None,
                outcome: GateOutcome::Waiting,
                answers: Vec::new(),
            });
        }
        if let Some((gate, text)) = self.gates.last_mut().zip(shown.last_answer.clone())
            && gate.answers.last().is_none_or(|last| last.text != text)
        {
            let at = stored.at;
            gate.answers.push(GateAnswer { at, text });
        }
    }

    fn outcome_of(
        &self,
        gate: &GateRecord,
        stored: StoredStatus,
        is_past: bool,
    ) -> Option<GateOutcome> {
        let was_told = |verb| {
            // The command that opened the gate before has the very time at which this was reached.
            let mut since = self.commands.iter().filter(|it| it.at > gate.reached);
            since.any(|it| it.accepted && it.action == Some(verb))
        };
        let mut events = stored.events.iter();
        let opened = events.find(|event| event.reason == Reason::GateOpened);
        Some(match self.end.as_ref().map(|end| end.reason) {
            _ if was_told(Verb::Approve) => GateOutcome::Approved,
            _ if was_told(Verb::Promote) => GateOutcome::Skipped,
            _ if opened.is_some_and(|event| event.is_warning) => GateOutcome::Proceeded,
            _ if opened.is_some() => GateOutcome::Opened,
            Some(Reason::GateTimedOut) => GateOutcome::Expired,
            Some(Reason::Promoted | Reason::PromotionFailed) => GateOutcome::Passed,
            Some(_) => GateOutcome::Abandoned,
            None if is_past => GateOutcome::Passed,
            None => return None,
        })
    }
}

fn step_of(
    StoredStatus { status, at, .. }: StoredStatus,
    rollout: &RolloutStatus,
    is_first: bool,
) -> StepRecord {
    // A status that 0.1 stored has no id.
    let id = rollout.step_id.or_else(|| {
        Some(StepId {
            weight: *rollout.steps.get((rollout.step as usize).checked_sub(1)?)?,
            iteration: u32::try_from(status.iterations).unwrap_or(0),
            number: None,
        })
    });
    let (kind, id) = match id {
        _ if matches!(status.phase, Some(Phase::Promoting | Phase::Finalising)) => {
            (StepKind::Promotion, StepId::START)
        }
        Some(id) => (StepKind::Analysis, id),
        None => (StepKind::Start, StepId::START),
    };
    let counts = |iteration: &u32| (1..=rollout.iterations.unwrap_or(0)).contains(iteration);
    StepRecord {
        kind,
        weight: id.weight,
        iteration: Some(id.iteration).filter(counts),
        number: id.number,
        name: rollout
            .step_name()
            .filter(|_| kind == StepKind::Analysis)
            .map(String::from),
        start: match kind {
            // An edit of the spec can send a rollout back to its start.
            StepKind::Start if is_first => rollout.start,
            _ => at,
        },
        end: None,
        checks: Vec::new(),
        evidence: None,
    }
}

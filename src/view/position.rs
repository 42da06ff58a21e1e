//! Where a rollout stands, in the pieces that the terminal and the dashboard both show.

use std::cmp::Ordering;
use std::iter::once;
use std::time::Duration;

use super::style::count;
use crate::api::{
    CanaryRequests, CanaryStatus, GateStatus, Phase, Problem, Reason, RolloutStatus, SideStatus,
    StepKind, StepRecord,
};
use crate::time::Timestamp;

/// One entry in the row of a running rollout's steps. All iterations share an entry.
pub struct TimelineEntry {
    pub name: String,
    /// How it compares with the present entry.
    pub position: Ordering,
    /// `serin promote` has taken it out.
    pub is_skipped: bool,
    kind: StepKind,
    weight: u8,
    number: Option<u8>,
}

impl TimelineEntry {
    pub fn includes(&self, step: &StepRecord) -> bool {
        (step.kind, step.weight, step.number) == (self.kind, self.weight, self.number)
    }
}

/// The start, each weight and the promotion.
pub fn timeline(status: &CanaryStatus, rollout: &RolloutStatus) -> Vec<TimelineEntry> {
    let analysis = rollout.steps.iter().enumerate().map(|(index, &weight)| {
        let given = rollout.step_names.get(index);
        let is_numbered = given.is_some() || rollout.steps[..index].last() == Some(&weight);
        let name = match (weight, rollout.iterations) {
            _ if let Some(name) = given => name.clone(),
            (0, Some(all)) => format!("iteration {} of {all}", status.iterations.min(all.into())),
            (0, None) => "mirror".into(),
            _ => format!("{weight}%"),
        };
        (
            name,
            StepKind::Analysis,
            weight,
            u8::try_from(index + 1).ok().filter(|_| is_numbered),
        )
    });
    let last = rollout.steps.len() + 1;
    let present = match status.phase {
        Some(Phase::Promoting | Phase::Finalising) => last,
        _ => (rollout.step as usize).min(last),
    };
    let entry = |(index, (name, kind, weight, number)): (usize, _)| TimelineEntry {
        name,
        position: index.cmp(&present),
        is_skipped: index < last
            && rollout
                .steps_before_skip
                .is_some_and(|run| index > run as usize),
        kind,
        weight,
        number,
    };
    let start = ("start".into(), StepKind::Start, 0, None);
    let end = ("promote".into(), StepKind::Promotion, 0, None);
    once(start)
        .chain(analysis)
        .chain([end])
        .enumerate()
        .map(entry)
        .collect()
}

/// How requests are divided between the two sides.
pub struct Split {
    /// The canary's percentage, if the division is by weight.
    pub weight: Option<usize>,
    pub words: String,
}

/// `None` until Serin routes the app's traffic.
pub fn split(status: &CanaryStatus) -> Option<Split> {
    status.last_promoted_spec.as_ref()?;
    let weight = status.canary_weight.clamp(0, 100) as usize;
    let requests = status.rollout.as_ref().and_then(|rollout| rollout.requests);
    let (weight, words) = match (requests, weight) {
        (None | Some(CanaryRequests::Other(_)), _) => (
            Some(weight),
            format!("canary {weight}%, primary {}%", 100 - weight),
        ),
        (Some(CanaryRequests::Matching), 0) => (None, "canary: the matching requests".into()),
        (Some(CanaryRequests::Matching), _) => (
            Some(weight),
            format!("canary {weight}% of the matching requests"),
        ),
        (Some(CanaryRequests::MatchingAndShare), _) => (
            Some(weight),
            format!("canary: the matching requests, and {weight}% of the others"),
        ),
        (Some(CanaryRequests::Copies), _) => {
            (None, "primary 100%, with copies to the canary".into())
        }
    };
    Some(Split { weight, words })
}

/// What the canary answers, if anything.
pub fn share(status: &CanaryStatus) -> Option<String> {
    let weight = status.canary_weight;
    match status.rollout.as_ref().and_then(|it| it.requests) {
        Some(CanaryRequests::Matching) if weight == 0 => Some("the matching requests".into()),
        Some(CanaryRequests::Matching) => Some(format!("{weight}% of the matching requests")),
        Some(CanaryRequests::MatchingAndShare) => {
            Some(format!("the matching requests and {weight}% of the others"))
        }
        Some(CanaryRequests::Copies | CanaryRequests::Other(_)) | None => {
            (weight > 0).then(|| format!("{weight}%"))
        }
    }
}

pub fn pods(side: &SideStatus) -> String {
    let (ready, desired, updated) = (side.ready, side.desired, side.updated);
    match (ready, desired) {
        (0, 0) => "stopped".into(),
        (_, 0) => "stopping".into(),
        _ if updated < desired => format!("{ready}/{desired} ready ({updated} updated)"),
        _ => format!("{ready}/{desired} ready"),
    }
}

/// Which pods and container have the problem.
pub fn problem_location(side: &str, problem: &Problem) -> String {
    let mut facts = vec![format!(
        "{} of the {side}",
        count(problem.pods as usize, "pod", "pods")
    )];
    facts.extend(
        problem
            .container
            .iter()
            .map(|name| format!("container {name}")),
    );
    facts.extend(problem.exit_code.map(|code| format!("exit code {code}")));
    facts.join(", ")
}

/// Something that the rollout waits for.
pub struct Wait<'a> {
    pub is_gate: bool,
    pub subject: &'a str,
    pub deadline: Timestamp,
    pub last_answer: Option<&'a str>,
}

/// Analysis goes on behind a gate, so there may be a second wait that ends sooner.
pub fn waits(status: &CanaryStatus) -> Vec<Wait<'_>> {
    let gate = status
        .rollout
        .as_ref()
        .and_then(|rollout| rollout.gate.as_ref());
    let nearest = status
        .waiting
        .iter()
        .filter(|wait| gate.is_none_or(|gate| gate_subject(gate) != wait.subject));
    let nearest = nearest.map(|wait| Wait {
        is_gate: false,
        subject: &wait.subject,
        deadline: wait.deadline,
        last_answer: wait.last_answer.as_deref(),
    });
    let gate = gate.map(|gate| Wait {
        is_gate: true,
        subject: gate_subject(gate),
        deadline: gate.deadline,
        last_answer: gate.last_answer.as_deref(),
    });
    gate.into_iter().chain(nearest).collect()
}

pub fn next_check(status: &CanaryStatus) -> Option<Timestamp> {
    let is_checking = matches!(
        status.phase,
        Some(Phase::Progressing | Phase::WaitingPromotion)
    ) && status.reason != Some(Reason::Draining);
    status.rollout.as_ref()?.next.filter(|_| is_checking)
}

pub fn tally(status: &CanaryStatus, rollout: &RolloutStatus) -> String {
    format!(
        "{} failed, rolls back at {}",
        status.failed_checks, rollout.threshold
    )
}

/// What comes next if all goes well.
pub enum Expectation {
    /// Of a rollout that a policy holds.
    Start(Timestamp),
    /// The time to the end, once the gate opens.
    AfterGate(Duration),
    /// The least time to the end, once the present wait is over.
    AfterStep(Duration),
    End(Timestamp),
    /// It should have ended then.
    Late(Timestamp),
}

pub fn expectation(status: &CanaryStatus, now: Timestamp) -> Option<Expectation> {
    let rollout = status.rollout.as_ref();
    if let Some(hold) = rollout.and_then(|rollout| rollout.hold.as_ref()) {
        return hold
            .expected_start
            .filter(|start| *start > now)
            .map(Expectation::Start);
    }
    let end = status.expected_end?;
    let later = Duration::from_secs(rollout.and_then(|it| it.seconds_after_step).unwrap_or(0));
    Some(
        match rollout.and_then(|rollout| rollout.gate.as_ref()?.seconds_after) {
            Some(seconds) => Expectation::AfterGate(Duration::from_secs(seconds)),
            None if status.waiting.is_some() && !later.is_zero() && end < now + later => {
                Expectation::AfterStep(later)
            }
            None if end > now && end < now + later => Expectation::End(now + later),
            None if end > now => Expectation::End(end),
            None => Expectation::Late(end),
        },
    )
}

/// Its type and name, as `status.waiting` has them.
pub fn gate_subject(gate: &GateStatus) -> &str {
    gate.id
        .rsplit_once('@')
        .map_or(&gate.id, |(subject, _)| subject)
}

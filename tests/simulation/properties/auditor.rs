//! Checks each decision against the promises, from public status and from what really is so in the
//! virtual cluster. It knows nothing of `status.state`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serin::api::{
    CanaryStatus, ConditionStatus, ConditionType, OnDeadline, OnNoData, OnUnschedulable, Phase,
    Reason, Verb,
};
use serin::hooks::Answer;
use serin::metrics::Reading;
use serin::plan::{Hook, HookKind, Plan};
use serin::rollout::{Action, CallResult, Request};
use serin::router::Routing;
use serin::sim::{Cluster, Deployment, Release, Simulation, Turn, Write};
use serin::time::Timestamp;

use crate::world::{Flaw, MAX_ERRORS, Script};

macro_rules! promise {
    ($number:literal, $holds:expr, $turn:expr, $($what:tt)+) => {
        assert!($holds, "promise {}: {}\nat {:?}: {:#?}\n{:#?}", $number, format!($($what)+), $turn.at, $turn.observed, $turn.decision)
    };
}

#[derive(Default)]
pub struct Auditor {
    attempt: Attempt,
    generation: i64,
    /// The primary after the last turn.
    primary: Option<Deployment>,
    shortest_drain: Option<Duration>,
    /// A push, or a spec that was fixed, has not had its rollout yet.
    may_start: bool,
    /// The target changed and changed back unseen, which no controller can know of.
    missed_a_push: bool,
    route_was_reset: bool,
    /// `onUnschedulable: replace` or `force` has been asked for.
    allows_downtime: bool,
    /// These are called at rest, a bounded number of times.
    has_post_rollout_hooks: bool,
}

/// What has happened since the running rollout began.
#[derive(Default)]
struct Attempt {
    /// Its plan, while that has not been edited.
    plan: Option<Arc<Plan>>,
    had_downtime: bool,
    had_no_primary: bool,
    /// `promote` was accepted.
    is_hastened: bool,
    hook_passes: BTreeMap<(HookKind, String), usize>,
    metric_passes: BTreeMap<String, usize>,
    /// Something that counts as a failed check has happened since the last one.
    has_bad_news: bool,
    /// The least time that each wait has had left.
    budgets: BTreeMap<(String, Timestamp), Duration>,
}

fn is_rolling(status: &CanaryStatus) -> bool {
    use Phase::{Finalising, Progressing, Promoting, Waiting, WaitingPromotion};
    matches!(
        status.phase,
        Some(Waiting | Progressing | WaitingPromotion | Promoting | Finalising)
    )
}

fn is_reconciling(status: &CanaryStatus) -> bool {
    let mut conditions = status.conditions.iter();
    conditions.any(|found| {
        found.kind == ConditionType::Reconciling && found.status == ConditionStatus::True
    })
}

fn told(turn: &Turn, reason: Reason) -> bool {
    turn.decision
        .notices
        .iter()
        .any(|notice| notice.reason == reason)
}

/// The command that this turn carried out.
fn obeyed(turn: &Turn) -> Option<Verb> {
    let answer = turn.decision.status.commands.first();
    answer
        .filter(|_| told(turn, Reason::CommandAccepted))?
        .action
}

fn serves(deployment: &Option<Deployment>) -> bool {
    deployment
        .iter()
        .any(|deployment| deployment.ready_pods().next().is_some())
}

impl Auditor {
    pub fn pushed(&mut self, release: Release, cluster: &Cluster) {
        let Some(previous) = cluster.target.as_ref().map(|target| target.release) else {
            return;
        };
        self.may_start |= release != previous;
        let applied = cluster.canary.status.last_applied_spec.as_ref();
        self.missed_a_push |=
            release != previous && applied != Some(&previous.revision().id.to_string());
    }

    pub fn crashed(&mut self) {
        self.attempt.had_downtime = true;
    }

    pub fn lost_status(&mut self) {
        self.may_start = true;
    }

    pub fn route_was_reset(&mut self) {
        self.route_was_reset = true;
    }

    pub fn primary_was_edited(&mut self, cluster: &Cluster) {
        self.primary.clone_from(&cluster.primary);
    }

    pub fn check(&mut self, turn: &Turn, sim: &Simulation<Script>) {
        let was_edited = std::mem::replace(&mut self.generation, turn.observed.generation)
            != turn.observed.generation;
        if was_edited {
            self.attempt.plan = None;
            self.attempt.budgets.clear();
        }
        self.note_command(turn);
        let was_edited = was_edited
            || matches!(
                obeyed(turn),
                Some(Verb::Extend | Verb::Pause | Verb::Resume)
            );
        if let Ok(plan) = &sim.cluster().canary.spec {
            self.allows_downtime |= plan.on_unschedulable == OnUnschedulable::Replace;
            self.has_post_rollout_hooks |= plan.hooks_of(HookKind::PostRollout).next().is_some();
            self.shortest_drain = Some(
                self.shortest_drain
                    .map_or(plan.drain, |drain| drain.min(plan.drain)),
            );
        }
        self.attempt.had_downtime |= sim.crash_after_every_write;
        self.note_answers(turn);
        self.every_wait_has_a_deadline(turn);
        self.ends_by_its_bound(turn, was_edited);
        self.traffic_goes_to_ready_pods(turn, sim.cluster());
        self.never_widens_a_match(turn);
        self.promotes_only_what_was_analysed(turn, sim);
        self.unknown_is_neither_good_nor_bad(turn);
        self.idle_is_free(turn);
        if turn.decision.status.attempt != turn.before.attempt {
            self.attempt = Attempt {
                plan: sim.cluster().canary.spec.clone().ok(),
                ..Attempt::default()
            };
        }
        self.primary.clone_from(&sim.cluster().primary);
    }

    fn note_command(&mut self, turn: &Turn) {
        let gate = turn
            .before
            .rollout
            .as_ref()
            .and_then(|rollout| rollout.gate.as_ref());
        match obeyed(turn) {
            Some(Verb::Approve) => {
                let (subject, _) = gate.unwrap().id.rsplit_once('@').unwrap();
                let (kind, name) = subject.split_once('/').unwrap();
                let kind = serde_json::from_value(kind.into()).unwrap();
                *self
                    .attempt
                    .hook_passes
                    .entry((kind, name.into()))
                    .or_default() += 1;
            }
            Some(Verb::Extend) => self.attempt.budgets.clear(),
            Some(Verb::Promote) => self.attempt.is_hastened = true,
            Some(Verb::Retry) => self.may_start = true,
            Some(Verb::Force) => self.allows_downtime = true,
            _ => {}
        }
    }

    fn note_answers(&mut self, turn: &Turn) {
        let attempt = &mut self.attempt;
        for (call, result) in &turn.answers {
            match (&call.request, result) {
                (Request::Hook(hook, payload), CallResult::Hook(Answer::Passed)) => {
                    if Some(&payload.checksum) == turn.before.last_applied_spec.as_ref() {
                        *attempt
                            .hook_passes
                            .entry((hook.kind, hook.name.clone()))
                            .or_default() += 1;
                    }
                }
                (Request::Hook(hook, _), _) => {
                    attempt.has_bad_news |=
                        matches!(hook.kind, HookKind::PreRollout | HookKind::Rollout);
                }
                (Request::Metric(metric), CallResult::Metric(reading)) => {
                    let verdict = match reading {
                        Reading::Unavailable(_) => OnNoData::Wait,
                        Reading::Values(values)
                            if values.iter().any(|value| *value > MAX_ERRORS) =>
                        {
                            OnNoData::Fail
                        }
                        Reading::Values(values) if !values.iter().any(|value| value.is_nan()) => {
                            OnNoData::Pass
                        }
                        Reading::Values(_) | Reading::NoData => metric.on_no_data,
                    };
                    attempt.has_bad_news |= verdict == OnNoData::Fail;
                    *attempt
                        .metric_passes
                        .entry(metric.name.clone())
                        .or_default() += usize::from(verdict == OnNoData::Pass);
                }
                (Request::Alert(..), _) => {}
                (Request::Metric(_), CallResult::Hook(_)) => unreachable!(),
            }
        }
        attempt.has_bad_news |= turn.observed.target.is_down();
    }

    fn every_wait_has_a_deadline(&mut self, turn: &Turn) {
        let (status, wake_at) = (&turn.decision.status, turn.decision.wake_at);
        if matches!(status.reason, Some(Reason::Suspended | Reason::Paused)) {
            let is_frozen = wake_at.is_none()
                && turn.decision.calls.is_empty()
                && turn.writes.iter().all(|write| *write == Write::Status);
            promise!(1, is_frozen, turn, "a suspended Canary moves");
            return;
        }
        let is_releasing = turn.decision.actions.contains(&Action::RemoveFinalizer);
        promise!(
            1,
            wake_at.is_some() || !is_reconciling(status) || is_releasing,
            turn,
            "work without a timer"
        );
        promise!(
            1,
            status.ends_by.is_some() == is_rolling(status),
            turn,
            "endsBy is set for a rollout, and only then"
        );
        let needs_deadline = matches!(
            status.reason,
            Some(Reason::WaitingForGate | Reason::WaitingForPods | Reason::WaitingForRoute)
        );
        promise!(
            1,
            status.waiting.is_some() || !needs_deadline,
            turn,
            "a wait without a deadline ahead"
        );
        let Some(waiting) = &status.waiting else {
            return;
        };
        promise!(
            1,
            wake_at.is_some_and(|at| at <= waiting.deadline),
            turn,
            "no timer for the deadline"
        );
        let left = waiting.deadline.since(turn.at);
        // Steps that begin and end in one instant share a `since`.
        let earlier = self
            .attempt
            .budgets
            .insert((waiting.subject.clone(), waiting.since), left);
        promise!(
            1,
            earlier.is_none_or(|earlier| left <= earlier) || waiting.since == turn.at,
            turn,
            "a budget was refilled"
        );

        let before = turn
            .before
            .waiting
            .as_ref()
            .filter(|_| self.attempt.plan.is_some() && obeyed(turn) != Some(Verb::Extend));
        if let Some(before) = before.filter(|before| before.subject.starts_with("confirm-")) {
            let is_same_wait = (&before.subject, before.since) == (&waiting.subject, waiting.since);
            promise!(
                5,
                !is_same_wait || before.deadline == waiting.deadline,
                turn,
                "a gate's deadline moved"
            );
        }
    }

    fn ends_by_its_bound(&self, turn: &Turn, was_edited: bool) {
        let status = &turn.decision.status;
        let Some(ends_by) = turn.before.ends_by.filter(|_| !was_edited) else {
            return;
        };
        promise!(
            1,
            turn.at < ends_by || self.attempt.had_downtime,
            turn,
            "still running at endsBy"
        );
        if is_rolling(status) && status.attempt == turn.before.attempt {
            promise!(5, status.ends_by == Some(ends_by), turn, "endsBy moved");
            let is_written = matches!(status.phase, Some(Phase::Promoting | Phase::Finalising));
            promise!(
                1,
                turn.at < ends_by || is_written,
                turn,
                "a decision after endsBy did not end the rollout"
            );
        }
    }

    fn traffic_goes_to_ready_pods(&self, turn: &Turn, cluster: &Cluster) {
        let (seen, status) = (&turn.observed, &turn.decision.status);
        let routing = turn.decision.desired.and_then(|desired| desired.routing);
        if let Some(routing) = routing.filter(|routing| *routing != Routing::Released) {
            promise!(
                2,
                !routing.reaches_canary() || !seen.target.is_down(),
                turn,
                "traffic to a canary without pods"
            );
            let only_canary_serves =
                is_rolling(status) && seen.primary.is_down() && seen.target.is_serving();
            promise!(
                2,
                routing == Routing::CANARY || !only_canary_serves,
                turn,
                "traffic to a primary without pods"
            );
        }
        let gateway = &cluster.gateway;
        let wrote = |action| turn.writes.contains(&Write::Action(action));
        promise!(
            2,
            !wrote(Action::ScalePrimary(0)) || self.allows_downtime,
            turn,
            "the primary's last pod was taken unasked"
        );
        let is_evicted = self.allows_downtime && !serves(&cluster.primary);
        if wrote(Action::ScaleTarget(0)) && serves(&cluster.target) && !is_evicted {
            promise!(
                2,
                serves(&cluster.primary),
                turn,
                "the last side that serves was scaled down"
            );
            let drained = gateway.effective == Some(Routing::Split { canary: 0 })
                && Some(turn.at.since(gateway.effective_since)) >= self.shortest_drain;
            promise!(
                2,
                drained || self.route_was_reset,
                turn,
                "scaled down before it was drained"
            );
        }
        if let Some((old, new)) = self.primary.as_ref().zip(cluster.primary.as_ref()) {
            let stops_pods = old.release != new.release
                && new.strategy.stops_all(new.replicas)
                && serves(&cluster.primary);
            let is_covered = status.last_promoted_spec.is_none() || serves(&cluster.target);
            promise!(
                2,
                !stops_pods || is_covered || self.allows_downtime,
                turn,
                "the last side that serves was rewritten"
            );
        }
    }

    /// Until it is approved, a revision gets other requests only while no primary can take them.
    fn never_widens_a_match(&mut self, turn: &Turn) {
        let (attempt, status) = (&mut self.attempt, &turn.decision.status);
        let primary = turn.observed.primary.found();
        let running = primary
            .filter(|side| side.is_serving())
            .and_then(|side| side.revision.as_ref());
        attempt.had_no_primary |= running.map(ToString::to_string) != status.last_promoted_spec;
        let plan = attempt.plan.as_ref();
        let has_match = plan.is_some_and(|plan| !plan.strategy.matches.is_empty());
        let is_analysed = matches!(
            status.reason,
            Some(Reason::Analysing | Reason::WaitingForGate)
        ) && status.phase != Some(Phase::Waiting);
        let routing = turn.decision.desired.and_then(|desired| desired.routing);
        let is_wide = matches!(routing, Some(Routing::Split { canary: 1.. }));
        let is_excused = attempt.had_no_primary || status.attempt != turn.before.attempt;
        promise!(
            3,
            !(has_match && is_analysed && is_wide) || is_excused,
            turn,
            "a match was widened"
        );
    }

    fn promotes_only_what_was_analysed(&self, turn: &Turn, sim: &Simulation<Script>) {
        let status = &turn.decision.status;
        let is_adopted = status.last_promoted_spec.is_some();
        for write in &turn.writes {
            if let Write::Action(Action::WritePrimary { revision, .. }) = write {
                let id = Some(revision.to_string());
                let is_promoting =
                    matches!(status.phase, Some(Phase::Promoting | Phase::Finalising));
                let rolled_out = status.rollout.as_ref().map(|rollout| &rollout.revision);
                let had_promotion = status
                    .history
                    .iter()
                    .any(|past| Some(&past.revision) == id.as_ref());
                let is_due = id == status.last_promoted_spec
                    || is_promoting && id.as_ref() == rolled_out
                    || had_promotion;
                promise!(
                    3,
                    is_due || !is_adopted,
                    turn,
                    "the primary got a revision out of turn"
                );
            }
        }
        let Some(plan) = self
            .attempt
            .plan
            .as_ref()
            .filter(|_| told(turn, Reason::Promoting))
        else {
            return;
        };
        let release = sim.cluster().target.as_ref().unwrap().release;
        promise!(
            3,
            Some(release.revision().id.to_string()) == status.last_applied_spec,
            turn,
            "promotes a revision that the target has left"
        );
        if self.attempt.is_hastened {
            return;
        }
        for hook in &plan.hooks {
            let passes = self
                .attempt
                .hook_passes
                .get(&(hook.kind, hook.name.clone()))
                .copied()
                .unwrap_or(0);
            promise!(
                3,
                passes >= passes_needed(hook, plan),
                turn,
                "{} passed only {passes} times",
                hook.kind
            );
        }
        for metric in &plan.metrics {
            let passes = self
                .attempt
                .metric_passes
                .get(&metric.name)
                .copied()
                .unwrap_or(0);
            promise!(
                4,
                passes >= plan.steps.len(),
                turn,
                "{} passed only {passes} times",
                metric.name
            );
            let would_be_caught = metric.on_no_data != OnNoData::Pass && !self.missed_a_push;
            promise!(
                3,
                !would_be_caught || !sim.world.has(release, Flaw::Errors),
                turn,
                "promotes a release that breaches"
            );
        }
    }

    fn idle_is_free(&self, turn: &Turn) {
        let decision = &turn.decision;
        let owes_alerts =
            (decision.status.state.iter()).any(|state| state["alerts"]["owed"].is_array());
        let is_at_rest =
            !is_reconciling(&decision.status) && !self.has_post_rollout_hooks && !owes_alerts;
        promise!(
            6,
            !is_at_rest || decision.wake_at.is_none() && decision.calls.is_empty(),
            turn,
            "a timer or a call at rest"
        );
    }

    fn unknown_is_neither_good_nor_bad(&mut self, turn: &Turn) {
        if told(turn, Reason::CheckFailed) || told(turn, Reason::ChecksFailed) {
            promise!(
                4,
                self.attempt.has_bad_news,
                turn,
                "a failed check without a breach"
            );
            self.attempt.has_bad_news = false;
        }
        self.may_start |= told(turn, Reason::InvalidSpec);
        if told(turn, Reason::RolloutStarted) {
            promise!(4, self.may_start, turn, "a rollout without a change");
            self.may_start = turn.is_stale;
        }
    }
}

fn passes_needed(hook: &Hook, plan: &Plan) -> usize {
    match hook.kind {
        _ if hook
            .gate
            .is_some_and(|gate| gate.on_deadline == OnDeadline::Proceed) =>
        {
            0
        }
        HookKind::ConfirmRollout | HookKind::PreRollout | HookKind::ConfirmPromotion => 1,
        HookKind::Rollout => plan.steps.len(),
        HookKind::ConfirmTrafficIncrease => plan.steps.len() + 1,
        HookKind::PostRollout | HookKind::Rollback | HookKind::Event => 0,
    }
}

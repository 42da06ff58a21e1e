//! Checks each decision against the promises, from public status and from what really is so in the
//! virtual cluster. It knows nothing of `status.state`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serin::api::{CanaryStatus, OnNoData, OnUnschedulable, Phase, Reason, Verb};
use serin::messages::Answer;
use serin::messages::{Observation, Reading};
use serin::plan::{Asked, HookKind, Plan};
use serin::rollout::{CallResult, Request};
use serin::sim::{Cluster, Deployment, Release, Sample, Simulation, Turn};
use serin::time::Timestamp;

use crate::world::{MAX_ERRORS, Script};

macro_rules! promise {
    ($number:literal, $holds:expr, $turn:expr, $($what:tt)+) => {
        assert!($holds, "promise {}: {}\nat {:?}: {:#?}\n{:#?}", $number, format!($($what)+), $turn.at, $turn.observed, $turn.decision)
    };
}

mod evidence;
mod hold;
mod judgement;
mod sizes;
mod steps;
mod timing;
mod traffic;
mod truth;
mod verdicts;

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
    /// The target still has this template, whose rollout a person aborted.
    aborted_template: Option<String>,
    route_was_reset: bool,
    /// `onUnschedulable: replace` or `force` has been asked for.
    allows_downtime: bool,
    /// These are called at rest, a bounded number of times.
    has_post_rollout_hooks: bool,
    sizes: sizes::Sizes,
    hold: hold::Hold,
    judgement: judgement::Judgement,
    /// In the present pause, a side has been down or the target has had another revision.
    has_had_to_act: bool,
    /// The Canary named a port on which the app did not listen, before Serin had judged anything.
    was_adopted_on_another_port: bool,
}

/// What has happened since the running rollout began.
#[derive(Default)]
struct Attempt {
    /// Its plan, while that has not been edited.
    plan: Option<Arc<Plan>>,
    had_downtime: bool,
    had_no_primary: bool,
    /// `promote` was accepted, or it is a fast rollback.
    is_hastened: bool,
    /// The release began to fail after the start, and perhaps after its last check.
    has_late_flaw: bool,
    seen: Seen,
    /// What had been seen when the present step began.
    before_step: Seen,
    steps: steps::Steps,
    /// The guard's latest answer had requests of both sides.
    guard_sees: bool,
    /// In some answer, the canary had the higher error rate.
    was_worse: bool,
    /// Something that counts as a failed check has happened since the last one.
    has_bad_news: bool,
    /// The least time that each wait has had left.
    budgets: BTreeMap<(String, Timestamp), Duration>,
}

/// The answers that speak for a release.
#[derive(Clone, Default)]
struct Seen {
    hook_passes: BTreeMap<(HookKind, String), usize>,
    metric_passes: BTreeMap<String, usize>,
    /// The canary's, in the answers to rounds.
    requests: u64,
    /// The answers to the guard that had requests of both sides.
    comparisons: u64,
    /// The answers to the guard's signals that had a source.
    signals: u64,
}

fn is_rolling(status: &CanaryStatus) -> bool {
    use Phase::{Finalising, Progressing, Promoting, Waiting, WaitingPromotion};
    matches!(
        status.phase,
        Some(Waiting | Progressing | WaitingPromotion | Promoting | Finalising)
    ) && status.reason != Some(Reason::WaitingForChanges)
}

fn told(turn: &Turn, reason: Reason) -> bool {
    turn.decision
        .events
        .iter()
        .any(|event| event.reason == reason)
}

/// The command that this turn carried out.
fn obeyed(turn: &Turn) -> Option<Verb> {
    let answer = turn.decision.status.commands.first();
    answer
        .filter(|_| told(turn, Reason::CommandAccepted))?
        .action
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

    pub fn release_went_bad(&mut self) {
        self.attempt.has_late_flaw = true;
    }

    pub fn note_hooks(&mut self, plan: &Plan) {
        self.has_post_rollout_hooks |= plan.hooks_of(HookKind::PostRollout).next().is_some();
    }

    pub fn crashed(&mut self) {
        self.attempt.had_downtime = true;
    }

    /// That may move deadlines, as an edit of the spec does.
    pub fn policies_changed(&mut self) {
        self.generation = -1;
    }

    pub fn lost_status(&mut self) {
        (self.may_start, self.aborted_template) = (true, None);
    }

    pub fn canary_was_recreated(&mut self) {
        *self = Self {
            may_start: true,
            allows_downtime: self.allows_downtime,
            hold: std::mem::take(&mut self.hold),
            judgement: std::mem::take(&mut self.judgement),
            ..Self::default()
        };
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
            self.note_hooks(plan);
            self.shortest_drain = Some(
                self.shortest_drain
                    .map_or(plan.drain, |drain| drain.min(plan.drain)),
            );
        }
        self.attempt.had_downtime |= sim.crash_after_every_write;
        self.attempt.is_hastened |= told(turn, Reason::FastRollback);
        self.note_answers(turn);
        self.judgement.follow(turn, sim.cluster());
        self.every_wait_has_a_deadline(turn);
        self.ends_by_its_bound(turn, was_edited);
        self.keeps_its_rollout_deadline(turn, was_edited);
        self.traffic_goes_to_ready_pods(turn, sim.cluster());
        traffic::a_pause_leaves_no_request_astray(turn, sim.cluster());
        self.the_primary_is_reached_on_its_port(turn, sim.cluster());
        self.keeps_a_pod_of_the_promoted_revision(turn, sim.cluster());
        self.sizes.follow(turn, sim.cluster());
        self.hold.follow(turn, sim.cluster());
        sizes::status_shows_the_share_of_pods(turn, sim.cluster());
        self.never_widens_a_match(turn);
        self.promotes_only_what_was_analysed(turn, sim);
        self.unknown_is_neither_good_nor_bad(turn);
        self.an_aborted_template_stays_out(turn);
        self.no_step_passes_without_evidence(turn);
        self.a_step_is_what_it_says(turn);
        self.no_edit_skips_an_approval(turn, sim.cluster());
        self.a_rollout_keeps_its_template(turn, sim.cluster());
        self.only_a_look_releases_a_brake(turn);
        self.a_canary_with_traffic_is_judged(turn);
        self.idle_is_free(turn);
        truth::status_says_what_was_seen(turn, sim.cluster());
        if turn.decision.status.attempt != turn.before.attempt {
            self.attempt = Attempt {
                plan: sim.cluster().canary.spec.clone().ok(),
                is_hastened: told(turn, Reason::FastRollback),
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
                    .seen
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
                            .seen
                            .hook_passes
                            .entry((hook.kind, hook.name.clone()))
                            .or_default() += 1;
                    }
                }
                (Request::Hook(hook, _), _) => {
                    attempt.has_bad_news |=
                        matches!(hook.kind, HookKind::PreRollout | HookKind::Rollout);
                }
                (Request::Metric(metric), _) if metric.subject != Asked::Canary => {
                    // A comparison with a primary that has no value is a metric without data.
                    attempt.has_bad_news |= metric.comparison.is_some()
                        && !matches!(result, CallResult::Metric(Reading::Unavailable(_)));
                }
                (Request::Counts(counting), _) if counting.is_of_primary => {}
                (Request::Signal(_), CallResult::Signal(observation)) => {
                    attempt.was_worse |= match observation {
                        Ok(Observation::Logs { kinds, .. }) => !kinds.is_empty(),
                        Ok(Observation::Memory(all)) => all.iter().any(|it| it.canary > it.primary),
                        Ok(Observation::Slices { slices, .. }) => !slices.is_empty(),
                        Ok(Observation::NoSource(_)) | Err(_) => false,
                    };
                    attempt.seen.signals += u64::from(!matches!(
                        observation,
                        Ok(Observation::NoSource(_)) | Err(_)
                    ));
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
                        .seen
                        .metric_passes
                        .entry(metric.name.clone())
                        .or_default() += usize::from(verdict == OnNoData::Pass);
                }
                (Request::Alert(..), _) => {}
                (Request::Counts(counting), CallResult::Counts(sample)) => {
                    attempt.guard_sees &= !counting.compares || counting.is_glance;
                    let Ok(Sample {
                        canary, primary, ..
                    }) = sample
                    else {
                        continue;
                    };
                    if !counting.compares {
                        attempt.seen.requests += canary.requests;
                    } else if canary.requests > 0 && primary.requests > 0 {
                        attempt.seen.comparisons += 1;
                        attempt.guard_sees = true;
                    }
                    attempt.has_bad_news |=
                        counting.compares && 10 * primary.errors > primary.requests;
                    attempt.was_worse |=
                        canary.errors * primary.requests > primary.errors * canary.requests;
                }
                (Request::Metric(_) | Request::Counts(_) | Request::Signal(_), _) => unreachable!(),
            }
        }
        // Pods that were evicted, or whose node is gone, say nothing about the release.
        let target = &turn.observed.target;
        let pods = target.found().and_then(|side| side.diagnosis.as_ref());
        attempt.has_bad_news |= pods.is_some_and(|pods| pods.has_turned_unready);
    }
}

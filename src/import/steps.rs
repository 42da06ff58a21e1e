//! Argo's steps are actions. Each of Serin's is the whole state in which one of them waits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::analysis::{Checks, Demand, Timing};
use super::argo::{self, BlueGreen, HeaderCondition, MirrorRoute, Scale};
use super::findings::{Findings, Place};
use super::routing::Router;
use crate::api::{
    AnalysisMatch, Approval, HeaderMatch, OnDeadline, StepSpec, Webhook, WebhookType,
};
use crate::query::promql::literal;
use crate::time::human;

const APPROVAL_DEADLINE: Duration = Duration::from_hours(24);
const SHORTEST_STEP: Duration = Duration::from_secs(1);
/// Argo's default for `scaleDownDelaySeconds`.
const OLD_PODS_STAY: u32 = 30;

/// What the steps come to.
#[derive(Default)]
pub struct Course {
    holds: Vec<Hold>,
    /// For the pauses that come before any pod.
    pub start_gates: Vec<Webhook>,
    pub mirror_weight: Option<u8>,
}

/// A step, before its length is written out.
struct Hold {
    state: StepSpec,
    length: Option<Duration>,
    /// The last of Argo's steps that it stands for.
    index: usize,
}

/// What Argo's steps have set so far.
#[derive(Default)]
struct Present {
    weight: i64,
    replicas: Option<i64>,
    headers: BTreeMap<String, Vec<AnalysisMatch>>,
    is_mirrored: bool,
}

pub struct Folding<'a, 'b> {
    pub checks: &'a mut Checks<'b>,
    pub findings: &'a mut Findings,
    pub router: &'a Router,
    /// The Rollout's.
    pub replicas: Option<u32>,
    pub course: Course,
}

impl Folding<'_, '_> {
    pub fn canary(&mut self, canary: &argo::Canary, place: &Place) {
        let total = canary
            .traffic_routing
            .as_ref()
            .and_then(|it| it.max_traffic_weight)
            .unwrap_or(100)
            .max(1);
        let (mut present, mut unheld) = (Present::default(), None);
        for (index, step) in canary.steps.iter().enumerate() {
            let place = place.item("steps", index);
            if let Some(weight) = step.set_weight {
                // Argo waits for the pods of a weight before it sets the next.
                unheld
                    .take()
                    .into_iter()
                    .for_each(|(state, index)| self.hold(state, None, index));
                let percent = u64::from(weight) * 100 / u64::from(total);
                present.weight = percent.clamp((weight > 0).into(), 100).cast_signed();
            }
            step.set_canary_scale.iter().for_each(|scale| {
                present.replicas = self.scale(scale, &place.at("setCanaryScale"))
            });
            if let Some(route) = &step.set_header_route {
                present
                    .headers
                    .insert(route.name.clone(), self.matches(&route.matches));
            }
            step.set_mirror_route.iter().for_each(|route| {
                present.is_mirrored = self.mirror(route, &place.at("setMirrorRoute"))
            });
            let state = self.state(&present, &place);
            unheld = (state.weight > Some(0) && (step.set_weight.is_some() || unheld.is_some()))
                .then(|| (state.clone(), index));
            if self.wait(step, state, (index, &place)) {
                unheld = None;
            }
        }
        // The promotion gives the new version all traffic.
        if let Some((state, index)) = unheld.filter(|(state, _)| state.weight < Some(100)) {
            self.hold(state, None, index);
        }
        if let Some(run) = &canary.analysis {
            let demand = self.checks.add(
                run,
                &place.at("analysis"),
                Timing::Background,
                self.findings,
            );
            self.watch(
                demand,
                run.starting_step.unwrap_or(0),
                &place.at("analysis"),
            );
        }
    }

    pub fn blue_green(&mut self, given: &BlueGreen, place: &Place) {
        let preview = StepSpec {
            name: Some("preview".into()),
            weight: Some(0),
            replicas: given
                .preview_replica_count
                .filter(|it| *it > 0)
                .map(i64::from),
            ..StepSpec::default()
        };
        if let Some(run) = &given.pre_promotion_analysis {
            let demand = self.checks.add(
                run,
                &place.at("prePromotionAnalysis"),
                Timing::InAStep,
                self.findings,
            );
            self.analyse(&preview, demand, 0);
        }
        if given.auto_promotion_enabled == Some(false) {
            self.endless_pause(&place.at("autoPromotionEnabled"));
            self.approve(preview, 0);
        } else if given.auto_promotion_seconds > 0 {
            self.hold(
                preview,
                Some(Duration::from_secs(given.auto_promotion_seconds.into())),
                0,
            );
        }
        let active = StepSpec {
            name: Some("active".into()),
            weight: Some(100),
            ..StepSpec::default()
        };
        let stay = Duration::from_secs(
            given
                .scale_down_delay_seconds
                .unwrap_or(OLD_PODS_STAY)
                .into(),
        );
        match &given.post_promotion_analysis {
            Some(run) => {
                let demand = self.checks.add(
                    run,
                    &place.at("postPromotionAnalysis"),
                    Timing::AfterTheSwitch,
                    self.findings,
                );
                self.analyse(
                    &active,
                    Demand {
                        length: demand.length.max(stay.saturating_sub(demand.delay)),
                        ..demand
                    },
                    1,
                );
            }
            None => self.hold(active, Some(stay), 1),
        }
    }

    fn state(&mut self, present: &Present, place: &Place) -> StepSpec {
        let matches = Vec::from_iter(
            present
                .headers
                .values()
                .flatten()
                .chain(&self.router.matches)
                .cloned(),
        );
        let mirror = present.is_mirrored && present.weight == 0 && matches.is_empty();
        if present.is_mirrored && !mirror {
            self.findings.left_over(place, "has a mirror beside a weight or a header route, and gets no copies; end the mirror before it");
        }
        StepSpec {
            weight: Some(present.weight),
            matches,
            mirror,
            replicas: present.replicas,
            ..StepSpec::default()
        }
    }

    /// Whether this one of Argo's steps waits for anything.
    fn wait(
        &mut self,
        step: &argo::Step,
        state: StepSpec,
        (index, place): (usize, &Place),
    ) -> bool {
        if let Some(run) = &step.analysis {
            let demand =
                self.checks
                    .add(run, &place.at("analysis"), Timing::InAStep, self.findings);
            self.analyse(&state, demand, index);
        } else if let Some(pause) = &step.pause {
            let length = pause
                .duration
                .as_ref()
                .map(|it| argo::duration(&it.text()))
                .transpose();
            let length = length.unwrap_or_else(|why| {
                self.findings.left_over(
                    &place.at("pause.duration"),
                    format!("{why}. Until then, an approval stands in for it"),
                );
                None
            });
            self.pause(state, length, (index, &place.at("pause")));
        } else if step.experiment.is_some() {
            self.findings.left_over(&place.at("experiment"), "starts a third set of pods, which Serin does not; compare the canary with the primary by analysis.guard. Until then, an approval stands in for it");
            self.approve(state, index);
        } else if step.plugin.is_some() {
            self.findings.left_over(&place.at("plugin"), "is a program of Argo's; call a webhook or a Job from the step's checks. Until then, an approval stands in for it");
            self.approve(state, index);
        } else {
            return false;
        }
        true
    }

    fn pause(
        &mut self,
        state: StepSpec,
        length: Option<Duration>,
        (index, place): (usize, &Place),
    ) {
        if length.is_none() {
            self.endless_pause(place);
        }
        match length {
            _ if self.course.holds.is_empty() && is_idle(&state) => {
                self.course.start_gates.push(Webhook {
                    name: format!("pause-{index}"),
                    kind: Some(WebhookType::ConfirmRollout),
                    deadline: Some(human(
                        length.unwrap_or(APPROVAL_DEADLINE).max(SHORTEST_STEP),
                    )),
                    on_deadline: length.map(|_| OnDeadline::Proceed),
                    ..Webhook::default()
                })
            }
            Some(_) => self.hold(state, length, index),
            None => self.approve(state, index),
        }
    }

    fn endless_pause(&mut self, place: &Place) {
        let limit = human(APPROVAL_DEADLINE);
        self.findings.differs(place, format!("the wait for a person gains a deadline of {limit}, and then rolls back; `serin approve` ends it"));
    }

    fn analyse(&mut self, state: &StepSpec, demand: Demand, index: usize) {
        // The first round comes an interval after the step has begun.
        let delay = demand
            .delay
            .saturating_sub(self.checks.interval.unwrap_or(Duration::from_mins(1)));
        if !delay.is_zero() {
            self.hold(
                StepSpec {
                    name: None,
                    ..state.clone()
                },
                Some(delay),
                index,
            );
        }
        let length = Some(demand.length).filter(|it| !it.is_zero());
        if !demand.checks.is_empty() || length.is_some() {
            self.hold(
                StepSpec {
                    checks: demand.checks,
                    ..state.clone()
                },
                length,
                index,
            );
        }
        if demand.is_incomplete {
            self.approve(state.clone(), index);
        }
    }

    fn hold(&mut self, state: StepSpec, length: Option<Duration>, index: usize) {
        match (self.course.holds.last_mut(), length) {
            (
                Some(Hold {
                    state: last,
                    length: Some(sum),
                    ..
                }),
                Some(more),
            ) if *last == state && state.checks.is_empty() => *sum = sum.saturating_add(more),
            _ => self.course.holds.push(Hold {
                state,
                length,
                index,
            }),
        }
    }

    /// At the end of the step before, if that is in this state.
    fn approve(&mut self, state: StepSpec, index: usize) {
        let is_same = |last: &Hold| {
            StepSpec {
                checks: Vec::new(),
                ..last.state.clone()
            } == state
        };
        if !self.course.holds.last().is_some_and(is_same) {
            self.hold(state, None, index);
        }
        if let Some(last) = self.course.holds.last_mut() {
            last.state.approval = Some(Approval {
                deadline: Some(human(APPROVAL_DEADLINE)),
                on_deadline: None,
            });
            last.index = index;
        }
    }

    /// A check that no step names runs in all.
    fn watch(&mut self, demand: Demand, start: usize, place: &Place) {
        if self.course.holds.is_empty() {
            self.findings.differs(
                place,
                "with no step to watch, it gets one at a weight of 50",
            );
            self.hold(
                StepSpec {
                    weight: Some(50),
                    ..StepSpec::default()
                },
                None,
                start,
            );
        }
        let holds = &mut self.course.holds;
        let first = holds
            .iter()
            .position(|hold| hold.index >= start)
            .unwrap_or_else(|| {
                self.findings.mistake(
                    &place.at("startingStep"),
                    "no step that waits comes after it; in Serin it watches the last",
                );
                holds.len() - 1
            });
        let is_named =
            |name: &&String| first > 0 || holds.iter().any(|hold| hold.state.checks.contains(name));
        let named = Vec::from_iter(demand.checks.iter().filter(is_named).cloned());
        for Hold { state, .. } in &mut holds[first..] {
            state.checks.extend(Vec::from_iter(
                named
                    .iter()
                    .filter(|name| !state.checks.contains(name))
                    .cloned(),
            ));
        }
        if let Some(last) = holds.last_mut().filter(|_| demand.is_incomplete) {
            last.state.approval.get_or_insert(Approval {
                deadline: Some(human(APPROVAL_DEADLINE)),
                on_deadline: None,
            });
        }
    }

    fn scale(&mut self, scale: &Scale, place: &Place) -> Option<i64> {
        if !self.router.has_route {
            self.findings
                .mistake(place, "it needs trafficRouting, so it is left out");
            return None;
        }
        let by_weight = scale
            .weight
            .filter(|_| scale.replicas.is_none())
            .map(|weight| {
                let pods =
                    (u64::from(self.replicas.unwrap_or(1)) * u64::from(weight)).div_ceil(100);
                self.findings
                    .differs(place, format!("it becomes a fixed number of pods, {pods}"));
                pods.cast_signed()
            });
        scale
            .replicas
            .map(i64::from)
            .or(by_weight)
            .filter(|pods| *pods > 0)
    }

    /// Argo's plugin for Gateway API wants all conditions to hold, and its other routers any.
    fn matches(&self, conditions: &[HeaderCondition]) -> Vec<AnalysisMatch> {
        let header = |HeaderCondition {
                          header_name,
                          header_value,
                      }: &HeaderCondition| {
            let by_prefix = header_value
                .prefix
                .as_ref()
                .map(|prefix| format!("^{}.*", literal(prefix)));
            let regex = header_value.regex.clone().or(by_prefix);
            (
                header_name.clone(),
                HeaderMatch {
                    exact: header_value.exact.clone(),
                    regex,
                    ..HeaderMatch::default()
                },
            )
        };
        let together = if self.router.provider.is_gateway_api() {
            conditions.len().max(1)
        } else {
            1
        };
        conditions
            .chunks(together)
            .map(|all| AnalysisMatch {
                headers: all.iter().map(header).collect(),
                ..AnalysisMatch::default()
            })
            .collect()
    }

    /// Whether requests are copied from now on.
    fn mirror(&mut self, route: &MirrorRoute, place: &Place) -> bool {
        let takes_all =
            |entry: &serde_json::Value| *entry == serde_json::json!({ "path": { "prefix": "/" } });
        if route.matches.is_empty() {
            return false;
        }
        if !route.matches.iter().any(takes_all) || route.service.is_some() {
            self.findings.left_over(place, "copies only some requests, and Serin would copy all, also those that write; set mirror on the step if that is safe");
            return false;
        }
        self.course.mirror_weight = self
            .course
            .mirror_weight
            .into_iter()
            .chain(route.percentage)
            .min();
        true
    }
}

impl Course {
    /// Without checks, a step that Argo does not wait in is as short as can be.
    pub fn into_steps(self, has_checks: bool) -> Vec<StepSpec> {
        let mut names = BTreeSet::new();
        let step = |hold: Hold| {
            let Hold {
                mut state, length, ..
            } = hold;
            // One of Argo's states may take several steps.
            state.name = state.name.filter(|name| names.insert(name.clone()));
            let length = length
                .or((!has_checks).then_some(SHORTEST_STEP))
                .map(|it| human(it.max(SHORTEST_STEP)));
            if is_idle(&state) && state.checks.is_empty() && state.approval.is_none() {
                state.approval = Some(Approval {
                    deadline: length,
                    on_deadline: Some(OnDeadline::Proceed),
                });
                state.duration = Some(human(SHORTEST_STEP));
            } else {
                state.duration = length;
            }
            state
        };
        self.holds.into_iter().map(step).collect()
    }
}

/// Under Argo, the canary has no pod in such a state.
fn is_idle(state: &StepSpec) -> bool {
    state.weight == Some(0) && state.matches.is_empty() && !state.mirror && state.replicas.is_none()
}

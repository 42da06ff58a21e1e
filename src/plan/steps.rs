//! The steps that a rollout walks. Each strategy is another list of them.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Checks, Hook, MatchId, Plan, Routing};
use crate::api::{RouteMatch, StepId};

/// One state of the analysis. It is left once it has lasted its length and its checks have passed.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// What status and records call it.
    pub id: StepId,
    /// Where requests go.
    pub routing: Routing,
    /// How long it lasts at least.
    pub length: Duration,
    /// Which hooks and metrics it has, for [`Plan::hooks_in`] and [`Plan::metrics_in`].
    pub checks: Checks,
    pub(crate) size: Size,
    /// It ends at the `confirm-promotion` gates.
    pub(crate) asks_promotion: bool,
    pub(crate) listed: Option<Arc<Listed>>,
}

/// What the canary's pods are to be enough for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// The most that the canary can get, as a percentage of all requests.
    pub load: u8,
    /// The pods that the spec asks for instead.
    pub replicas: Option<u32>,
}

/// What only an entry of `analysis.steps` has.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    /// Its own, or else one that says what the canary gets. It is safe to quote.
    pub name: String,
    pub matches: Vec<RouteMatch>,
    pub approval: Option<Hook>,
    /// The spec gives its length, so nothing shortens that.
    pub is_timed: bool,
    pub demands: Demands,
}

/// A digest of what passing a listed step shows: its routing, its approval and the checks that it names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Demands(pub u32);

impl Size {
    pub const FULL: Self = Self::for_load(100);

    pub const fn for_load(load: u8) -> Self {
        Self {
            load,
            replicas: None,
        }
    }
}

impl Step {
    /// It comes after the `confirm-promotion` gates, and gives the approved revision all traffic.
    pub(crate) fn is_switch(&self) -> bool {
        is_switch(self.id)
    }

    /// What it is called, if `analysis.steps` lists it.
    pub fn name(&self) -> Option<&str> {
        Some(&self.listed.as_ref()?.name)
    }

    /// The gate at its end that only a command opens.
    pub fn approval(&self) -> Option<&Hook> {
        self.listed.as_ref()?.approval.as_ref()
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.listed.as_ref().is_some_and(|listed| listed.is_timed)
    }

    pub(crate) fn matches(&self) -> &[RouteMatch] {
        self.listed.as_ref().map_or(&[], |listed| &listed.matches)
    }

    /// Whether both sides get requests of the same kind, so that the guard can compare them.
    pub(crate) fn is_fair(&self) -> bool {
        self.routing.is_divided()
    }
}

fn is_switch(id: StepId) -> bool {
    id.weight > 0 && id.iteration > 0
}

impl Plan {
    /// Makes the steps of a shorthand with these ids the plan's list.
    pub(crate) fn list_steps(&mut self, ids: &[StepId]) {
        let next = ids.iter().skip(1).copied().map(Some).chain([None]);
        self.steps = ids
            .iter()
            .zip(next)
            .map(|(id, next)| self.build_step(*id, next))
            .collect();
    }

    /// Whether its steps are those of `analysis.steps`.
    pub(crate) fn lists_steps(&self) -> bool {
        self.steps.first().is_some_and(|step| step.listed.is_some())
    }

    /// The step with this id. It may be the start, or one that an edit took off the list as it ran.
    pub(crate) fn step(&self, id: StepId) -> Step {
        let known = self.steps.iter().find(|step| step.id == id).cloned();
        known.unwrap_or_else(|| {
            self.build_step(id, self.steps_after(id).first().map(|next| next.id))
        })
    }

    pub(crate) fn steps_after(&self, id: StepId) -> &[Step] {
        let next = match self.steps.iter().position(|step| step.id == id) {
            Some(index) => index + 1,
            None if self.lists_steps() => 0,
            // After an edit from weights to iterations, all of those are still to come.
            None if self.strategy.iterations > 0 && id.iteration == 0 => 0,
            None => self.steps.partition_point(|step| step.id < id),
        };
        &self.steps[next..]
    }

    /// Those of the listed steps up to and with this one.
    pub(crate) fn demands_up_to(&self, id: StepId) -> Vec<Demands> {
        let reached = self.steps.len() - self.steps_after(id).len();
        let listed = self.steps[..reached]
            .iter()
            .filter_map(|step| step.listed.as_ref());
        listed.map(|listed| listed.demands).collect()
    }

    /// After an edit: the first step that none of those which were `passed` stands for, in their
    /// order, or else the last.
    pub(crate) fn first_step_beyond(&self, passed: &[Demands]) -> Option<&Step> {
        let mut passed = passed.iter();
        let is_new = |step: &&Step| {
            step.listed
                .as_ref()
                .is_none_or(|it| !passed.any(|known| *known == it.demands))
        };
        self.steps.iter().find(is_new).or(self.steps.last())
    }

    /// The conditions of a step's match. There are none once it has left the spec.
    pub(crate) fn matches_of(&self, id: MatchId) -> &[RouteMatch] {
        let has_it =
            |step: &&Step| matches!(step.routing, Routing::Joined { matches, .. } if matches == id);
        self.steps.iter().find(has_it).map_or(&[], Step::matches)
    }

    /// Every match of the analysis, with the path of its field.
    pub(crate) fn all_matches(&self) -> impl Iterator<Item = (String, &[RouteMatch])> {
        let steps = self.steps.iter().enumerate();
        let of_steps =
            steps.map(|(index, step)| (format!("{}.match", step_field(index)), step.matches()));
        let own = ("spec.analysis.match".into(), &self.strategy.matches[..]);
        of_steps
            .chain([own])
            .filter(|(_, matches)| !matches.is_empty())
    }

    /// The hooks, and the approvals of the steps and metrics.
    pub(crate) fn hooks_and_approvals(&self) -> impl Iterator<Item = &Hook> {
        self.hooks
            .iter()
            .chain(self.steps.iter().filter_map(Step::approval))
            .chain(self.metrics.iter().flat_map(|metric| &metric.gate))
    }

    fn build_step(&self, id: StepId, next: Option<StepId>) -> Step {
        let strategy = &self.strategy;
        let routing = match id.weight {
            _ if id == StepId::START => Routing::PRIMARY,
            _ if strategy.is_ab_test() => Routing::Matched { canary: 100 },
            0 if strategy.mirror.is_some() => Routing::Mirrored,
            canary if canary == 0 || strategy.matches.is_empty() => Routing::Split { canary },
            canary => Routing::Matched { canary },
        };
        let (length, checks) = match id {
            StepId::START => (Duration::ZERO, self.checks_before_traffic()),
            _ => (self.interval, Checks::ALL),
        };
        Step {
            id,
            routing,
            length,
            checks,
            size: Size::for_load(self.load_of(routing)),
            asks_promotion: !is_switch(id) && next.is_none_or(is_switch),
            listed: None,
        }
    }

    /// Nothing tells how many requests meet a match, so that may be all.
    pub(crate) fn load_of(&self, routing: Routing) -> u8 {
        match routing {
            Routing::Mirrored => self
                .strategy
                .mirror
                .and_then(|to| to.percent)
                .unwrap_or(100),
            Routing::Joined { .. } => 100,
            routing => routing.weight(),
        }
    }
}

pub(crate) fn step_field(index: usize) -> String {
    format!("spec.analysis.steps[{index}]")
}

/// The sum of `time` over the steps.
pub fn total(steps: &[Step], time: impl Fn(&Step) -> Duration) -> Duration {
    steps
        .iter()
        .map(time)
        .fold(Duration::ZERO, Duration::saturating_add)
}

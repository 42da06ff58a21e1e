//! Several Canaries under overlapping caps and a group, with late watches and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};
use serin::api::{CanaryStatus, CheckOutcome, Command, Outcome, Reason, Verb};
use serin::plan::HookKind;
use serin::sim::{Release, Turn};
use serin::time::Timestamp;

use crate::fleet::{Fleet, policy};
use crate::story::{hook, metric, of_both_sides, secs};
use crate::world::{Flaw, Reply};

#[derive(Clone, Debug)]
struct Setup {
    in_caps: [bool; 2],
    in_group: bool,
    lag_millis: u64,
    crashes_at_every_write: bool,
    style: usize,
    in_place: bool,
}

#[derive(Clone, Debug)]
enum Event {
    /// To this Canary and all after it.
    PushFrom(Option<Flaw>),
    Push(Option<Flaw>),
    Command(Verb),
    Crash(u64),
    /// Its canary begins to fail its checks, or stops.
    Errors(bool),
    /// Both its sides fail for so many seconds.
    Outage(u64),
    /// Closes its last gate for so many seconds.
    HoldGate(u64),
    /// Every controller is down, and it gets a revision meanwhile.
    PushInOutage(u64),
}

fn setup() -> impl Strategy<Value = Setup> {
    let lag = prop::sample::select(vec![0, 0, 300, 4000]);
    (
        any::<[bool; 2]>(),
        any::<bool>(),
        lag,
        any::<bool>(),
        0..4_usize,
        any::<bool>(),
    )
        .prop_map(
            |(in_caps, in_group, lag_millis, crashes_at_every_write, style, in_place)| Setup {
                in_caps,
                in_group,
                lag_millis,
                crashes_at_every_write,
                style,
                in_place,
            },
        )
}

fn event() -> impl Strategy<Value = Event> {
    let flaw = || {
        prop::option::weighted(
            0.3,
            prop::sample::select(vec![Flaw::Errors, Flaw::Crashes, Flaw::CrashesAsPrimary]),
        )
    };
    prop_oneof![
        3 => flaw().prop_map(Event::PushFrom),
        3 => flaw().prop_map(Event::Push),
        2 => prop::sample::select(vec![Verb::Abort, Verb::Retry, Verb::Promote]).prop_map(Event::Command),
        1 => (0..40_u64).prop_map(Event::Crash),
        2 => prop::bool::weighted(0.7).prop_map(Event::Errors),
        2 => (20..90_u64).prop_map(Event::HoldGate),
        2 => (5..120_u64).prop_map(Event::Outage),
        1 => (15..60_u64).prop_map(Event::PushInOutage),
    ]
}

fn spec(setup: &Setup) -> Value {
    let mut spec = match setup.style {
        0 => {
            json!({ "analysis": { "threshold": 5, "webhooks": [hook(HookKind::ConfirmPromotion, json!({ "deadline": "10m" }))] } })
        }
        1 => json!({ "analysis": { "stepWeights": [10], "interval": "20s" } }),
        2 => json!({ "analysis": { "stepWeights": null, "iterations": 2 } }),
        _ => json!({ "analysis": { "stepWeights": [20, 40, 60], "stepWeightPromotion": 30 } }),
    };
    spec["inPlace"] = setup.in_place.into();
    spec["analysis"]["metrics"] = json!([metric(of_both_sides())]);
    if setup.style == 3 {
        spec["analysis"]["afterPromotion"] = json!({ "duration": "1m" });
    }
    spec
}

fn release_of(status: &CanaryStatus) -> Option<String> {
    Some(
        status.state.as_ref()?["policies"]["ticket"]["group"]
            .get("release")?
            .to_string(),
    )
}

fn is_gathering(status: &CanaryStatus) -> bool {
    status
        .state
        .iter()
        .any(|state| state["policies"]["ticket"]["group"]["progress"] == "joining")
}

/// Opens each of `gates` at its time, and ends that member's outage.
fn run_with_gates(
    fleet: &mut Fleet,
    time: Duration,
    gates: &mut Vec<(Timestamp, usize)>,
    see: &mut impl FnMut(&Fleet, usize, &Turn),
) {
    let end = fleet.now + time;
    gates.sort();
    for (at, index) in gates.extract_if(.., |(at, _)| *at <= end) {
        fleet.watch_for(at.since(fleet.now), see);
        fleet[index].sim.world.hooks.clear();
        fleet[index].sim.world.outage = None;
    }
    fleet.watch_for(end.since(fleet.now), see);
}

struct Observer<'a> {
    setups: &'a [Setup],
    caps: [usize; 2],
    /// By Canary with pods, what it counts as.
    parties: BTreeMap<usize, String>,
    /// By release of the group, whether its members were promoted.
    promotions: BTreeMap<String, BTreeSet<bool>>,
}

impl Observer<'_> {
    fn promotes_only_while_all_pass(&self, fleet: &Fleet, index: usize, turn: &Turn) {
        let promotes = turn
            .decision
            .events
            .iter()
            .any(|it| it.reason == Reason::Promoting);
        let release = release_of(&turn.decision.status)
            .filter(|_| promotes && self.setups[index].lag_millis == 0);
        for other in fleet.members.iter().map(|member| &member.story) {
            let status = other.status();
            let is_member = release.is_some() && release_of(status) == release;
            let is_analysed = status.rollout.as_ref().is_some_and(|it| it.step > 0)
                && matches!(
                    status.reason,
                    Some(Reason::Analysing | Reason::WaitingForGate)
                );
            let has_failed = status
                .checks
                .iter()
                .any(|it| it.outcome == CheckOutcome::Failed);
            // Its ticket follows its status within the instant.
            let is_known = status.last_transition_time < Some(turn.at);
            assert!(
                !(is_member && is_analysed && has_failed && is_known),
                "promoted beside a member that fails: {status:#?}"
            );
        }
    }

    fn see(&mut self, fleet: &Fleet, index: usize, turn: &Turn) {
        let status = &turn.decision.status;
        // A release is named by its time, so one that opens in the instant of another's end has that name too.
        let statuses = fleet.members.iter().map(|member| member.story.status());
        let tickets: String = statuses
            .chain([&turn.before])
            .filter_map(|it| Some(it.state.as_ref()?["policies"].to_string()))
            .collect();
        self.promotions
            .retain(|release, _| tickets.contains(release));
        self.parties
            .retain(|index, _| fleet.has_canary_pods(*index));
        if fleet.has_canary_pods(index) {
            self.parties
                .entry(index)
                .or_insert(release_of(status).unwrap_or(index.to_string()));
        }
        for (policy, cap) in self.caps.into_iter().enumerate() {
            let selected = self
                .parties
                .iter()
                .filter(|(index, _)| self.setups[**index].in_caps[policy]);
            let running = BTreeSet::from_iter(selected.map(|(_, party)| party));
            assert!(
                running.len() <= cap,
                "cap {policy} is passed by {running:?}"
            );
        }
        self.promotes_only_while_all_pass(fleet, index, turn);
        let Some(past) = status
            .history
            .first()
            .filter(|_| status.history != turn.before.history)
        else {
            return;
        };
        assert!(
            !matches!(past.reason, Reason::PolicyTimedOut | Reason::GroupTimedOut),
            "it starved: {past:?}"
        );
        if let Some(release) =
            release_of(&turn.before).filter(|_| past.outcome != Outcome::Superseded)
        {
            let outcomes = self.promotions.entry(release).or_default();
            outcomes.insert(past.outcome == Outcome::Succeeded);
            assert_eq!(outcomes.len(), 1, "a group is half promoted: {past:?}");
        }
    }
}

proptest! {
    #![proptest_config(super::config())]

    #[test]
    fn no_cap_is_passed_nobody_starves_and_no_group_is_half_promoted(
        setups in prop::collection::vec(setup(), 2..=4),
        caps in prop::array::uniform2(1..=2_usize),
        events in prop::collection::vec((prop::sample::select(vec![0, 0, 1, 9, 10, 17, 33, 48, 70]), 0..4_usize, event()), 1..7),
    ) {
        let policies = |setup: &Setup| {
            let capped = (0..2).filter(|index| setup.in_caps[*index]).map(|index| policy(&format!("cap-{index}"), json!({ "maxConcurrent": caps[index] })));
            capped.chain(setup.in_group.then(|| policy("group", json!({ "together": { "gatherFor": "10s" } })))).collect()
        };
        let mut fleet = Fleet::new(setups.iter().map(|setup| (spec(setup), policies(setup))));
        for (member, setup) in fleet.members.iter_mut().zip(&setups) {
            member.lag = Duration::from_millis(setup.lag_millis);
            member.story.sim.crash_after_every_write = setup.crashes_at_every_write;
        }
        let mut observer = Observer { setups: &setups, caps, parties: BTreeMap::new(), promotions: BTreeMap::new() };
        let mut see = |fleet: &Fleet, index, turn: &Turn| observer.see(fleet, index, turn);
        let mut gates = Vec::new();
        for (template, (after, index, event)) in (2..).zip(events) {
            run_with_gates(&mut fleet, secs(after), &mut gates, &mut see);
            let (index, release) = (index % setups.len(), Release { template, config: 1 });
            match event {
                Event::Push(flaw) | Event::PushFrom(flaw) => {
                    fleet[index].sim.world.flaws.extend(flaw.map(|flaw| (release, flaw)));
                    let count = if matches!(event, Event::Push(_)) { 1 } else { setups.len() };
                    fleet.members.iter_mut().skip(index).take(count).for_each(|member| member.story.push(release));
                }
                Event::Command(verb) => {
                    let command = Command::next(verb, fleet[index].status());
                    fleet[index].sim.change().canary.send(&command);
                }
                Event::Crash(downtime) => fleet[index].crash(secs(downtime)),
                Event::Errors(has) => {
                    let flaw = (fleet[index].sim.cluster().target.as_ref().unwrap().release, Flaw::Errors);
                    let flaws = &mut fleet[index].sim.world.flaws;
                    if has { flaws.insert(flaw) } else { flaws.remove(&flaw) };
                    fleet[index].auditor.release_went_bad();
                }
                Event::Outage(seconds) => {
                    fleet[index].sim.world.outage = Some(fleet.now);
                    gates.push((fleet.now + secs(seconds), index));
                }
                Event::HoldGate(seconds) => {
                    fleet[index].sim.world.hooks.insert(HookKind::ConfirmPromotion, Reply::No);
                    gates.push((fleet.now + secs(seconds), index));
                }
                Event::PushInOutage(downtime) => {
                    let gathering = |fleet: &Fleet| (0..setups.len()).find(|it| *it != index && is_gathering(fleet[*it].status()));
                    let first = gathering(&fleet).filter(|_| setups[index].in_group && fleet[index].sim.is_quiet() && fleet.members.iter().all(|it| it.lag.is_zero() && (it.story.sim.is_quiet() || is_gathering(it.story.status()))));
                    fleet.members.iter_mut().for_each(|member| member.story.crash(secs(downtime)));
                    fleet[index].push(release);
                    fleet.watch_for(secs(downtime + 1), &mut see);
                    if let Some(first) = first.filter(|it| fleet[*it].status().rollout.is_some()) {
                        assert_eq!(release_of(fleet[first].status()), release_of(fleet[index].status()), "downtime split a group");
                    }
                }
            }
        }
        run_with_gates(&mut fleet, secs(3600), &mut gates, &mut see);
        assert!(!fleet.has_tickets(), "a place has leaked: {:#?}", fleet.board);
        for member in &fleet.members {
            let (status, primary) = (member.story.status(), member.story.sim.cluster().primary.as_ref().unwrap());
            assert!(member.story.sim.is_quiet() && status.rollout.is_none(), "{status:#?}");
            assert_eq!(status.last_promoted_spec, Some(primary.release.revision().id.to_string()));
        }
    }
}

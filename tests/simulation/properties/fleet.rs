//! Several Canaries under overlapping caps and a group, with late watches and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;
use serde_json::{Value, json};
use serin::api::{CanaryStatus, Command, Outcome, Reason, Verb};
use serin::sim::{Release, Turn};

use crate::fleet::{Fleet, policy};
use crate::story::secs;
use crate::world::Flaw;

#[derive(Clone, Debug)]
struct Setup {
    in_caps: [bool; 2],
    in_group: bool,
    lag_millis: u64,
    crashes_at_every_write: bool,
    style: usize,
}

#[derive(Clone, Debug)]
enum Event {
    /// To this Canary and all after it.
    PushFrom(Option<Flaw>),
    Push(Option<Flaw>),
    Command(Verb),
    Crash(u64),
}

fn setup() -> impl Strategy<Value = Setup> {
    let lag = prop::sample::select(vec![0, 0, 300, 4000]);
    (
        any::<[bool; 2]>(),
        any::<bool>(),
        lag,
        any::<bool>(),
        0..4_usize,
    )
        .prop_map(
            |(in_caps, in_group, lag_millis, crashes_at_every_write, style)| Setup {
                in_caps,
                in_group,
                lag_millis,
                crashes_at_every_write,
                style,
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
    ]
}

fn spec(style: usize) -> Value {
    match style {
        0 => json!({}),
        1 => json!({ "analysis": { "stepWeights": [10], "interval": "20s" } }),
        2 => json!({ "analysis": { "stepWeights": null, "iterations": 2 } }),
        _ => json!({ "analysis": { "stepWeights": [20, 40, 60], "stepWeightPromotion": 30 } }),
    }
}

fn release_of(status: &CanaryStatus) -> Option<String> {
    Some(
        status.state.as_ref()?["policies"]["ticket"]["group"]
            .get("release")?
            .to_string(),
    )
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
        let mut fleet = Fleet::new(setups.iter().map(|setup| (spec(setup.style), policies(setup))));
        for (member, setup) in fleet.members.iter_mut().zip(&setups) {
            member.lag = Duration::from_millis(setup.lag_millis);
            member.story.sim.crash_after_every_write = setup.crashes_at_every_write;
        }
        let mut observer = Observer { setups: &setups, caps, parties: BTreeMap::new(), promotions: BTreeMap::new() };
        let mut see = |fleet: &Fleet, index, turn: &Turn| observer.see(fleet, index, turn);
        for (template, (after, index, event)) in (2..).zip(events) {
            fleet.watch_for(secs(after), &mut see);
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
            }
        }
        fleet.watch_for(secs(3600), &mut see);
        assert!(!fleet.has_tickets(), "a place has leaked: {:#?}", fleet.board);
        for member in &fleet.members {
            let (status, primary) = (member.story.status(), member.story.sim.cluster().primary.as_ref().unwrap());
            assert!(member.story.sim.is_quiet() && status.rollout.is_none(), "{status:#?}");
            assert_eq!(status.last_promoted_spec, Some(primary.release.revision().id.to_string()));
        }
    }
}

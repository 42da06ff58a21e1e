//! When both sides fail.

use serde_json::{Value, json};
use serin::api::{GuardFinding, Phase, Reason};

use super::{assert_says, pushed};
use crate::fleet::{Fleet, policy};
use crate::story::*;
use crate::world::Flaw;

/// A single failed check would roll it back.
fn strict() -> Value {
    json!({ "threshold": 1, "metrics": [metric(of_both_sides())] })
}

fn guard_alone() -> Value {
    json!({ "interval": "20s", "metrics": [], "guard": { "look": "5s", "patience": "20s" } })
}

fn in_an_outage(analysis: Value) -> Story {
    let mut story = pushed(analysis, &[]);
    story.run_to_weight(20);
    story.sim.world.outage = Some(story.sim.now());
    story.run_until(|story| story.status().canary_weight == 0);
    assert_eq!(story.status().reason, Some(Reason::BothSidesFail));
    story
}

#[test]
fn an_outage_counts_no_failure_and_the_step_begins_again_after_it() {
    for (analysis, crashes) in [(strict(), false), (strict(), true), (guard_alone(), false)] {
        let mut story = in_an_outage(analysis);
        story.sim.crash_after_every_write = crashes;
        story.run_for(secs(45));
        story.sim.world.outage = None;
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(story.weights(), [0, 20, 0, 20, 40, 0]);
        assert_eq!(story.status().failed_checks, 0);
    }
}

#[test]
fn an_outage_that_lasts_is_inconclusive_at_its_deadline() {
    for analysis in [strict(), guard_alone()] {
        let mut story = in_an_outage(analysis);
        let deadline = story.status().waiting.as_ref().unwrap().deadline;
        story.ends(Phase::Failed, Reason::Inconclusive, V1);
        assert_eq!(story.last_rollout().end, deadline);
        assert_says(story.message(), "says nothing about the release");
        let finding = |status: &serin::api::CanaryStatus| {
            Some(status.evidence.as_ref()?.guard.as_ref()?.finding)
        };
        assert_ne!(finding(story.status()), Some(GuardFinding::Cleared));
    }
}

#[test]
fn a_release_that_harms_both_sides_is_blamed_at_its_second_try() {
    for analysis in [strict(), guard_alone()] {
        let mut story = pushed(analysis, &[Flaw::HarmsBoth]);
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
        assert_says(story.message(), "harm both sides");
        assert_eq!(story.weights(), [0, 20, 0, 20, 0]);
    }
}

#[test]
fn a_second_outage_that_outlasts_the_canary_is_no_verdict_but_a_third_is() {
    let mut story = in_an_outage(strict());
    for _ in 0..2 {
        story.run_for(secs(45));
        story.sim.world.outage = None;
        story.run_to_weight(20);
        story.sim.world.outage = Some(story.sim.now());
        story.run_to_weight(0);
    }
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert_says(story.message(), "3 times");
}

#[test]
fn a_canary_that_passes_while_the_primary_fails_is_the_fix() {
    for analysis in [strict(), guard_alone()] {
        let mut story = pushed(analysis, &[]);
        story.run_to_weight(20);
        story.sim.world.flaws.insert((V1, Flaw::ErrorsAsPrimary));
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(story.weights(), [0, 20, 40, 0]);
    }
}

#[test]
fn the_guard_alone_promotes_no_canary_that_fails_most_requests() {
    for (primary, reason) in [
        (1.0, Reason::Inconclusive),
        (0.45, Reason::WorseThanPrimary),
    ] {
        let mut story = pushed(guard_alone(), &[]);
        let load = &mut story.sim.world.load;
        (load.canary.error_rate, load.primary.error_rate) = (0.6, primary);
        story.ends(Phase::Failed, reason, V1);
    }
}

#[test]
fn a_workers_outage_gets_no_more_time_than_failed_checks_would() {
    let changes = json!({ "provider": "replicas", "service": null, "analysis": { "metrics": [metric(of_both_sides())] } });
    let mut story = Story::initialized(changes);
    story.sim.world.outage = Some(story.sim.now());
    story.push(V2);
    story.ends(Phase::Failed, Reason::Inconclusive, V1);
    assert_says(story.message(), "Gave up after 20s");
}

#[test]
fn one_outage_holds_all_members_of_a_group() {
    let rules = vec![policy("rules", json!({ "together": {} }))];
    let mut fleet = Fleet::new(vec![(json!({ "analysis": strict() }), rules); 2]);
    (0..2).for_each(|index| fleet[index].push(V2));
    while fleet[0].status().canary_weight == 0 {
        fleet.run_for(secs(1));
    }
    fleet[0].sim.world.outage = Some(fleet.now);
    fleet.run_for(secs(40));
    assert_eq!(
        [0, 1].map(|index| fleet[index].status().canary_weight),
        [0, 0]
    );
    assert_says(fleet[1].message(), "both sides of prod/app-0 fail");
    fleet[0].sim.world.outage = None;
    fleet.run_for(secs(300));
    (0..2).for_each(|index| fleet[index].ends(Phase::Succeeded, Reason::Promoted, V2));
}

//! A check that saw nothing has not passed, and a canary that has traffic is judged.

use serde_json::json;
use serin::api::{Phase, Reason, Verb};
use serin::sim::{Deployment, Role};

use super::{guarded, judged_by};
use crate::story::{Story, V1, V2, metric, secs};
use crate::world::{Backend, Flaw};

fn guarded_alone(flaw: Option<Flaw>) -> Story {
    judged_by(json!({ "guard": {}, "metrics": [] }), flaw)
}

fn primary(story: &mut Story) -> &mut Deployment {
    story.sim.change().deployment(Role::Primary).unwrap()
}

fn step(story: &Story) -> u32 {
    story.status().rollout.as_ref().unwrap().step
}

#[test]
fn the_guard_holds_a_step_while_the_primary_is_evicted_and_judges_it_afterwards() {
    // Before the first look of the step, and after one that was clean.
    for seconds in [1, 20] {
        let mut story = guarded_alone(None);
        story.run_to_weight(20);
        story.run_for(secs(seconds));
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.sim.world.startup = secs(150);
        primary(&mut story).evict_pods();
        story.run_for(secs(140));
        assert_eq!(step(&story), 1);
        assert!(
            story.message().contains("the primary has no ready pod"),
            "{}",
            story.message()
        );
        story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
    }
}

#[test]
fn without_a_primary_only_another_check_or_a_person_can_pass_a_step() {
    for others in [json!(null), json!(1)] {
        let analysis = json!({ "guard": {}, "metrics": [], "minRequests": others });
        let mut story = judged_by(analysis, Some(Flaw::Errors));
        primary(&mut story).break_pods(None);
        story.settle();
        assert_eq!(story.last_rollout().reason, Reason::NoData);
    }
    let lenient = metric(json!({ "onNoData": "pass" }));
    let mut story = judged_by(json!({ "guard": {}, "metrics": [lenient] }), None);
    story.sim.world.backend = Backend::Empty;
    primary(&mut story).break_pods(None);
    story.run_for(secs(200));
    assert_eq!(step(&story), 1);
    assert!(story.command(Verb::Promote).accepted);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_metric_stands_in_for_the_guard_only_once_the_primary_has_been_out_for_a_minute() {
    let mut story = guarded(None);
    story.run_to_weight(20);
    story.run_for(secs(50));
    primary(&mut story).lose_nodes(None);
    story.run_for(secs(59));
    assert_eq!(step(&story), 1);
    story.run_for(secs(2));
    assert_eq!(step(&story), 2);
}

#[test]
fn a_look_at_the_step_before_passes_no_step() {
    let analysis =
        json!({ "guard": {}, "metrics": [], "interval": "5s", "counters": { "lag": "20s" } });
    let mut story = judged_by(analysis, None);
    story.run_to_weight(40);
    story.run_for(secs(20));
    assert_eq!(story.status().phase, Some(Phase::Progressing));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

fn braked() -> Story {
    let analysis = json!({ "interval": "1m", "stepWeights": [50], "guard": {}, "metrics": [] });
    let mut story =
        Story::initialized(json!({ "analysis": analysis, "progressDeadlineSeconds": 600 }));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.run_to_weight(1);
    story
}

#[test]
fn a_brake_holds_for_as_long_as_the_guard_sees_nothing() {
    for (backend, reason) in [
        (Backend::Down, Reason::MetricsUnavailable),
        (Backend::Hangs, Reason::MetricsUnavailable),
        (Backend::Empty, Reason::NoData),
    ] {
        let mut story = braked();
        story.sim.world.backend = backend;
        story.ends(Phase::Failed, reason, V1);
        assert_eq!(story.weights(), [0, 50, 0, 1, 0]);
    }
}

#[test]
fn after_a_gap_the_looks_decide_about_a_brake_and_not_the_time_that_has_passed() {
    for (is_mended, is_controller_down) in [(false, false), (false, true), (true, false)] {
        let mut story = braked();
        match is_controller_down {
            true => story.crash(secs(400)),
            false => story.sim.world.backend = Backend::Down,
        }
        story.run_for(secs(400));
        story.sim.world.backend = Backend::Works;
        if is_mended {
            story.sim.world.flaws.clear();
            story.ends(Phase::Succeeded, Reason::Promoted, V2);
        } else {
            story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
            assert_eq!(story.weights(), [0, 50, 0, 1, 0]);
        }
    }
}

#[test]
fn a_canary_that_looks_worse_does_not_go_on_because_the_counters_fall_silent() {
    let mut story = guarded_alone(Some(Flaw::Worse));
    story.sim.world.load.rate = 150.0;
    story.run_until(|story| story.status().reason == Some(Reason::WaitingForEvidence));
    story.sim.world.backend = Backend::Empty;
    story.ends(Phase::Failed, Reason::NoData, V1);
    assert_eq!(story.weights(), [0, 20, 0]);
}

#[test]
fn the_requests_of_one_step_do_not_pass_the_next_through_a_long_window() {
    let duration = json!({ "name": "request-duration", "interval": "5m", "threshold": 1 });
    let mut story = judged_by(json!({ "metrics": [duration] }), None);
    story.run_to_weight(40);
    story.sim.world.load.rate = 0.0;
    story.ends(Phase::Failed, Reason::NoData, V1);
    assert!(
        story.message().contains("counted in this step"),
        "{}",
        story.message()
    );
}

#[test]
fn a_canary_is_judged_while_one_of_its_routes_is_missing() {
    // Deleted before the first step, and in the middle of it.
    for seconds in [0, 8] {
        let mut story = Story::initialized(json!({}));
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.push(V2);
        story.run_for(secs(seconds));
        story.sim.change().gateway.lacks_a_route = true;
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
        assert!(super::took(&story) < 30, "{}", super::took(&story));
    }
}

#[test]
fn the_guard_judges_a_first_step_that_only_some_routes_carry() {
    let guard = json!({ "look": "5s", "patience": "20s" });
    let mut story = judged_by(json!({ "guard": guard, "metrics": [] }), Some(Flaw::Errors));
    story.sim.change().gateway.lacks_a_route = true;
    story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
}

#[test]
fn a_canary_is_judged_at_its_old_weight_while_the_gateway_does_not_take_the_next() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    story.sim.change().gateway.is_down = true;
    story.run_for(secs(15));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.run_to(Phase::Failed);
    assert_eq!(story.status().reason, Some(Reason::ChecksFailed));
}

#[test]
fn rounds_without_the_steps_route_pass_nothing_and_do_not_fail_for_want_of_data() {
    let mut story = Story::initialized(
        json!({ "analysis": { "metrics": [metric(json!({ "onNoData": "fail" }))] } }),
    );
    story.push(V2);
    story.run_to_weight(20);
    story.sim.change().gateway.lacks_a_route = true;
    story.run_for(secs(25));
    story.sim.world.backend = Backend::Empty;
    story.run_for(secs(25));
    story.sim.world.backend = Backend::Works;
    story.sim.change().gateway.lacks_a_route = false;
    story.run_for(secs(9));
    assert_eq!((step(&story), story.status().failed_checks), (1, 0));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

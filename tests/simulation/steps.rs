//! `analysis.steps`.

use serde_json::{Value, json};
use serin::api::{Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::router::Routing;
use serin::sim::Role;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, hook, secs};
use crate::world::{Backend, Flaw, Reply};

pub fn listed(steps: Value) -> Value {
    json!({ "analysis": { "steps": steps } })
}

fn staff() -> Value {
    json!([{ "headers": { "x-staff": { "exact": "yes" } } }])
}

/// Staff first, an approval at 10%, a smoke test at 25%, and a long time at 50%.
pub fn policy() -> Value {
    let mut spec = listed(json!([
        { "name": "staff", "match": staff(), "duration": "1m" },
        { "weight": 1, "duration": "1m" },
        { "name": "sign-off", "weight": 10, "approval": { "deadline": "4m" } },
        { "weight": 25, "checks": ["smoke"] },
        { "weight": 50, "duration": "5m" },
    ]));
    spec["analysis"]["webhooks"] = json!([hook(HookKind::Rollout, json!({ "name": "smoke" }))]);
    spec
}

fn step_name(story: &Story) -> Option<&str> {
    story.status().rollout.as_ref()?.step_name()
}

pub fn names(story: &Story) -> Vec<String> {
    let names = story.course(|status| status.rollout.as_ref()?.step_name().map(String::from));
    names.into_iter().flatten().collect()
}

pub fn run_to_gate(story: &mut Story) {
    story.run_until(|story| story.status().reason == Some(Reason::WaitingForGate));
}

fn at_sign_off() -> Story {
    let mut story = Story::initialized(policy());
    story.push(V2);
    run_to_gate(&mut story);
    story
}

fn with_steps(change: impl FnOnce(&mut Vec<Value>)) -> Value {
    let mut spec = policy();
    change(spec["analysis"]["steps"].as_array_mut().unwrap());
    spec
}

#[test]
fn each_step_has_its_own_traffic_length_gate_and_checks_across_crashes() {
    for crashes in [false, true] {
        let mut story = Story::initialized(policy());
        story.sim.crash_after_every_write = crashes;
        story.push(V2);
        run_to_gate(&mut story);
        let gate = story.status().rollout.clone().unwrap().gate.unwrap();
        assert_eq!(gate.id, "approval/sign-off@10.3");
        assert_eq!(gate.deadline.since(story.sim.now()), secs(240));
        assert_eq!(story.calls(HookKind::Rollout), []);
        assert!(story.command(Verb::Approve).accepted);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);

        assert_eq!(names(&story), ["staff", "1%", "sign-off", "25%", "50%"]);
        assert_eq!(story.weights(), [0, 1, 10, 25, 50, 0]);
        let mut smoke = Vec::from_iter(
            story
                .calls(HookKind::Rollout)
                .into_iter()
                .map(|(_, it)| (it.weight, it.step.unwrap())),
        );
        smoke.dedup();
        assert_eq!(smoke, [(25, "25%".into())]);
        let took = story.last_rollout().end.since(story.last_rollout().start);
        assert!((secs(440)..secs(460)).contains(&took), "{took:?}");
    }
}

#[test]
fn checks_run_every_interval_of_a_long_step_and_behind_its_approval() {
    for name in ["staff", "sign-off"] {
        let mut story = Story::initialized(policy());
        story.push(V2);
        story.run_until(|story| step_name(story) == Some(name));
        story.run_for(secs(15));
        let broke = story.sim.now();
        story.auditor.release_went_bad();
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
        assert!(story.last_rollout().end.since(broke) <= secs(20));
    }
}

#[test]
fn an_approval_that_does_not_come_ends_the_rollout_at_its_deadline() {
    let mut story = at_sign_off();
    let deadline = story.status().waiting.clone().unwrap().deadline;
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    assert_eq!(story.last_rollout().end, deadline);
    assert!(
        story.message().contains("approval gate \"sign-off\""),
        "{}",
        story.message()
    );
}

#[test]
fn an_edit_goes_on_from_the_first_step_that_has_not_been_passed() {
    let audit = json!({ "name": "audit", "weight": 5, "approval": {} });
    let cases = [
        (with_steps(|steps| drop(steps.remove(0))), "sign-off", true),
        (
            with_steps(|steps| steps[0]["duration"] = "1h".into()),
            "sign-off",
            true,
        ),
        (
            with_steps(|steps| steps.push(audit.clone())),
            "sign-off",
            true,
        ),
        (
            with_steps(|steps| steps.insert(2, audit.clone())),
            "audit",
            false,
        ),
        (
            with_steps(|steps| steps[1]["checks"] = json!(["smoke"])),
            "1%",
            false,
        ),
        (
            with_steps(|steps| steps[0]["approval"] = json!({})),
            "staff",
            false,
        ),
        (with_steps(|steps| drop(steps.remove(2))), "25%", false),
        (with_steps(|steps| steps.truncate(2)), "1%", false),
    ];
    for (edited, name, is_at_gate) in cases {
        let mut story = at_sign_off();
        let deadline = story.status().waiting.clone().unwrap().deadline;
        story.edit(&edited);
        story.run_for(secs(5));
        assert_eq!(step_name(&story), Some(name), "{edited}");
        let waiting = story.status().waiting.as_ref();
        assert_eq!(
            waiting.map(|it| it.deadline),
            is_at_gate.then_some(deadline),
            "{edited}"
        );
    }
}

#[test]
fn a_step_that_was_approved_does_not_stand_for_another() {
    let mut story = at_sign_off();
    story.command(Verb::Approve);
    story.run_to_weight(50);
    story.edit(&with_steps(|steps| {
        steps.insert(2, json!({ "weight": 10, "approval": {} }))
    }));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
}

#[test]
fn an_edit_between_shorthand_and_a_list_begins_with_the_first_step() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(40);
    story.edit(&policy());
    run_to_gate(&mut story);
    assert_eq!(names(&story), ["staff", "1%", "sign-off"]);
    story.edit(&json!({}));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0, 20, 40, 0, 1, 10, 20, 40, 0]);
}

#[test]
fn a_repeated_weight_is_a_step() {
    let mut story = Story::initialized(json!({ "analysis": { "stepWeights": [20, 20, 40, 40] } }));
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    let reached = story.course(|status| status.rollout.as_ref().map(|it| it.step));
    assert_eq!(
        Vec::from_iter(reached.into_iter().flatten()),
        [0, 1, 2, 3, 4]
    );
}

#[test]
fn the_canary_grows_before_its_traffic_and_shrinks_after_it() {
    for in_place in [false, true] {
        let mut spec = listed(
            json!([{ "match": staff(), "replicas": 1 }, { "weight": 50 }, { "weight": 10, "duration": "1m" }, { "weight": 100 }]),
        );
        spec["inPlace"] = in_place.into();
        let mut story = Story::new(&spec, 10, Strategy::default()).settled();
        story.push(V2);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        let course = story.course(|status| {
            (
                status.canary_weight,
                status.canary.as_ref().map_or(0, |it| it.desired),
            )
        });
        assert_eq!(
            course,
            [
                (0, 0),
                (0, 1),
                (0, 5),
                (50, 5),
                (10, 5),
                (10, 1),
                (10, 10),
                (100, 10),
                (0, 10),
                (0, 0)
            ]
        );
        assert_eq!(
            story
                .sim
                .change()
                .deployment(Role::Primary)
                .unwrap()
                .replicas,
            10
        );
    }
}

#[test]
fn a_last_step_at_100_keeps_the_old_pods_for_a_quick_way_back() {
    let mut story = Story::initialized(listed(json!([{ "weight": 100, "duration": "10m" }])));
    story.push(V2);
    story.run_to_weight(100);
    story.run_for(secs(300));
    story.command(Verb::Abort);
    story.run_for(secs(1));
    assert_eq!(
        story.sim.cluster().gateway.effective,
        Some(Routing::PRIMARY)
    );
}

#[test]
fn a_long_step_has_all_its_time_for_its_requests_and_outlasts_gaps_in_its_data() {
    let mut spec = listed(json!([{ "weight": 1, "duration": "1h" }]));
    (
        spec["analysis"]["minRequests"],
        spec["analysis"]["noDataDeadline"],
    ) = (1000.into(), "1m".into());
    let mut story = Story::initialized(spec);
    story.sim.world.load.rate = 50.0;
    story.push(V2);
    for backend in [Backend::Nan, Backend::Works].repeat(5) {
        story.sim.world.backend = backend;
        story.run_for(secs(40));
    }
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_step_can_have_a_gate_and_a_test_that_passes_once() {
    let mut spec = listed(
        json!([{ "weight": 10 }, { "weight": 20, "duration": "1m", "checks": ["hook"] }, { "weight": 30 }]),
    );
    let kinds = [HookKind::PreRollout, HookKind::ConfirmTrafficIncrease];
    spec["analysis"]["webhooks"] = kinds.map(|kind| hook(kind, json!({}))).into();
    let mut story = Story::initialized(spec.clone());
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    for kind in kinds {
        assert_eq!(
            Vec::from_iter(story.calls(kind).iter().map(|(_, it)| it.weight)),
            [20]
        );
    }

    let mut story = Story::initialized(spec);
    story
        .sim
        .world
        .hooks
        .insert(HookKind::PreRollout, Reply::No);
    story.push(V2);
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert_eq!(story.weights(), [0, 10, 20, 0]);
}

#[test]
fn the_guard_compares_where_that_is_fair_and_says_so_elsewhere() {
    let mut spec = listed(json!([{ "match": staff() }, { "weight": 50, "duration": "30m" }]));
    spec["analysis"]["guard"] = json!({});
    let mut story = Story::initialized(spec);
    story.sim.world.flaws.insert((V2, Flaw::Worse));
    story.push(V2);
    story.run_until(|story| story.status().reason == Some(Reason::Analysing));
    assert!(
        story.message().contains("The guard does not compare here"),
        "{}",
        story.message()
    );
    story.ends(Phase::Failed, Reason::WorseThanPrimary, V1);
    assert_eq!(names(&story), ["match", "50%"]);
}

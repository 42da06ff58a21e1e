//! A Deployment that is released in place, under either admission policy.

use serde_json::{Value, json};
use serin::api::{Phase, Reason, Verb};
use serin::sim::{Release, Role, Write};
use serin::workload::Strategy;
use serin::workload::held::Enforcement::{self, Mutating, Validating};

use crate::room::OUTCOMES;
use crate::story::{Story, V1, V2, V3, secs};
use crate::world::Flaw;

fn held(enforcement: Enforcement, mut spec: Value, replicas: u32, strategy: Strategy) -> Story {
    spec["inPlace"] = true.into();
    let mut story = Story::new(&spec, replicas, strategy);
    story.sim.change().held.as_mut().unwrap().enforcement = enforcement;
    story.settled()
}

fn both(spec: Value) -> [Story; 2] {
    [Mutating, Validating].map(|it| held(it, spec.clone(), 3, Strategy::default()))
}

/// The template is the user's, and the Deployment is paused only where that holds something back.
#[track_caller]
fn assert_rests(story: &Story, template: Release, replicas: u32) {
    let cluster = story.sim.cluster();
    let (held, primary) = (
        cluster.held.as_ref().unwrap(),
        cluster.primary.as_ref().unwrap(),
    );
    let target = cluster.target.as_ref().unwrap();
    assert_eq!(
        (target.release, target.canary_release(), primary.replicas),
        (template, None, replicas)
    );
    assert_eq!(
        held.paused,
        held.enforcement == Validating || primary.release != template
    );
    assert!(
        held.selected_hash.is_none() && held.sets.iter().all(|set| !set.is_aside),
        "{held:?}"
    );
}

#[test]
fn a_deletion_at_any_moment_gives_the_deployment_its_replicas_back() {
    for spec in [
        json!({ "onUnschedulable": "borrow" }),
        json!({ "onUnschedulable": "replace" }),
        json!({ "provider": "replicas" }),
    ] {
        for turns in 0.. {
            let mut story = held(Mutating, spec.clone(), 3, Strategy::default());
            story.sim.change().room = 3;
            story.push(V2);
            let until = story.sim.now() + secs(3600);
            if !(0..turns).all(|_| story.turn(until)) {
                break;
            }
            story.sim.change().canary.deleting = true;
            story.settle();
            let cluster = story.sim.cluster();
            assert!(cluster.canary.is_gone());
            let replicas = cluster.primary.as_ref().unwrap().replicas;
            assert_eq!(replicas, 3, "{spec} after {turns} turns");
        }
    }
}

#[test]
fn a_canary_that_is_made_again_keeps_the_pods_that_the_last_one_left_apart() {
    let mut story = held(Mutating, json!({}), 3, Strategy::default());
    story.push(V2);
    story.run_to_weight(20);
    story.sim.change().gateway.is_down = true;
    story.sim.change().canary.deleting = true;
    story.settle();
    assert!(story.message().starts_with("Both sides"));
    story.sim.create_canary();
    story.auditor.canary_was_recreated();
    story.turns.clear();
    story.run_for(secs(5));
    let mut writes = story.turns.iter().flat_map(|turn| &turn.writes);
    assert!(writes.all(|write| *write != Write::Selector(None)));
    story.sim.change().gateway.is_down = false;
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn every_outcome_with_every_strategy_and_on_a_full_cluster() {
    let cases = [
        (json!({}), Strategy::default(), u32::MAX),
        (json!({}), Strategy::RECREATE, u32::MAX),
        (
            json!({ "provider": "replicas" }),
            Strategy::default(),
            u32::MAX,
        ),
        (
            json!({ "onUnschedulable": "borrow" }),
            Strategy::default(),
            3,
        ),
        (
            json!({ "onUnschedulable": "replace" }),
            Strategy::default(),
            3,
        ),
    ];
    for (spec, strategy, room) in cases {
        for (flaw, phase, reason, release) in OUTCOMES {
            for enforcement in [Mutating, Validating] {
                println!("{spec} {strategy:?} {flaw:?} {enforcement:?}");
                let mut story = held(enforcement, spec.clone(), 3, strategy.clone());
                story.sim.change().room = room;
                story.sim.world.flaws.extend(flaw.map(|flaw| (V2, flaw)));
                story.push(V2);
                story.ends(phase, reason, release);
                assert_rests(&story, V2, 3);
            }
        }
    }
}

#[test]
fn force_takes_the_room_of_the_only_pod() {
    let mut story = held(Mutating, json!({}), 1, Strategy::default());
    story.sim.change().room = 1;
    story.push(V2);
    story.run_to(Phase::Progressing);
    assert!(story.command(Verb::Force).accepted);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_rests(&story, V2, 1);
}

#[test]
fn an_undone_template_stays_held_also_through_a_scale_to_zero() {
    for mut story in both(json!({})) {
        story.push(V2);
        story.settle();
        assert!(story.command(Verb::Undo).accepted);
        for replicas in [3, 0, 4] {
            story.scale(Role::Primary, replicas);
            story.settle();
        }
        story.ends(Phase::Succeeded, Reason::Undone, V1);
        assert_rests(&story, V2, 4);
    }
}

#[test]
fn a_push_in_mid_promotion_waits_its_turn_or_is_refused() {
    let [mut mutating, mut validating] = both(json!({}));
    for story in [&mut mutating, &mut validating] {
        story.sim.world.flaws.insert((V3, Flaw::Errors));
        story.push(V2);
        story.run_until(|story| {
            story
                .sim
                .cluster()
                .primary
                .iter()
                .flat_map(|it| &it.pods)
                .any(|pod| pod.release == V2)
        });
        story.push(V3);
    }
    mutating.ends(Phase::Failed, Reason::ChecksFailed, V2);
    assert_rests(&mutating, V3, 3);
    validating.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_rests(&validating, V2, 3);
}

#[test]
fn new_config_is_no_release_but_lets_a_failed_template_try_again() {
    for mut story in both(json!({})) {
        let change_config = |story: &mut Story| {
            story.sim.change().held.as_mut().unwrap().config += 1;
            story.auditor.config_changed();
            story.settle();
        };
        change_config(&mut story);
        assert_eq!(story.status().history, []);
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.push(V2);
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
        story.sim.world.flaws.clear();
        change_config(&mut story);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
    }
}

#[test]
fn an_app_without_replicas_is_released_and_gets_none() {
    for enforcement in [Mutating, Validating] {
        let mut story = held(enforcement, json!({}), 0, Strategy::RECREATE);
        story.push(V2);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_rests(&story, V2, 0);
    }
}

#[test]
fn a_deployment_that_is_made_again_is_named_as_unchecked_and_held_again() {
    for mut story in both(json!({})) {
        story.push(V2);
        story.run_to_weight(20);
        story.sim.change().recreate_held();
        story.auditor.held_was_recreated();
        story.ends(Phase::Initialized, Reason::RunsUnchecked, V2);
        assert!(story.sim.cluster().held.as_ref().unwrap().is_marked);
        assert_rests(&story, V2, 3);
    }
}

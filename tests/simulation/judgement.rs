//! Outages, comparisons, the guard's signals, the watch after a promotion, and fast rollbacks.

mod outages;
mod signals;
mod watch;

use serde_json::{Value, json};
use serin::api::{CheckOutcome, Outcome, Phase, Reason, Verb};
use serin::plan::HookKind;

use crate::fleet::policy;
use crate::story::*;
use crate::world::{Flaw, Reply};

/// Pushes `V2`, which has these flaws.
pub fn pushed(analysis: Value, flaws: &[Flaw]) -> Story {
    let mut story = Story::initialized(json!({ "analysis": analysis }));
    story
        .sim
        .world
        .flaws
        .extend(flaws.iter().map(|flaw| (V2, *flaw)));
    story.push(V2);
    story
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{text}");
}

fn with_metric(mut changes: Value, more: Value) -> Value {
    json_patch::merge(&mut changes, &more);
    json!({ "metrics": [metric(changes)] })
}

#[test]
fn a_canary_that_stays_worse_than_the_primary_fails_within_its_fixed_limit() {
    pushed(with_metric(of_both_sides(), json!({})), &[Flaw::Stalls]).ends(
        Phase::Succeeded,
        Reason::Promoted,
        V2,
    );
    let mut story = pushed(with_metric(compared(), json!({})), &[Flaw::Stalls]);
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert_says(
        story.message(),
        "the canary has 0.5 and the primary 0, which allows 0.1, and it has been worse for 20s",
    );
    assert_eq!(story.status().checks[0].trend.len(), 4);
    assert_eq!(story.weights(), [0, 20, 0]);
}

#[test]
fn one_bad_reading_of_a_comparison_holds_the_step_and_fails_nothing() {
    let mut analysis = with_metric(compared(), json!({}));
    analysis["threshold"] = 1.into();
    let mut story = pushed(analysis, &[Flaw::Stalls]);
    story.run_until(|story| story.status().reason == Some(Reason::WaitingForEvidence));
    assert_eq!(story.status().checks[0].outcome, CheckOutcome::Suspect);
    story.sim.world.flaws.clear();
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_step_that_leaves_the_primary_nothing_compares_nothing() {
    let mut analysis = with_metric(compared(), json!({}));
    analysis["stepWeights"] = json!([100]);
    pushed(analysis, &[Flaw::Stalls]).ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_metric_that_only_reports_says_so_once_and_changes_nothing() {
    let mut story = pushed(
        with_metric(json!({}), json!({ "mode": "report" })),
        &[Flaw::Errors],
    );
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.told(Reason::MetricReport).len(), 1);
    assert_eq!(story.status().checks[0].outcome, CheckOutcome::Reported);
}

#[test]
fn a_metric_in_mode_hold_waits_for_a_person_in_each_step_where_it_fails() {
    let held = || {
        pushed(
            with_metric(json!({}), json!({ "mode": "hold" })),
            &[Flaw::Errors],
        )
    };
    let mut story = held();
    story.run_for(secs(60));
    assert_eq!(
        story.status().waiting.as_ref().unwrap().subject,
        "approval/metric/errors"
    );
    assert!(story.command(Verb::Approve).accepted);
    story.run_to_weight(40);
    story.run_for(secs(60));
    story.sim.world.flaws.clear();
    story.run_for(secs(60));
    assert_eq!(
        (story.status().reason, story.status().failed_checks),
        (Some(Reason::WaitingForGate), 0)
    );
    assert!(story.command(Verb::Approve).accepted);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    held().ends(Phase::Failed, Reason::GateTimedOut, V1);
}

#[test]
fn a_return_to_a_promoted_revision_skips_steps_gates_and_a_freeze_and_the_one_it_left_does_not() {
    let gate = hook(HookKind::ConfirmRollout, json!({ "deadline": "1h" }));
    let mut story = pushed(json!({ "fastRollback": true, "webhooks": [gate] }), &[]);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    story
        .sim
        .world
        .hooks
        .insert(HookKind::ConfirmRollout, Reply::No);
    story.set_policies(Ok(vec![policy(
        "freeze",
        json!({ "freezes": [{ "reason": "incident" }] }),
    )]));
    story.turns.clear();
    story.push(V1);
    story.ends(Phase::Succeeded, Reason::Promoted, V1);
    let past = story.last_rollout();
    assert!(past.end.since(past.start) < secs(15), "{past:?}");
    assert_eq!(story.weights(), [0]);

    story.push(V2);
    story.run_for(secs(60));
    assert_eq!(story.status().reason, Some(Reason::WaitingForGate));
}

#[test]
fn a_revision_that_failed_or_was_undone_is_analysed_again() {
    let mut story = pushed(json!({ "fastRollback": true }), &[]);
    story.settle();
    story.command(Verb::Undo);
    story.settle();
    story.sim.world.flaws.insert((V3, Flaw::Errors));
    for release in [V3, V2, V3] {
        story.push(release);
        story.settle();
    }
    assert_eq!(story.told(Reason::FastRollback).len(), 0);
    assert_eq!(story.last_rollout().outcome, Outcome::Failed);
}

//! The deadline of a whole rollout, its expected end, and a bound that falls.

use serde_json::{Value, json};
use serin::api::{Command, Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::rollout::Bound;
use serin::time::Timestamp;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, V3, hook, metric, plan, secs, with_hooks};
use crate::world::Reply;

fn gated(deadline: &str) -> Value {
    let mut spec = with_hooks(
        [HookKind::ConfirmRollout, HookKind::ConfirmPromotion]
            .map(|kind| hook(kind, json!({ "deadline": "1h" }))),
    );
    spec["rolloutDeadline"] = deadline.into();
    spec
}

fn deadline(story: &Story) -> Option<Timestamp> {
    story.status().rollout.as_ref()?.deadline
}

#[test]
fn the_deadline_counts_from_progressing_and_says_where_the_time_went() {
    for crashes in [false, true] {
        let mut story = Story::initialized(gated("5m"));
        story.sim.crash_after_every_write = crashes;
        story.sim.world.hooks.extend(
            [HookKind::ConfirmRollout, HookKind::ConfirmPromotion].map(|kind| (kind, Reply::No)),
        );
        story.push(V2);
        story.run_for(secs(600));
        assert_eq!(
            (story.status().phase, deadline(&story)),
            (Some(Phase::Waiting), None)
        );
        story.command(Verb::Approve);
        let began = story.sim.now();
        story.run_for(secs(100));
        story.crash(secs(100));
        story.ends(Phase::Failed, Reason::DeadlineExceeded, V1);
        let verdict = story.last_rollout();
        assert_eq!(verdict.end, began + secs(300));
        let expected = "rolloutDeadline of 5m. It spent 4m37s at gates, 20s in intervals and checks, 3s waiting for pods. It was waiting for the confirm-promotion gate";
        assert!(verdict.message.contains(expected), "{}", verdict.message);
    }
}

#[test]
fn extend_pause_and_an_edit_move_the_deadline() {
    let mut story = Story::initialized(gated("5m")).at_closed_gate();
    let first = deadline(&story).unwrap();
    let extend = Command {
        by: Some("1m".into()),
        ..Command::next(Verb::Extend, story.status())
    };
    assert!(
        story
            .send(&extend)
            .message
            .contains("and the rolloutDeadline by 1m")
    );
    story.command(Verb::Pause);
    story.run_for(secs(1000));
    assert_eq!(
        (deadline(&story), story.status().expected_end),
        (None, None)
    );
    story.command(Verb::Resume);
    assert_eq!(deadline(&story), Some(first + secs(1060)));
    story.edit(&gated("3m"));
    story.ends(Phase::Failed, Reason::DeadlineExceeded, V1);
    assert_eq!(story.last_rollout().end, first + secs(940));
}

#[test]
fn a_written_promotion_finishes_after_the_deadline_and_within_the_bound() {
    let spec = json!({ "rolloutDeadline": "30s" });
    let mut story = Story::initialized(spec.clone());
    let pushed = story.sim.now();
    story.push(V2);
    story.run_to_weight(20);
    let bound = Bound::of(&plan(&spec).unwrap()).total();
    assert_eq!(story.status().ends_by, Some(pushed + bound));
    assert!(bound < Bound::of(&plan(&json!({})).unwrap()).total() / 3);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert!(story.last_rollout().end > pushed + secs(30));
}

#[test]
fn a_deadline_under_the_best_case_is_refused() {
    let error = plan(&json!({ "rolloutDeadline": "29s" }))
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("spec.rolloutDeadline: 29s is less than the 30s"),
        "{error}"
    );
    assert!(plan(&json!({ "rolloutDeadline": "29s", "skipAnalysis": true })).is_ok());
}

#[test]
fn a_repeated_good_release_ends_when_it_was_expected_to_and_its_bound_falls() {
    let longer = |mut spec: Value| {
        spec["analysis"]["interval"] = "25s".into();
        spec
    };

    for (spec, strategy) in [
        (json!({}), Strategy::default()),
        (json!({}), Strategy::RECREATE),
        (json!({ "skipAnalysis": true }), Strategy::default()),
        (
            json!({ "analysis": { "stepWeightPromotion": 10 } }),
            Strategy::default(),
        ),
        (
            json!({ "analysis": { "stepWeights": null, "iterations": 3 } }),
            Strategy::default(),
        ),
        (
            with_hooks([
                hook(HookKind::PreRollout, json!({})),
                hook(HookKind::Rollout, json!({})),
            ]),
            Strategy::default(),
        ),
    ] {
        let mut story = Story::new(&spec, 4, strategy).settled();
        story.sim.world.startup = secs(17);
        story.push(V2);
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        for (release, spec) in [(V3, spec.clone()), (V2, longer(spec.clone()))] {
            story.edit(&spec);
            story.run_for(secs(600));
            story.turns.clear();
            story.push(release);
            story.ends(Phase::Succeeded, Reason::Promoted, release);
            let past = story.last_rollout();
            let tolerance = past.end.since(past.start) / 10;
            for expected in story
                .course(|status| status.expected_end)
                .into_iter()
                .flatten()
            {
                let error = expected.since(past.end).max(past.end.since(expected));
                assert!(error <= tolerance, "{spec}: {expected}, but {past:?}");
            }
            let bounds =
                Vec::from_iter(story.course(|status| status.ends_by).into_iter().flatten());
            assert!(
                bounds.len() > 1 && bounds.is_sorted_by(|a, b| a > b),
                "{spec}: {bounds:?}"
            );
        }
    }
}

#[test]
fn a_gate_and_an_earlier_rollouts_window_put_the_expected_end_off() {
    let mut spec = gated("1h");
    spec["analysis"]["metrics"] = json!([metric(json!({ "interval": "2m" }))]);
    let mut story = Story::initialized(spec).at_closed_gate();
    story.run_for(secs(500));
    story.command(Verb::Approve);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);

    story.sim.world.hooks.clear();
    story.push(V3);
    story.run_to_weight(20);
    let expected = story.status().expected_end.unwrap();
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
    let end = story.last_rollout().end;
    assert!(end.since(story.last_rollout().start) > secs(120));
    assert!(
        expected.since(end).max(end.since(expected)) < secs(5),
        "{expected}, but {end}"
    );
}

#[test]
fn a_change_of_wording_alone_is_stored_late() {
    let gate = hook(HookKind::ConfirmPromotion, json!({}));
    let mut story = Story::initialized(with_hooks([gate])).at_closed_gate();
    let reached = story.sim.now();
    story.run_until(|story| story.message().contains("HTTP 403"));
    assert_eq!(story.sim.now().since(reached).as_millis(), 300);
}

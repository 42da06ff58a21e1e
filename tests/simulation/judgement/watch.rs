//! `analysis.afterPromotion`.

use serde_json::{Value, json};
use serin::api::{Phase, Reason, Verb, WatchOutcome};

use super::{assert_says, pushed};
use crate::story::*;
use crate::world::{Backend, Flaw};

fn by_metric(on_failure: &str) -> Value {
    json!({ "afterPromotion": { "duration": "10m", "onFailure": on_failure } })
}

fn by_guard() -> Value {
    json!({ "afterPromotion": { "duration": "10m" }, "metrics": [], "guard": {} })
}

fn watched(mut story: Story) -> Story {
    story.run_to(Phase::Succeeded);
    assert_eq!(story.status().reason, Some(Reason::Watching));
    story
}

fn outcomes(story: &Story) -> Vec<Option<WatchOutcome>> {
    story
        .status()
        .history
        .iter()
        .map(|past| past.watch)
        .collect()
}

#[test]
fn a_good_release_is_watched_until_the_stored_end_across_a_crash_and_a_pause_moves_that() {
    let mut story = watched(pushed(by_metric("undo"), &[]));
    let end = story.status().watch.clone().unwrap().until.unwrap();
    assert_eq!(end, story.sim.now() + secs(600));
    story.crash(secs(100));
    story.run_for(secs(200));
    story.command(Verb::Pause);
    story.run_for(secs(1000));
    story.command(Verb::Resume);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.sim.now(), end + secs(1000));
    assert_eq!(outcomes(&story), [Some(WatchOutcome::Passed)]);
}

#[test]
fn a_fault_after_the_promotion_is_undone_once_by_a_metric_or_by_the_guard() {
    for (analysis, words) in [
        (
            by_metric("undo"),
            "50 is above the maximum of 1, in 3 of the 3",
        ),
        (by_guard(), "the primary fails 20"),
    ] {
        for crashes in [false, true] {
            let mut story = watched(pushed(analysis.clone(), &[]));
            story.sim.crash_after_every_write = crashes;
            story.run_for(secs(100));
            story.sim.world.flaws.insert((V2, Flaw::ErrorsAsPrimary));
            story.ends(Phase::Failed, Reason::FailedAfterPromotion, V1);
            assert_says(story.message(), words);
            assert!(!story.message().contains("may not be at fault"));
            assert_eq!(outcomes(&story), [None, Some(WatchOutcome::Failed)]);
        }
    }
}

#[test]
fn pods_that_crash_after_the_promotion_are_undone() {
    let mut story = watched(pushed(by_metric("undo"), &[]));
    story.kill_primary();
    story.ends(Phase::Failed, Reason::FailedAfterPromotion, V1);
    assert_says(story.message(), "no ready pod");
}

#[test]
fn an_old_revision_that_fails_in_the_same_way_clears_the_release() {
    for analysis in [by_metric("undo"), by_guard()] {
        let mut story = watched(pushed(analysis, &[]));
        story.sim.world.outage = Some(story.sim.now());
        story.ends(Phase::Failed, Reason::FailedAfterPromotion, V1);
        assert_says(story.message(), "so the release may not be at fault");
    }
}

#[test]
fn alert_leaves_the_release_in_place_and_no_later_watch_goes_back_to_it() {
    let mut story = pushed(by_metric("alert"), &[Flaw::ErrorsAsPrimary]);
    story.ends(Phase::Failed, Reason::FailedAfterPromotion, V2);
    story.edit(&json!({ "analysis": by_metric("undo") }));
    story.sim.world.flaws = [(V3, Flaw::ErrorsAsPrimary)].into();
    story.push(V3);
    story.ends(Phase::Failed, Reason::FailedAfterPromotion, V3);
    assert_says(story.told(Reason::RolloutStarted)[1], "will only alert");
}

#[test]
fn neither_missing_data_nor_a_check_that_failed_before_the_release_undoes_it() {
    for backend in [Backend::Empty, Backend::Down] {
        let mut analysis = by_metric("undo");
        analysis["metrics"] = json!([metric(json!({ "onNoData": "fail" }))]);
        let mut story = watched(pushed(analysis, &[Flaw::ErrorsAsPrimary]));
        story.sim.world.backend = backend;
        story.ends(Phase::Succeeded, Reason::Promoted, V2);
        assert_eq!(outcomes(&story), [Some(WatchOutcome::NoData)]);
    }
    let mut story = pushed(by_metric("undo"), &[Flaw::ErrorsAsPrimary]);
    story.sim.world.flaws.insert((V1, Flaw::ErrorsAsPrimary));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
}

#[test]
fn a_push_ends_the_watch() {
    let mut story = watched(pushed(by_metric("undo"), &[]));
    story.push(V3);
    story.ends(Phase::Succeeded, Reason::Promoted, V3);
    assert_eq!(
        outcomes(&story),
        [Some(WatchOutcome::Passed), Some(WatchOutcome::Interrupted)]
    );
}

#[test]
fn a_stateful_set_is_told_before_its_rollout_that_a_failure_only_alerts() {
    let target = json!({ "apiVersion": "apps/v1", "kind": "StatefulSet", "name": "shop" });
    let changes = json!({ "targetRef": target, "analysis": by_metric("undo") });
    assert!(
        plan(&changes)
            .unwrap()
            .warnings
            .iter()
            .any(|it| it.contains("onFailure"))
    );
    let mut story = Story::new(&changes, 4, Default::default()).settled();
    story.sim.world.flaws.insert((V2, Flaw::ErrorsAsPrimary));
    story.push(V2);
    story.ends(Phase::Failed, Reason::FailedAfterPromotion, V2);
    assert_says(story.told(Reason::RolloutStarted)[0], "will only alert");
}

//! What `serin wait` makes of the statuses that follow its refresh.

use serde_json::json;
use serin::api::{Phase, Reason, Verb};
use serin::internals::view::{self, Progress, Style};
use serin::internals::view::{Awaited, AwaitedImages, Fate, Verdict};
use serin::sim::Release;
use serin::workload::Strategy;

use crate::screens::stored;
use crate::snapshots::assert_snapshot;
use crate::story::{Story, V1, V2, V3, secs};
use crate::world::Flaw;

fn refresh(story: &mut Story) -> Awaited {
    let before = story.status().refresh.clone();
    let token = format!("{}-{:?}", story.turns.len(), story.sim.now());
    story.sim.change().canary.refresh(&token);
    story.run_until(|story| story.status().refresh != before);
    let revision = story.status().refresh.clone().unwrap().revision;
    Awaited::new(revision.unwrap(), &stored(story))
}

fn verdict(story: &mut Story, awaited: &Awaited) -> Verdict {
    story.run_until(|story| awaited.verdict(&stored(story)).is_some());
    awaited.verdict(&stored(story)).unwrap()
}

/// The verdict, which must be ready at the refresh.
#[track_caller]
fn standing(story: &mut Story) -> (Fate, Reason) {
    let verdict = refresh(story).verdict(&stored(story)).unwrap();
    (verdict.outcome, verdict.reason.unwrap())
}

/// Pushes with the controller's watches behind, and the verdict must not be ready at the refresh.
#[track_caller]
fn release(story: &mut Story, release: Release) -> Awaited {
    story.sim.stall_watches(secs(1));
    story.push(release);
    let awaited = refresh(story);
    assert_eq!(awaited.revision, release.revision().id.to_string());
    assert_eq!(awaited.verdict(&stored(story)), None);
    awaited
}

#[test]
fn each_release_gets_its_own_verdict_and_keeps_it() {
    let mut story = Story::initialized(json!({}));
    assert_eq!(standing(&mut story).0, Fate::Promoted);
    story.sim.world.flaws.insert((V3, Flaw::Errors));
    let mut log = String::new();
    for (pushed, end) in [
        (V2, (Fate::Promoted, Reason::Promoted)),
        (V3, (Fate::Failed, Reason::ChecksFailed)),
    ] {
        let awaited = release(&mut story, pushed);
        let mut progress = Progress::new(story.sim.now());
        log += "$ serin wait shop\n";
        while awaited.verdict(&stored(&story)).is_none() {
            let now = story.sim.now();
            log += &progress.news(&stored(&story), &awaited.revision, now, Style::PLAIN);
            story.turn(story.sim.next_event().unwrap());
        }
        log += &view::verdict("prod/shop", &verdict(&mut story, &awaited), Style::PLAIN);
        assert_eq!(standing(&mut story), end);
    }
    assert_snapshot("wait", &log);
}

#[test]
fn a_revision_that_comes_again_does_not_get_its_old_verdict() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.settle();
    story.push(V1);
    assert_eq!(standing(&mut story).0, Fate::Promoted);
    story.sim.world.flaws.clear();
    let awaited = release(&mut story, V2);
    story.command(Verb::Abort);
    story.command(Verb::Retry);
    let retried = refresh(&mut story);
    assert_eq!(verdict(&mut story, &retried).outcome, Fate::Promoted);
    // As for a pipeline whose watch was down all that time.
    assert_eq!(verdict(&mut story, &awaited).reason, Some(Reason::Aborted));
}

#[test]
fn the_promotion_of_the_release_before_is_not_this_ones() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V3, Flaw::Crashes));
    story.push(V2);
    story.run_to(Phase::Promoting);
    let awaited = release(&mut story, V3);
    assert_eq!(verdict(&mut story, &awaited).outcome, Fate::Failed);
    assert_eq!(story.status().history[1].reason, Reason::Promoted);
}

#[test]
fn a_revision_is_superseded_whether_or_not_it_had_started() {
    for (is_paused, next) in [(false, V3), (false, V1), (true, V3), (true, V1)] {
        let mut story = Story::initialized(json!({}));
        is_paused.then(|| story.command(Verb::Pause));
        let awaited = release(&mut story, V2);
        story.run_for(secs(5));
        story.push(next);
        is_paused.then(|| story.command(Verb::Resume));
        assert_eq!(verdict(&mut story, &awaited).outcome, Fate::Superseded);
    }
}

#[test]
fn an_undone_revision_and_an_invalid_spec_are_failures() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.settle();
    story.command(Verb::Undo);
    let awaited = refresh(&mut story);
    assert_eq!(verdict(&mut story, &awaited).outcome, Fate::Failed);
    assert_eq!(standing(&mut story), (Fate::Failed, Reason::Undone));
    story.edit(&json!({ "analysis": { "interval": "1ms" } }));
    story.push(V3);
    assert_eq!(standing(&mut story), (Fate::Failed, Reason::InvalidSpec));
}

#[test]
fn a_first_release_ends_with_its_initialization() {
    let mut story = Story::new(&json!({}), 2, Strategy::default());
    story.sim.world.flaws.insert((V1, Flaw::CrashesAsPrimary));
    let awaited = refresh(&mut story);
    let reason = verdict(&mut story, &awaited).reason;
    assert_eq!(reason, Some(Reason::InitializationTimedOut));
    let awaited = release(&mut story, V2);
    assert_eq!(verdict(&mut story, &awaited).outcome, Fate::Promoted);
    assert_eq!(story.status().phase, Some(Phase::Initialized));
}

#[test]
fn a_promoted_revision_whose_primary_is_down_is_no_success() {
    let mut story = Story::initialized(json!({}));
    let awaited = release(&mut story, V2);
    story.settle();
    let back = story.sim.now() + secs(30);
    (story.sim.change().primary.as_mut().unwrap()).break_pods(Some(back));
    story.run_for(secs(5));
    assert_eq!(standing(&mut story), (Fate::Failed, Reason::WaitingForPods));
    let late = awaited.verdict(&stored(&story)).unwrap();
    assert!(late.message.contains("no ready pod"), "{late:?}");
    story.settle();
    assert_eq!(standing(&mut story).0, Fate::Promoted);
}

#[test]
fn a_release_whose_config_cannot_be_read_has_its_verdict_all_the_same() {
    let mut story = Story::initialized(json!({}));
    assert!(Awaited::without_revision(&stored(&story)).is_none());
    story.sim.world.flaws.insert((V2, Flaw::Crashes));
    story.push(V2);
    story.run_for(secs(5));
    story.sim.change().config_is_unreadable = true;
    story.run_for(secs(1));
    let awaited = Awaited::without_revision(&stored(&story)).unwrap();
    assert_eq!(verdict(&mut story, &awaited).outcome, Fate::Failed);
    let again = Awaited::without_revision(&stored(&story)).unwrap();
    assert_eq!(verdict(&mut story, &again).outcome, Fate::Failed);
}

fn for_image(story: &mut Story, release: Release) -> AwaitedImages {
    refresh(story);
    AwaitedImages::new(release.images(), &stored(story))
}

/// The first verdict before everything has come to rest.
fn outcome(story: &mut Story, awaited: &mut AwaitedImages) -> Option<Fate> {
    loop {
        if let Some(verdict) = awaited.verdict(&stored(story)) {
            return Some(verdict.outcome);
        }
        story.turn(story.sim.next_event()?);
    }
}

#[test]
fn an_image_is_awaited_through_the_release_before_and_its_own_change_of_config() {
    let mut story = Story::initialized(json!({}));
    let mut awaited = for_image(&mut story, V3);
    story.push(V2);
    assert_eq!(outcome(&mut story, &mut awaited), None);
    let absence = awaited.absence(&stored(&story));
    assert!(
        absence.ends_with("not have app:3. It has app:2."),
        "{absence}"
    );

    story.push(V3);
    story.run_to_weight(20);
    assert_eq!(awaited.verdict(&stored(&story)), None);
    let configured = Release { config: 2, ..V3 };
    story.push(configured);
    assert_eq!(outcome(&mut story, &mut awaited), Some(Fate::Promoted));
    assert_eq!(
        story.last_rollout().revision,
        configured.revision().id.to_string()
    );
}

#[test]
fn an_image_that_comes_again_does_not_get_its_old_verdict() {
    let mut story = Story::initialized(json!({}));
    for release in [V2, V3] {
        story.push(release);
        story.settle();
    }
    let mut awaited = for_image(&mut story, V2);
    assert_eq!(outcome(&mut story, &mut awaited), None);
    let absence = awaited.absence(&stored(&story));
    assert!(absence.contains("Rollout 1 had it"), "{absence}");
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    assert_eq!(outcome(&mut story, &mut awaited), Some(Fate::Failed));

    // A pipeline that starts late finds what stands.
    for (release, expected) in [(V2, Fate::Failed), (V3, Fate::Promoted)] {
        let mut late = for_image(&mut story, release);
        assert_eq!(outcome(&mut story, &mut late), Some(expected));
    }
}

#[test]
fn an_image_that_is_replaced_is_superseded_even_if_no_status_with_it_was_seen() {
    for is_seen in [true, false] {
        let mut story = Story::initialized(json!({}));
        let mut awaited = for_image(&mut story, V2);
        story.push(V2);
        story.run_to_weight(20);
        is_seen.then(|| assert_eq!(awaited.verdict(&stored(&story)), None));
        story.push(V3);
        story.run_for(secs(1));
        assert_eq!(outcome(&mut story, &mut awaited), Some(Fate::Superseded));
    }
}

//! Telling a controller that has died from one that is busy.

use serde_json::json;
use serin::api::Verb;
use serin::internals::view::{self, Invocation, Silence, Style, Urgency};
use serin::plan::HookKind;

use crate::screens::stored;
use crate::story::{Story, V2, hook, secs, with_hooks};
use crate::world::Reply;

fn silence(story: &Story) -> Option<Silence> {
    view::silence(&stored(story), story.sim.now())
}

/// A controller that keeps running writes again before its status would count as silent.
pub fn assert_never_looked_silent(story: &Story) {
    for decision in story.turns.iter().map(|turn| &turn.decision) {
        let rollout = decision.status.rollout.as_ref();
        if let Some(due) = rollout.and_then(|rollout| rollout.next.max(rollout.heartbeat)) {
            let wakes = decision.wake_at.is_some_and(|at| at <= due + secs(15));
            assert!(wakes, "{decision:#?}");
        }
    }
}

fn stopped_at_20(changes: serde_json::Value) -> Story {
    let mut story = Story::initialized(changes);
    story.push(V2);
    story.run_to_weight(20);
    story.run_for(secs(1));
    story.crash(secs(300));
    story
}

#[test]
fn a_missed_check_shows_within_30_seconds_and_no_longer_once_the_controller_is_back() {
    let mut story = stopped_at_20(json!({}));
    let due = story.status().rollout.as_ref().unwrap().next.unwrap();
    story.run_for((due + secs(30)).since(story.sim.now()));
    let told = silence(&story).unwrap();
    assert!(told.is_split && told.lasted == secs(30), "{told:?}");
    let (canary, now) = (stored(&story), story.sim.now());
    assert_eq!(Urgency::of(&canary, now), Urgency::Broken);
    let list = view::list(&[canary], None, now, Style::PLAIN).replace('\n', " ");
    for part in [
        "ControllerSilent",
        "is split",
        "`serin status shop -n prod`",
    ] {
        assert!(list.contains(part), "{list}");
    }
    let remedies = told.remedies(&Invocation::new("serin", [("--context", "eu")]));
    for command in remedies.iter().map(|remedy| &remedy.command) {
        let count = |part| command.matches(part).count();
        assert_eq!(count("kubectl "), count(" --context eu"), "{command}");
    }
    assert_eq!(remedies.len(), 2);

    assert!(story.turn(story.sim.now() + secs(300)));
    assert_eq!(silence(&story), None);
}

#[test]
fn a_slow_hook_and_a_pause_are_no_silence_but_dying_during_the_hook_is() {
    let slow = hook(HookKind::Rollout, json!({ "timeout": "5m" }));
    let mut story = Story::initialized(with_hooks([slow]));
    (story.sim.world.hooks).insert(HookKind::Rollout, Reply::SlowYes(200));
    story.push(V2);
    for second in 0..400 {
        story.run_for(secs(1));
        assert_eq!(silence(&story), None, "after {second}s");
        match second {
            250 => drop(story.command(Verb::Pause)),
            350 => drop(story.command(Verb::Resume)),
            _ => {}
        }
    }
    story.crash(secs(300));
    story.run_for(secs(30));
    assert!(silence(&story).unwrap().is_split);
}

#[test]
fn no_traffic_is_sent_to_a_primary_that_was_down_and_copies_are_left_alone() {
    let mut story = stopped_at_20(json!({}));
    story.run_for(secs(60));
    let mut canary = stored(&story);
    canary.status.primary.as_mut().unwrap().ready = 0;
    let (invocation, now) = (Invocation::new("serin", []), story.sim.now());
    let told = view::silence(&canary, now).unwrap();
    assert!(told.is_split && told.remedies(&invocation).is_empty());

    let mut story = Story::initialized(json!({ "analysis": { "mirror": true } }));
    story.push(V2);
    story.run_for(secs(5));
    story.crash(secs(300));
    story.run_for(secs(60));
    let told = silence(&story).unwrap();
    assert!(told.traffic.contains("copies") && told.remedies(&invocation).is_empty());
}

//! What the person on call is shown and offered, for the statuses that the state machine writes.

use serde_json::json;
use serin::api::{Phase, Reason, Verb};
use serin::internals::view::stats::{self, Stats};
use serin::internals::view::{self, Awaited, Category, Fate, Invocation, Rank, Style};
use serin::plan::HookKind;
use serin::sim::Release;

use crate::fleet::policy;
use crate::screens::stored;
use crate::snapshots::assert_snapshot;
use crate::story::{Story, V1, V2, V3, hook, secs, with_hooks};
use crate::world::{Backend, Flaw};

fn screen(story: &Story) -> String {
    let style = Style {
        width: 200,
        ..Style::PLAIN
    };
    view::status(
        &stored(story),
        story.sim.now(),
        &Invocation::new("serin", []),
        style,
    )
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text}");
}

fn rolling(changes: serde_json::Value, flaw: Option<Flaw>) -> Story {
    let mut story = Story::initialized(changes);
    story.sim.world.flaws.extend(flaw.map(|flaw| (V2, flaw)));
    story.push(V2);
    story.run_until(|story| {
        story.status().reason == Some(Reason::Analysing)
            && story.status().rollout.as_ref().unwrap().step > 0
    });
    story
}

#[test]
fn a_list_is_ordered_by_harm_to_users_now() {
    let rank = |story: &Story| Rank::of(&stored(story), story.sim.now());
    let after = |verb| {
        let mut story = rolling(json!({}), None);
        story.command(verb);
        story.settle();
        story
    };
    let mut down = Story::initialized(json!({}));
    down.sim.change().primary.as_mut().unwrap().break_pods(None);
    down.run_for(secs(30));
    let mut bad = rolling(json!({}), Some(Flaw::Errors));
    bad.run_until(|story| story.status().failed_checks > 0);
    assert_has(
        &view::summary(&stored(&bad), bad.sim.now()),
        "The metric errors fails: 50 is above",
    );
    let mut silent = rolling(json!({}), None);
    silent.crash(secs(600));
    silent.run_for(secs(300));
    let stories = [
        down,
        bad,
        silent,
        after(Verb::Pause),
        after(Verb::Abort),
        rolling(json!({}), None),
        after(Verb::Promote),
    ];
    let ranks = stories.each_ref().map(rank);
    assert!(ranks.is_sorted_by(|one, next| one < next), "{ranks:#?}");
    assert_eq!(
        ranks
            .iter()
            .filter(|it| it.category == Category::Harm)
            .count(),
        3
    );
}

#[test]
fn skipped_steps_say_so_and_are_not_skipped_twice() {
    let mut story = rolling(json!({}), None);
    story.command(Verb::Promote);
    story.run_to(Phase::Promoting);
    assert_has(&screen(&story), "✓ 20%  – 40% (skipped)  ▶ promote");

    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to(Phase::Progressing);
    story.command(Verb::Promote);
    assert!(!view::offers(&stored(&story), story.sim.now()).contains(&Verb::Promote));
}

#[test]
fn a_step_that_is_held_up_leaves_the_later_ones_their_time() {
    let mut story = rolling(json!({ "analysis": { "interval": "2m" } }), None);
    story.sim.world.backend = Backend::Down;
    story.run_until(|story| story.status().reason == Some(Reason::WaitingForMetrics));
    story.run_for(secs(5));
    assert_has(&screen(&story), "to end at least 2m30s after this wait");
    assert!(story.status().rollout.as_ref().unwrap().seconds_after_step >= Some(120));
}

#[test]
fn a_confirmation_says_exactly_what_will_happen() {
    let consequence = |verb, story: &Story| view::consequence(verb, &stored(story));
    let staff = json!([{ "headers": { "x-staff": { "exact": "yes" } } }]);
    let mut story = rolling(
        json!({ "analysis": { "iterations": 3, "match": staff } }),
        None,
    );
    assert_has(
        &consequence(Verb::Pause, &story),
        "keeps the matching requests until",
    );
    story.command(Verb::Pause);
    assert_has(&consequence(Verb::Abort, &story), "the pause ends");
    story.command(Verb::Resume);
    story.settle();
    story.sim.world.flaws.insert((V3, Flaw::Errors));
    story.push(V3);
    story.ends(Phase::Failed, Reason::ChecksFailed, V2);
    assert_has(
        &consequence(Verb::Undo, &story),
        "app:3 has failed and is rolled back already, so this goes one further back. The primary goes from app:2 to app:1",
    );
}

#[test]
fn undo_takes_the_place_of_a_release_that_a_freeze_holds() {
    for is_in_place in [false, true] {
        for held in [V1, V3] {
            let mut story = Story::initialized(json!({ "inPlace": is_in_place }));
            story.push(V2);
            story.settle();
            story.set_policies(Ok(vec![policy("rules", json!({ "freezes": [{}] }))]));
            story.push(held);
            story.run_for(secs(60));
            assert!(view::offers(&stored(&story), story.sim.now()).contains(&Verb::Undo));
            assert_eq!(screen(&story).contains("serin undo"), held == V1);
            let awaited = Awaited::new(
                story.status().last_applied_spec.clone().unwrap(),
                &stored(&story),
            );
            assert!(story.command(Verb::Undo).accepted);
            story.ends(Phase::Succeeded, Reason::Undone, V1);
            let fate = if held == V1 {
                Fate::Promoted
            } else {
                Fate::Superseded
            };
            assert_eq!(awaited.verdict(&stored(&story)).unwrap().outcome, fate);
            assert_eq!(
                screen(&story).contains("Revert the change in Git"),
                held == V3
            );
            assert!(!screen(&story).contains("retry"));
        }
    }
}

#[test]
fn config_and_then_an_image_are_one_release() {
    let mut story = Story::initialized(json!({}));
    story.push(Release { config: 2, ..V1 });
    story.run_for(secs(1));
    assert_eq!(story.status().phase, Some(Phase::Waiting));
    story.crash(secs(0));
    let both = Release { config: 2, ..V2 };
    story.push(both);
    story.ends(Phase::Succeeded, Reason::Promoted, both);
    assert_eq!(
        (story.status().attempt, story.status().history.len()),
        (1, 1)
    );
    assert_eq!(story.told(Reason::RolloutStarted).len(), 1);
    assert!(story.told(Reason::StaleConfig).is_empty());

    // A refresh comes last, so there is nothing more to wait for.
    let asked = story.sim.now();
    story.push(Release { config: 3, ..V2 });
    story.sim.change().canary.refresh("a");
    story.settle();
    assert_eq!(story.last_rollout().start, asked);
}

#[test]
fn config_that_overtakes_a_promotion_does_not_wait() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to(Phase::Promoting);
    story.push(Release { config: 2, ..V2 });
    story.run_until(|story| !story.status().history.is_empty());
    assert_eq!(story.status().attempt, 2);
}

#[test]
fn stats_sum_up_what_happened() {
    let gate = hook(
        HookKind::ConfirmPromotion,
        json!({ "url": null, "deadline": "1h" }),
    );
    let mut story = Story::initialized(with_hooks([gate]));
    story.sim.change().gateway.delay = secs(2);
    story.sim.world.flaws.insert((V3, Flaw::Errors));
    story.push(V2);
    story.run_to(Phase::WaitingPromotion);
    story.run_for(secs(600));
    story.command(Verb::Approve);
    story.run_for(secs(86_400));
    story.push(V3);
    story.run_until(|story| story.status().failed_checks > 0);
    let first_failure = story.sim.now();
    story.run_to_weight(0);
    let harm = story.sim.now().since(first_failure).as_secs();
    story.settle();
    story.command(Verb::Undo);
    story.run_for(secs(3 * 86_400));

    let (canary, now) = (stored(&story), story.sim.now());
    let all = Stats::of([&canary], 7, now);
    assert_eq!(
        (all.releases.promoted, all.releases.failed, all.undos),
        (1, 1, 1)
    );
    assert_eq!(
        all.harm_to_withdrawal.as_ref().unwrap().median_seconds,
        harm
    );
    assert_eq!(all.seconds.gates, 600);
    assert_snapshot("stats", &stats::text(&all, Style::PLAIN));
    assert_eq!(Stats::of([&canary], 2, now).releases.total(), 0);
}

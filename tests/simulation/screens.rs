//! What the commands print for the statuses that the state machine really writes.

use serde_json::{Value, json};
use serin::api::{Command, Phase, Reason, Verb};
use serin::internals::StoredCanary;
use serin::internals::view::{self, Invocation, Rank, Style};
use serin::plan::HookKind;
use serin::sim::Release;

use crate::judgement::pushed;
use crate::snapshots::assert_snapshot;
use crate::story::{Story, V2, V3, compared, hook, metric, of_both_sides, secs, with_hooks};
use crate::world::{Backend, Flaw, Reply};

fn decoded(name: &str, status: Value) -> StoredCanary {
    let object = json!({ "metadata": { "name": name, "namespace": "prod" }, "status": status });
    let object: kube::api::DynamicObject = serde_json::from_value(object).unwrap();
    object.into()
}

pub fn stored(story: &Story) -> StoredCanary {
    decoded("shop", json!(story.status()))
}

fn screen(story: &Story, style: Style) -> String {
    let invocation = Invocation::new("serin", []);
    view::status(&stored(story), story.sim.now(), &invocation, style)
}

#[derive(Default)]
struct Album(String);

impl Album {
    fn add(&mut self, caption: &str, story: &Story) {
        self.0 += &format!("=== {caption}\n{}\n", screen(story, Style::PLAIN));
    }
}

fn at_gate() -> Story {
    let gate = hook(HookKind::ConfirmPromotion, json!({ "deadline": "2m" }));
    let mut story = Story::initialized(with_hooks([gate]));
    let hooks = &mut story.sim.world.hooks;
    hooks.insert(HookKind::ConfirmPromotion, Reply::No);
    story.push(V2);
    story.run_to(Phase::WaitingPromotion);
    story.run_for(secs(12));
    story
}

fn with_flaw(flaw: Flaw, seconds: u64) -> Story {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, flaw));
    story.push(V2);
    story.run_for(secs(seconds));
    story
}

#[test]
fn status_through_a_good_rollout_and_its_undo() {
    let mut album = Album::default();
    let mut story = Story::initialized(json!({}));
    album.add("at rest", &story);
    story.push(Release { config: 2, ..V2 });
    story.run_for(secs(1));
    album.add("starting", &story);
    story.run_to_weight(40);
    story.run_for(secs(4));
    album.add("analysing", &story);
    story.run_to(Phase::Promoting);
    album.add("promoting", &story);
    story.run_until(|story| story.status().reason == Some(Reason::Draining));
    album.add("draining", &story);
    story.settle();
    story.run_for(secs(7200));
    album.add("promoted", &story);
    story.command(Verb::Undo);
    album.add("undoing", &story);
    story.settle();
    album.add("undone", &story);
    assert_snapshot("status-good", &album.0);
}

#[test]
fn status_in_trouble() {
    let mut album = Album::default();
    let mut story = at_gate();
    album.add("at a gate", &story);
    story.command(Verb::Pause);
    album.add("paused", &story);
    story.command(Verb::Resume);
    story.crash(secs(600));
    story.run_for(secs(300));
    album.add("without a controller", &story);
    album.add("breaching", &with_flaw(Flaw::Errors, 15));
    album.add("rolled back", &with_flaw(Flaw::Errors, 600));
    album.add("crashing", &with_flaw(Flaw::Crashes, 20));

    let mut story = Story::new(&json!({}), 1, Default::default()).settled();
    story.sim.change().room = 1;
    story.push(V2);
    story.run_for(secs(5));
    album.add("without room", &story);
    story.command(Verb::Force);
    story.run_until(|story| story.status().primary.as_ref().unwrap().desired == 0);
    album.add("forced", &story);

    let many_steps = json!({ "analysis": { "stepWeights": null, "stepWeight": 2 } });
    let mut story = Story::initialized(many_steps);
    story.push(V2);
    story.run_to_weight(14);
    story.sim.world.backend = Backend::Down;
    story.run_for(secs(15));
    album.add("many steps, and no metrics backend", &story);
    story.edit(&json!({ "analysis": { "interval": "1ms" } }));
    story.settle();
    album.add("invalid", &story);
    assert_snapshot("status-trouble", &album.0);
}

#[test]
fn status_of_each_strategy() {
    let mut album = Album::default();
    let staff = json!([{ "headers": { "x-staff": { "exact": "yes" } } }]);
    for (caption, analysis) in [
        ("blue/green", json!({ "iterations": 3 })),
        ("A/B", json!({ "iterations": 3, "match": staff })),
        ("weights with match", json!({ "match": staff })),
        ("mirroring", json!({ "mirror": true })),
    ] {
        let mut story = Story::initialized(json!({ "analysis": analysis }));
        story.push(V2);
        story.run_for(secs(5));
        album.add(caption, &story);
    }
    assert_snapshot("status-strategies", &album.0);
}

#[test]
fn colour_changes_no_word_and_no_layout() {
    let story = at_gate();
    let style = Style {
        colour: true,
        ..Style::PLAIN
    };
    let coloured = screen(&story, style);
    let mut parts = coloured.split('\x1b');
    let first = parts.next().unwrap().to_owned();
    let plain = parts.fold(first, |text, part| text + part.split_once('m').unwrap().1);
    assert_ne!(plain, coloured);
    assert_eq!(plain, screen(&story, Style::PLAIN));
}

#[test]
fn a_suggested_command_goes_to_the_same_cluster() {
    let story = at_gate();
    let invocation = Invocation::new("kubectl serin", [("--context", "eu's $prod")]);
    let screen = view::status(&stored(&story), story.sim.now(), &invocation, Style::PLAIN);
    let command = r"kubectl serin approve shop -n prod --context 'eu'\''s $prod'";
    assert!(screen.contains(command), "{screen}");
}

#[test]
fn text_in_status_cannot_drive_the_terminal() {
    let story = at_gate();
    let hostile = json!(story.status())
        .to_string()
        .replace("app:2", r"\u001b[2J\u009b\r");
    let canary = decoded("shop", serde_json::from_str(&hostile).unwrap());
    let (now, invocation) = (story.sim.now(), Invocation::new("serin", []));
    let text = view::status(&canary, now, &invocation, Style::PLAIN)
        + &view::history(&canary, now, Style::PLAIN);
    assert!(text.contains("[2J") && !text.contains(['\x1b', '\u{9b}', '\r']));
}

#[test]
fn list_puts_trouble_first_and_makes_room_for_long_names() {
    let gated = at_gate();
    let of = |name, story: &Story| decoded(name, json!(story.status()));
    let mut rolling = Story::initialized(json!({}));
    let resting = of("accounts", &rolling);
    rolling.push(V2);
    rolling.run_to_weight(20);
    let mut canaries = [
        resting,
        of("billing", &rolling),
        of("cart", &gated),
        of("search", &with_flaw(Flaw::Errors, 30)),
        decoded("unseen", Value::Null),
        decoded("newer", json!({ "attempt": "of another type" })),
    ];
    let now = gated.sim.now();
    canaries.sort_by_key(|canary| Rank::of(canary, now));
    let mut text = view::list(&canaries, Some("prod"), now, Style::PLAIN) + "\n";
    canaries[2].name = "search-suggestions-backend".into();
    text += &view::list(&canaries, None, now, Style::PLAIN);
    assert_snapshot("list", &text);
}

#[test]
fn each_command_has_its_answer_and_its_place_in_history() {
    let mut story = at_gate();
    let mut answers = view::downtime(&stored(&story), Style::PLAIN) + "y\n";
    let mut send = |story: &mut Story, action| {
        let command = Command {
            by: (action == Verb::Extend).then(|| "30m".into()),
            ..Command::next(action, story.status())
        };
        let answer = view::accepted("prod/shop", &story.send(&command), Style::PLAIN);
        answers += &format!("$ serin {action} shop\n{answer}");
    };
    use Verb::{Abort, Approve, Extend, Force, Pause, Promote, Resume, Retry, Undo};
    for action in [Force, Extend, Pause, Resume, Abort, Retry] {
        send(&mut story, action);
    }
    story.run_to(Phase::WaitingPromotion);
    send(&mut story, Approve);
    story.settle();
    send(&mut story, Undo);
    story.settle();
    story.push(V3);
    story.run_to_weight(20);
    story.push(Release { config: 2, ..V3 });
    story.run_for(secs(1));
    story.command(Approve);
    send(&mut story, Promote);
    assert_snapshot("commands", &answers);
    let history = view::history(&stored(&story), story.sim.now(), Style::PLAIN);
    assert_snapshot("history", &history);
}

#[test]
fn status_puts_both_sides_and_the_evidence_next_to_each_other() {
    let (mut album, judged_by) = (Album::default(), crate::evidence::judged_by);
    let mut healthy = judged_by(json!({ "guard": {}, "minRequests": 500 }), None);
    healthy.run_for(secs(50));
    album.add("cleared", &healthy);
    let mut broken = judged_by(json!({ "guard": {} }), Some(Flaw::Errors));
    broken.run_for(secs(35));
    album.add("withdrawn", &broken);
    broken.run_for(secs(60));
    album.add("braked", &broken);
    broken.settle();
    album.add("rolled back", &broken);
    let mut quiet = judged_by(json!({ "guard": {}, "minRequests": 500 }), None);
    quiet.sim.world.load.rate = 2.0;
    quiet.run_for(secs(70));
    album.add("quiet", &quiet);
    assert_snapshot("evidence", &album.0);
}

#[test]
fn status_shows_signals_comparisons_outages_and_the_watch() {
    let mut album = Album::default();
    let signals = json!({ "logs": "enforce", "memory": "report" });
    let analysis = json!({ "interval": "1m", "metrics": [metric(compared())], "guard": signals });
    let mut noisy = pushed(analysis, &[Flaw::Exception]);
    noisy.settle();
    album.add("rolled back by a signal", &noisy);
    let mut sick = pushed(json!({ "metrics": [metric(of_both_sides())] }), &[]);
    sick.run_to_weight(20);
    sick.sim.world.outage = Some(sick.sim.now());
    sick.run_for(secs(45));
    album.add("both sides fail", &sick);
    let mut watched = pushed(json!({ "afterPromotion": { "duration": "10m" } }), &[]);
    watched.run_to(Phase::Succeeded);
    watched.run_for(secs(100));
    album.add("watched", &watched);
    watched.sim.world.flaws.insert((V2, Flaw::ErrorsAsPrimary));
    watched.settle();
    album.add("undone by the watch", &watched);
    assert_snapshot("judgement", &album.0);
}

//! The record of each rollout, and its report.

use serde_json::{Value, json};
use serin::api::{
    CheckOutcome, Command, GateOutcome, Outcome, Phase, Reason, RecordPart, RecordSource,
    RolloutRecord, StepKind, Verb,
};
use serin::internals::view::{self, records};
use serin::plan::HookKind;
use serin::sim::Release;

use crate::screens::stored;
use crate::snapshots::assert_unwrapped_snapshot;
use crate::story::{Story, V2, V3, hook, secs, with_hooks};
use crate::world::{Flaw, Reply};

/// As `serin report` finds it.
fn record(story: &Story, number: u32) -> RolloutRecord {
    records::find(&stored(story), story.sim.records(), Some(number)).unwrap()
}

/// Of every rollout that status lists, newest first.
fn all_records(story: &Story) -> Vec<RolloutRecord> {
    let canary = stored(story);
    (records::numbers(&canary).map(|number| record(story, number))).collect()
}

/// Each step's kind and weight, with how many values it has.
fn steps(record: &RolloutRecord) -> Vec<(StepKind, u8, usize)> {
    let steps = record.steps.iter().map(|step| {
        let values = step.checks.iter().map(|series| series.values.len());
        (step.kind, step.weight, values.sum())
    });
    steps.collect()
}

/// Whatever has happened, each record agrees with status, and its steps follow each other.
pub fn assert_well_formed(story: &Story) {
    for record in all_records(story) {
        let mut history = story.status().history.iter();
        let past = history.find(|past| past.attempt == record.number);
        let end = record.end.as_ref().map(|end| end.at);
        assert_eq!(end, past.map(|past| past.end), "{record:#?}");
        for pair in record.steps.windows(2) {
            let is_in_order = pair[0].start <= pair[1].start && pair[0].end == Some(pair[1].start);
            assert!(is_in_order, "{record:#?}");
        }
        assert!(
            record.steps.last().is_none_or(|last| last.end == end),
            "{record:#?}"
        );
        let open = record.gates.iter().filter(|gate| gate.left.is_none());
        assert!(open.count() <= usize::from(end.is_none()), "{record:#?}");
    }
}

fn gated(gate: Value) -> Story {
    Story::initialized(with_hooks([hook(HookKind::ConfirmPromotion, gate)])).at_closed_gate()
}

#[test]
fn a_good_release_is_recorded_whole_in_few_writes_and_rest_costs_none() {
    let mut story = Story::initialized(json!({}));
    story.run_for(secs(3600));
    assert_eq!(story.sim.record_writes(), 0);
    story.push(V2);
    story.settle();
    let kept = story.sim.records()[0].clone();
    let expected = [
        (StepKind::Start, 0, 0),
        (StepKind::Analysis, 20, 1),
        (StepKind::Analysis, 40, 1),
        (StepKind::Promotion, 0, 0),
    ];
    assert_eq!(steps(&kept), expected);
    let past = story.last_rollout();
    let mut time = past.start;
    for step in &kept.steps {
        assert_eq!(step.start, time);
        time = step.end.unwrap();
    }
    assert_eq!(time, past.end);
    assert_eq!(kept, record(&story, 1));
    assert!(kept.gaps.is_empty() && kept.omitted.is_empty());
    let writes = story.sim.record_writes();
    assert!(writes <= 3, "{writes}");

    story.command(Verb::Pause);
    story.crash(secs(5));
    story.command(Verb::Resume);
    story.run_for(secs(3600));
    assert_eq!(story.sim.record_writes(), writes);
}

#[test]
fn reports_say_what_changed_what_was_measured_and_who_did_what() {
    let mut text = String::new();
    let mut add = |story: &Story, record: RolloutRecord| {
        text += &(view::report(&stored(story), &record) + "\n=====\n");
    };
    let mut story = gated(json!({}));
    story.run_for(secs(15));
    story.send(&Command {
        author: Some("ann@example.com".into()),
        reason: Some("checkout | is *down*, see #7\n\x1b[2J".into()),
        ..Command::next(Verb::Abort, story.status())
    });
    story.settle();
    add(&story, record(&story, 1));
    let history = view::history(&stored(&story), story.sim.now(), view::Style::PLAIN);
    assert!(history.contains("abort by ann@example.com"), "{history}");

    let crashing = Release { config: 2, ..V3 };
    story.sim.world.flaws.insert((crashing, Flaw::Crashes));
    story.push(crashing);
    story.settle();
    add(&story, record(&story, 2));

    let mut story = crate::evidence::judged_by(json!({ "guard": {} }), Some(Flaw::Errors));
    story.settle();
    add(&story, record(&story, 1));

    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.settle();
    add(&story, record(&story, 1));
    add(&story, records::find(&stored(&story), &[], None).unwrap());
    assert_unwrapped_snapshot("report", &text);
}

#[test]
fn each_gate_has_its_answers_and_the_way_it_was_left() {
    type Act = fn(&mut Story);
    let open: Act = |story| story.sim.world.hooks.clear();
    let cases: [(&str, Act, _); 6] = [
        ("rollback", open, GateOutcome::Opened),
        (
            "rollback",
            |it| drop(it.command(Verb::Approve)),
            GateOutcome::Approved,
        ),
        (
            "rollback",
            |it| drop(it.command(Verb::Promote)),
            GateOutcome::Skipped,
        ),
        (
            "rollback",
            |it| drop(it.command(Verb::Abort)),
            GateOutcome::Abandoned,
        ),
        ("rollback", |_| (), GateOutcome::Expired),
        ("proceed", |_| (), GateOutcome::Proceeded),
    ];
    for (on_deadline, act, expected) in cases {
        let mut story = gated(json!({ "deadline": "2m", "onDeadline": on_deadline }));
        story.run_for(secs(25));
        story.command(Verb::Pause);
        story.run_for(secs(25));
        story.command(Verb::Resume);
        (story.sim.world.hooks).insert(HookKind::ConfirmPromotion, Reply::Gone);
        story.run_for(secs(25));
        act(&mut story);
        story.settle();
        let [gate] = &story.sim.records()[0].gates[..] else {
            panic!("{:#?}", story.sim.records());
        };
        assert_eq!(gate.outcome, expected);
        let answers = Vec::from_iter(gate.answers.iter().map(|it| it.text.as_str()));
        assert_eq!(answers, ["HTTP 403: Forbidden", "connection refused"]);
        assert!(gate.left.unwrap().since(gate.reached) >= secs(75));
    }
}

#[test]
fn a_running_rollout_is_at_most_half_a_minute_behind_and_status_adds_the_latest() {
    let mut story = gated(json!({}));
    for _ in 0..20 {
        story.run_for(secs(7));
        let (kept, now) = (story.sim.records()[0].clone(), story.sim.now());
        assert!(now.since(kept.updated) <= secs(40) && kept.end.is_none());
        let shown = record(&story, 1);
        assert_eq!(shown.gates[0].outcome, GateOutcome::Waiting);
        assert_eq!(shown.checks, story.status().checks);
    }
    // Each round counts, also once twelve equal values have left status unchanged.
    story.command(Verb::Abort);
    let rounds = story.turns.iter().filter(|it| it.decision.has_read_metrics);
    assert_eq!(steps(&record(&story, 1))[2].2 + 1, rounds.count());
}

#[test]
fn iterations_are_steps_and_an_undo_is_a_rollout() {
    let mut story = Story::initialized(json!({ "analysis": { "iterations": 3 } }));
    story.push(V2);
    story.settle();
    let first = record(&story, 1);
    let iterations = Vec::from_iter(first.steps.iter().filter_map(|step| step.iteration));
    assert_eq!(iterations, [1, 2, 3], "{first:#?}");
    story.command(Verb::Undo);
    story.settle();
    let undo = record(&story, 2);
    assert_eq!(steps(&undo), [(StepKind::Promotion, 0, 0)]);
    assert_eq!(undo.diff[0].after.as_deref(), Some("app:1"));
    assert_eq!(undo.commands[0].action, Some(Verb::Undo));
}

#[test]
fn the_last_ten_are_kept_and_each_has_only_its_own_events() {
    let mut story = Story::initialized(json!({}));
    for template in 2..15 {
        story.push(Release { template, ..V2 });
        story.run_for(secs(20));
    }
    story.settle();
    assert_eq!(story.sim.records().len(), 10);
    let all = all_records(&story);
    assert!(all.iter().map(|it| it.number).eq((4..=13).rev()));
    for record in &all[1..] {
        assert_eq!(record.source, RecordSource::Recorded);
        assert_eq!(record.end.as_ref().unwrap().outcome, Outcome::Superseded);
        assert_eq!(record.events[0].reason, Reason::RolloutStarted);
        assert_eq!(record.events.last().unwrap().reason, Reason::Superseded);
        assert_eq!(record.diff[0].after.as_ref(), record.images.first());
    }
}

#[test]
fn a_restarted_controller_goes_on_with_the_record_and_says_what_it_may_lack() {
    let mut story = gated(json!({}));
    story.run_for(secs(35));
    let before = story.sim.records()[0].clone();
    story.crash(secs(5));
    story.run_for(secs(30));
    story.command(Verb::Approve);
    story.settle();
    let after = &story.sim.records()[0];
    assert_eq!(after.steps[..2], before.steps[..2]);
    assert!(after.events.starts_with(&before.events));
    assert_eq!((after.steps.len(), after.gates.len()), (4, 1));
    assert!(after.gaps[0].contains("restarted"), "{after:#?}");
}

#[test]
fn a_record_that_cannot_be_stored_still_gets_its_verdict_from_status() {
    let mut story = Story::initialized(json!({}));
    story.sim.world.flaws.insert((V2, Flaw::Errors));
    story.push(V2);
    story.run_to_weight(20);
    story.sim.crash_after_every_write = true;
    story.run_to(Phase::Failed);
    story.settle();
    assert_eq!(story.sim.records()[0].end, None);
    let shown = record(&story, 1);
    assert_eq!(shown.end.unwrap().reason, Reason::ChecksFailed);
    let last = shown.steps.last().unwrap();
    assert_eq!(last.end, Some(story.last_rollout().end));
    assert_eq!(shown.checks[0].outcome, CheckOutcome::Failed);
}

#[test]
fn hours_at_a_gate_stay_within_the_limit_and_keep_their_span() {
    let mut story = gated(json!({ "deadline": "3h" }));
    while story.status().rollout.is_some() {
        story.run_for(secs(3600));
        story.turns.clear();
    }
    let kept = &story.sim.records()[0];
    assert!(json!(kept).to_string().len() <= RolloutRecord::MAX_BYTES);
    let values = &kept.steps[2].checks[0].values;
    let rounds = values.len() + kept.omitted[&RecordPart::CheckValues] as usize;
    assert!(rounds.abs_diff(3 * 360) <= 2, "{rounds}");
    assert!(values[values.len() - 1].at.since(values[0].at) > secs(3 * 3600 - 30));
    assert!(story.sim.record_writes() < 70);
    let report = view::report(&stored(&story), kept);
    assert!(report.contains("check values were left out"), "{report}");
}

#[test]
fn a_step_that_an_edit_takes_off_the_list_keeps_its_identity() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.run_to_weight(20);
    story.edit(&json!({ "analysis": { "stepWeights": [10, 30] } }));
    story.run_for(secs(1));
    let id = story.status().rollout.as_ref().unwrap().step_id;
    assert_eq!(id.map(|id| id.weight), Some(20));
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    let steps = story.sim.records()[0].steps.iter();
    assert_eq!(
        steps.map(|step| step.weight).collect::<Vec<_>>(),
        [0, 20, 30, 0]
    );
}

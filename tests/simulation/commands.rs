//! What each command does, and that none acts twice.

use serde_json::json;
use serin::api::{Command, CommandAnswer, Phase, Reason, Verb};
use serin::plan::HookKind;
use serin::sim::{Release, Role};
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, V3, hook, secs, with_hooks};
use crate::world::{Flaw, Reply};

#[track_caller]
fn accepted(story: &mut Story, action: Verb) {
    let answer = story.command(action);
    assert!(answer.accepted, "{answer:?}");
}

#[track_caller]
fn assert_refused(answer: &CommandAnswer, why: &str) {
    assert!(
        !answer.accepted && answer.message.contains(why),
        "{answer:?}"
    );
}

fn with_manual_gate(kind: HookKind) -> Story {
    let gate = hook(kind, json!({ "url": null, "deadline": "2m" }));
    let mut story = Story::initialized(with_hooks([gate]));
    story.push(V2);
    reach_gate(&mut story);
    story
}

fn gate(story: &Story) -> Option<String> {
    Some(story.status().rollout.as_ref()?.gate.as_ref()?.id.clone())
}

fn reach_gate(story: &mut Story) -> String {
    story.run_until(|story| gate(story).is_some());
    gate(story).unwrap()
}

fn extension(story: &Story, by: &str) -> Command {
    Command {
        by: Some(by.into()),
        ..Command::next(Verb::Extend, story.status())
    }
}

#[test]
fn each_approval_opens_one_gate() {
    let mut story = with_manual_gate(HookKind::ConfirmTrafficIncrease);
    for weight in [0, 20, 40] {
        let id = format!("confirm-traffic-increase/hook@{weight}");
        assert_eq!(reach_gate(&mut story), id);
        accepted(&mut story, Verb::Approve);
    }
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.calls(HookKind::ConfirmTrafficIncrease).len(), 0);
}

#[test]
fn an_approval_that_is_applied_again_opens_no_later_gate_or_release() {
    let mut story = with_manual_gate(HookKind::ConfirmTrafficIncrease);
    let first = Command::next(Verb::Approve, story.status());
    assert!(story.send(&first).accepted);
    let second_gate = reach_gate(&mut story);
    // Enough to push the first answer out of status.
    for _ in 0..21 {
        story.command(Verb::Resume);
    }
    assert_refused(&story.send(&first), "serial is used up");
    let renumbered = |story: &Story| Command {
        serial: story.status().last_command_serial.unwrap() + 1,
        seen: None,
        ..first.clone()
    };
    assert_refused(&story.send(&renumbered(&story)), "but the rollout is at");
    assert_eq!(gate(&story), Some(second_gate));

    accepted(&mut story, Verb::Abort);
    accepted(&mut story, Verb::Retry);
    assert_eq!(Some(reach_gate(&mut story)), first.gate);
    assert_refused(&story.send(&renumbered(&story)), "this is attempt 2");
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
}

#[test]
fn no_command_rescues_a_gate_that_expired_during_downtime() {
    for action in [Verb::Approve, Verb::Extend, Verb::Promote] {
        let mut story = with_manual_gate(HookKind::ConfirmPromotion);
        story.crash(secs(121));
        let command = Command {
            by: Some("1h".into()),
            ..Command::next(action, story.status())
        };
        assert!(!story.send(&command).accepted, "{action}");
        story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    }
}

#[test]
fn extend_moves_the_deadline_and_the_bound_once_and_outlasts_an_edit() {
    let mut story = with_manual_gate(HookKind::ConfirmPromotion);
    let before = story.status().clone();
    assert_refused(&story.send(&extension(&story, "5min")), "`by`");
    let command = extension(&story, "30m");
    assert!(story.send(&command).accepted);
    story.command(Verb::Resume);
    story.send(&command);
    assert_eq!(
        story.status().ends_by,
        before.ends_by.map(|at| at + secs(1800))
    );
    let gate = json!({ "url": null, "deadline": "3m" });
    story.edit(&with_hooks([hook(HookKind::ConfirmPromotion, gate)]));
    story.ends(Phase::Failed, Reason::GateTimedOut, V1);
    assert_eq!(
        story.last_rollout().end,
        before.waiting.unwrap().deadline + secs(1860)
    );
}

#[test]
fn abort_rolls_back_from_every_phase_and_retry_starts_over() {
    use Phase::{Finalising, Progressing, Promoting, Waiting, WaitingPromotion};
    let gates = [HookKind::ConfirmRollout, HookKind::ConfirmPromotion];
    for strategy in [Strategy::default(), Strategy::RECREATE] {
        for phase in [
            Waiting,
            Progressing,
            WaitingPromotion,
            Promoting,
            Finalising,
        ] {
            let spec = with_hooks(gates.map(|kind| hook(kind, json!({ "timeout": "1m" }))));
            let mut story = Story::new(&spec, 2, strategy.clone()).settled();
            story
                .sim
                .world
                .hooks
                .extend(gates.map(|kind| (kind, Reply::SlowYes(2))));
            story.push(V2);
            story.run_to(phase);
            accepted(&mut story, Verb::Abort);
            assert_eq!(story.status().reason, Some(Reason::Aborted));
            story.ends(Phase::Failed, Reason::Aborted, V1);
            accepted(&mut story, Verb::Retry);
            assert_eq!(story.status().phase, Some(Waiting));
            story.ends(Phase::Succeeded, Reason::Promoted, V2);
            assert_refused(&story.command(Verb::Retry), "holds the promoted revision");
            assert_refused(&story.command(Verb::Abort), "No rollout");
        }
    }
}

#[test]
fn promote_skips_gates_and_checks_but_not_the_pods() {
    let mut story = with_manual_gate(HookKind::ConfirmRollout);
    accepted(&mut story, Verb::Promote);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert_eq!(story.weights(), [0]);

    story.sim.world.flaws.insert((V3, Flaw::Crashes));
    story.push(V3);
    reach_gate(&mut story);
    accepted(&mut story, Verb::Promote);
    story.ends(Phase::Failed, Reason::CanaryNotReady, V2);
}

#[test]
fn pause_stops_the_clocks_until_resume_or_abort() {
    let mut story = with_manual_gate(HookKind::ConfirmPromotion);
    let deadline = story.status().waiting.clone().unwrap().deadline;
    accepted(&mut story, Verb::Pause);
    story.run_for(secs(3600));
    assert_eq!(story.status().reason, Some(Reason::Paused));
    assert_refused(&story.command(Verb::Approve), "resume it first");
    accepted(&mut story, Verb::Resume);
    assert_eq!(
        story.status().waiting.clone().unwrap().deadline,
        deadline + secs(3600)
    );
    accepted(&mut story, Verb::Pause);
    accepted(&mut story, Verb::Abort);
    story.ends(Phase::Failed, Reason::Aborted, V1);
}

#[test]
fn undo_walks_back_with_the_config_and_leaves_the_target_alone() {
    let reconfigured = Release { config: 2, ..V2 };
    for strategy in [Strategy::default(), Strategy::RECREATE] {
        let mut story = Story::new(&json!({}), 2, strategy).settled();
        assert_refused(&story.command(Verb::Undo), "No revision");
        for release in [V2, reconfigured] {
            story.push(release);
            story.ends(Phase::Succeeded, Reason::Promoted, release);
        }
        assert_eq!(story.last_rollout().changes.configs, ["configmap/settings"]);
        story.turns.clear();
        for earlier in [V2, V1] {
            accepted(&mut story, Verb::Undo);
            story.ends(Phase::Succeeded, Reason::Undone, earlier);
        }
        assert!(
            story
                .turns
                .iter()
                .all(|turn| turn.observed.primary.is_serving())
        );
        assert_eq!(story.weights(), [0]);
        assert_eq!(story.last_rollout().changes.previous_images, ["app:2"]);
        assert!(
            story
                .status()
                .message
                .as_ref()
                .unwrap()
                .contains("shop-primary differs from shop")
        );
        assert_eq!(
            story.sim.change().deployment(Role::Canary).unwrap().release,
            reconfigured
        );
        assert_refused(&story.command(Verb::Undo), "No revision");
        story.push(V3);
        story.ends(Phase::Succeeded, Reason::Promoted, V3);
    }
}

#[test]
fn an_undo_whose_pods_crash_fails_by_its_deadline_and_is_restored() {
    let mut story = Story::initialized(json!({}));
    story.push(V2);
    story.settle();
    story.sim.world.flaws.insert((V1, Flaw::Crashes));
    accepted(&mut story, Verb::Undo);
    story.ends(Phase::Failed, Reason::PromotionFailed, V2);
}

#[test]
fn a_refresh_is_answered_from_a_fresh_read_together_with_its_rollout() {
    let mut story = Story::initialized(json!({}));
    story.sim.change().canary.refresh("a");
    story.sim.stall_watches(secs(60));
    story.push(V2);
    story.run_until(|story| story.status().refresh.is_some());
    let (status, revision) = (story.status(), V2.revision().id.to_string());
    assert_eq!(
        status.refresh.as_ref().unwrap().revision.as_ref(),
        Some(&revision)
    );
    assert_eq!(status.rollout.as_ref().unwrap().revision, revision);
}

/// As a sender does whose turn to write comes after another's.
fn send_late(story: &mut Story, command: &Command) -> CommandAnswer {
    let serial = Command::next(command.action, story.status()).serial;
    story.send(&Command {
        serial,
        ..command.clone()
    })
}

#[test]
fn a_command_does_not_act_once_its_sender_has_stopped_waiting() {
    for (downtime, acts) in [(14, true), (15, false)] {
        let mut story = with_manual_gate(HookKind::ConfirmPromotion);
        let approval = Command {
            expires: Some(story.sim.now() + secs(15)),
            ..Command::next(Verb::Approve, story.status())
        };
        story.crash(secs(downtime));
        let answer = story.send(&approval);
        if acts {
            story.ends(Phase::Succeeded, Reason::Promoted, V2);
        } else {
            assert_refused(&answer, "stopped waiting");
            story.ends(Phase::Failed, Reason::GateTimedOut, V1);
        }
    }
}

#[test]
fn a_command_is_refused_after_another_that_its_sender_did_not_see() {
    let mut story = with_manual_gate(HookKind::ConfirmPromotion);
    let second = extension(&story, "30m");
    story.send(&Command {
        author: Some("first".into()),
        ..second.clone()
    });
    assert_refused(&send_late(&mut story, &second), "first sent `extend`");

    accepted(&mut story, Verb::Pause);
    let resume = Command::next(Verb::Resume, story.status());
    accepted(&mut story, Verb::Resume);
    let reason = Some("do not resume".into());
    story.send(&Command {
        reason,
        ..Command::next(Verb::Pause, story.status())
    });
    assert_refused(&send_late(&mut story, &resume), "(\"do not resume\")");
    for _ in 0..20 {
        story.command(Verb::Pause);
    }
    assert_refused(&send_late(&mut story, &resume), "than status keeps");
    assert_eq!(story.status().reason, Some(Reason::Paused));

    let current = Command::next(Verb::Resume, story.status());
    assert!(!story.command(Verb::Pause).accepted);
    assert!(send_late(&mut story, &current).accepted);
    accepted(&mut story, Verb::Pause);
    let by_hand = Command {
        seen: None,
        ..resume
    };
    assert!(send_late(&mut story, &by_hand).accepted);
}

#[test]
fn nobody_promotes_past_a_failure_that_they_did_not_see() {
    let failing = || {
        let mut story = Story::initialized(json!({}));
        story.sim.world.flaws.insert((V2, Flaw::Errors));
        story.push(V2);
        story
    };
    let guarded = crate::evidence::judged_by(json!({ "guard": {} }), Some(Flaw::Errors));
    for (mut story, why) in [(failing(), "A check has failed"), (guarded, "look worse")] {
        story.run_until(|story| story.status().canary_weight > 0);
        let [promote, pause] =
            [Verb::Promote, Verb::Pause].map(|verb| Command::next(verb, story.status()));
        story.run_until(|story| Command::next(Verb::Promote, story.status()).seen != promote.seen);
        assert_refused(&send_late(&mut story, &promote), why);
        assert!(send_late(&mut story, &pause).accepted);
    }
}

#[test]
fn an_extension_for_one_gate_does_not_move_the_next() {
    let gate = hook(
        HookKind::ConfirmTrafficIncrease,
        json!({ "deadline": "2m" }),
    );
    let mut story = Story::initialized(with_hooks([gate]));
    story
        .sim
        .world
        .hooks
        .insert(HookKind::ConfirmTrafficIncrease, Reply::SlowYes(3));
    story.push(V2);
    reach_gate(&mut story);
    let late = extension(&story, "1h");
    story.run_to_weight(20);
    reach_gate(&mut story);
    assert_refused(&story.send(&late), "has left the gate");
}

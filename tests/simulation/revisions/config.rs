//! Config that changes while the target holds a revision that is not promoted.

use serde_json::json;
use serin::api::{CanaryStatus, Command, Outcome, Phase, Reason, Verb};
use serin::internals::view::{self, Invocation, Style};
use serin::internals::view::{Awaited, Fate};
use serin::internals::{Selector, Snapshot};
use serin::plan::HookKind;
use serin::rollout::Request;
use serin::sim::Release;

use crate::screens::stored;
use crate::story::{Story, V1, V2, V3, hook, secs};
use crate::world::{Flaw, Reply};

const SETTINGS: &str = "configmap/settings";

fn with(release: Release, config: u32) -> Release {
    Release { config, ..release }
}

fn story() -> Story {
    let alerts = [json!({ "name": "chat", "severity": "warn", "providerRef": { "name": "chat" } })];
    let hooks = [hook(HookKind::Rollback, json!({}))];
    Story::initialized(json!({ "analysis": { "alerts": alerts, "webhooks": hooks } }))
}

/// A person ends `release` in this way, and the primary runs `V1`.
fn declined(release: Release, reason: Reason) -> (Story, Phase) {
    let mut story = story();
    story.push(release);
    story.run_to_weight(20);
    let phase = match reason {
        Reason::Undone => {
            story.settle();
            story.command(Verb::Undo);
            Phase::Succeeded
        }
        Reason::Aborted => {
            story.command(Verb::Abort);
            Phase::Failed
        }
        _ => {
            story.sim.world.hooks.insert(HookKind::Rollback, Reply::Yes);
            Phase::Failed
        }
    };
    story.ends(phase, reason, V1);
    story.sim.world.hooks.clear();
    story.turns.clear();
    (story, phase)
}

/// `V2` has failed, and failed again with new config.
fn failed_twice() -> Story {
    let mut story = story();
    for release in [V2, with(V2, 2)] {
        story.sim.world.flaws.insert((release, Flaw::Errors));
        story.push(release);
        story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    }
    story
}

fn stale_alerts(story: &Story) -> Vec<&str> {
    let calls = story.turns.iter().flat_map(|turn| &turn.decision.calls);
    let remedy = ("Remedy", "serin reconfigure shop -n prod".to_owned());
    calls
        .filter_map(|call| match &call.request {
            Request::Alert(_, alert) if alert.fields.contains(&remedy) => Some(alert.text.as_str()),
            _ => None,
        })
        .collect()
}

#[track_caller]
fn reconfigure(story: &mut Story) {
    let answer = story.command(Verb::Reconfigure);
    assert!(answer.accepted, "{answer:?}");
}

#[test]
fn new_config_brings_back_no_template_that_a_person_turned_down() {
    for reason in [Reason::Undone, Reason::Aborted, Reason::RollbackRequested] {
        let (mut story, phase) = declined(V2, reason);
        story.push(with(V2, 2));
        story.ends(phase, reason, V1);
        assert!(story.message().contains("starts no rollout"));
        assert_eq!(story.status().stale_configs, [SETTINGS]);
        let awaited = Awaited::new(with(V2, 2).revision().id.to_string(), &stored(&story));
        let verdict = awaited.verdict(&stored(&story)).unwrap();
        assert_eq!(verdict.outcome, Fate::Failed);

        // More often than the history is long.
        for config in 3..15 {
            reconfigure(&mut story);
            story.ends(phase, reason, with(V1, config - 1));
            story.push(with(V2, config));
            story.settle();
        }
        assert_eq!(story.told(Reason::RolloutStarted), [""; 0]);
        assert_eq!(stale_alerts(&story).len(), 13);

        assert!(story.command(Verb::Retry).accepted);
        story.ends(Phase::Succeeded, Reason::Promoted, with(V2, 14));
        assert!(story.status().stale_configs.is_empty());
    }
}

#[test]
fn config_that_changes_in_the_midst_of_an_undo_or_abort_brings_nothing_back() {
    for delay in 0..12 {
        for (verb, phase, reason) in [
            (Verb::Undo, Phase::Succeeded, Reason::Undone),
            (Verb::Abort, Phase::Failed, Reason::Aborted),
        ] {
            let mut story = story();
            story.push(V2);
            match verb {
                Verb::Undo => story.settle(),
                _ => story.run_to_weight(20),
            }
            story.command(verb);
            story.run_for(secs(delay));
            story.push(with(V2, 2));
            story.ends(phase, reason, V1);
        }
    }
}

#[test]
fn another_template_or_a_fix_of_the_config_is_rolled_out_after_an_undo() {
    for (undone, next) in [
        (V2, with(V3, 2)),
        (V2, with(V1, 2)),
        (with(V1, 2), with(V1, 3)),
    ] {
        let (mut story, _) = declined(undone, Reason::Undone);
        story.push(next);
        story.ends(Phase::Succeeded, Reason::Promoted, next);
    }
}

#[test]
fn an_undo_holds_through_an_upgrade_and_a_restore() {
    let upgrade = |status: &mut CanaryStatus| {
        let state = status.state.as_mut().unwrap().as_object_mut().unwrap();
        state.remove("declined").unwrap();
    };
    let restore = |status: &mut CanaryStatus| *status = CanaryStatus::default();
    for change in [upgrade as fn(&mut CanaryStatus), restore] {
        let (mut story, phase) = declined(V2, Reason::Undone);
        change(&mut story.sim.change().canary.status);
        story.auditor = Default::default();
        story.crash(secs(1));
        story.push(with(V2, 2));
        story.ends(phase, Reason::Undone, V1);
    }
}

#[test]
fn config_may_be_the_fix_of_a_failed_release() {
    let mut story = failed_twice();
    story.push(with(V2, 3));
    story.ends(Phase::Succeeded, Reason::Promoted, with(V2, 3));
    assert!(story.status().stale_configs.is_empty());
}

#[test]
fn stale_config_is_named_once_and_one_command_renews_it() {
    for crashes in [false, true] {
        let mut story = failed_twice();
        assert_eq!(story.status().stale_configs, [SETTINGS]);
        assert!(story.message().contains(SETTINGS));
        let invocation = Invocation::new("serin", []);
        let screen = view::status(&stored(&story), story.sim.now(), &invocation, Style::PLAIN);
        assert!(
            screen.contains("serin reconfigure shop -n prod"),
            "{screen}"
        );
        story.crash(secs(1));
        story.command(Verb::Retry);
        story.settle();
        assert_eq!(story.told(Reason::StaleConfig).len(), 1);
        let alerts = stale_alerts(&story);
        assert!(matches!(alerts[..], [alert] if alert.contains(SETTINGS)));

        story.turns.clear();
        story.sim.crash_after_every_write = crashes;
        reconfigure(&mut story);
        // The release has still failed.
        story.ends(Phase::Failed, Reason::ChecksFailed, with(V1, 2));
        let last = story.last_rollout();
        assert_eq!(
            (last.outcome, last.reason),
            (Outcome::Succeeded, Reason::Reconfigured)
        );
        assert_eq!(last.changes.configs, [SETTINGS]);
        assert!(story.status().stale_configs.is_empty());
        assert_eq!(story.weights(), [0]);
        let mut primaries = story.turns.iter().map(|turn| &turn.observed.primary);
        assert!(primaries.all(|primary| primary.is_serving()));

        story.push(with(V1, 2));
        story.ends(Phase::Initialized, Reason::Reverted, with(V1, 2));
    }
}

#[test]
fn config_that_breaks_the_primary_is_taken_back() {
    let (mut story, _) = declined(V2, Reason::Aborted);
    story.sim.world.flaws.insert((with(V1, 2), Flaw::Crashes));
    story.push(with(V2, 2));
    story.settle();
    reconfigure(&mut story);
    story.ends(Phase::Failed, Reason::PromotionFailed, V1);
    assert_eq!(story.status().stale_configs, [SETTINGS]);
    story.push(with(V2, 3));
    story.ends(Phase::Failed, Reason::PromotionFailed, V1);
    assert_eq!(story.told(Reason::RolloutStarted), [""; 0]);
}

#[test]
fn new_config_can_be_aborted_and_undone() {
    let mut story = failed_twice();
    reconfigure(&mut story);
    story.run_for(secs(1));
    assert!(story.command(Verb::Abort).accepted);
    story.ends(Phase::Failed, Reason::Aborted, V1);
    reconfigure(&mut story);
    story.settle();
    assert!(story.command(Verb::Undo).accepted);
    story.ends(Phase::Succeeded, Reason::Undone, V1);
}

#[test]
fn a_config_map_that_failed_as_a_release_is_given_only_by_name() {
    let mut story = story();
    story.sim.world.flaws.insert((with(V1, 2), Flaw::Errors));
    story.push(with(V1, 2));
    story.ends(Phase::Failed, Reason::ChecksFailed, V1);
    assert!(story.status().stale_configs.is_empty());
    let answer = story.command(Verb::Reconfigure);
    assert!(answer.message.contains("name it with --only"), "{answer:?}");
    story.send(&Command {
        only: vec![SETTINGS.into()],
        ..Command::next(Verb::Reconfigure, story.status())
    });
    story.ends(Phase::Succeeded, Reason::Reconfigured, with(V1, 2));
}

#[test]
fn reconfigure_says_why_it_cannot_act() {
    let refusal = |story: &mut Story, only: &[&str]| {
        let answer = story.send(&Command {
            only: only.iter().map(|name| name.to_string()).collect(),
            ..Command::next(Verb::Reconfigure, story.status())
        });
        assert!(!answer.accepted, "{answer:?}");
        answer.message
    };
    let mut story = story();
    assert!(refusal(&mut story, &[]).contains("has the live config already"));
    story.push(with(V2, 2));
    story.run_to_weight(20);
    assert!(refusal(&mut story, &[]).contains("A rollout is running"));
    assert!(story.status().stale_configs.is_empty());

    let mut story = failed_twice();
    assert!(refusal(&mut story, &["secret/tls"]).contains("secret/tls has not changed"));
    story.sim.change().config_is_unreadable = true;
    assert!(refusal(&mut story, &[]).contains("cannot be read"));
    assert_eq!(story.status().stale_configs, [SETTINGS]);
}

#[test]
fn a_snapshot_that_was_made_from_the_primary_gets_the_new_copies_too() {
    let (old, new) = (V1.revision(), with(V1, 2).revision());
    let copy_of = |revision| Snapshot::copies("shop", revision).pop_first().unwrap().1;
    let uses = |name: &str| json!({ "volumes": [{ "configMap": { "name": name } }] });
    let selector = serde_json::from_value(json!({ "matchLabels": { "app": "shop" } })).unwrap();
    let selector = Selector::new(selector).unwrap();
    for (inherited, name) in [
        (false, copy_of(&old).as_str()),
        (true, "settings-primary"),
        (true, "settings"),
    ] {
        let snapshot = Snapshot {
            revision: old.clone(),
            selector: selector.clone(),
            template: serde_json::from_value(json!({ "spec": uses(name) })).unwrap(),
            verbatim: true,
            inherited,
        };
        let template = snapshot.reconfigured("shop", &new).template;
        assert_eq!(*template.spec(), uses(&copy_of(&new)));
        assert_eq!(template.revision().as_ref(), Some(&new.id));
    }
}

#[test]
fn a_reconfiguration_ends_although_the_snapshot_that_it_started_from_is_deleted() {
    let mut story = failed_twice();
    reconfigure(&mut story);
    let runs_it =
        |story: &Story| story.sim.cluster().primary.as_ref().unwrap().release == with(V1, 2);
    story.run_until(runs_it);
    story.sim.crash_after_every_write = true;
    story.sim.change().snapshots.clear();
    story.ends(Phase::Failed, Reason::ChecksFailed, with(V1, 2));
    assert_eq!(story.status().history[0].reason, Reason::Reconfigured);
}

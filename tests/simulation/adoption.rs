//! Objects of the user's that a Canary would harm.

use serde_json::json;
use serin::api::{Loss, LossReason, Phase, Reason};
use serin::sim::Write;
use serin::workload::Strategy;

use crate::story::{Story, V1, V2, secs};

fn loss(reason: LossReason) -> Loss {
    Loss::new("Service", "admin", reason, "it would lose something")
}

/// The app has run for a while before the controller first sees its Canary.
fn running(loss: Loss) -> Story {
    let mut story = Story::new(&json!({}), 2, Strategy::default());
    story.crash(secs(10));
    let cluster = story.sim.change();
    (cluster.losses, cluster.target_is_older) = (vec![loss], true);
    story
}

#[test]
fn a_loss_blocks_a_running_app_without_a_write_or_a_timer_until_it_is_mended() {
    for reason in [
        LossReason::LosesPods,
        LossReason::Overwritten,
        LossReason::Unusable,
    ] {
        let mut story = running(loss(reason));
        story.settle();
        story.crash(secs(86_400));
        story.settle();
        assert_eq!(
            (story.status().phase, story.status().reason),
            (Some(Phase::Initializing), Some(Reason::AdoptionBlocked))
        );
        assert_eq!(
            Vec::from_iter(story.turns.iter().flat_map(|turn| &turn.writes)),
            [&Write::Status]
        );
        assert_eq!(story.told(Reason::AdoptionBlocked).len(), 1);
        assert_eq!(
            story.message().contains("accept-loss"),
            reason != LossReason::Unusable
        );

        story.sim.change().losses.clear();
        story.ends(Phase::Initialized, Reason::Initialized, V1);
        assert_eq!(story.status().losses, []);
    }
}

#[test]
fn an_app_that_came_with_its_canary_is_only_warned_although_its_pods_get_ready_first() {
    let mut story = Story::new(&json!({}), 2, Strategy::default());
    story.sim.crash_after_every_write = true;
    story.sim.change().target_is_older = true;
    story.run_until(|story| story.status().phase.is_some());
    story.sim.change().losses = vec![loss(LossReason::LosesPods)];
    story.ends(Phase::Initialized, Reason::Initialized, V1);
    assert!(!story.status().losses[0].blocks);
    assert_eq!(story.told(Reason::LosesPods).len(), 1);
}

#[test]
fn a_loss_that_appears_later_stops_no_rollout() {
    let mut story = running(loss(LossReason::LosesPods));
    story.sim.change().losses.clear();
    story.settle();
    story.sim.change().losses = vec![loss(LossReason::LosesPods)];
    story.push(V2);
    story.ends(Phase::Succeeded, Reason::Promoted, V2);
    assert!(!story.status().losses[0].blocks);
}

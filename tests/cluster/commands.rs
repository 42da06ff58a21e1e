//! The commands that look and act.

use serin::api::COMMAND_ANNOTATION;

use crate::room::filling;
use crate::support::*;

/// A gate that only `serin approve` opens.
pub fn manual_gate() -> Value {
    with_hooks(&[json!({ "name": "human", "type": "confirm-promotion", "deadline": "10m" })])
}

async fn last_command(ns: &Namespace) -> Value {
    ns.get("Canary", "shop").await["metadata"]["annotations"][COMMAND_ANNOTATION].take()
}

#[tokio::test]
async fn a_gate_is_extended_paused_and_approved_and_the_approval_acts_once() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, manual_gate()).await;
    let mut screens = ns.serin("status shop --watch");
    screens.prints("Initialized").await;
    app.release(2).await;
    let first = app.at_gate("confirm-promotion").await;
    screens.prints("serin approve shop").await;
    let screen = ns.serin("status shop").succeeds().await;
    for part in [
        "app:1 → 2",
        "canary 50%",
        "confirm-promotion/human",
        "Ends by",
    ] {
        assert_mentions(&screen, part);
    }
    let list = ns.shell(&ns.folder(), "kubectl serin list -n $NAMESPACE");
    assert_mentions(&list.succeeds().await, "! shop WaitingPromotion 50%");

    let ends_by = app.status().ends_by.unwrap();
    ns.serin("extend shop --by 30m").succeeds().await;
    let status = ns.serin("status shop -o json").succeeds().await;
    let status = serde_json::from_str::<Value>(&status).unwrap()["status"].take();
    assert_eq!(
        status["waiting"]["deadline"],
        json!(first.deadline + seconds(1800))
    );
    assert_eq!(status["endsBy"], json!(ends_by + seconds(1800)));
    ns.serin("pause shop").succeeds().await;
    assert_mentions(&ns.serin("approve shop").exits(3).await, "is paused");
    ns.serin("resume shop").succeeds().await;
    ns.serin("approve shop").succeeds().await;
    let approval = last_command(&ns).await;
    app.ends(Reason::Promoted).await;
    screens.prints("Succeeded").await;
    assert_eq!(ns.get("Canary", "shop").await["metadata"]["generation"], 1);

    app.release(3).await;
    app.at_gate("confirm-promotion").await;
    ns.serin("extend shop --by 1m").succeeds().await;
    let again = json!({ "metadata": { "annotations": { COMMAND_ANNOTATION: approval } } });
    ns.patch("Canary", "shop", again).await;
    // Commands are taken in order, so this one finds the gate as the old approval left it.
    assert_mentions(
        &ns.serin("extend shop --by 1m").succeeds().await,
        "confirm-promotion/human",
    );
    let by_hand = documented("cli.md", "Without the command").replace("prod", "$NAMESPACE");
    ns.shell(&ns.folder(), &by_hand).succeeds().await;
    app.ends(Reason::Promoted).await;
}

#[tokio::test]
async fn a_release_is_aborted_retried_promoted_and_undone_without_a_failed_request() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, manual_gate()).await;
    let traffic = app.traffic().await;
    assert_mentions(
        &ns.serin("abort shop").exits(3).await,
        "No rollout is running",
    );
    app.release(2).await;
    app.weight(50).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    app.rests_on(1).await;

    ns.serin("retry shop").succeeds().await;
    ns.serin("promote shop").succeeds().await;
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;

    let target = ns.get("Deployment", "shop").await["spec"].take();
    ns.serin("undo shop").succeeds().await;
    app.ends(Reason::Undone).await;
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
    assert_eq!(ns.get("Deployment", "shop").await["spec"], target);
    let history = ns.serin("history shop").succeeds().await;
    for part in [
        "Undone",
        "app:2 → 1",
        "Aborted",
        "abort by admin:",
        "retry by admin:",
        "promote by admin:",
        "undo by admin:",
    ] {
        assert_mentions(&history, part);
    }
    let stats = ns.serin("stats").succeeds().await;
    assert_mentions(&stats, "1 promoted, 1 failed, 0 replaced; 1 undo");
    assert_mentions(&stats, "Aborted");
    assert_eq!(app.events(Reason::CommandAccepted).await.len(), 4);
    assert_eq!(app.events(Reason::CommandRefused).await.len(), 1);
}

#[tokio::test]
async fn force_asks_first() {
    let ns = Namespace::managed().await;
    let app = filling(&ns, 1, json!({})).await;
    app.release(2).await;
    app.problem(ProblemReason::Unschedulable).await;
    assert_mentions(
        &ns.serin("status shop").succeeds().await,
        "serin force shop",
    );
    assert_mentions(&ns.serin("force shop").exits(1).await, "DOWN");
    assert!(last_command(&ns).await.is_null());
    let yes = ns.shell(&ns.folder(), "echo y | serin force shop -n $NAMESPACE");
    yes.succeeds().await;
    app.ends(Reason::Promoted).await;
    app.rests_on(2).await;
}

#[tokio::test]
async fn rbac_decides_and_a_wrong_name_gets_one_line() {
    let ns = Namespace::managed().await;
    App::start(&ns, json!({})).await;
    ns.grant("viewer", "get,list,watch");
    ns.grant("on-call", "get,list,watch,patch");
    for command in ["status shop", "list", "history shop", "stats"] {
        ns.serin(&format!("{command} --as viewer")).succeeds().await;
    }
    assert_mentions(
        &ns.serin("pause shop --as viewer").exits(1).await,
        "cannot patch",
    );
    ns.serin("pause shop --as on-call").succeeds().await;
    assert_mentions(
        &ns.serin("status shop --as nobody").exits(1).await,
        "serin: not permitted",
    );
    let unknown = format!("serin: there is no Canary shpo in namespace {}", ns.name);
    assert_eq!(ns.serin("status shpo").exits(1).await, unknown);
}

mod alone {
    use super::*;

    #[tokio::test]
    async fn a_command_that_no_controller_answers_is_withdrawn() {
        let ns = Namespace::unmanaged().await;
        ns.serin("crds --apply").succeeds().await;
        App::canary(&ns, "shop", json!({})).await;
        assert_mentions(&ns.serin("list").succeeds().await, "NoController");
        let silence = ns.serin("pause shop --timeout 3s").exits(5).await;
        assert_mentions(
            &silence,
            "no controller answered in 3s; `pause` did not act",
        );
        assert!(last_command(&ns).await.is_null());
        let silence = ns.serin("wait shop --timeout 1s").exits(5).await;
        assert_mentions(&silence, "No controller answered");
    }
}

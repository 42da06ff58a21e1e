//! ConfigMaps and Secrets that the target uses.

mod replicas;

use serin::api::CanaryStatus;

use crate::support::*;

async fn primary_uses(app: &App<'_>, reference: &str) -> String {
    let name = container(&mut app.primary().await)["envFrom"][0][reference]["name"].take();
    name.as_str().unwrap().to_owned()
}

async fn a_change_is_rolled_out(kind: &str, reference: &str, field: &str) {
    let ns = Namespace::managed().await;
    ns.create(
        kind,
        "settings",
        json!({ field: { "CONFIG": "old-value" } }),
    )
    .await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let hooks = with_hooks(&[gate.hook("confirm-promotion")]);
    let app = App::start_from(&ns, configured("shop", reference), hooks).await;
    let first = primary_uses(&app, reference).await;
    assert!(first.starts_with("settings-primary-"), "{first}");
    assert_eq!(ns.get(kind, &first).await["immutable"], true);

    ns.patch(
        kind,
        "settings",
        json!({ field: { "CONFIG": "new-value" } }),
    )
    .await;
    app.at_gate("confirm-promotion").await;
    let traffic = app.traffic().await;
    let each_its_own =
        |answer: &Answer| answer.is_from_primary() == answer.body.ends_with("old-value");
    traffic
        .until("each side to have its own value", each_its_own)
        .await;
    assert!(
        traffic
            .answers()
            .iter()
            .any(|answer| answer.body.ends_with("new-value"))
    );

    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    assert_ne!(primary_uses(&app, reference).await, first);
    serves(&app, "new-value").await;
    let stored = kubectl(&format!(
        "get -n {} canaries,controllerrevisions,events -o json",
        ns.name
    ))
    .unwrap();
    // The second is the same value in base64.
    assert!(!stored.contains("new-value") && !stored.contains("bmV3LXZhbHVl"));
}

#[tokio::test]
async fn a_changed_config_map_is_rolled_out() {
    a_change_is_rolled_out("ConfigMap", "configMapRef", "data").await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_changed_secret_is_rolled_out() {
    a_change_is_rolled_out("Secret", "secretRef", "stringData").await;
}

#[tokio::test]
async fn a_secret_that_opts_out_is_shared_and_starts_no_rollout() {
    let ns = Namespace::managed().await;
    let metadata = json!({ "annotations": { "flagger.app/config-tracking": "disabled" } });
    let secret = json!({ "metadata": metadata, "stringData": { "CONFIG": "old" } });
    ns.create("Secret", "settings", secret).await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let hooks = with_hooks(&[gate.hook("confirm-promotion")]);
    let app = App::start_from(&ns, configured("shop", "secretRef"), hooks).await;
    assert_eq!(primary_uses(&app, "secretRef").await, "settings");

    // A tracked Secret would supersede this rollout.
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    ns.patch(
        "Secret",
        "settings",
        json!({ "stringData": { "CONFIG": "new" } }),
    )
    .await;
    gate.called(gate.calls().len() + 2).await;
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    assert_eq!(ns.list("Secret", "").await.len(), 1);
    serves(&app, "new").await;
}

#[tokio::test]
async fn of_two_canaries_that_share_one_the_failed_one_keeps_the_old_values() {
    let ns = Namespace::managed().await;
    ns.create(
        "ConfigMap",
        "settings",
        json!({ "data": { "CONFIG": "old" } }),
    )
    .await;
    let refusal = with_hooks(&[Endpoint::new(Reply::Refuse).await.hook("rollout")]);
    let (passes, fails) = tokio::join!(
        App::start_from(&ns, configured("passes", "configMapRef"), json!({})),
        App::start_from(&ns, configured("fails", "configMapRef"), refusal),
    );

    ns.patch(
        "ConfigMap",
        "settings",
        json!({ "data": { "CONFIG": "new" } }),
    )
    .await;
    passes.ends(Reason::Promoted).await;
    fails.ends(Reason::ChecksFailed).await;
    serves(&passes, "new").await;

    // Only a new pod reads its variables again, and the other Canary's copies go with that Canary.
    ns.delete("Canary", "passes").await;
    ns.until_gone("Deployment", "passes-primary").await;
    kubectl(&format!("delete pods -n {} -l app=fails-primary", ns.name)).unwrap();
    serves(&fails, "old").await;
}

#[tokio::test]
async fn revisions_share_a_copy_which_goes_with_the_last_of_them() {
    let ns = Namespace::managed().await;
    ns.create(
        "Secret",
        "settings",
        json!({ "stringData": { "CONFIG": "kept" } }),
    )
    .await;
    let check = Endpoint::new(Reply::Approve).await;
    let hooks = with_hooks(&[check.hook("pre-rollout")]);
    let app = App::start_from(&ns, configured("shop", "secretRef"), hooks).await;
    let copy = primary_uses(&app, "secretRef").await;

    app.release(2).await;
    app.ends(Reason::Promoted).await;
    assert_eq!(primary_uses(&app, "secretRef").await, copy);

    check.reply(Reply::Refuse);
    ns.patch(
        "Secret",
        "settings",
        json!({ "stringData": { "CONFIG": "refused" } }),
    )
    .await;
    app.ends(Reason::ChecksFailed).await;
    ns.patch(
        "Secret",
        "settings",
        json!({ "stringData": { "CONFIG": "kept" } }),
    )
    .await;
    app.initialized().await;
    let one_copy = async || ns.list("Secret", "").await.len() == 2;
    eventually("the failed revision's copy to go", one_copy).await;
    assert!(ns.get("Secret", &copy).await.is_object());
    serves(&app, "kept").await;
}

#[tokio::test]
async fn a_rotated_secret_reaches_the_primary_without_what_was_undone() {
    let ns = Namespace::managed().await;
    let secret = |value| json!({ "stringData": { "CONFIG": value } });
    let flags = |value| json!({ "data": { "FLAG": value } });
    ns.create("Secret", "settings", secret("first")).await;
    ns.create("ConfigMap", "flags", flags("off")).await;
    let mut target = configured("shop", "secretRef");
    let sources = container(&mut target)["envFrom"].as_array_mut().unwrap();
    sources.push(json!({ "configMapRef": { "name": "flags" } }));
    let app = App::start_from(&ns, target, json!({})).await;
    let flags_in_use = async || container(&mut app.primary().await)["envFrom"][1].take();
    let old_flags = flags_in_use().await;

    ns.patch("ConfigMap", "flags", flags("on")).await;
    app.ends(Reason::Promoted).await;
    ns.serin("undo shop").succeeds().await;
    app.ends(Reason::Undone).await;
    ns.patch("Secret", "settings", secret("second")).await;
    let is_stale = |s: &CanaryStatus| s.stale_configs == ["secret/settings"];
    let status = app.until("the stale Secret", is_stale).await;
    assert_eq!((status.attempt, status.reason), (2, Some(Reason::Undone)));
    app.event(Reason::StaleConfig).await;
    let screen = ns.serin("status shop").succeeds().await;
    assert_mentions(&screen, "serin reconfigure shop");

    ns.serin("reconfigure shop").succeeds().await;
    app.ends(Reason::Reconfigured).await;
    serves(&app, "second").await;
    assert_eq!(flags_in_use().await, old_flags);

    // The primary still needs a Secret that a failed release has stopped using.
    let broken = json!({ "image": "lab.invalid/app:missing", "envFrom": [] });
    app.release_pod(json!({}), broken).await;
    app.until("its rollout", |s| s.rollout.is_some()).await;
    ns.serin("abort shop").succeeds().await;
    app.ends(Reason::Aborted).await;
    ns.patch("Secret", "settings", secret("third")).await;
    let both = ["configmap/flags", "secret/settings"];
    app.until("both", |s| s.stale_configs == both).await;
    let only = "reconfigure shop --only secret/settings";
    ns.serin(only).succeeds().await;
    app.ends(Reason::Reconfigured).await;
    serves(&app, "third").await;
    assert_eq!(flags_in_use().await, old_flags);
    app.rests_on(1).await;
    assert_eq!(app.status().stale_configs, ["configmap/flags"]);
}

#[tokio::test]
async fn a_reason_of_a_newer_version_stops_no_command_and_is_kept() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let app = App::start(&ns, with_hooks(&[gate.hook("confirm-rollout")])).await;
    app.release(2).await;
    app.at_gate("confirm-rollout").await;
    app.release(3).await;
    app.ends(Reason::Superseded).await;
    let edits = ["reason", "outcome"].map(|field| {
        json!({ "op": "replace", "path": format!("/status/history/0/{field}"), "value": "Newer" })
    });
    let patch = "patch canary shop --subresource=status --type=json";
    ns.kubectl(&format!("{patch} -p {}", json!(edits))).unwrap();

    ns.serin("abort shop").succeeds().await;
    let earlier = ns.get("Canary", "shop").await["status"]["history"][1].take();
    assert_eq!([&earlier["reason"], &earlier["outcome"]], ["Newer"; 2]);
    assert_mentions(&ns.serin("history shop").succeeds().await, "Newer");
}

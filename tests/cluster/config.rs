//! ConfigMaps and Secrets that the target uses.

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

//! Steps that differ, from one RolloutTemplate, judged by what clients receive.

use futures::future::join_all;

use serin::api::RolloutStatus;

use crate::support::*;

const APPS: [&str; 3] = ["shop", "cart", "search"];

/// The manual's policy. A gate ends each step, so that the test has time to measure its share.
fn policy(smoke: &Endpoint, gate: &Endpoint) -> Value {
    let mut template: Value =
        serde_saphyr::from_str(&documented("steps.md", "Steps and templates")).unwrap();
    let analysis = &mut template["spec"]["analysis"];
    for step in analysis["steps"].as_array_mut().unwrap() {
        if step["duration"].is_string() {
            step["duration"] = "3s".into();
        }
        let mut checks = step["checks"].as_array().cloned().unwrap_or_default();
        checks.extend(step["approval"].is_null().then(|| "measured".into()));
        step["checks"] = checks.into();
    }
    let hooks = [
        smoke.hook_with("rollout", json!({ "name": "smoke" })),
        gate.hook_with("confirm-traffic-increase", json!({ "name": "measured" })),
    ];
    json!({ "spec": { "analysis": merged(analysis.take(), json!({ "interval": "1s", "metrics": [], "webhooks": hooks })) } })
}

async fn start<'a>(ns: &'a Namespace, name: &'a str) -> (App<'a>, Traffic) {
    let mut manifest = deployment(name);
    container(&mut manifest)["env"] =
        json!([{ "name": "VERSION", "value": "1" }, { "name": "IS_PRIMARY", "value": "true" }]);
    let traffic = serving(ns, manifest).await;
    let app = App::watch(ns, name).await;
    let spec = json!({
        "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": name },
        "inPlace": true,
        "routeRefs": [{ "kind": "HTTPRoute", "name": name }],
        "service": { "port": 80, "targetPort": 8080 },
        "analysis": { "templateRef": { "name": "standard" } },
    });
    ns.create("Canary", name, json!({ "spec": spec })).await;
    (app, traffic)
}

pub async fn at_end_of(app: &App<'_>, step: &str) {
    let is_there = |it: &RolloutStatus| it.step_name() == Some(step) && it.gate.is_some();
    app.until(step, |status| status.rollout.as_ref().is_some_and(is_there))
        .await;
}

async fn assert_staff_reach_canary(ns: &Namespace, name: &str) {
    let request = to_gateway(&host(ns, name)).header("x-staff", "yes");
    eventually("the gateway to follow", async || {
        send(&request).await.is_from(2)
    })
    .await;
    for _ in 0..20 {
        let answer = send(&request).await;
        assert!(answer.is_from(2), "{answer:?}");
    }
}

#[tokio::test]
async fn one_template_takes_three_services_through_a_policy_across_kills() {
    let ns = Namespace::unmanaged().await;
    let mut controller = Process::start(&ns, "").ready().await;
    let (smoke, gate) = (
        Endpoint::new(Reply::Approve).await,
        Endpoint::new(Reply::Refuse).await,
    );
    let apps = join_all(APPS.map(|name| start(&ns, name))).await;
    for (app, _) in &apps {
        let refused = app.reason(Reason::InvalidSpec).await.spec_error.unwrap();
        assert_eq!(refused.field, "spec.analysis.templateRef");
    }
    ns.create("RolloutTemplate", "standard", policy(&smoke, &gate))
        .await;
    for (app, _) in &apps {
        app.initialized().await;
        app.release_with(2, &[("IS_PRIMARY", "true")]).await;
    }
    ns.serin("check --cluster").succeeds().await;

    for (step, weight) in [
        ("staff", 0),
        ("1%", 1),
        ("sign-off", 10),
        ("25%", 25),
        ("50%", 50),
    ] {
        join_all(apps.iter().map(|(app, _)| at_end_of(app, step))).await;
        drop(controller);
        if weight == 1 {
            // The rollouts keep the template that they began with.
            ns.patch(
                "RolloutTemplate",
                "standard",
                json!({ "spec": { "analysis": { "steps": [{ "weight": 99 }] } } }),
            )
            .await;
        }
        controller = Process::start(&ns, "").ready().await;
        assert_eq!(smoke.calls().is_empty(), weight < 25);
        for (app, traffic) in &apps {
            if weight == 0 {
                assert_staff_reach_canary(&ns, &app.name).await;
                assert!(traffic.answers().iter().all(|it| it.is_from(1)));
            } else {
                traffic.settles_at_share(2, weight).await;
            }
        }
        assert_mentions(
            &ns.serin("status shop").succeeds().await,
            &format!("▶ {step}"),
        );
        for name in APPS {
            ns.serin(&format!("approve {name}")).succeeds().await;
        }
    }
    for (app, traffic) in &apps {
        app.ends(Reason::Promoted).await;
        app.at_rest().await;
        traffic.until("version 2", |it| it.is_from(2)).await;
        traffic.assert_none_failed();
    }
    assert!(
        smoke
            .calls()
            .iter()
            .all(|call| call.payload["step"] == "25%")
    );
    let has_steps = async || {
        ns.serin("report shop")
            .succeeds()
            .await
            .contains("| sign-off |")
    };
    eventually("the record to name the steps", has_steps).await;

    // At rest, neither an edit nor a deletion of the template is worth a write.
    let versions = async || {
        Vec::from_iter(
            ns.list("Canary", "")
                .await
                .into_iter()
                .map(|mut it| it["metadata"]["resourceVersion"].take()),
        )
    };
    let before = versions().await;
    ns.patch(
        "RolloutTemplate",
        "standard",
        json!({ "spec": { "analysis": { "threshold": 9 } } }),
    )
    .await;
    ns.delete("RolloutTemplate", "standard").await;
    tokio::time::sleep(seconds(3)).await;
    assert_eq!(versions().await, before);

    let (shop, traffic) = &apps[0];
    shop.release_with(3, &[("IS_PRIMARY", "true")]).await;
    assert_mentions(
        &shop.reason(Reason::InvalidSpec).await.message.unwrap(),
        "does not exist",
    );
    let quick =
        json!({ "spec": { "analysis": { "interval": "1s", "steps": [{ "weight": 50 }] } } });
    ns.create("RolloutTemplate", "standard", quick).await;
    shop.ends(Reason::Promoted).await;
    traffic.until("version 3", |it| it.is_from(3)).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn a_weight_falls_and_a_last_step_at_100_is_rolled_back_at_once() {
    let ns = Namespace::managed().await;
    let staff = json!([{ "headers": { "x-staff": { "exact": "yes" } } }]);
    let steps = json!([{ "weight": 50, "replicas": 2 }, { "name": "both", "weight": 20, "match": staff, "replicas": 1, "approval": {} }, { "weight": 100, "duration": "1h" }]);
    let app = App::start(
        &ns,
        json!({ "analysis": { "stepWeight": null, "maxWeight": null, "steps": steps } }),
    )
    .await;
    let traffic = app.traffic().await;
    app.release_with(2, &[("IS_PRIMARY", "true")]).await;
    at_end_of(&app, "both").await;
    ns.until_ready("shop", 1).await;
    assert_staff_reach_canary(&ns, "shop").await;
    traffic.settles_at_share(2, 20).await;
    ns.serin("approve shop").succeeds().await;
    traffic.until("the canary alone", |it| it.is_from(2)).await;

    let primary = ns.list("Pod", "app=shop-primary").await.remove(0)["metadata"]["name"].take();
    ns.serin("abort shop").succeeds().await;
    traffic
        .until("the old pod", |it| {
            it.body.contains(primary.as_str().unwrap())
        })
        .await;
    traffic.assert_none_failed();
}

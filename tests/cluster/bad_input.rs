//! Specs that cannot work: refused at admission, or else reported without harm to what serves.

use crate::support::*;

fn broken_template() -> Value {
    let metric = json!({ "name": "errors", "query": "up{job={{ target }", "threshold": 1 });
    json!({ "analysis": { "metrics": [metric] } })
}

#[tokio::test]
async fn admission_refuses_it_and_names_the_field() {
    let ns = Namespace::managed().await;
    let analysis = |changes| json!({ "analysis": changes });
    for (changes, expected) in [
        (
            analysis(json!({ "stepWeight": 0 })),
            "spec.analysis.stepWeight: Invalid value",
        ),
        (
            analysis(json!({ "stepWeight": null, "stepWeights": [20, 10, 50] })),
            "must start above 0 and never fall",
        ),
        (
            analysis(json!({ "stepWeights": [20, 40] })),
            "cannot be combined with stepWeights",
        ),
        (
            analysis(json!({ "steps": [{ "weight": 5 }] })),
            "spec.analysis.steps: Invalid value",
        ),
        (
            analysis(json!({ "stepWeight": null, "maxWeight": null, "steps": [] })),
            "spec.analysis.steps in body should have at least 1 items",
        ),
        (
            analysis(
                json!({ "stepWeight": null, "maxWeight": null, "steps": [{ "weight": 5 }, { "duration": "1m" }] }),
            ),
            "spec.analysis.steps[1]: Invalid value",
        ),
        (
            analysis(json!({ "maxWeight": 150 })),
            "set maxWeight to 100 or less",
        ),
        (
            analysis(json!({ "interval": "5min" })),
            "spec.analysis.interval: Invalid value",
        ),
        (
            json!({ "provider": "envoy" }),
            "spec.provider: Unsupported value",
        ),
    ] {
        let canary = json!({ "spec": merged(canary_spec(&ns, "shop"), changes) });
        assert_mentions(
            &ns.try_create("Canary", "shop", canary).await.unwrap_err(),
            expected,
        );
    }
}

#[tokio::test]
async fn a_new_canary_is_invalid_spec_and_touches_nothing() {
    let ns = Namespace::managed().await;
    let traffic = serving(&ns, deployment("shop")).await;
    let (namespace, kinds) = (&ns.name, "deployments,services,httproutes");
    let specs = || {
        kubectl(&format!(
            "get -n {namespace} {kinds} -o jsonpath={{.items[*].spec}}"
        ))
    };
    let before = specs().unwrap();
    for (changes, field) in [
        (broken_template(), "spec.analysis.metrics[0].query"),
        (
            json!({ "analysis": { "interval": "500ms" } }),
            "spec.analysis.interval",
        ),
        (
            json!({ "service": { "gatewayRefs": null } }),
            "spec.service.gatewayRefs",
        ),
        (json!({ "provider": "appmesh" }), "spec.provider"),
    ] {
        let app = App::canary(&ns, "shop", changes).await;
        let status = app.reason(Reason::InvalidSpec).await;
        assert_eq!(status.phase, Some(Phase::Failed));
        assert!(is(&status, ConditionType::Stalled));
        assert_mentions(&status.message.unwrap(), field);
        assert_eq!(specs().unwrap(), before);
        ns.delete("Canary", "shop").await;
    }
    traffic.assert_none_failed();
}

#[tokio::test]
async fn an_edit_at_rest_keeps_the_phase_and_holds_a_release_until_it_is_fixed() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let traffic = app.traffic().await;

    app.edit(broken_template()).await;
    let status = app.reason(Reason::InvalidSpec).await;
    assert_eq!(status.phase, Some(Phase::Initialized));
    assert!(is(&status, ConditionType::Stalled) && !is(&status, ConditionType::Ready));
    assert_eq!(app.event(Reason::InvalidSpec).await["type"], "Warning");
    app.release(2).await;
    traffic.until_primary_serves(1).await;
    assert_eq!(ns.replicas("shop").await, 0);

    app.edit(json!({ "analysis": { "metrics": null } })).await;
    app.ends(Reason::Promoted).await;
    traffic.assert_none_failed();
}

#[tokio::test]
async fn an_edit_in_mid_rollout_rolls_back_and_the_fix_tries_again() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let app = App::start(&ns, with_hooks(&[gate.hook("confirm-promotion")])).await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;

    app.edit(broken_template()).await;
    let failed = app.ends(Reason::InvalidSpec).await;
    app.phase(Phase::Failed).await;
    app.rests_on(1).await;

    gate.reply(Reply::Approve);
    app.edit(json!({ "analysis": { "metrics": null } })).await;
    assert_eq!(app.ends(Reason::Promoted).await.revision, failed.revision);
}

#[tokio::test]
async fn a_broken_metric_template_holds_a_release_until_it_is_fixed() {
    let ns = Namespace::managed().await;
    let provider = json!({ "type": "prometheus", "address": PROMETHEUS });
    let template = |query| json!({ "spec": { "provider": provider, "query": query } });
    ns.create("MetricTemplate", "zero", template("vector(0)"))
        .await;
    let metric = json!({ "name": "errors", "templateRef": { "name": "zero" }, "threshold": 1 });
    let app = App::start(&ns, json!({ "analysis": { "metrics": [metric] } })).await;

    ns.patch("MetricTemplate", "zero", template("vector({{ zero }})"))
        .await;
    let status = app.reason(Reason::InvalidSpec).await;
    assert_mentions(&status.message.unwrap(), "/zero: spec.query");
    app.release(2).await;
    assert_eq!(ns.replicas("shop").await, 0);

    ns.patch("MetricTemplate", "zero", template("vector({{ 0 }})"))
        .await;
    app.ends(Reason::Promoted).await;
}

#[tokio::test]
async fn an_undecodable_canary_does_not_stop_the_one_beside_it() {
    let ns = Namespace::managed().await;
    // The schema takes any integer here, and the type only 32 bits.
    let too_large = json!({ "service": { "targetPort": 1_u64 << 40 } });
    let broken = App::canary(&ns, "broken", too_large).await;
    let status = broken.reason(Reason::InvalidSpec).await;
    assert_mentions(&status.message.unwrap(), "spec.service.targetPort");

    let app = App::start(&ns, json!({})).await;
    app.release(2).await;
    app.ends(Reason::Promoted).await;
}

//! A Canary on an app that runs already, and has objects of its own.

use std::path::PathBuf;

use serin::api::{ACCEPT_LOSS_ANNOTATION, CanaryStatus};

use crate::support::*;

const ADMIN: (&str, &str) = ("ADMIN_PORT", "9090");

/// Applies `tests/fixtures/running-app.yaml`, and gives the folder that has it as `app.yaml`.
pub async fn running_app(ns: &Namespace, route: &str) -> PathBuf {
    let manifests = include_str!("../fixtures/running-app.yaml");
    let manifests = manifests
        .replace("HOST", &host(ns, "shop"))
        .replace("ROUTE", route);
    let folder = ns.folder();
    std::fs::write(folder.join("app.yaml"), manifests).unwrap();
    ns.kubectl(&format!("apply -f {}/app.yaml", folder.display()))
        .unwrap();
    ns.until_ready("shop", 2).await;
    // Kubernetes keeps the times of creation to the second.
    sleep_until(Timestamp::now() + seconds(1)).await;
    folder
}

/// All that the user has written of an object.
async fn written(ns: &Namespace, kind: &str, name: &str) -> Value {
    let object = ns.get(kind, name).await;
    json!([
        object["metadata"]["labels"],
        object["metadata"]["annotations"],
        object["spec"]
    ])
}

fn losses(status: &CanaryStatus) -> Vec<(&str, bool)> {
    status
        .losses
        .iter()
        .map(|loss| (loss.object.as_str(), loss.blocks))
        .collect()
}

#[tokio::test]
#[ignore = "slow"]
async fn an_app_goes_from_init_through_two_releases_to_deletion_and_ends_as_it_began() {
    let ns = Namespace::managed().await;
    let folder = running_app(&ns, "shop").await;
    let own = async || {
        [
            written(&ns, "Service", "shop").await,
            written(&ns, "HTTPRoute", "shop").await,
        ]
    };
    let before = own().await;
    let www = format!("www.{}", host(&ns, "shop"));
    let admin = Traffic::once_answered(
        http_client()
            .get("http://127.0.0.1/admin")
            .header("host", &www),
    )
    .await;
    let traffic = Traffic::through_gateway(&www).await;

    let told = ns
        .shell(
            &folder,
            "serin init deploy/shop --copy -n $NAMESPACE > canary.yaml",
        )
        .succeeds()
        .await;
    assert_mentions(&told, "Service shop-admin selects the pods with app=shop");
    let diff = ns
        .shell(&folder, "serin plan canary.yaml --cluster")
        .succeeds()
        .await;
    for part in [
        "- app: shop + app: shop-primary",
        "+++ Deployment/shop-primary",
        "Blocked: NetworkPolicy shop",
    ] {
        assert_mentions(&diff, part);
    }
    assert_mentions(
        &ns.shell(&folder, "serin check canary.yaml --cluster")
            .exits(1)
            .await,
        "2 errors, 1 warning",
    );

    let app = App::watch(&ns, "shop").await;
    let hurry = "sed -i -E '/^ *(logs|memory|by|afterPromotion|duration|onFailure):/d' canary.yaml
        sed -i 's/interval: 1m/interval: 2s/; s/guard:.*/guard: {look: 2s}/; s/minRequests: .*/minRequests: 5/; s/^\\( *\\)- name: request-.*/&\\n\\1  interval: 5s/' canary.yaml";
    ns.shell(&folder, &format!("{hurry}; kubectl apply -f canary.yaml"))
        .succeeds()
        .await;
    let blocked = app.reason(Reason::AdoptionBlocked).await;
    assert_eq!(blocked.phase, Some(Phase::Initializing));
    let expected = [
        ("Service/shop-admin", true),
        ("NetworkPolicy/shop", true),
        ("PodDisruptionBudget/shop", false),
    ];
    assert_eq!(losses(&blocked), expected);
    app.event(Reason::AdoptionBlocked).await;
    app.event(Reason::LosesPods).await;
    ns.serin("wait shop").exits(3).await;
    assert_eq!(
        (
            ns.list("Service", "").await.len(),
            ns.list("Deployment", "").await.len()
        ),
        (2, 1)
    );
    assert_eq!(own().await, before);

    let both = json!([{ "key": "app", "operator": "In", "values": ["shop", "shop-primary"] }]);
    ns.patch(
        "NetworkPolicy",
        "shop",
        json!({ "spec": { "podSelector": { "matchLabels": null, "matchExpressions": both } } }),
    )
    .await;
    app.until("one obstacle", |s| s.losses.len() == 2).await;
    ns.patch(
        "Canary",
        "shop",
        json!({ "metadata": { "annotations": { ACCEPT_LOSS_ANNOTATION: "Service/shop-admin" } } }),
    )
    .await;
    assert_eq!(
        losses(&app.initialized().await),
        [("PodDisruptionBudget/shop", false)]
    );
    admin
        .until("the primary's admin port", |it| {
            it.is_from_primary() && it.body.ends_with("admin")
        })
        .await;
    assert_eq!(own().await[0][2]["ports"], before[0][2]["ports"]);

    app.release_with(2, &[ADMIN]).await;
    app.weight(50).await;
    assert!(
        to_gateway(&www)
            .send()
            .await
            .unwrap()
            .headers()
            .contains_key("strict-transport-security")
    );
    app.ends(Reason::Promoted).await;
    let is_canarys = |answer: &Answer| answer.is_from(2) && !answer.is_from_primary();
    assert!(admin.answers().iter().any(is_canarys) && traffic.answers().iter().any(is_canarys));

    let check = Endpoint::new(Reply::Refuse).await;
    app.edit(with_hooks(&[check.hook("rollout")])).await;
    app.release_with(3, &[ADMIN]).await;
    app.ends(Reason::ChecksFailed).await;
    app.at_rest().await;
    assert_eq!(own().await[1], before[1]);

    app.release_with(2, &[ADMIN]).await;
    app.reason(Reason::Reverted).await;
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    assert_eq!(own().await, before);
    assert_eq!(
        (
            ns.list("Service", "").await.len(),
            ns.replicas("shop").await
        ),
        (2, json!(2))
    );
    for clients in [traffic, admin] {
        clients.until("the target", is_canarys).await;
        clients.assert_none_failed();
    }
}

#[tokio::test]
async fn a_route_that_would_lose_a_rule_blocks_and_one_that_would_not_comes_back_exactly() {
    let ns = Namespace::managed().await;
    let traffic = serving(&ns, deployment("shop")).await;
    let hosts = json!([host(&ns, "shop"), host(&ns, "www")]);
    ns.patch(
        "HTTPRoute",
        "shop",
        json!({ "spec": { "hostnames": hosts } }),
    )
    .await;
    let own = async || {
        [
            written(&ns, "Service", "shop").await,
            written(&ns, "HTTPRoute", "shop").await,
        ]
    };
    let before = own().await;

    let app = App::canary(&ns, "shop", json!({ "service": { "targetPort": null } })).await;
    let blocked = app.reason(Reason::AdoptionBlocked).await;
    assert_eq!(
        losses(&blocked),
        [("HTTPRoute/shop", true), ("Service/shop", true)]
    );
    assert_mentions(&blocked.message.unwrap(), "would lose spec.hostnames[1]");
    assert_mentions(&blocked.losses[1].message, "sends port 80 to 8080");
    assert_eq!(own().await, before);

    let more = json!([{ "port": 9090 }]);
    app.edit(json!({ "service": { "hosts": hosts, "targetPort": "http", "ports": more } }))
        .await;
    app.initialized().await;
    for name in ["shop", "shop-primary", "shop-canary"] {
        assert_eq!(
            ns.get("Service", name).await["spec"]["ports"][1]["name"],
            "tcp-9090"
        );
    }
    traffic.until_primary_serves(1).await;
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    assert_eq!(own().await, before);
    traffic
        .until("the target", |answer| !answer.is_from_primary())
        .await;
    traffic.assert_none_failed();
}

#[tokio::test]
#[ignore = "slow"]
async fn a_service_that_selects_the_primary_can_be_applied_again_and_again() {
    let ns = Namespace::managed().await;
    let (folder, app) = (ns.folder(), App::watch(&ns, "shop").await);
    let service = |name: &str, app: &str| {
        let spec =
            json!({ "selector": { "app": app }, "ports": [{ "port": 80, "targetPort": 8080 }] });
        json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": name }, "spec": spec })
    };
    let canary = json!({ "apiVersion": "flagger.app/v1beta1", "kind": "Canary", "metadata": { "name": "shop" }, "spec": canary_spec(&ns, "shop") });
    let target = merged(
        deployment("shop"),
        json!({ "apiVersion": "apps/v1", "kind": "Deployment" }),
    );
    let all = [
        target,
        service("shop", "shop-primary"),
        service("extra", "shop"),
        canary,
    ];
    std::fs::write(
        folder.join("app.yaml"),
        all.map(|it| format!("{it}\n---\n")).concat(),
    )
    .unwrap();

    // Installed together, so the second Service is only warned of.
    ns.shell(
        &folder,
        "serin check app.yaml; kubectl apply -n $NAMESPACE -f app.yaml",
    )
    .succeeds()
    .await;
    assert_eq!(losses(&app.initialized().await), [("Service/extra", false)]);
    let traffic = Traffic::through_service(&ns, "shop").await;
    let version = ns.get("Service", "shop").await["metadata"]["resourceVersion"].take();
    let again = "for i in 1 2 3; do kubectl apply -n $NAMESPACE -f app.yaml; done";
    ns.shell(&folder, again).succeeds().await;
    assert_eq!(
        ns.get("Service", "shop").await["metadata"]["resourceVersion"],
        version
    );
    let by_server = format!(
        "echo '{}' | kubectl apply --server-side -n $NAMESPACE -f -",
        service("shop", "shop-primary")
    );
    ns.shell(&folder, &by_server).succeeds().await;
    traffic.until_primary_serves(1).await;
    traffic.assert_none_failed();
    assert!(app.events(Reason::DriftRepaired).await.is_empty());
}

#[tokio::test]
async fn check_goes_by_the_flags_of_the_installed_controller() {
    let ns = Namespace::unmanaged().await;
    let _controller = Controller::confined(&ns, &["--set=meshProvider=nginx"]);
    ns.create("Deployment", "shop", deployment("shop")).await;
    App::canary(&ns, "shop", json!({ "provider": null })).await;
    assert_mentions(
        &ns.serin("check --cluster").exits(1).await,
        "nginx routes by a copy",
    );
}

#[tokio::test]
async fn a_deleted_service_comes_back_as_it_was_found_and_a_pod_finds_its_own_kind() {
    let ns = Namespace::managed().await;
    let ports = json!([{ "name": "http", "port": 80, "targetPort": 8080 }, { "name": "admin", "port": 90, "targetPort": 9090 }]);
    let spec = json!({ "type": "NodePort", "selector": { "app": "shop" }, "ports": ports });
    ns.create(
        "Service",
        "shop",
        json!({ "metadata": { "annotations": { "team": "web" } }, "spec": spec }),
    )
    .await;
    let near = json!([{ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": { "app": "shop" } } }]);
    let mut target = deployment("shop");
    target["spec"]["template"]["spec"]["affinity"] =
        json!({ "podAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": near } });
    App::start_from(&ns, target, json!({})).await;
    let service = async || {
        let it = ns.get("Service", "shop").await;
        json!([
            it["spec"]["type"],
            it["spec"]["ports"],
            it["spec"]["selector"],
            it["metadata"]["annotations"]["team"]
        ])
    };
    let before = service().await;
    ns.delete("Service", "shop").await;
    eventually("the Service as it was", async || service().await == before).await;

    ns.kubectl("delete pods -l app=shop-primary").unwrap();
    ns.until_ready("shop-primary", 1).await;
}

#[tokio::test]
async fn a_claim_of_a_single_writer_and_an_unnamed_autoscaler_block_adoption() {
    let ns = Namespace::managed().await;
    ns.create("Deployment", "shop", deployment("shop")).await;
    ns.create("HorizontalPodAutoscaler", "shop", autoscaler("shop", 1, 4))
        .await;
    ns.until_ready("shop", 1).await;
    sleep_until(Timestamp::now() + seconds(1)).await;
    let app = App::canary(&ns, "shop", json!({})).await;
    assert_eq!(
        losses(&app.reason(Reason::AdoptionBlocked).await),
        [("HorizontalPodAutoscaler/shop", true)]
    );
    let scaler = json!({ "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "name": "shop" });
    app.edit(json!({ "autoscalerRef": scaler })).await;
    app.initialized().await;

    let writing = |name: &str| {
        let mut target = deployment(name);
        target["spec"]["strategy"] = json!({ "type": "Recreate", "rollingUpdate": null });
        target["spec"]["template"]["spec"]["volumes"] =
            json!([{ "name": "data", "persistentVolumeClaim": { "claimName": "ledger" } }]);
        container(&mut target)["volumeMounts"] = json!([{ "name": "data", "mountPath": "/data" }]);
        target
    };
    ns.patch("Deployment", "shop", writing("shop")).await;
    assert_mentions(
        &app.reason(Reason::InvalidSpec).await.message.unwrap(),
        "PersistentVolumeClaim ledger",
    );
    assert_eq!(ns.replicas("shop").await, 0);
    ns.create("Deployment", "till", writing("till")).await;
    let till = App::canary(&ns, "till", json!({})).await;
    assert_eq!(
        losses(&till.reason(Reason::AdoptionBlocked).await),
        [("PersistentVolumeClaim/ledger", true)]
    );
    assert!(till.primary().await.is_null());
}

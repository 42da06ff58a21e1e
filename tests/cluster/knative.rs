//! Knative Services on a real API server. No Knative runs in the lab, so a stand-in makes the
//! Revisions and reports on the traffic, and no request is sent.

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch};

use crate::commands::manual_gate;
use crate::support::*;

struct Knative {
    services: Api<DynamicObject>,
    revisions: Api<DynamicObject>,
}

fn template(image: &str) -> Value {
    json!({ "spec": { "containers": [{ "image": image }] } })
}

fn object(kind: &str, name: &str, spec: Value) -> DynamicObject {
    let object = json!({ "apiVersion": "serving.knative.dev/v1", "kind": kind, "metadata": { "name": name }, "spec": spec });
    serde_json::from_value(object).unwrap()
}

impl Knative {
    async fn install(ns: &Namespace) -> Self {
        // Of two applies at once, each fails on the CRD that the other has just created.
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| drop(kubectl("apply -f tests/cluster/knative-crds.yaml").unwrap()));
        // kubectl gives up on a CRD that has no conditions yet.
        let wait = "wait --for=condition=Established -f tests/cluster/knative-crds.yaml";
        eventually("Knative's CRDs", async || kubectl(wait).is_ok()).await;
        let api = |kind| {
            let resource =
                ApiResource::from_gvk(&GroupVersionKind::gvk("serving.knative.dev", "v1", kind));
            Api::namespaced_with(ns.api("Pod").into_client(), &ns.name, &resource)
        };
        Self {
            services: api("Service"),
            revisions: api("Revision"),
        }
    }

    async fn service(&self) -> Value {
        json!(self.services.get("shop").await.unwrap())
    }

    async fn push(&self, image: &str) {
        let patch = Patch::Merge(json!({ "spec": { "template": template(image) } }));
        self.services
            .patch("shop", &Default::default(), &patch)
            .await
            .unwrap();
    }

    /// Each entry as its Revision or tag, and its share.
    async fn traffic(&self) -> Value {
        let entry =
            |it: &Value| json!([it.get("tag").unwrap_or(&it["revisionName"]), it["percent"]]);
        self.service().await["spec"]["traffic"]
            .as_array()
            .unwrap()
            .iter()
            .map(entry)
            .collect()
    }

    /// A Revision for each new template. One whose image is `broken` never gets ready.
    async fn play_controller(&self) {
        let (mut last, mut count, mut last_ready) = (Value::Null, 0, 0);
        loop {
            let service = self.service().await;
            if last != service["spec"]["template"] {
                (last, count) = (service["spec"]["template"].clone(), count + 1);
                let name = format!("shop-{count}");
                self.revisions
                    .create(&Default::default(), &object("Revision", &name, json!({})))
                    .await
                    .unwrap();
                let ready = match last == template("broken") {
                    true => {
                        json!({ "type": "Ready", "status": "False", "reason": "ContainerMissing", "message": "Unable to fetch image" })
                    }
                    false => json!({ "type": "Ready", "status": "True" }),
                };
                if ready["status"] == "True" {
                    last_ready = count;
                }
                let status = Patch::Merge(json!({ "status": { "conditions": [ready] } }));
                self.revisions
                    .patch_status(&name, &Default::default(), &status)
                    .await
                    .unwrap();
            }
            let (latest, mut traffic) =
                (format!("shop-{count}"), service["spec"]["traffic"].clone());
            for entry in traffic
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .filter(|it| it["latestRevision"] == true)
            {
                entry["revisionName"] = json!(latest);
            }
            let total: u64 = traffic
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["percent"].as_u64().unwrap())
                .sum();
            assert_eq!(total, 100, "{traffic}");
            let status = json!({
                "observedGeneration": service["metadata"]["generation"], "latestCreatedRevisionName": latest,
                "latestReadyRevisionName": format!("shop-{last_ready}"),
                "traffic": traffic, "conditions": [{ "type": "RoutesReady", "status": "True" }],
            });
            if status != service["status"] {
                let patch = Patch::Merge(json!({ "status": status }));
                self.services
                    .patch_status("shop", &Default::default(), &patch)
                    .await
                    .unwrap();
            }
            sleep_until(Timestamp::now() + seconds(1) / 4).await;
        }
    }
}

#[tokio::test]
async fn revisions_are_named_tags_stay_and_the_traffic_is_given_back() {
    let ns = Namespace::managed().await;
    let knative = Knative::install(&ns).await;
    let own = json!([{ "latestRevision": true, "percent": 100 }, { "latestRevision": false, "revisionName": "shop-1", "tag": "first", "percent": 0 }]);
    let service = object(
        "Service",
        "shop",
        json!({ "template": template("app:1"), "traffic": own }),
    );
    knative
        .services
        .create(&Default::default(), &service)
        .await
        .unwrap();
    let story = async {
        let target = json!({ "apiVersion": "serving.knative.dev/v1", "kind": "Service" });
        let spec = json!({ "provider": "knative", "service": null, "targetRef": target, "failFast": true });
        let app = App::canary(&ns, "shop", merged(spec, manual_gate())).await;
        assert_eq!(
            app.initialized().await.route.unwrap().state,
            RouteState::Working
        );
        assert_eq!(
            knative.traffic().await,
            json!([["shop-1", 100], ["first", 0]])
        );

        knative.push("app:2").await;
        app.at_gate("confirm-promotion").await;
        assert_eq!(
            knative.traffic().await,
            json!([["shop-1", 50], ["shop-2", 50], ["first", 0]])
        );
        knative.push("broken").await;
        app.ends(Reason::Superseded).await;
        assert_mentions(
            &app.ends(Reason::CanaryNotReady).await.message,
            "Unable to fetch image",
        );
        app.at_rest().await;
        assert_eq!(
            knative.traffic().await,
            json!([["shop-1", 100], ["first", 0]])
        );

        knative.push("app:4").await;
        app.at_gate("confirm-promotion").await;
        ns.serin("approve shop").succeeds().await;
        app.ends(Reason::Promoted).await;
        assert_eq!(
            knative.traffic().await,
            json!([["shop-4", 100], ["first", 0]])
        );
        assert_eq!(
            knative.service().await["metadata"]["annotations"]["flagger.app/primary-revision"],
            "shop-4"
        );
        ns.serin("undo shop").succeeds().await;
        app.ends(Reason::Undone).await;
        assert_eq!(
            knative.traffic().await,
            json!([["shop-1", 100], ["first", 0]])
        );

        assert!(ns.list("Service", "").await.is_empty());
        ns.delete("Canary", "shop").await;
        ns.until_gone("Canary", "shop").await;
        let after = knative.service().await;
        assert_eq!(after["spec"]["template"]["spec"], template("app:1")["spec"]);
        assert_eq!(
            (&after["spec"]["traffic"], &after["metadata"]["annotations"]),
            (&own, &Value::Null)
        );
    };
    tokio::select! {
        () = story => {}
        () = knative.play_controller() => {}
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn by_hand_the_primarys_revision_gets_its_traffic_back() {
    let ns = Namespace::unmanaged().await;
    let knative = Knative::install(&ns).await;
    let controller = Process::start(&ns, "");
    let latest = json!([{ "latestRevision": true, "percent": 100 }]);
    let spec = json!({ "template": template("app:1"), "traffic": latest });
    let (options, service) = (Default::default(), object("Service", "shop", spec));
    knative.services.create(&options, &service).await.unwrap();
    let story = async {
        let target = json!({ "apiVersion": "serving.knative.dev/v1", "kind": "Service" });
        let spec = json!({ "provider": "knative", "service": null, "targetRef": target });
        let app = App::canary(&ns, "shop", merged(spec, manual_gate())).await;
        app.initialized().await;
        knative.push("app:2").await;
        crate::records::return_traffic_by_hand(&ns, &app, controller).await;
        let expected = json!([["shop-1", 100], ["shop-2", 0]]);
        assert_eq!(knative.traffic().await, expected);
        let _controller = Process::start(&ns, "");
        app.ends(Reason::Aborted).await;
    };
    tokio::select! {
        () = story => {}
        () = knative.play_controller() => {}
    }
}

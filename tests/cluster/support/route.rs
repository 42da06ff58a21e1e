//! What every router must do, whether or not a proxy acts on its objects.

use serin::object::Kind;
use serin::router::Provider;

use super::*;

/// Changes to [`canary_spec`] for a provider other than Gateway API.
pub fn routed_by(provider: &str) -> Value {
    json!({ "provider": provider, "service": { "hosts": null, "gatewayRefs": null } })
}

/// The same, with a reference to the user's object `web`.
pub fn built_on(provider: &str, field: &str, kind: &str) -> Value {
    let reference = json!({ "apiVersion": "v1", "kind": kind, "name": "web" });
    merged(routed_by(provider), json!({ field: reference }))
}

/// The kind that carries the weights.
pub fn route_kind(provider: &str) -> Kind {
    *Provider::named(provider).unwrap().kinds().last().unwrap()
}

pub async fn says(app: &App<'_>, words: &str) {
    app.until(words, |s| {
        s.message.as_ref().is_some_and(|m| m.contains(words))
    })
    .await;
}

/// A promotion, a rollback, a reconcile at rest and a deletion. `weight` is a JSON pointer to the
/// canary's weight in the route called `name`.
pub async fn whole_life(ns: &Namespace, changes: Value, name: &str, weight: &str) {
    let kind = route_kind(changes["provider"].as_str().unwrap());
    let route = async || ns.get_as(kind, name).await;
    let weight = async || route().await.pointer(weight).map(Value::to_string);
    let (gate, stop) = (
        Endpoint::new(Reply::Refuse).await,
        Endpoint::new(Reply::Refuse).await,
    );
    let hooks = [gate.hook("confirm-promotion"), stop.hook("rollback")];
    let analysis = json!({ "stepWeight": 37, "maxWeight": 37, "webhooks": hooks });
    let own = json!({ "analysis": analysis });
    let app = App::start(ns, merged(changes, own)).await;
    let at_rest = (route().await["spec"].take(), weight().await);
    assert!(at_rest.0.is_object());

    for (version, deciding, end) in [
        (2, &gate, Reason::Promoted),
        (3, &stop, Reason::RollbackRequested),
    ] {
        app.release(version).await;
        app.at_gate("confirm-promotion").await;
        assert_mentions(&weight().await.unwrap(), "37");
        deciding.reply(Reply::Approve);
        app.ends(end).await;
        app.at_rest().await;
        deciding.reply(Reply::Refuse);
        assert_eq!((route().await["spec"].take(), weight().await), at_rest);
    }

    assert_reconcile_writes_no_route(&app, ns, kind, name).await;

    app.release(2).await;
    app.reason(Reason::Reverted).await;
    ns.delete("Canary", "shop").await;
    ns.until_gone("Canary", "shop").await;
    assert!(app.primary().await.is_null());
    let left = route().await["spec"].to_string();
    assert!(
        !left.contains("-primary") && !left.contains("-canary"),
        "{left}"
    );
}

/// After two rollouts.
pub async fn assert_reconcile_writes_no_route(
    app: &App<'_>,
    ns: &Namespace,
    kind: Kind,
    name: &str,
) {
    let before = route_writes(ns, kind, name);
    assert!(before >= 5, "the audit log has {before} writes");
    app.edit(json!({ "analysis": { "threshold": 3 } })).await;
    ns.until("Canary", "shop", "/status/observedGeneration", json!(2))
        .await;
    sleep_until(Timestamp::now() + seconds(1)).await;
    assert_eq!(route_writes(ns, kind, name), before);
}

/// Of any route object in the namespace, or of the cluster-scoped one. A write that changes nothing
/// shows only in the audit log.
fn route_writes(ns: &Namespace, kind: Kind, name: &str) -> usize {
    let path = if kind.is_namespaced {
        format!("/namespaces/{}/", ns.name)
    } else {
        format!("/{}/{name}?", kind.plural)
    };
    let kinds = || Provider::ALL.iter().flat_map(|provider| provider.kinds());
    let is_route = |line: &str| kinds().any(|kind| line.contains(&format!("/{}/", kind.plural)));
    let log = std::fs::read_to_string(lab_file("log/audit.jsonl")).unwrap();
    let patches = log
        .lines()
        .filter(|line| line.contains(r#""verb":"patch""#));
    patches
        .filter(|line| line.contains(&path) && is_route(line))
        .count()
}

/// A Gateway that no controller runs, and the changes to [`canary_spec`] that make it the parent.
pub async fn silent_gateway(ns: &Namespace) -> Value {
    let listeners = json!([{ "name": "web", "protocol": "HTTP", "port": 80 }]);
    ns.create(
        "Gateway",
        "silent",
        json!({ "spec": { "gatewayClassName": "silent", "listeners": listeners } }),
    )
    .await;
    json!({ "provider": "gatewayapi:v1", "service": { "gatewayRefs": [{ "name": "silent" }] } })
}

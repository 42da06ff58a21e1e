use proptest::prelude::*;
use serde_json::{Value, json};

use super::own_routes::{fault, render, whole};
use crate::api::{CanarySpec, RouteKind};
use crate::json::items;
use crate::object::Object;
use crate::plan::{Plan, Routing, Settings};
use crate::router::Cookies;

fn plan(name: &str, analysis: Value) -> Plan {
    let mut spec = json!({
        "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": name },
        "routeRefs": [{ "kind": "HTTPRoute", "name": "public" }], "service": { "port": 80 }, "analysis": { "stepWeight": 5 },
    });
    json_patch::merge(&mut spec["analysis"], &analysis);
    Plan::new(
        "prod",
        name,
        &serde_json::from_value::<CanarySpec>(spec).unwrap(),
        &Settings::default(),
    )
    .unwrap()
}

fn staff() -> Value {
    json!({ "match": [{ "headers": { "x-staff": { "exact": "yes" } } }] })
}

fn pinning() -> Value {
    json!({ "sessionAffinity": { "cookieName": "next", "primaryCookieName": "stable" } })
}

fn route(rules: Value) -> Object {
    Object::bare(
        RouteKind::Http.into(),
        "public".into(),
        json!({ "parentRefs": [{ "name": "edge" }], "rules": rules }),
    )
}

fn to(name: &str, weight: u64) -> Value {
    json!({ "name": name, "port": 80, "weight": weight })
}

/// One reconcile of this Canary.
fn steer(plan: &Plan, canary: u8, live: &Object) -> Result<Object, String> {
    let cookies: Cookies =
        serde_json::from_value(json!({ "canary": 1, "primary": 2, "previous": 3 })).unwrap();
    let routing = if plan.strategy.matches.is_empty() {
        Routing::Split { canary }
    } else {
        Routing::Matched { canary }
    };
    render(plan, routing, cookies, &whole(plan, live.clone()))
}

#[test]
fn only_references_to_the_apex_are_split_and_every_share_stays() {
    let elsewhere = json!({ "name": "shop", "namespace": "other", "port": 80, "weight": 1 });
    let own = route(
        json!([{ "backendRefs": [to("shop", 3), to("legacy", 1), elsewhere] }, { "backendRefs": [to("shop-canary", 1)] }]),
    );
    let split = steer(&plan("shop", json!({})), 25, &own).unwrap();
    let weights = Value::from_iter(
        items(&split.spec["rules"][0]["backendRefs"])
            .iter()
            .map(|it| json!([it["name"], it["weight"]])),
    );
    assert_eq!(
        weights,
        json!([
            ["shop-primary", 225],
            ["shop-canary", 75],
            ["legacy", 100],
            ["shop", 100]
        ])
    );
    assert_eq!(split.spec["rules"][1], own.spec["rules"][1]);
}

#[test]
fn what_the_user_edits_in_a_split_route_stays() {
    let plan = plan("shop", pinning());
    let mut live = steer(
        &plan,
        40,
        &route(json!([{ "backendRefs": [to("shop", 1), to("legacy", 1)] }])),
    )
    .unwrap();
    live.spec["hostnames"] = json!(["new.test"]);
    live.spec["rules"][0]["backendRefs"][2]["weight"] = json!(5);
    let added =
        json!({ "matches": [{ "path": { "value": "/new" } }], "backendRefs": [to("shop", 1)] });
    live.spec["rules"]
        .as_array_mut()
        .unwrap()
        .push(added.clone());
    let at_rest = steer(&plan, 0, &steer(&plan, 60, &live).unwrap()).unwrap();
    assert_eq!(at_rest.spec["hostnames"], json!(["new.test"]));
    assert_eq!(
        at_rest.spec["rules"],
        json!([{ "backendRefs": [to("shop", 100), to("legacy", 5)] }, added])
    );
}

#[test]
fn a_route_that_a_rollout_would_harm_or_overfill_is_refused_beforehand() {
    let plain = json!({ "backendRefs": [to("shop", 1)] });
    let on = |list: &str, name: &str, service| json!({ "matches": [{ list: [{ "name": name, "value": "1" }] }], "backendRefs": [to(service, 1)] });
    for (analysis, rules, problem) in [
        (
            json!({}),
            json!([{ "backendRefs": [to("cart", 1)] }]),
            "no backendRef to Service shop",
        ),
        (
            json!({}),
            json!([{ "backendRefs": [to("shop", 10_001)] }]),
            "a weight over 10000",
        ),
        (
            json!({}),
            json!([plain, { "backendRefs": [to("shop-canary", 1), to("shop-primary", 9)] }]),
            "itself",
        ),
        (
            staff(),
            json!([on("headers", "X-Staff", "shop")]),
            "matches on x-staff",
        ),
        (
            staff(),
            json!([plain, on("queryParams", "beta", "cart")]),
            "would outrank",
        ),
        (
            pinning(),
            json!(vec![plain.clone(); 6]),
            "would need 18 rules",
        ),
    ] {
        let plan = plan("shop", analysis);
        let found = fault(&plan, &plan.own_routes[0], Some(&route(rules))).unwrap();
        assert!(found.contains(problem), "{found}");
    }
}

#[test]
fn any_number_of_canaries_share_a_rule_without_compounding_its_weights() {
    let names = ["shop", "cart", "till", "desk"];
    let plans = names.map(|name| plan(name, json!({})));
    let own = route(json!([{ "backendRefs": names.map(|name| to(name, 7)) }]));
    let split = plans
        .iter()
        .fold(own.clone(), |live, plan| steer(plan, 10, &live).unwrap());
    let weights = items(&split.spec["rules"][0]["backendRefs"])
        .iter()
        .map(|to| to["weight"].clone());
    assert_eq!(Value::from_iter(weights), json!([630, 70].repeat(4)));
    assert_eq!(
        plans
            .iter()
            .fold(split, |live, plan| steer(plan, 0, &live).unwrap()),
        own
    );
}

fn any_rules() -> impl Strategy<Value = Value> {
    let edits = json!([{ "type": "ResponseHeaderModifier", "responseHeaderModifier": { "set": [{ "name": "a", "value": "b" }] } }]);
    let backend = (
        prop::sample::select(&["shop", "cart", "legacy"][..]),
        0..101_u64,
        any::<bool>(),
    );
    let backend = backend.prop_map(move |(name, weight, is_edited)| json!({ "name": name, "port": 80, "weight": weight, "filters": is_edited.then(|| edits.clone()) }));
    let rule = prop::collection::vec(backend, 0..3)
        .prop_map(|backends| json!({ "name": "rule", "backendRefs": backends }));
    prop::collection::vec(rule, 0..2).prop_map(|mut rules| {
        rules.push(json!({ "backendRefs": [to("shop", 1), to("cart", 2)] }));
        rules.into()
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn two_canaries_that_share_a_route_agree_on_it_and_leave_it_as_it_was(
        rules in any_rules(),
        strategies in prop::array::uniform2(prop::sample::select(vec![json!({}), staff(), pinning()])),
        steps in prop::collection::vec((0..2_usize, prop::sample::select(&[0, 1, 50, 100][..])), 1..6),
    ) {
        let (own, [first, second]) = (route(rules), strategies);
        let (plans, mut weights, mut live) = ([plan("shop", first), plan("cart", second)], [0, 0], own.clone());
        for (index, weight) in steps.into_iter().chain([(0, 0), (1, 0)]) {
            weights[index] = weight;
            let reconcile = |live: &Object, index: usize| steer(&plans[index], weights[index], live).unwrap();
            live = reconcile(&reconcile(&live, index), 1 - index);
            prop_assert_eq!([reconcile(&live, 0), reconcile(&live, 1)], [live.clone(), live.clone()]);
        }
        prop_assert_eq!(live, own);
    }
}

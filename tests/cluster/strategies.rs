//! Strategies with real requests, counted by where they land.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};

use crate::support::*;

fn iterations(hooks: &[Value], more: Value) -> Value {
    let analysis =
        json!({ "stepWeight": null, "maxWeight": null, "iterations": 2, "webhooks": hooks });
    json!({ "analysis": merged(analysis, more) })
}

/// How many of 50 requests version 2 answers, once it answers one as `expected`.
async fn count(request: reqwest::RequestBuilder, expected: bool) -> usize {
    let settled = async || send(&request).await.is_from(2) == expected;
    eventually("the gateway to follow", settled).await;
    let mut count = 0;
    for _ in 0..50 {
        let answer = send(&request).await;
        assert_eq!(answer.status, 200, "{answer:?}");
        count += usize::from(answer.is_from(2));
    }
    count
}

#[tokio::test]
async fn an_ab_test_reaches_the_matching_requests_and_no_others() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let matches = json!({ "match": [
        { "headers": { "x-beta": { "exact": "yes" } } },
        { "headers": { "cookie": { "regex": "^(.*; )?group=staff(;.*)?$" } } },
        { "queryParams": { "preview": { "exact": "1" } } },
    ] });
    let app = App::start(&ns, iterations(&[gate.hook("confirm-promotion")], matches)).await;
    let others = app.traffic().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    assert_eq!(
        (app.status().iterations, app.status().canary_weight),
        (2, 0)
    );

    let request = || to_gateway(&host(&ns, "shop"));
    for (request, is_match) in [
        (request().header("x-beta", "yes"), true),
        (request().header("cookie", "a=b; group=staff"), true),
        (request().query(&[("preview", "1")]), true),
        (request().header("x-beta", "yes!"), false),
        (request().header("cookie", "group=staffers"), false),
        (request().query(&[("preview", "10")]), false),
    ] {
        assert_eq!(
            count(request, is_match).await,
            if is_match { 50 } else { 0 }
        );
    }
    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    others.until_primary_serves(2).await;
    others.assert_none_failed();
    assert!(others.answers().iter().all(Answer::is_from_primary));
}

#[tokio::test]
async fn blue_green_switches_all_requests_once_it_is_approved() {
    let ns = Namespace::managed().await;
    let (gate, check) = (
        Endpoint::new(Reply::Refuse).await,
        Endpoint::new(Reply::Approve).await,
    );
    let hooks = [gate.hook("confirm-promotion"), check.hook("rollout")];
    let app = App::start(&ns, iterations(&hooks, json!({ "threshold": 1000 }))).await;
    let traffic = app.traffic().await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    traffic.until_primary_serves(1).await;
    assert!(traffic.answers().iter().all(|answer| answer.is_from(1)));

    // One passing round after the gate makes the switch, and failing rounds then hold it for as
    // long as the client needs to see it.
    check.reply(Reply::Refuse);
    app.until("a failed check", |s| s.failed_checks > 0).await;
    gate.reply(Reply::Approve);
    app.event(Reason::GateOpened).await;
    check.reply(Reply::ApproveOnce);
    let failed = app.weight(100).await.failed_checks;
    app.until("a failed check at 100%", |s| s.failed_checks > failed)
        .await;
    let from_canary = |answer: &Answer| answer.is_from(2) && !answer.is_from_primary();
    traffic.until("the switch", from_canary).await;
    check.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    traffic.until_primary_serves(2).await;
    traffic.assert_none_failed();
    assert_eq!(app.weights(), [0, 100, 0]);
}

#[tokio::test]
async fn without_a_router_the_apex_moves_while_the_primary_is_recreated() {
    let ns = Namespace::managed().await;
    let gate = Endpoint::new(Reply::Refuse).await;
    let changes = iterations(&[gate.hook("confirm-promotion")], json!({ "drain": "3s" }));
    let recreated = json!({ "spec": { "strategy": { "type": "Recreate" } } });
    let target = merged(deployment("shop"), recreated);
    let app = App::start_from(&ns, target, merged(routed_by("kubernetes"), changes)).await;
    let clients = Traffic::through_service(&ns, "shop").await;
    app.release(2).await;
    app.at_gate("confirm-promotion").await;
    let tests = Traffic::through_service(&ns, "shop-canary").await;
    tests
        .until("the canary to answer", |answer| answer.is_from(2))
        .await;
    assert!(clients.answers().iter().all(|answer| answer.is_from(1)));

    gate.reply(Reply::Approve);
    app.ends(Reason::Promoted).await;
    clients.until_primary_serves(2).await;
    clients.assert_none_failed();
    assert!(
        clients
            .answers()
            .iter()
            .any(|answer| !answer.is_from_primary())
    );
}

/// A client that keeps cookies. None of these outlives its `Max-Age` in a test.
#[derive(Default)]
struct Browser {
    jar: BTreeMap<String, String>,
}

impl Browser {
    /// The version that answers.
    async fn visit(&mut self, request: &reqwest::RequestBuilder) -> char {
        let cookies: Vec<_> = self.jar.values().map(String::as_str).collect();
        let request = request
            .try_clone()
            .unwrap()
            .header("cookie", cookies.join("; "));
        let response = request.send().await.unwrap().error_for_status().unwrap();
        for header in response.headers().get_all("set-cookie") {
            let (cookie, attributes) = header.to_str().unwrap().split_once(';').unwrap();
            let (name, _) = cookie.split_once('=').unwrap();
            if attributes.contains("Max-Age=-1") {
                self.jar.remove(name);
            } else {
                self.jar.insert(name.into(), cookie.into());
            }
        }
        response.text().await.unwrap().remove(0)
    }
}

async fn five_percent_of_clients_stay_on_the_canary(clients: usize, visits: usize) {
    let ns = Namespace::managed().await;
    let stop = Endpoint::new(Reply::Refuse).await;
    let analysis = json!({
        "interval": "1h",
        "drain": "1s",
        "stepWeight": 5,
        "sessionAffinity": { "cookieName": "next", "path": "/" },
        "webhooks": [stop.hook("rollback")],
    });
    let app = App::start(&ns, json!({ "analysis": analysis })).await;
    let traffic = app.traffic().await;
    app.release(2).await;
    let cookie = app.weight(5).await.session_affinity_cookie.unwrap();
    let request = to_gateway(&host(&ns, "shop"));
    let pinned = request.try_clone().unwrap().header("cookie", &cookie);
    assert_eq!(count(pinned, true).await, 50);

    // All arrive in one burst, for the reason that `Traffic::assert_share` gives.
    let arrive = async |_| {
        let mut browser = Browser::default();
        (browser.visit(&request).await, browser)
    };
    let arrivals = stream::iter(0..clients).map(arrive).buffer_unordered(20);
    let arrivals: Vec<_> = arrivals.collect().await;
    let browse = async |(first, mut browser): (char, Browser)| {
        for _ in 1..visits {
            assert_eq!(browser.visit(&request).await, first);
        }
        (first == '2').then_some(browser)
    };
    let browsers = stream::iter(arrivals).map(browse).buffer_unordered(4);
    let mut on_canary: Vec<_> = browsers.filter_map(async |found| found).collect().await;
    let share = on_canary.len();
    measured(&format!(
        "{share} of {clients} clients stayed on the canary at weight 5, for {visits} requests each"
    ));
    // Three standard deviations of 200 draws.
    assert!((1..=clients / 10).contains(&share), "{share}");

    stop.reply(Reply::Approve);
    app.edit(json!({ "analysis": { "interval": "1s" } })).await;
    app.ends(Reason::RollbackRequested).await;
    let status = app.at_rest().await;
    assert_eq!(status.session_affinity_cookie, None);
    assert_eq!(status.previous_session_affinity_cookie, Some(cookie));
    for browser in &mut on_canary {
        assert_eq!(browser.visit(&request).await, '1');
        assert_eq!(browser.jar, [].into());
    }
    traffic.assert_none_failed();
}

#[tokio::test]
async fn cookies_pin_clients_to_a_side_and_are_deleted_afterwards() {
    five_percent_of_clients_stay_on_the_canary(200, 5).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_thousand_clients_keep_their_sides_for_a_hundred_requests() {
    five_percent_of_clients_stay_on_the_canary(1000, 100).await;
}

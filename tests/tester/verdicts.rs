//! What the tester passes, and when it says that it cannot judge.

use super::*;

fn load(url: &str, more: Value) -> Value {
    let mut metadata = json!({ "type": "load", "url": url, "rate": "50" });
    json_patch::merge(&mut metadata, &more);
    json!({ "metadata": metadata, "type": "rollout", "attempt": 1, "interval": "1m" })
}

fn with(mut call: Value, changes: Value) -> Value {
    json_patch::merge(&mut call, &changes);
    call
}

async fn verdict(tester: &Tester, call: &Value) -> String {
    let mut answer = String::new();
    eventually("a verdict", async || {
        answer = tester.call("/", call.clone()).await;
        !answer.contains(UNDECIDED)
    })
    .await;
    answer
}

#[tokio::test]
async fn a_load_without_responses_passes_only_a_hook_that_just_starts_it() {
    let ((_app, url), tester) = (App::start().await, Tester::start("").await);
    let call = |kind| {
        let load = load(&format!("{url}/broken"), json!({}));
        with(load, json!({ "name": kind, "type": kind }))
    };
    for kind in ["rollout", "confirm-promotion", "rollback", "unheard-of"] {
        let answer = tester.call("/", call(kind)).await;
        assert_begins(&answer, "425 (undecided) the load has no responses");
        assert_begins(&verdict(&tester, &call(kind)).await, "417 ");
    }
    for kind in ["pre-rollout", "post-rollout", "event"] {
        assert_eq!(
            tester.call("/", call(kind)).await,
            "202 the load has started"
        );
    }
}

#[tokio::test]
async fn a_repeated_call_gets_the_same_verdict_and_a_retry_gets_its_own() {
    let ((_app, url), tester) = (App::start().await, Tester::start("").await);
    for (path, expected) in [("good", "202 0 of "), ("broken", "417 ")] {
        let first = load(&format!("{url}/{path}"), json!({ "rate": "0.1" }));
        assert_begins(&verdict(&tester, &first).await, expected);
        assert_begins(&tester.call("/", first.clone()).await, expected);
        let retry = with(first, json!({ "attempt": 2 }));
        assert_begins(&tester.call("/", retry).await, "425 (undecided)");
        assert!(tester.runs(1).await);
    }
}

#[tokio::test]
async fn responses_from_before_the_step_pass_nothing() {
    let ((app, url), tester) = (App::start().await, Tester::start("").await);
    let short = load(&url, json!({ "duration": "100ms" }));
    let step = with(short, json!({ "interval": "200ms" }));
    let an_interval_after_the_load = async || {
        eventually("the load's end", async || tester.runs(0).await).await;
        tokio::time::sleep(Duration::from_millis(250)).await;
    };
    let start = with(step.clone(), json!({ "type": "pre-rollout" }));
    assert_begins(&tester.call("/", start).await, "202 ");
    an_interval_after_the_load().await;
    assert!(app.count("GET /") > 0);
    assert_begins(&tester.call("/", step.clone()).await, "425 (undecided)");
    // That call held the step, so the load that it started belongs to the step.
    an_interval_after_the_load().await;
    assert_begins(&tester.call("/", step.clone()).await, "202 0 of ");
}

#[tokio::test]
async fn a_tester_that_others_have_filled_gives_no_verdict() {
    let (_app, url) = App::start().await;
    let others = with(load(&url, json!({})), json!({ "namespace": "other" }));
    let tester = Tester::start("--max-tasks 1 --max-rate 60").await;
    tester.call("/", others).await;
    for metadata in [
        json!({ "type": "load", "url": url, "rate": "1" }),
        json!({ "type": "load", "url": url, "rate": "20" }),
        json!({ "type": "check", "url": url }),
        json!({ "cmd": format!("curl {url}") }),
    ] {
        assert_begins(&tester.task(metadata).await, "429 (undecided) ");
    }
}

#[tokio::test]
async fn a_switch_is_open_for_one_attempt() {
    let tester = Tester::start("").await;
    let by_hand = json!({ "checksum": null, "phase": null });
    let openers = [by_hand, json!({ "phase": null }), json!({ "attempt": 1 })];
    for (index, opener) in openers.into_iter().enumerate() {
        for switch in ["gate", "rollback"] {
            let name = format!("shop-{index}");
            let ask = async |attempt: u32| {
                let call = json!({ "name": name, "attempt": attempt });
                tester.call(&format!("/{switch}/check"), call).await
            };
            assert_eq!(ask(1).await, "403 Forbidden");
            let mut opener = opener.clone();
            opener["name"] = name.as_str().into();
            assert_eq!(
                tester.call(&format!("/{switch}/open"), opener).await,
                "202 "
            );
            assert_eq!(ask(1).await, "200 Approved");
            assert_eq!(ask(2).await, "403 Forbidden", "{switch} {index}");
        }
    }
}

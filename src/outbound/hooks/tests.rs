use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use super::*;
use crate::api::{Phase, Reason, WebhookType};

use crate::messages::{Answer, Endpoint, OwnTrouble, Payload};
use crate::outbound::http::test_server::{
    Act, PATIENT, Server, client, closed_port, redirect, reply,
};
use crate::time::Timestamp;

const CALLS_PER_SERVER: usize = 256;
const RESERVED_PER_CANARY: usize = 2;

fn endpoint(url: &Url, retries: u32) -> Endpoint {
    Endpoint {
        url: url.clone(),
        timeout: PATIENT,
        retries,
        skip_tls_verification: false,
        secret: None,
    }
}

fn payload() -> Payload {
    Payload {
        name: "shop".into(),
        namespace: "prod".into(),
        step: None,
        phase: Phase::Progressing,
        checksum: "abc".into(),
        metadata: BTreeMap::new(),
        weight: 20,
        reason: None,
        deadline: None,
        images: Vec::new(),
        address: None,
        attempt: Some(3),
        kind: WebhookType::Rollout,
        interval: Duration::from_secs(90),
    }
}

/// Spawned, as the controller does it.
async fn ask(endpoint: Endpoint) -> Answer {
    let task = tokio::spawn(async move {
        call(&client(), &endpoint, &payload(), &Credentials::default())
            .await
            .unwrap()
    });
    task.await.unwrap()
}

/// The answer, and how many requests it took.
async fn play(script: impl Into<Vec<Act>>, retries: u32) -> (String, usize) {
    let server = Server::start(script).await;
    let answer = ask(endpoint(&server.url, retries)).await;
    (answer.to_string(), server.requests().len())
}

#[tokio::test]
async fn posts_the_payload_as_json() {
    let server = Server::start([reply(200, "")]).await;
    assert_eq!(ask(endpoint(&server.url, 3)).await, Answer::Passed);
    let [request] = &server.requests()[..] else {
        panic!("a pass is not repeated");
    };
    assert_eq!(request.method, "POST");
    assert_eq!(request.header("content-type"), ["application/json"]);
    assert_eq!(
        serde_json::from_str::<Value>(&request.body).unwrap(),
        json!({"name": "shop", "namespace": "prod", "phase": "Progressing", "checksum": "abc", "weight": 20,
            "attempt": 3, "type": "rollout", "interval": "1m30s"})
    );
}

#[test]
fn the_payload_carries_metadata_reason_and_deadline() {
    let payload = Payload {
        metadata: [("cmd".into(), "say \"{{ name }}\"".into())].into(),
        reason: Some(Reason::GateTimedOut),
        deadline: Some(Timestamp::from_micros(1_700_000_000_000_000)),
        ..payload()
    };
    let sent = json!(payload);
    assert_eq!(sent["metadata"], json!({"cmd": "say \"{{ name }}\""}));
    assert_eq!(sent["reason"], "GateTimedOut");
    assert_eq!(sent["deadline"], "2023-11-14T22:13:20.000000Z");
}

#[tokio::test]
async fn only_200_201_and_202_pass() {
    for (status, body, expected) in [
        (201, "made", "passed"),
        (202, "", "passed"),
        (203, "", "HTTP 203"),
        (204, "", "HTTP 204"),
        (403, "Forbidden\n", "HTTP 403: Forbidden"),
        (500, "test\r\n\x1bfailed", "HTTP 500: test failed"),
    ] {
        assert_eq!(play([reply(status, body)], 0).await.0, expected);
    }
}

#[tokio::test]
async fn quotes_little_of_an_endless_refusal() {
    let expected = format!("HTTP 500: {}...", "x".repeat(297));
    assert_eq!(play([Act::Flood(500)], 0).await.0, expected);
}

#[tokio::test]
async fn retries_trouble_but_not_a_verdict() {
    let then_pass = async |first| play([first, reply(200, "")], 1).await;
    let (busy, broken, dropped, used_up) = tokio::join!(
        then_pass(reply(429, "")),
        then_pass(reply(503, "")),
        then_pass(Act::Send(String::new())),
        play([reply(502, "first"), reply(500, "last")], 1),
    );
    for recovered in [busy, broken, dropped] {
        assert_eq!(recovered, ("passed".into(), 2));
    }
    assert_eq!(used_up, ("HTTP 500: last".into(), 2));
    assert_eq!(then_pass(reply(403, "")).await, ("HTTP 403".into(), 1));
    assert_eq!(then_pass(reply(501, "")).await, ("HTTP 501".into(), 1));
    let looping = play([redirect(307, "/")], 1).await;
    assert_eq!(looping, ("too many redirects".into(), 11));
}

#[tokio::test]
async fn each_attempt_has_its_own_timeout() {
    let server = Server::start([Act::Hang, Act::Trickle(200)]).await;
    let mut hook = endpoint(&server.url, 1);
    hook.timeout = Duration::from_secs(5);
    let answer = ask(hook).await;
    assert_eq!(answer.to_string(), "answer not finished within 5s");
    assert!(answer.is_transient());
}

#[tokio::test]
async fn a_login_page_opens_no_gate() {
    for status in [301, 302, 303] {
        let expected = format!("HTTP {status}: only 307 and 308 redirects are followed");
        let script = [redirect(status, "/login"), reply(200, "")];
        assert_eq!(play(script, 1).await, (expected, 1));
    }
}

#[tokio::test]
async fn redirects_that_keep_the_method_carry_the_payload() {
    let server = Server::start([redirect(307, "/a"), redirect(308, "/b"), reply(200, "")]).await;
    assert_eq!(ask(endpoint(&server.url, 0)).await, Answer::Passed);
    let requests = server.requests();
    assert_eq!((&*requests[2].method, &*requests[2].target), ("POST", "/b"));
    assert_eq!(requests[2].body, requests[0].body);
}

fn with_secrets(url: &Url) -> Endpoint {
    let mut url = url.join("/T0KEN?key=K3Y").unwrap();
    url.set_username("bot").unwrap();
    url.set_password(Some("p@ss")).unwrap();
    endpoint(&url, 0)
}

#[tokio::test]
async fn credentials_are_sent_and_never_shown() {
    let echo = "Cannot POST /T0KEN?key=K3Y as Basic Ym90OnBAc3M=";
    let server = Server::start([reply(404, echo)]).await;
    let answer = ask(with_secrets(&server.url)).await.to_string();
    assert_eq!(
        answer,
        "HTTP 404: Cannot POST [hidden]?[hidden] as Basic [hidden]"
    );
    let sent = &server.requests()[0];
    assert_eq!(sent.header("authorization"), ["Basic Ym90OnBAc3M="]);

    let (_held, url) = closed_port();
    let answer = ask(with_secrets(&url)).await;
    assert_eq!(answer, Answer::Unreachable("connection refused".into()));
    assert_eq!(
        format!("{:?}", with_secrets(&url)),
        "Endpoint { timeout: 60s, retries: 0, skip_tls_verification: false, .. }"
    );
}

#[tokio::test]
async fn a_self_signed_hook_needs_verification_off() {
    let (server, _) = Server::start_tls([reply(200, "")]).await;
    let mut hook = endpoint(&server.url, 0);
    let answer = ask(hook.clone()).await;
    assert_eq!(answer.to_string(), "TLS certificate not trusted");
    hook.skip_tls_verification = true;
    assert_eq!(ask(hook).await, Answer::Passed);
}

#[tokio::test]
async fn the_longest_call_counts_attempts_and_pauses() {
    let server = Server::start([reply(200, "")]).await;
    let longest = |retries| endpoint(&server.url, retries).longest_call().as_secs();
    assert_eq!([longest(0), longest(2)], [60, 3 * 60 + 2 * 30]);

    let mut endless = endpoint(&server.url, u32::MAX);
    endless.timeout = Duration::MAX;
    assert_eq!(endless.longest_call(), Duration::MAX);
    assert_eq!(ask(endless).await, Answer::Passed);
}

fn credentials(secret: &[(&str, &str)]) -> Result<Credentials, String> {
    let data = secret
        .iter()
        .map(|&(key, value)| (key.into(), value.into()));
    Credentials::from_secret(&data.collect())
}

#[tokio::test]
async fn a_secret_adds_headers_that_go_to_no_other_server_and_are_never_quoted() {
    let other = Server::start([reply(403, "T0KEN and K3YK3Y are wrong")]).await;
    let first = Server::start([redirect(307, other.url.as_str())]).await;
    let secret = [
        ("token", "T0KEN\n"),
        ("header.X-Api-Key", "K3YK3Y"),
        ("signingKey", "a"),
        ("notes", ""),
    ];
    let (hook, secret) = (endpoint(&first.url, 0), credentials(&secret).unwrap());
    let answer = call(&client(), &hook, &payload(), &secret).await.unwrap();
    assert_eq!(
        answer.to_string(),
        "HTTP 403: [hidden] and [hidden] are wrong"
    );
    let sent = first.requests().remove(0);
    assert_eq!(sent.header("authorization"), ["Bearer T0KEN"]);
    assert_eq!(sent.header("x-api-key"), ["K3YK3Y"]);
    let signed = secret.headers_for("/", sent.body.as_bytes(), Timestamp::now());
    assert_eq!(sent.header("x-serin-signature").len(), 1);
    assert!(other.requests()[0].header("x-serin-signature").is_empty());
    for name in ["authorization", "x-api-key", "x-serin-signature-256"] {
        assert_eq!(sent.header(name), [&signed[name]]);
        assert!(other.requests()[0].header(name).is_empty());
    }
}

#[test]
fn the_signature_is_that_of_rfc_4231() {
    let signer = credentials(&[("signingKey", "Jefe\n")]).unwrap();
    assert_eq!(
        signer.headers_for("/", b"what do ya want for nothing?", Timestamp::now())["x-serin-signature-256"],
        "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
    );
}

#[test]
fn a_secret_that_would_authenticate_nothing_is_refused() {
    for (entry, expected) in [
        (("password", "a"), "has no credentials"),
        (("token", "a\r\nb: c"), "control character"),
        (("header.", "a"), "is no header"),
        (("signingKey", "\n"), "empty signingKey"),
    ] {
        let problem = credentials(&[entry]).err().unwrap();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[tokio::test]
async fn a_call_beyond_the_limit_is_serins_own_trouble_and_a_dead_hook_is_not() {
    let (client, credentials, payload) = (client(), Credentials::default(), payload());
    let ask = async |url| super::call(&client, &endpoint(url, 0), &payload, &credentials).await;
    let (_held, gone) = closed_port();
    assert_eq!(
        ask(&gone).await,
        Ok(Answer::Unreachable("connection refused".into()))
    );

    let most = CALLS_PER_SERVER + RESERVED_PER_CANARY;
    let server = Server::start(vec![Act::Hang; most]).await;
    let calls = (0..=most).map(|_| Box::pin(ask(&server.url)));
    let (first_to_end, ..) = futures::future::select_all(calls).await;
    let cause = "not called: the controller already has 256 calls to this server under way";
    assert_eq!(first_to_end, Err(OwnTrouble(cause.into())));
}

/// Whether a call with this metadata holds the rollout, where it might have failed a check.
async fn holds(url: &Url, metadata: Value, timeout: Duration) -> bool {
    let payload = Payload {
        metadata: serde_json::from_value(metadata).unwrap(),
        ..payload()
    };
    let endpoint = Endpoint {
        timeout,
        ..endpoint(url, 0)
    };
    let answer = super::call(&client(), &endpoint, &payload, &Credentials::default()).await;
    assert_ne!(answer, Ok(Answer::Passed));
    answer.is_err()
}

#[tokio::test]
async fn a_tester_that_is_away_fails_no_check_and_a_failed_task_does() {
    let (_held, gone) = closed_port();
    for (metadata, is_a_task, answers_at_once) in [
        (json!({ "type": "load" }), true, true),
        (json!({ "cmd": "hey http://a" }), true, true),
        (json!({ "type": "check" }), true, false),
        (json!({ "type": "bash", "cmd": "curl a" }), true, false),
        (json!({ "type": "smoke" }), false, false),
        (json!({}), false, false),
    ] {
        assert_eq!(holds(&gone, metadata.clone(), PATIENT).await, is_a_task);
        for (act, timeout, expected) in [
            (Act::Send(String::new()), PATIENT, is_a_task),
            (reply(503, "no healthy upstream"), PATIENT, is_a_task),
            (reply(504, ""), PATIENT, answers_at_once),
            (Act::Hang, Duration::from_millis(50), answers_at_once),
            (reply(500, "the check failed"), PATIENT, false),
            (reply(417, "9 of 9 failed"), PATIENT, false),
        ] {
            let server = Server::start([act]).await;
            let found = holds(&server.url, metadata.clone(), timeout).await;
            assert_eq!(found, expected, "{metadata}");
        }
    }
}

#[tokio::test]
async fn an_undecided_answer_fails_no_check_and_an_early_one_is_not_retried() {
    let undecided = |status: u16| {
        let head = "x-serin-undecided: true\r\ncontent-length: 4\r\nconnection: close";
        Act::Send(format!("HTTP/1.1 {status} X\r\n{head}\r\n\r\nwait"))
    };
    let server = Server::start([undecided(429), undecided(425), reply(200, "")]).await;
    let (hook, credentials) = (endpoint(&server.url, 5), Credentials::default());
    let answer = super::call(&client(), &hook, &payload(), &credentials).await;
    assert_eq!(answer, Err(OwnTrouble("HTTP 425: wait".into())));
}

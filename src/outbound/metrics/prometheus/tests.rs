use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::messages::Reading;
use crate::outbound::http::Client;
use crate::outbound::http::test_server::{
    Act, Request, Server, client, client_for, closed_port, redirect, reply,
};

fn success(result_type: &str, result: Value) -> Value {
    json!({"status": "success", "data": {"result": result, "resultType": result_type}})
}

fn vector(values: &[&str]) -> Value {
    let series = |value| json!({"metric": {"pod": "a"}, "value": [1.5, value]});
    success("vector", values.iter().map(series).collect())
}

fn with(mut answer: Value, key: &str, value: Value) -> Value {
    answer[key] = value;
    answer
}

fn ok(answer: Value) -> Act {
    reply(200, &answer.to_string())
}

/// Spawned, as the controller does it.
async fn ask_up(backend: Backend) -> Reading {
    let task = tokio::spawn(async move { query(&client(), &backend, "up").await });
    task.await.unwrap()
}

async fn reading(act: Act) -> Reading {
    let server = Server::start([act]).await;
    ask_up(Backend::at(server.url.clone())).await
}

#[tokio::test]
async fn gives_every_series() {
    let remark = json!(["PromQL info: metric might not be a counter"]);
    for (answer, expected) in [
        (vector(&["1", "0.25", "1e-3"]), "Values([1.0, 0.25, 0.001])"),
        (vector(&["NaN", "+Inf", "-Inf"]), "Values([NaN, inf, -inf])"),
        (success("scalar", json!([1.5, "7"])), "Values([7.0])"),
        (with(vector(&["1"]), "warnings", remark), "Values([1.0])"),
        (
            with(vector(&["1"]), "isPartial", json!(false)),
            "Values([1.0])",
        ),
        (vector(&[]), "NoData"),
        (success("vector", Value::Null), "NoData"),
    ] {
        assert_eq!(format!("{:?}", reading(ok(answer)).await), expected);
    }
}

#[tokio::test]
async fn an_answer_that_cannot_be_judged_is_unavailable() {
    let error = json!({"status": "error", "errorType": "422", "error": "bad\nquery"});
    let lost_store = json!(["PromQL info: fine", "remote_read: store is down"]);
    let histogram = json!([{"metric": {}, "histogram": [1.5, {"count": "1"}]}]);
    let malformed = "not a Prometheus query result";
    for (act, expected) in [
        (reply(422, &error.to_string()), "HTTP 422: bad query"),
        (ok(error), "the query failed: bad query"),
        (reply(502, "Bad Gateway"), "HTTP 502: Bad Gateway"),
        (reply(206, &vector(&["1"]).to_string()), "HTTP 206"),
        (redirect(302, "/login"), "HTTP 302: only 307 and 308"),
        (
            ok(with(vector(&["1"]), "isPartial", json!(true))),
            "partial answer",
        ),
        (
            ok(with(vector(&[]), "warnings", lost_store)),
            "partial answer: remote_read",
        ),
        (ok(success("matrix", json!([]))), "gives a range"),
        (ok(success("string", json!([1.5, "1"]))), "gives a string"),
        (ok(success("vector", histogram)), "gives a histogram"),
        (ok(success("vector", json!(7))), malformed),
        (ok(vector(&["1", "many"])), malformed),
        (ok(json!({"status": "success"})), malformed),
        (reply(200, "<html>Sign in</html>"), malformed),
        (reply(200, &"[".repeat(100_000)), malformed),
        (Act::Flood(200), "answer larger than 4 MiB"),
    ] {
        let reading = reading(act).await;
        let says_why = matches!(&reading, Reading::Unavailable(cause) if cause.contains(expected));
        assert!(says_why, "{expected}: {reading:?}");
    }
}

#[tokio::test]
async fn a_server_that_is_gone_or_stuck_is_unavailable() {
    let (_held, url) = closed_port();
    let readings = tokio::join!(
        ask_up(Backend::at(url)),
        reading(Act::Hang),
        reading(Act::Trickle(200))
    );
    let causes = [
        "connection refused",
        "no answer within 5s",
        "answer not finished within 5s",
    ];
    let expected = causes.map(|cause| Reading::Unavailable(cause.into()));
    assert_eq!(readings, expected.into());
}

#[tokio::test]
async fn sends_the_query_as_written_below_the_path_prefix() {
    let promql = "# errors & more\nsum(up{a=~\"x  y+\"})\n";
    for (prefix, path) in [("/", ""), ("/prom", "/prom"), ("/a/b//", "/a/b")] {
        let server = Server::start([ok(vector(&[]))]).await;
        let backend = Backend::at(server.url.join(prefix).unwrap());
        assert_eq!(query(&client(), &backend, promql).await, Reading::NoData);
        let asked = server.url.join(&server.requests()[0].target).unwrap();
        assert_eq!(asked.path(), format!("{path}/api/v1/query"));
        let expected = [("query", promql)];
        let expected = expected.map(|(name, value)| (name.into(), value.into()));
        assert_eq!(asked.query_pairs().collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn keeps_the_parameters_and_the_login_of_its_address() {
    for prefix in ["", "/prom"] {
        let server = Server::start([ok(vector(&["1"]))]).await;
        let mut address = server.url.join(&format!("{prefix}?tenant=a")).unwrap();
        address.set_username("bot").unwrap();
        address.set_password(Some("pass")).unwrap();
        assert_eq!(
            ask_up(Backend::at(address)).await,
            Reading::Values(vec![1.0])
        );
        let request = server.requests().remove(0);
        let start = format!("{prefix}/api/v1/query?tenant=a&query=up");
        assert!(request.target.starts_with(&start), "{}", request.target);
        assert_eq!(request.header("authorization"), ["Basic Ym90OnBhc3M="]);
    }
}

#[tokio::test]
async fn a_server_outside_the_allow_list_is_not_asked() {
    let server = Server::start([ok(vector(&["1"]))]).await;
    let mut by_name = server.url.clone();
    by_name.set_host(Some("localhost")).unwrap();
    for address in [server.url.clone(), by_name] {
        let reading = query(&client_for("example.com"), &Backend::at(address), "up").await;
        assert_eq!(
            reading,
            Reading::Unavailable(Failure::NotAllowed.to_string())
        );
    }
    assert!(server.requests().is_empty());
}

fn backend(changes: Value, secret: Option<&[(&str, &str)]>) -> Result<Backend, String> {
    let mut provider = json!({"type": "prometheus", "address": "http://127.0.0.1"});
    for (field, value) in changes.as_object().unwrap() {
        provider[field] = value.clone();
    }
    let spec = serde_json::from_value(json!({"provider": provider, "query": "up"})).unwrap();
    let entry = |&(key, value): &(&str, &str)| (key.into(), value.into());
    let secret: Option<BTreeMap<_, _>> = secret.map(|data| data.iter().map(entry).collect());
    Backend::from_template(&spec, secret.as_ref())
}

async fn authenticate(secret: &[(&str, &str)], act: Act) -> (Request, Reading) {
    let server = Server::start([act]).await;
    let provider = json!({
        "address": server.url.as_str(),
        "secretRef": {"name": "login"},
        "headers": {"X-Scope-OrgID": ["a", "b"], "Authorization": ["overridden"]},
    });
    let backend = backend(provider, Some(secret)).unwrap();
    let printed = format!("{backend:?}");
    assert_eq!(printed, "Backend { skip_tls_verification: false, .. }");
    let reading = ask_up(backend).await;
    (server.requests().remove(0), reading)
}

#[tokio::test]
async fn sends_headers_and_credentials_and_never_shows_them() {
    let secret = [
        ("username", "bot"),
        ("password", "p@ss"),
        ("token", "T0KEN\n"),
    ];
    let (request, reading) = authenticate(&secret, reply(401, "T0KEN has expired")).await;
    assert_eq!(request.header("authorization"), ["Bearer T0KEN"]);
    assert_eq!(request.header("x-scope-orgid"), ["a", "b"]);
    let expected = "HTTP 401: [hidden] has expired";
    assert_eq!(reading, Reading::Unavailable(expected.into()));

    let (request, _) = authenticate(&secret[..2], ok(vector(&[]))).await;
    assert_eq!(request.header("authorization"), ["Basic Ym90OnBAc3M="]);
}

#[tokio::test]
async fn headers_follow_a_redirect_only_within_the_server() {
    let other = Server::start([ok(vector(&["1"]))]).await;
    let first = Server::start([redirect(307, "/near"), redirect(308, other.url.as_str())]).await;
    let provider = json!({"address": first.url.as_str(), "headers": {"X-Key": ["K3Y"]}});
    let reading = ask_up(backend(provider, None).unwrap()).await;
    assert_eq!(reading, Reading::Values(vec![1.0]));
    assert_eq!(first.requests()[1].header("x-key"), ["K3Y"]);
    assert!(other.requests()[0].header("x-key").is_empty());
}

#[tokio::test]
async fn a_self_signed_server_needs_insecure_skip_verify() {
    let (server, _) = Server::start_tls([ok(vector(&["1"]))]).await;
    for (skip, expected) in [
        (
            false,
            Reading::Unavailable("TLS certificate not trusted".into()),
        ),
        (true, Reading::Values(vec![1.0])),
    ] {
        let provider = json!({"address": server.url.as_str(), "insecureSkipVerify": skip});
        assert_eq!(ask_up(backend(provider, None).unwrap()).await, expected);
    }
}

#[test]
fn a_broken_template_names_its_field() {
    for (provider, expected) in [
        (json!({"type": "keptn"}), "type: keptn is not supported"),
        (json!({"address": null}), "address: must be"),
        (json!({"address": "prometheus:9090"}), "address: must be"),
        (
            json!({"headers": {"a b": ["c"]}}),
            "headers.a b: is not a header name",
        ),
        (
            json!({"headers": {"a": ["b\r\nc: d"]}}),
            "headers.a: has a control",
        ),
        (
            json!({"headers": {"a": vec!["b"; 65]}}),
            "headers: has too many",
        ),
    ] {
        let problem = backend(provider, None).unwrap_err();
        let expected = format!("spec.provider.{expected}");
        assert!(problem.starts_with(&expected), "{problem}");
    }
    for (secret, expected) in [
        (None, "is missing"),
        (Some(&[("username", "bot")][..]), "has no credentials"),
        (Some(&[("token", "a\nb")]), "has a control character"),
    ] {
        let problem = backend(json!({"secretRef": {"name": "login"}}), secret).unwrap_err();
        let expected = format!("spec.provider.secretRef: Secret login {expected}");
        assert!(problem.starts_with(&expected), "{problem}");
    }
}

async fn query(client: &Client, backend: &Backend, query: &str) -> Reading {
    crate::outbound::metrics::reading(super::query(client, backend, query).await).unwrap()
}

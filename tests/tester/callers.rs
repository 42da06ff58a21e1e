//! Who may reach the tester's routes.

use serin::api::{Phase, WebhookType};
use serin::internals::{Backend, Credentials, Period, call_hook, query_metric};
use serin::messages::{Answer, Endpoint, Payload};
use serin::time::Timestamp;

use super::*;

const THEIRS: &str = r#"{"name": "cart", "namespace": "other"}"#;

async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

async fn their_gate(tester: &Tester) -> String {
    tester.send("/gate/check", THEIRS.into(), &[]).await
}

/// Like any proxy, it drops the headers that `Connection` names.
async fn proxy_to(tester: &Tester) -> String {
    let (client, to) = (tester.client.clone(), tester.address.clone());
    let forward = move |uri: Uri, mut headers: HeaderMap, body: String| async move {
        if let Some(named) = headers.remove("connection") {
            for name in named.to_str().unwrap().split(',') {
                headers.remove(name.trim());
            }
        }
        let request = client.post(format!("http://{to}{uri}")).headers(headers);
        request.body(body).send().await.unwrap().status()
    };
    serve(Router::new().fallback(forward)).await
}

#[tokio::test]
async fn no_task_reaches_a_testers_routes_by_any_address() {
    let (tester, replica) = (Tester::start("").await, Tester::start("").await);
    let own = format!("http://{}/gate/open", tester.address);
    let target = own.clone();
    let redirect = move || async move { Redirect::temporary(&target) };
    let redirect = serve(Router::new().fallback(redirect)).await;
    let proxy = proxy_to(&tester).await;
    for rest in [
        own.clone(),
        own.replace("127.0.0.1", "localhost"),
        format!("-H 'X-Serin-Relayed:' -A curl -H 'Host: shop' {own}"),
        format!("-L {redirect}"),
        format!("{proxy}/gate/open"),
        format!("-H 'Connection: close, X-Serin-Relayed' {proxy}/gate/open"),
        format!("{}/gate/open", replica.address),
        format!("{}/rollback/open", tester.address),
        format!("{}/metrics", tester.address),
    ] {
        let answer = tester.bash(&format!("curl -f -d '{THEIRS}' {rest}")).await;
        assert_eq!(answer, "500 curl failed: status 403", "{rest}");
    }
    let check = json!({ "type": "check", "url": own, "body": THEIRS });
    assert_begins(
        &tester.task(check).await,
        "500 the check got status 403: a task or a query may not call the tester",
    );
    let hey = format!("hey -n 1 -c 1 -m POST -d '{THEIRS}' {own}");
    assert!(tester.bash(&hey).await.contains("[403] 1 responses"));
    for tester in [&tester, &replica] {
        assert_eq!(their_gate(tester).await, "403 Forbidden");
    }
}

#[tokio::test]
async fn a_task_cannot_choose_where_its_request_ends() {
    let ((app, url), tester) = (App::start().await, Tester::start("").await);
    for header in ["Content-Length: 0", "Transfer-Encoding: chunked"] {
        let line = format!("curl -f -H '{header}' -d whole {url}");
        assert_begins(&tester.bash(&line).await, "200 ");
    }
    assert_eq!(app.count(r#""content-length": "5""#), 2);
}

fn hmac(text: &str) -> String {
    use aws_lc_rs::hmac::{HMAC_SHA256, Key, sign};
    hex::encode(sign(&Key::new(HMAC_SHA256, b"key"), text.as_bytes()))
}

#[tokio::test]
async fn a_signature_holds_for_one_path_one_body_and_five_minutes() {
    let folder = empty_folder("credentials");
    std::fs::write(folder.join("token"), "secret\n").unwrap();
    std::fs::write(folder.join("signingKey"), "key").unwrap();
    let tester = Tester::start(&format!("--credentials {}", folder.display())).await;
    let now = Timestamp::now().as_micros() / 1_000_000;
    let signed = |at: i64, path: &str| {
        let code = hmac(&format!("{at}\n{path}\n{{}}"));
        format!("t={at},sha256={code}")
    };
    let (token, path) = (("authorization", "Bearer secret"), "/gate/open");
    let redated = signed(now - 900, path).replace(&(now - 900).to_string(), &now.to_string());
    for (body, signature, expected) in [
        ("{}", signed(now, path), "202"),
        ("{}", signed(now - 60, path), "202"),
        ("{ }", signed(now, path), "401"),
        ("{}", signed(now, "/gate/check"), "401"),
        ("{}", signed(now - 900, path), "401"),
        ("{}", signed(now + 900, path), "401"),
        ("{}", signed(i64::MIN, path), "401"),
        ("{}", redated, "401"),
        ("{}", "t=,".into(), "401"),
    ] {
        let headers = [token, ("x-serin-signature", &signature)];
        assert_begins(&tester.send(path, body.into(), &headers).await, expected);
    }
    let (whole, of_the_body) = (signed(now, path), format!("sha256={}", hmac("{}")));
    for headers in [
        &[token][..],
        &[("x-serin-signature", &whole)],
        &[token, ("x-serin-signature-256", &of_the_body)],
    ] {
        let answer = tester.send(path, "{}".into(), headers).await;
        assert_begins(&answer, "401 (undecided) ");
    }
}

#[tokio::test]
async fn the_controllers_own_signature_is_accepted() {
    let folder = empty_folder("signing");
    std::fs::write(folder.join("signingKey"), "key").unwrap();
    let tester = Tester::start(&format!("--credentials {}", folder.display())).await;
    let secret = [("signingKey".into(), b"key".to_vec())].into();
    let credentials = Credentials::from_secret(&secret).unwrap();
    let url = format!("http://{}/gate/open?by=a b#c", tester.address);
    let endpoint = Endpoint {
        url: url.parse().unwrap(),
        timeout: Duration::from_secs(120),
        retries: 0,
        skip_tls_verification: false,
        secret: None,
    };
    let payload = Payload {
        name: "shop".into(),
        namespace: "prod".into(),
        step: None,
        phase: Phase::Progressing,
        checksum: "a".into(),
        metadata: [].into(),
        weight: 0,
        reason: None,
        deadline: None,
        images: Vec::new(),
        address: None,
        attempt: Some(1),
        kind: WebhookType::PreRollout,
        interval: Duration::from_millis(1500),
    };
    let client = serin::internals::Client::new().unwrap();
    let answer = call_hook(&client, &endpoint, &payload, &credentials)
        .await
        .unwrap();
    assert_eq!(answer, Answer::Passed);
}

/// The controller sends a template's query as it is, and the tester admits the controller.
#[tokio::test]
async fn no_metric_query_reaches_a_testers_routes() {
    let tester = Tester::start("").await;
    let address = format!("http://{}/gate/open", tester.address);
    let provider =
        json!({ "type": "web", "address": address, "method": "POST", "jsonPath": "$.a" });
    let template = serde_json::from_value(json!({ "provider": provider, "query": THEIRS }));
    let backend = Backend::from_template(&template.unwrap(), None).unwrap();
    let period = Period {
        lag: backend.ingestion_lag,
        now: Timestamp::now(),
        window: Duration::from_secs(60),
        not_before: None,
    };
    let client = serin::internals::Client::new().unwrap();
    let reading = query_metric(&client, &backend, THEIRS, period).await;
    assert_eq!(their_gate(&tester).await, "403 Forbidden");
    let reading = format!("{reading:?}");
    assert!(reading.contains("may not call the tester"), "{reading}");
}

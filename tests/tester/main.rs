//! `serin tester` as a process, with an app on loopback. `tests/cluster/tester.rs` has it in a rollout.

#![allow(clippy::unwrap_used, clippy::panic)]

mod callers;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

const UNDECIDED: &str = "(undecided) ";

struct Tester {
    address: String,
    process: Child,
    client: reqwest::Client,
}

impl Tester {
    async fn start(flags: &str) -> Self {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let mut command = Command::new(env!("CARGO_BIN_EXE_serin"));
        command.args(
            "tester -port 0 --listen 127.0.0.1"
                .split(' ')
                .chain(flags.split_whitespace()),
        );
        command
            .env_clear()
            .env("KUBECONFIG", "no-such-file")
            .env("PATH", "/usr/bin:/bin");
        let mut process = command
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
        let address = loop {
            let line: Value =
                serde_json::from_str(&log.next_line().await.unwrap().unwrap()).unwrap();
            if let Some(address) = line["address"].as_str() {
                break address.into();
            }
        };
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                println!("{line}")
            }
        });
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(120));
        Self {
            address,
            process,
            client: client.build().unwrap(),
        }
    }

    /// The status, [`UNDECIDED`] if the answer is marked so, and the body.
    async fn send(&self, path: &str, body: String, headers: &[(&str, &str)]) -> String {
        let mut request = self
            .client
            .post(format!("http://{}{path}", self.address))
            .body(body);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let response = request.send().await.unwrap();
        let mark = response.headers().get("x-serin-undecided");
        format!(
            "{} {}{}",
            response.status().as_u16(),
            mark.map_or("", |_| UNDECIDED),
            response.text().await.unwrap()
        )
    }

    async fn call(&self, path: &str, changes: Value) -> String {
        let mut payload =
            json!({ "name": "shop", "namespace": "prod", "phase": "Progressing", "checksum": "a" });
        json_patch::merge(&mut payload, &changes);
        self.send(path, payload.to_string(), &[]).await
    }

    async fn task(&self, metadata: Value) -> String {
        self.call("/", json!({ "metadata": metadata })).await
    }

    async fn bash(&self, line: &str) -> String {
        self.task(json!({ "type": "bash", "cmd": line, "returnCmdOutput": "true" }))
            .await
    }

    async fn runs(&self, tasks: u32) -> bool {
        self.send("/metrics", String::new(), &[])
            .await
            .contains(&format!("serin_tester_tasks {tasks}\n"))
    }
}

/// Keeps a line for each request.
#[derive(Clone, Default)]
struct App(Arc<Mutex<Vec<String>>>);

impl App {
    async fn start() -> (Self, String) {
        let (app, listener) = (
            Self::default(),
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
        );
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(
                listener,
                Router::new().fallback(Self::answer).with_state(app.clone()),
            )
            .into_future(),
        );
        (app, url)
    }

    async fn answer(
        State(app): State<Self>,
        method: Method,
        uri: Uri,
        headers: HeaderMap,
        body: String,
    ) -> impl IntoResponse {
        app.0
            .lock()
            .push(format!("{method} {uri} {headers:?} {body}"));
        match uri.path() {
            "/broken" => (StatusCode::INTERNAL_SERVER_ERROR, "no database").into_response(),
            "/away" => Redirect::to("http://127.0.0.2:1/").into_response(),
            "/slow" => {
                tokio::time::sleep(Duration::from_millis(100)).await;
                StatusCode::OK.into_response()
            }
            "/api/v1/process" => r#"{"instanceId": "p"}"#.into_response(),
            "/api/v1/process/p" => r#"{"status": "FAILED"}"#.into_response(),
            path if path.starts_with("/perftest") => {
                r#"{"id": 8, "status": [{"status_id": "TESTING"}]}"#.into_response()
            }
            _ => "{\n\"token\": 1\n}".into_response(),
        }
    }

    fn count(&self, part: &str) -> usize {
        self.0
            .lock()
            .iter()
            .filter(|line| line.contains(part))
            .count()
    }
}

async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("gave up waiting for {what}");
}

#[track_caller]
fn assert_begins(answer: &str, start: &str) {
    assert!(
        answer.starts_with(start),
        "expected {start:?}, got {answer:?}"
    );
}

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("tester-{name}"));
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

#[tokio::test]
#[rustfmt::skip]
async fn its_routes_answer_as_flaggers_do_and_an_approval_is_for_one_revision() {
    let tester = Tester::start("-namespace-regexp=^prod").await;
    let by_hand = || json!({ "checksum": null, "phase": null });
    for (path, changes, expected) in [
        ("/healthz", json!({}), "200 OK"),
        ("/gate/approve", json!({}), "200 OK"),
        ("/gate/halt", json!({}), "403 Forbidden"),
        ("/gate/check", json!({}), "403 Forbidden"),
        ("/gate/open", by_hand(), "202 "),
        ("/gate/check", json!({}), "200 Approved"),
        ("/gate/check", by_hand(), "200 Approved"),
        ("/gate/check", json!({ "checksum": "b" }), "403 Forbidden"),
        ("/gate/check", json!({ "name": "cart" }), "403 Forbidden"),
        ("/rollback/check", json!({}), "403 Forbidden"),
        ("/rollback/open", json!({}), "202 "),
        ("/gate/close", by_hand(), "202 "),
        ("/gate/check", json!({}), "403 Forbidden"),
        ("/rollback/check", json!({}), "200 Approved"),
        ("/rollback/close", json!({}), "202 "),
        ("/rollback/check", json!({}), "403 Forbidden"),
        ("/gate/open", json!({ "namespace": "test" }), "403 Forbidden"),
        ("/gate/open", json!({ "name": "../secrets" }), "400 name must be"),
        ("/gate/open", json!({ "metadata": { "a": 1 } }), "400 the body is not a webhook's payload (metadata.a"),
        ("/any/path", json!({}), "400 metadata is missing"),
        ("/", json!({ "metadata": { "cmd": "wrk -d 1m http://a" } }), "403 \"wrk\" needs a tester that runs with --allow-shell"),
    ] {
        assert_begins(&tester.call(path, changes).await, expected);
    }
}

#[tokio::test]
async fn hey_sends_what_its_line_says_and_counts_latency_from_when_a_request_was_due() {
    let ((app, url), tester) = (App::start().await, Tester::start("").await);
    let summary = tester
        .bash(&format!(
            "hey -n 20 -c 2 -m POST -d '{{a: 1}}' -host shop.test -H 'Cookie: a=b' {url}/cart"
        ))
        .await;
    assert!(
        summary.starts_with("200 Sent 20 requests") && summary.contains("[200] 20 responses"),
        "{summary}"
    );
    for part in [
        "POST /cart",
        r#""host": "shop.test""#,
        r#""cookie": "a=b""#,
        "{a: 1}",
    ] {
        assert_eq!(app.count(part), 20, "{part}");
    }
    // The app sleeps 100 ms for each, so the fifth ends at least 460 ms after it was due.
    let summary = tester
        .bash(&format!("hey -n 5 -c 1 -q 100 {url}/slow"))
        .await;
    let slowest: f64 = summary
        .split_once("slowest ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(slowest >= 450.0, "{summary}");
}

#[tokio::test]
#[rustfmt::skip]
async fn curl_and_check_judge_the_response() {
    let ((_app, url), tester) = (App::start().await, Tester::start("").await);
    for (line, expected) in [
        ("curl -sd 'test' URL/token | grep token", "200 \"token\": 1\n"),
        ("curl -s URL/broken | grep token", "500 grep found no \"token\" in the response, which had status 500: no database"),
        ("curl -s URL/broken", "200 no database"),
        ("curl -sf URL/broken", "500 curl failed: status 500"),
        ("curl -s -o /dev/null -w '%{http_code}' URL/away | grep ^303", "200 303"),
        ("curl -sI URL | grep Content-Type", "200 Content-Type: text/plain"),
        ("curl -s -m 0.01 URL/slow", "500 curl failed: no answer within"),
    ] {
        assert_begins(&tester.bash(&line.replace("URL", &url)).await, expected);
    }
    for (mut metadata, expected) in [
        (json!({ "expectBody": "token" }), "200 "),
        (json!({ "expectBody": "cart" }), "500 the check got a body without \"cart\""),
        (json!({ "path": "/broken" }), "500 the check got status 500: no database"),
        (json!({ "path": "/broken", "expectStatus": "404, 5xx" }), "200 "),
    ] {
        metadata["type"] = "check".into();
        assert_begins(&tester.call("/", json!({ "metadata": metadata, "address": url.strip_prefix("http://") })).await, expected);
    }
}

#[tokio::test]
async fn curl_retries_only_what_may_pass() {
    let ((app, url), tester) = (App::start().await, Tester::start("").await);
    for (path, expected, requests) in [("/broken", "500 curl failed", 2), ("/away", "200", 1)] {
        let answer = tester.bash(&format!("curl -f --retry 1 {url}{path}")).await;
        assert_begins(&answer, expected);
        assert_eq!(app.count(path), requests);
    }
}

#[tokio::test]
async fn a_check_waits_a_moment_for_a_service_that_has_only_just_got_its_pods() {
    let (tester, socket) = (
        Tester::start("").await,
        tokio::net::TcpSocket::new_v4().unwrap(),
    );
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let line = format!("curl -f {}", socket.local_addr().unwrap());
    assert_eq!(
        tester.bash(&line).await,
        "500 curl failed: connection refused"
    );
    let late = async {
        eventually("the task", async || tester.runs(1).await).await;
        let app = Router::new().fallback(async || "here");
        tokio::spawn(axum::serve(socket.listen(8).unwrap(), app).into_future());
    };
    assert_eq!(tokio::join!(tester.bash(&line), late).0, "200 here");
}

#[tokio::test]
async fn load_has_one_copy_reports_to_the_next_call_and_ends_with_its_rollout() {
    let ((app, url), tester) = (
        App::start().await,
        Tester::start("--max-rate 100 --max-tasks 2").await,
    );
    let load = |path, rate| json!({ "type": "load", "url": format!("{url}/{path}"), "rate": rate, "duration": "2m" });
    assert_begins(&tester.task(load("broken", "20")).await, "425 (undecided)");
    let mut answer = String::new();
    eventually("a verdict", async || {
        answer = tester.task(load("broken", "20")).await;
        answer.starts_with("417")
    })
    .await;
    assert!(
        answer.ends_with("100% and over the 1% allowed. The last got status 500"),
        "{answer}"
    );
    assert!(tester.runs(1).await);

    assert_begins(
        &tester.task(load("a", "101")).await,
        "400 101 requests a second",
    );
    assert_begins(
        &tester.task(load("a", "90")).await,
        "429 (undecided) 90 requests a second, beside 20",
    );
    assert_begins(
        &tester
            .task(json!({ "cmd": format!("hey -z 2m -q 1 -c 1 {url}") }))
            .await,
        "202 ",
    );
    assert_begins(
        &tester.task(load("a", "1")).await,
        "429 (undecided) the tester already runs 2 tasks",
    );

    assert_begins(
        &tester
            .call(
                "/",
                json!({ "checksum": "b", "type": "pre-rollout", "metadata": load("next", "20") }),
            )
            .await,
        "202 ",
    );
    assert!(tester.runs(1).await);
    let before = app.count("/broken");
    eventually("the next revision's load", async || app.count("/next") > 30).await;
    assert!(app.count("/broken") < before + 10);
}

#[tokio::test]
async fn a_command_runs_once_and_its_whole_group_ends_at_the_timeout_and_with_the_tester() {
    let folder = empty_folder("shell");
    let file = |name| folder.join(name).display().to_string();
    let tester = Tester::start("--allow-shell").await;
    let failure = tester.bash("seq 100000; echo last words >&2; exit 3").await;
    assert_begins(&failure, "500 bash ended with exit status: 3: ...");
    assert!(failure[..300].contains("100000 last words") && failure.len() < 70_000);

    let line = format!(
        "echo run >> {0}; for _ in $(seq 600); do [ -e {1} ] || sleep 0.1; done",
        file("runs"),
        file("go")
    );
    for _ in 0..3 {
        assert_begins(&tester.task(json!({ "cmd": line })).await, "202 ");
    }
    std::fs::write(file("go"), "").unwrap();
    eventually("its end", async || tester.runs(0).await).await;
    assert_eq!(std::fs::read_to_string(file("runs")).unwrap(), "run\n");

    let spawning = |name| format!("sleep 120 & echo $! > {}; wait", file(name));
    let child = |name| {
        std::fs::read_to_string(file(name))
            .ok()
            .filter(|pid| pid.ends_with('\n'))
    };
    let has_ended = |name| {
        std::fs::read(format!("/proc/{}/cmdline", child(name).unwrap().trim()))
            .map_or(true, |line| line.is_empty())
    };
    let hasty = Tester::start("--allow-shell --timeout 5s").await;
    assert_begins(
        &hasty.bash(&spawning("late")).await,
        "500 bash was stopped at the tester's --timeout of 5s",
    );
    eventually("the child's end", async || has_ended("late")).await;

    tester.task(json!({ "cmd": spawning("left") })).await;
    eventually("a child", async || child("left").is_some()).await;
    let pid =
        rustix::process::Pid::from_raw(tester.process.id().unwrap().try_into().unwrap()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    eventually("the child's end", async || has_ended("left")).await;
}

#[tokio::test]
async fn it_keeps_to_its_destinations() {
    let ((_app, url), tester) = (
        App::start().await,
        Tester::start("--allowed-destinations 127.0.0.1").await,
    );
    let refusal = "not called: the tester's --allowed-destinations does not list it";
    assert_eq!(
        tester
            .task(json!({ "cmd": "hey http://127.0.0.2:1/" }))
            .await,
        format!("403 {refusal}")
    );
    assert_eq!(
        tester.bash(&format!("curl -L {url}/away")).await,
        format!("500 curl failed: {refusal}")
    );
}

#[tokio::test]
async fn it_drives_mocks_of_concord_and_ngrinder() {
    let ((app, url), tester) = (App::start().await, Tester::start("--allow-shell").await);
    let key = empty_folder("concord").join("key");
    std::fs::write(&key, "secret\n").unwrap();
    let concord = json!({
        "type": "concord", "server": url, "org": "o", "project": "p", "repo": "r", "entrypoint": "e",
        "endpoint": "http://shop-canary", "apiKeyPath": key, "pollInterval": "1", "arguments.a": "b",
    });
    assert_eq!(
        tester.task(concord).await,
        "500 Concord's process p ended as FAILED"
    );
    assert_eq!(
        [
            app.count(r#""authorization": "secret""#),
            app.count("name=\"arguments.a\"\r\n\r\nb\r\n")
        ],
        [2, 1]
    );

    let ngrinder = json!({ "type": "ngrinder", "server": url, "clone": "7", "username": "admin", "passwd": "YWRtaW4=" });
    assert_begins(&tester.task(ngrinder).await, "202 ");
    eventually("a poll", async || {
        app.count("GET /perftest/api/8/status") > 0
    })
    .await;
    tester
        .call(
            "/",
            json!({ "phase": "Failed", "metadata": { "cmd": "true" } }),
        )
        .await;
    eventually("the stop", async || {
        app.count("PUT /perftest/api/8?action=stop") == 1
    })
    .await;
    assert_eq!(app.count("POST /perftest/api/7/clone_and_start"), 1);
}

//! The dashboard on the lab. The tests that drive Chromium run alone, because it takes a whole core.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::support::*;

/// The provider that the lab's API server trusts.
const ISSUER: &str = "https://10.200.0.1:9444";
const CLIENT_SECRET: &str = "a secret of the test's";

/// Runs a script of `tests/browser`.
async fn browse(script: &str, variables: &[(&str, &str)]) {
    let addresses = run("ip", &["-oneline", "address", "show"]).unwrap();
    assert!(
        !addresses.contains("veth"),
        "Chromium drops requests when the node's addresses come and go with pods:\n{addresses}"
    );
    let script = format!("{}/tests/browser/{script}", env!("CARGO_MANIFEST_DIR"));
    let mut node = Command::new("node");
    node.args(["--test-reporter=spec", &script])
        .env("SERIN", SERIN)
        .envs(variables.iter().copied());
    let output = tokio::time::timeout(seconds(600), node.kill_on_drop(true).output()).await;
    let output = output.unwrap().expect("run `make browser-programs`");
    let [said, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{said}{errors}");
}

#[tokio::test]
async fn alone_a_browser_follows_a_good_release_and_a_bad_one() {
    let ns = Namespace::managed().await;
    let gate = json!({ "name": "approval", "type": "confirm-promotion", "deadline": "5m" });
    let analysis = json!({ "interval": "2s", "metrics": [success_rate()], "webhooks": [gate] });
    let app = App::start(
        &ns,
        merged(short_deadline(), json!({ "analysis": analysis })),
    )
    .await;
    let traffic = app.traffic().await;

    browse("release.lab.js", &[("NAMESPACE", &ns.name)]).await;

    traffic.until_primary_serves(2).await;
    assert!(traffic.answers().iter().all(|answer| answer.status == 200));
}

/// Routes the node's port 443 to the dashboard, and gives that address.
async fn behind_tls(home: &Namespace) -> &'static str {
    let state = std::env::var("LAB_STATE").unwrap();
    home.kubectl(&format!(
        "create secret tls site --cert={state}/tls.crt --key={state}/tls.key"
    ))
    .unwrap();
    let listener = json!({ "name": "site", "protocol": "HTTPS", "port": 443, "tls": { "certificateRefs": [{ "name": "site" }] } });
    home.create(
        "Gateway",
        "site",
        json!({ "spec": { "gatewayClassName": "traefik", "listeners": [listener] } }),
    )
    .await;
    let rule = json!({ "backendRefs": [{ "name": "serin-dashboard", "port": 80 }] });
    home.create(
        "HTTPRoute",
        "site",
        json!({ "spec": { "parentRefs": [{ "name": "site" }], "rules": [rule] } }),
    )
    .await;
    "https://10.200.0.1"
}

#[tokio::test]
#[ignore = "slow"]
async fn alone_visitors_of_the_charts_dashboard_have_their_own_rights() {
    let (home, ours, theirs) = (
        Namespace::named("dashboard-home").await,
        Namespace::named("dashboard-ours").await,
        Namespace::named("dashboard-theirs").await,
    );
    for (account, verbs) in [
        ("operator", "get,list,patch,create,delete"),
        ("reader", "get,list"),
    ] {
        let subjects = format!(
            "--serviceaccount={}:{account} --user=oidc:{account}",
            ours.name
        );
        for command in [
            format!("create serviceaccount {account}"),
            format!(
                "create role {account} --resource=canaries.flagger.app,rolloutpolicies --verb={verbs}"
            ),
            format!("create rolebinding {account} --role={account} {subjects}"),
        ] {
            install_crds();
            ours.kubectl(&command).unwrap();
        }
    }
    let secret = json!({ "stringData": { "clientSecret": format!("{CLIENT_SECRET}\n") } });
    home.create("Secret", "oidc", secret).await;
    let service = format!("http://serin-dashboard.{}.svc.cluster.local", home.name);
    let url = behind_tls(&home).await;
    let oidc = json!({ "issuer": ISSUER, "clientId": "serin", "secretName": "oidc", "caConfigMap": "kube-root-ca.crt", "scopes": ["offline_access"] });
    let dashboard = json!({ "enabled": true, "url": url, "oidc": oidc });
    let _release = Controller::install(
        &home,
        &[
            &format!("--set-json=dashboard={dashboard}"),
            &format!("--set=namespaces={{{},{}}}", ours.name, theirs.name),
            "--wait",
        ],
    );
    tokio::join!(
        App::start(&ours, crate::commands::manual_gate()),
        App::start(&theirs, json!({}))
    );

    let account = format!("--as=system:serviceaccount:{}:serin-dashboard", home.name);
    let rights = ours
        .kubectl(&format!("auth can-i --list --no-headers {account}"))
        .unwrap();
    let own = rights
        .lines()
        .filter(|line| !line.starts_with(' ') && !line.starts_with("selfsubject"));
    let own = Vec::from_iter(own.flat_map(str::split_whitespace)).join(" ");
    assert_eq!(own, "canaries.flagger.app [] [] [list watch]");
    assert_mentions(
        &home.kubectl("get deployment serin -o yaml").unwrap(),
        &format!("--dashboard-url={url}"),
    );

    browse(
        "tenants.lab.js",
        &[
            ("OURS", &ours.name),
            ("THEIRS", &theirs.name),
            ("HOME_NAMESPACE", &home.name),
            ("DASHBOARD", url),
            ("SERVICE", &service),
            ("ISSUER", ISSUER),
            ("CLIENT_SECRET", CLIENT_SECRET),
        ],
    )
    .await;

    let audit = std::fs::read_to_string(lab_file("log/audit.jsonl")).unwrap();
    for account in ["dashboard-home:serin", "dashboard-ours:operator"] {
        let user = format!(r#""username":"system:serviceaccount:{account}""#);
        let request = audit
            .lines()
            .find(|line| line.contains(&user) && line.contains("canaries"));
        assert_mentions(request.unwrap(), r#""userAgent":"serin/"#);
    }
}

/// `serin dashboard` beside the tests. Killed when dropped.
pub struct Dashboard {
    pub child: Child,
    pub origin: String,
    /// With the token of a local dashboard.
    cookie: String,
}

impl Dashboard {
    pub async fn start(program: &str, flags: &str) -> Self {
        let port = unused_port();
        let mut command = Command::new(program);
        command
            .args(["dashboard", &format!("--port={port}")])
            .args(flags.split_whitespace());
        let mut child = command
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut cookie = String::new();
        if !flags.contains("--sign-in") {
            let mut address = String::new();
            BufReader::new(child.stdout.as_mut().unwrap())
                .read_line(&mut address)
                .await
                .unwrap();
            assert_mentions(&address, &format!("http://127.0.0.1:{port}/"));
            let (_, token) = address.trim().split_once("?token=").unwrap();
            cookie = format!("serin-token-{port}={token}");
        }
        Self {
            child,
            cookie,
            origin: format!("http://127.0.0.1:{port}"),
        }
    }

    pub async fn shows(&self, path: &str, part: &str) -> String {
        let request = http_client().get(format!("{}{path}", self.origin));
        let request = request.header("cookie", &self.cookie);
        found(part, async || {
            Some(send(&request).await.body).filter(|page| page.contains(part))
        })
        .await
    }

    /// A page that stays open.
    pub async fn follow(&self, path: &str) -> Events {
        let response = reqwest::Client::new()
            .get(format!("{}{path}", self.origin))
            .header("cookie", &self.cookie)
            .send()
            .await;
        Events(response.unwrap())
    }
}

pub struct Events(reqwest::Response);

impl Events {
    pub async fn until(&mut self, part: &str) {
        let (mut seen, began) = (String::new(), std::time::Instant::now());
        while !seen.contains(part) {
            assert!(began.elapsed() < seconds(150), "no event had {part}");
            seen.drain(..seen.floor_char_boundary(seen.len().saturating_sub(part.len())));
            seen += &String::from_utf8_lossy(&self.0.chunk().await.unwrap().unwrap());
        }
    }
}

#[tokio::test]
async fn fifty_pages_share_one_watch_and_say_when_it_is_lost() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let proxy = Proxy::new(1).await;
    let dashboard = Dashboard::start(SERIN, &format!("{} -n {}", proxy.flag(), ns.name)).await;
    let path = format!("/{}/{}", ns.name, app.name);
    dashboard.shows(&path, "Initialized").await;

    let opened = Timestamp::now();
    let mut pages = Vec::new();
    for live in ["/-/live", &format!("{path}/live")].repeat(25) {
        pages.push(dashboard.follow(live).await);
    }
    ns.serin(&format!("pause {} --reason lunch", app.name))
        .succeeds()
        .await;
    for page in &mut pages {
        page.until("Paused by admin").await;
    }
    // The one watch is opened again every 20 seconds, and probes the server if it was quiet.
    let (mut requests, elapsed) = (proxy.requests(opened), Timestamp::now().since(opened));
    requests.retain(|request| request != "GET /version");
    assert!(
        requests.len() as u64 <= 1 + elapsed.as_secs() / 20,
        "{requests:?}"
    );
    pages.truncate(1);

    proxy.set(Fault::Outage);
    pages[0].until("This page is out of date").await;
    app.edit(json!({ "suspend": true })).await;
    ns.serin(&format!("resume {}", app.name)).succeeds().await;
    proxy.set(Fault::None);
    pages[0].until("Suspended").await;
    assert!(
        !dashboard
            .shows("/", "Suspended")
            .await
            .contains("out of date")
    );
}

#[tokio::test]
async fn a_page_names_the_cluster_when_that_hangs() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let proxy = Proxy::new(1).await;
    let dashboard = Dashboard::start(SERIN, &format!("{} -n {}", proxy.flag(), ns.name)).await;
    dashboard.shows("/", "Initialized").await;
    proxy.set(Fault::Silence);
    let mut page = dashboard
        .follow(&format!("/{}/{}/live", ns.name, app.name))
        .await;
    page.until("event: failure\ndata: The cluster has not answered")
        .await;
    proxy.set(Fault::None);
    page.until("Initialized").await;
}

#[tokio::test]
async fn an_anonymous_visitor_may_look_but_not_act() {
    let ns = Namespace::managed().await;
    let app = App::start(&ns, json!({})).await;
    let dashboard = Dashboard::start(
        SERIN,
        &format!("--sign-in --allow-anonymous -n {}", ns.name),
    )
    .await;
    let path = format!("/{}/{}", ns.name, app.name);
    let page = dashboard.shows(&path, "Sign in to send commands").await;
    assert!(page.contains("Initialized") && !page.contains("/commands/"));

    // This process has an administrator's kubeconfig, which no visitor may borrow.
    let uid = ns.get("Canary", &app.name).await["metadata"]["uid"].take();
    let shown = format!(
        "uid={}&revision={}&attempt=0",
        uid.as_str().unwrap(),
        app.status().last_applied_spec.unwrap()
    );
    let pause = http_client().post(format!("{}{path}/commands/pause?{shown}", dashboard.origin));
    let answer = send(&pause.form(&[("reason", "a test")])).await;
    assert_mentions(&answer.body, "your command was not sent");
    for token in ["", " ", "wrong"] {
        let sign_in = http_client().post(format!("{}/-/sign-in", dashboard.origin));
        assert_eq!(send(&sign_in.form(&[("token", token)])).await.status, 403);
    }
    assert!(app.status().commands.is_empty());
}

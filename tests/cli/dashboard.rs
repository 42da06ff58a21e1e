//! Who may do what on a local dashboard. `tests/browser` has the pages themselves.

use std::io::{BufRead, BufReader};
use std::process::Child;

use reqwest::{Client, RequestBuilder, StatusCode, redirect};

use super::*;

struct Demo {
    child: Child,
    origin: String,
    /// The query string of the printed address.
    token: String,
    client: Client,
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Demo {
    fn start(flags: &[&str]) -> Self {
        let mut command = isolated(PROGRAM);
        command
            .args(["dashboard", "--demo", "--port=0"])
            .args(flags);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let url: url::Url = line.split(' ').next_back().unwrap().trim().parse().unwrap();
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        Self {
            child,
            origin: url.origin().ascii_serialization(),
            token: url.query().unwrap_or_default().into(),
            client: Client::builder()
                .no_proxy()
                .redirect(redirect::Policy::none())
                .build()
                .unwrap(),
        }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.origin))
    }

    async fn visit(&self, path: &str) -> RequestBuilder {
        self.get(path).header("cookie", self.cookie().await)
    }

    fn post(&self, path: &str, reason: &str) -> RequestBuilder {
        self.client
            .post(format!("{}{path}", self.origin))
            .form(&[("reason", reason), ("by", "30 min")])
    }

    async fn cookie(&self) -> String {
        let response = self.get(&format!("/?{}", self.token)).send().await.unwrap();
        assert_eq!(response.headers()["location"], "/");
        let cookie = response.headers()["set-cookie"].to_str().unwrap();
        assert_has(cookie, "HttpOnly; SameSite=Lax");
        cookie.split(';').next().unwrap().into()
    }

    /// Where the button of this command leads, on the Canary that waits at a gate.
    async fn button(&self, verb: &str) -> String {
        let (_, page) = answer(self.visit("/shop/checkout").await).await;
        let link = page
            .split('"')
            .find(|part| part.contains(&format!("/commands/{verb}?")));
        link.unwrap().replace("&#38;", "&")
    }
}

async fn answer(request: RequestBuilder) -> (StatusCode, String) {
    let response = request.send().await.unwrap();
    assert_has(
        response.headers()["content-security-policy"]
            .to_str()
            .unwrap(),
        "default-src 'none'",
    );
    (response.status(), response.text().await.unwrap())
}

async fn assert_refused(request: RequestBuilder, status: u16, why: &str) {
    let (found, page) = answer(request).await;
    assert_has(&page, why);
    assert_eq!(found, status);
}

#[tokio::test]
async fn a_command_needs_the_token_a_form_of_this_site_and_a_reason() {
    let demo = Demo::start(&[]);
    let (approve, cookie) = (demo.button("approve").await, demo.cookie().await);
    let signed = |path: &str, reason| demo.post(path, reason).header("cookie", &cookie);

    assert_refused(
        demo.post(&approve, "yes"),
        403,
        "the address with the token",
    )
    .await;
    assert_refused(
        demo.post(&approve, "yes")
            .header("cookie", format!("{cookie}x")),
        403,
        "the address with the token",
    )
    .await;
    assert_refused(
        demo.get("/?token=old"),
        403,
        "not that of the running dashboard",
    )
    .await;
    for (name, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://other.example"),
        ("origin", "null"),
    ] {
        assert_refused(
            signed(&approve, "yes").header(name, value),
            403,
            "from another site",
        )
        .await;
    }
    for (path, reason, why) in [
        (approve.clone(), " \t", "The reason is empty"),
        (demo.button("extend").await, "more time", "Extend by: "),
        (
            approve.replace("sign-off", "another"),
            "yes",
            "left the gate",
        ),
        (
            approve.replace("attempt=4", "attempt=3"),
            "yes",
            "this is attempt 4",
        ),
    ] {
        let response = signed(&path, reason).send().await.unwrap();
        let result = response.headers()["location"].to_str().unwrap();
        assert_refused(demo.visit(result).await, 409, why).await;
    }
    assert_has(
        &answer(demo.visit("/shop/checkout").await).await.1,
        "Waiting for gate",
    );

    let (status, _) = answer(signed(&approve, "yes").header("origin", &demo.origin)).await;
    assert_eq!(status, StatusCode::SEE_OTHER);
}

#[tokio::test]
async fn nothing_is_shown_without_the_token() {
    for flags in [&[][..], &["--read-only"]] {
        let demo = Demo::start(flags);
        for path in [
            "/",
            "/?q=checkout",
            "/shop",
            "/shop/checkout",
            "/shop/no-such-canary",
            "/shop/checkout/live",
            "/shop/checkout/rollouts/4",
            "/shop/checkout/rollouts/4/report.md",
            "/shop/checkout/rollouts/4/report.json",
            "/shop/checkout/commands/abort",
            "/-/live",
            "/-/stats",
            "/-/holds",
            "/-/many",
            "/-/assets/serin.js",
        ] {
            let status = demo.get(path).send().await.unwrap().status();
            assert_eq!(status, StatusCode::FORBIDDEN, "{path} {flags:?}");
            let wrong = format!("{}x", demo.cookie().await);
            let request = demo.get(path).header("cookie", wrong);
            assert_refused(request, 403, "the address with the token").await;
        }
        let (_, page) = answer(demo.visit("/shop/checkout").await).await;
        assert_has(&page, "Waiting for gate");
    }
}

#[tokio::test]
async fn only_the_names_of_loopback_are_served() {
    let demo = Demo::start(&[]);
    for host in [
        "other.example",
        "localhost.other.example:8686",
        "127.0.0.1.other.example",
    ] {
        assert_refused(
            demo.get("/").header("host", host),
            403,
            "answers only as http://127.0.0.1:",
        )
        .await;
    }
    // A tunnel may bring it to another port.
    let tunnelled = demo.visit("/").await.header("host", "localhost:1");
    assert_eq!(answer(tunnelled).await.0, StatusCode::OK);
}

#[tokio::test]
async fn a_read_only_dashboard_offers_and_takes_no_command() {
    let approve = Demo::start(&[]).button("approve").await;
    let demo = Demo::start(&["--read-only"]);
    for path in ["/", "/shop/checkout"] {
        let (_, page) = answer(demo.visit(path).await).await;
        assert_has(&page, "This dashboard is read-only.");
        assert!(!page.contains("/commands/") && !page.contains("checkbox"));
    }
    for path in [&approve, "/-/many"] {
        let command = demo.post(path, "yes").header("cookie", demo.cookie().await);
        assert_refused(command, 403, "read-only").await;
    }
}

#[tokio::test]
async fn a_mistyped_address_gets_a_page_that_says_so() {
    let demo = Demo::start(&[]);
    for (path, status, why) in [
        (
            "/shop/chekout",
            404,
            "There is no Canary chekout in namespace shop",
        ),
        ("/shop/%3Cb%3E", 404, "no page at this address"),
        ("/shop/checkout/rollouts/99", 404, "no record of rollout 99"),
        ("/?state=%3Cb%3E", 400, "&#60;b&#62;"),
        (
            "/?q=%22%3E%3Cb%3E&page=999999999999",
            200,
            "value=\"&#34;&#62;&#60;b&#62;\"",
        ),
    ] {
        assert_refused(demo.visit(path).await, status, why).await;
    }
}

#[tokio::test]
async fn a_link_keeps_its_filters_past_a_token_and_a_trailing_slash() {
    let demo = Demo::start(&[]);
    for (path, leads_to) in [
        (
            format!("/?q=a+b&{}&state=frozen", demo.token),
            "/?q=a+b&state=frozen",
        ),
        ("/-/stats/?days=7".into(), "/-/stats?days=7"),
        ("//other.example/".into(), "/"),
    ] {
        let response = demo.visit(&path).await.send().await.unwrap();
        assert_eq!(response.headers()["location"], leads_to);
    }
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (flags, why) in [
        ("--allow-anonymous", "--sign-in"),
        (
            "--sign-in --url https://example.com/serin",
            "cannot be served below a path",
        ),
        (
            "--sign-in --oidc-issuer https://id.example --oidc-client-id serin",
            "--url",
        ),
        (
            "--sign-in --oidc-issuer id.example",
            "the issuer's https:// URL",
        ),
    ] {
        let output = serin(
            &Vec::from_iter(["dashboard"].into_iter().chain(flags.split(' '))),
            "",
        );
        assert_eq!(output.status.code(), Some(2));
        assert_has(str::from_utf8(&output.stderr).unwrap(), why);
    }
    assert_has(
        &refusal(&["dashboard", "--port=0"], ""),
        "no cluster is configured",
    );
}

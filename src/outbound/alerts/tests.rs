use serde_json::{Value, json};

use super::*;
use crate::api::Severity;
use crate::messages::DashboardUrl;
use crate::outbound::http::test_server::{Act, Server, client, reply};

const KINDS: [&str; 5] = ["slack", "discord", "rocket", "gchat", "msteams"];

fn chat(spec: Value, secret: &[(&str, &str)]) -> Result<Chat, String> {
    let data = secret
        .iter()
        .map(|&(key, value)| (key.into(), value.into()));
    let secret = Some(data.collect()).filter(|_| !secret.is_empty());
    Chat::from_provider(&serde_json::from_value(spec).unwrap(), secret.as_ref())
}

fn failure(quoted: &str) -> Message {
    Message {
        subject: "shop.prod".into(),
        severity: Severity::Error,
        text: format!("Failed check 2 of 2: rollout hook \"smoke\": HTTP 500: {quoted}."),
        fields: vec![("Cluster", "eu-1".into()), ("Reason", quoted.into())],
    }
}

async fn posted(kind: &str, message: &Message) -> (String, Value) {
    let server = Server::start([reply(204, "")]).await;
    let address = format!("{}hook/", server.url);
    let chat = chat(json!({ "type": kind, "address": address }), &[]).unwrap();
    assert_eq!(
        chat.deliver(&client(), message, None).await.unwrap(),
        Answer::Passed
    );
    let request = server.requests().remove(0);
    assert_eq!(request.header("content-type"), ["application/json"]);
    (request.target, serde_json::from_str(&request.body).unwrap())
}

#[tokio::test]
async fn each_format_is_as_recorded() {
    for kind in KINDS {
        let (path, body) = posted(kind, &failure("a < b")).await;
        let text = format!("POST {path}\n{body:#}\n").replace('\u{200b}', "\\u200b");
        insta::with_settings!(
            { prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(kind, text) }
        );
    }
}

#[test]
#[rustfmt::skip]
fn each_format_links_to_the_canarys_page() {
    let dashboard: DashboardUrl = "https://ops.example.com/serin/".parse().unwrap();
    let page = dashboard.page("prod", "shop");
    for (kind, place) in [
        ("slack", "/attachments/0/title_link"),
        ("discord", "/attachments/0/title_link"),
        ("rocket", "/attachments/0/title_link"),
        ("gchat", "/cardsV2/0/card/sections/0/widgets/3/buttonList/buttons/0/onClick/openLink/url"),
        ("msteams", "/attachments/0/content/actions/0/url"),
    ] {
        let chat = chat(json!({ "type": kind, "address": "http://a" }), &[]).unwrap();
        let body = format::body(&chat, &failure(""), Some(&page));
        assert_eq!(body.pointer(place).unwrap(), "https://ops.example.com/serin/prod/shop");
    }
}

#[test]
fn a_dashboard_url_that_would_give_a_bad_link_is_refused() {
    for (text, problem) in [
        ("serin.example.com", "is not a URL"),
        ("javascript:alert(1)", "is not an HTTP URL"),
        ("https://me:word@example.com", "password"),
        ("https://example.com/?token=a", "no query"),
    ] {
        let refusal = text.parse::<DashboardUrl>().unwrap_err();
        assert!(refusal.contains(problem), "{refusal}");
    }
}

#[tokio::test]
async fn quoted_text_pings_nobody_and_hides_no_link() {
    let markup = [
        "<!channel>",
        "@everyone",
        "@here",
        "@all",
        "<@U1>",
        "<users/all>",
        "<at>",
        "<a href",
    ];
    for kind in KINDS {
        let quoted = format!("{} [a](http://b) app@sha256:12", markup.join(" "));
        let body = posted(kind, &failure(&quoted)).await.1.to_string();
        for piece in markup {
            assert!(!body.contains(piece), "{kind}: {piece} in {body}");
        }
        let knows_markdown = !["slack", "gchat"].contains(&kind);
        assert_eq!(body.contains("[a](http"), !knows_markdown, "{kind}");
        assert!(body.contains("app@sha256:12"));
    }
}

#[tokio::test]
async fn a_refusal_is_told_without_the_url_or_the_token() {
    for (act, expected) in [
        (
            reply(404, "no /services/T0KEN for xoxb-1"),
            "HTTP 404: no [hidden] for [hidden]",
        ),
        (reply(200, r#"{"ok":false}"#), r#"HTTP 200: {"ok":false}"#),
        (
            Act::Send(String::new()),
            "connection closed without a complete HTTP answer",
        ),
    ] {
        let server = Server::start([act]).await;
        let address = format!("{}services/T0KEN\n", server.url);
        let spec = json!({ "type": "slack", "secretRef": { "name": "a" } });
        let chat = chat(spec, &[("address", &address), ("token", "xoxb-1")]).unwrap();
        assert_eq!(format!("{chat:?}"), "Chat { kind: Slack, .. }");
        assert_eq!(
            chat.deliver(&client(), &failure(""), None)
                .await
                .unwrap()
                .to_string(),
            expected
        );
        assert_eq!(
            server.requests()[0].header("authorization"),
            ["Bearer xoxb-1"]
        );
    }
}

#[tokio::test]
async fn goes_through_the_providers_proxy() {
    let proxy = Server::start([reply(200, "")]).await;
    let origin = Server::start([reply(500, "")]).await;
    let spec =
        json!({ "type": "rocket", "address": origin.url.as_str(), "proxy": proxy.url.as_str() });
    let answer = chat(spec, &[])
        .unwrap()
        .deliver(&client(), &failure(""), None)
        .await
        .unwrap();
    assert_eq!(answer, Answer::Passed);
    assert_eq!(proxy.requests()[0].target, origin.url.as_str());
}

#[test]
#[rustfmt::skip]
fn a_broken_provider_names_its_field_and_not_its_url() {
    let by_secret = || json!({ "type": "slack", "secretRef": { "name": "a" } });
    for (spec, secret, expected) in [
        (json!({ "type": "slack", "address": "hooks/T0KEN" }), &[][..], "spec.address: must be"),
        (json!({ "type": "slack", "address": "http://a", "proxy": "T0KEN" }), &[], "spec.proxy: must be"),
        (by_secret(), &[], "spec.secretRef: Secret a is missing"),
        (by_secret(), &[("url", "http://T0KEN")], "spec.secretRef: Secret a's key address must be"),
    ] {
        let problem = chat(spec, secret).unwrap_err();
        assert!(problem.starts_with(expected) && !problem.contains("T0KEN"), "{problem}");
    }
}

#[tokio::test]
async fn the_pagerduty_example_posts_an_event_whatever_the_alert_quotes() {
    let example: Value =
        serde_saphyr::from_str(include_str!("../../../examples/pagerduty.yaml")).unwrap();
    let server = Server::start([reply(202, "")]).await;
    let secret = [("address", server.url.as_str()), ("token", "the-key\n")];
    let quoted = format!(
        "\", \"event_action\": \"resolve\" \\ {{{{ token }}}} $1 {}",
        "é".repeat(600)
    );
    let answer = chat(example["spec"].clone(), &secret)
        .unwrap()
        .deliver(&client(), &failure(&quoted), None)
        .await;
    assert_eq!(answer.unwrap(), Answer::Passed);
    let request = server.requests().remove(0);
    assert!(request.header("authorization").is_empty());
    assert_eq!(request.body.matches("the-key").count(), 1);
    let event: Value = serde_json::from_str(&request.body).unwrap();
    assert_eq!(
        (&event["routing_key"], &event["event_action"]),
        (&json!("the-key"), &json!("trigger"))
    );
    assert_eq!(event["payload"]["severity"], "error");
    assert_eq!(
        event["payload"]["custom_details"],
        json!({ "Cluster": "eu-1", "Reason": quoted })
    );
    assert!(event["payload"]["summary"].as_str().unwrap().len() <= 1024);
}

#[tokio::test]
async fn a_generic_receiver_without_a_body_gets_the_alert_as_data() {
    let (_, body) = posted("generic", &failure("a < b")).await;
    assert_eq!(
        (&body["canary"], &body["details"]["Reason"]),
        (&json!("shop.prod"), &json!("a < b"))
    );
}

#[test]
fn a_body_that_cannot_work_is_refused_with_the_remedy() {
    for (body, problem) in [
        (r#"{ "text": {{ text }} }"#, "must stand inside a string"),
        (
            r#"{ "text": "{{ .Message }}" }"#,
            "has no name \".Message\"; use one of canary, ",
        ),
        (r#"{ "key": "{{token}}" }"#, "set secretRef"),
    ] {
        let refusal = chat(
            json!({ "type": "generic", "address": "http://a", "body": body }),
            &[],
        )
        .unwrap_err();
        assert!(
            refusal.starts_with("spec.body: ") && refusal.contains(problem),
            "{refusal}"
        );
    }
}

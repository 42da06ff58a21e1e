use url::Url;

use super::test_server::{Act, PATIENT, Server, client, client_for, closed_port, redirect, reply};
use super::*;
use crate::messages::describe_refusal;

const TERMS: Terms = Terms {
    limit: PATIENT,
    purpose: Purpose::Webhook,
    skip_tls_verification: false,
};

async fn get(client: &Client, url: &Url, terms: Terms) -> Result<Reply, Failure> {
    let request = client.request(Method::GET, url.clone());
    client.exchange(request, terms).await
}

async fn outcome(url: &Url, limit: Duration) -> String {
    match get(&client(), url, Terms { limit, ..TERMS }).await {
        Ok(reply) => describe_refusal(
            reply.status.as_u16(),
            &format!("{:.16}", reply.quoted_body()),
        ),
        Err(failure) => failure.to_string(),
    }
}

#[tokio::test]
async fn the_limit_holds_against_a_server_that_hangs_or_trickles() {
    let limit = Duration::from_secs(5);
    let against = async |act| outcome(&Server::start([act]).await.url, limit).await;
    let (hung, slow_pass, slow_refusal) = tokio::join!(
        against(Act::Hang),
        against(Act::Trickle(200)),
        against(Act::Trickle(403))
    );
    assert_eq!(hung, "no answer within 5s");
    assert_eq!(slow_pass, "answer not finished within 5s");
    assert!(slow_refusal.starts_with("HTTP 403: x"), "{slow_refusal}");
}

#[tokio::test]
async fn names_what_went_wrong() {
    let cut = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf";
    let closed = "connection closed without a complete HTTP answer";
    for (act, expected) in [
        (Act::Flood(200), "answer larger than 4 MiB"),
        (Act::Flood(500), "HTTP 500: xxxxxxxxxxxxxxxx"),
        (Act::Send(String::new()), closed),
        (Act::Send("SSH-2.0\r\n".into()), closed),
        (Act::Send(cut.into()), closed),
        (reply(307, ""), "not a usable http or https URL"),
        (
            redirect(307, "ftp://127.0.0.1/"),
            "not a usable http or https URL",
        ),
    ] {
        let server = Server::start([act]).await;
        assert_eq!(outcome(&server.url, PATIENT).await, expected);
    }
    let (_held, url) = closed_port();
    assert_eq!(outcome(&url, PATIENT).await, "connection refused");
}

#[tokio::test]
async fn takes_a_body_of_exactly_the_limit() {
    let server = Server::start([reply(200, &"x".repeat(MAX_BODY_BYTES))]).await;
    let kept = outcome(&server.url, PATIENT).await;
    assert_eq!(kept, "HTTP 200: xxxxxxxxxxxxxxxx");
}

#[tokio::test]
async fn follows_ten_redirects_and_no_more() {
    let server = Server::start([redirect(308, "/again")]).await;
    assert_eq!(outcome(&server.url, PATIENT).await, "too many redirects");
    assert_eq!(server.requests().len(), 11);
}

#[tokio::test]
async fn a_redirect_tells_another_server_neither_url_nor_credentials() {
    let other = Server::start([redirect(307, "/further"), reply(200, "")]).await;
    let first = Server::start([redirect(307, "/near"), redirect(307, other.url.as_str())]).await;
    let mut url = first.url.join("/hook?key=hunter2").unwrap();
    url.set_password(Some("hunter2")).unwrap();
    assert_eq!(outcome(&url, PATIENT).await, "HTTP 200");
    assert_eq!(first.requests()[1].header("authorization").len(), 1);
    assert_eq!(other.requests().len(), 2);
    for request in other.requests() {
        let told = [request.header("authorization"), request.header("referer")];
        assert!(told.concat().is_empty(), "{request:?}");
    }
}

#[tokio::test]
async fn verifies_certificates_unless_told_not_to() {
    let (server, _) = Server::start_tls([reply(200, "")]).await;
    let verified = outcome(&server.url, PATIENT).await;
    assert_eq!(verified, "TLS certificate not trusted");
    let terms = Terms {
        skip_tls_verification: true,
        ..TERMS
    };
    let unverified = get(&client(), &server.url, terms).await;
    assert_eq!(unverified.unwrap().status, 200);
}

const URL_TO_FETCH: &str = "SERIN_TEST_URL";

/// The client reads its environment, which only a new process can be given.
async fn fetch_in_new_process(url: &Url, environment: &[(&str, &str)]) {
    let output = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", "outbound::http::tests::fetch"])
        .env_clear()
        .env(URL_TO_FETCH, url.as_str())
        .envs(environment.iter().copied())
        .output()
        .await
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(said.contains("1 passed"), "{said}");
}

#[tokio::test]
#[ignore = "the child process of fetch_in_new_process"]
async fn fetch() {
    if let Ok(url) = std::env::var(URL_TO_FETCH) {
        let (client, url) = (Client::new().unwrap(), url.parse().unwrap());
        let reply = get(&client, &url, TERMS).await;
        assert_eq!(reply.unwrap().status, 200);
    }
}

#[tokio::test]
async fn works_without_system_roots() {
    let server = Server::start([reply(200, "")]).await;
    fetch_in_new_process(&server.url, &[("SSL_CERT_FILE", "/dev/null")]).await;
    assert_eq!(server.requests().len(), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn trusts_the_roots_in_ssl_cert_file() {
    let (server, certificate) = Server::start_tls([reply(200, "")]).await;
    let file = std::env::temp_dir().join(format!("serin-roots-{}.pem", std::process::id()));
    std::fs::write(&file, certificate).unwrap();
    fetch_in_new_process(&server.url, &[("SSL_CERT_FILE", file.to_str().unwrap())]).await;
    std::fs::remove_file(file).unwrap();
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn honours_the_proxy_variables() {
    let proxy = Server::start([reply(200, "")]).await;
    let origin = Server::start([reply(200, "")]).await;
    let proxied = ("HTTP_PROXY", proxy.url.as_str());
    fetch_in_new_process(&origin.url, &[proxied]).await;
    assert_eq!(proxy.requests()[0].target, origin.url.as_str());
    fetch_in_new_process(&origin.url, &[proxied, ("NO_PROXY", "127.0.0.1")]).await;
    assert_eq!((proxy.requests().len(), origin.requests().len()), (1, 1));
}

fn by_name(url: &Url) -> Url {
    url.as_str()
        .replace("127.0.0.1", "localhost")
        .parse()
        .unwrap()
}

#[tokio::test]
async fn an_allow_list_holds_for_the_resolved_address() {
    let server = Server::start([reply(200, "")]).await;
    let (elsewhere, here) = (client_for("127.0.0.2"), client_for("127.0.0.1"));
    for url in [server.url.clone(), by_name(&server.url)] {
        let refused = get(&elsewhere, &url, TERMS).await.err();
        assert_eq!(refused, Some(Failure::NotAllowed));
        assert!(get(&here, &url, TERMS).await.is_ok());
    }
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn an_allow_list_holds_for_each_redirect() {
    let hidden = Server::start([reply(200, "")]).await;
    let open = Server::start([redirect(307, "/near"), redirect(307, hidden.url.as_str())]).await;
    let refused = get(&client_for("localhost"), &by_name(&open.url), TERMS).await;
    assert_eq!(refused.err(), Some(Failure::NotAllowed));
    assert_eq!((open.requests().len(), hidden.requests().len()), (2, 0));
}

#[tokio::test]
async fn an_allow_list_holds_for_a_proxy_and_for_what_lies_behind_it() {
    let proxy = Server::start([reply(200, "")]).await;
    let refused = client_for("127.0.0.2").through(&proxy.url).await;
    assert_eq!(refused.err(), Some(Failure::NotAllowed));
    let client = client_for("localhost");
    let proxied = client.through(&by_name(&proxy.url)).await.unwrap();
    let refused = get(&proxied, &proxy.url, TERMS).await;
    assert_eq!(refused.err(), Some(Failure::NotAllowed));
    let behind = by_name(&proxy.url).join("/behind").unwrap();
    assert!(get(&proxied, &behind, TERMS).await.is_ok());
    assert_eq!(proxy.requests()[0].target, behind.as_str());
}

#[tokio::test]
async fn a_token_from_the_url_is_hidden_even_when_it_is_echoed_alone() {
    let server = Server::start([reply(404, "no hook XXXXYYYYZZZZ00001111")]).await;
    let url = server
        .url
        .join("/services/T1/XXXXYYYYZZZZ00001111")
        .unwrap();
    assert_eq!(outcome(&url, PATIENT).await, "HTTP 404: no hook [hidden]");
}

use serde_json::{Value, json};

use super::*;

fn order(metadata: Value, allow_shell: bool) -> Result<Order, String> {
    let payload = json!({ "metadata": metadata, "address": "shop-canary.prod.svc:80" }).to_string();
    Order::of(&Call::read(payload.as_bytes()).unwrap(), allow_shell)
        .map_err(|Refusal(status, why)| format!("{}: {why}", status.as_u16()))
}

fn described(metadata: Value) -> String {
    let request = |to: &Target| format!("{} {} {:?} {:?}", to.method, to.url, to.headers, to.body);
    match order(metadata, false).unwrap().work {
        Work::Load(load) => format!(
            "{}x {}/s {:?} {}",
            load.workers,
            load.rate,
            load.end,
            request(&load.target)
        ),
        Work::Curl(curl) => format!(
            "{} {:?}",
            request(&curl.target),
            curl.grep.as_ref().map(regex::Regex::as_str)
        ),
        Work::Check(target, _) => request(&target),
        other => format!("{other:?}"),
    }
}

#[test]
#[rustfmt::skip]
fn lines_mean_what_they_would_in_a_shell() {
    for (line, expected) in [
        ("hey -z 1m -q 10 -c 2 http://a.b:9898/\n", r#"2x 20/s After(60s) GET http://a.b:9898/ {"content-type": "text/html"} None"#),
        ("hey -z=2m --q 5 -c 5 -h2 -host app.example.com -H \"Cookie: a=b; c\" https://a", r#""host": "app.example.com", "cookie": "a=b; c"}"#),
        ("hey -n 101 -c 2 \\\r\n  -m post -d '{test: $2|&}' \\\n 'http://a/?x=1&y=2'", r#"2x 0/s Requests(100) POST http://a/?x=1&y=2 {"content-type": "text/html"} Some(b"{test: $2|&}")"#),
        ("hey http://a/?q=[1]", "50x 0/s Requests(200) GET http://a/?q=[1]"),
        ("curl -sd 'test' http://a:9898/token | grep token", r#"POST http://a:9898/token {"content-type": "application/x-www-form-urlencoded"} Some(b"test") Some("token")"#),
        ("curl -sSfI a/health |\n grep -q \"a|b$\"", r#"HEAD http://a/health {} None Some("a\\|b$")"#),
        ("curl --compressed --connect-timeout 2 --json '{}' a", r#"POST http://a/ {"content-type": "application/json", "accept": "application/json"} Some(b"{}")"#),
        ("hey -U probe http://a", r#""user-agent": "probe""#),
        ("curl a -X PUT -H 'A: b' | grep -E 'a|b'", r#"PUT http://a/ {"a": "b"} None Some("a|b")"#),
    ] {
        let found = described(json!({ "cmd": line }));
        assert!(found.contains(expected), "{line} gave {found}");
    }
    let load = described(json!({ "type": "load", "path": "/cart", "rate": "2", "body": "{}", "header.X-A": "b" }));
    assert_eq!(load, r#"10x 2/s After(600s) POST http://shop-canary.prod.svc/cart {"x-a": "b"} Some(b"{}")"#);
}

#[test]
#[rustfmt::skip]
fn what_needs_a_shell_is_refused_by_name_or_handed_to_one() {
    for (line, name) in [
        ("wrk -d 1m http://a", "\"wrk\""),
        ("hey -D body.json http://a", "hey's flag -D"),
        ("hey http://a/?x=1&y=2", "the shell's &"),
        ("hey -H \"A: $TOKEN\" http://a", "the shell's $"),
        ("curl a > /tmp/b", "the shell's >"),
        ("curl a\ncurl b", "a script of several lines"),
        ("curl a | jq .b", "\"curl | jq\""),
        ("curl a || true", "\"curl | | true\""),
        ("curl --retry-all-errors a", "curl with --retry-all-errors"),
        ("curl --json @b a", "curl with a file"),
        ("curl -o /tmp/b a", "curl with --output"),
        ("curl -d @/etc/passwd a", "curl with a file"),
        ("curl a | grep -v b", "grep with -v"),
    ] {
        let refusal = order(json!({ "cmd": line }), false).err().unwrap();
        assert!(refusal.starts_with(&format!("403: {name}")) && refusal.contains("--allow-shell"), "{line} gave {refusal}");
        let work = order(json!({ "type": "bash", "cmd": line }), true).unwrap().work;
        assert!(matches!(work, Work::Program(shell, arguments) if shell == "bash" && arguments == ["-c", line]));
    }
}

#[test]
#[rustfmt::skip]
fn a_mistake_is_named() {
    for (metadata, expected) in [
        (json!({}), "400: metadata is missing"),
        (json!({ "type": "bash" }), "400: metadata.cmd is missing"),
        (json!({ "type": "", "cmd": "hey http://a" }), "400: metadata.type \"\" is unknown"),
        (json!({ "type": "helmv3", "cmd": "test a" }), "403: helm needs"),
        (json!({ "cmd": "hey -z 1min http://a" }), "400: metadata.cmd: -z "),
        (json!({ "cmd": "hey -q NaN http://a" }), "-q must be a number"),
        (json!({ "cmd": "hey -c 0 http://a" }), "workers must be from 1"),
        (json!({ "cmd": "hey -z 1m" }), "hey has no URL"),
        (json!({ "cmd": "hey -H 'A: b http://a" }), "quotation mark is not closed"),
        (json!({ "cmd": "curl file:///etc/passwd" }), "is not an HTTP URL"),
        (json!({ "type": "check", "expectstatus": "200" }), "unknown key \"expectstatus\""),
        (json!({ "type": "check", "expectStatus": "ok" }), "expectStatus must be like 200"),
        (json!({ "type": "check", "header.A": "b\r\nC: d" }), "does not allow"),
        (json!({ "type": "load", "rate": "1,000" }), "metadata.rate must be a number"),
        (json!({ "type": "ngrinder", "server": "http://a" }), "metadata.passwd is missing"),
    ] {
        let refusal = order(metadata.clone(), false).err().unwrap();
        assert!(refusal.contains(expected), "{metadata} gave {refusal}");
    }
}

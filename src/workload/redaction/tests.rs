use proptest::prelude::*;
use serde_json::json;

use super::stored::StoredQuote;
use super::*;

fn clean(text: &str, values: &[&str]) -> String {
    let quote = Untrusted::new(text).cleaned(&SecretValues::of(values));
    quote.as_str().into()
}

#[test]
fn hides_what_looks_like_a_credential() {
    for (given, kept) in [
        ("postgres://shop:p@ss@db/x", "postgres://shop:[hidden]@db/x"),
        ("redis://:password@host", "redis://:[hidden]@host"),
        ("amqp://me:a/b+c@host", "amqp://me:[hidden]@host"),
        ("https://t0ken@host", "https://[hidden]@host"),
        ("--password abc --port 80", "--password [hidden] --port 80"),
        ("a=1&api_key=abc&b=2", "a=1&api_key=[hidden]&b=2"),
        (r#"{"token": "a b"}"#, r#"{"token": [hidden]}"#),
        (r#"{\"token\":\"a b\"}"#, r#"{\"token\":[hidden]}"#),
        (
            "password: letmein was wrong",
            "password: [hidden] was wrong",
        ),
        ("Bearer abc.def.ghi", "Bearer [hidden]"),
        (
            "authorization: Token abcdefgh",
            "authorization: Token [hidden]",
        ),
        ("got eyJhbG.eyJzdW.c2ln!", "got [hidden]!"),
        ("sk_4eC39HqLyjWDarjtT1zdp7dc é", "sk_[hidden] é"),
    ] {
        assert_eq!(clean(given, &[]), kept);
    }
}

#[test]
fn keeps_ordinary_errors_whole() {
    let values = [
        "test",
        "https://hooks.example/T1",
        "database: main\nport: 1",
    ];
    for text in [
        "--auth --port 80",
        "http://db:5432/shop?pool=10 and http://db:80/users/a@b",
        "failed to authorize: failed to fetch anonymous token: unexpected status: 401",
        "pulling auth:v1.2 and shop@sha256:0123456789abcdef0123456789abcdef",
        "exceeded quota: q, requested: secrets=1, used: secrets=20",
        "volume \"token\" : secret \"login\" not found",
        "the latest is at https://ci.example/builds/12...",
        "database is not up...",
    ] {
        assert_eq!(clean(text, &values), text);
    }
}

#[test]
fn hides_a_secrets_value_in_each_form_that_a_program_prints() {
    let values = [
        "hunter2\n",
        "42",
        "a&b \"é\"/c\\d",
        "abcdefgh",
        "efghijkl",
        "idde",
    ];
    for (given, kept) in [
        ("wrong hunter2!", "wrong [hidden]!"),
        ("aHVudGVyMgo= aHVudGVyMg", "[hidden] [hidden]"),
        ("42", "[hidden]"),
        ("line 42", "line 42"),
        ("<a&b\n  \"é\"/c\\d>", "<[hidden]>"),
        (r#"<a\u0026b \"\u00e9\"\/c\\d>"#, "<[hidden]>"),
        ("<a%26b+%22%C3%A9%22%2Fc%5Cd>", "<[hidden]>"),
        ("<a&amp;b &#34;é&quot;&#x2F;c\\d>", "<[hidden]>"),
        ("<abcdefghijkl>", "<[hidden]>"),
        ("[hidden]", "[hidden]"),
    ] {
        assert_eq!(clean(given, &values), kept);
    }
}

#[test]
fn hides_one_part_of_a_secret() {
    for (value, part) in [
        (r#"{"db":{"user":"alice","hosts":["x"]}}"#, "alice"),
        (r#"{"pin":482913}"#, "482913"),
        (r#"{"inner":"{\"a\":\"redis://:wörd@cache\"}"}"#, "wörd"),
        ("host: db\nlogin: \"correct horse\"\n", "correct horse"),
        ("postgres://shop:p%40ss@db/x", "p@ss"),
        ("shop:sesame@tcp(db)/x", "sesame"),
        ("Server=db;Password=tiger;Pool=1", "tiger"),
        ("<login><a>x7y8z9w0</a></login>", "x7y8z9w0"),
    ] {
        assert_eq!(
            clean(&format!("as {part}, no"), &[value]),
            "as [hidden], no"
        );
    }
}

#[test]
fn hides_what_a_cut_has_left_of_a_value() {
    let values = ["a-long-value-that-gets-cut"];
    for (given, kept) in [
        ("saw a-long-val...", "saw [hidden]..."),
        ("at-gets-cut was wrong", "[hidden] was wrong"),
        ("log ...hat-gets-cut", "log ...[hidden]"),
        ("a-long-way off...", "a-long-way off..."),
        // A wrong guess of the next byte looks like a right one.
        ("a-long-vX...", "[hidden]..."),
    ] {
        assert_eq!(clean(given, &values), kept);
    }
    let long = format!("{} {}", "-".repeat(MAX_TEXT_BYTES - 12), values[0]);
    assert!(clean(&long, &values).ends_with("- [hidden]..."));
    let log = format!("password={} end", "x".repeat(MAX_LOG_BYTES));
    let quote = Untrusted::log(&log).cleaned(&SecretValues::default());
    assert_eq!(quote.as_str(), "...end");
}

#[test]
fn only_the_quoted_part_of_a_stored_text_is_cleaned() {
    let stored = |[value, cut]: [&str; 2]| {
        json!({
            "history": [{ "message": format!("CrashLoop in shop: Container app exited with code 1: \"no {cut}\". Push a fix.") }],
            "state": { "lastAnswer": format!("shop said HTTP 403: {value}") },
            "error": format!("cannot write Service shop: denied {value}"),
            "logs": [{ "lines": [format!("  at {value}")] }],
            "message": "shop is promoted",
        })
    };
    let mut status = stored(["correct-horse", "correct-ho"]);
    let secrets = SecretValues::of(["correct-horse", "shop"]);
    for stored in StoredQuote::all_in(&mut status) {
        let quote = stored.said().cleaned(&secrets);
        stored.replace(&quote);
    }
    assert_eq!(status, stored([HIDDEN; 2]));
}

proptest! {
    #[test]
    fn no_surroundings_let_a_value_through(
        before in r#"([ -~é\n]|%C3|%2|\\u00|&#3|\.\.\.|://){0,30}"#,
        value in r#"[A-Z]{4}([ -~é]|%41|\\n){0,20}[A-Z]{4}"#,
        after in r#"([ -~é\n]|%A9|\.\.\.){0,30}"#,
    ) {
        let cleaned = clean(&format!("{before}{value}{after}"), &[&value]);
        prop_assert!(cleaned.contains(HIDDEN) && !cleaned.contains(&value), "{cleaned}");
    }
}

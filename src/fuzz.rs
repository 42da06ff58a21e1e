//! A seeded mutation fuzzer for the parsers that we wrote. `SERIN_FUZZ_CASES` sets how long it runs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};
use serde_json::json;

use crate::api::{CanaryStatus, Command};
use crate::outbound::http::Allowed;
use crate::plan::{self, Plan, Settings};
use crate::query::{check_query, external, template};
use crate::rollout::Memory;
use crate::workload::diagnosis::{Trouble, Warnings};

/// What parsers tend to trip over.
const PIECES: [&str; 30] = [
    "",
    "0",
    "-1",
    "1e999",
    "18446744073709551616",
    "9223372036854775807",
    "99999999",
    ".",
    "null",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "{{",
    "}}",
    ",",
    ":",
    "/",
    "%",
    "&",
    "#",
    "- ",
    "\n",
    "\r",
    "\0",
    "é",
    "\u{202e}",
    "💥",
];

fn number(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok()
}

/// `parse` says whether it accepted a text. It must not panic, and must do both at times.
pub fn run(seeds: &[impl AsRef<str>], parse: impl Fn(&str) -> bool) {
    let mut runner = TestRunner::new(Config {
        cases: number("SERIN_FUZZ_CASES").unwrap_or(2000),
        rng_seed: RngSeed::Fixed(number("SERIN_PROPTEST_SEED").unwrap_or(1).into()),
        failure_persistence: None,
        ..Config::default()
    });
    let edit = (
        any::<Index>(),
        0..12_usize,
        any::<Index>(),
        any::<Option<Index>>(),
    );
    let cases = (any::<Index>(), prop::collection::vec(edit, 1..4));
    let outcomes = std::cell::Cell::new([false; 2]);
    let result = runner.run(&cases, |(seed, edits)| {
        let mut text = seed.get(seeds).as_ref().to_owned();
        for (place, removed, piece, echo) in edits {
            let boundary = |at: usize| text.floor_char_boundary(at);
            let start = boundary(place.index(text.len() + 1));
            let echo = echo.filter(|_| removed % 3 == 0).map(|from| {
                let from = boundary(from.index(text.len() + 1));
                text[from..boundary(from + 20)].to_owned()
            });
            let gone = start..boundary(start + removed.saturating_sub(4));
            text.replace_range(
                gone,
                echo.as_deref().unwrap_or(PIECES[piece.index(PIECES.len())]),
            );
        }
        let parsed = catch_unwind(AssertUnwindSafe(|| parse(&text)));
        let mut seen = outcomes.get();
        seen[usize::from(parsed.map_err(|_| TestCaseError::fail(text))?)] = true;
        outcomes.set(seen);
        Ok(())
    });
    result.unwrap();
    assert_eq!(
        outcomes.get(),
        [true; 2],
        "the seeds reach only one outcome"
    );
}

#[test]
fn durations_destinations_and_queries() {
    run(&["1h30m", "1.5s", "500ms"], |text| {
        plan::parse_duration(text).is_ok()
    });
    run(&["10.0.0.0/8", "*.a.b", "fe80::1"], |text| {
        text.parse::<Allowed>().is_ok()
    });
    let graphite = crate::api::MetricProviderType::Graphite;
    run(&["target=a(b,\n c)&from=-5min"], |text| {
        check_query(graphite, text).is_ok()
    });
    run(&["prod/depth?labelSelector=a%3Db"], |text| {
        let Ok(path) = external::path(text) else {
            return false;
        };
        let url = url::Url::parse(&format!("http://a{path}")).unwrap();
        assert_eq!(url.path_segments().unwrap().count(), 6, "it leaves the API");
        path.parse::<http::Uri>().is_ok()
    });
}

#[test]
fn cloudwatch_queries_and_json_paths() {
    run(
        &[r#"[{"Id":"e","Expression":"a/b","Period":60},{"id":"a","ReturnData":false}]"#],
        |text| crate::query::cloudwatch::parse(text).is_ok(),
    );
    let answer = json!({ "a": [{ "b": 1, "c": "x" }, { "b": 2.5 }, null] });
    run(
        &[
            "$.a[?(@.c == 'x' && @.b < 3)].b",
            "{.a[-1:0:-1]..b}",
            "$['a'][0].*",
        ],
        |text| {
            crate::query::web::parse(text)
                .is_ok_and(|path| jsonpath_rust::query::js_path_process(&path, &answer).is_ok())
        },
    );
}

#[test]
fn command_lines_of_the_tester() {
    let seeds = [
        r#"hey -z 1m -q 0.5 -c 2 -t 3 -H "A: b" -d '{a: 1}' -host a.b http://a:80/"#,
        r#"curl -sfd 'a' -m 2 -w '%{http_code}' a/b | grep -i "^to[k]en$""#,
    ];
    run(&seeds, |text| {
        crate::tester::mistake_in(&[("cmd".into(), text.into())].into(), true).is_none()
    });
}

#[test]
fn query_templates() {
    let context = template::Context {
        variables: [("a".into(), "b".into())].into(),
        ..template::Context::default()
    };
    let seeds = [
        r#"up{a="{{ target }}"}[{{ interval }}] {{ variables.a }} {{/* c */}}"#,
        r#"{{- range $k, $v := variables }}{{ printf "%5s\n" $v | urlquery }}{{ end -}}"#,
        r#"{{ if eq (len name) 0 }}{{ slice "abc" 1 2 }}{{ else }}{{ index variables "a" }}{{ end }}"#,
    ];
    run(&seeds, |text| template::render(text, &context).is_ok());
}

#[test]
fn specs() {
    let canaries = include_str!("../tests/fixtures/flagger/canaries.yaml");
    let canaries: Vec<serde_json::Value> = serde_saphyr::from_multiple(canaries).unwrap();
    let seeds: Vec<_> = canaries.iter().map(|it| it["spec"].to_string()).collect();
    run(&seeds, |text| {
        let spec = plan::decode_spec(&serde_json::from_str(text).unwrap_or_default());
        spec.is_ok_and(|spec| Plan::new("prod", "shop", &spec, &Settings::default()).is_ok())
    });
}

#[test]
fn stored_statuses_and_commands() {
    run(&[include_str!("../tests/fixtures/status-1.json")], |text| {
        serde_json::from_str::<CanaryStatus>(text).is_ok_and(|status| Memory::load(status).is_ok())
    });
    let command = Command::next(crate::api::Verb::Extend, &CanaryStatus::default());
    run(&[json!(command).to_string()], |text| {
        assert!(!Command::id(text).is_empty());
        serde_json::from_str::<Command>(text).is_ok()
    });
}

#[test]
fn what_kubernetes_says_of_pods() {
    let seeds = [
        "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint {a: b}. preemption: 0/3",
        r#"pods "shop-1" is forbidden: exceeded quota: q, requested: cpu=1, used: cpu=2"#,
        "Readiness probe failed: HTTP probe failed with statuscode: 500",
    ];
    run(&seeds, |text| {
        Warnings::default().add(text, text, 1);
        assert!(Trouble::refusal(text).finding.len() < 2000);
        Trouble::unschedulable(text, "cpu=1").shortage.is_some()
    });
}

#[test]
fn selectors_of_counters() {
    let seeds = [r#"hits{a="b",c=~'5..\'',d!=`e`,}"#, "job:hits:total"];
    run(&seeds, |text| {
        crate::query::source::Selector::parse(text).is_ok()
    });
}

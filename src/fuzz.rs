//! The fuzz targets: our own parsers, each with valid texts to start from. The tests mutate those
//! texts from a fixed seed, and `make fuzz` mutates them under the guidance of coverage.

// A panic is how a target reports a fault.
#![allow(clippy::unwrap_used)]

#[cfg(test)]
mod seeded;

use serde_json::{Value, json};

#[cfg(test)]
pub use self::seeded::run;
use crate::api::{CanaryStatus, Command, MetricProviderType, Verb};
use crate::outbound::http::Allowed;
use crate::plan::{self, Plan, Settings};
use crate::query::source::Selector;
use crate::query::{check_query, cloudwatch, external, template, web};
use crate::rollout::Memory;
use crate::workload::diagnosis::{Trouble, Warnings};

pub struct Target {
    pub name: &'static str,
    pub seeds: Vec<String>,
    /// Says whether it accepted a text. It must not panic.
    pub parse: fn(&str) -> bool,
}

fn target(name: &'static str, seeds: &[impl ToString], parse: fn(&str) -> bool) -> Target {
    let seeds = seeds.iter().map(ToString::to_string).collect();
    Target { name, seeds, parse }
}

pub fn targets() -> Vec<Target> {
    vec![
        durations(),
        destinations(),
        graphite_queries(),
        external_metrics(),
        cloudwatch_queries(),
        json_paths(),
        tester_commands(),
        query_templates(),
        specs(),
        stored_statuses(),
        commands(),
        pod_messages(),
        selectors(),
        conditions(),
    ]
}

fn durations() -> Target {
    target("durations", &["1h30m", "1.5s", "500ms"], |text| {
        plan::parse_duration(text).is_ok()
    })
}

fn conditions() -> Target {
    let seeds = [
        "len(result) == 0 || (asFloat(result[0]) >= 0.9 && !isNaN(result))",
        "default(result.a, 0) < 1",
    ];
    target("conditions", &seeds, |text| {
        [false, true]
            .map(|is_failure| crate::import::Condition::parse(text, is_failure))
            .iter()
            .any(Option::is_some)
    })
}

fn destinations() -> Target {
    let seeds = ["10.0.0.0/8", "*.a.b", "fe80::1"];
    target("destinations", &seeds, |text| {
        text.parse::<Allowed>().is_ok()
    })
}

fn graphite_queries() -> Target {
    let seeds = ["target=a(b,\n c)&from=-5min"];
    target("graphite-queries", &seeds, |text| {
        check_query(MetricProviderType::Graphite, text).is_ok()
    })
}

fn external_metrics() -> Target {
    let seeds = ["prod/depth?labelSelector=a%3Db"];
    target("external-metrics", &seeds, |text| {
        let Ok(path) = external::path(text) else {
            return false;
        };
        let url = url::Url::parse(&format!("http://a{path}")).unwrap();
        assert_eq!(url.path_segments().unwrap().count(), 6, "it leaves the API");
        path.parse::<http::Uri>().is_ok()
    })
}

fn cloudwatch_queries() -> Target {
    let seeds = [r#"[{"Id":"e","Expression":"a/b","Period":60},{"id":"a","ReturnData":false}]"#];
    target("cloudwatch-queries", &seeds, |text| {
        cloudwatch::parse(text).is_ok()
    })
}

fn json_paths() -> Target {
    let seeds = [
        "$.a[?(@.c == 'x' && @.b < 3)].b",
        "{.a[-1:0:-1]..b}",
        "$['a'][0].*",
    ];
    target("json-paths", &seeds, |text| {
        let answer = json!({ "a": [{ "b": 1, "c": "x" }, { "b": 2.5 }, null] });
        web::parse(text)
            .is_ok_and(|path| jsonpath_rust::query::js_path_process(&path, &answer).is_ok())
    })
}

fn tester_commands() -> Target {
    let seeds = [
        r#"hey -z 1m -q 0.5 -c 2 -t 3 -H "A: b" -d '{a: 1}' -host a.b http://a:80/"#,
        r#"curl -sfd 'a' -m 2 -w '%{http_code}' a/b | grep -i "^to[k]en$""#,
    ];
    target("tester-commands", &seeds, |text| {
        crate::tester::mistake_in(&[("cmd".into(), text.into())].into(), true).is_none()
    })
}

fn query_templates() -> Target {
    let seeds = [
        r#"up{a="{{ target }}"}[{{ interval }}] {{ variables.a }} {{/* c */}}"#,
        r#"{{- range $k, $v := variables }}{{ printf "%5s\n" $v | urlquery }}{{ end -}}"#,
        r#"{{ if eq (len name) 0 }}{{ slice "abc" 1 2 }}{{ else }}{{ index variables "a" }}{{ end }}"#,
    ];
    target("query-templates", &seeds, |text| {
        let context = template::Context {
            variables: [("a".into(), "b".into())].into(),
            ..template::Context::default()
        };
        template::render(text, &context).is_ok()
    })
}

fn specs() -> Target {
    let canaries = include_str!("../tests/fixtures/flagger/canaries.yaml");
    let canaries: Vec<Value> = serde_saphyr::from_multiple(canaries).unwrap();
    let seeds: Vec<_> = canaries.iter().map(|it| &it["spec"]).collect();
    target("specs", &seeds, |text| {
        let spec = plan::decode_spec(&serde_json::from_str(text).unwrap_or_default());
        spec.is_ok_and(|spec| Plan::new("prod", "shop", &spec, &Settings::default()).is_ok())
    })
}

fn stored_statuses() -> Target {
    let seeds = [include_str!("../tests/fixtures/status-1.json")];
    target("stored-statuses", &seeds, |text| {
        serde_json::from_str::<CanaryStatus>(text).is_ok_and(|status| Memory::load(status).is_ok())
    })
}

fn commands() -> Target {
    let command = Command::next(Verb::Extend, &CanaryStatus::default());
    target("commands", &[json!(command)], |text| {
        assert!(!Command::id(text).is_empty());
        serde_json::from_str::<Command>(text).is_ok()
    })
}

fn pod_messages() -> Target {
    let seeds = [
        "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint {a: b}. preemption: 0/3",
        r#"pods "shop-1" is forbidden: exceeded quota: q, requested: cpu=1, used: cpu=2"#,
        "Readiness probe failed: HTTP probe failed with statuscode: 500",
    ];
    target("pod-messages", &seeds, |text| {
        Warnings::default().add(text, text, 1);
        assert!(
            Trouble::refusal(text)
                .quoted_without_secrets()
                .finding
                .len()
                < 2000
        );
        Trouble::unschedulable(text, "cpu=1").shortage.is_some()
    })
}

fn selectors() -> Target {
    let seeds = [r#"hits{a="b",c=~'5..\'',d!=`e`,}"#, "job:hits:total"];
    target("selectors", &seeds, |text| Selector::parse(text).is_ok())
}

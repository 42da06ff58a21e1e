//! Runs queries on Prometheus' own engine, over series whose answers are worked out by hand.

use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};
use serin::internals::{PodSet, render_query};
use serin::plan::{MetricSource, Settings};
use serin::rollout::Request;
use serin::sim::{Cluster, Healthy, Release, Simulation};
use serin::time::Timestamp;
use serin::workload::Ports;

use crate::support::{documents, gateway, istio, plan, plan_of, provider, try_plan_with};

/// A counter, and what it gains each second.
type Series = (String, f64);

#[derive(Clone, Copy)]
enum Answer {
    /// To three decimal places.
    Number(f64),
    NaN,
    Empty,
}

fn promtool() -> Option<String> {
    let path = std::env::var("SERIN_PROMTOOL")
        .ok()
        .filter(|path| !path.is_empty());
    if path.is_none() {
        let missing = "SERIN_PROMTOOL does not name promtool; `make test` sets it";
        assert!(std::env::var("CI").as_deref() != Ok("true"), "{missing}");
        // The test harness would swallow `eprintln!`.
        writeln!(std::io::stderr(), "SKIPPED: a PromQL test, as {missing}").unwrap();
    }
    path
}

fn case(name: &str, series: &[Series], query: &str, answer: Answer) -> Value {
    let input =
        |(series, gain): &Series| json!({"series": series, "values": format!("0+{gain}x120")});
    let (expr, value) = match answer {
        Answer::Number(n) => (
            format!("round(1000 * ({query}))"),
            Some((1000.0 * n).round()),
        ),
        Answer::NaN => (format!("({query}) != bool ({query})"), Some(1.0)),
        Answer::Empty => (query.into(), None),
    };
    let samples = Vec::from_iter(value.map(|value| json!({"labels": "{}", "value": value})));
    json!({
        "name": name,
        "interval": "1s",
        "input_series": series.iter().map(input).collect::<Vec<_>>(),
        "promql_expr_test": [{"expr": expr, "eval_time": "2m", "exp_samples": samples}],
    })
}

fn run(name: &str, cases: &[Value]) {
    let Some(promtool) = promtool() else { return };
    let file = std::env::temp_dir().join(format!("serin-{name}-{}.json", std::process::id()));
    std::fs::write(&file, json!({"tests": cases}).to_string()).unwrap();
    let output = Command::new(promtool)
        .args(["test", "rules"])
        .arg(&file)
        .output();
    std::fs::remove_file(file).unwrap();
    let output = output.unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{said}");
}

/// How a provider's requests look in Prometheus.
struct Reporter {
    /// A counter, or the buckets of a histogram.
    requests: &'static str,
    status: &'static str,
    /// The name of the histogram of durations, without `_bucket`.
    durations: &'static str,
    /// `request-duration` is the mean, and not the 99th percentile.
    gives_mean: bool,
    /// The bucket bounds for 100 ms and 500 ms.
    bounds: [&'static str; 2],
    /// The labels of two canary pods.
    canary: [String; 2],
    /// The labels of what must not count.
    others: Vec<String>,
    /// Series that are there whatever the traffic.
    background: Vec<Series>,
}

const SECONDS: [&str; 2] = ["0.1", "0.5"];
const MILLIS: [&str; 2] = ["100", "500"];

impl Reporter {
    /// `labels` has a `%` for each word of an entry in `canary` and `others`.
    fn new(
        [requests, status, durations]: [&'static str; 3],
        bounds: [&'static str; 2],
        labels: &str,
        canary: &str,
        others: &[&str],
    ) -> Self {
        let fill = |words: &str, instance: usize| {
            let template = format!("{labels},instance='{instance}'");
            let words = words.split(' ');
            words.fold(template, |labels, word| labels.replacen('%', word, 1))
        };
        Self {
            requests,
            status,
            durations,
            gives_mean: false,
            bounds,
            canary: [fill(canary, 1), fill(canary, 2)],
            others: others.iter().map(|words| fill(words, 3)).collect(),
            background: Vec::new(),
        }
    }

    /// One pod's traffic: requests a second by status, and how many take up to 100 ms and 500 ms.
    /// Those of the first bucket take no time, and the others half a second.
    fn traffic(&self, labels: &str, statuses: &[(u16, u32)], within: [u32; 2]) -> Vec<Series> {
        let Self {
            requests,
            status,
            durations,
            bounds,
            ..
        } = self;
        let (mut series, mut left) = (Vec::new(), within);
        for &(code, count) in statuses {
            let outcome = match (*status, code) {
                ("classification", 500..) => format!("status_code='{code}',{status}='failure'"),
                ("classification", _) => format!("status_code='{code}',{status}='success'"),
                _ => format!("{status}='{code}'"),
            };
            let [fast, timely] = left.map(|left| left.min(count));
            left = [left[0] - fast, left[1] - timely];
            let mut add = |name: &str, bound: &str, gain: f64| {
                let entry = (format!("{name}{{{labels},{outcome}{bound}}}"), gain);
                if !series.contains(&entry) {
                    series.push(entry);
                }
            };
            for (le, gain) in [(bounds[0], fast), (bounds[1], timely), ("+Inf", count)] {
                let bound = format!(",le='{le}'");
                add(&format!("{durations}_bucket"), &bound, gain.into());
                if requests.ends_with("_bucket") {
                    add(requests, &bound, gain.into());
                }
            }
            if !requests.ends_with("_bucket") {
                add(requests, "", count.into());
            }
            let slow = f64::from(count - fast) * bounds[1].parse::<f64>().unwrap();
            add(&format!("{durations}_sum"), "", slow);
            add(&format!("{durations}_count"), "", count.into());
        }
        series
    }

    /// Each has a name, series, a success rate and a duration. All have slow, failing neighbours.
    fn situations(&self) -> Vec<(&'static str, Vec<Series>, [Answer; 2])> {
        use Answer::{Empty, Number};
        let [one, two] = &self.canary;
        let duration = |percentile, mean| Number(if self.gives_mean { mean } else { percentile });
        // 5 of 100 requests get a 5xx. The 99th is 9/10 through the 10 between 100 and 500 ms, and
        // those 10 take 5s in all.
        let mixed = [
            self.traffic(one, &[(200, 55), (404, 2), (500, 3)], [55, 60]),
            self.traffic(two, &[(200, 38), (503, 2)], [35, 40]),
        ];
        let mut situations = vec![
            (
                "mixed",
                mixed.concat(),
                [Number(95.0), duration(460.0, 50.0)],
            ),
            (
                "clean",
                self.traffic(one, &[(200, 7)], [7, 7]),
                [Number(100.0), duration(99.0, 0.0)],
            ),
            (
                "failing",
                self.traffic(one, &[(500, 7)], [0, 7]),
                [Number(0.0), duration(496.0, 500.0)],
            ),
            (
                "idle",
                self.traffic(one, &[(200, 0), (500, 0)], [0, 0]),
                [Empty, Empty],
            ),
            ("absent", Vec::new(), [Empty, Empty]),
        ];
        for (_, series, _) in &mut situations {
            let noise = |labels: &String| self.traffic(labels, &[(500, 900)], [0, 0]);
            series.extend(self.others.iter().flat_map(noise));
            series.extend(self.background.clone());
        }
        situations
    }

    fn relabelled(mut self, names: &[(&str, &str)]) -> Self {
        for labels in self.canary.iter_mut().chain(&mut self.others) {
            *labels = names.iter().fold(labels.clone(), |labels, (old, new)| {
                labels.replace(old, new)
            });
        }
        self
    }

    /// The counts of one look, in which the canary has the traffic of `mixed`. `primary` is its index
    /// among the `others`.
    fn check_counts(&self, name: &str, changes: &str, primary: usize) {
        let (_, series, _) = self.situations().remove(0);
        let mut series = Vec::from_iter(
            series
                .into_iter()
                .filter(|(labels, _)| !labels.contains(&self.others[primary])),
        );
        series.extend(self.traffic(&self.others[primary], &[(200, 30), (502, 1)], [31, 31]));
        let query = counting_query(&format!("analysis: {{guard: {{}}}}, {changes}"), 2);
        let expected = [
            ("canary requests", 100.0),
            ("canary errors", 5.0),
            ("primary requests", 31.0),
            ("primary errors", 1.0),
        ];
        let cases = expected.map(|(part, rate)| {
            case(
                part,
                &series,
                &part_of(&query, part),
                Answer::Number(rate * COUNTED_SECONDS),
            )
        });
        run(&format!("{name}-counts"), &cases);
    }

    /// `changes` select the provider and the target.
    fn check_built_ins(&self, name: &str, changes: &str) {
        let metrics = "metrics: [{name: request-success-rate}, {name: request-duration}]";
        let plan = plan(&format!("analysis: {{{metrics}}}, {changes}"));
        let mut cases = Vec::new();
        for (situation, series, answers) in self.situations() {
            for (metric, answer) in plan.metrics.iter().zip(answers) {
                let MetricSource::Query { query, .. } = &metric.source else {
                    panic!("{metric:?}");
                };
                cases.push(case(
                    situation,
                    &series,
                    &Ports::default().probes.fill(query),
                    answer,
                ));
            }
        }
        assert_eq!(cases.len(), 10);
        run(name, &cases);
    }
}

fn application(canary: [&str; 2], others: &[&str]) -> Reporter {
    let labels =
        |namespace, pod| format!("kubernetes_namespace='{namespace}',kubernetes_pod_name='{pod}'");
    let others = others.iter().map(|pod| labels("prod", *pod));
    let names = [
        "http_request_duration_seconds_count",
        "status",
        "http_request_duration_seconds",
    ];
    Reporter {
        canary: canary.map(|pod| labels("prod", pod)),
        others: others.chain([labels("test", canary[0])]).collect(),
        ..Reporter::new(names, SECONDS, "", "", &[])
    }
}

const USUAL_LABELS: &[(&str, &str)] = &[
    ("kubernetes_namespace", "namespace"),
    ("kubernetes_pod_name", "pod"),
];
/// The second look. The first is shorter by the lag of 5s.
const COUNTED_SECONDS: f64 = 15.0;

/// All that a count asks, the first of which has the number 1. Glances and the baseline are left out.
fn counting_query(changes: &str, mut number: usize) -> String {
    let mut simulation = Simulation::new(
        Cluster::new(plan(changes), 2, Default::default()),
        Healthy,
        Timestamp::default(),
    );
    while let Some(next) = simulation.next_event() {
        simulation.next_turn(next);
    }
    simulation.change().push(Release {
        template: 2,
        config: 1,
    });
    loop {
        let turn = simulation.next_turn(simulation.next_event().unwrap());
        for call in turn.into_iter().flat_map(|turn| turn.decision.calls) {
            if let Request::Counts(counting) = call.request
                && !counting.is_glance
                && !counting.is_of_primary
            {
                number -= 1;
                if number == 0 {
                    let texts =
                        Vec::from_iter(counting.queries.into_iter().flat_map(|it| it.texts));
                    assert!(texts.iter().all(|text| text.len() < 16 << 10));
                    return texts.join(" or ");
                }
            }
        }
    }
}

fn part_of(query: &str, part: &str) -> String {
    format!(r#"sum(({query}) and on (part) label_replace(vector(1), "part", "{part}", "", ""))"#)
}

/// Each case has the samples of a counter and of its target's `up`, 5s apart, and the count.
fn check_gains(name: &str, look: usize, cases: &[(&str, &str, f64)]) {
    let counters = r#"counters: {requests: 'hits{side="{{ side }}"}', errors: 'faults{of="{{ workload }}",}'}"#;
    let query = counting_query(&format!("analysis: {{guard: {{}}, {counters}}}"), look);
    let query = format!("{} or vector(0)", part_of(&query, "canary requests"));
    let cases = cases.iter().map(|(values, up, count)| {
        let mut case = case(
            &format!("{values}, up {up}"),
            &[],
            &query,
            Answer::Number(*count),
        );
        case["interval"] = "5s".into();
        case["input_series"] = json!([
            { "series": "hits{side='canary',job='a',instance='b'}", "values": values },
            { "series": "up{job='a',instance='b'}", "values": up },
            { "series": "up{job='a',instance='other'}", "values": "1x24" },
        ]);
        case
    });
    run(name, &Vec::from_iter(cases));
}

#[test]
fn a_count_survives_resets_new_and_ended_series_and_missed_scrapes() {
    // The period is from sample 21 to sample 24, and the counting began at sample 19.
    check_gains(
        "resets",
        2,
        &[
            ("0+5x24", "1x24", 15.0),
            ("0+5x22 1 3", "1x24", 3.0),
            ("_x23 4 7", "1x24", 7.0),
            ("_x22 4 4 4", "1x24", 4.0),
            ("0+5x23 stale", "1x24", 10.0),
            ("0+5x20 _x3 120", "1x20 0 0 0 1", 20.0),
            ("0+5x10 stale", "1x24", 0.0),
        ],
    );
}

#[test]
fn a_count_has_nothing_that_was_gained_before_its_step() {
    check_gains(
        "lost",
        2,
        &[
            // Prometheus has restarted without its data.
            ("_x22 620 620 620", "_x22 1 1 1", 0.0),
            ("_x22 620 623 627", "_x22 1 1 1", 7.0),
            // It could not reach the target, or has no word of its scrapes.
            ("_x23 620 620", "0x22 1 1", 0.0),
            ("_x23 620 622", "_", 2.0),
            // It was down during the end of an earlier release.
            ("0x5 _x17 620 621", "1x5 _x17 1 1", 1.0),
        ],
    );
    // The step begins at sample 22, and the scrape after that has the end of what went before.
    check_gains(
        "first",
        1,
        &[
            ("0x21 _ 620 622", "1x21 _ 1 1", 2.0),
            ("_x24 9", "1x24", 9.0),
        ],
    );
}

#[test]
fn an_apps_histogram_is_found_under_either_spelling_of_its_labels() {
    let usual = || application(CANARY_PODS, &[PRIMARY_POD]).relabelled(USUAL_LABELS);
    usual().check_built_ins("usual", &gateway(""));
    usual().check_counts("usual", &gateway(""), 0);
    Reporter {
        status: "code",
        ..usual()
    }
    .check_built_ins("code", &gateway(""));
    let both = [(
        "'prod',kubernetes_pod_name='shop-7d9f8b6c54-x2x9z'",
        "'prod',kubernetes_pod_name='shop-7d9f8b6c54-x2x9z',namespace='prod',pod='shop-7d9f8b6c54-x2x9z'",
    )];
    application(CANARY_PODS, &[])
        .relabelled(&both)
        .check_built_ins("both", &gateway(""));
    let unclassified = Reporter {
        status: "result",
        ..usual()
    }
    .situations()
    .remove(0)
    .1;
    run(
        "unclassified",
        &[case(
            "no status",
            &unclassified,
            &success_rate(&gateway("")),
            Answer::Empty,
        )],
    );
}

fn success_rate(changes: &str) -> String {
    let plan = plan(&format!(
        "analysis: {{metrics: [{{name: request-success-rate}}]}}, {changes}"
    ));
    let MetricSource::Query { query, .. } = &plan.metrics[0].source else {
        panic!("{plan:?}")
    };
    let probe = |path, period| json!({ "httpGet": { "path": path }, "periodSeconds": period });
    let script =
        json!({ "exec": { "command": ["sh", "-c", "curl -f 'http://localhost:80/deep?a=b'"] } });
    let pod = json!({ "containers": [
        { "readinessProbe": probe("/api/ready?full=1", 1), "livenessProbe": probe("/", 2) },
        { "startupProbe": probe("/started/", 1), "livenessProbe": script },
    ] });
    let spec =
        json!({ "selector": { "matchLabels": { "app": "shop" } }, "template": { "spec": pod } });
    let target: PodSet =
        serde_json::from_value(json!({ "metadata": { "name": "shop" }, "spec": spec })).unwrap();
    target.workload().unwrap().side.ports.probes.fill(query)
}

fn of_pod(labels: &str, gain: f64) -> Series {
    let pod = CANARY_PODS[0];
    (
        format!("http_request_duration_seconds_count{{namespace='prod',pod='{pod}',{labels}}}"),
        gain,
    )
}

fn of_traefik(protocol: &str, code: u16, gain: f64) -> Series {
    let labels = format!(
        "service='prod-shop-canary-80@kubernetesgateway',protocol='{protocol}',code='{code}'"
    );
    (
        format!("traefik_service_request_duration_seconds_bucket{{{labels},le='+Inf'}}"),
        gain,
    )
}

#[test]
fn probes_and_scrapes_neither_pass_a_release_nor_dilute_its_errors() {
    let query = success_rate(&gateway(""));
    let good = |labels: &str, gain| of_pod(&format!("status='200',{labels}"), gain);
    let mut cases = Vec::new();
    for probed in [
        "path='/api/ready'",
        "path='api_ready'",
        "route='GET /api/ready',endpoint='http'",
        "endpoint='/started'",
        "exported_endpoint='/deep',endpoint='http'",
        "url='/metrics'",
    ] {
        cases.push(case(probed, &[good(probed, 50.0)], &query, Answer::Empty));
        let users = [
            good(probed, 50.0),
            good("path='/api/ready/orders',endpoint='metrics'", 0.375),
            of_pod("status='500',path='/cart'", 0.125),
        ];
        cases.push(case(probed, &users, &query, Answer::Number(75.0)));
    }
    // Probes and scrapes make 2.6 requests a second.
    for doubtful in [
        "method='GET'",
        "path='/'",
        "path='root'",
        "handler='none',endpoint='http'",
    ] {
        cases.push(case(
            doubtful,
            &[good(doubtful, 3.0)],
            &query,
            Answer::Empty,
        ));
        cases.push(case(
            doubtful,
            &[good(doubtful, 6.0)],
            &query,
            Answer::Number(100.0),
        ));
    }
    let counts = part_of(
        &counting_query("provider: replicas, analysis: {guard: {}}", 2),
        "canary requests",
    );
    let scrapes = good("path='/metrics'", 1.0);
    cases.extend([
        case("few", &[good("method='GET'", 1.0)], &counts, Answer::Empty),
        case(
            "counted",
            &[scrapes, good("path='/cart'", 1.0)],
            &counts,
            Answer::Number(COUNTED_SECONDS),
        ),
    ]);
    run("probes", &cases);
}

#[test]
fn a_failure_counts_whether_the_gateway_or_only_the_app_sees_it() {
    let (served, failed) = (of_pod("status='200'", 30.0), of_pod("status='500'", 30.0));
    let through = |code, gain| of_traefik("http", code, gain);
    let (rate, counts) = (
        success_rate(&gateway("")),
        counting_query(&format!("analysis: {{guard: {{}}}}, {}", gateway("")), 2),
    );
    let cases = [
        (
            "no answer",
            vec![served.clone(), through(200, 30.0), through(502, 10.0)],
            75.0,
        ),
        (
            "given up",
            vec![served.clone(), through(200, 30.0), through(499, 10.0)],
            75.0,
        ),
        (
            "websockets",
            vec![through(404, 1.0), of_traefik("websocket", 0, 1.0)],
            100.0,
        ),
        (
            "direct load",
            vec![served.clone(), failed, through(200, 1.0)],
            50.0,
        ),
        ("idle gateway", vec![served, through(500, 0.0)], 100.0),
    ];
    let errors = case(
        "errors",
        &cases[1].1,
        &part_of(&counts, "canary errors"),
        Answer::Number(10.0 * COUNTED_SECONDS),
    );
    let cases =
        cases.map(|(name, series, value)| case(name, &series, &rate, Answer::Number(value)));
    run("unseen", &[&cases[..], &[errors]].concat());
}

#[test]
fn a_gateways_coarse_buckets_blame_no_release_and_hide_no_delay() {
    let changes = format!(
        "analysis: {{metrics: [{{name: request-duration}}]}}, {}",
        gateway("")
    );
    let MetricSource::Query { query, .. } = &plan(&changes).metrics[0].source else {
        panic!("{changes}")
    };
    let query = Ports::default().probes.fill(query);
    assert!(query.len() < 16_384, "VictoriaMetrics would refuse it");
    // Every request takes longer than one bound, and at most the next.
    let between = |(name, _): Series, bounds: [&str; 2]| {
        let name = name
            .replace("_count{", "_bucket{")
            .replace(",le='+Inf'", "");
        let gains = [(bounds[0], 0.0), (bounds[1], 30.0), ("+Inf", 30.0)];
        gains
            .map(|(le, gain)| (name.replace('}', &format!(",le='{le}'}}")), gain))
            .to_vec()
    };
    let served = of_pod("status='200'", 30.0);
    let app = [between(served.clone(), ["0.3", "0.4"]), vec![served]].concat();
    let through = |bounds| between(of_traefik("http", 200, 0.0), bounds);
    let cases = [
        (
            "the same requests",
            [app.clone(), through(["0.3", "1.2"])].concat(),
            399.0,
        ),
        (
            "a queue before the app",
            [app, through(["1.2", "5"])].concat(),
            1200.0,
        ),
        ("no series of the app's", through(["0.3", "1.2"]), 1191.0),
    ];
    let cases =
        cases.map(|(name, series, value)| case(name, &series, &query, Answer::Number(value)));
    run("coarse", &cases);
}

#[test]
fn grpc_calls_pass_on_no_series_that_cannot_tell_how_they_ended() {
    let (over_http, over_grpc) = (gateway(""), gateway("routeKind: GRPCRoute"));
    let call = |code, gain| of_traefik("grpc", code, gain);
    let mixed = [
        of_traefik("http", 200, 1.0),
        call(2, 1.0),
        call(5, 1.0),
        call(13, 1.0),
    ];
    let envoys = "envoy_cluster_upstream_rq{envoy_cluster_name='grpcroute/prod/shop/rule/0/backend/1',envoy_response_code='200'}";
    let blind = [
        call(2, 9.0),
        of_pod("status='200'", 30.0),
        (envoys.into(), 9.0),
    ];
    let istios = |status| {
        let scope = "reporter='source',destination_service_namespace='prod',destination_service_name='shop-canary'";
        (
            format!(
                "istio_requests_total{{{scope},response_code='200',grpc_response_status='{status}'}}"
            ),
            1.0,
        )
    };
    let count = |fields| {
        part_of(
            &counting_query(&format!("analysis: {{{fields}}}, {over_http}"), 1),
            "canary requests",
        )
    };
    run(
        "grpc",
        &[
            case(
                "mixed",
                &mixed,
                &success_rate(&over_http),
                Answer::Number(75.0),
            ),
            case(
                "calls alone",
                &mixed[1..],
                &success_rate(&over_http),
                Answer::Empty,
            ),
            case("blind", &blind, &success_rate(&over_grpc), Answer::Empty),
            case(
                "istio",
                &[istios(0), istios(13)],
                &success_rate(&over_grpc),
                Answer::Number(50.0),
            ),
            case(
                "not compared",
                &[call(2, 1.0)],
                &count("guard: {}"),
                Answer::Empty,
            ),
            // A minute less the lag. Prometheus' versions differ on the sample at its start.
            case(
                "counted",
                &[call(2, 1.0)],
                &format!("floor({} / 10)", count("minRequests: 9")),
                Answer::Number(5.0),
            ),
        ],
    );
}

#[test]
#[rustfmt::skip]
fn without_a_histogram_gateway_api_reads_the_gateways_own_series() {
    let traefik = ["traefik_service_request_duration_seconds_bucket", "code", "traefik_service_request_duration_seconds"];
    let istio = ["istio_requests_total", "response_code", "istio_request_duration_milliseconds"];
    let envoy = ["envoy_cluster_upstream_rq", "envoy_response_code", "envoy_cluster_upstream_rq_time"];
    for (names, bounds, labels, canary, others) in [
        (traefik, SECONDS, "service='%-http-80@kubernetesgateway'", "prod-shop-canary", ["prod-shop-primary", "pre-prod-shop-canary"]),
        (traefik, SECONDS, "service='traefik',exported_service='%-80@kubernetesgateway'", "prod-shop-canary", ["prod-shop-primary", "prod-shop-canary-api"]),
        (traefik, SECONDS, "service='httproute-prod-shop-gw-edge-public-ep-web-0-bcf3-svc-%@kubernetesgateway'", "prod-shop-canary-1", ["prod-shop-primary-0", "test-shop-canary-1"]),
        (istio, MILLIS, "reporter='%',destination_service_namespace='prod',destination_service_name='%'", "source shop-canary", ["source shop-primary", "destination shop-canary"]),
        (envoy, MILLIS, "envoy_cluster_name='httproute/prod/%'", "shop/rule/0/backend/1", ["shop/rule/0/backend/0", "shop-cart/rule/0/backend/1"]),
        (envoy, MILLIS, "envoy_cluster_name='httproute/prod/%'", "shop/rule/0-mirror-1", ["shop/rule/0", "shop-cart/rule/0-mirror-1"]),
        (envoy, MILLIS, "envoy_cluster_name='%_80'", "prod_shop-canary", ["prod_shop-primary", "pre-prod_shop-canary"]),
        (envoy, MILLIS, "envoy_cluster_name='kube_%_80'", "prod_shop-canary", ["prod_shop-primary", "prod_shop-canary-api"]),
        (envoy, MILLIS, "envoy_cluster_name='edge/cilium-gateway-public/%_80'", "prod_shop-canary", ["prod_shop-primary", "test_shop-canary"]),
    ] {
        let reporter = Reporter::new(names, bounds, labels, canary, &others);
        reporter.check_built_ins("gateway", &gateway(""));
        reporter.check_counts("gateway", &gateway(""), 0);
    }
}

#[test]
fn failures_that_are_no_5xx_count_and_requests_of_the_mesh_itself_do_not() {
    let istios = |labels: &str| {
        format!(
            "istio_requests_total{{reporter='waypoint',destination_workload_namespace='prod',destination_workload='shop',{labels}}}"
        )
    };
    let answers = [
        "response_code='0'",
        "response_code='200',grpc_response_status='14'",
        "response_code='503',grpc_response_status='14'",
        "response_code='200',grpc_response_status='5'",
    ];
    let linkerds = |labels: &str| {
        format!(
            "response_total{{direction='inbound',namespace='prod',deployment='shop',classification='success',{labels}}}"
        )
    };
    let own = [
        "target_port='4191'",
        "target_port='8080',route_name='probe'",
    ];
    let nginxs = |status| {
        let scope = "namespace='prod',ingress='web',canary='prod-shop-canary-80'";
        (
            format!("nginx_ingress_controller_requests{{{scope},status='{status}'}}"),
            1.0,
        )
    };
    run(
        "meshes",
        &[
            case(
                "nginx",
                &[nginxs(404), nginxs(499)],
                &success_rate(&provider("nginx", "")),
                Answer::Number(50.0),
            ),
            case(
                "istio",
                &answers.map(|it| (istios(it), 1.0)),
                &success_rate(&istio("")),
                Answer::Number(25.0),
            ),
            case(
                "linkerd",
                &own.map(|it| (linkerds(it), 1.0)),
                &success_rate(&provider("linkerd", "")),
                Answer::Empty,
            ),
        ],
    );
}

const CANARY_PODS: [&str; 2] = ["shop-7d9f8b6c54-x2x9z", "shop-5b6857f8-qwrtp"];
const PRIMARY_POD: &str = "shop-primary-75c5659545-k8s2n";

#[test]
fn gateway_api_reads_the_histogram_of_the_canarys_pods_alone() {
    let others = [
        PRIMARY_POD,
        "shop-cart-75c5659545-k8s2n",
        "shop-agent-k8s2n",
        "shop-db-0",
        "workshop-75c5659545-k8s2n",
    ];
    let reporter = application(CANARY_PODS, &others);
    reporter.check_built_ins("application", &gateway(""));
    reporter.check_built_ins("kubernetes", "provider: kubernetes");
}

#[test]
fn a_daemon_sets_pods_are_told_from_a_deployments() {
    let others = ["shop-primary-k8s2n", "shop-agent-k8s2n", CANARY_PODS[0]];
    let changes = format!("targetRef: {{kind: DaemonSet}}, {}", gateway(""));
    application(["shop-x2x9z", "shop-qwrtp"], &others).check_built_ins("daemons", &changes);
}

#[test]
fn pods_are_found_when_kubernetes_cuts_their_names() {
    let name = "a".repeat(50);
    let pod = |middle: &str, random| format!("{}{random}", &format!("{name}-{middle}-")[..58]);
    let canary = [pod("7d9f8b6c54", "x2x9z"), pod("5b6857", "qwrtp")];
    let primary = pod("primary-75c5659545", "k8s2n");
    let changes = format!("targetRef: {{name: {name}}}, {}", gateway(""));
    application([&canary[0], &canary[1]], &[&primary]).check_built_ins("long", &changes);
}

#[test]
#[rustfmt::skip]
fn istio_reads_what_a_sidecar_a_waypoint_or_an_ingress_gateway_reports() {
    for by in ["destination", "waypoint", "source"] {
        let reporter = Reporter::new(
            ["istio_requests_total", "response_code", "istio_request_duration_milliseconds"], MILLIS,
            &format!("reporter='{by}',destination_workload_namespace='%',destination_workload='%'"),
            "prod shop",
            &["test shop", "prod shop-primary"],
        );
        reporter.check_built_ins("istio", &istio(""));
        reporter.check_counts("istio", &istio(""), 1);
        reporter.check_built_ins("smi", &provider("smi:v1alpha3", ""));
    }
}

#[test]
#[rustfmt::skip]
fn a_request_that_both_of_istios_proxies_report_counts_once_and_the_lower_rate_counts() {
    let requests = |by: &str, code: u16, gain: f64| {
        (format!("istio_requests_total{{reporter='{by}',destination_workload_namespace='prod',destination_workload='shop',response_code='{code}'}}"), gain)
    };
    let (arrived, sent) = (requests("destination", 200, 3.0), requests("source", 200, 3.0));
    let count = part_of(&counting_query(&format!("analysis: {{minRequests: 9}}, {}", istio("")), 1), "canary requests");
    let count = format!("floor({count} / 30)");
    run("reporters", &[
        case("one reporter", std::slice::from_ref(&arrived), &count, Answer::Number(5.0)),
        case("both reporters", &[arrived.clone(), sent.clone()], &count, Answer::Number(5.0)),
        case("some never arrive", &[arrived, sent, requests("source", 503, 1.0)], &success_rate(&istio("")), Answer::Number(75.0)),
    ]);
}

#[test]
#[rustfmt::skip]
fn linkerd_reads_what_the_canarys_proxies_receive() {
    let reporter = Reporter::new(
        ["response_total", "classification", "response_latency_ms"], MILLIS,
        "direction='%',namespace='%',deployment='%'",
        "inbound prod shop",
        &["outbound prod shop", "inbound test shop", "inbound prod shop-primary", "inbound prod shop-cart"],
    );
    reporter.check_built_ins("linkerd", &provider("linkerd", ""));
    let in_mesh = "provider: 'gatewayapi:v1', service: {gatewayRefs: [{group: '', kind: Service, name: shop}]}";
    reporter.check_built_ins("linkerd", in_mesh);
}

#[test]
fn a_linkerd_mesh_measures_whatever_routes() {
    let settings = Settings {
        mesh_provider: "linkerd".into(),
        ..Settings::default()
    };
    let metrics = |name| {
        let changes = format!(
            "analysis: {{metrics: [{{name: request-duration}}]}}, {}",
            provider(name, "")
        );
        try_plan_with(&changes, &settings).unwrap().metrics
    };
    assert_eq!(metrics("gatewayapi:v1beta1"), metrics("linkerd"));
}

#[test]
#[rustfmt::skip]
fn osm_finds_a_name_whose_hyphens_became_underscores() {
    Reporter::new(
        ["osm_request_total", "response_code", "osm_request_duration_ms"], MILLIS,
        "destination_namespace='%',destination_kind='%',destination_name='%'",
        "prod Deployment web_shop",
        &["test Deployment web_shop", "prod DaemonSet web_shop", "prod Deployment web_shop_primary"],
    ).check_built_ins("osm", "provider: osm, targetRef: {name: web-shop}");
}

/// The proxies at the edge know the Services, whose names need not be the target's.
fn store(name: &str) -> String {
    provider(name, "name: store")
}

#[test]
#[rustfmt::skip]
fn nginx_reads_the_canary_upstream_of_the_users_ingress() {
    let reporter = Reporter::new(
        ["nginx_ingress_controller_requests", "status", "nginx_ingress_controller_response_duration_seconds"], SECONDS,
        "namespace='%',ingress='%',service='store',canary='%'",
        "prod web prod-store-canary-80",
        &["prod web ", "prod web prod-store-cart-canary-80", "prod web-2 prod-store-canary-80", "test web test-store-canary-80"],
    );
    let reporter = Reporter { gives_mean: true, ..reporter };
    reporter.check_built_ins("nginx", &store("nginx"));
    reporter.check_counts("nginx", &store("nginx"), 0);
    let traefiks = Reporter::new(
        ["traefik_service_request_duration_seconds_bucket", "code", "traefik_service_request_duration_seconds"], SECONDS,
        "service='prod-%@kubernetesingressnginx'", "web-store-80-canary", &["web-store-80", "web-store-cart-80-canary"],
    );
    traefiks.check_built_ins("nginx", &store("nginx"));
    traefiks.check_counts("nginx", &store("nginx"), 0);
    let exported = [("namespace=", "namespace='ingress',exported_namespace="), ("service=", "service='metrics',exported_service=")];
    let reporter = reporter.relabelled(&exported);
    reporter.check_built_ins("nginx", &store("nginx"));
    reporter.check_counts("nginx", &store("nginx"), 0);
}

#[test]
#[rustfmt::skip]
fn skipper_reads_the_routes_to_the_canary() {
    let reporter = Reporter::new(
        ["skipper_response_duration_seconds_bucket", "code", "skipper_serve_route_duration_seconds"], SECONDS,
        "method='GET',route='kube_%__%__shop_example_com_____%'",
        "prod web_canary store_canary",
        &["prod web_canary store_primary", "prod web_canary store_cart_canary", "prod web store", "test web_canary store_canary"],
    );
    let reporter = Reporter { gives_mean: true, ..reporter };
    reporter.check_built_ins("skipper", &store("skipper"));
    reporter.check_counts("skipper", &store("skipper"), 0);
    let mut refused = reporter.traffic(&reporter.canary[0], &[(200, 3)], [3, 3]);
    refused.push((format!("skipper_serve_route_duration_seconds_count{{{},code='502'}}", reporter.canary[0]), 1.0));
    run("skipper", &[case("its own error", &refused, &success_rate(&store("skipper")), Answer::Number(75.0))]);
}

#[test]
#[rustfmt::skip]
fn traefik_reads_the_canary_service() {
    Reporter::new(
        ["traefik_service_request_duration_seconds_bucket", "code", "traefik_service_request_duration_seconds"], SECONDS,
        "method='GET',protocol='http',service='%@kubernetescrd'",
        "prod-store-canary-80",
        &["prod-store-primary-80", "prod-store-canary-api-canary-80", "test-store-canary-80"],
    ).check_built_ins("traefik", &store("traefik"));
    let safely_named = Reporter::new(
        ["traefik_service_request_duration_seconds_bucket", "code", "traefik_service_request_duration_seconds"], SECONDS,
        "service='traefik',exported_service='prod_store_wrr_%_80@kubernetescrd'", "1_prod_store-canary", &["0_prod_store-primary"],
    );
    safely_named.check_built_ins("traefik", &store("traefik"));
    safely_named.check_counts("traefik", &store("traefik"), 0);
}

#[test]
#[rustfmt::skip]
fn the_envoy_routers_read_the_canarys_cluster() {
    let names = ["envoy_cluster_upstream_rq", "envoy_response_code", "envoy_cluster_upstream_rq_time"];
    for (name, labels, canary, others) in [
        ("contour", "envoy_cluster_name='%_80'", "prod_store-canary",
         ["prod_store-primary", "prod_store-canary-api", "test_store-canary"]),
        ("gloo", "envoy_cluster_name='%upstream-80_%'", "prod-store-canary prod",
         ["prod-store-primary prod", "prod-store-cart-canary prod", "prod-store-canary prod-store"]),
        ("kuma", "envoy_cluster_name='localhost_8080',service='%_svc_80'", "store-canary_prod",
         ["store-primary_prod", "store-canary-api_prod", "store-canary_test"]),
    ] {
        let reporter = Reporter::new(names, MILLIS, labels, canary, &others);
        reporter.check_built_ins(name, &store(name));
        reporter.check_counts(name, &store(name), 0);
    }
}

#[test]
#[rustfmt::skip]
fn apisix_leaves_out_the_addresses_of_the_primary() {
    let apisix = |others: &[&str]| Reporter::new(
        ["apisix_http_status", "code", "apisix_http_latency"], MILLIS,
        "type='request',route='%_pages',node='%'",
        "prod_web-store-canary 10.0.0.1",
        others,
    );
    let neighbours = ["prod_web 10.0.0.9", "prod_web-store-canary-api-canary 10.0.0.9", "test_web-store-canary 10.0.0.9"];
    apisix(&neighbours).check_built_ins("apisix", &store("apisix"));

    let mut reporter = apisix(&["prod_web-store-canary 10.0.0.2", "prod_web-store-canary 10.96.0.2"]);
    let pod = |name, ip| format!("kube_pod_info{{namespace='prod',node='a',pod='{name}',pod_ip='{ip}'}}");
    let service = "kube_service_info{namespace='prod',service='store-primary',cluster_ip='10.96.0.2'}";
    let own_time = "apisix_http_latency_bucket{type='apisix',route='prod_web-store-canary_pages',node='10.0.0.1',le='+Inf'}";
    let background = [pod(CANARY_PODS[0], "10.0.0.1"), pod(PRIMARY_POD, "10.0.0.2"), service.into(), own_time.into()];
    reporter.background = background.map(|series| (series, 1.0)).into();
    reporter.check_built_ins("apisix-nodes", &store("apisix"));
}

#[test]
fn the_examples_template_gives_the_error_rate() {
    let mut objects = documents("examples/metric-template.yaml");
    objects[2]["metadata"]["namespace"] = "prod".into();
    let plan = plan_of(&objects[2]).unwrap();
    let MetricSource::Template { context, .. } = &plan.metrics[0].source else {
        panic!("{plan:?}");
    };
    let query = render_query(objects[1]["spec"]["query"].as_str().unwrap(), context).unwrap();
    let [mixed, clean, failing] = [5.0, 0.0, 100.0].map(Answer::Number);
    let answers = [mixed, clean, failing, Answer::NaN, Answer::Empty];
    let situations = application(CANARY_PODS, &[PRIMARY_POD])
        .relabelled(USUAL_LABELS)
        .situations();
    let cases = situations.iter().zip(answers);
    let cases = cases.map(|((name, series, _), answer)| case(name, series, &query, answer));
    run("example", &cases.collect::<Vec<_>>());
}

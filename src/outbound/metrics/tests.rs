//! The providers against mocks of their vendors' replies. `tests/providers.rs` has the real servers.

use serde_json::{Value, json};

use super::*;

use crate::outbound::http::test_server::{Act, Request, Server, client, reply, reply_with};
use crate::outbound::http::{MAX_BODY_BYTES, Reply};
use crate::query::check_query;
use crate::time::Timestamp;

pub(super) const NOW: i64 = 1_800_000_000;
const KEY: &str = "S3CRETKEY";
const PROVIDERS: [&str; 7] = [
    "prometheus",
    "datadog",
    "newrelic",
    "graphite",
    "dynatrace",
    "influxdb",
    "externalmetrics",
];

pub(super) fn at(seconds_ago: i64) -> Timestamp {
    Timestamp::from_micros((NOW - seconds_ago) * 1_000_000)
}

pub(super) fn period() -> Period {
    Period {
        now: at(0),
        window: Duration::from_secs(60),
        not_before: None,
        lag: Duration::from_secs(120),
    }
}

fn backend(provider: &str, address: &str) -> Backend {
    let keys = "token username password datadog_api_key datadog_application_key \
                newrelic_query_key dynatrace_token";
    let secret = keys.split(' ').map(|key| (key, format!("{KEY}\n")));
    let secret = secret.chain([
        ("org", "a&b".into()),
        ("newrelic_account_id", "42\n".into()),
    ]);
    let secret = secret
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    let provider =
        json!({ "type": provider, "address": address, "secretRef": { "name": "login" } });
    let spec = serde_json::from_value(json!({ "provider": provider, "query": "" })).unwrap();
    Backend::from_template(&spec, Some(&secret)).unwrap()
}

async fn exchange(
    provider: &str,
    text: &str,
    acts: Vec<Act>,
    period: Period,
) -> (String, Vec<Request>) {
    let server = Server::start(acts).await;
    let backend = backend(provider, &format!("{}base/", server.url));
    let reading = query(&client(), &backend, text, period)
        .await
        .unwrap_or_else(Reading::from);
    (format!("{reading:?}"), server.requests())
}

async fn reading(provider: &str, act: Act) -> String {
    let text = if provider == "graphite" {
        "target=a"
    } else {
        "a"
    };
    exchange(provider, text, vec![act], period()).await.0
}

pub(super) fn ok(answer: &Value) -> Act {
    reply(200, &answer.to_string())
}

async fn assert_reads(provider: &str, rows: &[(Value, &str)]) {
    for (answer, expected) in rows {
        let act = answer
            .as_str()
            .map_or_else(|| ok(answer), |text| reply(200, text));
        let found = reading(provider, act).await;
        assert!(found.contains(expected), "{answer} gave {found}");
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn each_provider_is_asked_as_its_api_says() {
    let bearer = format!("Bearer {KEY}");
    for (provider, text, line, (header, value)) in [
        ("datadog", "avg:a{b:c}\n", "GET /base/api/v1/query?query=avg%3Aa%7Bb%3Ac%7D&from=1799999400&to=1800000000", ("dd-application-key", KEY)),
        ("newrelic", "SELECT a WHERE b = ' since '", "GET /base/v1/accounts/42/query?nrql=SELECT+a+WHERE+b+%3D+%27+since+%27+SINCE+60+seconds+ago", ("x-query-key", KEY)),
        ("newrelic", "SELECT a since today", "GET /base/v1/accounts/42/query?nrql=SELECT+a+since+today", ("x-query-key", KEY)),
        ("graphite", "target=sum(a,\n  b)\n&format=png&from=-5min\n", "GET /base/render?target=sum%28a%2Cb%29&from=-5min&format=json", ("authorization", "Basic UzNDUkVUS0VZOlMzQ1JFVEtFWQ==")),
        ("dynatrace", "a:avg", "GET /base/api/v2/metrics/query?metricSelector=a%3Aavg&resolution=Inf&from=1799999820000&to=1800000000000", ("authorization", "Api-Token S3CRETKEY")),
        ("influxdb", "from()", "POST /base/api/v2/query?org=a%26b", ("authorization", "Token S3CRETKEY")),
        ("externalmetrics", "prod/depth?labelSelector=a%3Db\n", "GET /base/apis/external.metrics.k8s.io/v1beta1/namespaces/prod/depth?labelSelector=a%3Db", ("authorization", &bearer)),
    ] {
        let (_, requests) = exchange(provider, text, vec![reply(200, "")], period()).await;
        assert_eq!(format!("{} {}", requests[0].method, requests[0].target), line);
        assert_eq!(requests[0].header(header), [value]);
        assert_eq!(requests[0].body.contains(r#""query":"from()""#), provider == "influxdb");
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn trouble_is_an_outage_with_its_cause_and_without_the_key() {
    for provider in PROVIDERS {
        for (act, expected) in [
            (reply(403, &json!({ "errors": [format!("{KEY} is invalid")] }).to_string()), "HTTP 403: [hidden] is invalid"),
            (reply(400, r#"{"error":{"code":400,"message":"bad selector"}}"#), "HTTP 400: bad selector"),
            (reply(404, r#"{"code":"not found","message":"no bucket"}"#), "HTTP 404: no bucket"),
            (reply_with(429, "X-RateLimit-Reset: 9", "slow down"), "rate limited (HTTP 429: slow down)"),
            (reply(502, "<h1>Bad Gateway</h1>"), "HTTP 502: <h1>Bad Gateway"),
            (reply(200, "<html>Log in</html>"), "check the address"),
            (reply(200, "{}"), "check the address"),
            (reply(200, &" ".repeat(MAX_BODY_BYTES + 1)), "larger than 4 MiB"),
        ] {
            let found = reading(provider, act).await;
            assert!(found.starts_with("Unavailable") && found.contains(expected), "{provider}: {found}");
            assert_eq!(found.contains("resets the limit in 9s"), provider == "datadog" && found.contains("429"), "{found}");
        }
    }
}

fn datadog(series: &[&[(i64, Option<f64>)]]) -> Value {
    let series = series.iter().map(|points| {
        let points = points
            .iter()
            .map(|(age, value)| json!([(NOW - age) as f64 * 1000.0, value]));
        json!({ "metric": "a", "interval": 20, "pointlist": Value::from_iter(points) })
    });
    json!({ "status": "ok", "res_type": "time_series", "error": "", "series": Value::from_iter(series) })
}

#[tokio::test]
#[rustfmt::skip]
async fn datadog_gives_the_mean_of_the_newest_window_of_each_series() {
    assert_reads("datadog", &[
        (datadog(&[&[(100, Some(50.0)), (80, Some(9.0)), (60, Some(3.0)), (40, Some(0.0)), (5, Some(7.0))]]), "Values([4.0])"),
        (datadog(&[&[(500, Some(1.0)), (60, Some(2.0)), (40, None), (5, Some(0.1))]]), "Values([2.0])"),
        (datadog(&[&[(5, Some(3.0))], &[(40, Some(4.0))], &[(500, Some(5.0))]]), "Values([3.0, 4.0])"),
        (datadog(&[&[(40, None)]]), "NoData"),
        (datadog(&[&[(500, Some(1.0))]]), "NoData"),
        (datadog(&[&[]]), "NoData"),
        (datadog(&[]), "NoData"),
        (json!({ "status": "error", "error": "Error parsing query", "series": [] }), "failed: Error parsing query"),
    ]).await;
}

#[test]
fn a_late_point_tells_its_age_and_counts_once_the_lag_allows_it() {
    let reply = Reply::of(datadog(&[&[(500, Some(1.0))]]).to_string());
    let age = Duration::from_secs(500);
    assert_eq!(datadog::read(&reply, period()), Err(CallError::Stale(age)));
    let template = json!({ "provider": { "type": "datadog", "secretRef": { "name": "a" }, "ingestionLag": "8m" }, "query": "a" });
    let backend = Backend::without_secret(&serde_json::from_value(template).unwrap()).unwrap();
    assert_eq!(
        datadog::read(&reply, Period::ending(at(0), period().window, &backend)),
        Ok(vec![1.0])
    );
}

#[test]
fn a_load_balancers_minute_counts_when_cloud_monitoring_shows_it_210_seconds_later() {
    let template = json!({ "provider": { "type": "stackdriver", "secretRef": { "name": "a" } }, "query": "a" });
    let backend = Backend::without_secret(&serde_json::from_value(template).unwrap()).unwrap();
    let period = Period::ending(at(0), Duration::from_secs(10), &backend);
    assert!(period.has(at(60 + 210), Duration::ZERO));
}

#[tokio::test]
async fn a_point_of_an_earlier_rollout_is_no_data() {
    let after_another = Period {
        not_before: Some(at(50)),
        ..period()
    };
    let answer = vec![ok(&datadog(&[&[(60, Some(99.0))]]))];
    assert_eq!(
        exchange("datadog", "a", answer, after_another).await.0,
        "NoData"
    );
    let (_, requests) = exchange("dynatrace", "a", vec![reply(200, "")], after_another).await;
    assert!(requests[0].target.contains("from=1799999950000"));
}

#[tokio::test]
#[rustfmt::skip]
async fn new_relic_gives_one_number_for_each_facet() {
    let facet = |value: Value| json!({ "name": "a", "results": [{ "average": value }] });
    let facets = |limit| json!({ "facets": [facet(json!(1)), facet(json!(null)), facet(json!(2.5))], "metadata": { "limit": limit } });
    assert_reads("newrelic", &[
        (json!({ "results": [{ "result": 99.5 }] }), "Values([99.5])"),
        (json!({ "results": [{ "count": 0 }] }), "Values([0.0])"),
        (json!({ "results": [{ "percentiles": { "99": 0.25 } }] }), "Values([0.25])"),
        (json!({ "results": [{ "result": null }] }), "NoData"),
        (json!({ "results": [] }), "NoData"),
        (json!({ "facets": [] }), "NoData"),
        (facets(10), "Values([1.0, 2.5])"),
        (facets(3), "partial answer"),
        (json!({ "results": [{ "count": 1 }, { "count": 2 }] }), "does not give one number"),
        (json!({ "results": [{ "events": [] }] }), "does not give one number"),
        (json!({ "timeSeries": [], "total": {} }), "does not give one number"),
        (json!({ "error": "NRQL Syntax Error" }), "failed: NRQL Syntax Error"),
    ]).await;
}

fn dynatrace(values: Value, more: Value) -> Value {
    let series =
        |values: &Value| json!({ "dimensions": [], "timestamps": [NOW * 1000], "values": values });
    let mut metric = json!({ "metricId": "a", "data": Value::from_iter(values.as_array().unwrap().iter().map(series)) });
    json_patch::merge(&mut metric, &more);
    json!({ "totalCount": 1, "nextPageKey": null, "resolution": "Inf", "result": [metric] })
}

#[tokio::test]
#[rustfmt::skip]
async fn dynatrace_gives_every_series_unless_it_left_some_out() {
    let warned = || json!({ "warnings": ["no such dimension"] });
    assert_reads("dynatrace", &[
        (dynatrace(json!([[1.5], [null], [2]]), json!({ "dataPointCountRatio": "0.12" })), "Values([1.5, 2.0])"),
        (dynatrace(json!([[null]]), json!({})), "NoData"),
        (dynatrace(json!([]), json!({})), "NoData"),
        (dynatrace(json!([[1]]), json!({ "dimensionCountRatio": 1.2 })), "partial answer"),
        (dynatrace(json!([[1]]), warned()), "Values([1.0])"),
        (dynatrace(json!([]), warned()), "failed: no such dimension"),
    ]).await;
}

#[tokio::test]
async fn dynatrace_is_read_to_its_last_page() {
    let mut first = dynatrace(json!([[1]]), json!({}));
    first["nextPageKey"] = json!("k=2");
    let pages = vec![ok(&first), ok(&dynatrace(json!([[2]]), json!({})))];
    let (found, requests) = exchange("dynatrace", "a", pages, period()).await;
    assert_eq!(found, "Values([1.0, 2.0])");
    assert!(requests[1].target.ends_with("/query?nextPageKey=k%3D2"));
    assert!(
        reading("dynatrace", ok(&first))
            .await
            .contains("over 10 pages")
    );
}

#[tokio::test]
#[rustfmt::skip]
async fn graphite_gives_the_newest_value_of_each_target() {
    let target = |values: Value| json!({ "target": "a", "datapoints": [[values[0], NOW - 120], [values[1], NOW - 60]] });
    assert_reads("graphite", &[
        (json!([target(json!([1, null])), target(json!([2, "3.5"])), target(json!([]))]), "Values([1.0, 3.5])"),
        (json!([{ "datapoints": [[1, NOW - 3600], [null, NOW - 3540]] }]), "NoData"),
        (json!([]), "NoData"),
        (json!([target(json!([1, "many"]))]), "check the address"),
    ]).await;
}

fn flux(rows: &[(u32, i64, &str)]) -> Value {
    let row = |(table, age, value): &(u32, i64, &str)| {
        format!(",_result,{table},{},{value},\"a,b\"\r\n", at(*age))
    };
    let head = "#datatype,string,long,dateTime:RFC3339,double,string\r\n,result,table,_time,_value,pod\r\n";
    json!(format!(
        "{head}{}\r\n",
        String::from_iter(rows.iter().map(row))
    ))
}

#[tokio::test]
#[rustfmt::skip]
async fn influxdb_gives_the_newest_row_of_each_table() {
    let then = |more: &str| json!(flux(&[(0, 10, "1")]).as_str().unwrap().to_owned() + more);
    assert_reads("influxdb", &[
        (flux(&[(0, 10, "2"), (0, 20, "1"), (0, 5, ""), (1, 10, "+Inf"), (2, 10, "NaN")]), "Values([2.0, inf, NaN])"),
        (then("#datatype,string,long,long\r\n,result,table,_value\r\n,_result,0,7\r\n"), "Values([1.0, 7.0])"),
        (flux(&[(0, 10, "")]), "NoData"),
        (flux(&[(0, 3600, "1")]), "NoData"),
        (json!("\r\n"), "NoData"),
        (flux(&[(0, 10, "high")]), "no number in _value"),
        (then("#datatype,string,string\r\n,error,reference\r\n,out of memory,\r\n"), "failed: out of memory"),
        (then(",_result,0"), "check the address"),
    ]).await;
}

fn external(values: &[(&str, i64)]) -> Value {
    let item = |(value, age): &(&str, i64)| json!({ "metricName": "a", "timestamp": at(*age), "value": value });
    json!({ "kind": "ExternalMetricValueList", "metadata": {}, "items": Value::from_iter(values.iter().map(item)) })
}

#[tokio::test]
#[rustfmt::skip]
async fn external_metrics_are_quantities() {
    assert_reads("externalmetrics", &[
        (external(&[("990m", 0), ("2Ki", 0), ("1e3", 0), ("-5", 0), ("1E", 0), ("7", 3600)]), "Values([0.99, 2048.0, 1000.0, -5.0, 1e18])"),
        (external(&[]), "NoData"),
        (json!({ "items": null }), "NoData"),
        (external(&[("1x", 0)]), "check the address"),
        (json!({ "items": [], "metadata": { "continue": "a" } }), "partial answer"),
    ]).await;
}

#[test]
fn an_external_metrics_query_can_name_nothing_else_in_the_cluster() {
    for text in [
        "",
        "../../api/v1/secrets",
        "a/..",
        "a/b/c",
        "a%2Fb",
        "a?watch=1",
        "a b",
        "a#b",
    ] {
        assert!(
            check_query(Provider::ExternalMetrics, text).is_err(),
            "{text}"
        );
    }
    assert!(
        crate::query::external::path("a|b")
            .unwrap()
            .ends_with("/namespaces/default/a%7Cb")
    );
}

#[test]
#[rustfmt::skip]
fn a_template_that_cannot_work_names_its_field() {
    for (provider, expected) in [
        (json!({ "type": "stackdriver" }), "secretRef: is missing"),
        (json!({ "type": "splunk" }), "secretRef: is missing"),
        (json!({ "type": "keptn" }), "type: keptn is not supported"),
        (json!({ "type": "datadog" }), "secretRef: is missing"),
        (json!({ "type": "graphite" }), "address: must be"),
        (json!({ "type": "datadog", "secretRef": { "name": "a" } }), "Secret a has no key datadog_api_key"),
    ] {
        let spec = serde_json::from_value(json!({ "provider": provider, "query": "" })).unwrap();
        let problem = Backend::from_template(&spec, Some(&[].into())).unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn no_reply_can_make_a_reader_panic() {
    let vector = json!({ "status": "success", "data": { "resultType": "vector", "result": [{ "value": [1, "2"] }] } });
    let replies = [
        vector,
        datadog(&[&[(60, Some(1.0)), (40, None)]]),
        dynatrace(json!([[1.5]]), json!({ "dimensionCountRatio": "0.5" })),
        external(&[("990m", 0), ("2Ki", 0)]),
        json!([{ "datapoints": [[1, NOW - 60], ["2", NOW]] }]),
        json!({ "facets": [{ "results": [{ "percentiles": { "99": 1 } }] }] }),
    ];
    let csv = flux(&[(0, 10, "2"), (1, 20, "")])
        .as_str()
        .unwrap()
        .to_owned();
    let seeds: Vec<_> = replies.iter().map(Value::to_string).chain([csv]).collect();
    crate::fuzz::run(&seeds, |text| {
        let reply = crate::outbound::http::Reply::of(text);
        [
            prometheus::envelope::read(&reply).is_ok(),
            datadog::read(&reply, period()).is_ok(),
            dynatrace::read(&reply, &mut Vec::new()).is_ok(),
            external::read(&reply, period()).is_ok(),
            graphite::read(&reply, period()).is_ok(),
            new_relic::read(&reply).is_ok(),
            influxdb::read(&reply, period()).is_ok(),
        ]
        .contains(&true)
    });
}

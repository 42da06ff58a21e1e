//! CloudWatch, Stackdriver, Splunk and `web` against mocks of their replies.

use serde_json::{Value, json};

use super::tests::{NOW, at, ok, period};
use super::*;
use crate::messages::SecretData;
use crate::outbound::http::test_server::{Act, Request, Server, client, reply};

const RATIO: &str = r#"[
  {"id": "m", "returnData": false, "METRICSTAT": {"metric": {"namespace": "Shop", "metricName": "Errors",
    "dimensions": [{"name": "App", "value": "Shop"}]}, "period": 60, "stat": "Sum"}},
  {"Id": "e", "Expression": "m / 2"}, {"Id": "other", "Expression": "m"}]"#;

fn backend(provider: Value, secret: &[(&str, &str)]) -> Result<Backend, String> {
    let secret = SecretData::from_iter(
        secret
            .iter()
            .map(|(key, value)| (key.to_string(), value.as_bytes().into())),
    );
    let mut spec = json!({ "provider": provider, "query": "" });
    if !secret.is_empty() {
        spec["provider"]["secretRef"] = json!({ "name": "login" });
    }
    Backend::from_template(&serde_json::from_value(spec).unwrap(), Some(&secret))
}

async fn ask(
    mut provider: Value,
    secret: &[(&str, &str)],
    text: &str,
    acts: Vec<Act>,
) -> (String, Vec<Request>) {
    let server = Server::start(acts).await;
    provider["address"] = format!("{}base", server.url).into();
    let mut backend = backend(provider, secret).unwrap_or_else(|error| panic!("{error}"));
    // `cloud::tests` has the logins.
    backend.login = None;
    let reading = query(&client(), &backend, text, period()).await;
    (format!("{:?}", reading.unwrap()), server.requests())
}

#[tokio::test]
#[rustfmt::skip]
async fn cloudwatch_gives_the_newest_full_bucket_of_its_first_result() {
    let series = |id, label, status, points: &[(i64, f64)]| json!({
        "Id": id, "Label": label, "StatusCode": status,
        "Timestamps": points.iter().map(|(age, _)| NOW - age).collect::<Vec<_>>(),
        "Values": points.iter().map(|(_, value)| value).collect::<Vec<_>>(),
    });
    let page = |series: &[Value], next: Option<&str>| json!({ "MetricDataResults": series, "NextToken": next, "Messages": [] });
    let one = |status, points| page(&[series("e", "a", status, points)], None);
    for (pages, expected) in [
        (vec![one("Complete", &[(30, 1.0), (90, 2.0), (150, 3.0)])], "Values([2.0])"),
        (vec![page(&[series("other", "a", "Complete", &[(90, 9.0)]), series("e", "a", "Complete", &[(90, 2.0)]), series("e", "a", "Complete", &[(90, 4.0)])], None)], "Values([2.0, 4.0])"),
        (vec![page(&[series("e", "a", "PartialData", &[(30, 1.0)])], Some("next")), one("Complete", &[(90, 2.0)])], "Values([2.0])"),
        (vec![one("Complete", &[(500, 2.0)])], "NoData"),
        (vec![one("Complete", &[])], "NoData"),
        (vec![one("PartialData", &[(90, 2.0)])], "partial answer: the status of e is PartialData"),
        (vec![one("Forbidden", &[])], "the status of e is Forbidden"),
        (vec![page(&[], Some("next"))], "over 10 pages"),
        (vec![json!({ "MetricDataResults": [], "Messages": [{ "Code": "MaxMetricsExceeded" }] })], "partial answer: MaxMetricsExceeded"),
        (vec![json!({})], "not a query result of CloudWatch"),
    ] {
        let (provider, secret) = (json!({ "type": "cloudwatch", "region": "eu-west-1" }), [("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b")]);
        let (reading, requests) = ask(provider, &secret, RATIO, pages.iter().map(ok).collect()).await;
        assert!(reading.contains(expected), "{pages:?} gave {reading}");
        let sent: Value = serde_json::from_str(&requests.last().unwrap().body).unwrap();
        assert_eq!(sent["MetricDataQueries"][0]["MetricStat"]["Metric"]["Dimensions"], json!([{ "Name": "App", "Value": "Shop" }]));
        assert_eq!((&sent["StartTime"], sent["NextToken"] == "next"), (&json!(NOW - 600), requests.len() > 1));
    }
    let problem = |text: &str| crate::query::check_query(Provider::CloudWatch, text).unwrap_err();
    assert!(problem(&RATIO.replace("dimensions", "dimension")).contains("unknown field `dimension`"));
    assert!(problem("[]").contains("ReturnData"));
}

#[tokio::test]
#[rustfmt::skip]
async fn stackdriver_reads_integers_pages_and_only_fresh_points() {
    let series = |label, value: Value, age| json!({ "labelValues": [{ "stringValue": label }], "pointData": [{ "values": [value], "timeInterval": { "endTime": at(age) } }] });
    let one = |value, age| json!({ "timeSeriesData": [series("a", value, age)] });
    let first = json!({ "timeSeriesData": [series("a", json!({ "doubleValue": 0.5 }), 10)], "nextPageToken": "next" });
    let second = json!({ "timeSeriesData": [series("a", json!({ "doubleValue": 9 }), 70), series("b", json!({ "doubleValue": 2 }), 10)] });
    for (pages, expected) in [
        (vec![one(json!({ "int64Value": "42" }), 10)], "Values([42.0])"),
        (vec![one(json!({ "doubleValue": "NaN" }), 10)], "Values([NaN])"),
        (vec![first, second], "Values([0.5, 2.0])"),
        (vec![one(json!({ "doubleValue": 1 }), 500)], "NoData"),
        (vec![json!({})], "NoData"),
        (vec![one(json!({ "distributionValue": {} }), 10)], "is not a number"),
        (vec![json!({ "partialErrors": [{ "message": "a region is down" }] })], "partial answer: a region is down"),
    ] {
        let secret = [("project", "shop-1\n"), ("serviceAccountKey", r#"{"client_email": "a", "private_key": "b"}"#)];
        let (reading, requests) = ask(json!({ "type": "stackdriver" }), &secret, "fetch a", pages.iter().map(ok).collect()).await;
        assert!(reading.contains(expected), "{pages:?} gave {reading}");
        assert_eq!(requests[0].target, "/base/v3/projects/shop-1/timeSeries:query");
        assert_eq!(requests.last().unwrap().body.contains(r#""pageToken":"next""#), pages.len() > 1);
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn splunk_counts_only_a_stream_that_ran_to_its_end() {
    let event = |name, data: Value| format!("event: {name}\r\ndata: {}\r\n\r\n", format!("{data:#}").replace('\n', "\r\ndata: "));
    let data = |age, value: Value| event("data", json!({ "logicalTimestampMs": 1000 * (NOW - age), "data": [{ "tsId": "A", "value": value }] }));
    let end = || event("control-message", json!({ "event": "END_OF_CHANNEL" }));
    for (events, expected) in [
        (vec![data(60, json!(7)), data(30, json!(3)), data(0, Value::Null), end()], "Values([3.0])"),
        (vec![data(500, json!(7)), end()], "NoData"),
        (vec![data(30, json!(3))], "partial answer"),
        (vec![data(30, json!(3)), event("control-message", json!({ "event": "CHANNEL_ABORT" }))], "aborted"),
        (vec![event("error", json!({ "errors": [{ "code": "ANALYTICS_PROGRAM_NAME_ERROR" }] }))], "ANALYTICS_PROGRAM_NAME_ERROR"),
        (vec![event("message", json!({ "message": { "messageCode": "FIND_LIMITED_RESULT_SET" } })), data(30, json!(3)), end()], "add a filter"),
    ] {
        let acts = vec![reply(200, &events.concat())];
        let (reading, requests) = ask(json!({ "type": "splunk" }), &[("sf_token_key", "key")], "data('a').publish()", acts).await;
        assert!(reading.contains(expected), "{events:?} gave {reading}");
        assert_eq!(requests[0].target, "/base/v2/signalflow/execute?start=1799999400000&stop=1800000000000&immediate=true");
        assert_eq!((requests[0].header("x-sf-token"), requests[0].body.as_str()), (vec!["key"], "data('a').publish()"));
    }
    for address in ["https://api.us1.signalfx.com", "wss://stream.us1.signalfx.com"] {
        let backend = backend(json!({ "type": "splunk", "address": address }), &[("sf_token_key", "key")]).unwrap();
        assert_eq!(backend.url("").unwrap().as_str(), "https://stream.us1.signalfx.com/");
    }
}

#[tokio::test]
#[rustfmt::skip]
async fn web_reads_the_numbers_that_its_path_finds() {
    let answer = || vec![ok(&json!({ "rate": "0.5", "none": null, "word": "ok", "apps": [{ "name": "a, b", "n": 1 }, { "name": "c", "n": 2 }] }))];
    let (web, secret) = (|path| json!({ "type": "web", "jsonPath": path }), [("header.X-Api-Key", "key")]);
    for (path, expected) in [
        ("$.rate", "Values([0.5])"),
        ("{.rate}", "Values([0.5])"),
        ("{$.apps[*].n}", "Values([1.0, 2.0])"),
        ("$.apps[?(@.name == 'a, b')].n", "Values([1.0])"),
        ("$.none", "NoData"),
        ("$.absent", "NoData"),
        ("$.word", "not a number"),
        ("$.apps", "not a number"),
    ] {
        let (reading, requests) = ask(web(path), &secret, "errors?app=a b\n", answer()).await;
        assert!(reading.contains(expected), "{path} gave {reading}");
        assert_eq!((requests[0].target.as_str(), requests[0].header("x-api-key")), ("/base/errors?app=a%20b", vec!["key"]));
    }
    let (_, requests) = ask(json!({ "type": "web", "jsonPath": "$.rate", "method": "POST" }), &[], r#"{"a": 1}"#, answer()).await;
    assert_eq!([&requests[0].method, &requests[0].target, &requests[0].body], ["POST", "/base", r#"{"a": 1}"#]);
    for path in ["a/../../admin", "%2e%2e/admin", "http://other/"] {
        let (reading, requests) = ask(web("$.rate"), &secret, path, answer()).await;
        assert!(reading.contains("below the address") && requests.is_empty(), "{path} gave {reading}");
    }
}

#[test]
#[rustfmt::skip]
fn a_template_that_cannot_work_or_would_leak_the_controllers_identity_is_refused() {
    let managed = |cloud, address| json!({ "type": "prometheus", "authentication": cloud, "region": "eu-west-1", "address": address });
    let web = |path| json!({ "type": "web", "address": "http://a", "jsonPath": path });
    let google = "https://monitoring.googleapis.com/v1/projects/p/location/global/prometheus";
    let with = |field: &str, value| { let mut provider = managed("google", google); provider[field] = value; provider };
    for (provider, secret, expected) in [
        (json!({ "type": "cloudwatch" }), None, "region: is missing"),
        (json!({ "type": "cloudwatch", "region": "s3-us-west-2" }), None, "region: is missing or not"),
        (json!({ "type": "cloudwatch", "region": "eu-west-1", "address": "https://a.execute-api.eu-west-1.amazonaws.com" }), None, "address: must be at https://monitoring.eu-west-1.amazonaws.com"),
        (managed("aws", "http://aps-workspaces.eu-west-1.amazonaws.com/workspaces/w"), None, "address: must be at https://"),
        (managed("google", "https://monitoring.googleapis.com.example.com"), None, "address: must be at"),
        (json!({ "type": "stackdriver", "address": "https://example.com" }), Some(("project", "p")), "address: must be at"),
        (with("headers", json!({ "Host": ["a.appspot.com"] })), None, "headers: cannot be set"),
        (with("insecureSkipVerify", json!(true)), None, "insecureSkipVerify: cannot be set"),
        (managed("google", google), Some(("serviceAccountKey", r#"{"type": "external_account"}"#)), "not the JSON key of a service account"),
        (managed("aws", "http://a"), Some(("token", "t")), "add the keys AWS_ACCESS_KEY_ID"),
        (json!({ "type": "stackdriver" }), Some(("project", "../p")), "no project ID"),
        (json!({ "type": "graphite", "address": "http://a", "authentication": "aws" }), None, "authentication: applies to prometheus"),
        (json!({ "type": "graphite", "address": "http://a", "jsonPath": "$.a" }), None, "applies only to the type web"),
        (web(""), None, "jsonPath: is missing"),
        (web("data.rate"), None, "jsonPath: is not a JSONPath"),
        (web("$..*..*"), None, "too involved"),
        (web("$[0,0][0,0]"), None, "too involved"),
    ] {
        let problem = backend(provider.clone(), secret.as_slice()).unwrap_err();
        assert!(problem.contains(expected), "{provider} gave {problem}");
    }
    assert!(backend(managed("google", google), &[]).is_ok());
    assert!(backend(managed("aws", "https://aps-workspaces.eu-west-1.amazonaws.com/workspaces/w"), &[]).is_ok());
}
